/* What each map function does to one element, for both back ends: map_f32, map_f64 and map_i64,
 * each (function, a, b, c). Where the function is a constant, only its case is compiled. */
#ifndef KERNELS_MAP_MATH_H
#define KERNELS_MAP_MATH_H

#include "kernels/elementary.h"
#include "kernels/map.h"

/* clang-format off */
/* The functions that are computed in any of f32, f64 and i64, and those for floats alone. */
#define EACH_GENERAL_MAP(X)                                                                        \
  X(MAP_COPY) X(MAP_NEG) X(MAP_ABS) X(MAP_SIGN) X(MAP_RELU) X(MAP_NOT) X(MAP_ISFINITE)             \
  X(MAP_ADD) X(MAP_SUB) X(MAP_MUL) X(MAP_POW) X(MAP_MINIMUM) X(MAP_MAXIMUM)                        \
  X(MAP_EQ) X(MAP_NE) X(MAP_LT) X(MAP_LE) X(MAP_GT) X(MAP_GE) X(MAP_AND) X(MAP_OR) X(MAP_XOR)      \
  X(MAP_WHERE) X(MAP_CLAMP)
#define EACH_FLOAT_MAP(X)                                                                          \
  X(MAP_EXP) X(MAP_LOG) X(MAP_SQRT) X(MAP_RSQRT) X(MAP_SIN) X(MAP_COS) X(MAP_TANH) X(MAP_SIGMOID)  \
  X(MAP_GELU) X(MAP_GELU_TANH) X(MAP_SILU) X(MAP_DIV) X(MAP_BCE_WITH_LOGITS) X(MAP_RELU_GRAD)      \
  X(MAP_GELU_GRAD) X(MAP_GELU_TANH_GRAD) X(MAP_SILU_GRAD) X(MAP_TANH_GRAD) X(MAP_SIGMOID_GRAD)
/* clang-format on */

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

/* Arithmetic is unsigned, so that it wraps. */
PORTABLE_INLINE int64_t map_i64(map_function function, int64_t a, int64_t b, int64_t c) {
  switch (function) {
  case MAP_NEG:
    return (int64_t)(0 - (uint64_t)a);
  case MAP_ABS:
    return a < 0 ? (int64_t)(0 - (uint64_t)a) : a;
  case MAP_SIGN:
    return (a > 0) - (a < 0);
  case MAP_RELU:
    return maximum_i64(a, 0);
  case MAP_NOT:
    return a == 0;
  case MAP_ISFINITE:
    return 1;
  case MAP_ADD:
    return (int64_t)((uint64_t)a + (uint64_t)b);
  case MAP_SUB:
    return (int64_t)((uint64_t)a - (uint64_t)b);
  case MAP_MUL:
    return (int64_t)((uint64_t)a * (uint64_t)b);
  case MAP_POW:
    return power_i64(a, b);
  case MAP_MINIMUM:
    return minimum_i64(a, b);
  case MAP_MAXIMUM:
    return maximum_i64(a, b);
  case MAP_EQ:
    return a == b;
  case MAP_NE:
    return a != b;
  case MAP_LT:
    return a < b;
  case MAP_LE:
    return a <= b;
  case MAP_GT:
    return a > b;
  case MAP_GE:
    return a >= b;
  case MAP_AND:
    return a != 0 && b != 0;
  case MAP_OR:
    return a != 0 || b != 0;
  case MAP_XOR:
    return (a != 0) != (b != 0);
  case MAP_WHERE:
    return a != 0 ? b : c;
  case MAP_CLAMP:
    return minimum_i64(maximum_i64(a, b), c);
  default:
    return a;
  }
}

#endif
