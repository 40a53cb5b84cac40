#include "calibration/samples/sound_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "calibration/samples/sound_file.h"
#include "format/error.h"
#include "runtime-lite/sound/features.h"
#include "support/text.h"

namespace omf {
namespace {

constexpr int64_t kSoundBlock = 1 << 16;  // Samples.

/// The blocks of sound that were decoded last, since neighbouring windows overlap. A file can only be decoded from its
/// start, so its reader is kept for the block that follows.
class RecentBlocks {
 public:
  using Samples = std::shared_ptr<const std::vector<float>>;

  RecentBlocks(int32_t sample_rate, int64_t window) : sample_rate_(sample_rate), reach_(window / kSoundBlock + 4) {}

  Samples get(const std::string& path, int64_t number) {
    // Enough for every worker to be in a file of its own. That is 16 MiB.
    constexpr int64_t kMostBlocks = 64;
    const std::lock_guard lock(mutex_);
    auto nearest = blocks_.end();
    for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
      if (block->path != path || block->number > number) continue;
      if (block->number == number) {
        blocks_.splice(blocks_.end(), blocks_, block);
        return block->samples;
      }
      if (block->reader && (nearest == blocks_.end() || block->number > nearest->number)) nearest = block;
    }
    Block next{.path = path, .number = nearest == blocks_.end() ? -1 : nearest->number};
    next.reader =
        nearest == blocks_.end() ? std::make_unique<SoundReader>(path, sample_rate_) : std::move(nearest->reader);
    for (; next.number < number; ++next.number)
      next.samples = std::make_shared<const std::vector<float>>(next.reader->read(kSoundBlock));
    blocks_.remove_if([&](const Block& block) { return block.path == path && block.number < number - reach_; });
    if (std::ssize(blocks_) >= kMostBlocks + reach_) blocks_.pop_front();
    return blocks_.emplace_back(std::move(next)).samples;
  }

 private:
  struct Block {
    std::string path;
    int64_t number = 0;
    Samples samples;
    std::unique_ptr<SoundReader> reader;  ///< At the end of this block, unless a later block has taken it.
  };

  int32_t sample_rate_;
  int64_t reach_;  ///< How many blocks back a window may still begin, with a few to spare for workers that lag.
  std::mutex mutex_;
  std::list<Block> blocks_;  ///< The one that was used last stands last.
};

struct SoundFacts {
  int64_t length = 0;  ///< At the model's rate.
  int32_t stored_rate = 0, stored_channels = 0;
  bool ends_early = false;
};

/// Reads the whole file, since its header may be wrong about the length, and says nothing of damage further on.
SoundFacts scan_sound(const std::string& path, int32_t sample_rate) {
  return with_context(path, [&] {
    SoundReader reader(path, sample_rate);
    SoundFacts facts{.stored_rate = reader.stored_rate(), .stored_channels = reader.stored_channels()};
    while (const int64_t count = std::ssize(reader.read(kSoundBlock))) facts.length += count;
    facts.ends_early = reader.has_ended_early();
    return facts;
  });
}

/// The files that something is true of, for one note on them all.
struct FileTally {
  size_t count = 0;
  std::string first;

  void add_if(bool applies, const SampleFile& file) {
    if (applies && count++ == 0) first = printable_name(file.name);
  }
  std::string text() const { return count == 1 ? first : cat(first, " and ", count - 1, " more"); }
};

class SoundSource final : public SampleSource {
 public:
  SoundSource(const SampleFiles& found, SoundInput sound, const Signature& inputs)
      : files_(found.files),
        sound_(std::move(sound)),
        input_(inputs.types.front()),
        ranges_(inputs.ranges),
        window_(sound_.window(input_)),
        recent_(sound_.sample_rate, window_) {
    FileTally slower;
    FileTally converted;
    FileTally cut;
    FileTally too_short;
    FileTally unread;
    for (const SampleFile& file : files_) {
      const SoundFacts facts = scan_sound(file.path, sound_.sample_rate);
      slower.add_if(facts.stored_rate < sound_.sample_rate, file);
      converted.add_if(facts.stored_rate != sound_.sample_rate || facts.stored_channels > 1, file);
      cut.add_if(!has_hop() && facts.length > window_, file);
      too_short.add_if(facts.length < sound_.hop, file);
      unread.add_if(facts.ends_early, file);
      lengths_.push_back(facts.length);
      starts_.push_back(starts_.back() + (has_hop() ? facts.length / sound_.hop : 1));
    }
    require(size() > 0, "every sound file is shorter than one hop of ", sound_.hop, " samples");

    const auto note = [&](const FileTally& files, const std::string& text, bool is_warning) {
      if (files.count > 0) notes_.push_back({.text = cat(files.text(), ": ", text), .is_warning = is_warning});
    };
    note(converted, cat("converted to mono at ", sound_.sample_rate, " Hz, which is what an app has to feed"), false);
    note(slower, "recorded at a lower rate than the model's, so the high frequencies are missing", false);
    note(cut,
         fmt::format("only the first {:g} s fit the input; give --hop to go through whole files",
                     static_cast<double>(window_) / sound_.sample_rate),
         true);
    note(
        unread,
        "the sound ends well before the file does, so some may be missing. That happens to files that were joined, and "
        "to MP3s of varying bit rate that do not state their length; save it again as WAV or FLAC",
        true);
    note(too_short, "shorter than one hop, and left out", true);
    if (!found.passed_over.empty())
      notes_.push_back({.text = cat("files that are no samples were passed over: ", found.describe_passed_over())});
  }

