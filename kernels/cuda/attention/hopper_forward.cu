/* Attention's forward pass on Hopper, after the FlashAttention-3 paper.
 *
 * One block stays on each multiprocessor and draws tiles of 128 queries, longest first. One thread
 * streams tiles of 128 keys and values into shared memory. Two warpgroups have 64 queries each. A
 * step starts one tile's scores and the previous tile's weighted values, also where the two belong
 * to different queries, and the softmax runs while they do.
 *
 * It is bound by the tensor cores, and at a head size of 64 equally by the exponentials. */
#include "kernels/cuda/attention/backends.h"
#include "kernels/cuda/attention/hopper_tiles.cuh"

namespace hopper::forward {

constexpr int GROUPS = 2;
constexpr int QUERY_TILE = GROUPS * GROUP_ROWS;
constexpr int THREADS = (GROUPS + 1) * GROUP_THREADS;
constexpr int LOADER_REGISTERS = 56;
constexpr int WORKER_REGISTERS = 224;
constexpr int QUERY_STAGES = 2;
/* A task is still read for one step after its queries have been released. */
constexpr int TASK_STAGES = 2 * QUERY_STAGES;

struct forward_parameters {
  CUtensorMap query, key, value;
  strided out;
  float *lse;
  sequence_table table;
  schedule order;
  int heads_per_key;
  float scale_log2;
};

/* One tile of queries. Its row i sees key j if i + lower <= j <= i + upper and 0 <= j < keys. */
struct task {
  int keys; /* or NO_TASK */
  int lower, upper;
  int position; /* of row 0 in its sequence */
  uint16_t *out;
  float *lse;
};
enum { NO_TASK = -1 };

template <int HEAD>
struct forward_memory {
  static constexpr int STAGES = HEAD == PANEL_COLUMNS ? 8 : 5;
  tile<QUERY_TILE, HEAD> query[QUERY_STAGES];
  /* In the order of their use: each tile of values comes after the next tile of keys. */
  tile<KEY_TILE, HEAD> streamed[STAGES];
  pipeline<QUERY_STAGES> queries;
  pipeline<STAGES> stream;
  task tasks[TASK_STAGES];
};

__device__ uint32_t tickets_drawn;

template <int HEAD>
DEVICE void load_tiles(const forward_parameters &p, forward_memory<HEAD> &memory) {
  uint32_t tasks = 0;
  uint32_t streamed = 0;
  const auto stream = [&](const CUtensorMap &map, token_origin origin, int position) {
    barrier &done = memory.stream.acquire(streamed);
    done.arrive_expecting(sizeof memory.streamed[0]);
    load_tile(memory.streamed[memory.stream.stage(streamed++)], map, origin, position, done);
  };
  token_origin value_origin = {};
  int value_position = 0;

  for (ticket next; p.order.draw(&tickets_drawn, next);) {
    const slot_owner owner =
        owner_of(p.table, QUERY_SIDE, QUERY_TILE, next.row, p.order.slots - 1 - next.slot);
    const sequence &s = owner.whole;
    const tiling<QUERY_TILE> tiles = {(int)s.queries};
    if (owner.tile >= tiles.count())
      continue;
    const int position = tiles.begin(owner.tile);
    const token_range seen = keys_seen_by(&s, max(position, 0), position + QUERY_TILE);
    const int keys = max((int)(seen.end - seen.begin), 0);
    const int shift = position - (int)seen.begin;
    const token_origin origin = {next.row, next.head, (int)s.first_query};
    const token_origin key_origin = {next.row, next.head / p.heads_per_key,
                                     (int)(s.first_key + seen.begin)};
    float *lse = p.lse + (next.row * p.order.heads + next.head) * p.table.queries + origin.token;

    barrier &done = memory.queries.acquire(tasks);
    memory.tasks[tasks % TASK_STAGES] = {keys,     (int)s.lower + shift,       (int)s.upper + shift,
                                         position, p.out.at(origin, position), lse + position};
    done.arrive_expecting(sizeof memory.query[0]);
    load_tile(memory.query[memory.queries.stage(tasks++)], p.query, origin, position, done);

    /* Queries that see no key still get one tile, which is all zeros and all hidden. */
    int key_position = keys;
    do {
      key_position -= KEY_TILE;
      stream(p.key, key_origin, key_position);
      if (streamed > 1)
        stream(p.value, value_origin, value_position);
      value_origin = key_origin;
      value_position = key_position;
    } while (key_position > 0);
  }
  if (tasks > 0)
    stream(p.value, value_origin, value_position);
  barrier &done = memory.queries.acquire(tasks);
  memory.tasks[tasks % TASK_STAGES].keys = NO_TASK;
  done.arrive();
}

/* The online softmax of a thread's two rows. A sum covers only the thread's own columns. Weights
 * are relative to a base, which follows the largest score only once a weight would pass 2^SLACK. */
struct softmax_rows {
  static constexpr float SLACK = 8;
  float base[2] = {-INFINITY, -INFINITY};
  float shift[2] = {0, 0}; /* the scaled base, where that is finite */
  float sum[2] = {0, 0};

