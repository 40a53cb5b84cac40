#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "nnrt/stand_in.h"

namespace stand_in {
namespace {

using Values = std::vector<double>;

size_t count_of(const Dims& dims) { return std::accumulate(dims.begin(), dims.end(), size_t{1}, std::multiplies<>()); }

template <class T>
T element(const std::string& data, size_t index) {
  T value;
  std::memcpy(&value, &data.at(index * sizeof(T)), sizeof(T));
  return value;
}

/// Values that are read by index, with broadcasting.
struct Array {
  Dims dims;
  Values values;

  double operator()(const Dims& index) const {
    size_t at = 0;
    for (size_t axis = 0; axis < dims.size(); ++axis)
      at = at * dims[axis] + (dims[axis] == 1 ? 0 : index.at(index.size() - dims.size() + axis));
    return values.at(at);
  }
  Dims ints() const { return {values.begin(), values.end()}; }
};

Array tabulate(const Dims& dims, const std::function<double(const Dims&)>& value) {
  Array array{dims, Values(count_of(dims))};
  Dims index(dims.size());
  for (double& entry : array.values) {
    entry = value(index);
    for (size_t axis = dims.size(); axis-- > 0 && ++index[axis] == dims[axis];) index[axis] = 0;
  }
  return array;
}

double total(const Array& array) { return std::accumulate(array.values.begin(), array.values.end(), 0.0); }

class Evaluation {
 public:
  Evaluation(const Node& node, const std::vector<Tensor>& tensors)
      : node_(node), tensors_(tensors), out_(tensors[node.outputs.at(0)].dims) {
    for (const uint32_t index : node.inputs) in_.push_back({tensors[index].dims, tensors[index].values()});
  }

  Array run() {
    Array result = dispatch();
    rule(read_ == node_.attributes.size(), "an attribute belongs to its operator");
    return result;
  }

 private:
  Values attribute(int tag, int type, Values fallback = {}) {
    for (const uint32_t index : node_.attributes) {
      if (tensors_[index].tag != tag) continue;
      rule(tensors_[index].type == type, "attribute " + std::to_string(tag) + " has its documented type");
      ++read_;
      return tensors_[index].values();
    }
    rule(!fallback.empty(), "attribute " + std::to_string(tag) + " is given");
    return fallback;
  }
  Dims ints(int tag) { return Array{{}, attribute(tag, kInt64)}.ints(); }

  Array activated(Array x, int tag) {
    const double code = attribute(tag, kInt8, {0})[0];
    for (double& value : x.values) value = code == 0 ? value : std::clamp(value, 0.0, code == 1 ? INFINITY : 6.0);
    return x;
  }

  Array map(const std::function<double(double)>& function) const {
    return tabulate(in_.at(0).dims, [&](const Dims& at) { return function(in_[0](at)); });
  }
  Array combine(const std::function<double(double, double)>& function) const {
    rule(in_.size() == 2, "two inputs");
    return tabulate(out_, [&](const Dims& at) { return function(in_[0](at), in_[1](at)); });
  }

  double bias(int64_t channel) const {
    rule(in_.size() == 3, "a layer has three inputs");
    const Tensor& x = tensors_[node_.inputs[0]];
    const Tensor& weights = tensors_[node_.inputs[1]];
    const bool quantized = !tensors_[node_.outputs[0]].scales.empty();
    rule(tensors_[node_.inputs[2]].type == (quantized ? kInt32 : kFloat32) && x.type == weights.type,
         "a layer's types agree");
    return in_[2]({channel}) * (quantized ? x.scales.at(0) * weights.scales.at(channel % weights.scales.size()) : 1);
  }

  Array convolve(int stride_tag, int64_t groups) {
    const Dims stride = ints(stride_tag);
    const Dims pad = ints(stride_tag + 1);
    const Dims dilation = ints(stride_tag + 2);
    const Dims& x = in_.at(0).dims;
    const Dims& w = in_.at(1).dims;
    const auto extent = [&](size_t axis) {
      const int64_t span = (w[axis + 1] - 1) * dilation.at(axis) + 1;
      return (x[axis + 1] + pad.at(2 * axis) + pad.at(2 * axis + 1) - span) / stride.at(axis) + 1;
    };
    rule(x.at(3) == w.at(3) * groups, "weights are [O, kH, kW, I / group]");
    Values biases;
    for (int64_t channel = 0; channel < w[0]; ++channel) biases.push_back(bias(channel));
    return tabulate({x[0], extent(0), extent(1), w[0]}, [&](const Dims& at) {
      double sum = biases[at[3]];
      for (int64_t tap = 0; tap < w[1] * w[2]; ++tap) {
        const int64_t row = at[1] * stride[0] + tap / w[2] * dilation[0] - pad[0];
        const int64_t col = at[2] * stride[1] + tap % w[2] * dilation[1] - pad[2];
        if (row < 0 || row >= x[1] || col < 0 || col >= x[2]) continue;
        const double* inputs =
            &in_[0].values[((at[0] * x[1] + row) * x[2] + col) * x[3] + at[3] / (w[0] / groups) * w[3]];
        sum = std::inner_product(inputs, inputs + w[3], &in_[1].values[(at[3] * w[1] * w[2] + tap) * w[3]], sum);
      }
      return sum;
    });
  }

