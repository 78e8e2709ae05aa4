/* What the two passes of FlashAttention-2 (Dao, 2023) share.
 *
 * Heads are padded with zeros to a width of 64, 128 or 256. Each width has two kernels. The plain
 * one has the largest tiles. The versatile one adds a bias, dropout and a scale that is not
 * positive, and its tiles fit the shared memory of any GPU. */
#ifndef KERNELS_CUDA_ATTENTION_FLASH_CUH
#define KERNELS_CUDA_ATTENTION_FLASH_CUH

#include "kernels/cuda/attention/mma.cuh"
#include "kernels/elementary.h"

#include <initializer_list>

namespace flash {

constexpr int LEAST_SHARED_BYTES = 99 * 1024; /* that a block has on any GPU from sm_80 on */

/* Hides all but columns row + lower to row + upper, and all from `rows` or `columns` on. */
template <int M, int N>
DEVICE void mask_band(float (&scores)[M][N][4], int lower, int upper, int rows, int columns) {
  for_each_sum(scores, [&](int m, int n, int e) {
    const int row = sum_row(m, e);
    const int first = row + lower - sum_column(0, 0);
    const int last = (row < rows ? min(row + upper, columns - 1) : -1) - sum_column(0, 0);
    if (n * CHUNK + e % 2 < first || n * CHUNK + e % 2 > last)
      scores[m][n][e] = -INFINITY;
  });
}

/* A warp's part of the bias or its gradient, turned the way that its scores are. */
template <typename T>
struct bias_tile {
  T *first;
  int64_t row_stride, column_stride;
  int rows, columns;

  /* Calls body(sum, element) for each sum that has an element. */
  template <int M, int N, typename Body>
  DEVICE void for_each(float (&sums)[M][N][4], Body body) const {
    T *of_lane = first + sum_row(0, 0) * row_stride + sum_column(0, 0) * column_stride;
    for_each_sum(sums, [&](int m, int n, int e) {
      const int64_t row = m * BLOCK + e / 2 * CHUNK;
      const int64_t column = n * CHUNK + e % 2;
      if (sum_row(m, e) < rows && sum_column(n, e) < columns)
        body(sums[m][n][e], of_lane + row * row_stride + column * column_stride);
    });
  }
};

/* The versatile kernels scale scores first. The plain ones fold the scale into the exponent. */
template <typename T, int M, int N>
DEVICE void scale_and_bias(float (&scores)[M][N][4], const attention_call &call,
                           const bias_tile<const T> &bias) {
  const float scale = (float)call.scale;
  for_each_sum(scores, [&](int m, int n, int e) { scores[m][n][e] *= scale; });
  if (call.bias.data)
    bias.for_each(scores,
                  [](float &score, const T *from) { score += convert<float>(__ldg(from)); });
}

inline bool needs_versatile(const attention_call &call) {
  return call.bias.data || call.dropout.threshold || !((float)call.scale > 0);
}

/* Tokens move in aligned chunks, and positions, token strides and the grid fit in an int. */
inline bool serves(const attention_call &call) {
  constexpr int64_t MOST_TOKENS = 1 << 29;
  const int64_t tokens = max64(call.table.queries, call.table.total_keys);
  const int64_t most_slots = tokens / BLOCK + sequences_with_padding(&call.table);
  for (const token_view &view :
       {call.query, call.key, call.value, call.out, call.dout, call.dquery, call.dkey, call.dvalue})
    if (!is_aligned(view.data) || view.channels % CHUNK || view.token_stride > INT32_MAX ||
        (view.row_stride | view.token_stride | view.head_stride) % VECTOR_BYTES)
      return false;
  return dtype_is_half(call.dtype) && tokens <= MOST_TOKENS &&
         call.rows * call.heads <= INT32_MAX / most_slots;
}

/* Calls body(zero, width) with a value of the element type and a std::integral_constant. */
template <typename Body>
void dispatch_width(const attention_call &call, Body body) {
  const int channels = (int)max64(call.key.channels, call.value.channels);
  dispatch_half(call.dtype, [&](auto zero) {
    if (channels <= 64)
      body(zero, std::integral_constant<int, 64>{});
    else if (channels <= 128)
      body(zero, std::integral_constant<int, 128>{});
    else
      body(zero, std::integral_constant<int, 256>{});
  });
}

template <typename Tiling, typename... Arguments>
void launch_tiles(void (*kernel)(attention_call, tile_schedule, Arguments...),
                  const attention_call &call, const tile_schedule &schedule,
                  Arguments... arguments) {
  if (cuda_ok(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   Tiling::SHARED_BYTES),
              "attention"))
    kernel<<<(unsigned)schedule.blocks(), Tiling::THREADS, Tiling::SHARED_BYTES, gpu.stream>>>(
        call, schedule, arguments...);
}

} // namespace flash

#endif
