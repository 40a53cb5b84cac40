#include <optional>

#include "runtime-lite/backends/cpu/dynamic_matrix.h"
#include "runtime-lite/backends/cpu/epilogue.h"
#include "runtime-lite/backends/cpu/packed_matrix.h"

namespace omf {
namespace {

class RecurrentKernel {
 public:
  RecurrentKernel(const Recurrent& op, const KernelSetup& setup)
      : op_(op),
        simd_(&setup.simd),
        steps_(setup.result().shape[0]),
        batch_(setup.result().shape[1]),
        hidden_(setup.result().shape[2]),
        epilogue_(op.gates() * hidden_),
        bias_(initial_sums(setup.constant(Recurrent::kBias), 0, {})) {
    const Tensor& weights = setup.constant(Recurrent::kWeights);
    if (op.int8_products) {
      integers_.emplace(weights, setup.constant(Recurrent::kBias), op.gates(), setup);
      return;
    }
    matrix_ = setup.weights.get(weights, cat(simd_->name, " gates ", op.gates()),
                                [&] { return std::make_shared<PackedMatrix>(weights.decoded(), op.gates(), *simd_); });
  }

  int64_t scratch_bytes() const { return scratch_floats() * 4 + LevelRows::bytes(1, hidden_); }

  void operator()(const Call& call) const {
    std::fill_n(call.out<float>(0), steps_ * batch_ * hidden_, 0.0F);
    call.parallel(batch_, batch_ * steps_ * hidden_ * hidden_, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (int64_t sequence = begin; sequence < end; ++sequence) run(call, sequence, reinterpret_cast<float*>(scratch));
    });
  }

 private:
  /// The gates, and one more vector of their size. The state's levels follow them.
  int64_t scratch_floats() const { return (op_.gates() + 1) * hidden_; }

  void run(const Call& call, int64_t sequence, float* gates) const {
    const auto* lengths = call.in<int64_t>(Recurrent::kLengths);
    const int64_t length = lengths == nullptr ? steps_ : std::clamp<int64_t>(lengths[sequence], 0, steps_);
    const auto start = [&](Recurrent::Operand operand, size_t result) {
      float* state = call.out<float>(result) + sequence * hidden_;
      const auto* initial = call.in<float>(operand);
      for (int64_t i = 0; i < hidden_; ++i) state[i] = initial == nullptr ? 0 : initial[sequence * hidden_ + i];
      return state;
    };
    float* hidden = start(Recurrent::kHidden, 1);
    float* cell = start(Recurrent::kCell, 2);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t row = (op_.reverse ? length - 1 - step : step) * batch_ + sequence;
      const float* input = call.in<float>(Recurrent::kProjected) + row * op_.gates() * hidden_;
      if (op_.cell == Recurrent::Cell::kLstm) {
        lstm_step(input, call.in<float>(Recurrent::kPeepholes), gates, hidden, cell);
      } else {
        gru_step(input, gates, hidden);
      }
      std::copy_n(hidden, hidden_, call.out<float>(0) + row * hidden_);
    }
  }

  /// Sets gates [first, end) to weights * state + bias.
  void project(const float* state, size_t first, size_t end, float* gates) const {
    if (integers_) return project_integers(state, first, end, gates);
    const size_t per_gate = matrix_->panels().size() / op_.gates();
    for (size_t panel = first * per_gate; panel < end * per_gate; ++panel) {
      simd_->multiply({reinterpret_cast<const uint8_t*>(state), 1, 0}, matrix_->panels()[panel], bias_.data(),
                      epilogue_.get(), {gates});
    }
  }

  void project_integers(const float* state, size_t first, size_t end, float* gates) const {
    const LevelRows levels(reinterpret_cast<uint8_t*>(gates + scratch_floats()), 1, hidden_);
    const simd::RowScale scale = simd_->sequence->quantize_row(state, nullptr, nullptr, hidden_, levels.row(0));
    const size_t per_gate = integers_->panels().size() / op_.gates();
    integers_->multiply(levels.as_operand(integers_->packing(), *simd_), &scale, first * per_gate, end * per_gate,
                        /*applies_gelu=*/false, {gates, nullptr, 0, op_.gates() * hidden_});
  }

  void activate(UnaryKind kind, float* values, int64_t gates = 1) const {
    simd_->unary({kind}, values, values, gates * hidden_);
  }

  void lstm_step(const float* input, const float* peepholes, float* gates, float* hidden, float* cell) const {
    const auto gate = [&](int64_t index, UnaryKind kind) {
      float* values = gates + index * hidden_;
      for (int64_t i = 0; peepholes != nullptr && index < 3 && i < hidden_; ++i)
        values[i] += peepholes[index * hidden_ + i] * cell[i];
      activate(kind, values);
      return values;
    };
    project(hidden, 0, 4, gates);
    simd_->binary(BinaryKind::kAdd, gates, input, gates, 4 * hidden_);
    const float* admit = gate(0, UnaryKind::kSigmoid);
    const float* forget = gate(2, UnaryKind::kSigmoid);
    const float* candidate = gate(3, UnaryKind::kTanh);
    for (int64_t i = 0; i < hidden_; ++i) cell[i] = forget[i] * cell[i] + admit[i] * candidate[i];
    simd_->unary({UnaryKind::kTanh}, cell, hidden, hidden_);
    simd_->binary(BinaryKind::kMul, hidden, gate(1, UnaryKind::kSigmoid), hidden, hidden_);
  }

  void gru_step(const float* input, float* gates, float* hidden) const {
    const float* update = gates;
    const float* reset = gates + hidden_;
    float* candidate = gates + 2 * hidden_;
    project(hidden, 0, 2, gates);
    simd_->binary(BinaryKind::kAdd, gates, input, gates, 2 * hidden_);
    activate(UnaryKind::kSigmoid, gates, 2);
    if (op_.cell == Recurrent::Cell::kGruResetAfter) {
      project(hidden, 2, 3, gates);
      simd_->binary(BinaryKind::kMul, candidate, reset, candidate, hidden_);
    } else {
      float* gated = gates + 3 * hidden_;
      simd_->binary(BinaryKind::kMul, hidden, reset, gated, hidden_);
      project(gated, 2, 3, gates);
    }
    simd_->binary(BinaryKind::kAdd, candidate, input + 2 * hidden_, candidate, hidden_);
    activate(UnaryKind::kTanh, candidate);
    for (int64_t i = 0; i < hidden_; ++i) hidden[i] = (1 - update[i]) * candidate[i] + update[i] * hidden[i];
  }

  Recurrent op_;
  const simd::Routines* simd_;
  int64_t steps_, batch_, hidden_;
  EpiloguePlan epilogue_;
  std::vector<int32_t> bias_;
  // The weights are one of these.
  WeightCache::Packed matrix_;
  std::optional<DynamicMatrix> integers_;
};

}  // namespace

Kernel make_kernel(const Recurrent& op, const KernelSetup& setup) {
  const RecurrentKernel kernel(op, setup);
  return {kernel, kernel.scratch_bytes()};
}

}  // namespace omf
