/* Sorting rows, and searching sorted ones. The arrays are dense [rows, length], of any dtype. NaN
 * counts as larger than everything, and the two zeros as equal. */
#ifndef KERNELS_SORTING_H
#define KERNELS_SORTING_H

#include "runtime/array.h"

/* `values` has in's dtype, and `indices` is i64. Equal elements keep their order. On a GPU a row
 * has fewer than 2^31 elements. */
typedef struct sort_args {
  const array *values, *indices, *in;
  bool descending;
} sort_args;

/* Counts, for each of `values`, the elements of its row of `sorted` that are less than it, or with
 * `right` that are not greater. A NaN gets the row's length. Both have one dtype, and `out` is i64
 * of the shape of `values`. */
typedef struct search_args {
  const array *out, *sorted, *values;
  bool right;
} search_args;

#endif
