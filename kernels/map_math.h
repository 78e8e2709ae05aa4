/* What each map function does to one element, for both back ends: map_f32, map_f64 and map_i64,
 * each (function, a, b, c). Where the function is a constant, only its case is compiled. */
#ifndef KERNELS_MAP_MATH_H
#define KERNELS_MAP_MATH_H

#include "kernels/elementary.h"
#include "kernels/map_function.h"

/* One case of a function's switch. It gives the operands the names that the formula uses. */
#define MAP_FORMULA(type, NAME, p, q, r, formula)                                                  \
  case MAP_##NAME: {                                                                               \
    __attribute__((unused)) const type p = first;                                                  \
    __attribute__((unused)) const type q = second;                                                 \
    __attribute__((unused)) const type r = third;                                                  \
    return formula;                                                                                \
  }

#define REAL float
#define TYPED(name) name##_f32
#define LIBM(name) name##f
#include "kernels/map_real.h"

#define REAL double
#define TYPED(name) name##_f64
#define LIBM(name) name
#include "kernels/map_real.h" /* NOLINT(readability-duplicate-include) */

/* Truncates, saturating at i64's range, with NaN as 0. */
PORTABLE_INLINE int64_t truncate_to_i64(double x) {
  if (x >= 0x1p63)
    return INT64_MAX;
  if (x >= -0x1p63)
    return (int64_t)x;
  return x < 0 ? INT64_MIN : 0;
}

PORTABLE_INLINE int64_t minimum_i64(int64_t a, int64_t b) {
  return a < b ? a : b;
}

PORTABLE_INLINE int64_t maximum_i64(int64_t a, int64_t b) {
  return a > b ? a : b;
}

/* A negative exponent gives 0, unless the base is 1 or -1. */
PORTABLE int64_t power_i64(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  uint64_t result = 1;
  uint64_t square = (uint64_t)base;
  for (uint64_t left = (uint64_t)(exponent < 0 ? exponent & 1 : exponent); left; left >>= 1) {
    result *= left & 1 ? square : 1;
    square *= square;
  }
  return (int64_t)result;
}

PORTABLE_INLINE int64_t map_i64(map_function function, int64_t first, int64_t second,
                                int64_t third) {
  switch (function) {
#define MAP_FUNCTION(NAME, arity, p, q, r, rule, real, integer)                                    \
  MAP_FORMULA(int64_t, NAME, p, q, r, integer)
#include "kernels/map_table.def"
  default:
    return first;
  }
}

#endif
