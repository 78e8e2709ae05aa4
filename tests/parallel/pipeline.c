/* Micro-batches and pipeline stages, on 4 ranks. */
#include "comm/world_collectives.h"
#include "tests/parallel/toy.h"

#include <math.h>

static const double ROUNDING = 2e-5;

static void any_stages_and_micro_batches_train_as_one_rank_does(void **state) {
  for (int stages = 1; stages <= 4; stages++) {
    check_training((toy_settings){stages, .micro_batches = 2}, ROUNDING);
    check_training((toy_settings){stages, 4 / stages, .micro_batches = 5, .graph = true}, ROUNDING);
  }
}

static void every_schedule_trains_as_one_rank_does(void **state) {
  const gt_schedule zero_bubble = GT_SCHEDULE_ZERO_BUBBLE;
  const toy_settings cases[] = {
      {4, 2, 5, GT_SHARD_STATE, .workers = 2, .schedule = GT_SCHEDULE_INTERLEAVED},
      {4, 1, 5, .graph = true, .schedule = zero_bubble},
      {4, 1, 2, .frozen = "*.[01].*", .schedule = zero_bubble},
      {2, 2, 3, GT_SHARD_GRADIENTS, .recompute = true, .schedule = zero_bubble},
      {4, 2, 4, GT_SHARD_PARAMETERS, .workers = 2, .schedule = zero_bubble},
      {3, 2, 2, .workers = 1, .schedule = zero_bubble},
  };
  for (int i = 0; i < COUNT_OF(cases); i++)
    check_training(cases[i], ROUNDING);
}

enum { MOST_ARRIVALS = 6 };

/* Two stages of one product each. What each stage has done when a gradient arrives is noted. */
typedef struct watched_stages {
  gt_placement placements[2];
  gt_tensor weights[2], biases[2];
  bool saves_result; /* so the last stage frees as much as its product would keep */
  int arrivals[2];
  int64_t reductions_before[MOST_ARRIVALS];
  int weight_gradients_before[MOST_ARRIVALS];
} watched_stages;

static gt_tensor note_arrival(gt_tensor gradient, void *context) {
  watched_stages *w = context;
  w->reductions_before[w->arrivals[0]] = gt_collective_count(GT_ALL_REDUCE);
  w->weight_gradients_before[w->arrivals[0]++] = w->arrivals[1];
  return GT_NONE;
}

static gt_tensor note_weight_gradient(gt_tensor gradient, void *context) {
  ((watched_stages *)context)->arrivals[1]++;
  return GT_NONE;
}

static gt_tensor watched_stage(int stage, int micro_batch, gt_tensor x, void *context) {
  watched_stages *w = context;
  if (stage == 1) {
    gt_add_hook(x, note_arrival, GT_OPTIONS(gt_hook_options, .context = w));
    x = gt_matmul(x, gt_transpose(w->weights[1], 0, 1));
    return gt_sum(w->saves_result ? gt_relu(x) : x, GT_ALL_DIMS, false);
  }
  x = gt_ones(GT_SHAPE(8, 2), GT_F32, GT_ON(w->placements[0], GT_S(0)));
  return gt_linear(x, w->weights[0], GT_NONE);
}

static void a_stage_gives_its_input_gradient_before_it_turns_to_its_weights(void **state) {
  for (int variant = 0; variant < 3; variant++) {
    const bool zero_bubble = variant > 0;
    watched_stages w = {.saves_result = variant < 2};
    for (int i = 0; i < 2; i++) {
      w.placements[i] = gt_placement_create(test_device, GT_SHAPE(2), (int[]){2 * i, 2 * i + 1});
      w.weights[i] = gt_parameter(gt_ones(GT_SHAPE(2, 2), GT_F32, GT_ON(w.placements[i], GT_B)));
    }
    if (zero_bubble) /* a hook has each pass reduce its gradient */
      gt_add_hook(w.weights[1], note_weight_gradient, GT_OPTIONS(gt_hook_options, .context = &w));
    gt_collective_reset();
    gt_pipeline_step(
        GT_OPTIONS(gt_pipeline_options, .forward = watched_stage, .context = &w, .stages = 2,
                   .placements = w.placements, .micro_batches = 4,
                   .schedule = zero_bubble ? GT_SCHEDULE_ZERO_BUBBLE : GT_SCHEDULE_1F1B));
    CHECK_EQUAL(zero_bubble ? w.arrivals[1] : gt_collective_count(GT_ALL_REDUCE),
                zero_bubble ? 4 : 1);
    const int before[] = {0, 2, 3};
    CHECK_EQUAL(zero_bubble ? w.weight_gradients_before[3] : w.reductions_before[3],
                before[variant]);
    for (int i = 0; i < 2; i++)
      CHECK_VALUES(gt_grad(w.weights[i]), 16, 16, 16, 16);
  }
}

