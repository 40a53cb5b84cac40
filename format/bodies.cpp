#include "format/bodies.h"

#include "format/limits.h"

namespace omf {
namespace {

int nesting_depth(const Program& body) {
  int deepest = 0;
  for (const Operation& operation : body.operations) {
    for (const Body& inner : bodies_of(operation.op)) deepest = std::max(deepest, nesting_depth(*inner));
  }
  return deepest + 1;
}

}  // namespace

void validate_bodies(const Op& op) {
  for (const Body& body : bodies_of(op)) {
    body->validate();
    const bool is_on_cpu = body->partitions.size() == 1 && body->partitions.front().device == Device::kCpu;
    require(is_on_cpu && body->states.empty(), "a body must be one CPU partition, without state");
    for (const Port& port : body->outputs) {
      require(port.row_count == kAbsent && body->type(port.tensor).encoding.plain(), "invalid output of a body");
    }
  }
}

void check_nesting(const Program& body) {
  require(nesting_depth(body) <= limits::kNesting, "bodies nest deeper than the limit of ", limits::kNesting);
}

void list_with_bodies(const Program& program, std::vector<const Program*>& programs) {
  programs.push_back(&program);
  for (const Operation& operation : program.operations) {
    for (const Body& body : bodies_of(operation.op)) list_with_bodies(*body, programs);
  }
}

void release_constants(Program& program) {
  for (TensorSlot& slot : program.tensors) {
    if (slot.constant) slot = {slot.type};
  }
  for (Operation& operation : program.operations) {
    ControlFlow* flow = as_control_flow(operation.op);
    if (flow == nullptr) continue;
    for (Body& body : flow->bodies) {
      auto bare = std::make_shared<Program>(*body);
      release_constants(*bare);
      body = std::move(bare);
    }
  }
}

}  // namespace omf
