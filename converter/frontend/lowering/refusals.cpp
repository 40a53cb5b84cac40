#include "converter/frontend/lowering/refusals.h"

#include <utility>

#include "support/text.h"

namespace omf {

void Refusals::add(const std::string& op_type, const std::string& reason, const std::string& node) {
  nodes_[printable_name(op_type)][printable_name(reason)].push_back(cat("'", printable_name(node), "'"));
  if (counts_.all++ == 0) first_ = cat(op_type, " at '", node, "': ", reason);
}

void Refusals::add(const std::string& op_type, const Error& error, const std::string& node) {
  add(op_type, error.what(), node);
  if (error.kind() == ErrorKind::kBadInput) ++counts_.invalid;
}

std::string Refusals::objection_to(const std::function<void()>& attempt) {
  Refusals earlier = std::exchange(*this, {});
  std::string thrown;
  bool was_cut_short = false;
  try {
    attempt();
  } catch (const Error& error) {
    thrown = error.what();
  } catch (const Noted&) {
    was_cut_short = true;
  }
  const Refusals own = std::exchange(*this, std::move(earlier));
  if (own.counts_.all == 0 && was_cut_short) throw Noted();  // It reads what an earlier refusal left unknown.
  return own.counts_.all > 0 ? own.first_ : thrown;
}

void Refusals::throw_if_any() const {
  if (counts_.all == 0) return;
  std::string message = cat(counts_.all, counts_.all == 1 ? " node" : " nodes", " cannot be converted");
  for (const auto& [op_type, reasons] : nodes_) {
    for (const auto& [reason, names] : reasons) message += cat("\n  ", op_type, ": ", reason, "\n    at ", join(names));
  }
  unsupported(message);
}

}  // namespace omf
