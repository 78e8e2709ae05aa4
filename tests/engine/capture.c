/* Graphs. On a GPU the first run is eager, the second is captured and the rest are replays. */
#include "tests/engine/job.h"

#include <math.h>
#include <string.h>

enum { STEPS = 7, ROWS = 6, WIDTH = 8, HIDDEN = 16 };

typedef struct recipe {
  gt_layout rows, up, down;
  gt_dtype low; /* autocast's, or none */
  bool recompute;
} recipe;

typedef struct trainer {
  recipe how;
  gt_tensor x, labels, weights[2];
  gt_scaler *scaler;
  gt_optimizer *adamw;
  int calls;
} trainer;

static gt_tensor hidden_layer(const gt_tensor *inputs, void *context) {
  return gt_dropout(gt_gelu(gt_linear(inputs[0], inputs[1], GT_NONE)), 0.25);
}

static gt_tensor loss_of(trainer *t) {
  gt_tensor inputs[] = {t->x, t->weights[0]};
  if (t->how.low)
    gt_autocast_begin(test_device, t->how.low);
  gt_tensor hidden =
      t->how.recompute ? gt_recompute(hidden_layer, inputs, 2, NULL) : hidden_layer(inputs, NULL);
  gt_tensor loss = gt_cross_entropy(gt_linear(hidden, t->weights[1], GT_NONE), t->labels, NULL);
  if (t->how.low)
    gt_autocast_end();
  return loss;
}

static gt_tensor training_step(void *context) {
  trainer *t = context;
  t->calls++;
  gt_tensor loss = loss_of(t);
  gt_backward(gt_scaler_scale(t->scaler, loss));
  gt_optimizer_step(t->adamw);
  return loss;
}

static trainer make_trainer(recipe how) {
  gt_manual_seed(3);
  trainer t = {.how = how};
  t.x = gt_zeros(GT_SHAPE(ROWS, WIDTH), GT_F32, how.rows);
  t.labels = gt_randint(0, WIDTH, GT_SHAPE(ROWS), GT_I64, how.rows);
  t.weights[0] = gt_parameter(gt_randn(GT_SHAPE(HIDDEN, WIDTH), GT_F32, how.up));
  t.weights[1] = gt_parameter(gt_randn(GT_SHAPE(WIDTH, HIDDEN), GT_F32, how.down));
  if (how.low == GT_F16)
    t.scaler = gt_scaler_create(
        test_device, GT_OPTIONS(gt_scaler_options, .initial_scale = 64, .growth_interval = 2));
  t.adamw = gt_adamw(
      t.weights, 2,
      GT_OPTIONS(gt_adamw_options, .weight_decay = 0.1, .max_grad_norm = 1, .scaler = t.scaler));
  return t;
}

typedef struct history {
  gt_tensor losses[STEPS], between, weights[2];
  double scale;
  int64_t collectives;
} history;

/* Between steps come new inputs, a new rate, other random draws and a write to a weight. With a
 * scaler, one step overflows. */
static history train(recipe how, bool captured) {
  trainer t = make_trainer(how);
  history h = {.weights = {t.weights[0], t.weights[1]}};
  gt_graph *graph = gt_graph_create(training_step, &t);
  gt_collective_reset();
  for (int step = 0; step < STEPS; step++) {
    gt_tensor x = gt_randn(GT_SHAPE(ROWS, WIDTH), GT_F32, how.rows);
    CHECK(gt_write(t.x, NULL, t.scaler && step == 3 ? gt_mul(x, gt_scalar(1e6)) : x));
    CHECK(gt_optimizer_set_lr(t.adamw, 0.1 / (step + 1)));
    h.losses[step] = captured ? gt_graph_run(graph) : training_step(&t);
    gt_set_grad_enabled(false);
    if (step == 3)
      CHECK(gt_write(t.weights[0], NULL, gt_mul(t.weights[0], gt_scalar(0.5))));
    if (step == 5)
      h.between = loss_of(&t);
    gt_set_grad_enabled(true);
  }
  h.collectives = gt_collective_count(GT_ANY_COLLECTIVE);
  h.scale = t.scaler ? gt_scaler_value(t.scaler) : 1;
  CHECK_EQUAL(t.calls, captured && test_device == GT_CUDA ? 2 : STEPS);
  gt_optimizer_destroy(t.adamw);
  gt_scaler_destroy(t.scaler);
  gt_graph_destroy(graph);
  return h;
}

