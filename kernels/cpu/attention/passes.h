/* The two passes of CPU attention, bound by multiply-adds. Each holds QUERY_TILE queries and walks
 * the keys that they see, KEY_TILE at a time. Scores are kept as [key][query], so a query is one
 * vector lane and the softmax needs no reduction across lanes.
 *
 * It is included once for each type of arithmetic, with `real` and TYPED(name) defined. */
#include "kernels/cpu/attention/tiles.h"

/* One thread's memory. A name that ends in _t has a column for each query. */
typedef struct TYPED(buffers) {
  real query_t[ATTENTION_MOST_CHANNELS * QUERY_TILE]; /* scaled, as is `query` */
  real out_t[ATTENTION_MOST_CHANNELS * QUERY_TILE];
  real key[KEY_TILE * ATTENTION_MOST_CHANNELS], value[KEY_TILE * ATTENTION_MOST_CHANNELS];
  real scores_t[KEY_TILE * QUERY_TILE];
  real shift[QUERY_TILE]; /* the running maximum, or in the backward pass the logsumexp */
  real sum[QUERY_TILE];   /* the running sum, or in the backward pass dout . out */
  dropout_seed seeds[QUERY_TILE];
  real query[QUERY_TILE * ATTENTION_MOST_CHANNELS], dout[QUERY_TILE * ATTENTION_MOST_CHANNELS];
  real dquery_t[ATTENTION_MOST_CHANNELS * QUERY_TILE], dout_t[ATTENTION_MOST_CHANNELS * QUERY_TILE];
  real dscores_t[KEY_TILE * QUERY_TILE];
  real gradients[]; /* a whole sequence's dkey, then its dvalue */
} TYPED(buffers);

#define buffers TYPED(buffers)

static size_t TYPED(buffer_bytes)(const attention_job *job) {
  int64_t gradients = job->backward ? job->longest_key * (job->key_width + job->value_width) : 0;
  return sizeof(buffers) + (size_t)gradients * sizeof(real);
}

/* Fills `to` with the tile's tokens, as rows of `width` or else as columns, padded with zeros. */
static void TYPED(load_queries)(real *to, int64_t width, bool as_columns, const array *from,
                                const attention_task *task, token_range queries, real factor) {
  int64_t count = queries.end - queries.begin;
  if (count < QUERY_TILE || from->shape.dims[ATTENTION_CHANNEL] < width)
    TYPED(clear)(to, width * QUERY_TILE);
  matrix tile = as_columns ? COLUMNS(to, QUERY_TILE) : ROWS(to, width);
  int64_t first = task->sequence.first_query + queries.begin;
  TYPED(load_tokens)(tile, from, task->row, task->head, first, count, factor);
}

static void TYPED(begin_tile)(const attention_task *task, token_range queries, buffers *b) {
  const attention_job *job = task->job;
  real scale = (real)job->args->scale;
  TYPED(load_queries)(b->query_t, job->key_width, true, &job->args->query, task, queries, scale);
  for (int64_t i = 0; job->dropout.threshold && i < QUERY_TILE; i++)
    b->seeds[i] = dropout_seed_of(&job->dropout, task->row, task->head,
                                  task->sequence.first_query + queries.begin + i);
}

/* Loads the keys and values, and leaves the biased and masked scores. */
INLINE void TYPED(score)(const attention_task *task, const attention_tile *tile, buffers *b) {
  const attention_job *job = task->job;
  const attention_args *args = job->args;
  const sequence *s = &task->sequence;
  matrix key = ROWS(b->key, job->key_width);
  matrix value = ROWS(b->value, job->value_width);
  int64_t first = s->first_key + tile->first_key;
  TYPED(load_tokens)(key, &args->key, task->row, task->key_head, first, tile->keys, 1);
  TYPED(load_tokens)(value, &args->value, task->row, task->key_head, first, tile->keys, 1);
  matrix scores = ROWS(b->scores_t + tile->lanes.begin, QUERY_TILE);
  matrix query = ROWS(b->query_t + tile->lanes.begin, QUERY_TILE);
  int64_t lanes = tile->lanes.end - tile->lanes.begin;
  int64_t depth = args->key.shape.dims[ATTENTION_CHANNEL];
  TYPED(multiply)(scores, key, query, tile->keys, lanes, depth, false);

  for (int64_t j = 0; j < tile->keys; j++) {
    real *line = b->scores_t + j * QUERY_TILE;
    token_range seeing = lanes_seeing(task, tile, j, j + 1);
    if (args->bias) {
      const array *bias = args->bias;
      int64_t at = bias_offset(task, bias, tile->queries.begin, tile->first_key + j);
      for (int64_t i = seeing.begin; i < seeing.end; i++)
        line[i] += TYPED(read)(bias->data, bias->dtype, at + i * bias->stride[2]);
    }
    for (int64_t i = tile->lanes.begin; i < seeing.begin; i++)
      line[i] = -INFINITY;
    for (int64_t i = seeing.end; i < tile->lanes.end; i++)
      line[i] = -INFINITY;
  }
}

