/* One norm, run forward and backward and compared with a reference in f64. */
#ifndef TESTS_NORM_PROBLEM_H
#define TESTS_NORM_PROBLEM_H

#include "tests/support/arrays.h"

typedef struct dtype_mix {
  gt_dtype x, out, addend, parameter;
} dtype_mix;

enum {
  NO_WEIGHT = 1,
  NO_BIAS = 2,
  RESIDUAL = 4, /* an addend and a sum; then dsum and daddend */
  RMS = 8,
  MISALIGNED_INPUTS = 16,
  MISALIGNED_OUTPUTS = 32,
  EVERY_OPTION = 63,
};

typedef struct norm_problem {
  int64_t rows, columns;
  dtype_mix dtypes;
  int options;
  double mean; /* of x */
} norm_problem;

void check_norm(norm_problem problem);

#endif
