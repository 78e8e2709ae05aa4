/* An attention call as a kernel takes it, and the division of its sequences into tiles. */
#ifndef KERNELS_CUDA_ATTENTION_CALL_CUH
#define KERNELS_CUDA_ATTENTION_CALL_CUH

#include "kernels/attention_dropout.h"
#include "kernels/attention_sequences.h"
#include "kernels/cuda/attention/backends.h"
#include "kernels/cuda/common/common.cuh"

/* [rows, tokens, heads, channels], with strides in bytes. */
struct token_view {
  char *data;
  int64_t row_stride, token_stride, head_stride;
  int channels;

  DEVICE char *at(int64_t row, int64_t token, int64_t head) const {
    return data + row * row_stride + token * token_stride + head * head_stride;
  }
};

/* The bias or its gradient, with strides in elements. `data` is NULL if there is none. */
struct bias_view {
  void *data;
  int64_t stride[4];
  bool by_sequence;
};

struct query_place {
  int64_t row, head, token;
};

struct attention_call {
  token_view query, key, value, out, dout, dquery, dkey, dvalue;
  void *lse, *correction;
  bias_view bias, dbias;
  sequence_table table;
  dropout_rule dropout;
  int64_t rows, heads, group; /* `group` query heads share a key head */
  double scale;
  gt_dtype dtype;

  /* Where a query lies in `lse`, and in workspaces of its shape. */
  DEVICE int64_t query_number(int64_t row, int64_t head, int64_t token) const {
    return (row * heads + head) * table.queries + token;
  }
  DEVICE query_place query_at(int64_t number) const {
    const int64_t pair = number / table.queries;
    return {pair / heads, pair % heads, number % table.queries};
  }
  __host__ __device__ int64_t query_count() const {
    return rows * heads * table.queries;
  }
};

attention_call attention_call_of(const attention_args *args);
attention_call attention_call_of(const attention_backward_args *args);

enum tiled_side { TILED_QUERIES, TILED_KEYS };

/* Each row has `slots` places for tiles. A sequence's first slot is its start divided by the tile
 * size, plus its index. That leaves room for every sequence with at most one empty slot each, and
 * lets a block find its tile from the starts alone, which only the device knows.
 *
 * Blocks take a band of heads at a time, few enough for their tokens to stay in L2, and within a
 * band one slot at a time. So the long tiles of a causal mask can all start before the short. */
struct tile_schedule {
  int64_t first_row, rows, first_head, heads;
  int64_t slots;
  int64_t lanes; /* blocks for each head: one a slot, or fewer that take turns at the slots */
  int64_t band;

  __host__ __device__ int64_t blocks() const {
    return rows * heads * lanes;
  }
};

tile_schedule tile_schedule_of(const attention_call &call, tiled_side side, int tile_size);

struct block_place {
  int64_t row, head, lane;
};

DEVICE block_place place_of_block(const tile_schedule &schedule, int64_t block) {
  const int64_t first = block / (schedule.band * schedule.lanes) * schedule.band;
  const int64_t band = min(schedule.band, schedule.rows * schedule.heads - first);
  const int64_t within = block - first * schedule.lanes;
  const int64_t pair = first + within % band;
  return {schedule.first_row + pair / schedule.heads, schedule.first_head + pair % schedule.heads,
          within / band};
}

/* Tokens [first, first + tile size) of a sequence, which may be past its end. */
struct sequence_tile {
  sequence of;
  int64_t index, first;
};

/* Bad starts give a wrong tile, but one that sequence_at has checked. */
template <tiled_side SIDE, int TILE_SIZE>
DEVICE sequence_tile tile_in_slot(const sequence_table &table, int64_t row, int64_t slot) {
  int64_t index = 0;
  int64_t first_slot = 0;
  if (table.query_starts) {
    const int32_t *starts = SIDE == TILED_KEYS ? table.key_starts : table.query_starts;
    for (int64_t last = table.sequences; index < last;) {
      const int64_t middle = (index + last + 1) / 2;
      int64_t start = starts[row * (table.sequences + 1) + middle];
      if (SIDE == TILED_QUERIES)
        start = clamp64(start - table.first_query, 0, table.queries);
      const int64_t its_slot = start / TILE_SIZE + middle;
      if (its_slot > slot) {
        last = middle - 1;
      } else {
        index = middle;
        first_slot = its_slot;
      }
    }
  }
  return {sequence_at(&table, row, index, nullptr), index, (slot - first_slot) * TILE_SIZE};
}

/* In elements, to the first query and key of the tile's sequence. */
DEVICE int64_t bias_origin(const bias_view &bias, const sequence_tile &tile, int64_t row,
                           int64_t head) {
  return sequence_bias_offset(&tile.of, bias.stride, bias.by_sequence, row, tile.index, head);
}

DEVICE dropout_seed query_seed(const attention_call &call, int64_t row, int64_t head,
                               int64_t token) {
  dropout_rule rule = call.dropout;
  rule.key = random_key_resolve(rule.key);
  return dropout_seed_of(&rule, row, head, token);
}

#endif
