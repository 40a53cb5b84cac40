/* Finds the faces in some pictures, aligns each by its landmarks, and says how alike every two are.
 *
 *     faces FOLDER DEGREES PICTURE.ppm...
 *
 * FOLDER holds yunet.omf and mobilefacenet.omf; docs/camera.md has the commands that make them. DEGREES is how far
 * clockwise the pictures have to be turned to be upright, as a camera reports it. */

#include <math.h>
#include <omforge/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kLandmarks = 5, kMostCandidates = 1024, kMostFaces = 64, kMostEmbedding = 512, kLongestPath = 4096 };

static const float kLeastScore = 0.8F;
/* Where ArcFace's training put the eyes, the nose and the corners of the mouth, in a picture of 112 x 112. */
static const float kAligned[2 * kLandmarks] = {38.29F, 51.70F, 73.53F, 51.50F, 56.03F,
                                               71.74F, 41.55F, 92.37F, 70.73F, 92.20F};

typedef struct {
  omf_model* model;
  omf_session* session;
} Network;

typedef struct {
  float score;
  float landmarks[2 * kLandmarks]; /* In the upright frame. */
} Candidate;

typedef struct {
  const char* picture;
  float nose_x, nose_y;
  size_t length;
  float embedding[kMostEmbedding];
} Face;

static void stop(const char* problem, const char* detail) {
  fprintf(stderr, "faces: %s%s\n", problem, detail);
  exit(1);
}

static void check(omf_status status) {
  if (status != OMF_OK) stop("", omf_last_error());
}

static Network open_network(const char* folder, const char* name) {
  char path[kLongestPath];
  snprintf(path, sizeof(path), "%s/%s", folder, name);
  omf_model_options options = OMF_INIT(omf_model_options);
  options.backend = OMF_BACKEND_BEST;
  Network network;
  check(omf_model_load(path, &options, &network.model));
  check(omf_session_create(network.model, NULL, &network.session));
  return network;
}

static void close_network(Network network) {
  omf_session_release(network.session);
  omf_model_release(network.model);
}

/* Stands in for the camera. */
static omf_frame read_ppm(const char* path) {
  omf_frame frame = OMF_INIT(omf_frame);
  FILE* file = fopen(path, "rb");
  if (file == NULL || fscanf(file, "P6 %5d %5d 255%*c", &frame.width, &frame.height) != 2 || frame.width <= 0 ||
      frame.height <= 0)
    stop("cannot read an 8-bit binary PPM without comments from ", path);
  frame.format = OMF_PIXELS_RGB;
  frame.bytes = (size_t)frame.width * (size_t)frame.height * 3;
  void* pixels = malloc(frame.bytes);
  if (pixels == NULL || fread(pixels, 1, frame.bytes, file) != frame.bytes) stop("cannot read all of ", path);
  fclose(file);
  frame.pixels = pixels;
  return frame;
}

static const float* floats_at(Network network, size_t index, size_t* count) {
  if (omf_model_output(network.model, 0, index)->type != OMF_FLOAT32)
    stop("this sample reads only ", "float32 outputs");
  const void* data = NULL;
  check(omf_session_output(network.session, index, &data, count));
  *count /= sizeof(float);
  return data;
}

/* YuNet has such outputs for each of three grids, with a row for each cell. */
static const float* grid_output(Network detector, const char* kind, int stride, size_t* count) {
  char name[16];
  snprintf(name, sizeof(name), "%s_%d", kind, stride);
  size_t index = 0;
  check(omf_model_find_output(detector.model, name, &index));
  return floats_at(detector, index, count);
}

static size_t detect(Network detector, const omf_frame* frame, Candidate* found) {
  check(omf_session_set_frame(detector.session, frame, NULL));
  check(omf_session_run(detector.session, 0));
  omf_transform to_frame;
  check(omf_session_frame_transform(detector.session, frame, OMF_SPACE_UPRIGHT, &to_frame));

  size_t count = 0;
  for (int stride = 8; stride <= 32; stride *= 2) {
    size_t cells = 0;
    const float* offsets = grid_output(detector, "kps", stride, &cells);
    const float* is_object = grid_output(detector, "obj", stride, &cells);
    const float* is_face = grid_output(detector, "cls", stride, &cells);
    const size_t columns = (size_t)omf_model_input(detector.model, 0, 0)->dims[3] / (size_t)stride;
    for (size_t cell = 0; cell < cells && count < kMostCandidates; ++cell) {
      Candidate* next = &found[count];
      next->score = sqrtf(is_object[cell] * is_face[cell]);
      if (!(next->score >= kLeastScore)) continue;
      const size_t corner[2] = {cell % columns, cell / columns};
      for (size_t at = 0; at < 2 * (size_t)kLandmarks; ++at)
        next->landmarks[at] = (offsets[cell * 2 * kLandmarks + at] + (float)corner[at % 2]) * (float)stride;
      check(omf_transform_points(&to_frame, next->landmarks, kLandmarks, next->landmarks));
      ++count;
    }
  }
  return count;
}

