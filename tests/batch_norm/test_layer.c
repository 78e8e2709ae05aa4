/* Batch norm as a layer of a model: its buffers, its collectives, recomputation and capture. */
#include "tests/checkpoint/disk.h"
#include "tests/engine/job.h"

#include <math.h>
#include <string.h>

enum { CHANNELS = 8, STEPS = 4 };

typedef struct network {
  gt_model *model;
  gt_batch_norm_layer first, second;
  gt_optimizer *sgd;
  gt_tensor x;
  bool per_shard, recompute;
} network;

static network make_network(gt_layout images, int64_t count, gt_sbp running) {
  network n = {.model = gt_model_create(images.placement)};
  n.first = gt_model_batch_norm(n.model, CHANNELS, "bn%d", 1);
  n.second = gt_model_batch_norm(n.model, CHANNELS, "bn%d", 2);
  gt_model_place(n.model, "*.running_*", GT_ON(images.placement, running));
  gt_model_initialize(n.model);
  n.sgd = gt_sgd(gt_model_parameters(n.model), gt_model_parameter_count(n.model),
                 GT_OPTIONS(gt_sgd_options, .lr = 0.01));
  gt_manual_seed(1);
  n.x = gt_randn(GT_SHAPE(count, CHANNELS, 2, 3), GT_F32, images);
  return n;
}

static void destroy_network(const network *n) {
  gt_optimizer_destroy(n->sgd);
  gt_model_destroy(n->model);
}

/* The first layer's result has two uses, as that of a residual block does. */
static gt_tensor block(const gt_tensor *inputs, void *context) {
  const network *n = context;
  gt_batch_norm_options *options = GT_OPTIONS(gt_batch_norm_options, .per_shard = n->per_shard,
                                              .activation = GT_ACTIVATION_RELU);
  options->residual = gt_batch_norm(inputs[0], n->first, options);
  return gt_batch_norm(gt_sin(options->residual), n->second, options);
}

static gt_tensor training_step(void *context) {
  network *n = context;
  gt_tensor y = n->recompute ? gt_recompute(block, &n->x, 1, n) : block(&n->x, n);
  gt_tensor loss = gt_sum(gt_cos(y), GT_ALL_DIMS, false);
  gt_backward(loss);
  gt_optimizer_step(n->sgd);
  return loss;
}

static void check_same_state(const network *a, const network *b, double tolerance) {
  for (int i = 0; i < gt_model_parameter_count(a->model); i++)
    CHECK_SAME(gt_model_parameters(a->model)[i], gt_model_parameters(b->model)[i], tolerance);
  for (int i = 0; i < gt_model_buffer_count(a->model); i++)
    CHECK_SAME(gt_model_buffers(a->model)[i], gt_model_buffers(b->model)[i], tolerance);
}

static void a_layer_has_two_parameters_and_two_buffers(void **state) {
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  gt_batch_norm_layer layer = gt_model_batch_norm(model, 3, "layer%d.bn", 4);
  CHECK_NO_TENSOR(gt_model_buffer(model, GT_SCALAR, 0, "layer4.bn.running_var"),
                  "*a buffer named*");
  CHECK_NO_TENSOR(gt_model_buffer(model, GT_SCALAR, NAN, "odd"), "gt_model_buffer: *finite*");
  CHECK_REFUSED(gt_model_buffer_name(model, 2), "*no buffer 2 in a model of 2");
  CHECK_REFUSED(gt_model_shard(model, "*.running_*", 0, GT_SHARD_PARAMETERS), "*no parameter*");
  CHECK(gt_model_shard(model, "*", 0, GT_SHARD_PARAMETERS) && gt_model_initialize(model));
  CHECK_EQUAL(gt_model_parameter_count(model), 2);
  CHECK_EQUAL(gt_model_buffer_count(model), 2);
  CHECK(!strcmp(gt_model_parameter_name(model, 1), "layer4.bn.bias"));
  CHECK(!strcmp(gt_model_buffer_name(model, 0), "layer4.bn.running_mean"));
  CHECK(!gt_requires_grad(layer.running_mean) && gt_layout_of(layer.running_mean).sbp[0] == GT_B);
  CHECK_VALUES(layer.weight, 1, 1, 1);
  CHECK_VALUES(layer.bias, 0, 0, 0);
  CHECK_VALUES(layer.running_mean, 0, 0, 0);
  CHECK_VALUES(gt_model_buffers(model)[1], 1, 1, 1);

  gt_tensor x = tensor_of((double[]){1, 2, 3, 3, 6, 9}, GT_SHAPE(2, 3), GT_F32, ALL(GT_S(0)));
  gt_backward(gt_sum(gt_batch_norm(x, layer, GT_OPTIONS(gt_batch_norm_options, .momentum = 1)),
                     GT_ALL_DIMS, false));
  CHECK_VALUES(layer.running_mean, 2, 4, 6);
  CHECK_VALUES(layer.running_variance, 2, 8, 18);
  CHECK_VALUES(gt_grad(layer.bias), 2, 2, 2);
  gt_model_destroy(model);
}

