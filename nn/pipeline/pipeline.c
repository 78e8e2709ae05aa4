/* Every rank walks the whole schedule, in the same order. A pass costs next to nothing on a rank
 * outside its stage. All the sends and receives of a tick are posted as one group, so the stages
 * work at the same time. */
#include "gestalt/pipeline.h"

#include "engine/autograd/gradient.h"
#include "engine/job.h"
#include "engine/random.h"
#include "gestalt.h"
#include "nn/pipeline/schedule.h"
#include "ops/elementwise/map.h"
#include "runtime/error.h"
#include "runtime/options.h"
#include "sbp/transfer.h"

#include <stdlib.h>

#define STEP "gt_pipeline_step"

enum { MOST_PASSES = 1 << 24 };

/* One place in a stage's lists of tensors, from a micro-batch's forward pass until its backward. */
typedef struct visit {
  gt_tensor input, output, output_gradient;
} visit;

/* Where a tensor in transit is to go. */
typedef struct delivery {
  gt_tensor *slot;
  bool needs_gradient;
} delivery;

typedef struct pipeline {
  gt_pipeline_options options;
  int width;         /* the most tensors that a stage passes on */
  visit *visits;     /* [stages][micro_batches][width] */
  gt_tensor *losses; /* [micro_batches] */
  uint64_t *draws;   /* [micro_batches]: how many random draws each has made */
  gt_tensor shares;
  transfer *transfers; /* this tick's, at most `width` from each stage */
  delivery *deliveries;
  int in_transit;
} pipeline;

static visit *visit_of(const pipeline *p, int stage, int micro_batch) {
  const size_t pass = (size_t)stage * (size_t)p->options.micro_batches + (size_t)micro_batch;
  return &p->visits[pass * (size_t)p->width];
}

static void forget(gt_tensor *handle) {
  handle_disown(*handle);
  *handle = GT_NONE;
}

static void forget_visits(visit *first, size_t count) {
  for (visit *v = first; v < first + count; v++) {
    forget(&v->input);
    forget(&v->output);
    forget(&v->output_gradient);
  }
}

/* A partial sum is reduced first, so that the group holds only sends and receives. */
static bool dispatch(pipeline *p, const tensor *t, gt_layout layout, delivery to) {
  boxing_cause cause = {STEP, "a stage's result", true};
  global value = global_share(&t->value);
  gt_layout reduced = gradient_layout(&value.layout);
  bool done = global_rebox(&value, &reduced, &cause);
  if (done) {
    p->deliveries[p->in_transit] = to;
    transfer_begin(&p->transfers[p->in_transit++], &value, &layout, NULL, &cause);
  }
  global_release(&value);
  return done;
}

static bool deliver_all(pipeline *p) {
  bool done = true;
  transfers_post(p->transfers, p->in_transit);
  for (int i = 0; i < p->in_transit; i++) {
    global value;
    tensor *arrived =
        transfer_finish(&p->transfers[i], &value) ? tensor_create_independent(&value) : NULL;
    if (arrived)
      arrived->autograd.is_leaf = p->deliveries[i].needs_gradient;
    *p->deliveries[i].slot = handle_own(arrived);
    done &= arrived != NULL;
  }
  p->in_transit = 0;
  return done;
}

static bool pass_on(pipeline *p, int stage, visit *to, const tensor *output) {
  gt_placement next = p->options.placements[stage + 1];
  gt_layout layout = gradient_layout(&output->value.layout);
  if (output->value.layout.placement != p->options.placements[stage])
    return gt_fail(STEP ": stage %d is on %s, but gave a tensor on %s", stage,
                   placement_text(p->options.placements[stage]).text,
                   placement_text(output->value.layout.placement).text);
  if (placement_axes(next) != placement_axes(layout.placement))
    layout = gt_layout_broadcast(next);
  layout.placement = next;
  return dispatch(p, output, layout, (delivery){&to->input, tensor_requires_grad(output)});
}

/* Weights a micro-batch's loss by its share of the step's targets. If there are no targets at all,
 * the shares are 0 / 0. They then count as 0, so that the gradients are zero and not NaN. */
static gt_tensor weigh(pipeline *p, int micro_batch, gt_tensor loss) {
  gt_tensor zero = gt_integer(0);
  loss = gt_reshape(loss, GT_SHAPE(1));
  p->losses[micro_batch] = gt_retain(gt_detach(loss));
  if (!gt_requires_grad(loss))
    return loss;
  if (!handle_is_none(p->shares)) {
    gt_tensor share = gt_slice(p->shares, 0, micro_batch, micro_batch + 1, 1);
    loss = mul_by_finite(loss, gt_where(gt_gt(share, zero), share, zero));
  } else if (p->options.micro_batches > 1) {
    loss = gt_mul(loss, gt_scalar(1.0 / p->options.micro_batches));
  }
  return gt_scaler_scale(p->options.scaler, loss);
}

