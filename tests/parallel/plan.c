/* Layout plans on 4 ranks: sites, the dimension that ZeRO cuts, and moves between placements. */
#include "tests/engine/job.h"

static gt_placement two_ranks(int first, int second) {
  return gt_placement_create(test_device, GT_SHAPE(2), (int[]){first, second});
}

static gt_tensor total(gt_tensor t) {
  return gt_sum(t, GT_ALL_DIMS, false);
}

static void a_site_gives_the_layout_of_the_last_pattern_that_named_it(void **state) {
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  const gt_site *named = gt_model_site(model, "stream.%d", 1);
  const gt_site *unnamed = gt_model_site(model, "other");
  gt_model_place(model, "stream.*", ALL(GT_P));
  gt_model_place(model, "*.1", ALL(GT_S(-1)));
  gt_tensor x = gt_parameter(gt_reshape(VECTOR(ALL(GT_B), 1, 2, 3), GT_SHAPE(1, 3)));
  gt_tensor y = gt_site_apply(named, x);
  CHECK_EQUAL(gt_layout_of(y).sbp[0], GT_S(1));
  CHECK_EQUAL(gt_layout_of(gt_site_apply(unnamed, y)).sbp[0], GT_S(1));
  gt_backward(total(gt_mul(y, gt_site_apply(unnamed, y))));
  CHECK_VALUES(gt_grad(x), 2, 4, 6);
  gt_model_destroy(model);
}

static void a_partial_sum_moves_without_being_reduced(void **state) {
  gt_placement others[] = {two_ranks(3, 2), two_ranks(1, 0), two_ranks(1, 2)};
  for (int i = 0; i < COUNT_OF(others); i++) {
    gt_tensor x = VECTOR(GT_ON(two_ranks(0, 1), GT_P), 1, 2, 3);
    gt_collective_reset();
    gt_tensor moved = gt_to_global(x, GT_ON(others[i], GT_P));
    CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), gt_collective_count(GT_EXCHANGE));
    CHECK_EQUAL(gt_collective_bytes(GT_EXCHANGE), gt_rank() < 2 ? sizeof(float[3]) : 0);
    CHECK_VALUES(moved, 1, 2, 3);
  }
}

/* Its lender's backward pass is over before the loan has its gradient. */
static void a_weight_may_be_lent_to_an_earlier_stage(void **state) {
  for (gt_sharding zero = GT_SHARD_NOTHING; zero <= GT_SHARD_PARAMETERS; zero++) {
    gt_model *model = gt_model_create(two_ranks(2, 3));
    gt_tensor w = gt_model_parameter(model, GT_SHAPE(3), (gt_initializer){.mean = 2}, "w");
    const gt_site *early = gt_model_site(model, "early");
    gt_model_place(model, "early", GT_ON(two_ranks(0, 1), GT_B));
    gt_model_shard(model, "w", 0, zero);
    gt_model_initialize(model);
    for (int pass = 1; pass <= 2; pass++) {
      gt_tensor x = VECTOR(GT_ON(two_ranks(0, 1), GT_S(0)), 1, 2, 3);
      x = gt_to_global(gt_mul(x, gt_site_apply(early, w)), GT_ON(two_ranks(2, 3), GT_S(0)));
      gt_backward(total(gt_mul(x, w)));
    }
    CHECK_EQUAL(gt_layout_of(gt_site_apply(early, w)).sbp[0], gt_layout_of(w).sbp[0]);
    CHECK_VALUES(gt_grad(w), 8, 16, 24);
    gt_backward(total(gt_site_apply(early, w)));
    gt_zero_grad(w);
    CHECK(gt_is_null(gt_grad(w)));
    gt_model_destroy(model);
  }
}

static void zero_cuts_a_dimension_that_one_all_gather_joins(void **state) {
  gt_placement mesh = gt_placement_create(test_device, GT_SHAPE(2, 2), NULL);
  for (int axis = 0; axis < 2; axis++) {
    gt_model *model = gt_model_create(mesh);
    gt_tensor w = gt_model_parameter(model, GT_SHAPE(5, 3), (gt_initializer){.mean = 1}, "w");
    gt_tensor scalar = gt_model_parameter(model, GT_SCALAR, (gt_initializer){.mean = 1}, "scalar");
    gt_model_shard(model, "*", axis, GT_SHARD_PARAMETERS);
    gt_model_place(model, "w", axis ? GT_ON(mesh, GT_S(0), GT_B) : GT_ON(mesh, GT_B, GT_S(0)));
    gt_model_initialize(model);
    CHECK_EQUAL(gt_layout_of(w).sbp[axis], axis ? GT_S(0) : GT_S(1));
    CHECK_EQUAL(gt_layout_of(scalar).sbp[axis], GT_B);
    gt_collective_reset();
    gt_tensor product = gt_mul(w, scalar);
    CHECK_EQUAL(gt_collective_count(GT_ALL_GATHER), 1);
    CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 1);
    CHECK_EQUAL(gt_item(total(product)), 15);
    gt_model_destroy(model);
  }
}

static void bad_plans_are_refused(void **state) {
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  gt_model_linear(model, 2, 2, 1, "layer");
  const gt_site *site = gt_model_site(model, "stream");
  CHECK_REFUSED(gt_model_site(model, "stream"), "already has a site named");
  CHECK_REFUSED(gt_model_site(model, "layer.bias"), "already has a parameter named");
  CHECK_REFUSED(gt_model_place(model, "steam", ALL(GT_B)), "\"steam\" matches no");
  CHECK_REFUSED(gt_model_shard(model, "stream", 0, GT_SHARD_STATE), "\"stream\" matches no");
  CHECK_REFUSED(gt_model_shard(model, "*", 1, GT_SHARD_STATE), "layer.weight*has no axis 1");
  CHECK_REFUSED(gt_model_shard(model, "*", 0, (gt_sharding)4), "from 0 to 3, not 4");
  CHECK(gt_model_place(model, "stream", ALL(GT_S(1))));
  CHECK_NO_TENSOR(gt_site_apply(site, VECTOR(ALL(GT_B), 1)), "stream: ");
  CHECK_NO_TENSOR(gt_site_apply(NULL, VECTOR(ALL(GT_B), 1)), "the site is NULL");
  gt_placement mesh = gt_placement_create(test_device, GT_SHAPE(2, 2), NULL);
  CHECK(gt_model_place(model, "layer.bias", gt_layout_broadcast(mesh)));
  CHECK(gt_model_shard(model, "layer.bias", 1, GT_SHARD_STATE));
  CHECK_REFUSED(gt_model_place(model, "layer.bias", ALL(GT_B)), "sharded over axis 1, which");
  gt_model_initialize(model);
  CHECK_REFUSED(gt_model_shard(model, "*", 0, GT_SHARD_STATE), "before gt_model_initialize");
  gt_model_destroy(model);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_site_gives_the_layout_of_the_last_pattern_that_named_it),
      JOB_TEST(a_partial_sum_moves_without_being_reduced),
      JOB_TEST(a_weight_may_be_lent_to_an_earlier_stage),
      JOB_TEST(zero_cuts_a_dimension_that_one_all_gather_joins),
      JOB_TEST(bad_plans_are_refused),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
