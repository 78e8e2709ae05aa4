/* The batch-norm kernels against their formulas, worked out in f64. */
#include "kernels/batch_norm.h"
#include "tests/support/arrays.h"

#include <math.h>

enum {
  RELU = 1,
  RESIDUAL = 2,
  ADDEND = 4,
  NO_PARAMETERS = 8,
  MISALIGNED = 16,
  GIVEN = 32, /* the statistics */
  SPLIT = 64, /* the rows' moments and sums are worked out first, as for a split batch */
  EVERY_OPTION = 127,
};

static const double EPSILON = 1e-3, KEEP = 0.75, TAKE = 0.25;
static const double STEPS = 32; /* the roundings allowed to what comes from a long sum */

typedef struct problem {
  int64_t rows, channels;
  gt_dtype dtype;
  int options;
  double centre, outlier; /* added to all of x, and to one of its rows */

  batch_norm_args args;
  double *x, *mean, *variance, *weight;
} problem;

static array *input(const problem *p, double centre) {
  return test_uniform_array(p->dtype, GT_SHAPE(p->rows, p->channels),
                            p->options & MISALIGNED ? ARRAY_MISALIGNED : ARRAY_DENSE, centre - 1,
                            centre + 1);
}

static array *output(const problem *p) {
  return test_array(p->dtype, GT_SHAPE(p->rows, p->channels), ARRAY_DENSE);
}

static array *vectors(const problem *p, gt_shape shape) {
  return test_uniform_array(dtype_compute(p->dtype), shape, ARRAY_DENSE, 0.5, 1.5);
}

static double *values_or(const array *a, int64_t count, double absent) {
  double *values = a ? test_read(a) : test_scratch(count, sizeof(double));
  for (int64_t i = 0; !a && i < count; i++)
    values[i] = absent;
  return values;
}

static void measure(problem *p) {
  p->mean = values_or(p->args.mean, p->channels, 0);
  p->variance = values_or(p->args.variance, p->channels, 0);
  for (int64_t c = 0; !p->args.mean && p->rows && c < p->channels; c++) {
    long double sum = 0;
    long double squares = 0;
    for (int64_t i = c; i < p->rows * p->channels; i += p->channels)
      sum += p->x[i];
    for (int64_t i = c; i < p->rows * p->channels; i += p->channels)
      squares += (p->x[i] - sum / p->rows) * (p->x[i] - sum / p->rows);
    p->mean[c] = (double)(sum / p->rows);
    p->variance[c] = (double)(squares / p->rows);
  }
}

/* Of three shards, the first of them empty. */
static const array *shard_moments(const problem *p) {
  const int64_t ends[] = {0, 0, p->rows / 3, p->rows};
  const array *all = vectors(p, GT_SHAPE(3, MOMENTS, p->channels));
  for (int shard = 0; shard < 3; shard++) {
    array x = array_slice(p->args.x, 0, ends[shard], ends[shard + 1] - ends[shard], 1);
    array moments = array_slice(all, 0, shard, 1, 1);
    kernel_batch_moments(test_device, &(batch_moments_args){&moments, &x});
  }
  return all;
}

static void make_problem(problem *p) {
  const gt_shape vector = GT_SHAPE(p->channels);
  batch_norm_args *a = &p->args;
  *a = (batch_norm_args){.x = input(p, p->centre),
                         .out = output(p),
                         .residual = p->options & RESIDUAL ? input(p, 0) : NULL,
                         .weight = p->options & NO_PARAMETERS ? NULL : vectors(p, vector),
                         .bias = p->options & NO_PARAMETERS ? NULL : vectors(p, vector),
                         .statistics = vectors(p, GT_SHAPE(2, p->channels)),
                         .epsilon = EPSILON,
                         .relu = p->options & RELU};
  p->x = test_read(a->x);
  for (int64_t c = 0; p->outlier && c < p->channels; c++)
    p->x[c * p->rows / p->channels * p->channels + c] = p->outlier;
  if (p->outlier)
    test_write(a->x, p->x);
  if (a->relu)
    a->mask = test_array(GT_U8, GT_SHAPE(p->rows, p->channels / mask_bits(p->dtype, p->channels)),
                         ARRAY_DENSE);
  if (p->options & GIVEN) {
    a->mean = vectors(p, vector);
    a->variance = vectors(p, vector);
  } else {
    a->running = (running_update){vectors(p, vector), vectors(p, vector), KEEP, TAKE};
    a->moments = p->options & SPLIT ? shard_moments(p) : NULL;
  }
  p->weight = values_or(a->weight, p->channels, 1);
  measure(p);
}

