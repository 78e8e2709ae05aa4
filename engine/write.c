#include "engine/write.h"

#include "engine/graph/step_log.h"
#include "engine/link.h"
#include "engine/parameter/prefetch.h"
#include "fusion/fusion.h"
#include "runtime/error.h"

bool tensor_begin_refresh(tensor *t) {
  if (t->parameter.sharding && !t->parameter.is_loan) /* a loan's lender has dropped them */
    prefetches_drop();
  storage *cast = t->parameter.cast.memory;
  if (!tensor_own_memory(t) || !storage_before_write(t->value.memory) ||
      (cast && !storage_before_write(cast)))
    return false;
  step_note_write(t);
  return true;
}

/* These tensors have become copies. Writing to one is allowed, but is likely meant for what it was
 * taken from. */
static void warn_if_lost(const char *caller, tensor *t) {
  static bool warned_of_part;
  static bool warned_of_gradient;
  if (t->version.link && link_base_is_seen(t))
    warn_once(
        &warned_of_part,
        "%s: this changes a part from gt_to_local, but not its global tensor. Only gt_write and "
        "ops in place change that, and only if nothing else has written to it since the part "
        "was taken. Take the part again, or if a copy is meant, use gt_contiguous",
        caller);
  link_remove(t);
  if (t->autograd.is_superseded)
    warn_once(&warned_of_gradient,
              "%s: this changes a gradient from before the last backward pass, and not the leaf's "
              "present one. Ask for gt_grad again, or if a copy is meant, use gt_contiguous",
              caller);
}

bool tensor_begin_write(const char *caller, tensor *t) {
  if (t->version.is_view || t->parameter.is_loan)
    return gt_fail("%s: a view is read-only, since the layout decides whether it shares its base's "
                   "memory. Write into a region of the base, or into a gt_contiguous copy",
                   caller);
  warn_if_lost(caller, t);
  if (!tensor_begin_refresh(t))
    return false;
  t->version.writes->value++;
  return true;
}