  /* Positive floats are ordered as integers are, and one instruction compares three of those. It
   * takes a negative score for 0, which can only raise a false alarm. */
  DEVICE bool outgrown_by(const accumulator<KEY_TILE> &scores, float scale_log2) const {
    bool outgrown = false;
#pragma unroll
    for (int r = 0; r < 2; r++) {
      int top = 0;
#pragma unroll
      for (const auto &chunk : scores.value)
        top = __vimax3_s32(top, __float_as_int(chunk[r][0]), __float_as_int(chunk[r][1]));
      outgrown |= (__int_as_float(top) - base[r]) * scale_log2 > SLACK;
    }
    return __any_sync(ALL_LANES, outgrown);
  }

  /* Raises the bases, and gives the factors by which earlier weights shrink. */
  DEVICE void follow(accumulator<KEY_TILE> &scores, float scale_log2, float (&shrink)[2]) {
    float top[2][2] = {{base[0], -INFINITY}, {base[1], -INFINITY}};
    scores.each([&](float x, int, int r, int c) { top[r][c] = fmaxf(top[r][c], x); });
#pragma unroll
    for (int r = 0; r < 2; r++) {
      const float before = base[r];
      base[r] = warp_reduce(fmaxf(top[r][0], top[r][1]), larger{}, QUAD_LANES);
      const float finite = base[r] == -INFINITY ? 0 : base[r];
      shift[r] = finite * scale_log2;
      shrink[r] = power_of_two((before - finite) * scale_log2);
      sum[r] *= shrink[r];
    }
  }

