omforge_sources(omforge_calibration
  image.cpp image_bmp.cpp image_jpeg.cpp image_png.cpp labels.cpp npy.cpp npz.cpp samples.cpp)
