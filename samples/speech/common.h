/* What both samples need. Each function ends the program if it fails. */

#ifndef SPEECH_COMMON_H
#define SPEECH_COMMON_H

#include <omforge/runtime.h>

void stop(const char* problem, const char* detail) __attribute__((noreturn));
void check(omf_status status);
/* Filled with zeros. */
void* allocate(size_t bytes);
/* Adds a zero, so that a text file is a string. */
char* read_file(const char* path, size_t* bytes);

typedef struct Network {
  omf_model* model;
  omf_session* session;
} Network;

/* Refuses a container that the key's owner has not signed. */
Network open_network(const char* path, const char* verify_key_path);
void close_network(Network* network);
/* The first output of the last run. */
const float* floats_from(const Network* network);

#endif
