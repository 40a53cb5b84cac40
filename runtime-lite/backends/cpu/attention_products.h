#pragma once

#include <memory>

#include "format/ops/attention.h"
#include "runtime-lite/simd/sequence_routines.h"

namespace omf {

/// The keys and values of one head.
struct AttentionHead {
  simd::Rows keys, values;
};

/// The two matrix products of attention with the softmax between them, for a block of queries at a time. Whatever
/// belongs to a head or a block lies in the scratch memory of the calling thread.
class AttentionProducts {
 public:
  /// The most queries of a block: whole register tiles on every path, whose scores still fit a second-level cache.
  static constexpr int64_t kBlockRows = 24;

  static std::shared_ptr<const AttentionProducts> create(const Attention& op, const AttentionGeometry& geometry,
                                                         const simd::Routines& simd);
  virtual ~AttentionProducts() = default;

  virtual int64_t scratch_bytes() const = 0;
  /// Packs a head for the other two. False if its values do not allow that.
  virtual bool prepare(const AttentionHead& head, uint8_t* scratch) const = 0;
  /// Writes a row of scores for each query, `stride` floats apart. They are of use only to weigh().
  virtual void score(const AttentionHead& head, const simd::Rows& queries, float* scores, int64_t stride,
                     uint8_t* scratch) const = 0;
  /// Writes softmax(scores) * values, and the largest score of each row. It may change the scores.
  virtual void weigh(const AttentionHead& head, float* scores, int64_t rows, int64_t stride, float* largest,
                     const simd::Destination& to, uint8_t* scratch) const = 0;
};

}  // namespace omf
