/* The steps of a mixture of experts that lie between its grouped products. A **pair** is a token
 * with one of its k choices, and pair p belongs to token p / k. Sorted by expert, the pairs are the
 * **rows** of the products. Arrays are dense, and every kernel here is deterministic. */
#ifndef KERNELS_EXPERTS_H
#define KERNELS_EXPERTS_H

#include "kernels/grouped.h"

GT_BEGIN_DECLS

/* The rows of the experts that this rank holds come first, and the other pairs follow. */
typedef struct routing {
  int32_t *ends;               /* [held experts] */
  int32_t *pair_of, *token_of; /* [rows] */
  int32_t *row_of;             /* [pairs] */
} routing;

/* `choices` is i32 or i64 [tokens, k]. One outside [0, experts) is a FAULT_EXPERT, and is held by
 * no rank. */
typedef struct route_args {
  routing out;
  const array *choices;
  int64_t experts, first, held;
  bool is_balanced; /* the pairs go to the experts in turn, whatever they chose */
} route_args;

/* Which of the held experts a pair goes to, or `held` if none. */
PORTABLE int32_t route_key(const route_args *args, int64_t pair, int64_t choice, fault *faults) {
  if (args->is_balanced && args->experts > 0)
    choice = pair % args->experts;
  if (choice < 0 || choice >= args->experts)
    fault_report(faults, FAULT_EXPERT, choice, args->experts);
  const uint64_t key = (uint64_t)choice - (uint64_t)args->first;
  return (int32_t)(key < (uint64_t)args->held ? (int64_t)key : args->held);
}

/* The kernels below work on the rows that are in `groups`, which begin with the first given row.
 * They neither read nor write the others. */

/* gated[r] = weights[pair_of[r]] * activation(gate) * up, where before[r] is gate and then up.
 * With `before_gradient`, `gated` comes in as the gradient of activation(gate) * up at a weight of
 * 1, and the two gradients are written too. */
typedef struct gate_args {
  const array *gated, *before; /* [rows, hidden] and [rows, 2 * hidden] */
  const array *weights;        /* [pairs], in the statistics dtype */
  const array *before_gradient, *weights_gradient;
  const int32_t *pair_of; /* from the first given row on */
  row_groups groups;
  map_function activation;
} gate_args;

/* out[t] = the sum of token t's rows, in the order of its choices. The rows after the first buffer
 * of them, with `groups.first_row` above 0, are added to `out`. */
typedef struct combine_args {
  const array *out, *rows; /* [tokens, width] and [rows, width] */
  const int32_t *row_of;
  int64_t chosen;
  row_groups groups;
} combine_args;

#define EACH_EXPERTS_KERNEL(X) X(route) X(gate) X(combine)
EACH_EXPERTS_KERNEL(DECLARE_KERNEL)

GT_END_DECLS
#endif
