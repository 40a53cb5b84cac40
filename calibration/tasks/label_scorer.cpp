#include "calibration/tasks/label_scorer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/tasks/comparisons.h"
#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

class ClassScorer final : public LabelScorer {
 public:
  Workers::Merge observe(const SampleSet& samples, size_t index, const BeforeAndAfter<Answer>& answers) override {
    const int64_t label = std::get<int64_t>(samples.label(index));
    const std::vector<int64_t> before = ranks_of(answers.before);
    const std::vector<int64_t> after = ranks_of(answers.after);
    const auto is_among_first = [&](const std::vector<int64_t>& ranks, ptrdiff_t count) {
      return std::count(ranks.begin(), ranks.begin() + std::min(count, std::ssize(ranks)), label) > 0;
    };
    const auto within = [&](ptrdiff_t count) {
      return BeforeAndAfter<bool>{.before = is_among_first(before, count), .after = is_among_first(after, count)};
    };
    return [this, top1 = within(1), top5 = within(5), has_five = before.size() >= 5] {
      top1_.push_back(top1);
      if (has_five) top5_.push_back(top5);
    };
  }

  std::vector<LabelledMetric> results() const override {
    std::vector<LabelledMetric> metrics{share_metric("top1", top1_)};
    if (top5_.size() == top1_.size()) metrics.push_back(share_metric("top5", top5_));
    return metrics;
  }

 private:
  static std::vector<int64_t> ranks_of(const Answer& answer) {
    const std::vector<Ranking>& rows = std::get<Classification>(answer).rows;
    const bool is_nan = !rows.empty() && !rows[0].scores.empty() && std::isnan(rows[0].scores[0]);
    return rows.empty() || is_nan ? std::vector<int64_t>() : rows[0].classes;
  }

  std::vector<BeforeAndAfter<bool>> top1_, top5_;
};

class DecisionScorer final : public LabelScorer {
 public:
  Workers::Merge observe(const SampleSet& samples, size_t index, const BeforeAndAfter<Answer>& answers) override {
    const auto is_right = [&](const Answer& answer) {
      const auto& decision = std::get<Decision>(answer);
      const bool has_score = !decision.scores.empty() && !std::isnan(decision.scores[0]);
      return has_score && decision.is_yes(0) == (std::get<int64_t>(samples.label(index)) == 1);
    };
    const BeforeAndAfter<bool> are_right{.before = is_right(answers.before), .after = is_right(answers.after)};
    return [this, are_right] { are_right_.push_back(are_right); };
  }

  std::vector<LabelledMetric> results() const override { return {share_metric("accuracy", are_right_)}; }

 private:
  std::vector<BeforeAndAfter<bool>> are_right_;
};

class NumberScorer final : public SummingScorer {
 public:
  NumberScorer() : SummingScorer({"r2", "mean_error"}) {}

 private:
  /// The sum of each label follows these.
  enum Place : uint8_t { kSamples, kAbsoluteError, kSquaredError, kSquaredLabels, kFirstLabel };

  static Sums sums_of(const std::vector<float>& values, const std::vector<double>& labels) {
    require(values.size() == labels.size(), "it has ", labels.size(), " labels for ", values.size(), " values");
    Sums sums(kFirstLabel);
    sums[kSamples] = 1;
    for (size_t index = 0; index < labels.size(); ++index) {
      const double error = values[index] - labels[index];
      sums[kAbsoluteError] += std::fabs(error);
      sums[kSquaredError] += error * error;
      sums[kSquaredLabels] += labels[index] * labels[index];
    }
    sums.insert(sums.end(), labels.begin(), labels.end());
    return sums;
  }

  BeforeAndAfter<Sums> count(const SampleSet& samples, size_t index,
                             const BeforeAndAfter<Answer>& answers) const override {
    const std::vector<double>& labels = std::get<NumberLabels>(samples.label(index)).values;
    return {.before = sums_of(std::get<Regression>(answers.before).values, labels),
            .after = sums_of(std::get<Regression>(answers.after).values, labels)};
  }

  std::vector<double> metrics_of(const Sums& sums) const override {
    double variation = sums[kSquaredLabels];
    for (size_t place = kFirstLabel; place < sums.size(); ++place)
      variation -= sums[place] * sums[place] / sums[kSamples];
    const double values = sums[kSamples] * static_cast<double>(sums.size() - kFirstLabel);
    return {explained_share(sums[kSquaredError], variation), sums[kAbsoluteError] / values};
  }
};

class TranscriptScorer final : public SummingScorer {
 public:
  explicit TranscriptScorer(const Task& task)
      : SummingScorer({"character_accuracy", "character_error_rate"}), task_(task) {}

 private:
  enum Place : uint8_t { kEdits, kCharacters };

  /// One number for each character of UTF-8 text, made of its bytes.
  static std::vector<int64_t> characters_of(const std::string& text) {
    std::vector<int64_t> characters;
    for (const unsigned char byte : text) {
      const bool continues = (byte & 0xC0) == 0x80 && !characters.empty() && characters.back() <= UINT32_MAX;
      if (!continues) characters.push_back(0);
      characters.back() = characters.back() << 8 | byte;
    }
    return characters;
  }

