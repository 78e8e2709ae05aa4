#include "kernels/cuda/transpose.h"

#include "kernels/cuda/enqueue.cuh"
#include "kernels/cuda/layout.cuh"

namespace {

constexpr int TILE = 64;
constexpr int THREADS = 256;
constexpr int PASS_ROWS = THREADS / TILE;
/* With a shorter side most of a tile would be empty. */
constexpr int SHORTEST_SIDE = 16;

/* Matrices of `rows` by `columns`: row-major in `to`, and column-major in `from`. */
struct transpose_problem {
  wide_layout<2> matrices;
  int64_t rows, columns, to_stride, from_stride;
  unsigned row_tiles, column_tiles;
};

/* A block takes one tile through shared memory, so that both sides are coalesced. The bound is
 * memory. */
template <typename Word>
__global__ void __launch_bounds__(THREADS)
    transpose_kernel(Word *to, const Word *from, const __grid_constant__ transpose_problem p) {
  constexpr int padding = sizeof(Word) < sizeof(int) ? sizeof(int) / sizeof(Word) : 1;
  __shared__ Word tile[TILE][TILE + padding];
  await_earlier_kernels();
  const int64_t column = (int64_t)(blockIdx.x % p.column_tiles) * TILE;
  const int64_t row = (int64_t)(blockIdx.x / p.column_tiles % p.row_tiles) * TILE;
  const int rows = (int)min(p.rows - row, int64_t{TILE});
  const int columns = (int)min(p.columns - column, int64_t{TILE});
  const int x = threadIdx.x % TILE;
  const int y = threadIdx.x / TILE;
  int64_t matrix[2];
  p.matrices.locate(blockIdx.x / p.column_tiles / p.row_tiles, matrix);
  to += matrix[0] + (row + y) * p.to_stride + column + x;
  from += matrix[1] + (column + y) * p.from_stride + row + x;

  Word held[TILE / PASS_ROWS];
#pragma unroll
  for (int i = 0; i < TILE; i += PASS_ROWS)
    held[i / PASS_ROWS] = x < rows && y + i < columns ? from[i * p.from_stride] : 0;
#pragma unroll
  for (int i = 0; i < TILE; i += PASS_ROWS)
    tile[y + i][x] = held[i / PASS_ROWS];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < TILE; i += PASS_ROWS)
    if (x < columns && y + i < rows)
      to[i * p.to_stride] = tile[x][y + i];
}

} // namespace

bool transpose_copy(const array *to, const array *from) {
  const int last = (int)to->shape.ndim - 1;
  int down = last - 1;
  while (down >= 0 && from->stride[down] != 1)
    down--;
  if (down < 0 || to->stride[last] != 1 || from->stride[last] <= 1)
    return false;
  const int64_t rows = to->shape.dims[down];
  const int64_t columns = to->shape.dims[last];
  if (min64(rows, columns) < SHORTEST_SIDE)
    return false;

  array matrices[2] = {*to, *from};
  for (array &a : matrices)
    a.shape.dims[down] = a.shape.dims[last] = 1;
  arrays_coalesce(matrices, 2);
  const transpose_problem problem = {wide_layout<2>(matrices),
                                     rows,
                                     columns,
                                     to->stride[down],
                                     from->stride[last],
                                     blocks_for(rows, TILE),
                                     blocks_for(columns, TILE)};
  const unsigned blocks =
      blocks_for(problem.matrices.count * problem.row_tiles * problem.column_tiles);
  dispatch_size(gt_dtype_size(to->dtype), [&](auto zero) {
    using Word = decltype(zero);
    enqueue(transpose_kernel<Word>, {blocks, THREADS}, (Word *)to->data, (const Word *)from->data,
            problem);
  });
  return true;
}
