/* Norms of more than 2^32 elements. A few rows are repeated to fill x, so the last rows must match
 * those of a small norm, which test_norm pins. It needs 17 GiB on the GPU. */
#include "kernels/kernels.h"
#include "tests/support/arrays.h"

enum { PERIOD = 3 };

static const int64_t ELEMENTS = (INT64_C(1) << 32) + (1 << 22);

typedef struct results {
  array *out, *statistics, *dbias;
} results;

/* x also serves as dy, and dx replaces out, to save memory. */
static results forward(const array *x) {
  const results got = {test_array(GT_BF16, x->shape, ARRAY_DENSE),
                       test_array(GT_F32, GT_SHAPE(x->shape.dims[0], 2), ARRAY_DENSE),
                       test_array(GT_F32, GT_SHAPE(x->shape.dims[1]), ARRAY_DENSE)};
  kernel_norm(GT_CUDA,
              &(norm_args){.out = got.out, .x = x, .statistics = got.statistics, .epsilon = 1});
  return got;
}

static void backward(const array *x, const results *got) {
  kernel_norm_backward(
      GT_CUDA,
      &(norm_backward_args){
          .dx = got->out, .dy = x, .x = x, .statistics = got->statistics, .dbias = got->dbias});
}

static void expect_last_rows(const char *what, const array *huge, const array *small) {
  const array last = array_slice(huge, 0, huge->shape.dims[0] - PERIOD, PERIOD, 1);
  expect_within(what, &last, test_read(small), test_epsilon(GT_BF16), 1e-6);
}

static void check_width(int64_t columns) {
  test_case("%ld columns", (long)columns);
  const int64_t repeats = ELEMENTS / (PERIOD * columns);
  const array *pattern = test_uniform_array(GT_BF16, GT_SHAPE(PERIOD, columns), ARRAY_DENSE, -1, 1);
  const array *x = test_array(GT_BF16, GT_SHAPE(repeats * PERIOD, columns), ARRAY_DENSE);
  const array periods = array_dense(x->data, GT_BF16, GT_CUDA, &GT_SHAPE(repeats, PERIOD, columns));
  const array repeated = array_expand(pattern, &periods.shape);
  array_copy(&periods, &repeated);

  const results small = forward(pattern);
  const results huge = forward(x);
  expect_last_rows("out", huge.out, small.out);
  backward(pattern, &small);
  backward(x, &huge);
  expect_last_rows("dx", huge.out, small.out);
  double *dbias = test_read(small.dbias);
  for (int64_t i = 0; i < columns; i++)
    dbias[i] *= (double)repeats;
  expect_within("dbias", huge.dbias, dbias, 0, 1e-3 * (double)repeats);
}

static void the_last_rows_are_right(void **state) {
  test_seed(1);
  check_width(1001);
  check_width(40000);
  check_width(300001);
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_last_rows_are_right)};
  if (!kernel_tests_begin(argc, argv) || !test_gpu_has_room(17))
    return EXIT_SKIPPED;
  return kernel_tests_end(cmocka_run_group_tests(tests, NULL, NULL));
}
