#include <sndfile.h>

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numbers>

#include "calibration/samples/npz.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

constexpr int kRate = 16000;
constexpr int kFloatWav = SF_FORMAT_WAV | SF_FORMAT_FLOAT;

std::vector<float> tone(int rate, int64_t samples) {
  std::vector<float> values;
  for (int64_t at = 0; at < samples; ++at)
    values.push_back(static_cast<float>(0.25 * std::sin(2 * std::numbers::pi * 440 * static_cast<double>(at) / rate)));
  return values;
}

class SoundFixture {
 protected:
  /// Of a model that gives back what it reads.
  Words convert(const std::string& shape) const {
    const std::string text = cat("(float[", shape, "] x) => (float[", shape, "] y) { y = Identity(x) }");
    return {"convert", folder.write("m.onnx", onnx_model(text).SerializeAsString()), "--sample-rate", cat(kRate)};
  }

  /// With several channels, the first is twice as loud and the second silent.
  std::string save(const std::string& name, const std::vector<float>& mono, int format = kFloatWav, int rate = kRate,
                   int channels = 1) const {
    std::vector<float> frames;
    for (const float sample : mono) {
      frames.insert(frames.end(), channels, sample);
      if (channels == 1) continue;
      *(frames.end() - channels) *= 2;
      *(frames.end() - channels + 1) = 0;
    }
    SF_INFO info{.samplerate = rate, .channels = channels, .format = format};
    SNDFILE* file = sf_open((folder / name).c_str(), SFM_WRITE, &info);
    REQUIRE(file != nullptr);
    sf_write_float(file, frames.data(), std::ssize(frames));
    sf_close(file);
    return folder / name;
  }

  Tensor heard(const std::string& path) {
    notices = succeed({"run", folder / "m.omf", "--data", path, "--output-dir", results.path()}).err;
    const std::string stem = std::filesystem::path(path).stem();
    const StoredArray array = parse_npz(read_file(results / (stem + ".npz"))).at("y");
    return array.extract(0, {DType::kFloat32, array.shape});
  }

  TempFolder folder, results;
  std::string notices;
};

TEST_CASE_METHOD(SoundFixture, "Windows end a hop apart, and start from silence", "[streams]") {
  succeed(convert("1,4") + Words{"--hop=3"});
  CHECK_CLOSE(heard(save("a.wav", {1, 2, 3, 4, 5, 6, 7, 8})), Tensor::of_floats({2, 1, 4}, {0, 1, 2, 3, 3, 4, 5, 6}));
  const nlohmann::json sound = nlohmann::json::parse(succeed({"bench", folder / "m.omf", "--json"}).out)["sound"];
  CHECK(sound["step_ms"] == 3000.0 / kRate);
  CHECK(sound["real_time_factor"] > 0);
}

TEST_CASE_METHOD(SoundFixture, "Without a hop, a clip is one window", "[streams]") {
  succeed(convert("1,4"));
  CHECK_CLOSE(heard(save("short.wav", {1, 2})), Tensor::of_floats({1, 4}, {1, 2, 0, 0}));
  CHECK_CLOSE(heard(save("long.wav", {1, 2, 3, 4, 5})), Tensor::of_floats({1, 4}, {1, 2, 3, 4}));
  CHECK_CONTAINS(notices, "give --hop to go through whole files");
}

