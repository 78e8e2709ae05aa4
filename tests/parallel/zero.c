/* ZeRO on 4 ranks: its results, and what it gathers and when. */
#include "comm/cluster.h"
#include "engine/op.h"
#include "runtime/error.h"
#include "sbp/transfer.h"
#include "tests/ops/observer.h"
#include "tests/parallel/toy.h"

#include <stdlib.h>
#include <string.h>

static const double ROUNDING = 2e-5;

static void check_every_level(toy_settings settings, double tolerance) {
  for (settings.zero = GT_SHARD_STATE; settings.zero <= GT_SHARD_PARAMETERS; settings.zero++)
    check_training(settings, tolerance);
}

static void uneven_and_empty_shards_train_as_one_rank_does(void **state) {
  check_every_level((toy_settings){.replicas = 4, .plain = true}, ROUNDING);
  transfers_pad_on_cpu = true;
  if (test_device == GT_CPU)
    check_training((toy_settings){.replicas = 4, .zero = GT_SHARD_PARAMETERS}, ROUNDING);
  transfers_pad_on_cpu = false;
}

static void micro_batches_on_some_of_the_ranks_add_up(void **state) {
  check_every_level((toy_settings){.replicas = 3, .micro_batches = 2}, ROUNDING);
}

static void frozen_parameters_stay_as_they_are(void **state) {
  check_every_level((toy_settings){.replicas = 2, .frozen = "*.[02].*.weight"}, ROUNDING);
}

static void recomputation_gathers_again(void **state) {
  check_training((toy_settings){.replicas = 2, .zero = GT_SHARD_PARAMETERS, .recompute = true},
                 ROUNDING);
}

/* Two replicas round their sums alike, whether they reduce or scatter them. */
static void autocast_and_capture_see_each_update(void **state) {
  toy_settings reference = {.replicas = 2, .autocast = GT_BF16};
  toy_settings settings = reference;
  settings.graph = true;
  for (settings.zero = GT_SHARD_STATE; settings.zero <= GT_SHARD_PARAMETERS; settings.zero++)
    check_same_training(settings, reference, ROUNDING);
}

static void a_gradient_is_read_in_the_layout_of_its_parameter(void **state) {
  toy whole;
  toy_create(&whole, (toy_settings){.plain = true});
  toy_loss(&whole);
  for (gt_sharding zero = GT_SHARD_STATE; zero <= GT_SHARD_PARAMETERS; zero++) {
    toy t;
    toy_create(&t, (toy_settings){.replicas = 4, .zero = zero});
    toy_loss(&t);
    gt_sbp stored = zero == GT_SHARD_PARAMETERS ? GT_S(0) : GT_B;
    CHECK_EQUAL(gt_layout_of(t.table).sbp[0], stored);
    CHECK_EQUAL(gt_layout_of(gt_grad(t.table)).sbp[0], stored);
    CHECK_NEAR(distance(gt_grad(t.table), gt_grad(whole.table)), 0, ROUNDING);
    toy_destroy(&t);
  }
  toy_destroy(&whole);
}

/* Reads a gradient, replaces it, clips it, adds to it and steps. Gives what its handle showed. */
static gt_tensor step_with_a_written_gradient(toy *t) {
  toy_loss(t);
  gt_tensor gradient = gt_grad(t->table);
  gt_write(gradient, NULL, gt_add(gradient, gt_scalar(3)));
  gt_clip_grad_norm(gt_model_parameters(t->model), TOY_PARAMETERS, 1);
  gt_tensor seen = gt_contiguous(gradient);
  toy_loss(t);
  gt_write(gt_grad(t->table), NULL, gt_neg(gt_grad(t->table)));
  gt_optimizer_step(t->optimizer);
  return seen;
}

static void a_write_to_a_gradient_reaches_the_optimizer(void **state) {
  toy whole;
  toy_create(&whole, (toy_settings){.plain = true});
  gt_tensor expected = step_with_a_written_gradient(&whole);
  for (gt_sharding zero = GT_SHARD_NOTHING; zero <= GT_SHARD_PARAMETERS; zero++) {
    toy t;
    job_case("level %d", zero);
    toy_create(&t, (toy_settings){.replicas = 4, .zero = zero});
    CHECK_NEAR(distance(step_with_a_written_gradient(&t), expected), 0, ROUNDING);
    CHECK_NEAR(distance(t.table, whole.table), 0, ROUNDING);
    toy_destroy(&t);
  }
  toy_destroy(&whole);
}

static int64_t gathers_before_op[2][BLOCKS];
static int ops_seen[2];

