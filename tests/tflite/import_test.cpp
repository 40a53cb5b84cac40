// Most operators are compared with LiteRT itself, in tests/export. These are the cases that need more than one model.

#include <flatbuffers/flexbuffers.h>

#include <cmath>

#include "calibration/samples/npz.h"
#include "format/container.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"
#include "tflite/model_builder.h"

namespace omf::test {
namespace {

using tfl::Builtin;

std::vector<Tensor> results_of(const std::string& file, const std::vector<Tensor>& inputs,
                               const ImportOptions& options = {}) {
  const Executable executable(tflite_program(file, options));
  return Session(executable).infer(inputs);
}

/// A padded convolution in 8 bits, from [1, 3, 3, 2] to [1, 2, 2, 2], with the levels that TFLite's specification
/// gives.
struct IntegerConvolution {
  static constexpr float kInputScale = 0.5F, kOutputScale = 64;
  DType dtype;
  int64_t lowest = dtype == DType::kInt8 ? -128 : 0;
  int64_t input_zero = lowest + 100, output_zero = lowest + 90;
  // The old uint8 kind has one scale and a zero point, and the int8 kind a scale for each channel.
  int64_t weight_zero = dtype == DType::kInt8 ? 0 : 160;
  std::vector<float> weight_scales = dtype == DType::kInt8 ? std::vector{0.5F, 0.25F} : std::vector{0.25F};
  Random random{3};
  Tensor input = levels({1, 3, 3, 2}), weights = levels({2, 3, 3, 2});
  Shape bias{700, -1500};

  Tensor levels(const Shape& shape) {
    Shape values(product(shape));
    for (int64_t& value : values) value = random.between(lowest + 1, lowest + 255);
    return Tensor::of_ints(shape, values, dtype);
  }

  std::string file() const {
    TfliteBuilder b;
    const auto type = dtype == DType::kInt8 ? tfl::ElementType::Int8 : tfl::ElementType::Uint8;
    const TensorSpec picture{.shape = {1, 3, 3, 2}, .type = type, .scales = {kInputScale}, .zero_point = input_zero};
    const auto margins = Tensor::of_ints({4, 2}, {0, 0, 1, 0, 0, 1, 0, 0}, DType::kInt32);
    const auto padded = b.op(Builtin::PAD, {b.input(picture), b.constant(margins)}, {picture});
    const TfliteBuilder::Ids operands{padded, b.constant(weights, weight_scales, weight_zero),
                                      b.constant(Tensor::of_ints({2}, bias, DType::kInt32))};
    const auto options = tfl::CreateConv(b.out, tfl::Padding::Valid, 1, 1).Union();
    const TensorSpec result{.type = type, .scales = {kOutputScale}, .zero_point = output_zero, .name = "y"};
    return b.finish({b.op(Builtin::CONV_2D, operands, {result}, tfl::Options::Conv, options)});
  }

