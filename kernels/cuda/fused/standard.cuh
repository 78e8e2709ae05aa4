/* What the generated kernels use of the standard headers and of CUDA's. A machine that only runs
 * programs has none of those, so cmake/fused.cmake puts this in their place. */
#ifndef KERNELS_CUDA_FUSED_STANDARD_CUH
#define KERNELS_CUDA_FUSED_STANDARD_CUH

#include <stdint.h>

#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FFFFFFF)
#define M_PI 3.14159265358979323846
#define M_1_PI 0.31830988618379067154
#define M_2_SQRTPI 1.12837916709551257390
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_SQRT2 1.41421356237309504880

namespace std {

template <typename A, typename B>
constexpr bool is_same_v = false;
template <typename A>
constexpr bool is_same_v<A, A> = true;

template <typename T>
constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;

template <bool Condition, typename Then, typename Else>
struct conditional {
  using type = Then;
};
template <typename Then, typename Else>
struct conditional<false, Then, Else> {
  using type = Else;
};
template <bool Condition, typename Then, typename Else>
using conditional_t = typename conditional<Condition, Then, Else>::type;

} // namespace std

#define DEFINE_HALF(type, pair, name, pair_name, instruction)                                      \
  struct type {                                                                                    \
    uint16_t bits;                                                                                 \
  };                                                                                               \
  using pair = uint32_t;                                                                           \
  __device__ __forceinline__ type __float2##name##_rn(float value) {                               \
    type result;                                                                                   \
    asm("cvt.rn." instruction ".f32 %0, %1;" : "=h"(result.bits) : "f"(value));                    \
    return result;                                                                                 \
  }                                                                                                \
  __device__ __forceinline__ pair __floats2##pair_name##_rn(float low, float high) {               \
    pair result;                                                                                   \
    asm("cvt.rn." instruction "x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));          \
    return result;                                                                                 \
  }
DEFINE_HALF(__half, __half2, half, half2, "f16")
DEFINE_HALF(__nv_bfloat16, __nv_bfloat162, bfloat16, bfloat162, "bf16")

__device__ __forceinline__ float __half2float(__half value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}

__device__ __forceinline__ float __bfloat162float(__nv_bfloat16 value) {
  return __uint_as_float((uint32_t)value.bits << 16);
}

#endif