static void check_forward(const problem *p) {
  const batch_norm_args *a = &p->args;
  double *running_mean = values_or(a->running.mean, p->channels, 0);
  double *running_variance = values_or(a->running.variance, p->channels, 0);
  const double *bias = values_or(a->bias, p->channels, 0);
  double *y = values_or(a->residual, p->rows * p->channels, 0);
  double *statistics = test_scratch(2 * p->channels, sizeof(double));
  double *rstd = statistics + p->channels;
  double unbiasing = (double)p->rows / (double)max64(p->rows - 1, 1);
  double scale = 1;
  for (int64_t c = 0; c < p->channels; c++) {
    statistics[c] = p->mean[c];
    rstd[c] = 1 / sqrt(p->variance[c] + EPSILON);
    running_mean[c] = KEEP * running_mean[c] + TAKE * p->mean[c];
    running_variance[c] = KEEP * running_variance[c] + TAKE * p->variance[c] * unbiasing;
    scale = fmax(scale, rstd[c] * (1 + p->centre / STEPS));
  }
  for (int64_t i = 0; i < p->rows * p->channels; i++) {
    int64_t c = i % p->channels;
    y[i] += (p->x[i] - p->mean[c]) * rstd[c] * p->weight[c] + bias[c];
    y[i] = a->relu ? fmax(y[i], 0) : y[i];
  }
  kernel_batch_norm(test_device, a);
  expect_close_by("out", a->out, y, scale, STEPS);
  expect_close_by("statistics", a->statistics, statistics, 1, STEPS);
  if (!a->running.mean)
    return;
  expect_close_by("running mean", a->running.mean, running_mean, 1, STEPS);
  expect_close_by("running variance", a->running.variance, running_variance, 0, STEPS);
}

static double *masked_gradient(const problem *p, const batch_norm_backward_args *a) {
  double *g = test_read(a->dy);
  const double *addend = values_or(a->addend, p->rows * p->channels, 0);
  const double *y = test_read(p->args.out);
  const uint8_t *mask = a->mask ? test_read_raw(a->mask) : NULL;
  int bits = mask_bits(p->dtype, p->channels);
  for (int64_t i = 0; i < p->rows * p->channels; i++) {
    bool passed = !mask || mask[i / bits] >> i % bits & 1;
    /* A positive value may round to an f16 zero. */
    if (mask && passed != (y[i] > 0) && (!passed || p->dtype != GT_F16))
      expect_that(false, "the mask is wrong at %lld", (long long)i);
    g[i] = passed ? test_round(p->dtype, g[i] + addend[i]) : 0;
  }
  return g;
}

static void run_backward(const problem *p, batch_norm_backward_args a) {
  if (!(p->options & SPLIT)) {
    kernel_batch_norm_backward(test_device, &a);
    return;
  }
  const array *dx = a.dx;
  a.dx = NULL;
  a.sums = vectors(p, GT_SHAPE(2, p->channels));
  kernel_batch_norm_backward(test_device, &a);
  kernel_batch_norm_backward(test_device,
                             &(batch_norm_backward_args){.dy = a.masked ? a.masked : a.dy,
                                                         .mask = a.masked ? NULL : a.mask,
                                                         .x = a.x,
                                                         .statistics = a.statistics,
                                                         .weight = a.weight,
                                                         .totals = a.sums,
                                                         .dx = dx,
                                                         .count = a.count});
}

