#pragma once

#include <omforge/runtime.h>

#include "format/container.h"
#include "helpers/catch.h"
#include "helpers/files.h"
#include "helpers/single_op.h"

#define REQUIRE_OK(call) REQUIRE(((call) == OMF_OK ? std::string() : omf_last_error()) == std::string())

namespace omf::test {

using ModelHandle = std::unique_ptr<omf_model, void (*)(omf_model*)>;
using SessionHandle = std::unique_ptr<omf_session, void (*)(omf_session*)>;

inline std::string v1(const char* name) { return source_path(cat("tests/data/v1/", name)); }

inline SessionHandle session_of(const ModelHandle& model, omf_session_options options = {}) {
  options.struct_size = sizeof(options);
  omf_session* session = nullptr;
  REQUIRE_OK(omf_session_create(model.get(), &options, &session));
  return {session, omf_session_release};
}

/// The bytes of an output, or the error.
inline std::string output_of(const omf_session* session, size_t index = 0) {
  const void* data = nullptr;
  size_t bytes = 0;
  return omf_session_output(session, index, &data, &bytes) == OMF_OK
             ? std::string(static_cast<const char*>(data), bytes)
             : omf_last_error();
}

/// A model with state: it gives the sum of 10 and of all the numbers that it has been given.
inline Model running_sum() {
  const Tensor start = Tensor::of_floats({1}, {10});
  Program program = single_op_program(Binary{BinaryKind::kAdd}, {start, start});
  program.tensors.push_back({start.type(), start});
  const auto initial = static_cast<TensorId>(program.tensors.size() - 1);
  program.states.push_back({"sum", program.inputs.back().tensor, program.outputs[0].tensor, initial});
  program.inputs.pop_back();
  return {{program}};
}

/// A model that hears sound, and gives the negative of what it reads.
inline Model negated_sound(const Shape& input, const SoundInput& sound) {
  Model model{{single_op_program(Unary{{UnaryKind::kNeg}}, {Tensor::zeros({DType::kFloat32, input})})}};
  model.sound = sound;
  return model;
}

/// Lets one axis of an input, counting the states as further inputs, be a new dimension.
inline void add_range(Program& program, uint32_t input, uint32_t axis, const Dimension& range) {
  const Extent dimension{Extent::kOfDimension, static_cast<int32_t>(program.ranges.dimensions.size())};
  program.ranges.input_axes.push_back({input, axis, {{{1, {dimension}}}}});
  program.ranges.dimensions.push_back(range);
}

/// A model that gives the negative of what it reads. Its last axis is `n`, from 2 to that of `top` in steps of 2.
inline Model negated_at_any_length(const Shape& top) {
  Model model{{single_op_program(Unary{{UnaryKind::kNeg}}, {Tensor::zeros({DType::kFloat32, top})})}};
  add_range(model.programs[0], 0, static_cast<uint32_t>(top.size() - 1), {"n", 2, top.back(), 2});
  return model;
}

/// running_sum(), with another precision that subtracts, so that a test can tell which has run.
inline Model sum_in_two_precisions() {
  Model model = running_sum();
  model.precision = "adds";
  Model& other = model.alternatives.emplace_back(running_sum());
  other.precision = "subtracts";
  other.programs[0].operations[0].op = Binary{BinaryKind::kSub};
  return model;
}

/// The signed and encrypted container of version 1, with its keys and its known answer.
class ApiFixture {
 protected:
  ApiFixture() {
    REQUIRE_OK(omf_parse_key(content_of(v1("encrypt.key")).c_str(), key.data()));
    options = {sizeof(options), verify_key.c_str(), key.data(), 1, OMF_BACKEND_SIMULATED_NPU, 0};
  }

  ModelHandle load(const std::string& path = v1("model.omf")) const {
    omf_model* model = nullptr;
    REQUIRE_OK(omf_model_load(path.c_str(), &options, &model));
    return {model, omf_model_release};
  }

  std::string infer(omf_session* session) const {
    const bool ran = omf_session_set_input(session, 0, input.data(), input.size()) == OMF_OK &&
                     omf_session_run(session, 0) == OMF_OK;
    return ran ? output_of(session) : omf_last_error();
  }

  Model reopened() const { return open_container(v1("model.omf"), matching_keys(keys)); }

  const std::string verify_key = content_of(v1("verify.pem"));
  const std::string input = content_of(v1("input.bin")), expected = content_of(v1("output.bin"));
  const SealKeys keys{crypto::parse_signing_key(content_of(v1("sign.pem"))),
                      parse_encryption_key(content_of(v1("encrypt.key")))};
  std::array<uint8_t, OMF_KEY_BYTES> key{};
  omf_model_options options{};
  TempFolder folder;
};

}  // namespace omf::test