/* The stage gets handles of its own, which it may release. */
static bool call_forward(const pipeline *p, int stage, int micro_batch, gt_tensor *outputs) {
  gt_tensor inputs[GT_MAX_STAGE_TENSORS] = {0};
  for (int i = 0; i < p->width; i++) {
    tensor *input = handle_peek(visit_of(p, stage, micro_batch)[i].input);
    inputs[i] = input ? handle_create(tensor_retain(input)) : GT_NONE;
  }
  if (p->options.forward) {
    outputs[0] = p->options.forward(stage, micro_batch, inputs[0], p->options.context);
    return true;
  }
  const uint64_t errors = error_count();
  return p->options.forward_several(
             &(gt_stage_call){stage, micro_batch, inputs, outputs, p->options.context}) ||
         (error_count() == errors && gt_fail(STEP ": stage %d failed", stage));
}

/* Random draws are numbered, and with m micro-batches, micro-batch i takes the numbers i, i + m, i
 * + 2 m and so on. So its random values do not depend on the order of the passes, and hence not on
 * the number of stages. */
static bool call_stage(pipeline *p, int stage, int micro_batch, gt_tensor *outputs) {
  uint64_t *position = &random_state.stream[STREAM_GLOBAL].draws;
  const uint64_t base = *position;
  const uint64_t outer_stride = random_state.skipped + 1;
  const uint64_t stride = outer_stride * (uint64_t)p->options.micro_batches;
  const uint64_t first = base + outer_stride * (uint64_t)micro_batch;
  *position = first + stride * p->draws[micro_batch];
  random_state.skipped = stride - 1;
  const bool done = call_forward(p, stage, micro_batch, outputs);
  p->draws[micro_batch] = (*position - first) / stride;
  random_state.skipped = outer_stride - 1;
  *position = base;
  return done;
}

static void count_draws(const pipeline *p) {
  uint64_t most = 0;
  for (int i = 0; i < p->options.micro_batches; i++)
    most = p->draws[i] > most ? p->draws[i] : most;
  random_state.stream[STREAM_GLOBAL].draws +=
      most * (random_state.skipped + 1) * (uint64_t)p->options.micro_batches;
}

static bool take_loss(pipeline *p, int micro_batch, gt_tensor *outputs) {
  const tensor *loss = handle_use(STEP, outputs[0]);
  if (!loss)
    return false;
  bool is_alone = true;
  for (int i = 1; i < p->width; i++)
    is_alone &= handle_is_none(outputs[i]);
  if (!is_alone || shape_count(&loss->value.shape) != 1)
    return gt_fail(STEP ": the last stage must give one number, its mean loss, not %s",
                   is_alone ? global_text(&loss->value).text : "several tensors");
  outputs[0] = weigh(p, micro_batch, outputs[0]);
  return true;
}

static bool run_forward(pipeline *p, int stage, int micro_batch) {
  visit *v = visit_of(p, stage, micro_batch);
  const bool is_last = stage == p->options.stages - 1;
  gt_tensor outputs[GT_MAX_STAGE_TENSORS] = {0};
  if (!call_stage(p, stage, micro_batch, outputs) ||
      (is_last && !take_loss(p, micro_batch, outputs)))
    return false;
  bool has_gradient = false;
  for (int i = 0; i < p->width; i++) {
    if (p->options.forward_several && handle_is_none(outputs[i]))
      continue;
    tensor *output = handle_use(STEP, outputs[i]);
    if (output && tensor_requires_grad(output)) {
      v[i].output = handle_own(tensor_retain(output));
      has_gradient = true;
    }
    if (!output ||
        (!is_last && !pass_on(p, stage, &visit_of(p, stage + 1, micro_batch)[i], output)))
      return false;
  }
  if (!has_gradient)
    forget_visits(v, (size_t)p->width);
  return true;
}

static bool pass_back(pipeline *p, const visit *v, visit *before) {
  tensor *input = handle_peek(v->input);
  const tensor *source = handle_peek(before->output);
  tensor *gradient = NULL;
  if (!input || !source)
    return true;
  return leaf_gradient(STEP, input, &gradient) &&
         (!gradient || dispatch(p, gradient, gradient_layout(&source->value.layout),
                                (delivery){&before->output_gradient, false}));
}

/* A stage that is frozen, or whose results the next does not use, has nothing to do. */
static bool run_backward(pipeline *p, int stage, int micro_batch) {
  visit *v = visit_of(p, stage, micro_batch);
  const bool is_last = stage == p->options.stages - 1;
  const bool more_follow = micro_batch < p->options.micro_batches - 1;
  gt_tensor roots[GT_MAX_STAGE_TENSORS];
  gt_tensor gradients[GT_MAX_STAGE_TENSORS];
  int count = 0;
  for (int i = 0; i < p->width; i++) {
    if (gt_is_null(v[i].output) || (!is_last && gt_is_null(v[i].output_gradient)))
      continue;
    roots[count] = v[i].output;
    gradients[count++] = v[i].output_gradient;
  }
  bool done =
      count == 0 || gt_backward_all(roots, gradients, count,
                                    GT_OPTIONS(gt_backward_options, .more_follow = more_follow));
  for (int i = 0; done && count > 0 && stage > 0 && i < p->width; i++)
    done = pass_back(p, &v[i], &visit_of(p, stage - 1, micro_batch)[i]);
  forget_visits(v, (size_t)p->width);
  return done;
}