/* Scales the elements that dropout keeps, and zeroes the others. */
INLINE void TYPED(drop)(const attention_task *task, const attention_tile *tile,
                        const dropout_seed *seeds, real *restrict tile_t) {
  const uint32_t threshold = task->job->dropout.threshold;
  const real gain = (real)task->job->dropout.gain;
  for (int64_t j = 0; threshold && j < tile->keys; j++) {
    uint32_t key = (uint32_t)(task->sequence.first_key + tile->first_key + j);
    for (int64_t i = tile->lanes.begin; i < tile->lanes.end; i++)
      tile_t[j * QUERY_TILE + i] *= seed_keeps_key(threshold, seeds[i], key) ? gain : 0;
  }
}

/* The online softmax, for COLUMN_STEP queries: turns their scores into weights, and rescales what
 * earlier tiles left in `sum` and `out_t`. */
INLINE void TYPED(soften)(buffers *b, int64_t lane, int64_t keys, int64_t channels) {
  real *scores = b->scores_t + lane;
  real shift[COLUMN_STEP];
  real decay[COLUMN_STEP];
  real sum[COLUMN_STEP];
  memcpy(shift, b->shift + lane, sizeof shift);
  for (int64_t j = 0; j < keys; j++) {
#pragma omp simd
    for (int i = 0; i < COLUMN_STEP; i++)
      shift[i] = scores[j * QUERY_TILE + i] > shift[i] ? scores[j * QUERY_TILE + i] : shift[i];
  }
#pragma omp simd
  for (int i = 0; i < COLUMN_STEP; i++) {
    real before = b->shift[lane + i];
    b->shift[lane + i] = shift[i];
    shift[i] = shift[i] == -INFINITY ? 0 : shift[i];
    decay[i] = TYPED(exp)(before - shift[i]);
    sum[i] = b->sum[lane + i] * decay[i];
  }
  for (int64_t j = 0; j < keys; j++) {
#pragma omp simd
    for (int i = 0; i < COLUMN_STEP; i++) {
      scores[j * QUERY_TILE + i] = TYPED(exp)(scores[j * QUERY_TILE + i] - shift[i]);
      sum[i] += scores[j * QUERY_TILE + i];
    }
  }
  memcpy(b->sum + lane, sum, sizeof sum);
  for (int64_t c = 0; c < channels; c++)
#pragma omp simd
    for (int i = 0; i < COLUMN_STEP; i++)
      b->out_t[c * QUERY_TILE + lane + i] *= decay[i];
}

/* sums_t += tokens^T weights_t, where `tokens` is the tile of keys or of values. */
INLINE void TYPED(add_weighted)(real *sums_t, real *tokens, int64_t channels, real *weights_t,
                                const attention_tile *tile) {
  matrix sums = ROWS(sums_t + tile->lanes.begin, QUERY_TILE);
  matrix weights = ROWS(weights_t + tile->lanes.begin, QUERY_TILE);
  matrix left = COLUMNS(tokens, round_up(channels));
  int64_t lanes = tile->lanes.end - tile->lanes.begin;
  TYPED(multiply)(sums, left, weights, channels, lanes, tile->keys, true);
}

