/* Prints one line of text for each sound file, with Whisper. prepare.py makes the folder.
 *
 *     transcribe [--ids] FOLDER VERIFY_KEY SOUND...
 *
 * Whisper hears 30 s at a time. encoder.omf takes the sound, cross.omf turns its result into the keys and values that
 * the decoder attends to, and decoder.omf scores the next token, with those so far in its state. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common.h"
#include "sound_file.h"

enum {
  kMostTokens = 224, /* For one window: half of the decoder's positions, as in OpenAI's own program. */
  kMostPrompt = 8,
  kMostBuffers = 128,
  kLongestName = 4096
};

typedef struct Whisper {
  Network encoder, cross, decoder;
  void* buffers[kMostBuffers]; /* Those that lie between the networks. */
  size_t buffer_count;
  size_t token_input;
  int64_t prompt[kMostPrompt];
  size_t prompt_length;
  char* vocabulary;   /* The bytes of each token, ended by a zero. An empty one is never chosen. */
  const char** texts; /* Per token, into the vocabulary. */
  int64_t end_token;  /* It follows the tokens of text. */
  int prints_ids;
} Whisper;

static const char* path_in(const char* folder, const char* name) {
  static char path[kLongestName];
  snprintf(path, sizeof(path), "%s/%s", folder, name);
  return path;
}

/* Gives an output and an input one buffer, so that nothing is copied between the two networks. */
static void join(Whisper* whisper, const Network* from, size_t output, const Network* to, const char* input_name) {
  size_t input = 0;
  check(omf_model_find_input(to->model, input_name, &input));
  if (whisper->buffer_count == kMostBuffers) stop("the model has too many layers", "");
  const size_t capacity = omf_model_output(from->model, 0, output)->bytes + OMF_BUFFER_PADDING;
  void* buffer = whisper->buffers[whisper->buffer_count++] = allocate(capacity);
  check(omf_session_bind_output(from->session, output, buffer, capacity));
  check(omf_session_bind_input(to->session, input, buffer, capacity));
}

static void open_networks(Whisper* whisper, const char* folder, const char* verify_key) {
  whisper->encoder = open_network(path_in(folder, "encoder.omf"), verify_key);
  whisper->cross = open_network(path_in(folder, "cross.omf"), verify_key);
  whisper->decoder = open_network(path_in(folder, "decoder.omf"), verify_key);
  if (omf_model_sound(whisper->encoder.model, 0) == NULL) stop("convert the encoder with ", "--sample-rate");
  check(omf_model_find_input(whisper->decoder.model, "input_ids", &whisper->token_input));

  join(whisper, &whisper->encoder, 0, &whisper->cross, "encoder_hidden_states");
  const omf_tensor_info* info = NULL;
  for (size_t output = 0; (info = omf_model_output(whisper->cross.model, 0, output)) != NULL; ++output) {
    /* present.0.encoder.key is the decoder's past_key_values.0.encoder.key. */
    char name[kLongestName];
    snprintf(name, sizeof(name), "past_key_values%s", info->name + strcspn(info->name, "."));
    join(whisper, &whisper->cross, output, &whisper->decoder, name);
  }
}

static void read_tokens(Whisper* whisper, const char* folder) {
  size_t bytes = 0;
  char* prompt = read_file(path_in(folder, "prompt.txt"), &bytes);
  for (char *next = prompt, *end = NULL; whisper->prompt_length < kMostPrompt; next = end) {
    whisper->prompt[whisper->prompt_length] = strtoll(next, &end, 10);
    if (end == next) break;
    ++whisper->prompt_length;
  }
  free(prompt);

  const size_t scores = omf_model_output(whisper->decoder.model, 0, 0)->bytes / sizeof(float);
  whisper->vocabulary = read_file(path_in(folder, "vocabulary.bin"), &bytes);
  whisper->texts = allocate(scores * sizeof(char*));
  size_t count = 0;
  for (size_t at = 0; at < bytes && count < scores; at += strlen(whisper->vocabulary + at) + 1)
    whisper->texts[count++] = whisper->vocabulary + at;
  if (whisper->prompt_length == 0 || count == 0 || count == scores) stop("wrong prompt or vocabulary in ", folder);
  whisper->end_token = (int64_t)count;
}

static void feed_token(const Whisper* whisper, int64_t token) {
  check(omf_session_set_input(whisper->decoder.session, whisper->token_input, &token, sizeof(token)));
  check(omf_session_run(whisper->decoder.session, 0));
}

static int64_t best_token(const Whisper* whisper) {
  const float* scores = floats_from(&whisper->decoder);
  int64_t best = whisper->end_token;
  for (int64_t token = 0; token < whisper->end_token; ++token) {
    if (scores[token] > scores[best] && whisper->texts[token][0] != '\0') best = token;
  }
  return best;
}

/* The encoder's input has been set from a window of sound. */
static void transcribe_window(const Whisper* whisper) {
  check(omf_session_run(whisper->encoder.session, 0));
  check(omf_session_run(whisper->cross.session, 0));
  check(omf_session_reset_state(whisper->decoder.session));
  for (size_t index = 0; index < whisper->prompt_length; ++index) feed_token(whisper, whisper->prompt[index]);
  for (int count = 0; count < kMostTokens; ++count) {
    const int64_t token = best_token(whisper);
    if (token == whisper->end_token) break;
    if (whisper->prints_ids) {
      printf(" %ld", (long)token);
    } else {
      fputs(whisper->texts[token], stdout);
    }
    feed_token(whisper, token);
  }
}

/* Gives the length of the sound in seconds. */
static double transcribe_file(const Whisper* whisper, const char* path) {
  omf_session* encoder = whisper->encoder.session;
  const int sample_rate = omf_model_sound(whisper->encoder.model, 0)->sample_rate;
  SoundFile* file = open_sound_file(path, sample_rate);
  float piece[4096];
  size_t count = 0;
  size_t total = 0;
  int ready = 0;
  while ((count = read_sound(file, piece, sizeof(piece) / sizeof(piece[0]))) > 0) {
    for (size_t fed = 0, taken = 0; fed < count; fed += taken) {
      check(omf_session_feed_sound(encoder, OMF_PCM_FLOAT32, piece + fed, count - fed, &taken, &ready));
      if (ready) transcribe_window(whisper);
    }
    total += count;
  }
  check(omf_session_end_sound(encoder, &ready));
  if (ready) transcribe_window(whisper);
  putchar('\n');
  fflush(stdout);
  close_sound_file(file);
  return (double)total / sample_rate;
}

static void close_whisper(Whisper* whisper) {
  close_network(&whisper->encoder);
  close_network(&whisper->cross);
  close_network(&whisper->decoder);
  for (size_t index = 0; index < whisper->buffer_count; ++index) free(whisper->buffers[index]);
  free((void*)whisper->texts);
  free(whisper->vocabulary);
}

int main(int argc, char** argv) {
  static Whisper whisper;
  whisper.prints_ids = argc > 1 && strcmp(argv[1], "--ids") == 0;
  const int first = 1 + whisper.prints_ids;
  if (argc < first + 3) stop("give: ", "[--ids] FOLDER VERIFY_KEY SOUND...");
  open_networks(&whisper, argv[first], argv[first + 1]);
  read_tokens(&whisper, argv[first]);

  const clock_t start = clock();
  double seconds = 0;
  for (int index = first + 2; index < argc; ++index) seconds += transcribe_file(&whisper, argv[index]);
  fprintf(stderr, "%.1f s of sound took %.3f s of CPU time\n", seconds, (double)(clock() - start) / CLOCKS_PER_SEC);
  close_whisper(&whisper);
  return 0;
}
