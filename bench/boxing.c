/* Each collective, as the change of layout that causes it. */
#include "bench/bench.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct change {
  const char *name;
  gt_collective kind;
  gt_sbp from, to;
} change;

static const change CHANGES[] = {{"all_reduce", GT_ALL_REDUCE, GT_P, GT_B},
                                 {"reduce_scatter", GT_REDUCE_SCATTER, GT_P, GT_S(0)},
                                 {"all_gather", GT_ALL_GATHER, GT_S(0), GT_B},
                                 {"all_to_all", GT_ALL_TO_ALL, GT_S(0), GT_S(1)},
                                 {"exchange", GT_EXCHANGE, GT_S(0), GT_S(0)}};

typedef struct boxing {
  gt_tensor source;
  gt_layout target;
} boxing;

static void box(void *context) {
  const boxing *b = context;
  gt_release(gt_to_global(b->source, b->target));
}

/* Moving a split tensor there sends each shard to the next rank, as a pipeline does. */
static gt_placement rotated_ranks(void) {
  int *ranks = calloc((size_t)gt_world_size(), sizeof *ranks);
  for (int i = 0; ranks && i < gt_world_size(); i++)
    ranks[i] = (i + 1) % gt_world_size();
  gt_placement placement = gt_placement_create(bench.device, GT_SHAPE(gt_world_size()), ranks);
  free(ranks);
  return placement;
}

/* The bytes that one rank must send, as a share of the whole tensor's. */
static double share_sent(gt_collective kind, double ranks) {
  double to_others = (ranks - 1) / ranks;
  if (kind == GT_ALL_REDUCE)
    return 2 * to_others;
  if (kind == GT_ALL_TO_ALL)
    return to_others / ranks;
  return kind == GT_EXCHANGE ? 1 / ranks : to_others;
}

static void time_change(const change *c, int64_t side) {
  gt_scope scope = gt_scope_begin();
  gt_placement all = gt_placement_all(bench.device);
  gt_tensor whole = gt_randn(GT_SHAPE(side, side), GT_F32, broadcast());
  boxing b = {gt_to_global(gt_to_global(whole, split_rows()), GT_ON(all, c->from)),
              GT_ON(c->kind == GT_EXCHANGE ? rotated_ranks() : all, c->to)};
  double ms = step_ms(box, &b, 10);

  gt_collective_reset();
  gt_tensor result = gt_to_global(b.source, b.target);
  if (gt_collective_count(c->kind) != 1 || gt_collective_count(GT_ANY_COLLECTIVE) != 1)
    gt_fail("bench: the change of layout for %s was not that one collective", c->name);
  check(c->name, gt_to_global(result, broadcast()), whole, 0);
  int64_t bytes = side * side * (int64_t)sizeof(float);
  report("boxing", "'op': '%s', 'ranks': %d, 'bytes': %" PRId64 ", 'us': %.3f, 'gb_per_s': %.4g",
         c->name, gt_world_size(), bytes, ms * 1e3,
         (double)bytes * share_sent(c->kind, gt_world_size()) / ms / 1e6);
  gt_scope_end(scope);
}

void bench_boxing(void) {
  static const int64_t SIDES[] = {64, 512, 2048, 8192};
  for (int i = 0; i < COUNT_OF(CHANGES); i++)
    for (int size = 0; size < (bench.small ? 1 : COUNT_OF(SIDES)); size++)
      time_change(&CHANGES[i], SIDES[size]);
}
