/* What the ops that work along one dimension share. */
#ifndef OPS_REDUCTION_LINES_H
#define OPS_REDUCTION_LINES_H

#include "ops/common.h"

/* Sees a dense array as [outer, length, inner]. */
array array_lines(const array *a, int64_t dim);

/* `x` with no P, and with each line along `dim` on one rank, as split_elsewhere leaves it. */
gt_tensor with_whole_lines(const char *caller, gt_tensor x, int64_t dim);

/* 0, 1 and so on along `dim`, as i64 that broadcasts to the shape of `x`. */
gt_tensor positions_along(gt_tensor x, int64_t dim);

/* Applies an op that also gives positions, which go to `indices` unless that is NULL. */
gt_tensor apply_with_indices(const op_call *call, gt_tensor *indices);

#endif
