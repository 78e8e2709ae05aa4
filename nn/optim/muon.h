/* Muon's direction: each matrix's momentum, made nearly orthogonal. */
#ifndef NN_OPTIM_MUON_H
#define NN_OPTIM_MUON_H

#include "nn/optim/optimizer.h"

/* Raises an error unless all are matrices. */
bool muon_check(const char *caller, const parameter_list *list);

/* Updates the momentum of each parameter that has a gradient, and sets the `gradient` of its state
 * to the direction in which to step. `scale` is GT_NONE, or the update kernel's for the gradients.
 * Gives the kernel's scale for the directions. */
gt_tensor muon_find_directions(const char *caller, const gt_optimizer *optimizer, gt_tensor scale);

#endif
