#ifndef OPS_SHAPING_INDEXING_H
#define OPS_SHAPING_INDEXING_H

#include "ops/common.h"

/* The gradient of the first input of an op whose first output is gt_gather(input, dim, index). */
gt_tensor gather_gradient(const op_backward *pass, int64_t dim, gt_tensor index);

#endif
