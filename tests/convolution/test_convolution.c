/* The convolution kernels against the definition, summed in f64. */
#include "kernels/convolution.h"
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/gpu.h"
#include "tests/support/arrays.h"

#include <math.h>

typedef struct problem {
  int64_t images, in, out, size[2], taps[2];
  convolution_geometry geometry;
  gt_dtype dtype;
  array_layout layout;
  bool has_bias, accumulates, keeps_master;
} problem;

typedef struct trial {
  array x, weight, dy, y, dx, dweight;
  convolution_args forward;
  convolution_backward_args backward;
  double *expected_y, *expected_dx, *expected_dweight;
} trial;

static const gt_dtype DTYPES[] = {GT_F32, GT_BF16, GT_F16, GT_F64};

static array channels_last(const array *memory) {
  return array_in_order(memory->data, memory->dtype, memory->device, &memory->shape, CHANNELS_LAST);
}

/* Multiples of 1/8, so that every sum is exact in f32 and in TF32, whatever its order. */
static array *eighths(gt_dtype dtype, gt_shape shape, array_layout layout) {
  double *values = test_scratch(shape_count(&shape), sizeof(double));
  for (int64_t i = 0; i < shape_count(&shape); i++)
    values[i] = (double)test_between(-8, 8) / 8;
  return test_array_of(dtype, shape, layout, values);
}

static int64_t output_size(const problem *p, int i) {
  const convolution_geometry *g = &p->geometry;
  return (p->size[i] + 2 * g->padding[i] - (p->taps[i] - 1) * g->dilation[i] - 1) / g->stride[i] +
         1;
}

/* The row-major place in x of what tap `tap` of output `at` reads, or -1 in the padding. */
static int64_t source_of(const problem *p, const gt_shape *out, int64_t at, int64_t tap) {
  const convolution_geometry *g = &p->geometry;
  const int64_t *dims = out->dims;
  int64_t row = at / dims[3] % dims[2] * g->stride[0] - g->padding[0] +
                tap / p->taps[1] % p->taps[0] * g->dilation[0];
  int64_t column = at % dims[3] * g->stride[1] - g->padding[1] + tap % p->taps[1] * g->dilation[1];
  int64_t plane = at / (dims[2] * dims[3]);
  int64_t group = plane % p->out / (p->out / g->groups);
  int64_t channel = group * (p->in / g->groups) + tap / (p->taps[0] * p->taps[1]);
  if (row < 0 || row >= p->size[0] || column < 0 || column >= p->size[1])
    return -1;
  return ((plane / p->out * p->in + channel) * p->size[0] + row) * p->size[1] + column;
}

static void work_out(const problem *p, trial *t) {
  const double *x = test_read(&t->x);
  const double *weight = test_read(&t->weight);
  const double *dy = test_read(&t->dy);
  const double *bias = p->has_bias ? test_read(t->forward.bias) : NULL;
  const int64_t window = shape_span(&t->weight.shape, 1, 4);
  t->expected_y = test_scratch(array_count(&t->y), sizeof(double));
  t->expected_dweight = test_scratch(array_count(&t->weight), sizeof(double));
  t->expected_dx =
      p->accumulates ? test_read(&t->dx) : test_scratch(array_count(&t->x), sizeof(double));
  for (int64_t at = 0; at < array_count(&t->y); at++) {
    int64_t k = at / shape_span(&t->y.shape, 2, 4) % p->out;
    t->expected_y[at] = bias ? bias[k] : 0;
    for (int64_t tap = 0; tap < window; tap++) {
      int64_t source = source_of(p, &t->y.shape, at, tap);
      if (source < 0)
        continue;
      t->expected_y[at] += x[source] * weight[k * window + tap];
      t->expected_dx[source] += dy[at] * weight[k * window + tap];
      t->expected_dweight[k * window + tap] += dy[at] * x[source];
    }
  }
}

