#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/samples/image.h"
#include "format/crypto.h"
#include "format/lengths.h"
#include "format/ports.h"

namespace omf {

/// The names and types of a model's inputs, or of its outputs.
struct Signature {
  std::vector<std::string> names;
  Types types;
  /// By name, for the ports that the source model has in 8 bits. An array of that type holds levels, not real values.
  std::map<std::string, Levels> source_levels;
  /// Whether the model carries state from run to run. A stack of arrays is then one sequence.
  bool has_state = false;
  /// For inputs that may be shorter than `types`: the dimensions, and the axes that follow them.
  Ranges ranges;

  bool operator==(const Signature& other) const { return names == other.names && types == other.types; }

  /// The same inputs at other lengths, which are then fixed.
  Signature at(const Lengths& lengths) const;
  /// The lengths that these shapes of the inputs show, or the lowest for a dimension that they do not. Throws, with the
  /// names of the input and the dimension, if one is outside its range.
  Lengths lengths_of(const std::vector<Shape>& shapes) const;
  Lengths lengths_of(const std::vector<Tensor>& sample) const;

  /// With the program's ranges, unless only its states follow them.
  static Signature of_inputs(const Program& program);
  /// Works on a Program or a Graph. A quantized port counts as the floats that it stands for.
  template <class Owner>
  static Signature of(const Owner& owner, const std::vector<Port>& ports) {
    Signature signature{.has_state = !owner.states.empty()};
    for (const Port& port : ports) {
      signature.names.push_back(port.name);
      signature.types.push_back(value_type(port, owner.type(port.tensor)));
      if (port.source_levels) signature.source_levels[port.name] = *port.source_levels;
    }
    return signature;
  }
};

/// Something that the user should hear about how samples were found or are read.
struct SampleNote {
  std::string text;
  bool is_warning = false;  ///< It is probably not what they meant.
};

struct PlacedPicture {
  Image image;
  ImagePlacement placement{};
};

/// A sample's place in a file whose samples follow each other in time.
struct SequenceStep {
  size_t position = 0;
  std::string file_name, file_stem;  ///< As SampleSource::name() and stem(), for the whole sequence.
};

/// For samples that bring a model's state with them: that is their last `count` tensors, and the model gives the next
/// state in as many outputs, from `first_output` on.
struct StatePorts {
  size_t count = 0, first_output = 0;

  std::vector<Tensor> state_in(const std::vector<Tensor>& outputs) const {
    const auto state = std::span(outputs).subspan(first_output, count);
    return {state.begin(), state.end()};
  }
};

/// Where samples come from: files, memory or seeded noise. A sample is one tensor for each input of a model. A source
/// never changes, and any thread may call it. Other code sees it through a SampleSet.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual size_t size() const = 0;
  /// What messages and reports call a sample.
  virtual std::string name(size_t index) const = 0;
  /// A name for a file of the sample's results, without an extension. Unique within the source.
  virtual std::string stem(size_t index) const = 0;
  virtual std::vector<Tensor> load(size_t index) const = 0;

  /// Whether the samples are made up, so that nothing measured on them says how the model does on real data.
  virtual bool is_synthetic() const { return false; }
  /// Nothing for a sample that stands alone. The steps of a sequence have consecutive indices.
  virtual std::optional<SequenceStep> step(size_t /*index*/) const { return std::nullopt; }
  virtual StatePorts state_ports() const { return {}; }
  virtual bool is_picture(size_t /*index*/) const { return false; }
  /// Nothing unless is_picture().
  virtual std::optional<PlacedPicture> picture(size_t /*index*/) const { return std::nullopt; }
  /// The same samples, with pixels prepared in another way. Null for a source that prepares none.
  virtual std::shared_ptr<const SampleSource> with_preprocessing(const Preprocessing& /*steps*/) const {
    return nullptr;
  }
  virtual std::vector<SampleNote> notes() const { return {}; }
  /// Equal for selections that load the same tensors. Unless a source knows a quicker way, it is of the tensors.
  virtual crypto::Digest digest(std::span<const size_t> indices) const;
};

/// Seeded noise: floats from 0 to 1, and integers that are 0 or 1.
std::shared_ptr<const SampleSource> synthetic_source(const Signature& signature, size_t count);
/// Tensors that the caller already has.
std::shared_ptr<const SampleSource> memory_source(std::vector<std::vector<Tensor>> samples);

}  // namespace omf
