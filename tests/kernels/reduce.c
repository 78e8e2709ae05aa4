#include "tests/kernels/harness.h"

static bool is_truth(reduce_function function) {
  return function == REDUCE_ANY || function == REDUCE_ALL;
}

static bool takes_any_dtype(reduce_function function) {
  return function <= REDUCE_ALL;
}

static int64_t first_extreme(reduce_function function, const double *x, int64_t count) {
  int64_t best = 0;
  for (int64_t i = 1; i < count && !isnan(x[best]); i++)
    if (isnan(x[i]) || (function == REDUCE_MAX ? x[i] > x[best] : x[i] < x[best]))
      best = i;
  return best;
}

static double extreme_magnitude(bool largest, const double *x, int64_t count) {
  double best = largest ? 0 : INFINITY;
  for (int64_t i = 0; i < count && !isnan(best); i++)
    if (isnan(x[i]) || (largest ? fabs(x[i]) > best : fabs(x[i]) < best))
      best = fabs(x[i]);
  return best;
}

static double truth(reduce_function function, const double *x, int64_t count) {
  int64_t zeros = 0;
  for (int64_t i = 0; i < count; i++)
    zeros += x[i] == 0;
  return function == REDUCE_ANY ? zeros < count : zeros == 0;
}

static double reference(const reduce_args *args, const double *x, int64_t count) {
  reduce_function function = args->function;
  if (is_truth(function))
    return truth(function, x, count);
  if (function == REDUCE_MAX_ABS || function == REDUCE_MIN_ABS)
    return extreme_magnitude(function == REDUCE_MAX_ABS, x, count);
  if (reduce_is_extreme(function) && count > 0)
    return x[first_extreme(function, x, count)];
  if (reduce_is_extreme(function) && args->out->dtype == GT_BOOL)
    return function == REDUCE_MIN;
  if (reduce_is_extreme(function))
    return function == REDUCE_MAX ? -INFINITY : INFINITY;
  long double mean = 0;
  for (int64_t i = 0; i < count && function == REDUCE_DEVIATION; i++)
    mean += x[i];
  mean /= max64(count, 1);
  long double sum = 0;
  for (int64_t i = 0; i < count; i++) {
    if (function == REDUCE_SUM || function == REDUCE_SUM_ABS)
      sum += function == REDUCE_SUM ? x[i] : fabs(x[i]);
    else
      sum += function == REDUCE_LOGSUMEXP ? expl(x[i]) : (x[i] - mean) * (x[i] - mean);
  }
  if (function == REDUCE_LOGSUMEXP)
    return (double)logl(sum);
  return (double)(args->divisor != 0 ? sum / args->divisor : sum);
}

/* The input as [outputs, length]. */
static double *by_output(const reduce_args *args, int64_t length) {
  const double *in = test_read(args->in);
  double *sorted = doubles(array_count(args->in));
  int64_t *filled = test_scratch(array_count(args->out), sizeof *filled);
  for (int64_t i = 0, count = array_count(args->in); i < count; i++) {
    int64_t output = broadcast_index(&args->in->shape, i, &args->out->shape);
    sorted[output * length + filled[output]++] = in[i];
  }
  return sorted;
}

static void check_reduce(reduce_args args) {
  int64_t outputs = array_count(args.out);
  int64_t length = array_count(args.in) / max64(outputs, 1);
  const double *in = by_output(&args, length);
  double *expected = doubles(outputs);
  double *positions = doubles(outputs);
  for (int64_t i = 0; i < outputs; i++) {
    expected[i] = reference(&args, in + i * length, length);
    positions[i] =
        (double)(args.first_index + first_extreme(args.function, in + i * length, length));
  }
  kernel_reduce(test_device, &args);
  /* The terms are about 1 in size, and a signed sum's partial sums about the root of their number.
   */
  double scale = args.function == REDUCE_SUM ? sqrt((double)length) / fmax(args.divisor, 1) : 1;
  if (reduce_is_extreme(args.function))
    expect_equal("out", args.out, expected);
  else
    expect_close_by("out", args.out, expected, scale, 32);
  if (args.index)
    expect_equal("index", args.index, positions);
  const array *first = args.out;
  args.out = test_array(first->dtype, first->shape, ARRAY_DENSE);
  vary_threads();
  kernel_reduce(test_device, &args);
  expect_same_bits("a second run", args.out, first);
  if (!args.index)
    return;
  args.index = NULL;
  args.out = test_array(first->dtype, first->shape, ARRAY_DENSE);
  kernel_reduce(test_device, &args);
  expect_equal("out without an index", args.out, expected);
}

