#ifndef OPS_SHAPING_INDEXING_H
#define OPS_SHAPING_INDEXING_H

#include "ops/common.h"

/* The gradient of the first input of an op whose first output is gt_gather(input, dim, index). */
gt_tensor gather_gradient(const op_backward *pass, int64_t dim, gt_tensor index);

/* Whether `t` is at least as large as the index in every dimension but `except`. */
bool covers_index(gt_tensor t, const gt_shape *index, int64_t except);
/* The part of it that is no larger in those dimensions. */
gt_tensor trim_to_index(gt_tensor t, const gt_shape *index, int64_t except);

#endif