/* The first rank of a stage has the only row, so it alone saves enough to postpone the product. */
static gt_tensor stage_with_a_local_op(int stage, int micro_batch, gt_tensor x, void *context) {
  const watched_stages *w = context;
  const gt_layout rows = GT_ON(w->placements[stage], GT_S(0));
  x = stage ? x : gt_ones(GT_SHAPE(1, 2), GT_F32, rows);
  x = gt_linear(x, w->weights[stage], GT_NONE);
  x = gt_add(x, gt_to_global(gt_relu(gt_to_local(x)), rows));
  x = gt_add(x, w->biases[stage]);
  return stage ? gt_sum(x, GT_ALL_DIMS, false) : x;
}

static void the_sizes_of_local_tensors_do_not_decide_what_waits(void **state) {
  watched_stages w = {0};
  const gt_sharding_options zero = {sizeof zero, GT_SHARD_GRADIENTS};
  for (int i = 0; i < 2; i++) {
    w.placements[i] = gt_placement_create(test_device, GT_SHAPE(2), (int[]){2 * i, 2 * i + 1});
    const gt_layout whole = GT_ON(w.placements[i], GT_B);
    w.weights[i] = gt_sharded_parameter(gt_ones(GT_SHAPE(2, 2), GT_F32, HERE), whole, &zero);
    w.biases[i] = gt_sharded_parameter(gt_zeros(GT_SHAPE(2), GT_F32, HERE), whole, &zero);
  }
  gt_pipeline_step(GT_OPTIONS(gt_pipeline_options, .forward = stage_with_a_local_op, .context = &w,
                              .stages = 2, .placements = w.placements, .micro_batches = 3,
                              .schedule = GT_SCHEDULE_ZERO_BUBBLE));
  for (int i = 0; i < 2; i++)
    CHECK_VALUES(gt_grad(w.weights[i]), 8, 8, 8, 8);
}

static void a_tied_weight_is_sharded_on_both_its_stages(void **state) {
  for (gt_sharding zero = GT_SHARD_NOTHING; zero <= GT_SHARD_PARAMETERS; zero++) {
    check_training((toy_settings){2, 2, 2, zero, .graph = true}, ROUNDING);
    check_training((toy_settings){2, 2, 1, zero, .plain = true}, ROUNDING);
  }
}

static void a_tied_weight_travels_once_each_way_and_is_reduced_once(void **state) {
  enum { MICRO_BATCHES = 3 };
  const int stage = gt_rank() / 2;
  const int rows = gt_rank() % 2 ? 1 : 2;
  toy t;
  toy_create(&t, (toy_settings){2, 2, MICRO_BATCHES});
  for (int step = 0; step < 3; step++) {
    t.settings.schedule = step < 2 ? GT_SCHEDULE_1F1B : GT_SCHEDULE_ZERO_BUBBLE;
    gt_collective_reset();
    toy_loss(&t);
    gt_optimizer_step(t.optimizer);
    CHECK_EQUAL(gt_collective_count(GT_EXCHANGE), 2 * MICRO_BATCHES + 2);
    CHECK_EQUAL(gt_collective_bytes(GT_EXCHANGE),
                (MICRO_BATCHES * rows + CLASSES) * sizeof(float[WIDTH]));
    /* The last stage also sums each micro-batch's number of targets. */
    CHECK_EQUAL(gt_collective_count(GT_ALL_REDUCE), 3 * BLOCKS + (stage ? MICRO_BATCHES : 1));
  }
  toy_destroy(&t);
}

typedef struct tied {
  gt_model *model;
  gt_tensor weight;
  const gt_site *site;
} tied;

enum { AS_STORED, OTHER_SBP, OTHER_STAGE, TIED_USES };

