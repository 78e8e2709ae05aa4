/* Declaring, placing and initialising parameters. */
#include "tests/engine/job.h"

#include <math.h>
#include <string.h>

static gt_model *two_layers(gt_placement placement) {
  gt_model *model = gt_model_create(placement);
  for (int i = 0; i < 2; i++) {
    gt_model_layer_norm(model, 4, "block.%d.norm", i);
    gt_model_linear(model, 4, 5, 0.5, "block.%d.up", i);
  }
  gt_model_parameter(model, GT_SHAPE(3), (gt_initializer){10, 2}, "last");
  return model;
}

static void values_come_from_randn_on_any_layout(void **state) {
  const int last_rank = gt_world_size() - 1;
  gt_placement alone = gt_placement_create(GT_CPU, GT_SHAPE(1), &last_rank);
  gt_model *model = two_layers(gt_placement_all(test_device));
  const gt_tensor *p = gt_model_parameters(model);
  CHECK(gt_model_place(model, "*.weight", ALL(GT_S(0))));
  CHECK(gt_model_place(model, "block.1.up.weight", ALL(GT_S(-1))));
  CHECK(gt_model_place(model, "last", GT_ON(alone, GT_B)));
  CHECK(gt_model_initialize(model));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
  const gt_sbp sbps[] = {GT_S(0), GT_B, GT_S(0), GT_B, GT_S(0), GT_B, GT_S(1), GT_B, GT_B};
  CHECK_EQUAL(gt_model_parameter_count(model), COUNT_OF(sbps));
  for (int i = 0; i < COUNT_OF(sbps); i++)
    CHECK(gt_layout_of(p[i]).sbp[0] == sbps[i] && gt_requires_grad(p[i]));
  CHECK(gt_layout_of(p[8]).placement == alone);
  CHECK(!strcmp(gt_model_parameter_name(model, 7), "block.1.up.bias"));

  gt_manual_seed(0);
  CHECK_VALUES(p[0], 1, 1, 1, 1);
  CHECK_VALUES(p[1], 0, 0, 0, 0);
  CHECK_VALUES(p[3], 0, 0, 0, 0, 0);
  for (int i = 2; i < 8; i += 4)
    CHECK_SAME(p[i], gt_mul(gt_randn(GT_SHAPE(5, 4), GT_F32, ALL(GT_B)), gt_scalar(0.5)), 0);
  gt_tensor normal = gt_randn(GT_SHAPE(3), GT_F32, GT_ON(alone, GT_B));
  CHECK_SAME(p[8], gt_add(gt_mul(normal, gt_scalar(2)), gt_scalar(10)), 0);
  gt_model_destroy(model);
}

static void no_rank_holds_more_than_its_shard(void **state) {
  const int64_t shard_bytes = 1 << 16;
  gt_memory_reset_peak(test_device);
  size_t before = gt_memory_peak(test_device);
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  gt_model_parameter(model, GT_SHAPE(gt_world_size(), shard_bytes / 4), (gt_initializer){1, 1},
                     "w");
  CHECK_EQUAL(gt_memory_peak(test_device), before);
  CHECK(gt_model_place(model, "w", ALL(GT_S(0))) && gt_model_initialize(model));
  CHECK_NEAR(gt_memory_peak(test_device), before + shard_bytes, 2048);
  gt_model_destroy(model);
}

static void the_model_owns_its_handles(void **state) {
  gt_scope scope = gt_scope_begin();
  gt_model *model = gt_model_create(gt_placement_local(test_device));
  gt_tensor first = gt_model_parameter(model, GT_SCALAR, (gt_initializer){0, 1}, "first");
  CHECK_NO_TENSOR(gt_neg(first), "Call gt_model_initialize first");
  CHECK_REFUSED(gt_adamw(&first, 1, NULL), "Call gt_model_initialize first");
  CHECK(gt_model_initialize(model));
  gt_scope_end(scope);
  double value = gt_item(first);
  gt_tensor second = gt_model_parameter(model, GT_SCALAR, (gt_initializer){3, 0}, "second");
  CHECK(gt_model_initialize(model));
  CHECK_EQUAL(gt_item(gt_mul(first, second)), (float)(3 * value));
  gt_model_destroy(model);
  CHECK_NO_TENSOR(gt_neg(first), "stale");
}

static void bad_declarations_change_nothing(void **state) {
  const gt_initializer zeros = {0};
  gt_model *model = two_layers(gt_placement_all(test_device));
  CHECK_NO_TENSOR(gt_model_parameter(model, GT_SCALAR, zeros, "last"), "already has*\"last\"");
  CHECK_NO_TENSOR(gt_model_parameter(model, GT_SCALAR, zeros, "%256d", 1), "1 to 255 bytes");
  CHECK_NO_TENSOR(gt_model_parameter(model, GT_SCALAR, zeros, "%.2s", "\xe2\x82\xac"), "be UTF-8");
  CHECK_NO_TENSOR(gt_model_linear(model, 2, -3, 1, "up").bias, "up.weight: *negative size");
  CHECK_NO_TENSOR(gt_model_linear(model, 2, 3, NAN, "up").weight, "a deviation of 0 or more");
  CHECK_NO_TENSOR(gt_model_layer_norm(NULL, 2, "norm").weight, "the model is NULL");
  CHECK_EQUAL(gt_model_parameter_count(model), 9);
  CHECK_REFUSED(gt_model_parameter_name(model, 9), "no parameter 9");
  CHECK_REFUSED(gt_model_place(model, "up.weight", ALL(GT_B)), "\"up.weight\" matches no");
  CHECK_REFUSED(gt_model_place(model, "last", ALL(GT_P)), "last: a parameter cannot be P");
  CHECK_REFUSED(gt_model_place(model, "*.up.*", ALL(GT_S(1))), "block.0.up.bias: S(1) is out of");
  CHECK_EQUAL(gt_layout_of(gt_model_parameters(model)[2]).sbp[0], GT_B);
  CHECK(gt_model_initialize(model));
  CHECK_REFUSED(gt_model_place(model, "last", ALL(GT_S(0))), "before gt_model_initialize");
  gt_model_destroy(model);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(values_come_from_randn_on_any_layout),
      JOB_TEST(no_rank_holds_more_than_its_shard),
      JOB_TEST(the_model_owns_its_handles),
      JOB_TEST(bad_declarations_change_nothing),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
