#pragma once

#include <optional>

namespace omf {

/// How much speed and size the recipe gives up for accuracy. A loss is one minus a cosine, and a float share is a share
/// of all multiply-accumulates.
struct RecipeBudget {
  /// A layer takes about three times as long in float, so this share makes a model about a tenth slower. That is the
  /// most that accuracy should cost someone who has asked for INT8 and for nothing else.
  static constexpr double kDefaultFloatShare = 0.05;

  /// The most that the recipe leaves in float by choice. If the user has not said, it is kDefaultFloatShare, and a
  /// search for a gate has no limit.
  std::optional<double> max_float_share;

  /// Layers are reverted to float until the worst output loses no more than this. A cosine of 0.99 is the usual bar for
  /// an INT8 model. Most of a model's loss tends to come from a few hard inputs, so the handful of held-back samples
  /// can understate it several times over.
  double target_loss = 0.002;

  /// Below this loss, which is noise 44 dB under the signal, no step is worth its time.
  double negligible_loss = 2e-5;

  /// Reverted layers get FP16 weights for as long as those add no more than one byte to this many INT8 weights. That
  /// keeps the file under a third of the float model's size. Further layers compute in float from INT8 weights.
  int weights_per_extra_byte = 5;

  double float_share_without_gate() const { return max_float_share.value_or(kDefaultFloatShare); }
};

}  // namespace omf
