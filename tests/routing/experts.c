/* Mixtures of experts whose rows are routed, against a loop in f64. */
#include "tests/engine/job.h"

#include <math.h>

enum { WIDTH = 8, HIDDEN = 3, MOST_EXPERTS = 5, MOST_TOKENS = 30, MOST_CHOSEN = 2 };
enum { X, WEIGHTS, GATE_UP, DOWN, FLOATS };

typedef enum habit { AT_RANDOM, ALL_ONE_EXPERT, EACH_TWICE } habit;

typedef struct problem {
  int64_t experts, batch, length, chosen;
  double choices[MOST_TOKENS * MOST_CHOSEN], seed[MOST_TOKENS * WIDTH], result[MOST_TOKENS * WIDTH];
  double in[FLOATS][MOST_TEST_ELEMENTS], gradient[FLOATS][MOST_TEST_ELEMENTS];
} problem;

static void add_one_choice(problem *p, int64_t token, int64_t pair) {
  const int64_t expert = (int64_t)p->choices[pair];
  const double *x = &p->in[X][token * WIDTH];
  const double weight = p->in[WEIGHTS][pair];
  for (int64_t h = 0; h < HIDDEN; h++) {
    const int64_t gate_row = (2 * expert * HIDDEN + h) * WIDTH;
    const int64_t up_row = gate_row + (int64_t)HIDDEN * WIDTH;
    double gate = 0;
    double up = 0;
    double slope = 0;
    for (int w = 0; w < WIDTH; w++) {
      gate += p->in[GATE_UP][gate_row + w] * x[w];
      up += p->in[GATE_UP][up_row + w] * x[w];
    }
    const double open = 1 / (1 + exp(-gate));
    const double hidden = gate * open * up;
    for (int w = 0; w < WIDTH; w++) {
      const int64_t at = (expert * WIDTH + w) * HIDDEN + h;
      p->result[token * WIDTH + w] += weight * hidden * p->in[DOWN][at];
      p->gradient[DOWN][at] += weight * hidden * p->seed[token * WIDTH + w];
      slope += p->in[DOWN][at] * p->seed[token * WIDTH + w];
    }
    p->gradient[WEIGHTS][pair] += slope * hidden;
    const double to_gate = weight * slope * up * open * (1 + gate * (1 - open));
    const double to_up = weight * slope * gate * open;
    for (int w = 0; w < WIDTH; w++) {
      p->gradient[GATE_UP][gate_row + w] += to_gate * x[w];
      p->gradient[GATE_UP][up_row + w] += to_up * x[w];
      p->gradient[X][token * WIDTH + w] +=
          to_gate * p->in[GATE_UP][gate_row + w] + to_up * p->in[GATE_UP][up_row + w];
    }
  }
}

/* The values are eighths, which bf16 holds exactly. */
static problem problem_draw(int64_t experts, int64_t batch, int64_t length, int64_t chosen,
                            habit how) {
  problem p = {experts, batch, length, chosen};
  for (int i = 0; i < FLOATS * MOST_TEST_ELEMENTS; i++)
    p.in[i % FLOATS][i / FLOATS] = (double)test_between(-6, 6) / 8;
  for (int i = 0; i < MOST_TOKENS * WIDTH; i++)
    p.seed[i] = (double)test_between(-6, 6) / 8;
  for (int64_t pair = 0; pair < batch * length * chosen; pair++) {
    p.choices[pair] = how == ALL_ONE_EXPERT                ? (double)experts - 1
                      : how == EACH_TWICE && pair % chosen ? p.choices[pair - 1]
                                                           : (double)test_between(0, experts - 1);
    add_one_choice(&p, pair / chosen, pair);
  }
  return p;
}

/* Each SBP of `experts` is B, S(0) for the experts, or S(1) for their hidden size. */
static gt_layout with_hidden_at(gt_layout experts, int dim) {
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    experts.sbp[axis] = experts.sbp[axis] == GT_S(1) ? GT_S(dim) : experts.sbp[axis];
  return experts;
}

typedef struct setting {
  gt_layout tokens, experts;
  gt_dtype autocast; /* with none, everything is f64 */
  unsigned frozen;   /* a bit for each float input */
} setting;

