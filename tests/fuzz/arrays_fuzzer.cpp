// .npy and .npz files, through to tensors.

#include "calibration/samples/npz.h"
#include "calibration/samples/samples.h"
#include "fuzz/fuzzer.h"

void omf::test::fuzz(std::string_view input) {
  const std::string path = scratch_file(input.starts_with("PK") ? "sample.npz" : "sample.npy", input);
  const StoredArray array = [&] {
    if (path.ends_with(".npy")) return parse_npy(bytes_of(input));
    const auto arrays = parse_npz(bytes_of(input), true);
    return arrays.empty() ? StoredArray() : arrays.begin()->second;
  }();
  // Whatever shape the file claims is the one that the model wants, with or without the batch axis.
  for (const DType dtype : {DType::kFloat32, DType::kUint8, DType::kInt64}) {
    TensorType type{dtype, array.shape};
    if (dtype == DType::kInt64 && !type.shape.empty()) type.shape[0] = 1;
    attempt([&] {
      type.validate();
      const SampleSet samples = SampleSet::open(path, {{{"x"}, {type}}}, {}).front();
      if (!samples.empty()) samples.load(samples.size() - 1);
    });
  }
}
