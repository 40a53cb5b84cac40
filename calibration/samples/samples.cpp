#include "calibration/samples/samples.h"

#include <filesystem>
#include <mutex>
#include <random>
#include <set>
#include <span>

#include "calibration/samples/image.h"
#include "calibration/samples/npz.h"
#include "format/file.h"
#include "format/limits.h"
#include "support/cache.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;
using Arrays = std::vector<StoredArray>;

/// Hidden files, and what macOS and Synology leave beside them.
bool is_clutter(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

/// How many inputs of shape `wanted` an array holds: one, with or without its batch dimension, or a stack.
int64_t samples_in(const Shape& stored, const Shape& wanted, const std::string& input) {
  const auto tail = [](const Shape& shape) { return Shape(shape.begin() + (shape.empty() ? 0 : 1), shape.end()); };
  if (stored == wanted || (!wanted.empty() && wanted[0] == 1 && stored == tail(wanted))) return 1;
  if (!stored.empty() && stored[0] > 0 && product(wanted) > 0) {
    if (tail(stored) == wanted) return stored[0];
    if (!wanted.empty() && tail(stored) == tail(wanted) && stored[0] % wanted[0] == 0) return stored[0] / wanted[0];
  }
  const Shape last(stored.end() - std::min<ptrdiff_t>(3, std::ssize(stored)), stored.end());
  const bool other_layout =
      wanted.size() == 4 && std::ranges::is_permutation(last, tail(wanted)) && last != tail(wanted);
  fail("it has shape ", to_string(stored), ", but input '", input, "' needs ", to_string(wanted),
       other_layout ? "; the axes seem to be in another order, so transpose the array" : "");
}

Arrays arrays_by_input(const std::map<std::string, StoredArray>& named, const Signature& signature) {
  if (named.size() == 1 && signature.names.size() == 1) return {named.begin()->second};
  std::vector<std::string> present;
  present.reserve(named.size());
  for (const auto& [name, array] : named) present.push_back(name);
  Arrays arrays;
  for (const std::string& name : signature.names) {
    if (!named.contains(name)) fail("it has no array named '", name, "', only: ", join(present));
    arrays.push_back(named.at(name));
  }
  return arrays;
}

void require_single_input(const Signature& signature) {
  if (signature.names.size() != 1)
    fail("the model needs ", signature.names.size(), " tensors (", join(signature.names),
         "); give .npz files keyed by those names");
}

void reject_nan(const Tensor& tensor, const std::string& input) {
  if (!tensor.type().is_real() && tensor.type().dtype != DType::kFloat16) return;
  const Tensor values = tensor.type().is_real() ? tensor : Tensor::of_floats(tensor.shape(), tensor.to_floats());
  int found = 0;
  for (const float value : std::span(values.data<float>(), values.elements())) found |= std::isnan(value) ? 1 : 0;
  require(found == 0, "'", input, "' holds NaN; fix or remove this sample");
}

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

Tensor noise(const TensorType& type, std::mt19937& random) {
  const bool real = type.is_real() || type.dtype == DType::kFloat16;
  std::vector<float> values(type.elements());
  for (float& value : values)
    value = real ? static_cast<float>(random() >> 8) * 0x1p-24F : static_cast<float>(random() & 1);
  return {type, Bytes::create(type.bytes(), [&](uint8_t* out) {
            cast_elements(DType::kFloat32, values.data(), type.dtype, out, type.elements());
          })};
}

}  // namespace

struct SampleSet::Shared {
  Signature signature;
  std::optional<Preprocessing> preprocessing;

  /// An archive of many samples is unpacked once, not for each of them.
  Arrays stacked_archive(const std::string& path) {
    const std::lock_guard lock(mutex);
    if (unpacked_path != path) unpacked = arrays_by_input(parse_npz(read_file(path)), signature);
    unpacked_path = path;
    return unpacked;
  }

  std::mutex mutex;
  std::string unpacked_path;
  Arrays unpacked;
};

SampleSet::SampleSet(const Signature& signature, const std::optional<Preprocessing>& preprocessing)
    : shared_(std::make_shared<Shared>()) {
  shared_->signature = signature;
  shared_->preprocessing = preprocessing;
}

