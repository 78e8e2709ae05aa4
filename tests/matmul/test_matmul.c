#include "runtime/device.h"
#include "tests/matmul/reference.h"

#include <math.h>

typedef struct sizes {
  int64_t m, n, k;
} sizes;

static void check_product(const array *a, const array *b, gt_dtype dtype, bool accumulate) {
  const int64_t last = a->shape.ndim - 1;
  gt_shape shape = a->shape;
  shape.dims[last] = b->shape.dims[last];
  const array_layout layout = test_between(0, 3) ? ARRAY_DENSE : ARRAY_MISALIGNED;
  const array *start = accumulate ? test_uniform_array(dtype, shape, layout, -1, 1) : NULL;
  const double *expected = reference_product(a, b, start);
  for (matmul_epilogue = 0; matmul_epilogue <= last_epilogue_choice();
       matmul_epilogue += EPILOGUE_SEPARATE) {
    const array *out = start ? test_array_of(dtype, shape, layout, test_read(start))
                             : test_array(dtype, shape, layout);
    kernel_matmul(test_device,
                  &(matmul_args){.out = out, .a = a, .b = b, .accumulate = accumulate});
    expect_close("out", out, expected, product_scale(a->shape.dims[last]));
  }
  matmul_epilogue = EPILOGUE_FASTER;
}

static void check_matrices(sizes size, dtype_pair dtypes, array_layout left, array_layout right,
                           bool accumulate) {
  test_case("%ld x %ld x %ld, %s to %s, layouts %d and %d, accumulate %d", (long)size.m,
            (long)size.n, (long)size.k, gt_dtype_name(dtypes.factor), gt_dtype_name(dtypes.out),
            left, right, accumulate);
  const array *a = random_factor(dtypes.factor, GT_SHAPE(size.m, size.k), left, size.k);
  const array *b = random_factor(dtypes.factor, GT_SHAPE(size.k, size.n), right, size.k);
  check_product(a, b, dtypes.out, accumulate);
}

static array_layout any_layout(void) {
  return (array_layout)test_between(ARRAY_DENSE, ARRAY_REPEAT_LAST);
}

static void every_size_and_dtype(void **state) {
  const sizes list[] = {{1, 1, 1},     {8, 8, 8},     {1, 700, 190}, {700, 1, 190},
                        {301, 299, 1}, {1, 1, 70001}, {33, 65, 129}, {128, 64, 256},
                        {8, 16, 4096}, {0, 4, 4},     {4, 0, 4},     {5, 3, 0}};
  test_seed(1);
  for (int i = 0; i < COUNT_OF(list); i++)
    for (int pair = 0; pair < PAIRS; pair++) {
      check_matrices(list[i], DTYPE_PAIRS[pair], ARRAY_DENSE, ARRAY_DENSE, false);
      check_matrices(list[i], DTYPE_PAIRS[pair], ARRAY_TRANSPOSED, ARRAY_MISALIGNED, true);
      check_matrices(list[i], DTYPE_PAIRS[pair], ARRAY_PADDED, ARRAY_TRANSPOSED, false);
    }
  test_end();
}

static void every_pair_of_layouts(void **state) {
  const sizes list[] = {{5, 3, 7}, {40, 56, 72}};
  test_seed(2);
  for (int i = 0; i < COUNT_OF(list); i++)
    for (array_layout left = ARRAY_DENSE; left <= ARRAY_REPEAT_LAST; left++)
      for (array_layout right = ARRAY_DENSE; right <= ARRAY_REPEAT_LAST; right++)
        check_matrices(list[i], DTYPE_PAIRS[test_between(0, PAIRS - 1)], left, right,
                       test_between(0, 1));
  test_end();
}

