/* A vector_math for one float type. Only vector.c includes this, once for each, having defined REAL
 * (the type), DTYPE and TYPED (which adds _f32 or _f64). */

ALWAYS_INLINE void TYPED(map_loop)(map_function function, REAL *out, const REAL *a, const REAL *b,
                                   const REAL *c, int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++)
    out[i] = TYPED(map)(function, a[i], map_arity(function) > 1 ? b[i] : 0,
                        map_arity(function) > 2 ? c[i] : 0);
}

MULTIVERSIONED static void TYPED(map_all)(map_function function, void *out, const void *a,
                                          const void *b, const void *c, int64_t count) {
  switch (function) {
#define MAP_FUNCTION(NAME, arity, ...)                                                             \
  case MAP_##NAME:                                                                                 \
    INDEPENDENT                                                                                    \
    for (int64_t i = 0; i < count; i++)                                                            \
      ((REAL *)out)[i] =                                                                           \
          TYPED(map_##NAME)(((const REAL *)a)[i], (arity) > 1 ? ((const REAL *)b)[i] : 0,          \
                            (arity) > 2 ? ((const REAL *)c)[i] : 0);                               \
    break;
#include "kernels/map_table.def"
  default:
    break;
  }
}

MULTIVERSIONED static void TYPED(affine)(void *out, const void *x, double shift, double scale,
                                         double offset, int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++)
    ((REAL *)out)[i] = (((const REAL *)x)[i] - (REAL)shift) * (REAL)scale + (REAL)offset;
}

MULTIVERSIONED static void TYPED(add_scaled)(void *out, const void *x, double scale, const void *y,
                                             int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++)
    ((REAL *)out)[i] = ((const REAL *)x)[i] + (REAL)scale * ((const REAL *)y)[i];
}

MULTIVERSIONED static void TYPED(add_product)(void *total, const void *x, const void *y,
                                              int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++)
    ((REAL *)total)[i] += ((const REAL *)x)[i] * ((const REAL *)y)[i];
}

MULTIVERSIONED static void TYPED(shifted_exp)(void *out, const void *x, double shift,
                                              int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++)
    ((REAL *)out)[i] = TYPED(exp)(((const REAL *)x)[i] - (REAL)shift);
}

/* Folds x, or x * y if `product`, with MAP_ADD, MAP_MINIMUM or MAP_MAXIMUM. The lanes are explicit
 * because a compiler may not reorder float arithmetic. */
ALWAYS_INLINE double TYPED(fold)(map_function function, REAL identity, const REAL *x, const REAL *y,
                                 bool product, int64_t count) {
  double total = identity;
  int64_t i = 0;
  while (count - i >= LANES) {
    REAL lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
      lanes[lane] = identity;
    for (int64_t end = min64(count, i + FOLD_BLOCK); end - i >= LANES; i += LANES) {
      KEEP_ROLLED
      for (int lane = 0; lane < LANES; lane++)
        lanes[lane] =
            TYPED(map)(function, lanes[lane], product ? x[i + lane] * y[i + lane] : x[i + lane], 0);
    }
    TYPED(map_loop)(function, lanes, lanes, lanes + LANES / 2, NULL, LANES / 2);
    TYPED(map_loop)(function, lanes, lanes, lanes + LANES / 4, NULL, LANES / 4);
    for (int lane = 0; lane < LANES / 4; lane++)
      total = map_f64(function, total, lanes[lane], 0);
  }
  for (; i < count; i++)
    total = map_f64(function, total, product ? x[i] * y[i] : x[i], 0);
  return total;
}

MULTIVERSIONED static double TYPED(sum)(const void *x, int64_t count) {
  return TYPED(fold)(MAP_ADD, 0, x, NULL, false, count);
}

MULTIVERSIONED static double TYPED(dot)(const void *x, const void *y, int64_t count) {
  return TYPED(fold)(MAP_ADD, 0, x, y, true, count);
}

MULTIVERSIONED static double TYPED(largest)(const void *x, int64_t count) {
  return TYPED(fold)(MAP_MAXIMUM, -INFINITY, x, NULL, false, count);
}

MULTIVERSIONED static double TYPED(smallest)(const void *x, int64_t count) {
  return TYPED(fold)(MAP_MINIMUM, INFINITY, x, NULL, false, count);
}

static const vector_math TYPED(math) = {
    .dtype = DTYPE,
    .size = sizeof(REAL),
    .map = TYPED(map_all),
    .affine = TYPED(affine),
    .add_scaled = TYPED(add_scaled),
    .add_product = TYPED(add_product),
    .exp = TYPED(shifted_exp),
    .sum = TYPED(sum),
    .dot = TYPED(dot),
    .largest = TYPED(largest),
    .smallest = TYPED(smallest),
};

#undef REAL
#undef DTYPE
#undef TYPED