/* Notes how many gathers have started when each block's norm is called, in each direction. */
static void note_gathers(const op *definition) {
  int backward = !strcmp(definition->name, "norm_backward");
  if ((backward || !strcmp(definition->name, "layer_norm")) && ops_seen[backward] < BLOCKS)
    gathers_before_op[backward][ops_seen[backward]++] = gt_collective_count(GT_ALL_GATHER);
}

static void gathers_start_ahead_and_none_is_wasted(void **state) {
  /* The table is used twice. The fused loss has its gradient already, so backward needs only the
   * blocks' weights, and not their biases. */
  const int forward = TOY_PARAMETERS + 1;
  const int backward = 3 * BLOCKS;
  for (int autocast = 0; autocast < 2; autocast++) {
    toy t;
    toy_create(&t, (toy_settings){.replicas = 4,
                                  .zero = GT_SHARD_PARAMETERS,
                                  .autocast = autocast ? GT_BF16 : GT_DTYPE_DEFAULT});
    for (int step = 0; step < 2; step++) {
      gt_collective_reset();
      memset(ops_seen, 0, sizeof ops_seen);
      op_observer = note_gathers;
      toy_loss(&t);
      op_observer = NULL;
      gt_optimizer_step(t.optimizer);
      CHECK_EQUAL(gt_collective_count(GT_ALL_GATHER), forward + backward);
      CHECK_EQUAL(gt_collective_count(GT_REDUCE_SCATTER), TOY_PARAMETERS);
    }
    for (int i = 1; i < BLOCKS; i++) {
      CHECK(gathers_before_op[0][i] >= 1 + 6 * i + 4);      /* this block's first two layers */
      CHECK(gathers_before_op[1][i - 1] > forward + 3 * i); /* the next block's */
    }
    toy_destroy(&t);
  }
}

static void a_write_overtakes_a_prefetch(void **state) {
  toy t;
  toy_create(&t, (toy_settings){.replicas = 4, .zero = GT_SHARD_PARAMETERS});
  toy_loss(&t);
  gt_set_grad_enabled(false);
  const toy_block *block = &t.blocks[0];
  gt_tensor x = gt_ones(GT_SHAPE(1, WIDTH), GT_F32, ALL(GT_B));
  gt_collective_reset();
  gt_layer_norm(x, block->norm.weight, block->norm.bias, NULL);
  CHECK(gt_collective_count(GT_ALL_GATHER) > 2);
  gt_write(block->up.weight, NULL, gt_full(GT_SHAPE(HIDDEN, WIDTH), 2, GT_F32, ALL(GT_B)));
  CHECK_VALUES(gt_linear(x, block->up.weight, block->up.bias), 12, 12, 12);
  gt_set_grad_enabled(true);
  toy_destroy(&t); /* with prefetches under way, which must be freed */
}

/* The one op besides gt_write that changes a tensor which it is given. */
static void batch_norm_updates_statistics_that_are_stored_in_shards(void **state) {
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  gt_layer statistics = gt_model_layer_norm(model, 2, "statistics");
  CHECK(gt_model_shard(model, "*", 0, GT_SHARD_PARAMETERS) && gt_model_initialize(model));
  gt_batch_norm_layer layer = {.running_mean = statistics.bias,
                               .running_variance = statistics.weight};
  gt_set_requires_grad(layer.running_mean, false);
  gt_set_requires_grad(layer.running_variance, false);
  gt_tensor x = tensor_of((const double[]){1, 2, 3, 6}, GT_SHAPE(2, 2), GT_F32, ALL(GT_B));
  gt_batch_norm(x, layer, GT_OPTIONS(gt_batch_norm_options, .momentum = 0.5));
  CHECK_VALUES(layer.running_mean, 1, 2);
  CHECK_VALUES(layer.running_variance, 1.5, 4.5);
  gt_model_destroy(model);
}

typedef struct traffic {
  int64_t counts[GT_EXCHANGE + 1], bytes[GT_EXCHANGE + 1];
} traffic;

/* Of the second step, which prefetches. */
static traffic traffic_of_a_step(toy_settings settings) {
  toy t;
  traffic seen;
  toy_create(&t, settings);
  for (int step = 0; step < 2; step++) {
    gt_collective_reset();
    toy_loss(&t);
    gt_optimizer_step(t.optimizer);
  }
  for (gt_collective kind = 0; kind <= GT_EXCHANGE; kind++) {
    seen.counts[kind] = gt_collective_count(kind);
    seen.bytes[kind] = gt_collective_bytes(kind);
  }
  toy_destroy(&t);
  return seen;
}

