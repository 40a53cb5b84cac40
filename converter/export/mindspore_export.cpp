#include <set>

#include "converter/export/formats.h"
#include "converter/export/mindspore_step.h"
#include "converter/export/steps.h"

namespace omf::ms {
namespace {

class ProgramWriter {
 public:
  explicit ProgramWriter(const Program& program) : program_(program), tensors_(program.tensors) {}

  std::string write_file() {
    for (const Port& port : program_.inputs) ids_[port.tensor] = w_.input(port.name, program_.type(port.tensor));
    for_each_operation(program_, [&](const Operation& operation) {
      try {
        write_operation(operation);
      } catch (const Error&) {
        // Stand-ins, so that what follows can be checked too.
        for (const TensorId id : operation.outputs) ids_[id] = w_.constant(omf::Tensor::zeros(tensors_[id].type));
        throw;
      }
    });
    for (const Port& port : program_.outputs) write_output(port.name, port.tensor);
    // It crashes on a slice without rows, so outputs keep their spare ones.
    std::set<TensorId> counts{kAbsent};
    for (const Port& port : program_.outputs) {
      if (port.counted_axis > 0)
        unsupported("the length of output '", port.name, "' may depend on the data only on its first axis");
      if (counts.insert(port.row_count).second) write_output(row_count_name(port), port.row_count);
    }
    return w_.finish();
  }

 private:
  void write_operation(const Operation& operation) {
    w_.label(operation.name);
    if (converts_scaled_port(program_, operation))
      unsupported("8-bit ports have no mapping to MindSpore Lite; convert with --input-type=fp32 --output-type=fp32");
    for (const Operation& part : unfuse_and_unroll(operation, tensors_)) {
      const Step step{{part, tensors_}, ids_, w_};
      const auto results = std::visit([&](const auto& op) { return std::vector<Id>{write(step, op)}; }, part.op);
      for (size_t index = 0; index < results.size(); ++index)
        ids_[part.outputs[index]] = w_.encoded(results[index], tensors_[part.outputs[index]].type.encoding);
    }
  }

  void write_output(const std::string& name, TensorId id) {
    const TensorSlot& slot = tensors_[id];
    w_.output(name, slot.constant ? w_.constant(slot.constant.decoded()) : ids_.at(id), slot.type.dtype);
  }

  const Program& program_;
  std::vector<TensorSlot> tensors_;
  std::map<TensorId, Id> ids_;
  Writer w_;
};

}  // namespace
}  // namespace omf::ms

std::string omf::to_mindspore_lite(const Program& program) { return ms::ProgramWriter(program).write_file(); }
