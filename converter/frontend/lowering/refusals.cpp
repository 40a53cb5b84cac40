#include "converter/frontend/lowering/refusals.h"

#include "format/error.h"
#include "support/text.h"

namespace omf {

void Refusals::add(const std::string& op_type, const std::string& reason, const std::string& node) {
  nodes_[printable_name(op_type)][printable_name(reason)].push_back(cat("'", printable_name(node), "'"));
  ++count_;
}

void Refusals::throw_if_any() const {
  if (count_ == 0) return;
  std::string message = cat(count_, count_ == 1 ? " node" : " nodes", " cannot be converted");
  for (const auto& [op_type, reasons] : nodes_) {
    for (const auto& [reason, names] : reasons) message += cat("\n  ", op_type, ": ", reason, "\n    at ", join(names));
  }
  unsupported(message);
}

}  // namespace omf
