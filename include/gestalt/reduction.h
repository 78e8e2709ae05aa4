/* Reductions and scans. `dims` is a GT_DIMS list or GT_ALL_DIMS. With `keep`, the reduced
 * dimensions stay, with size 1. */
#ifndef GESTALT_REDUCTION_H
#define GESTALT_REDUCTION_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* The sum over `dims`. Integers and bool give i64.
 * @op full @python Tensor.sum */
gt_tensor gt_sum(gt_tensor x, gt_dims dims, bool keep);
/* The mean of floats over `dims`.
 * @op full @python Tensor.mean */
gt_tensor gt_mean(gt_tensor x, gt_dims dims, bool keep);
/* The product over `dims`. Integers and bool give i64.
 * @op full @python Tensor.prod */
gt_tensor gt_prod(gt_tensor x, gt_dims dims, bool keep);
/* gt_sum of the elements that are not NaN.
 * @op full @python Tensor.nansum */
gt_tensor gt_nansum(gt_tensor x, gt_dims dims, bool keep);
/* gt_mean of the elements that are not NaN.
 * @op full @python Tensor.nanmean */
gt_tensor gt_nanmean(gt_tensor x, gt_dims dims, bool keep);
/* How many elements over `dims` are not zero, as i64.
 * @op follow @python count_nonzero(input, dim=None, keepdim=False) */
gt_tensor gt_count_nonzero(gt_tensor x, gt_dims dims, bool keep);
/* The variance over `dims`. It divides by the count less `correction`, which PyTorch sets to 1.
 * @op full @python Tensor.var */
gt_tensor gt_var(gt_tensor x, gt_dims dims, double correction, bool keep);
/* The square root of gt_var. Where that is 0, so is the gradient.
 * @op full @python Tensor.std */
gt_tensor gt_std(gt_tensor x, gt_dims dims, double correction, bool keep);
/* The largest value over `dims`, as torch.amax. Ties share the gradient.
 * @op follow @python amax(input, dim=None, keepdim=False) */
gt_tensor gt_max(gt_tensor x, gt_dims dims, bool keep);
/* The smallest value over `dims`, as torch.amin. Ties share the gradient.
 * @op follow @python amin(input, dim=None, keepdim=False) */
gt_tensor gt_min(gt_tensor x, gt_dims dims, bool keep);
/* The position of the first largest value, as i64, counted in row-major order over `dims`.
 * @op follow @python argmax(input, dim=None, keepdim=False) */
gt_tensor gt_argmax(gt_tensor x, gt_dims dims, bool keep);
/* The position of the first smallest value, as i64, counted in row-major order over `dims`.
 * @op follow @python argmin(input, dim=None, keepdim=False) */
gt_tensor gt_argmin(gt_tensor x, gt_dims dims, bool keep);
/* Whether any element over `dims` is nonzero.
 * @op follow @python any(input, dim=None, keepdim=False) */
gt_tensor gt_any(gt_tensor x, gt_dims dims, bool keep);
/* Whether every element over `dims` is nonzero.
 * @op follow @python all(input, dim=None, keepdim=False) */
gt_tensor gt_all(gt_tensor x, gt_dims dims, bool keep);
/* The vector norm of any order, INFINITY among them, as torch.linalg.vector_norm.
 * @op full @python Tensor.norm */
gt_tensor gt_norm(gt_tensor x, double order, gt_dims dims, bool keep);
/* `log(sum(exp(x)))` over `dims`, computed without overflow.
 * @op full @python logsumexp(input, dim=None, keepdim=False) */
gt_tensor gt_logsumexp(gt_tensor x, gt_dims dims, bool keep);

/* `exp(x)` over its sum along `dim`. If that dimension is split, the ranks exchange two
 * statistics for each row, and never `x` itself.
 * @op full @python Tensor.softmax */
gt_tensor gt_softmax(gt_tensor x, int64_t dim);
/* The logarithm of gt_softmax, computed without underflow and with the same communication.
 * @op full @python Tensor.log_softmax */
gt_tensor gt_log_softmax(gt_tensor x, int64_t dim);

/* The running sum along `dim`. Integers and bool give i64.
 * @op full @python Tensor.cumsum */
gt_tensor gt_cumsum(gt_tensor x, int64_t dim);
/* The running product along `dim`. Integers and bool give i64.
 * @op full @python Tensor.cumprod */
gt_tensor gt_cumprod(gt_tensor x, int64_t dim);
/* The running gt_logsumexp along `dim`.
 * @op full @python logcumsumexp(input, dim) */
gt_tensor gt_logcumsumexp(gt_tensor x, int64_t dim);
/* The running maximum along `dim`. If `indices` is not NULL it gets the last position so far of
 * each, as i64.
 * @op follow @python Tensor.cummax */
gt_tensor gt_cummax(gt_tensor x, int64_t dim, gt_tensor *indices);
/* The running minimum along `dim`. If `indices` is not NULL it gets the last position so far of
 * each, as i64.
 * @op follow @python Tensor.cummin */
gt_tensor gt_cummin(gt_tensor x, int64_t dim, gt_tensor *indices);
/* Each element along `dim` less the one before it, repeated `times` times. For bool, whether they
 * differ.
 * @op follow @python Tensor.diff */
gt_tensor gt_diff(gt_tensor x, int64_t times, int64_t dim);
/* The k largest or smallest values, best first, with ties in order of position. If `indices` is not
 * NULL it gets their positions, as i64.
 * @op follow @python Tensor.topk */
gt_tensor gt_topk(gt_tensor x, int64_t k, int64_t dim, bool largest, gt_tensor *indices);

GT_END_DECLS
#endif