static void check_backward(const problem *p) {
  int64_t channels = p->channels;
  batch_norm_backward_args a = {.dy = input(p, 0),
                                .x = p->args.x,
                                .statistics = p->args.statistics,
                                .weight = p->args.weight,
                                .mask = p->args.mask,
                                .addend = p->options & ADDEND ? input(p, 0) : NULL,
                                .dx = output(p),
                                .masked = p->options & (ADDEND | RESIDUAL) ? output(p) : NULL,
                                .dweight = p->args.weight ? vectors(p, GT_SHAPE(channels)) : NULL,
                                .dbias = p->args.bias ? vectors(p, GT_SHAPE(channels)) : NULL,
                                .count = p->options & GIVEN ? 0 : p->rows};
  const double *mean = test_read(a.statistics);
  const double *rstd = mean + channels;
  const double *g = masked_gradient(p, &a);
  double *dbias = test_scratch(channels, sizeof(double));
  double *dweight = test_scratch(channels, sizeof(double));
  double *dx = test_scratch(p->rows * channels, sizeof(double));
  double scale = 1;
  for (int64_t i = 0; i < p->rows * channels; i++) {
    int64_t c = i % channels;
    dx[i] = (p->x[i] - mean[c]) * rstd[c];
    dbias[c] += g[i];
    dweight[c] += g[i] * dx[i];
    scale = fmax(scale, rstd[c]);
  }
  for (int64_t i = 0; i < p->rows * channels; i++) {
    int64_t c = i % channels;
    double shared = a.count ? (dbias[c] + dx[i] * dweight[c]) / (double)a.count : 0;
    dx[i] = p->weight[c] * rstd[c] * (g[i] - shared);
  }
  run_backward(p, a);
  expect_close_by("dx", a.dx, dx, scale, STEPS);
  if (a.masked)
    expect_equal("the masked gradient", a.masked, g);
  if (!a.dweight)
    return;
  expect_close_by("dweight", a.dweight, dweight, sqrt((double)p->rows), STEPS);
  expect_close_by("dbias", a.dbias, dbias, sqrt((double)p->rows), STEPS);
}

static void check(problem p) {
  test_case("[%lld, %lld] %s, options %d", (long long)p.rows, (long long)p.channels,
            gt_dtype_name(p.dtype), p.options);
  make_problem(&p);
  check_forward(&p);
  check_backward(&p);
}

static void every_option(void **state) {
  test_seed(1);
  for (int options = 0; options <= EVERY_OPTION; options++)
    check((problem){37, options % 3 ? 24 : 13, (gt_dtype)test_between(GT_F16, GT_F64), options});
  test_end();
}

static void small_shapes(void **state) {
  const int64_t rows[] = {0, 1, 2, 49, 300};
  const int64_t channels[] = {1, 3, 8, 40, 67, 520};
  test_seed(2);
  for (int r = 0; r < COUNT_OF(rows); r++)
    for (int c = 0; c < COUNT_OF(channels); c++)
      for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++)
        check((problem){rows[r], channels[c], dtype, (int)test_between(0, EVERY_OPTION)});
  test_end();
}

/* On a GPU: clusters of several sizes, then two launches. */
static void many_rows(void **state) {
  const problem problems[] = {{801, 64, GT_F32, RELU},
                              {3137, 72, GT_BF16, RELU | RESIDUAL | ADDEND},
                              {1501, 5, GT_F64, RELU | SPLIT},
                              {99, 2056, GT_F32, RESIDUAL},
                              {50001, 24, GT_BF16, RELU | RESIDUAL | ADDEND},
                              {70001, 8, GT_F32, RELU | SPLIT},
                              {20001, 35, GT_F16, RELU | GIVEN},
                              {200003, 1, GT_F32}};
  test_seed(3);
  for (int i = 0; i < COUNT_OF(problems); i++)
    check(problems[i]);
  test_end();
}

static void a_large_mean_or_an_outlier_keeps_the_variance(void **state) {
  test_seed(4);
  for (int64_t rows = 3; rows < 40000; rows *= 100) {
    check((problem){rows, 4, GT_F32, .centre = 10000});
    check((problem){rows, 4, GT_F32, .outlier = 1000});
  }
  test_end();
}

static void a_nan_stays_in_its_channel(void **state) {
  test_case("NaN between two constant channels");
  const double x[] = {2, NAN, 3, 2, 1, 3};
  problem p = {2, 3, GT_F32, RELU | NO_PARAMETERS};
  make_problem(&p);
  test_write(p.args.x, x);
  kernel_batch_norm(test_device, &p.args);
  expect_equal("out", p.args.out, (double[]){0, NAN, 0, 0, NAN, 0});
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_option),
      cmocka_unit_test(small_shapes),
      cmocka_unit_test(many_rows),
      cmocka_unit_test(a_large_mean_or_an_outlier_keeps_the_variance),
      cmocka_unit_test(a_nan_stays_in_its_channel),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
