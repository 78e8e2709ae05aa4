/* The kernel ops behind NumPy's indexing and the scatters. They share their inputs: a table, the
 * values if they write, and an optional index for each dimension of the table. */
#ifndef OPS_INDEXING_SELECT_H
#define OPS_INDEXING_SELECT_H

#include "ops/shaping/compose.h"

enum { TABLE, VALUES, FIRST_INDEX, SELECTION_INPUTS = FIRST_INDEX + GT_MAX_DIMS };

typedef struct selection {
  gt_tensor index[GT_MAX_DIMS]; /* i32 or i64, or GT_NONE for all of a dimension */
  /* There is one index, with an element for each value, as in gt_gather. */
  bool by_element;
} selection;

/* The shape of what is selected from a table. Raises an error if the indices do not fit. */
bool selection_shape(const char *caller, const gt_shape *table, const selection *where,
                     gt_shape *shape);

gt_tensor selection_read(gt_tensor table, const selection *where);

/* A copy of the table with values of the selection's shape combined into it, in any way but as a
 * mean. A replacement takes one dtype. The rest take floats or i64, and give the compute dtype.
 * With `overwrite`, the result is the table itself if its layout and order allow, so the caller
 * must have begun a write to it. */
gt_tensor selection_write(gt_tensor table, const selection *where, gt_tensor values, gt_combine how,
                          bool overwrite);

/* A constant in a dtype, broadcast to a shape on the placement of `beside`. */
gt_tensor constant_like(gt_tensor constant, gt_dtype dtype, gt_shape shape, gt_tensor beside);

/* Raises an error unless the mask has the sizes of the table's dimensions from `first` on. */
bool mask_fits(const char *caller, const gt_shape *table, int64_t first, gt_tensor mask);

/* Reads a public list of indices. A mask becomes the positions of its true elements. */
bool selection_from_list(const char *caller, gt_tensor table, const gt_tensor *indices, int count,
                         selection *where);

#endif