/* Makes two passes, so that the second adds to the gradients. Tells whether rows were routed. */
static bool check_mixture(const problem *p, setting s) {
  const gt_scope scope = gt_scope_begin();
  const gt_dtype dtype = s.autocast ? GT_F32 : GT_F64;
  const double tolerance = s.autocast ? 0.04 : 1e-12;
  const gt_shape shapes[] = {
      GT_SHAPE(p->batch, p->length, WIDTH), GT_SHAPE(p->batch, p->length, p->chosen),
      GT_SHAPE(p->experts, 2, HIDDEN, WIDTH), GT_SHAPE(p->experts, WIDTH, HIDDEN)};
  const gt_layout layouts[] = {s.tokens, s.tokens, with_hidden_at(s.experts, 2),
                               with_hidden_at(s.experts, 2)};
  gt_tensor in[FLOATS];
  for (int i = 0; i < FLOATS; i++) {
    in[i] = tensor_of(p->in[i], shapes[i], dtype, layouts[i]);
    in[i] = i < GATE_UP ? in[i] : gt_parameter(in[i]);
    gt_set_requires_grad(in[i], !(s.frozen >> i & 1U));
  }
  const gt_tensor choices = tensor_of(p->choices, shapes[WEIGHTS], GT_I64, s.tokens);
  const gt_tensor seed = gt_mul(tensor_of(p->seed, shapes[X], dtype, s.tokens), gt_scalar(0.5));
  const int64_t tokens = p->batch * p->length;
  bool routed = false;
  for (int pass = 0; pass < 2; pass++) {
    gt_collective_reset();
    if (s.autocast)
      gt_autocast_begin(test_device, s.autocast);
    const gt_tensor y =
        gt_mixture_of_experts(in[X], choices, in[WEIGHTS], in[GATE_UP], in[DOWN], NULL);
    if (s.autocast)
      gt_autocast_end();
    routed = gt_collective_count(GT_ALL_TO_ALL) >= 4;
    CHECK_ARRAY(y, p->result, tokens * WIDTH, tolerance);
    gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = seed));
  }
  const int64_t counts[] = {tokens * WIDTH, tokens * p->chosen, p->experts * 2 * HIDDEN * WIDTH,
                            p->experts * HIDDEN * WIDTH};
  for (int i = 0; i < FLOATS; i++)
    if (!(s.frozen >> i & 1U))
      CHECK_ARRAY(gt_grad(in[i]), p->gradient[i], counts[i], tolerance);
  gt_scope_end(scope);
  return routed;
}

static void any_routing_matches_the_loop(void **state) {
  const gt_placement some = gt_placement_create(test_device, GT_SHAPE(3), (int[]){3, 0, 2});
  const problem problems[] = {
      problem_draw(5, 10, 3, 2, AT_RANDOM),      problem_draw(5, 10, 3, 2, EACH_TWICE),
      problem_draw(5, 10, 3, 2, ALL_ONE_EXPERT), problem_draw(5, 2, 15, 1, AT_RANDOM),
      problem_draw(2, 10, 3, 1, AT_RANDOM),
  };
  for (int i = 0; i < COUNT_OF(problems); i++) {
    job_case("problem %d", i);
    CHECK(check_mixture(&problems[i], (setting){ALL(GT_S(0)), ALL(GT_S(0))}));
    CHECK(check_mixture(&problems[i], (setting){ALL(GT_S(1)), ALL(GT_S(0)), .frozen = 1U << i}));
    CHECK(check_mixture(&problems[i], (setting){GT_ON(some, GT_S(0)), GT_ON(some, GT_S(0))}) ==
          (gt_rank() != 1 && gt_rank() < 4));
  }
  CHECK(check_mixture(problems, (setting){ALL(GT_S(0)), ALL(GT_S(0)), GT_BF16}));
  CHECK(check_mixture(problems, (setting){ALL(GT_S(0)), ALL(GT_S(0)), .frozen = 3}));
  CHECK(check_mixture(problems, (setting){ALL(GT_S(0)), ALL(GT_S(0)), .frozen = 12}));
}

static gt_placement two_rows(void) {
  return gt_placement_create(test_device, GT_SHAPE(2, gt_world_size() / 2), NULL);
}

