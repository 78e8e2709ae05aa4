#include "examples/resnet/trainer.h"

/* Biases and the scales of batch norm do not decay. */
static void spare_vectors(gt_optimizer *optimizer, const gt_tensor *parameters, int count) {
  for (int i = 0; i < count; i++)
    if (gt_shape_of(parameters[i]).ndim == 1)
      gt_optimizer_group(optimizer, &parameters[i], 1,
                         GT_OPTIONS(gt_group_options, .weight_decay = GT_ZERO));
}

trainer trainer_create(const resnet *net, const flags *f) {
  trainer t = {net, f};
  const gt_tensor *parameters = gt_model_parameters(net->model);
  int count = gt_model_parameter_count(net->model);
  if (f->common.autocast == GT_F16)
    t.scaler = gt_scaler_create(f->common.device, NULL);
  if (f->sgd)
    t.optimizer = gt_sgd(
        parameters, count,
        GT_OPTIONS(gt_sgd_options, .momentum = 0.9, .weight_decay = 1e-4, .scaler = t.scaler));
  else
    t.optimizer = gt_adamw(parameters, count,
                           GT_OPTIONS(gt_adamw_options, .weight_decay = 0.05, .scaler = t.scaler));
  spare_vectors(t.optimizer, parameters, count);
  return t;
}

void trainer_destroy(trainer *t) {
  gt_graph_destroy(t->graph);
  gt_release(t->images);
  gt_release(t->labels);
  gt_optimizer_destroy(t->optimizer);
  if (t->scaler)
    gt_scaler_destroy(t->scaler);
}

gt_tensor run_network(const resnet *net, const flags *f, gt_tensor images, bool training) {
  if (f->common.autocast)
    gt_autocast_begin(f->common.device, f->common.autocast);
  else
    gt_autocast_begin_disabled(f->common.device);
  gt_tensor logits = resnet_forward(net, images, training);
  gt_autocast_end();
  return logits;
}

static gt_tensor score(gt_tensor loss, gt_tensor logits, gt_tensor labels) {
  gt_tensor hits = gt_eq(gt_argmax(gt_detach(logits), GT_DIMS(1), false), labels);
  gt_tensor parts[] = {gt_detach(loss), gt_sum(gt_cast(hits, GT_F32), GT_ALL_DIMS, false)};
  return gt_stack(parts, 2, 0);
}

static gt_tensor train(const trainer *t, gt_tensor images, gt_tensor labels) {
  gt_scope scope = gt_scope_begin();
  gt_tensor logits = run_network(t->net, t->flags, images, true);
  gt_tensor loss = gt_cross_entropy(logits, labels, NULL);
  gt_backward(gt_scaler_scale(t->scaler, loss));
  gt_optimizer_step(t->optimizer);
  return gt_scope_return(scope, score(loss, logits, labels));
}

static gt_tensor train_on_inputs(void *context) {
  const trainer *t = context;
  return train(t, t->images, t->labels);
}

gt_tensor trainer_step(trainer *t, gt_image_batch batch) {
  if (!t->flags->common.graph || gt_size(batch.labels, 0) != t->flags->common.batch)
    return train(t, batch.images, batch.labels);
  if (t->graph) {
    gt_write(t->images, NULL, batch.images);
    gt_write(t->labels, NULL, batch.labels);
  } else {
    t->images = gt_retain(gt_contiguous(batch.images));
    t->labels = gt_retain(gt_contiguous(batch.labels));
    t->graph = gt_graph_create(train_on_inputs, t);
  }
  return gt_graph_run(t->graph);
}

gt_tensor evaluate_batch(const resnet *net, const flags *f, gt_image_batch batch) {
  gt_scope scope = gt_scope_begin();
  bool recording = gt_set_grad_enabled(false);
  gt_tensor logits = run_network(net, f, batch.images, false);
  gt_tensor result = score(gt_cross_entropy(logits, batch.labels, NULL), logits, batch.labels);
  gt_set_grad_enabled(recording);
  return gt_scope_return(scope, result);
}
