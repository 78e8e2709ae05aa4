#include "engine/parameter/loan.h"

#include "engine/graph/step_log.h"
#include "engine/launch.h"
#include "engine/write.h"
#include "runtime/error.h"
#include "sbp/boxing.h"

static gt_layout moved(gt_layout layout, gt_placement placement) {
  layout.placement = placement;
  return layout;
}

/* A loan that is used as its lender is, on a mesh of the same shape, is also sharded as that is. */
static bool takes_sharding(const tensor *lender, const gt_layout *layout) {
  gt_layout used = moved(*tensor_layout(lender), layout->placement);
  return lender->parameter.sharding && layout_equal(&used, layout) &&
         shape_equal(&lender->value.layout.placement->mesh, &layout->placement->mesh);
}

void loan_expire(tensor *loan) {
  loan->version.seen = loan->parameter.cast_writes = tensor_writes(loan) - 1;
}

static tensor *find_or_make(tensor *lender, const gt_layout *layout) {
  for (tensor *loan = lender->parameter.loans; loan; loan = loan->parameter.next_loan)
    if (layout_equal(tensor_layout(loan), layout))
      return loan;
  bool is_sharded = takes_sharding(lender, layout);
  gt_layout stored = is_sharded ? moved(lender->value.layout, layout->placement) : *layout;
  global value;
  if (!global_create(&value, &lender->value.shape, lender->value.local.dtype, &stored))
    return NULL;
  tensor *loan = tensor_create(&value);
  if (is_sharded) {
    loan->parameter.sharding = checked_calloc(1, sizeof *loan->parameter.sharding);
    loan->parameter.sharding->used = *layout;
    loan->parameter.sharding->gradient =
        moved(lender->parameter.sharding->gradient, layout->placement);
    loan->parameter.sharding->state = stored;
    loan->parameter.sharding->term_dtype = lender->parameter.sharding->term_dtype;
    loan->parameter.sharding->keeps_gathered = lender->parameter.sharding->keeps_gathered;
  }
  loan->parameter.is_parameter = loan->parameter.is_loan = true;
  tensor_follow(loan, lender);
  loan_expire(loan);
  loan->parameter.lender = lender;
  loan->parameter.next_loan = lender->parameter.loans;
  lender->parameter.loans = loan;
  return loan;
}

tensor *tensor_lend(const char *caller, tensor *lender, const gt_layout *layout) {
  tensor *loan = find_or_make(lender, layout);
  if (!loan)
    return NULL;
  loan->autograd.is_leaf = lender->autograd.is_leaf;
  /* A graph cannot know whether the lender will change between its replays. */
  if (!tensor_is_stale(loan) && !step_has_yet_to_use(loan))
    return loan;
  loan_expire(loan);
  global value = global_share(&lender->value);
  bool done = global_rebox(&value, &loan->value.layout,
                           &(boxing_cause){caller, "a tied parameter", true}) &&
              step_note_read(caller, loan) && tensor_begin_refresh(loan) &&
              launch_copy(caller, &loan->value.local, &value.local);
  loan->value.lineage = lender->value.lineage;
  global_release(&value);
  if (done)
    loan->version.seen = tensor_writes(lender);
  return done ? loan : NULL;
}
