/* Which attention probabilities are dropped. Philox gives each query of each head a 64-bit seed,
 * and a short hash of that seed and the key's token gives each decision. So a decision costs a few
 * instructions wherever tiles begin and whichever way a kernel walks them. */
#ifndef KERNELS_ATTENTION_DROPOUT_H
#define KERNELS_ATTENTION_DROPOUT_H

#include "kernels/attention.h"

typedef struct dropout_rule {
  random_key key;     /* a kernel resolves it before use */
  uint32_t threshold; /* a hash below this drops; 0 if there is no dropout */
  double gain;        /* what the kept probabilities are multiplied by */
  int64_t first_row, first_head, first_query;
  int64_t total_heads, total_queries;
} dropout_rule;

typedef struct dropout_seed {
  uint32_t low, high;
} dropout_seed;

static inline dropout_rule dropout_rule_of(const attention_args *args) {
  dropout_rule rule = {args->dropout_key,       (uint32_t)(args->dropout * 0x1p32),
                       1 / (1 - args->dropout), args->first_row,
                       args->first_head,        args->first_query,
                       args->total_heads,       args->total_queries};
  return rule;
}

/* `row`, `head` and `query` count within the shard. */
PORTABLE dropout_seed dropout_seed_of(const dropout_rule *rule, int64_t row, int64_t head,
                                      int64_t query) {
  int64_t matrix = (rule->first_row + row) * rule->total_heads + rule->first_head + head;
  int64_t counter = matrix * rule->total_queries + rule->first_query + query;
  random_bits bits = philox(rule->key, (uint64_t)counter);
  dropout_seed seed = {bits.word[0], bits.word[1]};
  return seed;
}

/* `key` counts within the row. The multipliers are those of MurmurHash3's finaliser. */
PORTABLE bool seed_keeps_key(uint32_t threshold, dropout_seed seed, uint32_t key) {
  uint32_t hash = key * 0x9E3779B9U + seed.low;
  hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
  hash = (hash ^ hash >> 13 ^ seed.high) * 0xC2B2AE35U;
  return hash >= threshold;
}

#endif
