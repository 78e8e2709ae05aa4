/* Asynchronous matrix products of a warpgroup, on tiles in shared memory. */
#ifndef KERNELS_CUDA_ATTENTION_HOPPER_MATMUL_CUH
#define KERNELS_CUDA_ATTENTION_HOPPER_MATMUL_CUH

#include "kernels/cuda/attention/hopper_pipeline.cuh"

namespace hopper {

constexpr int GROUP_ROWS = 64; /* of a warpgroup's result */
constexpr int WARP_ROWS = GROUP_ROWS / GROUP_WARPS;
constexpr int STEP_DEPTH = 16; /* of the inner dimension, in one instruction */
constexpr int QUAD_LANES = 4;
constexpr int CHUNK_COLUMNS = 8; /* 16 bytes */
constexpr int PANEL_COLUMNS = 64;
constexpr int PANEL_ROW_BYTES = 128;
constexpr int SWIZZLE_ROWS = 8;
constexpr int SWIZZLE_BYTES = SWIZZLE_ROWS * PANEL_ROW_BYTES;

/* 16-bit elements, in panels of 64 columns. Chunk c of a panel's row r lies at c ^ (r % 8). */
template <int ROWS, int COLUMNS>
struct alignas(SWIZZLE_BYTES) tile {
  static constexpr int PANELS = COLUMNS / PANEL_COLUMNS;
  uint4 chunks[PANELS][ROWS][PANEL_COLUMNS / CHUNK_COLUMNS];
};

/* A warpgroup's [64, COLUMNS] result. A thread has two rows, 8 apart, and two neighbouring columns
 * of every chunk, as value[chunk][row][column]. */
template <int COLUMNS>
struct accumulator {
  static constexpr int CHUNKS = COLUMNS / CHUNK_COLUMNS;
  float value[CHUNKS][2][2];

  template <typename Visit>
  DEVICE void each(Visit visit) {
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
#pragma unroll
      for (int i = 0; i < 4; i++)
        visit(value[chunk][i / 2][i % 2], chunk, i / 2, i % 2);
    }
  }

  DEVICE void clear() {
    each([](float &x, int, int, int) { x = 0; });
  }

  /* Keeps the compiler from moving any use of the values past this point. */
  DEVICE void pin() {
    each([](float &x, int, int, int) { asm volatile("" : "+f"(x)::"memory"); });
  }
};

/* Where value[0][0][0] lies within the warpgroup's result. */
DEVICE int thread_row() {
  return threadIdx.x % GROUP_THREADS / WARP_THREADS * WARP_ROWS + lane_index() / QUAD_LANES;
}

DEVICE int thread_column() {
  return threadIdx.x % QUAD_LANES * 2;
}

template <typename T>
DEVICE uint32_t round_pair(const float (&pair)[2]) {
  packed<T, 2> rounded = pack<T>(pair);
  return *(const uint32_t *)&rounded;
}

/* An accumulator rounded to 16 bits, which is also the layout of a left operand in registers. */
template <typename T, int COLUMNS>
struct fragment {
  uint32_t pair[COLUMNS / CHUNK_COLUMNS][2];

  template <int ALL_COLUMNS>
  DEVICE void round(const accumulator<ALL_COLUMNS> &from, int first_column = 0) {
#pragma unroll
    for (int i = 0; i < 2 * COLUMNS / CHUNK_COLUMNS; i++) {
      pair[i / 2][i % 2] = round_pair<T>(from.value[first_column / CHUNK_COLUMNS + i / 2][i % 2]);
      asm volatile("" : "+r"(pair[i / 2][i % 2])::"memory");
    }
  }

