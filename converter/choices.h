#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "converter/options.h"
#include "format/error.h"

/// What the values of each option are called. Flags are parsed from these tables, and reports are written from them.
namespace omf {

template <class Value>
struct NamedValue {
  const char* name;
  Value value;
};

template <class Value, size_t kCount>
using NameTable = std::array<NamedValue<Value>, kCount>;

constexpr NameTable<QuantMode, 5> kQuantModes{{{"none", QuantMode::kNone},
                                               {"fp16", QuantMode::kFp16},
                                               {"int8", QuantMode::kInt8},
                                               {"weight-int8", QuantMode::kWeightInt8},
                                               {"weight-int4", QuantMode::kWeightInt4}}};

constexpr NameTable<std::optional<RangeRule>, 5> kCalibrationMethods{{{"auto", std::nullopt},
                                                                      {"minmax", RangeRule::kMinMax},
                                                                      {"kl", RangeRule::kKl},
                                                                      {"percentile", RangeRule::kPercentile},
                                                                      {"mse", RangeRule::kMse}}};

constexpr NameTable<ExportFormat, 4> kExportFormats{{{"onnx", ExportFormat::kOnnx},
                                                     {"ascend", ExportFormat::kAscend},
                                                     {"ms", ExportFormat::kMindSporeLite},
                                                     {"tflite", ExportFormat::kTflite}}};

constexpr NameTable<Color, 3> kColors{{{"rgb", Color::kRgb}, {"bgr", Color::kBgr}, {"gray", Color::kGray}}};

constexpr NameTable<Layout, 2> kLayouts{{{"nchw", Layout::kNchw}, {"nhwc", Layout::kNhwc}}};

constexpr NameTable<Fit, 4> kFits{{{"stretch", Fit::kStretch},
                                   {"center-crop", Fit::kCenterCrop},
                                   {"letterbox", Fit::kLetterbox},
                                   {"letterbox-center", Fit::kLetterboxCentered}}};

constexpr NameTable<DType, 4> kPortTypes{
    {{"fp32", DType::kFloat32}, {"fp16", DType::kFloat16}, {"uint8", DType::kUint8}, {"int8", DType::kInt8}}};

template <class Value, size_t kCount>
const char* name_in(const NameTable<Value, kCount>& table, const Value& value) {
  for (const NamedValue<Value>& entry : table) {
    if (entry.value == value) return entry.name;
  }
  internal_error("a value is missing from its table of names");
}

}  // namespace omf
