omforge_sources(omforge_calibration
  array_samples.cpp file_source.cpp image.cpp image_bmp.cpp image_input.cpp image_jpeg.cpp image_png.cpp image_pnm.cpp
  image_tiff.cpp image_webp.cpp npy.cpp npz.cpp sample_files.cpp sample_source.cpp samples.cpp sound_file.cpp
  sound_source.cpp stretched_source.cpp input_folders.cpp text_rows.cpp)
