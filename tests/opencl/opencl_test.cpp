#include <dlfcn.h>

#include "calibration/metrics/metrics.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/naive.h"
#include "helpers/single_op.h"
#include "opencl/faulty_driver.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

using Names = std::vector<std::string>;

/// Once the faulty driver is loaded, the backend finds it under the real library's name.
DriverFaults& fresh_driver() {
  void* library = ::dlopen(FAULTY_OPENCL_DRIVER, RTLD_NOW);
  REQUIRE(library != nullptr);
  return *reinterpret_cast<DriverFaults* (*)()>(::dlsym(library, "driver_faults"))() = {};
}

class OpenclFixture {
 protected:
  /// The result of one operation, which the device must take.
  Tensor on_device(const Op& op, const std::vector<Tensor>& operands, size_t first_constant,
                   const Encoding& encoding = {}) {
    INFO(name_of(op));
    const Program program = single_op_program(op, operands, encoding, first_constant);
    std::vector<Tensor> inputs;
    for (size_t index = 0; index < operands.size(); ++index) {
      if (operands[index] && !program.tensors[program.operations[0].inputs[index]].constant)
        inputs.push_back(operands[index]);
    }
    // It keeps the context alive, and with it the programs that have been built.
    const Executable& executable = loaded.emplace_back(program, load_options_for("opencl"));
    const char* refusal = executable.fallback_reason(0);
    CHECK((refusal == nullptr ? "" : refusal) == std::string());
    return Session(executable).infer(inputs).front();
  }

  void check_against_cpu(const Op& op, const std::vector<Tensor>& operands, size_t first_constant = SIZE_MAX) {
    INFO(name_of(op));
    CHECK_CLOSE(on_device(op, operands, first_constant), run_op(op, operands));
  }

  /// Convolution, depthwise with a residual, pooling, and a convolution with a sigmoid.
  Graph small_network() {
    Graph graph;
    TestGraph build(graph, random);
    ValueId y = build.conv(build.input("x", {DType::kFloat32, {1, 9, 8, 3}}), 8, 3, 1, Activation::clip(0, 6));
    y = build.binary(BinaryKind::kAdd, build.conv(y, 8, 3, 8), y);
    y = build.add(MaxPool2d{{{2, 2}, {2, 2}}}, {build.conv(y, 6, 1, 1, {UnaryKind::kTanh})});
    build.output(build.reshape(build.conv(y, 5, 1, 1, Activation::clip(0, 6)), {1, 80}));
    optimize(graph);
    return graph;
  }

  /// Checks the answer against the CPU's, and gives the backend of each layer.
  Names run(const Graph& graph, const char* choice, double least_cosine = 0.999999) {
    const Executable& executable = loaded.emplace_back(lower(graph).program, load_options_for(choice));
    const std::vector<Tensor> inputs = random_inputs(graph, random);
    driver.transfers = 0;
    CHECK(difference(Session(executable).infer(inputs).front(), run_graph(graph, inputs).front()).cosine >
          least_cosine);
    Names backends;
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      if (graph.nodes[index].is_layer()) backends.emplace_back(executable.backend_of(index));
      if (const char* reason = executable.fallback_reason(index)) reasons += reason;
    }
    return backends;
  }

  DriverFaults& driver = fresh_driver();
  Random random{1};
  std::deque<Executable> loaded;
  std::string reasons;
  const Names all_on_device = Names(4, "opencl"), all_on_cpu = Names(4, "cpu");
};

TEST_CASE_METHOD(OpenclFixture, "Layers of any geometry give the naive loop's answer on the GPU", "[opencl]") {
  for (int trial = 0; trial < 60; ++trial) {
    INFO("trial " << trial);
    const auto window = [&] {
      return Window{random.between(1, 3), random.between(1, 2), random.between(1, 2), random.between(0, 1),
                    random.between(0, 1)};
    };
    const bool depthwise = trial % 3 == 1;
    const int64_t groups = depthwise ? random.between(2, 9) : random.between(1, 3);
    const int64_t inputs = depthwise ? 1 : random.between(2, 9);
    const int64_t channels = groups * (depthwise ? 1 : random.between(1, 6));
    const Convolution geometry{{{UnaryKind::kLeakyRelu, 0.1F}}, window(), window(), groups};
    const Op op = trial % 3 == 2 ? Op(ConvTranspose2d{geometry}) : Op(Conv2d{geometry});
    const Shape weights{channels, geometry.rows.size, geometry.cols.size, inputs};
    std::vector<float> scales = random.floats({channels}, 0.002F, 0.01F).to_floats();
    std::vector<Tensor> operands{
        random.floats({random.between(1, 2), random.between(5, 8), random.between(5, 8), groups * inputs}),
        trial % 6 == 0 ? random.bytes(weights, Encoding::int8(scales)) : random.floats(weights),
        random.floats({channels})};
    if (random.coin()) {
      operands.push_back(random.floats(naive::layer(op, operands).shape()));
      for (int slope_gain_shift = 0; slope_gain_shift < 3; ++slope_gain_shift)
        operands.push_back(random.floats({channels}));
    }
    CHECK_CLOSE(on_device(op, operands, 1), naive::layer(op, operands), 1e-4);
  }
}

