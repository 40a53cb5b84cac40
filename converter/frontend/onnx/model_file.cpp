#include "converter/frontend/onnx/model_file.h"

#include <google/protobuf/unknown_field_set.h>

#include <array>
#include <cstring>
#include <set>

#include "converter/frontend/onnx/ascend_form.h"
#include "converter/frontend/onnx/element_types.h"
#include "format/container.h"
#include "format/error.h"
#include "format/file.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

/// A kind of file that people take for ONNX, with the bytes that give it away.
struct OtherFormat {
  size_t offset;
  std::string_view magic;
  const char* verdict;
};

constexpr const char* kPyTorch =
    "this is a PyTorch file, not ONNX. The omforge command that pip installs reads .pt2 files. For others, call "
    "torch.onnx.export, or with that package:\n"
    "  model = torch.load(\"model.pt\", weights_only=False)  # for a state_dict, build the model and load it\n"
    "  omforge.convert(model, output=\"model.omf\", quant=\"int8\", calib=samples)";
constexpr OtherFormat kGitLfs{0, "version https://git-lfs",
                              "this is a Git LFS pointer, not the model; fetch the real file with `git lfs pull`"};
constexpr std::array<OtherFormat, 11> kOtherFormats{{
    kGitLfs,
    {0, "\x80\x02", kPyTorch},
    {0, "\x80\x04", "this is a Python pickle, not ONNX; load it in its framework and export it to ONNX"},
    {4, "TFL3", "this is a TensorFlow Lite model, which cannot be read from a pipe; save it as a .tflite file"},
    {4, "MSL2", "this is a MindSpore Lite model, not ONNX; start from the ONNX file that it was made from"},
    {4, "ORTM", "this is an ONNX Runtime .ort file; start from the ONNX file that it was made from"},
    {0, "IMOD", "this is a compiled Ascend .om model, which cannot be read back; start from its ONNX file"},
    {0, "\x89HDF", "this is a Keras HDF5 model, not ONNX; convert it with tf2onnx"},
    {8, "{\"", "this is a safetensors file, which holds weights but no graph; export the model to ONNX"},
    {0, "\x1F\x8B", "this is a gzip archive; unpack it first"},
    {0, "<!DOCTYPE", "this is a web page, not the model; download the raw file"},
}};

[[noreturn]] void explain_other_format(const Bytes& file, const fs::path& path) {
  const std::string_view content = file.view();
  require(!content.empty(), "the file is empty; copy or export it again");
  require(!looks_like_container(file), "this is already an .omf container; give the ONNX file that it was made from");
  for (const auto& [offset, magic, verdict] : kOtherFormats) {
    require(content.size() < offset || !content.substr(offset).starts_with(magic), verdict);
  }
  if (content.starts_with("PK\x03\x04"sv)) {
    fail(content.find(".pkl") != std::string_view::npos || path.extension() == ".pt2"
             ? kPyTorch
             : "this is a zip archive, not ONNX; unpack it, or export the model in it");
  }
  const std::string extension = lowercase(path.extension().string());
  require(extension != ".pt" && extension != ".pth", kPyTorch);
  require(extension != ".pb", "this is not ONNX; convert a TensorFlow model with tf2onnx");
  require(extension != ".om", "a compiled .om model cannot be read back; start from its ONNX file");
  fail("this is not a complete ONNX model: it may be cut short or damaged; download or export it again");
}

int64_t parse_size(const std::string& text) {
  const int64_t value = parse_integer(text).value_or(-1);
  require(value >= 0, "'", text, "' is not a valid offset or length");
  return value;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// By reflection, since tensors also sit in attributes, subgraphs and functions.
void find_locations(const google::protobuf::Message& message, std::set<std::string>& locations) {
  if (const auto* tensor = dynamic_cast<const onnx::TensorProto*>(&message)) {
    for (const auto& entry : tensor->external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
    return;
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      find_locations(reflection.GetMessage(message, field), locations);
      continue;
    }
    for (int index = 0; index < reflection.FieldSize(message, field); ++index)
      find_locations(reflection.GetRepeatedMessage(message, field, index), locations);
  }
}

/// The elements of a tensor that holds them itself: in raw_data, or in the field for their type.
Bytes embedded_bytes(const onnx::TensorProto& tensor, int64_t element_bytes) {
  if (tensor.has_raw_data()) return Bytes::copy_of(tensor.raw_data().data(), tensor.raw_data().size());
  const auto pack = [&](const auto& field) {
    return Bytes::create(field.size() * element_bytes, [&](uint8_t* out) {
      // Narrow types lie in the low bytes of an int32.
      for (int index = 0; index < field.size(); ++index)
        std::memcpy(out + index * element_bytes, &field[index], element_bytes);
    });
  };
  if (tensor.data_type() == onnx::TensorProto::FLOAT) return pack(tensor.float_data());
  if (tensor.data_type() == onnx::TensorProto::DOUBLE) return pack(tensor.double_data());
  return tensor.data_type() == onnx::TensorProto::INT64 ? pack(tensor.int64_data()) : pack(tensor.int32_data());
}

/// How many bits the file has for each element, and the type that holds it once it is read.
struct StoredElements {
  int64_t bits;
  DType held_as;
};

StoredElements stored_elements(int64_t onnx_type) {
  if (const auto narrow = narrow_integer(onnx_type)) return {narrow->bits, DType::kInt32};
  if (onnx_type == kOnnxBfloat16) return {16, DType::kFloat32};
  const DType dtype = dtype_from_onnx(onnx_type);
  return {onnx_type == kOnnxDouble ? 64 : 8 * size_of(dtype), dtype};
}

/// Widens the types that the core lacks. A bfloat16 is the upper half of a float32.
Tensor widened_tensor(const TensorType& type, int64_t onnx_type, const Bytes& bytes) {
  const std::optional<NarrowInteger> narrow = narrow_integer(onnx_type);
  const NarrowInteger stored = narrow.value_or(NarrowInteger{.bits = 16, .is_signed = false});
  std::vector<uint32_t> words(type.elements());
  for (int64_t index = 0; index < std::ssize(words); ++index) {
    words[index] = static_cast<uint32_t>(stored.read(bytes.data(), index)) << (narrow ? 0 : 16);
  }
  return Tensor::copy_of(type, words.data());
}

}  // namespace

