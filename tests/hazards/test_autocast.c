/* Small inputs on which autocast's cache of cast parameters is known to go wrong. */
#include "tests/engine/job.h"

enum { LAYOUTS = 3 };

static gt_layout nth_layout(int number) {
  gt_placement all = gt_placement_all(test_device);
  return number == 0 ? GT_LOCAL(test_device) : GT_ON(all, number == 1 ? GT_B : GT_S(0));
}

static gt_tensor weight_on(gt_layout layout) {
  return gt_parameter(tensor_of((double[]){1, 2, 3, 4}, GT_SHAPE(2, 2), GT_F32, layout));
}

/* The sums of the weight's rows, in the scope's dtype. */
static gt_tensor forward(gt_tensor weight) {
  gt_layout whole = gt_layout_broadcast(gt_layout_of(weight).placement);
  gt_tensor y = gt_linear(gt_ones(GT_SHAPE(1, 2), GT_F32, whole), weight, GT_NONE);
  CHECK_EQUAL(gt_dtype_of(y), GT_BF16);
  return y;
}

/* AdamW's first step moves each element by the learning rate, against its gradient. */
static void a_step_inside_the_scope_replaces_the_cached_cast(void **state) {
  for (int i = 0; i < LAYOUTS; i++) {
    gt_tensor weight = weight_on(nth_layout(i));
    gt_optimizer *adamw = gt_adamw(&weight, 1, GT_OPTIONS(gt_adamw_options, .lr = 0.5));
    gt_autocast_begin(test_device, GT_BF16);
    gt_tensor before = forward(weight);
    gt_backward(gt_sum(before, GT_ALL_DIMS, false));
    gt_optimizer_step(adamw);
    gt_tensor after = forward(weight);
    gt_autocast_end();
    gt_optimizer_destroy(adamw);
    CHECK_VALUES(before, 3, 7);
    CHECK_VALUES(after, 2, 6);
  }
}

static void so_does_a_write(void **state) {
  for (int i = 0; i < LAYOUTS; i++) {
    gt_tensor weight = weight_on(nth_layout(i));
    gt_autocast_begin(test_device, GT_BF16);
    gt_set_grad_enabled(false);
    forward(weight);
    gt_write(weight, (int64_t[]){1, 1}, gt_full(GT_SHAPE(1, 1), 10, GT_F32, nth_layout(i)));
    gt_set_grad_enabled(true);
    gt_tensor after = forward(weight);
    gt_autocast_end();
    CHECK_VALUES(after, 3, 13);
  }
}

static void a_cast_made_without_gradients_still_passes_them_on(void **state) {
  for (int i = 0; i < LAYOUTS; i++) {
    gt_tensor weight = weight_on(nth_layout(i));
    gt_autocast_begin(test_device, GT_BF16);
    gt_set_grad_enabled(false);
    forward(weight);
    gt_set_grad_enabled(true);
    gt_backward(gt_sum(forward(weight), GT_ALL_DIMS, false));
    gt_autocast_end();
    CHECK_EQUAL(gt_dtype_of(gt_grad(weight)), GT_F32);
    CHECK_VALUES(gt_grad(weight), 1, 1, 1, 1);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_step_inside_the_scope_replaces_the_cached_cast),
      JOB_TEST(so_does_a_write),
      JOB_TEST(a_cast_made_without_gradients_still_passes_them_on),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
