/* The options of a recomputation. */
#include "kernels/flops.h"
#include "tests/engine/job.h"

static gt_tensor two_layers(const gt_tensor *in, void *context) {
  gt_tensor hidden = gt_linear(in[0], in[1], GT_NONE);
  gt_write(hidden, NULL, gt_mul(hidden, gt_scalar(2)));
  return gt_tanh(gt_matmul(gt_tanh(hidden), in[1]));
}

static void count_release(void *count) {
  ++*(int *)count;
}

static void kept_products_are_not_computed_again(void **state) {
  gt_tensor in[] = {gt_randn(GT_SHAPE(6, 4), GT_F32, ALL(GT_S(0))),
                    gt_parameter(gt_randn(GT_SHAPE(4, 4), GT_F32, ALL(GT_B)))};
  gt_tensor gradients[3];
  double work[3];
  int releases = 0;
  flops.on = true;
  for (int way = 0; way < 3; way++) {
    const double before = flops.total;
    const gt_recompute_options options = {sizeof options, &releases, count_release, way == 2};
    gt_tensor result = way ? gt_recompute_with(two_layers, in, 2, &options) : two_layers(in, NULL);
    CHECK_EQUAL(releases, way == 2);
    CHECK(gt_backward(gt_sum(result, GT_ALL_DIMS, false)));
    CHECK_EQUAL(releases, way);
    work[way] = flops.total - before;
    gradients[way] = gt_contiguous(gt_grad(in[1]));
    gt_zero_grad(in[1]);
    CHECK_SAME(gradients[way], gradients[0], 0);
  }
  flops.on = false;
  CHECK(work[1] > work[0] && work[2] == work[0]);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(kept_products_are_not_computed_again)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