static void uneven_and_empty_shards_train_as_one_rank_does(void **state) {
  for (int64_t count = 2; count <= 5; count += 3) {
    job_case("%d images", (int)count);
    network whole = make_network(ALL(GT_B), count, GT_B);
    network split = make_network(ALL(GT_S(0)), count, GT_B);
    for (int step = 0; step < 2; step++)
      CHECK_SAME(training_step(&whole), training_step(&split), 1e-3);
    check_same_state(&whole, &split, 1e-4);
    destroy_network(&whole);
    destroy_network(&split);
  }
}

static void a_split_batch_costs_one_collective_each_way(void **state) {
  int each = gt_world_size() > 1;
  gt_tensor x = gt_parameter(gt_randn(GT_SHAPE(5, CHANNELS, 3), GT_F32, ALL(GT_S(0))));
  gt_batch_norm_layer layer = {.running_mean = gt_zeros(GT_SHAPE(CHANNELS), GT_F32, ALL(GT_B)),
                               .running_variance = gt_ones(GT_SHAPE(CHANNELS), GT_F32, ALL(GT_B))};
  gt_tensor y = gt_batch_norm(x, layer, NULL);
  CHECK_EQUAL(gt_collective_count(GT_ALL_GATHER), each);
  gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = gt_detach(x)));
  CHECK_EQUAL(gt_collective_count(GT_ALL_REDUCE), each);
  gt_backward_with(gt_batch_norm(x, layer, GT_OPTIONS(gt_batch_norm_options, .evaluate = true)),
                   GT_OPTIONS(gt_backward_options, .gradient = gt_detach(x)));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 2 * each);
}

/* Each shard is normalised again as a batch of its own. */
static void check_per_shard(int64_t count, gt_sbp running) {
  network split = make_network(ALL(GT_S(0)), count, running);
  gt_tensor x = gt_parameter(split.x);
  gt_collective_reset();
  gt_tensor y = gt_batch_norm(x, split.first, GT_OPTIONS(gt_batch_norm_options, .per_shard = true));
  gt_backward_with(
      y, GT_OPTIONS(gt_backward_options, .gradient = gt_cos(gt_detach(x)), .more_follow = true));
  CHECK(running == GT_B || gt_collective_count(GT_ANY_COLLECTIVE) == 0);
  gt_tensor mean = gt_zeros(GT_SHAPE(CHANNELS), GT_F32, ALL(GT_B));
  gt_tensor variance = mean;
  gt_tensor dweight = mean;
  for (int rank = 0; rank < gt_world_size() && rank < count; rank++) {
    int64_t offset[GT_MAX_DIMS];
    int64_t rows = shard_place(gt_shape_of(x), ALL(GT_S(0)), rank, offset).dims[0];
    gt_tensor share = gt_scalar((double)rows / (double)count);
    network alone = make_network(ALL(GT_B), count, GT_B);
    gt_tensor shard = gt_parameter(gt_slice(alone.x, 0, offset[0], offset[0] + rows, 1));
    gt_tensor expected = gt_batch_norm(shard, alone.first, NULL);
    gt_backward_with(expected,
                     GT_OPTIONS(gt_backward_options, .gradient = gt_cos(gt_detach(shard))));
    CHECK_SAME(gt_slice(y, 0, offset[0], offset[0] + rows, 1), expected, 1e-5);
    CHECK_SAME(gt_slice(gt_grad(x), 0, offset[0], offset[0] + rows, 1), gt_grad(shard), 1e-5);
    mean = gt_add(mean, gt_mul(alone.first.running_mean, share));
    variance = gt_add(variance, gt_mul(alone.first.running_variance, share));
    dweight = gt_add(dweight, gt_grad(alone.first.weight));
    destroy_network(&alone);
  }
  CHECK_SAME(split.first.running_mean, mean, 1e-6);
  CHECK_SAME(split.first.running_variance, variance, 1e-6);
  CHECK_SAME(gt_grad(split.first.weight), dweight, 1e-4);
  destroy_network(&split);
}

