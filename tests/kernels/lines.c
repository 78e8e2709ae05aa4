/* Softmax, cumsum and topk: the kernels that work along the middle of [outer, length, inner]. */
#include "tests/kernels/harness.h"

#include <stdlib.h>

static const gt_shape SHAPES[] = {
    {3, {0, 5, 2}},     {3, {2, 0, 3}},      {3, {2, 5, 0}},     {3, {3, 1, 1}},
    {3, {5, 7, 1}},     {3, {9, 32, 1}},     {3, {9, 33, 1}},    {3, {67, 128, 1}},
    {3, {5, 513, 1}},   {3, {5, 1024, 1}},   {3, {3, 1025, 1}},  {3, {3, 4104, 1}},
    {3, {2, 50304, 1}}, {3, {1, 140001, 1}}, {3, {66000, 2, 1}}, {3, {3, 10, 37}},
    {3, {2, 600, 5}},   {3, {1, 3, 20001}},  {3, {1, 9001, 2}},  {3, {2, 65, 64}},
    {3, {6400, 36, 1}},
};

/* The index of element `i` of a line. */
static int64_t at(const gt_shape *shape, int64_t line, int64_t i) {
  return (line / shape->dims[2] * shape->dims[1] + i) * shape->dims[2] + line % shape->dims[2];
}

static int64_t lines_of(const gt_shape *shape) {
  return shape->dims[0] * shape->dims[2];
}

static void check_softmax(softmax_args args) {
  const gt_shape *shape = &args.in->shape;
  double *x = test_read(args.in);
  for (int64_t line = 0; line < lines_of(shape); line++) {
    double largest = -INFINITY;
    long double total = 0;
    for (int64_t i = 0; i < shape->dims[1]; i++)
      largest = fmax(largest, x[at(shape, line, i)]);
    for (int64_t i = 0; i < shape->dims[1]; i++)
      total += exp(x[at(shape, line, i)] - largest);
    for (int64_t i = 0; i < shape->dims[1]; i++) {
      double *value = &x[at(shape, line, i)];
      *value = args.logarithm ? *value - largest - log((double)total)
                              : exp(*value - largest) / (double)total;
    }
  }
  kernel_softmax(test_device, &args);
  expect_close_by("out", args.out, x, args.logarithm, 32);
}

static void check_softmax_backward(softmax_backward_args args) {
  const gt_shape *shape = &args.out->shape;
  const double *y = test_read(args.out);
  double *g = test_read(args.out_gradient);
  double scale = 0;
  for (int64_t line = 0; line < lines_of(shape); line++) {
    long double total = 0;
    for (int64_t i = 0; i < shape->dims[1]; i++)
      total += g[at(shape, line, i)] * (args.logarithm ? 1 : y[at(shape, line, i)]);
    for (int64_t i = 0; i < shape->dims[1]; i++) {
      int64_t k = at(shape, line, i);
      g[k] = args.logarithm ? g[k] - exp(y[k]) * (double)total : y[k] * (g[k] - (double)total);
      scale = fmax(scale, args.logarithm ? 1 : y[k]);
    }
  }
  kernel_softmax_backward(test_device, &args);
  expect_close_by("gradient", args.in_gradient, g, scale, 32);
}

static void softmax(void **state) {
  test_seed(1);
  for (int s = 0; s < COUNT_OF(SHAPES); s++) {
    for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
      bool logarithm = (s + dtype) % 2;
      gt_dtype result = dtype_is_half(dtype) && coin() ? GT_F32 : dtype;
      array_layout layout = any_dense_layout();
      test_case("softmax of %s %s to %s, logarithm %d, layout %d", gt_dtype_name(dtype),
                shape_text(&SHAPES[s]).text, gt_dtype_name(result), logarithm, layout);
      double centre = dtype_is_half(dtype) ? 0 : 1000;
      array *in = test_uniform_array(dtype, SHAPES[s], layout, centre - 4, centre + 4);
      array *out = test_array(result, SHAPES[s], coin() ? layout : ARRAY_DENSE);
      check_softmax((softmax_args){out, in, logarithm});
      array *out_gradient = test_uniform_array(result, SHAPES[s], ARRAY_DENSE, -1, 1);
      check_softmax_backward((softmax_backward_args){test_array(dtype, SHAPES[s], layout), out,
                                                     out_gradient, logarithm});
    }
  }
  test_end();
}

