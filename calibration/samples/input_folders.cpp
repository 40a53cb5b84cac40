#include "calibration/samples/input_folders.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "calibration/samples/file_source.h"
#include "calibration/samples/text_rows.h"
#include "support/cache.h"
#include "support/text.h"

namespace omf {
namespace {

using SourceList = std::vector<std::shared_ptr<const SampleSource>>;
/// The files of one input, by stem.
using InputFiles = std::map<std::string, SampleFile>;

/// Exporters put slashes and colons into names, which not every file system takes.
std::string folder_name(std::string input) {
  std::ranges::replace_if(
      input, [](char letter) { return letter == '/' || letter == ':'; }, '_');
  return input;
}

/// Takes the files in an input's folder out of `files`, and names them from that folder down.
InputFiles take_files_of(const std::string& input, std::vector<SampleFile>& files) {
  InputFiles taken;
  std::erase_if(files, [&](SampleFile file) {
    const std::filesystem::path path = file.name;
    const std::string folder = *path.begin();
    if (folder != input && folder != folder_name(input)) return false;
    file.name = path.lexically_relative(folder);
    file.stem = std::filesystem::path(file.name).replace_extension();
    const auto [earlier, is_new] = taken.emplace(file.stem, file);
    require(is_new, earlier->second.path, " and ", file.path, " have the same stem; keep one of them");
    return true;
  });
  return taken;
}

void check_stems_match(const std::vector<InputFiles>& files, const std::vector<std::string>& inputs) {
  std::set<std::string> stems;
  for (const InputFiles& own : files) {
    for (const auto& entry : own) stems.insert(entry.first);
  }
  std::vector<std::string> missing;
  for (const std::string& stem : stems) {
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (!files[input].contains(stem)) missing.push_back(printable_name(cat(folder_name(inputs[input]), "/", stem)));
    }
  }
  require(missing.empty(), "the files of one sample are matched by their stem, and ", missing.size(),
          " are missing:", as_lines(missing));
}

Signature only_input(const Signature& inputs, size_t index) {
  const std::string& name = inputs.names[index];
  Signature single{.names = {name}, .types = {inputs.types[index]}};
  if (inputs.source_levels.contains(name)) single.source_levels[name] = inputs.source_levels.at(name);
  for (const Binding& axis : inputs.ranges.input_axes) {
    if (axis.owner == index) single.ranges.input_axes.push_back({.position = axis.position, .formula = axis.formula});
  }
  if (!single.ranges.input_axes.empty()) single.ranges.dimensions = inputs.ranges.dimensions;
  return single;
}

std::optional<Preprocessing> steps_if_given(const std::optional<Preprocessing>& steps, const TensorType& input) {
  return steps ? std::optional(preprocessing_of_input(*steps, input)) : std::nullopt;
}

/// Joins sources that have the same samples in the same order, each for one input.
class JoinedSource final : public SampleSource {
 public:
  JoinedSource(SourceList parts, Types types, std::vector<SampleNote> notes)
      : parts_(std::move(parts)), types_(std::move(types)), notes_(std::move(notes)) {}

  size_t size() const override { return parts_.front()->size(); }
  std::string name(size_t index) const override { return parts_.front()->name(index); }
  std::string stem(size_t index) const override { return parts_.front()->stem(index); }
  bool is_picture(size_t index) const override {
    return std::ranges::any_of(parts_, [&](const auto& part) { return part->is_picture(index); });
  }
  /// Boxes and masks are in the pixels of the first input.
  std::optional<PlacedPicture> picture(size_t index) const override { return parts_.front()->picture(index); }

  std::vector<Tensor> load(size_t index) const override {
    std::vector<Tensor> tensors;
    for (const auto& part : parts_) tensors.push_back(part->load(index).front());
    return tensors;
  }

  std::shared_ptr<const SampleSource> with_preprocessing(const Preprocessing& steps) const override {
    SourceList changed;
    for (size_t input = 0; input < parts_.size(); ++input)
      changed.push_back(parts_[input]->with_preprocessing(preprocessing_of_input(steps, types_[input])));
    return std::make_shared<JoinedSource>(std::move(changed), types_, notes_);
  }

  std::vector<SampleNote> notes() const override {
    std::vector<SampleNote> notes = notes_;
    for (const auto& part : parts_) std::ranges::move(part->notes(), std::back_inserter(notes));
    return notes;
  }

  crypto::Digest digest(std::span<const size_t> indices) const override {
    nlohmann::json digests;
    for (const auto& part : parts_) digests.push_back(part->digest(indices));
    return crypto::sha256(digest_of_value(digests));
  }

