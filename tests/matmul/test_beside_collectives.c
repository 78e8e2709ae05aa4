/* Products and norms divide their work in another way while collectives hold some of the SMs. */
#include "kernels/kernels.h"
#include "runtime/sharing.h"
#include "tests/engine/job.h"

/* On a GPU there are several times as many tiles as SMs. */
static int64_t width(void) {
  return test_device == GT_CUDA ? 4096 + 64 : 24;
}

/* Their products' sums are exact in f32, in any order. */
static gt_tensor small_integers(gt_shape shape, gt_dtype dtype) {
  return gt_cast(gt_randint(-1, 2, shape, GT_I32, HERE), dtype);
}

typedef struct results {
  gt_tensor y, dx, dweight, dbias;
} results;

static results run_layer(bool is_norm, bool shares) {
  const gt_dtype dtype = is_norm ? GT_F32 : GT_BF16;
  const gt_shape shape = GT_SHAPE(2 * width() + 8, width());
  gt_manual_seed(1);
  gt_tensor x = gt_parameter(small_integers(shape, dtype));
  gt_tensor weight =
      gt_parameter(small_integers(is_norm ? GT_SHAPE(width()) : GT_SHAPE(width(), width()), dtype));
  gt_tensor bias = gt_parameter(small_integers(GT_SHAPE(width()), dtype));
  if (shares)
    sharing_add(BACKGROUND, 16, 1e9);
  gt_tensor y = is_norm ? gt_layer_norm(x, weight, bias, NULL) : gt_linear(x, weight, bias);
  gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = small_integers(shape, dtype)));
  const results found = {gt_detach(y), gt_grad(x), gt_grad(weight), gt_grad(bias)};
  gt_synchronize();
  sharing_end(BACKGROUND);
  return found;
}

static void check_close(gt_tensor found, gt_tensor expected, double tolerance) {
  const double largest = gt_item(gt_max(gt_abs(expected), GT_ALL_DIMS, false));
  const double error = gt_item(gt_max(gt_abs(gt_sub(found, expected)), GT_ALL_DIMS, false));
  CHECK(largest > 0 && error <= tolerance * largest);
}

static void check_layer(bool is_norm, double tolerance) {
  gt_scope scope = gt_scope_begin();
  const results expected = run_layer(is_norm, false);
  for (int run = 0; run < 2; run++) { /* the second times the methods */
    const results found = run_layer(is_norm, true);
    check_close(found.y, expected.y, tolerance);
    check_close(found.dx, expected.dx, tolerance);
    check_close(found.dweight, expected.dweight, tolerance);
    check_close(found.dbias, expected.dbias, tolerance);
  }
  gt_scope_end(scope);
}

/* A method that adds the bias apart from the product rounds twice. */
static void products_give_the_same_results(void **state) {
  matmul_epilogue = EPILOGUE_OWN;
  check_layer(false, 0);
  matmul_epilogue = EPILOGUE_FASTER;
  check_layer(false, 0x1p-7);
}

static void norms_give_the_same_results(void **state) {
  check_layer(true, 1e-5);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(products_give_the_same_results),
                                     JOB_TEST(norms_give_the_same_results)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
