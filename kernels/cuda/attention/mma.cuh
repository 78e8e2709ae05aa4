/* Tiles of f16 or bf16 in shared memory, and their products on tensor cores with mma.sync.
 *
 * A warp holds f32 sums as [M][N][4]: M blocks of 16 rows by N blocks of 8 columns. Of each block,
 * a lane holds rows lane / 4 and lane / 4 + 8, and in each of them the two columns from
 * lane % 4 * 2. Two neighbouring blocks, rounded, are laid out as a left operand, so a product can
 * feed the next without leaving the registers. */
#ifndef KERNELS_CUDA_ATTENTION_MMA_CUH
#define KERNELS_CUDA_ATTENTION_MMA_CUH

#include "kernels/cuda/attention/call.cuh"
#include "kernels/cuda/common/intrinsics.cuh"

namespace flash {

constexpr int HALF_BYTES = 2;
constexpr int CHUNK = VECTOR_BYTES / HALF_BYTES; /* the elements that one access moves */
constexpr int BLOCK = 16;                        /* the side of a left operand */
constexpr int ROW_LANES = 4;                     /* the lanes that share a row of sums */

DEVICE int lane() {
  return threadIdx.x % WARP_THREADS;
}

DEVICE int warp() {
  return uniform(threadIdx.x / WARP_THREADS);
}

/* Where element e of block (m, n) of a lane's sums lies in the warp's. */
DEVICE int sum_row(int m, int e) {
  return m * BLOCK + e / 2 * CHUNK + lane() / ROW_LANES;
}

DEVICE int sum_column(int n, int e) {
  return n * CHUNK + e % 2 + lane() % ROW_LANES * 2;
}

/* Calls body(m, n, e) for each of a lane's sums, with arguments known when compiling. */
template <int M, int N, typename Body>
DEVICE void for_each_sum(const float (&)[M][N][4], Body body) {
#pragma unroll
  for (int i = 0; i < M * N * 4; i++)
    body(i / 4 % M, i / 4 / M, i % 4);
}

/* Starts a copy to shared memory. If it is not `valid`, it reads nothing and writes zeros. */
template <int BYTES>
DEVICE void copy_async(void *to, const void *from, bool valid) {
  const int read = valid ? BYTES : 0;
  if constexpr (BYTES == VECTOR_BYTES)
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(read));
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(read), "n"(BYTES));
}

/* A barrier, after which every copy that the block has started is visible. */
DEVICE void await_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

/* Four 8 by 8 matrices. Lane i gives the address of row i % 8 of matrix i / 8. */
template <bool TRANSPOSE>
DEVICE void load_matrices(uint32_t (&to)[4], const void *row) {
  if constexpr (TRANSPOSE)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)));
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)));
}

template <typename T>
DEVICE void mma(float (&sums)[4], const uint32_t (&left)[4], uint32_t upper, uint32_t lower) {
#define MMA(type)                                                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "             \
      "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                              \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                 \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(upper), "r"(lower))
  if constexpr (std::is_same_v<T, f16>)
    MMA("f16");
  else
    MMA("bf16");
#undef MMA
}

template <typename T>
DEVICE uint32_t round_pair(float first, float second) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, f16>)
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  else
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}

template <typename T, int M, int N>
DEVICE void round_to_operand(uint32_t (&to)[M][N / 2][4], const float (&sums)[M][N][4]) {
  for_each_sum(sums, [&](int m, int n, int e) {
    if (e % 2 == 0)
      to[m][n / 2][n % 2 * 2 + e / 2] = round_pair<T>(sums[m][n][e], sums[m][n][e + 1]);
  });
}

/* Rows of WIDTH elements. The low bits of a row's number permute its chunks, so that the same chunk
 * of eight rows lies in eight different groups of banks. */
template <int WIDTH>
struct shared_tile {
  static constexpr int ROW_BYTES = WIDTH * HALF_BYTES;
  static constexpr int ROW_CHUNKS = WIDTH / CHUNK;
  char *data;

  /* `row` is a multiple of 8. */
  DEVICE shared_tile from_row(int row) const {
    return {data + row * ROW_BYTES};
  }

  /* Chunk `chunk + step` of a row, where the two have no bit in common. What depends on the lane is
   * kept apart from `step`, so that a few registers serve every step. */
  DEVICE char *at(int row, int chunk, int step = 0) const {
    const int of_lane = row * ROW_BYTES + (chunk ^ (row & 7)) * VECTOR_BYTES;
    return data + (of_lane ^ (step & 7) * VECTOR_BYTES) + (step & ~7) * VECTOR_BYTES;
  }

