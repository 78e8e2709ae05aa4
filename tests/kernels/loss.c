/* Cross entropy is run as its callers run it, on each shard of the classes and then merged, and is
 * compared with the definition on whole rows. */
#include "tests/kernels/harness.h"

enum { MOST_SHARDS = 3, EPSILONS = 32 };

typedef struct problem {
  gt_dtype dtype;
  int64_t rows, classes, ignored_label;
  double smoothing;
  array_layout layout;
  double *logits, *labels, *weights, *g; /* the weights are optional */
  const char *fault;                     /* what each kernel that reads the labels must report */
} problem;

static double *random_values(gt_dtype dtype, int64_t count, double low, double high) {
  double *values = doubles(count);
  for (int64_t i = 0; i < count; i++)
    values[i] = test_round(dtype, test_uniform(low, high));
  return values;
}

/* Row 1 is ignored, and holds NaN. */
static problem make_problem(gt_dtype dtype, int64_t rows, int64_t classes, int options) {
  problem p = {.dtype = dtype, .rows = rows, .classes = classes, .layout = any_dense_layout()};
  p.ignored_label = classes > 2 && coin() ? 2 : -100;
  p.smoothing = options & 1 ? 0.2 : 0;
  test_case("%s [%" PRId64 ", %" PRId64 "], smoothing %g, weights %d, layout %d",
            gt_dtype_name(dtype), rows, classes, p.smoothing, options / 2, p.layout);
  p.logits = random_values(dtype, rows * classes, -4, 4);
  p.weights = options & 2 ? random_values(GT_F32, classes, 0.5, 2) : NULL;
  p.g = random_values(GT_F32, rows, -2, 2);
  p.labels = doubles(rows);
  for (int64_t row = 0; row < rows; row++)
    p.labels[row] = (double)(row == 0 ? classes - 1 : test_between(0, classes - 1));
  if (rows > 1) {
    p.labels[1] = (double)p.ignored_label;
    p.logits[classes] = NAN;
  }
  return p;
}

typedef struct answer {
  double *loss, *weight;
  double *gradient; /* for g = 1 */
  double scale;     /* the largest term that cancels in the gradient */
} answer;

static void solve_row(const problem *p, int64_t row, answer *a) {
  const double *x = p->logits + row * p->classes;
  double *gradient = a->gradient + row * p->classes;
  int64_t y = (int64_t)p->labels[row];
  if (y == p->ignored_label || y < 0 || y >= p->classes)
    return;
  long double total = 0;
  long double loss = 0;
  long double mass = 0;
  for (int64_t c = 0; c < p->classes; c++)
    total += exp(x[c]);
  for (int64_t c = 0; c < p->classes; c++) {
    double target = (c == y ? 1 - p->smoothing : 0) + p->smoothing / (double)p->classes;
    target *= p->weights ? p->weights[c] : 1;
    loss += target > 0 ? target * (log((double)total) - x[c]) : 0;
    mass += target;
    gradient[c] = -target;
  }
  for (int64_t c = 0; c < p->classes; c++) {
    double term = (double)(mass * exp(x[c]) / total);
    gradient[c] += term;
    a->scale = fmax(a->scale, term);
  }
  a->loss[row] = (double)loss;
  a->weight[row] = p->weights ? p->weights[y] : 1;
}

static answer solve(const problem *p) {
  answer a = {doubles(p->rows), doubles(p->rows), doubles(p->rows * p->classes)};
  for (int64_t row = 0; row < p->rows; row++)
    solve_row(p, row, &a);
  return a;
}

/* Columns [first, first + count) of [rows, classes], each row times its factor if there are any. */
static double *columns_of(const problem *p, const double *values, int64_t first, int64_t count,
                          const double *factors) {
  double *part = doubles(p->rows * count);
  for (int64_t i = 0; i < p->rows * count; i++)
    part[i] =
        values[i / count * p->classes + first + i % count] * (factors ? factors[i / count] : 1);
  return part;
}

static class_shard make_shard(const problem *p, int64_t first, int64_t count) {
  gt_dtype statistics = dtype_compute(p->dtype);
  return (class_shard){
      .logits = test_array_of(p->dtype, GT_SHAPE(p->rows, count), p->layout,
                              columns_of(p, p->logits, first, count, NULL)),
      .labels = test_array_of(coin() ? GT_I32 : GT_I64, GT_SHAPE(p->rows), ARRAY_DENSE, p->labels),
      .weights = p->weights
                     ? test_array_of(statistics, GT_SHAPE(count), p->layout, p->weights + first)
                     : NULL,
      .first_class = first,
      .classes = p->classes,
      .ignored_label = p->ignored_label,
      .smoothing = p->smoothing};
}

/* Writes the shard's part of `summaries`. */
static void summarise(const problem *p, class_shard shard, const array *gradient,
                      const array *summaries, int which) {
  array *summary = test_array(summaries->dtype, GT_SHAPE(p->rows, SUMMARY_FIELDS), p->layout);
  kernel_cross_entropy(test_device, &(cross_entropy_args){shard, summary, gradient});
  if (p->fault)
    expect_error(p->fault);
  array part = array_slice(summaries, 1, which, 1, 1);
  test_write_raw(&part, test_read_raw(summary));
}

