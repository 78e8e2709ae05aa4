/* Meta tensors, which record how they were made and take no memory for their values.
 *
 * A meta tensor stands for the local CPU tensor that the same calls would have made. An op with a
 * meta input gives a meta result, and gt_write to one is recorded too. gt_distribute, gt_to_global
 * and gt_to_device give a tensor with those values, and loading weights into one makes it a local
 * CPU tensor. Reading one works out its values and does not keep them. No gradient reaches it. */
#ifndef GESTALT_META_H
#define GESTALT_META_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Local. The placement of meta tensors, which counts as a local one on the CPU.
 * @python gestalt.device */
gt_placement gt_placement_meta(void);
#define GT_META GT_ON(gt_placement_meta(), GT_B)

/* Local.
 * @python Tensor.is_meta */
bool gt_is_meta(gt_tensor t);

/* Local. A meta tensor that stands for the present values of the local CPU tensor `t`.
 * @python Tensor.to */
gt_tensor gt_to_meta(gt_tensor t);

GT_END_DECLS
#endif
