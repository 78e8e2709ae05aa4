/* The forward pass for any call: a block owns a tile of the output, with an online softmax. */
#include "kernels/cuda/attention/general.cuh"

using namespace general;

namespace {

template <typename C>
DEVICE void forward_tile(const attention_call &call, const block_place &place,
                         operands<C> &shared) {
  const sequence_tile tile = tile_in_slot<TILED_QUERIES, TILE>(call.table, place.row, place.lane);
  const token_range seen =
      keys_seen_by(&tile.of, tile.first, min(tile.first + TILE, tile.of.queries));
  score_tile scores = {call, tile, place.row, place.head, tile.first, seen.begin};
  const int64_t first_query = tile.first + patch_row();
  patch<C> out = {};
  C most[PATCH] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
  C total[PATCH] = {};
  for (; scores.first_key < seen.end; scores.first_key += TILE) {
    const int64_t first_key = scores.first_key + patch_column();
    patch<C> weights = {};
    add_dots(weights, scores.queries(call.query), scores.keys(call.key), call.dtype, shared);
#pragma unroll
    for (int i = 0; i < PATCH; i++) {
      const C before = most[i];
#pragma unroll
      for (int j = 0; j < PATCH; j++) {
        weights[i][j] = scores.score(weights[i][j], first_query + i, first_key + j);
        most[i] = max(most[i], weights[i][j]);
      }
      most[i] = warp_reduce(most[i], larger{}, ROW_THREADS);
      const C shift = most[i] == -INFINITY ? 0 : most[i];
      const C decay = exp(before - shift);
      const dropout_seed seed = scores.seed(first_query + i);
      total[i] *= decay;
#pragma unroll
      for (int j = 0; j < PATCH; j++) {
        const C weight = exp(weights[i][j] - shift);
        total[i] += weight;
        weights[i][j] = weight * scores.gain<C>(seed, first_key + j);
        out[i][j] *= decay;
      }
    }
    add_weighted(out, weights, scores.keys(call.value), blockIdx.y * TILE, call.dtype, shared);
  }
  const int64_t base = tile.of.first_query;
#pragma unroll
  for (int i = 0; i < PATCH; i++) {
    total[i] = warp_reduce(total[i], plus{}, ROW_THREADS);
    const C inverse = total[i] == 0 ? 0 : 1 / total[i];
#pragma unroll
    for (int j = 0; j < PATCH; j++)
      out[i][j] *= inverse;
    if (blockIdx.y == 0 && patch_column() == 0 && first_query + i < tile.of.queries) {
      const int64_t number = call.query_number(place.row, place.head, base + first_query + i);
      const C lse = most[i] + log(total[i]);
      ((C *)call.lse)[number] = lse;
      if (call.correction)
        ((C *)call.correction)[number] = total[i] == 0 ? 1 : exp(lse - most[i]) * inverse;
    }
  }
  write_patch({call.out, place.row, place.head, base + tile.first, {0, base + tile.of.queries}},
              call.dtype, blockIdx.y * TILE, out);
}

template <typename C>
__global__ __launch_bounds__(THREADS, sizeof(C) == sizeof(float) ? 2 : 1) void general_forward(
    const __grid_constant__ attention_call call, const tile_schedule schedule) {
  __shared__ operands<C> shared;
  for (int64_t block = blockIdx.x; block < schedule.blocks(); block += gridDim.x)
    forward_tile(call, place_of_block(schedule, block), shared);
}

} // namespace

void general_attention(const attention_args *args) {
  const attention_call call = attention_call_of(args);
  const tile_schedule schedule = tile_schedule_of(call, TILED_QUERIES, TILE);
  const auto kernel = call.dtype == GT_F64 ? general_forward<double> : general_forward<float>;
  kernel<<<grid_for(schedule, call.out), THREADS, 0, gpu.stream>>>(call, schedule);
}
