/* The optimiser's state: sharded by ZeRO, and listed for saving. */
#include "engine/handle.h"
#include "nn/optim/state.h"
#include "tests/engine/job.h"

enum { WIDTH = 5, MOST_LAYERS = 10, STEPS = 4 };

/* More parameters than are gathered at once, except where ranks share a GPU, which is slow. */
static int depth(void) {
  return test_device == GT_CUDA && gt_world_size() > 1 ? 2 : MOST_LAYERS;
}

typedef struct trainer {
  gt_model *model;
  gt_layer layers[MOST_LAYERS];
  gt_tensor input;
  gt_scaler *scaler;
  gt_optimizer *optimizer;
  bool autocasts;
} trainer;

/* On 4 ranks the second axis splits the layers. That splits a bias's only dimension after the ZeRO
 * axis, so its shard of the state is not a part of its own shard. */
static trainer trainer_create(gt_sharding level, bool uses_sgd) {
  bool is_square = gt_world_size() == 4;
  gt_placement mesh = is_square ? gt_placement_create(test_device, GT_SHAPE(2, 2), NULL)
                                : gt_placement_all(test_device);
  trainer t = {.model = gt_model_create(mesh)};
  gt_manual_seed(1);
  for (int i = 0; i < depth(); i++)
    t.layers[i] = gt_model_linear(t.model, WIDTH, WIDTH, 0.5, "layer.%d", i);
  if (is_square)
    CHECK(gt_model_place(t.model, "layer.[02468].*", GT_ON(mesh, GT_B, GT_S(0))));
  CHECK(gt_model_shard(t.model, "*", 0, level) && gt_model_initialize(t.model));
  t.input =
      gt_randn(GT_SHAPE(6, WIDTH), GT_F32, is_square ? GT_ON(mesh, GT_S(0), GT_B) : ALL(GT_S(0)));
  t.scaler = gt_scaler_create(
      test_device, GT_OPTIONS(gt_scaler_options, .initial_scale = 4, .growth_interval = 3));
  const gt_tensor *parameters = gt_model_parameters(t.model);
  gt_sgd_options sgd = {sizeof sgd, .lr = 0.1, .momentum = 0.9, .max_grad_norm = 0.5,
                        .scaler = t.scaler};
  gt_adamw_options adamw = {sizeof adamw,        .lr = 0.02,           .epsilon = 1e-3,
                            .weight_decay = 0.1, .max_grad_norm = 0.5, .scaler = t.scaler};
  t.optimizer =
      uses_sgd ? gt_sgd(parameters, 2 * depth(), &sgd) : gt_adamw(parameters, 2 * depth(), &adamw);
  return t;
}

static void trainer_destroy(const trainer *t) {
  gt_optimizer_destroy(t->optimizer);
  gt_scaler_destroy(t->scaler);
  gt_model_destroy(t->model);
}

static gt_tensor step(void *context) {
  const trainer *t = context;
  gt_tensor x = t->input;
  if (t->autocasts)
    gt_autocast_begin(test_device, GT_BF16);
  for (int i = 0; i < depth(); i++)
    x = gt_tanh(gt_linear(x, t->layers[i].weight, t->layers[i].bias));
  gt_tensor loss = gt_sum(gt_mul(x, x), GT_ALL_DIMS, false);
  if (t->autocasts)
    gt_autocast_end();
  CHECK(gt_backward(gt_scaler_scale(t->scaler, loss)) && gt_optimizer_step(t->optimizer));
  return loss;
}

static void train(trainer *t, int steps) {
  for (int i = 0; i < steps; i++)
    step(t);
}

static state_list state_of(const trainer *t) {
  state_list list = {0};
  CHECK(optimizer_list_state("test", t->optimizer, &list));
  return list;
}

static void check_same_training(const trainer *a, const trainer *b, double tolerance) {
  for (int i = 0; i < 2 * depth(); i++)
    CHECK_SAME(gt_model_parameters(a->model)[i], gt_model_parameters(b->model)[i], tolerance);
  state_list first = state_of(a);
  state_list second = state_of(b);
  CHECK_EQUAL(first.count, second.count);
  for (int i = 0; i < first.count && i < second.count; i++) {
    CHECK(!strcmp(first.items[i].name, second.items[i].name));
    CHECK_SAME(first.items[i].value, second.items[i].value, tolerance);
  }
  free(first.items);
  free(second.items);
}

