#pragma once

#include <string>
#include <vector>

#include "converter/frontend/load_model.h"
#include "tflite_generated.h"

namespace omf::test {

namespace tfl = tflite::schema;

/// A tensor of a TFLite file.
struct TensorSpec {
  std::vector<int32_t> shape;
  tfl::ElementType type = tfl::ElementType::Float32;
  std::vector<float> scales;
  int64_t zero_point = 0;
  bool is_variable = false;
  std::string name;  ///< By default "t" and its index.
};

/// Writes a TFLite file, one subgraph after the other.
class TfliteBuilder {
 public:
  using Id = int32_t;
  using Ids = std::vector<Id>;

  flatbuffers::FlatBufferBuilder out;  ///< For making options.

  Id tensor(const TensorSpec& spec, std::string_view data = {});
  Id input(const TensorSpec& spec) { return inputs_.emplace_back(tensor(spec)); }
  Id constant(const Tensor& values, const std::vector<float>& scales = {}, int64_t zero_point = 0);

  /// Gives the first result, if there is one. The others follow it.
  Id op(tfl::Builtin code, const Ids& inputs, const std::vector<TensorSpec>& results = {{}},
        tfl::Options kind = tfl::Options::NONE, flatbuffers::Offset<void> options = 0);
  Id custom(const std::string& name, const Ids& inputs, size_t results = 1, const std::vector<uint8_t>& options = {});

  /// With a key, it also gets a signature, which calls its first input "x" and its first output "y".
  void end_subgraph(const Ids& outputs, const std::string& key = "");
  void attach(const std::string& name, std::string_view data);
  /// Ends the last subgraph too.
  std::string finish(const Ids& outputs, const std::string& key = "");

 private:
  template <class Table>
  using List = std::vector<flatbuffers::Offset<Table>>;

  uint32_t buffer(std::string_view data);
  Ids tensors(const std::vector<TensorSpec>& specs);

  List<tfl::Buffer> buffers_{tfl::CreateBuffer(out)};
  List<tfl::OperatorKind> kinds_;
  List<tfl::Subgraph> subgraphs_;
  List<tfl::Signature> signatures_;
  List<tfl::Attachment> attachments_;
  List<tfl::Tensor> tensors_;
  List<tfl::Operator> operators_;
  Ids inputs_;
};

/// Imports through a temporary file.
ImportedModel import_tflite_file(const std::string& file, const ImportOptions& options = {});
/// The same, and then optimized and lowered.
Program tflite_program(const std::string& file, const ImportOptions& options = {});

}  // namespace omf::test
