#pragma once

#include "format/ops/common.h"

namespace omf {

/// The sequential part of one direction of an LSTM or GRU, with sigmoid gates and tanh. The input projection is a
/// FullyConnected in front of it, where it can be quantized.
///
/// Gives every hidden state [T, N, H], then the last hidden and cell states [N, H].
struct Recurrent {
  static constexpr const char* kName = "Recurrent";
  static constexpr Traits kTraits{
      QuantRule::kNever,
      CostRule::kProducts,
      AxisRule::kMixed,
      {OperandRole::kData, OperandRole::kPackedConstant, OperandRole::kPackedConstant, OperandRole::kData,
       OperandRole::kData, OperandRole::kParameter, OperandRole::kIndices}};

  enum class Cell : uint8_t {
    kLstm,           ///< Gates: input, output, forget, candidate.
    kGru,            ///< Gates: update, reset, candidate. The reset gate acts before the weights.
    kGruResetAfter,  ///< The reset gate acts after the weights, as in PyTorch.
    kLast = kGruResetAfter,
  };
  enum Operand : size_t {
    kProjected,  ///< [T, N, gates * H]
    kWeights,    ///< Constant [gates * H, H]
    kBias,       ///< Constant [gates * H]
    kHidden,     ///< Optional [N, H]
    kCell,       ///< Optional [N, H]
    kPeepholes,  ///< Optional [3 * H]
    kLengths,    ///< Optional int64 [N]
    kOperandCount,
  };

  Cell cell = Cell::kLstm;
  bool reverse = false;
  bool int8_products = false;  ///< The weights are INT8, and each step rounds the state to 8 bits for its product.

  int64_t gates() const { return cell == Cell::kLstm ? 4 : 3; }

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("cell", self.cell)("reverse", self.reverse)("int8_products", self.int8_products);
  }
  Types infer(const Operands& in) const;
  static int64_t multiply_accumulates(const Operands& in);
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
};

}  // namespace omf
