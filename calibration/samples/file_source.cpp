#include "calibration/samples/file_source.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "calibration/samples/array_samples.h"
#include "calibration/samples/image.h"
#include "calibration/samples/npz.h"
#include "format/file.h"
#include "support/cache.h"
#include "support/text.h"

namespace omf {
namespace {

using FileKind = SampleFile::Kind;

/// The samples in pictures and array files, for a model with one signature.
class FileSource final : public SampleSource {
 public:
  FileSource(Signature signature, std::optional<Preprocessing> preprocessing)
      : signature_(std::move(signature)), preprocessing_(std::move(preprocessing)) {}

  /// Throws if the file does not fit the signature.
  int64_t count_samples_in(const SampleFile& file) const {
    const auto& [names, types] = signature_;
    if (file.kind == FileKind::kNpz)
      return count_samples(arrays_by_input(parse_npz(read_file(file.path), true), signature_), signature_);
    require(names.size() == 1, "the model needs ", names.size(), " tensors (", join(names),
            "); give .npz files keyed by those names");
    if (file.kind == FileKind::kNpy) return count_samples({parse_npy(read_file(file.path))}, signature_);
    if (file.kind == FileKind::kRaw) {
      const auto size = static_cast<int64_t>(read_file(file.path).size());
      const int64_t sample_bytes = types[0].bytes();
      require(size > 0 && sample_bytes > 0 && size % sample_bytes == 0, "it has ", size, " bytes, but input '",
              names[0], "' is ", to_string(types[0]), ", which takes ", sample_bytes);
      return size / sample_bytes;
    }
    require(preprocessing_.has_value(),
            "the model has no image preprocessing; give .npy samples, or convert it with --mean and --std");
    check_image_input(*preprocessing_, types[0]);
    return 1;
  }

  void add(const SampleFile& file) {
    const int64_t count = count_samples_in(file);
    for (int64_t position = 0; position < count; ++position) entries_.push_back({file, position, count});
  }

  size_t size() const override { return entries_.size(); }
  std::string name(size_t index) const override { return entries_[index].file.name + entries_[index].subscript(); }
  bool is_picture(size_t index) const override { return entries_[index].file.kind == FileKind::kPicture; }

  std::string stem(size_t index) const override {
    const Entry& entry = entries_[index];
    return entry.is_in_stack() ? cat(entry.file.stem, "_", entry.position) : entry.file.stem;
  }

  std::vector<Tensor> load(size_t index) const override {
    const Entry& entry = entries_[index];
    return with_context(entry.file.path + entry.subscript(), [&]() -> std::vector<Tensor> {
      if (entry.file.kind != FileKind::kPicture)
        return extract_sample(arrays_of(entry), signature_, entry.position, entry.samples_in_file);
      return {preprocess(decode_image(read_file(entry.file.path)).view(), *preprocessing_, signature_.types[0])};
    });
  }

  crypto::Digest digest(std::span<const size_t> indices) const override {
    Packer inputs;
    std::map<std::string, crypto::Digest> file_digests;
    for (const size_t index : indices) {
      const Entry& entry = entries_[index];
      const std::string& path = entry.file.path;
      if (!file_digests.contains(path)) file_digests[path] = digest_of_file(path);
      inputs.add(file_digests[path], entry.file.kind, entry.position);
    }
    if (std::ranges::any_of(indices, [&](size_t index) { return is_picture(index); })) {
      // Naming every field makes a new one a compile error here.
      const auto& [color, layout, fit, short_side, pad_value, mean, deviation] = preprocessing_.value();
      inputs.add(color, layout, fit, short_side, pad_value, mean, deviation);
    }
    return crypto::sha256(inputs.bytes());
  }

 private:
  struct Entry {
    SampleFile file;
    int64_t position;
    int64_t samples_in_file;

    bool is_in_stack() const { return samples_in_file > 1; }
    std::string subscript() const { return is_in_stack() ? cat("[", position, "]") : ""; }
  };

  std::vector<StoredArray> arrays_of(const Entry& entry) const {
    const std::string& path = entry.file.path;
    if (entry.file.kind == FileKind::kNpy) return {parse_npy(read_file(path))};
    if (entry.file.kind == FileKind::kRaw) return {raw_array(read_file(path), signature_.types[0].dtype)};
    if (!entry.is_in_stack()) return arrays_by_input(parse_npz(read_file(path)), signature_);
    // An archive of many samples is unpacked once, not for each of them.
    const std::lock_guard lock(unpacked_mutex_);
    if (unpacked_path_ != path) unpacked_ = arrays_by_input(parse_npz(read_file(path)), signature_);
    unpacked_path_ = path;
    return unpacked_;
  }

  Signature signature_;
  std::optional<Preprocessing> preprocessing_;
  std::vector<Entry> entries_;

  mutable std::mutex unpacked_mutex_;
  mutable std::string unpacked_path_;
  mutable std::vector<StoredArray> unpacked_;
};

using FileSources = std::vector<std::shared_ptr<FileSource>>;

/// The signature that a picture has to be scaled and stretched the least for.
size_t nearest_shape(const Image& image, const std::vector<Signature>& signatures, Preprocessing steps) {
  steps.fit = Fit::kStretch;
  const auto distortion = [&](const Signature& signature) {
    const ImagePlacement place = place_image(steps, signature.types[0], image.width, image.height);
    const auto change = [](int64_t from, int64_t to) {
      return std::fabs(std::log(static_cast<double>(to) / static_cast<double>(from)));
    };
    return change(image.width, place.width) + change(image.height, place.height);
  };
  return std::ranges::min_element(signatures, {}, distortion) - signatures.begin();
}

/// A picture goes to every source that takes pictures, and an array to the first that it fits.
void add_where_it_fits(const SampleFile& file, const FileSources& sources) {
  std::vector<std::string> misfits;
  for (const auto& source : sources) {
    try {
      source->add(file);
      if (file.kind != FileKind::kPicture) return;
    } catch (const Error& error) {
      misfits.emplace_back(error.what());
    }
  }
  require(misfits.size() < sources.size(), join(misfits, "; or "));
}

}  // namespace

std::vector<std::shared_ptr<const SampleSource>> open_file_sources(const std::string& path,
                                                                   const std::vector<Signature>& signatures,
                                                                   const std::optional<Preprocessing>& preprocessing,
                                                                   SampleSet::Pictures pictures) {
  FileSources sources;
  sources.reserve(signatures.size());
  for (const Signature& signature : signatures)
    sources.push_back(std::make_shared<FileSource>(signature, preprocessing));
  const bool picks_shape = pictures == SampleSet::Pictures::kToNearest && sources.size() > 1;
  for (const SampleFile& file : find_sample_files(path)) {
    with_context(file.path, [&] {
      if (file.kind == FileKind::kPicture && picks_shape) {
        for (const auto& source : sources) source->count_samples_in(file);
        sources[nearest_shape(decode_image(read_file(file.path)), signatures, *preprocessing)]->add(file);
      } else {
        add_where_it_fits(file, sources);
      }
    });
  }
  return {sources.begin(), sources.end()};
}

}  // namespace omf
