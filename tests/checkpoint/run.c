#include "tests/checkpoint/run.h"

#include "runtime/error.h"

#include <math.h>
#include <stdlib.h>

run *run_create(const char *folder, gt_layout weight, gt_sharding level) {
  run *r = checked_calloc(1, sizeof *r);
  *r = (run){weight.placement, gt_model_create(weight.placement), .best_loss = INFINITY};
  r->layer = gt_model_linear(r->model, 3, 2, 1, "layer");
  gt_model_place(r->model, "layer.weight", weight);
  gt_model_shard(r->model, "*", 0, level);
  gt_model_initialize(r->model);
  r->scaler = gt_scaler_create(gt_placement_device(r->placement),
                               GT_OPTIONS(gt_scaler_options, .growth_interval = 2));
  r->optimizer = gt_adamw(gt_model_parameters(r->model), 2,
                          GT_OPTIONS(gt_adamw_options, .lr = 0.1, .scaler = r->scaler));
  r->checkpoint = gt_checkpoint_open(folder);
  gt_checkpoint_add_model(r->checkpoint, r->model);
  gt_checkpoint_add_optimizer(r->checkpoint, "adamw", r->optimizer);
  gt_checkpoint_add_integer(r->checkpoint, "step", &r->step);
  gt_checkpoint_add_real(r->checkpoint, "best_loss", &r->best_loss);
  return r;
}

double run_step(run *r) {
  gt_scope scope = gt_scope_begin();
  gt_tensor x = gt_randn(GT_SHAPE(4, 3), GT_F32, gt_layout_broadcast(r->placement));
  gt_tensor y = gt_linear(x, r->layer.weight, r->layer.bias);
  gt_tensor error = gt_sub(y, gt_integer(++r->step));
  gt_tensor loss = gt_mean(gt_mul(error, error), GT_ALL_DIMS, false);
  gt_backward(gt_scaler_scale(r->scaler, loss));
  gt_optimizer_step(r->optimizer);
  if (r->step == 2)
    gt_optimizer_set_lr(r->optimizer, 0.3);
  double value = gt_item(loss);
  r->best_loss = fmin(r->best_loss, value);
  gt_scope_end(scope);
  return value;
}

bool run_destroy(run *r) {
  bool saved = gt_checkpoint_close(r->checkpoint);
  gt_optimizer_destroy(r->optimizer);
  gt_scaler_destroy(r->scaler);
  gt_model_destroy(r->model);
  free(r);
  return saved;
}
