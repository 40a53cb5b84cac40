#include "common.h"

#include <stdio.h>
#include <stdlib.h>

void stop(const char* problem, const char* detail) {
  fprintf(stderr, "error: %s%s\n", problem, detail);
  exit(1);
}

void check(omf_status status) {
  if (status != OMF_OK) stop("", omf_last_error());
}

void* allocate(size_t bytes) {
  void* memory = calloc(bytes, 1);
  if (memory == NULL) stop("out of memory", "");
  return memory;
}

char* read_file(const char* path, size_t* bytes) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, 0, SEEK_END) != 0) stop("cannot read ", path);
  *bytes = (size_t)ftell(file);
  char* content = allocate(*bytes + 1);
  rewind(file);
  if (fread(content, 1, *bytes, file) != *bytes) stop("cannot read ", path);
  fclose(file);
  return content;
}

Network open_network(const char* path, const char* verify_key_path) {
  size_t bytes = 0;
  char* verify_key = read_file(verify_key_path, &bytes);
  omf_model_options options = OMF_INIT(omf_model_options);
  options.verify_key = verify_key;
  Network network = {NULL, NULL};
  check(omf_model_load(path, &options, &network.model));
  check(omf_session_create(network.model, NULL, &network.session));
  free(verify_key);
  return network;
}

void close_network(Network* network) {
  omf_session_release(network->session);
  omf_model_release(network->model);
}

const float* floats_from(const Network* network) {
  if (omf_model_output(network->model, 0, 0)->type != OMF_FLOAT32) stop("this sample reads only ", "float32 scores");
  const void* output = NULL;
  size_t bytes = 0;
  check(omf_session_output(network->session, 0, &output, &bytes));
  return output;
}
