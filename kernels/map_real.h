/* The map functions for one float type. Only map_math.h includes this, once for each, having
 * defined REAL (the type), TYPED (which adds _f32 or _f64) and LIBM (which adds f or nothing). */

PORTABLE_INLINE REAL TYPED(minimum)(REAL a, REAL b) {
  return a < b || a != a ? a : b;
}

PORTABLE_INLINE REAL TYPED(maximum)(REAL a, REAL b) {
  return a > b || a != a ? a : b;
}

PORTABLE_INLINE REAL TYPED(sign)(REAL x) {
  return (REAL)(x > 0 ? 1 : 0) - (REAL)(x < 0 ? 1 : 0);
}

PORTABLE_INLINE REAL TYPED(rsqrt)(REAL x) {
#ifdef __CUDA_ARCH__
  return LIBM(rsqrt)(x);
#else
  return 1 / LIBM(sqrt)(x);
#endif
}

/* Kept out of line, since a GPU's pow is long and needs many registers. */
PORTABLE_CALL REAL TYPED(any_power)(REAL a, REAL b) {
  return LIBM(pow)(a, b);
}

PORTABLE_INLINE REAL TYPED(power)(REAL a, REAL b) {
  return b == 1 ? a : b == 2 ? a * a : TYPED(any_power)(a, b);
}

PORTABLE_INLINE REAL TYPED(sigmoid)(REAL x) {
  return TYPED(reciprocal)(1 + TYPED(fast_exp)(-x));
}

/* s + scale * s * (1 - s) for s = sigmoid(x), without the cancellation in 1 - s. */
PORTABLE_INLINE REAL TYPED(gated_slope)(REAL x, REAL scale) {
  REAL decay = TYPED(fast_exp)(-LIBM(fabs)(x));
  REAL larger = TYPED(reciprocal)(1 + decay);
  REAL smaller = decay * larger;
  return TYPED(multiply_add)(scale, smaller * larger, x < 0 ? smaller : larger);
}

/* With weight 1, the u for which GELU's tanh form is x * sigmoid(u). With weight 3, x du/dx. */
PORTABLE_INLINE REAL TYPED(gelu_gate)(REAL x, double cubic_weight) {
  const double linear = 4 * INVERSE_SQRT_2PI;
  return x * TYPED(multiply_add)((REAL)(linear * 0.044715 * cubic_weight), x * x, (REAL)linear);
}

/* Operands beyond the function's arity are ignored. */
PORTABLE_INLINE REAL TYPED(map)(map_function function, REAL first, REAL second, REAL third) {
  switch (function) {
#define MAP_FUNCTION(NAME, arity, p, q, r, rule, real, integer)                                    \
  MAP_FORMULA(REAL, NAME, p, q, r, real)
#include "kernels/map_table.def"
  default:
    return first;
  }
}

#undef REAL
#undef TYPED
#undef LIBM
