/* omforge-bench: times a container on the device that it runs on. It needs the runtime library and nothing else. */

#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <limits.h>
#include <omforge/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kUsageStatus = 2, kWarmUpRuns = 3, kDefaultRuns = 50, kMostRuns = 1000000 };

static const char kUsage[] =
    "Usage: omforge-bench [-t THREADS] [-r RUNS] [-c CORE_MASK] [-p] MODEL.omf\n"
    "Times a container on this CPU, on inputs of zeros.\n"
    "  -t  threads (default 1)\n"
    "  -r  timed runs (default 50)\n"
    "  -c  the cores to use, one bit each, such as 0xf0 for the large ones (default: any)\n"
    "  -p  also show the mean time of each operation\n"
    "A build with OMFORGE_NETWORK also has `omforge-bench serve`, for `omforge compare --device` to aim at.\n";

#ifdef OMFORGE_BENCH_SERVES
int omforge_bench_serve(int argc, char** argv);
#endif

static void check(omf_status status) {
  if (status == OMF_OK) return;
  fprintf(stderr, "omforge-bench: %s\n", omf_last_error());
  exit(EXIT_FAILURE);
}

static void* allocate_zeros(size_t count, size_t size) {
  void* memory = calloc(count + 1, size); /* One more, since a request for nothing may give null. */
  if (memory != NULL) return memory;
  fputs("omforge-bench: out of memory\n", stderr);
  exit(EXIT_FAILURE);
}

static unsigned long long positive_number(int flag, const char* text, unsigned long long most) {
  char* end = NULL;
  errno = 0;
  const unsigned long long value = strtoull(text, &end, 0);
  if (errno == 0 && *end == '\0' && strchr(text, '-') == NULL && value >= 1 && value <= most) return value;
  fprintf(stderr, "omforge-bench: -%c needs a number from 1 to %llu, not '%s'\n", flag, most, text);
  exit(kUsageStatus);
}

static double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static int ascending(const void* a, const void* b) {
  const double first = *(const double*)a;
  const double second = *(const double*)b;
  return (first > second) - (first < second);
}

/* The time of one inference. It includes copying the inputs in, as an app has to. */
static double infer_ms(const omf_model* model, omf_session* session, const void* zeros) {
  const double start = now_ms();
  for (size_t index = 0; omf_model_input(model, 0, index) != NULL; ++index) {
    check(omf_session_set_input(session, index, zeros, omf_model_input(model, 0, index)->bytes));
  }
  check(omf_session_run(session, 0));
  return now_ms() - start;
}

static void* zeros_for_any_input(const omf_model* model) {
  size_t largest = 0;
  for (size_t index = 0; omf_model_input(model, 0, index) != NULL; ++index) {
    const size_t bytes = omf_model_input(model, 0, index)->bytes;
    if (bytes > largest) largest = bytes;
  }
  return allocate_zeros(largest, 1);
}

static void time_runs(const omf_model* model, omf_session* session, size_t runs, int profile) {
  size_t operations = 0;
  while (profile && omf_model_operation(model, 0, operations) != NULL) ++operations;
  uint64_t* operation_ns = allocate_zeros(operations, sizeof(*operation_ns));
  double* times = allocate_zeros(runs, sizeof(*times));
  void* zeros = zeros_for_any_input(model);

  for (int run = 0; run < kWarmUpRuns; ++run) infer_ms(model, session, zeros);
  for (size_t run = 0; run < runs; ++run) {
    times[run] = infer_ms(model, session, zeros);
    for (size_t index = 0; index < operations; ++index) {
      uint64_t nanoseconds = 0;
      check(omf_session_operation_time(session, index, &nanoseconds));
      operation_ns[index] += nanoseconds;
    }
  }

  qsort(times, runs, sizeof(*times), ascending);
  printf("Latency over %zu runs: median %.3f ms, fastest %.3f ms, 90th percentile %.3f ms\n", runs, times[runs / 2],
         times[0], times[runs * 9 / 10]);
  for (size_t index = 0; index < operations; ++index) {
    const omf_operation_info* operation = omf_model_operation(model, 0, index);
    printf("%10.4f ms  %-18s %s\n", (double)operation_ns[index] / 1e6 / (double)runs, operation->type, operation->name);
  }
  free(zeros);
  free(times);
  free(operation_ns);
}

static void print_first_fallback(const omf_model* model) {
  for (size_t index = 0; omf_model_operation(model, 0, index) != NULL; ++index) {
    const char* reason = omf_model_fallback_reason(model, 0, index);
    if (reason == NULL) continue;
    printf("First fallback, at %s: %s\n", omf_model_operation(model, 0, index)->name, reason);
    return;
  }
}

int main(int argc, char** argv) {
#ifdef OMFORGE_BENCH_SERVES
  if (argc > 1 && strcmp(argv[1], "serve") == 0) return omforge_bench_serve(argc - 1, argv + 1);
#endif
  omf_session_options options = OMF_INIT(omf_session_options);
  size_t runs = kDefaultRuns;
  for (int flag = 0; (flag = getopt(argc, argv, "t:r:c:ph")) != -1;) {
    switch (flag) {
      case 't':
        options.threads = (int)positive_number(flag, optarg, INT_MAX);
        break;
      case 'r':
        runs = (size_t)positive_number(flag, optarg, kMostRuns);
        break;
      case 'c':
        options.core_mask = positive_number(flag, optarg, UINT64_MAX);
        break;
      case 'p':
        options.profile = 1;
        break;
      case 'h':
        fputs(kUsage, stdout);
        return EXIT_SUCCESS;
      default:
        fputs(kUsage, stderr);
        return kUsageStatus;
    }
  }
  if (optind + 1 != argc) {
    fputs(kUsage, stderr);
    return kUsageStatus;
  }

  omf_model_options on_cpu = OMF_INIT(omf_model_options);
  on_cpu.backend = OMF_BACKEND_CPU;
  omf_model* model = NULL;
  omf_session* session = NULL;
  const double start = now_ms();
  check(omf_model_load(argv[optind], &on_cpu, &model));
  check(omf_session_create(model, &options, &session));
  printf("omforge %s loaded %s in %.1f ms\n", omf_version(), argv[optind], now_ms() - start);
  print_first_fallback(model);
  time_runs(model, session, runs, options.profile);
  omf_session_release(session);
  omf_model_release(model);
  return EXIT_SUCCESS;
}