static tied tied_create(int use) {
  gt_placement home = gt_placement_create(test_device, GT_SHAPE(2), (int[]){0, 1});
  gt_placement away = gt_placement_create(test_device, GT_SHAPE(2), (int[]){2, 3});
  const gt_layout layouts[] = {GT_ON(home, GT_B), GT_ON(home, GT_S(0)), GT_ON(away, GT_B)};
  tied t = {gt_model_create(home)};
  t.weight = gt_model_parameter(t.model, GT_SHAPE(2, 2), (gt_initializer){3}, "weight");
  t.site = gt_model_site(t.model, "head");
  gt_model_place(t.model, "head", layouts[use]);
  gt_model_initialize(t.model);
  job_case("use %d", use);
  return t;
}

static void double_weight(const tied *t) {
  gt_set_grad_enabled(false);
  CHECK(gt_write(t->weight, NULL, gt_add(t->weight, t->weight)));
  gt_set_grad_enabled(true);
}

static gt_tensor tied_loss(void *context) {
  const tied *t = context;
  gt_tensor used = gt_site_apply(t->site, t->weight);
  return gt_sum(gt_mul(used, used), GT_ALL_DIMS, false);
}

static void a_write_to_a_tied_weight_is_noticed_wherever_it_is_used(void **state) {
  for (int use = 0; use < TIED_USES; use++) {
    tied t = tied_create(use);
    gt_tensor loss = tied_loss(&t);
    gt_tensor earlier = gt_site_apply(t.site, t.weight);
    double_weight(&t);
    CHECK_REFUSED(gt_backward(loss), "mul saved*has since been written");
    if (use != AS_STORED) {
      CHECK_NO_TENSOR(gt_neg(earlier), "is stale");
      gt_set_grad_enabled(false);
      gt_tensor used = gt_site_apply(t.site, t.weight);
      CHECK_REFUSED(gt_write(used, NULL, gt_neg(used)), "read-only");
      gt_set_grad_enabled(true);
    }
    gt_zero_grad(t.weight);
    CHECK(gt_backward(tied_loss(&t)));
    CHECK_VALUES(gt_grad(t.weight), 12, 12, 12, 12);
    gt_model_destroy(t.model);
  }
}

static gt_tensor tied_product(void *context) {
  const tied *t = context;
  gt_tensor used = gt_site_apply(t->site, t->weight);
  gt_autocast_begin(test_device, GT_BF16);
  gt_tensor product = gt_matmul(used, used);
  gt_autocast_end();
  return gt_mean(product, GT_ALL_DIMS, false);
}

static void a_graph_reads_a_tied_weight_anew_and_does_not_write_it(void **state) {
  for (int use = 0; use < TIED_USES; use++) {
    tied t = tied_create(use);
    gt_graph *graph = gt_graph_create(tied_product, &t);
    for (int run = 0, expected = 18; run < 4; run++, expected *= 4) {
      gt_tensor loss = tied_loss(&t);
      CHECK_VALUES(gt_graph_run(graph), expected);
      CHECK_VALUES(tied_product(&t), expected);
      CHECK(gt_backward(loss));
      double_weight(&t);
      CHECK_VALUES(gt_graph_run(graph), 4 * expected);
    }
    gt_graph_destroy(graph);
    gt_model_destroy(t.model);
  }
}

static void losses_are_weighted_by_their_targets(void **state) {
  check_training((toy_settings){2, 2, 4, .counts = (int[]){3, 0, 1, 2}}, ROUNDING);
  check_training((toy_settings){1, 2, 3, .counts = (int[]){0, 1, 0}, .graph = true}, ROUNDING);
}

static void a_batch_with_no_target_gives_no_gradient(void **state) {
  toy t;
  toy_create(&t, (toy_settings){2, 2, 2, .counts = (int[]){0, 0}});
  CHECK(isnan(gt_item(toy_loss(&t))));
  CHECK_EQUAL(gt_item(gt_sum(gt_abs(gt_grad(t.table)), GT_ALL_DIMS, false)), 0);
  toy_destroy(&t);
}

static void random_values_do_not_depend_on_the_stages(void **state) {
  const toy_settings one_stage = {.micro_batches = 3, .dropout = true};
  check_same_training((toy_settings){4, 1, 3, .dropout = true, .graph = true}, one_stage, ROUNDING);
  check_same_training((toy_settings){2, 2, 3, .dropout = true, .recompute = true}, one_stage,
                      ROUNDING);
  check_same_training((toy_settings){2, .dropout = true},
                      (toy_settings){.dropout = true, .plain = true}, ROUNDING);
}