static array *merge_and_check(const problem *p, const answer *a, const array *summaries) {
  array *loss = test_array(summaries->dtype, GT_SHAPE(p->rows), ARRAY_DENSE);
  array *weight = test_array(summaries->dtype, GT_SHAPE(p->rows), ARRAY_DENSE);
  array *merged = test_array(summaries->dtype, GT_SHAPE(p->rows, 2), p->layout);
  kernel_cross_entropy_merge(test_device,
                             &(cross_entropy_merge_args){summaries, loss, weight, merged});
  expect_close_by("loss", loss, a->loss, 8, EPSILONS);
  expect_equal("weight", weight, a->weight);
  return merged;
}

static array *make_summaries(const problem *p, int shards) {
  return test_array(dtype_compute(p->dtype), GT_SHAPE(p->rows, shards, SUMMARY_FIELDS), p->layout);
}

/* `cuts` has the first class of each shard, and then the number of classes. */
static void check_sharded(const problem *p, const int64_t *cuts, int count) {
  answer a = solve(p);
  class_shard shards[MOST_SHARDS];
  array *summaries = make_summaries(p, count);
  for (int i = 0; i < count; i++) {
    shards[i] = make_shard(p, cuts[i], cuts[i + 1] - cuts[i]);
    summarise(p, shards[i], NULL, summaries, i);
  }
  array *merged = merge_and_check(p, &a, summaries);
  for (int i = 0; i < count; i++) {
    array *g = test_array_of(summaries->dtype, GT_SHAPE(p->rows), any_layout(), p->g);
    array *gradient = test_array(p->dtype, shards[i].logits->shape, any_dense_layout());
    kernel_cross_entropy_backward(test_device,
                                  &(cross_entropy_backward_args){shards[i], merged, g, gradient});
    if (p->fault)
      expect_error(p->fault);
    expect_close_by("gradient", gradient,
                    columns_of(p, a.gradient, cuts[i], cuts[i + 1] - cuts[i], test_read(g)),
                    2 * a.scale, EPSILONS);
  }
}

static void check_fused(const problem *p) {
  answer a = solve(p);
  class_shard shard = make_shard(p, 0, p->classes);
  array *gradient = test_array(p->dtype, shard.logits->shape, any_dense_layout());
  array *summaries = make_summaries(p, 1);
  summarise(p, shard, gradient, summaries, 0);
  merge_and_check(p, &a, summaries);
  expect_close_by("fused gradient", gradient, a.gradient, a.scale, EPSILONS);
  vary_threads();
  summarise(p, shard, shard.logits, summaries, 0);
  merge_and_check(p, &a, summaries);
  expect_close_by("gradient in place", shard.logits, a.gradient, a.scale, EPSILONS);
}

static const int64_t SIZES[][2] = {{0, 5},     {3, 1},     {70, 7},     {9, 32},   {9, 33},
                                   {130, 256}, {5, 1000},  {4, 1025},   {4, 4096}, {3, 8200},
                                   {4, 50304}, {3, 50257}, {2, 131080}, {66000, 2}};

static void whole_rows(void **state) {
  test_seed(1);
  for (int s = 0; s < COUNT_OF(SIZES); s++) {
    for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
      problem p = make_problem(dtype, SIZES[s][0], SIZES[s][1], (s + (int)dtype) % 4);
      check_fused(&p);
      check_sharded(&p, (int64_t[]){0, p.classes}, 1);
    }
  }
  test_end();
}

/* Every fourth case has a shard with no classes. */
static void split_classes(void **state) {
  test_seed(2);
  for (int i = 0; i < 2 * COUNT_OF(SIZES); i++) {
    problem p =
        make_problem(any_float(), SIZES[i / 2][0], SIZES[i / 2][1], (int)test_between(0, 3));
    int64_t second = test_between(0, p.classes);
    int64_t third = i % 4 ? test_between(second, p.classes) : second;
    check_sharded(&p, (int64_t[]){0, second, third, p.classes}, MOST_SHARDS);
  }
  test_end();
}

/* The first shard has nothing else. */
static void logits_of_minus_infinity(void **state) {
  test_seed(3);
  for (int i = 0; i < 8; i++) {
    problem p = make_problem(i % 2 ? GT_BF16 : GT_F32, 4, i / 2 % 2 ? 50304 : 12, i / 4 * 2);
    for (int64_t row = 0; row < p.rows; row++) {
      for (int64_t c = 0; c < p.classes - 3; c++)
        p.logits[row * p.classes + c] = -INFINITY;
      p.labels[row] = (double)(p.classes - 1 - row % 3);
    }
    check_fused(&p);
    check_sharded(&p, (int64_t[]){0, p.classes / 2, p.classes}, 2);
  }
  test_end();
}

static void a_bad_label_is_a_fault(void **state) {
  test_seed(4);
  for (int i = 0; i < 4; i++) {
    problem p = make_problem(GT_BF16, 4, i / 2 ? 9000 : 12, 0);
    p.labels[2] = i % 2 ? -1 : (double)p.classes;
    p.fault = i % 2 ? "label -1 is out of range" : "is out of range for";
    check_fused(&p);
    check_sharded(&p, (int64_t[]){0, 5, p.classes}, 2);
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(whole_rows),
      cmocka_unit_test(split_classes),
      cmocka_unit_test(logits_of_minus_infinity),
      cmocka_unit_test(a_bad_label_is_a_fault),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
