// The step that meets --max-size.

#include "quantizer/recipe/steps.h"

namespace omf {
namespace {

int64_t excess_bytes(const QuantizeOptions& options, const QuantPlan& plan) {
  return options.max_bytes ? options.file_bytes(plan) - *options.max_bytes : 0;
}

}  // namespace

bool shrink_to_size(const RecipeContext& context, Candidate& candidate) {
  // How well the weights compress is only known once the file is written, so this may take a few rounds.
  while (true) {
    const int64_t excess = excess_bytes(context.options, candidate.plan);
    if (excess <= 0) return true;
    if (candidate.bit_allocator == nullptr) {
      candidate.bit_allocator =
          std::make_shared<WeightBitAllocator>(candidate.analysis->graph(), candidate.fitting, context.workers);
    }
    if (!candidate.bit_allocator->save(candidate.plan, excess)) return false;
    fit_again(context, candidate);
  }
}

std::optional<Proposal> propose_fewer_bits(const RecipeContext& context, const Candidate& best) {
  if (excess_bytes(context.options, best.plan) <= 0) return std::nullopt;
  Candidate smaller = best;
  shrink_to_size(context, smaller);  // If it cannot, the gate will say so.
  return Proposal{.candidate = std::move(smaller), .keep = Keep::kAlways};
}

}  // namespace omf
