#include "nn/checkpoint/outgoing.h"

#include "engine/graph/step_log.h"
#include "engine/handle.h"
#include "engine/host_sharing.h"
#include "gestalt/job.h"
#include "sbp/boxing.h"

/* Wide dtypes come first, which aligns every tensor in its file. Then come large tensors, so that
 * the small ones can even out the writers' loads. */
static int by_size(const void *left, const void *right) {
  const outgoing *a = left;
  const outgoing *b = right;
  int wider = (int)gt_dtype_size(b->stored.dtype) - (int)gt_dtype_size(a->stored.dtype);
  if (wider)
    return wider;
  if (a->stored.bytes != b->stored.bytes)
    return a->stored.bytes > b->stored.bytes ? -1 : 1;
  return a->position - b->position;
}

outgoing *outgoing_list(const char *caller, const gt_named_tensor *tensors, int count,
                        int first_state, gt_dtype dtype) {
  if (!step_allows(caller) || !names_check(caller, tensors, count))
    return NULL;
  outgoing *list = checked_calloc((size_t)count, sizeof *list);
  for (int i = 0; i < count; i++) {
    const tensor *t = handle_use(caller, tensors[i].tensor);
    if (!t) {
      free(list);
      return NULL;
    }
    gt_dtype own = t->value.local.dtype;
    stored_tensor stored = {.name = (char *)tensors[i].name,
                            .shape = t->value.shape,
                            .dtype = dtype && dtype_is_float(own) ? dtype : own,
                            .is_state = i >= first_state};
    stored.bytes = shape_count(&stored.shape) * (int64_t)gt_dtype_size(stored.dtype);
    list[i] = (outgoing){stored, &t->value, i};
  }
  qsort(list, (size_t)count, sizeof *list, by_size);
  return list;
}

void outgoing_agree(const char *caller, const outgoing *list, int count) {
  uint64_t lineage = 0;
  for (int i = 0; i < count; i++)
    lineage += list[i].value->lineage;
  meet_all_ranks(caller, lineage);
}

bool outgoing_collect(const char *caller, const outgoing *item, int writer, global *whole) {
  const bool is_local = item->value->layout.placement->local;
  const gt_dtype dtype = item->stored.dtype;
  *whole = global_share(item->value);
  bool done = true;
  if (!is_local) {
    gt_layout there = GT_ON(placement_intern(GT_CPU, false, &GT_SHAPE(1), &writer), GT_B);
    done = global_convert(whole, dtype, &there, &(boxing_cause){caller, "a saved tensor", true});
  } else if (gt_rank() == writer) {
    done = global_move(whole, gt_placement_local(GT_CPU));
  }
  if (done && gt_rank() == writer &&
      ((global_is_exclusive(whole) && whole->local.dtype == dtype) || global_copy(whole, dtype)))
    return true;
  global_release(whole);
  return done && gt_rank() != writer;
}
