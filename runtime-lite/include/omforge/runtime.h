/* Runs .omf containers. See docs/runtime.md.
 *
 * A model is immutable, and any thread may use it. A session belongs to one thread at a time, except for
 * omf_session_cancel(). Nothing here logs, aborts or throws. */

#ifndef OMFORGE_RUNTIME_H
#define OMFORGE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OMF_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum omf_status {
  OMF_OK = 0,
  OMF_ERROR_ARGUMENT = 1,     /* The call makes no sense. */
  OMF_ERROR_INPUT = 2,        /* A file or tensor cannot be read, written or used. */
  OMF_ERROR_UNSUPPORTED = 3,  /* The model needs a newer library, or a part that this build or device lacks. */
  OMF_ERROR_VERIFICATION = 4, /* A checksum, signature or decryption failed. */
  OMF_ERROR_MEMORY = 5,       /* Out of memory or threads, or above the memory limit. */
  OMF_ERROR_CANCELLED = 6,
  OMF_ERROR_DEADLINE = 7,
  OMF_ERROR_DOWNGRADE = 8,
  OMF_ERROR_INTERNAL = 9, /* A bug in omforge. */
  OMF_ERROR_DECLINED = 10 /* The update is not rolled out to this device yet, or has failed its trial here. */
} omf_status;

/* The message of this thread's last failed call. */
OMF_API const char* omf_last_error(void);
OMF_API const char* omf_version(void);

/* ---- Keys ---- */

#define OMF_KEY_BYTES 32

/* Reads the text of an encrypt.key file. */
OMF_API omf_status omf_parse_key(const char* text, uint8_t key[OMF_KEY_BYTES]);
/* The key that `omforge derive-key` gives. The seed has at least 16 bytes. */
OMF_API omf_status omf_derive_key(const void* seed, size_t seed_bytes, const char* app_id, uint8_t key[OMF_KEY_BYTES]);
/* Erases a secret in a way that the compiler cannot remove. The library wipes its own copies. */
OMF_API void omf_wipe(void* secret, size_t bytes);

/* ---- Models ---- */

typedef struct omf_model omf_model;

/* Where a model runs. The CPU takes what a device does not. */
typedef enum omf_backend {
  OMF_BACKEND_AUTO = 0, /* NPU partitions on the NPU, through NNRt. */
  OMF_BACKEND_CPU = 1,
  OMF_BACKEND_SIMULATED_NPU = 2, /* Those on the CPU in the NPU's number formats, exactly as `omforge run` does. */
  OMF_BACKEND_OPENCL = 3,        /* Everything on a GPU or, failing that, on any OpenCL device. */
  OMF_BACKEND_BEST = 4           /* As OMF_BACKEND_AUTO, with a real GPU for all that the NPU does not take. */
} omf_backend;

/* Structs that the caller fills start with their own size, so that they can grow. Zero is every field's default. */
#define OMF_INIT(type) \
  { .struct_size = sizeof(type) }

typedef struct omf_model_options {
  size_t struct_size;
  const char* verify_key;     /* The text of one verify.pem or several. A signature by one is then required. */
  const uint8_t* decrypt_key; /* OMF_KEY_BYTES */
  int require_signature;      /* Makes a missing verify_key an error too. */
  omf_backend backend;
  uint64_t memory_limit; /* Bytes, for the weights plus one session. */
  int gpu_halves;        /* A GPU stores weights and tensors in 16 bits. It still computes in 32. */
} omf_model_options;

/* `options` may be null. A file that is neither compressed nor encrypted is mapped, and must not change meanwhile. */
OMF_API omf_status omf_model_load(const char* path, const omf_model_options* options, omf_model** model);
/* The buffer is not needed afterwards. */
OMF_API omf_status omf_model_load_buffer(const void* data, size_t bytes, const omf_model_options* options,
                                         omf_model** model);
/* Part of a file, at any offset. The descriptor is neither moved nor needed afterwards. */
OMF_API omf_status omf_model_load_fd(int fd, uint64_t offset, uint64_t bytes, const omf_model_options* options,
                                     omf_model** model);
