#include "engine/tensor.h"

#include "engine/autograd/hook.h"
#include "engine/autograd/node.h"
#include "engine/link.h"
#include "engine/origin.h"
#include "engine/shared_conversion.h"
#include "runtime/error.h"
#include "runtime/recycler.h"

#include <stdlib.h>

static recycler tensors = {.record_bytes = sizeof(tensor)};
static recycler write_counts = {.record_bytes = sizeof(write_count)};
static uint64_t next_serial;

uint64_t tensor_next_serial(void) {
  return next_serial;
}

static tensor *create(const global *value, write_count *writes) {
  tensor *t = recycler_take(&tensors);
  t->value = *value;
  t->references = 1;
  t->serial = next_serial++;
  t->version.writes = writes;
  writes->references++;
  return t;
}

tensor *tensor_create(const global *value) {
  write_count *writes = recycler_take(&write_counts);
  writes->serial = next_serial;
  return create(value, writes);
}

/* The two tensors may go on sharing memory, because whichever is written first copies itself. A
 * part of a larger buffer is copied now, so that it does not keep the rest alive. */
tensor *tensor_create_independent(global *value) {
  storage *memory = value->memory;
  if (memory->fixed || !array_is_packed(&value->local) ||
      array_bytes(&value->local) < memory->bytes) {
    if (!global_copy_in_order(value, value->local.dtype, array_order(&value->local))) {
      global_release(value);
      return NULL;
    }
  } else if (memory->references > 1) {
    memory->aliased = true;
  }
  return tensor_create(value);
}

tensor *tensor_create_view(const global *value, const tensor *base) {
  tensor *view = create(value, base->version.writes);
  view->version.is_view = true;
  view->version.seen = tensor_writes(base);
  view->parameter.is_parameter = base->parameter.is_parameter;
  return view;
}

static void release_count(write_count *writes) {
  if (--writes->references == 0)
    recycler_give(&write_counts, writes);
}

void tensor_follow(tensor *t, const tensor *base) {
  base->version.writes->references++;
  release_count(t->version.writes);
  t->version.writes = base->version.writes;
  t->version.seen = tensor_writes(base);
}

tensor *tensor_retain(tensor *t) {
  t->references++;
  return t;
}

/* Gives the parameter that was to be prefetched after it, whose reference passes to the caller. */
static tensor *destroy(tensor *t) {
  tensor *successor = t->parameter.sharding ? t->parameter.sharding->successor : NULL;
  if (t->fusion.was_converted)
    conversions_forget(t);
  if (t->fusion.origin)
    t->fusion.origin->release(t->fusion.origin);
  global_release(&t->value);
  global_release(&t->parameter.cast);
  global_release(&t->parameter.cast_scale);
  if (t->autograd.keeper || t->autograd.hooks) {
    hook_remove(t->autograd.keeper);
    hooks_remove_all(&t->autograd.hooks);
  }
  tensor_release(t->autograd.gradient);
  for (tensor *loan = t->parameter.loans; loan; loan = loan->parameter.next_loan)
    loan->parameter.lender = NULL;
  tensor_release(t->parameter.loans);
  tensor_release(t->parameter.next_loan);
  if (t->parameter.sharding) {
    tensor_release(t->parameter.sharding->partial);
    free(t->parameter.sharding);
  }
  node_release(t->autograd.node);
  link_remove(t);
  release_count(t->version.writes);
  recycler_give(&tensors, t);
  return successor;
}

/* A loop, not recursion, since a chain of successors is as long as its model. */
void tensor_release(tensor *t) {
  while (t && --t->references == 0)
    t = destroy(t);
  if (t && t->version.anchor)
    anchor_drop_history(t->version.anchor);
}

bool tensor_check_fresh(const char *caller, const tensor *t) {
  return !tensor_is_stale(t) ||
         gt_fail(
             "%s: the view %s is stale, because its base has been written. Take the view again, "
             "or keep a gt_contiguous copy",
             caller, global_text(&t->value).text);
}

bool tensor_own_memory(tensor *t) {
  if (!global_compute(&t->value))
    return false;
  storage *memory = t->value.memory;
  memory->aliased &= memory->references > 1;
  if (memory->fixed || (!memory->aliased && array_is_dense(&t->value.local)))
    return true;
  return global_copy(&t->value, t->value.local.dtype);
}

bool tensor_fix_address(tensor *t) {
  if (t->version.is_view)
    return true;
  if (!tensor_own_memory(t))
    return false;
  t->value.memory->fixed = true;
  return true;
}
