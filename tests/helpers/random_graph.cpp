#include "helpers/random_graph.h"

#include "converter/frontend/lowering/attention.h"
#include "converter/frontend/lowering/channels_first.h"
#include "converter/frontend/lowering/counts.h"
#include "converter/frontend/lowering/loops.h"
#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/lowering/sampling.h"
#include "converter/frontend/lowering/spectra.h"
#include "converter/frontend/lowering/unrolled_cell.h"
#include "helpers/graphs.h"

namespace omf::test {
namespace {

constexpr BinaryKind kAdd = BinaryKind::kAdd;
constexpr BinaryKind kSub = BinaryKind::kSub;
constexpr BinaryKind kMul = BinaryKind::kMul;
constexpr BinaryKind kDiv = BinaryKind::kDiv;

class Grower : TestGraph {
 public:
  Grower(Graph& graph, Random& random) : TestGraph(graph, random), random_(random) {}

  void grow(int steps, bool with_lowerings) {
    seen_ = {input("x", {DType::kFloat32, {random_.between(1, 2), random_.pick({4, 8}), 8, random_.pick({4, 8})}})};
    for (int step = 0; step < steps; ++step) {
      named(cat("step", step));
      const auto move = random_.pick({&Grower::layer,   &Grower::layer,     &Grower::layer,    &Grower::affine,
                                      &Grower::affine,  &Grower::activate,  &Grower::activate, &Grower::spell_out,
                                      &Grower::combine, &Grower::gate,      &Grower::pad,      &Grower::pool,
                                      &Grower::shuffle, &Grower::normalize, &Grower::project,  &Grower::split_and_join,
                                      &Grower::attend,  &Grower::enlarge,   &Grower::recur,    &Grower::pick_by_index});
      seen_.push_back((this->*move)(random_.between(0, 5) == 0 ? earlier() : seen_.back()));
      if (with_lowerings) seen_.push_back(lower_something(seen_.back()));
    }
    output(seen_.back());
    for (int64_t extra = random_.between(0, 2); extra > 0; --extra) output(earlier());
  }

 private:
  ValueId earlier() { return seen_[random_.between(0, std::ssize(seen_) - 1)]; }
  /// Lets later steps use a value from the middle of a pattern.
  ValueId expose(ValueId x) { return seen_.emplace_back(x); }
  int64_t channels(ValueId x) const { return shape(x)[1]; }
  ValueId to_nhwc(ValueId x) { return transpose(x, {0, 2, 3, 1}); }
  ValueId to_nchw(ValueId x) { return transpose(x, {0, 3, 1, 2}); }

  ValueId layer(ValueId x) {
    const bool depthwise = random_.between(0, 2) == 0;
    const int64_t outputs = depthwise ? channels(x) : random_.pick({4, 8, 12});
    const int64_t size = random_.pick({1, 3});
    return to_nchw(conv(to_nhwc(x), outputs, size, depthwise ? outputs : random_.pick({1, 1, 2})));
  }

  ValueId affine(ValueId x) {
    const Shape along = random_.pick<Shape>({{channels(x), 1, 1}, {channels(x), 1, 1}, {}, {shape(x)[3]}});
    const BinaryKind kind = random_.pick({kAdd, kSub, kMul, kMul, kDiv, BinaryKind::kPRelu, BinaryKind::kMax});
    const ValueId operand = noise(along, kind == kDiv ? 0.7F : -1.5F, 1.5F);
    return kind == kDiv || kind == BinaryKind::kPRelu || random_.coin() ? binary(kind, x, operand)
                                                                        : binary(kind, operand, x);
  }

  ValueId activate(ValueId x) {
    return add(Unary{random_.pick<Activation>({{},
                                               Activation::relu(),
                                               Activation::clip(-1, 2),
                                               {UnaryKind::kLeakyRelu, 0.2F},
                                               {UnaryKind::kHardSwish},
                                               {UnaryKind::kTanh},
                                               {UnaryKind::kNeg}})},
               {x});
  }