static void prepare(const problem *p, trial *t) {
  const convolution_geometry *g = &p->geometry;
  gt_shape x = GT_SHAPE(p->images, p->in, p->size[0], p->size[1]);
  gt_shape weight = GT_SHAPE(p->out, p->in / g->groups, p->taps[0], p->taps[1]);
  gt_shape y = GT_SHAPE(p->images, p->out, output_size(p, 0), output_size(p, 1));
  test_case("%s %s by %s, stride %d %d, padding %d %d, dilation %d %d, layout %d, accumulates %d",
            gt_dtype_name(p->dtype), shape_text(&x).text, shape_text(&weight).text,
            (int)g->stride[0], (int)g->stride[1], (int)g->padding[0], (int)g->padding[1],
            (int)g->dilation[0], (int)g->dilation[1], p->layout, p->accumulates);
  t->x = channels_last(eighths(p->dtype, x, p->layout));
  t->weight = channels_last(eighths(p->dtype, weight, p->layout));
  t->dy = channels_last(eighths(p->dtype, y, p->layout));
  t->y = channels_last(test_array(p->dtype, y, p->layout));
  t->dx = channels_last((p->accumulates ? eighths : test_array)(p->dtype, x, p->layout));
  t->dweight = p->keeps_master ? *test_array(dtype_compute(p->dtype), weight, p->layout)
                               : channels_last(test_array(p->dtype, weight, p->layout));
  const array *bias = p->has_bias ? eighths(p->dtype, GT_SHAPE(p->out), p->layout) : NULL;
  t->forward = (convolution_args){*g, &t->y, &t->x, &t->weight, bias};
  t->backward = (convolution_backward_args){*g,    &t->dx,     &t->dweight,   &t->dy,
                                            &t->x, &t->weight, p->accumulates};
  work_out(p, t);
}

static void run(const trial *t) {
  kernel_convolution(test_device, &t->forward);
  kernel_convolution_backward(test_device, &t->backward);
}

/* A result is rounded to the dtype once, or twice where a term of size 1 is added to it. */
static void verify(const problem *p, const trial *t) {
  double epsilon = test_epsilon(p->dtype);
  expect_within("y", &t->y, t->expected_y, epsilon, p->has_bias * epsilon);
  expect_within("dx", &t->dx, t->expected_dx, epsilon, p->accumulates * epsilon);
  expect_within("dweight", &t->dweight, t->expected_dweight, epsilon, 0);
}

static void check(const problem *p) {
  trial t;
  prepare(p, &t);
  run(&t);
  verify(p, &t);
}

static problem random_problem(int number) {
  int64_t groups = number % 3 ? 1 : test_between(2, 4);
  int64_t unit = number % 5 ? 1 : 8;
  problem p = {.images = test_between(1, 3),
               .in = groups * unit * test_between(1, 3),
               .out = groups * unit * test_between(1, 3),
               .geometry.groups = groups,
               .dtype = DTYPES[number % COUNT_OF(DTYPES)],
               .layout = number % 7 ? ARRAY_DENSE : ARRAY_MISALIGNED,
               .has_bias = test_between(0, 1),
               .accumulates = test_between(0, 1),
               .keeps_master = test_between(0, 1)};
  for (int i = 0; i < 2; i++) {
    p.taps[i] = test_between(1, 3);
    p.geometry.stride[i] = test_between(1, 3);
    p.geometry.padding[i] = test_between(0, 3);
    p.geometry.dilation[i] = test_between(1, 2);
    int64_t reach = (p.taps[i] - 1) * p.geometry.dilation[i] + 1;
    p.size[i] = max64(reach - 2 * p.geometry.padding[i], 1) + test_between(0, 7);
  }
  return p;
}

static void random_geometries(void **state) {
  test_seed(1);
  for (int number = 0; number < (test_device == GT_CUDA ? 60 : 400); number++) {
    problem p = random_problem(number);
    check(&p);
  }
  test_end();
}

/* cuDNN takes no misaligned array, so these are matrix products on either device. */
static void bands_of_any_size_agree(void **state) {
  const size_t usual = convolution_patch_bytes;
  test_seed(2);
  for (int number = 0; number < 100; number++) {
    problem p = random_problem(number);
    p.images += 2;
    p.layout = ARRAY_MISALIGNED;
    convolution_patch_bytes = (size_t)1 << test_between(4, 14);
    check(&p);
  }
  convolution_patch_bytes = usual;
  test_end();
}