std::vector<SampleSet::Entry> SampleSet::find_files(const std::string& path) {
  static const std::map<std::string, Kind> kinds{
      {".jpg", Kind::kPicture},  {".jpeg", Kind::kPicture}, {".jpe", Kind::kPicture},
      {".jfif", Kind::kPicture}, {".png", Kind::kPicture},  {".bmp", Kind::kPicture},
      {".npy", Kind::kNpy},      {".npz", Kind::kNpz},      {".bin", Kind::kRaw}};
  std::vector<Entry> files;
  const auto consider = [&](const fs::path& file, fs::path name) {
    const auto kind = kinds.find(lowercase(file.extension().string()));
    if (kind != kinds.end())
      files.push_back({file.string(), name.string(), name.replace_extension().string(), kind->second});
  };
  require(fs::exists(path), path, " does not exist; give a sample file or a folder of them");
  if (fs::is_directory(path)) {
    for (fs::recursive_directory_iterator item(path, fs::directory_options::follow_directory_symlink);
         item != end(item); ++item) {
      require(item.depth() < limits::kNesting, item->path().string(),
              ": folders nest too deeply; is a link pointing back up?");
      if (is_clutter(item->path())) {
        item.disable_recursion_pending();
      } else if (!item->is_directory()) {
        consider(item->path(), item->path().lexically_relative(path));
      }
    }
  } else {
    consider(path, fs::path(path).filename());
  }
  require(!files.empty(), path, " holds no samples; give .jpg, .png, .bmp, .npy, .npz or .bin files");
  std::ranges::sort(files, {}, &Entry::name);
  std::map<std::string, int> stems;
  for (const Entry& file : files) ++stems[file.stem];
  for (Entry& file : files) file.stem = stems[file.stem] > 1 ? file.name : file.stem;
  return files;
}

int64_t SampleSet::count_in_file(const Entry& file) const {
  const auto& [names, types] = shared_->signature;
  if (file.kind != Kind::kNpz) require_single_input(shared_->signature);
  if (file.kind == Kind::kPicture) {
    require(shared_->preprocessing.has_value(),
            "the model has no image preprocessing; give .npy samples, or convert it with --mean and --std");
    check_image_input(*shared_->preprocessing, types[0]);
    return 1;
  }
  const Bytes bytes = read_file(file.path);
  if (file.kind == Kind::kRaw) {
    const auto size = static_cast<int64_t>(bytes.size());
    require(size > 0 && types[0].bytes() > 0 && size % types[0].bytes() == 0, "it has ", size, " bytes, but input '",
            names[0], "' is ", to_string(types[0]), ", which takes ", types[0].bytes());
    return size / types[0].bytes();
  }
  const Arrays arrays =
      file.kind == Kind::kNpy ? Arrays{parse_npy(bytes)} : arrays_by_input(parse_npz(bytes, true), shared_->signature);
  std::set<int64_t> counts;
  for (size_t input = 0; input < arrays.size(); ++input)
    counts.insert(samples_in(arrays[input].shape, types[input].shape, names[input]));
  require(counts.size() <= 1, "its arrays hold different numbers of samples");
  const int64_t count = counts.empty() ? 1 : *counts.begin();
  require(count <= limits::kSamplesPerFile, "it holds more than the limit of ", limits::kSamplesPerFile, " samples");
  return count;
}

void SampleSet::add(Entry file) {
  file.siblings = count_in_file(file);
  for (file.position = 0; file.position < file.siblings; ++file.position) {
    entries_.push_back(file);
    if (file.siblings > 1) entries_.back().stem += cat("_", file.position);
  }
}

std::vector<SampleSet> SampleSet::open(const std::string& path, const std::vector<Signature>& signatures,
                                       const std::optional<Preprocessing>& preprocessing, Pictures pictures) {
  std::vector<SampleSet> sets;
  sets.reserve(signatures.size());
  for (const Signature& signature : signatures) sets.push_back({signature, preprocessing});
  for (const Entry& file : find_files(path)) {
    with_context(file.path, [&] {
      if (file.kind == Kind::kPicture && pictures == Pictures::kToNearest && sets.size() > 1) {
        for (const SampleSet& set : sets) set.count_in_file(file);
        return sets[nearest_shape(decode_image(read_file(file.path)), signatures, *preprocessing)].add(file);
      }
      std::vector<std::string> misfits;
      for (SampleSet& set : sets) {
        try {
          set.add(file);
          if (file.kind != Kind::kPicture) return;
        } catch (const Error& error) {
          misfits.emplace_back(error.what());
        }
      }
      require(misfits.size() < sets.size(), join(misfits, "; or "));
    });
  }
  return sets;
}

