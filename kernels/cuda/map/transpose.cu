#include "kernels/cuda/map/transpose.h"

#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/layout.cuh"
#include "kernels/cuda/common/store_whole.cuh"

#include <algorithm>

namespace {

constexpr int TILE = 64;
constexpr int THREADS = 256;
constexpr int PASS_ROWS = THREADS / TILE;
constexpr int TILE_SQUARES = 16;
static_assert(TILE_SQUARES * TILE_SQUARES == THREADS);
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

/* The side of a square whose rows are each one access, and that fits a thread's registers. */
template <typename Word>
constexpr int square_side = std::min(vector_width<Word>, 8);

/* The same for matrices that are made of aligned squares. A thread turns one square in registers. A
 * warp takes 4 by 8 of them, so that it reads and writes whole sectors. The bound is memory. */
template <typename Word>
__global__ void __launch_bounds__(THREADS)
    transpose_squares_kernel(Word *to, const Word *from,
                             const __grid_constant__ transpose_problem p) {
  constexpr int side = square_side<Word>;
  constexpr int warp_columns = 8;
  const unsigned down = threadIdx.x / warp_columns % TILE_SQUARES;
  const unsigned across =
      threadIdx.x / (warp_columns * TILE_SQUARES) * warp_columns + threadIdx.x % warp_columns;
  const int64_t column = ((int64_t)(blockIdx.x % p.column_tiles) * TILE_SQUARES + across) * side;
  const int64_t row =
      ((int64_t)(blockIdx.x / p.column_tiles % p.row_tiles) * TILE_SQUARES + down) * side;
  int64_t matrix[2];
  p.matrices.locate(blockIdx.x / p.column_tiles / p.row_tiles, matrix);
  await_earlier_kernels();
  if (row >= p.rows || column >= p.columns)
    return;
  packed<Word, side> columns[side];
#pragma unroll
  for (int j = 0; j < side; j++)
    columns[j] = load_packed<side>(from + matrix[1] + (column + j) * p.from_stride + row);
#pragma unroll
  for (int i = 0; i < side; i++) {
    packed<Word, side> turned;
#pragma unroll
    for (int j = 0; j < side; j++)
      turned.element[j] = columns[j].element[i];
    store_whole(to + matrix[0] + (row + i) * p.to_stride + column, turned);
  }
}

/* Whether `a`, which is contiguous along `dim`, is made of whole vectors along it. */
bool has_vectors_along(array a, int dim, int width) {
  const int last = (int)a.shape.ndim - 1;
  std::swap(a.shape.dims[dim], a.shape.dims[last]);
  std::swap(a.stride[dim], a.stride[last]);
  return has_vectors(a, width);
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
  dispatch_size(gt_dtype_size(to->dtype), [&](auto zero) {
    using Word = decltype(zero);
    constexpr int side = square_side<Word>;
    /* Words of 4 bytes or more already go through shared memory at copy speed. */
    const bool squares = sizeof(Word) < sizeof(int) && has_vectors(*to, side) &&
                         has_vectors_along(*from, down, side);
    const int tile = squares ? TILE_SQUARES * side : TILE;
    const transpose_problem problem = {wide_layout<2>(matrices),
                                       rows,
                                       columns,
                                       to->stride[down],
                                       from->stride[last],
                                       blocks_for(rows, tile),
                                       blocks_for(columns, tile)};
    const unsigned blocks =
        blocks_for(problem.matrices.count * problem.row_tiles * problem.column_tiles);
    enqueue(squares ? transpose_squares_kernel<Word> : transpose_kernel<Word>, {blocks, THREADS},
            (Word *)to->data, (const Word *)from->data, problem);
  });
  return true;
}
