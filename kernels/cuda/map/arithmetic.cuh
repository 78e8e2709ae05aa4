/* The arithmetic of a map. Every map kernel computes through here, so strides never change a bit.
 */
#ifndef KERNELS_CUDA_MAP_ARITHMETIC_CUH
#define KERNELS_CUDA_MAP_ARITHMETIC_CUH

#include "kernels/cuda/map/shortcuts.cuh"
#include "kernels/map_math.h"

/* A function's formulas, by its number. Naming them directly compiles no other function's. */
template <map_function Function>
struct formulas;

#define MAP_FUNCTION(NAME, ...)                                                                    \
  template <>                                                                                      \
  struct formulas<MAP_##NAME> {                                                                    \
    static DEVICE float of(float a, float b, float c) {                                            \
      return map_##NAME##_f32(a, b, c);                                                            \
    }                                                                                              \
    static DEVICE double of(double a, double b, double c) {                                        \
      return map_##NAME##_f64(a, b, c);                                                            \
    }                                                                                              \
    static DEVICE int64_t of(int64_t a, int64_t b, int64_t c) {                                    \
      return map_##NAME##_i64(a, b, c);                                                            \
    }                                                                                              \
  };
#include "kernels/map_table.def"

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
    for (int j = 0; j < Count; j++)
      a[j] = formulas<Function>::of(a[j], b[j], c[j]);
  }
}

#endif