TEST_CASE_METHOD(OpenclFixture, "Every function that the GPU has agrees with its definition", "[opencl]") {
  const Tensor x = random.floats({23}, -4, 4);
  const Tensor positive = random.floats({23}, 0.1F, 4);
  using Kind = UnaryKind;
  for (const Kind kind :
       {Kind::kClip, Kind::kLeakyRelu, Kind::kHardSigmoid, Kind::kHardSwish, Kind::kSigmoid, Kind::kSilu, Kind::kTanh,
        Kind::kGelu, Kind::kGeluTanh, Kind::kExp, Kind::kSqrt, Kind::kReciprocal, Kind::kNeg, Kind::kAbs}) {
    const Activation function{kind, 0.2F, 0.5F};
    const Lookup given(kind == Kind::kSqrt ? positive : x);
    CHECK_CLOSE(on_device(Unary{function}, {kind == Kind::kSqrt ? positive : x}, 1),
                tabulate({23}, [&](const Shape& at) { return naive::activate(function, given(at)); }));
  }
  for (const BinaryKind kind : {BinaryKind::kAdd, BinaryKind::kSub, BinaryKind::kMul, BinaryKind::kDiv,
                                BinaryKind::kMin, BinaryKind::kMax, BinaryKind::kPRelu})
    check_against_cpu(Binary{kind},
                      {random.floats({2, 1, 5}), random.floats({3, random.pick<int64_t>({1, 5})}, 0.5F, 2)},
                      random.between(1, 2));
}

TEST_CASE_METHOD(OpenclFixture, "Moving, pooling and resizing on the GPU agree with the CPU", "[opencl]") {
  const int64_t channels = GENERATE(1, 7);
  const Tensor x = random.floats({2, 5, 6, channels});
  check_against_cpu(Transpose{{0, 3, 1, 2}}, {x});
  check_against_cpu(Transpose{{0, 1, 4, 2, 5, 3}}, {random.floats({2, 2, 3, 3, 2, 5})});
  check_against_cpu(Reshape{{{10, 6 * channels}}}, {x});
  check_against_cpu(Broadcast{{{2, 5, 6, 7}}}, {x});
  check_against_cpu(Slice{{1, 4, 1, 0}, {1, -2, 2, 1}, {1, 3, 3, channels}}, {x});
  check_against_cpu(Pad{{0, 1, 2, 1}, {1, 0, 1, 0}}, {x, Tensor::of_floats({}, {3})}, 1);
  check_against_cpu(Concat{{3}}, {x, random.floats({2, 5, 6, 2}), x});
  check_against_cpu(Gather{{2}}, {x, Tensor::of_ints({2, 2}, {0, -1, 3, 3})}, 1);
  check_against_cpu(MaxPool2d{{{3, 2, 1, 1, 1}, {2, 1, 2, 0, 1}}}, {x});
  check_against_cpu(AveragePool2d{{{3, 2, 1, 1, 1}, {2, 2}}}, {x});
  for (const ReduceKind kind : {ReduceKind::kSum, ReduceKind::kMean, ReduceKind::kMax})
    check_against_cpu(Reduce{kind, {1, 2}}, {x});
  for (const Interpolation kind : {Interpolation::kLinear, Interpolation::kCubic})
    check_against_cpu(Resize{2, 15, 2.5F, kind}, {x});
  CHECK_CLOSE(on_device(Convert{}, {x}, 1, Encoding::uint8(0.005F, 100)), x);
}

TEST_CASE_METHOD(OpenclFixture, "Tensors stay on the GPU between layers, as floats, halves or bytes", "[opencl]") {
  const Graph graph = small_network();
  SECTION("floats") { CHECK(run(graph, "opencl") == all_on_device); }
  SECTION("halves") { CHECK(run(graph, "opencl-half", 0.99999) == all_on_device); }
  SECTION("bytes") {
    const TestSamples samples(graph, 8, [&](int) { return random_inputs(graph, random); });
    CHECK(run(quantize(graph, samples.set, {{load_soc("cpu")}, RangeRule::kMinMax}).graph, "opencl", 0.9999) ==
          all_on_device);
  }
  CHECK(driver.transfers == 2);
}

TEST_CASE_METHOD(OpenclFixture, "The best backend is a GPU, and never a CPU that speaks OpenCL", "[opencl]") {
  CHECK(run(small_network(), "best") == all_on_cpu);
  CHECK_CONTAINS(reasons, "none of this system's OpenCL devices is a GPU");
  driver.poses_as_gpu = true;
  CHECK(run(small_network(), "best") == all_on_device);
  CHECK(run(small_network(), "nnrt") == all_on_cpu);
}

TEST_CASE_METHOD(OpenclFixture, "What the GPU cannot do goes to the CPU, with the reason", "[opencl]") {
  const Names without_third{"opencl", "opencl", "cpu", "opencl"};
  SECTION("no device") {
    driver.has_no_device = true;
    CHECK(run(small_network(), "opencl") == all_on_cpu);
    CHECK_CONTAINS(reasons, "no OpenCL device");
  }
  SECTION("a kernel that does not build") {
    driver.fails_to_build = "#define ACTIVATION tanh";
    CHECK(run(small_network(), "opencl") == without_third);
    CHECK_CONTAINS(reasons, "failed to build a kernel");
  }
  SECTION("a kernel that answers wrongly") {
    driver.computes_wrongly = "tanh(x)";
    CHECK(run(small_network(), "opencl") == without_third);
    CHECK_CONTAINS(reasons, "computes something else");
  }
}

TEST_CASE_METHOD(OpenclFixture, "When the GPU fails in a run, the CPU gives that very answer", "[opencl]") {
  const Graph graph = small_network();
  const Executable executable(lower(graph).program, load_options_for("opencl"));
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  Session session(executable);
  CHECK(executable.backend_of(0) == std::string("opencl"));
  driver.fails_runs = true;
  CHECK_CLOSE(session.infer(inputs).front(), run_graph(graph, inputs).front());
  CHECK(executable.backend_of(0) == std::string("cpu"));
  CHECK_CONTAINS(executable.fallback_reason(0), "a run failed");
}

}  // namespace
}  // namespace omf::test