static gt_dtype any_result_dtype(reduce_function function, gt_dtype dtype) {
  if (reduce_is_extreme(function))
    return is_truth(function) ? GT_BOOL : dtype;
  if (!dtype_is_float(dtype))
    return test_between(0, 3) ? GT_I64 : GT_F32;
  return coin() ? dtype : dtype_promote(dtype, test_between(0, 3) ? GT_F32 : GT_F64);
}

/* Bit d of `reduced` is set for each dimension that is reduced. */
static reduce_args make_case(reduce_function function, gt_dtype dtype, gt_shape shape,
                             int64_t reduced, array_layout layout) {
  gt_dtype result = any_result_dtype(function, dtype);
  gt_shape kept = shape;
  for (int64_t d = 0; d < shape.ndim; d++)
    kept.dims[d] = reduced >> d & 1 ? 1 : shape.dims[d];
  test_case("function %d, %s %s with layout %d to %s %s", function, gt_dtype_name(dtype),
            shape_text(&shape).text, layout, gt_dtype_name(result), shape_text(&kept).text);
  double size = dtype_is_float(dtype) ? 1 : 9;
  reduce_args args = {function, test_array(result, kept, any_dense_layout())};
  args.in = test_uniform_array(dtype, shape, layout, -size, size);
  bool has_positions = function == REDUCE_MAX || function == REDUCE_MIN;
  if (has_positions && __builtin_popcountll((uint64_t)reduced) == 1) {
    args.index = test_array(GT_I64, kept, ARRAY_DENSE);
    args.first_index = (int64_t)3 << 32;
  }
  if (!reduce_is_extreme(function) && function != REDUCE_LOGSUMEXP && dtype_is_float(result) &&
      coin())
    args.divisor = 7;
  return args;
}

static void any_dimensions_and_strides(void **state) {
  test_seed(1);
  for (int trial = 0; trial < 660; trial++) {
    reduce_function function = (reduce_function)(trial % (REDUCE_LOGSUMEXP + 1));
    gt_dtype dtype = takes_any_dtype(function) ? any_dtype() : any_float();
    gt_shape shape = any_shape(20000);
    int64_t reduced = coin() && shape.ndim ? 1 << test_between(0, shape.ndim - 1)
                                           : test_between(0, (1 << shape.ndim) - 1);
    check_reduce(make_case(function, dtype, shape, reduced, any_layout()));
  }
  test_end();
}

static void large_arrays(void **state) {
  const struct {
    gt_shape shape;
    int64_t reduced;
  } cases[] = {{GT_SHAPE(400003), 1},    {GT_SHAPE(3, 50304), 2},  {GT_SHAPE(50001, 3), 1},
               {GT_SHAPE(70001, 2), 2},  {GT_SHAPE(2, 70001), 1},  {GT_SHAPE(8200, 24), 1},
               {GT_SHAPE(257, 1032), 1}, {GT_SHAPE(257, 1032), 2}, {GT_SHAPE(90, 7, 300), 5},
               {GT_SHAPE(5, 999, 40), 2}};
  test_seed(2);
  for (int i = 0; i < COUNT_OF(cases); i++) {
    for (reduce_function function = REDUCE_SUM; function <= REDUCE_LOGSUMEXP; function++) {
      gt_dtype dtype = takes_any_dtype(function) && i % 3 == 2 ? GT_I32 : any_float();
      check_reduce(
          make_case(function, dtype, cases[i].shape, cases[i].reduced, any_dense_layout()));
    }
  }
  test_end();
}

static void over_nothing(void **state) {
  test_seed(3);
  for (reduce_function function = REDUCE_SUM; function <= REDUCE_LOGSUMEXP; function++)
    for (gt_dtype dtype = takes_any_dtype(function) ? GT_BOOL : GT_F16;
         dtype <= (takes_any_dtype(function) ? GT_I16 : GT_F64); dtype++)
      check_reduce(make_case(function, dtype, GT_SHAPE(3, 0, 11), 2, ARRAY_DENSE));
  test_end();
}

static void values_that_are_not_finite(void **state) {
  static const double VALUES[] = {NAN, INFINITY, -INFINITY};
  const gt_shape shapes[] = {GT_SHAPE(40, 33), GT_SHAPE(5, 9001), GT_SHAPE(9001, 9),
                             GT_SHAPE(1, 4)};
  test_seed(4);
  for (reduce_function function = REDUCE_SUM; function <= REDUCE_LOGSUMEXP; function++) {
    for (int i = 0; i < COUNT_OF(shapes) * COUNT_OF(VALUES); i++) {
      int s = i / COUNT_OF(VALUES);
      reduce_args args = make_case(function, any_float(), shapes[s], s == 2 ? 1 : 2, ARRAY_DENSE);
      sprinkle(args.in, VALUES[i % COUNT_OF(VALUES)], 30);
      check_reduce(args);
    }
  }
  test_end();
}

