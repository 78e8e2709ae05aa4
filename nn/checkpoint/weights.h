/* What is stored in a file or a set. Every rank has the same picture of it. */
#ifndef NN_CHECKPOINT_WEIGHTS_H
#define NN_CHECKPOINT_WEIGHTS_H

#include "gestalt/weights.h"
#include "nn/checkpoint/disk/file.h"

typedef struct stored_file {
  char *path;
  int64_t bytes;
  open_file held;   /* may be closed */
  const char *name; /* as `map` gives it; both are NULL for a single file */
  const json_t *map;
} stored_file;

struct gt_weights {
  char *path;
  char *target;    /* the index or the single file that `path` led to */
  set_index index; /* zeroed for a single file */
  LIST(stored_file) files;
  stored_list tensors; /* sorted by name */
  bool alone;
};

/* A checkpoint's state is left out unless `with_state`. */
gt_weights *weights_open(const char *caller, const char *path, bool with_state);
bool weights_check(const char *caller, const gt_weights *weights);
/* Orders stored tensors, for qsort. */
int stored_by_name(const void *a, const void *b);
/* NULL if there is none. */
const stored_tensor *weights_find(const gt_weights *weights, const char *name);

/* file_close follows this, even if it fails. */
bool weights_open_file(const gt_weights *weights, int number, open_file *file, problem *p);
/* Raises an error if a checkpoint's variables or random state are damaged. */
bool weights_training_is_intact(const char *caller, const gt_weights *weights);

bool weights_load(const char *caller, const gt_weights *weights, const gt_named_tensor *tensors,
                  int count, const gt_load_options *options);

/* Its parameters and buffers, in a list that the caller frees. */
gt_named_tensor *model_tensors(const gt_model *model, int *count);
/* Checks that the names can be stored and are distinct. */
bool names_check(const char *caller, const gt_named_tensor *tensors, int count);

#endif