  ValueId spell_out(ValueId x) {
    if (random_.coin()) return binary(kMul, x, expose(unary(UnaryKind::kSigmoid, x)));
    if (random_.coin()) {
      const ValueId gate =
          expose(unary(UnaryKind::kClip, binary(kAdd, x, scalar(random_.pick({3.0F, 3.0F, 2.5F}))), 0, 6));
      return binary(kDiv, binary(kMul, x, gate), scalar(6));
    }
    const ValueId error = expose(unary(UnaryKind::kErf, binary(kDiv, x, scalar(random_.pick({1.4142135F, 1.5F})))));
    return binary(kMul, binary(kMul, x, binary(kAdd, error, scalar(1))), scalar(0.5F));
  }

  ValueId combine(ValueId x) {
    ValueId other = earlier();
    if (shape(other) != shape(x)) other = to_nchw(conv(to_nhwc(x), channels(x)));
    return binary(random_.pick({kAdd, kAdd, kSub, BinaryKind::kMin}), x, other);
  }

  ValueId gate(ValueId x) {
    const ValueId mean = expose(add(Reduce{ReduceKind::kMean, {2, 2}}, {x}));
    return binary(kMul, x, unary(UnaryKind::kHardSigmoid, to_nchw(conv(to_nhwc(mean), channels(x))), 0.2F, 0.5F));
  }

  ValueId pad(ValueId x) {
    const Pad op{{0, 0, random_.between(0, 1), random_.between(0, 1)},
                 {0, random_.pick({0, 0, 0, 4}), 1, random_.between(0, 1)}};
    return layer(expose(add(op, {x, scalar(random_.pick({0.0F, 0.0F, 1.0F}))})));
  }

  ValueId pool(ValueId x) {
    const Window window{3, random_.between(1, 2), 1, 1, 1};
    return to_nchw(
        add(random_.coin() ? Op(MaxPool2d{{window, window}}) : AveragePool2d{{window, window}}, {to_nhwc(x)}));
  }

  ValueId shuffle(ValueId x) {
    const Shape whole = shape(x);
    const Shape order = random_.pick<Shape>({{0, 2, 1, 3, 4}, {0, 2, 1, 3, 4}, {0, 1, 3, 2, 4}});
    return reshape(transpose(reshape(x, {whole[0], 2, whole[1] / 2, whole[2], whole[3]}), order), whole);
  }

  ValueId normalize(ValueId x) {
    const Reduce mean{ReduceKind::kMean, random_.pick<AxisRange>({{3, 1}, {2, 2}, {1, 1}})};
    const ValueId centred = expose(binary(kSub, x, add(mean, {x})));
    const ValueId variance = add(mean, {binary(BinaryKind::kPow, centred, scalar(2))});
    return binary(kDiv, centred, unary(UnaryKind::kSqrt, binary(kAdd, variance, scalar(0.1F))));
  }

  ValueId project(ValueId x) {
    return random_.coin() ? dense(x, shape(x)[3]) : add(Softmax{random_.between(1, 3)}, {x});
  }

  ValueId split_and_join(ValueId x) {
    const int64_t axis = shape(x)[2] > 1 ? random_.between(1, 2) : 1;
    const int64_t half = shape(x)[axis] / 2;
    return concat({activate(slice(x, axis, half, shape(x)[axis] - half)), slice(x, axis, 0, half)}, axis);
  }

  ValueId attend(ValueId x) {
    const ValueId weights = add(Softmax{3}, {add(MatMul{}, {x, transpose(x, {0, 1, 3, 2})})});
    return add(MatMul{}, {weights, x});
  }

