#include "engine/tensor.h"

#include "engine/capture.h"
#include "engine/gather.h"
#include "engine/launch.h"
#include "engine/tape.h"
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
  t->writes = writes;
  writes->references++;
  return t;
}

tensor *tensor_create(const global *value) {
  return create(value, recycler_take(&write_counts));
}

/* Sharing is invisible, because whichever tensor is written first copies itself. A part of a larger
 * buffer is copied now, so that it does not keep the rest alive. */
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
  tensor *view = create(value, base->writes);
  view->is_view = true;
  view->writes_seen = base->writes->value;
  view->is_parameter = base->is_parameter;
  return view;
}

static void release_count(write_count *writes) {
  if (--writes->references == 0)
    recycler_give(&write_counts, writes);
}

void tensor_follow(tensor *t, const tensor *base) {
  base->writes->references++;
  release_count(t->writes);
  t->writes = base->writes;
  t->writes_seen = base->writes->value;
}

tensor *tensor_retain(tensor *t) {
  t->references++;
  return t;
}

/* Gives its successor, whose reference passes to the caller. */
static tensor *destroy(tensor *t) {
  tensor *successor = t->sharding ? t->sharding->successor : NULL;
  global_release(&t->value);
  global_release(&t->cast);
  tensor_release(t->gradient);
  tensor_release(t->loans);
  tensor_release(t->next_loan);
  if (t->sharding) {
    tensor_release(t->sharding->partial);
    free(t->sharding);
  }
  node_release(t->node);
  release_count(t->writes);
  recycler_give(&tensors, t);
  return successor;
}

/* A loop, not recursion, since a chain of successors is as long as its model. */
void tensor_release(tensor *t) {
  while (t && --t->references == 0)
    t = destroy(t);
}

bool tensor_check_fresh(const char *caller, const tensor *t) {
  return !tensor_is_stale(t) ||
         gt_fail(
             "%s: the view %s is stale, because its base has been written. Take the view again, "
             "or keep a gt_contiguous copy",
             caller, global_text(&t->value).text);
}

static bool make_writable(tensor *t) {
  storage *memory = t->value.memory;
  memory->aliased &= memory->references > 1;
  if (memory->fixed || (!memory->aliased && array_is_dense(&t->value.local)))
    return true;
  return global_copy(&t->value, t->value.local.dtype);
}

bool tensor_fix_address(tensor *t) {
  if (t->is_view)
    return true;
  if (!make_writable(t))
    return false;
  t->value.memory->fixed = true;
  return true;
}

bool tensor_begin_refresh(tensor *t) {
  if (t->sharding)
    prefetches_drop();
  if (!make_writable(t))
    return false;
  capture_note_write(t);
  return true;
}

bool tensor_begin_write(const char *caller, tensor *t) {
  if (t->is_view || t->is_loan)
    return gt_fail("%s: a view is read-only, since the layout decides whether it shares its base's "
                   "memory. Write into a region of the base, or into a gt_contiguous copy",
                   caller);
  if (!tensor_begin_refresh(t))
    return false;
  t->writes->value++;
  return true;
}

/* The copy is refreshed in place. Whatever saved it notices, since the parameter was written. */
const global *tensor_cached_cast(tensor *parameter, gt_dtype dtype) {
  global *cast = &parameter->cast;
  bool fits = cast->memory && cast->local.dtype == dtype;
  if (fits && tensor_cast_is_fresh(parameter)) {
    capture_note_cast(parameter, true);
    return cast;
  }
  if (!fits) {
    global_release(cast);
    if (!global_create(cast, &parameter->value.shape, dtype, &parameter->value.layout))
      return NULL;
  }
  if (!launch_copy("cast", &cast->local, &parameter->value.local)) {
    global_release(cast);
    return NULL;
  }
  parameter->cast_writes = parameter->writes->value;
  capture_note_cast(parameter, false);
  return cast;
}

const global *tensor_source(tensor *t, gt_dtype dtype) {
  bool is_cached = t->is_parameter && !t->is_view && !t->node && dtype_is_half(dtype) &&
                   t->value.local.dtype == GT_F32 && !layout_has(&t->value.layout, GT_P);
  return is_cached ? tensor_cached_cast(t, dtype) : &t->value;
}
