#include "sound_file.h"

#include <sndfile.h>
#include <soxr.h>
#include <stdlib.h>

#include "common.h"

enum { kBlockFrames = 1024 };

struct SoundFile {
  SNDFILE* decoder;
  int channels;
  float* block;
  soxr_t resampler;
};

/* The resampler calls this for more input. */
static size_t read_mono(void* context, soxr_in_t* mono, size_t wanted) {
  SoundFile* file = context;
  const sf_count_t frames = sf_readf_float(file->decoder, file->block, (sf_count_t)wanted);
  if (sf_error(file->decoder) != SF_ERR_NO_ERROR) stop("the sound is damaged: ", sf_strerror(file->decoder));
  for (sf_count_t frame = 0; frame < frames; ++frame) {
    float sum = 0;
    for (int channel = 0; channel < file->channels; ++channel) sum += file->block[frame * file->channels + channel];
    file->block[frame] = sum / (float)file->channels;
  }
  *mono = file->block;
  return (size_t)frames;
}

SoundFile* open_sound_file(const char* path, int sample_rate) {
  SoundFile* file = allocate(sizeof(SoundFile));
  SF_INFO info = {0};
  file->decoder = sf_open(path, SFM_READ, &info);
  if (file->decoder == NULL) stop("cannot read WAV, FLAC, Ogg or MP3 from ", path);
  file->channels = info.channels;
  file->block = allocate(sizeof(float) * kBlockFrames * (size_t)info.channels);
  soxr_error_t error = NULL;
  file->resampler = soxr_create(info.samplerate, sample_rate, 1, &error, NULL, NULL, NULL);
  if (error == NULL) error = soxr_set_input_fn(file->resampler, read_mono, file, kBlockFrames);
  if (error != NULL) stop("cannot resample: ", error);
  return file;
}

size_t read_sound(SoundFile* file, float* samples, size_t capacity) {
  return soxr_output(file->resampler, samples, capacity);
}

void close_sound_file(SoundFile* file) {
  soxr_delete(file->resampler);
  sf_close(file->decoder);
  free(file->block);
  free(file);
}
