#include "helpers/catch.h"
#include "helpers/tensors.h"
#include "optimizer/lower.h"
#include "runtime-lite/session.h"
#include "tflite/model_builder.h"

namespace omf::test {
namespace {

/// x times a matrix of [2, 3], whose buffer has `weights` elements.
std::string dense_layer(int64_t weights = 6, TfliteBuilder::Id bias = kAbsent) {
  TfliteBuilder b;
  const Tensor data = Random(1).floats({weights});
  const TfliteBuilder::Ids operands{b.input({.shape = {1, 3}}), b.tensor({.shape = {2, 3}}, data.bytes().view()), bias};
  return b.finish({b.op(tfl::Builtin::FULLY_CONNECTED, operands)}, "serving_default");
}

TEST_CASE("A damaged TFLite file is refused", "[tflite]") {
  const std::string file = dense_layer();
  for (size_t length = 0; length + 8 < file.size(); length += 7) {
    CHECK_REFUSED(import_tflite_file(file.substr(0, length)), "damaged or cut short");
  }
  CHECK_REFUSED(import_tflite_file(dense_layer(5)), "less data than its shape needs");
  CHECK_REFUSED(import_tflite_file(dense_layer(0)), "used but never defined");
  CHECK_REFUSED(import_tflite_file(dense_layer(6, 9)), "it has no tensor 9");
}

TEST_CASE("A changed byte in a TFLite file gives a model or a refusal", "[tflite]") {
  const std::string file = dense_layer();
  int refused = 0;
  for (size_t at = 0; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] = static_cast<char>(changed[at] ^ (at % 2 == 0 ? 1 : 0x80));
    refused += error_of([&] { import_tflite_file(changed); }) == "no error" ? 0 : 1;
  }
  CHECK(refused > 0);
}

TEST_CASE("Subgraphs that never end are refused", "[tflite]") {
  const int32_t body = GENERATE(0, 2);  // The loop itself, or one that only turns the sign.
  TfliteBuilder b;
  const auto options = tfl::CreateWhile(b.out, 1, body).Union();
  b.end_subgraph({b.op(tfl::Builtin::WHILE, {b.input({.shape = {1}})}, {{}}, tfl::Options::While, options)});
  b.input({.shape = {1}});
  b.end_subgraph({b.tensor({.type = tfl::ElementType::Bool}, "\1")});
  const std::string file = b.finish({b.op(tfl::Builtin::NEG, {b.input({.shape = {1}})})});
  const auto import_and_run = [&] {
    const Executable executable(lower(import_tflite_file(file).graph).program);
    Session(executable).infer({Tensor::of_floats({1}, {0})});
  };
  CHECK_REFUSED(import_and_run(), body == 0 ? "nest deeper than the limit" : "has not ended after 4096 trips");
}

}  // namespace
}  // namespace omf::test