SampleSet SampleSet::synthetic(const Signature& signature, size_t count) {
  SampleSet set(signature, std::nullopt);
  for (size_t index = 0; index < count; ++index) {
    set.entries_.push_back({"", "synthetic", cat("synthetic_", index), Kind::kRaw, static_cast<int64_t>(index),
                            static_cast<int64_t>(count)});
  }
  return set;
}

bool SampleSet::has_pictures() const { return std::ranges::count(entries_, Kind::kPicture, &Entry::kind) > 0; }

std::string SampleSet::name(size_t index) const {
  const Entry& entry = entries_[index];
  return entry.siblings == 1 ? entry.name : cat(entry.name, "[", entry.position, "]");
}

std::vector<Tensor> SampleSet::read(const Entry& entry) const {
  const auto& [names, types] = shared_->signature;
  std::vector<Tensor> tensors;
  if (entry.path.empty()) {
    std::mt19937 random(entry.position);
    for (const TensorType& type : types) tensors.push_back(noise(type, random));
    return tensors;
  }
  const Bytes file = read_file(entry.path);
  if (entry.kind == Kind::kPicture) return {preprocess(decode_image(file).view(), *shared_->preprocessing, types[0])};
  const Arrays arrays = entry.kind == Kind::kNpy   ? Arrays{parse_npy(file)}
                        : entry.kind == Kind::kRaw ? Arrays{raw_array(file, types[0].dtype)}
                        : entry.siblings > 1       ? shared_->stacked_archive(entry.path)
                                                   : arrays_by_input(parse_npz(file), shared_->signature);
  for (size_t input = 0; input < arrays.size(); ++input) {
    require(product(arrays[input].shape) == entry.siblings * types[input].elements(),
            "the file changed while it was in use");
    reject_nan(tensors.emplace_back(arrays[input].extract(entry.position * types[input].elements(), types[input])),
               names[input]);
  }
  return tensors;
}

std::vector<Tensor> SampleSet::load(size_t index) const {
  const Entry& entry = entries_[index];
  return with_context(entry.siblings == 1 ? entry.path : cat(entry.path, "[", entry.position, "]"),
                      [&] { return read(entry); });
}

crypto::Digest SampleSet::digest() const {
  Packer inputs;
  std::map<std::string, crypto::Digest> files;
  for (const Entry& entry : entries_) {
    if (!files.contains(entry.path)) files[entry.path] = digest_of_file(entry.path);
    inputs.add(files[entry.path], entry.kind, entry.position);
  }
  if (has_pictures()) {
    const auto& [color, layout, fit, short_side, pad_value, mean, deviation] = shared_->preprocessing.value();
    inputs.add(color, layout, fit, short_side, pad_value, mean, deviation);
  }
  return crypto::sha256(inputs.bytes());
}

crypto::Digest SampleSet::digest_of(const std::string& path) {
  Packer inputs;
  for (const Entry& file : find_files(path)) inputs.add(file.name, digest_of_file(file.path));
  return crypto::sha256(inputs.bytes());
}

SampleSet SampleSet::spread(size_t count) const {
  if (count >= size()) return *this;
  SampleSet part;
  part.shared_ = shared_;
  for (size_t index = 0; index < count; ++index)
    part.entries_.push_back(entries_[(2 * index + 1) * size() / (2 * count)]);
  return part;
}

SampleSet SampleSet::where(const std::vector<bool>& flags) const {
  SampleSet part;
  part.shared_ = shared_;
  for (size_t index = 0; index < size(); ++index) {
    if (flags[index]) part.entries_.push_back(entries_[index]);
  }
  return part;
}

SampleSet SampleSet::without(const SampleSet& part) const {
  std::set<std::string> excluded;
  for (const Entry& entry : part.entries_) excluded.insert(entry.stem);
  SampleSet rest = *this;
  std::erase_if(rest.entries_, [&](const Entry& entry) { return excluded.contains(entry.stem); });
  return rest;
}

}  // namespace omf
