/* Evenly spaced values, and the identity matrix. */
#include "ops/creation/derived.h"
#include "ops/reduction/lines.h"

#include <math.h>

/* Each half counts from its own end, so that both ends are exact. */
static gt_tensor evenly_spaced(double start, double end, int64_t steps, gt_dtype dtype,
                               gt_layout layout) {
  if (dtype && !dtype_is_float(dtype)) {
    start = trunc(start);
    end = trunc(end);
  }
  gt_tensor step = gt_scalar(steps > 1 ? (end - start) / (double)(steps - 1) : 0);
  gt_tensor places = gt_arange(0, (double)steps, 1, GT_F64, whole(layout));
  gt_tensor from_start = gt_add(gt_scalar(start), gt_mul(places, step));
  gt_tensor from_end = gt_sub(gt_scalar(end), gt_mul(gt_sub(gt_integer(steps - 1), places), step));
  return gt_where(gt_lt(places, gt_integer(max64(steps / 2, 1))), from_start, from_end);
}

gt_tensor gt_linspace(double start, double end, int64_t steps, gt_dtype dtype, gt_layout layout) {
  if (!check_length("linspace", steps))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  return finish(scope, evenly_spaced(start, end, steps, dtype, layout), dtype, layout);
}

gt_tensor gt_logspace(double start, double end, int64_t steps, double base, gt_dtype dtype,
                      gt_layout layout) {
  if (!check_length("logspace", steps))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  return finish(scope, gt_pow(gt_scalar(base), evenly_spaced(start, end, steps, dtype, layout)),
                dtype, layout);
}

gt_tensor gt_eye(int64_t rows, int64_t columns, gt_dtype dtype, gt_layout layout) {
  gt_scope scope = gt_scope_begin();
  gt_tensor zeros = gt_zeros(GT_SHAPE(rows, columns), GT_BOOL, whole(layout));
  if (gt_is_null(zeros))
    return gt_scope_return(scope, zeros);
  gt_tensor diagonal = gt_eq(positions_along(zeros, 0), positions_along(zeros, 1));
  return finish(scope, gt_logical_or(zeros, diagonal), dtype, layout);
}
