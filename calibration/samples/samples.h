#pragma once

#include <memory>
#include <optional>

#include "format/crypto.h"
#include "format/ports.h"

namespace omf {

/// The names and types of a model's inputs, or of its outputs.
struct Signature {
  std::vector<std::string> names;
  Types types;

  bool operator==(const Signature&) const = default;

  /// Works on a Program or a Graph. A quantized port counts as the floats that it stands for.
  template <class Owner>
  static Signature of(const Owner& owner, const std::vector<Port>& ports) {
    Signature signature;
    for (const Port& port : ports) {
      signature.names.push_back(port.name);
      signature.types.push_back(value_type(port, owner.type(port.tensor)));
    }
    return signature;
  }
};

/// A list of model inputs, each read from its file when it is asked for. Copies are cheap, and any thread may load.
class SampleSet {
 public:
  SampleSet() = default;

  /// Which of several input shapes a picture is resized to.
  enum class Pictures : uint8_t { kToAll, kToNearest };

  /// Finds the samples in a file, or in a folder and its subfolders, in the order of their names. Gives one set per
  /// signature; an array goes to the first that it fits. Pictures need `preprocessing`.
  static std::vector<SampleSet> open(const std::string& path, const std::vector<Signature>& signatures,
                                     const std::optional<Preprocessing>& preprocessing,
                                     Pictures pictures = Pictures::kToAll);
  /// Seeded noise: floats from 0 to 1, and integers that are 0 or 1.
  static SampleSet synthetic(const Signature& signature, size_t count);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  bool is_synthetic() const { return !empty() && entries_.front().path.empty(); }
  bool has_pictures() const;
  /// The path below the folder, with "[n]" for one of several samples in a file.
  std::string name(size_t index) const;
  /// The same without the extension, for naming a file of results. Unique within the set.
  const std::string& stem(size_t index) const { return entries_[index].stem; }

  /// One tensor per input. An error names the file.
  std::vector<Tensor> load(size_t index) const;

  /// Equal for sets that load the same tensors from equal files.
  crypto::Digest digest() const;
  /// Of the names and content of the files that open() would find.
  static crypto::Digest digest_of(const std::string& path);

  /// At most `count` samples, spread evenly, since neighbours are often of one class.
  SampleSet spread(size_t count) const;
  /// The samples whose flag is set.
  SampleSet where(const std::vector<bool>& flags) const;
  /// The samples that are not in `part`.
  SampleSet without(const SampleSet& part) const;

 private:
  enum class Kind : uint8_t { kPicture, kNpy, kNpz, kRaw };
  struct Entry {
    std::string path, name, stem;
    Kind kind = Kind::kPicture;
    int64_t position = 0, siblings = 1;  ///< Within its file.
  };
  struct Shared;

  SampleSet(const Signature& signature, const std::optional<Preprocessing>& preprocessing);
  static std::vector<Entry> find_files(const std::string& path);
  int64_t count_in_file(const Entry& file) const;
  void add(Entry file);
  std::vector<Tensor> read(const Entry& entry) const;

  std::shared_ptr<Shared> shared_;
  std::vector<Entry> entries_;
};

}  // namespace omf