 private:
  SourceList parts_;
  Types types_;
  std::vector<SampleNote> notes_;
};

std::vector<SampleNote> notes_on_folders(const std::vector<InputFiles>& files, const std::vector<SampleFile>& others,
                                         const Signature& inputs, const std::optional<Preprocessing>& steps) {
  std::vector<SampleNote> notes;
  if (!others.empty()) {
    notes.push_back({.text = cat(others.size(), " file(s) outside the folders of the inputs were passed over, such as ",
                                 printable_name(others.front().name))});
  }
  for (size_t input = 0; steps && input < files.size(); ++input) {
    const Preprocessing own = preprocessing_of_input(*steps, inputs.types[input]);
    const bool has_pictures = files[input].begin()->second.kind == SampleFile::Kind::kPicture;
    if (!has_pictures || own.color != Color::kGray || steps->color == Color::kGray) continue;
    notes.push_back({.text = cat("input '", inputs.names[input], "' gets gray pictures, as (pixel - ", own.mean.front(),
                                 ") / ", own.deviation.front(), "; for other values, give it .npy files")});
  }
  return notes;
}

}  // namespace

bool needs_folder_per_input(const SampleFiles& found, const Signature& inputs) {
  const auto is_archive = [](const SampleFile& file) { return file.kind == SampleFile::Kind::kNpz; };
  return inputs.names.size() > 1 && !std::ranges::all_of(found.files, is_archive);
}

std::vector<std::shared_ptr<const SampleSource>> open_input_folders(const SampleFiles& found,
                                                                    const std::vector<Signature>& signatures,
                                                                    const std::optional<Preprocessing>& preprocessing,
                                                                    SampleSet::Pictures pictures) {
  const Signature& inputs = signatures.front();
  std::vector<SampleFile> others = found.files;
  std::vector<InputFiles> files;
  std::vector<std::string> absent;
  for (const std::string& name : inputs.names) {
    files.push_back(take_files_of(name, others));
    if (files.back().empty()) absent.push_back(folder_name(name) + "/");
  }
  require(absent.empty(), "the model needs ", inputs.names.size(), " tensors (", join(inputs.names),
          "); give .npz files keyed by those names, or a folder with a subfolder for each input, or fix an input with "
          "--set-input. There are no samples in ",
          join(absent));
  check_stems_match(files, inputs.names);
  const std::vector<SampleNote> notes = notes_on_folders(files, others, inputs, preprocessing);

  // The first input decides which signature a sample goes to.
  SampleFiles leading{.passed_over = found.passed_over};
  for (const auto& entry : files.front()) leading.files.push_back(entry.second);
  std::vector<Signature> first_inputs;
  first_inputs.reserve(signatures.size());
  for (const Signature& signature : signatures) first_inputs.push_back(only_input(signature, 0));
  SourceList sources =
      open_file_sources(leading, first_inputs, steps_if_given(preprocessing, inputs.types.front()), pictures);

  constexpr const char* kOneEach = "in a folder for each input, a file holds one sample; put stacks into one .npz";
  for (size_t shape = 0; shape < sources.size(); ++shape) {
    SourceList parts{sources[shape]};
    for (size_t input = 1; input < files.size(); ++input) {
      SampleFiles matching;
      for (size_t sample = 0; sample < parts.front()->size(); ++sample) {
        const auto file = files[input].find(parts.front()->stem(sample));
        require(file != files[input].end(), kOneEach);
        matching.files.push_back(file->second);
      }
      const Signature single = only_input(signatures[shape], input);
      parts.push_back(
          open_file_sources(matching, {single}, steps_if_given(preprocessing, single.types.front()), pictures).front());
      require(parts.back()->size() == matching.files.size(), kOneEach);
    }
    sources[shape] = std::make_shared<JoinedSource>(std::move(parts), signatures[shape].types, notes);
  }
  return sources;
}

size_t main_picture_input(const Signature& inputs) {
  for (const int64_t channels : {3, 1}) {
    for (size_t index = 0; index < inputs.types.size(); ++index) {
      const Shape& shape = inputs.types[index].shape;
      if (shape.size() >= 3 && (shape[shape.size() - 3] == channels || shape.back() == channels)) return index;
    }
  }
  return 0;
}

Preprocessing preprocessing_of_input(Preprocessing steps, const TensorType& input) {
  const bool is_gray = input.rank() >= 3 && input.shape[input.rank() - (steps.layout == Layout::kNchw ? 3 : 1)] == 1;
  if (!is_gray || steps.color == Color::kGray) return steps;
  steps.color = Color::kGray;
  if (steps.mean.size() > 1 || steps.deviation.size() > 1) {
    steps.mean = {0};
    steps.deviation = {UINT8_MAX};
  }
  return steps;
}

}  // namespace omf
