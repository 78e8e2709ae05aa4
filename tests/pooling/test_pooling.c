/* The pooling kernels against a reference that visits every element of every window. */
#include "kernels/pooling.h"
#include "runtime/order.h"
#include "tests/support/arrays.h"

#include <math.h>

typedef struct problem {
  int64_t images, channels;
  pool_axis rows, columns;
  gt_dtype dtype;
  bool maximum, misaligned, special; /* the last means NaN and -inf among the values */
} problem;

/* Positions first, first + step and so on below `end`, some of which may be padding. */
typedef struct extent {
  int first, end, step;
} extent;

static extent extent_of(const pool_axis *a, int out) {
  if (!a->size)
    return (extent){(int)floor((double)out * a->in / a->out),
                    (int)ceil((double)(out + 1) * a->in / a->out), 1};
  int first = out * a->stride - a->padding;
  return (extent){first, (int)min64(first + a->size * a->dilation, a->in + a->padding),
                  a->dilation};
}

/* Lists the pixels of one window, as offsets into an image, and gives an average's divisor. */
static int list_window(const problem *p, int row, int column, int64_t *pixels, int *count) {
  extent rows = extent_of(&p->rows, row);
  extent columns = extent_of(&p->columns, column);
  int padded = 0;
  *count = 0;
  for (int r = rows.first; r < rows.end; r += rows.step)
    for (int c = columns.first; c < columns.end; c += columns.step, padded++)
      if (r >= 0 && r < p->rows.in && c >= 0 && c < p->columns.in)
        pixels[(*count)++] = ((int64_t)r * p->columns.in + c) * p->channels;
  return p->rows.counts_padding ? padded : *count;
}

static double pool_one(const problem *p, const int64_t *pixels, int count, int divisor,
                       const double *x, double dy, double *dx) {
  double sum = 0;
  int best = 0;
  for (int k = 0; k < count; k++) {
    sum += x[pixels[k]];
    dx[pixels[k]] += p->maximum ? 0 : dy / divisor;
    best = x[pixels[k]] > x[pixels[best]] || isnan(x[pixels[k]]) ? k : best;
  }
  if (!p->maximum)
    return sum / divisor;
  if (count == 0)
    return -INFINITY;
  dx[pixels[best]] += dy;
  return x[pixels[best]];
}

static void reference(const problem *p, const double *x, const double *dy, double *y, double *dx) {
  int64_t area = (int64_t)p->rows.in * p->columns.in;
  int64_t *pixels = test_scratch(area, sizeof *pixels);
  int64_t at = 0;
  for (int64_t window = 0; window < p->images * p->rows.out * p->columns.out; window++) {
    int64_t image = window / p->columns.out / p->rows.out * area * p->channels;
    int count = 0;
    int divisor = list_window(p, (int)(window / p->columns.out % p->rows.out),
                              (int)(window % p->columns.out), pixels, &count);
    for (int64_t c = 0; c < p->channels; c++, at++)
      y[at] = pool_one(p, pixels, count, divisor, x + image + c, dy[at], dx + image + c);
  }
}

/* Sees [N, H, W, C] as a channels-last [N, C, H, W]. */
static const array *as_images(const array *a) {
  const int64_t *dims = a->shape.dims;
  array *view = test_scratch(1, sizeof *view);
  *view = array_in_order(a->data, a->dtype, a->device,
                         &GT_SHAPE(dims[0], dims[3], dims[1], dims[2]), CHANNELS_LAST);
  return view;
}

