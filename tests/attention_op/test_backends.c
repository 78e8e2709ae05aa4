/* The choice between Gestalt's kernels and cuDNN, and each of them in a captured graph. */
#include "tests/attention_op/scenario.h"

#include <stdlib.h>

#ifdef GESTALT_WITH_CUDNN
static const gt_attention_backend last_backend = GT_ATTENTION_CUDNN;
#else
static const gt_attention_backend last_backend = GT_ATTENTION_OWN;
#endif

static void check_with(gt_attention_backend backend) {
  const scenario cases[] = {
      {.layout = GT_B_M_H3K,
       FUSED,
       .output_layout = GT_B_M_HK,
       .queries = 130,
       .head_size = 64,
       CAUSAL},
      {.layout = GT_M_B_H3K, FUSED, .output_layout = GT_MBHK, .queries = 65, .head_size = 40},
      {.layout = GT_BHMK,
       .output_layout = GT_BHMK,
       .rows = 1,
       .queries = 70,
       .keys = 129,
       .head_size = 128},
      {.key_layout = GT_B_M_H2K,
       .value_left_out = true,
       .queries = 64,
       .heads = 4,
       .key_heads = 2,
       .head_size = 80,
       CAUSAL},
      {.key_layout = GT_MBHK,
       .value_layout = GT_BHMK,
       .output_layout = GT_BHMK,
       .queries = 100,
       .keys = 37,
       .head_size = 96,
       .value_size = 64,
       .scale = 0.05,
       CAUSAL}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    scenario is = cases[i];
    is.dtype = i % 2 ? GT_F16 : GT_BF16;
    is.backend = backend;
    check(is);
  }
  test_end();
}

static void own(void **state) {
  check_with(GT_ATTENTION_OWN);
}

static void cudnn(void **state) {
  if (test_device != GT_CUDA || last_backend != GT_ATTENTION_CUDNN)
    skip();
  check_with(GT_ATTENTION_CUDNN);
}

/* Sums made in another order may round the other way. */
static void expect_near(const char *what, gt_tensor actual, gt_tensor expected) {
  double error = gt_item(gt_max(gt_abs(gt_sub(actual, expected)), GT_ALL_DIMS, false));
  double largest = gt_item(gt_max(gt_abs(expected), GT_ALL_DIMS, false));
  expect_that(error <= test_epsilon(gt_dtype_of(expected)) * largest, "%s is off by %g of %g", what,
              error, largest);
}

/* Too large for the reference, and large enough that GPUs before Hopper choose cuDNN. The
 * output's gradient has other strides than the output. */
static void large_call(void **state) {
  if (test_device != GT_CUDA)
    skip();
  test_case("a large call");
  const gt_layout layout = GT_LOCAL(test_device);
  gt_tensor qkv = gt_parameter(gt_randn(GT_SHAPE(8, 1000, 12 * 3 * 64), GT_F16, layout));
  gt_tensor dout = gt_transpose(gt_randn(GT_SHAPE(1000, 8, 12 * 64), GT_F16, layout), 0, 1);
  const gt_attention_backend backends[] = {GT_ATTENTION_OWN, last_backend, GT_ATTENTION_AUTO};
  gt_tensor out[COUNT_OF(backends)];
  gt_tensor gradient[COUNT_OF(backends)];
  for (int i = 0; i < COUNT_OF(out); i++) {
    gt_set_deterministic(backends[i] == GT_ATTENTION_AUTO);
    out[i] = gt_attention(
        qkv, GT_NONE, GT_NONE,
        OPTIONS(.query_layout = GT_B_M_H3K, .head_size = 64, CAUSAL, .backend = backends[i]));
    gt_backward_with(out[i], GT_OPTIONS(gt_backward_options, .gradient = dout));
    gradient[i] = gt_grad(qkv);
    gt_zero_grad(qkv);
  }
  gt_set_deterministic(false);
  for (int i = 1; i < COUNT_OF(out); i++) {
    expect_near("the output", out[i], out[0]);
    expect_near("the gradient", gradient[i], gradient[0]);
  }
  test_end();
}

/* cuDNN takes no f32, and the CPU has one back end whatever is asked. */
static void the_switch(void **state) {
  test_case("GESTALT_ATTENTION");
  gt_tensor x = gt_randn(GT_SHAPE(1, 4, 1, 8), GT_F32, GT_LOCAL(test_device));
  const struct {
    const char *variable;
    gt_attention_backend option;
    bool asks_for_cudnn;
  } cases[] = {{"", GT_ATTENTION_AUTO, false},     {"auto", GT_ATTENTION_AUTO, false},
               {"own", GT_ATTENTION_AUTO, false},  {"cudnn", GT_ATTENTION_AUTO, true},
               {"cudnn", GT_ATTENTION_OWN, false}, {"own", GT_ATTENTION_CUDNN, true}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    setenv("GESTALT_ATTENTION", cases[i].variable, true);
    gt_tensor out = gt_attention(x, x, x, OPTIONS(.backend = cases[i].option));
    if (cases[i].asks_for_cudnn && test_device == GT_CUDA)
      expect_error("cuDNN cannot serve this call");
    else
      expect_that(!gt_is_null(out), "case %d failed", i);
  }
  setenv("GESTALT_ATTENTION", "flash", true);
  gt_attention(x, x, x, NULL);
  expect_error("GESTALT_ATTENTION is 'flash'. Set it to auto, own or cudnn");
  unsetenv("GESTALT_ATTENTION");
  test_end();
}

typedef struct step_context {
  gt_tensor qkv;
  gt_attention_options options;
} step_context;

static gt_tensor step(void *context) {
  const step_context *c = context;
  gt_zero_grad(c->qkv);
  gt_tensor out = gt_attention(c->qkv, GT_NONE, GT_NONE, &c->options);
  gt_backward_with(out, GT_OPTIONS(gt_backward_options, .gradient = gt_detach(out)));
  return gt_grad(c->qkv);
}

static void expect_replays_match(gt_attention_backend backend, double dropout) {
  test_case("back end %d, dropout %g", (int)backend, dropout);
  const gt_shape shape = GT_SHAPE(2, 130, 2 * 3 * 64);
  const gt_layout layout = GT_ON(gt_placement_all(test_device), GT_S(0));
  step_context context = {gt_parameter(gt_randn(shape, GT_F16, layout)),
                          *OPTIONS(.query_layout = GT_B_M_H3K, .head_size = 64, CAUSAL,
                                   .dropout = dropout, .backend = backend)};
  gt_graph *graph = gt_graph_create(step, &context);
  for (uint64_t run = 0; run < 4; run++) {
    gt_set_grad_enabled(false);
    gt_write(context.qkv, NULL, gt_randn(shape, GT_F16, layout));
    gt_set_grad_enabled(true);
    gt_manual_seed(run);
    gt_tensor replayed = gt_graph_run(graph);
    gt_manual_seed(run);
    expect_near("the gradient", replayed, step(&context));
  }
  gt_graph_destroy(graph);
}

static void captured(void **state) {
  for (gt_attention_backend backend = GT_ATTENTION_OWN; backend <= last_backend; backend++)
    expect_replays_match(backend, 0);
  expect_replays_match(GT_ATTENTION_OWN, 0.3);
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {TEST(own), TEST(cudnn), TEST(large_call), TEST(the_switch),
                                     TEST(captured)};
  return run_job(argc, argv, tests, COUNT_OF(tests));
}
