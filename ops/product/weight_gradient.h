#ifndef OPS_PRODUCT_WEIGHT_GRADIENT_H
#define OPS_PRODUCT_WEIGHT_GRADIENT_H

#include "ops/common.h"

/* Sets the gradient of the second input to dy^T x, and of the third, if it needs one. A weight that
 * autocast narrowed gets its gradient in f32, added straight to what it has. */
void set_weight_gradient(op_backward *pass, gt_tensor dy, gt_tensor x);

#endif
