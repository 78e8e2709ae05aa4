#include "kernels/cpu/common/vector.h"

#include "kernels/cpu/common/parallel.h"
#include "kernels/map_math.h"

/* A lane adds FOLD_BLOCK / LANES values before the total moves to an f64. */
enum { LANES = 16, FOLD_BLOCK = 512 };

/* GCC vectorises a short loop more reliably than the statements that it would unroll it into. */
#define KEEP_ROLLED _Pragma("GCC unroll 4")

#define REAL float
#define DTYPE GT_F32
#define TYPED(name) name##_f32
#include "kernels/cpu/common/vector_real.h"

#define REAL double
#define DTYPE GT_F64
#define TYPED(name) name##_f64
#include "kernels/cpu/common/vector_real.h"

const vector_math *vector_math_for(gt_dtype dtype) {
  return dtype == GT_F64 ? &math_f64 : &math_f32;
}

ALWAYS_INLINE void integer_loop(map_function function, int64_t *out, const int64_t *a,
                                const int64_t *b, const int64_t *c, int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++)
    out[i] = map_i64(function, a[i], map_arity(function) > 1 ? b[i] : 0,
                     map_arity(function) > 2 ? c[i] : 0);
}

MULTIVERSIONED static void map_integers(map_function function, void *out, const void *a,
                                        const void *b, const void *c, int64_t count) {
  switch (function) {
#define MAP_FUNCTION(NAME, arity, p, q, r, rule, ...)                                              \
  case MAP_##NAME:                                                                                 \
    if ((rule) != RULE_FLOATS)                                                                     \
      integer_loop(MAP_##NAME, out, a, b, c, count);                                               \
    break;
#include "kernels/map_table.def"
  default:
    break;
  }
}

vector_map vector_map_for(gt_dtype compute) {
  return compute == GT_I64 ? map_integers : vector_math_for(compute)->map;
}

double vector_logsumexp(const vector_math *math, void *terms, double *total, const void *x,
                        int64_t count) {
  double largest = math->largest(x, count);
  math->exp(terms, x, largest, count);
  *total = math->sum(terms, count);
  return isfinite(largest) ? largest + log(*total) : largest;
}

double log_add_exp(double a, double b) {
  double larger = maximum_f64(a, b);
  return isfinite(larger) ? larger + log1p(exp(-fabs(a - b))) : larger;
}

double vector_deviation(const vector_math *math, double *mean, void *centred, const void *x,
                        int64_t count) {
  double estimate = math->sum(x, count) / (double)count;
  if (math->dtype == GT_F32)
    estimate = (float)estimate;
  math->affine(centred, x, estimate, 1, 0, count);
  double error = math->sum(centred, count) / (double)count;
  *mean = estimate + error;
  return maximum_f64(math->dot(centred, centred, count) - error * error * (double)count, 0);
}
