/* The grouped products on awkward groups, against loops on the host. The values are small whole
 * numbers, so every sum is exact, and a result must be that sum rounded. */
#include "kernels/grouped.h"
#include "kernels/row_sums.h"
#include "runtime/device.h"
#include "tests/support/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { TABLE_ROWS = 37, MOST_GROUPS = 300 };
enum { NO_PICKS, PICKS_LEFT, PICKS_RIGHT };

typedef struct scene {
  const char *name;
  int64_t inner, columns;
  int64_t skipped_rows, spare_rows; /* not given, at the start; and in no group, at the end */
  int skipped_groups;               /* at each end */
  bool is_for_gpu;                  /* too slow for what it would show of the CPU */
  int groups;
  int64_t sizes[MOST_GROUPS];
} scene;

static scene scenes[] = {
    {"one whole tile", 64, 256, .groups = 1, .sizes = {128}},
    {"awkward groups", 72, 40, .spare_rows = 131, .groups = 12,
     .sizes = {0, 1, 15, 17, 0, 0, 63, 65, 128, 129, 200, 0}},
    {"some of the rows and groups", 8, 264, 9, 3, 1, .groups = 5, .sizes = {20, 70, 0, 33, 11}},
    {"no rows in any group", 16, 8, .spare_rows = 5, .groups = 2},
    {"odd sizes", 13, 67, .spare_rows = 2, .groups = 3, .sizes = {66, 0, 19}},
    {"many slices, and a tall group", 456, 520, .is_for_gpu = true, .groups = 2,
     .sizes = {2200, 71}},
    {"many tiles for each block", 136, 520, .is_for_gpu = true, .groups = MOST_GROUPS},
};

static row_groups groups_of(const scene *s, row_groups *on_host) {
  double ends[MOST_GROUPS];
  int64_t total = 0;
  for (int g = 0; g < s->groups; g++)
    ends[g] = (double)(total += s->groups == MOST_GROUPS ? g * g % 11 : s->sizes[g]);
  const bool is_wide = s->groups % 2;
  const array *given =
      test_array_of(is_wide ? GT_I64 : GT_I32, GT_SHAPE(s->groups), ARRAY_DENSE, ends);
  const row_groups groups = {given->data,
                             is_wide,
                             s->groups,
                             s->skipped_groups,
                             s->groups - 2 * s->skipped_groups,
                             total + s->spare_rows,
                             s->skipped_rows,
                             total + s->spare_rows - s->skipped_rows};
  *on_host = groups;
  on_host->ends = test_read_raw(given);
  return groups;
}

static array *whole_numbers(gt_dtype dtype, gt_shape shape, array_layout layout) {
  double *values = test_scratch(shape_count(&shape), sizeof *values);
  for (int64_t i = 0; i < shape_count(&shape); i++)
    values[i] = (double)test_between(-3, 3);
  return test_array_of(dtype, shape, layout, values);
}

/* A factor, and its rows as the product should see them. Those in no group are NaN, or pick a row
 * that does not exist. */
static picked_rows draw_rows(gt_dtype dtype, const row_groups *groups, int64_t columns, bool picks,
                             array_layout layout, double **seen) {
  const array *values =
      whole_numbers(dtype, GT_SHAPE(picks ? TABLE_ROWS : groups->rows, columns), layout);
  const double *table = test_read(values);
  double *numbers = test_scratch(groups->rows, sizeof *numbers);
  *seen = test_scratch(groups->rows * columns, sizeof **seen);
  for (int64_t r = 0; r < groups->rows; r++) {
    const bool counts = r >= groups_start(groups, 0) && r < groups_start(groups, groups->groups);
    const int64_t row = picks ? test_between(0, TABLE_ROWS - 1) : r;
    numbers[r] = counts ? (double)row : INT32_MAX;
    for (int64_t c = 0; c < columns; c++)
      (*seen)[r * columns + c] = counts ? table[row * columns + c] : NAN;
  }
  if (picks)
    return (picked_rows){values,
                         test_array_of(GT_I32, GT_SHAPE(groups->rows), ARRAY_DENSE, numbers)->data};
  test_write(values, *seen);
  return (picked_rows){values};
}

static void print_counts(const char *what, const int64_t *counts, int count) {
  fprintf(stderr, "    by %s:", what);
  for (int i = 0; i < count; i++)
    fprintf(stderr, " %" PRId64, counts[i]);
  fputc('\n', stderr);
}

/* Says where the wrong elements lie within their tiles, which tells a kernel's faults apart. The
 * rows of the result are cut into groups as `groups` says, or else evenly. */
