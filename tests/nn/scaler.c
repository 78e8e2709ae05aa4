/* Loss scaling. */
#include "tests/engine/job.h"

#include <math.h>

static gt_tensor dot(gt_tensor a, gt_tensor b) {
  return gt_sum(gt_mul(a, b), GT_ALL_DIMS, false);
}

static void the_scale_halves_on_overflow_and_grows_after_clean_steps(void **state) {
  const bool overflows[] = {false, true, false, false, false, false, true, true, false, false};
  const double scales[] = {8, 4, 4, 16, 16, 64, 32, 16, 16, 64};
  gt_tensor w = gt_parameter(VECTOR(HERE, 1));
  gt_scaler *scaler =
      gt_scaler_create(test_device, GT_OPTIONS(gt_scaler_options, .initial_scale = 8,
                                               .growth_factor = 4, .growth_interval = 2));
  gt_optimizer *adamw = gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .scaler = scaler));
  for (int step = 0; step < COUNT_OF(scales); step++) {
    double bad = step % 2 ? NAN : INFINITY;
    CHECK(gt_backward(gt_scaler_scale(scaler, dot(w, VECTOR(HERE, overflows[step] ? bad : 1)))));
    CHECK(gt_optimizer_step(adamw));
    CHECK_EQUAL(gt_scaler_value(scaler), scales[step]);
  }
  gt_optimizer_destroy(adamw);
  gt_scaler_destroy(scaler);
}

/* Epsilon is large, since otherwise Adam would not notice how its gradients are scaled. */
static gt_tensor train(gt_scaler *scaler, double max_grad_norm) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_S(0)), 1, 2, 3));
  gt_optimizer *adamw =
      gt_adamw(&w, 1,
               GT_OPTIONS(gt_adamw_options, .lr = 0.1, .epsilon = 1, .weight_decay = 0.1,
                          .max_grad_norm = max_grad_norm, .scaler = scaler));
  for (int step = 0; step < 4; step++) {
    CHECK(gt_backward(gt_scaler_scale(scaler, dot(w, w))) && gt_optimizer_step(adamw));
    gt_tensor poison = VECTOR(ALL(GT_S(0)), 1, 1, INFINITY);
    if (scaler && step % 2 == 0)
      CHECK(gt_backward(gt_scaler_scale(scaler, dot(w, poison))) && gt_optimizer_step(adamw));
  }
  gt_optimizer_destroy(adamw);
  return w;
}

static void scaling_and_skipped_steps_leave_no_trace(void **state) {
  for (int max_grad_norm = 0; max_grad_norm < 2; max_grad_norm++) {
    gt_scaler *scaler = gt_scaler_create(test_device, NULL);
    CHECK_EQUAL(gt_scaler_value(scaler), 65536);
    CHECK_SAME(train(scaler, max_grad_norm), train(NULL, max_grad_norm), 0);
    CHECK_EQUAL(gt_scaler_value(scaler), 16384);
    gt_scaler_destroy(scaler);
  }
}

/* A pipeline of two stages. Only the first stage's gradient leaves f16's range. */
static void overflow_on_one_rank_skips_the_step_on_all(void **state) {
  const int last = gt_world_size() - 1;
  gt_layout early = GT_ON(gt_placement_create(test_device, GT_SHAPE(1), NULL), GT_B);
  gt_layout late = GT_ON(gt_placement_create(test_device, GT_SHAPE(1), &last), GT_B);
  gt_tensor w[] = {gt_parameter(gt_full(GT_SHAPE(1, 1), 0.25, GT_F32, early)),
                   gt_parameter(gt_full(GT_SHAPE(1, 1), 128, GT_F32, late))};
  gt_scaler *scaler =
      gt_scaler_create(test_device, GT_OPTIONS(gt_scaler_options, .initial_scale = 512));
  gt_optimizer *adamw = gt_adamw(w, 2, GT_OPTIONS(gt_adamw_options, .lr = 1, .scaler = scaler));
  for (int step = 0; step < 2; step++) {
    gt_autocast_begin(test_device, GT_F16);
    gt_tensor hidden = gt_matmul(gt_ones(GT_SHAPE(1, 1), GT_F32, early), w[0]);
    gt_tensor loss = gt_scaler_scale(scaler, gt_matmul(gt_to_global(hidden, late), w[1]));
    gt_autocast_end();
    CHECK(gt_backward(loss) && gt_optimizer_step(adamw));
    CHECK_EQUAL(gt_scaler_value(scaler), 256);
    CHECK_NEAR(gt_item(w[0]), 0.25 - step, 1e-5);
    CHECK_NEAR(gt_item(w[1]), 128 - step, 1e-5);
  }
  gt_optimizer_destroy(adamw);
  gt_scaler_destroy(scaler);
}

