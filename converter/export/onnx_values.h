#pragma once

#include <map>
#include <optional>

#include "converter/export/formats.h"
#include "converter/export/onnx_writer.h"

namespace omf {

enum class OnnxDialect : uint8_t {
  kQdq,     ///< Standard.
  kAscend,  ///< With AscendQuant and AscendDequant around each INT8 layer, and floats between.
};

/// The order of an NHWC tensor's axes that ONNX's spatial operators take.
inline const Shape kChannelsFirst{0, 3, 1, 2};

/// Where each tensor of a program is in the ONNX graph. Our images are NHWC and ONNX's are NCHW, so a tensor is known
/// under orders of its axes: axis i in ONNX is our axis order[i]. A Transpose is only written when a reader needs one.
class OnnxValues {
 public:
  OnnxValues(OnnxWriter& writer, const Program& program, OnnxDialect dialect);

  OnnxDialect dialect() const { return dialect_; }
  const TensorType& type(TensorId id) const { return tensors[id].type; }
  /// The order that leaves our axes as they are.
  Shape natural(TensorId id) const;
  /// The order in which a tensor was computed.
  Shape order_of(TensorId id) const;

  /// The tensor as it is stored. One of a lower rank than `order` is broadcast against that.
  std::string stored(TensorId id, const Shape& order);
  /// Its real values, optionally reshaped. They are dequantized last, which is the pattern that runtimes fuse.
  std::string read(TensorId id, const Shape& order, const std::optional<Shape>& shape = {});
  std::string read(TensorId id) { return read(id, natural(id)); }

  void set_stored(TensorId id, const std::string& name, const Shape& order) { forms_[id] = {{order, name}}; }
  /// Takes real values, and reshapes them after they are quantized if `reshapes`.
  void write(TensorId id, const std::string& name, const Shape& order, bool reshapes = false);
  void write(TensorId id, const std::string& name) { write(id, name, natural(id)); }
  /// Makes `result` the transpose of `source`, without a node.
  void transpose(TensorId result, TensorId source, const Shape& order);

  /// The real values of a constant, which the file holds in its INT8 or FP16 storage. Runtimes fold the rest at load.
  std::string expanded(const Tensor& constant, const Shape& order);
  /// For Ascend: a value without the Clip that write() has put on it, for a reader that saturates anyway.
  std::string unsaturated(const std::string& name) const { return clipped_.contains(name) ? clipped_.at(name) : name; }

  /// Applies QuantizeLinear or DequantizeLinear. Several scales lie along `axis`.
  std::string convert(const char* op_type, const std::string& x, const Encoding& encoding, int64_t axis = 0);

  std::vector<TensorSlot> tensors;  ///< The program's, and those that unfusing adds.

 private:
  OnnxWriter& writer_;
  OnnxDialect dialect_;
  /// Per tensor, its ONNX name under each order that has been written. The first is the one it was computed in.
  std::map<TensorId, std::vector<std::pair<Shape, std::string>>> forms_;
  std::map<std::pair<const uint8_t*, Shape>, std::pair<Tensor, std::string>> expanded_;  ///< By bytes and order.
  std::map<std::string, std::string> clipped_;  ///< What each saturating Clip reads.
};

/// Throws with the names of all the operations that the dialect cannot express.
OnnxFile write_onnx(const Program& program, OnnxDialect dialect);

/// ONNX's operators with weights.
enum class OnnxLayer : uint8_t { kConv, kConvTranspose, kGemm };

// The operations that these take have been through unfuse().
void write_onnx_operation(const Operation& operation, OnnxValues& values, OnnxWriter& writer);
void write_onnx_layer(const Operation& operation, OnnxLayer kind, const Activation& activation, OnnxValues& values,
                      OnnxWriter& writer);

std::string write_activation(const Activation& function, const std::string& x, OnnxWriter& writer);

}  // namespace omf
