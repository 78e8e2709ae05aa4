/* The argument of a generated kernel: all that may differ between its launches. */
#ifndef KERNELS_CUDA_FUSED_PROBLEM_CUH
#define KERNELS_CUDA_FUSED_PROBLEM_CUH

#include "kernels/cuda/common/numbers.cuh"
#include "kernels/fused_limits.h"

/* The last index counts vectors, so the last step is from one vector to the next. */
struct fused_steps {
  uint32_t along[FUSED_MOST_DIMS];
};

/* With no sums, the whole space is one row, which the blocks share out. */
struct fused_problem {
  uint32_t rows, vectors; /* in a row */
  divider sizes[FUSED_MOST_DIMS];
  struct {
    char *data; /* of the element at index 0, even if a guard leaves that out */
    fused_steps steps;
  } accesses[FUSED_MOST_ACCESSES];
  struct {
    uint32_t offset, length; /* a negative position wraps round, and so fails */
    fused_steps steps;
  } tests[FUSED_MOST_TESTS];
  union {
    float f32;
    double f64;
    int64_t i64;
  } constants[FUSED_MOST_CONSTANTS];
};

#endif
