#include "kernels/cuda/attention/hopper_backward_setup.cuh"

namespace hopper {
namespace {

constexpr int THREADS = 256;
constexpr int CLEARED_TOKENS = 32;

/* A block takes one tile of queries, and a lane 16 bytes of a query. It is bound by reading out and
 * dout once. */
template <typename T, int HEAD>
__global__ void __launch_bounds__(THREADS)
    statistics_kernel(sequence_table table, strided out, strided dout, const float *lse,
                      query_tiles tiles) {
  constexpr int QUERIES = QUERY_TILE_ELEMENTS / HEAD;
  constexpr int LANES = HEAD / CHUNK_COLUMNS;
  constexpr int PASS_QUERIES = THREADS / LANES;
  constexpr int PASSES = QUERIES / PASS_QUERIES;
  await_earlier_kernels();
  const int head = blockIdx.x % tiles.heads;
  const int slot = blockIdx.x / tiles.heads % tiles.slots;
  const int row = blockIdx.x / tiles.heads / tiles.slots;
  const slot_owner owner = owner_of(table, QUERY_SIDE, QUERIES, row, slot);
  const band live = band_of(owner.whole);
  const tiling<QUERIES> cut = {live.queries};
  if (owner.tile >= cut.count())
    return;
  const int index = tiles.index(row, head, slot);
  if (threadIdx.x == 0)
    tiles.contributions[index] = 0;

  const token_origin origin = {row, head, live.first_query};
  const int channel = threadIdx.x % LANES * CHUNK_COLUMNS;
  const int first = threadIdx.x / LANES;
  lse += (row * tiles.heads + head) * table.queries + origin.token;
  packed<T> outs[PASSES] = {}, douts[PASSES] = {};
  float lses[PASSES];
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) {
    const int position = max(cut.begin(owner.tile) + first + pass * PASS_QUERIES, 0);
    if (channel < out.channels) {
      outs[pass] = load_packed<CHUNK_COLUMNS>((const T *)out.at(origin, position) + channel);
      douts[pass] = load_packed<CHUNK_COLUMNS>((const T *)dout.at(origin, position) + channel);
    }
    lses[pass] = lse[position];
  }
  auto &statistics = ((tile_statistics<QUERIES> *)tiles.statistics)[index];
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) {
    float dot = 0;
#pragma unroll
    for (int i = 0; i < CHUNK_COLUMNS; i++)
      dot += convert<float>(outs[pass].element[i]) * convert<float>(douts[pass].element[i]);
    dot = warp_reduce(dot, plus{}, LANES);
    const int query = first + pass * PASS_QUERIES;
    const bool inside = cut.begin(owner.tile) + query >= 0;
    if (channel == 0) {
      statistics.lse_log2[query] = inside ? lses[pass] * LOG2_E : INFINITY;
      statistics.dot[query] = inside ? dot : 0;
    }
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

/* A block takes a few tokens of one gradient, with all their heads. Most have nothing to write. */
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
  const unsigned blocks = blocks_for(forward.query.shape.dims[0] * tiles.heads * tiles.slots);
  dispatch_head(forward, [&](auto element, auto head) {
    enqueue(statistics_kernel<decltype(element), head.value>, {blocks, THREADS}, table,
            strided_of(forward.out), strided_of(args.dout), (const float *)forward.lse.data, tiles);
    return true;
  });
}

} // namespace hopper
