/* What the CUDA kernels share: dispatch on dtypes, reductions over a block, workspace and grids. */
#ifndef KERNELS_CUDA_COMMON_COMMON_CUH
#define KERNELS_CUDA_COMMON_COMMON_CUH

#include "kernels/cuda/common/numbers.cuh"
#include "kernels/kernels.h"
#include "runtime/allocator.h"
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/fault.h"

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

static inline __host__ __device__ bool is_aligned(const void *address,
                                                  size_t bytes = VECTOR_BYTES) {
  return (uintptr_t)address % bytes == 0;
}

/* warp_reduce over a one-dimensional block of whole warps. Every thread calls it and gets the
 * result. It has barriers on both sides of its shared memory, so calls may follow each other. */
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