/* Its sessions stay usable. */
OMF_API void omf_model_release(omf_model* model);

typedef enum omf_type {
  OMF_FLOAT32 = 0,
  OMF_FLOAT16 = 1,
  OMF_INT8 = 2,
  OMF_UINT8 = 3,
  OMF_INT32 = 4,
  OMF_INT64 = 5,
  OMF_BOOL = 6
} omf_type;

typedef struct omf_tensor_info {
  const char* name;
  omf_type type;
  size_t rank;
  const int64_t* dims;
  size_t bytes;
  float scale; /* Unless it is zero, an element q stands for (q - zero_point) * scale. */
  int32_t zero_point;
} omf_tensor_info;

typedef struct omf_operation_info {
  const char* name; /* That of the source model's node. */
  const char* type;
} omf_operation_info;

OMF_API uint64_t omf_model_version(const omf_model* model);
/* The container's checksum in hexadecimal, which tells it from any other. */
OMF_API const char* omf_model_digest(const omf_model* model);
/* The names of the precisions that it holds, and null past the last. A new session runs the first. */
OMF_API const char* omf_model_precision(const omf_model* model, size_t index);
/* How many input shapes the model was converted for. `shape` below counts from 0. */
OMF_API size_t omf_model_shape_count(const omf_model* model);

/* These give null past the last index. What they point to lasts as long as the model. */
OMF_API const omf_tensor_info* omf_model_input(const omf_model* model, size_t shape, size_t index);
OMF_API const omf_tensor_info* omf_model_output(const omf_model* model, size_t shape, size_t index);
OMF_API const omf_operation_info* omf_model_operation(const omf_model* model, size_t shape, size_t index);
OMF_API const char* omf_model_class_name(const omf_model* model, size_t index);

OMF_API omf_status omf_model_find_input(const omf_model* model, const char* name, size_t* index);
OMF_API omf_status omf_model_find_output(const omf_model* model, const char* name, size_t* index);

/* A dimension that was given a range. It can be `low`, `low + step` and so on up to `high`. The model's
 * omf_tensor_info are those at the top of every range. */
typedef struct omf_dimension_info {
  const char* name;
  int64_t low, high, step;
  int follows_state; /* Nonzero for the length of a cache, which starts at `low` and grows with each run. */
} omf_dimension_info;

/* Null past the last index. */
OMF_API const omf_dimension_info* omf_model_dimension(const omf_model* model, size_t shape, size_t index);

/* What a model that was converted with --sample-rate hears: mono PCM at that rate. */
typedef struct omf_sound_info {
  int32_t sample_rate;
  size_t window; /* The samples that one run sees. */
  size_t hop;    /* The new samples that one run needs: `window`, unless the model was converted with --hop. */
} omf_sound_info;

/* Null for any other model. */
OMF_API const omf_sound_info* omf_model_sound(const omf_model* model, size_t shape);

/* Why an operation does not run on the device that it was meant for, or runs in FP32 where FP16 was meant. Otherwise
 * null. A failed run can change this. */
OMF_API const char* omf_model_fallback_reason(const omf_model* model, size_t shape, size_t operation);

/* ---- Sessions ---- */

typedef struct omf_session omf_session;

typedef struct omf_session_options {
  size_t struct_size;
  size_t shape;
  int threads;        /* With the calling one. Default: 1. */
  int profile;        /* Times each operation. */
  uint64_t core_mask; /* Bit n allows core n. The calling thread is held to it only during a run. */
} omf_session_options;

/* Allocates all the memory that runs need. `options` may be null. */
OMF_API omf_status omf_session_create(const omf_model* model, const omf_session_options* options,
                                      omf_session** session);
OMF_API void omf_session_release(omf_session* session);

