/* A cross entropy of a linear layer's result, which stores no logits. */
#include "ops/loss/loss.h"
#include "fusion/fusion.h"
#include "tests/fusion/program.h"

#include <math.h>

enum { BATCH = 6, LENGTH = 100, WIDTH = 8, CLASSES = 37 };

static gt_placement mesh(void) {
  const int size = gt_world_size();
  return size == 4 ? gt_placement_create(test_device, GT_SHAPE(2, 2), NULL)
                   : gt_placement_all(test_device);
}

static gt_layout any_layout(int64_t ndim) {
  gt_layout layout = {mesh()};
  for (int axis = 0; axis < (gt_world_size() == 4 ? 2 : 1); axis++) {
    const int64_t dim = test_between(-1, ndim - 2);
    layout.sbp[axis] = dim < 0 ? GT_B : GT_S(dim);
  }
  return layout;
}

static readings run_loss(uint64_t seed) {
  readings read = {0};
  test_seed(seed);
  gt_manual_seed(seed);
  gt_scope scope = gt_scope_begin();
  const gt_layout copies = {mesh(), {GT_B, gt_world_size() == 4 ? GT_B : 0}};
  gt_tensor leaves[] = {gt_randn(GT_SHAPE(BATCH, LENGTH, WIDTH), GT_F32, any_layout(3)), GT_NONE,
                        GT_NONE};
  leaves[1] = gt_randn(GT_SHAPE(CLASSES, WIDTH), GT_F32, any_layout(2));
  leaves[2] = test_between(0, 1) ? gt_randn(GT_SHAPE(CLASSES), GT_F32, copies) : GT_NONE;
  for (int i = 0; i < COUNT_OF(leaves); i++)
    if (!gt_is_null(leaves[i]) && (i == 1 || test_between(0, 3)))
      leaves[i] = gt_parameter(leaves[i]);
  gt_tensor logits = gt_linear(leaves[0], leaves[1], leaves[2]);
  gt_tensor rows = test_between(0, 1) ? gt_contiguous(gt_slice(logits, 1, 2, -1, 1)) : logits;
  rows = test_between(0, 1) ? gt_reshape(rows, GT_SHAPE(-1, CLASSES)) : rows;
  gt_shape shape = gt_shape_of(rows);
  shape.ndim--;
  gt_cross_entropy_options options = {sizeof options, .use_ignore_index = true, .ignore_index = 3};
  options.reduction = (gt_reduction)test_between(GT_REDUCE_MEAN, GT_REDUCE_NONE);
  options.label_smoothing = 0.1 * (double)test_between(0, 1);
  options.class_weights = test_between(0, 1) ? gt_rand(GT_SHAPE(CLASSES), GT_F32, copies) : GT_NONE;
  gt_tensor loss = gt_cross_entropy(rows, gt_randint(0, CLASSES, shape, GT_I32, copies), &options);
  gt_tensor total =
      gt_sum(gt_mul(loss, gt_rand(gt_shape_of(loss), GT_F32, copies)), GT_ALL_DIMS, false);
  if (test_between(0, 2) == 0) /* the logits have a second use */
    total = gt_add(total, gt_mean(gt_tanh(logits), GT_ALL_DIMS, false));
  CHECK(gt_backward(total));
  append_values(&read,
                gt_div(loss, gt_scalar(options.reduction == GT_REDUCE_SUM ? BATCH * LENGTH : 1)));
  for (int i = 0; i < COUNT_OF(leaves); i++)
    if (!gt_is_null(leaves[i]) && gt_requires_grad(leaves[i]))
      append_values(&read,
                    gt_div(gt_grad(leaves[i]), gt_norm(gt_grad(leaves[i]), 2, GT_ALL_DIMS, false)));
  append_values(&read, gt_norm(gt_grad(leaves[1]), 2, GT_ALL_DIMS, false));
  read.items[read.count - 1] = log(read.items[read.count - 1]);
  gt_scope_end(scope);
  return read;
}

static void it_matches_the_separate_ops(void **state) {
  const int64_t usual = logit_chunk_bytes;
  logit_chunk_bytes = 1;
  for (int seed = 0; seed < (test_device == GT_CUDA ? 24 : 100); seed++) {
    job_case("seed %d", seed);
    fusion.on = false;
    const readings expected = run_loss((uint64_t)seed);
    fusion.on = true;
    fusion.least_logits = 0;
    check_readings(run_loss((uint64_t)seed), expected, 2e-6);
  }
  logit_chunk_bytes = usual;
}

