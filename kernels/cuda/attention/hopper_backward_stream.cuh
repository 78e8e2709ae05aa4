/* The threads of the Hopper backward kernel that move data: one loads tiles and two add up dquery.
 *
 * The tiles of keys add to a tile of dquery. The first stores its part, which saves clearing the
 * sum. The last reads the sum and writes the gradient, which saves a pass to round it. Those
 * between go in any order, or for determinism in the order of their positions. A tile waits only
 * for tiles with earlier tickets, and a running block holds those, so no wait lasts for ever. */
#ifndef KERNELS_CUDA_ATTENTION_HOPPER_BACKWARD_STREAM_CUH
#define KERNELS_CUDA_ATTENTION_HOPPER_BACKWARD_STREAM_CUH

#include "kernels/cuda/attention/hopper_backward_setup.cuh"

namespace hopper {

constexpr int KEY_GROUPS = KEY_TILE / GROUP_ROWS;
constexpr int STEP_STAGES = 2;
/* A step is still read after its tiles have been released. */
constexpr int STEP_RECORDS = 2 * STEP_STAGES;

/* A tile of dquery in f32, as the warpgroups' accumulators hold it. */
struct dquery_sum {
  float4 chunk[KEY_GROUPS][PANEL_COLUMNS / CHUNK_COLUMNS][GROUP_THREADS];
};
static_assert(sizeof(dquery_sum) == QUERY_TILE_ELEMENTS * sizeof(float));

struct backward_parameters {
  CUtensorMap query, key, value, dout;
  strided dquery, dkey, dvalue;
  sequence_table table;
  schedule order;
  query_tiles tiles;
  dquery_sum *sums;
  int heads_per_key;
  float scale, scale_log2;
  bool in_order; /* for determinism */
};

enum step_flag {
  NO_STEP = 1,
  LAST_FOR_KEYS = 2,
  LAST_FOR_QUERIES = 4,
  FIRST_FOR_KEYS = 8,
};

/* A tile of keys meets a tile of queries. Within them, query i sees key j if
 * i + lower <= j <= i + upper. */
struct step {
  int flags;
  int lower, upper;
  int key_position, query_position;
  int tile_index;
  uint32_t earlier_contributions;
  uint16_t *dquery, *dkey, *dvalue;
};

template <int HEAD>
struct backward_memory {
  static constexpr int QUERIES = QUERY_TILE_ELEMENTS / HEAD;
  static constexpr int KEY_STAGES = HEAD == PANEL_COLUMNS ? 2 : 1;
  tile<KEY_TILE, HEAD> key[KEY_STAGES], value[KEY_STAGES];
  tile<QUERIES, HEAD> query[STEP_STAGES], dout[STEP_STAGES];
  tile<KEY_TILE, QUERIES> dscores;
  dquery_sum sum[STEP_STAGES];
  tile_statistics<QUERIES> statistics[STEP_STAGES];
  step records[STEP_RECORDS];
  pipeline<KEY_STAGES> keys;
  pipeline<STEP_STAGES> steps;
  /* An adder fills a stage by handing it over, with the sum so far if this step is the last. */
  pipeline<STEP_STAGES> sums;
  pipeline<1> exchange; /* of dscores */
};

template <int HEAD>
struct step_loader {
  using memory_type = backward_memory<HEAD>;
  static constexpr int QUERIES = memory_type::QUERIES;
  const backward_parameters &p;
  memory_type &memory;
  uint32_t key_tiles = 0, steps = 0;

  DEVICE void load_keys(token_origin origin, int position) {
    const uint32_t stage = memory.keys.stage(key_tiles);
    barrier &done = memory.keys.acquire(key_tiles++);
    done.arrive_expecting(sizeof memory.key[0] + sizeof memory.value[0]);
    load_tile(memory.key[stage], p.key, origin, position, done);
    load_tile(memory.value[stage], p.value, origin, position, done);
  }

  DEVICE void load_step(const step &record, token_origin origin) {
    const uint32_t stage = memory.steps.stage(steps);
    memory.records[steps % STEP_RECORDS] = record;
    barrier &done = memory.steps.acquire(steps++);
    done.arrive_expecting(2 * sizeof memory.query[0] + sizeof memory.statistics[0]);
    load_tile(memory.query[stage], p.query, origin, record.query_position, done);
    load_tile(memory.dout[stage], p.dout, origin, record.query_position, done);
    copy_in(memory.statistics[stage],
            (const tile_statistics<QUERIES> *)p.tiles.statistics + record.tile_index, done);
  }

