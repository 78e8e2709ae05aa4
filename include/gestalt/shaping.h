/* Changing shapes, and indexing. A negative dimension counts from the end. */
#ifndef GESTALT_SHAPING_H
#define GESTALT_SHAPING_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Views. Whether one shares storage with its base depends on the layout, so a view is read-only,
 * and using it after its base has been written is an error. gt_contiguous makes a lasting copy. */

/* Local. Also true of what gt_detach gives. */
bool gt_is_view(gt_tensor x);

/* One size may be -1, for whatever is left. */
gt_tensor gt_reshape(gt_tensor x, gt_shape shape);
gt_tensor gt_permute(gt_tensor x, gt_dims order);
gt_tensor gt_transpose(gt_tensor x, int64_t first, int64_t second);
/* Broadcasts. A size of -1 keeps that dimension as it is. */
gt_tensor gt_expand(gt_tensor x, gt_shape shape);
/* Drops those of the dimensions that have size 1. */
gt_tensor gt_squeeze(gt_tensor x, gt_dims dims);
gt_tensor gt_unsqueeze(gt_tensor x, int64_t dim);
/* x[start:end:step] along `dim`, as in Python, with a positive step. INT64_MAX is "to the end". */
gt_tensor gt_slice(gt_tensor x, int64_t dim, int64_t start, int64_t end, int64_t step);
/* Fills `parts` with `count` slices, whose lengths add up to the dimension's. */
bool gt_split(gt_tensor x, int64_t dim, const int64_t *lengths, int count, gt_tensor *parts);

/* The rest make new tensors. */

/* A dense copy. */
gt_tensor gt_contiguous(gt_tensor x);
gt_tensor gt_concat(const gt_tensor *tensors, int count, int64_t dim);
gt_tensor gt_stack(const gt_tensor *tensors, int count, int64_t dim);
/* Adds `value` before and after one dimension. A negative amount cuts instead. */
gt_tensor gt_pad(gt_tensor x, int64_t dim, int64_t before, int64_t after, double value);
/* Zeros what lies above (tril) or below (triu) a diagonal of the last two dimensions. */
gt_tensor gt_tril(gt_tensor x, int64_t diagonal);
gt_tensor gt_triu(gt_tensor x, int64_t diagonal);

/* Indices are i32 or i64. One that is out of range is an error, which a GPU reports at the next
 * read on the host. Along a split dimension, these leave the table where it is and give P. */

/* table [V, C], ids [...] gives [..., C]. */
gt_tensor gt_embedding(gt_tensor table, gt_tensor ids);
/* `index` has one dimension, whose length replaces that of `dim`. */
gt_tensor gt_index_select(gt_tensor x, int64_t dim, gt_tensor index);
/* out[i, j] = x[i, index[i, j]] for dim 1. Off `dim`, `index` is no larger than x. */
gt_tensor gt_gather(gt_tensor x, int64_t dim, gt_tensor index);
/* A copy of `base` with out[i, index[i, j]] += source[i, j] for dim 1. `index` is no larger than
 * `source`, nor, off `dim`, than `base`. */
gt_tensor gt_scatter_add(gt_tensor base, int64_t dim, gt_tensor index, gt_tensor source);

GT_END_DECLS
#endif
