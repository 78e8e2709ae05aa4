/* Matrix products over groups of rows whose sizes only the device knows. Dtypes are as in
 * matmul.h, there are fewer than 2^31 rows, and every kernel here is deterministic. */
#ifndef KERNELS_GROUPED_H
#define KERNELS_GROUPED_H

#include "kernels/kernels.h"

GT_BEGIN_DECLS

/* A kernel is given some of the rows and some of the groups. Ends that fall, or that lie outside
 * [0, all_rows], are a fault, and then every group counts as empty. */
typedef struct row_groups {
  const void *ends; /* of all the groups: dense i32, or i64 if `is_wide` */
  bool is_wide;
  int64_t all_groups, first_group, groups;
  int64_t all_rows, first_row, rows;
  int64_t expected_rows; /* how many of the rows a dry run takes to be in these groups */
} row_groups;

PORTABLE int64_t groups_end(const row_groups *g, int64_t index) {
  if (index < 0)
    return 0;
  return g->is_wide ? ((const int64_t *)g->ends)[index] : ((const int32_t *)g->ends)[index];
}

/* Of any one of all the groups. */
PORTABLE bool groups_check(const row_groups *g, int64_t index, fault *faults) {
  const int64_t begin = groups_end(g, index - 1);
  const int64_t end = groups_end(g, index);
  if (end < begin)
    fault_report(faults, FAULT_GROUP_FALLS, end, begin);
  else if (end > g->all_rows)
    fault_report(faults, FAULT_GROUP_OVERRUNS, end, g->all_rows);
  return begin <= end && end <= g->all_rows;
}

/* Where a given group begins among the given rows. The last ends where group `groups` begins. */
PORTABLE int64_t groups_start(const row_groups *g, int64_t index) {
  const int64_t start = groups_end(g, g->first_group + index - 1) - g->first_row;
  return start < 0 ? 0 : start < g->rows ? start : g->rows;
}

/* A matrix with any strides. With `picks`, its row r is row picks[r] of `values`, which exists if r
 * is in a group. */
typedef struct picked_rows {
  const array *values;
  const int32_t *picks;
} picked_rows;

/* out[r] = in[r] weights[the group of r]. `weights` is [groups, k, n] with any strides, and `out`
 * is dense [rows, n] of their dtype. */
typedef struct grouped_product_args {
  const array *out;
  picked_rows in;
  const array *weights;
  row_groups groups;
  bool zeros_rest; /* otherwise the rows of `out` that are in no group are not written */
} grouped_product_args;

/* out[g] = left[the rows of g]^T right[the rows of g]. At most one side has picks. `out` is
 * [groups, p, q], and is dense as it is or with its matrices transposed. */
typedef struct grouped_gradient_args {
  const array *out;
  picked_rows left, right;
  row_groups groups;
  bool accumulate; /* only into f32 and f64 */
} grouped_gradient_args;

/* The same product, with `out` dense. The caller's `out` receives the view that it points to. */
static inline grouped_gradient_args gradient_made_dense(const grouped_gradient_args *args,
                                                        array *out) {
  grouped_gradient_args dense = *args;
  if (!array_is_dense(args->out)) {
    *out = array_transpose(args->out, 1, 2);
    dense.out = out;
    dense.left = args->right;
    dense.right = args->left;
  }
  return dense;
}

#define EACH_GROUPED_KERNEL(X) X(grouped_product) X(grouped_gradient)
EACH_GROUPED_KERNEL(DECLARE_KERNEL)

GT_END_DECLS
#endif
