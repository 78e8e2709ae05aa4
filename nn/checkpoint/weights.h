/* What is stored in a file or a set. Every rank has the same picture of it. */
#ifndef NN_CHECKPOINT_WEIGHTS_H
#define NN_CHECKPOINT_WEIGHTS_H

#include "gestalt/weights.h"
#include "nn/checkpoint/format.h"

typedef struct stored_file {
  char *path;
  int64_t bytes;
} stored_file;

struct gt_weights {
  char *path;
  set_index index; /* zeroed for a single file */
  LIST(stored_file) files;
  stored_list tensors; /* sorted by name */
  bool alone;
};

/* A checkpoint's state is left out unless `with_state`. */
gt_weights *weights_open(const char *caller, const char *path, bool with_state);
bool weights_check(const char *caller, const gt_weights *weights);
/* NULL if there is none. */
const stored_tensor *weights_find(const gt_weights *weights, const char *name);

bool weights_load(const char *caller, const gt_weights *weights, const gt_named_tensor *tensors,
                  int count, const gt_load_options *options);

/* Its parameters and buffers, in a list that the caller frees. */
gt_named_tensor *model_tensors(const gt_model *model, int *count);
/* Checks that the names can be stored and are distinct. */
bool names_check(const char *caller, const gt_named_tensor *tensors, int count);

#endif
