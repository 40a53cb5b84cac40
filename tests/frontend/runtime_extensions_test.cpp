// Operators of ONNX Runtime's own domain. The expected values are worked out from their definitions.

#include "helpers/catch.h"
#include "helpers/onnx_text.h"

namespace omf::test {
namespace {

TEST_CASE("Operators with their channels last", "[import]") {
  CHECK(
      failed_example({
          // Two pixels of two channels, under a kernel of the same size.
          {"(float[1,1,2,2] x) => (float[] y) <float[1,1,2,2] w = {1, 10, 100, 1000}> { y = com.microsoft.NhwcConv(x, "
           "w) }",
           {{1, 2, 3, 4}},
           {{4321}}},
          {R"((uint8[1,1,2,2] x) => (uint8[] y) <float s = {1}, uint8 z = {0}, int8[1,2,1,1] w = {1, 10}, int8 wz = {0}> {
                c = com.microsoft.QLinearConv<channels_last = 1>(x, s, z, w, s, wz, s, z)
                y = com.microsoft.NhwcMaxPool<kernel_shape = [1, 2]>(c) })",
           {{1, 2, 3, 4}},
           {{43}}},
          // The sums are [1, 5] in one channel and [30, 10] in the other.
          {R"((float[1,1,2,2] x, float[1,2] k) => (float[] y) <float[2] g = {1, 2}, float[2] b = {0, 5}> {
                y = com.microsoft.SkipGroupNorm<groups = 2, activation = 0, epsilon = 0.0>(x, g, b, k) })",
           {{0, 20, 4, 0}, {1, 10}},
           {{-1, 7, 1, 3}}},
      }) == "");
}

TEST_CASE("Tables and weights of 4 bits", "[import]") {
  CHECK(failed_example({
            // The second row has the levels 1, 2, 15 and 0, of which 8 stands for zero.
            {R"((int64[1] i) => (float[] y) <uint8[2,2] w = {0, 0, 33, 15}, float[2,2] s = {9, 9, 1, 0.5}> {
                y = com.microsoft.GatherBlockQuantized<block_size = 2>(w, i, s) })",
             {{1}},
             {{-7, -6, 3.5, -4}}},
            // The NF4 codes 15 and 0 stand for 1 and -1.
            {R"((float[1,2] x) => (float[] y) <uint8[1] w = {240}, float[1] s = {3}> {
                y = com.microsoft.MatMulBnb4<K = 2, N = 1, block_size = 16, quant_type = 1>(x, w, s) })",
             {{10, 1}},
             {{27}}},
        }) == "");
}

TEST_CASE("Attention with packed inputs, and within a window", "[import]") {
  // With queries of zero, a token gets the mean of the values that it can see.
  CHECK(failed_example({
            {"(float[1,2,1,3,1] x) => (float[] y) { y = com.microsoft.MultiHeadAttention<num_heads = 1>(x) }",
             {{0, 7, 2, 0, 9, 6}},
             {{4, 4}}},
            {R"((float[1,3,1] q, float[1,3,1] v) => (float[] y) <int32[1] last = {2}, int32 total = {3}> {
                y = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, local_window_size = 2>(
                  q, v, v, , , last, total) })",
             {{0, 0, 0}, {2, 4, 10}},
             {{2, 3, 7}}},
        }) == "");
}

}  // namespace
}  // namespace omf::test
