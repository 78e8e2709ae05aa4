/* What the reductions share. */
#ifndef OPS_REDUCTION_REDUCE_H
#define OPS_REDUCTION_REDUCE_H

#include "ops/common.h"

typedef struct reduction {
  dim_set dims;
  int64_t keep;
  int64_t function, dtype, with_index; /* for the ops that serve composites */
  double parameter; /* a correction, an order or a divisor; the plan does not depend on it */
} reduction;

/* The start of a reduction's definition. */
#define REDUCTION_OP(op_name)                                                                      \
  .name = (op_name), .operands = "x", .inputs = 1, .attribute_bytes = sizeof(reduction),           \
  .planned_bytes = offsetof(reduction, parameter), .compared_bytes = sizeof(reduction),            \
  .strided = true, .widens = true

gt_tensor reduction_apply(const op *definition, gt_tensor x, const gt_dims *dims, bool keep,
                          double parameter);

gt_shape reduced_shape(const gt_shape *shape, dim_set dims, bool keep);
int64_t reduced_count(const gt_shape *shape, dim_set dims);
/* In a composite: from the shape that keeps the reduced dimensions to the one asked for. */
gt_tensor reduction_result(const op_call *call, gt_tensor kept, gt_dtype dtype);
/* In a gradient: the reverse, for the output or its gradient. */
gt_tensor reduction_kept(const op_backward *pass, gt_tensor t);

/* These keep the reduced dimensions, give `dtype`, and have no gradient. */

/* A sum of some kind, or a deviation over dimensions that it gathers. Splits give P. */
gt_tensor reduce_by_sum(reduce_function function, gt_tensor x, dim_set dims, gt_dtype dtype);
/* The same for floats, divided before it is rounded. A divisor of 0 stands for 1. */
gt_tensor reduce_and_divide(reduce_function function, gt_tensor x, dim_set dims, gt_dtype dtype,
                            double divisor);
/* Reduces each shard where it lies, and gathers the results: one along `dims` for each shard. */
gt_tensor reduce_each_shard(reduce_function function, gt_tensor x, dim_set dims, gt_dtype dtype);
/* An extreme, a product or a logsumexp, which is that of those results. */
gt_tensor reduce_by_shard(reduce_function function, gt_tensor x, dim_set dims, gt_dtype dtype);

/* Gives each element that is `chosen` an equal share of `gradient`, and the rest zero. */
gt_tensor share_among(gt_tensor chosen, gt_tensor gradient, dim_set dims);

#endif