/* The lines hold: -inf but for the end, -inf alone, a NaN, inf, and nothing unusual. */
static void softmax_of_values_that_are_not_finite(void **state) {
  const gt_shape shapes[] = {GT_SHAPE(5, 9, 1), GT_SHAPE(5, 9000, 1), GT_SHAPE(1, 700, 5)};
  test_seed(2);
  for (int i = 0; i < 4 * COUNT_OF(shapes); i++) {
    const gt_shape *shape = &shapes[i / 4];
    gt_dtype dtype = i / 2 % 2 ? GT_F32 : GT_BF16;
    test_case("%s %s, logarithm %d", gt_dtype_name(dtype), shape_text(shape).text, i % 2);
    array *in = test_uniform_array(dtype, *shape, ARRAY_DENSE, -4, 4);
    double *x = test_read(in);
    for (int64_t k = 0; k < shape->dims[1]; k++) {
      x[at(shape, 0, k)] = k < shape->dims[1] - 2 ? -INFINITY : 0.5;
      x[at(shape, 1, k)] = -INFINITY;
    }
    x[at(shape, 2, 3)] = NAN;
    x[at(shape, 3, 3)] = INFINITY;
    test_write(in, x);
    check_softmax((softmax_args){test_array(dtype, *shape, ARRAY_DENSE), in, i % 2});
  }
  test_end();
}

static void check_cumsum(cumsum_args args) {
  const gt_shape *shape = &args.in->shape;
  int64_t length = shape->dims[1];
  double *x = test_read(args.in);
  for (int64_t line = 0; line < lines_of(shape); line++) {
    long double total = 0;
    for (int64_t i = 0; i < length; i++) {
      double *value = &x[at(shape, line, args.reverse ? length - 1 - i : i)];
      total += *value;
      *value = (double)total;
    }
  }
  kernel_cumsum(test_device, &args);
  /* A running sum's error grows with its length, and its partial sums with the root of that. */
  expect_close("out", args.out, x, dtype_is_float(args.out->dtype) ? (double)length / 4 : 0);
  const array *first = args.out;
  args.out = test_array(first->dtype, *shape, ARRAY_DENSE);
  vary_threads();
  kernel_cumsum(test_device, &args);
  expect_same_bits("a second run", args.out, first);
}

static void cumsum(void **state) {
  test_seed(3);
  for (int i = 0; i < 4 * COUNT_OF(SHAPES); i++) {
    const gt_shape *shape = &SHAPES[i / 4];
    gt_dtype dtype = i / 2 % 2 ? any_float() : (gt_dtype)test_between(GT_BOOL, GT_I64);
    gt_dtype result = dtype_is_float(dtype) && coin() ? dtype : dtype_compute(dtype);
    test_case("cumsum of %s %s to %s, reverse %d", gt_dtype_name(dtype), shape_text(shape).text,
              gt_dtype_name(result), i % 2);
    double size = dtype_is_float(dtype) ? 1 : 2e9;
    array *in = test_uniform_array(dtype, *shape, any_dense_layout(), -size, size);
    check_cumsum((cumsum_args){test_array(result, *shape, any_dense_layout()), in, i % 2});
  }
  test_end();
}

/* On a GPU these go in vectors, and take several blocks: of a cluster, or of tiles in two or three
 * levels. The rows of the first have ends that fill no vector. */
static void long_lines(void **state) {
  static const gt_shape LONG[] = {
      {3, {3, 20011, 1}}, {3, {1, 280008, 1}}, {3, {1, 4400, 72}}, {3, {1, 16500, 17}}};
  static const gt_dtype DTYPES[][2] = {{GT_F32, GT_F32}, {GT_BF16, GT_BF16}, {GT_F16, GT_F32}};
  test_seed(5);
  for (int i = 0; i < COUNT_OF(LONG) * COUNT_OF(DTYPES); i++) {
    gt_shape shape = LONG[i / COUNT_OF(DTYPES)];
    const gt_dtype *dtypes = DTYPES[i % COUNT_OF(DTYPES)];
    test_case("%s %s to %s", gt_dtype_name(dtypes[0]), shape_text(&shape).text,
              gt_dtype_name(dtypes[1]));
    array *in = test_uniform_array(dtypes[0], shape, ARRAY_DENSE, -1, 1);
    check_softmax((softmax_args){test_array(dtypes[1], shape, ARRAY_DENSE), in, coin()});
    check_cumsum((cumsum_args){test_array(dtypes[1], shape, ARRAY_DENSE), in, i % 2});
  }
  test_end();
}

typedef struct ranked {
  double value;
  int64_t index;
  bool smallest;
} ranked;

