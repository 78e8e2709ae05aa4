/* A linear layer's gradient also passes through the activation before it. Whatever else uses that
 * activation, the gradients must be those of the separate ops. */
#include "tests/engine/job.h"

enum { X, FIRST, BIAS, SECOND, LEAVES };
enum { ALONE, TWO_LAYERS, LAYER_AND_SUM, WRITTEN, USES };

typedef struct network {
  bool fused;
  int use;
} network;

static gt_tensor forward(const gt_tensor *in, void *context) {
  const network *net = context;
  gt_tensor hidden = net->fused
                         ? gt_linear_activation(in[X], in[FIRST], in[BIAS], GT_ACTIVATION_SILU)
                         : gt_silu(gt_linear(in[X], in[FIRST], in[BIAS]));
  if (net->use == WRITTEN)
    CHECK(gt_write(hidden, NULL, gt_neg(hidden)));
  gt_tensor out = gt_linear(hidden, in[SECOND], GT_NONE);
  if (net->use == TWO_LAYERS)
    return gt_mul(out, gt_linear(hidden, in[FIRST], GT_NONE));
  return net->use == LAYER_AND_SUM ? gt_add(out, hidden) : out;
}

static void differentiate(network net, bool recompute, gt_tensor *leaves) {
  gt_manual_seed(1);
  leaves[X] = gt_parameter(gt_randn(GT_SHAPE(5, 4), GT_F64, ALL(GT_S(0))));
  leaves[FIRST] = gt_parameter(gt_randn(GT_SHAPE(4, 4), GT_F64, ALL(GT_B)));
  leaves[BIAS] = gt_parameter(gt_randn(GT_SHAPE(4), GT_F64, ALL(GT_B)));
  leaves[SECOND] = gt_parameter(gt_randn(GT_SHAPE(4, 4), GT_F64, ALL(GT_B)));
  gt_tensor out = recompute ? gt_recompute(forward, leaves, LEAVES, &net) : forward(leaves, &net);
  gt_tensor seed = gt_randn(GT_SHAPE(5, 4), GT_F64, ALL(GT_S(0)));
  CHECK(
      gt_backward_with(out, GT_OPTIONS(gt_backward_options, .gradient = seed, .keep_graph = true)));
  CHECK(gt_backward_with(out, GT_OPTIONS(gt_backward_options, .gradient = seed)));
}

static void it_matches_the_separate_ops(void **state) {
  for (int use = 0; use < USES; use++)
    for (int recompute = 0; recompute < 2; recompute++) {
      gt_tensor fused[LEAVES];
      gt_tensor separate[LEAVES];
      job_case("use %d, recompute %d", use, recompute);
      differentiate((network){true, use}, recompute, fused);
      differentiate((network){false, use}, false, separate);
      for (int i = 0; i < LEAVES; i++)
        CHECK_SAME(gt_grad(fused[i]), gt_grad(separate[i]), 1e-10);
    }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(it_matches_the_separate_ops)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
