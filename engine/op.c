#include "engine/op.h"

#include "autocast/autocast.h"
#include "comm/watch/watch.h"
#include "engine/autograd/region.h"
#include "engine/autograd/tape.h"
#include "engine/check.h"
#include "engine/convert.h"
#include "engine/graph/step_log.h"
#include "engine/launch.h"
#include "engine/lineage.h"
#include "engine/live_view.h"
#include "engine/meta/record.h"
#include "engine/op_plan.h"
#include "engine/origin.h"
#include "engine/parameter/cached_cast.h"
#include "engine/parameter/layouts.h"
#include "engine/parameter/prefetch.h"
#include "engine/routed.h"
#include "engine/shared_conversion.h"
#include "fusion/fusion.h"
#include "fusion/pieces.h"
#include "runtime/error.h"
#include "runtime/settings.h"
#include "sbp/boxing.h"

/* One call on its way along the path. */
typedef struct op_state {
  const op_call *call;
  const op_plan *plan;
  tensor *const *inputs;
  const global *used[MOST_INPUTS];
  unsigned copied; /* INPUT bits of those that point into `copies` */
  global copies[MOST_INPUTS];
  unsigned twinned; /* INPUT bits of those with a reference in `twins` */
  storage *twins[MOST_INPUTS];
  box fetched[MOST_INPUTS]; /* if the plan realigns */
  bool is_recorded;
  const kept_product *kept; /* its results, if a recomputation has them */
  tensor *outputs[MOST_OUTPUTS];
  op_run run;
} op_state;

static global *own_copy(op_state *s, int i) {
  if (!(s->copied & INPUT(i)))
    s->copies[i] = global_share(s->used[i]);
  s->copied |= INPUT(i);
  s->used[i] = &s->copies[i];
  s->run.in[i] = &s->copies[i].local;
  return &s->copies[i];
}

/* The gradients of a backward pass change in place, so their conversions are not shared. */
static bool convert_input(op_state *s, int i, bool gathered) {
  const op *definition = s->call->op;
  const boxing_cause cause = {definition->name, op_operand_name(definition, i), false};
  const gt_dtype dtype = s->plan->in_dtype[i];
  const gt_layout *layout = &s->plan->layouts.in[i];
  s->used[i] = gathered ? s->used[i] : tensor_source(s->inputs[i], dtype);
  if (!s->used[i])
    return false;
  if (backward_under_way && !tape_recording)
    return global_convert_lazily(own_copy(s, i), dtype, layout, &cause);
  return convert_shared(region_convert, s->inputs[i], own_copy(s, i), dtype, layout, &cause);
}

typedef struct fetch {
  const op_state *state;
  int input;
} fetch;

static box needed_by(const void *context, int member) {
  const fetch *f = context;
  const op_plan *plan = f->state->plan;
  const box part = shard_box(&plan->out_shape[0], &plan->layouts.out[0], member);
  return shape_count(&part.shape) > 0 ? f->state->call->op->needs(&f->state->run, f->input, &part)
                                      : (box){.shape.ndim = plan->in_shape[f->input].ndim};
}

static bool realign_input(op_state *s, int i) {
  const op *definition = s->call->op;
  s->run.in_box = s->fetched;
  return global_fetch(own_copy(s, i), needed_by, &(fetch){s, i}, &s->fetched[i],
                      &(boxing_cause){definition->name, op_operand_name(definition, i), false});
}

static bool is_matrix_of_rows(const array *a) {
  const int64_t last = a->shape.ndim - 1;
  array rows;
  return last >= 0 &&
         array_reshape(a, &GT_SHAPE(shape_span(&a->shape, 0, last), a->shape.dims[last]), &rows);
}

static bool arrange_input(op_state *s, int i) {
  const op *definition = s->call->op;
  const array *in = s->run.in[i];
  if (definition->channels_last & INPUT(i))
    return array_is_in_order(in, CHANNELS_LAST) ||
           global_copy_lazily(own_copy(s, i), in->dtype, CHANNELS_LAST);
  return definition->strided || definition->view || array_is_dense(in) ||
         (definition->strided_rows && is_matrix_of_rows(in)) ||
         global_copy_lazily(own_copy(s, i), in->dtype, ROW_MAJOR);
}

static bool compute_input(op_state *s, int i) {
  const op *definition = s->call->op;
  s->run.in_memory[i] = s->used[i]->memory;
  if (global_is_computed(s->used[i]) || definition->view || definition->inlines & INPUT(i) ||
      (definition->by_rows && i == 0 && storage_is_arriving(s->used[i]->memory)))
    return true;
  if (s->is_recorded && definition->saves & INPUT(i)) {
    s->twins[i] = NULL;
    s->twinned |= INPUT(i);
    if (!storage_compute_for_tape(s->used[i]->memory, &s->twins[i]))
      return false;
  }
  return global_compute(own_copy(s, i));
}