  /* Writes the warpgroup's rows of a tile, from `first_row` and `first_column` on. */
  template <int ROWS, int ALL_COLUMNS>
  DEVICE void store(tile<ROWS, ALL_COLUMNS> &to, int first_row, int first_column = 0) const {
    constexpr int PANEL_CHUNKS = PANEL_COLUMNS / CHUNK_COLUMNS;
    const int warp = threadIdx.x % GROUP_THREADS / WARP_THREADS;
    const int row = first_row + warp * WARP_ROWS + lane_index() % WARP_ROWS;
    const int swizzle = lane_index() / WARP_ROWS ^ lane_index() % SWIZZLE_ROWS;
#pragma unroll
    for (int c = 0; c < COLUMNS / CHUNK_COLUMNS; c += 2) {
      const int at = first_column / CHUNK_COLUMNS + c;
      const uint4 &chunk = to.chunks[at / PANEL_CHUNKS][row][at % PANEL_CHUNKS ^ swizzle];
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       shared_address(&chunk)),
                   "r"(pair[c][0]), "r"(pair[c][1]), "r"(pair[c + 1][0]), "r"(pair[c + 1][1])
                   : "memory");
    }
  }
};

/* Whether a product sums over an operand's columns or over its rows. */
enum inner_dimension { OVER_COLUMNS, OVER_ROWS };

/* Part of a tile of ROWS rows, as an operand. */
template <inner_dimension INNER, int ROWS>
struct operand {
  static constexpr int PANEL_BYTES = ROWS * PANEL_ROW_BYTES;
  static constexpr int UNIT_BYTES = 16; /* of a descriptor's addresses and strides */
  uint32_t start;

  DEVICE uint64_t descriptor(int step) const {
    constexpr uint32_t SWIZZLE_128_BYTES = 1U << 30;
    constexpr uint32_t high = SWIZZLE_128_BYTES | SWIZZLE_BYTES / UNIT_BYTES;
    constexpr uint32_t panel_stride = PANEL_BYTES / UNIT_BYTES << 16;
    const int inner = step * STEP_DEPTH;
    const int bytes = INNER == OVER_ROWS
                          ? inner * PANEL_ROW_BYTES
                          : inner / PANEL_COLUMNS * PANEL_BYTES + inner % PANEL_COLUMNS * 2;
    return (uint64_t)high << 32 | (start + panel_stride + bytes / UNIT_BYTES);
  }
};

/* `first` is where the operand begins in the dimension that is not summed over. */
template <inner_dimension INNER, int ROWS, int COLUMNS>
DEVICE operand<INNER, ROWS> summed(const tile<ROWS, COLUMNS> &whole, uint32_t first = 0) {
  constexpr uint32_t ADDRESS_MASK = 0x3FFFF;
  const uint4 *corner =
      INNER == OVER_ROWS ? whole.chunks[first / PANEL_COLUMNS][0] : whole.chunks[0][first];
  return {(shared_address(corner) & ADDRESS_MASK) / operand<INNER, ROWS>::UNIT_BYTES};
}

#define CHUNK_1(use, c) use(d[c][0][0]), use(d[c][0][1]), use(d[c][1][0]), use(d[c][1][1])
#define CHUNK_4(use, c)                                                                            \
  CHUNK_1(use, c), CHUNK_1(use, c + 1), CHUNK_1(use, c + 2), CHUNK_1(use, c + 3)
#define RESULTS_64(use) CHUNK_4(use, 0), CHUNK_4(use, 4)
#define RESULTS_128(use) RESULTS_64(use), CHUNK_4(use, 8), CHUNK_4(use, 12)
#define NAMES_64                                                                                   \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "     \
  "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_128                                                                                  \
  NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "    \
           "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA_AS(type, use, columns, add, inputs, ...)                                             \
  asm volatile("{\n.reg .pred add;\nsetp.ne.b32 add, " add ", 0;\n"                                \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type               \
               " {" NAMES_##columns "}, " inputs ";\n}"                                            \
               : RESULTS_##columns(use)                                                            \
               : __VA_ARGS__)
