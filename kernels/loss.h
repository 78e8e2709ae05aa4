/* Cross entropy in two steps, so that the classes may be split: each shard summarises its rows,
 * and the summaries are merged. All three kernels are deterministic, whatever the settings.
 * With class weights w (1 if absent), W their sum, C classes, smoothing e and a row's label y:
 * - loss = (1 - e) w[y] (lse - x[y]) + e / C * sum over c of w[c] (lse - x[c]).
 * - dx[c] = g (mass exp(x[c] - lse) - (1 - e) w[y] (c == y) - e / C * w[c]).
 * - mass = (1 - e) w[y] + e W / C.
 * An ignored row has zero loss, weight, mass and gradient, whatever its logits hold. A logit of
 * -inf is fine when e is 0. Every array is dense, but that the logits and their gradient may have
 * gaps between their rows, which are the same for both. */
#ifndef KERNELS_LOSS_H
#define KERNELS_LOSS_H

#include "runtime/array.h"

/* One shard of the classes. */
typedef struct class_shard {
  const array *logits;  /* [rows, classes here], floats */
  const array *labels;  /* [rows], i32 or i64; a bad one is a FAULT_LABEL, and is ignored */
  const array *weights; /* optional: [classes here], in the statistics dtype */
  int64_t first_class, classes, ignored_label;
  double smoothing;
} class_shard;

/* What a shard says of a row. All but the first are 0 for an ignored row, and add over shards. */
enum {
  SUMMARY_LSE,    /* logsumexp of the classes here, or -inf; unspecified for an ignored row */
  SUMMARY_PICKED, /* (1 - e) w[y] x[y] if y is here, plus e / C * sum of w[c] x[c] if e > 0 */
  SUMMARY_MASS,   /* (1 - e) w[y] if y is here, plus e / C * sum of w[c] */
  SUMMARY_WEIGHT, /* w[y] if y is here */
  SUMMARY_FIELDS,
};

typedef struct cross_entropy_args {
  class_shard shard;
  const array *summary; /* [rows, SUMMARY_FIELDS], in the statistics dtype */
  /* Optional, and only if the shard has all the classes: gets dx for g = 1, in the logits' dtype.
   * It may be the logits themselves. Each row is then read from memory once and written once. */
  const array *gradient;
} cross_entropy_args;

/* loss = mass * lse - picked, or 0 where the mass is 0. All in the statistics dtype. */
typedef struct cross_entropy_merge_args {
  const array *summaries;     /* [rows, shards, SUMMARY_FIELDS] */
  const array *loss, *weight; /* [rows] */
  const array *merged;        /* [rows, 2]: lse, then mass */
} cross_entropy_merge_args;

typedef struct cross_entropy_backward_args {
  class_shard shard;
  const array *merged;
  const array *loss_gradient; /* g: [rows] in the statistics dtype, with any stride */
  const array *gradient;      /* like the logits */
} cross_entropy_backward_args;

#endif
