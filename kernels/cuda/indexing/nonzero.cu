#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"

namespace {

constexpr int THREADS = NONZERO_TILE / VECTOR_BYTES;

struct mask_problem {
  const uint8_t *mask;
  int64_t count, *tiles, *out, rows, origin;
  gt_shape shape;
};

/* A bit for each of this thread's 16 elements. */
DEVICE unsigned load_bits(const mask_problem &p) {
  const int64_t first = grid_thread() * VECTOR_BYTES;
  unsigned bits = 0;
  if (is_aligned(p.mask) && first + VECTOR_BYTES <= p.count) {
    const auto bytes = load_packed<VECTOR_BYTES>(p.mask + first);
#pragma unroll
    for (int i = 0; i < VECTOR_BYTES; i++)
      bits |= (unsigned)(bytes.element[i] != 0) << i;
  } else {
    for (int i = 0; i < VECTOR_BYTES && first + i < p.count; i++)
      bits |= (unsigned)(p.mask[first + i] != 0) << i;
  }
  return bits;
}

/* A block counts a tile. The bound is memory. */
__global__ void __launch_bounds__(THREADS) count_kernel(const __grid_constant__ mask_problem p) {
  await_earlier_kernels();
  const int count = block_reduce(__popc(load_bits(p)));
  if (threadIdx.x == 0)
    p.tiles[blockIdx.x] = count;
}

/* A block lists a tile's true elements in shared memory, so that neighbouring threads then write
 * neighbouring rows. The bound is memory. */
__global__ void __launch_bounds__(THREADS) list_kernel(const __grid_constant__ mask_problem p) {
  __shared__ uint16_t found[NONZERO_TILE];
  __shared__ int of_warp[THREADS / WARP_THREADS];
  await_earlier_kernels();
  unsigned bits = load_bits(p);
  const int lane = threadIdx.x % WARP_THREADS;
  int end = __popc(bits);
  for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
    const int earlier = __shfl_up_sync(ALL_LANES, end, distance);
    end += lane >= distance ? earlier : 0;
  }
  if (lane == WARP_THREADS - 1)
    of_warp[threadIdx.x / WARP_THREADS] = end;
  __syncthreads();
  int next = end - __popc(bits);
  for (int warp = 0; warp < (int)threadIdx.x / WARP_THREADS; warp++)
    next += of_warp[warp];
  for (; bits; bits &= bits - 1)
    found[next++] = (uint16_t)(threadIdx.x * VECTOR_BYTES + __ffs(bits) - 1);
  __syncthreads();
  const int64_t first_row = blockIdx.x ? p.tiles[blockIdx.x - 1] : 0;
  const int64_t end_row = min(p.tiles[blockIdx.x], p.rows);
  for (int64_t row = first_row + threadIdx.x; row < end_row; row += THREADS) {
    uint64_t rest = (uint64_t)blockIdx.x * NONZERO_TILE + found[row - first_row];
    int64_t *position = p.out + row * p.shape.ndim;
    for (int d = (int)p.shape.ndim - 1; d > 0; d--) {
      const uint64_t outer = rest / (uint64_t)p.shape.dims[d];
      position[d] = (int64_t)(rest - outer * p.shape.dims[d]);
      rest = outer;
    }
    position[0] = (int64_t)rest + p.origin;
  }
}

} // namespace

void cuda_nonzero(const nonzero_args *args) {
  const mask_problem p = {(const uint8_t *)args->mask->data,
                          array_count(args->mask),
                          (int64_t *)args->tiles->data,
                          args->out ? (int64_t *)args->out->data : nullptr,
                          args->out ? args->out->shape.dims[0] : 0,
                          args->origin,
                          args->mask->shape};
  if (array_count(args->tiles) > 0)
    enqueue(args->out ? list_kernel : count_kernel, {blocks_for(array_count(args->tiles)), THREADS},
            p);
}
