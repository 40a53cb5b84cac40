// Libraries decode JPEG and PNG. BMP, limits, EXIF and turning upright are ours.

#include "calibration/samples/image.h"
#include "fuzz/fuzzer.h"

void omf::test::fuzz(std::string_view input) { decode_image(bytes_of(input)); }
