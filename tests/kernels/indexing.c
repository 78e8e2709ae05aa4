#include "tests/kernels/harness.h"

typedef struct indexing_case {
  gt_shape shape; /* of the values */
  int64_t dim, rows, first, limit;
  bool lookup; /* the index varies only along `dim`, as an embedding's does */
} indexing_case;

static const indexing_case LARGE[] = {
    {{2, {300, 768}}, 0, 200, 0, 200, true},    {{2, {4099, 40}}, 0, 3, 0, 3, true},
    {{2, {700, 131}}, 0, 500, 250, 1000, true}, {{2, {2000, 8}}, 0, 50304, 0, 50304, true},
    {{1, {100003}}, 0, 17, 0, 17, false},       {{2, {301, 400}}, 1, 90, 5, 100, false},
};

static indexing_case case_of_trial(int trial) {
  if (trial < 2 * COUNT_OF(LARGE))
    return LARGE[trial / 2];
  indexing_case c = {.lookup = coin()};
  while (c.shape.ndim == 0)
    c.shape = any_shape(4000);
  c.dim = test_between(0, c.shape.ndim - 1);
  c.limit = test_between(1, 12);
  c.first = coin() ? 0 : test_between(0, c.limit);
  c.rows = coin() ? c.limit - c.first : test_between(0, c.limit - c.first);
  return c;
}

/* It has an index, but no table or values yet. */
static indexing_args begin_case(const indexing_case *c, int trial, gt_dtype dtype) {
  test_case("trial %d: %s %s along %" PRId64 ", rows %" PRId64 " + %" PRId64 " of %" PRId64
            ", lookup %d, deterministic %d",
            trial, gt_dtype_name(dtype), shape_text(&c->shape).text, c->dim, c->first, c->rows,
            c->limit, c->lookup, settings.deterministic);
  gt_shape shape = c->shape;
  for (int64_t d = 0; d < shape.ndim && c->lookup; d++)
    shape.dims[d] = d == c->dim ? shape.dims[d] : 1;
  gt_dtype index_dtype = coin() ? GT_I32 : GT_I64;
  array_layout layout = c->lookup ? any_writable_layout() : any_layout();
  array *index = test_scratch(1, sizeof *index);
  *index = array_expand(test_uniform_array(index_dtype, shape, layout, 0, (double)c->limit - 1),
                        &c->shape);
  return (indexing_args){.index = index, .dim = c->dim, .first = c->first, .limit = c->limit};
}

static gt_shape table_shape(const indexing_case *c) {
  gt_shape shape = c->shape;
  shape.dims[c->dim] = c->rows;
  return shape;
}

/* For each value, the row-major index in the table, or -1. */
static int64_t *targets_of(const indexing_args *args) {
  const gt_shape *shape = &args->values->shape;
  const double *index = test_read(args->index);
  int64_t inner = shape_span(shape, args->dim + 1, shape->ndim);
  int64_t rows = args->table->shape.dims[args->dim];
  int64_t *targets = test_scratch(shape_count(shape), sizeof *targets);
  for (int64_t i = 0, count = shape_count(shape); i < count; i++) {
    int64_t row = (int64_t)index[i] - args->first;
    int64_t outer = i / inner / shape->dims[args->dim];
    targets[i] = row < 0 || row >= rows ? -1 : (outer * rows + row) * inner + i % inner;
  }
  return targets;
}

static double *gathered(const gather_args *args) {
  const int64_t *targets = targets_of(args);
  const double *table = test_read(args->table);
  double *values = doubles(array_count(args->values));
  for (int64_t i = 0, count = array_count(args->values); i < count; i++)
    values[i] = targets[i] < 0 ? 0 : table[targets[i]];
  return values;
}

static double *scattered(const scatter_add_args *args) {
  const int64_t *targets = targets_of(args);
  const double *values = test_read(args->values);
  double *table = test_read(args->table);
  for (int64_t i = 0, count = array_count(args->values); i < count; i++)
    if (targets[i] >= 0)
      table[targets[i]] += values[i];
  return table;
}

static void gather(void **state) {
  test_seed(1);
  for (int trial = 0; trial < 160; trial++) {
    indexing_case c = case_of_trial(trial);
    gt_dtype dtype = any_dtype();
    gather_args args = begin_case(&c, trial, dtype);
    args.table =
        test_uniform_array(dtype, table_shape(&c), trial % 2 ? any_layout() : ARRAY_DENSE, -99, 99);
    args.values = test_array(dtype, c.shape, trial % 2 ? any_dense_layout() : ARRAY_DENSE);
    kernel_gather(test_device, &args);
    expect_equal("values", args.values, gathered(&args));
  }
  test_end();
}

static void scatter_add(void **state) {
  test_seed(2);
  for (int trial = 0; trial < 240; trial++) {
    indexing_case c = case_of_trial(trial / 2);
    gt_dtype dtype = (gt_dtype)test_between(GT_I32, GT_F64);
    gt_dtype wide = dtype_is_half(dtype) ? GT_F32 : dtype;
    bool dense = trial / 2 % 2 == 0;
    settings.deterministic = trial % 2;
    scatter_add_args args = begin_case(&c, trial, dtype);
    args.table =
        test_uniform_array(wide, table_shape(&c), dense ? ARRAY_DENSE : any_dense_layout(), -9, 9);
    args.values = test_uniform_array(dtype, c.shape, dense ? ARRAY_DENSE : any_layout(), -1, 1);
    const double *before = test_read(args.table);
    const double *expected = scattered(&args);
    kernel_scatter_add(test_device, &args);
    expect_close("table", args.table, expected, 9 + (double)c.shape.dims[c.dim] / (double)c.limit);
    if (settings.deterministic) {
      const array *first = args.table;
      args.table = test_array_of(wide, first->shape, ARRAY_DENSE, before);
      vary_threads();
      kernel_scatter_add(test_device, &args);
      expect_same_bits("a second run", args.table, first);
    }
  }
  settings.deterministic = false;
  test_end();
}

/* Even a shard with no rows reports it, and the good indices still take effect. */
static void a_bad_index_is_a_fault(void **state) {
  static const double BAD[] = {-1, 6, 0x1p32 + 1};
  static const char *const MESSAGES[] = {"index -1 is", "index 6 is", "index 4294967297 is"};
  test_seed(3);
  for (int trial = 0; trial < 8 * COUNT_OF(BAD); trial++) {
    indexing_case c = {GT_SHAPE(3, 8), 0, trial / 4 % 2 ? 0 : 6, 0, 6};
    settings.deterministic = trial % 2;
    indexing_args args = begin_case(&c, trial, GT_F32);
    double index[3 * 8] = {0};
    index[15] = BAD[trial / 8];
    args.index =
        test_array_of(GT_I64, c.shape, trial / 2 % 2 ? ARRAY_REPEAT_LAST : ARRAY_DENSE, index);
    args.table = test_uniform_array(GT_F32, table_shape(&c), ARRAY_DENSE, -1, 1);
    args.values = test_uniform_array(GT_F32, c.shape, ARRAY_DENSE, -1, 1);
    const double *expected = scattered(&args);
    kernel_scatter_add(test_device, &args);
    expect_error(MESSAGES[trial / 8]);
    expect_close("table", args.table, expected, 4);
    kernel_gather(test_device, &args);
    expect_error(MESSAGES[trial / 8]);
    expect_equal("values", args.values, gathered(&args));
  }
  settings.deterministic = false;
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(gather),
      cmocka_unit_test(scatter_add),
      cmocka_unit_test(a_bad_index_is_a_fault),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
