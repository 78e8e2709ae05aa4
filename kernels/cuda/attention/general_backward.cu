/* The backward pass for any call: one launch for each gradient, whose blocks own tiles of it. */
#include "kernels/cuda/attention/general.cuh"

using namespace general;

namespace {

enum gradient { OF_QUERY, OF_KEY, OF_VALUE };

/* dout . out, with a warp for each query. The bound is memory. */
template <typename C>
__global__ void find_deltas(const __grid_constant__ attention_call call, C *deltas) {
  for (int64_t i = grid_thread() / WARP_THREADS; i < call.query_count();
       i += grid_threads() / WARP_THREADS) {
    const query_place at = call.query_at(i);
    C sum = 0;
    for (int c = threadIdx.x % WARP_THREADS; c < call.out.channels; c += WARP_THREADS)
      sum += read_element<C>(call.out.at(at.row, at.token, at.head), call.dtype, c) *
             read_element<C>(call.dout.at(at.row, at.token, at.head), call.dtype, c);
    sum = warp_reduce(sum);
    if (threadIdx.x % WARP_THREADS == 0)
      deltas[i] = sum;
  }
}

/* The rows of `dscores` are keys. Within a head, only one thread adds to any element. */
template <typename C>
DEVICE void add_to_dbias(const score_tile &scores, const patch<C> &dscores) {
  const bias_view &dbias = scores.call.dbias;
#pragma unroll
  for (int i = 0; i < PATCH; i++) {
    const int64_t key = scores.first_key + patch_row() + i;
    C sum = 0;
#pragma unroll
    for (int j = 0; j < PATCH; j++) {
      const int64_t query = scores.first_query + patch_column() + j;
      sum += dscores[i][j];
      if (dbias.stride[2] != 0 && scores.sees(query, key))
        atomicAdd((C *)dbias.data + scores.bias_at(dbias, query, key), dscores[i][j]);
    }
    sum = warp_reduce(sum, plus{}, ROW_THREADS);
    if (dbias.stride[2] == 0 && patch_column() == 0 && key < scores.tile.of.keys)
      atomicAdd((C *)dbias.data + scores.bias_at(dbias, 0, key), sum);
  }
}

/* Adds one tile's part of a gradient, before it is scaled. The rows of each patch are the tokens
 * that the block owns. */
template <tiled_side SIDE, typename C>
DEVICE void add_gradient(patch<C> &sums, const score_tile &scores, gradient of, const C *deltas,
                         operands<C> &shared) {
  constexpr bool keys = SIDE == TILED_KEYS;
  const attention_call &call = scores.call;
  const auto dots = [&](patch<C> &to, const token_view &of_queries, const token_view &of_keys) {
    const token_tile tiles[] = {scores.queries(of_queries), scores.keys(of_keys)};
    add_dots(to, tiles[keys], tiles[!keys], call.dtype, shared);
  };
  patch<C> weights = {};
  patch<C> dweights = {};
  dots(weights, call.query, call.key);
  if (of != OF_VALUE)
    dots(dweights, call.dout, call.value);
#pragma unroll
  for (int i = 0; i < PATCH; i++) {
    const int64_t query = scores.first_query + (keys ? patch_column() : patch_row()) + i;
    const int64_t held = scores.tile.of.first_query + min(query, scores.tile.of.queries - 1);
    const int64_t number = call.query_number(scores.row, scores.head, held);
    const C lse = ((const C *)call.lse)[number];
    const C delta = deltas[number];
    const dropout_seed seed = scores.seed(query);
#pragma unroll
    for (int j = 0; j < PATCH; j++) {
      const int64_t key = scores.first_key + (keys ? patch_row() : patch_column()) + j;
      C &weight = keys ? weights[j][i] : weights[i][j];
      const C score = scores.score(weight, query, key);
      const C gain = scores.gain<C>(seed, key);
      const C dscore = gain * (keys ? dweights[j][i] : dweights[i][j]) - delta;
      weight = score == -INFINITY ? 0 : exp(score - lse) * (of == OF_VALUE ? gain : dscore);
    }
  }
  if (keys && of == OF_KEY && call.dbias.data && blockIdx.y == 0)
    add_to_dbias(scores, weights);
  const token_tile walked =
      keys ? scores.queries(of == OF_KEY ? call.query : call.dout) : scores.keys(call.key);
  add_weighted(sums, weights, walked, blockIdx.y * TILE, call.dtype, shared);
}

/* If `only_sequence` is not negative, the other sequences are left for other launches. */
template <tiled_side SIDE, typename C>
__global__
__launch_bounds__(THREADS) void general_backward(const __grid_constant__ attention_call call,
                                                 const tile_schedule schedule, gradient of,
                                                 int64_t only_sequence, const C *deltas) {
  constexpr bool keys = SIDE == TILED_KEYS;
  __shared__ operands<C> shared;
  for (int64_t block = blockIdx.x; block < schedule.blocks(); block += gridDim.x) {
    const block_place place = place_of_block(schedule, block);
    const sequence_tile tile = tile_in_slot<SIDE, TILE>(call.table, place.row, place.lane);
    const sequence &s = tile.of;
    if (only_sequence >= 0 && tile.index != only_sequence)
      continue;
    const int64_t end = min(tile.first + TILE, keys ? s.keys : s.queries);
    const token_range walk =
        keys ? queries_seeing(&s, tile.first, end) : keys_seen_by(&s, tile.first, end);
    const int64_t group = keys ? call.group : 1;
    patch<C> sums = {};
    for (int64_t head = place.head * group; head < (place.head + 1) * group; head++)
      for (int64_t first = walk.begin; first < walk.end; first += TILE)
        add_gradient<SIDE>(
            sums,
            {call, tile, place.row, head, keys ? first : tile.first, keys ? tile.first : first}, of,
            deltas, shared);
#pragma unroll
    for (int i = 0; i < PATCH * PATCH; i++)
      sums[i / PATCH][i % PATCH] *= of == OF_VALUE ? 1 : (C)call.scale;
    const token_view &result = !keys ? call.dquery : of == OF_KEY ? call.dkey : call.dvalue;
    const int64_t base = keys ? s.first_key : s.first_query;
    const token_range owned = {0, base + (keys ? s.key_slots : s.queries)};
    write_patch({result, place.row, place.head, base + tile.first, owned}, call.dtype,
                blockIdx.y * TILE, sums);
  }
}

/* For determinism, rows, heads or sequences that add to the same elements of the bias's gradient
 * go in launches of their own, which the stream puts in order. */
template <typename C>
void launch_key_gradient(const attention_call &call, const tile_schedule &whole, const C *deltas) {
  const bias_view &dbias = call.dbias;
  const bool ordered = dbias.data && settings.deterministic;
  tile_schedule part = whole;
  if (ordered && (dbias.by_sequence || dbias.stride[0] == 0))
    part.rows = 1;
  if (ordered && dbias.stride[1] == 0)
    part.heads = 1;
  const bool one_sequence = ordered && dbias.by_sequence && dbias.stride[0] == 0;
  const int64_t launches = one_sequence ? sequences_with_padding(&call.table) : 1;
  for (part.first_row = 0; part.first_row < whole.rows; part.first_row += part.rows)
    for (part.first_head = 0; part.first_head < whole.heads; part.first_head += part.heads)
      for (int64_t index = 0; index < launches; index++)
        general_backward<TILED_KEYS><<<grid_for(part, call.dkey), THREADS, 0, gpu.stream>>>(
            call, part, OF_KEY, one_sequence ? index : -1, deltas);
}

template <typename C>
void launch_backward(const attention_call &call) {
  const workspace memory((size_t)call.query_count() * sizeof(C));
  if (!memory)
    return;
  C *deltas = memory.data<C>();
  find_deltas<<<blocks_for(call.query_count(), THREADS / WARP_THREADS), THREADS, 0, gpu.stream>>>(
      call, deltas);
  const tile_schedule queries = tile_schedule_of(call, TILED_QUERIES, TILE);
  const tile_schedule keys = tile_schedule_of(call, TILED_KEYS, TILE);
  general_backward<TILED_QUERIES><<<grid_for(queries, call.dquery), THREADS, 0, gpu.stream>>>(
      call, queries, OF_QUERY, -1, deltas);
  general_backward<TILED_KEYS>
      <<<grid_for(keys, call.dvalue), THREADS, 0, gpu.stream>>>(call, keys, OF_VALUE, -1, deltas);
  launch_key_gradient(call, keys, deltas);
}

} // namespace

void general_attention_backward(const attention_backward_args *args) {
  const attention_call call = attention_call_of(args);
  call.dtype == GT_F64 ? launch_backward<double>(call) : launch_backward<float>(call);
}
