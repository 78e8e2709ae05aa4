#include "engine/loan.h"

#include "engine/capture.h"
#include "engine/launch.h"
#include "runtime/error.h"
#include "sbp/boxing.h"

static gt_layout moved(gt_layout layout, gt_placement placement) {
  layout.placement = placement;
  return layout;
}

/* A loan that is used as its lender is, on a mesh of the same shape, is also sharded as that is. */
static bool takes_sharding(const tensor *lender, const gt_layout *layout) {
  gt_layout used = moved(*tensor_layout(lender), layout->placement);
  return lender->sharding && layout_equal(&used, layout) &&
         shape_equal(&lender->value.layout.placement->mesh, &layout->placement->mesh);
}

void loan_expire(tensor *loan) {
  loan->writes_seen = loan->cast_writes = loan->writes->value - 1;
}

static tensor *find_or_make(tensor *lender, const gt_layout *layout) {
  for (tensor *loan = lender->loans; loan; loan = loan->next_loan)
    if (layout_equal(tensor_layout(loan), layout))
      return loan;
  bool is_sharded = takes_sharding(lender, layout);
  gt_layout stored = is_sharded ? moved(lender->value.layout, layout->placement) : *layout;
  global value;
  if (!global_create(&value, &lender->value.shape, lender->value.local.dtype, &stored))
    return NULL;
  tensor *loan = tensor_create(&value);
  if (is_sharded) {
    loan->sharding = checked_calloc(1, sizeof *loan->sharding);
    loan->sharding->used = *layout;
    loan->sharding->gradient = moved(lender->sharding->gradient, layout->placement);
    loan->sharding->state = stored;
  }
  loan->is_parameter = loan->is_loan = true;
  tensor_follow(loan, lender);
  loan_expire(loan);
  loan->next_loan = lender->loans;
  lender->loans = loan;
  return loan;
}

tensor *tensor_lend(const char *caller, tensor *lender, const gt_layout *layout) {
  tensor *loan = find_or_make(lender, layout);
  if (!loan)
    return NULL;
  loan->is_leaf = lender->is_leaf;
  /* A graph cannot know whether the lender will change between its replays. */
  if (!tensor_is_stale(loan) && !capture_has_yet_to_use(loan))
    return loan;
  loan_expire(loan);
  global value = global_share(&lender->value);
  bool done = global_rebox(&value, &loan->value.layout,
                           &(boxing_cause){caller, "a tied parameter", true}) &&
              capture_note_read(caller, loan) && tensor_begin_refresh(loan) &&
              launch_copy(caller, &loan->value.local, &value.local);
  global_release(&value);
  if (done)
    loan->writes_seen = lender->writes->value;
  return done ? loan : NULL;
}