static void replays_give_the_eager_losses(void **state) {
  const recipe recipes[] = {{HERE, HERE, HERE, GT_BF16, false},
                            {ALL(GT_S(0)), ALL(GT_B), ALL(GT_B), GT_DTYPE_DEFAULT, false},
                            {ALL(GT_S(0)), ALL(GT_B), ALL(GT_B), GT_F16, true},
                            {ALL(GT_B), ALL(GT_S(0)), ALL(GT_S(1)), GT_BF16, false}};
  gt_set_deterministic(true);
  for (int i = 0; i < COUNT_OF(recipes); i++) {
    history eager = train(recipes[i], false);
    history captured = train(recipes[i], true);
    for (int step = 0; step < STEPS; step++) {
      job_case("recipe %d, step %d", i, step);
      double expected = gt_item(eager.losses[step]);
      if (CHECK(isfinite(expected) != (recipes[i].low == GT_F16 && step == 3)) &&
          isfinite(expected))
        CHECK_EQUAL(gt_item(captured.losses[step]), expected);
    }
    CHECK_SAME(captured.between, eager.between, 0);
    CHECK_SAME(captured.weights[0], eager.weights[0], 0);
    CHECK_SAME(captured.weights[1], eager.weights[1], 0);
    CHECK_EQUAL(captured.scale, recipes[i].low == GT_F16 ? 128 : 1);
    CHECK_EQUAL(captured.collectives, eager.collectives);
  }
  gt_set_deterministic(false);
}

static gt_tensor drop_half(void *x) {
  return gt_dropout(*(gt_tensor *)x, 0.5);
}

static void each_replay_draws_a_new_mask_from_the_seed_in_force(void **state) {
  gt_tensor x = gt_ones(GT_SHAPE(100), GT_F32, ALL(GT_S(0)));
  gt_graph *graph = gt_graph_create(drop_half, &x);
  gt_tensor masks[4];
  for (int run = 0; run < 4; run++)
    masks[run] = gt_graph_run(graph);
  CHECK(gt_item(gt_any(gt_ne(masks[2], masks[3]), GT_ALL_DIMS, false)));
  gt_manual_seed(0);
  for (int run = 0; run < 4; run++)
    CHECK_SAME(masks[run], drop_half(&x), 0);
  gt_manual_seed(9);
  gt_tensor replayed = gt_graph_run(graph);
  gt_manual_seed(9);
  CHECK_SAME(replayed, drop_half(&x), 0);
  gt_graph_destroy(graph);
}

static gt_tensor increment(void *x) {
  gt_write(*(gt_tensor *)x, NULL, gt_add(*(gt_tensor *)x, gt_scalar(1)));
  return GT_NONE;
}

static gt_tensor negate(void *x) {
  return gt_neg(*(gt_tensor *)x);
}

static void a_replay_counts_as_a_write(void **state) {
  gt_tensor x = VECTOR(ALL(GT_B), 0);
  gt_graph *graph = gt_graph_create(increment, &x);
  for (int run = 0; run < 4; run++) {
    gt_tensor view = gt_detach(x);
    gt_tensor copy = gt_cast(x, GT_F32);
    CHECK(gt_is_null(gt_graph_run(graph)) && !gt_error());
    CHECK_NO_TENSOR(gt_neg(view), "is stale");
    CHECK_VALUES(copy, run);
  }
  gt_tensor view = gt_detach(x);
  gt_graph *reader = gt_graph_create(negate, &view);
  for (int run = 0; run < 3; run++)
    CHECK_VALUES(gt_graph_run(reader), -4);
  gt_graph_run(graph);
  CHECK_NO_TENSOR(gt_graph_run(reader), "is stale");
  gt_graph_destroy(reader);
  gt_graph_destroy(graph);
}

static gt_tensor pass_to_last_rank(void *x) {
  int last = gt_world_size() - 1;
  gt_placement there = gt_placement_create(test_device, GT_SHAPE(1), &last);
  return gt_to_global(gt_neg(*(gt_tensor *)x), GT_ON(there, GT_B));
}

static void a_rank_that_only_receives_is_captured_too(void **state) {
  gt_layout first = GT_ON(gt_placement_create(test_device, GT_SHAPE(1), NULL), GT_B);
  gt_tensor x = VECTOR(first, 0);
  gt_graph *graph = gt_graph_create(pass_to_last_rank, &x);
  for (int run = 1; run <= 4; run++) {
    CHECK(gt_write(x, NULL, VECTOR(first, run)));
    CHECK_VALUES(gt_graph_run(graph), -run);
  }
  gt_graph_destroy(graph);
}

static gt_tensor find_gradient(void *w) {
  gt_backward(gt_sum(gt_mul(*(gt_tensor *)w, *(gt_tensor *)w), GT_ALL_DIMS, false));
  return GT_NONE;
}

static void a_step_may_leave_gradients_but_not_find_them(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_S(0)), 1, 2));
  gt_graph *graph = gt_graph_create(find_gradient, &w);
  gt_tensor gradients[4];
  gt_set_grad_enabled(false);
  for (int run = 0; run < 4; run++) {
    CHECK(gt_zero_grad(w) && gt_write(w, NULL, VECTOR(ALL(GT_B), run)));
    gt_set_grad_enabled(true);
    gt_graph_run(graph);
    gradients[run] = gt_grad(w);
    gt_set_grad_enabled(false);
  }
  gt_set_grad_enabled(true);
  for (int run = 0; run < 4; run++)
    CHECK_VALUES(gradients[run], 2 * run, 4);
  CHECK_RAISES(gt_graph_run(graph), "cannot use the gradient that \\[2] f32 S(0) had before it");
  gt_graph_destroy(graph);
}

