#include "calibration/samples/file_source.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "calibration/samples/array_samples.h"
#include "calibration/samples/npz.h"
#include "calibration/samples/text_rows.h"
#include "format/file.h"
#include "support/cache.h"
#include "support/text.h"

namespace omf {
namespace {

using FileKind = SampleFile::Kind;

struct FileEntry {
  SampleFile file;
  int64_t position = 0;
  int64_t samples_in_file = 1;

  bool is_picture() const { return file.kind == FileKind::kPicture; }
  bool is_in_stack() const { return samples_in_file > 1; }
  std::string subscript() const { return is_in_stack() ? cat("[", position, "]") : ""; }
  std::string stem() const { return is_in_stack() ? cat(file.stem, "_", position) : file.stem; }
};

/// What a raw file holds for the one input.
TensorType raw_type(const Signature& signature) {
  if (signature.source_levels.empty()) return signature.types[0];
  return {.dtype = signature.source_levels.begin()->second.dtype, .shape = signature.types[0].shape};
}

/// The arrays of a file that is no picture, in the order of the inputs.
std::vector<StoredArray> read_arrays(const SampleFile& file, const Signature& signature, bool shapes_only) {
  const Bytes bytes = read_file(file.path);
  if (file.kind == FileKind::kNpz) return arrays_by_input(parse_npz(bytes, shapes_only), signature);
  return {file.kind == FileKind::kNpy ? parse_npy(bytes) : raw_array(bytes, raw_type(signature).dtype)};
}

/// The signature at the lengths that a file's arrays have. A raw file has no shape, so it is taken to be at the top.
Signature sized_for(const std::vector<StoredArray>& arrays, const SampleFile& file, const Signature& signature) {
  if (file.kind == FileKind::kRaw) return signature;
  std::vector<Shape> shapes(arrays.size());
  std::ranges::transform(arrays, shapes.begin(), &StoredArray::shape);
  return signature.at(signature.lengths_of(shapes));
}

/// The one input's type at the lengths that suit a picture.
TensorType input_for(const Image& image, const Signature& signature, const Preprocessing& steps) {
  const TensorType& top = signature.types[0];
  if (signature.ranges.empty()) return top;
  return signature.at(lengths_for_picture(steps, signature.ranges, top, image.width, image.height)).types[0];
}

/// Throws if the file does not fit the signature.
int64_t count_samples_in(const SampleFile& file, const Signature& signature,
                         const std::optional<Preprocessing>& preprocessing) {
  const std::vector<std::string>& names = signature.names;
  require(names.size() == 1 || file.kind == FileKind::kNpz, "the model has no inputs, and so takes no samples");
  if (file.kind == FileKind::kPicture) {
    require(preprocessing.has_value(),
            "the model has no image preprocessing; give .npy samples, or convert it with --mean and --std");
    check_image_input(*preprocessing, signature.types[0]);
    return 1;
  }
  if (file.kind != FileKind::kRaw) {
    const std::vector<StoredArray> arrays = read_arrays(file, signature, true);
    return count_samples(arrays, sized_for(arrays, file, signature));
  }
  const auto size = static_cast<int64_t>(read_file(file.path).size());
  const int64_t sample_bytes = raw_type(signature).bytes();
  require(size > 0 && sample_bytes > 0 && size % sample_bytes == 0, "it has ", size, " bytes, but input '", names[0],
          "' is ", to_string(raw_type(signature)), ", which takes ", sample_bytes);
  return size / sample_bytes;
}

/// The samples in pictures and array files, for a model with one signature.
class FileSource final : public SampleSource {
 public:
  FileSource(Signature signature, std::optional<Preprocessing> preprocessing, std::vector<FileEntry> entries,
             std::vector<SampleNote> notes)
      : signature_(std::move(signature)),
        preprocessing_(std::move(preprocessing)),
        entries_(std::move(entries)),
        notes_(std::move(notes)) {}

  size_t size() const override { return entries_.size(); }
  std::string name(size_t index) const override { return entries_[index].file.name + entries_[index].subscript(); }
  std::string stem(size_t index) const override { return entries_[index].stem(); }
  bool is_picture(size_t index) const override { return entries_[index].is_picture(); }

  std::optional<SequenceStep> step(size_t index) const override {
    const FileEntry& entry = entries_[index];
    if (!signature_.has_state || !entry.is_in_stack()) return std::nullopt;
    return SequenceStep{
        .position = static_cast<size_t>(entry.position), .file_name = entry.file.name, .file_stem = entry.file.stem};
  }