static void expect_exact(const array *out, const double *wanted, const row_groups *groups) {
  enum { BINS = 8, SHOWN = 4, TILE_ROWS = 128, TILE_COLUMNS = 256 };
  const double *got = test_read(out);
  const int64_t columns = out->shape.dims[out->shape.ndim - 1];
  int64_t counts[4][BINS] = {0};
  int64_t wrong = 0;
  int64_t nans = 0;
  int64_t zeros = 0;
  for (int64_t i = 0, g = 0; i < array_count(out); i++) {
    if (got[i] == test_round(out->dtype, wanted[i]) || (isnan(got[i]) && isnan(wanted[i])))
      continue;
    int64_t row = i / columns;
    while (groups && g < groups->groups && groups_start(groups, g + 1) <= row)
      g++;
    g = groups ? g : row / out->shape.dims[1];
    row = groups ? max64(row - groups_start(groups, g), 0) : row % out->shape.dims[1];
    if (wrong++ < SHOWN)
      fprintf(stderr, "    group %" PRId64 ", row %" PRId64 ", column %" PRId64 ": %g, not %g\n", g,
              row, i % columns, got[i], wanted[i]);
    nans += isnan(got[i]) != 0;
    zeros += got[i] == 0;
    counts[0][min64(g, BINS - 1)]++;
    counts[1][row % TILE_ROWS / (TILE_ROWS / BINS)]++;
    counts[2][row % BINS]++;
    counts[3][i % columns % TILE_COLUMNS / (TILE_COLUMNS / BINS)]++;
  }
  const char *kinds[] = {"group, the last with all later ones", "16 rows of a tile", "row modulo 8",
                         "32 columns of a tile"};
  for (int kind = 0; wrong && kind < COUNT_OF(kinds); kind++)
    print_counts(kinds[kind], counts[kind], BINS);
  expect_that(!wrong, "the above: %" PRId64 " of %" PRId64 " wrong, %" PRId64 " NaN, %" PRId64 " 0",
              wrong, array_count(out), nans, zeros);
}

static void add_scaled(double *to, const double *from, double scale, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    to[i] += scale * from[i];
}

static void check_product(const scene *s, gt_dtype dtype, bool picks, bool is_transposed,
                          array_layout layout) {
  test_case("product, %s: %s, picks %d, transposed %d, layout %d", s->name, gt_dtype_name(dtype),
            picks, is_transposed, layout);
  row_groups on_host;
  const row_groups groups = groups_of(s, &on_host);
  double *in = NULL;
  const picked_rows rows = draw_rows(dtype, &on_host, s->inner, picks, layout, &in);
  array weights = *whole_numbers(dtype,
                                 is_transposed ? GT_SHAPE(groups.groups, s->columns, s->inner)
                                               : GT_SHAPE(groups.groups, s->inner, s->columns),
                                 layout);
  weights = is_transposed ? array_transpose(&weights, 1, 2) : weights;
  const double *matrices = test_read(&weights);
  const array *out = test_array(dtype, GT_SHAPE(groups.rows, s->columns), ARRAY_DENSE);
  double *wanted = test_scratch(array_count(out), sizeof *wanted);
  for (int64_t i = 0; picks && i < array_count(out); i++)
    wanted[i] = isnan(in[i / s->columns * s->inner]) ? NAN : 0; /* those rows are not written */
  for (int64_t g = 0; g < groups.groups; g++)
    for (int64_t r = groups_start(&on_host, g); r < groups_start(&on_host, g + 1); r++)
      for (int64_t k = 0; k < s->inner; k++)
        add_scaled(wanted + r * s->columns, matrices + (g * s->inner + k) * s->columns,
                   in[r * s->inner + k], s->columns);
  kernel_grouped_product(test_device, &(grouped_product_args){out, rows, &weights, groups, !picks});
  expect_exact(out, wanted, &on_host);
}

static void check_gradient(const scene *s, gt_dtype dtype, gt_dtype out_dtype, int picks,
                           bool accumulate, array_layout layout) {
  test_case("gradient, %s: %s to %s, picks %d, accumulate %d, layout %d", s->name,
            gt_dtype_name(dtype), gt_dtype_name(out_dtype), picks, accumulate, layout);
  row_groups on_host;
  const row_groups groups = groups_of(s, &on_host);
  double *a = NULL;
  double *b = NULL;
  const picked_rows left = draw_rows(dtype, &on_host, s->inner, picks == PICKS_LEFT, layout, &a);
  const picked_rows right =
      draw_rows(dtype, &on_host, s->columns, picks == PICKS_RIGHT, layout, &b);
  const gt_shape shape = GT_SHAPE(groups.groups, s->inner, s->columns);
  const array *out = (accumulate ? whole_numbers : test_array)(out_dtype, shape, ARRAY_DENSE);
  double *wanted = accumulate ? test_read(out) : test_scratch(array_count(out), sizeof *wanted);
  for (int64_t g = 0; g < groups.groups; g++)
    for (int64_t k = 0; k < s->inner; k++)
      for (int64_t r = groups_start(&on_host, g); r < groups_start(&on_host, g + 1); r++)
        add_scaled(wanted + (g * s->inner + k) * s->columns, b + r * s->columns,
                   a[r * s->inner + k], s->columns);
  kernel_grouped_gradient(test_device,
                          &(grouped_gradient_args){out, left, right, groups, accumulate});
  expect_exact(out, wanted, NULL);
}

