/* Changing shapes, and indexing. A negative dimension counts from the end. */
#ifndef GESTALT_SHAPING_H
#define GESTALT_SHAPING_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Views. Whether one shares storage with its base depends on the layout, so a view is read-only,
 * and using it after its base has been written is an error. gt_contiguous makes a lasting copy. */

/* Local. Also true of what gt_detach gives. */
bool gt_is_view(gt_tensor x);
/* Local. Makes the views that are taken from now on live, or not, and gives the setting before. It
 * is off at first, and on in Python. A live view behaves as in PyTorch, on every layout: gt_write
 * passes through it to its base, and it sees its base's later values, for which it is taken again
 * at its next use. A reshape that one rank would have to copy is then no view. A write to what
 * gt_to_local gives also reaches the global tensor, unless that has been written since. */
bool gt_set_live_views(bool on);
/* Local. Whether `x` is a live view or such a part, or has ever had one taken from it. */
bool gt_is_linked(gt_tensor x);

/* One size may be -1, for whatever is left.
 * @op follow @python Tensor.reshape */
gt_tensor gt_reshape(gt_tensor x, gt_shape shape);
/* Dimension i of the view is dimension `order[i]` of `x`.
 * @op follow @python Tensor.permute */
gt_tensor gt_permute(gt_tensor x, gt_dims order);
/* A view with dimensions `first` and `second` exchanged.
 * @op follow @python transpose(input, dim0, dim1) */
gt_tensor gt_transpose(gt_tensor x, int64_t first, int64_t second);
/* Broadcasts. A size of -1 keeps that dimension as it is.
 * @op follow @python Tensor.expand */
gt_tensor gt_expand(gt_tensor x, gt_shape shape);
/* Drops those of the dimensions that have size 1.
 * @op follow @python Tensor.squeeze */
gt_tensor gt_squeeze(gt_tensor x, gt_dims dims);
/* A view with a new dimension of size 1 at position `dim`.
 * @op follow @python unsqueeze(input, dim) */
gt_tensor gt_unsqueeze(gt_tensor x, int64_t dim);
/* x[start:end:step] along `dim`, as in Python, with a positive step. INT64_MAX is "to the end".
 * @op follow */
gt_tensor gt_slice(gt_tensor x, int64_t dim, int64_t start, int64_t end, int64_t step);
/* Fills `parts` with `count` slices, whose lengths add up to the dimension's. */
bool gt_split(gt_tensor x, int64_t dim, const int64_t *lengths, int count, gt_tensor *parts);

/* The rest make new tensors. */

/* A dense copy of `x`, which can be written to.
 * @op follow @python clone(input) @python Tensor.contiguous(input) */
gt_tensor gt_contiguous(gt_tensor x);
/* Joins the tensors along `dim`. Their other sizes must be equal.
 * @op follow @python gestalt.cat(tensors, dim=0) @python gestalt.concat(tensors, dim=0) */
gt_tensor gt_concat(const gt_tensor *tensors, int count, int64_t dim);
/* Joins tensors of one shape along a new dimension at position `dim`.
 * @op follow @python gestalt.stack(tensors, dim=0) */
gt_tensor gt_stack(const gt_tensor *tensors, int count, int64_t dim);
/* Adds `value` before and after one dimension. A negative amount cuts instead.
 * @op follow @python functional.pad */
gt_tensor gt_pad(gt_tensor x, int64_t dim, int64_t before, int64_t after, double value);
/* `x` with zeros above a diagonal of its last two dimensions. Diagonal 0 is the main one, and 1
 * is the next above it.
 * @op follow @python tril(input, diagonal=0) */
gt_tensor gt_tril(gt_tensor x, int64_t diagonal);
/* `x` with zeros below a diagonal of its last two dimensions. Diagonal 0 is the main one, and 1
 * is the next above it.
 * @op follow @python triu(input, diagonal=0) */
gt_tensor gt_triu(gt_tensor x, int64_t diagonal);

/* Indices are i32 or i64. One that is out of range is an error, which a GPU reports at the next
 * read on the host. Along a split dimension, these leave the table where it is and give P. */

/* Looks up rows of `table` [V, C]. `ids` [...] gives [..., C].
 * @op follow @python functional.embedding */
gt_tensor gt_embedding(gt_tensor table, gt_tensor ids);
/* The slices of `x` at the positions `index` along `dim`. `index` has one dimension, whose
 * length replaces that of `dim`.
 * @op follow @python index_select(input, dim, index) */
gt_tensor gt_index_select(gt_tensor x, int64_t dim, gt_tensor index);
/* Picks an element of `x` for each of `index`: for dimension 1, `out[i, j] = x[i, index[i, j]]`.
 * In the other dimensions `index` may be no larger than `x`.
 * @op follow @python gather(input, dim, index) */
gt_tensor gt_gather(gt_tensor x, int64_t dim, gt_tensor index);
/* A copy of `base` with `source` added at the positions `index` along `dim`: for dimension 1,
 * `out[i, index[i, j]] += source[i, j]`. `index` may be no larger than `source`, and in the
 * other dimensions no larger than `base`.
 * @op follow @python scatter_add(input, dim, index, src) */
gt_tensor gt_scatter_add(gt_tensor base, int64_t dim, gt_tensor index, gt_tensor source);

GT_END_DECLS
#endif
