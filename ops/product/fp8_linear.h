#ifndef OPS_PRODUCT_FP8_LINEAR_H
#define OPS_PRODUCT_FP8_LINEAR_H

#include "engine/op.h"

/* Runs the call of a linear layer: in FP8 if the autocast scope and its whole shapes say so. */
gt_tensor linear_apply(const op_call *call);

#endif
