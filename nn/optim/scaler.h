/* What an optimiser needs from the loss scaler. */
#ifndef NN_OPTIM_SCALER_H
#define NN_OPTIM_SCALER_H

#include "gestalt/optimizer.h"

/* An iteration is the steps of several optimisers that count as one. Each step sets the scale anew
 * from what it was before the iteration, so the scale is always up to date, and moves only once. */
struct gt_scaler {
  gt_scaler_options options;
  gt_device device;
  int owners; /* the optimisers that point to it */

  /* Local scalars, the same on every rank. All but the last are f64. */
  gt_tensor scale, clean_steps;
  gt_tensor applied; /* the scale that the gradients have, which may be an earlier one */
  gt_tensor scale_before, clean_steps_before;
  gt_tensor finite; /* whether all the iteration's gradients so far were */

  /* Each number is unique among all scalers. */
  uint64_t iteration; /* 0 between gt_scaler_update and the next one */
  uint64_t period;    /* names the time since the last gt_scaler_update */

  int64_t steps, usual_steps; /* in this iteration so far, and in the one before */
  bool ends_by_update;        /* the last iteration was ended by gt_scaler_update */
  bool has_scaled;
  bool has_news; /* `finite` has changed since `scale` was last set */
};

/* Comes before an optimiser's gradients are unscaled. `last_stepped` is the iteration of its last
 * step: if that is the present one, a new one begins. */
bool scaler_join(gt_scaler *scaler, uint64_t last_stepped);
/* `finite` is a bool scalar that says whether all of one optimiser's gradients are finite. */
bool scaler_note(gt_scaler *scaler, gt_tensor finite);
/* Counts a step, and grows or shrinks the scale. */
bool scaler_end_step(gt_scaler *scaler);

#endif
