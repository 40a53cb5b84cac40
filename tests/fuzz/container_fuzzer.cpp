// From a file's bytes through to a run. The checksum is made right first, as a forger would do.

#include <random>

#include "format/container.h"
#include "fuzz/fuzzer.h"
#include "helpers/single_op.h"
#include "runtime-lite/frames/preprocessor.h"
#include "runtime-lite/sound/stream.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace omf::test {
namespace {

Model read_forged(std::string_view file) {
  const std::string_view body = file.substr(0, file.size() - std::min(file.size(), sizeof(crypto::Digest)));
  const crypto::Digest checksum = crypto::sha256(crypto::view(crypto::sha256(body)));
  return read_container(bytes_of(cat(body, crypto::view(checksum))));
}

/// Changed bytes mostly fail the first check of types. This changes one operation and types it anew, so that the
/// loader sees what is consistent, and still nothing that the converter would write.
class OperationMutator {
 public:
  explicit OperationMutator(unsigned seed) : random_(seed) {}

  Program mutate(const Program& program) {
    require(!program.operations.empty(), "nothing to change");
    const Operation& operation = any(program.operations);
    FlatOp op = flatten(operation.op);
    Types types;
    for (const TensorId input : operation.inputs)
      types.push_back(input == kAbsent ? TensorType() : program.type(input));
    Encoding result = program.type(operation.outputs.front()).encoding;
    for (size_t changes = 1 + below(3); changes > 0; --changes) change(op, types, result);

    std::vector<Tensor> operands;
    for (size_t index = 0; index < types.size(); ++index) {
      types[index].validate();
      operands.push_back(operation.inputs[index] == kAbsent ? Tensor() : Tensor::zeros(types[index]));
    }
    return single_op_program(unflatten(op), operands, result, below(2) == 0 ? 1 : below(4));
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  template <class List>
  auto any(List& list) -> decltype(list[0]) {
    require(!list.empty(), "nothing to change");
    return list[below(list.size())];
  }

  int64_t number() {
    static constexpr std::array<int64_t, 12> kEdges{
        -1, -2, 15, 17, 33, 65, 257, 65536, INT32_MAX, INT64_C(1) << 40, INT64_MAX, INT64_MIN};
    return below(3) == 0 ? any(kEdges) : static_cast<int64_t>(below(10));
  }

  void change(FlatOp& op, Types& types, Encoding& result) {
    static constexpr std::array kReals{0.F, -1.F, 0.5F, 3.F, 1e-38F, 1e-10F, 1e10F, 3e38F, INFINITY, NAN};
    const Encoding encoding =
        below(3) == 0 ? Encoding() : Encoding::uint8(any(kReals), static_cast<int32_t>(below(256)));
    TensorType& type = any(types);
    switch (below(10)) {
      case 0:
        any(op.floats) = any(kReals);
        break;
      case 1:
        type.encoding = encoding;
        break;
      case 2:
        result = encoding;
        break;
      case 3:
        type.dtype = static_cast<DType>(below(static_cast<size_t>(DType::kLast) + 1));
        break;
      case 4:
        type.shape.resize(below(6), 1);
        break;
      case 5:
        any(type.shape) = number();
        break;
      case 6:
        resize_everywhere(types, any(type.shape), number());
        break;
      default:
        any(op.ints) = number();
    }
  }

  static void resize_everywhere(Types& types, int64_t from, int64_t to) {
    for (TensorType& type : types) std::ranges::replace(type.shape, from, to);
  }

  std::minstd_rand random_;
};

void feed_sound(const SoundInput& sound, const TensorType& input) {
  const bool is_slow = sound.features && (sound.features->fft_size > 1024 || input.elements() > 1000);
  if (is_slow || SoundStream::memory_bytes(sound, input) > 1'000'000) return;
  SoundStream stream(sound, input);
  const std::vector<float> samples(sound.window(input), 0.5F);
  for (int window = 0; window < 2; ++window) {
    stream.feed(samples.data(), samples.size());
    stream.values();
    stream.advance();
  }
}

}  // namespace

void fuzz(std::string_view input) {
  const Model model = read_forged(input);
  for (const Program& program : model.programs) {
    exercise(program);
    if (model.sound) feed_sound(*model.sound, program.type(program.inputs.front().tensor));
    if (!model.preprocessing || program.inputs.empty() || program.arena_bytes > 1'000'000) continue;
    const Port& port = program.inputs.front();
    const TensorType& type = program.type(port.tensor);
    check_image_input(*model.preprocessing, type);
    const std::vector<uint8_t> pixels(7 * 5 * 3, 200);
    std::vector<uint8_t> tensor(type.bytes() + kSlackBytes);
    FramePreprocessor(*model.preprocessing, type, port)
        .run({pixels.data(), 7, 5, PixelFormat::kRgb, 7 * 3}, {}, type, tensor.data());
  }
}

}  // namespace omf::test

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  std::string file;
  omf::test::attempt_in_little_memory([&] {
    if (seed % 2 == 0) return;
    const omf::Model model = omf::test::read_forged({reinterpret_cast<const char*>(data), size});
    for (unsigned tries = 0; tries < 8 && file.empty(); ++tries) {
      omf::test::attempt([&] {
        file = omf::write_container({{omf::test::OperationMutator(seed * 8 + tries).mutate(model.programs.front())}},
                                    {}, false);
      });
    }
  });
  if (!file.empty() && file.size() <= capacity) return file.copy(reinterpret_cast<char*>(data), capacity);
  // The header fixes the length.
  return std::max(size, LLVMFuzzerMutate(data, size, std::max<size_t>(size, 1)));
}
