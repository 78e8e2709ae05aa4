/* Attention for any dtype, head size and alignment, on the ordinary arithmetic units.
 *
 * A block owns TILE tokens and TILE channels of one result, and walks the tokens of the other side
 * a tile at a time: it works out a tile of weights from the scores, and adds the weighted tokens to
 * its sums. Each thread holds a PATCH by PATCH square of every tile. Blocks recompute scores rather
 * than share them, so nothing but the bias's gradient needs an atomic. Bound by multiply-adds. */
#ifndef KERNELS_CUDA_ATTENTION_GENERAL_CUH
#define KERNELS_CUDA_ATTENTION_GENERAL_CUH

#include "kernels/cuda/attention/call.cuh"

namespace general {

constexpr int TILE = 64;
constexpr int PATCH = 4;
constexpr int ROW_THREADS = TILE / PATCH;
constexpr int THREADS = ROW_THREADS * ROW_THREADS;
constexpr int DEPTH = 32; /* of the operands in shared memory */

template <typename C>
using patch = C[PATCH][PATCH];

template <typename C>
struct alignas(VECTOR_BYTES) operands {
  C left[DEPTH][TILE + PATCH], right[DEPTH][TILE + PATCH];
};

/* Up to TILE tokens of one head, of which only `valid` are read. The others count as zeros. */
struct token_tile {
  const token_view &view;
  int64_t row, head, first;
  token_range valid; /* counted as `first` is */
};

DEVICE int patch_row() {
  return threadIdx.x / ROW_THREADS * PATCH;
}

DEVICE int patch_column() {
  return threadIdx.x % ROW_THREADS * PATCH;
}

template <typename C>
DEVICE C read_element(const void *data, gt_dtype dtype, int64_t at) {
  if (sizeof(C) == sizeof(float) && dtype != GT_F32)
    return dtype == GT_F16 ? convert<C>(((f16 *)data)[at]) : convert<C>(((bf16 *)data)[at]);
  return ((const C *)data)[at];
}

template <typename C>
DEVICE C read_token(const token_tile &tile, gt_dtype dtype, int token, int channel) {
  const int64_t at = tile.first + token;
  if (at < tile.valid.begin || at >= tile.valid.end || channel >= tile.view.channels)
    return 0;
  return read_element<C>(tile.view.at(tile.row, at, tile.head), dtype, channel);
}

template <typename C>
DEVICE void write_patch(const token_tile &tile, gt_dtype dtype, int first_channel,
                        const patch<C> &values) {
#pragma unroll
  for (int i = 0; i < PATCH * PATCH; i++) {
    const int64_t token = tile.first + patch_row() + i / PATCH;
    const int channel = first_channel + patch_column() + i % PATCH;
    if (token >= tile.valid.end || channel >= tile.view.channels)
      continue;
    char *to = tile.view.at(tile.row, token, tile.head);
    if (dtype == GT_F16)
      ((f16 *)to)[channel] = convert<f16>(values[i / PATCH][i % PATCH]);
    else if (dtype == GT_BF16)
      ((bf16 *)to)[channel] = convert<bf16>(values[i / PATCH][i % PATCH]);
    else
      ((C *)to)[channel] = values[i / PATCH][i % PATCH];
  }
}

/* sums += left^T right, between barriers. */
template <typename C>
DEVICE void multiply(patch<C> &sums, const operands<C> &shared) {
  __syncthreads();
#pragma unroll 8
  for (int k = 0; k < DEPTH; k++) {
    const auto left = load_packed<PATCH>(&shared.left[k][patch_row()]);
    const auto right = load_packed<PATCH>(&shared.right[k][patch_column()]);
#pragma unroll
    for (int i = 0; i < PATCH * PATCH; i++)
      sums[i / PATCH][i % PATCH] += left.element[i / PATCH] * right.element[i % PATCH];
  }
  __syncthreads();
}

/* Adds the dot product of each token of `rows` with each of `columns`. */
template <typename C>
DEVICE void add_dots(patch<C> &dots, const token_tile &rows, const token_tile &columns,
                     gt_dtype dtype, operands<C> &shared) {
  for (int first = 0; first < rows.view.channels; first += DEPTH) {
#pragma unroll 4
    for (int i = 0; i < TILE * DEPTH / THREADS; i++) {
      const int token = threadIdx.x / DEPTH + i * (THREADS / DEPTH);
      const int k = threadIdx.x % DEPTH;
      shared.left[k][token] = read_token<C>(rows, dtype, token, first + k);
      shared.right[k][token] = read_token<C>(columns, dtype, token, first + k);
    }
    multiply(dots, shared);
  }
}

/* sums += weights tokens, for TILE channels. */
template <typename C>
DEVICE void add_weighted(patch<C> &sums, const patch<C> &weights, const token_tile &tokens,
                         int first_channel, gt_dtype dtype, operands<C> &shared) {
#pragma unroll 1
  for (int first = 0; first < TILE; first += DEPTH) {
    const int column = patch_column() - first;
#pragma unroll
    for (int i = 0; i < PATCH * PATCH; i++)
      if (column >= 0 && column < DEPTH)
        shared.left[column + i % PATCH][patch_row() + i / PATCH] = weights[i / PATCH][i % PATCH];
#pragma unroll 4
    for (int i = 0; i < TILE * DEPTH / THREADS; i++) {
      const int k = threadIdx.x / TILE + i * (THREADS / TILE);
      const int channel = threadIdx.x % TILE;
      shared.right[k][channel] = read_token<C>(tokens, dtype, first + k, first_channel + channel);
    }
    multiply(sums, shared);
  }
}

/* The scores of some queries of one head against some keys, all counted within the sequence. */
struct score_tile {
  const attention_call &call;
  const sequence_tile &tile;
  int64_t row, head, first_query, first_key;

