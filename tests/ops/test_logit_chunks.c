/* linear_cross_entropy over more rows than it holds the logits of at once. */
#include "ops/loss/loss.h"
#include "tests/engine/job.h"

static void chunks_add_up_to_the_unfused_loss(void **state) {
  const int64_t usual = logit_chunk_bytes;
  const int64_t rows = 600 * gt_world_size() + 1;
  gt_tensor x = gt_parameter(gt_randn(GT_SHAPE(rows, 5), GT_F64, ALL(GT_S(0))));
  gt_tensor weight = gt_parameter(gt_randn(GT_SHAPE(7, 5), GT_F64, ALL(GT_B)));
  gt_tensor labels = gt_randint(0, 7, GT_SHAPE(rows), GT_I64, ALL(GT_S(0)));
  const gt_cross_entropy_options *options =
      GT_OPTIONS(gt_cross_entropy_options, .use_ignore_index = true, .ignore_index = 2);
  gt_tensor expected = gt_cross_entropy(gt_linear(x, weight, GT_NONE), labels, options);
  CHECK(gt_backward(expected));
  gt_tensor dx = gt_grad(x);
  gt_tensor dweight = gt_grad(weight);
  CHECK(gt_zero_grad(x) && gt_zero_grad(weight));

  logit_chunk_bytes = 1;
  gt_tensor loss = gt_linear_cross_entropy(x, weight, labels, options);
  logit_chunk_bytes = usual;
  CHECK(gt_backward(loss));
  CHECK_SAME(loss, expected, 1e-12);
  CHECK_SAME(gt_grad(weight), dweight, 1e-12);
  CHECK_NEAR(gt_item(gt_max(gt_abs(gt_sub(gt_grad(x), dx)), GT_ALL_DIMS, false)), 0, 1e-14);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(chunks_add_up_to_the_unfused_loss)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