static void two_axes_cost_what_one_of_as_many_ranks_does(void **state) {
  toy_settings line = {.replicas = 4, .micro_batches = 2};
  toy_settings mesh = {
      .replicas = 4, .micro_batches = 2, .hosts = 2, .sharding.axes = GT_DIMS(0, 1)};
  check_every_level(mesh, ROUNDING);
  for (line.zero = GT_SHARD_STATE; line.zero <= GT_SHARD_PARAMETERS; line.zero++) {
    mesh.zero = line.zero;
    const traffic expected = traffic_of_a_step(line);
    const traffic seen = traffic_of_a_step(mesh);
    CHECK_EQUAL(seen.counts[GT_ALL_GATHER], expected.counts[GT_ALL_GATHER]);
    CHECK_EQUAL(seen.counts[GT_REDUCE_SCATTER], expected.counts[GT_REDUCE_SCATTER]);
  }
}

static void hosts_that_replicate_add_their_shards_once_a_step(void **state) {
  toy_settings settings = {
      .replicas = 4, .micro_batches = 3, .hosts = 2, .sharding.axes = GT_DIMS(1)};
  check_every_level(settings, ROUNDING);
  const int64_t without_zero = traffic_of_a_step(settings).counts[GT_ALL_REDUCE];
  settings.zero = GT_SHARD_PARAMETERS;
  const traffic seen = traffic_of_a_step(settings);
  CHECK_EQUAL(seen.counts[GT_REDUCE_SCATTER], 3 * TOY_PARAMETERS);
  CHECK_EQUAL(seen.counts[GT_ALL_REDUCE], without_zero - TOY_PARAMETERS); /* one axis of two */
}

static void kept_parameters_are_gathered_once_a_step(void **state) {
  toy_settings settings = {.replicas = 4,
                           .micro_batches = 3,
                           .zero = GT_SHARD_PARAMETERS,
                           .sharding.keep_gathered = true,
                           .frozen = "*.1.up.*"};
  for (int variant = 0; variant < 4; variant++) {
    settings.recompute = variant & 1;
    settings.autocast = variant & 2 ? GT_BF16 : GT_DTYPE_DEFAULT;
    /* Under autocast the table is used in two dtypes. */
    CHECK_EQUAL(traffic_of_a_step(settings).counts[GT_ALL_GATHER], TOY_PARAMETERS + (variant > 1));
    toy_settings reference = settings;
    reference.sharding.keep_gathered = false;
    check_same_training(settings, reference, 0);
  }
  settings.autocast = GT_DTYPE_DEFAULT;
  settings.stages = settings.replicas = 2;
  settings.graph = true;
  check_training(settings, ROUNDING);
}

static void kept_gradients_are_scattered_once_a_step(void **state) {
  toy_settings settings = {.replicas = 4,
                           .micro_batches = 3,
                           .zero = GT_SHARD_PARAMETERS,
                           .sharding.keep_gradients = true};
  CHECK_EQUAL(traffic_of_a_step(settings).counts[GT_REDUCE_SCATTER], TOY_PARAMETERS);
  check_training(settings, ROUNDING);
  settings.sharding.keep_gathered = settings.recompute = true;
  settings.stages = settings.replicas = 2;
  check_training(settings, ROUNDING);
  settings.graph = true;
  check_training(settings, ROUNDING);
}

static void gradients_travel_in_bf16_and_are_summed_in_f32(void **state) {
  const double first_term = 256 + 0.25; /* bf16 holds neither this nor 256 + 1 */
  for (gt_sharding level = GT_SHARD_STATE; level <= GT_SHARD_PARAMETERS; level++) {
    gt_tensor w = gt_sharded_parameter(
        gt_zeros(GT_SHAPE(3), GT_F32, HERE), ALL(GT_B),
        GT_OPTIONS(gt_sharding_options, .level = level, .gradient_dtype = GT_BF16));
    gt_tensor terms =
        gt_to_global(gt_full(GT_SHAPE(3), gt_rank() ? 1 : first_term, GT_F32, HERE), ALL(GT_P));
    gt_collective_reset();
    gt_backward_with(w, GT_OPTIONS(gt_backward_options, .gradient = terms));
    CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 1);
    CHECK_EQUAL(gt_collective_bytes(GT_ALL_TO_ALL), 2 * (gt_rank() < 3 ? 2 : 3));
    CHECK_VALUES(gt_grad(w), 259, 259, 259);
  }
  const double bf16_epsilon = 0x1p-7;
  check_every_level((toy_settings){.replicas = 4,
                                   .hosts = 2,
                                   .sharding = {.axes = GT_DIMS(0, 1), .gradient_dtype = GT_BF16}},
                    bf16_epsilon);
  CHECK_NO_TENSOR(gt_sharded_parameter(VECTOR(HERE, 1), ALL(GT_B),
                                       GT_OPTIONS(gt_sharding_options, .gradient_dtype = GT_I32)),
                  "gradient_dtype is bf16 or f16");
}

