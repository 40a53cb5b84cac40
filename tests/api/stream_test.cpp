// State and sound, through the C API.

#include <cmath>
#include <complex>

#include "api/fixture.h"
#include "helpers/allocations.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"
#include "runtime-lite/sound/features.h"

namespace omf::test {
namespace {

using Floats = std::vector<float>;

Floats floats_of(const omf_session* session) {
  const std::string bytes = output_of(session);
  Floats values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

std::string saved_state(const SessionHandle& session) {
  std::string state(omf_session_state_bytes(session.get()), '\0');
  REQUIRE_OK(omf_session_save_state(session.get(), state.data(), state.size()));
  return state;
}

/// Feeds pieces of up to `longest` samples, and gives the outputs of all the windows, one after the other.
Floats run_in_pieces(const SessionHandle& session, const Floats& sound, int64_t longest) {
  Random random(static_cast<uint32_t>(longest));
  Floats results;
  for (size_t fed = 0, taken = 0; fed < sound.size(); fed += taken) {
    const size_t count = std::min<size_t>(random.between(0, longest), sound.size() - fed);
    int ready = 0;
    const int64_t before = allocation_count();
    omf_status status = omf_session_feed_sound(session.get(), OMF_PCM_FLOAT32, &sound[fed], count, &taken, &ready);
    if (status == OMF_OK && ready != 0) status = omf_session_run(session.get(), 0);
    const int64_t after = allocation_count();
    REQUIRE((status == OMF_OK && after == before));
    if (ready == 0) continue;
    const Floats output = floats_of(session.get());
    results.insert(results.end(), output.begin(), output.end());
  }
  return results;
}

/// Frames of 6 samples every 2, in three bands.
SoundFeatures small_features(Framing framing) {
  SoundFeatures features;
  features.framing = framing;
  features.shift = 2;
  features.taper = {0.2F, 0.6F, 1, 1, 0.6F, 0.2F};
  features.fft_size = 6;
  features.filters = {1, 0.5F, 0, 0, 0, 0.5F, 0.5F, 0, 0, 0, 0.5F, 1};
  features.floor = 1e-6F;
  return features;
}

TEST_CASE_METHOD(ApiFixture, "A saved state goes on in any session of the model", "[api]") {
  const ModelHandle model = load(folder.write("m.omf", write_container(running_sum(), keys)));
  const SessionHandle first = session_of(model);
  const SessionHandle second = session_of(model);
  const auto add = [](const SessionHandle& to, float value) {
    REQUIRE_OK(omf_session_set_input(to.get(), 0, &value, sizeof(value)));
    REQUIRE_OK(omf_session_run(to.get(), 0));
    return floats_of(to.get()).at(0);
  };
  CHECK(add(first, 1) == 11);
  const std::string state = saved_state(first);
  CHECK(add(first, 2) == 13);
  for (const SessionHandle* session : {&first, &second}) {
    REQUIRE_OK(omf_session_restore_state(session->get(), state.data(), state.size()));
    CHECK(add(*session, 5) == 16);
  }
  CHECK(omf_session_restore_state(first.get(), state.data(), state.size() - 1) == OMF_ERROR_ARGUMENT);
  CHECK(add(first, 1) == 17);
}

TEST_CASE("A run reads the state where the run before wrote it", "[api]") {
  const Executable executable(running_sum().programs.front());
  const State& state = executable.program().states.front();
  Session session(executable);
  const uint8_t* written = nullptr;
  for (int run = 0; run < 4; ++run) {
    session.set_next_inputs({Tensor::of_floats({1}, {1})});
    session.run();
    CHECK((run == 0 || session.data(state.input) == written));
    written = session.data(state.output);
    CHECK(written != session.data(state.input));
  }
  CHECK(session.outputs().front().to_floats() == Floats{14});
}

TEST_CASE_METHOD(ApiFixture, "Sound in pieces of any size gives the same windows", "[api]") {
  const ModelHandle model = load(folder.write("m.omf", write_container(negated_sound({4}, {8000, 3}), keys)));
  const omf_sound_info* info = omf_model_sound(model.get(), 0);
  CHECK((info->sample_rate == 8000 && info->window == 4 && info->hop == 3));
  const SessionHandle session = session_of(model);
  CHECK(run_in_pieces(session, {-1, -2, -3, -4, -5, -6, -7}, GENERATE(1, 2, 100)) == Floats{0, 1, 2, 3, 3, 4, 5, 6});

  const std::string state = saved_state(session);
  int ready = 0;
  REQUIRE_OK(omf_session_end_sound(session.get(), &ready));
  REQUIRE(ready != 0);
  REQUIRE_OK(omf_session_run(session.get(), 0));
  CHECK(floats_of(session.get()) == Floats{6, 7, 0, 0});
  REQUIRE_OK(omf_session_end_sound(session.get(), &ready));
  CHECK(ready == 0);

  REQUIRE_OK(omf_session_restore_state(session.get(), state.data(), state.size()));
  CHECK(run_in_pieces(session, {-8, -9}, 5) == Floats{6, 7, 8, 9});
  const std::string damaged(state.size(), '\xFF');
  CHECK(omf_session_restore_state(session.get(), damaged.data(), damaged.size()) == OMF_ERROR_INPUT);
  REQUIRE_OK(omf_session_reset_state(session.get()));
  CHECK(run_in_pieces(session, {-1, -2, -3}, 5) == Floats{0, 1, 2, 3});
}

TEST_CASE_METHOD(ApiFixture, "A full window waits until a run has used it", "[api]") {
  const SessionHandle session =
      session_of(load(folder.write("m.omf", write_container(negated_sound({2}, {8000, 2}), keys))));
  const std::array<int16_t, 3> pcm{-32768, 16384, 1};
  size_t taken = 0;
  int ready = 0;
  REQUIRE_OK(omf_session_feed_sound(session.get(), OMF_PCM_INT16, pcm.data(), pcm.size(), &taken, &ready));
  CHECK((taken == 2 && ready != 0));
  REQUIRE_OK(omf_session_warm_up(session.get()));
  REQUIRE_OK(omf_session_feed_sound(session.get(), OMF_PCM_INT16, &pcm[2], 1, &taken, &ready));
  CHECK((taken == 0 && ready != 0));
  REQUIRE_OK(omf_session_run(session.get(), 0));
  CHECK(floats_of(session.get()) == Floats{1, -0.5F});

  CHECK(omf_model_sound(load().get(), 0) == nullptr);
  CHECK(omf_session_end_sound(session_of(load()).get(), &ready) == OMF_ERROR_ARGUMENT);
  CHECK_CONTAINS(omf_last_error(), "--sample-rate");
}

TEST_CASE_METHOD(ApiFixture, "The features of a stream are those of each window on its own", "[api]") {
  const Framing framing = GENERATE(Framing::kInside, Framing::kCentered, Framing::kCenteredWithoutLast);
  const SoundInput sound{8000, GENERATE(3, 4), small_features(framing)};
  const TensorType type{DType::kFloat32, {5, 3}};
  const SessionHandle session =
      session_of(load(folder.write("m.omf", write_container(negated_sound(type.shape, sound), keys))));
  const Floats samples = Random(1).floats({24}).to_floats();

  Floats padded(sound.window(type) - sound.hop);
  padded.insert(padded.end(), samples.begin(), samples.end());
  Floats wanted;
  for (size_t start = 0; start < samples.size(); start += sound.hop) {
    FeatureExtractor extractor(sound, type);
    const float* values = extractor.extract(&padded[start], /*follows_last=*/false);
    std::transform(values, values + type.elements(), std::back_inserter(wanted), std::negate());
  }
  CHECK(run_in_pieces(session, samples, 7) == wanted);
}

TEST_CASE("Tables of features that do not fit together are refused", "[api]") {
  SoundFeatures features = small_features(Framing::kInside);
  switch (GENERATE(0, 1, 2, 3)) {
    case 0:
      features.filters.pop_back();
      break;
    case 1:
      features.taper.push_back(0);
      break;
    case 2:
      features.cosines = {1, 1};
      break;
    default:
      features.mean.clear();
  }
  CHECK_REFUSED(negated_sound({5, 3}, {8000, 0, features}).validate(), "invalid sound features");
}

TEST_CASE("The power spectrum is that of the definition", "[kernels]") {
  const int64_t size = GENERATE(1, 2, 7, 30, 64, 400);
  const Floats samples = Random(2).floats({size - size / 4}).to_floats();
  const Tensor wanted = tabulate({size / 2 + 1}, [&](const Shape& bin) {
    std::complex<double> sum;
    for (size_t at = 0; at < samples.size(); ++at) {
      const double turns = static_cast<double>(bin[0] * static_cast<int64_t>(at)) / static_cast<double>(size);
      sum += std::polar(1.0, -2 * M_PI * turns) * double{samples[at]};
    }
    return std::norm(sum);
  });
  Floats power(size / 2 + 1);
  PowerSpectrum(size).compute(samples.data(), static_cast<int64_t>(samples.size()), power.data());
  CHECK_CLOSE(Tensor::of_floats(wanted.shape(), power), wanted, 1e-4);
}

}  // namespace
}  // namespace omf::test
