/* The map functions for one float type. Only map_math.h includes this, once for each, having
 * defined REAL (the type), TYPED (which adds _f32 or _f64) and LIBM (which adds f or nothing). */

PORTABLE_INLINE REAL TYPED(minimum)(REAL a, REAL b) {
  return a < b || a != a ? a : b;
}

PORTABLE_INLINE REAL TYPED(maximum)(REAL a, REAL b) {
  return a > b || a != a ? a : b;
}

PORTABLE_INLINE REAL TYPED(sigmoid)(REAL x) {
  return TYPED(reciprocal)(1 + TYPED(fast_exp)(-x));
}

/* s + scale * s * (1 - s) for s = sigmoid(x), without the cancellation in 1 - s. */
PORTABLE_INLINE REAL TYPED(gated_slope)(REAL x, REAL scale) {
  REAL decay = TYPED(fast_exp)(-LIBM(fabs)(x));
  REAL larger = TYPED(reciprocal)(1 + decay);
  REAL smaller = decay * larger;
  return (x < 0 ? smaller : larger) + scale * (smaller * larger);
}

/* With weight 1, the u for which GELU's tanh form is x * sigmoid(u). With weight 3, x du/dx. */
PORTABLE_INLINE REAL TYPED(gelu_gate)(REAL x, double cubic_weight) {
  const double linear = 4 * INVERSE_SQRT_2PI;
  return x * ((REAL)linear + (REAL)(linear * 0.044715 * cubic_weight) * (x * x));
}

/* Operands beyond the function's arity are ignored. */
PORTABLE_INLINE REAL TYPED(map)(map_function function, REAL a, REAL b, REAL c) {
  const REAL zero = 0;
  const REAL one = 1;
  switch (function) {
  case MAP_COPY:
    return a;
  case MAP_NEG:
    return -a;
  case MAP_ABS:
    return LIBM(fabs)(a);
  case MAP_SIGN:
    return (a > 0 ? one : zero) - (a < 0 ? one : zero);
  case MAP_RELU:
    return a < 0 ? zero : a;
  case MAP_NOT:
    return a == 0 ? one : zero;
  case MAP_ISFINITE:
    return LIBM(fabs)(a) < (REAL)INFINITY ? one : zero;
  case MAP_EXP:
    return TYPED(exp)(a);
  case MAP_LOG:
    return LIBM(log)(a);
  case MAP_SQRT:
    return LIBM(sqrt)(a);
  case MAP_RSQRT:
#ifdef __CUDA_ARCH__
    return LIBM(rsqrt)(a);
#else
    return 1 / LIBM(sqrt)(a);
#endif
  case MAP_SIN:
    return LIBM(sin)(a);
  case MAP_COS:
    return LIBM(cos)(a);
  case MAP_TANH:
    return TYPED(tanh)(a);
  case MAP_SIGMOID:
    return TYPED(sigmoid)(a);
  case MAP_GELU:
    return a * TYPED(normal_cdf)(a);
  case MAP_GELU_TANH:
    return a * TYPED(sigmoid)(TYPED(gelu_gate)(a, 1));
  case MAP_SILU:
    return a * TYPED(sigmoid)(a);
  case MAP_ADD:
    return a + b;
  case MAP_SUB:
    return a - b;
  case MAP_MUL:
    return a * b;
  case MAP_POW:
    return b == 2 ? a * a : LIBM(pow)(a, b);
  case MAP_MINIMUM:
    return TYPED(minimum)(a, b);
  case MAP_MAXIMUM:
    return TYPED(maximum)(a, b);
  case MAP_EQ:
    return a == b ? one : zero;
  case MAP_NE:
    return a != b ? one : zero;
  case MAP_LT:
    return a < b ? one : zero;
  case MAP_LE:
    return a <= b ? one : zero;
  case MAP_GT:
    return a > b ? one : zero;
  case MAP_GE:
    return a >= b ? one : zero;
  case MAP_AND:
    return a != 0 && b != 0 ? one : zero;
  case MAP_OR:
    return a != 0 || b != 0 ? one : zero;
  case MAP_XOR:
    return (a != 0) != (b != 0) ? one : zero;
  case MAP_DIV:
    return a / b;
  case MAP_BCE_WITH_LOGITS:
    return (a < 0 ? -b : 1 - b) * a + LIBM(log1p)(TYPED(exp)(-LIBM(fabs)(a)));
  case MAP_RELU_GRAD:
    return b <= 0 ? zero : a;
  case MAP_GELU_GRAD:
    return a * (TYPED(normal_cdf)(b) + b * (REAL)INVERSE_SQRT_2PI * TYPED(gaussian)(b));
  case MAP_GELU_TANH_GRAD:
    return a * TYPED(gated_slope)(TYPED(gelu_gate)(b, 1), TYPED(gelu_gate)(b, 3));
  case MAP_SILU_GRAD:
    return a * TYPED(gated_slope)(b, b);
  case MAP_TANH_GRAD:
    return a * (1 - b * b);
  case MAP_SIGMOID_GRAD:
    return a * (1 - b) * b;
  case MAP_WHERE:
    return a != 0 ? b : c;
  case MAP_CLAMP:
    return TYPED(minimum)(TYPED(maximum)(a, b), c);
  }
  return a;
}

#undef REAL
#undef TYPED
#undef LIBM
