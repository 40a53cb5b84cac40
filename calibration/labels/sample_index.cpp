#include "calibration/labels/sample_index.h"

#include <algorithm>
#include <filesystem>

#include "format/error.h"
#include "support/text.h"

namespace omf {

SampleIndex::SampleIndex(const SampleSet& samples) {
  for (size_t index = 0; index < samples.size(); ++index) {
    const std::filesystem::path name = samples.name(index);
    const std::filesystem::path stem = samples.stem(index);
    by_path_[name].insert(index);
    for (const std::filesystem::path& key : {name.filename(), stem, stem.filename()}) by_short_name_[key].insert(index);
  }
}

const std::set<size_t>* SampleIndex::lookup(std::string name) const {
  std::ranges::replace(name, '\\', '/');
  while (true) {
    for (const auto* names : {&by_path_, &by_short_name_}) {
      if (const auto found = names->find(name); found != names->end()) return &found->second;
    }
    const size_t slash = name.find('/');
    if (slash == std::string::npos) return nullptr;
    name.erase(0, slash + 1);
  }
}

std::optional<size_t> SampleIndex::find(const std::string& name) const {
  const std::set<size_t>* found = lookup(name);
  if (found == nullptr) return std::nullopt;
  if (found->size() > 1)
    fail("'", printable_name(name), "' could be any of several samples; give its subfolder and extension too");
  return *found->begin();
}

}  // namespace omf
