/* Reading and writing by index along one dimension.
 *
 * `table` is a shard of a tensor whose dimension `dim` has size `limit`, and it starts at `first`
 * there. `index` is i32 or i64, and has the shape of `values`; off `dim`, `table` has that shape
 * too. An index outside [0, limit) is a FAULT_INDEX. One outside the shard is no fault: it reads
 * zero and writes nothing. Arrays that are read have any strides, and those written are dense. An
 * embedding is the case where `index` has stride 0 along the last dimension. An index that varies
 * along several dimensions is the case where `table` has stride 0 along all of them but `dim`. */
#ifndef KERNELS_INDEXING_H
#define KERNELS_INDEXING_H

#include "runtime/array.h"
#include "runtime/fault.h"

#include <math.h>

typedef enum combiner { COMBINE_SUM, COMBINE_PRODUCT, COMBINE_MAX, COMBINE_MIN } combiner;

typedef struct indexing_args {
  const array *table, *index, *values;
  int64_t dim, first, limit;
  bool wraps;       /* a negative index counts from `limit` */
  combiner combine; /* for scatter_add */
} indexing_args;

/* The rows [first, first + held) of `limit`. */
typedef struct index_range {
  int64_t first, held, limit;
  bool wraps;
} index_range;

enum { NOT_HERE = -1 };

static inline index_range index_range_of(const indexing_args *args) {
  index_range range = {args->first, args->table->shape.dims[args->dim], args->limit, args->wraps};
  return range;
}

/* The shard's row that an index names, or NOT_HERE. */
PORTABLE_INLINE int64_t index_row(const index_range *range, int64_t index, fault *faults) {
  const int64_t place = index < 0 && range->wraps ? index + range->limit : index;
  if ((uint64_t)place >= (uint64_t)range->limit)
    fault_report(faults, FAULT_INDEX, index, range->limit);
  const uint64_t row = (uint64_t)place - (uint64_t)range->first;
  return row < (uint64_t)range->held ? (int64_t)row : NOT_HERE;
}

/* An extreme is NaN if either is, and ranks -0 below 0, so the order of its terms never shows. */
PORTABLE_INLINE double combine_reals(combiner how, double a, double b) {
  if (how == COMBINE_SUM || how == COMBINE_PRODUCT)
    return how == COMBINE_SUM ? a + b : a * b;
  const bool a_is_less = a < b || (a == b && signbit(a));
  return a != a || b != b ? NAN : a_is_less == (how == COMBINE_MIN) ? a : b;
}

PORTABLE_INLINE int64_t combine_integers(combiner how, int64_t a, int64_t b) {
  if (how == COMBINE_SUM || how == COMBINE_PRODUCT)
    return (int64_t)(how == COMBINE_SUM ? (uint64_t)a + (uint64_t)b : (uint64_t)a * (uint64_t)b);
  return (a < b) == (how == COMBINE_MIN) ? a : b;
}

/* values[.., j, ..] = table[.., index[.., j, ..] - first, ..], in one dtype, which is any. */
typedef indexing_args gather_args;

/* table[.., index[.., j, ..] - first, ..] += values[.., j, ..], or another way to combine them. The
 * table is f32, f64, i64 or, for a sum, i32. `values` has that dtype, or f16 or bf16 for an f32
 * table. */
typedef indexing_args scatter_add_args;

/* table[.., index[.., j, ..] - first, ..] = values[.., j, ..], in one dtype, which is any. Of the
 * values that name one element, the last in row-major order wins. They are fewer than 2^32. */
typedef struct scatter_args {
  indexing_args where;
  /* Optional, together. `whole` is the memory that the table is a view of. It gets the elements of
   * `base` wherever no value is written. */
  const array *whole, *base;
} scatter_args;

/* Makes one index of two: out = the sum of each term's row times its step, or `nowhere` if either
 * row is not in its shard. `out` is dense i32 or i64. The indices have its shape, and the first may
 * be `out` itself. */
typedef struct locate_args {
  const array *out, *index[2];
  index_range range[2];
  int64_t step[2], nowhere;
} locate_args;

/* Finds the true elements of a dense bool `mask` in two launches, a tile at a time. The first, with
 * no `out`, sets `tiles`, which is dense i64, to the number in each tile. The second takes their
 * running sums there, and writes the elements' positions plus `origin` to the rows of `out`, which
 * is dense i64 [any number, the mask's dimensions], as far as there is room. */
enum { NONZERO_TILE = 4096 };
typedef struct nonzero_args {
  const array *mask, *tiles, *out;
  int64_t origin; /* in dimension 0 */
} nonzero_args;

#endif