static void every_level_of_zero_gives_the_same_steps(void **state) {
  for (int uses_sgd = 0; uses_sgd < 2; uses_sgd++) {
    trainer plain = trainer_create(GT_SHARD_NOTHING, uses_sgd);
    train(&plain, STEPS);
    for (gt_sharding level = GT_SHARD_STATE; level <= GT_SHARD_PARAMETERS; level++) {
      job_case("%s, level %d", uses_sgd ? "sgd" : "adamw", level);
      trainer sharded = trainer_create(level, uses_sgd);
      train(&sharded, STEPS);
      check_same_training(&sharded, &plain, 1e-5);
      state_list list = state_of(&sharded);
      if (gt_world_size() > 1)
        CHECK(gt_layout_of(list.items[list.count - 1].value).sbp[0] == GT_S(0));
      free(list.items);
      trainer_destroy(&sharded);
    }
    trainer_destroy(&plain);
  }
}

static void a_graph_replays_sharded_steps_with_fresh_casts(void **state) {
  for (gt_sharding level = GT_SHARD_STATE; level <= GT_SHARD_PARAMETERS; level++) {
    job_case("level %d", level);
    trainer eager = trainer_create(level, false);
    trainer captured = trainer_create(level, false);
    eager.autocasts = captured.autocasts = true;
    gt_graph *graph = gt_graph_create(step, &captured);
    for (int i = 0; i < STEPS; i++) {
      for (int p = 0; p < 2 * depth(); p++)
        global_release(&handle_peek(gt_model_parameters(eager.model)[p])->parameter.cast);
      gt_tensor loss = step(&eager);
      CHECK_SAME(gt_graph_run(graph), loss, 1e-5);
    }
    check_same_training(&captured, &eager, 1e-5);
    gt_graph_destroy(graph);
    trainer_destroy(&eager);
    trainer_destroy(&captured);
  }
}

static void copy_into(gt_tensor to, gt_tensor from) {
  CHECK(gt_write(to, NULL, gt_detach(from)));
}

static void the_listed_state_resumes_training_on_another_layout(void **state) {
  trainer first = trainer_create(GT_SHARD_PARAMETERS, false);
  trainer second = trainer_create(GT_SHARD_STATE, false);
  CHECK(gt_optimizer_set_lr(first.optimizer, 0.05));
  train(&first, STEPS);
  state_list saved = state_of(&first);
  state_list loaded = state_of(&second);
  CHECK_EQUAL(saved.count, 3 + 3 * 2 * depth());
  gt_set_grad_enabled(false);
  for (int i = 0; i < saved.count; i++)
    copy_into(loaded.items[i].value, saved.items[i].value);
  for (int i = 0; i < 2 * depth(); i++)
    copy_into(gt_model_parameters(second.model)[i], gt_model_parameters(first.model)[i]);
  gt_set_grad_enabled(true);
  train(&first, 2);
  train(&second, 2);
  check_same_training(&second, &first, 1e-5);
  CHECK_EQUAL(gt_scaler_value(second.scaler), 16);
  free(saved.items);
  free(loaded.items);
  trainer_destroy(&first);
  trainer_destroy(&second);
}

static void a_step_is_a_write_to_the_state(void **state) {
  trainer t = trainer_create(GT_SHARD_STATE, false);
  train(&t, 1);
  gt_tensor mean = gt_optimizer_state(t.optimizer, t.layers[0].weight, "mean");
  gt_tensor before = gt_contiguous(mean);
  gt_tensor copy = gt_to_global(mean, gt_layout_of(mean));
  gt_tensor view = gt_detach(mean);
  train(&t, 1);
  CHECK_SAME(copy, before, 0);
  CHECK_NO_TENSOR(gt_neg(view), "is stale");
  trainer_destroy(&t);
}

static void the_gradient_norm_is_unscaled_and_not_clipped(void **state) {
  for (int variant = 0; variant < 4; variant++) {
    gt_tensor x = gt_parameter(VECTOR(ALL(GT_S(0)), 3, 4));
    gt_scaler *scaler = variant & 1 ? gt_scaler_create(test_device, NULL) : NULL;
    gt_optimizer *optimizer =
        gt_sgd(&x, 1, GT_OPTIONS(gt_sgd_options, .max_grad_norm = variant & 2, .scaler = scaler));
    gt_tensor norm = gt_optimizer_gradient_norm(optimizer);
    gt_backward(gt_scaler_scale(scaler, gt_sum(gt_mul(x, x), GT_ALL_DIMS, false)));
    CHECK(gt_optimizer_step(optimizer));
    CHECK_NEAR(gt_item(norm), 10, 1e-6);
    gt_optimizer_destroy(optimizer);
    if (scaler)
      gt_scaler_destroy(scaler);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(every_level_of_zero_gives_the_same_steps),
      JOB_TEST(a_graph_replays_sharded_steps_with_fresh_casts),
      JOB_TEST(the_listed_state_resumes_training_on_another_layout),
      JOB_TEST(a_step_is_a_write_to_the_state),
      JOB_TEST(the_gradient_norm_is_unscaled_and_not_clipped),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