  std::vector<Tensor> load(size_t index) const override {
    const FileEntry& entry = entries_[index];
    if (entry.is_picture()) {
      const Image image = read_picture(entry);
      return {to_model_input(image, *preprocessing_, input_for(image, signature_, *preprocessing_))};
    }
    return with_context(entry.file.path + entry.subscript(), [&] {
      const std::vector<StoredArray> arrays = arrays_of(entry);
      const Signature sized = sized_for(arrays, entry.file, signature_);
      std::vector<Tensor> tensors = extract_sample(arrays, sized, entry.position, entry.samples_in_file);
      if (are_raw_pixels(arrays)) tensors[0] = normalize_pixels(tensors[0], *preprocessing_);
      return tensors;
    });
  }

  std::optional<PlacedPicture> picture(size_t index) const override {
    if (!is_picture(index)) return std::nullopt;
    Image image = read_picture(entries_[index]);
    const TensorType input = input_for(image, signature_, *preprocessing_);
    const ImagePlacement placement = place_image(*preprocessing_, input, image.width, image.height);
    return PlacedPicture{.image = std::move(image), .placement = placement};
  }

  std::shared_ptr<const SampleSource> with_preprocessing(const Preprocessing& steps) const override {
    return std::make_shared<FileSource>(signature_, steps, entries_, notes_);
  }

  std::vector<SampleNote> notes() const override {
    std::vector<SampleNote> notes = notes_;
    if (const FileEntry* entry = find_file([&](const FileEntry& file) { return has_pixel_array(file); })) {
      notes.push_back(
          {.text = cat("arrays of uint8, such as ", printable_name(entry->file.name),
                       ", are taken for pixels in the model's channel order, and normalized with --mean and --std")});
    }
    if (const FileEntry* entry = find_file(has_deep_picture)) {
      notes.push_back(
          {.text =
               cat("16-bit pictures, such as ", printable_name(entry->file.name),
                   ", are divided by 257, so --mean and --std are on the 0 to 255 scale. A float input keeps the "
                   "fractions; the runtime's image functions take 8 bits, so let the app fill such an input itself")});
    }
    return notes;
  }

  crypto::Digest digest(std::span<const size_t> indices) const override {
    nlohmann::json inputs;
    std::map<std::string, crypto::Digest> file_digests;
    for (const size_t index : indices) {
      const FileEntry& entry = entries_[index];
      const std::string& path = entry.file.path;
      if (!file_digests.contains(path)) file_digests[path] = digest_of_file(path);
      inputs.push_back({file_digests[path], entry.file.kind, entry.position});
    }
    if (preprocessing_) {
      // Naming every field makes a new one a compile error here.
      const auto& [color, layout, fit, short_side, pad_value, mean, deviation] = *preprocessing_;
      inputs.push_back({color, layout, fit, short_side, pad_value, mean, deviation});
    }
    return crypto::sha256(digest_of_value(inputs));
  }

 private:
  /// The first sample of the first file that passes. A file that cannot be read is left for load() to report.
  const FileEntry* find_file(const std::function<bool(const FileEntry&)>& passes) const {
    for (const FileEntry& entry : entries_) {
      try {
        if (entry.position == 0 && passes(entry)) return &entry;
      } catch (const Error&) {
        continue;
      }
    }
    return nullptr;
  }

  static bool has_deep_picture(const FileEntry& entry) {
    return entry.is_picture() && has_deep_pixels(read_file(entry.file.path));
  }

  bool has_pixel_array(const FileEntry& entry) const {
    const bool may_be = !entry.is_picture() && preprocessing_ && signature_.types.size() == 1;
    return may_be && are_raw_pixels(read_arrays(entry.file, signature_, true));
  }

  bool are_raw_pixels(const std::vector<StoredArray>& arrays) const {
    return preprocessing_ && holds_raw_pixels(arrays, signature_, *preprocessing_);
  }

  static Image decode_file(const SampleFile& file) {
    return with_context(file.path, [&] { return decode_image(read_file(file.path)); });
  }

  /// At the first damaged picture all are tried, so that the user can mend them in one go.
  Image read_picture(const FileEntry& entry) const {
    try {
      return decode_file(entry.file);
    } catch (const Error&) {
      const std::lock_guard lock(mutex_);
      if (damaged_.empty()) damaged_ = find_damaged_pictures();
      if (damaged_.size() <= 1) throw;
      fail(damaged_.size(), " pictures cannot be read:", as_lines(damaged_));
    }
  }

  std::vector<std::string> find_damaged_pictures() const {
    std::vector<std::string> faults;
    for (const FileEntry& entry : entries_) {
      try {
        if (entry.is_picture()) decode_file(entry.file);
      } catch (const Error& error) {
        faults.push_back(printable_name(error.what()));
      }
    }
    return faults;
  }

  std::vector<StoredArray> arrays_of(const FileEntry& entry) const {
    if (entry.file.kind != FileKind::kNpz || !entry.is_in_stack()) return read_arrays(entry.file, signature_, false);
    // An archive of many samples is unpacked once, not for each of them.
    const std::lock_guard lock(mutex_);
    if (unpacked_path_ != entry.file.path) unpacked_ = read_arrays(entry.file, signature_, false);
    unpacked_path_ = entry.file.path;
    return unpacked_;
  }

