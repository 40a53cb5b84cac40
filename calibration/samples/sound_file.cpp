#include "calibration/samples/sound_file.h"

#include <fcntl.h>
#include <sndfile.h>
#include <soxr.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <mutex>
#include <numeric>
#include <system_error>

#include "format/error.h"
#include "format/file.h"

namespace omf {
namespace {

/// libsndfile keeps the reason why a file did not open in a global, and all of libsoxr's resamplers share its tables.
std::mutex sound_libraries;

}  // namespace

class SoundReader::Decoder {
 public:
  Decoder(const std::string& path, int32_t sample_rate) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_.get() < 0) fail("it cannot be opened: ", std::generic_category().message(errno));
    // The copy shares the position, and libsndfile closes it even if it cannot read the file.
    file_.reset(sf_open_fd(dup(descriptor_.get()), SFM_READ, &info_, SF_TRUE));
    if (file_ == nullptr) fail("it cannot be read as WAV, FLAC, Ogg or MP3: ", sf_strerror(nullptr));
    constexpr int32_t kLowestRate = 1000;  // A damaged header could otherwise stretch a second into days.
    require(info_.samplerate >= std::min(kLowestRate, sample_rate), "its sample rate is only ", info_.samplerate,
            " Hz");
    if (info_.samplerate == sample_rate) return;
    const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);  // That of librosa.load.
    soxr_error_t error = nullptr;
    resampler_.reset(soxr_create(info_.samplerate, sample_rate, 1, &error, nullptr, &quality, nullptr));
    check_resampler(error);
  }

  const SF_INFO& info() const { return info_; }
  bool has_ended() const { return has_ended_; }

  bool has_ended_early() const {
    constexpr off_t kUsualTagBytes = 4096;
    struct stat facts {};
    if (fstat(descriptor_.get(), &facts) != 0) return false;
    const off_t unread = facts.st_size - lseek(descriptor_.get(), 0, SEEK_CUR);
    return unread > std::max(kUsualTagBytes, facts.st_size / 50);
  }

  void append_block(std::vector<float>& samples) {
    const std::vector<float> mono = read_mono();
    has_ended_ = mono.empty();
    if (resampler_ == nullptr) {
      samples.insert(samples.end(), mono.begin(), mono.end());
      return;
    }
    // At the end, a null input makes the resampler give up what its filter still holds.
    std::vector<float> result(kBlockFrames);
    for (size_t used = 0, written = result.size(); used < mono.size() || written == result.size();) {
      size_t taken = 0;
      check_resampler(soxr_process(resampler_.get(), has_ended_ ? nullptr : mono.data() + used, mono.size() - used,
                                   &taken, result.data(), result.size(), &written));
      used += taken;
      samples.insert(samples.end(), result.data(), result.data() + written);
    }
  }

 private:
  static constexpr sf_count_t kBlockFrames = 4096;

  static void check_resampler(soxr_error_t error) {
    if (error != nullptr) fail("the sound cannot be resampled: ", error);
  }

  std::vector<float> read_mono() {
    std::vector<float> block(kBlockFrames * info_.channels);
    std::vector<float> mono(sf_readf_float(file_.get(), block.data(), kBlockFrames));
    if (sf_error(file_.get()) != SF_ERR_NO_ERROR) fail("the sound is damaged: ", sf_strerror(file_.get()));
    const float* channels = block.data();
    for (float& sample : mono) {
      sample = std::accumulate(channels, channels + info_.channels, 0.0F) / static_cast<float>(info_.channels);
      require(std::isfinite(sample), "it holds NaN or infinity; fix or remove this sample");
      channels += info_.channels;
    }
    frames_read_ += std::ssize(mono);
    if (mono.empty()) check_length();
    return mono;
  }

  void check_length() const {
    require(frames_read_ > 0, "it holds no sound, or the recorder did not finish its header");
    // An MP3's length is only an estimate, and a file that was written to a pipe states none.
    const bool states_length = (info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC && info_.frames < SF_COUNT_MAX;
    require(!states_length || frames_read_ >= info_.frames, "the sound is cut short, after ", frames_read_, " of ",
            info_.frames, " samples");
  }

  SF_INFO info_{};
  Descriptor descriptor_;
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_{nullptr, sf_close};
  std::unique_ptr<soxr, void (*)(soxr_t)> resampler_{nullptr, soxr_delete};
  sf_count_t frames_read_ = 0;
  bool has_ended_ = false;
};

SoundReader::SoundReader(const std::string& path, int32_t sample_rate) {
  const std::lock_guard lock(sound_libraries);
  decoder_ = std::make_unique<Decoder>(path, sample_rate);
}

SoundReader::~SoundReader() = default;

int32_t SoundReader::stored_rate() const { return decoder_->info().samplerate; }
int32_t SoundReader::stored_channels() const { return decoder_->info().channels; }

bool SoundReader::has_ended_early() const { return decoder_->has_ended_early(); }

std::vector<float> SoundReader::read(size_t count) {
  const std::lock_guard lock(sound_libraries);
  while (pending_.size() < count && !decoder_->has_ended()) decoder_->append_block(pending_);
  const auto end = pending_.begin() + static_cast<ptrdiff_t>(std::min(count, pending_.size()));
  std::vector<float> samples(pending_.begin(), end);
  pending_.erase(pending_.begin(), end);
  return samples;
}

}  // namespace omf
