/* Every rank walks the whole schedule, in the same order. A pass costs next to nothing on a rank
 * outside its stage. All the sends and receives of a tick are posted as one group, so the stages
 * work at the same time. */
#include "gestalt/pipeline.h"

#include "engine/autograd/gradient.h"
#include "engine/autograd/postponed.h"
#include "engine/job.h"
#include "engine/random.h"
#include "gestalt.h"
#include "nn/pipeline/pace.h"
#include "ops/elementwise/map.h"
#include "runtime/error.h"
#include "runtime/options.h"
#include "runtime/prediction.h"
#include "sbp/transfer.h"

#include <stdlib.h>

#define STEP "gt_pipeline_step"

enum { MOST_PASSES = 1 << 24 };

/* One place in a stage's lists of tensors, from a micro-batch's forward pass until its backward. */
typedef struct visit {
  gt_tensor input, output, output_gradient;
  gt_tensor outgoing; /* the output or the input's gradient, until it is sent */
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
  postponed *later;  /* [stages][micro_batches] */
  gt_tensor *losses; /* [micro_batches] */
  uint64_t *draws;   /* [micro_batches]: how many random draws each has made */
  gt_tensor shares;
  LIST(transfer) transfers; /* this tick's */
  LIST(delivery) deliveries;
} pipeline;

static size_t pass_index(const pipeline *p, int stage, int micro_batch) {
  return (size_t)stage * (size_t)p->options.micro_batches + (size_t)micro_batch;
}

static visit *visit_of(const pipeline *p, int stage, int micro_batch) {
  return &p->visits[pass_index(p, stage, micro_batch) * (size_t)p->width];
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

static const boxing_cause CROSSING = {STEP, "a stage's result", true};

/* A partial sum is reduced now, so that a tick's group holds only sends and receives. */
static bool hold_for_sending(visit *v, const tensor *t) {
  global value = global_share(&t->value);
  const gt_layout reduced = gradient_layout(&value.layout);
  if (!global_rebox(&value, &reduced, &CROSSING)) {
    global_release(&value);
    return false;
  }
  tensor *held = tensor_create_independent(&value);
  v->outgoing = handle_own(held);
  return held != NULL;
}

static void dispatch(pipeline *p, visit *from, gt_layout layout, delivery to) {
  transfer begun;
  transfer_begin(&begun, &handle_peek(from->outgoing)->value, &layout, NULL, &CROSSING);
  LIST_PUSH(p->transfers, begun);
  LIST_PUSH(p->deliveries, to);
  forget(&from->outgoing);
}

static bool deliver_all(pipeline *p) {
  bool done = true;
  transfers_post(p->transfers.items, p->transfers.count);
  for (int i = 0; i < p->transfers.count; i++) {
    global value;
    tensor *arrived =
        transfer_finish(&p->transfers.items[i], &value) ? tensor_create_independent(&value) : NULL;
    if (arrived)
      arrived->autograd.is_leaf = p->deliveries.items[i].needs_gradient;
    *p->deliveries.items[i].slot = handle_own(arrived);
    done &= arrived != NULL;
  }
  p->transfers.count = p->deliveries.count = 0;
  return done;
}

static void send_output(pipeline *p, int stage, int micro_batch) {
  gt_placement next = p->options.placements[stage + 1];
  visit *v = visit_of(p, stage, micro_batch);
  visit *after = visit_of(p, stage + 1, micro_batch);
  for (int i = 0; i < p->width; i++) {
    if (handle_is_none(v[i].outgoing))
      continue;
    gt_layout layout = handle_peek(v[i].outgoing)->value.layout;
    if (placement_axes(next) != placement_axes(layout.placement))
      layout = gt_layout_broadcast(next);
    layout.placement = next;
    dispatch(p, &v[i], layout, (delivery){&after[i].input, !handle_is_none(v[i].output)});
  }
}

static void send_gradient(pipeline *p, int stage, int micro_batch) {
  visit *v = visit_of(p, stage, micro_batch);
  visit *before = visit_of(p, stage - 1, micro_batch);
  for (int i = 0; i < p->width; i++)
    if (!handle_is_none(v[i].outgoing))
      dispatch(p, &v[i], gradient_layout(&handle_peek(before[i].output)->value.layout),
               (delivery){&before[i].output_gradient, false});
}

static bool pass_on(const pipeline *p, int stage, visit *v, const tensor *output) {
  if (output->value.layout.placement != p->options.placements[stage])
    return gt_fail(STEP ": stage %d is on %s, but gave a tensor on %s", stage,
                   placement_text(p->options.placements[stage]).text,
                   placement_text(output->value.layout.placement).text);
  return hold_for_sending(v, output);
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
    if (!output || (!is_last && !pass_on(p, stage, &v[i], output)))
      return false;
  }
  if (!has_gradient)
    forget_visits(v, (size_t)p->width);
  return true;
}

static bool pass_back(visit *v, const visit *before) {
  tensor *input = handle_peek(v->input);
  tensor *gradient = NULL;
  return !input || handle_is_none(before->output) ||
         (leaf_gradient(STEP, input, &gradient) && (!gradient || hold_for_sending(v, gradient)));
}

/* A stage that is frozen, or whose results the next does not use, has nothing to do. The first has
 * nothing to send, so its reductions can overlap with its last pass. */