  /* Starts to copy rows [begin, end) of ROWS from `first`, and zeroes everything else. */
  template <int ROWS, int THREADS>
  DEVICE void load(const token_view &view, const char *first, int begin, int end) const {
    constexpr int STEP = THREADS / ROW_CHUNKS;
    const int chunk = threadIdx.x % ROW_CHUNKS;
    const int row = threadIdx.x / ROW_CHUNKS;
    const unsigned count = chunk * CHUNK < view.channels ? max(end - begin, 0) : 0;
    const int64_t stride = (int)view.token_stride;
    const char *from = first + chunk * VECTOR_BYTES + row * stride;
#pragma unroll
    for (int i = 0; i < ROWS; i += STEP)
      copy_async<VECTOR_BYTES>(from_row(i & ~7).at(row + (i & 7), chunk), from + i * stride,
                               (unsigned)(row + i - begin) < count);
  }

  /* Copies the rows before `end`, of ROWS, to `first`. */
  template <int ROWS, int THREADS>
  DEVICE void store(const token_view &view, char *first, int end) const {
    const int chunk = threadIdx.x % ROW_CHUNKS;
#pragma unroll
    for (int i = 0; i < ROWS; i += THREADS / ROW_CHUNKS) {
      const int row = threadIdx.x / ROW_CHUNKS + i;
      if (row < end && chunk * CHUNK < view.channels)
        ((uint4 *)(first + row * view.token_stride))[chunk] = *(const uint4 *)at(row, chunk);
    }
  }

  /* Rounds a warp's sums, each times factor(m, e), into the first rows. */
  template <typename T, int M, int N, typename Factor>
  DEVICE void put(const float (&sums)[M][N][4], int first_chunk, Factor factor) const {
    for_each_sum(sums, [&](int m, int n, int e) {
      char *chunk = from_row(m * BLOCK + e / 2 * CHUNK).at(lane() / ROW_LANES, 0, first_chunk + n);
      if (e % 2 == 0)
        ((uint32_t *)chunk)[lane() % ROW_LANES] =
            round_pair<T>(sums[m][n][e] * factor(m, e), sums[m][n][e + 1] * factor(m, e));
    });
  }
};

/* sums += left right^T, over the first rows of each tile. */
template <typename T, int M, int N, int WIDTH>
DEVICE void add_dots(float (&sums)[M][N][4], shared_tile<WIDTH> left, shared_tile<WIDTH> right) {
#pragma unroll
  for (int step = 0; step < WIDTH / CHUNK; step += 2) {
    uint32_t a[M][4];
#pragma unroll
    for (int m = 0; m < M; m++)
      load_matrices<false>(a[m], left.from_row(m * BLOCK).at(lane() % BLOCK, lane() / BLOCK, step));
#pragma unroll
    for (int n = 0; n < N; n += 2) {
      const int row = lane() % CHUNK + lane() / BLOCK * CHUNK;
      uint32_t b[4];
      load_matrices<false>(b, right.from_row(n * CHUNK).at(row, lane() / CHUNK % 2, step));
#pragma unroll
      for (int m = 0; m < M; m++) {
        mma<T>(sums[m][n], a[m], b[0], b[1]);
        mma<T>(sums[m][n + 1], a[m], b[2], b[3]);
      }
    }
  }
}

/* sums += weights tokens, over the tile's first rows and N chunks from `first_chunk`. */
template <typename T, int M, int N, int K, int WIDTH>
DEVICE void add_weighted(float (&sums)[M][N][4], const uint32_t (&weights)[M][K][4],
                         shared_tile<WIDTH> tokens, int first_chunk) {
#pragma unroll
  for (int k = 0; k < K; k++) {
#pragma unroll
    for (int n = 0; n < N; n += 2) {
      uint32_t b[4];
      load_matrices<true>(
          b, tokens.from_row(k * BLOCK).at(lane() % BLOCK, lane() / BLOCK, first_chunk + n));
#pragma unroll
      for (int m = 0; m < M; m++) {
        mma<T>(sums[m][n], weights[m][k], b[0], b[1]);
        mma<T>(sums[m][n + 1], weights[m][k], b[2], b[3]);
      }
    }
  }
}

} // namespace flash

#endif