static bool prepare_input(op_state *s, int i) {
  const op *definition = s->call->op;
  tensor *t = s->inputs[i];
  s->used[i] = t ? &t->value : NULL;
  s->run.in[i] = t ? &t->value.local : NULL;
  if (!t)
    return true;
  if (watching.ranks)
    check_copies(definition->name, op_operand_name(definition, i), &t->value);
  gt_dtype dtype = s->plan->in_dtype[i];
  bool gathers = tensor_is_gathered_for_use(t);
  if (gathers && s->kept) { /* the tape saves the shard, and notes only how it would be used */
    own_copy(s, i)->local.dtype = dtype;
    s->copies[i].layout = s->plan->layouts.in[i];
    return true;
  }
  if (gathers) {
    global_release(own_copy(s, i));
    if (!gather_parameter(definition->name, t, dtype, &s->copies[i]))
      return false;
  }
  return (!(s->plan->converts & INPUT(i)) || convert_input(s, i, gathers)) &&
         (!s->plan->layouts.realigns || realign_input(s, i)) && arrange_input(s, i) &&
         compute_input(s, i);
}

static bool make_view(op_state *s) {
  const op_plan *plan = s->plan;
  global view = {.shape = plan->out_shape[0], .layout = plan->layouts.out[0]};
  view.local = array_dense(NULL, plan->out_dtype[0], s->run.device, &plan->out_box[0].shape);
  if (plan->has_work && !s->call->op->view(&s->run, &view.local)) {
    if (!global_copy_lazily(own_copy(s, 0), s->run.in[0]->dtype, ROW_MAJOR))
      return false;
    s->call->op->view(&s->run, &view.local);
  }
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a view's base is never optional
  view.memory = storage_retain(s->used[0]->memory);
  s->outputs[0] = live_view_link(s->call, s->inputs[0], tensor_create_view(&view, s->inputs[0]));
  return s->outputs[0] != NULL;
}

static element_order output_order(const op_state *s, int o) {
  const op *definition = s->call->op;
  for (int i = 0; definition->keeps_order && i < definition->inputs; i++) {
    const array *in = s->run.in[i];
    if (in && array_order(in) == CHANNELS_LAST &&
        shape_equal(&in->shape, &s->plan->out_box[o].shape))
      return CHANNELS_LAST;
  }
  return definition->channels_last & OUTPUT(o) ? CHANNELS_LAST : ROW_MAJOR;
}

/* On a mesh axis of one rank, every SBP means the same elements. */
static bool same_parts(const gt_layout *a, const gt_layout *b) {
  if (a->placement != b->placement)
    return false;
  for (int axis = 0; axis < placement_axes(a->placement); axis++)
    if (a->sbp[axis] != b->sbp[axis] && axis_size(a->placement, axis) > 1)
      return false;
  return true;
}

static tensor *accumulation_target(const op_state *s) {
  tensor *t = s->call->op->accumulates ? handle_peek(s->call->accumulate) : NULL;
  bool fits = t && t->value.local.dtype == s->plan->out_dtype[0] &&
              shape_equal(&t->value.shape, &s->plan->out_shape[0]) &&
              same_parts(&t->value.layout, &s->plan->layouts.out[0]) &&
              array_is_in_order(&t->value.local, output_order(s, 0));
  return fits && global_claim(&t->value) ? tensor_retain(t) : NULL;
}

static void call_kernel(const void *argument) {
  const op_run *run = argument;
  run->op->run(run);
}

static bool submit_recipe(op_state *s) {
  const op *definition = s->call->op;
  recipe r;
  recipe_begin(&r, definition->name, s->run.device, s->plan->replicated || settings.deterministic);
  for (int o = 0; o < s->plan->output_count; o++) {
    if (s->outputs[o]) {
      r.out[o] = s->outputs[o]->value.memory;
      r.results[o] = s->outputs[o]->value.local;
    }
  }
  definition->describe(&s->run, &r);
  step_note_launch(definition->name, s->run.device);
  if (!fusion_submit(&r))
    return false;
  for (int o = 0; o < s->plan->output_count; o++)
    if (s->outputs[o] && !r.out[o]->recipe)
      global_compute(&s->outputs[o]->value);
  return true;
}

