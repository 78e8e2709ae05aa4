/* Asynchronous matrix products of a warpgroup, on tiles in shared memory. */
#ifndef KERNELS_CUDA_HOPPER_WGMMA_CUH
#define KERNELS_CUDA_HOPPER_WGMMA_CUH

#include "kernels/cuda/hopper/kernel.cuh"

namespace hopper {

constexpr int GROUP_ROWS = 64; /* of a warpgroup's result */
constexpr int WARP_ROWS = GROUP_ROWS / GROUP_WARPS;
constexpr int STEP_DEPTH = 16; /* of the inner dimension, in one instruction */
constexpr int QUAD_LANES = 4;
constexpr int CHUNK_COLUMNS = 8; /* 16 bytes */
constexpr int PANEL_COLUMNS = 64;
constexpr int PANEL_ROW_BYTES = 128;
constexpr int SWIZZLE_ROWS = 8;
static_assert(SWIZZLE_BYTES == SWIZZLE_ROWS * PANEL_ROW_BYTES);
constexpr int HALF_BYTES = 2;
constexpr uint32_t DESCRIPTOR_UNIT = 16; /* the bytes in which a descriptor counts */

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

/* Four 8 by 8 matrices, a word of each from every lane. Lane i gives the address in shared memory
 * of row i % 8 of matrix i / 8. */
DEVICE void store_matrices(uint32_t row, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(a), "r"(b), "r"(c), "r"(d)
               : "memory");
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
      store_matrices(shared_address(&chunk), pair[c][0], pair[c][1], pair[c + 1][0],
                     pair[c + 1][1]);
    }
  }
};

/* Whether a product sums over an operand's columns or over its rows. */
enum inner_dimension { OVER_COLUMNS, OVER_ROWS };

/* An address in shared memory as a descriptor holds it. */
DEVICE uint32_t descriptor_start(uint32_t address) {
  constexpr uint32_t ADDRESS_MASK = 0x3FFFF;
  return (address & ADDRESS_MASK) / DESCRIPTOR_UNIT;
}

/* Describes the operand that begins `bytes` past `start`, in swizzled panels of ROWS rows. */
template <int ROWS, int ROW_BYTES = PANEL_ROW_BYTES>
DEVICE uint64_t descriptor_at(uint32_t start, uint32_t bytes) {
  static_assert(ROW_BYTES == PANEL_ROW_BYTES || ROW_BYTES == PANEL_ROW_BYTES / 2);
  constexpr uint32_t swizzle = (ROW_BYTES == PANEL_ROW_BYTES ? 1U : 2U) << 30;
  constexpr uint32_t high = swizzle | SWIZZLE_ROWS * ROW_BYTES / DESCRIPTOR_UNIT;
  constexpr uint32_t panel_stride = ROWS * ROW_BYTES / DESCRIPTOR_UNIT << 16;
  return (uint64_t)high << 32 | (start + panel_stride + bytes / DESCRIPTOR_UNIT);
}

/* Part of a tile of ROWS rows, as an operand. */
template <inner_dimension INNER, int ROWS>
struct operand {
  static constexpr int PANEL_BYTES = ROWS * PANEL_ROW_BYTES;
  uint32_t start;

  DEVICE uint64_t descriptor(int step) const {
    const int inner = step * STEP_DEPTH;
    const int bytes = INNER == OVER_ROWS ? inner * PANEL_ROW_BYTES
                                         : inner / PANEL_COLUMNS * PANEL_BYTES +
                                               inner % PANEL_COLUMNS * HALF_BYTES;
    return descriptor_at<ROWS>(start, bytes);
  }
};

/* `first` is where the operand begins in the dimension that is not summed over. */
template <inner_dimension INNER, int ROWS, int COLUMNS>
DEVICE operand<INNER, ROWS> summed(const tile<ROWS, COLUMNS> &whole, uint32_t first = 0) {
  const uint4 *corner =
      INNER == OVER_ROWS ? whole.chunks[first / PANEL_COLUMNS][0] : whole.chunks[0][first];
  return {descriptor_start(shared_address(corner))};
}

#define CHUNK_1(use, c) use(d[c][0][0]), use(d[c][0][1]), use(d[c][1][0]), use(d[c][1][1])
#define CHUNK_4(use, c)                                                                            \
  CHUNK_1(use, c), CHUNK_1(use, c + 1), CHUNK_1(use, c + 2), CHUNK_1(use, c + 3)
#define RESULTS_64(use) CHUNK_4(use, 0), CHUNK_4(use, 4)
#define RESULTS_128(use) RESULTS_64(use), CHUNK_4(use, 8), CHUNK_4(use, 12)
#define RESULTS_160(use) RESULTS_128(use), CHUNK_4(use, 16)
#define RESULTS_256(use) RESULTS_160(use), CHUNK_4(use, 20), CHUNK_4(use, 24), CHUNK_4(use, 28)
#define NAMES_64                                                                                   \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "     \
  "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_128                                                                                  \
  NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "    \
           "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_160                                                                                  \
  NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_256                                                                                  \
  NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "   \
            "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, "     \
            "%110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, " \
            "%124, %125, %126, %127"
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

/* One instruction: out = a b, or with ADD out += a b, over STEP_DEPTH terms. */
template <typename T, int COLUMNS, int ADD, int A_INNER, int B_INNER>
DEVICE void multiply_step(accumulator<COLUMNS> &out, uint64_t a, uint64_t b) {
  static_assert(COLUMNS == 64 || COLUMNS == 128 || COLUMNS == 160 || COLUMNS == 256);
  auto &d = out.value;
#define OPERANDS "l"(a), "l"(b), "n"(ADD), "n"(A_INNER), "n"(B_INNER)
  WGMMA(64, "%34", "%32, %33, add, 1, 1, %35, %36", OPERANDS);
  WGMMA(128, "%66", "%64, %65, add, 1, 1, %67, %68", OPERANDS);
  WGMMA(160, "%82", "%80, %81, add, 1, 1, %83, %84", OPERANDS);
  WGMMA(256, "%130", "%128, %129, add, 1, 1, %131, %132", OPERANDS);
#undef OPERANDS
}

/* The same with `a` in registers, and `b` summed over its rows. */
template <typename T, int COLUMNS>
DEVICE void multiply_step(accumulator<COLUMNS> &out, const uint32_t (*a)[2], uint64_t b, int add) {
  static_assert(COLUMNS == 64 || COLUMNS == 128);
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
#undef NAMES_256
#undef NAMES_160
#undef NAMES_128
#undef NAMES_64
#undef RESULTS_256
#undef RESULTS_160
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
