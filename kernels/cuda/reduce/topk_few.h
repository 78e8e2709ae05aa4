#ifndef KERNELS_CUDA_REDUCE_TOPK_FEW_H
#define KERNELS_CUDA_REDUCE_TOPK_FEW_H

#include "kernels/reduce.h"

/* Finds up to 32 of the best in contiguous lines of f32, f16 or bf16, reading them once. It returns
 * false, having done nothing, for any other problem. */
bool topk_few(const topk_args *args);

#endif