static bool compute(op_state *s) {
  const op *definition = s->call->op;
  const op_plan *plan = s->plan;
  s->outputs[0] = accumulation_target(s);
  s->run.accumulate = s->outputs[0] != NULL;
  for (int o = 0; o < plan->output_count; o++) {
    if (!s->outputs[o] && plan->out_dtype[o]) {
      global made = {.shape = plan->out_shape[o], .layout = plan->layouts.out[o]};
      global_promise(&made, &plan->out_box[o].shape, plan->out_dtype[o], s->run.device);
      global_set_order(&made, output_order(s, o));
      if (definition->arrange)
        definition->arrange(&s->run, o, &made.local);
      s->outputs[o] = tensor_create(&made);
      if (definition->run && !(storage_allocate(made.memory, definition->name) &&
                               global_compute(&s->outputs[o]->value)))
        return false;
    }
    s->run.out[o] = s->outputs[o] ? &s->outputs[o]->value.local : NULL;
  }
  if (!plan->has_work)
    return true;
  return (definition->describe
              ? submit_recipe(s)
              : launch(definition->name, s->run.device, plan->replicated, call_kernel, &s->run)) &&
         (!watching.finite || check_finite(&s->run, s->inputs, s->outputs));
}

static bool take_kept(op_state *s) {
  for (int o = 0; o < MOST_OUTPUTS; o++) {
    global value = global_share(&s->kept->outputs[o]);
    s->outputs[o] = value.memory ? tensor_create(&value) : NULL;
  }
  if (s->call->op->starts_origin)
    origin_forget(s->plan->placement);
  return true;
}

static inline bool hand_over(tensor *const *made, gt_tensor *outputs, bool done) {
  for (int o = 0; o < MOST_OUTPUTS; o++) {
    if (!done)
      tensor_release(made[o]);
    else if (made[o])
      outputs[o] = handle_create(made[o]);
  }
  return done;
}

static bool run_on_meta(const op_call *call, const op_plan *plan, tensor *const *inputs,
                        gt_tensor *outputs) {
  tensor *made[MOST_OUTPUTS] = {NULL};
  bool done = true;
  for (int o = 0; done && o < plan->output_count; o++) {
    global value;
    if (!plan->out_dtype[o])
      continue;
    done = meta_record_op(&value, call, plan, inputs, o);
    if (done)
      made[o] = call->op->view
                    ? live_view_link(call, inputs[0], tensor_create_view(&value, inputs[0]))
                    : tensor_create(&value);
  }
  if (done && tape_wants(call->op, inputs))
    tape_record(call->op, call->attributes, inputs, NULL, made);
  return hand_over(made, outputs, done);
}

static bool run_planned(const op_call *call, tensor *const *inputs, gt_tensor *outputs) {
  const op_plan *plan = op_plan_for(call, inputs);
  if (!plan)
    return false;
  if (plan->placement->meta)
    return run_on_meta(call, plan, inputs, outputs);
  op_state s; /* not zeroed, since `copies` is large and seldom used */
  s.call = call;
  s.plan = plan;
  s.inputs = inputs;
  s.copied = s.twinned = 0;
  s.is_recorded = tape_wants(call->op, inputs);
  const bool is_kept = call->op->is_costly && !plan->layouts.routed_axes;
  s.kept = is_kept ? region_kept_product(call->op, plan) : NULL;
  memset(s.outputs, 0, sizeof s.outputs);
  s.run = (op_run){.op = call->op,
                   .attributes = call->attributes,
                   .device = plan->placement->device,
                   .in_box = plan->in_box,
                   .out_box = plan->out_box,
                   .in_shape = plan->in_shape,
                   .out_shape = plan->out_shape,
                   .in_whole = s.used};
  bool done = fusion_tidy();
  for (int i = 0; done && i < call->op->inputs; i++)
    done = prepare_input(&s, i);
  if (plan->layouts.routed_axes)
    done = done && routed_run(call, plan, s.used, s.is_recorded, s.outputs);
  else
    done = done && (call->op->view ? make_view(&s) : s.kept ? take_kept(&s) : compute(&s));
  if (done && plan->lineage && !s.kept) /* kept results have theirs */
    lineage_of_outputs(call, plan, inputs, s.outputs);
  if (done && is_kept)
    region_keep_product(call->op, s.outputs);
  if (done && s.is_recorded)
    tape_record(call->op, call->attributes, inputs, s.used, s.outputs);
  if (done && call->op->starts_origin && !s.kept && !(backward_under_way && !tape_recording))
    origin_start(s.outputs[0], inputs, s.used, running_region, tape_recording);
  for (int i = 0; s.twinned >> i; i++)
    if (s.twinned & INPUT(i))
      storage_release(s.twins[i]);
  for (int i = 0; s.copied >> i; i++)
    if (s.copied & INPUT(i))
      global_release(&s.copies[i]);
  return hand_over(s.outputs, outputs, done);
}