  Array pool(int kernel_tag, bool largest) {
    const Dims kernel = ints(kernel_tag);
    const Dims stride = ints(kernel_tag + 1);
    const Dims pad = ints(kernel_tag + 3);
    const Dims& x = in_.at(0).dims;
    const auto extent = [&](size_t axis) {
      return (x[axis + 1] + pad.at(2 * axis) + pad.at(2 * axis + 1) - kernel[axis]) / stride[axis] + 1;
    };
    return tabulate({x[0], extent(0), extent(1), x[3]}, [&](const Dims& at) {
      const Array window = tabulate(kernel, [&](const Dims& tap) {
        const auto nearest = [&](size_t axis) {
          return std::clamp<int64_t>(at[axis + 1] * stride[axis] + tap[axis] - pad[2 * axis], 0, x[axis + 1] - 1);
        };
        return in_[0]({at[0], nearest(0), nearest(1), at[3]});
      });
      return largest ? *std::max_element(window.values.begin(), window.values.end())
                     : total(window) / static_cast<double>(window.values.size());
    });
  }

  Array resize() {
    const Dims& x = in_.at(0).dims;
    const Dims size{x[0], ints(61)[0], ints(62)[0], x.at(3)};
    const double mode = attribute(64, kInt8)[0];
    const auto source = [&](size_t axis, int64_t output) {
      const auto at = static_cast<double>(output);
      const auto from = static_cast<double>(x[axis]);
      const auto to = static_cast<double>(size[axis]);
      if (mode == 1) return to == 1 ? 0 : at * (from - 1) / (to - 1);
      return std::clamp(mode == 0 ? at * from / to : (at + 0.5) * from / to - 0.5, 0.0, from - 1);
    };
    return tabulate(size, [&](const Dims& at) {
      const double row = source(1, at[1]);
      const double col = source(2, at[2]);
      const auto along_row = [&](double y) {
        const auto pixel = [&](double c) { return in_[0]({at[0], std::lround(y), std::lround(c), at[3]}); };
        return pixel(std::floor(col)) + (col - std::floor(col)) * (pixel(std::ceil(col)) - pixel(std::floor(col)));
      };
      const double above = along_row(std::floor(row));
      return above + (row - std::floor(row)) * (along_row(std::ceil(row)) - above);
    });
  }

  /// The elements that differ from `at` only along `axes`.
  Array along(const Dims& axes, Dims at) const {
    Dims lengths;
    for (const int64_t axis : axes) lengths.push_back(in_[0].dims.at(axis));
    return tabulate(lengths, [&](const Dims& inner) {
      auto position = inner.begin();
      for (const int64_t axis : axes) at[axis] = *position++;
      return in_[0](at);
    });
  }

  Array dispatch() {
    const auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
    const auto ramp = [](double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; };
    switch (node_.type) {
      case 8:
        return activated(convolve(11, ints(16)[0]), 15);
      case 10:
        return activated(convolve(24, in_.at(0).dims.at(3)), 28);
      case 2:
        return pool(2, false);
      case 43:
        return resize();
      case 21:
        return pool(36, true);
      case 1:
        return activated(combine(std::plus<>()), 1);
      case 22:
        return activated(combine(std::multiplies<>()), 41);
      case 38:
        return activated(combine(std::minus<>()), 59);
      case 11:
        return activated(combine(std::divides<>()), 29);
      case 20:
        return combine([](double a, double b) { return std::max(a, b); });
      case 97:
        return combine([](double a, double b) { return std::min(a, b); });
      case 46:
        rule(in_.at(1).dims == Dims{in_[0].dims.back()}, "the slopes are a list, one per channel");
        return combine([](double x, double slope) { return x < 0 ? x * slope : x; });
      case 47:
        return map([](double x) { return std::max(x, 0.0); });
      case 48:
        return map([](double x) { return std::clamp(x, 0.0, 6.0); });
      case 76:
        return map([low = attribute(104, kFloat32)[0], high = attribute(103, kFloat32)[0]](double x) {
          return std::min(std::max(x, low), high);
        });
      case 74:
        return map([slope = attribute(92, kFloat32)[0]](double x) { return x < 0 ? x * slope : x; });
      case 28:
        return map(logistic);
      case 105:
        return map([=](double x) { return x * logistic(x); });
      case 107:
        return map(ramp);
      case 17:
        return map([=](double x) { return x * ramp(x); });
      case 39:
        return map([](double x) { return std::tanh(x); });
      case 56:
        return map([rough = attribute(113, kBool)[0] != 0](double x) {
          return x / 2 *
                 (1 + (rough ? std::tanh(std::sqrt(M_2_PI) * (x + 0.044715 * x * x * x)) : std::erf(x / M_SQRT2)));
        });
      case 59:
        return map([](double x) { return std::erf(x); });
      case 60:
        return map([](double x) { return std::exp(x); });
      case 33:
        return map([](double x) { return std::sqrt(x); });
      case 85:
        return map([](double x) { return 1 / x; });
      case 84:
        return map(std::negate<>());
      case 58:
        return map([](double x) { return std::fabs(x); });
      case 45:
        return {in_.at(1).ints(), in_[0].values};
      default:
        return by_index();
    }
  }

