/* What a handle refers to: a global value, its version, and its place on the tape. */
#ifndef ENGINE_TENSOR_H
#define ENGINE_TENSOR_H

#include "gestalt/tensor.h"
#include "sbp/global.h"

/* Counts the writes to a tensor. Its views and saved copies share it. */
typedef struct write_count {
  uint64_t value;
  int references;
} write_count;

typedef struct tensor {
  global value; /* with no memory while a parameter is only declared */
  int references;
  uint64_t serial; /* grows with every tensor made */

  write_count *writes;
  bool is_view;
  uint64_t writes_seen; /* by a view, when it was made */

  struct node *node; /* that made it, if one was recorded */
  int output;
  bool is_leaf;      /* it needs a gradient, and no node made it */
  bool is_parameter; /* or a cast or view of one */
  struct tensor *gradient;
  int uses_left; /* of a leaf, in the backward pass under way */

  global cast; /* a parameter in autocast's dtype, as of `cast_writes` */
  uint64_t cast_writes;

  uint64_t capture_run; /* the last run of a graph that used it, and its record there */
  int capture_record;
} tensor;

/* Takes over the value's reference to its memory, which nothing else may write through. */
tensor *tensor_create(const global *value);
/* The same for a value that may share another tensor's memory. NULL if a needed copy fails. */
tensor *tensor_create_independent(global *value);
/* A read-only tensor that goes stale when `base` is written. */
tensor *tensor_create_view(const global *value, const tensor *base);
tensor *tensor_retain(tensor *t);
/* Accepts NULL. */
void tensor_release(tensor *t);
uint64_t tensor_next_serial(void);

static inline bool tensor_is_stale(const tensor *t) {
  return t->is_view && t->writes_seen != t->writes->value;
}

/* Raises an error if it is stale. */
bool tensor_check_fresh(const char *caller, const tensor *t);

static inline bool tensor_requires_grad(const tensor *t) {
  return t->is_leaf || t->node;
}

/* Gives the tensor dense memory that no other tensor's value depends on, and keeps it there. */
bool tensor_fix_address(tensor *t);
/* Call this before changing a tensor's elements. It refuses a view. */
bool tensor_begin_write(const char *caller, tensor *t);

/* A parameter's value in f16 or bf16, cast at most once between writes. NULL if that fails. */
const global *tensor_cached_cast(tensor *parameter, gt_dtype dtype);

static inline bool tensor_cast_is_fresh(const tensor *t) {
  return t->cast.memory && t->cast_writes == t->writes->value;
}

#endif
