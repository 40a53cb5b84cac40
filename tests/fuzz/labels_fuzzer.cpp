#include "calibration/samples/labels.h"
#include "fuzz/fuzzer.h"

void omf::test::fuzz(std::string_view input) {
  const Signature inputs{{"x"}, {{DType::kUint8, {1}}}};
  static const SampleSet samples = SampleSet::open(scratch_file("a.bin", "?"), {inputs}, {}).front();
  const std::string path = scratch_file("labels.txt", input);
  attempt([&] { read_labels(path, samples, {}); });
  attempt([&] { read_labels(path, samples, {"cat", "dog"}); });
  attempt([&] { read_labels(path, samples, read_class_names(path)); });
}
