#include "kernels/cuda/attention/hopper_backward_setup.cuh"

namespace hopper {
namespace {

constexpr int THREADS = 256;
constexpr int RESIDENT = 4;
constexpr int CLEARED_TOKENS = 32;

template <typename T>
DEVICE float dot_of(const packed<T> &a, const packed<T> &b) {
  float left[CHUNK_COLUMNS], right[CHUNK_COLUMNS];
  unpack(a, left);
  unpack(b, right);
  float dot = 0;
#pragma unroll
  for (int i = 0; i < CHUNK_COLUMNS; i++)
    dot += left[i] * right[i];
  return dot;
}

/* A block takes one tile of queries in every gridDim.y-th head, and a lane 16 bytes of a query. It
 * is bound by reading out and dout once, so no branch may come between a head's loads. */
template <typename T, int HEAD>
__global__ void __launch_bounds__(THREADS, RESIDENT)
    statistics_kernel(sequence_table table, strided out, strided dout, const float *lse,
                      query_tiles tiles) {
  constexpr int QUERIES = QUERY_TILE_ELEMENTS / HEAD;
  constexpr int LANES = HEAD / CHUNK_COLUMNS;
  constexpr int PASS_QUERIES = THREADS / LANES;
  constexpr int PASSES = QUERIES / PASS_QUERIES;
  await_earlier_kernels();
  const int slot = blockIdx.x % tiles.slots;
  const int row = blockIdx.x / tiles.slots;
  const slot_owner owner = owner_of(table, QUERY_SIDE, QUERIES, row, slot);
  const band live = band_of(owner.whole);
  const tiling<QUERIES> cut = {live.queries};
  if (owner.tile >= cut.count())
    return;
  const int lane = threadIdx.x % LANES;
  const bool has_channels = lane * CHUNK_COLUMNS < out.channels;
  const int channel = has_channels ? lane * CHUNK_COLUMNS : 0;
  const int first = threadIdx.x / LANES;
  const int position = cut.begin(owner.tile) + first;
  /* The first lanes of a query each keep the results of one pass. */
  const int kept = lane % PASSES * PASS_QUERIES;
  const bool inside = position + kept >= 0;

  for (int head = blockIdx.y; head < tiles.heads; head += gridDim.y) {
    const token_origin origin = {row, head, live.first_query};
    packed<T> outs[PASSES], douts[PASSES];
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) {
      const int query = max(position + pass * PASS_QUERIES, 0);
      outs[pass] = load_packed<CHUNK_COLUMNS>((const T *)out.at(origin, query) + channel);
      douts[pass] = load_packed<CHUNK_COLUMNS>((const T *)dout.at(origin, query) + channel);
    }
    const float kept_lse =
        lse[(row * tiles.heads + head) * table.queries + origin.token + max(position + kept, 0)];
    float kept_dot = 0;
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) {
      const float dot = dot_of(outs[pass], douts[pass]);
      const float whole = warp_reduce(has_channels ? dot : 0, plus{}, LANES);
      kept_dot = lane == pass ? whole : kept_dot;
    }
    const int index = tiles.index(row, head, slot);
    auto &statistics = ((tile_statistics<QUERIES> *)tiles.statistics)[index];
    if (lane < PASSES) {
      statistics.lse_log2[first + kept] = inside ? kept_lse * LOG2_E : INFINITY;
      statistics.dot[first + kept] = inside ? kept_dot : 0;
    }
    if (threadIdx.x == 0)
      tiles.contributions[index] = 0;
  }
}

struct cleared_gradient {
  strided tensor;
  token_side side;
  int heads, slots;
};

struct cleared_gradients {
  cleared_gradient each[3];
  int rows;
};

/* A block takes a few tokens of one gradient, with all their heads. Most have nothing to write,
 * so it is bound by latency. */
__global__ void __launch_bounds__(THREADS)
    clear_kernel(sequence_table table, const __grid_constant__ cleared_gradients all) {
  await_earlier_kernels();
  const cleared_gradient &gradient = all.each[blockIdx.y];
  const int row = blockIdx.x / gradient.slots;
  if (row >= all.rows)
    return;
  const slot_owner owner =
      owner_of(table, gradient.side, CLEARED_TOKENS, row, blockIdx.x % gradient.slots);
  const sequence &s = owner.whole;
  const band live = band_of(s);
  const bool queries = gradient.side == QUERY_SIDE;
  const int first = (int)(queries ? s.first_query : s.first_key);
  const int begin = first + owner.tile * CLEARED_TOKENS;
  const int end = min(begin + CLEARED_TOKENS, first + (int)(queries ? s.queries : s.key_slots));
  const int live_begin = queries ? live.first_query : live.first_key;
  const int live_end = live_begin + (queries ? live.queries : live.keys);
  if (begin >= live_begin && end <= live_end)
    return;
  const int chunks = gradient.tensor.channels / CHUNK_COLUMNS;
  for (int token = begin; token < end; token++) {
    if (token >= live_begin && token < live_end)
      continue;
    for (int head = threadIdx.x / chunks; head < gradient.heads; head += THREADS / chunks)
      ((uint4 *)gradient.tensor.at({row, head, token}, 0))[threadIdx.x % chunks] = {};
  }
}

bool flows_everywhere(const sequence_table &table) {
  if (table.query_starts || table.key_lengths)
    return false;
  const band live = band_of(sequence_at(&table, 0, 0, nullptr));
  return live.queries == table.queries && live.keys == table.total_keys;
}

void clear_outside_bands(const attention_backward_args &args, const sequence_table &table) {
  const auto describe = [&](const array &a, token_side side) {
    return cleared_gradient{strided_of(a), side, (int)a.shape.dims[ATTENTION_HEAD],
                            (int)slots_in_row(table, side, CLEARED_TOKENS)};
  };
  const cleared_gradients all = {{describe(args.dquery, QUERY_SIDE), describe(args.dkey, KEY_SIDE),
                                  describe(args.dvalue, KEY_SIDE)},
                                 (int)args.dquery.shape.dims[ATTENTION_ROW]};
  const dim3 grid(all.rows * max(all.each[0].slots, all.each[1].slots),
                  sizeof all.each / sizeof *all.each);
  enqueue(clear_kernel, {grid, THREADS}, table, all);
}

} // namespace

void set_up_backward(const attention_backward_args &args, const query_tiles &tiles) {
  const attention_args &forward = args.forward;
  const sequence_table table = sequence_table_of(&forward);
  if (!flows_everywhere(table))
    clear_outside_bands(args, table);
  const int64_t places = forward.query.shape.dims[ATTENTION_ROW] * tiles.slots;
  const dim3 blocks(blocks_for(places),
                    (unsigned)clamp64(gpu.multiprocessors * RESIDENT / places, 1, tiles.heads));
  dispatch_head(forward, [&](auto element, auto head) {
    enqueue(statistics_kernel<decltype(element), head.value>, {blocks, THREADS}, table,
            strided_of(forward.out), strided_of(args.dout), (const float *)forward.lse.data, tiles);
    return true;
  });
}

} // namespace hopper
