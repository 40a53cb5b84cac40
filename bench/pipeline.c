/* A pipeline's throughput beside that of its slowest stage alone, on turned NV21 frames.
 *
 *     omforge_pipeline_bench MODEL.omf WIDTH HEIGHT */

#define _POSIX_C_SOURCE 200809L

#include <omforge/pipeline.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kRunsAlone = 200, kSeconds = 3 };

typedef struct {
  omf_frame frame;
  struct timespec period;
} Camera;

static void check(omf_status status) {
  if (status == OMF_OK) return;
  fprintf(stderr, "%s\n", omf_last_error());
  exit(EXIT_FAILURE);
}

static double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static int capture(omf_pipeline* pipeline, void* context) {
  const Camera* camera = context;
  nanosleep(&camera->period, NULL);
  return omf_pipeline_submit(pipeline, &camera->frame, 0, NULL) == OMF_OK;
}

static void on_result(const omf_pipeline_result* result, void* context) {
  (void)context;
  check(result->status);
}

static void release_frame(void* token, void* context) {
  (void)token;
  (void)context;
}

int main(int argc, char** argv) {
  if (argc != 4) return fputs("give: MODEL.omf WIDTH HEIGHT\n", stderr), EXIT_FAILURE;
  omf_model* model = NULL;
  omf_session* session = NULL;
  check(omf_model_load(argv[1], NULL, &model));
  check(omf_session_create(model, NULL, &session));
  check(omf_session_warm_up(session));

  Camera camera = {OMF_INIT(omf_frame), {0, 0}};
  camera.frame.format = OMF_PIXELS_NV21;
  camera.frame.width = atoi(argv[2]);
  camera.frame.height = atoi(argv[3]);
  camera.frame.rotation = 90;
  camera.frame.bytes = (size_t)camera.frame.width * (size_t)camera.frame.height * 3 / 2;
  void* pixels = calloc(camera.frame.bytes, 1);
  camera.frame.pixels = pixels;

  double preprocess_ms = 0;
  double run_ms = 0;
  for (int run = 0; run < kRunsAlone; ++run) {
    const double start = now_ms();
    check(omf_session_set_frame(session, &camera.frame, NULL));
    const double middle = now_ms();
    check(omf_session_run(session, 0));
    preprocess_ms += (middle - start) / kRunsAlone;
    run_ms += (now_ms() - middle) / kRunsAlone;
  }
  const double slowest_ms = preprocess_ms > run_ms ? preprocess_ms : run_ms;
  camera.period.tv_nsec = (long)(slowest_ms * 1e6 / 2); /* Twice as many frames as can be taken. */

  const omf_pipeline_options options = {sizeof(options), capture, on_result, release_frame, &camera, 0, 0, 0};
  omf_pipeline* pipeline = NULL;
  omf_pipeline_stats stats = OMF_INIT(omf_pipeline_stats);
  const struct timespec duration = {kSeconds, 0};
  const double start = now_ms();
  check(omf_pipeline_create(session, &options, &pipeline));
  nanosleep(&duration, NULL);
  check(omf_pipeline_get_stats(pipeline, &stats));
  const double each_ms = (now_ms() - start) / (double)stats.completed;
  printf("Preprocessing %.2f ms, inference %.2f ms. A result every %.2f ms: %.2f of the slower one's throughput\n",
         preprocess_ms, run_ms, each_ms, slowest_ms / each_ms);

  omf_pipeline_release(pipeline);
  omf_session_release(session);
  omf_model_release(model);
  free(pixels);
  return EXIT_SUCCESS;
}