static const char *const FORBIDDEN[] = {
    "gt_item",        "gt_to_host", "gt_print",        "from_host",   "gt_optimizer_set_lr",
    "gt_manual_seed", "gt_barrier", "gt_borrow",       "gt_shard_of", "gt_synchronize",
    "gt_to_global",   "gt_adamw",   "gt_scaler_create"};

typedef struct offender {
  trainer t;
  int call, from_run;
} offender;

static gt_tensor offend(void *context) {
  offender *o = context;
  gt_tensor loss = loss_of(&o->t);
  double host = 0;
  gt_backward(loss);
  switch (o->t.calls++ < o->from_run ? -1 : o->call) {
  case 0:
    gt_item(loss);
    break;
  case 1:
    gt_to_host(loss, GT_F64, &host, sizeof host);
    break;
  case 2:
    gt_print(loss);
    break;
  case 3:
    gt_from_host(&host, GT_SCALAR, GT_F64, HERE);
    break;
  case 4:
    gt_optimizer_set_lr(o->t.adamw, 1);
    break;
  case 5:
    gt_manual_seed(1);
    break;
  case 6:
    gt_barrier();
    break;
  case 7:
    gt_borrow(&host, GT_SCALAR, GT_F64, GT_CPU, NULL);
    break;
  case 8:
    gt_shard_of(loss, NULL, &(gt_shard){0});
    break;
  case 9:
    gt_synchronize();
    break;
  case 10:
    gt_to_global(gt_to_local(loss), ALL(GT_B));
    break;
  case 11:
    gt_adamw(o->t.weights, 1, NULL);
    break;
  case 12:
    gt_scaler_create(test_device, NULL);
    break;
  default:
    break;
  }
  gt_zero_grad(o->t.weights[0]);
  gt_zero_grad(o->t.weights[1]);
  return loss;
}

static void what_cannot_be_captured_is_named_and_does_no_harm(void **state) {
  for (int i = 0; i < 2 * COUNT_OF(FORBIDDEN); i++) {
    offender o = {make_trainer((recipe){HERE, HERE, HERE, GT_BF16, false}), i / 2, i % 2};
    gt_graph *graph = gt_graph_create(offend, &o);
    job_case("%s in run %d", FORBIDDEN[o.call], o.from_run);
    if (o.from_run)
      CHECK(!gt_is_null(gt_graph_run(graph)));
    gt_set_grad_enabled(false);
    CHECK(gt_write(o.t.x, NULL, gt_add(o.t.x, gt_scalar(1))));
    CHECK(gt_write(o.t.weights[1], NULL, gt_mul(o.t.weights[1], gt_scalar(0))));
    gt_set_grad_enabled(true);
    CHECK(gt_is_null(gt_graph_run(graph)) && gt_error() && strstr(gt_error(), FORBIDDEN[o.call]));
    CHECK_REFUSED(false, "cannot be captured in a graph");
    CHECK_NEAR(gt_item(loss_of(&o.t)), log(WIDTH), 1e-5);
    gt_graph_destroy(graph);
    gt_optimizer_destroy(o.t.adamw);
  }
}

static gt_tensor use_both_devices(void *x) {
  gt_neg(((gt_tensor *)x)[0]);
  return gt_neg(((gt_tensor *)x)[1]);
}

static gt_tensor move_to_host(void *x) {
  return gt_to_device(*(gt_tensor *)x, GT_CPU);
}

static void a_step_on_the_gpu_cannot_use_the_host(void **state) {
  if (test_device != GT_CUDA || gt_world_size() > 1)
    skip();
  gt_tensor x[] = {VECTOR(HERE, 1), VECTOR(GT_LOCAL(GT_CPU), 1)};
  gt_graph *graphs[] = {gt_graph_create(use_both_devices, x), gt_graph_create(move_to_host, x)};
  CHECK_NO_TENSOR(gt_graph_run(graphs[0]), "neg on the cpu cannot be captured");
  CHECK_NO_TENSOR(gt_graph_run(graphs[1]), "to_device cannot be captured");
  gt_graph_destroy(graphs[0]);
  gt_graph_destroy(graphs[1]);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(replays_give_the_eager_losses),
      JOB_TEST(each_replay_draws_a_new_mask_from_the_seed_in_force),
      JOB_TEST(a_replay_counts_as_a_write),
      JOB_TEST(a_rank_that_only_receives_is_captured_too),
      JOB_TEST(a_step_may_leave_gradients_but_not_find_them),
      JOB_TEST(what_cannot_be_captured_is_named_and_does_no_harm),
      JOB_TEST(a_step_on_the_gpu_cannot_use_the_host),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
