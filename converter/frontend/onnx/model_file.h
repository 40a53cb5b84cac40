#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>

#include "format/tensor.h"

namespace omf {

/// The raw values of a field, by its number. The ONNX library that we build with may be too old to know it.
std::vector<std::string> newer_field(const google::protobuf::MessageLite& message, int number);

/// A parsed ONNX file, and the way to its tensors.
class ModelFile {
 public:
  /// If the file is something else, the error says what, and how to get ONNX from it.
  explicit ModelFile(const std::string& path);

  const onnx::ModelProto& proto() const { return proto_; }
  /// Float16, bfloat16 and double arrive as float32, and a NarrowInteger as int32.
  Tensor read(const onnx::TensorProto& tensor);

  /// The model's own file, then every file that a tensor anywhere in it points to, in the order of their names.
  std::vector<std::string> all_files() const;

  /// The model's own file, then those that read() has opened.
  const std::vector<std::string>& files_read() const { return files_read_; }
  int64_t bytes_read() const { return bytes_read_; }
  bool narrowed_doubles() const { return narrowed_doubles_; }

 private:
  Bytes external_bytes(const onnx::TensorProto& tensor, int64_t needed);
  /// The path of a file of external data. Throws unless it is there, and in the model's folder.
  std::filesystem::path locate(const std::string& location) const;
  const Bytes& external_file(const std::string& location);

  std::filesystem::path path_;
  onnx::ModelProto proto_;
  std::map<std::string, Bytes> external_files_;
  std::vector<std::string> files_read_;
  int64_t bytes_read_ = 0;
  bool narrowed_doubles_ = false;
};

}  // namespace omf
