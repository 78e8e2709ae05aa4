#include "tests/parallel/toy.h"

#include "sbp/layout.h"

#include <fnmatch.h>
#include <math.h>

static int stage_of(const toy *t, int block) {
  return block * t->settings.stages / BLOCKS;
}

static gt_layout by_rows(gt_placement placement) {
  return layout_replace(gt_layout_broadcast(placement), GT_B, GT_S(0));
}

static void declare(toy *t) {
  const double deviation = 0.5;
  t->model = gt_model_create(t->placements[0]);
  t->table = gt_model_parameter(t->model, GT_SHAPE(CLASSES, WIDTH),
                                (gt_initializer){.deviation = deviation}, "table");
  for (int i = 0; i < BLOCKS; i++) {
    int stage = stage_of(t, i);
    t->blocks[i].dropout = t->settings.dropout;
    t->blocks[i].norm = gt_model_layer_norm(t->model, WIDTH, "%d.%d.norm", stage, i);
    t->blocks[i].up = gt_model_linear(t->model, WIDTH, HIDDEN, deviation, "%d.%d.up", stage, i);
    t->blocks[i].down = gt_model_linear(t->model, HIDDEN, WIDTH, deviation, "%d.%d.down", stage, i);
  }
  t->output = gt_model_site(t->model, "%d.output", t->settings.stages - 1);
  for (int stage = 0; stage < t->settings.stages; stage++) {
    t->inputs[stage] = gt_model_site(t->model, "%d.input", stage);
    gt_model_place(t->model, (char[]){(char)('0' + stage), '.', '*', 0},
                   gt_layout_broadcast(t->placements[stage]));
    gt_model_place(t->model, (char[]){(char)('0' + stage), '.', 'i', '*', 0},
                   by_rows(t->placements[stage]));
  }
  gt_sharding_options sharding = t->settings.sharding;
  sharding.size = sizeof sharding;
  sharding.level = t->settings.zero;
  gt_model_shard_with(t->model, "*", &sharding);
  gt_model_initialize(t->model);
  for (int i = 0; t->settings.frozen && i < TOY_PARAMETERS; i++)
    if (!fnmatch(t->settings.frozen, gt_model_parameter_name(t->model, i), 0))
      gt_set_requires_grad(gt_model_parameters(t->model)[i], false);
}

static void make_data(toy *t) {
  const toy_settings *s = &t->settings;
  const gt_placement last = t->placements[s->stages - 1];
  const int rows = s->plain ? MICRO_ROWS * s->micro_batches : MICRO_ROWS;
  int32_t ids[MOST_MICRO_BATCHES * MICRO_ROWS];
  int32_t labels[MOST_MICRO_BATCHES * MICRO_ROWS];
  for (int i = 0; i < MICRO_ROWS * s->micro_batches; i++) {
    ids[i] = (i * i + i / 2) % CLASSES;
    bool counts = !s->counts || i % MICRO_ROWS < s->counts[i / MICRO_ROWS];
    labels[i] = counts ? (3 * i + 1) % CLASSES : GT_IGNORED_LABEL;
  }
  for (int i = 0, first = 0; first < MICRO_ROWS * s->micro_batches; i++, first += rows) {
    t->ids[i] = gt_from_host(ids + first, GT_SHAPE(rows), GT_I32, by_rows(t->placements[0]));
    t->labels[i] = gt_from_host(labels + first, GT_SHAPE(rows), GT_I32, by_rows(last));
  }
  if (s->counts)
    t->counts =
        gt_from_host(s->counts, GT_SHAPE(s->micro_batches), GT_I32, gt_layout_broadcast(last));
}

void toy_create(toy *t, toy_settings settings) {
  static const int ranks[] = {0, 1, 2, 3};
  settings.stages += !settings.stages;
  settings.replicas += !settings.replicas;
  settings.micro_batches += !settings.micro_batches;
  *t = (toy){.settings = settings};
  const gt_shape mesh = settings.hosts
                            ? GT_SHAPE(settings.hosts, settings.replicas / settings.hosts)
                            : GT_SHAPE(settings.replicas);
  for (int stage = 0; stage < settings.stages; stage++) {
    const int first = (settings.workers ? stage % settings.workers : stage) * settings.replicas;
    t->placements[stage] = gt_placement_create(test_device, mesh, ranks + first);
  }
  gt_manual_seed(5);
  declare(t);
  make_data(t);
  if (settings.autocast == GT_F16)
    t->scaler = gt_scaler_create(test_device, GT_OPTIONS(gt_scaler_options, .initial_scale = 256));
  t->optimizer = gt_sgd(gt_model_parameters(t->model), TOY_PARAMETERS,
                        GT_OPTIONS(gt_sgd_options, .lr = 0.03, .momentum = 0.9, .weight_decay = 0.1,
                                   .scaler = t->scaler));
}

