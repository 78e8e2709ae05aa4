/* Rounding a factor to FP8 with a scale for each block. */
#ifndef KERNELS_CUDA_MATMUL_QUANTIZE_H
#define KERNELS_CUDA_MATMUL_QUANTIZE_H

#include "kernels/fp8.h"

GT_BEGIN_DECLS

/* cuBLASLt wants the sides of FP8 matrices to be multiples of this. */
enum { FP8_SIDE_UNIT = 16 };

/* `factor` is aligned bf16 [lines, k], dense or the transpose of a dense array. Its lines are a
 * multiple of FP8_SIDE_UNIT, and k of FP8_BLOCK. `bytes` gets dense [lines, k], and `scales` gets
 * [k / FP8_BLOCK, lines]. */
void cuda_quantize_blocks(const array *factor, fp8_format format, void *bytes, float *scales);

GT_END_DECLS
#endif
