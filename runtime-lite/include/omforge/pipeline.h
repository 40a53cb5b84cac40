/* Overlaps the capture, preprocessing and inference of a camera's frames, each on its own thread. See docs/camera.md.
 *
 * At most one frame waits in front of a stage, and a newer one takes its place. So a slow stage drops frames, and never
 * makes results late. Any thread may use a pipeline. */

#ifndef OMFORGE_PIPELINE_H
#define OMFORGE_PIPELINE_H

#include <omforge/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct omf_pipeline omf_pipeline;

typedef struct omf_pipeline_result {
  omf_status status;      /* Of preprocessing and running this frame. */
  const char* message;    /* Why that failed, or empty. */
  omf_session* session;   /* Holds the outputs, if the status is OMF_OK. */
  const omf_frame* frame; /* Its pixels are still there, for a second model to look at. */
  int64_t time;           /* As they were submitted. */
  void* token;
} omf_pipeline_result;

typedef struct omf_pipeline_options {
  size_t struct_size;
  /* Optional, for a camera that has to be asked. It is called again and again on a thread of its own, to wait for a
   * frame and submit it, until it returns zero. */
  int (*capture)(omf_pipeline* pipeline, void* context);
  /* Called on the inference thread, for each frame that was not dropped, in their order. */
  void (*on_result)(const omf_pipeline_result* result, void* context);
  /* Called once for each frame that was accepted, on any thread, when its pixels are no longer needed. The pipeline
   * holds at most four. */
  void (*release_frame)(void* token, void* context);
  void* context;
  uint64_t capture_cores, preprocess_cores; /* As core_mask. Inference has the session's. */
  uint64_t deadline_us;                     /* For each run. */
} omf_pipeline_options;

/* The session must outlive the pipeline. Until that has stopped, use it only in on_result and omf_pipeline_borrow. */
OMF_API omf_status omf_pipeline_create(omf_session* session, const omf_pipeline_options* options,
                                       omf_pipeline** pipeline);

/* Does not wait, and copies no pixels. `time` and `token` are yours. After an error the frame is still the caller's. */
OMF_API omf_status omf_pipeline_submit(omf_pipeline* pipeline, const omf_frame* frame, int64_t time, void* token);

/* Calls `use` on this thread between two runs, for instance to change the power mode. Not from a callback. */
OMF_API omf_status omf_pipeline_borrow(omf_pipeline* pipeline, void (*use)(omf_session* session, void* context),
                                       void* context);

typedef enum omf_stage { OMF_STAGE_CAPTURE = 0, OMF_STAGE_PREPROCESS = 1, OMF_STAGE_INFERENCE = 2 } omf_stage;

typedef struct omf_pipeline_stats {
  size_t struct_size;
  uint64_t submitted; /* Once it has stopped, this is the sum of the next three. */
  uint64_t completed, failed, dropped;
  uint64_t busy_us[3]; /* By omf_stage: how long it has been at its present frame. One that stalls shows here. */
} omf_pipeline_stats;

OMF_API omf_status omf_pipeline_get_stats(omf_pipeline* pipeline, omf_pipeline_stats* stats);

/* Accepts no more frames, and waits for those under way: at most `timeout_us`, or with 0 for as long as it takes. If it
 * gives OMF_ERROR_DEADLINE, the message names the stage that stalls, and it may be called again. Not from a callback.
 */
OMF_API omf_status omf_pipeline_stop(omf_pipeline* pipeline, uint64_t timeout_us);
/* Stops it first, without a timeout. */
OMF_API void omf_pipeline_release(omf_pipeline* pipeline);

#ifdef __cplusplus
}
#endif

#endif