VECTORISED static void TYPED(forward_tile)(const attention_task *task, token_range queries,
                                           buffers *b) {
  const attention_args *args = task->job->args;
  const int64_t channels = args->value.shape.dims[ATTENTION_CHANNEL];
  TYPED(begin_tile)(task, queries, b);
  TYPED(clear)(b->out_t, channels * QUERY_TILE);
  TYPED(clear)(b->sum, QUERY_TILE);
  for (int i = 0; i < QUERY_TILE; i++)
    b->shift[i] = -INFINITY;

  for (attention_tile tile = {.queries = queries}; next_tile(task, &tile);) {
    TYPED(score)(task, &tile, b);
    for (int64_t lane = tile.lanes.begin; lane < tile.lanes.end; lane += COLUMN_STEP)
      TYPED(soften)(b, lane, tile.keys, channels);
    TYPED(drop)(task, &tile, b->seeds, b->scores_t);
    TYPED(add_weighted)(b->out_t, b->value, channels, b->scores_t, &tile);
  }

  int64_t count = queries.end - queries.begin;
  real *lse = (real *)args->lse.data + lse_offset(task, queries.begin);
  for (int64_t i = 0; i < count; i++)
    lse[i] = b->shift[i] + TYPED(log)(b->sum[i]);
  for (int64_t i = 0; args->correction && i < count; i++)
    ((real *)args->correction->data)[lse_offset(task, queries.begin) + i] =
        b->sum[i] == 0 ? 1 : TYPED(exp)(lse[i] - b->shift[i]) / b->sum[i];
  for (int64_t c = 0; c < channels; c++)
    for (int i = 0; i < QUERY_TILE; i++)
      b->out_t[c * QUERY_TILE + i] = b->sum[i] == 0 ? 0 : b->out_t[c * QUERY_TILE + i] / b->sum[i];
  matrix out = COLUMNS(b->out_t, QUERY_TILE);
  int64_t first = task->sequence.first_query + queries.begin;
  TYPED(store_tokens)(&args->out, out, task->row, task->head, first, count, 1);
}

INLINE void TYPED(begin_backward_tile)(const attention_task *task, token_range queries,
                                       buffers *b) {
  const attention_job *job = task->job;
  const attention_args *args = job->args;
  const array *dout = &job->backward->dout;
  real scale = (real)args->scale;
  TYPED(begin_tile)(task, queries, b);
  TYPED(load_queries)(b->query, job->key_width, false, &args->query, task, queries, scale);
  TYPED(load_queries)(b->dout, job->value_width, false, dout, task, queries, 1);
  TYPED(load_queries)(b->dout_t, job->value_width, true, dout, task, queries, 1);
  TYPED(load_queries)(b->out_t, job->value_width, true, &args->out, task, queries, 1);
  TYPED(clear)(b->dquery_t, job->key_width * QUERY_TILE);
  TYPED(clear)(b->sum, QUERY_TILE);
  for (int64_t c = 0; c < job->value_width; c++)
    for (int i = 0; i < QUERY_TILE; i++)
      b->sum[i] += b->out_t[c * QUERY_TILE + i] * b->dout_t[c * QUERY_TILE + i];
  TYPED(clear)(b->shift, QUERY_TILE);
  const real *lse = (const real *)args->lse.data + lse_offset(task, queries.begin);
  for (int64_t i = 0; i < queries.end - queries.begin; i++)
    b->shift[i] = lse[i] == -INFINITY ? 0 : lse[i];
}

/* Leaves the probabilities, after dropout, in scores_t and the scores' gradient in dscores_t. */
INLINE void TYPED(differentiate)(const attention_task *task, const attention_tile *tile,
                                 buffers *b) {
  matrix dscores = ROWS(b->dscores_t + tile->lanes.begin, QUERY_TILE);
  matrix value = ROWS(b->value, task->job->value_width);
  matrix dout = ROWS(b->dout_t + tile->lanes.begin, QUERY_TILE);
  int64_t lanes = tile->lanes.end - tile->lanes.begin;
  int64_t depth = task->job->args->value.shape.dims[ATTENTION_CHANNEL];
  TYPED(multiply)(dscores, value, dout, tile->keys, lanes, depth, false);
  TYPED(drop)(task, tile, b->seeds, b->dscores_t);
  for (int64_t j = 0; j < tile->keys; j++) {
    real *score = b->scores_t + j * QUERY_TILE;
    real *dscore = b->dscores_t + j * QUERY_TILE;
#pragma omp simd
    for (int64_t i = tile->lanes.begin; i < tile->lanes.end; i++) {
      score[i] = TYPED(exp)(score[i] - b->shift[i]);
      dscore[i] = score[i] == 0 ? 0 : score[i] * (dscore[i] - b->sum[i]);
    }
  }
  TYPED(drop)(task, tile, b->seeds, b->scores_t);

  const array *dbias = task->job->backward->dbias;
  for (int64_t j = 0; dbias && j < tile->keys; j++) {
    token_range seeing = lanes_seeing(task, tile, j, j + 1);
    int64_t at = bias_offset(task, dbias, tile->queries.begin, tile->first_key + j);
    for (int64_t i = seeing.begin; i < seeing.end; i++)
      ((real *)dbias->data)[at + i * dbias->stride[2]] += b->dscores_t[j * QUERY_TILE + i];
  }
}

