/* Hands a run to a stronger device that serves the very same container, and does it here if that fails. It is in
 * libomforge_offload, which takes the place of libomforge_runtime. See docs/fleet.md. */

#ifndef OMFORGE_OFFLOAD_H
#define OMFORGE_OFFLOAD_H

#include <omforge/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It belongs to one thread at a time, as its session does. */
typedef struct omf_offload omf_offload;

typedef struct omf_offload_options {
  size_t struct_size;
  const char* url; /* https://HOST:PORT. Looking a name up is not held to the deadline, so prefer an address. */
  /* PEM text: the server's own certificate, or that of the authority which has signed it for HOST. Default: the
   * system's authorities. */
  const char* certificate;
  const char* token;
  uint64_t remote_deadline_us; /* For all the attempts at one run. Default: a second. */
  int attempts;                /* Default: 3. */
  uint64_t rest_us;            /* After a run for which they all failed, the server is not asked for this long. */
} omf_offload_options;

typedef struct omf_offload_result {
  size_t struct_size;
  int ran_remotely;
  int attempts;
  const char* reason; /* Why it ran here, or empty. It lasts until the next run. */
} omf_offload_result;

/* It does not connect yet. The session must outlive it. */
OMF_API omf_status omf_offload_create(omf_session* session, const omf_offload_options* options, omf_offload** offload);
/* In place of omf_session_run: inputs, outputs and state are the session's, wherever it ran. `deadline_us` is for a run
 * here, and only that can be cancelled. `result` may be null. It allocates. */
OMF_API omf_status omf_offload_run(omf_offload* offload, uint64_t deadline_us, omf_offload_result* result);
OMF_API void omf_offload_release(omf_offload* offload);

#ifdef __cplusplus
}
#endif

#endif
