#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "format/program.h"
#include "tflite_generated.h"

namespace omf::litert {

namespace schema = tflite::schema;
using schema::Builtin;

/// A tensor's type as the file has it.
struct FileType {
  DType dtype = DType::kFloat32;
  Shape shape;
  std::vector<float> scales;  ///< Empty unless it is quantized.
  int32_t zero_point = 0;
  int32_t axis = 0;  ///< That of the scales, if there are several.

  /// Quantized activations become int8, as LiteRT's integer kernels want them.
  static FileType of(const TensorType& type);
  FileType with_shape(Shape other) const { return {dtype, std::move(other), scales, zero_point, axis}; }
  bool operator==(const FileType&) const = default;
};

/// An operator's options, made with Writer::buffer().
struct Options {
  schema::Options kind = schema::Options::NONE;
  flatbuffers::Offset<void> table;
};

/// Appends tensors and operators to a .tflite model.
class Writer {
 public:
  using Id = int32_t;

  /// Names the tensors that follow.
  void label(const std::string& name) { label_ = name; }
  flatbuffers::FlatBufferBuilder& buffer() { return buffer_; }
  const FileType& type(Id id) const { return tensors_[id].type; }
  const Shape& shape(Id id) const { return type(id).shape; }

  Id input(const std::string& name, const FileType& type);
  void output(const std::string& name, Id id);
  Id constant(const FileType& type, const Bytes& data);
  /// Requires plain or quantized elements.
  Id constant(const Tensor& tensor);
  Id ints(const Shape& values) { return constant(Tensor::of_ints({std::ssize(values)}, values, DType::kInt32)); }
  Id integer(int64_t value) { return constant(Tensor::of_ints({}, {value}, DType::kInt32)); }
  Id scalar(float value) { return constant(Tensor::of_floats({}, {value})); }

  std::vector<Id> add_all(Builtin code, const std::vector<Id>& inputs, const std::vector<FileType>& results,
                          const Options& options = {});
  Id add(Builtin code, const std::vector<Id>& inputs, const FileType& result, const Options& options = {}) {
    return add_all(code, inputs, {result}, options).front();
  }

  // These add nothing where they would do nothing.
  Id reshape(Id x, const Shape& shape);
  Id cast(Id x, DType dtype);
  /// Quantizes, dequantizes or requantizes to the element type and scale of `wanted`.
  Id converted(Id x, const FileType& wanted);
  /// Says what the elements of an int8 or uint8 tensor stand for. Throws if that has been said otherwise.
  void set_levels(Id x, float scale, int32_t zero_point);

  /// Ports and constants keep their names.
  void rename(Id x, const std::string& name) {
    if (tensors_[x].is_computed) tensors_[x].name = name;
  }
  /// Says that the length of axis 0 is only known in a run.
  void let_rows_vary(Id x) { tensors_[x].rows_vary = true; }

  /// The file, without the operators that no output depends on. It gets `notes` as an attachment.
  std::string finish(const std::string& notes);

 private:
  struct FileTensor {
    FileType type;
    std::string name;
    Bytes data;
    bool is_computed = false;  ///< By an operator, and not yet named as an output.
    bool rows_vary = false;
  };
  struct FileOperator {
    Builtin code;
    std::vector<Id> inputs, outputs;
    Options options;
  };
  template <class Table>
  using Offsets = std::vector<flatbuffers::Offset<Table>>;

  Id add_tensor(const FileType& type);
  void remove_unused();
  flatbuffers::Offset<schema::Tensor> write_tensor(const FileTensor& tensor, Offsets<schema::Buffer>& buffers);
  flatbuffers::Offset<schema::Signature> write_signature();

  flatbuffers::FlatBufferBuilder buffer_;
  std::deque<FileTensor> tensors_;
  std::vector<FileOperator> operators_;
  std::vector<Id> inputs_, outputs_;
  std::map<Id, Id> dequantized_;
  std::map<std::string_view, uint32_t> buffer_of_data_;
  std::string label_;
};

}  // namespace omf::litert
