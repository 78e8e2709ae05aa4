/* Sorting, and what is made from it. NaN counts as larger than everything. Positions and counts
 * are i64, and a pointer for them may be NULL. With `keep`, the reduced dimension stays, with
 * size 1. */
#ifndef GESTALT_SORTING_H
#define GESTALT_SORTING_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* `x` sorted along `dim`, and the positions that its elements came from. Equal ones keep their
 * order.
 * @op follow @python Tensor.sort */
gt_tensor gt_sort(gt_tensor x, int64_t dim, bool descending, gt_tensor *indices);
/* The `k`-th smallest value along `dim`, counted from 1, and its position.
 * @op follow @python Tensor.kthvalue */
gt_tensor gt_kthvalue(gt_tensor x, int64_t k, int64_t dim, bool keep, gt_tensor *indices);
/* The middle value along `dim`, or the lower of the two, and its position. Any NaN makes it NaN,
 * unless `skip_nan`.
 * @op follow @python Tensor.median */
gt_tensor gt_median(gt_tensor x, int64_t dim, bool keep, bool skip_nan, gt_tensor *indices);
/* gt_median of all the elements. Ties share the gradient.
 * @op follow @python Tensor.median */
gt_tensor gt_median_of_all(gt_tensor x, bool skip_nan);
/* The smallest of the most frequent values along `dim`, and its last position.
 * @op follow @python Tensor.mode */
gt_tensor gt_mode(gt_tensor x, int64_t dim, bool keep, gt_tensor *indices);

/* What a quantile is when it falls between two elements. */
typedef enum gt_quantile_method {
  GT_QUANTILE_LINEAR = 0,
  GT_QUANTILE_LOWER = 1,
  GT_QUANTILE_HIGHER = 2,
  GT_QUANTILE_NEAREST = 3,
  GT_QUANTILE_MIDPOINT = 4,
} gt_quantile_method;

/* The quantiles of floats along `dim`. `shares` is in [0, 1], and has no dimension or one, which
 * the result has first. Any NaN makes a quantile NaN, unless `skip_nan`.
 * @op full @python Tensor.quantile */
gt_tensor gt_quantile(gt_tensor x, gt_tensor shares, int64_t dim, bool keep,
                      gt_quantile_method method, bool skip_nan);

/* For each of `values`, how many elements of `sorted` are less than it, or with `right` are not
 * greater. `sorted` rises along its last dimension. If it has others, `values` has them too.
 * @op follow @python gestalt.searchsorted */
gt_tensor gt_searchsorted(gt_tensor sorted, gt_tensor values, bool right);
/* Whether each element of `x` is among those of `set`.
 * @op follow @python gestalt.isin */
gt_tensor gt_isin(gt_tensor x, gt_tensor set);
/* How many elements fall in each of `bins` equal parts of [`low`, `high`], in the dtype of `x`. If
 * the bounds are equal, the extremes of `x` are used. There is no gradient.
 * @op full @python histc(input, bins=100, min=0, max=0) */
gt_tensor gt_histc(gt_tensor x, int64_t bins, double low, double high);

/* The rest have a length that depends on the data, and read it on the host. So they wait for the
 * device and cannot be captured, unless `size` is given: -1 stands for none. */

/* The distinct slices of `x` along `dim`, in order, with no gradient. `inverse` gets each slice's
 * place among them, and `counts` how often each occurs. With `consecutive`, nothing is sorted, and
 * only equal neighbours are merged. A `size` cuts them short, or repeats the last with a count of
 * 0.
 * @op follow @python Tensor.unique */
gt_tensor gt_unique(gt_tensor x, int64_t dim, bool consecutive, int64_t size, gt_tensor *inverse,
                    gt_tensor *counts);
/* How often each number from 0 up occurs in the vector of integers `x`, or the sum of its
 * `weights` if those are not GT_NONE. The length is at least `least`. A number outside a given
 * `size` is an error.
 * @op keep @python Tensor.bincount */
gt_tensor gt_bincount(gt_tensor x, gt_tensor weights, int64_t least, int64_t size);

GT_END_DECLS
#endif
