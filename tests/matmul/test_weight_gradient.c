#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/gpu.h"
#include "tests/matmul/reference.h"

#include <math.h>

typedef struct problem {
  int64_t rows, in, out;
  dtype_pair dtypes;
  array_layout dy, x, bias;
  bool no_bias, accumulate;
} problem;

typedef struct trial {
  weight_gradient_args args;
  const double *start, *weight, *bias;
} trial;

static trial prepare(problem p) {
  test_case("%ld rows, %ld in, %ld out, %s to %s, layouts %d %d %d, accumulate %d, choice %d",
            (long)p.rows, (long)p.in, (long)p.out, gt_dtype_name(p.dtypes.factor),
            gt_dtype_name(p.dtypes.out), p.dy, p.x, p.bias, p.accumulate, matmul_epilogue);
  weight_gradient_args args = {.accumulate = p.accumulate};
  args.dy = random_factor(p.dtypes.factor, GT_SHAPE(p.rows, p.out), p.dy, p.rows);
  args.x = random_factor(p.dtypes.factor, GT_SHAPE(p.rows, p.in), p.x, p.rows);
  args.weight = test_uniform_array(p.dtypes.out, GT_SHAPE(p.out, p.in), ARRAY_DENSE, -1, 1);
  args.bias = p.no_bias ? NULL : test_array(p.dtypes.out, GT_SHAPE(p.out), p.bias);
  const array dy_transposed = array_transpose(args.dy, 0, 1);
  const array *ones = test_uniform_array(GT_F64, GT_SHAPE(p.rows, 1), ARRAY_DENSE, 1, 1);
  return (trial){args, test_read(args.weight),
                 reference_product(&dy_transposed, args.x, p.accumulate ? args.weight : NULL),
                 reference_product(&dy_transposed, ones, NULL)};
}

/* Checks the outputs, and sets them up for another run. */
static void verify(const trial *run) {
  const int64_t rows = run->args.dy->shape.dims[0];
  expect_close("weight", run->args.weight, run->weight, product_scale(rows));
  test_write(run->args.weight, run->start);
  const array *bias = run->args.bias;
  if (bias) {
    expect_close("bias", bias, run->bias, product_scale(rows) * pow((double)rows, 0.25));
    device_set_bytes(test_device, bias->data, 0xFF, array_bytes(bias));
  }
}

/* A GPU times a large product on its second run. */
static void run_twice(problem p) {
  const trial run = prepare(p);
  for (int i = 0; i < 2; i++) {
    kernel_weight_gradient(test_device, &run.args);
    verify(&run);
  }
}

static void check(problem p) {
  for (matmul_epilogue = 0; matmul_epilogue <= last_epilogue_choice(); matmul_epilogue++)
    run_twice(p);
  matmul_epilogue = EPILOGUE_FASTER;
}

static void every_size_and_dtype(void **state) {
  const problem list[] = {{200, 48, 72}, {1, 16, 24},  {40, 1, 24}, {40, 16, 1}, {1, 1, 1},
                          {37, 5, 11},   {4099, 8, 8}, {0, 8, 8},   {9, 0, 8},   {9, 8, 0}};
  test_seed(1);
  for (int i = 0; i < COUNT_OF(list); i++)
    for (int pair = 0; pair < PAIRS; pair++) {
      problem p = list[i];
      p.dtypes = DTYPE_PAIRS[pair];
      check(p);
      p.accumulate = true;
      check(p);
    }
  test_end();
}

static void every_layout(void **state) {
  test_seed(2);
  for (array_layout dy = ARRAY_DENSE; dy <= ARRAY_REPEAT_LAST; dy++)
    for (array_layout x = ARRAY_DENSE; x <= ARRAY_REPEAT_LAST; x++)
      check((problem){64, 40, 32, DTYPE_PAIRS[test_between(0, PAIRS - 1)], dy, x});
  for (int pair = 0; pair < PAIRS; pair++) {
    check((problem){64, 40, 32, DTYPE_PAIRS[pair], .bias = ARRAY_MISALIGNED});
    check((problem){64, 40, 32, DTYPE_PAIRS[pair], .no_bias = true});
  }
  test_end();
}

/* The last three make wider tiles the first choice, and give a block several. */
static void own_kernels(void **state) {
  const problem list[] = {{1, 8, 8},       {200, 48, 72},   {1000, 264, 136}, {70, 6664, 136},
                          {20, 312, 7680}, {20, 504, 7680}, {9, 136, 40008}};
  const int pairs[] = {PAIR_BF16_F32, PAIR_F16, PAIR_BF16, PAIR_F16_F32};
  if (test_device != GT_CUDA)
    skip();
  test_seed(6);
  matmul_epilogue = EPILOGUE_OWN;
  for (int i = 0; i < COUNT_OF(list); i++)
    for (int variant = 0; variant < (i < 3 ? 8 : 1); variant++) {
      problem p = list[i];
      p.dtypes = DTYPE_PAIRS[pairs[(i + variant) % COUNT_OF(pairs)]];
      p.accumulate = variant >= COUNT_OF(pairs);
      p.bias = i % 2 ? ARRAY_MISALIGNED : ARRAY_DENSE;
      run_twice(p);
    }
  matmul_epilogue = EPILOGUE_FASTER;
  test_end();
}

static void timing_adds_nothing_to_the_gradient(void **state) {
  test_seed(3);
  check((problem){2048, 128, 256, DTYPE_PAIRS[PAIR_BF16_F32], .accumulate = true});
  check((problem){2048, 128, 256, DTYPE_PAIRS[PAIR_BF16]});
  test_end();
}

static void deterministic_runs_give_the_same_bits(void **state) {
  test_seed(4);
  settings.deterministic = true;
  const trial run = prepare((problem){16384, 64, 64, DTYPE_PAIRS[PAIR_BF16_F32]});
  weight_gradient_args again = run.args;
  again.weight = test_array(GT_F32, again.weight->shape, ARRAY_DENSE);
  again.bias = test_array(GT_F32, again.bias->shape, ARRAY_DENSE);
  kernel_weight_gradient(test_device, &run.args);
  kernel_weight_gradient(test_device, &again);
  settings.deterministic = false;
  expect_same_bits("weight", again.weight, run.args.weight);
  expect_same_bits("bias", again.bias, run.args.bias);
  verify(&run);
  test_end();
}

/* Captured before it has a plan, when timing is due, and after it has been timed. */
static void it_can_be_captured(void **state) {
  if (test_device != GT_CUDA)
    skip();
  test_seed(5);
  const trial run =
      prepare((problem){4096, 128, 136, DTYPE_PAIRS[PAIR_BF16_F32], .accumulate = true});
  for (int i = 0; i < 3; i++) {
    pool *own = pool_create();
    pool_use(own);
    assert_true(gpu_capture_begin());
    kernel_weight_gradient(GT_CUDA, &run.args);
    gpu_graph *graph = gpu_capture_end(true);
    pool_use(NULL);
    assert_non_null(graph);
    gpu_graph_launch(graph);
    verify(&run);
    gpu_graph_destroy(graph);
    pool_destroy(own);
    if (i > 0) {
      kernel_weight_gradient(GT_CUDA, &run.args);
      verify(&run);
    }
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_size_and_dtype),
      cmocka_unit_test(every_layout),
      cmocka_unit_test(own_kernels),
      cmocka_unit_test(timing_adds_nothing_to_the_gradient),
      cmocka_unit_test(deterministic_runs_give_the_same_bits),
      cmocka_unit_test(it_can_be_captured),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
