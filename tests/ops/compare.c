#include "tests/ops/compare.h"

#include "runtime/dtype.h"

#include <inttypes.h>
#include <math.h>

/* A share of the tensor's largest element, or of 1 if that is more. The half dtypes get 16 of their
 * rounding errors, since each term of a partial sum is rounded, and may be larger than the sum. */
static double tolerance_of(gt_dtype dtype) {
  static const double tolerances[DTYPE_COUNT] = {
      [GT_F16] = 0x1p-7, [GT_BF16] = 0x1p-4, [GT_F32] = 1e-5, [GT_F64] = 1e-12};
  return tolerances[dtype];
}

static double coarsest_tolerance(const problem *p, const outcome *got) {
  double tolerance = tolerance_of(p->variant.autocast);
  for (int i = 0; i < p->count; i++)
    tolerance = fmax(tolerance, tolerance_of(p->operands[i].dtype));
  for (int r = 0; r < MOST_RESULTS; r++)
    tolerance = fmax(tolerance, tolerance_of(got->results[r].dtype));
  return tolerance;
}

static bool tensors_agree(const host_tensor *got, const host_tensor *wanted, double tolerance,
                          bool nan_allowed, label *why) {
  if (!got->dtype != !wanted->dtype || (got->dtype && !shape_equal(&got->shape, &wanted->shape))) {
    label_append(why, "%s, not %s", got->dtype ? shape_text(&got->shape).text : "absent",
                 wanted->dtype ? shape_text(&wanted->shape).text : "absent");
    return false;
  }
  int64_t count = got->dtype ? shape_count(&got->shape) : 0;
  double largest = 1;
  for (int64_t i = 0; i < count; i++)
    largest = isfinite(wanted->values[i]) ? fmax(largest, fabs(wanted->values[i])) : largest;
  double allowed = dtype_is_float(got->dtype) ? tolerance * largest : 0;
  for (int64_t i = 0; i < count; i++) {
    double x = got->values[i];
    double y = wanted->values[i];
    if (x == y || fabs(x - y) <= allowed || (nan_allowed && isnan(x) && isnan(y)))
      continue;
    label_append(why, "%.12g, not %.12g, at element %" PRId64, x, y, i);
    return false;
  }
  return true;
}

label values_difference(const problem *p, const outcome *got, const outcome *wanted) {
  label why = {""};
  label detail = {""};
  if (*got->flaw.text || *wanted->flaw.text)
    return *got->flaw.text ? got->flaw : wanted->flaw;
  if (!*got->error.text != !*wanted->error.text)
    label_append(&why, "only one run was refused: %s%s", got->error.text, wanted->error.text);
  if (*got->error.text || *wanted->error.text)
    return why;
  double tolerance = coarsest_tolerance(p, got);
  /* The mean of nothing is NaN, as is the variance of one number. PyTorch's results pin those. */
  bool nan_allowed = p->variant.sizes >= ONES || p->has_specials;
  for (int r = 0; r < MOST_RESULTS && !*why.text; r++)
    if (!tensors_agree(&got->results[r], &wanted->results[r], tolerance, nan_allowed, &detail))
      label_append(&why, "result %d is %s", r, detail.text);
  for (int i = 0; i < p->count && !*why.text; i++)
    if (got->gradients[i].dtype &&
        !tensors_agree(&got->gradients[i], &wanted->gradients[i], tolerance, nan_allowed, &detail))
      label_append(&why, "the gradient of %c is %s", 'a' + i, detail.text);
  return why;
}

label outcome_difference(const problem *p, const outcome *got, const outcome *wanted) {
  label why = values_difference(p, got, wanted);
  for (int r = 0; r < MOST_RESULTS && !*why.text && !*got->error.text; r++)
    if (got->results[r].dtype != wanted->results[r].dtype)
      label_append(&why, "result %d is %s, not %s", r, gt_dtype_name(got->results[r].dtype),
                   gt_dtype_name(wanted->results[r].dtype));
  return why;
}

double weighted_sum(const host_tensor *t, int stream) {
  if (!t->dtype)
    return 0;
  host_tensor weights = {.shape = t->shape};
  host_fill_weights(&weights, stream);
  double sum = 0;
  for (int64_t i = 0; i < shape_count(&t->shape); i++)
    sum += weights.values[i] * t->values[i];
  return sum;
}
