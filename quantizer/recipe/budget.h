#pragma once

namespace omf {

/// How much speed and size the recipe gives up for accuracy when no gate tells it. A loss is one minus a cosine, and a
/// float share is a share of all multiply-accumulates.
///
/// These are judgments and not laws. They were settled on the models of docs/accuracy.md.
struct RecipeBudget {
  /// Layers are reverted to float until the worst output loses no more than this. A cosine of 0.99 is the usual bar for
  /// an INT8 model, and a few held-back samples can understate the loss by a factor of three.
  double target_loss = 0.003;

  /// The most that is reverted for that, together with what the guards keep in float. With a fifth in float, at a third
  /// of the speed, a model takes 1.4 times as long as in pure INT8. The default lies just below a fifth so that "at
  /// least 80% in INT8" holds with room for rounding.
  double max_float_share = 0.19;

  /// Even where the target is met, layers that cause much of the loss for little compute are reverted, up to this
  /// share. It costs about a tenth of the time.
  double max_cheap_float_share = 0.05;

  /// Below this loss, which is noise 44 dB under the signal, the search for sensitive layers is not worth its time.
  double negligible_loss = 2e-5;

  /// Reverted layers get FP16 weights for as long as those add no more than one byte to this many INT8 weights. That
  /// keeps the file under a third of the float model's size. Further layers compute in float from INT8 weights.
  int weights_per_extra_byte = 5;
};

}  // namespace omf
