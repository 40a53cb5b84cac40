#include <cmath>
#include <cstring>

#include "calibration/samples/npz.h"
#include "format/container.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"
#include "tflite/model_builder.h"

namespace omf::test {
namespace {

/// The next step of a stream, where Session::infer() would start a new one.
Tensor continue_with(Session& session, const Tensor& input) {
  std::memcpy(session.input(0), input.data<void>(), input.type().bytes());
  session.run();
  return session.outputs().front();
}

/// An LSTM from 2 features to 3 over 4 steps, as a file and as the loops of its definition.
struct SmallLstm {
  static constexpr float kCellClip = 0.4F;
  enum Gate : uint8_t { kInput, kForget, kCandidate, kOutput };
  Random random{5};
  std::vector<Tensor> input_weights = per_gate({3, 2}), hidden_weights = per_gate({3, 3}), biases = per_gate({3});
  std::vector<double> hidden = std::vector<double>(3), cell = hidden;

  std::vector<Tensor> per_gate(const Shape& shape) {
    return {random.floats(shape), random.floats(shape), random.floats(shape), random.floats(shape)};
  }

  std::string file() const {
    TfliteBuilder b;
    TfliteBuilder::Ids operands{b.input({.shape = {1, 4, 2}})};
    const auto add = [&](const std::vector<Tensor>& tensors, size_t omitted_after) {
      for (const Tensor& tensor : tensors) operands.push_back(b.constant(tensor));
      operands.insert(operands.end(), omitted_after, kAbsent);
    };
    add(input_weights, 0);
    add(hidden_weights, 3);  // No peepholes.
    add(biases, 2);          // No projection.
    for (int state = 0; state < 2; ++state) operands.push_back(b.tensor({.shape = {1, 3}, .is_variable = true}));
    const auto options = tfl::CreateSequenceLstm(b.out, tfl::Activation::Tanh, kCellClip).Union();
    return b.finish({b.op(tfl::Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM, operands, {{.name = "y"}},
                          tfl::Options::SequenceLstm, options)});
  }

  Tensor advance(const Tensor& sequence) {
    std::vector<float> results;
    for (int64_t time = 0; time < 4; ++time) {
      const std::vector<double> earlier = hidden;
      for (int64_t unit = 0; unit < 3; ++unit) {
        const auto sum = [&](Gate gate) {
          double total = Lookup(biases[gate])({unit});
          for (int64_t at = 0; at < 2; ++at)
            total += Lookup(input_weights[gate])({unit, at}) * Lookup(sequence)({time, at});
          for (int64_t at = 0; at < 3; ++at) total += Lookup(hidden_weights[gate])({unit, at}) * earlier[at];
          return total;
        };
        const auto opening = [&](Gate gate) { return 1 / (1 + std::exp(-sum(gate))); };
        cell[unit] = opening(kForget) * cell[unit] + opening(kInput) * std::tanh(sum(kCandidate));
        cell[unit] = std::clamp<double>(cell[unit], -kCellClip, kCellClip);
        hidden[unit] = opening(kOutput) * std::tanh(cell[unit]);
        results.push_back(static_cast<float>(hidden[unit]));
      }
    }
    return Tensor::of_floats({1, 4, 3}, results);
  }
};

TEST_CASE("A fused LSTM carries its state through a container, and each sample of `run` starts anew", "[tflite]") {
  SmallLstm lstm;
  const TempFolder folder;
  const Tensor x = lstm.random.floats({1, 4, 2});
  const std::string soc = GENERATE("cpu", "npu310");
  const double tolerance = soc == "cpu" ? 1e-5 : 2e-3;
  succeed({"convert", folder.write("model.tflite", lstm.file()), "--soc", soc});
  const Executable executable(open_container(folder / "model.omf", {}).programs.front());
  Session session(executable);
  const Tensor first = lstm.advance(x);
  CHECK_CLOSE(continue_with(session, x), first, tolerance);
  CHECK_CLOSE(continue_with(session, x), lstm.advance(x), tolerance);
  session.reset_state();
  CHECK_CLOSE(continue_with(session, x), first, tolerance);

  for (const char* name : {"in/a.npy", "in/b.npy"}) folder.write(name, to_npy(x));
  succeed({"run", folder / "model.omf", "--data", folder / "in", "--output-dir", folder / "out"});
  CHECK_CLOSE(parse_npz(read_file(folder / "out/b.npz")).at("y").extract(0, first.type()), first, tolerance);
}

TEST_CASE("A model with variables is calibrated along a sequence", "[tflite]") {
  SmallLstm lstm;
  const TempFolder folder;
  const std::string samples = folder.write("x.npy", to_npy(lstm.random.floats({8, 4, 2})));
  const Outcome outcome = succeed({"convert", folder.write("model.tflite", lstm.file()), "--quant=int8", "--calib",
                                   samples, "--calib-method=minmax", "--min-cosine=0.99"});
  CHECK_CONTAINS(outcome.out, "8 calibration samples in 1 sequence");
  const Program program = open_container(folder / "model.omf", {}).programs.front();
  CHECK(program.states.size() == 2);
  CHECK(
      std::ranges::any_of(program.operations, [&](const Operation& layer) { return program.is_integer_layer(layer); }));
}

TEST_CASE("A named variable starts from what CALL_ONCE assigns, and is a constant unless it changes", "[tflite]") {
  const bool changes = GENERATE(true, false);
  TfliteBuilder b;
  const auto handle = [&] {
    const auto options = tfl::CreateVarHandleDirect(b.out, "", "total").Union();
    return b.op(tfl::Builtin::VAR_HANDLE, {}, {{.type = tfl::ElementType::Resource}}, tfl::Options::VarHandle, options);
  };
  b.op(tfl::Builtin::CALL_ONCE, {}, {}, tfl::Options::CallOnce, tfl::CreateCallOnce(b.out, 1).Union());
  const auto total = handle();
  const auto sum = b.op(tfl::Builtin::ADD, {b.input({.shape = {1}}), b.op(tfl::Builtin::READ_VARIABLE, {total})});
  if (changes) b.op(tfl::Builtin::ASSIGN_VARIABLE, {total, sum}, {});
  b.end_subgraph({sum});
  b.op(tfl::Builtin::ASSIGN_VARIABLE, {handle(), b.constant(Tensor::of_floats({1}, {10}))}, {});

  const Executable executable(tflite_program(b.finish({})));
  CHECK(executable.program().states.size() == (changes ? 1 : 0));
  Session session(executable);
  CHECK(continue_with(session, Tensor::of_floats({1}, {1})).to_floats().front() == 11);
  CHECK(continue_with(session, Tensor::of_floats({1}, {2})).to_floats().front() == (changes ? 13 : 12));
}

}  // namespace
}  // namespace omf::test