static void products_match_the_loop(void **state) {
  for (const scene *s = scenes; s < scenes + COUNT_OF(scenes); s++) {
    for (int form = 0; form < 4 && (!s->is_for_gpu || test_device == GT_CUDA); form++) {
      if (s->groups < MOST_GROUPS || form % 3 == 0)
        check_product(s, GT_BF16, form / 2, form % 2, ARRAY_DENSE);
      if (s->is_for_gpu)
        continue;
      check_product(s, GT_F16, form / 2, form % 2, (array_layout)(ARRAY_MISALIGNED + form));
      check_product(s, form % 2 ? GT_F32 : GT_F64, form / 2, form % 3, ARRAY_PADDED);
    }
  }
  test_end();
}

static void gradients_match_the_loop(void **state) {
  for (const scene *s = scenes; s < scenes + COUNT_OF(scenes); s++) {
    for (int picks = NO_PICKS; picks <= PICKS_RIGHT; picks++) {
      scene large = *s;
      large.inner = s->groups == MOST_GROUPS ? 8 : s->inner;
      if (s->is_for_gpu && test_device == GT_CUDA)
        check_gradient(&large, GT_BF16, picks ? GT_F32 : GT_BF16, picks, picks == PICKS_RIGHT,
                       ARRAY_DENSE);
      if (s->is_for_gpu)
        continue;
      check_gradient(s, GT_BF16, GT_BF16, picks, false, ARRAY_DENSE);
      check_gradient(s, GT_BF16, GT_F32, picks, false, ARRAY_DENSE);
      check_gradient(s, GT_BF16, GT_F32, picks, true, ARRAY_DENSE);
      check_gradient(s, GT_F16, GT_F16, picks, false, (array_layout)(ARRAY_PADDED + picks));
      check_gradient(s, picks ? GT_F32 : GT_F64, picks ? GT_F32 : GT_F64, picks, picks % 2,
                     ARRAY_TRANSPOSED);
    }
  }
  test_end();
}

static void bad_ends_are_a_fault(void **state) {
  const double ends[][3] = {{5, 3, 8}, {-1, 3, 8}, {2, 3, 9}, {2, 0x1p40, 0x1p41}};
  for (int i = 0; i < 2 * COUNT_OF(ends); i++) {
    const gt_dtype dtype = i % 2 ? GT_BF16 : GT_F32;
    test_case("ends %d, %s", i / 2, gt_dtype_name(dtype));
    const row_groups groups = {test_array_of(GT_I64, GT_SHAPE(3), ARRAY_DENSE, ends[i / 2])->data,
                               true,
                               .all_groups = 3,
                               .groups = 3,
                               .all_rows = 8,
                               .rows = 8};
    const picked_rows in = {whole_numbers(dtype, GT_SHAPE(8, 8), ARRAY_DENSE)};
    const array *weights = whole_numbers(dtype, GT_SHAPE(3, 8, 8), ARRAY_DENSE);
    const array *out = test_array(dtype, GT_SHAPE(8, 8), ARRAY_DENSE);
    const char *message = i / 2 < 2 ? "ends fall" : "past the size of 8";
    kernel_grouped_product(test_device, &(grouped_product_args){out, in, weights, groups, true});
    expect_error(message);
    kernel_grouped_gradient(test_device, &(grouped_gradient_args){weights, in, in, groups});
    expect_error(message);
  }
  test_end();
}

/* A third of the rows go to one destination, and some destinations get none. */
static void row_sums_match_the_loop(void **state) {
  const int64_t sizes[][3] = {
      {0, 3, 8}, {50, 70, 24}, {700, 20, 136}, {9000, 5000, 8}, {3, 2, 2056}};
  for (int i = 0; i < COUNT_OF(sizes); i++) {
    const int64_t count = sizes[i][0];
    const int64_t rows = sizes[i][1];
    const int64_t width = sizes[i][2];
    const gt_dtype dtype = i % 2 ? GT_F16 : GT_BF16;
    test_case("%" PRId64 " rows of %" PRId64 " into %" PRId64, count, width, rows);
    const array *values =
        whole_numbers(dtype, GT_SHAPE(count, width), i == 1 ? ARRAY_MISALIGNED : ARRAY_DENSE);
    const double *terms = test_read(values);
    double *index = test_scratch(count, sizeof *index);
    double *wanted = test_scratch(rows * width, sizeof *wanted);
    for (int64_t r = 0; r < count; r++) {
      const int64_t to = r % 3 ? test_between(0, rows - 1) : 1;
      index[r] = (double)(r % 5 ? to : to - rows);
      add_scaled(wanted + to * width, terms + r * width, 1, width);
    }
    const array *out = test_array(dtype, GT_SHAPE(rows, width), ARRAY_DENSE);
    kernel_row_sums(test_device,
                    &(row_sums_args){out, values,
                                     test_array_of(i % 2 ? GT_I32 : GT_I64, GT_SHAPE(count),
                                                   ARRAY_DENSE, index)});
    expect_equal("the sums", out, wanted);
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(row_sums_match_the_loop), cmocka_unit_test(products_match_the_loop),
      cmocka_unit_test(gradients_match_the_loop), cmocka_unit_test(bad_ends_are_a_fault)};
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
