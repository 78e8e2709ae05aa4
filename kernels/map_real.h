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

/* The remainder that has the sign of b. */
PORTABLE_INLINE REAL TYPED(modulo)(REAL a, REAL b) {
  REAL left = LIBM(fmod)(a, b);
  return left != 0 && (left < 0) != (b < 0) ? left + b : left;
}

/* The quotient that goes with that remainder. floor(a / b) is too high where a / b rounds up. */
PORTABLE_INLINE REAL TYPED(floor_quotient)(REAL a, REAL b) {
  REAL left = LIBM(fmod)(a, b);
  REAL whole = LIBM(rint)((a - left) / b) - (REAL)(left != 0 && (left < 0) != (b < 0) ? 1 : 0);
  return b == 0 ? a / b : whole == 0 ? LIBM(copysign)((REAL)0, a / b) : whole;
}

PORTABLE_INLINE REAL TYPED(log_add_exp)(REAL a, REAL b) {
  REAL gap = a == b ? 0 : LIBM(fabs)(a - b); /* equal infinities have no difference */
  return TYPED(maximum)(a, b) + LIBM(log1p)(LIBM(exp)(-gap));
}

PORTABLE_INLINE REAL TYPED(log_odds)(REAL x) {
  return LIBM(log)(x / (1 - x));
}

PORTABLE_INLINE REAL TYPED(mish_slope)(REAL x) {
  REAL gate = LIBM(tanh)(TYPED(log_add_exp)(0, x));
  return gate + x * (1 - gate * gate) / (1 + LIBM(exp)(-x));
}

/* Rises from 0 at -3 to 1 at 3. */
PORTABLE_INLINE REAL TYPED(ramp)(REAL x) {
  return TYPED(minimum)(TYPED(maximum)(x + 3, 0), 6) / 6;
}

#define MAP_FUNCTION(NAME, arity, p, q, r, rule, real, integer)                                    \
  MAP_FORMULA(REAL, TYPED(map_##NAME), p, q, r, real)
#include "kernels/map_table.def"

/* Kept out of line, so that the length of the table costs nothing where TYPED(map) is inlined. */
PORTABLE_CALL REAL TYPED(map_any)(map_function function, REAL a, REAL b, REAL c) {
  switch (function) {
#define MAP_FUNCTION(NAME, ...) MAP_CASE(NAME, TYPED(map_##NAME))
#include "kernels/map_table.def"
  default:
    return a;
  }
}

/* Operands beyond the function's arity are ignored. */
PORTABLE_INLINE REAL TYPED(map)(map_function function, REAL a, REAL b, REAL c) {
  switch (function) {
#define MAP_FUNCTION(NAME, ...) MAP_CASE(NAME, TYPED(map_##NAME))
#define MAP_COMMON_ONLY
#include "kernels/map_table.def"
  default:
    return TYPED(map_any)(function, a, b, c);
  }
}

#undef REAL
#undef TYPED
#undef LIBM
