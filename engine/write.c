#include "engine/write.h"

#include "engine/graph/step_log.h"
#include "engine/parameter/prefetch.h"
#include "runtime/error.h"

bool tensor_begin_refresh(tensor *t) {
  if (t->parameter.sharding)
    prefetches_drop();
  if (!tensor_own_memory(t))
    return false;
  step_note_write(t);
  return true;
}

bool tensor_begin_write(const char *caller, tensor *t) {
  if (t->version.is_view || t->parameter.is_loan)
    return gt_fail("%s: a view is read-only, since the layout decides whether it shares its base's "
                   "memory. Write into a region of the base, or into a gt_contiguous copy",
                   caller);
  if (!tensor_begin_refresh(t))
    return false;
  t->version.writes->value++;
  return true;
}
