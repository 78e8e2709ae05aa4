#include "tests/kernels/harness.h"

/* More arrays than one launch is likely to hold. */
enum { MANY = 150 };

static gt_shape shape_of_item(int i) {
  static const int64_t SIZES[] = {300001, 0, 1, 7, 65536, 8, 513, 4096, 16385};
  return i < COUNT_OF(SIZES) ? GT_SHAPE(SIZES[i]) : any_shape(300);
}

static array *scalar(double value) {
  return test_array_of(GT_F64, GT_SCALAR, ARRAY_DENSE, &value);
}

static void check_squared_norm(const array *arrays, int count) {
  long double sum = 0;
  gt_dtype narrowest = GT_F64;
  for (int i = 0; i < count; i++) {
    const double *x = test_read(&arrays[i]);
    for (int64_t k = 0; k < array_count(&arrays[i]); k++)
      sum += x[k] * x[k];
    narrowest = arrays[i].dtype == GT_F64 ? narrowest : GT_F32;
  }
  array *out = scalar(-1);
  array *again = scalar(-2);
  kernel_squared_norm(test_device, &(squared_norm_args){out->data, arrays, count});
  vary_threads();
  kernel_squared_norm(test_device, &(squared_norm_args){again->data, arrays, count});
  if (isfinite(sum))
    expect_within("sum", out, &(double){(double)sum}, 8 * test_epsilon(narrowest), 0);
  else
    expect_that(!isfinite(*test_read(out)), "the sum is finite");
  expect_same_bits("a second run", again, out);
}

static void squared_norm(void **state) {
  static const int COUNTS[] = {0, 1, 9, MANY};
  test_seed(1);
  for (gt_dtype dtype = GT_I64; dtype <= GT_F64; dtype++) {
    for (int c = 0; c < COUNT_OF(COUNTS); c++) {
      bool mixed = !dtype_is_float(dtype);
      test_case("%d arrays of %s", COUNTS[c], mixed ? "all dtypes" : gt_dtype_name(dtype));
      array arrays[MANY];
      for (int i = 0; i < COUNTS[c]; i++) {
        gt_shape shape = shape_of_item(i);
        gt_dtype chosen = mixed ? any_float() : dtype;
        arrays[i] = *test_uniform_array(chosen, shape, any_dense_layout(), -500, 500);
      }
      check_squared_norm(arrays, COUNTS[c]);
      if (COUNTS[c] == 9) {
        sprinkle(&arrays[8], dtype % 2 ? NAN : -INFINITY, 1);
        check_squared_norm(arrays, COUNTS[c]);
      }
    }
  }
  test_end();
}

typedef struct item_arrays {
  array *gradient, *mean, *square, *max_square, *low;
  update_settings settings;
  double *parameters, *means, *squares, *max_squares; /* what is expected */
} item_arrays;

/* The items of one launch differ in all that `rule` leaves open. */
static update_settings any_settings(update_settings rule) {
  rule.step = coin() ? 1 : (double)test_between(2, 3000);
  rule.weight_decay = coin() ? 0.1 : 0;
  rule.lr_factor = coin() ? 0.5 : 1;
  rule.dampening = coin() ? 0.25 : 0;
  rule.beta1 *= coin() ? 0.5 : 1;
  rule.decoupled = coin();
  rule.maximize = coin();
  rule.amsgrad = rule.beta2 > 0 && coin();
  rule.bias_correction = rule.beta2 > 0 && coin();
  return rule;
}

static update_item make_item(gt_dtype dtype, gt_shape shape, update_settings rule, item_arrays *a) {
  bool aligned = test_between(0, 3);
  gt_dtype compute = dtype_compute(dtype);
  array *parameter =
      test_uniform_array(dtype, shape, aligned ? ARRAY_DENSE : any_dense_layout(), -1, 1);
  a->gradient = test_uniform_array(dtype, shape, aligned ? ARRAY_DENSE : any_dense_layout(), -1, 1);
  a->mean = test_uniform_array(compute, shape, aligned ? ARRAY_DENSE : any_dense_layout(), -1, 1);
  a->square = test_uniform_array(compute, shape, ARRAY_DENSE, 0.1, 1);
  a->max_square = test_uniform_array(compute, shape, ARRAY_DENSE, 0.1, 1);
  gt_dtype low_dtype = coin() ? GT_F16 : GT_BF16;
  bool has_low = !dtype_is_half(dtype) && coin();
  a->low = has_low ? test_array(low_dtype, shape, aligned ? ARRAY_DENSE : ARRAY_MISALIGNED) : NULL;
  a->settings = any_settings(rule);
  a->parameters = test_read(parameter);
  a->means = test_read(a->mean);
  a->squares = test_read(a->square);
  a->max_squares = test_read(a->max_square);
  update_item item = {*parameter, a->gradient->data, a->mean->data, a->square->data,
                      a->max_square->data};
  item.low = has_low ? a->low->data : NULL;
  item.low_dtype = low_dtype;
  const gt_shape row = GT_SHAPE(sizeof(update_settings) / sizeof(double));
  item.settings = test_array_of(GT_F64, row, ARRAY_DENSE, &a->settings.step)->data;
  return item;
}

