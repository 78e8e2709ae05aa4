/* Element types, conversions, vectors and sums within a warp. This is device code alone, since the
 * generated kernels use it too. fused/standard.cuh has what they may take from other headers. */
#ifndef KERNELS_CUDA_COMMON_NUMBERS_CUH
#define KERNELS_CUDA_COMMON_NUMBERS_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>
#include <type_traits>

#define DEVICE __device__ __forceinline__

constexpr int WARP_THREADS = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFFU;
constexpr int MOST_BLOCK_THREADS = 1024;
constexpr int VECTOR_BYTES = 16;

using f16 = __half;
using bf16 = __nv_bfloat16;

template <typename T>
constexpr bool is_half = std::is_same_v<T, f16> || std::is_same_v<T, bf16>;

template <typename T>
constexpr bool is_float = is_half<T> || std::is_floating_point_v<T>;

/* dtype_compute, for types. */
template <typename T>
using compute_type =
    std::conditional_t<is_half<T>, float, std::conditional_t<is_float<T>, T, int64_t>>;

/* Converts as kernels/map.h describes. f16 and bf16 go by way of f32. */
template <typename To, typename From>
DEVICE To convert(From value) {
  if constexpr (std::is_same_v<To, From>)
    return value;
  else if constexpr (std::is_same_v<From, f16>)
    return convert<To>(__half2float(value));
  else if constexpr (std::is_same_v<From, bf16>)
    return convert<To>(__bfloat162float(value));
  else if constexpr (std::is_same_v<To, f16>)
    return __float2half_rn((float)value);
  else if constexpr (std::is_same_v<To, bf16>)
    return __float2bfloat16_rn((float)value);
  else if constexpr (std::is_same_v<To, bool>)
    return value != 0;
  else if constexpr (is_float<From> && !is_float<To>)
    return value == value ? (To)(int64_t)value : 0; /* the instruction saturates */
  else
    return (To)value;
}

template <typename T>
constexpr int vector_width = VECTOR_BYTES / sizeof(T);

/* N elements as they lie in memory. Assigning one moves up to 16 bytes an instruction, so its
 * address must be aligned to its size or to 16 bytes, whichever is less. */
template <typename T, int N = vector_width<T>>
struct alignas(sizeof(T) * N < VECTOR_BYTES ? sizeof(T) * N : VECTOR_BYTES) packed {
  T element[N];
};

template <typename T, int N, typename C>
DEVICE void unpack(const packed<T, N> &from, C (&to)[N]) {
  if constexpr (std::is_same_v<T, bf16> && N % 2 == 0) {
    /* A mask widens the upper value of a word, where the intrinsic takes two instructions. */
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      const uint32_t word = *(const uint32_t *)&from.element[i];
      to[i] = convert<C>(__uint_as_float(word << 16));
      to[i + 1] = convert<C>(__uint_as_float(word & 0xFFFF0000U));
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; i++)
      to[i] = convert<C>(from.element[i]);
  }
}

template <typename T, int N, typename C>
DEVICE packed<T, N> pack(const C (&from)[N]) {
  packed<T, N> to;
  if constexpr (is_half<T> && N % 2 == 0) {
    /* One instruction rounds two values. */
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      if constexpr (std::is_same_v<T, f16>)
        *(__half2 *)&to.element[i] = __floats2half2_rn((float)from[i], (float)from[i + 1]);
      else
        *(__nv_bfloat162 *)&to.element[i] =
            __floats2bfloat162_rn((float)from[i], (float)from[i + 1]);
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; i++)
      to.element[i] = convert<T>(from[i]);
  }
  return to;
}

/* Copies as whole words: the compiler would otherwise move f16 and bf16 one at a time. */
template <typename T, int N>
DEVICE void copy_packed(packed<T, N> *to, const packed<T, N> *from) {
  constexpr int bytes = alignof(packed<T, N>);
  using word = std::conditional_t<
      bytes == 16, uint4,
      std::conditional_t<bytes == 8, uint2, std::conditional_t<bytes == 4, uint32_t, T>>>;
#pragma unroll
  for (int i = 0; i < (int)(sizeof *to / sizeof(word)); i++)
    ((word *)to)[i] = ((const word *)from)[i];
}

template <int N, typename T>
DEVICE packed<T, N> load_packed(const T *from) {
  packed<T, N> result;
  copy_packed(&result, (const packed<T, N> *)from);
  return result;
}

template <typename T, int N>
DEVICE void store_packed(T *to, const packed<T, N> &from) {
  copy_packed((packed<T, N> *)to, &from);
}

/* N elements between memory, aligned as for `packed`, and registers of any type. */
template <typename T, int N, typename C>
DEVICE void load_vector(const T *from, C (&to)[N]) {
  unpack(load_packed<N>(from), to);
}

template <typename T, int N, typename C>
DEVICE void store_vector(T *to, const C (&from)[N]) {
  store_packed(to, pack<T>(from));
}

struct plus {
  template <typename T>
  DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

/* Ignores NaN, as fmax does. */
struct larger {
  template <typename T>
  DEVICE T operator()(T a, T b) const {
    return max(a, b);
  }
};

/* __shfl_xor_sync for any plain value whose size is a multiple of 4 bytes. */
template <typename T>
DEVICE T shuffle_xor(T value, int distance) {
  static_assert(sizeof(T) % sizeof(int) == 0);
  int words[sizeof(T) / sizeof(int)];
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (int &word : words)
    word = __shfl_xor_sync(ALL_LANES, word, distance);
  memcpy(&value, words, sizeof value);
  return value;
}

/* Reduces over each aligned group of `lanes` lanes, a power of two, in a fixed order. The whole
 * warp calls it, and every lane gets its group's result. `combine` must be commutative. */
template <typename T, typename Combine = plus>
DEVICE T warp_reduce(T value, Combine combine = {}, int lanes = WARP_THREADS) {
#pragma unroll
  for (int distance = WARP_THREADS / 2; distance > 0; distance /= 2)
    if (distance < lanes)
      value = combine(value, shuffle_xor(value, distance));
  return value;
}

/* Magnitudes are in the order of these bits, in which a NaN comes after infinity. */
DEVICE uint32_t magnitude_bits(float value) {
  return __float_as_uint(value) & 0x7FFFFFFFU;
}

/* Raises a float in memory to the largest magnitude_bits of a block of whole warps. Every thread
 * calls it. */
DEVICE void raise_to_block_maximum(float *maximum, uint32_t bits) {
  __shared__ uint32_t of_warp[MOST_BLOCK_THREADS / WARP_THREADS];
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  bits = __reduce_max_sync(ALL_LANES, bits);
  __syncthreads(); /* an earlier call may still be reading */
  if (thread % WARP_THREADS == 0)
    of_warp[thread / WARP_THREADS] = bits;
  __syncthreads();
  if (thread >= WARP_THREADS)
    return;
  const bool is_warp = thread < blockDim.x * blockDim.y / WARP_THREADS;
  bits = __reduce_max_sync(ALL_LANES, is_warp ? of_warp[thread] : 0);
  if (thread == 0)
    atomicMax((uint32_t *)maximum, bits);
}

/* Divides a number below 2^31 by a multiplication and a shift (Granlund and Montgomery, 1994). */
struct divider {
  uint32_t divisor, multiplier, shift;

  DEVICE uint32_t quotient(uint32_t dividend) const {
    return (__umulhi(dividend, multiplier) + dividend) >> shift;
  }
};

#endif
