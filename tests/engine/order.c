/* Channels-last memory: which ops keep it, and that it never shows in a result. */
#include "engine/op.h"
#include "kernels/kernels.h"
#include "tests/engine/job.h"

#define IMAGES GT_SHAPE(4, 3, 2, 5)

static int wrong_orders;

static void copy_run(const op_run *run) {
  wrong_orders += array_order(run->in[0]) != CHANNELS_LAST;
  wrong_orders += array_order(run->out[0]) != CHANNELS_LAST;
  array_copy(run->out[0], run->in[0]);
}

static gt_tensor to_channels_last(gt_tensor x);

static void copy_backward(op_backward *pass) {
  pass->din[0] = to_channels_last(pass->dout[0]);
}

static const op COPY = {.name = "to_channels_last",
                        .operands = "x",
                        .inputs = 1,
                        .internal = true,
                        .factors = "nchw->nchw",
                        .whole = "chw",
                        .run = copy_run,
                        .channels_last = INPUT(0) | OUTPUT(0),
                        .backward = copy_backward};

static gt_tensor to_channels_last(gt_tensor x) {
  return op_apply(&(op_call){.op = &COPY, .in = {x}});
}

static bool is_channels_last(gt_tensor t) {
  return array_order(&handle_peek(t)->value.local) == CHANNELS_LAST;
}

static void elementwise_ops_and_casts_keep_the_order(void **state) {
  gt_tensor x = gt_randn(IMAGES, GT_F32, ALL(GT_S(0)));
  gt_tensor y = to_channels_last(x);
  gt_tensor scale = gt_randn(GT_SHAPE(3, 1, 1), GT_F32, ALL(GT_B));
  gt_tensor pairs[][2] = {{y, x},
                          {gt_relu(y), gt_relu(x)},
                          {gt_add(x, y), gt_add(x, x)},
                          {gt_mul(scale, y), gt_mul(scale, x)},
                          {gt_cast(y, GT_BF16), gt_cast(x, GT_BF16)}};
  for (size_t i = 0; i < COUNT_OF(pairs); i++) {
    CHECK(is_channels_last(pairs[i][0]) && !is_channels_last(pairs[i][1]));
    CHECK_SAME(pairs[i][0], pairs[i][1], 0);
  }
  CHECK_EQUAL(wrong_orders, 0);
}

static void the_order_never_shows(void **state) {
  gt_tensor x = gt_randn(IMAGES, GT_F32, ALL(GT_S(0)));
  gt_tensor y = to_channels_last(x);
  for (int number = 0; number < layout_count(gt_placement_all(test_device), 4); number++)
    CHECK_SAME(gt_to_global(y, layout_number(gt_placement_all(test_device), 4, number)), x, 0);
  CHECK_SAME(gt_reshape(y, GT_SHAPE(4, 30)), gt_reshape(x, GT_SHAPE(4, 30)), 0);
  CHECK_SAME(gt_softmax(y, 3), gt_softmax(x, 3), 0);
  CHECK_SAME(gt_to_device(y, GT_CPU), gt_to_device(x, GT_CPU), 0);
  CHECK(!is_channels_last(gt_parameter(y)));
}

static void gradients_add_up_in_either_order(void **state) {
  gt_tensor x = gt_parameter(gt_randn(IMAGES, GT_F32, ALL(GT_S(0))));
  gt_tensor given = gt_randn(IMAGES, GT_F32, ALL(GT_S(0)));
  gt_tensor fork = to_channels_last(x);
  gt_tensor joined = gt_add(to_channels_last(fork), to_channels_last(fork));
  gt_backward_with(joined, GT_OPTIONS(gt_backward_options, .gradient = given));
  CHECK_SAME(gt_grad(x), gt_add(given, given), 0);
  CHECK(!is_channels_last(gt_grad(x)));
  CHECK_EQUAL(wrong_orders, 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(elementwise_ops_and_casts_keep_the_order),
                                     JOB_TEST(the_order_never_shows),
                                     JOB_TEST(gradients_add_up_in_either_order)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