static void every_layout_on_two_axes_matches_the_loop(void **state) {
  const gt_placement mesh = two_rows();
  const gt_sbp sbps[] = {GT_S(0), GT_B, GT_S(1)};
  const problem one = problem_draw(5, 10, 3, 1, AT_RANDOM);
  const problem two = problem_draw(5, 10, 3, 2, AT_RANDOM);
  for (int n = 0; n < 81; n++) {
    const setting s = {GT_ON(mesh, sbps[n % 3], sbps[n / 3 % 3]),
                       GT_ON(mesh, sbps[n / 9 % 3], sbps[n / 27])};
    int both = 0;
    for (int axis = 0; axis < 2; axis++)
      both += s.experts.sbp[axis] == GT_S(0) && s.tokens.sbp[axis] != GT_B;
    job_case("layouts %d", n);
    if (both > 0)
      CHECK(check_mixture(both == 2 ? &two : &one, s));
  }
}

static void rows_are_gathered_where_that_sends_less(void **state) {
  const gt_layout pair = GT_ON(gt_placement_create(test_device, GT_SHAPE(2), NULL), GT_S(0));
  const problem p = problem_draw(5, 10, 3, 2, AT_RANDOM);
  CHECK(!check_mixture(&p, (setting){pair, pair}));
}

/* A model of two layers, each with a router of its own, and a balancing loss. */
enum { LAYERS = 2, EXPERTS = 6, BATCH = 9, LENGTH = 4, MICRO_BATCHES = 2, STEPS = 2 };

typedef struct layer {
  gt_tensor router, gate_up, down;
} layer;

typedef struct recipe {
  gt_placement placements[LAYERS]; /* the second is NULL if there is one stage */
  gt_sharding zero;
  bool recomputes, keeps_products, is_captured;
  gt_schedule schedule;
} recipe;

typedef struct trainer {
  recipe how;
  gt_model *model;
  gt_optimizer *optimizer;
  layer layers[LAYERS];
  gt_tensor batches[MICRO_BATCHES];
} trainer;

static gt_tensor mix(const gt_tensor *in, void *context) {
  const layer *l = context;
  const gt_tensor weights = gt_gather(in[1], -1, in[2]);
  return gt_add(in[0], gt_mixture_of_experts(in[0], in[2], weights, l->gate_up, l->down, NULL));
}

static gt_tensor apply_layer(trainer *t, int number, gt_tensor x, gt_tensor *balance) {
  layer *l = &t->layers[number];
  gt_tensor in[] = {x, gt_softmax(gt_linear(x, l->router, GT_NONE), -1), GT_NONE};
  gt_topk(in[1], 1, -1, true, &in[2]);
  const gt_tensor own = gt_load_balancing_loss(in[1], in[2]);
  *balance = number ? gt_add(*balance, own) : own;
  if (!t->how.recomputes)
    return mix(in, l);
  return gt_recompute_with(
      mix, in, 3,
      GT_OPTIONS(gt_recompute_options, .context = l, .keep_products = t->how.keeps_products));
}

static bool run_stage(const gt_stage_call *call) {
  trainer *t = call->context;
  gt_tensor x = call->stage ? call->in[0] : t->batches[call->micro_batch];
  gt_tensor balance = call->in[1];
  x = apply_layer(t, call->stage, x, &balance);
  if (call->stage == 0 && t->how.placements[1]) {
    call->out[0] = x;
    call->out[1] = balance;
    return true;
  }
  x = call->stage ? x : apply_layer(t, 1, x, &balance);
  call->out[0] = gt_add(gt_mean(gt_mul(x, x), GT_ALL_DIMS, false), balance);
  return true;
}

static gt_tensor train_step(void *context) {
  trainer *t = context;
  const gt_tensor loss = gt_pipeline_step(
      GT_OPTIONS(gt_pipeline_options, .forward_several = run_stage, .context = t,
                 .stages = t->how.placements[1] ? 2 : 1, .placements = t->how.placements,
                 .micro_batches = MICRO_BATCHES, .schedule = t->how.schedule));
  gt_optimizer_step(t->optimizer);
  return loss;
}