std::vector<std::string> newer_field(const google::protobuf::MessageLite& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  require(fields.ParseFromString(message.SerializeAsString()), "a node or function is damaged");
  std::vector<std::string> values;
  for (int index = 0; index < fields.field_count(); ++index) {
    const google::protobuf::UnknownField& field = fields.field(index);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.emplace_back(field.length_delimited());
    }
  }
  return values;
}

ModelFile::ModelFile(const std::string& path) : path_(path), files_read_{path} {
  const Bytes file = read_file(path);
  bytes_read_ = static_cast<int64_t>(file.size());
  with_context(path, [&] {
    if (file.size() > INT32_MAX || !proto_.ParseFromArray(file.data(), static_cast<int>(file.size())) ||
        !proto_.has_graph()) {
      explain_other_format(file, path_);
    }
    standardize_ascend_form(*proto_.mutable_graph());
  });
}

fs::path ModelFile::locate(const std::string& location) const {
  const fs::path relative = fs::path(location).lexically_normal();
  const auto refuse = [&] {
    fail("its external data '", location, "' is outside the model's folder; move it in and save the model again");
  };
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") refuse();
  const fs::path folder = fs::canonical(fs::absolute(path_).parent_path());
  // In a model cache, the model and its data are both links into one store.
  const fs::path store = fs::canonical(path_).parent_path();
  std::error_code missing;
  fs::path file = fs::canonical(folder / relative, missing);
  if (missing) file = fs::canonical(store / relative, missing);
  require(!missing, "its external data file '", location, "' is missing; copy it next to the model");
  if (!fs::is_regular_file(file) || !(is_within(file, folder) || is_within(file, store))) refuse();
  return file;
}

const Bytes& ModelFile::external_file(const std::string& location) {
  if (external_files_.contains(location)) return external_files_[location];
  files_read_.push_back(locate(location));
  const Bytes bytes = read_file(files_read_.back());
  require(!bytes.view().starts_with(kGitLfs.magic), "'", location, "': ", kGitLfs.verdict);
  bytes_read_ += static_cast<int64_t>(bytes.size());
  return external_files_[location] = bytes;
}

std::vector<std::string> ModelFile::all_files() const {
  std::set<std::string> locations;
  find_locations(proto_, locations);
  std::vector<std::string> files{path_};
  for (const std::string& location : locations) files.push_back(locate(location));
  return files;
}

Bytes ModelFile::external_bytes(const onnx::TensorProto& tensor, int64_t needed) {
  std::map<std::string, std::string> fields{{"offset", "0"}, {"length", cat(needed)}};
  for (const auto& entry : tensor.external_data()) fields[entry.key()] = entry.value();
  const Bytes& file = external_file(fields["location"]);
  const int64_t offset = parse_size(fields["offset"]);
  const int64_t length = parse_size(fields["length"]);
  require(length <= static_cast<int64_t>(file.size()) - offset, "its external data file '", fields["location"],
          "' is cut short; copy it again");
  return Bytes::copy_of(file.data() + offset, length);
}

Tensor ModelFile::read(const onnx::TensorProto& tensor) {
  return with_context(cat("tensor '", tensor.name(), "'"), [&] {
    if (tensor.has_segment()) unsupported("segmented tensors are not supported");
    const StoredElements elements = stored_elements(tensor.data_type());
    const TensorType type{.dtype = elements.held_as, .shape = {tensor.dims().begin(), tensor.dims().end()}};
    type.validate();
    const int64_t element_bytes = ceil_div(elements.bits, 8);
    const int64_t needed = ceil_div(type.elements() * elements.bits, 8);
    const bool is_external = tensor.data_location() == onnx::TensorProto::EXTERNAL;
    const Bytes bytes = is_external ? external_bytes(tensor, needed) : embedded_bytes(tensor, element_bytes);
    require(static_cast<int64_t>(bytes.size()) == needed, "shape ", to_string(type.shape), " needs ", needed,
            " bytes, but ", bytes.size(), " are present; export the model again");
    if (elements.bits < type.element_bits()) return widened_tensor(type, tensor.data_type(), bytes);
    if (tensor.data_type() == kOnnxDouble) {
      narrowed_doubles_ = true;
      const auto* values = reinterpret_cast<const double*>(bytes.data());
      return Tensor::of_floats(type.shape, {values, values + type.elements()});
    }
    const Tensor stored(type, bytes);
    return type.dtype == DType::kFloat16 ? Tensor::of_floats(type.shape, stored.to_floats()) : stored;
  });
}

}  // namespace omf
