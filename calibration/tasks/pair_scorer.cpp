// Pair verification as in the LFW benchmark: two samples show the same thing if their embeddings' cosine is high
// enough.

#include <algorithm>
#include <map>
#include <numeric>

#include "calibration/tasks/comparisons.h"
#include "calibration/tasks/label_scorer.h"

namespace omf {
namespace {

constexpr size_t kFolds = 10;

struct ScoredPair {
  double cosine = 0;
  bool is_same = false;
};

/// The threshold that gets the most pairs right, halfway between two of them.
double best_threshold(std::vector<ScoredPair> pairs) {
  constexpr double kBeyondAnyCosine = 2;
  std::ranges::sort(pairs, {}, &ScoredPair::cosine);
  double threshold = -kBeyondAnyCosine;
  int64_t gain = 0;  // Against calling every pair the same.
  int64_t best_gain = 0;
  for (size_t index = 0; index < pairs.size(); ++index) {
    gain += pairs[index].is_same ? -1 : 1;
    const double next = index + 1 < pairs.size() ? pairs[index + 1].cosine : kBeyondAnyCosine;
    if (gain <= best_gain || next == pairs[index].cosine) continue;
    best_gain = gain;
    threshold = std::midpoint(pairs[index].cosine, next);
  }
  return threshold;
}

/// Each tenth of the pairs is judged with the threshold that suits the others, so that none helps to choose its own.
std::vector<bool> verify_pairs(const std::vector<ScoredPair>& pairs) {
  std::vector<bool> are_right(pairs.size());
  for (size_t fold = 0; fold < kFolds; ++fold) {
    std::vector<ScoredPair> others;
    for (size_t index = 0; index < pairs.size(); ++index) {
      if (index % kFolds != fold) others.push_back(pairs[index]);
    }
    const double threshold = best_threshold(std::move(others));
    for (size_t index = fold; index < pairs.size(); index += kFolds)
      are_right[index] = (pairs[index].cosine > threshold) == pairs[index].is_same;
  }
  return are_right;
}

class PairScorer final : public LabelScorer {
 public:
  Workers::Merge observe(const SampleSet& samples, size_t index, const BeforeAndAfter<Answer>& answers) override {
    const Member member{.labels = std::get<PairLabels>(samples.label(index)),
                        .before = std::get<Embedding>(answers.before),
                        .after = std::get<Embedding>(answers.after)};
    return [this, name = samples.name(index), member] { members_[name] = member; };
  }

  std::vector<LabelledMetric> results() const override {
    BeforeAndAfter<std::vector<ScoredPair>> pairs;
    for (const auto& [name, first] : members_) {
      for (const PairLabels::Pair& pair : first.labels.pairs) {
        const auto found = members_.find(pair.other);
        if (found == members_.end()) continue;
        const Member& second = found->second;
        pairs.before.push_back(
            {.cosine = cosine_of(first.before.values, second.before.values), .is_same = pair.is_same});
        pairs.after.push_back({.cosine = cosine_of(first.after.values, second.after.values), .is_same = pair.is_same});
      }
    }
    if (pairs.before.empty()) return {};
    const std::vector<bool> before = verify_pairs(pairs.before);
    const std::vector<bool> after = verify_pairs(pairs.after);
    std::vector<BeforeAndAfter<bool>> are_right(before.size());
    for (size_t index = 0; index < before.size(); ++index)
      are_right[index] = {.before = before[index], .after = after[index]};
    return {share_metric("pair_accuracy", are_right)};
  }

 private:
  struct Member {
    PairLabels labels;
    Embedding before, after;
  };

  std::map<std::string, Member> members_;  ///< By sample name.
};

}  // namespace

std::unique_ptr<LabelScorer> make_pair_scorer() { return std::make_unique<PairScorer>(); }

}  // namespace omf
