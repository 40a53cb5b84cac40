/* Stands in for a device's microphone: it gives a sound file as mono PCM at the model's rate. */

#ifndef SPEECH_SOUND_FILE_H
#define SPEECH_SOUND_FILE_H

#include <stddef.h>

typedef struct SoundFile SoundFile;

SoundFile* open_sound_file(const char* path, int sample_rate);
/* Gives how many samples it wrote, which is 0 at the end. */
size_t read_sound(SoundFile* file, float* samples, size_t capacity);
void close_sound_file(SoundFile* file);

#endif