static void set_hosts(const int *hosts) {
  cluster_set_hosts(memcpy(checked_calloc(4, sizeof *hosts), hosts, sizeof(int[4])));
}

/* Element i is 2^i times 256, 1, 1 and 1 on the four ranks. In bf16 256 + 1 is 256, so the sum
 * shows whether a host has added its own terms first. */
static void each_host_sums_its_bf16_gradients_before_they_cross(void **state) {
  const struct {
    int hosts[4], hops;
    double sum;
  } cases[] = {{{0, 0, 2, 2}, 2, 258}, {{0, 1, 2, 3}, 1, 259}, {{0, 0, 0, 3}, 1, 259}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    set_hosts(cases[i].hosts);
    for (int64_t length = 1; length <= 8; length += length < 3 ? 2 : 1) {
      job_case("case %d, length %d", i, (int)length);
      gt_tensor powers = gt_exp2(gt_arange(0, (double)length, 1, GT_F32, HERE));
      gt_tensor w = gt_sharded_parameter(
          gt_zeros(GT_SHAPE(length), GT_F32, HERE), ALL(GT_B),
          GT_OPTIONS(gt_sharding_options, .level = GT_SHARD_GRADIENTS, .gradient_dtype = GT_BF16));
      gt_tensor terms = gt_to_global(gt_mul(powers, gt_scalar(gt_rank() ? 1 : 256)), ALL(GT_P));
      gt_collective_reset();
      gt_backward_with(w, GT_OPTIONS(gt_backward_options, .gradient = terms));
      CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), cases[i].hops);
      CHECK(length != 8 || gt_collective_bytes(GT_ALL_TO_ALL) == 2 * 6);
      CHECK_SAME(gt_to_local(gt_grad(w)), gt_mul(powers, gt_scalar(cases[i].sum)), 0);
    }
  }
  set_hosts(cases[0].hosts);
  check_every_level((toy_settings){.replicas = 4, .sharding.gradient_dtype = GT_BF16}, 0x1p-7);
  check_training((toy_settings){.replicas = 4,
                                .micro_batches = 2,
                                .zero = GT_SHARD_PARAMETERS,
                                .graph = true,
                                .sharding.gradient_dtype = GT_BF16},
                 0x1p-7);
  cluster_set_hosts(NULL);
}

static void arithmetic_on_the_weights_stays_in_their_shards(void **state) {
  gt_tensor w = gt_sharded_parameter(VECTOR(HERE, 2, 4, 6), ALL(GT_B),
                                     GT_OPTIONS(gt_sharding_options, .level = GT_SHARD_PARAMETERS));
  gt_set_grad_enabled(false);
  gt_collective_reset();
  gt_tensor average = gt_contiguous(w);
  gt_write(w, NULL, gt_mul(w, gt_scalar(2)));
  gt_write(average, NULL, gt_lerp(average, w, gt_scalar(0.5)));
  gt_set_grad_enabled(true);
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
  CHECK_VALUES(average, 3, 6, 9);
  CHECK_EQUAL(gt_layout_of(gt_neg(w)).sbp[0], GT_B); /* one that is recorded is a use */
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(uneven_and_empty_shards_train_as_one_rank_does),
      JOB_TEST(micro_batches_on_some_of_the_ranks_add_up),
      JOB_TEST(frozen_parameters_stay_as_they_are),
      JOB_TEST(recomputation_gathers_again),
      JOB_TEST(autocast_and_capture_see_each_update),
      JOB_TEST(a_gradient_is_read_in_the_layout_of_its_parameter),
      JOB_TEST(a_write_to_a_gradient_reaches_the_optimizer),
      JOB_TEST(gathers_start_ahead_and_none_is_wasted),
      JOB_TEST(a_write_overtakes_a_prefetch),
      JOB_TEST(two_axes_cost_what_one_of_as_many_ranks_does),
      JOB_TEST(hosts_that_replicate_add_their_shards_once_a_step),
      JOB_TEST(kept_parameters_are_gathered_once_a_step),
      JOB_TEST(kept_gradients_are_scattered_once_a_step),
      JOB_TEST(gradients_travel_in_bf16_and_are_summed_in_f32),
      JOB_TEST(each_host_sums_its_bf16_gradients_before_they_cross),
      JOB_TEST(arithmetic_on_the_weights_stays_in_their_shards),
      JOB_TEST(batch_norm_updates_statistics_that_are_stored_in_shards),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
