/* Writing one safetensors file with its checksums, on any thread. */
#ifndef NN_CHECKPOINT_DISK_OUTPUT_H
#define NN_CHECKPOINT_DISK_OUTPUT_H

#include "nn/checkpoint/disk/file.h"

typedef struct output {
  open_file file;
  blob *header; /* the caller's, from header_write */
  int64_t blocks;
} output;

/* file_close follows this, even if it fails. */
bool output_begin(output *out, const char *path, blob *header, problem *p);
/* Each tensor's elements, in the header's order. */
bool output_tensor(output *out, const void *data, size_t bytes, problem *p);
/* Completes the header, and puts the file on the disk. */
bool output_finish(output *out, problem *p);

#endif
