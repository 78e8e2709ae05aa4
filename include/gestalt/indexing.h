/* NumPy's indexing, and the scatters. An index is i32 or i64. One that is out of range is an error,
 * which a GPU reports at the next read on the host.
 *
 * Where the data decides a result's shape, as under a mask, the call reads a count on the host. So
 * it waits for the device, and cannot be captured. If the input is split, the result is split
 * evenly along dimension 0. */
#ifndef GESTALT_INDEXING_H
#define GESTALT_INDEXING_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* `x[indices[0], indices[1], ...]`, where GT_NONE stands for all of a dimension. A negative index
 * counts from the end, and a bool mask stands for the positions of its true elements in as many
 * dimensions as it has. The indices broadcast to one shape. That takes the place of their
 * dimensions if those are neighbours, and otherwise comes first.
 * @op follow */
gt_tensor gt_index(gt_tensor x, const gt_tensor *indices, int count);

/* The positions of the nonzero elements of `x` in row-major order, as i64 [rows, its dimensions].
 * With negative `rows` there is a row for each. Otherwise nothing is read: the list is cut to that
 * length, or filled up with -1.
 * @op keep @python Tensor.nonzero */
gt_tensor gt_nonzero(gt_tensor x, int64_t rows);

/* A vector of the elements of `x` where the bool `mask` is true. The two broadcast.
 * @op follow @python masked_select(input, mask) */
gt_tensor gt_masked_select(gt_tensor x, gt_tensor mask);

/* What happens where a value is written. */
typedef enum gt_combine {
  GT_COMBINE_REPLACE =
      0, /* of the values that name one element, the last in row-major order wins */
  GT_COMBINE_SUM = 1,
  GT_COMBINE_PRODUCT = 2,
  GT_COMBINE_MAX = 3,
  GT_COMBINE_MIN = 4,
  GT_COMBINE_MEAN = 5, /* of integers, it is rounded down */
} gt_combine;

typedef struct gt_scatter_options {
  size_t size;
  gt_combine combine;
  bool exclude_base; /* an element that gets any value leaves its old one out */
  bool in_place;     /* writes into the base, as gt_write would, and gives a new handle to it */
} gt_scatter_options;

/* A copy of `base` with `values` written where gt_index would read. They may be a constant, and are
 * broadcast and converted to fit. A value that a later one replaces gets that one's gradient too.
 * @op keep @python Tensor.index_put */
gt_tensor gt_index_put(gt_tensor base, const gt_tensor *indices, int count, gt_tensor values,
                       const gt_scatter_options *options);

/* The same where gt_gather would read: for dimension 1, `out[i, index[i, j]] = source[i, j]`.
 * `source` is a constant, or has the dtype of `base`. `index` may be no larger than `source`, and
 * in the other dimensions no larger than `base`.
 * @op follow @python Tensor.scatter */
gt_tensor gt_scatter(gt_tensor base, int64_t dim, gt_tensor index, gt_tensor source,
                     const gt_scatter_options *options);

/* `x` with the first elements of `source`, in row-major order, where the bool `mask` is true. The
 * mask and `x` broadcast. Too short a source is an index out of range.
 * @op follow @python masked_scatter(input, mask, source) @inplace */
gt_tensor gt_masked_scatter(gt_tensor x, gt_tensor mask, gt_tensor source);

/* i64 zeros with a new last dimension of `classes`, and a 1 at each of the `labels`. If `classes`
 * is negative, it reads the largest label and takes one more.
 * @op keep @python functional.one_hot(tensor, num_classes=-1) */
gt_tensor gt_one_hot(gt_tensor labels, int64_t classes);

typedef struct gt_embedding_options {
  size_t size;
  bool use_padding_index;
  int64_t padding_index;   /* a row that gets no gradient; a negative one counts from the end */
  bool scale_by_frequency; /* divides a row's gradient by the number of ids that name it */
  double max_norm;         /* if positive, rows that are named are first shrunk to it, in place */
  double norm_order;       /* 2 */
} gt_embedding_options;

/* gt_embedding with options. */
gt_tensor gt_embedding_with(gt_tensor table, gt_tensor ids, const gt_embedding_options *options);

/* The sum, mean or maximum of each bag of rows of `table` [V, C], as [B, C]. The bags are the rows
 * of `ids` [B, N], or the runs of `ids` [N] that start at `offsets` [B], which rise from 0. The
 * padding index belongs to no bag, and an empty bag gives zeros. A sum may have `weights`, in the
 * shape of `ids`. */
gt_tensor gt_embedding_bag(gt_tensor table, gt_tensor ids, gt_tensor offsets, gt_tensor weights,
                           gt_combine combine, const gt_embedding_options *options);

GT_END_DECLS
#endif
