/* From an element's row-major position to its place in each of several arrays of one shape. */
#ifndef KERNELS_CUDA_COMMON_LAYOUT_CUH
#define KERNELS_CUDA_COMMON_LAYOUT_CUH

#include "kernels/cuda/common/common.cuh"

#include <utility>

static inline divider divider_for(int64_t divisor) {
  uint32_t shift = 0;
  while ((int64_t{1} << shift) < divisor)
    shift++;
  const int64_t excess = (int64_t{1} << shift) - divisor;
  return {(uint32_t)divisor, (uint32_t)((excess << 32) / divisor + 1), shift};
}

static inline int64_t last_size(const array &a) {
  return a.shape.dims[a.shape.ndim - 1];
}

static inline int64_t last_stride(const array &a) {
  return a.stride[a.shape.ndim - 1];
}

/* Whether each row is made of whole vectors of `width` elements, each aligned to its size. */
static inline bool has_vectors(const array &a, int width) {
  int64_t steps = last_size(a);
  for (int d = 0; d + 1 < a.shape.ndim; d++)
    steps |= a.stride[d];
  return last_stride(a) == 1 && steps % width == 0 &&
         is_aligned(a.data, width * gt_dtype_size(a.dtype));
}

/* Puts the dimensions in the order in which the first array lies in memory, with any that it
 * repeats outermost. */
static inline void sort_dimensions(array *arrays, int count) {
  const auto rank = [&](int d) { return (uint64_t)arrays[0].stride[d] - 1; };
  for (int next = 1; next < arrays[0].shape.ndim; next++)
    for (int d = next; d > 0 && rank(d - 1) < rank(d); d--)
      for (int i = 0; i < count; i++) {
        std::swap(arrays[i].shape.dims[d - 1], arrays[i].shape.dims[d]);
        std::swap(arrays[i].stride[d - 1], arrays[i].stride[d]);
      }
}

/* Byte offsets in 32 bits, cheap enough to work out for every element. See for_each_piece. */
template <int Arrays, int Dims = GT_MAX_DIMS>
struct layout {
  uint32_t count;
  int dims;
  uint32_t stride[Dims][Arrays];
  divider inner_size[Dims - 1];

  /* Positions count vectors of `width` elements along the last dimension. */
  layout(const array *arrays, int width) : count(1), dims((int)arrays[0].shape.ndim) {
    for (int d = 0; d < dims; d++) {
      const int step = d == dims - 1 ? width : 1;
      const int64_t size = arrays[0].shape.dims[d] / step;
      count *= (uint32_t)size;
      if (d > 0)
        inner_size[d - 1] = divider_for(size);
      for (int i = 0; i < Arrays; i++)
        stride[d][i] = (uint32_t)(arrays[i].stride[d] * step * gt_dtype_size(arrays[i].dtype));
    }
  }

  /* Gives this thread Count positions, Threads apart, and says how many of them exist. */
  template <int Threads, int Count>
  DEVICE int locate(uint32_t (&offset)[Arrays][Count]) const {
    const uint32_t first = blockIdx.x * (Threads * Count) + threadIdx.x;
    uint32_t position[Count];
#pragma unroll
    for (int k = 0; k < Count; k++) {
      position[k] = first + k * Threads;
      for (int i = 0; i < Arrays; i++)
        offset[i][k] = 0;
    }
#pragma unroll 1
    for (int d = dims - 1; d > 0; d--) {
      const divider size = inner_size[d - 1];
#pragma unroll
      for (int k = 0; k < Count; k++) {
        const uint32_t outer = size.quotient(position[k]);
        for (int i = 0; i < Arrays; i++)
          offset[i][k] += (position[k] - outer * size.divisor) * stride[d][i];
        position[k] = outer;
      }
    }
#pragma unroll
    for (int k = 0; k < Count; k++)
      for (int i = 0; i < Arrays; i++)
        offset[i][k] += position[k] * stride[0][i];
    return first < count ? (int)((count - first + Threads - 1) / Threads) : 0;
  }
};

template <int Arrays, typename Body>
void for_each_piece(array (&arrays)[Arrays], Body body);

template <int Arrays, typename Body>
void for_each_piece_of(const array (&arrays)[Arrays], int dim, int64_t begin, int64_t end,
                       Body body) {
  array part[Arrays];
  for (int i = 0; i < Arrays; i++)
    part[i] = array_slice(&arrays[i], dim, begin, end - begin, 1);
  for_each_piece(part, body);
}

/* Calls `body` on coalesced views that cover the arrays, each small enough for a `layout`. */
template <int Arrays, typename Body>
void for_each_piece(array (&arrays)[Arrays], Body body) {
  constexpr int64_t most_elements = 1 << 30;
  arrays_coalesce(arrays, Arrays);
  const gt_shape &shape = arrays[0].shape;
  int widest = 0;
  int64_t widest_bytes = 0;
  bool fits = shape_count(&shape) <= most_elements;
  for (const array &a : arrays) {
    const int64_t element_bytes = (int64_t)gt_dtype_size(a.dtype);
    int64_t reach = 0;
    for (int d = 0; d < shape.ndim; d++) {
      const int64_t bytes = (shape.dims[d] - 1) * max64(a.stride[d] * element_bytes, 1);
      reach += bytes;
      widest = bytes > widest_bytes ? d : widest;
      widest_bytes = max64(bytes, widest_bytes);
    }
    fits = fits && reach <= UINT32_MAX;
  }
  if (fits)
    return body(arrays);
  const int64_t size = shape.dims[widest];
  const int64_t aligned_half = size / 2 / VECTOR_BYTES * VECTOR_BYTES;
  const int64_t half = aligned_half ? aligned_half : size / 2;
  for_each_piece_of(arrays, widest, 0, half, body);
  for_each_piece_of(arrays, widest, half, size, body);
}

/* Offsets in elements, of any size, for what is worked out once for a row or a tile. */
template <int Arrays>
struct wide_layout {
  int64_t count;
  int dims;
  int64_t size[GT_MAX_DIMS], stride[GT_MAX_DIMS][Arrays];

  explicit wide_layout(const array *arrays)
      : count(array_count(arrays)), dims((int)arrays[0].shape.ndim) {
    for (int d = 0; d < dims; d++) {
      size[d] = arrays[0].shape.dims[d];
      for (int i = 0; i < Arrays; i++)
        stride[d][i] = arrays[i].stride[d];
    }
  }

  DEVICE void locate(uint64_t position, int64_t (&offset)[Arrays]) const {
    for (int i = 0; i < Arrays; i++)
      offset[i] = 0;
#pragma unroll 1
    for (int d = dims - 1; d > 0; d--) {
      const uint64_t outer = position / size[d];
      for (int i = 0; i < Arrays; i++)
        offset[i] += (position - outer * size[d]) * stride[d][i];
      position = outer;
    }
    for (int i = 0; i < Arrays; i++)
      offset[i] += position * stride[0][i];
  }
};

#endif
