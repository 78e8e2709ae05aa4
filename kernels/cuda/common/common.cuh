/* What the CUDA kernels share: element types, vector access, reductions, workspace and grids. */
#ifndef KERNELS_CUDA_COMMON_COMMON_CUH
#define KERNELS_CUDA_COMMON_COMMON_CUH

#include "kernels/kernels.h"
#include "runtime/allocator.h"
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/fault.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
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

/* The dispatchers call `body` with a value of the dtype's C++ type:
 *   dispatch_float(dtype, [&](auto zero) { using T = decltype(zero); ... }); */
template <typename Body>
void dispatch_half(gt_dtype dtype, Body body) {
  if (dtype == GT_F16)
    body(f16{});
  else
    body(bf16{});
}

template <typename Body>
void dispatch_float(gt_dtype dtype, Body body) {
  if (dtype == GT_F32)
    body(float{});
  else if (dtype == GT_F64)
    body(double{});
  else
    dispatch_half(dtype, body);
}

/* For one of the dtypes that arithmetic is done in: f32, f64 or i64. */
template <typename Body>
void dispatch_compute(gt_dtype dtype, Body body) {
  if (dtype == GT_F32)
    body(float{});
  else if (dtype == GT_F64)
    body(double{});
  else
    body(int64_t{});
}

/* For kernels that only move elements: an unsigned integer of that many bytes. */
template <typename Body>
void dispatch_size(size_t bytes, Body body) {
  if (bytes == sizeof(uint8_t))
    body(uint8_t{});
  else if (bytes == sizeof(uint16_t))
    body(uint16_t{});
  else if (bytes == sizeof(uint32_t))
    body(uint32_t{});
  else
    body(uint64_t{});
}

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

static inline __host__ __device__ bool is_aligned(const void *address,
                                                  size_t bytes = VECTOR_BYTES) {
  return (uintptr_t)address % bytes == 0;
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

/* The same over a one-dimensional block of whole warps. Every thread calls it and gets the result.
 * It has barriers on both sides of its shared memory, so calls may follow each other. */
template <typename T, typename Combine = plus>
DEVICE T block_reduce(T value, Combine combine = {}, T identity = {}) {
  __shared__ T of_warp[MOST_BLOCK_THREADS / WARP_THREADS];
  const unsigned lane = threadIdx.x % WARP_THREADS;
  value = warp_reduce(value, combine);
  if (lane == 0)
    of_warp[threadIdx.x / WARP_THREADS] = value;
  __syncthreads();
  value = lane < blockDim.x / WARP_THREADS ? of_warp[lane] : identity;
  __syncthreads();
  return warp_reduce(value, combine);
}

/* Device memory for the kernels launched while it is in scope. It is false, and an error has been
 * raised, if there is not enough. */
class workspace {
public:
  explicit workspace(size_t bytes) : memory(storage_create(GT_CUDA, bytes)) {
  }
  workspace(const workspace &) = delete;
  workspace &operator=(const workspace &) = delete;
  ~workspace() {
    storage_release(memory);
  }
  explicit operator bool() const {
    return memory != nullptr;
  }
  template <typename T = void>
  T *data() const {
    return (T *)memory->data;
  }

private:
  storage *memory;
};

/* A grid with a block for every `per_block` items, but no larger than CUDA allows. A kernel that
 * could be given more strides over them by gridDim.x. */
static inline unsigned blocks_for(int64_t items, int64_t per_block = 1) {
  return (unsigned)min64(ceil_div(items, per_block), INT32_MAX);
}

/* The same, but no more than `per_multiprocessor` blocks for each multiprocessor. */
static inline unsigned resident_blocks_for(int64_t items, int64_t per_block,
                                           int per_multiprocessor) {
  return (unsigned)min64(ceil_div(items, per_block),
                         (int64_t)gpu.multiprocessors * per_multiprocessor);
}

/* The least power of two that is at least `value`, but no more than `most`. */
static inline int power_of_two_for(int64_t value, int most) {
  int power = 1;
  while (power < value && power < most)
    power *= 2;
  return power;
}

/* This thread's place in a one-dimensional grid, and the grid's size. */
DEVICE int64_t grid_thread() {
  return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

DEVICE int64_t grid_threads() {
  return (int64_t)gridDim.x * blockDim.x;
}

#endif
