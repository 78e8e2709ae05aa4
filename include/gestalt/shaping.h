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
/* A view of a diagonal of the dimensions `rows` and `columns`, as a new last dimension in place of
 * both. An `offset` of 0 is the main diagonal, and 1 is the next above it.
 * @op follow @python diagonal(input, offset=0, dim1=0, dim2=1) */
gt_tensor gt_diagonal(gt_tensor x, int64_t offset, int64_t rows, int64_t columns);
/* A view in which `dim` counts the windows of `size` elements that start `step` apart, and a new
 * last dimension holds their elements.
 * @op follow @python Tensor.unfold */
gt_tensor gt_unfold(gt_tensor x, int64_t dim, int64_t size, int64_t step);

/* The rest make new tensors. */

/* A dense copy of `x`, which can be written to.
 * @op follow @python clone @python Tensor.contiguous */
gt_tensor gt_contiguous(gt_tensor x);
/* Joins the tensors along `dim`. Their other sizes must be equal.
 * @op follow @python gestalt.cat */
gt_tensor gt_concat(const gt_tensor *tensors, int count, int64_t dim);
/* Joins tensors of one shape along a new dimension at position `dim`.
 * @op follow @python gestalt.stack(tensors, dim=0) */
gt_tensor gt_stack(const gt_tensor *tensors, int count, int64_t dim);
/* Adds `value` before and after one dimension. A negative amount cuts instead.
 * @op follow @python functional.pad */
gt_tensor gt_pad(gt_tensor x, int64_t dim, int64_t before, int64_t after, double value);

typedef enum gt_edge {
  GT_EDGE_REFLECT = 0,   /* c b | a b c | b a */
  GT_EDGE_REPLICATE = 1, /* a a | a b c | c c */
  GT_EDGE_CIRCULAR = 2,  /* b c | a b c | a b */
} gt_edge;

/* As gt_pad, but with the elements of `x` itself. It reflects or wraps only once.
 * @op follow @python functional.pad */
gt_tensor gt_extend(gt_tensor x, int64_t dim, int64_t before, int64_t after, gt_edge edge);
/* `x` with the order along each of `dims` reversed.
 * @op follow @python Tensor.flip */
gt_tensor gt_flip(gt_tensor x, gt_dims dims);
/* Moves the elements on by `shifts[i]` along `dims[i]`. What leaves the end comes in at the start.
 * @op follow @python Tensor.roll */
gt_tensor gt_roll(gt_tensor x, gt_shape shifts, gt_dims dims);
/* `times[i]` copies of `x` along each dimension i. Further counts are for new first dimensions.
 * @op follow @python Tensor.repeat */
gt_tensor gt_repeat(gt_tensor x, gt_shape times);
/* Repeats each slice along `dim`. `times` is a gt_integer, or an i32 or i64 count for each slice.
 * Their sum is then read on the host, unless it is given as a `length` that is not negative.
 * @op follow @python Tensor.repeat_interleave */
gt_tensor gt_repeat_interleave(gt_tensor x, gt_tensor times, int64_t dim, int64_t length);
/* From [..., C * r * r, H, W] to [..., C, H * r, W * r], where r is `scale`.
 * @op follow @python functional.pixel_shuffle(input, upscale_factor) */
gt_tensor gt_pixel_shuffle(gt_tensor x, int64_t scale);
/* From [..., C, H * r, W * r] to [..., C * r * r, H, W], where r is `scale`.
 * @op follow @python functional.pixel_unshuffle(input, downscale_factor) */
gt_tensor gt_pixel_unshuffle(gt_tensor x, int64_t scale);
/* Zeros, with the last dimension of `x` on a diagonal of the new dimensions `rows` and `columns`.
 * @op follow @python diag_embed(input, offset=0, dim1=-2, dim2=-1) */
gt_tensor gt_diag_embed(gt_tensor x, int64_t offset, int64_t rows, int64_t columns);
/* A matrix of zeros with these matrices along its diagonal. It is made of gt_pad and gt_concat.
 * @python gestalt.block_diag */
gt_tensor gt_block_diag(const gt_tensor *blocks, int count);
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
 * @op follow @python Tensor.index_select */
gt_tensor gt_index_select(gt_tensor x, int64_t dim, gt_tensor index);
/* Picks an element of `x` for each of `index`: for dimension 1, `out[i, j] = x[i, index[i, j]]`.
 * In the other dimensions `index` may be no larger than `x`.
 * @op follow @python Tensor.gather */
gt_tensor gt_gather(gt_tensor x, int64_t dim, gt_tensor index);
/* A copy of `base` with `source` added at the positions `index` along `dim`: for dimension 1,
 * `out[i, index[i, j]] += source[i, j]`. `index` may be no larger than `source`, and in the
 * other dimensions no larger than `base`.
 * @op follow @python Tensor.scatter_add */
gt_tensor gt_scatter_add(gt_tensor base, int64_t dim, gt_tensor index, gt_tensor source);

GT_END_DECLS
#endif
