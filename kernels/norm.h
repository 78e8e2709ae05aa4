/* Layer norm and RMS norm over the columns of dense [rows, columns] floats.
 *
 * Either every array is f64 or none is. Each may have a dtype of its own, but for the pairs named
 * below. The mixes that matter for speed are all of one dtype; and an f32 `x`, `sum`, weight and
 * bias with f16 or bf16 for the rest. Both kernels are deterministic, whatever the settings. */
#ifndef KERNELS_NORM_H
#define KERNELS_NORM_H

#include "runtime/array.h"

/* s = x + addend, rounded to sum's dtype; out = (s - mean) * rstd * weight + bias. */
typedef struct norm_args {
  const array *out, *x;
  const array *addend, *sum;  /* optional, together; `sum` gets s, and has x's dtype */
  const array *weight, *bias; /* each optional: [columns], of one dtype */
  const array *statistics;    /* gets [rows, 2] in the statistics dtype: mean, then rstd */
  double epsilon;
  bool rms; /* the mean is taken as 0 */
} norm_args;

/* `x` is the forward s. dx = the gradient through the norm, plus dsum. */
typedef struct norm_backward_args {
  const array *dx, *dy, *x, *statistics; /* dx has x's dtype */
  const array *weight;                   /* optional */
  const array *dsum;                     /* optional: x's dtype */
  const array *daddend;                  /* optional: gets dx again, in another dtype */
  const array *dweight, *dbias;          /* each optional: [columns], of one dtype */
  bool rms;
} norm_backward_args;

#endif