/* Every mesh is [data, data and experts]. */
static void trainer_create(trainer *t, recipe how) {
  *t = (trainer){how, gt_model_create(how.placements[0])};
  const gt_initializer normal = {0, 0.3};
  gt_manual_seed(1);
  for (int i = 0; i < LAYERS; i++) {
    const gt_placement mesh = how.placements[i] ? how.placements[i] : how.placements[0];
    t->layers[i] = (layer){
        gt_model_parameter(t->model, GT_SHAPE(EXPERTS, WIDTH), normal, "%d.router", i),
        gt_model_parameter(t->model, GT_SHAPE(EXPERTS, 2 * HIDDEN, WIDTH), normal, "%d.gate_up", i),
        gt_model_parameter(t->model, GT_SHAPE(EXPERTS, WIDTH, HIDDEN), normal, "%d.down", i)};
    gt_model_place(t->model, i ? "1.*" : "0.*", GT_ON(mesh, GT_B, GT_S(0)));
    gt_model_place(t->model, i ? "1.router" : "0.router", GT_ON(mesh, GT_B, GT_B));
  }
  gt_model_shard_with(t->model, "*",
                      GT_OPTIONS(gt_sharding_options, .level = how.zero, .axes = GT_DIMS(0, 1)));
  gt_model_initialize(t->model);
  t->optimizer = gt_sgd(gt_model_parameters(t->model), gt_model_parameter_count(t->model),
                        GT_OPTIONS(gt_sgd_options, .lr = 0.1, .momentum = 0.5));
  for (int i = 0; i < MICRO_BATCHES; i++)
    t->batches[i] = gt_randn(GT_SHAPE(BATCH, LENGTH, WIDTH), GT_F32,
                             GT_ON(how.placements[0], GT_S(0), GT_S(0)));
}

typedef struct outcome {
  double losses[STEPS];
  double parameters[3 * LAYERS][EXPERTS * 2 * HIDDEN * WIDTH];
  bool routed;
} outcome;

static void train(recipe how, outcome *o) {
  const gt_scope scope = gt_scope_begin();
  trainer t;
  trainer_create(&t, how);
  gt_graph *graph = gt_graph_create(train_step, &t);
  *o = (outcome){0};
  gt_collective_reset();
  for (int step = 0; step < STEPS; step++)
    o->losses[step] = gt_item(how.is_captured ? gt_graph_run(graph) : train_step(&t));
  o->routed = gt_collective_count(GT_ALL_TO_ALL) > 0;
  for (int i = 0; i < COUNT_OF(o->parameters); i++)
    gt_to_host(gt_model_parameters(t.model)[i], GT_F64, o->parameters[i], sizeof o->parameters[i]);
  gt_graph_destroy(graph);
  gt_optimizer_destroy(t.optimizer);
  gt_model_destroy(t.model);
  gt_scope_end(scope);
}

static void training_gives_the_losses_and_weights_of_one_rank(void **state) {
  const int half = gt_world_size() / 2;
  const gt_placement mesh = two_rows();
  const gt_placement first = gt_placement_create(test_device, GT_SHAPE(half / 2, 2), NULL);
  const gt_placement second = gt_placement_create(test_device, GT_SHAPE(half / 2, 2),
                                                  (int[]){half, half + 1, half + 2, half + 3});
  const recipe recipes[] = {
      {{mesh}},
      {{mesh}, GT_SHARD_STATE, .recomputes = true},
      {{mesh}, GT_SHARD_GRADIENTS, .recomputes = true, .keeps_products = true},
      {{mesh}, GT_SHARD_PARAMETERS},
      {{mesh}, GT_SHARD_PARAMETERS, .is_captured = true},
      {{first, second}, GT_SHARD_PARAMETERS, .recomputes = true},
      {{first, second}, GT_SHARD_PARAMETERS, .schedule = GT_SCHEDULE_ZERO_BUBBLE},
  };
  outcome alone;
  outcome got;
  train((recipe){{gt_placement_create(test_device, GT_SHAPE(1, 1), NULL)}}, &alone);
  for (int r = 0; r < COUNT_OF(recipes); r++) {
    job_case("recipe %d", r);
    train(recipes[r], &got);
    CHECK(got.routed == !recipes[r].is_captured);
    for (int step = 0; step < STEPS; step++)
      CHECK_NEAR(got.losses[step], alone.losses[step], 1e-5);
    for (int i = 0; i < COUNT_OF(got.parameters); i++)
      for (int j = 0; j < COUNT_OF(got.parameters[i]); j++)
        CHECK_NEAR(got.parameters[i][j], alone.parameters[i][j], 1e-5);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(any_routing_matches_the_loop),
      JOB_TEST(every_layout_on_two_axes_matches_the_loop),
      JOB_TEST(rows_are_gathered_where_that_sends_less),
      JOB_TEST(training_gives_the_losses_and_weights_of_one_rank),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