/* [2, 3, rows, columns], broadcast along either batch dimension or neither, in any layout. */
static array batched_factor(gt_dtype dtype, int64_t rows, int64_t columns, int64_t terms) {
  const bool transposed = test_between(0, 1);
  const gt_shape held = GT_SHAPE(test_between(0, 1) ? 2 : 1, test_between(0, 1) ? 3 : 1,
                                 transposed ? columns : rows, transposed ? rows : columns);
  const array_layout layout = test_between(0, 1) ? ARRAY_DENSE : any_layout();
  const array *stored = random_factor(dtype, held, layout, terms);
  const array matrices = transposed ? array_transpose(stored, 2, 3) : *stored;
  return array_expand(&matrices, &GT_SHAPE(2, 3, rows, columns));
}

static void batches(void **state) {
  const sizes list[] = {{24, 40, 32}, {1, 130, 131}, {35, 33, 17}, {2, 3, 4}, {3, 2, 0}};
  test_seed(3);
  for (int i = 0; i < 150; i++) {
    const sizes size = list[i % COUNT_OF(list)];
    const dtype_pair dtypes = DTYPE_PAIRS[i % PAIRS];
    test_case("batch %d", i);
    const array a = batched_factor(dtypes.factor, size.m, size.k, size.k);
    const array b = batched_factor(dtypes.factor, size.k, size.n, size.k);
    check_product(&a, &b, dtypes.out, test_between(0, 1));
  }
  test_case("more matrices than a grid is high");
  const gt_shape many = GT_SHAPE(70000, 2, 2);
  const array *a = random_factor(GT_F32, many, ARRAY_DENSE, 2);
  check_product(a, random_factor(GT_F32, many, ARRAY_DENSE, 2), GT_F32, false);
  test_end();
}

static double activated(map_function activation, double x) {
  switch (activation) {
  case MAP_RELU:
    return x < 0 ? 0 : x;
  case MAP_GELU:
    return x * erfc(-x / sqrt(2)) / 2;
  case MAP_GELU_TANH:
    return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
  case MAP_SILU:
    return x / (1 + exp(-x));
  default:
    return x;
  }
}

static const map_function ACTIVATIONS[] = {MAP_COPY, MAP_RELU, MAP_GELU, MAP_GELU_TANH, MAP_SILU};

enum { BIAS = 1, MISALIGNED_BIAS = 2, PRE_ACTIVATION = 4 };

/* Runs it twice, since a GPU times a large product the second time. */
static void check_linear(sizes size, dtype_pair dtypes, map_function activation, int extras) {
  test_case("%ld x %ld x %ld, %s to %s, activation %d, extras %d, epilogue choice %d", (long)size.m,
            (long)size.n, (long)size.k, gt_dtype_name(dtypes.factor), gt_dtype_name(dtypes.out),
            activation, extras, matmul_epilogue);
  const gt_shape shape = GT_SHAPE(size.m, size.n);
  matmul_args args = {.activation = activation};
  args.a = random_factor(dtypes.factor, GT_SHAPE(size.m, size.k), ARRAY_DENSE, size.k);
  args.b = random_factor(dtypes.factor, GT_SHAPE(size.k, size.n), ARRAY_TRANSPOSED, size.k);
  if (extras & (BIAS | MISALIGNED_BIAS))
    args.bias = test_uniform_array(dtypes.out, GT_SHAPE(size.n),
                                   extras & BIAS ? ARRAY_DENSE : ARRAY_MISALIGNED, -1, 1);
  const array start = args.bias ? array_expand(args.bias, &shape) : (array){0};
  const double *linear = reference_product(args.a, args.b, args.bias ? &start : NULL);
  double *expected = test_scratch(size.m * size.n, sizeof *expected);
  for (int64_t i = 0; i < size.m * size.n; i++)
    expected[i] = activated(activation, linear[i]);

  /* The product, its sum with the bias and the activation may each be rounded. */
  const double rounding = test_epsilon(dtypes.out);
  const double noise = 8 * test_epsilon(dtype_compute(dtypes.out)) * product_scale(size.k);
  for (int run = 0; run < 2; run++) {
    args.out = test_array(dtypes.out, shape, ARRAY_DENSE);
    if (extras & PRE_ACTIVATION)
      args.pre_activation = test_array(dtypes.out, shape, ARRAY_DENSE);
    kernel_matmul(test_device, &args);
    expect_within("out", args.out, expected, 2 * rounding, rounding + noise);
    if (args.pre_activation)
      expect_within("pre_activation", args.pre_activation, linear, rounding, rounding / 2 + noise);
  }
}

