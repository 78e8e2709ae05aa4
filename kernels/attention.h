/* Attention, in memory linear in the sequence length, for every float dtype.
 *
 * Query, key, value, output and their gradients are [rows, tokens, heads, head size] views of one
 * dtype. The last stride is 1 and the others are arbitrary, which covers every layout: fused ones
 * interleave, so a kernel writes only the elements that its view names. Head sizes are 1 to 256.
 * Query head h uses key head h / (query heads / key heads).
 *
 * A row holds one sequence, or several that its starts delimit. A packed batch is a single row.
 * The queries may be a shard of each row's tokens. The keys are always whole. */
#ifndef KERNELS_ATTENTION_H
#define KERNELS_ATTENTION_H

#include "kernels/philox.h"
#include "runtime/array.h"

/* For query i of Nq and key j of Nk in one sequence, the diagonal is d = i + diagonal_offset, plus
 * Nk - Nq from the bottom right. Nk is the key length, where one is given. */
typedef enum attention_alignment { ALIGN_TOP_LEFT, ALIGN_BOTTOM_RIGHT } attention_alignment;

typedef enum attention_backend {
  ATTENTION_AUTO,  /* cuDNN where it is both right and faster */
  ATTENTION_OWN,   /* never cuDNN */
  ATTENTION_CUDNN, /* cuDNN, or an error that says why it cannot serve; the CPU ignores this */
} attention_backend;

typedef struct attention_args {
  array query, key, value, out;
  /* Dense [rows, query heads, query tokens here], in the statistics dtype: the natural logsumexp
   * of the scaled, biased scores. A query that sees no key has -inf here and zeros in `out`. */
  array lse;
  /* Optional, only with a bias and in the forward pass. It is like `lse`, and gets what each weight
   * exp(score - lse) must be multiplied by to be the forward pass's. That is 1 but for rounding,
   * which is large where every key has a bias such as -1e9: `lse` then loses the sum altogether. */
  const array *correction;

  /* Optional, together: dense i32 [rows, sequences + 1], running totals from 0 over the whole row.
   * Tokens after the last total are padding: they get zeros, and what they hold has no effect.
   * Bad starts or lengths are a fault, and cause no access out of bounds. */
  const array *query_starts, *key_starts;
  int64_t longest_query, longest_key; /* bounds on one sequence; the row's tokens if no starts */
  /* Optional: dense i32 [rows, sequences]. Only the first keys of each sequence are used. The rest
   * get zero gradients, and what they hold (NaN too) has no effect. */
  const array *key_lengths;

  /* Optional, of the query's dtype, with any strides (0 where it is broadcast), added to the scaled
   * scores. It is [rows, query heads, query tokens here, key tokens], or if `bias_by_sequence`
   * [sequences, query heads, longest_query, longest_key] by position within the sequence. */
  const array *bias;
  bool bias_by_sequence;

  bool causal; /* needs j <= d */
  attention_alignment alignment;
  int64_t diagonal_offset;
  int64_t window; /* if positive, needs j > d - window */
  double scale;

  /* Whether a probability is dropped depends only on the key and on its row, query head, query
   * token and key token in the whole tensors, and is the same on both devices. */
  double dropout; /* in [0, 1) */
  random_key dropout_key;

  /* Where this shard's query lies in the whole one, and the whole one's sizes. */
  int64_t first_row, first_head, first_query;
  int64_t total_heads, total_queries;

  attention_backend backend;
} attention_args;

/* Every element of dquery, dkey and dvalue is written, with zeros where nothing flows. */
typedef struct attention_backward_args {
  attention_args forward; /* with `out` and `lse` as the forward pass left them */
  array dout, dquery, dkey, dvalue;
  /* Optional: in the statistics dtype and zeroed by the caller, with the shape of `bias` and stride
   * 0 along the dimensions that the bias is broadcast over. The kernel adds to it. */
  const array *dbias;
} attention_backward_args;

#endif