  /* Turns scores into weights. */
  DEVICE void weigh(accumulator<KEY_TILE> &scores, float scale_log2) {
    scores.each([&](float &x, int, int r, int) {
      x = power_of_two(fmaf(x, scale_log2, -shift[r]));
      sum[r] += x;
    });
    scores.pin();
  }
};

template <typename T, int HEAD>
DEVICE void store_result(const forward_parameters &p, const task &done, int first_row,
                         const accumulator<HEAD> &out, const softmax_rows &rows) {
  const int position = done.position + first_row;
  float factor[2];
#pragma unroll
  for (int r = 0; r < 2; r++) {
    const int row = thread_row() + r * SWIZZLE_ROWS;
    const float sum = warp_reduce(rows.sum[r], plus{}, QUAD_LANES);
    factor[r] = sum == 0 ? 0 : __fdividef(1, sum);
    if (thread_column() == 0 && position + row >= 0)
      __stwb(&done.lse[first_row + row], (rows.base[r] * p.scale_log2 + __log2f(sum)) * LN_2);
  }
  store_rows<T>(done.out + first_row * p.out.token_stride, p.out.token_stride, position,
                p.out.channels, out, factor);
}

template <typename T, int HEAD>
DEVICE void attend(const forward_parameters &p, forward_memory<HEAD> &memory, int group) {
  const int first_row = group * GROUP_ROWS;
  uint32_t task_number = 0;
  uint32_t streamed = 0;
  int key_position, lower, upper;
  accumulator<KEY_TILE> scores;
  accumulator<HEAD> out;
  fragment<T, KEY_TILE> weights;
  softmax_rows rows;
  float shrink[2];

  const auto begin_task = [&] {
    memory.queries.wait(task_number);
    const task &next = memory.tasks[task_number % TASK_STAGES];
    const int keys = uniform(next.keys);
    key_position = keys - KEY_TILE;
    lower = next.lower + first_row;
    upper = next.upper + first_row;
    return keys != NO_TASK;
  };
  const auto next_tile = [&]() -> const tile<KEY_TILE, HEAD> & {
    memory.stream.wait(streamed);
    return memory.streamed[memory.stream.stage(streamed++)];
  };
  const auto start_scores = [&](const tile<KEY_TILE, HEAD> &key) {
    const auto &query = memory.query[memory.queries.stage(task_number)];
    start_product<T, HEAD>(scores, summed<OVER_COLUMNS>(query, first_row),
                           summed<OVER_COLUMNS>(key));
  };
  /* Gives whether earlier weights shrink. */
  const auto weigh_scores = [&](bool first) {
    if (key_position <= 0)
      memory.queries.release_for_thread(task_number);
    if (key_position + KEY_TILE - 1 > upper || key_position < max(GROUP_ROWS - 1 + lower, 0))
      hide_scores(scores, [&](int row) {
        return columns_before(row + upper + 1 - key_position) &
               ~columns_before(max(row + lower, 0) - key_position);
      });
    const bool follows = first || rows.outgrown_by(scores, p.scale_log2);
    if (follows)
      rows.follow(scores, p.scale_log2, shrink);
    rows.weigh(scores, p.scale_log2);
    return follows;
  };
  const auto store_previous = [&](const softmax_rows &previous) {
    store_result<T>(p, memory.tasks[(task_number - 1) % TASK_STAGES], first_row, out, previous);
  };

  if (!begin_task())
    return;
  start_scores(next_tile());
  finish_products<0>(scores);
  memory.stream.release(0);
  weigh_scores(true);
  weights.round(scores);
  out.clear();
  bool first_weights = true;

  for (;;) {
    const bool new_task = key_position <= 0;
    key_position -= KEY_TILE;
    if (new_task) {
      task_number++;
      if (!begin_task())
        break;
    }
    start_scores(next_tile());
    start_adding_product(out, weights, next_tile(), first_weights);
    first_weights = new_task;
    const softmax_rows previous = rows;
    if (new_task)
      rows = {};
    finish_products<1>(scores);
    memory.stream.release(streamed - 2);
    const bool shrinks = weigh_scores(new_task);
    memory.stream.end_overlapped_work(streamed - 1);
    finish_products<0>(out);
    memory.stream.release(streamed - 1);
    if (new_task) {
      store_previous(previous);
    } else if (shrinks) {
      out.each([&](float &x, int, int r, int) { x *= shrink[r]; });
    }
    weights.round(scores);
  }
  start_adding_product(out, weights, next_tile(), first_weights);
  finish_products<0>(out);
  store_previous(rows);
}

template <typename T, int HEAD>
__global__ void __launch_bounds__(launch_bound(THREADS), 1)
    forward_kernel(const __grid_constant__ forward_parameters p) {
  if constexpr (COMPILING_FOR_HOPPER) {
    auto &memory = shared_memory<forward_memory<HEAD>>();
    if (threadIdx.x == 0) {
      memory.queries.initialize(1, GROUPS * GROUP_THREADS);
      memory.stream.initialize(1, GROUPS * GROUP_WARPS);
      fence_shared_for_async();
    }
    __syncthreads();
    await_earlier_kernels();
    const int group = uniform(threadIdx.x / GROUP_THREADS);
    if (group == 0) {
      shrink_registers<LOADER_REGISTERS>();
      if (threadIdx.x == 0)
        load_tiles(p, memory);
    } else {
      grow_registers<WORKER_REGISTERS>();
      attend<T>(p, memory, group - 1);
    }
  }
}

template <typename T, int HEAD>
bool launch(const attention_args &args) {
  constexpr int shared_bytes = sizeof(forward_memory<HEAD>);
  forward_parameters p;
  if (!prepare_kernel(forward_kernel<T, HEAD>, THREADS, shared_bytes) ||
      !describe_tiles(p.query, args.query, QUERY_TILE) ||
      !describe_tiles(p.key, args.key, KEY_TILE) || !describe_tiles(p.value, args.value, KEY_TILE))
    return false;
  const int64_t *dims = args.query.shape.dims;
  p.out = strided_of(args.out);
  p.lse = (float *)args.lse.data;
  p.table = sequence_table_of(&args);
  p.heads_per_key = (int)(dims[ATTENTION_HEAD] / args.key.shape.dims[ATTENTION_HEAD]);
  p.scale_log2 = (float)(args.scale * M_LOG2E);
  const int64_t keys = min64(p.table.longest_key, p.table.total_keys);
  p.order = schedule_of(dims[ATTENTION_ROW], dims[ATTENTION_HEAD],
                        slots_in_row(p.table, QUERY_SIDE, QUERY_TILE),
                        keys * 2 * HEAD * sizeof(T) / p.heads_per_key, gpu.l2_bytes / 4);
  const unsigned blocks = resident_blocks_for(p.order.tickets, 1, 1);
  enqueue(forward_kernel<T, HEAD>, {blocks, THREADS, shared_bytes}, p);
  cuda_ok(cudaGetLastError(), "attention");
  return true;
}

} // namespace hopper::forward

bool hopper_attention(const attention_args *args) {
  return hopper::serves(*args) && hopper::dispatch_head(*args, [&](auto element, auto head) {
           return hopper::forward::launch<decltype(element), head.value>(*args);
         });
}
