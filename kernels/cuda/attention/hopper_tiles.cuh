/* What the two Hopper kernels share: moving tiles in and out, masking them, and launching. */
#ifndef KERNELS_CUDA_ATTENTION_HOPPER_TILES_CUH
#define KERNELS_CUDA_ATTENTION_HOPPER_TILES_CUH

#include "kernels/cuda/attention/hopper_matmul.cuh"
#include "kernels/cuda/attention/hopper_schedule.cuh"

namespace hopper {

constexpr int KEY_TILE = 128;
constexpr float LOG2_E = 1.4426950408889634F;
constexpr float LN_2 = 0.6931471805599453F;

/* Whether the kernels serve this GPU and this call's options, sizes and forward tensors. */
bool serves(const attention_args &args);
/* Whether its rows can be moved in 16-byte pieces. */
bool is_movable(const array &a);
/* Describes `a` to the copy engine, for load_tile. Gives false if the driver refuses. */
bool describe_tiles(CUtensorMap &map, const array &a, int tile_rows);

/* Where position 0 of a run of tokens lies. */
struct token_origin {
  int row, head, token;
};

/* Starts loading from `position` on. Rows at negative positions become zeros. */
template <int ROWS, int COLUMNS>
DEVICE void load_tile(tile<ROWS, COLUMNS> &to, const CUtensorMap &map, token_origin origin,
                      int position, barrier &done) {
#pragma unroll
  for (int panel = 0; panel < to.PANELS; panel++)
    copy_box_in(to.chunks[panel], map,
                {panel * PANEL_COLUMNS, position, origin.token, origin.head, origin.row}, done);
}

/* A [rows, tokens, heads, channels] array of 16-bit elements. */
struct strided {
  uint16_t *data;
  int64_t row_stride, token_stride, head_stride;

  DEVICE uint16_t *at(token_origin origin, int position) const {
    return data + origin.row * row_stride + (origin.token + position) * token_stride +
           origin.head * head_stride;
  }
};

static inline strided strided_of(const array &a) {
  return {(uint16_t *)a.data, a.stride[ATTENTION_ROW], a.stride[ATTENTION_TOKEN],
          a.stride[ATTENTION_HEAD]};
}

/* Lane i of a quad ends with word i of each of its lanes. */
DEVICE void transpose_in_quad(uint32_t (&word)[QUAD_LANES]) {
#pragma unroll
  for (int bit = 1; bit < QUAD_LANES; bit *= 2) {
    const bool upper = threadIdx.x & bit;
#pragma unroll
    for (int i = 0; i < QUAD_LANES; i++) {
      if (i & bit)
        continue;
      const uint32_t other = __shfl_xor_sync(ALL_LANES, upper ? word[i] : word[i + bit], bit);
      word[i] = upper ? other : word[i];
      word[i + bit] = upper ? word[i + bit] : other;
    }
  }
}

/* Scales and rounds a warpgroup's result into the rows from `corner` on, which is at `position`.
 * Rows at negative positions are left out. */
template <typename T, int COLUMNS>
DEVICE void store_rows(uint16_t *corner, int64_t stride, int position,
                       const accumulator<COLUMNS> &from, const float (&factor)[2]) {
#pragma unroll
  for (int r = 0; r < 2; r++) {
    const int row = thread_row() + r * SWIZZLE_ROWS;
    uint4 *chunks = (uint4 *)(corner + row * stride) + threadIdx.x % QUAD_LANES;
#pragma unroll
    for (int first = 0; first < from.CHUNKS; first += QUAD_LANES) {
      uint32_t word[QUAD_LANES];
#pragma unroll
      for (int i = 0; i < QUAD_LANES; i++) {
        const float(&pair)[2] = from.value[first + i][r];
        word[i] = round_pair<T>({pair[0] * factor[r], pair[1] * factor[r]});
      }
      transpose_in_quad(word);
      asm volatile("{\n"
                   ".reg .pred inside;\n"
                   "setp.ge.s32 inside, %5, 0;\n"
                   "@inside st.global.v4.b32 [%0], {%1, %2, %3, %4};\n"
                   "}" ::"l"(&chunks[first]),
                   "r"(word[0]), "r"(word[1]), "r"(word[2]), "r"(word[3]), "r"(position + row));
    }
  }
}

/* Sets the scores to -inf where hidden(column, bound(row)), in the warpgroup's own coordinates. */
template <int COLUMNS, typename Bound, typename Compare>
DEVICE void hide_scores(accumulator<COLUMNS> &scores, Compare hidden, Bound bound) {
  const int limit[2] = {bound(thread_row()) - thread_column(),
                        bound(thread_row() + SWIZZLE_ROWS) - thread_column()};
  scores.each([&](float &score, int chunk, int row, int column) {
    if (hidden(chunk * CHUNK_COLUMNS + column, limit[row]))
      score = -INFINITY;
  });
}

template <int COLUMNS, typename Bound>
DEVICE void hide_before(accumulator<COLUMNS> &scores, Bound first_column) {
  hide_scores(
      scores, [](int column, int first) { return column < first; }, first_column);
}

template <int COLUMNS, typename Bound>
DEVICE void hide_after(accumulator<COLUMNS> &scores, Bound last_column) {
  hide_scores(
      scores, [](int column, int last) { return column > last; }, last_column);
}

DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

template <typename Layout>
DEVICE Layout &shared_memory() {
  extern __shared__ __align__(SWIZZLE_BYTES) char dynamic_shared[];
  return *(Layout *)dynamic_shared;
}

/* For any other architecture the kernels are empty. This bound on their threads shows it. */
constexpr int launch_bound(int threads) {
  return COMPILING_FOR_HOPPER ? threads : WARP_THREADS;
}

/* Whether the GPU has been given real code for the kernel, which may then use that much memory. */
template <typename Kernel>
bool prepare_kernel(Kernel kernel, int threads, int shared_bytes) {
  cudaFuncAttributes attributes;
  return cuda_ok(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes") &&
         attributes.maxThreadsPerBlock >= threads &&
         cuda_ok(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      shared_bytes),
                 "cudaFuncSetAttribute");
}

/* Calls body(element, head size), with the head size as a type. */
template <typename Body>
bool dispatch_head(const array &query, Body body) {
  bool served = false;
  dispatch_half(query.dtype, [&](auto element) {
    served = query.shape.dims[ATTENTION_CHANNEL] == PANEL_COLUMNS
                 ? body(element, std::integral_constant<int, PANEL_COLUMNS>{})
                 : body(element, std::integral_constant<int, 2 * PANEL_COLUMNS>{});
  });
  return served;
}

} // namespace hopper

#endif
