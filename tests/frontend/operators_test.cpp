// Operators that are lowered into several of the core's. The expected values are worked out from their definitions.

#include <cmath>

#include "helpers/catch.h"
#include "helpers/onnx_text.h"

namespace omf::test {
namespace {

/// A model of one float input `x` and one float output `y`.
std::string x_to_y(const std::string& shape, const std::string& constants, const std::string& nodes) {
  return cat("(float[", shape, "] x) => (float[] y) ", constants.empty() ? "" : cat("<", constants, ">"), " { ", nodes,
             " }");
}

TEST_CASE("Activations and normalizations", "[import]") {
  CHECK(failed_example({
            {x_to_y("2", "", "y = Atan(x)"), {{1, 0}}, {{0.78539816F, 0}}},
            {x_to_y("2", "", "y = Softsign(x)"), {{3, -1}}, {{0.75, -0.5}}},
            {x_to_y("2", "", "y = Celu<alpha = 2.0>(x)"), {{3, -2}}, {{3, 2 * std::expm1(-1.0F)}}},
            {x_to_y("1", "", "y = Swish<alpha = 2.0>(x)"), {{1}}, {{1 / (1 + std::exp(-2.0F))}}},
            {x_to_y("3", "", "y = Shrink<lambd = 1.0, bias = 0.5>(x)"), {{-2, 1, 2}}, {{-1.5, 0, 1.5}}},
            {x_to_y("2", "", "y = ThresholdedRelu(x)"), {{1, 1.5}}, {{0, 1.5}}},
            {x_to_y("2", "float[2] g = {5, 10}", "y = RMSNormalization<epsilon = 0.0>(x, g)"), {{1, 7}}, {{1, 14}}},
            {x_to_y("1,1,2", "float[1,2] a = {1, 4}",
                    "y = BatchNormalization<spatial = 0, epsilon = 0.0>(x, a, a, a, a)"),
             {{2, 5}},
             {{2, 6}},
             7},
            {x_to_y("1,1,2", "float[1] a = {4}", "y = BatchNormalization<spatial = 0, epsilon = 0.0>(x, a, a, a, a)"),
             {{2, 5}},
             {{0, 6}},
             7},
        }) == "");
}

TEST_CASE("Picking and placing elements", "[import]") {
  CHECK(failed_example({
            {x_to_y("2", "int64 d = {3}, float[2] v = {5, 7}", "y = OneHot<axis = 0>(x, d, v)"),
             {{0, -1}},
             {{7, 5, 5, 5, 5, 7}}},
            {x_to_y("3", "", "y = Hardmax(x)"), {{1, 4, 4}}, {{0, 1, 0}}},
            {x_to_y("3,2", "int64[2] n = {2, 3}", "y = ReverseSequence(x, n)"),
             {{1, 2, 3, 4, 5, 6}},
             {{3, 6, 1, 4, 5, 2}}},
            {x_to_y("1,3,1", "float[1,2,1] u = {8, 9}, int64[1] at = {2}",
                    R"(y = TensorScatter<mode = "circular">(x, u, at))"),
             {{1, 2, 3}},
             {{9, 2, 8}}},
            {x_to_y("4", "int64 a = {0}", "y = CumProd<exclusive = 1, reverse = 1>(x, a)"),
             {{2, 3, 4, 5}},
             {{60, 20, 5, 1}}},
            {x_to_y("1,5", "int64[2] s = {2, 2}", "y = CenterCropPad(x, s)"), {{1, 2, 3, 4, 5}}, {{2, 3, 0, 0}}},
        }) == "");
}

TEST_CASE("Pools and sampling", "[import]") {
  CHECK(
      failed_example({
          {x_to_y("1,1,3", "", "y = LpPool<kernel_shape = [2]>(x)"), {{3, -4, 0}}, {{5, 4}}},
          {x_to_y("1,1,2,1,2", "", "y = AveragePool<kernel_shape = [2, 1, 2], pads = [1, 0, 0, 0, 0, 0]>(x)"),
           {{1, 3, 5, 7}},
           {{2, 4}}},
          {x_to_y("1,2,3", "", R"(p, i = MaxPool<kernel_shape = [2], strides = [2]>(x)  s = Shape(x)
                                    y = MaxUnpool<kernel_shape = [2], strides = [2]>(p, i, s))"),
           {{1, 2, 9, 5, 4, 9}},
           {{0, 2, 0, 5, 0, 0}}},
          {x_to_y("1,2,2", "int64[1] s = {3}, int64[1] k = {2}", "y = Col2Im(x, s, k)"),
           {{1, 2, 10, 20}},
           {{1, 12, 20}}},
          // The second picture is the plane 4 + 2y + x, and the box is centred on (0.25, 0.5).
          {x_to_y("2,1,2,2", "float[1,4] r = {0.5, 0.5, 1, 1.5}, int64[1] i = {1}",
                  "y = RoiAlign<sampling_ratio = 2>(x, r, i)"),
           {{0, 1, 2, 3, 4, 5, 6, 7}},
           {{5.25}}},
          {x_to_y("1,1,1,2", "float[1,1,1,1] w = {2}, float[1,2,1,2] o = {0, 0.5, 0.25, 0}", "y = DeformConv(x, w, o)"),
           {{4, 8}},
           {{10, 8}}},
          {x_to_y("1,2,3", "int64[4] s = {1, 1, 1, 2}", "y = AffineGrid(x, s)"), {{2, 0, 1, 4, 1, 0}}, {{0, -2, 2, 2}}},
      }) == "");
}

TEST_CASE("Windows, spectra and mel bands", "[import]") {
  CHECK(failed_example({
            {x_to_y("1,4,1", "", "y = DFT<onesided = 1>(x)"), {{1, 2, 3, 4}}, {{10, 0, -2, 2, -2, 0}}},
            {x_to_y("1,3,2", "", "y = DFT<onesided = 1, inverse = 1>(x)"), {{10, 0, -2, 2, -2, 0}}, {{1, 2, 3, 4}}},
            // The window is [0, 1].
            {x_to_y("1,4,1", "int64 two = {2}", "w = HannWindow(two)  y = STFT(x, two, w)"),
             {{1, 2, 3, 4}},
             {{2, 0, -2, 0, 4, 0, -4, 0}}},
            {x_to_y("1", "int64 n = {3}", "w = HammingWindow<periodic = 0>(n)  y = Mul(x, w)"), {{46}}, {{4, 46, 4}}},
            {x_to_y("1", "int64 n = {4}", "w = BlackmanWindow(n)  y = Mul(x, w)"), {{1}}, {{0, 0.34F, 1, 0.34F}}},
            // The corners are at 0, 700 and 2100 Hz, which are the bins 0, 1 and 3.
            {x_to_y("1", "int64 one = {1}, int64 n = {14}, int64 rate = {9800}, float low = {0}, float high = {4900}",
                    "w = MelWeightMatrix(one, n, rate, low, high)  y = Mul(x, w)"),
             {{2}},
             {{0, 2, 1, 0, 0, 0, 0, 0}}},
        }) == "");
}

TEST_CASE("Cells that the kernel lacks are unrolled", "[import]") {
  CHECK(
      failed_example({
          {x_to_y("3,1,1", "float[1,1,1] w = {1}, float[1,1,1] r = {2}",
                  R"(y = RNN<hidden_size = 1, direction = "reverse", activations = ["Relu"]>(x, w, r))"),
           {{1, -9, 3}},
           {{1, 0, 3}}},
          // Every gate is 0.25 x, and the candidate x. The cell becomes 1, and then 0.25 * 1 + 0.25 * 1.
          {x_to_y("2,1,1", "float[1,4,1] w = {1, 1, 1, 1}, float[1,4,1] r = {0, 0, 0, 0}",
                  R"(y = LSTM<hidden_size = 1, activations = ["HardSigmoid", "Relu", "Relu"], activation_alpha = [0.25],
                                activation_beta = [0.0]>(x, w, r))"),
           {{2, 1}},
           {{0.5, 0.125}}},
      }) == "");
}

TEST_CASE("Attention and rotary embeddings", "[import]") {
  // With queries of zero, each token gets the mean of the values that it may see.
  const std::string picks_values = "float[1,3] w = {0, 0, 1}, float[3] b = {0, 0, 0}, int32[1] m = {2}";
  CHECK(
      failed_example({
          {x_to_y("1,1,3,1", "float[1,2,3,1] q = {0, 0, 0, 0, 0, 0}", "y = Attention<is_causal = 1>(q, x, x)"),
           {{2, 4, 9}},
           {{2, 3, 5, 2, 3, 5}}},
          {x_to_y("1,1,2,1", "float[1,1,1,1] q = {2}", "y = Attention<scale = 0.5>(q, x, x)"),
           {{0, 1}},
           {{1 / (1 + std::exp(-1.0F))}}},
          {x_to_y("1,3,1", picks_values, "y = com.microsoft.Attention<num_heads = 1>(x, w, b, m)"),
           {{2, 4, 9}},
           {{3, 3, 3}}},
          {x_to_y("1,3,1", "float[1,1,1] q = {0}, int32[1,3] m = {1, 0, 1}",
                  "y = com.microsoft.MultiHeadAttention<num_heads = 1>(q, x, x, , m)"),
           {{2, 4, 9}},
           {{5.5}}},
          {x_to_y("1,1,1",
                  "float[1,1,2] q = {0, 0}, float[1,1,3,1] p = {2, 100, 100}, int32[1] last = {1}, int32 total = {2}",
                  "y = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(q, x, x, p, p, last, total)"),
           {{4}},
           {{3, 3}}},
          // The first pair turns by a right angle.
          {x_to_y("1,1,1,4", "float[1,1,2] c = {0, 1}, float[1,1,2] s = {1, 0}", "y = RotaryEmbedding(x, c, s)"),
           {{1, 2, 3, 4}},
           {{-3, 2, 1, 4}}},
          {x_to_y("1,1,4", "float[2,2] c = {1, 1, 0, 1}, float[2,2] s = {0, 0, 1, 0}, int64[1] at = {1}",
                  "y = com.microsoft.RotaryEmbedding<interleaved = 1>(x, at, c, s)"),
           {{1, 2, 3, 4}},
           {{-2, 1, 3, 4}}},
      }) == "");
}

TEST_CASE("What ONNX Runtime fused is taken apart", "[import]") {
  CHECK(failed_example({
            {x_to_y("1,1,3", "float[1,1,1] w = {2}, float[1] b = {1}",
                    R"(y = com.microsoft.FusedConv<activation = "Clip", activation_params = [0.0, 6.0]>(x, w, b, x))"),
             {{-1, 1, 2}},
             {{0, 4, 6}}},
            {x_to_y("1,2", "", "y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(x, x)"), {{3, 4}}, {{12.5}}},
            {x_to_y("1", "float[1] b = {3}", "y = com.microsoft.BiasGelu(x, b)"), {{-2}}, {{0.8413447F}}},
            {x_to_y("1,1,2", "float[2] g = {2, 5}", "y = com.microsoft.SkipLayerNormalization(x, x, g, g)"),
             {{1, 3}},
             {{0, 10}}},
            {x_to_y("2", "int32[1,1] i = {1}, float[2,2] t = {0, 1, 9, 0}",
                    "y = com.microsoft.EmbedLayerNormalization(i, , t, t, , x, x)"),
             {{2, 5}},
             {{4, 0}}},
        }) == "");
}

}  // namespace
}  // namespace omf::test
