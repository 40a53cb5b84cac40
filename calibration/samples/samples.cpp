#include "calibration/samples/samples.h"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <numeric>

#include "calibration/samples/file_source.h"
#include "calibration/samples/input_folders.h"
#include "calibration/samples/sound_source.h"
#include "calibration/samples/stretched_source.h"
#include "format/error.h"
#include "support/cache.h"

namespace omf {

SampleSet::SampleSet(std::shared_ptr<const SampleSource> source)
    : source_(std::move(source)), selected_(source_->size()) {
  std::iota(selected_.begin(), selected_.end(), 0);
}

std::vector<SampleSet> SampleSet::open(const std::string& path, const std::vector<Signature>& signatures,
                                       const std::optional<Preprocessing>& preprocessing, Pictures pictures,
                                       const std::optional<SoundInput>& sound) {
  std::vector<SampleSet> sets;
  sets.reserve(signatures.size());
  const SampleFiles found = find_sample_files(path);
  if (found.are_sound()) {
    require(sound.has_value(), path, " holds sound, but the model takes none; convert it with --sample-rate");
    // Any shape would fit any file, so a result is that of the first.
    for (const Signature& inputs : signatures) {
      const bool is_served = sets.empty() || pictures == Pictures::kToAll;
      sets.push_back(is_served ? SampleSet(open_sound_source(found, *sound, inputs)) : SampleSet());
    }
    return sets;
  }
  const auto open_sources = needs_folder_per_input(found, signatures.front()) ? open_input_folders : open_file_sources;
  for (auto& source : open_sources(found, signatures, preprocessing, pictures)) sets.emplace_back(std::move(source));
  return sets;
}

crypto::Digest SampleSet::digest_of(const std::string& path) {
  nlohmann::json files;
  for (const SampleFile& file : find_sample_files(path).files) files.push_back({file.name, digest_of_file(file.path)});
  return crypto::sha256(digest_of_value(files));
}

std::vector<std::string> SampleSet::files_of(const std::string& path) {
  std::vector<std::string> paths;
  if (is_sample_list(path)) paths.push_back(path);
  for (const SampleFile& file : find_sample_files(path).files) paths.push_back(file.path);
  return paths;
}

SampleSet SampleSet::synthetic(const Signature& signature, size_t count) {
  return SampleSet(synthetic_source(signature, count));
}

bool SampleSet::has_pictures() const {
  return std::ranges::any_of(selected_, [&](size_t index) { return source_->is_picture(index); });
}

bool SampleSet::has_sequences() const {
  return std::ranges::any_of(selected_, [&](size_t index) { return source_->step(index).has_value(); });
}

std::vector<Sequence> SampleSet::sequences() const {
  std::vector<Sequence> found;
  for (size_t index = 0; index < size(); ++index) {
    const bool follows_in_source = index > 0 && selected_[index - 1] + 1 == selected_[index];
    if (!follows_in_source || step(index).value_or(SequenceStep{}).position == 0) found.push_back({.first = index});
    ++found.back().count;
  }
  return found;
}

SampleSet SampleSet::with_preprocessing(const Preprocessing& steps) const {
  SampleSet changed = *this;
  if (auto source = source_ ? source_->with_preprocessing(steps) : nullptr) changed.source_ = std::move(source);
  return changed;
}

SampleSet SampleSet::stretched_to(const Types& types) const {
  SampleSet stretched = *this;
  stretched.labels_ = nullptr;
  if (source_) stretched.source_ = stretched_source(source_, types);
  return stretched;
}

SampleSet SampleSet::with_labels(std::vector<Label> labels) const {
  ensure(labels.size() == size(), "each sample needs one label");
  std::map<size_t, Label> by_source_index;
  for (size_t index = 0; index < size(); ++index) by_source_index[selected_[index]] = std::move(labels[index]);
  SampleSet labelled = *this;
  labelled.labels_ = std::make_shared<const std::map<size_t, Label>>(std::move(by_source_index));
  return labelled;
}

SampleSet SampleSet::with_labels_of(const SampleSet& other) const {
  if (!other.has_labels()) return *this;
  std::vector<Label> labels;
  labels.reserve(other.size());
  for (size_t index = 0; index < other.size(); ++index) labels.push_back(other.label(index));
  return with_labels(std::move(labels));
}

SampleSet SampleSet::with_cache(const Cache* cache) const {
  SampleSet cached = *this;
  cached.cache_ = cache;
  return cached;
}

crypto::Digest SampleSet::digest() const { return empty() ? crypto::Digest{} : source_->digest(selected_); }

SampleSet SampleSet::spread(size_t count) const {
  if (count >= size()) return *this;
  // The middle one of each of `count` equal stretches.
  std::vector<size_t> chosen(count);
  for (size_t stretch = 0; stretch < count; ++stretch)
    chosen[stretch] = selected_[(2 * stretch + 1) * size() / (2 * count)];
  return selecting(std::move(chosen));
}

SampleSet SampleSet::spread_sequences(size_t count) const {
  if (count >= size()) return *this;
  const std::vector<Sequence> all = sequences();
  const size_t wanted = (all.size() * count + size() - 1) / size();
  std::vector<size_t> chosen;
  for (size_t stretch = 0; stretch < wanted; ++stretch) {
    const Sequence& middle = all[(2 * stretch + 1) * all.size() / (2 * wanted)];
    for (size_t index = middle.first; index < middle.first + middle.count && chosen.size() < count; ++index)
      chosen.push_back(selected_[index]);
  }
  return selecting(std::move(chosen));
}

SampleSet SampleSet::where(const std::vector<bool>& flags) const {
  std::vector<size_t> chosen;
  for (size_t index = 0; index < size(); ++index) {
    if (flags[index]) chosen.push_back(selected_[index]);
  }
  return selecting(std::move(chosen));
}

SampleSet SampleSet::without(const SampleSet& part) const {
  ensure(part.empty() || part.source_ == source_, "the samples to leave out are from another source");
  std::vector<size_t> chosen;
  std::ranges::set_difference(selected_, part.selected_, std::back_inserter(chosen));
  return selecting(std::move(chosen));
}

SampleSet SampleSet::selecting(std::vector<size_t> selected) const {
  SampleSet part = *this;
  part.selected_ = std::move(selected);
  return part;
}

}  // namespace omf
