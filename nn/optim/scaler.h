/* What an optimiser needs from the loss scaler. */
#ifndef NN_OPTIM_SCALER_H
#define NN_OPTIM_SCALER_H

#include "gestalt/optimizer.h"

struct gt_scaler {
  gt_scaler_options options;
  gt_device device;
  gt_tensor scale, clean_steps; /* local f64 scalars, the same on every rank */
  bool has_optimizer;
};

/* Grows or shrinks the scale after a step. `finite` is a bool scalar that says whether all the
 * step's gradients were finite. */
bool scaler_update(gt_scaler *scaler, gt_tensor finite);

#endif
