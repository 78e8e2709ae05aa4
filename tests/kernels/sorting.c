/* Sorts, searches and scans, at the sizes where a GPU changes from one method to another. */
#include "tests/kernels/harness.h"

#include <stdlib.h>

typedef struct ranked {
  double value;
  int64_t index;
} ranked;

static bool descending;

static int compare_values(double a, double b) {
  return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static int compare_ranked(const void *first, const void *second) {
  const ranked *a = first;
  const ranked *b = second;
  int order = compare_values(a->value, b->value) * (descending ? -1 : 1);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

static array *with_special_values(gt_dtype dtype, gt_shape shape) {
  static const double SPECIAL[] = {NAN, INFINITY, -INFINITY, 0, -0.0};
  array *a = test_uniform_array(dtype, shape, any_dense_layout(), -100, 100);
  for (int i = 0; i < COUNT_OF(SPECIAL) && dtype_is_float(dtype) && array_count(a) > 0; i++)
    sprinkle(a, SPECIAL[i], 3);
  return a;
}

static const array *check_sort(gt_dtype dtype, int64_t rows, int64_t length, bool downward) {
  const gt_shape shape = GT_SHAPE(rows, length);
  test_case("%s %s, descending %d", gt_dtype_name(dtype), shape_text(&shape).text, downward);
  sort_args args = {test_array(dtype, shape, any_dense_layout()),
                    test_array(GT_I64, shape, ARRAY_DENSE), with_special_values(dtype, shape),
                    descending = downward};
  double *values = test_read(args.in);
  double *indices = doubles(rows * length);
  ranked *row = test_scratch(length + 1, sizeof *row);
  for (int64_t start = 0; start < rows * length; start += length) {
    for (int64_t i = 0; i < length; i++)
      row[i] = (ranked){values[start + i], i};
    qsort(row, (size_t)length, sizeof *row, compare_ranked);
    for (int64_t i = 0; i < length; i++) {
      values[start + i] = row[i].value;
      indices[start + i] = (double)row[i].index;
    }
  }
  kernel_sort(test_device, &args);
  expect_equal("indices", args.indices, indices);
  expect_same_bits("values", args.values, test_array_of(dtype, shape, ARRAY_DENSE, values));
  return args.values;
}

static void sorts(void **state) {
  static const int64_t LENGTHS[] = {0,   1,    3,    64,   65,   128,  129,
                                    257, 1024, 1025, 2049, 4096, 4097, 20011};
  test_seed(1);
  for (gt_dtype dtype = GT_BOOL; dtype <= GT_I16; dtype++)
    for (int i = 0; i < COUNT_OF(LENGTHS); i++)
      for (int several = 0; several < 2; several++)
        check_sort(dtype, !several ? 1 : LENGTHS[i] < 100 ? 101 : 3, LENGTHS[i], coin());
  check_sort(GT_F32, 0, 5, false);
  test_end();
}

static void many_rows_and_long_rows(void **state) {
  if (test_device == GT_CPU) /* which has one method for every size */
    skip();
  test_seed(2);
  for (gt_dtype dtype = GT_BF16; dtype <= GT_F64; dtype++) {
    check_sort(dtype, 130, 4100, coin());
    check_sort(dtype, 2, (1 << 20) + 1, coin());
  }
  test_end();
}

static void searches(void **state) {
  test_seed(3);
  for (int trial = 0; trial < 100; trial++) {
    const int64_t rows = test_between(1, 3);
    const int64_t length = test_between(0, trial % 2 ? 3 : 300);
    const gt_shape shape = GT_SHAPE(rows, test_between(0, 300));
    search_args args = {.sorted = check_sort(any_dtype(), rows, length, false), .right = coin()};
    args.values = with_special_values(args.sorted->dtype, shape);
    args.out = test_array(GT_I64, shape, ARRAY_DENSE);
    const double *sorted = test_read(args.sorted);
    const double *values = test_read(args.values);
    double *expected = doubles(shape_count(&shape));
    for (int64_t i = 0; i < shape_count(&shape); i++)
      for (int64_t j = 0; j < length; j++)
        expected[i] += isnan(values[i]) || compare_values(sorted[i / shape.dims[1] * length + j],
                                                          values[i]) < args.right;
    kernel_search(test_device, &args);
    expect_equal("out", args.out, expected);
  }
  test_end();
}

static double combine(map_function function, double a, double b) {
  if (function == MAP_MUL || isunordered(a, b))
    return a * b;
  if (function == MAP_LOGADDEXP)
    return log(exp(a) + exp(b));
  return function == MAP_MAXIMUM ? fmax(a, b) : fmin(a, b);
}

static void scans(void **state) {
  static const map_function FUNCTIONS[] = {MAP_MUL, MAP_MINIMUM, MAP_MAXIMUM, MAP_LOGADDEXP};
  static const int64_t LENGTHS[] = {0, 1, 5, 32, 33, 513, 1025, 4099};
  test_seed(4);
  for (int trial = 0; trial < 160; trial++) {
    const map_function function = FUNCTIONS[trial % COUNT_OF(FUNCTIONS)];
    const gt_dtype dtype = function == MAP_LOGADDEXP ? any_float() : any_dtype();
    const int64_t length = PICK(LENGTHS);
    const int64_t inner = coin() ? 1 : 5;
    const gt_shape shape = GT_SHAPE(2, length, inner);
    test_case("function %d, %s %s", function, gt_dtype_name(dtype), shape_text(&shape).text);
    const bool is_float = dtype_is_float(dtype);
    const double low = function != MAP_MUL ? -9 : is_float ? 0.98 : -1;
    const double high = function != MAP_MUL ? 9 : is_float ? 1.02 : 1;
    const scan_args args = {function, test_array(dtype, shape, any_dense_layout()),
                            test_uniform_array(dtype, shape, any_dense_layout(), low, high),
                            coin()};
    if (is_float && length > 0)
      sprinkle(args.in, NAN, 1);
    double *expected = test_read(args.in);
    const int64_t step = args.reverse ? -inner : inner;
    for (int64_t line = 0; line < 2 * inner; line++) {
      int64_t at = (line / inner * length + (args.reverse ? length - 1 : 0)) * inner + line % inner;
      for (int64_t i = 1; i < length; i++, at += step)
        expected[at + step] = combine(function, expected[at], expected[at + step]);
    }
    kernel_scan(test_device, &args);
    expect_close_by("out", args.out, expected, 1, 128);
  }
  test_end();
}

static void products(void **state) {
  static const int64_t LENGTHS[] = {0, 1, 7, 33, 600, 20011};
  test_seed(5);
  for (int trial = 0; trial < 120; trial++) {
    const gt_dtype dtype = any_dtype();
    const int dim = coin();
    gt_shape shape = GT_SHAPE(5, 5);
    gt_shape kept = shape;
    shape.dims[dim] = PICK(LENGTHS);
    kept.dims[dim] = 1;
    test_case("%s %s along %d", gt_dtype_name(dtype), shape_text(&shape).text, dim);
    /* Few factors are not 1, so that the product is exact in any order. */
    array *in = test_uniform_array(dtype, shape, any_dense_layout(), 1, 1);
    for (int factor = 0; factor < 4 && array_count(in) > 0; factor++)
      sprinkle(in, factor == 1 ? -1 : factor, factor ? 4 : 1);
    const double *x = test_read(in);
    double expected[] = {1, 1, 1, 1, 1};
    for (int64_t i = 0; i < array_count(in); i++)
      expected[broadcast_index(&shape, i, &kept)] *= x[i];
    const array *out = test_array(dtype_compute(dtype), kept, ARRAY_DENSE);
    kernel_reduce(test_device, &(reduce_args){REDUCE_PRODUCT, out, in});
    expect_equal("out", out, expected);
  }
  test_end();
}

static void a_false_requirement_is_a_fault(void **state) {
  test_case("require");
  array *holds = test_uniform_array(GT_BOOL, GT_SHAPE(700), ARRAY_DENSE, 1, 1);
  const require_args args = {test_array(GT_BOOL, holds->shape, ARRAY_DENSE), holds, FAULT_WEIGHTS};
  kernel_require(test_device, &args);
  expect_same_bits("out", args.out, holds);
  sprinkle(holds, 0, 1);
  kernel_require(test_device, &args);
  expect_error("multinomial: the weights");
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sorts),    cmocka_unit_test(many_rows_and_long_rows),
      cmocka_unit_test(searches), cmocka_unit_test(scans),
      cmocka_unit_test(products), cmocka_unit_test(a_false_requirement_is_a_fault)};
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