static double adamw_direction(const item_arrays *a, int64_t i, double g) {
  const update_settings *s = &a->settings;
  double mean_correction = 1 - s->bias_correction * pow(s->beta1, s->step);
  double square_correction = 1 - s->bias_correction * pow(s->beta2, s->step);
  a->means[i] = s->beta1 * a->means[i] + (1 - s->beta1) * g;
  double square = a->squares[i] = s->beta2 * a->squares[i] + (1 - s->beta2) * g * g;
  if (s->amsgrad != 0)
    square = a->max_squares[i] = fmax(a->max_squares[i], square);
  return a->means[i] / mean_correction / (sqrt(square / square_correction) + s->epsilon);
}

static double sgd_direction(const item_arrays *a, int64_t i, double g) {
  const update_settings *s = &a->settings;
  if (s->momentum == 0)
    return g;
  a->means[i] = s->momentum * a->means[i] + (s->step == 1 ? g : (1 - s->dampening) * g);
  return s->nesterov != 0 ? g + s->momentum * a->means[i] : a->means[i];
}

static void reference_step(update_kind kind, const item_arrays *a, double lr, double scale) {
  const update_settings *s = &a->settings;
  const double *gradient = test_read(a->gradient);
  for (int64_t i = 0; i < array_count(a->gradient); i++) {
    const double decay = s->weight_decay * a->parameters[i];
    const double g = gradient[i] * scale * (1 - 2 * s->maximize) + (1 - s->decoupled) * decay;
    const double direction = (kind == UPDATE_SGD ? sgd_direction : adamw_direction)(a, i, g);
    a->parameters[i] -= lr * s->lr_factor * (s->decoupled * decay + direction);
  }
}

/* The first is AdamW's, and the others are SGD's. */
static const update_settings RULES[] = {{.beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-3},
                                        {.momentum = 0},
                                        {.momentum = 0.8},
                                        {.nesterov = 1, .momentum = 0.8}};

/* A scale of 1 is given as none. A `dtype` that is no float stands for a mixture. */
static void check_update(int rule, gt_dtype dtype, int count, double scale) {
  const double lr = 0.05;
  const update_kind kind = rule ? UPDATE_SGD : UPDATE_ADAMW;
  test_case("rule %d, %d items of %s, scale %g", rule, count, gt_dtype_name(dtype), scale);
  update_item items[MANY];
  item_arrays arrays[MANY];
  for (int i = 0; i < count; i++) {
    gt_shape shape = shape_of_item(i);
    items[i] =
        make_item(dtype_is_float(dtype) ? dtype : any_float(), shape, RULES[rule], &arrays[i]);
    if (kind == UPDATE_SGD) {
      items[i].square = items[i].max_square = NULL;
      items[i].mean = RULES[rule].momentum != 0 || coin() ? items[i].mean : NULL;
    }
  }
  update_args args = {items, count, scalar(lr)->data, scale == 1 ? NULL : scalar(scale)->data,
                      kind};
  kernel_update(test_device, &args);
  for (int i = 0; i < count; i++) {
    const item_arrays *a = &arrays[i];
    if (scale >= 0)
      reference_step(kind, a, lr, scale);
    bool right = expect_close("parameter", &items[i].parameter, a->parameters, scale >= 0);
    right &= expect_close("mean", a->mean, a->means, scale >= 0);
    right &= expect_close("square", a->square, a->squares, 0);
    right &= expect_close("max_square", a->max_square, a->max_squares, 0);
    if (a->low && scale >= 0)
      right &= expect_equal("low", a->low, test_read(&items[i].parameter));
    else if (a->low)
      right &=
          expect_same_bits("low", a->low, test_array(a->low->dtype, a->low->shape, ARRAY_DENSE));
    if (!expect_that(right, "in item %d", i))
      break;
  }
}

static void adamw(void **state) {
  test_seed(2);
  for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
    check_update(0, dtype, 9, 1);
    check_update(0, dtype, 9, 0.37);
  }
  check_update(0, GT_F32, 0, 1);
  check_update(0, GT_F32, 3, 0);
  check_update(0, GT_F32, MANY, 0.37);
  check_update(0, GT_DTYPE_DEFAULT, MANY, 1);
  test_end();
}

static void sgd(void **state) {
  test_seed(4);
  for (int rule = 1; rule < COUNT_OF(RULES); rule++) {
    for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++)
      check_update(rule, dtype, 9, coin() ? 1 : 0.37);
    check_update(rule, GT_DTYPE_DEFAULT, MANY, 0.37);
  }
  test_end();
}

static void a_negative_scale_skips_the_step(void **state) {
  test_seed(3);
  for (int rule = 0; rule < COUNT_OF(RULES); rule++)
    check_update(rule, GT_DTYPE_DEFAULT, 20, -1);
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(squared_norm),
      cmocka_unit_test(adamw),
      cmocka_unit_test(sgd),
      cmocka_unit_test(a_negative_scale_skips_the_step),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