static bool run_backward(pipeline *p, int stage, int micro_batch, bool postpones_weights) {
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
  postponed *later = &p->later[pass_index(p, stage, micro_batch)];
  *later = (postponed){.is_final = !more_follow, .weights = postpones_weights};
  bool done = true;
  if (count > 0 && stage == 0 && !postpones_weights)
    done = gt_backward_all(roots, gradients, count,
                           GT_OPTIONS(gt_backward_options, .more_follow = more_follow));
  else if (count > 0)
    done = backward_begin(STEP, roots, gradients, count, later);
  for (int i = 0; done && count > 0 && stage > 0 && i < p->width; i++)
    done = pass_back(&v[i], &visit_of(p, stage - 1, micro_batch)[i]);
  forget_visits(v, (size_t)p->width);
  return done;
}

static bool run_work(pipeline *p, const stage_work *work) {
  const int stage = work->stage;
  const int micro_batch = work->micro_batch;
  switch (work->kind) {
  case WORK_FORWARD:
    return run_forward(p, stage, micro_batch);
  case WORK_BACKWARD:
  case WORK_INPUT_GRADIENT:
    return run_backward(p, stage, micro_batch, work->kind == WORK_INPUT_GRADIENT);
  case WORK_WEIGHT_GRADIENT:
  case WORK_REDUCE:
    return backward_finish(STEP, &p->later[pass_index(p, stage, micro_batch)]);
  default:
    (work->kind == WORK_SEND_OUTPUT ? send_output : send_gradient)(p, stage, micro_batch);
    return true;
  }
}

static bool run_rows(pipeline *p, const stage_work *rows, int count) {
  bool done = true;
  for (int i = 0; done && i < count; i++) {
    gt_scope scope = gt_scope_begin();
    done = run_work(p, &rows[i]);
    gt_scope_end(scope);
  }
  return work_is_send(rows) ? deliver_all(p) : done;
}

/* How many stages there are before the list of placements repeats. */
static int count_workers(const gt_pipeline_options *o) {
  for (int period = 1; o->schedule != GT_SCHEDULE_1F1B && period < o->stages; period++) {
    bool repeats = o->stages % period == 0;
    for (int stage = period; repeats && stage < o->stages; stage++)
      repeats = o->placements[stage] == o->placements[stage - period];
    if (repeats)
      return period;
  }
  return o->stages;
}

static bool run_schedule(pipeline *p) {
  const gt_pipeline_options *o = &p->options;
  schedule plan = {o->stages, count_workers(o), o->micro_batches,
                   .splits_backward = o->schedule == GT_SCHEDULE_ZERO_BUBBLE && o->stages > 1,
                   .forward_only = !tape_recording};
  schedule_make(&plan);
  const bool is_paced = prediction.on && o->stages > 1;
  pace others = is_paced ? pace_create(&plan, prediction.so_far.seconds) : (pace){0};
  bool done = true;
  for (int i = 0, count = 0; done && i < plan.table.count; i += count) {
    const stage_work *rows = &plan.table.items[i];
    count = schedule_rows_together(rows);
    if (is_paced)
      pace_before_own(&others, o->placements, rows, count);
    done = run_rows(p, rows, count);
    if (is_paced)
      pace_after_own(&others, o->placements, rows, count);
  }
  if (is_paced)
    prediction_idle_until(pace_finish(&others));
  free(plan.table.items);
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
  if ((unsigned)o->schedule > GT_SCHEDULE_ZERO_BUBBLE)
    return gt_fail(STEP ": %d is not a schedule", o->schedule);
  if (o->schedule == GT_SCHEDULE_INTERLEAVED && o->stages > 1 && count_workers(o) == o->stages)
    return gt_fail(STEP ": the interleaved schedule needs a list of placements that repeats, as "
                        "in a, b, a, b");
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

static void pipeline_free(pipeline *p, size_t passes) {
  forget_visits(p->visits, passes * (size_t)p->width);
  for (size_t i = 0; i < passes * (size_t)p->width; i++)
    forget(&p->visits[i].outgoing);
  for (size_t i = 0; i < passes; i++)
    postponed_drop(&p->later[i]);
  for (int i = 0; i < p->options.micro_batches; i++)
    forget(&p->losses[i]);
  free(p->visits);
  free(p->later);
  free(p->losses);
  free(p->draws);
  free(p->transfers.items);
  free(p->deliveries.items);
}

gt_tensor gt_pipeline_step(const gt_pipeline_options *options) {
  pipeline p = {0};
  if (!read_options(&p.options, options))
    return FAILED;
  p.width = p.options.forward ? 1 : GT_MAX_STAGE_TENSORS;
  size_t passes = pass_index(&p, p.options.stages, 0);
  size_t micro_batches = (size_t)p.options.micro_batches;
  gt_scope scope = gt_scope_begin();
  p.shares = shares_of(p.options.target_counts);
  p.visits = checked_calloc(passes * (size_t)p.width, sizeof *p.visits);
  p.later = checked_calloc(passes, sizeof *p.later);
  p.losses = checked_calloc(micro_batches, sizeof *p.losses);
  p.draws = checked_calloc(micro_batches, sizeof *p.draws);
  gt_tensor loss = p.shares.id != HANDLE_FAILED && run_schedule(&p) ? total_loss(&p) : FAILED;
  pipeline_free(&p, passes);
  return gt_scope_return(scope, loss);
}