  Tensor expected() const {
    const Lookup x(input), w(weights);
    return tabulate({1, 2, 2, 2}, [&](const Shape& at) {
      auto sum = static_cast<double>(bias[at[3]]);
      for (const Shape& tap : indices({3, 3, 2})) {
        const int64_t row = at[1] + tap[0] - 1, col = at[2] + tap[1];
        if (row < 0 || col > 2) continue;
        sum += (x({0, row, col, tap[2]}) - static_cast<double>(input_zero)) *
               (w({at[3], tap[0], tap[1], tap[2]}) - static_cast<double>(weight_zero));
      }
      const double steps = sum * kInputScale * weight_scales[at[3] % weight_scales.size()] / kOutputScale;
      return std::clamp(std::llrint(steps) + output_zero, 0LL + lowest, 255LL + lowest);
    });
  }
};

TEST_CASE("An 8-bit model keeps its ports, its levels and its integer kernels", "[tflite]") {
  const IntegerConvolution model{GENERATE(DType::kInt8, DType::kUint8)};
  const TempFolder folder;
  const std::string source = folder.write("model.tflite", model.file());
  const std::string sample = GENERATE(true, false) ? folder.write("x.npy", to_npy(model.input))
                                                   : folder.write("x.bin", model.input.bytes().view());
  succeed({"convert", source});
  succeed({"run", folder / "model.omf", "--data", sample, "--output-dir", folder / "out"});
  const StoredArray result = parse_npz(read_file(folder / "out/x.npz")).at("y");
  CHECK(result.kind == (model.dtype == DType::kInt8 ? 'i' : 'u'));
  CHECK(result.extract(0, {.shape = result.shape}).to_floats() == model.expected().to_floats());
  succeed({"compare", source, folder / "model.omf", "--data", sample, "--min-cosine=0.9999"});

  const Program program = open_container(folder / "model.omf", {}).programs.front();
  CHECK(program.type(program.inputs[0].tensor).dtype == model.dtype);
  CHECK((program.inputs[0].scale == model.kInputScale && program.inputs[0].zero_point == model.input_zero));
  CHECK((program.outputs[0].scale == model.kOutputScale && program.outputs[0].zero_point == model.output_zero));
  for (const Operation& operation : program.operations) {
    CAPTURE(operation.name);
    CHECK((!std::holds_alternative<Convert>(operation.op) && !std::holds_alternative<Pad>(operation.op)));
    CHECK(program.is_integer_layer(operation) == (as_layer(operation.op) != nullptr));
  }
}

TEST_CASE("An 8-bit model can be given float ports, or a head", "[tflite]") {
  const TempFolder folder;
  const std::string source = folder.write("model.tflite", IntegerConvolution{DType::kInt8}.file());
  const auto ports_with = [&](const Words& flags) {
    succeed(Words{"convert", source} + flags);
    const Program program = open_container(folder / "model.omf", {}).programs.front();
    return std::pair(program.type(program.inputs[0].tensor).dtype, program.type(program.outputs[0].tensor).dtype);
  };
  CHECK(ports_with({"--input-type=fp32", "--output-type=fp32"}) == std::pair(DType::kFloat32, DType::kFloat32));
  CHECK(ports_with({"--postprocess=argmax"}).first == DType::kInt8);
}

TEST_CASE("An export to TFLite comes back with the same levels", "[tflite]") {
  const IntegerConvolution model{DType::kInt8};
  const TempFolder folder;
  succeed({"convert", folder.write("model.tflite", model.file())});
  succeed({"export", folder / "model.omf", "--format=tflite", "-o", folder / "again.bin"});  // Known by its content.
  succeed({"convert", folder / "again.bin"});
  const Executable executable(open_container(folder / "again.omf", {}).programs.front());
  CHECK(Session(executable).infer({model.input}).front().to_floats() == model.expected().to_floats());
}

TEST_CASE("Signatures are chosen, and their names understood", "[tflite]") {
  TfliteBuilder b;
  b.end_subgraph({b.op(Builtin::NEG, {b.input({.shape = {1}, .name = "a:0"})}, {{.name = "negated"}})}, "negate");
  const auto squared = b.op(Builtin::SQUARE, {b.input({.shape = {1}, .name = "b:0"})}, {{.name = "squared"}});
  const std::string file = b.finish({b.op(Builtin::SQUARE, {squared})}, "fourth_power");
  const auto result = [&](const ImportOptions& options) {
    return results_of(file, {Tensor::of_floats({1}, {3})}, options).front().to_floats().front();
  };
  CHECK(result({}) == -3);
  CHECK(result({.outputs = {"fourth_power"}}) == 81);
  CHECK(result({.outputs = {"squared"}}) == 9);
  CHECK(result({.shapes = {{"b:0", {1}}}, .outputs = {"y"}}) == 81);
  CHECK(results_of(file, {}, {.fixed_inputs = {{"x", "5"}}}).front().to_floats().front() == -5);
  CHECK_CONTAINS(import_tflite_file(file).notices.at(0), "negate, fourth_power, this is 'negate'");
  CHECK_REFUSED(result({.outputs = {"negated", "squared"}}), "several signatures");
  CHECK_REFUSED(result({.outputs = {"fourth_powre"}}), "did you mean 'fourth_power'");
}

TEST_CASE("SSD's post-processing decodes, suppresses and counts", "[tflite]") {
  const bool per_class = GENERATE(false, true);
  flexbuffers::Builder options;
  options.Map([&] {
    options.Int("max_detections", 4);
    options.Int("max_classes_per_detection", 1);
    options.Int("num_classes", 2);
    options.Bool("use_regular_nms", per_class);
    options.Float("nms_score_threshold", 0.25F);
    options.Float("nms_iou_threshold", 0.5F);
    for (const char* key : {"y_scale", "x_scale", "h_scale", "w_scale"}) options.Float(key, 2);
  });
  options.Finish();
  TfliteBuilder b;
  // The first two anchors coincide. The third box moves down by one height.
  const Tensor anchors = Tensor::of_floats({3, 4}, {1, 1, 2, 2, 1, 1, 2, 2, 9, 9, 2, 4});
  const Tensor offsets = Tensor::of_floats({1, 3, 4}, {0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0});
  const Tensor scores = Tensor::of_floats({1, 3, 3}, {1, 0.5F, 0, 1, 0, 0.75F, 1, 0.25F, 0});
  const auto first = b.custom("TFLite_Detection_PostProcess",
                              {b.input({.shape = {1, 3, 4}}), b.input({.shape = {1, 3, 3}}), b.constant(anchors)}, 4,
                              options.GetBuffer());
  const std::vector<Tensor> found = results_of(b.finish({first, first + 1, first + 2, first + 3}), {offsets, scores});
  using Floats = std::vector<float>;
  CHECK_CLOSE(found[0],
              Tensor::of_floats({1, 4, 4}, per_class ? Floats{0, 0, 2, 2, 0, 0, 2, 2, 10, 7, 12, 11, 0, 0, 0, 0}
                                                     : Floats{0, 0, 2, 2, 10, 7, 12, 11, 0, 0, 0, 0, 0, 0, 0, 0}));
  CHECK(found[1].to_floats() == Floats{1, 0, 0, 0});
  CHECK(found[2].to_floats() == (per_class ? Floats{0.75F, 0.5F, 0.25F, 0} : Floats{0.75F, 0.25F, 0, 0}));
  CHECK(found[3].to_floats() == Floats{per_class ? 3.0F : 2.0F});
}

/// `front`, followed by a ZIP archive of one stored file.
std::string with_archive(std::string front, const std::string& name, const std::string& content) {
  uint32_t crc = ~0U;
  for (const char byte : content) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ (crc % 2 * 0xEDB88320U);
  }
  const auto number = [](uint64_t value, size_t bytes) {
    return std::string(reinterpret_cast<const char*>(&value), bytes);
  };
  const std::string entry = cat(number(10, 2), number(0, 8), number(~crc, 4), number(content.size(), 4),
                                number(content.size(), 4), number(name.size(), 2), number(0, 2));
  const std::string directory =
      cat("PK\1\2", number(10, 2), entry, number(0, 2), number(0, 8), number(front.size(), 4), name);
  front += cat("PK\3\4", entry, name, content);
  return cat(front, directory, "PK\5\6", number(0, 4), number(1, 2), number(1, 2), number(directory.size(), 4),
             number(front.size(), 4), number(0, 2));
}

/// The mean of each colour, with metadata that names a normalization and a file of labels.
std::string described_classifier() {
  flatbuffers::FlatBufferBuilder out;
  const std::vector<float> mean{1, 2, 3}, deviation{64};
  const auto normalization = tfl::CreateNormalizationDirect(out, &mean, &deviation);
  const std::vector steps{tfl::CreateStep(out, tfl::Processing::Normalization, normalization.Union())};
  const auto content = tfl::CreateContent(out, tfl::ContentKind::Picture, tfl::CreatePicture(out).Union());
  const std::vector inputs{tfl::CreatePortMetadataDirect(out, content, &steps)};
  const std::vector files{tfl::CreatePackedFileDirect(out, "labels.txt", tfl::FileRole::AxisLabels)};
  const std::vector outputs{tfl::CreatePortMetadataDirect(out, 0, nullptr, &files)};
  const std::vector subgraphs{tfl::CreateSubgraphMetadataDirect(out, &inputs, &outputs)};
  out.Finish(tfl::CreateMetadataDirect(out, &subgraphs), "M001");

  TfliteBuilder b;
  b.attach("TFLITE_METADATA", {reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()});
  const auto axes = Tensor::of_ints({2}, {1, 2}, DType::kInt32);
  return b.finish({b.op(Builtin::MEAN, {b.input({.shape = {1, 3, 4, 3}}), b.constant(axes)})});
}

TEST_CASE("Labels and normalization come from the metadata, unless flags give them", "[tflite]") {
  const TempFolder folder;
  const auto converted = [&](const std::string& labels, const Words& flags = {}) {
    succeed(Words{"convert", folder.write("model.tflite", with_archive(described_classifier(), "labels.txt", labels))} +
            flags);
    return open_container(folder / "model.omf", {});
  };
  const Model own = converted("red\r\ngreen\nblue\n\n");
  CHECK(own.class_names == Words{"red", "green", "blue"});
  CHECK(own.preprocessing.value().mean == std::vector<float>{1, 2, 3});
  CHECK(own.preprocessing.value().deviation == std::vector<float>{64});
  CHECK(own.preprocessing.value().layout == Layout::kNhwc);

  const Model flagged = converted("red\ngreen\nblue",
                                  {"--std=2", "--layout=nhwc", "--class-names", folder.write("names.txt", "a\nb\nc")});
  CHECK(flagged.class_names == Words{"a", "b", "c"});
  CHECK(flagged.preprocessing.value().mean == std::vector<float>{0});

  CHECK(converted("too\nmany\nnames\nfor\nit").class_names.empty());
  CHECK_CONTAINS(import_tflite_file(described_classifier()).notices.at(0), "labels.txt: its archive is missing");
}

TEST_CASE("All that cannot be converted is named at once, with the reason", "[tflite]") {
  TfliteBuilder b;
  const auto kept = b.op(Builtin::NEG, {b.input({.shape = {2}})}, {{.name = "kept"}});
  const auto flex = b.custom("FlexErf", {b.custom("edgetpu-custom-op", {kept})});
  const std::string file = b.finish({b.op(Builtin::UNIQUE, {b.op(Builtin::ABS, {b.custom("IF", {flex})})})});
  const std::string message = error_of([&] { import_tflite_file(file); });
  for (const char* part :
       {"4 nodes", "compiled for the Edge TPU", "FlexErf: it is a Flex operator", "UNIQUE", "IF: it is a custom"}) {
    CHECK_CONTAINS(message, part);
  }
  CHECK(import_tflite_file(file, {.outputs = {"kept"}}).graph.nodes.size() == 1);
}

}  // namespace
}  // namespace omf::test
