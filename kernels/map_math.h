/* What each map function does to one element, for both back ends: map_f32, map_f64 and map_i64,
 * each (function, a, b, c). Where the function is a constant, only its case is compiled.
 * Each function also stands alone, as map_NAME_f32, map_NAME_f64 and map_NAME_i64 of (a, b, c). */
#ifndef KERNELS_MAP_MATH_H
#define KERNELS_MAP_MATH_H

#include "kernels/elementary.h"
#include "kernels/map_function.h"
#include "kernels/special.h"

/* Defines one row's function, whose operands have the names that the formula uses. */
#define MAP_FORMULA(type, name, p, q, r, formula)                                                  \
  PORTABLE_INLINE type name(__attribute__((unused)) type p, __attribute__((unused)) type q,        \
                            __attribute__((unused)) type r) {                                      \
    return formula;                                                                                \
  }

/* One case of a switch over the functions. */
#define MAP_CASE(NAME, name)                                                                       \
  case MAP_##NAME:                                                                                 \
    return name(a, b, c);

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

/* A division by 0 gives 0, and so does its remainder. The one quotient that overflows wraps. */
PORTABLE_INLINE int64_t quotient_i64(int64_t a, int64_t b) {
  return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

PORTABLE_INLINE int64_t fmod_i64(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

PORTABLE_INLINE int64_t modulo_i64(int64_t a, int64_t b) {
  int64_t left = fmod_i64(a, b);
  return left != 0 && (left < 0) != (b < 0) ? left + b : left;
}

PORTABLE_INLINE int64_t floor_quotient_i64(int64_t a, int64_t b) {
  return quotient_i64(a, b) - (modulo_i64(a, b) != fmod_i64(a, b));
}

PORTABLE int64_t gcd_i64(int64_t a, int64_t b) {
  while (b != 0) {
    int64_t left = fmod_i64(a, b);
    a = b;
    b = left;
  }
  return a < 0 ? quotient_i64(a, -1) : a;
}

#define MAP_FUNCTION(NAME, arity, p, q, r, rule, real, integer)                                    \
  MAP_FORMULA(int64_t, map_##NAME##_i64, p, q, r, integer)
#include "kernels/map_table.def"

PORTABLE_CALL int64_t map_any_i64(map_function function, int64_t a, int64_t b, int64_t c) {
  switch (function) {
#define MAP_FUNCTION(NAME, ...) MAP_CASE(NAME, map_##NAME##_i64)
#include "kernels/map_table.def"
  default:
    return a;
  }
}

PORTABLE_INLINE int64_t map_i64(map_function function, int64_t a, int64_t b, int64_t c) {
  switch (function) {
#define MAP_FUNCTION(NAME, ...) MAP_CASE(NAME, map_##NAME##_i64)
#define MAP_COMMON_ONLY
#include "kernels/map_table.def"
  default:
    return map_any_i64(function, a, b, c);
  }
}

#endif