/* Several cells find each face. Their noses are closer together than its eyes are. */
static int has_better_twin(const Candidate* all, size_t count, size_t index) {
  const float* own = all[index].landmarks;
  for (size_t other = 0; other < count; ++other) {
    const float* theirs = all[other].landmarks;
    const int is_better =
        all[other].score > all[index].score || (all[other].score == all[index].score && other < index);
    if (is_better && hypotf(own[4] - theirs[4], own[5] - theirs[5]) < hypotf(own[0] - own[2], own[1] - own[3]))
      return 1;
  }
  return 0;
}

/* The turn, scale and shift that take the aligned landmarks closest to the found ones, by least squares. */
static omf_transform alignment(const float* found) {
  float from[2] = {0, 0};
  float to[2] = {0, 0};
  for (int at = 0; at < 2 * kLandmarks; ++at) {
    from[at % 2] += kAligned[at] / kLandmarks;
    to[at % 2] += found[at] / kLandmarks;
  }
  float along = 0;
  float across = 0;
  float spread = 0;
  for (int at = 0; at < 2 * kLandmarks; at += 2) {
    const float x = kAligned[at] - from[0];
    const float y = kAligned[at + 1] - from[1];
    along += x * (found[at] - to[0]) + y * (found[at + 1] - to[1]);
    across += x * (found[at + 1] - to[1]) - y * (found[at] - to[0]);
    spread += x * x + y * y;
  }
  const float a = along / spread;
  const float b = across / spread;
  const omf_transform warp = {a, -b, to[0] - a * from[0] + b * from[1], b, a, to[1] - b * from[0] - a * from[1]};
  return warp;
}

static void embed(Network embedder, omf_frame frame, const Candidate* candidate, Face* face) {
  frame.warp = alignment(candidate->landmarks);
  check(omf_session_set_frame(embedder.session, &frame, NULL));
  check(omf_session_run(embedder.session, 0));
  const float* embedding = floats_at(embedder, 0, &face->length);
  if (face->length > kMostEmbedding) stop("the embedding is too long", "");
  memcpy(face->embedding, embedding, face->length * sizeof(float));
  face->nose_x = candidate->landmarks[4];
  face->nose_y = candidate->landmarks[5];
}

static float dot(const Face* first, const Face* second) {
  float sum = 0;
  for (size_t at = 0; at < first->length; ++at) sum += first->embedding[at] * second->embedding[at];
  return sum;
}

int main(int argc, char** argv) {
  if (argc < 4) stop("give: ", "FOLDER DEGREES PICTURE.ppm...");
  const Network detector = open_network(argv[1], "yunet.omf");
  const Network embedder = open_network(argv[1], "mobilefacenet.omf");
  static Candidate candidates[kMostCandidates];
  static Face faces[kMostFaces];
  size_t count = 0;

  for (int argument = 3; argument < argc; ++argument) {
    omf_frame frame = read_ppm(argv[argument]);
    frame.rotation = atoi(argv[2]);
    const size_t found = detect(detector, &frame, candidates);
    for (size_t index = 0; index < found && count < kMostFaces; ++index) {
      if (has_better_twin(candidates, found, index)) continue;
      Face* face = &faces[count++];
      face->picture = argv[argument];
      embed(embedder, frame, &candidates[index], face);
      printf("face %zu: %s, nose at %.0f %.0f\n", count, face->picture, face->nose_x, face->nose_y);
    }
    free((void*)frame.pixels);
  }

  for (const Face* first = faces; first < faces + count; ++first) {
    for (const Face* second = first + 1; second < faces + count; ++second) {
      printf("faces %td and %td: cosine %.3f\n", first - faces + 1, second - faces + 1,
             dot(first, second) / sqrtf(dot(first, first) * dot(second, second)));
    }
  }
  close_network(embedder);
  close_network(detector);
  return 0;
}
