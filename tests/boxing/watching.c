/* Counting collectives, and forbidding them. */
#include "tests/engine/job.h"

static void expect_one(gt_sbp from, gt_sbp to, gt_collective kind, int64_t bytes) {
  int64_t ranks = gt_world_size();
  gt_tensor t = gt_ones(GT_SHAPE(ranks, 3 * ranks), GT_F32, ALL(from));
  gt_collective_reset();
  gt_to_global(t, ALL(to));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), bytes > 0);
  CHECK_EQUAL(gt_collective_count(kind), bytes > 0);
  CHECK_EQUAL(gt_collective_bytes(kind), bytes);
}

static void counters_give_each_collective_and_its_bytes(void **state) {
  int64_t ranks = gt_world_size();
  int64_t piece = 3 * sizeof(float);
  expect_one(GT_P, GT_B, GT_ALL_REDUCE, ranks * ranks * piece);
  expect_one(GT_P, GT_S(1), GT_REDUCE_SCATTER, ranks * ranks * piece);
  expect_one(GT_S(0), GT_B, GT_ALL_GATHER, ranks * piece);
  expect_one(GT_S(0), GT_S(1), GT_ALL_TO_ALL, (ranks - 1) * piece);
  expect_one(GT_B, GT_S(0), GT_ANY_COLLECTIVE, 0);
  expect_one(GT_S(0), GT_P, GT_ANY_COLLECTIVE, 0);
  expect_one(GT_B, GT_P, GT_ANY_COLLECTIVE, 0);
}

static void an_exchange_involves_only_its_two_placements(void **state) {
  gt_placement first = gt_placement_create(test_device, GT_SHAPE(1), (int[]){0});
  gt_placement second = gt_placement_create(test_device, GT_SHAPE(1), (int[]){1});
  CHECK_VALUES(gt_to_global(VECTOR(GT_ON(first, GT_B), 1, 2), GT_ON(second, GT_B)), 1, 2);
  CHECK_EQUAL(gt_collective_count(GT_EXCHANGE), gt_rank() < 2);
  CHECK_EQUAL(gt_collective_bytes(GT_ANY_COLLECTIVE), gt_rank() == 0 ? 8 : 0);
}

static void data_travels_in_the_smaller_dtype(void **state) {
  const gt_dtype dtypes[][2] = {{GT_F32, GT_BF16}, {GT_BF16, GT_F32}};
  for (int i = 0; i < 2; i++) {
    gt_tensor rows = gt_ones(GT_SHAPE(gt_world_size(), 4), dtypes[i][0], ALL(GT_S(0)));
    gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(4, 100), dtypes[i][1], ALL(GT_S(1))));
    gt_autocast_set_policy("matmul", i == 0 ? GT_AUTOCAST_LOW : GT_AUTOCAST_FULL);
    gt_autocast_begin(test_device, GT_BF16);
    gt_collective_reset();
    CHECK_EQUAL(gt_dtype_of(gt_matmul(rows, w)), dtypes[i][1]);
    CHECK_EQUAL(gt_collective_bytes(GT_ANY_COLLECTIVE), 4 * 2);
    gt_autocast_end();
  }
  gt_autocast_set_policy("matmul", GT_AUTOCAST_LOW);
}

static void forbidden_boxing_names_the_op_and_layouts(void **state) {
  gt_tensor partial = VECTOR(ALL(GT_P), 1, -2);
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 3));
  CHECK_VALUES(gt_relu(VECTOR(ALL(GT_P), 1, -2)), 1, 0);
  gt_forbid_boxing_begin();
  gt_forbid_boxing_begin();
  CHECK(gt_forbid_boxing_end());
  CHECK_NO_TENSOR(gt_relu(partial), "relu: x \\[2] f32 from P to B needs communication");
  CHECK_NO_TENSOR(gt_cast(partial, GT_BF16), "cast: x * from P to B");
  CHECK_VALUES(gt_relu(gt_to_global(partial, ALL(GT_B))), 1, 0);
  gt_tensor loss = gt_sum(gt_mul(VECTOR(ALL(GT_S(0)), 1, 2), w), GT_ALL_DIMS, false);
  CHECK_EQUAL(gt_item(loss), 9);
  CHECK_REFUSED(gt_backward(loss), "gradient * from P to B needs communication");
  CHECK(gt_forbid_boxing_end());
  CHECK_REFUSED(gt_forbid_boxing_end(), "no gt_forbid_boxing_begin is open");
  CHECK_VALUES(gt_relu(partial), 1, 0);
}

static void ranks_outside_the_placement_are_refused_too(void **state) {
  gt_placement pair = gt_placement_create(test_device, GT_SHAPE(2), NULL);
  gt_forbid_boxing_begin();
  CHECK_NO_TENSOR(gt_relu(VECTOR(GT_ON(pair, GT_P), 1)), "needs communication");
  CHECK(gt_forbid_boxing_end());
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(counters_give_each_collective_and_its_bytes),
      JOB_TEST(an_exchange_involves_only_its_two_placements),
      JOB_TEST(data_travels_in_the_smaller_dtype),
      JOB_TEST(forbidden_boxing_names_the_op_and_layouts),
      JOB_TEST(ranks_outside_the_placement_are_refused_too),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