/* Most elements are alike, so a few decide each result, and positions tie. The shapes have whole
 * vectors of every dtype across their lines, and along them few whole ones or many with ends. */
static void rare_values_in_vectors(void **state) {
  static const gt_dtype DTYPES[] = {GT_BOOL, GT_U8, GT_F16, GT_BF16, GT_F32};
  const gt_shape shapes[] = {GT_SHAPE(150, 48), GT_SHAPE(261, 80), GT_SHAPE(67, 248),
                             GT_SHAPE(7, 1203)};
  test_seed(6);
  for (reduce_function function = REDUCE_SUM; function <= REDUCE_LOGSUMEXP; function++) {
    for (int i = 0; i < COUNT_OF(DTYPES) * COUNT_OF(shapes); i++) {
      gt_dtype dtype = DTYPES[i / COUNT_OF(shapes)];
      int s = i % COUNT_OF(shapes);
      if (!dtype_is_float(dtype) && !takes_any_dtype(function))
        continue;
      reduce_args args = make_case(function, dtype, shapes[s], s == 0 ? 1 : 2, ARRAY_DENSE);
      int lines = (int)array_count(args.out);
      bool minimum = reduce_is_minimum(function);
      array_fill(args.in, minimum ? 1 : -0.0);
      sprinkle(args.in, 0, lines / 2);
      sprinkle(args.in, dtype == GT_U8 ? 130 : 1, lines / 2);
      if (dtype_is_float(dtype)) {
        sprinkle(args.in, -0.0, lines / 2);
        sprinkle(args.in, -0.5, lines / 4);
        sprinkle(args.in, NAN, lines / 4);
      }
      check_reduce(args);
    }
  }
  test_end();
}

/* A running f32 sum of the first would be 4% out, and a sum of squares would lose the second. */
static void large_means_do_no_harm(void **state) {
  test_seed(5);
  for (int64_t columns = 1; columns <= 16; columns *= 16) {
    test_case("%" PRId64 " columns", columns);
    array *out = test_array(GT_F32, GT_SHAPE(1, columns), ARRAY_DENSE);
    gt_shape shape = GT_SHAPE(2000000 / columns, columns);
    check_reduce((reduce_args){REDUCE_SUM, out,
                               test_uniform_array(GT_F32, shape, ARRAY_DENSE, 0.1, 0.1001)});
    shape.dims[0] = 20000;
    array *in = test_uniform_array(GT_F32, shape, ARRAY_DENSE, 9999, 10001);
    reduce_args args = {REDUCE_DEVIATION, out, in};
    const double *x = by_output(&args, shape.dims[0]);
    double *expected = doubles(columns);
    for (int64_t i = 0; i < columns; i++)
      expected[i] = reference(&args, x + i * shape.dims[0], shape.dims[0]);
    kernel_reduce(test_device, &args);
    expect_within("deviation", out, expected, 1e-3, 0);
    check_reduce((reduce_args){REDUCE_LOGSUMEXP, out, in});
  }
  test_end();
}

static void i64_is_exact(void **state) {
  static const int64_t VALUES[] = {INT64_MAX - 2, INT64_MAX - 1, INT64_MAX - 3};
  static const int64_t RESULTS[] = {
      [REDUCE_SUM] = INT64_MAX - 8, [REDUCE_MAX] = INT64_MAX - 1, [REDUCE_MIN] = INT64_MAX - 3};
  for (reduce_function function = REDUCE_SUM; function <= REDUCE_MIN; function++) {
    test_case("function %d", function);
    array *in = test_array(GT_I64, GT_SHAPE(3), ARRAY_DENSE);
    array *out = test_array(GT_I64, GT_SHAPE(1), ARRAY_DENSE);
    test_write_raw(in, VALUES);
    kernel_reduce(test_device, &(reduce_args){function, out, in});
    int64_t result = *(int64_t *)test_read_raw(out);
    expect_that(result == RESULTS[function], "the result is %" PRId64, result);
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_dimensions_and_strides),
      cmocka_unit_test(large_arrays),
      cmocka_unit_test(over_nothing),
      cmocka_unit_test(values_that_are_not_finite),
      cmocka_unit_test(rare_values_in_vectors),
      cmocka_unit_test(large_means_do_no_harm),
      cmocka_unit_test(i64_is_exact),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
