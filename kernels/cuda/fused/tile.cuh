/* What generated kernels are written with: a function for each kind of instruction in
 * kernels/fused.h. The build preprocesses this file into one text, which the library holds. */
#ifndef KERNELS_CUDA_FUSED_TILE_CUH
#define KERNELS_CUDA_FUSED_TILE_CUH

#include "kernels/cuda/fused/problem.cuh"
#include "kernels/cuda/map/arithmetic.cuh"

/* The names of the dtypes. */
using u8 = uint8_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f32 = float;
using f64 = double;

/* A thread's share: Count vectors of Width elements, a block's width apart within one row. Past the
 * end it reads the last vector or row, and writes nothing. Threads of one threadIdx.y share a row.
 */
template <int Width, int Count, int Dims, int RowDims>
struct tile {
  static constexpr int FIRST_OF_ROW = RowDims ? Dims - RowDims : 0;

  template <typename T>
  struct values {
    packed<T, Width> vector[Count];
  };
  struct flags {
    bool of[Count];
  };
  struct column_sums {
    float of[Count][Width];
  };

  const fused_problem &problem;
  uint32_t index[Count][Dims];
  bool has_row;
  flags exists;

  DEVICE void locate(int k, uint32_t position, int first, int end) {
#pragma unroll
    for (int d = end - 1; d >= first; d--) {
      const uint32_t outer = d > first ? problem.sizes[d].quotient(position) : 0;
      index[k][d] = position - outer * problem.sizes[d].divisor;
      position = outer;
    }
  }

  /* `group` counts the shares of whole blocks. */
  DEVICE tile(const fused_problem &problem, uint32_t group) : problem(problem) {
    const uint32_t row = RowDims ? group * blockDim.y + threadIdx.y : 0;
    const uint32_t first = (RowDims ? 0 : group * Count * blockDim.x) + threadIdx.x;
    has_row = !RowDims || row < problem.rows;
#pragma unroll
    for (int k = 0; k < Count; k++) {
      const uint32_t position = first + k * blockDim.x;
      exists.of[k] = has_row && position < problem.vectors;
      locate(k, min(row, problem.rows - 1), 0, FIRST_OF_ROW);
      locate(k, min(position, problem.vectors - 1), FIRST_OF_ROW, Dims);
    }
  }

  DEVICE uint32_t distance(const fused_steps &steps, int k, int dims = Dims) const {
    uint32_t sum = 0;
#pragma unroll
    for (int d = 0; d < dims; d++)
      sum += index[k][d] * steps.along[d];
    return sum;
  }

  template <typename T, fused_motion Motion>
  DEVICE T *address(int slot, int k) const {
    const auto &access = problem.accesses[slot];
    return (T *)access.data +
           distance(access.steps, k, Motion == MOVE_FOR_ROW ? FIRST_OF_ROW : Dims);
  }

  DEVICE uint32_t element_step(int slot) const {
    return problem.accesses[slot].steps.along[Dims - 1] / Width;
  }

  static DEVICE flags always() {
    flags all;
    for (bool &each : all.of)
      each = true;
    return all;
  }

  DEVICE flags test(int slot, flags parent) const {
    const auto &t = problem.tests[slot];
#pragma unroll
    for (int k = 0; k < Count; k++)
      parent.of[k] &= t.offset + distance(t.steps, k) < t.length;
    return parent;
  }

  template <typename T, fused_motion Motion>
  DEVICE values<T> load(int slot, flags guard) const {
    values<T> loaded = {};
#pragma unroll
    for (int k = 0; k < Count; k++) {
      const T *from = address<T, Motion>(slot, k);
      if (!guard.of[k])
        continue;
      if constexpr (Motion == MOVE_WHOLE) {
        loaded.vector[k] = load_packed<Width>(from);
      } else {
#pragma unroll
        for (int j = 0; j < Width; j++)
          loaded.vector[k].element[j] = from[Motion == MOVE_APART ? j * element_step(slot) : 0];
      }
    }
    return loaded;
  }

