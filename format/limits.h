#pragma once

#include <cstddef>
#include <cstdint>

/// Bounds far above real use, which turn a broken or hostile file into a quick refusal. See docs/limits.md.
namespace omf::limits {

constexpr int64_t kGiB = int64_t{1} << 30;

constexpr size_t kRank = 8;
constexpr int64_t kDimension = (int64_t{1} << 31) - 1;
constexpr int64_t kTensorBytes = 4 * kGiB;
constexpr int64_t kArenaBytes = 16 * kGiB;
constexpr int64_t kWeightBytes = 16 * kGiB;
constexpr int64_t kGraphBytes = kGiB;
constexpr int64_t kWindowExtent = 1 << 16;  ///< Size, stride, dilation or padding of a convolution or pool.
constexpr size_t kNodes = 1'000'000;
constexpr int kNesting = 32;               ///< Subgraphs and functions within one another.
constexpr int64_t kTrips = 1 << 24;        ///< Of one loop that runs as a body.
constexpr int64_t kFoldGrowth = 16 << 20;  ///< Bytes by which folding one node may enlarge the model.
constexpr int64_t kFoldTotal = kGiB / 2;   ///< The same for all nodes together.
constexpr int64_t kImagePixels = 1 << 27;
constexpr int64_t kSamplesPerFile = 1'000'000;
constexpr int64_t kSampleFileBytes = 2 * kGiB;  ///< After decompression.

}  // namespace omf::limits
