/* Making a meta tensor's values, by calling its recorded ops again on tensors that have some.
 *
 * The wanted splits are passed back from each result to its inputs, so a rank draws and transforms
 * only its shard. Where an op cannot pass them on, every rank makes that value whole and cuts it.
 */
#include "engine/meta/record.h"
#include "ops/common.h"

typedef struct progress {
  gt_layout layout; /* in which the step is made; with no placement until something wants it */
  int uses_left;
  gt_tensor value;
} progress;

/* The splits of a result that fall on dimensions with these factors, and B for the rest. */
static gt_layout following(const meta_call *call, gt_layout result, const factor *factors) {
  gt_layout layout = result;
  for (int axis = 0; axis < placement_axes(result.placement); axis++) {
    const factor split =
        sbp_is_split(result.sbp[axis]) ? call->factors[sbp_dim(result.sbp[axis])] : 0;
    const factor *found = split ? memchr(factors, split, GT_MAX_DIMS) : NULL;
    layout.sbp[axis] = found ? GT_S(found - factors) : GT_B;
  }
  return layout;
}

static void want(progress *of, gt_layout layout) {
  const bool differs = of->uses_left++ > 0 && !layout_equal(&of->layout, &layout);
  of->layout = differs ? gt_layout_broadcast(layout.placement) : layout;
}

static void choose_layouts(const meta_history *history, progress *steps, gt_layout wanted) {
  want(&steps[history->count - 1], wanted);
  for (int s = history->count - 1; s >= 0; s--) {
    const meta_step *step = &history->items[s];
    if (step->call.kind != META_CONSTANT)
      steps[s].layout = following(&step->call, steps[s].layout, step->call.factors);
    for (int i = 0; i < MOST_INPUTS; i++)
      if (step->inputs[i] >= 0)
        want(&steps[step->inputs[i]],
             following(&step->call, steps[s].layout, step->call.input_factors[i]));
  }
}

/* A tensor of its own, which shares the memory until either is written. */
static gt_tensor copy_in(gt_tensor t, gt_layout layout) {
  return layout.placement->local ? gt_to_device(t, GT_CPU) : gt_distribute(t, layout);
}

static gt_tensor run_op(const meta_call *call, const gt_tensor *inputs, gt_layout layout) {
  op_call again = {.op = call->op, .attributes = call->attributes};
  if (call->op->inputs == 0)
    again.preferred = layout;
  memcpy(again.in, inputs, sizeof again.in);
  gt_tensor outputs[MOST_OUTPUTS];
  autocast = call->autocast;
  op_apply_all(&again, outputs);
  autocast = (autocast_state){0};
  return outputs[call->output];
}

static void release_inputs(const meta_step *step, progress *steps) {
  for (int i = 0; i < MOST_INPUTS; i++)
    if (step->inputs[i] >= 0 && --steps[step->inputs[i]].uses_left == 0)
      gt_release(steps[step->inputs[i]].value);
}

static gt_tensor run_step(const meta_step *step, progress *steps, gt_layout layout) {
  const meta_call *call = &step->call;
  if (call->kind == META_CONSTANT)
    return copy_in(handle_create(tensor_retain(call->constant)), layout);
  gt_tensor inputs[MOST_INPUTS] = {0};
  for (int i = 0; i < MOST_INPUTS; i++) {
    if (step->inputs[i] < 0)
      continue;
    const gt_tensor made = steps[step->inputs[i]].value;
    const gt_layout present = gt_layout_of(made);
    const gt_layout wanted = following(call, layout, call->input_factors[i]);
    inputs[i] = layout_equal(&present, &wanted) && !(call->kind == META_WRITE && i == 0)
                    ? handle_create(tensor_retain(handle_peek(made)))
                    : copy_in(made, wanted);
  }
  release_inputs(step, steps); /* first, so that a write need not copy a base that is done with */
  if (call->kind == META_WRITE)
    return gt_write(inputs[0], (const void *)call->attributes, inputs[1]) ? inputs[0] : FAILED;
  return call->kind == META_CAST ? gt_cast(inputs[0], call->dtype) : run_op(call, inputs, layout);
}

static gt_tensor replay(const meta_history *history, gt_layout layout) {
  progress *steps = checked_calloc((size_t)history->count, sizeof *steps);
  choose_layouts(history, steps, layout);
  const autocast_state outer_autocast = autocast;
  const bool outer_recording = gt_set_grad_enabled(false);
  const bool views_were_live = gt_set_live_views(false);
  autocast = (autocast_state){0};
  const gt_scope scope = gt_scope_begin();
  gt_tensor last = GT_NONE;
  for (int s = 0; s < history->count && (s == 0 || !gt_is_null(last)); s++) {
    const gt_scope own = gt_scope_begin();
    last = gt_scope_return(own, run_step(&history->items[s], steps, steps[s].layout));
    steps[s].value = last;
  }
  gt_tensor result = gt_is_null(last) ? FAILED : copy_in(last, layout);
  result = gt_scope_return(scope, !gt_is_null(result) && gt_evaluate(result) ? result : FAILED);
  autocast = outer_autocast;
  gt_set_live_views(views_were_live);
  gt_set_grad_enabled(outer_recording);
  free(steps);
  return result;
}

gt_placement gt_placement_meta(void) {
  meta_replay = replay;
  return gt_placement_local(GT_CPU) ? placement_meta() : NULL;
}

bool gt_is_meta(gt_tensor t) {
  const tensor *found = handle_resolve("gt_is_meta", t);
  return found && global_is_meta(&found->value);
}

gt_tensor gt_to_meta(gt_tensor t) {
  const gt_layout meta = GT_META;
  const tensor *source = handle_resolve("gt_to_meta", t);
  if (!source)
    return FAILED;
  if (!placement_joins_meta(source->value.layout.placement)) {
    gt_fail("gt_to_meta: it takes a local tensor on the CPU, and this is on %s",
            placement_text(source->value.layout.placement).text);
    return FAILED;
  }
  return global_is_meta(&source->value) ? gt_cast(t, source->value.local.dtype)
                                        : convert_layout("gt_to_meta", t, meta);
}