static void epilogues(void **state) {
  const sizes list[] = {{40, 72, 48}, {1, 16, 8}, {9, 1, 8}, {7, 13, 5}, {4, 8, 0}};
  const int extras[] = {0, BIAS, MISALIGNED_BIAS, PRE_ACTIVATION, BIAS | PRE_ACTIVATION};
  test_seed(4);
  for (matmul_epilogue = 0; matmul_epilogue <= last_epilogue_choice(); matmul_epilogue++)
    for (int f = 0; f < COUNT_OF(ACTIVATIONS); f++)
      for (int e = 0; e < COUNT_OF(extras); e++)
        for (int pair = 0; pair < PAIRS; pair++) {
          check_linear(list[0], DTYPE_PAIRS[pair], ACTIVATIONS[f], extras[e]);
          check_linear(list[test_between(1, COUNT_OF(list) - 1)], DTYPE_PAIRS[pair], ACTIVATIONS[f],
                       extras[e]);
        }
  matmul_epilogue = EPILOGUE_FASTER;
  test_end();
}

/* The slope is a difference quotient. Inputs at ReLU's corner are moved off it. */
static void check_backward(sizes size, dtype_pair dtypes, map_function activation) {
  test_case("backward %ld x %ld x %ld, %s to %s, activation %d, epilogue choice %d", (long)size.m,
            (long)size.n, (long)size.k, gt_dtype_name(dtypes.factor), gt_dtype_name(dtypes.out),
            activation, matmul_epilogue);
  const gt_shape shape = GT_SHAPE(size.m, size.n);
  const double step = 1e-4;
  double *before = test_scratch(size.m * size.n, sizeof *before);
  for (int64_t i = 0; i < size.m * size.n; i++)
    before[i] = ((double)test_between(-64, 63) + 0.5) / 16;
  matmul_args args = {.activation = activation, .backward = true};
  args.a = random_factor(dtypes.factor, GT_SHAPE(size.m, size.k), ARRAY_DENSE, size.k);
  args.b = random_factor(dtypes.factor, GT_SHAPE(size.k, size.n), ARRAY_DENSE, size.k);
  args.pre_activation = test_array_of(dtypes.out, shape, ARRAY_DENSE, before);
  double *expected = reference_product(args.a, args.b, NULL);
  for (int64_t i = 0; i < size.m * size.n; i++)
    expected[i] *=
        (activated(activation, before[i] + step) - activated(activation, before[i] - step)) /
        (2 * step);
  const double noise = 8 * test_epsilon(GT_F32) * product_scale(size.k);
  for (int run = 0; run < 2; run++) {
    args.out = test_array(dtypes.out, shape, ARRAY_DENSE);
    kernel_matmul(test_device, &args);
    expect_within("out", args.out, expected, test_epsilon(dtypes.out), noise);
  }
  expect_equal("pre_activation", args.pre_activation, before);
}

static void gradients_through_an_activation(void **state) {
  const sizes list[] = {{40, 72, 48}, {7, 13, 5}, {4, 8, 0}, {130, 136, 72}};
  test_seed(7);
  for (int i = 0; i < COUNT_OF(list); i++)
    for (int f = 1; f < COUNT_OF(ACTIVATIONS); f++)
      for (int pair = 0; pair < PAIRS; pair++)
        check_backward(list[i], DTYPE_PAIRS[pair], ACTIVATIONS[f]);
  test_end();
}

