#include "format/half.h"
#include "helpers/catch.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

TEST_CASE("A program that would leave its memory is invalid", "[container]") {
  Random random(1);
  Program program = single_op_program(Binary{}, {random.floats({2, 40}), random.floats({40})});
  const auto refuses = [&](const char* reason) { CHECK_REFUSED(program.validate(), reason); };
  SECTION("past the arena") {
    program.arena_bytes -= 128;
    refuses("outside the arena");
  }
  SECTION("over a live tensor") {
    program.tensors[2].arena_offset = 64;
    refuses("overlap");
  }
  SECTION("by a false shape") {
    program.tensors[2].type.shape = {1, 40};
    refuses("expected float32[2,40]");
  }
  SECTION("by a false index") {
    program.operations[0].inputs[1] = GENERATE(2, 3, -2);
    refuses("read before it is written");
  }
  SECTION("by a false partition") {
    program.partitions[0].count = 2;
    refuses("do not cover");
  }
}

TEST_CASE("Attributes of version 1 may be missing, but unknown ones are never ignored", "[container]") {
  FlatOp flat = flatten(Softmax{2, true});
  CHECK(std::get<Softmax>(unflatten(flat)).logarithm);
  flat.ints.pop_back();
  CHECK(std::get<Softmax>(unflatten(flat)).axis == 2);
  CHECK_FALSE(std::get<Softmax>(unflatten(flat)).logarithm);
  flat.floats.push_back(1);
  CHECK_REFUSED(unflatten(flat), "unknown attribute");
  CHECK_REFUSED(unflatten({9999}), "update omforge");
}

TEST_CASE("An encoding that no kernel reads is refused, and never taken for another", "[container]") {
  TensorType type{DType::kFloat32, {4, 6}, Encoding::int8({1, 2, 3, 4})};
  CHECK(type.bytes() == 24);
  SECTION("bits") {
    type.encoding.bits = 4;
    CHECK(type.bytes() == 12);
    CHECK_REFUSED(type.validate(), "at 4 bits");
    CHECK_THROWS_AS(type.stored_dtype(), InternalError);
  }
  SECTION("axis") {
    type.encoding.axis = 1;
    CHECK_REFUSED(type.validate(), "one per output channel");
  }
  SECTION("group") {
    type.encoding.group = 3;
    CHECK_REFUSED(type.validate(), "one per output channel");
  }
}

TEST_CASE("Binary16 rounds to nearest, ties to even", "[container]") {
  CHECK(half_to_float(0x3C00) == 1);
  CHECK(half_to_float(0x8001) == -0x1p-24F);
  CHECK(float_to_half(65520) == 0x7C00);
  int wrong = 0;
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float tie = (half_to_float(bits) + half_to_float(bits + 1)) / 2;
    const bool right = float_to_half(half_to_float(bits)) == bits && float_to_half(tie) == bits + bits % 2 &&
                       float_to_half(std::nextafter(tie, 0.0F)) == bits;
    wrong += right ? 0 : 1;
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace omf::test
