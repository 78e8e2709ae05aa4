/* Elementwise kernels. */
#ifndef KERNELS_MAP_H
#define KERNELS_MAP_H

#include "kernels/map_function.h"
#include "runtime/array.h"

/* An array of the output's shape, or, if that is NULL, a constant: `integer` when computing in
 * i64 and `real` otherwise. */
typedef struct map_operand {
  const struct array *array;
  double real;
  int64_t integer;
} map_operand;

/* Every array has any strides and a dtype of its own. Operands are converted to `compute` (f32, f64
 * or i64) and the result to the output's dtype. To bool is != 0. A float to an integer truncates,
 * saturating at i64's range with NaN as 0, and then wraps, as narrowing an integer does. Integer
 * arithmetic wraps. The output may be the very same array as an operand. */
typedef struct map_args {
  map_function function;
  gt_dtype compute;
  const array *out;
  map_operand in[MAP_MOST_OPERANDS];
} map_args;

/* out[i] = start + (first + i) * step, for a dense `out` of one dimension. It is computed in i64
 * for integers, and for floats in f64 with no fused multiply-add. */
typedef struct arange_args {
  const array *out;
  double start, step;
  int64_t first;
} arange_args;

#endif
