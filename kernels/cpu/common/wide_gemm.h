/* An f32 matrix product with AVX-512. OpenBLAS picks its kernels by the processor's model, and so
 * uses half the vector width on a processor that is newer than it is. */
#ifndef KERNELS_CPU_COMMON_WIDE_GEMM_H
#define KERNELS_CPU_COMMON_WIDE_GEMM_H

#include <stdbool.h>
#include <stdint.h>

/* Row-major, or with `transposed` column-major. */
typedef struct gemm_factor {
  const float *data;
  int64_t leading;
  bool transposed;
} gemm_factor;

typedef struct gemm_problem {
  gemm_factor a, b; /* [m, k] and [k, n], with k above 0 */
  float *c;
  int64_t c_leading, m, n, k;
  bool add;
} gemm_problem;

/* c = a b, or c += a b, on this thread. It does nothing and gives false where BLAS is as good. */
bool wide_gemm(const gemm_problem *problem);

#endif
