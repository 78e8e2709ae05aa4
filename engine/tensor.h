/* What a handle refers to: a global value, its version, and its place on the tape. */
#ifndef ENGINE_TENSOR_H
#define ENGINE_TENSOR_H

#include "gestalt/tensor.h"
#include "sbp/global.h"

/* Counts the writes to a tensor. Its views, loans and saved copies share it. */
typedef struct write_count {
  uint64_t value;
  int references;
} write_count;

/* The layouts of a parameter that ZeRO shards. Its value has the layout that it is stored in. */
typedef struct sharding {
  gt_layout used, state;
  gt_layout
      gradient; /* after any backward pass; if that is `used`, a final pass gives it `state` */
  struct tensor *partial; /* the gradient of the backward pass under way, before it is scattered */
  struct tensor *successor; /* the parameter that is likely to be gathered next */
  gt_dtype last_dtype;      /* that it was last gathered in */
} sharding;

typedef struct tensor {
  global value; /* with no memory while a parameter is only declared */
  int references;
  uint64_t serial; /* grows with every tensor made */

  write_count *writes;
  bool is_view;
  uint64_t writes_seen; /* by a view when it was made, or by a loan when it was last refreshed */

  struct node *node; /* that made it, if one was recorded */
  int output;
  bool is_leaf;        /* it needs a gradient, and no node made it */
  bool is_parameter;   /* or a cast or view of one */
  bool is_gradient;    /* a leaf's. It never gets a node, which could refer back to that leaf */
  int tape_references; /* while there are any it gets no node, for the same reason */
  struct tensor *gradient;
  int uses_left; /* of a leaf, in the backward pass under way */

  sharding *sharding;
  struct tensor *loans; /* a parameter's copies on other placements, linked by `next_loan` */
  struct tensor *next_loan;
  bool is_loan;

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
/* Makes a new tensor share the count of `base`'s writes, as of now. */
void tensor_follow(tensor *t, const tensor *base);
tensor *tensor_retain(tensor *t);
/* Accepts NULL. */
void tensor_release(tensor *t);
uint64_t tensor_next_serial(void);

static inline bool tensor_is_stale(const tensor *t) {
  return (t->is_view || t->is_loan) && t->writes_seen != t->writes->value;
}

/* Raises an error if it is stale. */
bool tensor_check_fresh(const char *caller, const tensor *t);

/* The layout that ops see, that of the finished gradient, and that of optimiser state. */
static inline const gt_layout *tensor_layout(const tensor *t) {
  return t->sharding ? &t->sharding->used : &t->value.layout;
}

static inline gt_layout tensor_gradient_layout(const tensor *t) {
  const sharding *s = t->sharding;
  if (!s)
    return layout_replace(t->value.layout, GT_P, GT_B);
  return layout_equal(&s->gradient, &s->used) ? s->state : s->gradient;
}

static inline const gt_layout *tensor_state_layout(const tensor *t) {
  return t->sharding ? &t->sharding->state : &t->value.layout;
}

static inline bool tensor_is_gathered_for_use(const tensor *t) {
  return t->sharding && !layout_equal(&t->sharding->used, &t->value.layout);
}

static inline bool tensor_requires_grad(const tensor *t) {
  return t->is_leaf || t->node;
}

/* Gives the tensor dense memory that no other tensor's value depends on, and keeps it there. */
bool tensor_fix_address(tensor *t);
/* Call this before changing a tensor's elements. It refuses a view and a loan. */
bool tensor_begin_write(const char *caller, tensor *t);
/* The same, but it refuses nothing and counts no write. */
bool tensor_begin_refresh(tensor *t);

/* A parameter's value in f16 or bf16, cast at most once between writes. NULL if that fails. */
const global *tensor_cached_cast(tensor *parameter, gt_dtype dtype);

/* What to convert, for a use of `t` in `dtype`: its cached cast where that serves, or its value. */
const global *tensor_source(tensor *t, gt_dtype dtype);

static inline bool tensor_cast_is_fresh(const tensor *t) {
  return t->cast.memory && t->cast_writes == t->writes->value;
}

#endif
