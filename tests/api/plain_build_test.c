/* For a runtime built without OpenSSL and zstd: prints the best class for zeros, once it has seen the refusals. */

#include <omforge/runtime.h>
#include <stdio.h>

int main(int argc, char** argv) {
  static const float zeros[28 * 28];
  omf_model_options with_key = OMF_INIT(omf_model_options);
  with_key.verify_key = "any";
  omf_model* model = NULL;
  omf_session* session = NULL;
  const void* output = NULL;
  size_t bytes = 0;
  if (argc != 3 || omf_model_load(argv[2], NULL, &model) != OMF_ERROR_UNSUPPORTED ||
      omf_model_load(argv[1], &with_key, &model) != OMF_ERROR_UNSUPPORTED ||
      omf_model_load(argv[1], NULL, &model) != OMF_OK || omf_session_create(model, NULL, &session) != OMF_OK ||
      omf_session_set_input(session, 0, zeros, sizeof(zeros)) != OMF_OK || omf_session_run(session, 0) != OMF_OK ||
      omf_session_output(session, 0, &output, &bytes) != OMF_OK) {
    printf("unexpected: %s\n", omf_last_error());
    return 1;
  }
  const float* scores = output;
  size_t best = 0;
  for (size_t index = 1; index < bytes / sizeof(float); ++index) best = scores[index] > scores[best] ? index : best;
  printf("logits: %s %.4g\n", omf_model_class_name(model, best), scores[best]);
  return 0;
}