TEST_CASE_METHOD(SoundFixture, "Every format, rate and channel count gives the same sound", "[streams]") {
  struct Saved {
    const char* name;
    int format, rate, channels;
    double tolerance;
  };
  // Long enough for windows to cross the blocks in which a file is decoded.
  constexpr int64_t kSeconds = 5;
  succeed(convert("1,1000") + Words{"--hop=1000"});
  const std::vector<float> wanted = tone(kRate, kSeconds * kRate);
  for (const Saved& saved : {Saved{"a.WAV", SF_FORMAT_WAV | SF_FORMAT_PCM_16, 44100, 2, 1e-4},
                             Saved{"b.wav", SF_FORMAT_WAVEX | SF_FORMAT_PCM_24, 48000, 6, 1e-4},
                             Saved{"c.wav", SF_FORMAT_WAV | SF_FORMAT_ULAW, 8000, 1, 0.02},
                             Saved{"d.flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_16, 22050, 1, 1e-4},
                             Saved{"e.ogg", SF_FORMAT_OGG | SF_FORMAT_VORBIS, 32000, 2, 0.02},
                             Saved{"f.mp3", SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, 24000, 1, 0.02}}) {
    INFO(saved.name);
    const std::vector<float> stored = tone(saved.rate, kSeconds * saved.rate);
    const std::vector<float> got =
        heard(save(saved.name, stored, saved.format, saved.rate, saved.channels)).to_floats();
    REQUIRE(got.size() == wanted.size());
    double error = 0;
    // Filters ring where the tone starts and stops.
    for (size_t at = 1000; at + 1000 < got.size(); ++at)
      error = std::max<double>(error, std::abs(got[at] - wanted[at]));
    CHECK(error < saved.tolerance);
    CHECK_CONTAINS(notices, "converted to mono at 16000 Hz");
    CHECK(notices.find("warning") == std::string::npos);
  }
}

TEST_CASE_METHOD(SoundFixture, "A sound file that cannot be used is named, with the cause", "[streams]") {
  succeed(convert("1,100") + Words{"--hop=100"});
  const auto refusal = [&](const std::string& path) {
    const Outcome outcome = omforge({"run", folder / "m.omf", "--data", path});
    return outcome.status == 1 ? outcome.err : "accepted";
  };
  const std::string flac = content_of(save("whole.flac", tone(kRate, kRate), SF_FORMAT_FLAC | SF_FORMAT_PCM_16));
  CHECK_CONTAINS(refusal(folder.write("cut.flac", flac.substr(0, flac.size() / 2))), "cut.flac: the sound is ");
  CHECK_CONTAINS(refusal(folder.write("text.wav", "no sound at all")), "text.wav: it cannot be read as WAV");
  CHECK_CONTAINS(refusal(save("empty.wav", {})), "empty.wav: it holds no sound");
  CHECK_CONTAINS(refusal(save("nan.wav", {0, NAN})), "nan.wav: it holds NaN");
  CHECK_CONTAINS(refusal(save("short.wav", {0, 1})), "shorter than one hop");

  const std::string ogg =
      content_of(save("whole.ogg", Random(1).floats({kRate}).to_floats(), SF_FORMAT_OGG | SF_FORMAT_VORBIS));
  heard(folder.write("joined.ogg", ogg + ogg + ogg));
  CHECK_CONTAINS(notices, "joined.ogg: the sound ends well before the file does");

  succeed({"convert", folder / "m.onnx"});
  CHECK_CONTAINS(refusal(folder / "whole.flac"), "convert it with --sample-rate");
}

TEST_CASE_METHOD(SoundFixture, "Flags for sound that do not fit the model are refused", "[streams]") {
  CHECK_CONTAINS(omforge(convert("1,4") + Words{"--hop=5"}).err, "sound would be skipped");
  CHECK_CONTAINS(omforge(convert("1,80,30")).err, "give --features");
  CHECK_CONTAINS(omforge(convert("1,80,300") + Words{"--features=kaldi-fbank"}).err, "give time=last");
  CHECK_CONTAINS(omforge(convert("1,80,30") + Words{"--features=wisper"}).err, "whisper");
  CHECK_CONTAINS(omforge(convert("1,80,30") + Words{"--features=whisper:high=9000"}).err, "from 0 to 8000 Hz");
}

// tests/speech/test_features.py wrote the expected values with each toolkit itself, and compares many more.
TEST_CASE_METHOD(SoundFixture, "Features are those of Whisper and of Kaldi", "[streams]") {
  const auto arrays = parse_npz(read_file(source_path("tests/data/features.npz")));
  const auto array = [&](const std::string& name) {
    return arrays.at(name).extract(0, {DType::kFloat32, arrays.at(name).shape});
  };
  const std::string recipe = GENERATE("whisper", "kaldi-fbank", "kaldi-mfcc");
  const Tensor wanted = array(recipe);
  succeed(convert(cat(wanted.shape()[0], ",", wanted.shape()[1])) + Words{"--features", recipe});
  CHECK_CLOSE(heard(save("a.wav", array("sound").to_floats())), wanted, 1e-3);
}

}  // namespace
}  // namespace omf::test
