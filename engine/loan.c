#include "engine/loan.h"

#include "engine/capture.h"
#include "engine/launch.h"
#include "sbp/boxing.h"

static tensor *find_or_make(tensor *lender, const gt_layout *layout) {
  for (tensor *loan = lender->loans; loan; loan = loan->next_loan)
    if (layout_equal(&loan->value.layout, layout))
      return loan;
  global value;
  if (!global_create(&value, &lender->value.shape, lender->value.local.dtype, layout))
    return NULL;
  tensor *loan = tensor_create(&value);
  loan->is_parameter = loan->is_loan = true;
  loan->lent_writes = lender->writes->value - 1;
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
  if (loan->lent_writes == lender->writes->value && !capture_has_yet_to_use(loan))
    return loan;
  global value = global_share(&lender->value);
  bool done = global_rebox(&value, layout, &(boxing_cause){caller, "a tied parameter", true}) &&
              capture_note_read(caller, loan) && tensor_begin_write(caller, loan) &&
              launch_copy(caller, &loan->value.local, &value.local);
  global_release(&value);
  if (done)
    loan->lent_writes = lender->writes->value;
  return done ? loan : NULL;
}
