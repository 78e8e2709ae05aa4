#include "tests/endurance/learner.h"

#include <math.h>

enum { CPU_WIDTH = 8, GPU_WIDTH = 64 };

bool learner_create(learner *l, gt_layout rows, bool mixed) {
  *l = (learner){rows, gt_placement_device(rows.placement),
                 .model = gt_model_create(rows.placement)};
  l->width = l->device == GT_CPU ? CPU_WIDTH : GPU_WIDTH;
  l->tokens = gt_model_parameter(l->model, GT_SHAPE(l->width, l->width),
                                 (gt_initializer){.deviation = 0.1}, "tokens");
  l->norm = gt_model_layer_norm(l->model, l->width, "norm");
  l->mix = gt_model_linear(l->model, l->width, 3 * l->width, 0.1, "mix");
  if (!gt_model_initialize(l->model))
    return false;
  l->scaler = mixed ? gt_scaler_create(l->device, NULL) : NULL;
  l->optimizer = gt_adamw(gt_model_parameters(l->model), gt_model_parameter_count(l->model),
                          GT_OPTIONS(gt_adamw_options, .max_grad_norm = 1, .scaler = l->scaler));
  return !gt_error();
}

void learner_destroy(const learner *l) {
  gt_optimizer_destroy(l->optimizer);
  gt_scaler_destroy(l->scaler);
  gt_model_destroy(l->model);
}

static gt_tensor attend(const gt_tensor *inputs, void *context) {
  const learner *l = context;
  gt_tensor x = gt_layer_norm(inputs[0], l->norm.weight, l->norm.bias, NULL);
  gt_tensor qkv = gt_linear_activation(x, l->mix.weight, l->mix.bias, GT_ACTIVATION_GELU_TANH);
  return gt_attention(qkv, GT_NONE, GT_NONE,
                      GT_OPTIONS(gt_attention_options, .query_layout = GT_B_M_H3K,
                                 .head_size = l->width, .mask = GT_CAUSAL_FROM_TOP_LEFT));
}

static gt_tensor forward(int stage, int micro_batch, gt_tensor input, void *context) {
  const learner *l = context;
  gt_tensor ids = gt_randint(0, l->width, l->batch, GT_I32, l->rows);
  gt_tensor x = gt_embedding(l->tokens, ids);
  x = gt_add(x, gt_dropout(gt_recompute(attend, &x, 1, (void *)l), 0.1));
  gt_tensor logits = gt_reshape(gt_linear(x, l->tokens, GT_NONE), GT_SHAPE(-1, l->width));
  return gt_cross_entropy(logits, gt_reshape(ids, GT_SHAPE(-1)), NULL);
}

gt_tensor learner_train(void *context) {
  const learner *l = context;
  if (l->scaler)
    gt_autocast_begin(l->device, GT_F16);
  gt_tensor loss =
      gt_pipeline_step(GT_OPTIONS(gt_pipeline_options, .forward = forward, .context = context,
                                  .micro_batches = 2, .scaler = l->scaler));
  if (l->scaler)
    gt_autocast_end();
  gt_optimizer_step(l->optimizer);
  return loss;
}

double learner_step(learner *l, int64_t rows, int64_t length) {
  l->batch = GT_SHAPE(rows, length);
  gt_scope scope = gt_scope_begin();
  gt_tensor loss = learner_train(l);
  double value = gt_error() ? NAN : gt_item(loss);
  gt_scope_end(scope);
  return value;
}
