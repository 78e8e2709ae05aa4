/* What the op families share. Helpers that give tensors leave their temporaries to the caller's
 * scope, and may give back the very handle that they were given. */
#ifndef OPS_COMMON_H
#define OPS_COMMON_H

#include "engine/convert.h"
#include "engine/op.h"
#include "gestalt.h"
#include "kernels/kernels.h"

/* A bit for each dimension. */
typedef uint64_t dim_set;

static inline bool dim_set_has(dim_set set, int64_t dim) {
  return set >> dim & 1U;
}

/* Resolves a dimension of `t`. As in PyTorch, a tensor with none accepts 0 and -1. */
bool dim_of(const char *caller, gt_tensor t, int64_t *dim);
/* The same for a list, where GT_ALL_DIMS means all. */
bool dims_of(const char *caller, gt_tensor t, const gt_dims *dims, dim_set *set);

/* Whether more than one rank shares out any of these dimensions. */
bool is_split_along(gt_tensor t, dim_set dims);
/* The layout of a vector that lies along dimension `dim` of `t`. */
gt_layout layout_along(gt_tensor t, int64_t dim);

/* Gives `result`, having noted that it has the rows of `x`, or some of them (engine/origin.h). */
gt_tensor with_origin_of(gt_tensor x, gt_tensor result, int64_t slice_dim, int64_t slice_start);

gt_tensor as_dtype(gt_tensor t, gt_dtype dtype);
/* Reduces a P once, for a composite that would otherwise do so in several ops. */
gt_tensor without_partial(const char *caller, gt_tensor x);
/* As gt_sum and gt_mean, but P even in 16 bits. They are for gradients, which are reduced later and
 * in their own dtype, and for losses, whose terms have one sign and so do not cancel. */
gt_tensor sum_in_parts(gt_tensor x, gt_dims dims);
gt_tensor mean_in_parts(gt_tensor x, gt_dims dims);
/* Undoes broadcasting, for a gradient. */
gt_tensor sum_to_shape(gt_tensor t, const gt_shape *shape);

/* For `infer`: refuses the call unless the inputs with these INPUT bits, where present, are floats
 * of one dtype; or unless this input is i32 or i64. */
bool require_floats(const op_call *call, const layout_rule *rule, unsigned inputs);
bool require_indices(const op_call *call, const layout_rule *rule, int input);

/* For `infer`: gives `out` the shape and factors of `in`. */
static inline void operand_follow(rule_operand *out, const rule_operand *in) {
  out->shape = in->shape;
  memcpy(out->factors, in->factors, sizeof out->factors);
}

/* Sees a dense array as [rows, last dimension], and as a vector. */
static inline array array_rows(const array *a) {
  return array_matrix(a, a->shape.ndim - 1);
}

static inline array array_flat(const array *a) {
  return array_dense(a->data, a->dtype, a->device, &GT_SHAPE(array_count(a)));
}

/* Where the first output's part lies in its whole tensor, for a kernel that draws numbers. */
shard_position output_position(const op_run *run);

#endif