/* Ragged tiles, more slices than the ring holds, several tiles for each warpgroup, two bands. */
static void own_kernels(void **state) {
  const sizes list[] = {
      {1, 8, 8}, {130, 200, 392}, {300, 72, 64}, {40001, 136, 24}, {130, 6664, 72}};
  if (test_device != GT_CUDA)
    skip();
  test_seed(8);
  matmul_epilogue = EPILOGUE_OWN;
  for (int i = 0; i < COUNT_OF(list); i++)
    for (int f = 0; f < COUNT_OF(ACTIVATIONS); f++) {
      const dtype_pair dtypes = DTYPE_PAIRS[(i + f) % 2 ? PAIR_F16 : PAIR_BF16];
      if (list[i].m * list[i].n > 100000 && ACTIVATIONS[f] != MAP_GELU_TANH)
        continue;
      check_linear(list[i], dtypes, ACTIVATIONS[f],
                   (i == 2 ? 0 : BIAS) | (i == 0 ? 0 : PRE_ACTIVATION));
      if (f > 0)
        check_backward(list[i], dtypes, ACTIVATIONS[f]);
    }
  matmul_epilogue = EPILOGUE_FASTER;
  test_end();
}

static void activations_keep_nan(void **state) {
  const gt_shape square = GT_SHAPE(128, 128);
  const map_function activations[] = {MAP_RELU, MAP_GELU_TANH};
  for (int f = 0; f < COUNT_OF(activations); f++)
    for (int pair = 0; pair < PAIRS; pair++) {
      const dtype_pair dtypes = DTYPE_PAIRS[pair];
      test_case("activation %d, %s to %s", activations[f], gt_dtype_name(dtypes.factor),
                gt_dtype_name(dtypes.out));
      const array *nans = test_array(dtypes.factor, square, ARRAY_DENSE);
      const array *out = test_uniform_array(dtypes.out, square, ARRAY_DENSE, 0, 1);
      kernel_matmul(test_device,
                    &(matmul_args){.out = out, .a = nans, .b = nans, .activation = activations[f]});
      expect_equal("out", out, test_read(nans));
    }
  test_end();
}

static void products_large_enough_to_time(void **state) {
  const sizes size = {1024, 256, 256};
  test_seed(5);
  for (matmul_epilogue = 0; matmul_epilogue <= last_epilogue_choice(); matmul_epilogue++)
    check_linear(size, DTYPE_PAIRS[PAIR_BF16], MAP_GELU_TANH, BIAS | PRE_ACTIVATION);
  matmul_epilogue = EPILOGUE_FASTER;
  check_linear(size, DTYPE_PAIRS[PAIR_F32], MAP_RELU, BIAS);
  test_end();
}

static void tf32_is_close_to_f32(void **state) {
  const gt_shape square = GT_SHAPE(128, 128);
  test_seed(6);
  test_case("TF32");
  const array *a = random_factor(GT_F32, square, ARRAY_DENSE, 128);
  const array *out = test_array(GT_F32, square, ARRAY_DENSE);
  settings.matmul_tf32 = true;
  kernel_matmul(test_device, &(matmul_args){.out = out, .a = a, .b = a});
  settings.matmul_tf32 = false;
  expect_within("out", out, reference_product(a, a, NULL), 0, 8 * test_epsilon(GT_F16));
  check_product(a, a, GT_F32, false);
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_size_and_dtype),
      cmocka_unit_test(every_pair_of_layouts),
      cmocka_unit_test(batches),
      cmocka_unit_test(epilogues),
      cmocka_unit_test(gradients_through_an_activation),
      cmocka_unit_test(own_kernels),
      cmocka_unit_test(activations_keep_nan),
      cmocka_unit_test(products_large_enough_to_time),
      cmocka_unit_test(tf32_is_close_to_f32),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
