/* The map functions from their textbook definitions, sharing nothing with the kernels. One that has
 * no definition here is checked against its own formula in f64, which tests/ops compares with
 * PyTorch. */
#ifndef TESTS_KERNELS_MAP_REFERENCE_H
#define TESTS_KERNELS_MAP_REFERENCE_H

#include "kernels/map_math.h"

#include <math.h>

static inline double logistic(double x) {
  return 1 / (1 + exp(-x));
}

static inline double gelu_tanh_of(double x) {
  return tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

static inline double gelu_tanh_slope(double x) {
  double t = gelu_tanh_of(x);
  return (1 + t) / 2 + x / 2 * (1 - t * t) * sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x);
}

/* Working out every function's value would be slow, so those that call the C library are apart. */
static inline double transcendental_reference(map_function function, double a, double b, double c) {
  switch (function) {
  case MAP_EXP:
    return exp(a);
  case MAP_LOG:
    return log(a);
  case MAP_SQRT:
    return sqrt(a);
  case MAP_RSQRT:
    return 1 / sqrt(a);
  case MAP_SIN:
    return sin(a);
  case MAP_COS:
    return cos(a);
  case MAP_TANH:
    return tanh(a);
  case MAP_SIGMOID:
    return logistic(a);
  case MAP_GELU:
    return a / 2 * (1 + erf(a / sqrt(2)));
  case MAP_GELU_TANH:
    return a / 2 * (1 + gelu_tanh_of(a));
  case MAP_SILU:
    return a * logistic(a);
  case MAP_POW:
    return pow(a, b);
  case MAP_BCE_WITH_LOGITS:
    if (a == -INFINITY)
      return b * INFINITY;
    return (double)((1.0L - b) * a + fmax(-a, 0) + log1p(exp(-fabs(a))));
  case MAP_GELU_GRAD:
    return a * ((1 + erf(b / sqrt(2))) / 2 + b * exp(-b * b / 2) / sqrt(2 * M_PI));
  case MAP_GELU_TANH_GRAD:
    return a * gelu_tanh_slope(b);
  case MAP_SILU_GRAD:
    return a * logistic(b) * (1 + b * logistic(-b));
  default:
    return map_f64(function, a, b, c);
  }
}

static inline double map_reference(map_function function, double a, double b, double c) {
  switch (function) {
  case MAP_COPY:
    return a;
  case MAP_NEG:
    return -a;
  case MAP_ABS:
    return fabs(a);
  case MAP_SIGN:
    return (a > 0) - (a < 0);
  case MAP_RELU:
    return isnan(a) ? a : fmax(a, 0);
  case MAP_NOT:
    return a == 0;
  case MAP_ISFINITE:
    return isfinite(a) != 0;
  case MAP_ADD:
    return a + b;
  case MAP_SUB:
    return a - b;
  case MAP_MUL:
    return a * b;
  case MAP_DIV:
    return a / b;
  case MAP_MINIMUM:
    return isunordered(a, b) ? NAN : fmin(a, b);
  case MAP_MAXIMUM:
    return isunordered(a, b) ? NAN : fmax(a, b);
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
    return (a != 0) ^ (b != 0);
  case MAP_RELU_GRAD:
    return b > 0 || isnan(b) ? a : 0;
  case MAP_TANH_GRAD:
    return a * (1 - b * b);
  case MAP_SIGMOID_GRAD:
    return a * b * (1 - b);
  case MAP_WHERE:
    return a != 0 ? b : c;
  case MAP_CLAMP:
    return isunordered(a, b) || isnan(c) ? NAN : fmin(fmax(a, b), c);
  default:
    return transcendental_reference(function, a, b, c);
  }
}

/* For the functions that are not common. */
static inline double integer_reference(map_function function, int64_t a, int64_t b) {
  const double quotient = b ? (double)a / (double)b : 0;
  switch (function) {
  case MAP_TRUNC_DIVIDE:
    return trunc(quotient);
  case MAP_FLOOR_DIVIDE:
    return floor(quotient);
  case MAP_FMOD:
    return b ? (double)a - (double)b * trunc(quotient) : 0;
  case MAP_REMAINDER:
    return b ? (double)a - (double)b * floor(quotient) : 0;
  default:
    return (double)map_i64(function, a, b, 0);
  }
}

#endif
