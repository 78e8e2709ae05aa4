/* Products, attention, convolution and an optimiser's step on more than 2^32 elements, forward and
 * backward. The input is zero but for its last item, which lies past that mark, and for which an op
 * must give what it gives for that item alone. The other kernels have such tests of their own. */
#include "runtime/shape.h"
#include "tests/engine/job.h"
#include "tests/support/driver.h"

#include <stdio.h>

#define NEEDED_GIB 72

typedef gt_tensor (*layer)(gt_tensor x, gt_tensor weight);

enum { OUTPUT, INPUT_GRADIENT, WEIGHT_GRADIENT, UPDATED_INPUT, RESULTS };

static gt_tensor last_item(gt_tensor t) {
  return gt_contiguous(gt_slice(t, 0, -1, INT64_MAX, 1));
}

/* Every layer here takes zeros to zeros, so only the last item adds to the weight's gradient. */
static void run(layer f, gt_tensor item, gt_tensor weight, int64_t items, gt_tensor *results) {
  gt_scope scope = gt_scope_begin();
  gt_tensor x = gt_pad(item, 0, items - 1, 0, 0);
  gt_set_requires_grad(x, true);
  weight = gt_parameter(weight);
  gt_tensor y = f(x, weight);
  results[OUTPUT] = gt_retain(last_item(gt_detach(y)));
  gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = gt_detach(y)));
  results[INPUT_GRADIENT] = gt_retain(last_item(gt_grad(x)));
  results[WEIGHT_GRADIENT] = gt_retain(gt_grad(weight));
  gt_optimizer *sgd = gt_sgd(&x, 1, GT_OPTIONS(gt_sgd_options, .lr = 1));
  gt_optimizer_step(sgd);
  gt_optimizer_destroy(sgd);
  results[UPDATED_INPUT] = gt_retain(last_item(gt_detach(x)));
  gt_scope_end(scope);
}

static double largest(gt_tensor t) {
  return gt_item(gt_max(gt_abs(t), GT_ALL_DIMS, false));
}

/* The two may take different kernels, and so differ by a few roundings to bf16. */
static void compare(layer f, gt_shape item_shape, gt_shape weight_shape) {
  const double rounding = 4 * 0x1p-8;
  gt_tensor item = gt_randn(item_shape, GT_BF16, HERE);
  gt_tensor weight = gt_mul(gt_randn(weight_shape, GT_BF16, HERE), gt_scalar(0.125));
  if (driver_free_bytes() + gt_memory_reserved(GT_CUDA) < (size_t)NEEDED_GIB << 30) {
    printf("skipped: this test needs %d GiB of free memory on the GPU\n", NEEDED_GIB);
    skip();
  }
  gt_tensor small[RESULTS];
  gt_tensor huge[RESULTS];
  run(f, item, weight, 1, small);
  run(f, item, weight, (INT64_C(1) << 32) / shape_count(&item_shape) + 2, huge);
  for (int r = 0; r < RESULTS; r++) {
    job_case("result %d", r);
    if (r == WEIGHT_GRADIENT && gt_is_null(small[r]))
      continue;
    CHECK(largest(small[r]) > 0);
    CHECK_NEAR(largest(gt_sub(huge[r], small[r])), 0, rounding * largest(small[r]));
    gt_release(small[r]);
    gt_release(huge[r]);
  }
}

static gt_tensor linear(gt_tensor x, gt_tensor weight) {
  return gt_linear_activation(x, weight, GT_NONE, GT_ACTIVATION_GELU_TANH);
}

static gt_tensor square(gt_tensor x, gt_tensor weight) {
  return gt_matmul(x, x);
}

static gt_tensor attend_with_bias(gt_tensor x, gt_tensor bias) {
  return gt_attention(x, GT_NONE, GT_NONE,
                      GT_OPTIONS(gt_attention_options, .query_layout = GT_B_M_H3K, .head_size = 64,
                                 .mask = GT_CAUSAL_FROM_TOP_LEFT, .bias = bias));
}

static gt_tensor attend(gt_tensor x, gt_tensor weight) {
  return attend_with_bias(x, GT_NONE);
}

static gt_tensor convolve(gt_tensor x, gt_tensor weight) {
  return gt_conv2d(x, weight, GT_NONE, GT_OPTIONS(gt_conv2d_options, .padding = {1, 1}));
}

static gt_tensor average(gt_tensor x, gt_tensor weight) {
  return gt_avg_pool2d(x, 2, 2, NULL);
}

static void a_linear_layer(void **state) {
  compare(linear, GT_SHAPE(1, 256, 128), GT_SHAPE(128, 128));
}

static void a_batch_of_products(void **state) {
  compare(square, GT_SHAPE(1, 128, 128), GT_SCALAR);
}

static void attention(void **state) {
  compare(attend, GT_SHAPE(1, 128, 384), GT_SCALAR);
  compare(attend_with_bias, GT_SHAPE(1, 128, 384), GT_SHAPE(128));
}

static void a_convolution(void **state) {
  compare(convolve, GT_SHAPE(1, 32, 32, 32), GT_SHAPE(32, 32, 3, 3));
}

static void pooling(void **state) {
  compare(average, GT_SHAPE(1, 32, 32, 32), GT_SCALAR);
}

static void a_side_that_cublaslt_cannot_count_is_refused(void **state) {
  gt_tensor x = gt_expand(gt_ones(GT_SCALAR, GT_BF16, HERE), GT_SHAPE(INT64_C(1) << 31));
  CHECK_NO_TENSOR(gt_matmul(x, x), "at most 2147483647 rows");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(a_linear_layer),
                                     JOB_TEST(a_batch_of_products),
                                     JOB_TEST(attention),
                                     JOB_TEST(pooling),
                                     JOB_TEST(a_side_that_cublaslt_cannot_count_is_refused),
                                     JOB_TEST(a_convolution)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