  size_t size() const override { return starts_.back(); }
  std::string name(size_t index) const override {
    const SampleFile& file = files_[file_of(index)];
    return has_hop() ? cat(file.name, "[", position_of(index), "]") : file.name;
  }
  std::string stem(size_t index) const override {
    const SampleFile& file = files_[file_of(index)];
    return has_hop() ? cat(file.stem, "_", position_of(index)) : file.stem;
  }
  std::optional<SequenceStep> step(size_t index) const override {
    if (!has_hop()) return std::nullopt;
    const SampleFile& file = files_[file_of(index)];
    return SequenceStep{.position = position_of(index), .file_name = file.name, .file_stem = file.stem};
  }
  std::vector<SampleNote> notes() const override { return notes_; }

  std::vector<Tensor> load(size_t index) const override {
    const Lengths lengths = sound_.lengths_for_clip(ranges_, input_, lengths_[file_of(index)]);
    const TensorType input = input_type_at(ranges_, 0, input_, lengths);
    sound_.validate(input);
    std::vector<float> values = window_at(index, sound_.window(input));
    if (sound_.features) {
      FeatureExtractor extractor(sound_, input);
      const float* features = extractor.extract(values.data(), /*follows_last=*/false);
      values.assign(features, features + input.elements());
    }
    return {encode_for_port(Tensor::of_floats(input.shape, values), {}, input.dtype)};
  }

 private:
  bool has_hop() const { return sound_.hop > 0; }
  size_t file_of(size_t index) const { return std::ranges::upper_bound(starts_, index) - starts_.begin() - 1; }
  size_t position_of(size_t index) const { return index - starts_[file_of(index)]; }

  /// With silence wherever it reaches beyond the file.
  std::vector<float> window_at(size_t index, int64_t length) const {
    const size_t file = file_of(index);
    const std::string& path = files_[file].path;
    const int64_t end = has_hop() ? static_cast<int64_t>(position_of(index) + 1) * sound_.hop : length;
    const int64_t begin = end - length;
    const int64_t last = std::min(end, lengths_[file]);
    std::vector<float> window(length);
    for (int64_t at = std::max<int64_t>(begin, 0); at < last;) {
      const RecentBlocks::Samples block = with_context(path, [&] { return recent_.get(path, at / kSoundBlock); });
      const int64_t first = at % kSoundBlock;
      const int64_t count = std::min(last - at, kSoundBlock - first);
      require(first + count <= std::ssize(*block), path, " changed while it was in use");
      std::copy_n(block->begin() + first, count, window.begin() + (at - begin));
      at += count;
    }
    return window;
  }

  std::vector<SampleFile> files_;
  SoundInput sound_;
  TensorType input_;  ///< At the top of `ranges_`, as is `window_`.
  Ranges ranges_;
  int64_t window_;
  std::vector<int64_t> lengths_;
  std::vector<size_t> starts_{0};  ///< Each file's first sample, and then the number of all.
  std::vector<SampleNote> notes_;
  mutable RecentBlocks recent_;
};

}  // namespace

std::shared_ptr<const SampleSource> open_sound_source(const SampleFiles& found, const SoundInput& sound,
                                                      const Signature& inputs) {
  return std::make_shared<SoundSource>(found, sound, inputs);
}

}  // namespace omf
