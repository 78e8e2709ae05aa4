/* Vectorised loops over dense values of one float dtype, from which the row kernels are built. A
 * kernel makes several passes over a row, but only the first goes to memory. An output may be the
 * very same memory as an input. Sums are blocked, in an order that depends only on the count. */
#ifndef KERNELS_CPU_COMMON_VECTOR_H
#define KERNELS_CPU_COMMON_VECTOR_H

#include "kernels/map.h"

/* Operands beyond the function's arity may be NULL. */
typedef void (*vector_map)(map_function function, void *out, const void *a, const void *b,
                           const void *c, int64_t count);

typedef struct vector_math {
  gt_dtype dtype;
  size_t size;
  vector_map map;
  /* out = (x - shift) * scale + offset */
  void (*affine)(void *out, const void *x, double shift, double scale, double offset,
                 int64_t count);
  /* out = x + scale * y */
  void (*add_scaled)(void *out, const void *x, double scale, const void *y, int64_t count);
  /* total += x * y */
  void (*add_product)(void *total, const void *x, const void *y, int64_t count);
  /* out = exp(x - shift) */
  void (*exp)(void *out, const void *x, double shift, int64_t count);
  double (*sum)(const void *x, int64_t count);
  double (*dot)(const void *x, const void *y, int64_t count);
  /* NaN wins. Of nothing they are -inf and inf. */
  double (*largest)(const void *x, int64_t count);
  double (*smallest)(const void *x, int64_t count);
} vector_math;

/* For the dtype that this float dtype is computed in. */
const vector_math *vector_math_for(gt_dtype dtype);

/* For f32, f64 or i64. */
vector_map vector_map_for(gt_dtype compute);

/* The logsumexp of x. `terms` gets exp(x - s) and `*total` their sum, for some s that keeps them
 * in range. */
double vector_logsumexp(const vector_math *math, void *terms, double *total, const void *x,
                        int64_t count);

/* Joins two logsumexps. */
double log_add_exp(double a, double b);

/* The sum of (x - mean)^2, in two passes. `centred` is for its own use. */
double vector_deviation(const vector_math *math, double *mean, void *centred, const void *x,
                        int64_t count);

#endif
