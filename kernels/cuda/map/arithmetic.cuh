/* The arithmetic of a map. Every map kernel computes through here, so strides never change a bit.
 */
#ifndef KERNELS_CUDA_MAP_ARITHMETIC_CUH
#define KERNELS_CUDA_MAP_ARITHMETIC_CUH

#include "kernels/cuda/map/shortcuts.cuh"
#include "kernels/map_math.h"

/* The choice is each element's own, so that its neighbours cannot change its value. */
template <map_function Function, bool HalfResult>
static __device__ __noinline__ float shortcut_if_covered(float a, float b) {
  return shortcut_covers<Function, HalfResult>(a, b) ? shortcut<Function, HalfResult>(a, b)
                                                     : map_f32(Function, a, b, 0);
}

/* Leaves the results in `a`. HalfResult says that they will be rounded to f16 or bf16. */
template <map_function Function, bool HalfResult, typename C, int Count>
DEVICE void map_elements(C (&a)[Count], const C (&b)[Count], const C (&c)[Count]) {
  if constexpr (Function == MAP_POW && !HalfResult && std::is_same_v<C, float>) {
    bool squares = true;
#pragma unroll
    for (int j = 0; j < Count; j++)
      squares &= b[j] == 2;
    if (squares)
      return map_elements<MAP_MUL, false>(a, a, c);
  }
  if constexpr (has_shortcut(Function, HalfResult) && std::is_same_v<C, float>) {
    bool covered = true;
#pragma unroll
    for (int j = 0; j < Count; j++)
      covered &= shortcut_covers<Function, HalfResult>(a[j], b[j]);
    if (covered) {
#pragma unroll
      for (int j = 0; j < Count; j++)
        a[j] = shortcut<Function, HalfResult>(a[j], b[j]);
      return;
    }
#pragma unroll
    for (int j = 0; j < Count; j++)
      a[j] = shortcut_if_covered<Function, HalfResult>(a[j], b[j]);
  } else {
#pragma unroll
    for (int j = 0; j < Count; j++) {
      if constexpr (std::is_same_v<C, float>)
        a[j] = map_f32(Function, a[j], b[j], c[j]);
      else if constexpr (std::is_same_v<C, double>)
        a[j] = map_f64(Function, a[j], b[j], c[j]);
      else
        a[j] = map_i64(Function, a[j], b[j], c[j]);
    }
  }
}

#endif