static readings run_odd_loss(gt_sbp weight_sbp) {
  const int64_t classes = 67 * (int64_t)gt_world_size();
  readings read = {0};
  gt_manual_seed(1);
  const gt_tensor leaves[] = {
      gt_parameter(gt_randn(GT_SHAPE(BATCH * LENGTH, WIDTH), GT_BF16, ALL(GT_B))),
      gt_parameter(gt_randn(GT_SHAPE(classes, WIDTH), GT_BF16, ALL(weight_sbp))),
      gt_parameter(gt_randn(GT_SHAPE(classes), GT_BF16, ALL(weight_sbp)))};
  const gt_tensor labels = gt_randint(0, classes, GT_SHAPE(BATCH * LENGTH), GT_I64, ALL(GT_B));
  const gt_tensor loss =
      gt_cross_entropy(gt_linear(leaves[0], leaves[1], leaves[2]), labels,
                       GT_OPTIONS(gt_cross_entropy_options, .label_smoothing = 0.1));
  CHECK(gt_backward(loss));
  append_values(&read, loss);
  for (int i = 0; i < COUNT_OF(leaves); i++) {
    const gt_tensor gradient = gt_cast(gt_grad(leaves[i]), GT_F32);
    append_values(&read, gt_div(gradient, gt_max(gt_abs(gradient), GT_ALL_DIMS, false)));
  }
  return read;
}

static void the_padding_of_an_odd_vocabulary_does_not_count(void **state) {
  const int64_t usual = logit_chunk_bytes;
  const gt_sbp splits[] = {GT_B, GT_S(0)};
  logit_chunk_bytes = 1;
  for (int i = 0; i < COUNT_OF(splits); i++) {
    fusion.on = false;
    const readings expected = run_odd_loss(splits[i]);
    fusion.on = true;
    fusion.least_logits = 0;
    check_readings(run_odd_loss(splits[i]), expected, 0x1p-6); /* two roundings to bf16 */
  }
  logit_chunk_bytes = usual;
}

static void the_logits_are_never_stored(void **state) {
  const int64_t rows = 8192;
  const int64_t classes = 512;
  const int64_t usual = logit_chunk_bytes;
  const gt_sbp splits[] = {GT_B, GT_S(0)};
  logit_chunk_bytes = 1;
  for (int i = 0; i < COUNT_OF(splits); i++) {
    gt_tensor x = gt_parameter(gt_randn(GT_SHAPE(2, rows / 2, 2), GT_F32, ALL(GT_B)));
    gt_tensor weight = gt_parameter(gt_randn(GT_SHAPE(classes, 2), GT_F32, ALL(splits[i])));
    gt_tensor labels = gt_randint(0, classes, GT_SHAPE(rows - 2), GT_I64, ALL(GT_B));
    for (int warm = 0; warm < 2; warm++) { /* a GPU's products first take a workspace */
      const size_t before = gt_memory_in_use(test_device);
      gt_memory_reset_peak(test_device);
      gt_tensor logits = gt_slice(gt_linear(x, weight, GT_NONE), 1, 0, -1, 1);
      CHECK(
          gt_backward(gt_cross_entropy(gt_reshape(logits, GT_SHAPE(-1, classes)), labels, NULL)) &&
          gt_synchronize());
      const size_t shard_bytes =
          (size_t)(rows * classes / (i ? gt_world_size() : 1)) * sizeof(float);
      CHECK(!warm || gt_memory_peak(test_device) - before < shard_bytes / 2);
    }
  }
  logit_chunk_bytes = usual;
}

static void kept_logits_outlast_a_write_to_the_weight(void **state) {
  gt_tensor x = gt_ones(GT_SHAPE(1024, 2), GT_F32, ALL(GT_S(0)));
  gt_tensor weight = gt_parameter(gt_ones(GT_SHAPE(1024, 2), GT_F32, ALL(GT_B)));
  gt_tensor logits = gt_linear(x, weight, GT_NONE);
  gt_tensor labels = gt_zeros(GT_SHAPE(1024), GT_I64, ALL(GT_S(0)));
  gt_optimizer *optimizer = gt_sgd(&weight, 1, GT_OPTIONS(gt_sgd_options, .lr = 1));
  CHECK(gt_backward(gt_cross_entropy(logits, labels, NULL)) && gt_optimizer_step(optimizer));
  CHECK_NEAR(gt_item(gt_max(weight, GT_ALL_DIMS, false)), 2 - 1.0 / 1024, 1e-5);
  CHECK_VALUES(gt_max(logits, GT_ALL_DIMS, false), 2);
  CHECK_VALUES(gt_min(logits, GT_ALL_DIMS, false), 2);
  gt_optimizer_destroy(optimizer);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(it_matches_the_separate_ops),
                                     JOB_TEST(the_padding_of_an_odd_vocabulary_does_not_count),
                                     JOB_TEST(the_logits_are_never_stored),
                                     JOB_TEST(kept_logits_outlast_a_write_to_the_weight)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