static gt_tensor note_draws(int stage, int micro_batch, gt_tensor input, void *context) {
  double **next = context;
  for (int i = 0; i <= micro_batch; i++)
    *(*next)++ = gt_item(gt_rand(GT_SCALAR, GT_F64, ALL(GT_B)));
  return gt_zeros(GT_SCALAR, GT_F32, ALL(GT_B));
}

static void no_draw_is_used_twice(void **state) {
  double draws[2 * (1 + 2 + 3 + 1)];
  double *next = draws;
  for (int step = 0; step < 2; step++) {
    gt_pipeline_step(GT_OPTIONS(gt_pipeline_options, .forward = note_draws, .context = &next,
                                .micro_batches = 3));
    note_draws(0, 0, GT_NONE, &next);
  }
  for (int i = 0; i < COUNT_OF(draws); i++)
    for (int j = 0; j < i; j++)
      CHECK(draws[i] != draws[j]);
}

static void frozen_stages_are_passed_over(void **state) {
  check_training((toy_settings){4, 1, 2, .frozen = "*.[01].*"}, ROUNDING);
  toy t;
  toy_create(&t, (toy_settings){2, 1, 3, .frozen = "[t0]*"});
  toy_loss(&t);
  gt_collective_reset();
  toy_loss(&t);
  CHECK_EQUAL(gt_collective_count(GT_EXCHANGE), gt_rank() < 2 ? 3 : 0);
  CHECK(gt_is_null(gt_grad(t.table)) && !gt_is_null(gt_grad(t.blocks[2].up.weight)));
  toy_destroy(&t);
}

static void an_overflow_on_one_stage_skips_the_step_on_all(void **state) {
  toy t;
  toy_create(&t, (toy_settings){4, 1, 2, .autocast = GT_F16});
  const gt_tensor *parameters = gt_model_parameters(t.model);
  gt_tensor before[] = {gt_contiguous(t.table), gt_contiguous(t.blocks[3].up.weight)};
  toy_loss(&t);
  gt_backward(gt_sum(gt_mul(t.blocks[1].up.bias, gt_scalar(INFINITY)), GT_ALL_DIMS, false));
  for (int clean = 0; clean < 2; clean++) {
    gt_optimizer_step(t.optimizer);
    CHECK_EQUAL(gt_scaler_value(t.scaler), 128);
    CHECK_EQUAL(distance(parameters[0], before[0]) > 0, clean);
    CHECK_EQUAL(distance(t.blocks[3].up.weight, before[1]) > 0, clean);
    toy_loss(&t);
  }
  toy_destroy(&t);
}

static void scaled_losses_give_unscaled_updates(void **state) {
  const double f16_rounding = 5e-3;
  check_same_training((toy_settings){2, 2, 3, .autocast = GT_F16},
                      (toy_settings){.micro_batches = 3, .plain = true}, f16_rounding);
}

static size_t peak_of_step(int micro_batches) {
  gt_scope scope = gt_scope_begin();
  toy t;
  toy_create(&t, (toy_settings){2, 1, micro_batches});
  toy_loss(&t);
  size_t before = gt_memory_in_use(test_device);
  gt_memory_reset_peak(test_device);
  toy_loss(&t);
  size_t peak = gt_memory_peak(test_device) - before;
  toy_destroy(&t);
  gt_scope_end(scope);
  return peak;
}

static void the_first_stage_holds_two_micro_batches_however_many_there_are(void **state) {
  size_t peaks[] = {peak_of_step(1), peak_of_step(3), peak_of_step(MOST_MICRO_BATCHES)};
  CHECK(gt_rank() != 0 || (peaks[0] < peaks[1] && peaks[1] == peaks[2]));
}

static gt_tensor meet_other_stages(int stage, int micro_batch, gt_tensor input, void *context) {
  toy *t = context;
  if (stage == gt_rank() && stage + micro_batch == 3)
    world_barrier();
  return stage == 0 ? gt_sum(t->table, GT_ALL_DIMS, false) : gt_add(input, gt_scalar(1));
}

/* The barrier lets them by only if all four are inside a pass at once. */
static void the_stages_work_at_the_same_time(void **state) {
  toy t;
  toy_create(&t, (toy_settings){4});
  gt_pipeline_step(GT_OPTIONS(gt_pipeline_options, .forward = meet_other_stages, .context = &t,
                              .stages = 4, .placements = t.placements, .micro_batches = 4));
  CHECK_EQUAL(gt_item(gt_mean(gt_grad(t.table), GT_ALL_DIMS, false)), 1);
  toy_destroy(&t);
}

