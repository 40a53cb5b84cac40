#pragma once

#include <cstdint>

namespace omf {

/// A kind of number. It is what an Encoding says before any scale has been chosen.
struct NumberFormat {
  enum class Kind : uint8_t { kInteger, kFloat };

  Kind kind;
  int bits;

  static constexpr NumberFormat integer(int width) { return {.kind = Kind::kInteger, .bits = width}; }
  static constexpr NumberFormat int8() { return integer(8); }
  static constexpr NumberFormat int32() { return integer(32); }
  static constexpr NumberFormat fp16() { return {.kind = Kind::kFloat, .bits = 16}; }
  static constexpr NumberFormat fp32() { return {.kind = Kind::kFloat, .bits = 32}; }

  constexpr bool is_integer() const { return kind == Kind::kInteger; }
  /// For integers: the highest level of a symmetric encoding, which runs from minus this to plus this.
  constexpr float top_level() const { return static_cast<float>((int64_t{1} << (bits - 1)) - 1); }

  bool operator==(const NumberFormat&) const = default;
};

/// The numbers that a layer computes with.
struct Precision {
  NumberFormat weights;      ///< As the container holds them. Integers of under 8 bits still take a byte each.
  NumberFormat activations;  ///< Of the layer's input.
  NumberFormat accumulator;  ///< Of its sums of products.

  /// A layer on the integer kernels.
  static constexpr Precision integer(NumberFormat weight_format = NumberFormat::int8()) {
    return {.weights = weight_format, .activations = NumberFormat::int8(), .accumulator = NumberFormat::int32()};
  }
  /// A layer that computes in float, in whatever format its weights are held. An NPU may narrow that float to FP16.
  static constexpr Precision floating(NumberFormat weight_format) {
    return {.weights = weight_format, .activations = NumberFormat::fp32(), .accumulator = NumberFormat::fp32()};
  }

  constexpr bool is_integer() const { return accumulator.is_integer(); }
};

}  // namespace omf
