/* Meta tensors, and gt_distribute. tests/python builds whole models of them. */
#include "tests/engine/job.h"

static gt_tensor weights_in(gt_layout layout) {
  gt_manual_seed(5);
  gt_tensor noise = gt_randn(GT_SHAPE(5, 7), GT_F32, layout);
  gt_tensor weights = gt_mul(gt_cast(gt_cast(noise, GT_BF16), GT_F32), gt_scalar(0.02));
  gt_write(weights, (int64_t[]){1, 0}, gt_sum(noise, GT_DIMS(0), true));
  gt_write(weights, (int64_t[]){3, 2},
           gt_from_host((float[]){1, (float)gt_rank()}, GT_SHAPE(1, 2), GT_F32, layout));
  return weights;
}

static void every_layout_gets_the_first_ranks_values(void **state) {
  gt_placement all = gt_placement_all(test_device);
  gt_tensor expected = gt_to_global(weights_in(GT_LOCAL(GT_CPU)), ALL(GT_B));
  for (int i = 0; i < layout_count(all, 2); i++) {
    const gt_layout layout = layout_number(all, 2, i);
    CHECK_SAME(gt_distribute(weights_in(GT_META), layout), expected, 0);
    CHECK_SAME(gt_distribute(weights_in(GT_LOCAL(GT_CPU)), layout), expected, 0);
  }
  CHECK_SAME(gt_to_device(weights_in(GT_META), test_device),
             gt_to_device(weights_in(GT_LOCAL(GT_CPU)), test_device), 0);
}

static void a_meta_tensor_takes_no_memory(void **state) {
  const size_t before = gt_memory_in_use(GT_CPU);
  gt_tensor huge = gt_exp(gt_rand(GT_SHAPE(1 << 20, 1 << 20), GT_F32, GT_META));
  CHECK(gt_is_meta(huge) && gt_memory_in_use(GT_CPU) == before);
  CHECK_REFUSED(gt_evaluate(huge), "no values yet");
  CHECK_NO_TENSOR(gt_add(huge, gt_ones(GT_SCALAR, GT_F32, ALL(GT_B))), "different placements");
}

static void a_distributed_gradient_comes_back_whole(void **state) {
  gt_tensor leaf = gt_parameter(VECTOR(HERE, 1, 2, 3, 4));
  gt_tensor shards = gt_distribute(leaf, ALL(GT_S(0)));
  CHECK(gt_backward(gt_sum(gt_mul(shards, shards), GT_ALL_DIMS, false)));
  CHECK_VALUES(gt_grad(leaf), 2, 4, 6, 8);
}

static void a_sharded_parameter_is_used_whole(void **state) {
  gt_tensor values = gt_arange(0, 4, 1, GT_F32, GT_META);
  gt_tensor parameter = gt_sharded_parameter(
      values, ALL(GT_B),
      GT_OPTIONS(gt_sharding_options, .level = GT_SHARD_PARAMETERS, .axes = GT_DIMS(0)));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
  CHECK(gt_layout_of(parameter).sbp[0] == (gt_world_size() > 1 ? GT_S(0) : GT_B));
  CHECK(gt_set_gather_order((gt_tensor[]){parameter, parameter}, 2));
  gt_tensor squares = gt_mul(parameter, parameter);
  CHECK(gt_layout_of(squares).sbp[0] == GT_B && gt_backward(gt_sum(squares, GT_ALL_DIMS, false)));
  CHECK_VALUES(gt_grad(parameter), 0, 2, 4, 6);
  CHECK_NO_TENSOR(gt_sharded_parameter(
                      values, ALL(GT_B),
                      GT_OPTIONS(gt_sharding_options, .level = GT_SHARD_STATE, .axes = GT_DIMS(1))),
                  "no axis 1");
  CHECK_NO_TENSOR(
      gt_sharded_parameter(values, ALL(GT_B),
                           GT_OPTIONS(gt_sharding_options, .level = 4, .axes = GT_DIMS(0))),
      "from 0 to 3");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(every_layout_gets_the_first_ranks_values),
      JOB_TEST(a_meta_tensor_takes_no_memory),
      JOB_TEST(a_distributed_gradient_comes_back_whole),
      JOB_TEST(a_sharded_parameter_is_used_whole),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
