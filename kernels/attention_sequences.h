/* Where each sequence of an attention call lies, and which of its keys each query sees. Every back
 * end takes its bounds from here, so that they agree and none trusts the caller's starts. */
#ifndef KERNELS_ATTENTION_SEQUENCES_H
#define KERNELS_ATTENTION_SEQUENCES_H

#include "kernels/attention.h"

/* The dimensions of query, key, value and output. */
enum { ATTENTION_ROW, ATTENTION_TOKEN, ATTENTION_HEAD, ATTENTION_CHANNEL };
enum { ATTENTION_MOST_CHANNELS = 256 };

/* The part of attention_args that bounds and masks depend on. A GPU kernel takes it by value. */
typedef struct sequence_table {
  const int32_t *query_starts, *key_starts, *key_lengths; /* each may be NULL */
  int64_t sequences;                                      /* in each row */
  int64_t longest_query, longest_key;
  int64_t total_queries, total_keys;
  int64_t first_query, queries; /* the shard */
  int64_t diagonal_offset, window;
  bool causal, from_bottom_right;
} sequence_table;

/* The part of a sequence that this shard holds. Its query i sees its key j < keys if
 * i + lower <= j <= i + upper. Both bounds lie in [-queries, keys]. */
typedef struct sequence {
  int64_t first_query, queries; /* among the shard's tokens */
  int64_t query_position;       /* of the first of them, within the whole sequence */
  int64_t first_key, keys;
  int64_t key_slots; /* the keys, and the unused ones that follow */
  int64_t lower, upper;
} sequence;

/* Empty if end <= begin. */
typedef struct token_range {
  int64_t begin, end;
} token_range;

PORTABLE int64_t clamp64(int64_t value, int64_t low, int64_t high) {
  if (value < low)
    return low;
  return value > high ? high : value;
}

static inline sequence_table sequence_table_of(const attention_args *args) {
  const int64_t farthest = INT64_MAX / 4; /* sums of positions must not overflow */
  sequence_table table = {NULL};
  table.sequences = 1;
  table.total_queries = table.longest_query = args->total_queries;
  table.total_keys = table.longest_key = args->key.shape.dims[ATTENTION_TOKEN];
  if (args->query_starts) {
    table.query_starts = (const int32_t *)args->query_starts->data;
    table.key_starts = (const int32_t *)args->key_starts->data;
    table.sequences = args->query_starts->shape.dims[1] - 1;
    table.longest_query = args->longest_query;
    table.longest_key = args->longest_key;
  }
  if (args->key_lengths)
    table.key_lengths = (const int32_t *)args->key_lengths->data;
  table.first_query = args->first_query;
  table.queries = args->query.shape.dims[ATTENTION_TOKEN];
  table.diagonal_offset = clamp64(args->diagonal_offset, -farthest, farthest);
  table.window = clamp64(args->window, 0, farthest);
  table.causal = args->causal;
  table.from_bottom_right = args->alignment == ALIGN_BOTTOM_RIGHT;
  return table;
}

/* The padding that may follow a row's sequences counts as one more, with no key in use. Together
 * they cover every token of the row. */
PORTABLE int64_t sequences_with_padding(const sequence_table *table) {
  return table->sequences + (table->query_starts != NULL);
}

/* Reports the fault if there is a record. Always gives false. */
PORTABLE bool sequence_refuse(fault *record, fault_kind kind, int64_t value, int64_t limit) {
  if (record)
    fault_report(record, kind, value, limit);
  return false;
}

/* The tokens of one sequence, of `total` in its row. Gives false if the starts are bad. */
PORTABLE bool sequence_tokens(const sequence_table *table, const int32_t *starts, int64_t row,
                              int64_t index, int64_t total, int64_t longest, fault *record,
                              token_range *tokens) {
  tokens->begin = 0;
  tokens->end = total;
  if (!starts)
    return true;
  const int32_t *start = starts + row * (table->sequences + 1) + index;
  bool padding = index == table->sequences;
  tokens->begin = start[0];
  tokens->end = padding ? total : start[1];
  if (index == 0 && tokens->begin != 0)
    return sequence_refuse(record, FAULT_START_NOT_ZERO, tokens->begin, 0);
  if (tokens->begin < 0 || tokens->begin > total)
    return false; /* an earlier sequence has the fault */
  if (tokens->end < tokens->begin)
    return sequence_refuse(record, FAULT_START_DECREASES, tokens->end, tokens->begin);
  if (tokens->end > total)
    return sequence_refuse(record, FAULT_START_OVERRUNS, tokens->end, total);
  if (!padding && tokens->end - tokens->begin > longest)
    return sequence_refuse(record, FAULT_SEQUENCE_LONG, tokens->end - tokens->begin, longest);
  return true;
}

/* A sequence with bad starts or a bad length is empty, and is reported to `record` unless that is
 * NULL. `index` is below sequences_with_padding. */
PORTABLE sequence sequence_at(const sequence_table *table, int64_t row, int64_t index,
                              fault *record) {
  sequence found = {0};
  token_range queries;
  token_range keys;
  if (!sequence_tokens(table, table->query_starts, row, index, table->total_queries,
                       table->longest_query, record, &queries) ||
      !sequence_tokens(table, table->key_starts, row, index, table->total_keys, table->longest_key,
                       record, &keys))
    return found;
  int64_t slots = keys.end - keys.begin;
  int64_t used = index < table->sequences ? slots : 0;
  if (table->key_lengths && index < table->sequences)
    used = table->key_lengths[row * table->sequences + index];
  if (used < 0 || used > slots) {
    sequence_refuse(record, FAULT_KEY_LENGTH, used, slots);
    return found;
  }
  found.first_key = keys.begin;
  found.keys = used;
  found.key_slots = slots;
  found.first_query = clamp64(queries.begin - table->first_query, 0, table->queries);
  found.queries = clamp64(queries.end - table->first_query, 0, table->queries) - found.first_query;
  found.query_position = table->first_query + found.first_query - queries.begin;

  int64_t diagonal = found.query_position + table->diagonal_offset;
  if (table->from_bottom_right)
    diagonal += used - (queries.end - queries.begin);
  found.upper = table->causal ? clamp64(diagonal, -found.queries, used) : used;
  found.lower = -found.queries;
  if (table->window)
    found.lower = clamp64(diagonal - table->window + 1, -found.queries, used);
  return found;
}

/* The keys that any of queries [begin, end) sees. Kernels read no others. */
PORTABLE token_range keys_seen_by(const sequence *s, int64_t begin, int64_t end) {
  token_range keys = {clamp64(begin + s->lower, 0, s->keys), clamp64(end + s->upper, 0, s->keys)};
  if (end <= begin)
    keys.end = keys.begin;
  return keys;
}

/* The queries that see any of keys [begin, end), which are in use. */
PORTABLE token_range queries_seeing(const sequence *s, int64_t begin, int64_t end) {
  token_range queries = {clamp64(begin - s->upper, 0, s->queries),
                         clamp64(end - s->lower, 0, s->queries)};
  if (end <= begin)
    queries.end = queries.begin;
  return queries;
}

/* The offset, in the bias or its gradient, of the sequence's first query here and its first key. */
PORTABLE int64_t sequence_bias_offset(const sequence *s, const int64_t stride[4], bool by_sequence,
                                      int64_t row, int64_t index, int64_t head) {
  if (by_sequence)
    return index * stride[0] + head * stride[1] + s->query_position * stride[2];
  return row * stride[0] + head * stride[1] + s->first_query * stride[2] + s->first_key * stride[3];
}

#endif
