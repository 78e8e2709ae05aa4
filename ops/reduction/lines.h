/* What the ops that work along one dimension share. */
#ifndef OPS_REDUCTION_LINES_H
#define OPS_REDUCTION_LINES_H

#include "ops/common.h"

/* `x` with no P, and with each line along `dim` on one rank. A split of that dimension moves to the
 * one with the most to share out, by an all-to-all. Only a single line is gathered. */
gt_tensor with_whole_lines(const char *caller, gt_tensor x, int64_t dim);

/* The running sum, from the far end. */
gt_tensor reverse_cumsum(gt_tensor x, int64_t dim);
/* As scan_args describes, in `dtype` and with no gradient. */
gt_tensor scan_lines(map_function function, gt_tensor x, int64_t dim, gt_dtype dtype, bool reverse);

/* 0, 1 and so on along `dim`, as i64 that broadcasts to the shape of `x`. */
gt_tensor positions_along(gt_tensor x, int64_t dim);

/* Applies an op that also gives positions, which go to `indices` unless that is NULL. */
gt_tensor apply_with_indices(const op_call *call, gt_tensor *indices);

#endif
