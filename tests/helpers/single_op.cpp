#include "helpers/single_op.h"

#include "helpers/catch.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

constexpr char kGuard = '\xA5';

std::vector<Tensor> guarded_run(const Program& program, const std::vector<Tensor>& inputs, const simd::Routines* path,
                                int threads) {
  const Executable executable(program, {path});
  Session session(executable, threads);
  const auto guard_of = [&](const Port& port) {
    return reinterpret_cast<char*>(const_cast<uint8_t*>(session.data(port.tensor))) + program.type(port.tensor).bytes();
  };
  for (const Port& port : program.outputs) std::fill_n(guard_of(port), kGuardBytes, kGuard);
  std::vector<Tensor> results = session.infer(inputs);
  for (const Port& port : program.outputs)
    CHECK(std::count(guard_of(port), guard_of(port) + kGuardBytes, kGuard) == kGuardBytes);
  return results;
}

}  // namespace

std::vector<Tensor> run_everywhere(const Op& op, const std::vector<Tensor>& operands, const Encoding& encoding) {
  const bool has_weights = as_layer(op) != nullptr || std::holds_alternative<Recurrent>(op);
  const Program program = single_op_program(op, operands, encoding, has_weights ? 1 : SIZE_MAX);
  const Operands types = program.operands(program.operations[0]);
  const bool sums_floats = multiply_accumulates(op, types) > 0 && !has_int8_products(op, types);
  std::vector<Tensor> inputs;
  for (size_t index = 0; index < operands.size(); ++index) {
    if (operands[index] && !program.tensors[program.operations[0].inputs[index]].constant)
      inputs.push_back(operands[index]);
  }
  std::vector<Tensor> first;
  for (const simd::Routines* path : simd::available()) {
    INFO("path " << path->name);
    const std::vector<Tensor> alone = guarded_run(program, inputs, path, 1);
    const std::vector<Tensor> shared = guarded_run(program, inputs, path, 3);
    if (first.empty()) first = alone;
    for (size_t result = 0; result < first.size(); ++result) {
      const double step = encoding.plain() ? 0 : encoding.scale();
      CHECK_CLOSE(shared[result], alone[result], 0);
      CHECK_CLOSE(alone[result].decoded(), first[result], sums_floats ? 1e-4 + step : 0);
    }
  }
  return first;
}

}  // namespace omf::test
