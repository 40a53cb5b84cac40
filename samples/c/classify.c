/* Classifies one camera frame with a signed, encrypted model.
 *
 *     classify model.omf verify.pem encrypt.key frame.raw rgba|nv21 WIDTH HEIGHT */

#include <omforge/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void stop(const char* problem, const char* detail) {
  fprintf(stderr, "classify: %s%s\n", problem, detail);
  exit(1);
}

static void check(omf_status status) {
  if (status != OMF_OK) stop("", omf_last_error());
}

/* Adds a zero, so that a text file is a string. */
static char* read_file(const char* path, size_t* bytes) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, 0, SEEK_END) != 0) stop("cannot read ", path);
  *bytes = (size_t)ftell(file);
  char* content = calloc(*bytes + 1, 1);
  rewind(file);
  if (content == NULL || fread(content, 1, *bytes, file) != *bytes) stop("cannot read ", path);
  fclose(file);
  return content;
}

static omf_model* load(const char* path, const char* verify_key_path, const char* key_path) {
  size_t bytes = 0;
  char* verify_key = read_file(verify_key_path, &bytes);
  char* key_text = read_file(key_path, &bytes);
  uint8_t key[OMF_KEY_BYTES];
  check(omf_parse_key(key_text, key));

  omf_model_options options = OMF_INIT(omf_model_options);
  options.verify_key = verify_key;
  options.decrypt_key = key;
  omf_model* model = NULL;
  check(omf_model_load(path, &options, &model));

  omf_wipe(key, sizeof(key));
  omf_wipe(key_text, bytes);
  free(key_text);
  free(verify_key);
  return model;
}

int main(int argc, char** argv) {
  if (argc != 8) stop("give: ", "MODEL VERIFY_KEY DECRYPT_KEY FRAME rgba|nv21 WIDTH HEIGHT");
  omf_model* model = load(argv[1], argv[2], argv[3]);
  if (omf_model_output(model, 0, 0)->type != OMF_FLOAT32) stop("this sample reads only ", "float32 scores");
  omf_session* session = NULL;
  check(omf_session_create(model, NULL, &session));

  omf_frame frame = OMF_INIT(omf_frame);
  char* pixels = read_file(argv[4], &frame.bytes);
  frame.pixels = pixels;
  frame.format = strcmp(argv[5], "nv21") == 0 ? OMF_PIXELS_NV21 : OMF_PIXELS_RGBA;
  frame.width = atoi(argv[6]);
  frame.height = atoi(argv[7]);
  check(omf_session_set_frame(session, &frame, NULL));
  check(omf_session_run(session, 0));

  const void* output = NULL;
  size_t bytes = 0;
  check(omf_session_output(session, 0, &output, &bytes));
  const float* scores = output;
  size_t best = 0;
  for (size_t index = 1; index < bytes / sizeof(float); ++index) best = scores[index] > scores[best] ? index : best;
  const char* name = omf_model_class_name(model, best);
  if (name != NULL) {
    printf("%s %.4g\n", name, scores[best]);
  } else {
    printf("#%zu %.4g\n", best, scores[best]);
  }

  free(pixels);
  omf_session_release(session);
  omf_model_release(model);
  return 0;
}