  template <fused_motion Motion, typename T>
  DEVICE void store(int slot, const values<T> &from) const {
    if constexpr (Motion == MOVE_FOR_ROW) {
      if (has_row && threadIdx.x == 0)
        *address<T, Motion>(slot, 0) = from.vector[0].element[0];
      return;
    }
#pragma unroll
    for (int k = 0; k < Count; k++) {
      T *to = address<T, Motion>(slot, k);
      if (!exists.of[k])
        continue;
      if constexpr (Motion == MOVE_WHOLE) {
        store_packed(to, from.vector[k]);
      } else {
#pragma unroll
        for (int j = 0; j < Width; j++)
          to[j * element_step(slot)] = from.vector[k].element[j];
      }
    }
  }

  template <typename T>
  static DEVICE values<T> repeat(T value) {
    values<T> all;
    for (auto &vector : all.vector)
      for (T &element : vector.element)
        element = value;
    return all;
  }

  /* Operands beyond the function's arity repeat the first. */
  template <map_function Function, typename Compute, typename Out, typename A, typename B,
            typename C>
  static DEVICE values<Out> map(const values<A> &a, const values<B> &b, const values<C> &c) {
    values<Out> result;
#pragma unroll
    for (int k = 0; k < Count; k++) {
      Compute x[Width], y[Width], z[Width];
      unpack(a.vector[k], x);
      unpack(b.vector[k], y);
      unpack(c.vector[k], z);
      map_elements<Function, is_half<Out>>(x, y, z);
      result.vector[k] = pack<Out>(x);
    }
    return result;
  }

  template <typename T>
  static DEVICE values<T> choose(flags holds, const values<T> &inside, values<T> outside) {
#pragma unroll
    for (int k = 0; k < Count; k++)
      if (holds.of[k])
        copy_packed(&outside.vector[k], &inside.vector[k]);
    return outside;
  }

  /* A row has a power of two of threads up to a warp, and otherwise whole warps. */
  template <typename Compute, typename Out, typename T>
  DEVICE values<Out> sum_row(const values<T> &terms, Compute divisor) const {
    __shared__ Compute of_warp[MOST_BLOCK_THREADS / WARP_THREADS];
    Compute sum = 0;
#pragma unroll
    for (int k = 0; k < Count; k++) {
      Compute x[Width];
      unpack(terms.vector[k], x);
      for (int j = 1; j < Width; j++)
        x[0] += x[j];
      sum += exists.of[k] ? x[0] : 0;
    }
    sum = warp_reduce(sum, plus{}, blockDim.x);
    if (blockDim.x > WARP_THREADS) {
      const unsigned warps = blockDim.x / WARP_THREADS;
      const unsigned lane = threadIdx.x % WARP_THREADS;
      Compute *of_row = of_warp + threadIdx.y * warps;
      if (lane == 0)
        of_row[threadIdx.x / WARP_THREADS] = sum;
      __syncthreads();
      sum = warp_reduce(lane < warps ? of_row[lane] : 0);
      __syncthreads();
    }
    return repeat(convert<Out>(sum / divisor));
  }

  /* What a thread has read past the end repeats real elements, so it does no harm. */
  template <typename T>
  DEVICE void raise_maximum(int slot, const values<T> &from) const {
    uint32_t largest = 0;
#pragma unroll
    for (int k = 0; k < Count; k++) {
      float x[Width];
      unpack(from.vector[k], x);
      for (const float element : x)
        largest = max(largest, magnitude_bits(element));
    }
    raise_to_block_maximum((float *)problem.accesses[slot].data, largest);
  }

  template <typename T>
  DEVICE void add_to(column_sums &sums, const values<T> &terms) const {
#pragma unroll
    for (int k = 0; k < Count; k++) {
      float x[Width];
      unpack(terms.vector[k], x);
      for (int j = 0; j < Width; j++)
        sums.of[k][j] += has_row ? x[j] : 0;
    }
  }

  /* The access has a row of f32 for each threadIdx.y of each block. Another kernel adds those. */
  static DEVICE void store_sums(const fused_problem &problem, int slot, const column_sums &sums) {
    float *row = (float *)problem.accesses[slot].data +
                 (blockIdx.x * blockDim.y + threadIdx.y) * problem.vectors * Width;
#pragma unroll
    for (int k = 0; k < Count; k++) {
      const uint32_t position = threadIdx.x + k * blockDim.x;
      if (position < problem.vectors)
        store_vector(row + position * Width, sums.of[k]);
    }
  }
};

#endif
