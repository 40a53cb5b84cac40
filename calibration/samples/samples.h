#pragma once

#include <map>
#include <memory>
#include <optional>

#include "calibration/labels/label.h"
#include "calibration/samples/sample_source.h"
#include "format/sound.h"

namespace omf {

class Cache;

/// Consecutive samples of a set, which are run in order and share a state.
struct Sequence {
  size_t first = 0, count = 0;
};

/// A selection of the samples of one source. Each is loaded when it is asked for, so a set holds no tensors. Copies are
/// cheap, and any thread may load.
class SampleSet {
 public:
  SampleSet() = default;
  /// All the samples of a source.
  explicit SampleSet(std::shared_ptr<const SampleSource> source);

  /// Which of several input shapes a picture is resized to.
  enum class Pictures : uint8_t { kToAll, kToNearest };

  /// Finds the samples in a file, a list file, or a folder and its subfolders; see docs/samples.md. Gives one set per
  /// signature; an array goes to the first that it fits. Pictures need `preprocessing`, and sound files `sound`.
  static std::vector<SampleSet> open(const std::string& path, const std::vector<Signature>& signatures,
                                     const std::optional<Preprocessing>& preprocessing,
                                     Pictures pictures = Pictures::kToAll,
                                     const std::optional<SoundInput>& sound = std::nullopt);
  /// The files that open() would read, a list file among them.
  static std::vector<std::string> files_of(const std::string& path);
  /// Of the names and content of the samples' files.
  static crypto::Digest digest_of(const std::string& path);
  /// Seeded noise: floats from 0 to 1, and integers that are 0 or 1.
  static SampleSet synthetic(const Signature& signature, size_t count);

  size_t size() const { return selected_.size(); }
  bool empty() const { return selected_.empty(); }
  bool is_synthetic() const { return !empty() && source_->is_synthetic(); }
  bool has_pictures() const;
  /// For a file: its path below the folder, with "[n]" for one of several samples in it.
  std::string name(size_t index) const { return source_->name(selected_[index]); }
  /// The same without the extension, for naming a file of results. Unique within the set.
  std::string stem(size_t index) const { return source_->stem(selected_[index]); }
  /// What the user should hear about how the samples were found and are read. Sets of one open() may repeat a note.
  std::vector<SampleNote> notes() const { return source_ ? source_->notes() : std::vector<SampleNote>(); }

  /// Nothing for a sample that stands alone.
  std::optional<SequenceStep> step(size_t index) const { return source_->step(selected_[index]); }
  bool has_sequences() const;
  /// All the samples. One that stands alone, or whose predecessor is not in the set, starts a sequence.
  std::vector<Sequence> sequences() const;
  StatePorts state_ports() const { return source_ ? source_->state_ports() : StatePorts{}; }

  /// One tensor per input. An error names the file.
  std::vector<Tensor> load(size_t index) const { return source_->load(selected_[index]); }
  /// For a sample that is a picture: the picture, upright and at its own size, and where it lies in the input.
  std::optional<PlacedPicture> picture(size_t index) const { return source_->picture(selected_[index]); }
  /// The same samples, with their pictures and pixel arrays prepared in another way.
  SampleSet with_preprocessing(const Preprocessing& steps) const;

  /// The same samples, each repeated or cut to those shapes, for a graph that has only one length. Their labels
  /// no longer hold, and are dropped.
  SampleSet stretched_to(const Types& types) const;

  /// The same samples with one label each. Selections keep them.
  SampleSet with_labels(std::vector<Label> labels) const;
  /// The same samples with the labels, if there are any, of a set that has as many.
  SampleSet with_labels_of(const SampleSet& other) const;
  bool has_labels() const { return labels_ != nullptr; }
  /// Needs has_labels().
  const Label& label(size_t index) const { return labels_->at(selected_[index]); }

  /// The same samples, with a cache for what is found out about them, such as ranges. Selections keep it.
  SampleSet with_cache(const Cache* cache) const;
  /// Null if there is none, or the samples are synthetic.
  const Cache* cache() const { return is_synthetic() ? nullptr : cache_; }
  /// Equal for sets that load the same tensors. It reads every file, and so also shows whether one has changed.
  crypto::Digest digest() const;

  /// At most `count` samples, spread evenly, since neighbours are often of one class.
  SampleSet spread(size_t count) const;
  /// At most `count` samples in whole sequences, spread evenly. The last may be cut short.
  SampleSet spread_sequences(size_t count) const;
  /// The samples whose flag is set.
  SampleSet where(const std::vector<bool>& flags) const;
  /// The samples that are not in `part`, which is empty or a selection from the same source.
  SampleSet without(const SampleSet& part) const;

 private:
  SampleSet selecting(std::vector<size_t> selected) const;

  std::shared_ptr<const SampleSource> source_;
  std::vector<size_t> selected_;                           ///< Indices in the source, ascending.
  std::shared_ptr<const std::map<size_t, Label>> labels_;  ///< By index in the source.
  const Cache* cache_ = nullptr;
};

}  // namespace omf
