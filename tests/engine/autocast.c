/* Autocast's scopes and table, and the cast that a parameter keeps. */
#include "engine/handle.h"
#include "engine/parameter/cached_cast.h"
#include "tests/engine/job.h"

static gt_tensor matrix(double value, gt_dtype dtype, gt_layout layout) {
  return gt_full(GT_SHAPE(2, 2), value, dtype, layout);
}

static gt_dtype product_dtype(gt_dtype dtype, gt_layout layout) {
  return gt_dtype_of(gt_matmul(matrix(1, dtype, layout), matrix(1, dtype, layout)));
}

static void scopes_nest_and_name_one_device(void **state) {
  gt_device other = test_device == GT_CPU ? GT_CUDA : GT_CPU;
  CHECK(gt_autocast_begin(other, GT_DTYPE_DEFAULT));
  CHECK_EQUAL(gt_autocast_dtype(other), other == GT_CUDA ? GT_F16 : GT_BF16);
  CHECK_EQUAL(product_dtype(GT_F32, HERE), GT_F32);
  CHECK(gt_autocast_begin(test_device, GT_F16));
  CHECK_EQUAL(product_dtype(GT_F32, HERE), GT_F16);
  CHECK_EQUAL(product_dtype(GT_BF16, ALL(GT_S(0))), GT_F16);
  CHECK_EQUAL(product_dtype(GT_F64, HERE), GT_F64);
  CHECK(gt_autocast_begin_disabled(test_device));
  CHECK_EQUAL(product_dtype(GT_F32, HERE), GT_F32);
  CHECK(gt_autocast_end());
  CHECK_EQUAL(product_dtype(GT_F32, HERE), GT_F16);
  CHECK(gt_autocast_end() && gt_autocast_end());
  CHECK_REFUSED(gt_autocast_end(), "no autocast scope is open");
  CHECK_REFUSED(gt_autocast_begin(test_device, GT_F32), "must be f16 or bf16, not f32");
}

static void a_changed_row_overrides_a_plan_already_made(void **state) {
  gt_autocast_begin(test_device, GT_BF16);
  CHECK_EQUAL(product_dtype(GT_F32, ALL(GT_B)), GT_BF16);
  CHECK(gt_autocast_set_policy("matmul", GT_AUTOCAST_FULL));
  CHECK_EQUAL(gt_autocast_policy_of("matmul"), GT_AUTOCAST_FULL);
  CHECK_EQUAL(product_dtype(GT_F32, ALL(GT_B)), GT_F32);
  CHECK(gt_autocast_set_policy("matmul", GT_AUTOCAST_LOW));
  CHECK_REFUSED(gt_autocast_set_policy("gt_matmul", GT_AUTOCAST_LOW), "no op is named");
  gt_autocast_end();
}

/* Alters the cached cast behind the engine's back, to show when it is used. */
static void spoil_cast(gt_tensor parameter) {
  global cast = global_share(&handle_peek(parameter)->parameter.cast);
  if (!CHECK(cast.memory))
    return;
  CHECK(gt_write(handle_create(tensor_create(&cast)), NULL, matrix(7, GT_F32, cast.layout)));
}

static void a_parameter_is_cast_once_until_it_changes(void **state) {
  const gt_layout layouts[] = {HERE, ALL(GT_B), ALL(GT_S(1))};
  gt_set_grad_enabled(false);
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    gt_tensor x = matrix(1, GT_F32, gt_layout_broadcast(layouts[i].placement));
    gt_tensor w = gt_parameter(matrix(1, GT_F32, layouts[i]));
    gt_autocast_begin(test_device, GT_BF16);
    CHECK_VALUES(gt_matmul(x, w), 2, 2, 2, 2);
    spoil_cast(w);
    gt_autocast_end();
    gt_autocast_begin(test_device, GT_BF16);
    CHECK_VALUES(gt_matmul(x, w), 14, 14, 14, 14);
    CHECK_VALUES(gt_matmul(w, gt_ones(GT_SHAPE(2), GT_F32, gt_layout_of(x))), 14, 14);
    CHECK(gt_write(w, NULL, matrix(3, GT_F32, layouts[i])));
    CHECK_VALUES(gt_matmul(x, w), 6, 6, 6, 6);
    spoil_cast(w);
    gt_autocast_begin(test_device, GT_F16);
    CHECK_VALUES(gt_matmul(x, w), 6, 6, 6, 6);
    gt_autocast_end();
    gt_autocast_end();
  }
  gt_set_grad_enabled(true);
}

