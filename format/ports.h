#pragma once

#include "format/program.h"

/// A port may hold its values as FP16, or quantized to 8 bits, where the source model had floats.
namespace omf {

/// The type of the values that a port stands for.
inline TensorType value_type(const Port& port, const TensorType& stored) {
  return port.scale > 0 ? TensorType{DType::kFloat32, stored.shape} : stored;
}

/// Writes floats as a port holds them.
void encode_for_port(const float* values, int64_t count, const Port& port, DType stored, uint8_t* out);
/// The same for a tensor. One that has the port's type already is returned as it is.
Tensor encode_for_port(const Tensor& values, const Port& port, DType stored);
Tensor decode_from_port(const Tensor& stored, const Port& port);

/// Throws unless a run that plans an output of type `planned` can give one of type `found`.
void check_output(const Port& port, const TensorType& planned, const TensorType& found);

/// Both, for all the inputs or outputs of a program.
std::vector<Tensor> encode_inputs(const Program& program, std::vector<Tensor> values);
std::vector<Tensor> decode_outputs(const Program& program, std::vector<Tensor> stored);

}  // namespace omf