static void each_shard_may_use_its_own_statistics(void **state) {
  for (int64_t count = 2; count <= 5; count += 3) {
    job_case("%d images", (int)count);
    check_per_shard(count, GT_B);
    check_per_shard(count, GT_P);
  }
}

static void recomputation_updates_the_running_statistics_once(void **state) {
  network plain = make_network(ALL(GT_S(0)), 5, GT_B);
  network recomputed = make_network(ALL(GT_S(0)), 5, GT_B);
  recomputed.recompute = true;
  for (int step = 0; step < 2; step++)
    CHECK_SAME(training_step(&plain), training_step(&recomputed), 0);
  check_same_state(&plain, &recomputed, 0);
  destroy_network(&plain);
  destroy_network(&recomputed);
}

static void replays_update_the_running_statistics(void **state) {
  for (int variant = 0; variant < 3; variant++) {
    job_case("variant %d", variant);
    network eager = make_network(ALL(GT_S(0)), 5, variant == 2 ? GT_P : GT_B);
    network captured = make_network(ALL(GT_S(0)), 5, variant == 2 ? GT_P : GT_B);
    eager.per_shard = captured.per_shard = variant > 0;
    gt_graph *graph = gt_graph_create(training_step, &captured);
    for (int step = 0; step < STEPS; step++)
      CHECK_SAME(training_step(&eager), gt_graph_run(graph), 0);
    check_same_state(&eager, &captured, 0);
    gt_graph_destroy(graph);
    destroy_network(&eager);
    destroy_network(&captured);
  }
}

static void autocast_leaves_parameters_and_statistics_in_f32(void **state) {
  network n = make_network(ALL(GT_S(0)), 5, GT_B);
  gt_tensor x = gt_cast(n.x, GT_BF16);
  gt_autocast_begin(test_device, GT_BF16);
  gt_tensor y = gt_batch_norm(x, n.first, NULL);
  gt_autocast_end();
  CHECK(gt_dtype_of(y) == GT_BF16);
  CHECK_SAME(y, gt_batch_norm(gt_cast(x, GT_F32), n.second, NULL), 0.02);
  CHECK_SAME(n.first.running_variance, n.second.running_variance, 1e-6);
  destroy_network(&n);
}

static void an_empty_batch_leaves_the_running_statistics(void **state) {
  network empty = make_network(ALL(GT_S(0)), 0, GT_B);
  network untouched = make_network(ALL(GT_S(0)), 0, GT_B);
  training_step(&empty);
  check_same_state(&empty, &untouched, 0);
  destroy_network(&empty);
  destroy_network(&untouched);
}

static void partial_buffers_are_saved_and_loaded_whole(void **state) {
  label path = scratch_path("batch_norm.safetensors");
  network trained = make_network(ALL(GT_S(0)), 5, GT_P);
  trained.per_shard = true;
  training_step(&trained);
  CHECK(gt_model_save(trained.model, path.text, NULL));
  gt_weights *weights = gt_weights_open(path.text);
  for (int partial = 0; partial < 2; partial++) {
    network loaded = make_network(ALL(GT_S(0)), 5, partial ? GT_P : GT_B);
    CHECK(gt_model_load(loaded.model, weights, NULL));
    check_same_state(&trained, &loaded, 1e-6);
    destroy_network(&loaded);
  }
  gt_weights_close(weights);
  destroy_network(&trained);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_layer_has_two_parameters_and_two_buffers),
      JOB_TEST(uneven_and_empty_shards_train_as_one_rank_does),
      JOB_TEST(a_split_batch_costs_one_collective_each_way),
      JOB_TEST(each_shard_may_use_its_own_statistics),
      JOB_TEST(recomputation_updates_the_running_statistics_once),
      JOB_TEST(replays_update_the_running_statistics),
      JOB_TEST(autocast_leaves_parameters_and_statistics_in_f32),
      JOB_TEST(an_empty_batch_leaves_the_running_statistics),
      JOB_TEST(partial_buffers_are_saved_and_loaded_whole),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
