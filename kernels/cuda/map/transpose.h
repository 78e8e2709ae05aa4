/* Copies between arrays that are contiguous along different dimensions. */
#ifndef KERNELS_CUDA_MAP_TRANSPOSE_H
#define KERNELS_CUDA_MAP_TRANSPOSE_H

#include "runtime/array.h"

GT_BEGIN_DECLS

/* The arrays have one dtype and shape, and are coalesced. Gives false, having done nothing, unless
 * `to` has stride 1 along its last dimension, `from` has it along another, and both are long. */
bool transpose_copy(const array *to, const array *from);

GT_END_DECLS
#endif
