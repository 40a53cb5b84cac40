#pragma once

#include <cstring>
#include <functional>
#include <vector>

#include "optimizer/graph.h"

/// The chain rule, one operator at a time. A gradient has the shape of its tensor.
namespace omf {

/// Turns the gradient of a node's result into that of one of its operands. `values` holds the tensors of the forward
/// run, by ValueId. Any number of threads may call it.
using Adjoint = std::function<Tensor(const Tensor& result_gradient, const std::vector<Tensor>& values)>;

/// Empty where no derivative is known. A fused activation is no part of it: the gradient that comes in is the one in
/// front of that.
Adjoint make_adjoint(const Graph& graph, const Node& node, size_t operand);

// Those for the input of the operators that work on neighbourhoods, in spatial_adjoints.cpp.
Adjoint layer_adjoint(const Graph& graph, const Node& layer);
Adjoint max_pool_adjoint(const Graph& graph, const Node& node);
Adjoint average_pool_adjoint(const Graph& graph, const Node& node);
Adjoint resize_adjoint(const Graph& graph, const Node& node);

/// A float tensor that starts as zeros, and that `fill(float*)` then adds to.
template <class Fill>
Tensor accumulated(const TensorType& type, Fill fill) {
  const auto write = [&](uint8_t* bytes) {
    std::memset(bytes, 0, type.bytes());
    fill(reinterpret_cast<float*>(bytes));
  };
  return {type, Bytes::create(type.bytes(), write)};
}

}  // namespace omf