  /* Every tile of keys goes from its last queries to its first, and so follows the one before. */
  DEVICE void load_task(ticket task) {
    const slot_owner owner = owner_of(p.table, KEY_SIDE, KEY_TILE, task.row, task.slot);
    const band live = band_of(owner.whole);
    const tiling<KEY_TILE> key_cut = {live.keys};
    const tiling<QUERIES> query_cut = {live.queries};
    if (owner.tile >= key_cut.count())
      return;
    const int position = key_cut.begin(owner.tile);
    const token_origin key_origin = {task.row, task.head, live.first_key};
    const int slot = first_slot(owner.whole.first_query, owner.index, QUERIES);
    const int first = query_cut.index_of(max(max(position, 0) - live.upper, 0));
    const int last = query_cut.index_of(min(position + KEY_TILE - live.lower, live.queries) - 1);

    for (int tile = last; tile >= first; tile--) {
      const int begin = query_cut.begin(tile);
      const int first_key = max(max(begin, 0) + live.lower, 0);
      const int last_key = min(begin + QUERIES + live.upper, live.keys) - 1;
      for (int member = 0; member < p.heads_per_key; member++) {
        const token_origin origin = {task.row, task.head * p.heads_per_key + member,
                                     live.first_query};
        const bool opens = tile == last && member == 0;
        const bool closes = tile == first && member == p.heads_per_key - 1;
        load_step({(opens ? FIRST_FOR_KEYS : 0) | (closes ? LAST_FOR_KEYS : 0) |
                       (key_cut.index_of(last_key) == owner.tile ? LAST_FOR_QUERIES : 0),
                   live.lower + begin - position, live.upper + begin - position, position, begin,
                   p.tiles.index(task.row, origin.head, slot + tile),
                   (uint32_t)(owner.tile - key_cut.index_of(first_key)), p.dquery.at(origin, begin),
                   p.dkey.at(key_origin, position), p.dvalue.at(key_origin, position)},
                  origin);
        /* After the queries, whose buffer is free sooner. */
        if (opens)
          load_keys(key_origin, position);
      }
    }
  }

  DEVICE void run(uint32_t *tickets_drawn) {
    for (ticket task; p.order.draw(tickets_drawn, task);)
      load_task(task);
    /* Each adder watches one stage. */
    for (int i = 0; i < STEP_STAGES; i++) {
      memory.records[steps % STEP_RECORDS].flags = NO_STEP;
      memory.steps.acquire(steps++).arrive();
    }
  }
};

DEVICE void await_contributions(const uint32_t *count, uint32_t wanted) {
  for (uint32_t seen = 0; seen < wanted;)
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
  fence_global_for_async();
}

DEVICE void publish_contribution(uint32_t *count) {
  fence_global_for_async();
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(count) : "memory");
}

/* Waiting, adding and publishing take longer than a step, so each stage has an adder of its own. */
template <int HEAD>
DEVICE void add_dquery(const backward_parameters &p, backward_memory<HEAD> &memory, int stage) {
  for (uint32_t number = stage;; number += STEP_STAGES) {
    barrier &step_read = memory.steps.wait(number);
    const step record = memory.records[number % STEP_RECORDS];
    if (record.flags & NO_STEP)
      return;
    step_read.arrive();
    const uint32_t earlier = record.earlier_contributions;
    uint32_t *count = &p.tiles.contributions[record.tile_index];
    dquery_sum *sum = &p.sums[record.tile_index];
    barrier &handed_over = memory.sums.acquire(number);
    if (!(record.flags & LAST_FOR_QUERIES)) {
      handed_over.arrive();
      await_contributions(count, p.in_order ? earlier : min(earlier, 1U));
      memory.sums.acquire(number + STEP_STAGES);
      copy_out(sum, memory.sum[stage], earlier > 0);
      publish_contribution(count);
    } else if (earlier > 0) {
      await_contributions(count, earlier);
      handed_over.arrive_expecting(sizeof *sum);
      copy_in(memory.sum[stage], sum, handed_over);
    } else {
      handed_over.arrive();
    }
  }
}

} // namespace hopper

#endif
