#pragma once

#include <functional>
#include <string>
#include <vector>

#include "format/error.h"
#include "format/program.h"

// The writer of each format, and what they share.

namespace omf {

/// The name under which an ONNX or TFLite file holds the notes of notes.h.
constexpr const char* kNotesName = "omforge";

struct ExportedFiles {
  struct File {
    std::string path, content;
  };

  std::vector<File> files;  ///< The model comes first.
  std::vector<std::string> atc_command;
  std::vector<std::string> notices;
};

// Each gives the file's bytes, or throws with the names of all the operations that it cannot express.
std::string to_onnx(const Program& program, const std::string& notes);
std::string to_mindspore_lite(const Program& program);
std::string to_tflite(const Program& program, const std::string& notes);

/// What the count of an output's valid rows is called, in a format that has it as an output of its own.
inline std::string row_count_name(const Port& output) { return output.name + "/count"; }

/// A TFLite file has an output of varying length whole too, and its count. This is what those tensors are called.
inline std::string inner_tensor_name(TensorId id) { return cat("omforge/tensor", id); }

/// Calls `emit` for each operation, and throws one error for all the calls that refuse.
void for_each_operation(const Program& program, const std::function<void(const Operation&)>& emit);

/// Whether the operation is the one that --input-type or --output-type put at an 8-bit port.
bool converts_scaled_port(const Program& program, const Operation& operation);

/// A constant with its axes in another order, in the same storage. Scales per channel are dropped, since they may no
/// longer lie along axis 0.
Tensor transposed(const Tensor& tensor, const Shape& order);

/// A layer's bias as real numbers. That of an integer layer counts in units of input scale times weight scale.
Tensor real_bias(const TensorType& input, const Tensor& weights, const Tensor& bias);

/// For a GatherElements from a flattened tensor of shape `data`: where each element of the result would come from if
/// its index were 0, as int32.
Tensor offsets_beside_axis(const Shape& data, const Shape& result, int64_t gathered_axis);

/// Whether a Resize's scale is just the ratio of its sizes, so that a format which takes only sizes can express it.
bool scale_follows_from_sizes(const Resize& op, const Shape& input);

/// Activations are stored as uint8. Where a format holds them as int8, its levels are this much lower.
constexpr int32_t kInt8LevelShift = 128;

}  // namespace omf
