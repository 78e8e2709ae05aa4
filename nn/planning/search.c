/* Every candidate gets bounds on its time and memory from below, which cost little. The candidates
 * are then estimated in the order of their bounds, until no other can be among the best. */
#include "nn/planning/search.h"

#include "engine/dry_run.h"
#include "gestalt/job.h"
#include "nn/planning/estimate.h"
#include "runtime/list.h"
#include "runtime/shape.h"

#include <math.h>

/* A rank gets no fewer of a row's tokens, and no more of a micro-batch's, unless a pin says so. */
enum { LEAST_TOKENS = 1024, MOST_TOKENS = 1 << 17 };
enum { ZERO_LEVELS = 4, RECOMPUTATIONS = GT_RECOMPUTE_BLOCKS + 1 };

/* One layer on one micro-batch, with no data parallelism. */
typedef struct layer_cost {
  int tp, cp, ep;
  int64_t rows;
  gt_recomputation recompute;
  double seconds, kept_bytes;
} layer_cost;

typedef struct search {
  const training_job *job;
  size_t usable_bytes;
  double seconds_per_byte; /* for ZeRO, on the mesh whose candidates are being listed */
  LIST(layer_cost) costs;
  LIST(gt_parallelism) candidates; /* with their bounds */
  gt_parallelism *best;
  int found, most;
} search;

static layer_cost cost_of_layer(search *s, const gt_parallelism *layout) {
  const int layers = 2;
  layer_cost cost = {layout->tp, layout->cp, layout->ep,
                     ceil_div(micro_batch_rows(s->job, layout), layout->dp), layout->recompute};
  for (const layer_cost *c = s->costs.items; c < s->costs.items + s->costs.count; c++)
    if (c->tp == cost.tp && c->cp == cost.cp && c->ep == cost.ep && c->rows == cost.rows &&
        c->recompute == cost.recompute)
      return *c;
  training_job small = *s->job;
  small.options.batch = cost.rows * cost.ep;
  const gt_parallelism alone = {.dp = cost.ep,
                                .tp = cost.tp,
                                .cp = cost.cp,
                                .pp = 1,
                                .ep = cost.ep,
                                .micro_batches = 1,
                                .recompute = cost.recompute};
  const figures found = probe_passes(&small, &alone, layers);
  cost.seconds = (found.of[FORWARD_SECONDS] + found.of[BACKWARD_SECONDS]) / layers;
  const double result_bytes = (double)cost.rows * (double)small.options.context *
                              (double)small.model.width * sizeof(float) / (cost.tp * cost.cp);
  cost.kept_bytes = (found.of[KEPT_BYTES] - result_bytes) / layers;
  return LIST_PUSH(s->costs, cost);
}

/* For each weight: itself, its cast, its gradient and AdamW's two moments. */
static double state_bytes(const training_job *job, const gt_parallelism *layout, double sharers) {
  const double cast = job->options.fp8 ? 1 : job->options.autocast == GT_F32 ? 0 : 2;
  const double gradient = job->model.is_frozen ? 0 : 4;
  const double whole[ZERO_LEVELS] = {4 + cast + 3 * gradient, 4 + cast + gradient, 4 + cast,
                                     cast * layout->keep_gathered +
                                         gradient * layout->keep_gradients};
  return whole[layout->zero] + (whole[0] - whole[layout->zero]) / sharers;
}

/* What ZeRO sends of each weight, in every micro-batch. */
static double sent_bytes(const training_job *job, const gt_parallelism *layout) {
  const double gathers = layout->zero == 3 && !layout->keep_gathered ? 2 : 0;
  return (layout->zero >= 2 && !layout->keep_gradients && !job->model.is_frozen ? 4 : 0) +
         gathers * (job->options.fp8 ? 1 : 2);
}

static void add_candidate(search *s, gt_parallelism layout) {
  const gt_transformer *m = &s->job->model;
  const int pinned = s->job->options.virtual_stages;
  const double layers = (double)m->layers / layout.pp;
  const double sharers = layout.dp * layout.cp;
  const double scale = (double)m->width / layout.tp;
  const double units = (m->is_classic && !m->experts ? 2 : 3) * (double)m->hidden * scale;
  const double dense =
      2 * (double)((m->heads + m->key_heads) * m->head_size) * scale + (m->experts ? 0 : units);
  const layer_cost cost = cost_of_layer(s, &layout);

  const double turns = pinned ? pinned : fmin(layers, MOST_VIRTUAL_STAGES);
  const double passes = fmax(layout.micro_batches + (layout.pp - 1) / turns, layout.pp);
  const double traffic = dense * sent_bytes(s->job, &layout) * s->seconds_per_byte;
  layout.step.seconds = fmax(cost.seconds, traffic) * layers * passes;

  const double in_layer =
      dense * state_bytes(s->job, &layout, sharers) +
      units * (double)m->experts / layout.ep * state_bytes(s->job, &layout, sharers / layout.ep) +
      cost.kept_bytes * fmin(layout.pp, layout.micro_batches);
  layout.peak_bytes =
      (size_t)(in_layer * floor(layers) +
               (double)m->vocabulary * scale * state_bytes(s->job, &layout, sharers));
  layout.usable_bytes = s->usable_bytes;
  LIST_PUSH(s->candidates, layout);
}

static bool allows(int mask, int choice) {
  return !mask || mask >> choice & 1;
}

