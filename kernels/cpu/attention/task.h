/* The pieces that CPU attention divides a call into, and where their elements lie. */
#ifndef KERNELS_CPU_ATTENTION_TASK_H
#define KERNELS_CPU_ATTENTION_TASK_H

#include "kernels/attention_dropout.h"
#include "kernels/attention_sequences.h"

enum {
  QUERY_TILE = 64,
  KEY_TILE = 48,
  COLUMN_STEP = 16, /* every buffer's rows are a multiple of this long */
};

typedef struct attention_job {
  const attention_args *args;
  const attention_backward_args *backward; /* NULL in the forward pass */
  sequence_table table;
  dropout_rule dropout;
  int64_t key_width, value_width; /* the head sizes, rounded up to COLUMN_STEP */
  int64_t longest_key;
} attention_job;

/* One head of one sequence. */
typedef struct attention_task {
  const attention_job *job;
  int64_t row, index, head, key_head;
  sequence sequence;
} attention_task;

/* Some queries of a task against some of its keys. A lane is a query's place in the tile. */
typedef struct attention_tile {
  token_range queries;
  int64_t first_key, keys;
  token_range seeing; /* the lanes that see any of the keys */
  token_range lanes;  /* the same, widened to multiples of COLUMN_STEP */
} attention_tile;

static inline int64_t round_up(int64_t count) {
  return ceil_div(count, COLUMN_STEP) * COLUMN_STEP;
}

static inline int64_t group_size(const attention_args *args) {
  return args->query.shape.dims[ATTENTION_HEAD] / args->key.shape.dims[ATTENTION_HEAD];
}

static inline int64_t lse_offset(const attention_task *task, int64_t query) {
  const int64_t *dims = task->job->args->query.shape.dims;
  return (task->row * dims[ATTENTION_HEAD] + task->head) * dims[ATTENTION_TOKEN] +
         task->sequence.first_query + query;
}

static inline int64_t bias_offset(const attention_task *task, const array *bias, int64_t query,
                                  int64_t key) {
  return sequence_bias_offset(&task->sequence, bias->stride, task->job->args->bias_by_sequence,
                              task->row, task->index, task->head) +
         query * bias->stride[2] + key * bias->stride[3];
}

static inline int64_t token_offset(const array *a, int64_t row, int64_t token, int64_t head) {
  return row * a->stride[ATTENTION_ROW] + token * a->stride[ATTENTION_TOKEN] +
         head * a->stride[ATTENTION_HEAD];
}

/* The lanes that see any of the tile's keys [begin, end). */
static inline token_range lanes_seeing(const attention_task *task, const attention_tile *tile,
                                       int64_t begin, int64_t end) {
  token_range all = queries_seeing(&task->sequence, tile->first_key + begin, tile->first_key + end);
  int64_t count = tile->queries.end - tile->queries.begin;
  return (token_range){clamp64(all.begin - tile->queries.begin, 0, count),
                       clamp64(all.end - tile->queries.begin, 0, count)};
}

/* Moves a tile, which at first names only its queries, on to the next keys that they see. */
static inline bool next_tile(const attention_task *task, attention_tile *tile) {
  token_range seen = keys_seen_by(&task->sequence, tile->queries.begin, tile->queries.end);
  tile->first_key = max64(tile->first_key + tile->keys, seen.begin);
  tile->keys = min64(KEY_TILE, seen.end - tile->first_key);
  tile->seeing = lanes_seeing(task, tile, 0, tile->keys);
  tile->lanes.begin = tile->seeing.begin / COLUMN_STEP * COLUMN_STEP;
  tile->lanes.end = round_up(tile->seeing.end);
  return tile->keys > 0;
}

#endif
