/* Group norm of floats [N, C, S], which have one dtype, are not empty, and are all row-major or all
 * channels-last. The other arrays are dense, in the statistics dtype. Both kernels are
 * deterministic. */
#ifndef KERNELS_GROUP_NORM_H
#define KERNELS_GROUP_NORM_H

#include "kernels/kernels.h"

GT_BEGIN_DECLS

/* out = (x - mean) * rstd * weight + bias. */
typedef struct group_norm_args {
  const array *out, *x;
  const array *weight, *bias; /* each optional: [C] */
  const array *statistics;    /* gets [N, groups, 2]: the mean, then rstd */
  double epsilon;
  bool channels_last;
} group_norm_args;

typedef struct group_norm_backward_args {
  const array *dx, *dy, *x;
  const array *weight; /* optional */
  const array *statistics;
  const array *dweight, *dbias; /* get each image's share: [N, C] */
  bool channels_last;
} group_norm_backward_args;

#define EACH_GROUP_NORM_KERNEL(X) X(group_norm) X(group_norm_backward)
EACH_GROUP_NORM_KERNEL(DECLARE_KERNEL)

GT_END_DECLS
#endif
