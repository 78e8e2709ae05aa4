/* Hooks, gradients on request, and gradients that a program writes itself. */
#include "tests/engine/job.h"

static gt_tensor total(gt_tensor x) {
  return gt_sum(x, GT_ALL_DIMS, false);
}

typedef struct counts {
  int calls, releases;
} counts;

static gt_tensor square_gradient(gt_tensor gradient, void *context) {
  ((counts *)context)->calls++;
  return gt_mul(gradient, gradient);
}

static void count_release(void *context) {
  ((counts *)context)->releases++;
}

static uint64_t add_square(gt_tensor t, counts *seen) {
  return gt_add_hook(t, square_gradient,
                     GT_OPTIONS(gt_hook_options, .context = seen, .release = count_release));
}

static void a_hook_sees_the_whole_gradient_once(void **state) {
  for (int number = 0; number < 9; number++) {
    job_case("layouts %d", number);
    counts seen = {0};
    gt_scope scope = gt_scope_begin();
    gt_placement all = gt_placement_all(test_device);
    gt_tensor w = gt_parameter(VECTOR(layout_number(all, 1, number % 3), 1, 2));
    gt_tensor x = VECTOR(layout_number(all, 1, number / 3), 3, 4);
    const uint64_t hook = add_square(w, &seen);
    gt_tensor y = gt_mul(w, x);
    add_square(y, &seen);
    CHECK(gt_retain_grad(y));
    gt_tensor loss = gt_add(total(gt_add(y, y)), total(w));
    CHECK(gt_backward_with(loss, GT_OPTIONS(gt_backward_options, .keep_graph = true)));
    CHECK_VALUES(gt_grad(y), 4, 4);
    CHECK_VALUES(gt_grad(w), 13 * 13, 17 * 17);
    CHECK_EQUAL(seen.calls, 2);
    gt_remove_hook(hook);
    gt_remove_hook(hook);
    CHECK_EQUAL(seen.releases, 1);
    CHECK(gt_backward(loss));
    CHECK_VALUES(gt_grad(y), 8, 8);
    CHECK_VALUES(gt_grad(w), 13 * 14, 17 * 18);
    gt_scope_end(scope);
    CHECK_EQUAL(seen.releases, 2);
  }
}

static void the_hook_of_a_tied_weight_sees_all_its_uses(void **state) {
  counts seen = {0};
  const int last = gt_world_size() - 1;
  gt_layout here = GT_ON(gt_placement_create(test_device, GT_SHAPE(1), (int[]){0}), GT_B);
  gt_layout there = GT_ON(gt_placement_create(test_device, GT_SHAPE(1), &last), GT_B);
  gt_tensor w = gt_parameter(VECTOR(here, 1, 2));
  gt_tensor far = gt_mul(gt_to_global(w, there), gt_scalar(2));
  gt_tensor loss = total(gt_add(gt_to_global(far, here), w));
  const uint64_t hook = add_square(w, &seen);
  CHECK(gt_backward(loss));
  CHECK_VALUES(gt_grad(w), 9, 9);
  gt_remove_hook(hook);
}

static void gradients_on_request_leave_the_leaves_alone(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 1, 2, 3));
  gt_tensor unused = gt_parameter(VECTOR(ALL(GT_B), 1));
  gt_tensor hidden = gt_mul(w, w);
  gt_tensor outputs[] = {total(gt_mul(hidden, VECTOR(ALL(GT_S(0)), 1, 0, 2))), w};
  gt_tensor found[3];
  CHECK(gt_gradients(
      outputs, 2, (gt_tensor[]){w, hidden, unused}, 3, found,
      GT_OPTIONS(gt_gradients_options, .keep_graph = true,
                 .output_gradients = (gt_tensor[]){GT_NONE, VECTOR(ALL(GT_P), 1, 1, 1)})));
  CHECK_VALUES(found[0], 3, 1, 13);
  CHECK_VALUES(found[1], 1, 0, 2);
  CHECK(gt_is_null(found[2]) && gt_is_null(gt_grad(w)));

  /* What lies behind the input is not run, and so is not freed. */
  CHECK(gt_gradients(outputs, 1, &hidden, 1, found, NULL));
  CHECK(gt_backward_all(&hidden, found, 1, NULL));
  CHECK_VALUES(gt_grad(w), 2, 0, 12);
  CHECK(gt_set_grad(w, hidden));
  CHECK_VALUES(gt_grad(w), 1, 4, 9);
  CHECK_REFUSED(gt_gradients(outputs, 1, (gt_tensor[]){gt_detach(w)}, 1, found, NULL),
                "gt_gradients: * depends on no leaf*");
}