/* A result that is overwritten must not count as read, or it holds its registers all the time. */
#define WGMMA_USING(type, ...)                                                                     \
  if constexpr (ADD)                                                                               \
    WGMMA_AS(type, "+f", __VA_ARGS__);                                                             \
  else                                                                                             \
    WGMMA_AS(type, "=f", __VA_ARGS__);
#define WGMMA(columns, ...)                                                                        \
  if constexpr (COLUMNS == columns && std::is_same_v<T, f16>) {                                    \
    WGMMA_USING("f16", columns, __VA_ARGS__)                                                       \
  } else if constexpr (COLUMNS == columns) {                                                       \
    WGMMA_USING("bf16", columns, __VA_ARGS__)                                                      \
  }

template <typename T, int COLUMNS, int ADD, int A_INNER, int B_INNER>
DEVICE void multiply_step(accumulator<COLUMNS> &out, uint64_t a, uint64_t b) {
  auto &d = out.value;
  WGMMA(64, "%34", "%32, %33, add, 1, 1, %35, %36", "l"(a), "l"(b), "n"(ADD), "n"(A_INNER),
        "n"(B_INNER));
  WGMMA(128, "%66", "%64, %65, add, 1, 1, %67, %68", "l"(a), "l"(b), "n"(ADD), "n"(A_INNER),
        "n"(B_INNER));
}

template <typename T, int COLUMNS>
DEVICE void multiply_step(accumulator<COLUMNS> &out, const uint32_t (*a)[2], uint64_t b, int add) {
  constexpr bool ADD = true;
  auto &d = out.value;
  WGMMA(64, "%37", "{%32, %33, %34, %35}, %36, add, 1, 1, 1", "r"(a[0][0]), "r"(a[0][1]),
        "r"(a[1][0]), "r"(a[1][1]), "l"(b), "r"(add));
  WGMMA(128, "%69", "{%64, %65, %66, %67}, %68, add, 1, 1, 1", "r"(a[0][0]), "r"(a[0][1]),
        "r"(a[1][0]), "r"(a[1][1]), "l"(b), "r"(add));
}

#undef WGMMA
#undef WGMMA_USING
#undef WGMMA_AS
#undef NAMES_128
#undef NAMES_64
#undef RESULTS_128
#undef RESULTS_64
#undef CHUNK_4
#undef CHUNK_1

DEVICE void begin_product() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void commit_product() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Starts out = a b, with an inner size of DEPTH. */
template <typename T, int DEPTH, int COLUMNS, inner_dimension INNER, int A_ROWS, int B_ROWS>
DEVICE void start_product(accumulator<COLUMNS> &out, operand<INNER, A_ROWS> a,
                          operand<INNER, B_ROWS> b) {
  begin_product();
  multiply_step<T, COLUMNS, false, INNER, INNER>(out, a.descriptor(0), b.descriptor(0));
#pragma unroll
  for (int step = 1; step < DEPTH / STEP_DEPTH; step++)
    multiply_step<T, COLUMNS, true, INNER, INNER>(out, a.descriptor(step), b.descriptor(step));
  commit_product();
}

/* Starts out += a b, or out = a b if this is the `first` term, with b from `first_row` on. */
template <typename T, int DEPTH, int COLUMNS, int ROWS>
DEVICE void start_adding_product(accumulator<COLUMNS> &out, const fragment<T, DEPTH> &a,
                                 const tile<ROWS, COLUMNS> &b, bool first, int first_row = 0) {
  const auto rows = summed<OVER_ROWS>(b);
  begin_product();
#pragma unroll
  for (int step = 0; step < DEPTH / STEP_DEPTH; step++)
    multiply_step<T>(out, &a.pair[2 * step], rows.descriptor(first_row / STEP_DEPTH + step),
                     step > 0 || !first);
  commit_product();
}

/* Waits for every product but the latest PENDING, after which `results` may be used. */
template <int PENDING, typename... Accumulators>
DEVICE void finish_products(Accumulators &...results) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
  (results.pin(), ...);
}

} // namespace hopper

#endif
