#include "kernels/kernels.h"
#include "tests/norm/problem.h"

#include <math.h>

enum { MIX_F32, MIX_BF16, MIX_F16, MIX_AUTOCAST_BF16, MIX_AUTOCAST_F16, MIX_F64 };

static const dtype_mix COMMON[] = {
    {GT_F32, GT_F32, GT_F32, GT_F32}, {GT_BF16, GT_BF16, GT_BF16, GT_BF16},
    {GT_F16, GT_F16, GT_F16, GT_F16}, {GT_F32, GT_BF16, GT_BF16, GT_F32},
    {GT_F32, GT_F16, GT_F16, GT_F32}, {GT_F64, GT_F64, GT_F64, GT_F64},
};

static int any_options(void) {
  return (int)test_between(0, EVERY_OPTION);
}

static void check_widths(const int64_t *widths, int count, int64_t rows) {
  for (int w = 0; w < count; w++)
    for (int mix = 0; mix < COUNT_OF(COMMON); mix++)
      check_norm((norm_problem){rows, widths[w], COMMON[mix], any_options()});
  test_end();
}

static void narrow_rows(void **state) {
  const int64_t widths[] = {1, 2, 3, 4, 7, 8, 9, 16, 20, 33, 64, 100, 128, 255, 256, 257, 384, 512};
  test_seed(1);
  check_widths(widths, COUNT_OF(widths), 67);
}

static void middling_rows(void **state) {
  const int64_t widths[] = {513, 768, 1000, 1024, 1026, 1600, 2048, 3000, 4096, 5121, 8191, 8192};
  test_seed(2);
  check_widths(widths, COUNT_OF(widths), 11);
}

static void wide_rows(void **state) {
  const int64_t widths[] = {8193, 12288, 16385, 32768, 50257, 131072};
  test_seed(3);
  check_widths(widths, COUNT_OF(widths), 3);
}

static void rows_wider_than_any_cluster(void **state) {
  const int64_t widths[] = {300001};
  test_seed(4);
  check_widths(widths, COUNT_OF(widths), 2);
}

/* Enough rows for each block of a GPU to go round its ring of tiles. */
static void many_rows(void **state) {
  const norm_problem problems[] = {
      {65537, 1, COMMON[MIX_F32]},
      {65537, 67, COMMON[MIX_BF16]},
      {4099, 768, COMMON[MIX_AUTOCAST_BF16], RESIDUAL},
      {701, 5121, COMMON[MIX_F16], MISALIGNED_INPUTS},
      {165, 32771, COMMON[MIX_BF16]},
      {19, 200003, COMMON[MIX_F32], RESIDUAL},
  };
  test_seed(5);
  for (int i = 0; i < COUNT_OF(problems); i++)
    check_norm(problems[i]);
  test_end();
}

static void every_option(void **state) {
  test_seed(6);
  for (int options = 0; options <= EVERY_OPTION; options++) {
    check_norm((norm_problem){9, 41, COMMON[MIX_BF16], options});
    check_norm((norm_problem){5, 1100, COMMON[MIX_AUTOCAST_F16], options});
  }
  test_end();
}

static void every_mix_of_dtypes(void **state) {
  test_seed(7);
  for (gt_dtype x = GT_F16; x <= GT_F32; x++)
    for (gt_dtype out = GT_F16; out <= GT_F32; out++)
      for (gt_dtype addend = GT_F16; addend <= GT_F32; addend++)
        for (gt_dtype parameter = GT_F16; parameter <= GT_F32; parameter++)
          check_norm((norm_problem){5, 70, {x, out, addend, parameter}, RESIDUAL});
  test_end();
}

static void nothing_to_normalize(void **state) {
  check_norm((norm_problem){0, 5, COMMON[MIX_F32], RESIDUAL});
  check_norm((norm_problem){3, 0, COMMON[MIX_BF16], RESIDUAL});
  test_end();
}

static array *normalized(const array *x) {
  const gt_shape statistics = GT_SHAPE(x->shape.dims[0], 2);
  array *out = test_array(GT_F32, x->shape, ARRAY_DENSE);
  kernel_norm(test_device, &(norm_args){.out = out,
                                        .x = x,
                                        .statistics = test_array(GT_F32, statistics, ARRAY_DENSE),
                                        .epsilon = 1e-5});
  return out;
}

static void a_large_mean_keeps_the_variance(void **state) {
  test_case("[10001, 10002, 10003]");
  const array *x =
      test_array_of(GT_F32, GT_SHAPE(1, 3), ARRAY_DENSE, (double[]){10001, 10002, 10003});
  expect_within("out", normalized(x), (double[]){-1.2247, 0, 1.2247}, 0, 1e-4);
  test_seed(8);
  for (int64_t columns = 300; columns <= 300000; columns *= 10)
    check_norm((norm_problem){2, columns + 1, COMMON[MIX_F32], .mean = 10000});
  test_end();
}

static void a_nan_stays_in_its_row(void **state) {
  enum { ROWS = 3, COLUMNS = 5 };
  test_case("NaN between two constant rows");
  double values[ROWS * COLUMNS] = {0};
  for (int i = 0; i < COLUMNS; i++)
    values[COLUMNS + i] = NAN;
  const array *x = test_array_of(GT_F32, GT_SHAPE(ROWS, COLUMNS), ARRAY_DENSE, values);
  expect_equal("out", normalized(x), values);
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(narrow_rows),
      cmocka_unit_test(middling_rows),
      cmocka_unit_test(wide_rows),
      cmocka_unit_test(rows_wider_than_any_cluster),
      cmocka_unit_test(many_rows),
      cmocka_unit_test(every_option),
      cmocka_unit_test(every_mix_of_dtypes),
      cmocka_unit_test(nothing_to_normalize),
      cmocka_unit_test(a_large_mean_keeps_the_variance),
      cmocka_unit_test(a_nan_stays_in_its_row),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
