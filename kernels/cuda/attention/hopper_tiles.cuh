/* What attention's Hopper kernels share: the calls that they serve, and moving and masking tiles.
 */
#ifndef KERNELS_CUDA_ATTENTION_HOPPER_TILES_CUH
#define KERNELS_CUDA_ATTENTION_HOPPER_TILES_CUH

#include "kernels/cuda/attention/hopper_schedule.cuh"
#include "kernels/cuda/hopper/copies.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"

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

/* Starts loading from `position` on. Rows at negative positions become zeros, as do the columns
 * after the last channel. */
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
  int channels;

  DEVICE uint16_t *at(token_origin origin, int position) const {
    return data + origin.row * row_stride + (origin.token + position) * token_stride +
           origin.head * head_stride;
  }
};

static inline strided strided_of(const array &a) {
  return {(uint16_t *)a.data, a.stride[ATTENTION_ROW], a.stride[ATTENTION_TOKEN],
          a.stride[ATTENTION_HEAD], (int)a.shape.dims[ATTENTION_CHANNEL]};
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
 * Rows at negative positions, and columns from `columns` on, are left out. */
template <typename T, int COLUMNS>
DEVICE void store_rows(uint16_t *corner, int64_t stride, int position, int columns,
                       const accumulator<COLUMNS> &from, const float (&factor)[2]) {
  const int chunk = threadIdx.x % QUAD_LANES;
#pragma unroll
  for (int r = 0; r < 2; r++) {
    const int row = thread_row() + r * SWIZZLE_ROWS;
    uint4 *chunks = (uint4 *)(corner + row * stride) + chunk;
    const int end = position + row >= 0 ? columns / CHUNK_COLUMNS - chunk : 0;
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
                   "setp.lt.s32 inside, %5, %6;\n"
                   "@inside st.global.v4.b32 [%0], {%1, %2, %3, %4};\n"
                   "}" ::"l"(&chunks[first]),
                   "r"(word[0]), "r"(word[1]), "r"(word[2]), "r"(word[3]), "r"(first), "r"(end));
    }
  }
}

/* A bit for each of a thread's columns in one row, set for those before `end`. */
DEVICE uint32_t columns_before(int end) {
  const int from_first = max(end - thread_column(), 0);
  const int count = from_first / CHUNK_COLUMNS * 2 + min(from_first % CHUNK_COLUMNS, 2);
  return __funnelshift_lc(~0U, 0, count);
}

/* Sets the scores to -inf outside the columns in seen(row), a mask made with columns_before. One
 * instruction turns several of its bits into predicates, which saves comparing each column. */
template <int COLUMNS, typename Seen>
DEVICE void hide_scores(accumulator<COLUMNS> &scores, Seen seen) {
#pragma unroll
  for (int r = 0; r < 2; r++) {
    const uint32_t bits = seen(thread_row() + r * SWIZZLE_ROWS);
#pragma unroll
    for (int i = 0; i < 2 * scores.CHUNKS; i++) {
      asm("{\n"
          ".reg .pred hidden;\n"
          "setp.eq.b32 hidden, %1, 0;\n"
          "@hidden mov.f32 %0, 0fFF800000;\n"
          "}"
          : "+f"(scores.value[i / 2][r][i % 2])
          : "r"(bits & 1U << i));
    }
  }
}

/* Calls body(element, width), with the width that both heads are padded to as a type. */
template <typename Body>
bool dispatch_head(const attention_args &args, Body body) {
  const int64_t channels =
      max64(args.query.shape.dims[ATTENTION_CHANNEL], args.value.shape.dims[ATTENTION_CHANNEL]);
  bool served = false;
  dispatch_half(args.query.dtype, [&](auto element) {
    served = channels <= PANEL_COLUMNS
                 ? body(element, std::integral_constant<int, PANEL_COLUMNS>{})
                 : body(element, std::integral_constant<int, 2 * PANEL_COLUMNS>{});
  });
  return served;
}

} // namespace hopper

#endif
