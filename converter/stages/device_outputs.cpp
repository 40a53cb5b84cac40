#include "converter/stages/device_outputs.h"

#include <algorithm>
#include <filesystem>

#include "calibration/samples/npz.h"
#include "converter/export/formats.h"
#include "format/file.h"

namespace omf {
namespace {

/// One output, as it was saved.
struct SavedOutput {
  std::string path;
  std::optional<StoredArray> array;  ///< Unset for a raw file, which tells neither its type nor its shape.
};

/// The files of one sample.
class SampleOutputs {
 public:
  SampleOutputs(std::string stem, const Program& program) : stem_(std::move(stem)), program_(program) {
    const std::string path = stem_ + ".npz";
    if (std::filesystem::exists(path)) archive_ = with_context(path, [&] { return parse_npz(read_file(path)); });
  }

  std::vector<Tensor> read() const {
    std::vector<Tensor> outputs;
    for (size_t index = 0; index < program_.outputs.size(); ++index) {
      const Port& port = program_.outputs[index];
      const std::optional<SavedOutput> saved = find(index, port.name);
      require(saved.has_value(), "output '", port.name, "' is missing for ", stem_, "; save it as ", stem_, "_", index,
              ".bin or .npy, or under its name in ", stem_, ".npz");
      outputs.push_back(with_context(saved->path, [&] { return values_of(*saved, port); }));
    }
    return outputs;
  }

 private:
  /// The numbered forms are those of the vendors' benchmark tools, and of numpy.savez.
  std::optional<SavedOutput> find(size_t index, const std::string& name) const {
    const bool is_only_output = index == 0 && program_.outputs.size() == 1;
    if (is_only_output && archive_.size() == 1) return SavedOutput{stem_ + ".npz", archive_.begin()->second};
    for (const std::string& key : {name, cat("arr_", index)}) {
      if (archive_.contains(key)) return SavedOutput{stem_ + ".npz", archive_.at(key)};
    }
    // A sample may itself be called x_0, so the bare stem is tried first.
    std::vector<std::string> bases{cat(stem_, "_", index), cat(stem_, "_output_", index)};
    if (is_only_output) bases.insert(bases.begin(), stem_);
    for (const std::string& base : bases) {
      if (std::filesystem::exists(base + ".bin")) return SavedOutput{.path = base + ".bin"};
      const std::string path = base + ".npy";
      if (std::filesystem::exists(path))
        return SavedOutput{path, with_context(path, [&] { return parse_npy(read_file(path)); })};
    }
    return std::nullopt;
  }

  /// Runtimes often give FP16 for FP32 or the reverse, and int32 for int64. The size of a whole output tells which.
  static StoredArray raw_output(const Bytes& file, const TensorType& type, bool rows_vary) {
    static const std::map<DType, DType> stand_ins{
        {DType::kFloat32, DType::kFloat16}, {DType::kFloat16, DType::kFloat32}, {DType::kInt64, DType::kInt32}};
    const auto other = stand_ins.find(type.dtype);
    const bool is_other =
        !rows_vary && other != stand_ins.end() && std::ssize(file) == type.elements() * size_of(other->second);
    const DType dtype = is_other ? other->second : type.dtype;
    const bool is_whole =
        rows_vary ? std::ssize(file) % size_of(dtype) == 0 : std::ssize(file) == type.elements() * size_of(dtype);
    require(is_whole, "it has ", file.size(), " bytes, but the output is ", to_string(type), ", which takes ",
            type.bytes());
    StoredArray array = raw_array(file, dtype);
    array.shape = {std::ssize(file) / size_of(dtype)};
    return array;
  }

  /// A .ms file gives all rows, and their count as one more output.
  std::optional<int64_t> saved_row_count(const Port& port) const {
    const Port& first = *std::ranges::find(program_.outputs, port.row_count, &Port::row_count);
    std::vector<TensorId> earlier_counts;
    for (const Port* other = program_.outputs.data(); other != &first; ++other) {
      const bool is_new = other->row_count != kAbsent && std::ranges::count(earlier_counts, other->row_count) == 0;
      if (is_new) earlier_counts.push_back(other->row_count);
    }
    const std::optional<SavedOutput> saved =
        find(program_.outputs.size() + earlier_counts.size(), row_count_name(first));
    if (!saved) return std::nullopt;
    const TensorType type{.dtype = DType::kInt64};
    const StoredArray array = saved->array ? *saved->array : raw_output(read_file(saved->path), type, false);
    require(product(array.shape) == 1, saved->path, " should hold the number of valid rows");
    return array.extract(0, type).to_ints().front();
  }

  Tensor values_of(const SavedOutput& saved, const Port& port) const {
    TensorType type = program_.type(port.tensor);
    const bool rows_vary = port.row_count != kAbsent;
    const StoredArray array = saved.array ? *saved.array : raw_output(read_file(saved.path), type, rows_vary);
    if (rows_vary)
      type.shape[0] = std::min(type.shape[0], product(array.shape) / std::max<int64_t>(product(type.shape, 1), 1));

    // Axes of length 1 do not change the order of the elements. Others, as in NHWC for NCHW, would.
    const auto long_axes = [](Shape shape) {
      std::erase(shape, 1);
      return shape;
    };
    const bool is_flat = long_axes(array.shape).size() <= 1;
    require(product(array.shape) == type.elements() && (is_flat || long_axes(array.shape) == long_axes(type.shape)),
            "it has shape ", to_string(array.shape), ", but output '", port.name, "' is ",
            to_string(program_.type(port.tensor)));
    if (const std::optional<int64_t> count = rows_vary ? saved_row_count(port) : std::nullopt) {
      require(*count >= 0 && *count <= type.shape[0], "it has ", type.shape[0], " rows, but their count is ", *count);
      type.shape[0] = *count;
    }

    const bool is_real = type.dtype == DType::kFloat16 || port.scale != 0;
    if (is_real) type.dtype = DType::kFloat32;
    Tensor values = array.extract(0, type);
    if (port.scale == 0 || array.kind == 'f') return values;
    std::vector<float> levels = values.to_floats();
    for (float& level : levels) level = (level - static_cast<float>(port.zero_point)) * port.scale;
    return Tensor::of_floats(type.shape, levels);
  }

  std::string stem_;
  const Program& program_;
  std::map<std::string, StoredArray> archive_;
};

}  // namespace

Predictor device_predictor(const std::string& folder, const Program& program) {
  require(std::filesystem::is_directory(folder), "--device-outputs needs a folder, and ", folder, " is none");
  if (!program.ranges.empty()) unsupported("--device-outputs needs fixed shapes; give the exported file that was run");
  for (const Port& port : program.outputs) {
    if (port.counted_axis > 0)
      unsupported("--device-outputs needs the length of output '", port.name, "' to vary only on its first axis");
  }
  return [folder, &program](const Sample& sample, int /*thread*/) {
    return SampleOutputs(std::filesystem::path(folder) / sample.set.stem(sample.index), program).read();
  };
}

}  // namespace omf