  /// Doubles the rows, by interpolation or by a transposed convolution.
  ValueId enlarge(ValueId x) {
    if (shape(x)[2] > 8) return pool(x);
    if (random_.coin()) return add(Resize{.axis = 2, .size = 2 * shape(x)[2], .scale = 2}, {x});
    const ConvTranspose2d op{{{}, Window{.size = 2, .stride = 2}, Window{}}};
    return to_nchw(add(op, {to_nhwc(x), constant(weights({4, 2, 1, channels(x)})), noise({4})}));
  }

  /// A GRU that takes the channels for its steps.
  ValueId recur(ValueId x) {
    const Shape whole = shape(x);
    const int64_t hidden = whole[3];
    const ValueId projected = dense(reshape(x, {whole[0] * whole[1], whole[2], hidden}), 3 * hidden);
    const Recurrent gru{.cell = Recurrent::Cell::kGru, .reverse = random_.coin()};
    return reshape(add(gru, {projected, constant(weights({3 * hidden, hidden})), noise({3 * hidden})}), whole);
  }

  /// Gathers by integers that are computed at run time, in a way that no rounding can change.
  ValueId pick_by_index(ValueId x) {
    const int64_t axis = random_.between(1, 3);
    const int64_t length = shape(x)[axis];
    const ValueId one_value = slice(reshape(x, {type(x).elements()}), 0, 0, 1);
    const ValueId zero = binary(kMul, cast(one_value, DType::kInt64), ints({0}));
    const ValueId reversed = binary(kSub, binary(kAdd, zero, ints({length - 1})), ints(iota(length)));
    return add(Gather{{axis}}, {x, reversed});
  }

  ValueId lower_something(ValueId x) {
    ImportBuilder b(graph_);
    b.attribute_to(label_);
    const auto move = random_.pick({&Grower::convolve_volume, &Grower::correlate, &Grower::deform,
                                    &Grower::attend_in_groups, &Grower::transform, &Grower::recur_unrolled,
                                    &Grower::shift_by_positives, &Grower::bend, &Grower::repeat, &Grower::branch});
    return (this->*move)(b, Term(b, x)).reshape(shape(x)).id();
  }

  // Each of these gives as many elements as it gets.

  Term convolve_volume(ImportBuilder& b, Term x) {
    const Shape& whole = x.shape();
    const std::vector<Window> windows(3, {.size = 2, .pad_before = 1});
    const ValueId volume = x.reshape({whole[0], 2, whole[1] / 2, whole[2], whole[3]}).id();
    const ValueId y = lower_channels_first_convolution(
        b, {.input = volume, .weights = constant(weights({2, 2, 2, 2, 2})), .windows = windows});
    return {b, lower_channels_first_pool(b, y, random_.pick({PoolKind::kMax, PoolKind::kAverage}), windows, false)};
  }

  /// A depthwise convolution with a kernel that is cut from the input.
  Term correlate(ImportBuilder& b, Term x) {
    const int64_t groups = x.shape()[1];
    const Term corner = x.slice(0, 0, 1).slice(2, 0, 1).slice(3, 0, 1).apply(UnaryKind::kTanh);
    const Term kernel = corner.reshape({groups, 1, 1, 1}) * Term(b, noise({2}));
    return {b, lower_channels_first_convolution(b, {.input = x.id(),
                                                    .weights = kernel.id(),
                                                    .windows = {{}, {.size = 2, .pad_after = 1}},
                                                    .groups = groups})};
  }

  Term deform(ImportBuilder& b, Term x) {
    const Shape& whole = x.shape();
    const ChannelsFirstConvolution pointwise{
        .input = x.id(), .weights = constant(weights({whole[1], whole[1], 1, 1})), .windows = {{}, {}}};
    return {b, lower_deformable_convolution(b, pointwise, noise({whole[0], 2, whole[2], whole[3]}), kAbsent, 1)};
  }

  Term attend_in_groups(ImportBuilder& b, Term x) {
    const int64_t tokens = x.shape()[2];
    const Term shared = x.slice(1, 0, 2);
    return lower_attention({.query = x.apply(UnaryKind::kTanh),
                            .key = shared,
                            .value = shared,
                            .softcap = 2,
                            .biases = {causal_bias(b, tokens, tokens, 0)}})
        .output;
  }

