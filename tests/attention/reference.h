/* Attention and its gradients straight from the definition, on the host and in f64. The tests of
 * the kernels and of gt_attention both compare with it, and it shares no code with either. */
#ifndef TESTS_ATTENTION_REFERENCE_H
#define TESTS_ATTENTION_REFERENCE_H

#include "gestalt/types.h"

/* Values of [rows, tokens, heads, size], in which the last stride is 1. `result` is laid out in the
 * same way, and begins as zeros. */
typedef struct reference_operand {
  const double *values;
  double *result;
  int64_t row_stride, token_stride, head_stride;
} reference_operand;

/* The fields mean what they do in kernels/attention.h. Every pointer below `out` is optional. */
typedef struct reference_call {
  int64_t rows, queries, keys, heads, key_heads, head_size, value_size;
  int64_t queries_before, queries_after; /* what the whole query has outside this shard */

  reference_operand query, key, value; /* their results are their gradients */
  reference_operand out;               /* its values are its gradient */
  double *lse;                         /* [rows, heads, queries] */

  int64_t sequences;                       /* in a row, or 0 if there are no starts */
  const double *query_starts, *key_starts; /* [rows, sequences + 1] */
  const double *key_lengths;               /* [rows, sequences], or [rows] */

  bool causal, from_bottom_right;
  int64_t offset, window;
  double scale;

  const double *bias; /* dense, with the shape that it has before it is broadcast */
  double *dbias;
  gt_shape bias_shape;
  bool bias_by_sequence;

  /* With dropout, `fill_kept` says for each key of the row whether this query keeps it. */
  double dropout;
  void (*fill_kept)(const void *context, int64_t row, int64_t head, int64_t query, bool *kept);
  const void *context;

  const bool *skipped; /* [queries]: those that get NaN results, and add to no gradient */
} reference_call;

/* Each intermediate result is rounded to `rounding`, which is GT_F64 or a dtype of 16 bits. */
void reference_attention(const reference_call *is, gt_dtype rounding);

#endif
