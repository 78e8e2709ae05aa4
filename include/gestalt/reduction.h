/* Reductions and scans. `dims` is a GT_DIMS list or GT_ALL_DIMS. With `keep`, the reduced
 * dimensions stay, with size 1. */
#ifndef GESTALT_REDUCTION_H
#define GESTALT_REDUCTION_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Integers and bool give i64. */
gt_tensor gt_sum(gt_tensor x, gt_dims dims, bool keep);
gt_tensor gt_mean(gt_tensor x, gt_dims dims, bool keep);
/* Divides by the count less `correction`. PyTorch's default correction is 1. */
gt_tensor gt_var(gt_tensor x, gt_dims dims, double correction, bool keep);
/* As torch.amax and torch.amin: ties share the gradient. */
gt_tensor gt_max(gt_tensor x, gt_dims dims, bool keep);
gt_tensor gt_min(gt_tensor x, gt_dims dims, bool keep);
/* The first extreme's position, as i64, counted in row-major order over the reduced dimensions. */
gt_tensor gt_argmax(gt_tensor x, gt_dims dims, bool keep);
gt_tensor gt_argmin(gt_tensor x, gt_dims dims, bool keep);
gt_tensor gt_any(gt_tensor x, gt_dims dims, bool keep);
gt_tensor gt_all(gt_tensor x, gt_dims dims, bool keep);
/* The vector norm of any order, INFINITY among them, as torch.linalg.vector_norm. */
gt_tensor gt_norm(gt_tensor x, double order, gt_dims dims, bool keep);
gt_tensor gt_logsumexp(gt_tensor x, gt_dims dims, bool keep);

/* Along a split dimension these move two statistics for each row and shard, and never x. */
gt_tensor gt_softmax(gt_tensor x, int64_t dim);
gt_tensor gt_log_softmax(gt_tensor x, int64_t dim);

/* Integers and bool give i64. */
gt_tensor gt_cumsum(gt_tensor x, int64_t dim);
/* The k largest or smallest values, best first, with ties in order of position. If `indices` is not
 * NULL it gets their positions, as i64. */
gt_tensor gt_topk(gt_tensor x, int64_t k, int64_t dim, bool largest, gt_tensor *indices);

GT_END_DECLS
#endif