  DEVICE token_tile queries(const token_view &view) const {
    const token_range valid = queries_seeing(&tile.of, 0, tile.of.keys);
    const int64_t base = tile.of.first_query;
    return {view, row, head, base + first_query, {base + valid.begin, base + valid.end}};
  }
  DEVICE token_tile keys(const token_view &view) const {
    const token_range valid = keys_seen_by(&tile.of, 0, tile.of.queries);
    const int64_t base = tile.of.first_key;
    return {view, row, head / call.group, base + first_key, {base + valid.begin, base + valid.end}};
  }
  DEVICE bool sees(int64_t query, int64_t key) const {
    const sequence &s = tile.of;
    return query < s.queries && key < s.keys && key >= query + s.lower && key <= query + s.upper;
  }
  DEVICE int64_t bias_at(const bias_view &bias, int64_t query, int64_t key) const {
    return bias_origin(bias, tile, row, head) + query * bias.stride[2] + key * bias.stride[3];
  }
  template <typename C>
  DEVICE C score(C dot, int64_t query, int64_t key) const {
    if (!sees(query, key))
      return -INFINITY;
    if (!call.bias.data)
      return dot * (C)call.scale;
    return dot * (C)call.scale +
           read_element<C>(call.bias.data, call.dtype, bias_at(call.bias, query, key));
  }
  DEVICE dropout_seed seed(int64_t query) const {
    return call.dropout.threshold ? query_seed(call, row, head, tile.of.first_query + query)
                                  : dropout_seed{};
  }
  template <typename C>
  DEVICE C gain(dropout_seed seed, int64_t key) const {
    const uint32_t token = (uint32_t)(tile.of.first_key + key);
    return seed_keeps_key(call.dropout.threshold, seed, token) ? (C)call.dropout.gain : 0;
  }
};

inline dim3 grid_for(const tile_schedule &schedule, const token_view &result) {
  return {blocks_for(schedule.blocks()), blocks_for(result.channels, TILE)};
}

} // namespace general

#endif