static void scaling_moves_nothing_and_never_overflows_a_half_loss(void **state) {
  gt_scaler *scaler = gt_scaler_create(test_device, NULL);
  gt_tensor partial = tensor_of(&(double){3}, GT_SCALAR, GT_F32, ALL(GT_P));
  CHECK_VALUES(gt_scaler_scale(scaler, partial), 3 * 65536);
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
  CHECK_VALUES(gt_scaler_scale(scaler, gt_full(GT_SCALAR, 3, GT_F16, HERE)), 3 * 65536);
  CHECK_VALUES(gt_scaler_scale(scaler, gt_full(GT_SHAPE(1), 3, GT_F16, HERE)), 3 * 65536);
  gt_release(gt_scaler_scale(NULL, partial));
  CHECK_VALUES(partial, 3);
  gt_scaler_destroy(scaler);
}

static void misuse_is_refused(void **state) {
  CHECK_REFUSED(gt_scaler_create(test_device, GT_OPTIONS(gt_scaler_options, .backoff_factor = 2)),
                "backoff_factor must be");
  CHECK_REFUSED(gt_scaler_create(test_device, GT_OPTIONS(gt_scaler_options, .initial_scale = -1)),
                "initial_scale must be");
  gt_tensor w = gt_parameter(VECTOR(HERE, 1));
  gt_scaler *scaler = gt_scaler_create(test_device, NULL);
  const gt_adamw_options *options = GT_OPTIONS(gt_adamw_options, .scaler = scaler);
  gt_optimizer *adamw = gt_adamw(&w, 1, options);
  gt_scaler *other = gt_scaler_create(test_device, NULL);
  CHECK_REFUSED(gt_scaler_step(other, adamw), "has another scaler");
  gt_scaler_destroy(other);
  CHECK_NO_TENSOR(gt_scaler_scale(scaler, gt_cast(w, GT_I32)), "the loss must be a float");
  CHECK_RAISES(gt_scaler_destroy(scaler), "Destroy that first");
  gt_optimizer_destroy(adamw);
  gt_scaler_destroy(scaler);
}

static void gradients_can_be_unscaled_before_the_step(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_S(0)), 1, 2, 3));
  gt_scaler *scaler = gt_scaler_create(test_device, NULL);
  gt_optimizer *sgd = gt_sgd(&w, 1, GT_OPTIONS(gt_sgd_options, .lr = 0.25, .momentum = 0.5));
  CHECK_REFUSED(gt_optimizer_unscale(sgd), "*has no scaler*");
  CHECK(gt_optimizer_set_scaler(sgd, scaler));
  CHECK_REFUSED(gt_optimizer_set_scaler(sgd, scaler), "*has one already*");
  CHECK(gt_backward(gt_scaler_scale(scaler, dot(w, w))) && gt_optimizer_unscale(sgd));
  CHECK_VALUES(gt_grad(w), 2, 4, 6);
  CHECK_REFUSED(gt_optimizer_unscale(sgd), "*unscaled already*");
  CHECK(gt_optimizer_step(sgd));
  CHECK_VALUES(w, 0.5, 1, 1.5);
  CHECK_VALUES(gt_optimizer_state(sgd, w, "momentum"), 2, 4, 6);
  CHECK(gt_is_null(gt_optimizer_state(sgd, w, "square")));
  CHECK(gt_backward(gt_scaler_scale(scaler, dot(w, w))) && gt_optimizer_step(sgd));
  CHECK_VALUES(w, 0, 0, 0);
  CHECK_VALUES(gt_optimizer_state(sgd, w, "step"), 2);
  gt_optimizer_destroy(sgd);
  gt_scaler_destroy(scaler);
}