/* A mode takes no more threads, and no other cores, than the session was created with. */
typedef enum omf_power_mode {
  OMF_POWER_AS_CREATED = 0,
  OMF_POWER_FASTEST = 1,  /* All threads, on the big cores. */
  OMF_POWER_BALANCED = 2, /* Half of them, which sleep between runs. */
  OMF_POWER_SAVING = 3,   /* Half of them, on the little cores, and they never spin. */
  OMF_POWER_LONGEST_BATTERY = 4
} omf_power_mode;

/* For use between runs. Both allocate, and keep the state and the bound buffers. After an error nothing has changed.
 * With another precision, the inputs have to be set again. */
OMF_API omf_status omf_session_set_power_mode(omf_session* session, omf_power_mode mode);
OMF_API omf_status omf_session_set_precision(omf_session* session, const char* name);

/* The operations of the session's precision, with the name of the backend that runs each: "cpu", "nnrt", "opencl" or
 * "simulated-npu". All three give null past the last. */
OMF_API const omf_operation_info* omf_session_operation(const omf_session* session, size_t index);
OMF_API const char* omf_session_backend(const omf_session* session, size_t operation);
OMF_API const char* omf_session_fallback_reason(const omf_session* session, size_t operation);
/* The share of the multiply-accumulates, from 0 to 1, that the backend of that name runs. */
OMF_API double omf_session_backend_share(const omf_session* session, const char* backend);

/* Chooses a dimension's length for the runs that follow; a new session has the top of each range. A change prepares
 * the kernels for that length, which allocates, and the inputs have to be set afterwards. A frame or a clip of sound
 * chooses the lengths by itself. */
OMF_API omf_status omf_session_set_length(omf_session* session, const char* dimension, int64_t length);
/* The length that the next run has. For a dimension that follows the state, that is how far it has grown. */
OMF_API omf_status omf_session_length(omf_session* session, const char* dimension, int64_t* length);
/* The actual shape of an input of the next run, or of an output of the last. `rank` is that of its omf_tensor_info. */
OMF_API omf_status omf_session_input_dims(const omf_session* session, size_t index, int64_t* dims, size_t rank);
OMF_API omf_status omf_session_output_dims(const omf_session* session, size_t index, int64_t* dims, size_t rank);

/* Copies an input in. A run reuses that memory, so each run needs it set anew. */
OMF_API omf_status omf_session_set_input(omf_session* session, size_t index, const void* data, size_t bytes);

/* Kernels read whole vectors, so a bound buffer needs this much room after its tensor. It is never written. */
#define OMF_BUFFER_PADDING 128

/* Makes runs use the caller's buffer in place, until null is bound. It must be aligned for its element type, and
 * overlap no other. */
OMF_API omf_status omf_session_bind_input(omf_session* session, size_t index, const void* data, size_t capacity);
OMF_API omf_status omf_session_bind_output(omf_session* session, size_t index, void* data, size_t capacity);

typedef enum omf_pixel_format {
  OMF_PIXELS_RGB = 0,
  OMF_PIXELS_BGR = 1,
  OMF_PIXELS_RGBA = 2,
  OMF_PIXELS_NV21 = 3,
  OMF_PIXELS_NV12 = 4,
  OMF_PIXELS_GRAY = 5,
  OMF_PIXELS_YUV420 = 6 /* With planes that lie apart: I420, YUV_420_888, or NV12 and NV21 in two buffers. */
} omf_pixel_format;

typedef struct omf_plane {
  const void* data;
  size_t bytes; /* Readable there. */
} omf_plane;

typedef struct omf_rect {
  int32_t left, top, width, height;
} omf_rect;

/* Takes (x, y) to (xx * x + xy * y + x0, yx * x + yy * y + y0). The centre of the first pixel is (0.5, 0.5). */
typedef struct omf_transform {
  float xx, xy, x0, yx, yy, y0;
} omf_transform;

