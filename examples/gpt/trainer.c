#include "examples/gpt/trainer.h"

#include "examples/common/allocate.h"

/* What the stages of one step work on. */
typedef struct work {
  const gpt *model;
  const gpt_batch *batches;
  double dropout;
} work;

trainer trainer_create(const gpt *model, trainer_settings settings) {
  settings.micro_batches += !settings.micro_batches;
  trainer t = {.model = model, .settings = settings};
  if (settings.autocast == GT_F16)
    t.scaler = gt_scaler_create(gt_placement_device(model->meshes[0]), NULL);
  t.inputs = allocate(settings.micro_batches, sizeof *t.inputs, "--micro-batches");
  t.optimizer =
      gt_adamw(gt_model_parameters(model->parameters), gt_model_parameter_count(model->parameters),
               GT_OPTIONS(gt_adamw_options, .lr = settings.lr, .weight_decay = 0.01,
                          .max_grad_norm = 1, .scaler = t.scaler));
  return t;
}

void trainer_destroy(trainer *t) {
  gt_graph_destroy(t->graph);
  for (gpt_batch *input = t->inputs; input < t->inputs + t->settings.micro_batches; input++) {
    gt_release(input->ids);
    gt_release(input->targets);
    for (int stage = 0; stage < t->model->stages; stage++)
      gt_release(input->starts[stage]);
  }
  gt_release(t->target_counts);
  free(t->inputs);
  gt_optimizer_destroy(t->optimizer);
  if (t->scaler)
    gt_scaler_destroy(t->scaler);
}

static bool run_stage(const gt_stage_call *call) {
  const work *w = call->context;
  const gpt_carry carry = gpt_stage(w->model, call->stage, (gpt_carry){call->in[0], call->in[1]},
                                    &w->batches[call->micro_batch], w->dropout);
  call->out[0] = carry.stream;
  call->out[1] = carry.balance;
  return !gt_is_null(carry.stream);
}

static gt_tensor run_pipeline(const trainer *t, work *w, gt_tensor target_counts) {
  if (t->settings.fp8)
    gt_autocast_begin_fp8(gt_placement_device(t->model->meshes[0]), NULL, 0,
                          GT_OPTIONS(gt_fp8_options, .scaling = t->settings.fp8_scaling));
  else
    begin_autocast(t->model, t->settings.autocast);
  gt_tensor loss = gt_pipeline_step(GT_OPTIONS(
      gt_pipeline_options, .forward_several = run_stage, .context = w, .stages = t->model->stages,
      .placements = t->model->meshes, .micro_batches = t->settings.micro_batches,
      .target_counts = target_counts, .scaler = t->scaler, .schedule = gpt_schedule(t->model)));
  gt_autocast_end();
  return loss;
}

/* Micro-batches may differ by a row. GT_NONE if they do not. */
static gt_tensor count_targets(const trainer *t, const gpt_batch *batches) {
  const int count = t->settings.micro_batches;
  gt_tensor counted = GT_NONE;
  bool differ = false;
  int64_t *counts = allocate(count, sizeof *counts, "--micro-batches");
  for (int i = 0; i < count; i++) {
    counts[i] = gt_size(batches[i].targets, 0) * gt_size(batches[i].targets, 1);
    differ |= counts[i] != counts[0];
  }
  if (differ)
    counted = gt_from_host(counts, GT_SHAPE(count), GT_I64,
                           gt_layout_broadcast(gt_layout_of(batches->targets).placement));
  free(counts);
  return counted;
}

static gt_tensor train(const trainer *t, const gpt_batch *batches, gt_tensor target_counts) {
  gt_tensor loss = run_pipeline(t, &(work){t->model, batches, t->settings.dropout}, target_counts);
  gt_optimizer_step(t->optimizer);
  return loss;
}

static gt_tensor train_on_inputs(void *context) {
  const trainer *t = context;
  return train(t, t->inputs, t->target_counts);
}

/* A graph reads the same tensors every time, so each batch is copied into those. */
static void feed(gt_tensor *input, gt_tensor value) {
  if (!gt_is_null(*input))
    gt_write(*input, NULL, value);
  else if (!gt_is_null(value))
    *input = gt_retain(gt_contiguous(value));
}

gt_tensor trainer_step(trainer *t, const gpt_batch *batches) {
  gt_scope scope = gt_scope_begin();
  if (!t->settings.graph)
    return gt_scope_return(scope, train(t, batches, count_targets(t, batches)));
  for (int i = 0; i < t->settings.micro_batches; i++) {
    feed(&t->inputs[i].ids, batches[i].ids);
    feed(&t->inputs[i].targets, batches[i].targets);
    for (int stage = 0; stage < t->model->stages; stage++)
      feed(&t->inputs[i].starts[stage], batches[i].starts[stage]);
  }
  if (!t->graph) {
    feed(&t->target_counts, count_targets(t, batches));
    t->graph = gt_graph_create(train_on_inputs, t);
  }
  return gt_scope_return(scope, gt_graph_run(t->graph));
}

gt_tensor trainer_evaluate(const trainer *t, const gpt_batch *batches) {
  gt_scope scope = gt_scope_begin();
  bool recording = gt_set_grad_enabled(false);
  gt_tensor loss = run_pipeline(t, &(work){t->model, batches, 0}, count_targets(t, batches));
  gt_set_grad_enabled(recording);
  return gt_scope_return(scope, loss);
}
