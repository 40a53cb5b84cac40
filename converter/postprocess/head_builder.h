#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "converter/postprocess/head_spec.h"
#include "optimizer/builder.h"

namespace omf {

/// Builds the graph of a head. Its inputs are the model's outputs, which are referred to by their index.
class HeadBuilder : public Builder {
 public:
  HeadBuilder(Graph& head, const Graph& model, const std::optional<PictureSize>& picture);

  const Signature& model_outputs() const { return model_outputs_; }
  /// The size of the model's input, if that is a picture.
  const std::optional<PictureSize>& picture() const { return picture_; }
  /// Whether a sigmoid or a softmax made the output.
  bool holds_probabilities(size_t output) const;

  /// The model's float outputs whose shapes fit. If `name` is not empty, only that one is considered. Where there is
  /// none, the error says what the model gives, and that the head `needs` something else.
  std::vector<size_t> find_outputs(const std::string& name, const std::function<bool(const TensorType&)>& fits,
                                   const std::string& needs) const;
  /// One of the model's outputs, as it is. It will not be among the head's.
  ValueId take(size_t output);
  ValueId take_floats(size_t output) { return cast(take(output), DType::kFloat32); }

  /// Only the first `row_count` rows of the value are valid, if that is given.
  void give(const std::string& name, ValueId value, ValueId row_count = kAbsent);
  /// Appends another graph's nodes, reading `inputs` in place of its own, and gives its outputs.
  void give_results_of(const Graph& part, const std::vector<ValueId>& inputs);
  /// Passes on the outputs that were not taken.
  void finish();

  /// The `count` largest along an axis, best first. Of equals, the first comes first.
  struct Best {
    ValueId values, indices;
  };
  Best best(ValueId x, int64_t axis, int64_t count);
  ValueId gather(ValueId x, ValueId indices) { return add(Gather{}, {x, indices}); }
  ValueId flattened(ValueId x) { return reshape(x, {type(x).elements()}); }
  /// How many elements of a bool vector are true, as an int64 scalar.
  ValueId count_true(ValueId flags);

 private:
  const Graph& model_;
  Signature model_outputs_;
  std::optional<PictureSize> picture_;
  std::set<size_t> taken_;
};

/// Records the number of classes that the model turns out to have. Throws if the user stated another.
void settle_classes(HeadSpec& spec, int64_t classes);

/// Appends the nodes of `part` to `graph`, reading `inputs` in place of its own. Gives its outputs as ports of `graph`.
std::vector<Port> splice(Graph& graph, const Graph& part, const std::vector<ValueId>& inputs);

// The built-in heads. Each fills in what `spec` leaves open.
void build_ssd_head(HeadBuilder& b, HeadSpec& spec);
void build_yolov5_head(HeadBuilder& b, HeadSpec& spec);
void build_yolov8_head(HeadBuilder& b, HeadSpec& spec);
void build_yolov10_head(HeadBuilder& b, HeadSpec& spec);
void build_yolox_head(HeadBuilder& b, HeadSpec& spec);
void build_top_k_head(HeadBuilder& b, HeadSpec& spec);
void build_argmax_head(HeadBuilder& b, HeadSpec& spec);
void build_ctc_head(HeadBuilder& b, HeadSpec& spec);

}  // namespace omf