typedef struct omf_frame {
  size_t struct_size;
  const void* pixels;
  size_t bytes; /* Readable at `pixels`. */
  omf_pixel_format format;
  int32_t width, height;
  int32_t row_stride;   /* In bytes. Default: no gaps, with an odd width of NV21 and NV12 rounded up. */
  size_t chroma_offset; /* Of their second plane. Default: right after the first. */
  int video_range;      /* Their luma runs from 16 to 235, not from 0 to 255. Both are BT.601. */
  size_t chroma_stride; /* Of their second plane. Default: row_stride, or the least that holds a row if that is more. */
  omf_plane u, v;       /* Of YUV420, whose rows are chroma_stride apart. Default for that: no gaps. */
  size_t chroma_step;   /* Of YUV420: the bytes from one U to the next. Default: 1. */
  int32_t rotation;     /* The degrees clockwise that make it upright: a multiple of 90. */
  int mirror;           /* Then swaps left and right, as the preview of a front camera does. */
  /* At most one of these, both in pixels of the upright frame. */
  omf_rect crop;      /* The part that stands for the whole picture. */
  omf_transform warp; /* Where each point of the input comes from. It replaces the container's resizing. */
} omf_frame;

/* Where the upright frame, or its crop, lies in the input. Input x is its (x - left) * its width / width. */
typedef struct omf_mapping {
  int32_t left, top, width, height;
} omf_mapping;

/* Sets the one input from a picture, by the preprocessing in the container. `mapping` may be null. It allocates nothing
 * for a frame of up to 4096 pixels a side. */
OMF_API omf_status omf_session_set_frame(omf_session* session, const omf_frame* frame, omf_mapping* mapping);

typedef enum omf_space {
  OMF_SPACE_UPRIGHT = 0, /* The frame after its rotation and mirroring, as a screen shows it. */
  OMF_SPACE_SENSOR = 1   /* The frame as it lies in memory. */
} omf_space;

/* The way from the model's input back to the frame that it was set from, through all of the above. */
OMF_API omf_status omf_session_frame_transform(const omf_session* session, const omf_frame* frame, omf_space space,
                                               omf_transform* transform);
/* For `count` points of (x, y), or boxes of (x1, y1, x2, y2), in place if need be. A box becomes the smallest upright
 * one that holds its corners. */
OMF_API omf_status omf_transform_points(const omf_transform* transform, const float* points, size_t count,
                                        float* moved);
OMF_API omf_status omf_transform_boxes(const omf_transform* transform, const float* boxes, size_t count, float* moved);

/* Moves `count` boxes of (x1, y1, x2, y2) from input pixels, as a detector's head gives them, to the pixels of a frame
 * of this size, and cuts them to it. `mapping` is from omf_session_set_frame. `mapped` may be `boxes`. */
OMF_API omf_status omf_map_boxes(const omf_mapping* mapping, int32_t frame_width, int32_t frame_height,
                                 const float* boxes, size_t count, float* mapped);

typedef enum omf_pcm_format {
  OMF_PCM_FLOAT32 = 0, /* From -1 to 1. */
  OMF_PCM_INT16 = 1
} omf_pcm_format;

/* Takes the next samples of a stream, in pieces of any size, and allocates nothing. It stops at the end of a window:
 * then it sets the one input, by the windows and features in the container, and `*ready` is nonzero. Run the session,
 * and feed what follows the `*taken` samples. A window stays until a run on it succeeds, so no sound is lost. */
OMF_API omf_status omf_session_feed_sound(omf_session* session, omf_pcm_format format, const void* samples,
                                          size_t count, size_t* taken, int* ready);
/* Fills a window that has been begun with silence, and sets the input from it. `*ready` is zero if there is none. */
OMF_API omf_status omf_session_end_sound(omf_session* session, int* ready);

/* Allocates nothing. The deadline, in microseconds from now or 0 for none, is checked between operations. After any
 * error the session is still usable. */
OMF_API omf_status omf_session_run(omf_session* session, uint64_t deadline_us);
/* Stops the run that is in progress, if there is one. Any thread may call it. */
OMF_API void omf_session_cancel(omf_session* session);
/* Runs once on zeros, so that the first real run is as fast as the others. Bound buffers and the state
 * are not touched. */