static void a_forward_without_gradients_does_not_hide_the_weights(void **state) {
  gt_tensor x = matrix(3, GT_F32, ALL(GT_S(0)));
  gt_tensor w = gt_parameter(matrix(1, GT_F32, ALL(GT_B)));
  gt_autocast_begin(test_device, GT_BF16);
  gt_set_grad_enabled(false);
  gt_matmul(x, w);
  gt_set_grad_enabled(true);
  CHECK(gt_backward(gt_sum(gt_matmul(x, w), GT_ALL_DIMS, false)));
  gt_autocast_end();
  CHECK_EQUAL(gt_dtype_of(gt_grad(w)), GT_F32);
  CHECK_VALUES(gt_grad(w), 6, 6, 6, 6);
}

static void a_step_inside_the_scope_gives_the_new_weights(void **state) {
  const gt_layout layouts[] = {HERE, ALL(GT_B), ALL(GT_S(1))};
  gt_autocast_begin(test_device, GT_BF16);
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    gt_tensor x = matrix(1, GT_F32, gt_layout_broadcast(layouts[i].placement));
    gt_tensor w = gt_parameter(matrix(4, GT_F32, layouts[i]));
    gt_optimizer *adamw = gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .lr = 1));
    gt_tensor unfinished = gt_sum(gt_matmul(w, w), GT_ALL_DIMS, false);
    for (int expected = 8; expected > 2; expected -= 2) {
      gt_tensor y = gt_matmul(x, w);
      CHECK_VALUES(y, expected, expected, expected, expected);
      CHECK(gt_backward(gt_sum(y, GT_ALL_DIMS, false)) && gt_optimizer_step(adamw));
      CHECK(tensor_cast_is_fresh(handle_peek(w)));
    }
    CHECK_REFUSED(gt_backward(unfinished), "has since been written");
    gt_optimizer_destroy(adamw);
  }
  gt_autocast_end();
}

static void a_skipped_step_does_not_revive_a_stale_cast(void **state) {
  gt_tensor x = matrix(1, GT_F32, HERE);
  gt_tensor w = gt_parameter(matrix(1, GT_F32, HERE));
  gt_scaler *scaler = gt_scaler_create(test_device, NULL);
  gt_optimizer *adamw = gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .scaler = scaler));
  gt_autocast_begin(test_device, GT_F16);
  CHECK(gt_backward(gt_scaler_scale(scaler, gt_sum(gt_matmul(x, w), GT_ALL_DIMS, false))));
  gt_set_grad_enabled(false);
  CHECK(gt_write(w, NULL, matrix(5, GT_F32, HERE)));
  gt_set_grad_enabled(true);
  CHECK(gt_optimizer_step(adamw));
  CHECK_EQUAL(gt_scaler_value(scaler), 32768);
  CHECK_VALUES(gt_matmul(x, w), 10, 10, 10, 10);
  gt_autocast_end();
  gt_optimizer_destroy(adamw);
  gt_scaler_destroy(scaler);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(scopes_nest_and_name_one_device),
      JOB_TEST(a_changed_row_overrides_a_plan_already_made),
      JOB_TEST(a_parameter_is_cast_once_until_it_changes),
      JOB_TEST(a_forward_without_gradients_does_not_hide_the_weights),
      JOB_TEST(a_step_inside_the_scope_gives_the_new_weights),
      JOB_TEST(a_skipped_step_does_not_revive_a_stale_cast),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