  Array by_index() {
    const Array& x = in_.at(0);
    switch (node_.type) {
      case 15: {
        const bool has_bias = attribute(111, kBool, {0})[0] != 0;
        return activated(tabulate({x.dims[0], in_.at(1).dims[0]},
                                  [&](const Dims& at) {
                                    return (has_bias ? bias(at[1]) : 0) +
                                           total(tabulate({x.dims.at(1)}, [&](const Dims& k) {
                                             return x({at[0], k[0]}) * in_[1]({at[1], k[0]});
                                           }));
                                  }),
                         32);
      }
      case 19:
        return tabulate(out_, [&](const Dims& at) {
          return total(tabulate({x.dims.back()}, [&](const Dims& k) {
            Dims left = at;
            Dims right = at;
            left.back() = right[at.size() - 2] = k[0];
            return x(left) * in_.at(1)(right);
          }));
        });
      case 7:
        return tabulate(out_, [&, axis = ints(10)[0]](Dims at) {
          size_t part = 0;
          while (at[axis] >= in_.at(part).dims[axis]) at[axis] -= in_[part++].dims[axis];
          return in_[part](at);
        });
      case 41:
        return tabulate(out_, [&, order = in_.at(1).ints()](const Dims& at) {
          Dims source(at.size());
          for (size_t axis = 0; axis < at.size(); ++axis) source.at(order.at(axis)) = at[axis];
          return x(source);
        });
      case 16:
        rule(in_.size() == 3 && in_[2].dims == Dims{1}, "the axis is a third input, with one element");
        return tabulate(out_, [&, indices = in_[1].ints(), axis = in_[2].ints()[0]](Dims at) {
          at.at(axis) = indices.at(at[axis]);
          if (at[axis] < 0 || at[axis] >= x.dims[axis]) rule(false, "an index is from 0 to the length of its axis");
          return x(at);
        });
      case 29:
        return tabulate(in_.at(2).ints(), [&, axes = ints(127), begin = in_[1].ints()](Dims at) {
          for (size_t index = 0; index < axes.size(); ++index) at.at(axes[index]) += begin[index];
          return x(at);
        });
      case 24:
        rule(in_.size() == 2 && in_[1].dims == Dims{static_cast<int64_t>(x.dims.size()), 2}, "paddings are [rank, 2]");
        return tabulate(out_, [&, value = attribute(43, kFloat32)[0], pads = in_[1].ints()](Dims at) {
          for (size_t axis = 0; axis < at.size(); ++axis) {
            if ((at[axis] -= pads[2 * axis]) < 0 || at[axis] >= x.dims[axis]) return value;
          }
          return x(at);
        });
      case 42:
        rule(attribute(60, kBool)[0] != 0, "the stand-in keeps reduced axes");
        return tabulate(out_, [&](const Dims& at) {
          const Array part = along(in_.at(1).ints(), at);
          return total(part) / static_cast<double>(part.values.size());
        });
      default:
        rule(node_.type == 30, "operator " + std::to_string(node_.type) + " exists");
        return tabulate(x.dims, [&, axis = ints(46)](const Dims& at) {
          double sum = 0;
          for (const double other : along(axis, at).values) sum += std::exp(other - x(at));
          return 1 / sum;
        });
    }
  }

  const Node& node_;
  const std::vector<Tensor>& tensors_;
  Dims out_;
  std::vector<Array> in_;
  size_t read_ = 0;
};

}  // namespace

size_t Tensor::count() const { return count_of(dims); }

Values Tensor::values() const {
  rule(data.size() == bytes(), "a tensor is written before it is read");
  Values found(count());
  for (size_t at = 0; at < found.size(); ++at) {
    found[at] = type == kFloat32 ? double{element<float>(data, at)}
                : type == kInt64 ? static_cast<double>(element<int64_t>(data, at))
                : type == kInt32 ? element<int32_t>(data, at)
                                 : element<int8_t>(data, at);
    const size_t channel = at * scales.size() / found.size();
    if (!scales.empty()) found[at] = (found[at] - zeros[channel]) * scales[channel];
  }
  return found;
}

void Tensor::assign(const Values& values) {
  data.clear();
  for (const double value : values) {
    const auto single = static_cast<float>(value);
    if (scales.empty()) data.append(reinterpret_cast<const char*>(&single), sizeof(single));
    if (!scales.empty())
      data +=
          static_cast<char>(static_cast<int8_t>(std::clamp(std::round(value / scales[0] + zeros[0]), -128.0, 127.0)));
  }
}

void compute(const Node& node, std::vector<Tensor>& tensors) {
  const Array result = Evaluation(node, tensors).run();
  rule(result.dims == tensors[node.outputs[0]].dims,
       "operator " + std::to_string(node.type) + " gives the declared shape");
  tensors[node.outputs[0]].assign(result.values);
}

}  // namespace stand_in