void toy_destroy(toy *t) {
  gt_optimizer_destroy(t->optimizer);
  gt_scaler_destroy(t->scaler);
  gt_model_destroy(t->model);
}

static gt_tensor branch(const gt_tensor *inputs, void *context) {
  const toy_block *block = context;
  gt_tensor x = gt_layer_norm(inputs[0], block->norm.weight, block->norm.bias, NULL);
  x = gt_tanh(gt_linear(x, block->up.weight, block->up.bias));
  x = gt_linear(x, block->down.weight, block->down.bias);
  return block->dropout ? gt_dropout(x, 0.25) : x;
}

static gt_tensor run_stage(int stage, int micro_batch, gt_tensor x, void *context) {
  toy *t = context;
  x = gt_site_apply(t->inputs[stage], stage == 0 ? gt_embedding(t->table, t->ids[micro_batch]) : x);
  for (int i = 0; i < BLOCKS; i++) {
    if (stage_of(t, i) != stage)
      continue;
    x = gt_add(x, t->settings.recompute ? gt_recompute(branch, &x, 1, &t->blocks[i])
                                        : branch(&x, &t->blocks[i]));
  }
  if (stage < t->settings.stages - 1)
    return x;
  x = gt_linear(x, gt_site_apply(t->output, t->table), GT_NONE);
  return gt_cross_entropy(x, t->labels[micro_batch], NULL);
}

gt_tensor toy_loss(toy *t) {
  const toy_settings *s = &t->settings;
  gt_scope scope = gt_scope_begin();
  gt_tensor x = GT_NONE;
  if (s->autocast)
    gt_autocast_begin(test_device, s->autocast);
  for (int stage = 0; s->plain && stage < s->stages; stage++)
    x = run_stage(stage, 0, x, t);
  if (!s->plain)
    x = gt_pipeline_step(GT_OPTIONS(gt_pipeline_options, .forward = run_stage, .context = t,
                                    .stages = s->stages, .placements = t->placements,
                                    .micro_batches = s->micro_batches, .target_counts = t->counts,
                                    .scaler = t->scaler, .schedule = s->schedule));
  if (s->autocast)
    gt_autocast_end();
  if (s->plain && gt_requires_grad(x))
    gt_backward(gt_scaler_scale(t->scaler, x));
  return gt_scope_return(scope, x);
}

static gt_tensor step(void *context) {
  toy *t = context;
  gt_tensor loss = toy_loss(t);
  gt_optimizer_step(t->optimizer);
  return loss;
}

enum { STEPS = 3, RESULTS = STEPS + 1 + TOY_PARAMETERS * CLASSES * WIDTH };

/* Gives the losses, one more with gradients off, and the weights. */
static void train(toy_settings settings, double *results) {
  gt_scope scope = gt_scope_begin();
  toy t;
  toy_create(&t, settings);
  gt_graph *graph = gt_graph_create(step, &t);
  for (int i = 0; i < STEPS; i++)
    *results++ = gt_item(settings.graph ? gt_graph_run(graph) : step(&t));
  gt_set_grad_enabled(false);
  *results++ = gt_item(toy_loss(&t));
  gt_set_grad_enabled(true);
  for (int i = 0; i < TOY_PARAMETERS; i++, results += (size_t)CLASSES * WIDTH)
    gt_to_host(gt_model_parameters(t.model)[i], GT_F64, results, sizeof(double[CLASSES][WIDTH]));
  gt_graph_destroy(graph);
  toy_destroy(&t);
  gt_scope_end(scope);
}

void check_same_training(toy_settings settings, toy_settings reference, double tolerance) {
  double results[RESULTS] = {0};
  double expected[RESULTS] = {0};
  job_case("%d stages of %d ranks, %d micro-batches, ZeRO %d", settings.stages, settings.replicas,
           settings.micro_batches, settings.zero);
  train(reference, expected);
  train(settings, results);
  CHECK(expected[STEPS] != expected[0]);
  for (int i = 0; i < RESULTS; i++)
    if (!CHECK_NEAR(results[i], expected[i], tolerance))
      return;
}

void check_training(toy_settings settings, double tolerance) {
  toy_settings reference = {.micro_batches = settings.micro_batches,
                            .autocast = settings.autocast,
                            .frozen = settings.frozen,
                            .counts = settings.counts,
                            .plain = true};
  check_same_training(settings, reference, tolerance);
}

double distance(gt_tensor a, gt_tensor b) {
  double values[2][MOST_TEST_ELEMENTS] = {{0}};
  double largest = 0;
  gt_to_host(a, GT_F64, values[0], sizeof values[0]);
  gt_to_host(b, GT_F64, values[1], sizeof values[1]);
  for (int i = 0; i < MOST_TEST_ELEMENTS && !isnan(largest); i++)
    if (!(fabs(values[0][i] - values[1][i]) <= largest))
      largest = fabs(values[0][i] - values[1][i]);
  return largest;
}
