// Libraries decode JPEG, PNG, WebP and TIFF. BMP, PPM, TIFF's blocks, limits, EXIF and turning upright are ours.

#include "calibration/samples/image.h"
#include "fuzz/fuzzer.h"

void omf::test::fuzz(std::string_view input) {
  attempt([&] { decode_image(bytes_of(input)); });
  attempt([&] { decode_mask_image(bytes_of(input)); });
}