static void check(problem p) {
  test_case("[%lld, %lld, %d, %d] %s, %s of %d by %d", (long long)p.images, (long long)p.channels,
            p.rows.in, p.columns.in, gt_dtype_name(p.dtype), p.maximum ? "maximum" : "average",
            p.rows.size, p.columns.size);
  gt_shape in = GT_SHAPE(p.images, p.rows.in, p.columns.in, p.channels);
  gt_shape out = GT_SHAPE(p.images, p.rows.out, p.columns.out, p.channels);
  array_layout layout = p.misaligned ? ARRAY_MISALIGNED : ARRAY_DENSE;
  double *values = test_scratch(shape_count(&in), sizeof *values);
  for (int64_t i = 0; i < shape_count(&in); i++) {
    values[i] = (double)test_between(-20, 20) / 16;
    if (p.special && values[i] < 0)
      values[i] = values[i] < -1.2 ? NAN : -INFINITY;
  }
  const array *x = test_array_of(p.dtype, in, layout, values);
  const array *dy = test_uniform_array(p.dtype, out, layout, -1, 1);
  const array *y = test_array(p.dtype, out, ARRAY_DENSE);
  const array *dx = test_array(p.dtype, in, ARRAY_DENSE);
  gt_dtype place = p.rows.size * p.columns.size <= 256 ? GT_U8 : GT_I32;
  const array *places = p.maximum ? as_images(test_array(place, out, ARRAY_DENSE)) : NULL;
  kernel_pool(test_device,
              &(pool_args){as_images(y), as_images(x), places, p.rows, p.columns, p.maximum});
  kernel_pool_backward(
      test_device, &(pool_backward_args){as_images(dx), as_images(dy), places, p.rows, p.columns});
  double *expected_y = test_scratch(shape_count(&out), sizeof(double));
  double *expected_dx = test_scratch(shape_count(&in), sizeof(double));
  reference(&p, values, test_read(dy), expected_y, expected_dx);
  expect_close("out", y, expected_y, p.maximum ? 0 : 1);
  expect_close("din", dx, expected_dx, 4);
}

static pool_axis random_windows(bool dilated, bool counts_padding) {
  pool_axis a = {.size = (int)test_between(1, 5),
                 .stride = (int)test_between(1, 4),
                 .dilation = dilated ? (int)test_between(1, 3) : 1,
                 .counts_padding = counts_padding};
  a.padding = (int)test_between(0, a.size / 2);
  int reach = (a.size - 1) * a.dilation + 1;
  a.in = (int)(max64(reach - 2 * a.padding, 1) + test_between(0, 6));
  a.out = (a.in + 2 * a.padding - reach) / a.stride + 1;
  a.out += test_between(0, 1) && a.out * a.stride < a.in + a.padding; /* one that overhangs */
  return a;
}

static problem random_problem(void) {
  const int64_t channels[] = {1, 3, 8, 12, 24};
  return (problem){.images = test_between(1, 3),
                   .channels = channels[test_between(0, COUNT_OF(channels) - 1)],
                   .dtype = (gt_dtype)test_between(GT_F16, GT_F64),
                   .misaligned = test_between(0, 3) == 0};
}

static void random_maxima_and_averages(void **state) {
  test_seed(1);
  for (int i = 0; i < 160; i++) {
    problem p = random_problem();
    p.maximum = i % 2;
    p.special = i % 8 == 1;
    bool dilated = p.maximum && test_between(0, 1);
    p.rows = random_windows(dilated, i % 4);
    p.columns = random_windows(dilated, i % 4);
    check(p);
  }
  test_end();
}

static void random_adaptive_averages(void **state) {
  test_seed(2);
  for (int i = 0; i < 40; i++) {
    problem p = random_problem();
    p.rows = (pool_axis){(int)test_between(1, 9), (int)test_between(1, 9), .dilation = 1};
    p.columns = (pool_axis){(int)test_between(1, 9), (int)test_between(1, 9), .dilation = 1};
    check(p);
  }
  test_end();
}

static void extreme_shapes(void **state) {
  const pool_axis one = {1, 1, 1, 1, 0, 1};
  const pool_axis halving = {5, 3, 3, 2, 1, 1};
  const pool_axis longest = {140001, 70001, 3, 2, 1, 1};
  const pool_axis widest_in_a_byte = {18, 3, 16, 1, 0, 1};
  const pool_axis wider = {19, 3, 17, 1, 0, 1};
  const problem problems[] = {
      {0, 8, halving, halving, GT_F32, true},
      {2, 1100, halving, halving, GT_F32, true},
      {70001, 1, one, one, GT_BF16, true},
      {1, 1, longest, one, GT_F16, true},
      {1, 1, one, longest, GT_F32},
      {2, 8, widest_in_a_byte, widest_in_a_byte, GT_BF16, true, .special = true},
      {2, 8, wider, wider, GT_BF16, true, .special = true}};
  test_seed(3);
  for (int i = 0; i < COUNT_OF(problems); i++)
    check(problems[i]);
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_maxima_and_averages),
      cmocka_unit_test(random_adaptive_averages),
      cmocka_unit_test(extreme_shapes),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
