#ifndef KERNELS_CUDA_COMMON_STORE_WHOLE_CUH
#define KERNELS_CUDA_COMMON_STORE_WHOLE_CUH

#include "kernels/cuda/common/common.cuh"

/* store_packed for device memory, as instructions that the compiler cannot split. It does split
 * those of store_packed, where it loses sight of the address's alignment. */
template <typename T, int N>
DEVICE void store_whole(T *to, const packed<T, N> &from) {
  constexpr int bytes = alignof(packed<T, N>);
  using word = std::conditional_t<
      bytes == 16, uint4,
      std::conditional_t<bytes == 8, uint2, std::conditional_t<bytes == 4, uint32_t, uint16_t>>>;
  word words[sizeof from / sizeof(word)];
  memcpy(words, &from, sizeof from);
#pragma unroll
  for (int i = 0; i < (int)(sizeof from / sizeof(word)); i++)
    __stwb((word *)to + i, words[i]);
}

#endif
