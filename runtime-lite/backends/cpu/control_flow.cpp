// If and Loop. A body's arena is the operation's last result, and its table of addresses lies in the scratch memory, so
// these kernels too keep nothing between runs.

#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/executable.h"

namespace omf {

/// A body with its kernels prepared.
class PreparedBody {
 public:
  PreparedBody(const Body& body, const KernelSetup& setup)
      // The cache of a program with ranges remembers by tensor, and a body numbers its own.
      : executable_(*body, {&setup.simd, nullptr, setup.program.ranges.empty() ? &setup.weights : nullptr}),
        instance_(executable_.stages_.front().host->new_instance()),
        arena_result_(setup.operation.outputs.size() - 1) {}

  int64_t scratch_bytes() const { return table_bytes() + executable_.scratch_bytes_; }
  size_t output_count() const { return program().outputs.size(); }
  int64_t output_bytes(size_t port) const { return program().type(program().outputs[port].tensor).bytes(); }

  /// Gives every tensor its address. The inputs from `first_port` on are read where the call's last operands lie.
  void enter(const Call& call, size_t first_port, size_t first_operand) const {
    auto* addresses = call.scratch<const uint8_t*>();
    for (size_t id = 0; id < program().tensors.size(); ++id) {
      const Tensor& constant = executable_.constants_[id];
      addresses[id] =
          constant ? constant.data<uint8_t>() : call.out(arena_result_) + program().tensors[id].arena_offset;
    }
    for (size_t port = first_port; port < program().inputs.size(); ++port)
      addresses[program().inputs[port].tensor] = call.in(first_operand + port - first_port);
  }

  // These require enter().

  uint8_t* input(const Call& call, size_t port) const {
    return call.scratch<uint8_t*>()[program().inputs[port].tensor];
  }
  const uint8_t* output(const Call& call, size_t port) const {
    return call.scratch<uint8_t*>()[program().outputs[port].tensor];
  }
  void run(const Call& call) const {
    Workspace inner = call.workspace();
    inner.addresses = call.scratch<uint8_t*>();
    inner.scratch += table_bytes();
    const Observer nobody;
    const Observer& observer = inner.body_observer != nullptr ? *inner.body_observer : nobody;
    // A body without operations must not hold off a cancellation either.
    if (observer && program().operations.empty()) observer(0);
    instance_->run(inner, observer);
  }

 private:
  const Program& program() const { return executable_.program(); }
  int64_t table_bytes() const {
    return round_up(static_cast<int64_t>(program().tensors.size() * sizeof(uint8_t*)), kAlignment);
  }

  Executable executable_;
  std::unique_ptr<PartitionInstance> instance_;  ///< The CPU's hold nothing, so sessions can share one.
  size_t arena_result_;
};

namespace {

class LoopKernel {
 public:
  LoopKernel(const Loop& op, const KernelSetup& setup)
      : body_(std::make_shared<PreparedBody>(op.bodies.front(), setup)),
        max_trips_(op.max_trips),
        first_row_(Loop::kFirstCarriedPort + static_cast<size_t>(op.carried)) {}

  int64_t scratch_bytes() const { return body_->scratch_bytes(); }

  /// Between trips, the carried values wait in their results. A trip may then hand them on in any order.
  void operator()(const Call& call) const {
    body_->enter(call, first_row_, operand_for(first_row_));
    for (size_t port = Loop::kFirstCarriedPort; port < first_row_; ++port)
      std::copy_n(call.in(operand_for(port)), body_->output_bytes(port), call.out(port));

    int64_t trip = 0;
    for (bool goes_on = *call.in(Loop::kCondition) != 0; goes_on && trip < *call.in<int64_t>(Loop::kTrips); ++trip) {
      require(trip < max_trips_, "the loop has not ended after ", max_trips_,
              " trips; convert the model with a higher --max-trips");
      goes_on = make_trip(call, trip);
    }

    *call.out<int64_t>() = trip;
    for (size_t port = first_row_; port < body_->output_count(); ++port) {
      const int64_t row_bytes = body_->output_bytes(port);
      std::fill_n(call.out(port) + trip * row_bytes, (max_trips_ - trip) * row_bytes, 0);
    }
  }

 private:
  static size_t operand_for(size_t port) { return Loop::kFirstCarried + port - Loop::kFirstCarriedPort; }

  /// Gives the next condition.
  bool make_trip(const Call& call, int64_t trip) const {
    std::memcpy(body_->input(call, 0), &trip, sizeof(trip));
    for (size_t port = Loop::kFirstCarriedPort; port < first_row_; ++port)
      std::copy_n(call.out(port), body_->output_bytes(port), body_->input(call, port));
    body_->run(call);
    for (size_t port = Loop::kFirstCarriedPort; port < body_->output_count(); ++port) {
      const int64_t bytes = body_->output_bytes(port);
      std::copy_n(body_->output(call, port), bytes, call.out(port) + (port < first_row_ ? 0 : trip * bytes));
    }
    return *body_->output(call, 0) != 0;
  }

  std::shared_ptr<const PreparedBody> body_;
  int64_t max_trips_;
  size_t first_row_;  ///< Among the results, and among the outputs of the body.
};

}  // namespace

Kernel make_kernel(const If& op, const KernelSetup& setup) {
  const auto then_body = std::make_shared<PreparedBody>(op.bodies[If::kThen], setup);
  const auto else_body = std::make_shared<PreparedBody>(op.bodies[If::kElse], setup);
  const auto run = [then_body, else_body](const Call& call) {
    const PreparedBody& body = *call.in(If::kCondition) != 0 ? *then_body : *else_body;
    body.enter(call, 0, If::kFirstArgument);
    body.run(call);
    for (size_t port = 0; port < body.output_count(); ++port)
      std::copy_n(body.output(call, port), body.output_bytes(port), call.out(port));
  };
  return {run, std::max(then_body->scratch_bytes(), else_body->scratch_bytes())};
}

Kernel make_kernel(const Loop& op, const KernelSetup& setup) {
  const LoopKernel kernel(op, setup);
  return {kernel, kernel.scratch_bytes()};
}

}  // namespace omf
