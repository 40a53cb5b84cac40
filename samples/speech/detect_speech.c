/* Says when somebody speaks in an endless stream of mono 16-bit PCM at the model's rate.
 *
 *     arecord -t raw -f S16_LE -r 16000 | detect_speech vad.omf verify.pem */

#include <stdio.h>

#include "common.h"

/* Speech starts above one probability and ends below a lower one, and only after a pause, so that it does not flicker
 * between words. */
static const float kStartsAbove = 0.5F;
static const float kEndsBelow = 0.35F;
static const double kPauseSeconds = 0.3;

typedef struct Detector {
  double now; /* All times are in seconds of sound. */
  int is_speaking;
  double started, last_heard;
} Detector;

static void end_speech(Detector* detector) {
  if (!detector->is_speaking) return;
  detector->is_speaking = 0;
  printf("speech from %.2f to %.2f s\n", detector->started, detector->last_heard);
  fflush(stdout);
}

static void follow(Detector* detector, float probability, double seconds) {
  if (!detector->is_speaking && probability > kStartsAbove) {
    detector->is_speaking = 1;
    detector->started = detector->now;
  }
  detector->now += seconds;
  if (probability >= kEndsBelow) detector->last_heard = detector->now;
  if (detector->now - detector->last_heard >= kPauseSeconds) end_speech(detector);
}

int main(int argc, char** argv) {
  if (argc != 3) stop("give: ", "MODEL VERIFY_KEY, and PCM on the standard input");
  Network network = open_network(argv[1], argv[2]);
  const omf_sound_info* sound = omf_model_sound(network.model, 0);
  if (sound == NULL) stop("convert the model with ", "--sample-rate and --hop");

  Detector detector = {0, 0, 0, 0};
  int16_t piece[320]; /* Any size will do. The session makes the windows, and carries the model's state. */
  size_t count = 0;
  while ((count = fread(piece, sizeof(piece[0]), sizeof(piece) / sizeof(piece[0]), stdin)) > 0) {
    for (size_t fed = 0, taken = 0; fed < count; fed += taken) {
      int ready = 0;
      check(omf_session_feed_sound(network.session, OMF_PCM_INT16, piece + fed, count - fed, &taken, &ready));
      if (!ready) continue;
      check(omf_session_run(network.session, 0));
      follow(&detector, floats_from(&network)[0], (double)sound->hop / sound->sample_rate);
    }
  }
  end_speech(&detector);
  close_network(&network);
  return 0;
}
