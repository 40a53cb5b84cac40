#include "runtime-lite/preprocess.h"

#include <array>

#include "format/error.h"

namespace omf {
namespace {

constexpr int kWeightBits = 22;

struct Size {
  int64_t width, height;
};

Size input_size(const Preprocessing& steps, const TensorType& input) {
  const size_t rows = input.shape.size() - (steps.layout == Layout::kNchw ? 2 : 3);
  return {input.shape[rows + 1], input.shape[rows]};
}

/// The fixed-point weights that one output pixel gives to consecutive input pixels.
struct Filter {
  int64_t first;
  std::vector<int32_t> weights;
};

/// Triangle filters for outputs [begin, end) of `outputs`. Shrinking widens them, so that every input pixel counts.
std::vector<Filter> triangle_filters(int64_t inputs, int64_t outputs, int64_t begin, int64_t end) {
  const double step = static_cast<double>(inputs) / static_cast<double>(outputs);
  const double radius = std::max(step, 1.0);
  std::vector<Filter> filters;
  for (int64_t output = begin; output < end; ++output) {
    const double centre = (static_cast<double>(output) + 0.5) * step;
    const auto edge = [&](double at) {
      return std::clamp<int64_t>(static_cast<int64_t>(std::floor(at + 0.5)), 0, inputs);
    };
    const auto weight = [&](int64_t at) {
      return std::max(0.0, 1 - std::fabs(static_cast<double>(at) + 0.5 - centre) / radius);
    };
    Filter& filter = filters.emplace_back(Filter{edge(centre - radius)});
    const int64_t last = edge(centre + radius);
    double total = 0;
    for (int64_t at = filter.first; at < last; ++at) total += weight(at);
    for (int64_t at = filter.first; at < last; ++at) {
      filter.weights.push_back(static_cast<int32_t>(std::lround(weight(at) / total * (1 << kWeightBits))));
    }
  }
  return filters;
}

uint8_t to_pixel(int32_t sum) { return std::min(255, (sum + (1 << (kWeightBits - 1))) >> kWeightBits); }

template <int kChannels>
void resize_row(const uint8_t* in, const std::vector<Filter>& filters, uint8_t* out) {
  for (const Filter& filter : filters) {
    std::array<int32_t, kChannels> sums{};
    const uint8_t* pixel = in + filter.first * kChannels;
    for (const int32_t weight : filter.weights) {
      for (int32_t& sum : sums) sum += *pixel++ * weight;
    }
    for (const int32_t sum : sums) *out++ = to_pixel(sum);
  }
}

/// Resizes rows [first, end) across, after turning them gray if the model wants one channel.
std::vector<uint8_t> resize_across(const ImageView& image, int64_t first, int64_t end,
                                   const std::vector<Filter>& filters, int64_t channels) {
  const int64_t row_bytes = static_cast<int64_t>(filters.size()) * channels;
  std::vector<uint8_t> rows((end - first) * row_bytes);
  std::vector<uint8_t> gray(channels < image.channels ? image.width : 0);
  for (int64_t y = first; y < end; ++y) {
    const uint8_t* row = image.pixels + y * image.row_bytes;
    for (size_t x = 0; x < gray.size(); ++x) {  // ITU-R 601 luma.
      gray[x] = (row[3 * x] * 19595 + row[3 * x + 1] * 38470 + row[3 * x + 2] * 7471 + 0x8000) >> 16;
    }
    (channels == 1 ? resize_row<1> : resize_row<3>)(gray.empty() ? row : gray.data(), filters,
                                                    &rows[(y - first) * row_bytes]);
  }
  return rows;
}

/// The picture at the input's size, with `channels` interleaved.
std::vector<uint8_t> fit_image(const ImageView& image, const Placement& place, Size size, int64_t channels,
                               uint8_t pad) {
  const int64_t left = std::max<int64_t>(place.left, 0);
  const int64_t top = std::max<int64_t>(place.top, 0);
  const auto cols =
      triangle_filters(image.width, place.width, left - place.left, std::min(place.width, size.width - place.left));
  const auto rows =
      triangle_filters(image.height, place.height, top - place.top, std::min(place.height, size.height - place.top));
  const int64_t first_row = rows.front().first;
  const int64_t end_row = rows.back().first + static_cast<int64_t>(rows.back().weights.size());
  const std::vector<uint8_t> narrowed = resize_across(image, first_row, end_row, cols, channels);

  std::vector<uint8_t> canvas(size.width * size.height * channels, pad);
  std::vector<int32_t> sums(cols.size() * channels);
  int64_t y = top;
  for (const Filter& filter : rows) {
    std::fill(sums.begin(), sums.end(), 0);
    const uint8_t* pixel = narrowed.data() + (filter.first - first_row) * sums.size();
    for (const int32_t weight : filter.weights) {
      for (int32_t& sum : sums) sum += *pixel++ * weight;
    }
    std::transform(sums.begin(), sums.end(), &canvas[(y++ * size.width + left) * channels], to_pixel);
  }
  return canvas;
}

}  // namespace

void check_image_input(const Preprocessing& steps, const TensorType& input) {
  const Shape& shape = input.shape;
  const bool channels_first = steps.layout == Layout::kNchw;
  if ((input.rank() != 3 && input.rank() != 4) || input.elements() == 0 ||
      shape[shape.size() - (channels_first ? 3 : 1)] != steps.channels()) {
    fail("the input ", to_string(input), " does not hold ", steps.channels(), "-channel ",
         channels_first ? "NCHW" : "NHWC", " images; check --color and --layout, or give .npy samples");
  }
  for (const std::vector<float>* values : {&steps.mean, &steps.deviation}) {
    require(values->size() == 1 || static_cast<int64_t>(values->size()) == steps.channels(),
            "--mean and --std need one value, or one for each of the ", steps.channels(), " channels");
  }
  const Size size = input_size(steps, input);
  require(steps.short_side == 0 || steps.short_side >= std::min(size.width, size.height), "a short side of ",
          steps.short_side, " is smaller than the input it is cropped to");
}

Placement place_image(const Preprocessing& steps, const TensorType& input, int64_t width, int64_t height) {
  const Size size = input_size(steps, input);
  if (steps.fit == Fit::kStretch) return {0, 0, size.width, size.height};
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  const double across = ratio(size.width, width);
  const double down = ratio(size.height, height);
  const double factor = steps.fit == Fit::kCenterCrop
                            ? std::max({across, down, ratio(steps.short_side, std::min(width, height))})
                            : std::min(across, down);
  const auto scaled = [&](int64_t length) {
    return std::max<int64_t>(1, std::llrint(static_cast<double>(length) * factor));
  };
  if (steps.fit == Fit::kLetterbox) return {0, 0, scaled(width), scaled(height)};
  return {(size.width - scaled(width)) / 2, (size.height - scaled(height)) / 2, scaled(width), scaled(height)};
}

Tensor preprocess(const ImageView& image, const Preprocessing& steps, const TensorType& input) {
  check_image_input(steps, input);
  const Size size = input_size(steps, input);
  const int64_t channels = steps.channels();
  const int64_t stored = std::min(channels, image.channels);
  const std::vector<uint8_t> canvas =
      fit_image(image, place_image(steps, input, image.width, image.height), size, stored, steps.pad_value);

  const int64_t pixels = size.width * size.height;
  const bool planar = steps.layout == Layout::kNchw;
  std::vector<float> values(pixels * channels);
  for (int64_t c = 0; c < channels; ++c) {
    const float mean = steps.mean[c % steps.mean.size()];
    const float deviation = steps.deviation[c % steps.deviation.size()];
    std::array<float, 256> table;
    for (size_t level = 0; level < table.size(); ++level) table[level] = (static_cast<float>(level) - mean) / deviation;
    const uint8_t* in = canvas.data() + (stored == 1 ? 0 : steps.color == Color::kBgr ? 2 - c : c);
    float* out = values.data() + (planar ? c * pixels : c);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) out[planar ? pixel : pixel * channels] = table[in[pixel * stored]];
  }
  // A model with a fixed batch gets the picture in every place of it.
  const auto fill = [&](uint8_t* out) {
    for (int64_t first = 0; first < input.elements(); first += pixels * channels) {
      cast_elements(DType::kFloat32, values.data(), input.dtype, out + first * size_of(input.dtype), pixels * channels);
    }
  };
  return {input.decoded(), Bytes::create(input.decoded().bytes(), fill)};
}

}  // namespace omf