OMF_API omf_status omf_session_warm_up(omf_session* session);

/* A session's state is what it carries from each successful run to the next: the model's own, such as an LSTM's memory,
 * and the sound that it has been fed. A run that fails or is cancelled leaves it as it was. None of these allocates. */

/* Makes it what it is in a new session, as at the start of another stream. */
OMF_API omf_status omf_session_reset_state(omf_session* session);
/* The size of a saved state, which never changes. */
OMF_API size_t omf_session_state_bytes(const omf_session* session);
/* Any session of the same container and shape can restore it. Restoring ends the life of the last run's results. */
OMF_API omf_status omf_session_save_state(const omf_session* session, void* data, size_t bytes);
OMF_API omf_status omf_session_restore_state(omf_session* session, const void* data, size_t bytes);

/* The result of the last run, valid until an input is set or another run starts. `bytes` covers the valid rows, which
 * may be fewer than the tensor has room for. */
OMF_API omf_status omf_session_output(const omf_session* session, size_t index, const void** data, size_t* bytes);
/* Of the last run of a profiling session. An NPU's time counts toward the first operation that it was given. */
OMF_API omf_status omf_session_operation_time(const omf_session* session, size_t operation, uint64_t* nanoseconds);

/* For comparing two versions of a model across a fleet. It holds nothing of any input or output. */
typedef struct omf_session_stats {
  size_t struct_size;
  uint64_t model_version;
  uint64_t load_us;           /* Of the model, and of creating this session. */
  uint64_t runs, failed_runs; /* A warm-up is neither, nor is a run that is cancelled or passes its deadline. */
  uint64_t first_run_us;
  uint64_t p50_us, p95_us; /* Right to about 1%. */
  uint64_t model_bytes;    /* The weights and this session, as memory_limit counts them. */
  uint64_t peak_process_bytes;
  uint64_t fallback_operations; /* Those that have a fallback reason. */
} omf_session_stats;

OMF_API omf_status omf_session_get_stats(const omf_session* session, omf_session_stats* stats);

/* ---- Updates: a folder with two slots, one of which always holds a working model ---- */

typedef struct omf_install_options {
  size_t struct_size;
  int allow_downgrade;
  /* Decides whether the new model works, with nonzero for yes. Default: it runs on a test pattern and gives no NaN. */
  int (*self_test)(const omf_model* model, void* context);
  void* context;
  /* Unless it is zero, the model is on trial until omf_model_confirm, and this many failures roll it back for good. A
   * failure is a run that fails, or a process that ends without having released the model and its sessions. */
  size_t trial_failures;
  const char* device_id; /* Any lasting name. A container that is for a share of the devices needs it. */
} omf_install_options;

/* Verifies and tests the container at `path`, copies it into the spare slot, and switches to that atomically. */
OMF_API omf_status omf_slot_install(const char* folder, const char* path, const omf_model_options* options,
                                    const omf_install_options* install);
/* Loads the active slot or, if that is damaged or has just failed its trial, the other one. `fell_back` may be null. */
OMF_API omf_status omf_slot_load(const char* folder, const omf_model_options* options, omf_model** model,
                                 int* fell_back);
/* Makes the other slot the active one, if it holds a working model. A model on trial has then failed it. */
OMF_API omf_status omf_slot_rollback(const char* folder, const omf_model_options* options);

typedef enum omf_trial {
  OMF_TRIAL_NONE = 0, /* It is confirmed, was never on trial, or is not from omf_slot_load. */
  OMF_TRIAL_RUNNING = 1,
  OMF_TRIAL_FAILED = 2 /* The store has gone back to the earlier model, so load it again. */
} omf_trial;

OMF_API omf_status omf_model_trial(const omf_model* model, omf_trial* trial);
/* Ends the model's trial, if it is on one. */
OMF_API omf_status omf_model_confirm(const omf_model* model);

#ifdef __cplusplus
}
#endif

#endif