/* Adds weights_t tokens to the tile's rows of `sums`, where `tokens` is the query or dout. */
INLINE void TYPED(add_to_keys)(real *sums, real *weights_t, real *tokens, int64_t width,
                               const attention_tile *tile) {
  matrix to = ROWS(sums + tile->first_key * width, width);
  matrix weights = ROWS(weights_t + tile->seeing.begin, QUERY_TILE);
  matrix right = ROWS(tokens + tile->seeing.begin * width, width);
  int64_t depth = tile->seeing.end - tile->seeing.begin;
  TYPED(multiply)(to, weights, right, tile->keys, width, depth, true);
}

VECTORISED static void TYPED(backward_tile)(const attention_task *task, token_range queries,
                                            buffers *b, real *dkey, real *dvalue) {
  const attention_job *job = task->job;
  const int64_t channels = job->args->key.shape.dims[ATTENTION_CHANNEL];
  TYPED(begin_backward_tile)(task, queries, b);
  for (attention_tile tile = {.queries = queries}; next_tile(task, &tile);) {
    TYPED(score)(task, &tile, b);
    TYPED(differentiate)(task, &tile, b);
    TYPED(add_weighted)(b->dquery_t, b->key, channels, b->dscores_t, &tile);
    TYPED(add_to_keys)(dkey, b->dscores_t, b->query, job->key_width, &tile);
    TYPED(add_to_keys)(dvalue, b->scores_t, b->dout, job->value_width, &tile);
  }
  matrix dquery = COLUMNS(b->dquery_t, QUERY_TILE);
  int64_t first = task->sequence.first_query + queries.begin;
  int64_t count = queries.end - queries.begin;
  real scale = (real)job->args->scale;
  TYPED(store_tokens)(&job->backward->dquery, dquery, task->row, task->head, first, count, scale);
}

/* Stores the sums for the keys in use, and zeros for the other slots. */
static void TYPED(store_keys)(const array *to, real *sums, int64_t width,
                              const attention_task *task) {
  const sequence *s = &task->sequence;
  real zeros[ATTENTION_MOST_CHANNELS] = {0};
  int64_t unused = s->key_slots - s->keys;
  int64_t head = task->key_head;
  TYPED(store_tokens)(to, ROWS(sums, width), task->row, head, s->first_key, s->keys, 1);
  TYPED(store_tokens)(to, ROWS(zeros, 0), task->row, head, s->first_key + s->keys, unused, 1);
}

/* Every gradient of one key head, and of the query heads that use it, in one sequence. */
static void TYPED(backward_key_head)(attention_task task, buffers *b) {
  const attention_job *job = task.job;
  const sequence *s = &task.sequence;
  real *dkey = b->gradients;
  real *dvalue = dkey + s->keys * job->key_width;
  TYPED(clear)(b->gradients, s->keys * (job->key_width + job->value_width));
  int64_t group = group_size(job->args);
  for (task.head = task.key_head * group; task.head < (task.key_head + 1) * group; task.head++) {
    for (int64_t first = 0; first < s->queries; first += QUERY_TILE) {
      token_range queries = {first, min64(first + QUERY_TILE, s->queries)};
      TYPED(backward_tile)(&task, queries, b, dkey, dvalue);
    }
  }
  TYPED(store_keys)(&job->backward->dkey, dkey, job->key_width, &task);
  TYPED(store_keys)(&job->backward->dvalue, dvalue, job->value_width, &task);
}

#undef buffers
#undef matrix
#undef ROWS
#undef COLUMNS
