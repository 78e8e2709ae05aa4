/* What a handle refers to: a global value, with a struct for each concern that has a stake in it.
 */
#ifndef ENGINE_TENSOR_H
#define ENGINE_TENSOR_H

#include "engine/autograd/state.h"
#include "engine/fusion_state.h"
#include "engine/graph/state.h"
#include "engine/parameter/state.h"
#include "gestalt/tensor.h"

/* Counts the writes to a tensor. Its views, loans and saved copies share the one counter. */
typedef struct write_count {
  uint64_t value;
  uint64_t serial; /* of the tensor that it was made for */
  int references;
} write_count;

/* A view or a loan is stale once the count has moved on from `seen`. It may then not be used,
 * unless it has a link, by which it is taken again. */
typedef struct version_state {
  write_count *writes;
  uint64_t seen; /* the count when a view was made, or when a loan was last refreshed */
  bool is_view;
  bool was_linked_to;       /* unlike `anchor`, it does not depend on when handles are released */
  struct tensor_link *link; /* to its base (link.h) */
  struct anchor *anchor;    /* while any link leads here */
} version_state;

typedef struct tensor {
  global value; /* it has no memory while a parameter is only declared */
  int references;
  uint64_t serial; /* grows with every tensor made */

  version_state version;
  autograd_state autograd;
  parameter_state parameter;
  step_state step;
  fusion_state fusion;
} tensor;

/* Takes over the value's reference to its memory, which nothing else may write through. */
tensor *tensor_create(const global *value);
/* The same for a value that may share another tensor's memory. NULL if a needed copy fails. */
tensor *tensor_create_independent(global *value);
/* A read-only tensor that goes stale when `base` is written. */
tensor *tensor_create_view(const global *value, const tensor *base);
/* Makes a tensor share `base`'s count of writes, and take its present value as seen. */
void tensor_follow(tensor *t, const tensor *base);
tensor *tensor_retain(tensor *t);
/* Accepts NULL. */
void tensor_release(tensor *t);
uint64_t tensor_next_serial(void);

static inline uint64_t tensor_writes(const tensor *t) {
  return t->version.writes->value;
}

static inline bool tensor_is_stale(const tensor *t) {
  return (t->version.is_view || t->parameter.is_loan) && t->version.seen != tensor_writes(t);
}

/* Raises an error if it is stale. */
bool tensor_check_fresh(const char *caller, const tensor *t);

/* Whether it is a stale live view that will need a gradient once it has been taken again. */
bool tensor_will_require_grad(const tensor *t);

static inline bool tensor_requires_grad(const tensor *t) {
  return t->autograd.is_leaf || t->autograd.node ||
         (t->version.link && tensor_will_require_grad(t));
}

/* The layout that ops see. Under ZeRO 3 it is not the one that the value is stored in. */
static inline const gt_layout *tensor_layout(const tensor *t) {
  return t->parameter.sharding ? &t->parameter.sharding->used : &t->value.layout;
}

/* Gives the tensor dense memory that no other tensor's value depends on. */
bool tensor_own_memory(tensor *t);
/* The same, and keeps it at that address from now on. */
bool tensor_fix_address(tensor *t);

#endif