static void add_memory_savings(search *s, gt_parallelism layout) {
  const gt_planning_options *o = &s->job->options;
  for (layout.zero = 0; layout.zero < ZERO_LEVELS; layout.zero++) {
    if (!allows(o->zero_levels, layout.zero))
      continue;
    const bool can_keep = layout.zero == 3 && layout.micro_batches > 1;
    for (int way = 0; way < RECOMPUTATIONS * (can_keep ? 3 : 1); way++) {
      layout.recompute = (gt_recomputation)(way % RECOMPUTATIONS);
      layout.keep_gathered = way >= RECOMPUTATIONS;
      layout.keep_gradients = way >= 2 * RECOMPUTATIONS;
      if (allows(o->recomputations, (int)layout.recompute))
        add_candidate(s, layout);
    }
    if (layout.dp * layout.cp == 1) /* the other levels have no ranks to shard over */
      return;
  }
}

/* A rank's micro-batch has 1, 2, 3, 4, 6, 8, 12 rows and so on. */
static void add_micro_batches(search *s, gt_parallelism layout) {
  const gt_planning_options *o = &s->job->options;
  s->seconds_per_byte = probe_sharding(s->job, &layout);
  layout.micro_batches = o->micro_batches;
  if (o->micro_batches)
    add_memory_savings(s, layout);
  for (int64_t rows = 1; !o->micro_batches && layout.micro_batches != 1;
       rows += rows & (rows - 1) ? rows / 3 : ceil_div(rows, 2)) {
    const int count = (int)ceil_div(o->batch, layout.dp * rows);
    if (rows > 1 && rows * o->context > (int64_t)MOST_TOKENS * layout.cp)
      return;
    const bool is_new = count != layout.micro_batches;
    layout.micro_batches = count;
    if (is_new)
      add_memory_savings(s, layout);
  }
}

static bool is_option(int size, int pinned, int ranks, bool is_sensible) {
  return ranks % size == 0 && (pinned ? size == pinned : size == 1 || is_sensible);
}

static void add_data_axes(search *s, gt_parallelism layout, int ranks) {
  const gt_planning_options *o = &s->job->options;
  const gt_transformer *m = &s->job->model;
  for (layout.pp = 1; layout.pp <= ranks; layout.pp++) {
    if (!is_option(layout.pp, o->pp, ranks, true) || (layout.pp == 1 && o->virtual_stages > 1) ||
        layout.pp * max64(o->virtual_stages, 1) > m->layers)
      continue;
    layout.dp = ranks / layout.pp;
    for (layout.ep = 1; layout.ep <= min64(layout.dp, max64(m->experts, 1)); layout.ep++)
      if (is_option(layout.ep, o->ep, layout.dp, m->experts % layout.ep == 0))
        add_micro_batches(s, layout);
  }
}

/* Tensor parallelism stays within a host, and gives each rank whole heads. */
static void list_candidates(search *s) {
  const gt_planning_options *o = &s->job->options;
  const int64_t in_host = ceil_div(o->gpus, gt_host_count());
  for (int tp = 1; tp <= o->gpus; tp++) {
    if (!is_option(tp, o->tp, o->gpus, tp <= in_host && s->job->model.key_heads % tp == 0))
      continue;
    for (int cp = 1; cp <= o->gpus / tp; cp++)
      if (is_option(cp, o->cp, o->gpus / tp, o->context / cp >= LEAST_TOKENS))
        add_data_axes(s, (gt_parallelism){.tp = tp, .cp = cp}, o->gpus / tp / cp);
  }
}

static bool fits(const gt_parallelism *layout) {
  return layout->peak_bytes <= layout->usable_bytes;
}

static int compare(const void *a, const void *b) {
  return layout_is_better(b, a) - layout_is_better(a, b);
}

/* The place among the best that a layout must win: that of one with its mesh and ZeRO level, or
 * else the last, unless one is still free. */
static int rival_of(const search *s, const gt_parallelism *layout) {
  for (gt_parallelism *other = s->best; other < s->best + s->found; other++)
    if (other->tp == layout->tp && other->cp == layout->cp && other->pp == layout->pp &&
        other->ep == layout->ep && other->zero == layout->zero)
      return (int)(other - s->best);
  return s->found == s->most ? s->found - 1 : s->found;
}

static void try_candidate(search *s, gt_parallelism layout) {
  const int place = rival_of(s, &layout);
  const bool has_rival = place < s->found;
  const bool one_is_enough = s->found > 0 && !fits(&layout);
  if ((has_rival && !layout_is_better(&layout, &s->best[place])) ||
      (one_is_enough && !layout_is_better(&layout, s->best)))
    return;
  estimate_layout(s->job, &layout);
  if (!has_rival || layout_is_better(&layout, &s->best[place]))
    s->best[place] = layout;
  s->found += !has_rival;
  qsort(s->best, (size_t)s->found, sizeof *s->best, compare);
}

int search_layouts(const training_job *job, gt_parallelism *best, int most) {
  search s = {job, usable_part_of(job->options.gpu_memory), .best = best, .most = most};
  list_candidates(&s);
  if (s.candidates.count == 0)
    return gt_fail("gt_rank_layouts: no layout of %d GPUs has the choices that are pinned",
                   job->options.gpus);
  qsort(s.candidates.items, (size_t)s.candidates.count, sizeof *best, compare);
  for (int i = 0; i < s.candidates.count && !gt_error(); i++)
    try_candidate(&s, s.candidates.items[i]);
  while (s.found > 1 && !fits(&best[s.found - 1]))
    s.found--;
  free(s.candidates.items);
  free(s.costs.items);
  return gt_error() ? 0 : s.found;
}