static problem square(int64_t in, int64_t out, int64_t size, int64_t taps, int64_t stride) {
  return (problem){2,
                   in,
                   out,
                   {size, size},
                   {taps, taps},
                   {{stride, stride}, {taps / 2, taps / 2}, {1, 1}, 1},
                   GT_F32,
                   .keeps_master = true};
}

static void empty_sums_are_zero(void **state) {
  for (int empty = 0; empty < 6; empty++) {
    problem p = square(empty % 3 == 0 ? 0 : 3, empty % 3 == 1 ? 0 : 2, 4, 3, 1);
    p.images = empty % 3 == 2 ? 0 : 2;
    p.has_bias = p.accumulates = empty >= 3;
    check(&p);
  }
  test_end();
}

/* These are large enough for their engines to be timed, which must add nothing to a gradient. */
static void large_layers(void **state) {
  const problem layers[] = {square(3, 64, 32, 7, 2), square(64, 256, 14, 1, 1),
                            square(64, 64, 15, 3, 2), square(128, 256, 16, 1, 2)};
  for (int i = 0; i < 2 * COUNT_OF(layers); i++) {
    problem p = layers[i / 2];
    p.dtype = DTYPES[i % 2];
    p.accumulates = i / 2 % 2;
    check(&p);
  }
  test_end();
}

/* TF32 has 10 bits after the point, so it would read this weight as 1. */
static void without_tf32_every_bit_counts(void **state) {
  const double nearly_one = 1 + 0x1p-13;
  problem p = square(64, 64, 8, 3, 1);
  trial t;
  prepare(&p, &t);
  kernel_map(test_device,
             &(map_args){MAP_MUL, GT_F32, &t.weight, {{&t.weight}, {.real = nearly_one}}});
  work_out(&p, &t);
  convolution_tf32 = false;
  run(&t);
  convolution_tf32 = true;
  expect_within("y", &t.y, t.expected_y, 0, 1e-4);
  expect_within("dx", &t.dx, t.expected_dx, 0, 1e-4);
  test_end();
}

static void deterministic_runs_give_the_same_bits(void **state) {
  problem p = square(32, 32, 16, 3, 2);
  trial t;
  prepare(&p, &t);
  t.dy = channels_last(test_uniform_array(p.dtype, t.dy.shape, ARRAY_DENSE, -1, 1));
  settings.deterministic = true;
  run(&t);
  array dx = t.dx;
  array dweight = t.dweight;
  for (int again = 0; again < 3; again++) {
    t.dx = channels_last(test_array(p.dtype, dx.shape, ARRAY_DENSE));
    t.dweight = *test_array(p.dtype, dweight.shape, ARRAY_DENSE);
    run(&t);
    expect_same_bits("dx", &t.dx, &dx);
    expect_same_bits("dweight", &t.dweight, &dweight);
  }
  settings.deterministic = false;
  test_end();
}

static void it_can_be_captured(void **state) {
  if (test_device != GT_CUDA)
    skip();
  for (int i = 0; i < 2; i++) {
    problem p = square(64, 64, 15, 3, 2);
    p.dtype = DTYPES[i];
    trial t;
    prepare(&p, &t);
    run(&t);
    array_fill(&t.y, NAN);
    array_fill(&t.dx, NAN);
    array_fill(&t.dweight, NAN);
    pool *memory = pool_create();
    pool_use(memory);
    assert_true(gpu_capture_begin());
    run(&t);
    gpu_graph *graph = gpu_capture_end(true);
    pool_use(NULL);
    assert_non_null(graph);
    assert_true(gpu_graph_launch(graph));
    verify(&p, &t);
    gpu_graph_destroy(graph);
    pool_destroy(memory);
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_geometries),
      cmocka_unit_test(bands_of_any_size_agree),
      cmocka_unit_test(empty_sums_are_zero),
      cmocka_unit_test(large_layers),
      cmocka_unit_test(without_tf32_every_bit_counts),
      cmocka_unit_test(deterministic_runs_give_the_same_bits),
      cmocka_unit_test(it_can_be_captured),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