static gt_tensor give_context(int stage, int micro_batch, gt_tensor input, void *context) {
  const gt_tensor *results = context;
  return results[stage];
}

static gt_tensor pass_or_overwrite(int stage, int micro_batch, gt_tensor input, void *context) {
  if (stage == 0)
    return *(const gt_tensor *)context;
  gt_write(input, NULL, gt_neg(input));
  return input;
}

static void a_stage_owns_its_input_even_where_nothing_was_sent(void **state) {
  gt_tensor kept = VECTOR(ALL(GT_B), 3);
  const gt_placement stages[] = {gt_placement_all(test_device), gt_placement_all(test_device)};
  CHECK_VALUES(gt_pipeline_step(GT_OPTIONS(gt_pipeline_options, .forward = pass_or_overwrite,
                                           .context = &kept, .stages = 2, .placements = stages)),
               -3);
  CHECK_VALUES(kept, 3);
}

static void bad_pipelines_are_refused(void **state) {
  gt_placement stages[] = {gt_placement_create(test_device, GT_SHAPE(1), (int[]){1}),
                           gt_placement_create(test_device, GT_SHAPE(1), (int[]){0})};
  gt_tensor results[] = {gt_parameter(VECTOR(GT_ON(stages[0], GT_B), 1, 2)), GT_NONE};
  gt_pipeline_options good = {sizeof good, give_context, results, 2, 2, stages};
  gt_pipeline_options bad = good;
  CHECK_NO_TENSOR(gt_pipeline_step(NULL), "needs the `forward` function");
  CHECK_NO_TENSOR(gt_pipeline_step(&good), "gt_pipeline_step: ");
  results[1] = results[0];
  CHECK_NO_TENSOR(gt_pipeline_step(&good), "last stage must give one number*[2]");
  results[0] = VECTOR(ALL(GT_B), 1);
  CHECK_NO_TENSOR(gt_pipeline_step(&good), "stage 0 is on*but gave a tensor on");
  bad.schedule = GT_SCHEDULE_INTERLEAVED;
  CHECK_NO_TENSOR(gt_pipeline_step(&bad), "a list of placements that repeats");
  bad.micro_batches = -1;
  CHECK_NO_TENSOR(gt_pipeline_step(&bad), "not 2 times -1");
  bad = good;
  bad.target_counts = VECTOR(ALL(GT_B), 1, 2, 3);
  CHECK_NO_TENSOR(gt_pipeline_step(&bad), "target_counts must be ?2?, not ?3?");
  stages[1] = gt_placement_local(test_device);
  CHECK_NO_TENSOR(gt_pipeline_step(&good), "stage 1 needs a global placement");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(any_stages_and_micro_batches_train_as_one_rank_does),
      JOB_TEST(every_schedule_trains_as_one_rank_does),
      JOB_TEST(a_stage_gives_its_input_gradient_before_it_turns_to_its_weights),
      JOB_TEST(the_sizes_of_local_tensors_do_not_decide_what_waits),
      JOB_TEST(a_tied_weight_is_sharded_on_both_its_stages),
      JOB_TEST(a_tied_weight_travels_once_each_way_and_is_reduced_once),
      JOB_TEST(a_write_to_a_tied_weight_is_noticed_wherever_it_is_used),
      JOB_TEST(a_graph_reads_a_tied_weight_anew_and_does_not_write_it),
      JOB_TEST(losses_are_weighted_by_their_targets),
      JOB_TEST(a_batch_with_no_target_gives_no_gradient),
      JOB_TEST(random_values_do_not_depend_on_the_stages),
      JOB_TEST(no_draw_is_used_twice),
      JOB_TEST(frozen_stages_are_passed_over),
      JOB_TEST(an_overflow_on_one_stage_skips_the_step_on_all),
      JOB_TEST(scaled_losses_give_unscaled_updates),
      JOB_TEST(the_first_stage_holds_two_micro_batches_however_many_there_are),
      JOB_TEST(the_stages_work_at_the_same_time),
      JOB_TEST(a_stage_owns_its_input_even_where_nothing_was_sent),
      JOB_TEST(bad_pipelines_are_refused),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