/* Finds the slope of x * x with a pass of its own, which also reaches a leaf of the outer one. */
static void inner_pass(const gt_backward_call *call) {
  gt_tensor x = gt_parameter(call->saved[0]);
  gt_set_grad_enabled(true);
  gt_tensor y = gt_mul(gt_mul(x, x), *(gt_tensor *)call->context);
  gt_set_grad_enabled(false);
  if (gt_backward_all(&y, call->out_gradient, 1, NULL))
    call->in_gradient[0] = gt_grad(x);
}

static gt_tensor scaled_square(gt_tensor x, gt_tensor *scale) {
  gt_set_grad_enabled(false);
  gt_tensor y = gt_mul(gt_mul(x, x), *scale);
  gt_set_grad_enabled(true);
  gt_attach_gradient(&y, 1, &y,
                     GT_OPTIONS(gt_attach_gradient_options, .inputs = &x, .input_count = 1,
                                .saved = &x, .saved_count = 1, .backward = inner_pass,
                                .context = scale));
  return y;
}

static gt_tensor recomputed_square(const gt_tensor *inputs, void *scale) {
  return scaled_square(gt_neg(inputs[0]), scale);
}

static void a_gradient_of_the_program_may_run_a_pass(void **state) {
  for (int recompute = 0; recompute < 2; recompute++) {
    gt_tensor scale = gt_parameter(VECTOR(ALL(GT_B), 2));
    gt_tensor x = gt_mul(VECTOR(ALL(GT_S(0)), 1, 2, 3), scale);
    gt_tensor y =
        recompute ? gt_recompute(recomputed_square, &x, 1, &scale) : scaled_square(x, &scale);
    CHECK(gt_backward(total(gt_mul(y, scale))));
    CHECK_VALUES(gt_grad(scale), 4 * 8 * 14);
  }
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 1, 2));
  gt_tensor shared = gt_mul(w, w);
  CHECK_REFUSED(gt_backward(total(gt_add(scaled_square(w, &shared), shared))),
                "*has yet to finish*");
}

static gt_tensor wrong_shape(gt_tensor gradient, void *context) {
  (void)context;
  return total(gradient);
}

static void misuse_is_refused(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 1, 2));
  const uint64_t hook = gt_add_hook(w, wrong_shape, NULL);
  CHECK_REFUSED(gt_backward(total(w)), "a hook: the gradient must be * of shape [[]2]*");
  gt_remove_hook(hook);
  CHECK(gt_backward(total(w)));
  CHECK_VALUES(gt_grad(w), 1, 1);
  CHECK_REFUSED(gt_add_hook(gt_detach(w), wrong_shape, NULL), "*depends on no leaf*");
  CHECK_REFUSED(gt_set_grad(gt_neg(w), w), "*not a leaf*");
  gt_tensor x = gt_neg(w);
  gt_tensor y = scaled_square(x, &w);
  CHECK(gt_write(x, NULL, w));
  CHECK_REFUSED(gt_backward(total(y)), "*has since been written*");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_hook_sees_the_whole_gradient_once),
      JOB_TEST(the_hook_of_a_tied_weight_sees_all_its_uses),
      JOB_TEST(gradients_on_request_leave_the_leaves_alone),
      JOB_TEST(a_gradient_of_the_program_may_run_a_pass),
      JOB_TEST(misuse_is_refused),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