  Term transform(ImportBuilder& b, Term x) {
    const int64_t length = x.shape()[1] / 2;
    const Term signal = x.reshape({product(x.shape()) / length / 2, length, 2});
    return {b, lower_fourier_transform(b, signal.id(), 1, {.length = length, .inverse = random_.coin()})};
  }

  Term recur_unrolled(ImportBuilder& b, Term x) {
    const int64_t size = x.shape()[3];
    const UnrolledCell cell{.reverse = random_.coin(),
                            .candidate = [](Term sums) { return sums.apply(UnaryKind::kTanh); }};
    std::vector<ValueId> operands{x.reshape({2, product(x.shape()) / size / 2, size}).id(),
                                  constant(weights({size, size})), noise({size})};
    operands.resize(Recurrent::kOperandCount, kAbsent);
    return {b, lower_unrolled_cell(b, cell, operands).front()};
  }

  /// Goes through a counted axis. An element near zero adds next to nothing, so no rounding can change the sum much.
  Term shift_by_positives(ImportBuilder& b, Term x) {
    const int64_t count = type(x.id()).elements();
    const Term all = x.reshape({count});
    const Term positives = all.gather(0, {b, nonzero_positions(b, (all > 0.0).id())});
    return x - Term(b, lower_reduce(b, ReduceKind::kSum, fill_spare_with(b, positives.id(), 0), {0})) / count;
  }

  /// A number that is computed at run time, in a way that no rounding can change.
  static Term at_run_time(Term x, int64_t number) {
    return x.reshape({product(x.shape())}).slice(0, 0, 1).reshape({}).cast(DType::kInt64) * 0.0 + number;
  }

  /// A loop whose body has a layer, and reads a value from outside.
  Term repeat(ImportBuilder& b, Term x) {
    const ValueId matrix = constant(weights({x.shape()[3], x.shape()[3]}));
    SourceLoop loop = counted_loop(b, 0, {x.id()});
    loop.trips = at_run_time(x, random_.between(0, 3)).at_least(0.0);
    loop.max_trips = 3;
    loop.write_trip = [&](const TripInputs& trip) -> TripResults {
      const Term mixed(b, b.add(FullyConnected{}, {trip.carried[0], matrix, noise({x.shape()[3]})}));
      return {.goes_on = loop.condition.id(), .carried = {(mixed.apply(UnaryKind::kTanh) + x).id()}};
    };
    return {b, lower_loop(b, loop).carried.front()};
  }

  /// One branch gathers by an index that is out of range unless that branch is chosen, so it has to be a body.
  Term branch(ImportBuilder& b, Term x) {
    const int64_t rows = x.shape()[2];
    const Term row = at_run_time(x, random_.pick({rows - 1, rows})).at_least(0.0);
    const Term is_in_range = row < rows;
    const int64_t first_node = std::ssize(graph_.nodes);
    const Term shifted = x - x.gather(2, row.reshape({1}));
    return {b, lower_branches(b, is_in_range, {shifted.id()}, {x.apply(UnaryKind::kTanh).id()}, first_node).front()};
  }

  Term bend(ImportBuilder& /*b*/, Term x) { return x.apply(random_.pick({UnaryKind::kAtan, UnaryKind::kAsinh})); }

  Random& random_;
  std::vector<ValueId> seen_;
};

Graph grow_graph(Random& random, int steps, bool with_lowerings) {
  Graph graph;
  Grower(graph, random).grow(steps, with_lowerings);
  graph.remove_dead_nodes();
  return graph;
}

}  // namespace

Graph random_graph(Random& random, int steps) { return grow_graph(random, steps, false); }
Graph random_lowered_graph(Random& random, int steps) { return grow_graph(random, steps / 2, true); }

}  // namespace omf::test
