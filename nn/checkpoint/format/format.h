/* The bytes of a safetensors header and of a set's index. Everything here is a pure function: it
 * opens no file, raises no error and needs no job. */
#ifndef NN_CHECKPOINT_FORMAT_FORMAT_H
#define NN_CHECKPOINT_FORMAT_FORMAT_H

#include "nn/checkpoint/problem.h"
#include "runtime/list.h"

#include <jansson.h>

enum {
  FORMAT_VERSION = 1,
  LENGTH_BYTES = 8,            /* before a header */
  MOST_JSON_BYTES = 100000000, /* as much as other readers of safetensors take */
  MOST_JSON_DEPTH = 8,
  MOST_JSON_VALUES = 10000000,
  MOST_TENSORS = 1000000,
  BLOCK_BYTES = 4 << 20, /* of a tensor, for each checksum */
};

#define INDEX_NAME "model.safetensors.index.json"
#define SINGLE_NAME "model.safetensors"
#define METADATA_KEY "__metadata__"

typedef struct blob {
  char *data;
  size_t size;
} blob;

/* A JSON object that is within the limits and repeats no key, or NULL. */
json_t *json_parse_object(const char *text, size_t size, problem *p);

typedef struct stored_tensor {
  char *name;
  gt_shape shape;
  gt_dtype dtype;        /* GT_DTYPE_DEFAULT for one that Gestalt lacks */
  int64_t offset, bytes; /* within the file */
  int file;              /* within its set */
  bool is_state;         /* of a checkpoint's optimiser */
  uint64_t *checksums;   /* of each block; NULL if its file has none */
} stored_tensor;

typedef LIST(stored_tensor) stored_list;
void stored_list_clear(stored_list *list);

/* How many bytes come before the data, given the first `size` bytes of a file of `file_bytes`. */
bool header_measure(const char *start, size_t size, int64_t file_bytes, size_t *header_bytes,
                    problem *p);
/* Fills an empty list with tensors that tile the rest of the file exactly, in order. */
bool header_parse(const char *start, size_t size, int64_t file_bytes, stored_list *tensors,
                  problem *p);
/* What comes before the data of these tensors, laid end to end whatever their offsets. Its
 * blocks' checksums are still to be set. */
bool header_write(const stored_list *tensors, blob *header, problem *p);

uint64_t checksum_of(const void *data, size_t bytes);
int64_t block_count(int64_t bytes);
/* Blocks are numbered through the whole file. checksums_seal follows the last. */
void checksums_set(blob *header, int64_t block, uint64_t checksum);
void checksums_seal(blob *header);
/* For header_write: a header up to the next key of its metadata, with room for the checksums. */
blob checksums_begin_header(const stored_list *tensors);
/* For header_parse: checks the header's own checksum, and gives the tensors theirs. */
bool checksums_read(const char *header, size_t size, stored_list *tensors, problem *p);

/* The other fields point into `root`. A map goes from a tensor's name to that of its file. */
typedef struct set_index {
  json_t *root, *weight_map;
  int64_t generation;           /* counts the folder's saves; 0 if Gestalt did not write it */
  json_t *state_map, *training; /* NULL unless it is a checkpoint's */
} set_index;

bool index_parse(const char *text, size_t size, set_index *index, problem *p);
/* Uses every field but `root`. */
bool index_write(const set_index *index, int64_t total_bytes, blob *text, problem *p);

#endif
