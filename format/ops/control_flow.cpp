#include "format/ops/control_flow.h"

#include "format/limits.h"
#include "format/program.h"

namespace omf {
namespace {

Types port_types(const Program& body, const std::vector<Port>& ports) {
  Types types;
  for (const Port& port : ports) types.push_back(body.type(port.tensor));
  return types;
}

/// Checks that a body takes `types`, and then the operands from `first` on.
void check_body_inputs(const Program& body, Types types, const Operands& in, size_t first) {
  for (size_t index = first; index < in.size(); ++index) types.push_back(in[index].decoded());
  require(port_types(body, body.inputs) == types, "the inputs of a body do not match the operands");
}

TensorType arena_type(const std::vector<Body>& bodies) {
  int64_t bytes = 0;
  for (const Body& body : bodies) bytes = std::max(bytes, body->arena_bytes);
  return {DType::kUint8, {ceil_div(bytes, kAlignment), kAlignment}};
}

/// Nested loops multiply their trips, so the count stops far below where sums of it would overflow.
int64_t products_of(const Program& body, int64_t trips) {
  constexpr double kMostCounted = 0x1p46;
  double products = 0;
  for (const Operation& operation : body.operations)
    products += static_cast<double>(multiply_accumulates(operation.op, body.operands(operation)));
  return static_cast<int64_t>(std::min(products * static_cast<double>(trips), kMostCounted));
}

}  // namespace

Types If::infer(const Operands& in) const {
  require(bodies.size() == kBranchCount, "expected two bodies");
  require(in[kCondition] == TensorType{DType::kBool, {}}, "the condition must be a bool scalar");
  for (const Body& body : bodies) check_body_inputs(*body, {}, in, kFirstArgument);
  Types results = port_types(*bodies[kThen], bodies[kThen]->outputs);
  require(results == port_types(*bodies[kElse], bodies[kElse]->outputs), "the branches give different types");
  results.push_back(arena_type(bodies));
  return results;
}

int64_t If::multiply_accumulates(const Operands& /*in*/) const {
  return std::max(products_of(*bodies[kThen], 1), products_of(*bodies[kElse], 1));
}

Types Loop::infer(const Operands& in) const {
  const TensorType count{DType::kInt64, {}};
  const TensorType truth{DType::kBool, {}};
  require(bodies.size() == 1, "expected one body");
  require(max_trips >= 0 && max_trips <= limits::kTrips, "it may make more than the limit of ", limits::kTrips,
          " trips");
  require(in[kTrips] == count && in[kCondition] == truth, "expected an int64 and a bool scalar");
  const Program& body = *bodies.front();
  check_body_inputs(body, {count}, in, kFirstCarried);

  Types results = port_types(body, body.outputs);
  require(carried >= 0 && carried < static_cast<int64_t>(results.size()) && results.front() == truth,
          "the body must give a condition, and the values that it carries");
  results.front() = count;
  const size_t first_row = kFirstCarriedPort + static_cast<size_t>(carried);
  for (size_t port = kFirstCarriedPort; port < first_row; ++port) {
    require(results[port] == in[kFirstCarried + port - kFirstCarriedPort].decoded(),
            "a trip changes the type of a value that it carries");
  }
  for (size_t port = first_row; port < results.size(); ++port)
    results[port].shape.insert(results[port].shape.begin(), max_trips);
  results.push_back(arena_type(bodies));
  return results;
}

int64_t Loop::multiply_accumulates(const Operands& /*in*/) const { return products_of(*bodies.front(), max_trips); }

}  // namespace omf