static bool run_composed(const op_call *call, tensor *const *inputs, gt_tensor *outputs) {
  const op *definition = call->op;
  gt_placement placement = op_placement(call, inputs);
  gt_dtype dtypes[MOST_INPUTS] = {0};
  if (!placement || !op_autocast(call, inputs, placement->device, dtypes))
    return false;
  uint64_t errors = error_count();
  autocast_state outer_autocast = autocast;
  bool outer_recording = tape_recording;
  autocast = (autocast_state){0};
  tape_recording &= !definition->backward;
  gt_scope scope = gt_scope_begin();
  op_call cast = *call;
  for (int i = 0; i < definition->inputs; i++) {
    gt_dtype given = inputs[i] ? inputs[i]->value.local.dtype : GT_DTYPE_DEFAULT;
    if (inputs[i] && !definition->backward) /* or else the tape may save it */
      inputs[i]->autograd.readings--;
    if (given != dtypes[i] && !(definition->widens && dtype_keeps_sums(given, dtypes[i])))
      cast.in[i] = convert_dtype(definition->name, call->in[i], dtypes[i]);
    else if (inputs[i] && tensor_is_gathered_for_use(inputs[i]))
      cast.in[i] = convert_layout(definition->name, call->in[i], *tensor_layout(inputs[i]));
  }
  bool done = error_count() == errors && definition->compose(&cast, dtypes, outputs) &&
              error_count() == errors;
  scope_return_all(scope, outputs, done ? MOST_OUTPUTS : 0);
  autocast = outer_autocast;
  tape_recording = outer_recording;
  if (!done)
    return false;
  tensor *results[MOST_OUTPUTS];
  for (int o = 0; o < MOST_OUTPUTS; o++) {
    results[o] = handle_peek(outputs[o]);
    if (results[o] && results[o]->version.is_view) { /* its base was a temporary */
      results[o]->version.is_view = false;
      link_remove(results[o]);
    }
  }
  if (tape_wants(definition, inputs))
    tape_record(definition, call->attributes, inputs, NULL, results);
  return true;
}

static bool run(const op_call *call, tensor *const *inputs, gt_tensor *outputs) {
  return (call->op->compose ? run_composed : run_planned)(call, inputs, outputs);
}

/* Arithmetic on ZeRO 3's weights themselves, such as decay or an average, needs no gather. An op
 * that is recorded, or that broadcasts a weight over activations, is a use of it and does. */
static bool can_run_on_shards(const op *definition, tensor *const *inputs) {
  const tensor *sharded = NULL;
  for (int i = 0; definition->elementwise && i < definition->inputs; i++)
    if (inputs[i] && tensor_is_gathered_for_use(inputs[i]))
      sharded = inputs[i];
  for (int i = 0; sharded && i < definition->inputs; i++) {
    const tensor *t = inputs[i];
    if (t && ((tape_recording && tensor_requires_grad(t)) ||
              (t->value.shape.ndim > 0 && !shape_equal(&t->value.shape, &sharded->value.shape))))
      return false;
  }
  return sharded != NULL;
}

static bool run_on_shards(const op_call *call, tensor **inputs, gt_tensor *outputs) {
  op_call stored = *call;
  gt_scope scope = gt_scope_begin();
  for (int i = 0; i < call->op->inputs; i++) {
    if (!inputs[i] || !tensor_is_gathered_for_use(inputs[i]))
      continue;
    const global shard = global_share(&inputs[i]->value);
    inputs[i] = tensor_create_view(&shard, inputs[i]);
    stored.in[i] = handle_create(inputs[i]);
  }
  const bool done = run(&stored, inputs, outputs);
  scope_return_all(scope, outputs, done ? MOST_OUTPUTS : 0);
  return done;
}

bool op_apply_all(const op_call *call, gt_tensor *outputs) {
  const op *definition = call->op;
  tensor *inputs[MOST_INPUTS];
  bool done = true;
  for (int o = 0; o < MOST_OUTPUTS; o++)
    outputs[o] = GT_NONE;
  for (int i = 0; done && i < definition->inputs; i++) {
    bool absent = handle_is_none(call->in[i]) && definition->optional & INPUT(i);
    inputs[i] = absent ? NULL : handle_use_pending(definition->name, call->in[i]);
    done = absent || inputs[i];
  }
  done = done && (can_run_on_shards(definition, inputs) ? run_on_shards(call, inputs, outputs)
                                                        : run(call, inputs, outputs));
  for (int o = 0; !done && o < MOST_OUTPUTS; o++)
    outputs[o] = FAILED;
  return done;
}

gt_tensor op_apply(const op_call *call) {
  gt_tensor outputs[MOST_OUTPUTS];
  op_apply_all(call, outputs);
  for (int o = 1; o < MOST_OUTPUTS; o++)
    gt_release(outputs[o]);
  return outputs[0];
}
