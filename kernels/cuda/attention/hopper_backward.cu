/* Attention's backward pass on Hopper, after the FlashAttention-3 paper.
 *
 * One block stays on each multiprocessor and draws tiles of 128 keys. Two warpgroups, of 64 keys
 * each, hold dkey and dvalue in registers while the queries that see them stream past. Scores are
 * computed transposed, keys by queries, so that they are already the left operand of both sums.
 * The warpgroups exchange dscores through shared memory, and each computes half of dquery.
 *
 * A step has five products. It is bound about equally by the tensor cores and by shared memory. */
#include "kernels/cuda/attention/backends.h"
#include "kernels/cuda/attention/hopper_backward_stream.cuh"

namespace hopper {
namespace {

constexpr int THREADS = (KEY_GROUPS + 1) * GROUP_THREADS;
constexpr int WORKER_WARPS = KEY_GROUPS * GROUP_WARPS;
constexpr int WORKER_THREADS = KEY_GROUPS * GROUP_THREADS;
constexpr int MOVER_REGISTERS = 40;
constexpr int WORKER_REGISTERS = 232;
constexpr uint32_t GROUPED_ROUND_SLOTS = 16;
/* Every sequence may add a tile to the workspace, however short it is. */
constexpr int64_t MOST_SPARE_BYTES = 1 << 29;

__device__ uint32_t tickets_drawn;

/* Sets each element of columns [begin, end) to visit(element, the value for its column). */
template <int COLUMNS, typename Visit>
DEVICE void with_columns(accumulator<COLUMNS> &matrix, const float (&by_column)[COLUMNS], int begin,
                         int end, Visit visit) {
  const float2 *pairs = (const float2 *)&by_column[thread_column()];
  matrix.each([&](float &x, int chunk, int row, int column) {
    if (chunk * CHUNK_COLUMNS < begin || chunk * CHUNK_COLUMNS >= end)
      return;
    const float2 pair = pairs[chunk * QUAD_LANES];
    x = visit(x, column ? pair.y : pair.x, chunk, row, column);
  });
}

template <int QUERIES>
DEVICE void hide_unseen(accumulator<QUERIES> &scores, const step &record, int first_key) {
  const int lower = record.lower - first_key;
  const int upper = record.upper - first_key;
  const int absent = -record.key_position - first_key;
  if (GROUP_ROWS - 1 > upper || absent > 0 || QUERIES - 1 + lower > 0)
    hide_scores(scores, [&](int key) {
      return columns_before(key < absent ? 0 : key - lower + 1) & ~columns_before(key - upper);
    });
}

/* Passes a warpgroup's part of dquery to the adder, or finishes it. */
template <typename T, int HEAD>
DEVICE void deliver_dquery(const backward_parameters &p, backward_memory<HEAD> &memory,
                           uint32_t number, int group, int first_query, int first_channel,
                           accumulator<PANEL_COLUMNS> &dquery) {
  const step &record = memory.records[number % STEP_RECORDS];
  auto &sum = memory.sum[memory.sums.stage(number)].chunk[group];
  const int thread = threadIdx.x % GROUP_THREADS;
  barrier &done = memory.sums.wait(number);
  if (!(record.flags & LAST_FOR_QUERIES)) {
#pragma unroll
    for (int c = 0; c < dquery.CHUNKS; c++) {
      const auto &x = dquery.value[c];
      sum[c][thread] = {x[0][0], x[0][1], x[1][0], x[1][1]};
    }
    fence_shared_for_async();
    done.arrive();
    return;
  }
  if (record.earlier_contributions > 0) {
#pragma unroll
    for (int c = 0; c < dquery.CHUNKS; c++) {
      const float4 earlier = sum[c][thread];
      dquery.value[c][0][0] += earlier.x;
      dquery.value[c][0][1] += earlier.y;
      dquery.value[c][1][0] += earlier.z;
      dquery.value[c][1][1] += earlier.w;
    }
  }
  done.arrive();
  const int64_t stride = p.dquery.token_stride;
  store_rows<T>(record.dquery + first_query * stride + first_channel, stride,
                record.query_position + first_query, p.dquery.channels - first_channel, dquery,
                {p.scale, p.scale});
}

template <typename T, int HEAD>
DEVICE void store_key_gradient(uint16_t *corner, const strided &tensor, int position, int first_key,
                               const accumulator<HEAD> &gradient, float factor) {
  store_rows<T>(corner + first_key * tensor.token_stride, tensor.token_stride, position + first_key,
                tensor.channels, gradient, {factor, factor});
}

template <typename T, int HEAD>
DEVICE void differentiate(const backward_parameters &p, backward_memory<HEAD> &memory, int group) {
  constexpr int QUERIES = backward_memory<HEAD>::QUERIES;
  /* A step takes its queries in parts: one part's products overlap the next's arithmetic. */
  constexpr int PARTS = 2;
  constexpr int PART = QUERIES / PARTS;
  const int first_key = group * GROUP_ROWS;
  const int first_query = QUERIES > GROUP_ROWS ? group * GROUP_ROWS : 0;
  const int first_channel = QUERIES > GROUP_ROWS ? 0 : group * PANEL_COLUMNS;
  accumulator<HEAD> dkey, dvalue;
  dkey.clear();
  dvalue.clear();

  for (uint32_t number = 0, key_tiles = 0;; number++) {
    memory.steps.wait(number);
    const step &record = memory.records[number % STEP_RECORDS];
    const int flags = uniform(record.flags);
    if (flags & NO_STEP)
      return;
    memory.keys.wait(key_tiles);
    const uint32_t stage = memory.steps.stage(number);
    const auto &key = memory.key[memory.keys.stage(key_tiles)];
    const auto &value = memory.value[memory.keys.stage(key_tiles)];
    const auto &statistics = memory.statistics[stage];

    accumulator<QUERIES> weights, dscores;
    start_product<T, HEAD>(weights, summed<OVER_COLUMNS>(key, first_key),
                           summed<OVER_COLUMNS>(memory.query[stage]));
    start_product<T, HEAD>(dscores, summed<OVER_COLUMNS>(value, first_key),
                           summed<OVER_COLUMNS>(memory.dout[stage]));
    finish_products<1>(weights);
    hide_unseen(weights, record, first_key);
    const bool opens = flags & FIRST_FOR_KEYS;
    fragment<T, PART> rounded_weights[PARTS], rounded_dscores[PARTS];
    const auto weigh = [&](int begin, int end) {
      with_columns(weights, statistics.lse_log2, begin, end,
                   [&](float score, float lse, int, int, int) {
                     return power_of_two(score * p.scale_log2 - lse);
                   });
    };
    const auto start_dvalue = [&](int part) {
      start_adding_product(dvalue, rounded_weights[part], memory.dout[stage], opens && part == 0,
                           part * PART);
    };
    weigh(0, PART);
    weights.pin();
    barrier &written = memory.exchange.acquire(number);
    finish_products<0>(dscores);
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      const int begin = part * PART;
      if (part > 0)
        weigh(begin, begin + PART);
      with_columns(dscores, statistics.dot, begin, begin + PART,
                   [&](float dweight, float dot, int chunk, int r, int c) {
                     return weights.value[chunk][r][c] * (dweight - dot);
                   });
      rounded_dscores[part].round(dscores, begin);
      rounded_weights[part].round(weights, begin);
      start_adding_product(dkey, rounded_dscores[part], memory.query[stage], opens && part == 0,
                           begin);
      rounded_dscores[part].store(memory.dscores, first_key, begin);
      if (part < PARTS - 1)
        start_dvalue(part);
    }
    fence_shared_for_async();
    written.arrive();

    accumulator<PANEL_COLUMNS> dquery;
    memory.exchange.wait(number);
    start_product<T, KEY_TILE>(dquery, summed<OVER_ROWS>(memory.dscores, first_query),
                               summed<OVER_ROWS>(key, first_channel));
    start_dvalue(PARTS - 1); /* runs while dquery is delivered */
    finish_products<1>(dquery);
    memory.exchange.release(number);
    if (flags & LAST_FOR_KEYS)
      memory.keys.release(key_tiles++);
    deliver_dquery<T>(p, memory, number, group, first_query, first_channel, dquery);
    finish_products<0>(dkey, dvalue);
    memory.steps.release_for_thread(number);

    if (flags & LAST_FOR_KEYS) {
      store_key_gradient<T>(record.dvalue, p.dvalue, record.key_position, first_key, dvalue, 1);
      store_key_gradient<T>(record.dkey, p.dkey, record.key_position, first_key, dkey, p.scale);
    }
  }
}

/* With starts out of order, a tile might wait for one that no ticket names. Their fault has been
 * reported already. Every thread calls this. */
DEVICE bool starts_are_sound(const backward_parameters &p) {
  const sequence_table &table = p.table;
  const uint32_t in_row = (uint32_t)table.sequences;
  const uint32_t count = table.query_starts ? p.order.matrices / p.order.heads * in_row : 0;
  bool sound = true;
  for (uint32_t i = threadIdx.x; i < count; i += THREADS) {
    token_range tokens;
    sound &= sequence_tokens(&table, table.query_starts, i / in_row, i % in_row,
                             table.total_queries, INT64_MAX, nullptr, &tokens);
    sound &= sequence_tokens(&table, table.key_starts, i / in_row, i % in_row, table.total_keys,
                             INT64_MAX, nullptr, &tokens);
  }
  return __syncthreads_and(sound);
}

template <typename T, int HEAD>
__global__ void __launch_bounds__(launch_bound(THREADS), 1)
    backward_kernel(const __grid_constant__ backward_parameters p) {
  if constexpr (COMPILING_FOR_HOPPER) {
    auto &memory = shared_memory<backward_memory<HEAD>>();
    if (threadIdx.x == 0) {
      memory.keys.initialize(1, WORKER_WARPS);
      memory.steps.initialize(1, WORKER_THREADS + 1);
      memory.sums.initialize(1, WORKER_THREADS);
      memory.exchange.initialize(WORKER_THREADS, WORKER_WARPS);
      fence_shared_for_async();
    }
    await_earlier_kernels();
    if (!starts_are_sound(p))
      return;
    const int warp = uniform(threadIdx.x / WARP_THREADS);
    if (warp < GROUP_WARPS) {
      shrink_registers<MOVER_REGISTERS>();
      if (threadIdx.x == 0)
        step_loader<HEAD>{p, memory}.run(&tickets_drawn);
      else if (lane_index() == 0 && warp <= STEP_STAGES)
        add_dquery(p, memory, warp - 1);
    } else {
      grow_registers<WORKER_REGISTERS>();
      differentiate<T>(p, memory, warp / GROUP_WARPS - 1);
    }
  }
}

template <typename T, int HEAD>
bool launch_backward(const attention_backward_args &args) {
  constexpr int QUERIES = backward_memory<HEAD>::QUERIES;
  constexpr int shared_bytes = sizeof(backward_memory<HEAD>);
  const attention_args &forward = args.forward;
  const int64_t rows = forward.query.shape.dims[ATTENTION_ROW];
  const int64_t heads = forward.query.shape.dims[ATTENTION_HEAD];
  const int64_t key_heads = forward.key.shape.dims[ATTENTION_HEAD];
  backward_parameters p;
  p.table = sequence_table_of(&forward);
  if (rows * heads * p.table.sequences > MOST_SPARE_BYTES / (int64_t)sizeof(dquery_sum) ||
      !prepare_kernel(backward_kernel<T, HEAD>, THREADS, shared_bytes) ||
      !describe_tiles(p.query, forward.query, QUERIES) ||
      !describe_tiles(p.dout, args.dout, QUERIES) ||
      !describe_tiles(p.key, forward.key, KEY_TILE) ||
      !describe_tiles(p.value, forward.value, KEY_TILE))
    return false;

  const int64_t slots = slots_in_row(p.table, QUERY_SIDE, QUERIES);
  const int64_t tiles = rows * heads * slots;
  const workspace scratch(
      tiles * (sizeof(dquery_sum) + sizeof(tile_statistics<QUERIES>) + sizeof(uint32_t)));
  if (!scratch)
    return true;
  p.sums = scratch.data<dquery_sum>();
  auto *statistics = (tile_statistics<QUERIES> *)(p.sums + tiles);
  p.tiles = {statistics, (uint32_t *)(statistics + tiles), (int)heads, (int)slots};
  p.dquery = strided_of(args.dquery);
  p.dkey = strided_of(args.dkey);
  p.dvalue = strided_of(args.dvalue);
  p.heads_per_key = (int)(heads / key_heads);
  p.in_order = settings.deterministic;
  p.scale = (float)forward.scale;
  p.scale_log2 = (float)(forward.scale * M_LOG2E);
  const int64_t queries = min64(p.table.longest_query, p.table.queries) * p.heads_per_key;
  /* Wide sections put time between the tiles of keys that add to one tile of dquery. */
  p.order = schedule_of(rows, key_heads, slots_in_row(p.table, KEY_SIDE, KEY_TILE),
                        queries * HEAD * (2 * sizeof(T) + sizeof(float)), gpu.l2_bytes / 6 * 5);
  /* With grouped heads a tile of keys is several times the work, and there are fewer to share out.
   */
  if (p.heads_per_key > 1)
    p.order.round_slots = min(p.order.slots, GROUPED_ROUND_SLOTS);

  set_up_backward(args, p.tiles);
  const unsigned blocks = resident_blocks_for(p.order.tickets, 1, 1);
  enqueue(backward_kernel<T, HEAD>, {blocks, THREADS, shared_bytes}, p);
  cuda_ok(cudaGetLastError(), "attention's gradient");
  return true;
}

} // namespace
} // namespace hopper

bool hopper_attention_backward(const attention_backward_args *args) {
  using namespace hopper;
  return serves(args->forward) && is_movable(args->dout) && is_movable(args->dquery) &&
         is_movable(args->dkey) && is_movable(args->dvalue) &&
         dispatch_head(args->forward, [&](auto element, auto head) {
           return launch_backward<decltype(element), head.value>(*args);
         });
}