  Signature signature_;
  std::optional<Preprocessing> preprocessing_;
  std::vector<FileEntry> entries_;
  std::vector<SampleNote> notes_;

  mutable std::mutex mutex_;  ///< Guards the rest.
  mutable std::string unpacked_path_;
  mutable std::vector<StoredArray> unpacked_;
  mutable std::vector<std::string> damaged_;
};

/// Deals files out to the signatures that they fit.
class FileDealer {
 public:
  FileDealer(const std::vector<Signature>& signatures, const std::optional<Preprocessing>& preprocessing,
             SampleSet::Pictures pictures)
      : signatures_(signatures), preprocessing_(preprocessing), pictures_(pictures), entries_(signatures.size()) {}

  /// An array goes to the first signature that it fits, and a picture to all or to the nearest.
  void deal(SampleFile file) {
    const bool is_picture = file.kind == FileKind::kPicture;
    std::vector<size_t> takers;
    std::vector<std::string> misfits;
    int64_t count = 0;
    for (size_t index = 0; index < signatures_.size(); ++index) {
      try {
        count = count_samples_in(file, signatures_[index], preprocessing_);
        takers.push_back(index);
        if (!is_picture) break;
      } catch (const Error& error) {
        misfits.emplace_back(error.what());
      }
    }
    require(!takers.empty(), join(misfits, "; or "));
    if (takers.size() > 1 && pictures_ == SampleSet::Pictures::kToNearest) takers = {nearest_shape(file, takers)};

    make_stems_unique(file, count);
    for (int64_t position = 0; position < count; ++position) {
      const FileEntry entry{.file = file, .position = position, .samples_in_file = count};
      stems_.insert(entry.stem());
      for (const size_t taker : takers) entries_[taker].push_back(entry);
    }
  }

  std::vector<FileEntry> take_entries(size_t signature) { return std::move(entries_[signature]); }

 private:
  /// The signature that a picture has to be scaled and stretched the least for.
  size_t nearest_shape(const SampleFile& file, const std::vector<size_t>& takers) const {
    Image image;
    try {
      image = decode_image(read_file(file.path));
    } catch (const Error&) {
      return takers.front();  // Whose source will name all damaged pictures together.
    }
    Preprocessing steps = *preprocessing_;
    steps.fit = Fit::kStretch;
    const auto change = [](int64_t from, int64_t to) {
      return std::fabs(std::log(static_cast<double>(to) / static_cast<double>(from)));
    };
    return std::ranges::min(takers, {}, [&](size_t index) {
      const ImagePlacement place = place_image(steps, signatures_[index].types[0], image.width, image.height);
      return change(image.width, place.width) + change(image.height, place.height);
    });
  }

  /// The first sample of a stack s.npy would share the stem "s_0" with a file s_0.npy. The later file keeps its
  /// extension.
  void make_stems_unique(SampleFile& file, int64_t count) const {
    const auto clashes = [&] {
      FileEntry entry{.file = file, .samples_in_file = count};
      while (entry.position < count && !stems_.contains(entry.stem())) ++entry.position;
      return entry.position < count;
    };
    if (clashes()) file.stem = file.name;
    while (clashes()) file.stem += "_";
  }

  const std::vector<Signature>& signatures_;
  const std::optional<Preprocessing>& preprocessing_;
  SampleSet::Pictures pictures_;
  std::vector<std::vector<FileEntry>> entries_;  ///< Per signature.
  std::set<std::string> stems_;
};

}  // namespace

std::vector<std::shared_ptr<const SampleSource>> open_file_sources(const SampleFiles& found,
                                                                   const std::vector<Signature>& signatures,
                                                                   const std::optional<Preprocessing>& preprocessing,
                                                                   SampleSet::Pictures pictures) {
  FileDealer dealer(signatures, preprocessing, pictures);
  for (const SampleFile& file : found.files) with_context(file.path, [&] { dealer.deal(file); });

  std::vector<SampleNote> notes;
  if (!found.passed_over.empty()) {
    const bool loses_pictures = found.passes_over_pictures();
    notes.push_back({.text = cat("files that are no samples were passed over: ", found.describe_passed_over(),
                                 loses_pictures ? "; convert such pictures to PNG or JPEG" : ""),
                     .is_warning = loses_pictures});
  }
  std::vector<std::shared_ptr<const SampleSource>> sources(signatures.size());
  for (size_t index = 0; index < sources.size(); ++index)
    sources[index] = std::make_shared<FileSource>(signatures[index], preprocessing, dealer.take_entries(index), notes);
  return sources;
}

}  // namespace omf