  BeforeAndAfter<Sums> count(const SampleSet& samples, size_t index,
                             const BeforeAndAfter<Answer>& answers) const override {
    const std::vector<int64_t> truth = characters_of(std::get<Transcript>(samples.label(index)).text);
    const auto sums_of = [&](const Answer& answer) {
      // Lists lose the spaces at the ends of a transcript, and padding at the end of a strip is often read as one.
      const int64_t edits = count_edits(characters_of(trimmed(task_.spell(std::get<Reading>(answer)))), truth);
      return Sums{static_cast<double>(edits), static_cast<double>(truth.size())};
    };
    return {.before = sums_of(answers.before), .after = sums_of(answers.after)};
  }

  std::vector<double> metrics_of(const Sums& sums) const override {
    const double error_rate = sums[kEdits] / std::max(1.0, sums[kCharacters]);
    return {std::max(0.0, 1 - error_rate), error_rate};
  }

  const Task& task_;
};

}  // namespace

std::unique_ptr<LabelScorer> make_label_scorer(const Task& task) {
  switch (task.kind()) {
    case TaskKind::kClassify:
      return std::make_unique<ClassScorer>();
    case TaskKind::kDetect:
      return make_box_scorer(task);
    case TaskKind::kKeypoints:
      return make_point_scorer(task);
    case TaskKind::kSegment:
      return make_mask_scorer(task);
    case TaskKind::kEmbed:
      return make_pair_scorer();
    case TaskKind::kRegress:
      return std::make_unique<NumberScorer>();
    case TaskKind::kDecide:
      return std::make_unique<DecisionScorer>();
    case TaskKind::kText:
      return std::make_unique<TranscriptScorer>(task);
  }
  internal_error("unknown task");
}

LabelledMetric share_metric(std::string name, const std::vector<BeforeAndAfter<bool>>& are_right) {
  double before = 0;
  double gained = 0;
  double lost = 0;
  for (const BeforeAndAfter<bool>& is_right : are_right) {
    before += is_right.before ? 1 : 0;
    gained += !is_right.before && is_right.after ? 1 : 0;
    lost += is_right.before && !is_right.after ? 1 : 0;
  }
  const auto cases = static_cast<double>(are_right.size());
  return {.name = std::move(name),
          .before = share_of(before, cases),
          .after = share_of(before + gained - lost, cases),
          .change = change_of_share(gained, lost, cases)};
}

std::vector<LabelledMetric> resampled_metrics(const std::vector<std::string>& names, size_t samples,
                                              const BeforeAndAfter<Statistic>& statistics, int resamples) {
  const Statistic both = [&](std::span<const int> counts) {
    const std::vector<double> before = statistics.before(counts);
    const std::vector<double> after = statistics.after(counts);
    std::vector<double> values;
    for (size_t index = 0; index < names.size(); ++index)
      values.insert(values.end(), {before[index], after[index], after[index] - before[index]});
    return values;
  };
  const std::vector<Figure> figures = bootstrap(samples, both, resamples);
  if (std::isnan(figures.front().value)) return {};
  std::vector<LabelledMetric> metrics(names.size());
  for (size_t index = 0; index < names.size(); ++index) {
    metrics[index] = {.name = names[index],
                      .before = figures[3 * index],
                      .after = figures[3 * index + 1],
                      .change = figures[3 * index + 2]};
  }
  return metrics;
}

LabelledMetric mean_metric(const std::string& name, const BeforeAndAfter<std::vector<double>>& scores) {
  const auto mean_of = [](const std::vector<double>& values) {
    return [&values](std::span<const int> counts) {
      const double sum = std::inner_product(values.begin(), values.end(), counts.begin(), 0.0);
      return std::vector{sum / static_cast<double>(values.size())};
    };
  };
  const BeforeAndAfter<Statistic> means{.before = mean_of(scores.before), .after = mean_of(scores.after)};
  return resampled_metrics({name}, scores.before.size(), means).front();
}

Workers::Merge SummingScorer::observe(const SampleSet& samples, size_t index, const BeforeAndAfter<Answer>& answers) {
  return [this, counted = count(samples, index, answers)] {
    counts_.before.push_back(counted.before);
    counts_.after.push_back(counted.after);
  };
}

std::vector<LabelledMetric> SummingScorer::results() const {
  const auto statistic_of = [this](const std::vector<Sums>& per_sample) {
    return [this, &per_sample](std::span<const int> counts) {
      Sums sums;
      for (size_t sample = 0; sample < per_sample.size(); ++sample) {
        if (counts[sample] == 0) continue;
        const Sums& own = per_sample[sample];
        sums.resize(std::max(sums.size(), own.size()));
        for (size_t place = 0; place < own.size(); ++place) sums[place] += counts[sample] * own[place];
      }
      return metrics_of(sums);
    };
  };
  return resampled_metrics(names_, counts_.before.size(),
                           {.before = statistic_of(counts_.before), .after = statistic_of(counts_.after)});
}

}  // namespace omf
