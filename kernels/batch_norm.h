/* Batch norm over the rows of dense floats [rows, C].
 *
 * Arrays of that shape have one dtype, and the rest have its statistics dtype, but for the mask.
 * That is u8 [rows, C / n], where n is 1 or mask_bits: each byte tells which of n neighbouring
 * channels the ReLU let through. Outputs of shape [rows, C] are aligned to 16 bytes. All three
 * kernels are deterministic, whatever the settings. */
#ifndef KERNELS_BATCH_NORM_H
#define KERNELS_BATCH_NORM_H

#include "kernels/kernels.h"

GT_BEGIN_DECLS

enum { MOMENT_COUNT, MOMENT_MEAN, MOMENT_DEVIATION, MOMENTS }; /* the sum of (x - mean)^2 is last */

/* The channels that share a byte of a mask: as many as fill 16 bytes, if they divide `channels`. */
static inline int mask_bits(gt_dtype dtype, int64_t channels) {
  int bits = dtype == GT_F64 ? 1 : 16 / (int)gt_dtype_size(dtype);
  return channels % bits == 0 ? bits : 1;
}

/* `moments` gets [MOMENTS, C]. They are zeros if there are no rows. */
typedef struct batch_moments_args {
  const array *moments, *x;
} batch_moments_args;

/* Each becomes keep * itself + take * the batch's mean, or its unbiased variance. */
typedef struct running_update {
  const array *mean, *variance; /* optional, together: [C] */
  double keep, take;
} running_update;

/* out = relu((x - mean) * rstd * weight + bias + residual). The mean and variance are those given,
 * or else those of the merged moments, or else those of x. */
typedef struct batch_norm_args {
  const array *out, *x;
  const array *residual;        /* optional */
  const array *weight, *bias;   /* each optional: [C] */
  const array *mean, *variance; /* optional, together: [C] */
  const array *moments;         /* optional: [shards, MOMENTS, C] */
  const array *statistics;      /* gets [2, C]: the mean, then rstd */
  const array *mask;            /* optional, with `relu` */
  running_update running;       /* not with a given mean */
  double epsilon;
  bool relu;
} batch_norm_args;

/* With g = dy + addend where the mask is set, and z = (x - mean) * rstd, the sums are those of g
 * and of g z, and dx = weight * rstd * (g - (the sum of g + z * the sum of g z) / count). */
typedef struct batch_norm_backward_args {
  const array *dy, *x, *statistics;
  const array *weight, *mask; /* each optional */
  const array *addend;        /* optional, with `masked` */
  const array *totals; /* optional: [2, C], the whole batch's sums; dx is then all it gives */
  const array *dx;     /* optional */
  const array *masked; /* optional: gets g */
  const array *sums;   /* optional: gets [2, C] */
  const array *dweight, *dbias; /* each optional: [C] */
  int64_t count;                /* the rows that the statistics came from; 0 if they were given */
} batch_norm_backward_args;

#define EACH_BATCH_NORM_KERNEL(X) X(batch_moments) X(batch_norm) X(batch_norm_backward)
EACH_BATCH_NORM_KERNEL(DECLARE_KERNEL)

GT_END_DECLS
#endif
