/* What the ops that move elements about are composed with. As in common.h, temporaries are left to
 * the caller's scope. */
#ifndef OPS_SHAPING_COMPOSE_H
#define OPS_SHAPING_COMPOSE_H

#include "ops/common.h"

/* The start of a composite's definition. The inputs after the first `required` are optional. */
#define COMPOSED(op_name, names, required, count, function, rule)                                  \
  .name = (op_name), .operands = (names), .inputs = (count),                                       \
  .optional = INPUT(count) - INPUT(required), .compose = (function), .rule_text = (rule)

#define REALIGNS "keeps every split; along the dimension, each rank fetches only what it lacks"
#define EXCHANGES "a split of a dimension that it changes moves to another dimension"

/* `x` with no split along `dims`. Each such split moves to another dimension, which exchanges the
 * shards, and is gathered only if none is long enough. */
gt_tensor split_elsewhere(const char *caller, gt_tensor x, dim_set dims);
/* For `infer`: the same for the dimensions of the first input that have no factor, or whose units,
 * such as heads, may not divide among the ranks. */
void rule_split_elsewhere(layout_rule *rule);

/* B on the placement of `t`. */
gt_layout everywhere(gt_tensor t);
/* The i64 vector first, first + step and so on, B on the placement of `beside`. */
gt_tensor count_from(int64_t first, int64_t count, int64_t step, gt_tensor beside);
/* A vector as a view of `ndim` dimensions that lies along `dim`. */
gt_tensor vector_along(gt_tensor vector, int64_t dim, int64_t ndim);

#endif