/* The second loss is scaled after the first step, and both reach both parameters. */
static void optimisers_that_share_a_scaler_divide_by_one_scale(void **state) {
  for (int updates = 0; updates < 2; updates++) {
    gt_tensor w[] = {gt_parameter(VECTOR(HERE, 0)), gt_parameter(VECTOR(HERE, 0))};
    gt_scaler *scaler = gt_scaler_create(
        test_device, GT_OPTIONS(gt_scaler_options, .initial_scale = 8, .growth_interval = 1));
    const gt_sgd_options *options = GT_OPTIONS(gt_sgd_options, .lr = 1, .scaler = scaler);
    gt_optimizer *sgd[] = {gt_sgd(&w[0], 1, options), gt_sgd(&w[1], 1, options)};
    const double scales[] = {16, 8, 16};
    for (int step = 0; step < COUNT_OF(scales); step++) {
      gt_tensor first = gt_mul(w[0], gt_scalar(step == 1 ? INFINITY : 1));
      CHECK(gt_backward(gt_scaler_scale(scaler, gt_add(first, w[1]))) && gt_optimizer_step(sgd[0]));
      CHECK(gt_backward(gt_scaler_scale(scaler, w[1])) && gt_optimizer_step(sgd[1]));
      CHECK(!updates || gt_scaler_update(scaler));
      CHECK_EQUAL(gt_scaler_value(scaler), scales[step]);
    }
    CHECK_VALUES(w[0], -2);
    CHECK_VALUES(w[1], -6);
    gt_optimizer_destroy(sgd[0]);
    gt_optimizer_destroy(sgd[1]);
    gt_scaler_destroy(scaler);
  }
}

static void a_step_may_be_left_out_or_taken_without_the_scaler(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_S(0)), 0, 0));
  gt_tensor ones = VECTOR(ALL(GT_S(0)), 1, 1);
  gt_scaler *scaler = gt_scaler_create(test_device, NULL);
  gt_optimizer *sgd = gt_sgd(&w, 1, GT_OPTIONS(gt_sgd_options, .lr = 1));
  CHECK(gt_backward(gt_scaler_scale(scaler, dot(w, VECTOR(ALL(GT_S(0)), 1, INFINITY)))));
  CHECK(gt_scaler_unscale(scaler, sgd) && gt_zero_grad(w));
  CHECK_EQUAL(gt_scaler_value(scaler), 65536);
  CHECK(gt_scaler_update(scaler));
  CHECK_EQUAL(gt_scaler_value(scaler), 32768);
  CHECK(gt_backward(gt_scaler_scale(scaler, dot(w, ones))) && gt_scaler_step(scaler, sgd));
  CHECK(gt_backward(dot(w, ones)) && gt_optimizer_step(sgd));
  CHECK_VALUES(w, -2, -2);
  gt_scaler_destroy(scaler);
  gt_optimizer_destroy(sgd);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(the_scale_halves_on_overflow_and_grows_after_clean_steps),
      JOB_TEST(scaling_and_skipped_steps_leave_no_trace),
      JOB_TEST(overflow_on_one_rank_skips_the_step_on_all),
      JOB_TEST(scaling_moves_nothing_and_never_overflows_a_half_loss),
      JOB_TEST(gradients_can_be_unscaled_before_the_step),
      JOB_TEST(optimisers_that_share_a_scaler_divide_by_one_scale),
      JOB_TEST(a_step_may_be_left_out_or_taken_without_the_scaler),
      JOB_TEST(misuse_is_refused),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
