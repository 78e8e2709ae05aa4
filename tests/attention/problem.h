/* A test case for the attention kernels: its description, its arrays and its expected results. */
#ifndef TESTS_ATTENTION_PROBLEM_H
#define TESTS_ATTENTION_PROBLEM_H

#include "kernels/kernels.h"
#include "tests/support/arrays.h"

enum { MOST_SEQUENCES = 40 };
#define TEST_DROPOUT_KEY ((random_key){.seed = 0x123456789ABCDEFU, .draw = 7})

/* How query, key and value lie in memory. Their gradients lie the same way. */
typedef enum stride_pattern {
  STRIDES_BMHK,
  STRIDES_BHMK,
  STRIDES_MBHK,
  STRIDES_H2K,
  STRIDES_H3K,
  STRIDES_SPACED, /* aligned, with NaNs after each head */
  STRIDES_MISALIGNED,
  STRIDE_PATTERNS,
} stride_pattern;

/* Dimensions of the bias that are broadcast. */
enum { OVER_ROWS = 1, OVER_HEADS = 2, OVER_QUERIES = 4, OVER_KEYS = 8 };

/* Zero is the default: one row, two heads of size 64, and keys and values like the queries. */
typedef struct description {
  gt_dtype dtype;
  stride_pattern strides;
  int64_t rows, queries, keys, heads, key_heads, head_size, value_size;
  /* Row r begins with sequence r of these lists, and wraps round. Without `sequences`, `used_keys`
   * has a length for each row. */
  int64_t sequences, query_lengths[MOST_SEQUENCES], key_slots[MOST_SEQUENCES];
  int64_t used_keys[MOST_SEQUENCES];
  int64_t offset, window;
  double scale, dropout;
  bool has_key_lengths, causal, from_bottom_right;
  bool replayed; /* the dropout key comes from memory, as in a captured graph */
  bool bias, bias_by_sequence;
  bool bias_hides; /* some of it is -inf, and all of it for some queries */
  int broadcast;
  /* What the whole query has outside this shard. */
  int64_t rows_before, heads_before, queries_before, queries_after;
  /* If positive, only one query in this many has a dout, and only its results are compared. */
  int64_t sample_period;
} description;

enum { OUT, LSE, DQUERY, DKEY, DVALUE, DBIAS, RESULTS };

typedef struct results {
  double *of[RESULTS]; /* row-major */
} results;

typedef struct problem {
  description is;
  attention_backward_args args;
  array dbias; /* before it is broadcast */
  results exact, naive;
} problem;

/* Begins a test case. Padding and unused keys hold NaN. */
problem *problem_create(description is);
/* Fills the outputs with NaN, and the bias's gradient with zeros. */
void problem_reset(const problem *p);
const array *problem_result(const problem *p, int which);
/* Compares the results before `end` with the reference. */
void problem_expect(problem *p, const char *backend, int end);

static inline bool is_sampled(const description *is, int64_t query) {
  return !is->sample_period || query % is->sample_period == (is->queries - 1) % is->sample_period;
}

#endif