static bool run_schedule(pipeline *p) {
  schedule plan = {p->options.stages, p->options.micro_batches, !tape_recording};
  bool done = true;
  for (int tick = 0; done && tick < schedule_ticks(&plan); tick++) {
    for (int stage = 0; done && stage < plan.stages; stage++) {
      stage_work work = schedule_work(&plan, tick, stage);
      if (work.micro_batch < 0)
        continue;
      gt_scope scope = gt_scope_begin();
      done = (work.is_backward ? run_backward : run_forward)(p, stage, work.micro_batch);
      gt_scope_end(scope);
    }
    done &= deliver_all(p);
  }
  count_draws(p);
  return done;
}

/* A micro-batch with no targets has a mean loss of NaN and a share of 0, and must add 0 to the
 * total. */
static gt_tensor total_loss(const pipeline *p) {
  gt_tensor zero = gt_integer(0);
  if (handle_is_none(p->shares) && p->options.micro_batches == 1)
    return gt_reshape(p->losses[0], GT_SCALAR);
  gt_tensor losses = gt_concat(p->losses, p->options.micro_batches, 0);
  if (handle_is_none(p->shares))
    return gt_mean(losses, GT_ALL_DIMS, false);
  losses = gt_where(gt_eq(p->shares, zero), zero, mul_by_finite(losses, p->shares));
  return gt_sum(losses, GT_ALL_DIMS, false);
}

static bool read_options(gt_pipeline_options *o, const gt_pipeline_options *options) {
  if (!job_check(STEP) || !options_read(STEP, o, sizeof *o, options))
    return false;
  o->stages += !o->stages;
  o->micro_batches += !o->micro_batches;
  if (!o->forward == !o->forward_several)
    return gt_fail(STEP ": it needs the `forward` function, or else `forward_several`");
  if (o->stages < 1 || o->micro_batches < 1 || (int64_t)o->stages * o->micro_batches > MOST_PASSES)
    return gt_fail(STEP ": stages times micro-batches must be from 1 to %d, not %d times %d",
                   MOST_PASSES, o->stages, o->micro_batches);
  for (int stage = 0; o->stages > 1 && stage < o->stages; stage++)
    if (!o->placements || !o->placements[stage] || o->placements[stage]->local)
      return gt_fail(STEP ": stage %d needs a global placement", stage);
  if (handle_is_none(o->target_counts))
    return true;
  const tensor *counts = handle_use(STEP, o->target_counts);
  return counts && (shape_equal(&counts->value.shape, &GT_SHAPE(o->micro_batches)) ||
                    gt_fail(STEP ": target_counts must be [%d], not %s", o->micro_batches,
                            global_text(&counts->value).text));
}

static gt_tensor shares_of(gt_tensor counts) {
  if (handle_is_none(counts))
    return GT_NONE;
  counts = gt_to_global(gt_detach(counts), gt_layout_broadcast(gt_layout_of(counts).placement));
  return gt_div(counts, gt_sum(counts, GT_ALL_DIMS, false));
}

gt_tensor gt_pipeline_step(const gt_pipeline_options *options) {
  pipeline p = {0};
  if (!read_options(&p.options, options))
    return FAILED;
  p.width = p.options.forward ? 1 : GT_MAX_STAGE_TENSORS;
  size_t places = (size_t)p.options.stages * (size_t)p.width;
  size_t micro_batches = (size_t)p.options.micro_batches;
  gt_scope scope = gt_scope_begin();
  p.shares = shares_of(p.options.target_counts);
  p.visits = checked_calloc(places * micro_batches, sizeof *p.visits);
  p.losses = checked_calloc(micro_batches, sizeof *p.losses);
  p.draws = checked_calloc(micro_batches, sizeof *p.draws);
  p.transfers = checked_calloc(places, sizeof *p.transfers);
  p.deliveries = checked_calloc(places, sizeof *p.deliveries);
  gt_tensor loss = p.shares.id != HANDLE_FAILED && run_schedule(&p) ? total_loss(&p) : FAILED;
  forget_visits(p.visits, places * micro_batches);
  for (size_t i = 0; i < micro_batches; i++)
    forget(&p.losses[i]);
  free(p.visits);
  free(p.losses);
  free(p.draws);
  free(p.transfers);
  free(p.deliveries);
  return gt_scope_return(scope, loss);
}