static int best_first(const void *left, const void *right) {
  const ranked *a = left;
  const ranked *b = right;
  int larger = isunordered(a->value, b->value) ? !isnan(b->value) - !isnan(a->value)
                                               : (a->value > b->value) - (a->value < b->value);
  if (larger)
    return a->smallest ? larger : -larger;
  return (a->index > b->index) - (a->index < b->index);
}

static void check_topk(const array *in, int64_t k, bool smallest) {
  gt_shape shape = GT_SHAPE(in->shape.dims[0], k, in->shape.dims[2]);
  int64_t length = in->shape.dims[1];
  const double *x = test_read(in);
  double *values = doubles(shape_count(&shape));
  double *indices = doubles(shape_count(&shape));
  ranked *sorted = test_scratch(length, sizeof *sorted);
  for (int64_t line = 0; line < lines_of(&shape); line++) {
    for (int64_t i = 0; i < length; i++)
      sorted[i] = (ranked){x[at(&in->shape, line, i)], i, smallest};
    qsort(sorted, (size_t)length, sizeof *sorted, best_first);
    for (int64_t i = 0; i < k; i++) {
      values[at(&shape, line, i)] = sorted[i].value;
      indices[at(&shape, line, i)] = (double)sorted[i].index;
    }
  }
  topk_args args = {test_array(in->dtype, shape, any_dense_layout()),
                    test_array(GT_I64, shape, ARRAY_DENSE), in, smallest};
  kernel_topk(test_device, &args);
  expect_equal("values", args.values, values);
  expect_equal("indices", args.indices, indices);
}

static void topk(void **state) {
  static const double EDGES[] = {NAN, -NAN, INFINITY, -INFINITY, 0, -0.0};
  test_seed(4);
  for (int i = 0; i < 4 * COUNT_OF(SHAPES); i++) {
    const gt_shape *shape = &SHAPES[i / 4];
    const int64_t length = shape->dims[1];
    const int64_t choices[] = {min64(length, 1), min64(length, 50), length / 3, length};
    gt_dtype dtype = any_dtype();
    bool smallest = coin();
    test_case("best %" PRId64 " of %s %s, smallest %d", choices[i % 4], gt_dtype_name(dtype),
              shape_text(shape).text, smallest);
    array *in = test_uniform_array(dtype, *shape, any_dense_layout(), -300, 300);
    for (int e = 0; e < COUNT_OF(EDGES) && dtype_is_float(dtype) && i % 4; e++)
      sprinkle(in, EDGES[e], 3);
    check_topk(in, choices[i % 4], smallest);
  }
  test_end();
}

/* On a GPU a small k in floats has a kernel of its own. The lines hold: values at random, many
 * ties, rising values, one value, NaN alone, and a few values that are not finite. */
static void topk_of_a_few(void **state) {
  static const int64_t LENGTHS[] = {1, 7, 32, 250, 4099, 20008};
  static const int64_t COUNTS[] = {1, 2, 8, 31, 32};
  enum { LINES = 6 };
  test_seed(6);
  for (int i = 0; i < 6 * COUNT_OF(LENGTHS); i++) {
    gt_shape shape = GT_SHAPE(LINES, LENGTHS[i / 6], 1);
    int64_t length = shape.dims[1];
    int64_t k = min64(COUNTS[i % COUNT_OF(COUNTS)], length);
    gt_dtype dtype = (gt_dtype)(GT_F16 + i % 3);
    test_case("best %" PRId64 " of %s %s, smallest %d", k, gt_dtype_name(dtype),
              shape_text(&shape).text, i % 2);
    array *in = test_uniform_array(dtype, shape, any_dense_layout(), -2, 2);
    double *x = test_read(in);
    for (int64_t j = 0; j < length; j++) {
      x[at(&shape, 1, j)] = trunc(x[at(&shape, 1, j)]);
      x[at(&shape, 2, j)] = (double)j;
      x[at(&shape, 3, j)] = -INFINITY;
      x[at(&shape, 4, j)] = j % 2 ? NAN : -NAN;
    }
    for (int j = 0; j < 9; j++)
      x[at(&shape, 5, test_between(0, length - 1))] = j % 3 ? (j % 3 - 1.5) * INFINITY : NAN;
    test_write(in, x);
    check_topk(in, k, i % 2);
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(softmax), cmocka_unit_test(softmax_of_values_that_are_not_finite),
      cmocka_unit_test(cumsum),  cmocka_unit_test(long_lines),
      cmocka_unit_test(topk),    cmocka_unit_test(topk_of_a_few),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
