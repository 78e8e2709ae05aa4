#include "tests/norm/problem.h"

#include "kernels/kernels.h"

#include <math.h>

static const double EPSILON = 1e-5;

static array *input(const norm_problem *problem, gt_dtype dtype, gt_shape shape, double mean) {
  const array_layout layout = problem->options & MISALIGNED_INPUTS ? ARRAY_MISALIGNED : ARRAY_DENSE;
  return test_uniform_array(dtype, shape, layout, mean - 1, mean + 1);
}

static array *output(const norm_problem *problem, gt_dtype dtype, gt_shape shape) {
  return test_array(dtype, shape,
                    problem->options & MISALIGNED_OUTPUTS ? ARRAY_MISALIGNED : ARRAY_DENSE);
}

static double *doubles(int64_t count) {
  return test_scratch(count, sizeof(double));
}

static const double *read_or(const array *optional, int64_t count, double absent) {
  if (optional)
    return test_read(optional);
  double *values = doubles(count);
  for (int64_t i = 0; i < count; i++)
    values[i] = absent;
  return values;
}

static void check_forward(const norm_problem *problem, const norm_args *args) {
  const int64_t columns = problem->columns;
  double *sum = test_read(args->x);
  if (args->addend) {
    const double *addend = test_read(args->addend);
    for (int64_t i = 0; i < problem->rows * columns; i++)
      sum[i] = test_round(args->sum->dtype,
                          test_round(dtype_compute(args->sum->dtype), sum[i] + addend[i]));
    expect_equal("sum", args->sum, sum);
  }
  const double *weight = read_or(args->weight, columns, 1);
  const double *bias = read_or(args->bias, columns, 0);
  double *out = doubles(problem->rows * columns);
  double *statistics = doubles(problem->rows * 2);
  double largest_rstd = 0;
  for (int64_t row = 0; row < problem->rows; row++) {
    const double *x = sum + row * columns;
    long double total = 0;
    long double squares = 0;
    for (int64_t i = 0; i < columns && !args->rms; i++)
      total += x[i];
    const double mean = (double)(total / (long double)columns);
    for (int64_t i = 0; i < columns; i++)
      squares += (x[i] - mean) * (x[i] - mean);
    const double rstd = 1 / sqrt((double)(squares / (long double)columns) + EPSILON);
    for (int64_t i = 0; i < columns; i++)
      out[row * columns + i] = (x[i] - mean) * rstd * weight[i] + bias[i];
    statistics[2 * row] = mean;
    statistics[2 * row + 1] = rstd;
    largest_rstd = fmax(largest_rstd, rstd);
  }
  /* The mean is rounded, and rstd magnifies that. */
  const double scale = 1 + (1 + fabs(problem->mean)) * largest_rstd;
  expect_close("out", args->out, out, scale);
  if (columns > 0)
    expect_close("statistics", args->statistics, statistics, scale);
}

static void check_backward(const norm_problem *problem, const norm_backward_args *args) {
  const int64_t columns = problem->columns;
  const double *x = test_read(args->x);
  const double *dy = test_read(args->dy);
  const double *statistics = test_read(args->statistics);
  const double *weight = read_or(args->weight, columns, 1);
  const double *dsum = read_or(args->dsum, problem->rows * columns, 0);
  double *dx = doubles(problem->rows * columns);
  double *dweight = doubles(columns);
  double *dbias = doubles(columns);
  double *normal = doubles(columns);
  double scale = 1;
  for (int64_t row = 0, at = 0; row < problem->rows && columns > 0; row++, at += columns) {
    const double rstd = statistics[2 * row + 1];
    double shift = 0;
    double slope = 0;
    for (int64_t i = 0; i < columns; i++) {
      normal[i] = (x[at + i] - statistics[2 * row]) * rstd;
      shift += args->rms ? 0 : dy[at + i] * weight[i] / (double)columns;
      slope += dy[at + i] * weight[i] * normal[i] / (double)columns;
      dweight[i] += dy[at + i] * normal[i];
      dbias[i] += dy[at + i];
    }
    for (int64_t i = 0; i < columns; i++)
      dx[at + i] = (dy[at + i] * weight[i] - shift - slope * normal[i]) * rstd + dsum[at + i];
    scale = fmax(scale, 1 + rstd);
  }
  expect_close("dx", args->dx, dx, scale);
  if (args->daddend) {
    /* It may be rounded by way of dx's dtype. */
    const double rounding = test_epsilon(args->dx->dtype) + test_epsilon(args->daddend->dtype);
    expect_within("daddend", args->daddend, dx, rounding,
                  8 * test_epsilon(dtype_compute(args->dx->dtype)) * scale);
  }
  /* The reference's own sum is not blocked, which shows in f64. */
  const double terms = (double)problem->rows;
  const double sum_scale = args->x->dtype == GT_F64 ? terms : 2 * sqrt(terms);
  if (args->dweight)
    expect_close("dweight", args->dweight, dweight, sum_scale);
  if (args->dbias)
    expect_close("dbias", args->dbias, dbias, sum_scale);
}

void check_norm(norm_problem problem) {
  const dtype_mix *dtypes = &problem.dtypes;
  test_case("[%ld, %ld], x %s, out %s, addend %s, parameters %s, options %d", (long)problem.rows,
            (long)problem.columns, gt_dtype_name(dtypes->x), gt_dtype_name(dtypes->out),
            gt_dtype_name(dtypes->addend), gt_dtype_name(dtypes->parameter), problem.options);
  const gt_shape shape = GT_SHAPE(problem.rows, problem.columns);
  const gt_shape vector = GT_SHAPE(problem.columns);
  const bool residual = problem.options & RESIDUAL;
  const norm_args forward = {
      .out = output(&problem, dtypes->out, shape),
      .x = input(&problem, dtypes->x, shape, problem.mean),
      .addend = residual ? input(&problem, dtypes->addend, shape, 0) : NULL,
      .sum = residual ? output(&problem, dtypes->x, shape) : NULL,
      .weight = problem.options & NO_WEIGHT ? NULL : input(&problem, dtypes->parameter, vector, 1),
      .bias = problem.options & NO_BIAS ? NULL : input(&problem, dtypes->parameter, vector, 0),
      .statistics = output(&problem, dtype_compute(dtypes->x), GT_SHAPE(problem.rows, 2)),
      .epsilon = EPSILON,
      .rms = problem.options & RMS};
  kernel_norm(test_device, &forward);
  check_forward(&problem, &forward);

  const bool has_daddend = residual && dtypes->addend != dtypes->x;
  const norm_backward_args backward = {
      .dx = output(&problem, dtypes->x, shape),
      .dy = input(&problem, dtypes->out, shape, 0),
      .x = residual ? forward.sum : forward.x,
      .statistics = forward.statistics,
      .weight = forward.weight,
      .dsum = residual ? input(&problem, dtypes->x, shape, 0) : NULL,
      .daddend = has_daddend ? output(&problem, dtypes->addend, shape) : NULL,
      .dweight = forward.weight ? output(&problem, dtypes->parameter, vector) : NULL,
      .dbias = forward.bias ? output(&problem, dtypes->parameter, vector) : NULL,
      .rms = forward.rms};
  kernel_norm_backward(test_device, &backward);
  check_backward(&problem, &backward);
}
