#include "examples/gpt/trainer.h"

trainer trainer_create(const gpt *model, trainer_settings settings) {
  trainer t = {.model = model, .settings = settings};
  if (settings.autocast == GT_F16)
    t.scaler = gt_scaler_create(gt_placement_device(model->mesh), NULL);
  t.optimizer =
      gt_adamw(gt_model_parameters(model->parameters), gt_model_parameter_count(model->parameters),
               GT_OPTIONS(gt_adamw_options, .lr = settings.lr, .weight_decay = 0.01,
                          .max_grad_norm = 1, .scaler = t.scaler));
  return t;
}

void trainer_destroy(trainer *t) {
  if (t->graph) {
    gt_graph_destroy(t->graph);
    gt_release(t->batch.ids);
    gt_release(t->batch.targets);
    gt_release(t->batch.starts);
  }
  gt_optimizer_destroy(t->optimizer);
  if (t->scaler)
    gt_scaler_destroy(t->scaler);
}

void trainer_autocast_begin(const trainer *t) {
  gt_device device = gt_placement_device(t->model->mesh);
  if (t->settings.autocast)
    gt_autocast_begin(device, t->settings.autocast);
  else
    gt_autocast_begin_disabled(device);
}

static gt_tensor step(void *context) {
  const trainer *t = context;
  trainer_autocast_begin(t);
  gt_tensor loss = gpt_loss(t->model, t->batch, t->settings.dropout);
  gt_autocast_end();
  gt_backward(gt_scaler_scale(t->scaler, loss));
  gt_optimizer_step(t->optimizer);
  return loss;
}

/* A graph reads the same tensors every time, so each batch is copied into those. */
static void feed(gt_tensor *input, gt_tensor value) {
  if (!gt_is_null(*input))
    gt_write(*input, NULL, value);
  else if (!gt_is_null(value))
    *input = gt_retain(gt_contiguous(value));
}

gt_tensor trainer_step(trainer *t, gpt_batch batch) {
  if (!t->settings.graph) {
    t->batch = batch;
    gt_scope scope = gt_scope_begin();
    return gt_scope_return(scope, step(t));
  }
  feed(&t->batch.ids, batch.ids);
  feed(&t->batch.targets, batch.targets);
  feed(&t->batch.starts, batch.starts);
  if (!t->graph)
    t->graph = gt_graph_create(step, t);
  return gt_graph_run(t->graph);
}
