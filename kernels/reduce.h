/* Reductions and scans. All are deterministic, whatever the settings. */
#ifndef KERNELS_REDUCE_H
#define KERNELS_REDUCE_H

#include "kernels/map.h"

typedef enum reduce_function {
  REDUCE_SUM,         /* any dtype */
  REDUCE_MAX,         /* any dtype; NaN wins; of nothing it is -inf or the dtype's lowest value */
  REDUCE_MIN,         /* likewise */
  REDUCE_ANY,         /* any dtype, to bool: the maximum of x != 0 */
  REDUCE_ALL,         /* likewise the minimum */
  REDUCE_MAX_ABS,     /* floats, as are the next five; of nothing it is 0 */
  REDUCE_MIN_ABS,     /* of nothing it is inf */
  REDUCE_SUM_ABS,     /* the sum of |x| */
  REDUCE_SUM_SQUARES, /* the sum of x^2 */
  REDUCE_DEVIATION,   /* the sum of (x - mean)^2, in one stable pass; of nothing it is 0 */
  REDUCE_LOGSUMEXP,   /* of nothing, or of -inf alone, it is -inf */
  REDUCE_PRODUCT,     /* any dtype */
} reduce_function;

static inline bool reduce_is_extreme(reduce_function function) {
  return function == REDUCE_MAX || function == REDUCE_MIN || function == REDUCE_ANY ||
         function == REDUCE_ALL || function == REDUCE_MAX_ABS || function == REDUCE_MIN_ABS;
}

static inline bool reduce_is_minimum(reduce_function function) {
  return function == REDUCE_MIN || function == REDUCE_ALL || function == REDUCE_MIN_ABS;
}

/* What an extreme is taken of: x, x != 0 or |x|. */
typedef enum reduce_term { TERM_VALUE, TERM_TRUTH, TERM_MAGNITUDE } reduce_term;

static inline reduce_term reduce_term_of(reduce_function function) {
  if (function == REDUCE_ANY || function == REDUCE_ALL)
    return TERM_TRUTH;
  return function == REDUCE_MAX_ABS || function == REDUCE_MIN_ABS ? TERM_MAGNITUDE : TERM_VALUE;
}

/* `in` has any strides. `out` is dense, with as many dimensions: each has in's size, or 1 where it
 * is reduced. Work is in dtype_compute of the wider of the two dtypes, with an error that grows no
 * faster than a blocked sum's. */
typedef struct reduce_args {
  reduce_function function;
  const array *out, *in;
  double divisor; /* the three sums and the deviation of floats are divided by this, unless 0 */
  /* Optional, for REDUCE_MAX and REDUCE_MIN over one dimension: dense i64 of out's shape. It gets
   * first_index plus the position of the first extreme (or first NaN), or plus 0 if none exists. */
  const array *index;
  int64_t first_index;
} reduce_args;

/* The rest take dense arrays of shape [outer, length, inner], and work along `length`. */

/* Floats. `out` has in's dtype or f32. */
typedef struct softmax_args {
  const array *out, *in;
  bool logarithm;
} softmax_args;

/* `out` and `out_gradient` have one dtype. `in_gradient` has that of the forward input. */
typedef struct softmax_backward_args {
  const array *in_gradient, *out, *out_gradient;
  bool logarithm;
} softmax_backward_args;

/* `out` is i64 for integers and bool, and in's dtype or f32 for floats. */
typedef struct cumsum_args {
  const array *out, *in;
  bool reverse;
} cumsum_args;

/* The running MAP_MUL, MAP_MINIMUM, MAP_MAXIMUM or MAP_LOGADDEXP, in dtype_compute of out's dtype
 * or better. `in` has any dtype. */
typedef struct scan_args {
  map_function function;
  const array *out, *in;
  bool reverse;
} scan_args;

/* `values` (in's dtype, which is any) and `indices` (i64) are [outer, k, inner], best first. Ties
 * go to the lower index, and NaN counts as larger than everything. Any k up to `length` works. */
typedef struct topk_args {
  const array *values, *indices, *in;
  bool smallest;
} topk_args;

#endif
