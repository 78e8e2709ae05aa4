#include "tests/kernels/harness.h"

static const random_key KEY = {.seed = 0x0123456789ABCDEFU, .draw = 0x500000007U};

/* The known answers published with the Random123 library. */
static void philox_gives_the_known_answers(void **state) {
  static const struct {
    random_key key;
    uint64_t counter;
    random_bits bits;
  } CASES[] = {
      {{0, 0}, 0, {{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}}},
      {{UINT64_MAX, UINT64_MAX}, UINT64_MAX, {{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD}}},
      {{0x299F31D0A4093822, 0x0370734413198A2E},
       0x85A308D3243F6A88,
       {{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}}},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    random_bits bits = philox(CASES[i].key, CASES[i].counter);
    assert_memory_equal(&bits, &CASES[i].bits, sizeof bits);
  }
}

static uint64_t whole_index(const shard_position *position, const gt_shape *shape, int64_t i) {
  int64_t index = 0;
  for (int64_t d = shape->ndim - 1; d >= 0; d--) {
    index += (position->offset[d] + i % shape->dims[d]) *
             shape_span(&position->whole, d + 1, shape->ndim);
    i /= shape->dims[d];
  }
  return (uint64_t)index;
}

static uint64_t bits_at(uint64_t index) {
  return (uint64_t)philox(KEY, index / 4).word[index % 4] << 32 |
         philox(KEY, index / 4 + ((uint64_t)1 << 63)).word[index % 4];
}

static double fraction_at(uint64_t index, gt_dtype dtype) {
  int bits = dtype == GT_F64 ? 53 : 24;
  return ldexp((double)(bits_at(index) >> (64 - bits)), -bits);
}

static double reference_at(const random_args *args, uint64_t index) {
  gt_dtype dtype = args->out->dtype;
  if (args->distribution == RANDOM_INTEGER)
    return (double)args->low +
           (double)((__uint128_t)bits_at(index) * (uint64_t)(args->high - args->low) >> 64);
  if (args->distribution == RANDOM_NORMAL) {
    double angle = 2 * M_PI * fraction_at(index | 1, dtype);
    return sqrt(-2 * log(1 - fraction_at(index / 2 * 2, dtype))) *
           (index % 2 ? sin(angle) : cos(angle));
  }
  double value = fraction_at(index, dtype);
  return value == 0 ? 0 : value - fmod(value, ldexp(test_epsilon(dtype), ilogb(value)));
}

/* Half the time the tensor is far larger than the shard, so that indices pass 2^32. */
static shard_position any_position(const gt_shape *shape) {
  shard_position position = {.whole = *shape};
  for (int64_t d = 0; d < shape->ndim; d++) {
    if (coin()) {
      position.offset[d] = test_between(0, 9) + (d == 0 && coin() ? (int64_t)5 << 32 : 0);
      position.whole.dims[d] += position.offset[d] + test_between(0, 5);
    }
  }
  return position;
}

static gt_shape shape_of_trial(int trial) {
  return trial % 50 == 0 ? GT_SHAPE(301, 400) : any_shape(5000);
}

static void values_depend_only_on_the_index(void **state) {
  test_seed(1);
  for (int trial = 0; trial < 200; trial++) {
    random_distribution distribution = (random_distribution)(trial % 3);
    gt_dtype dtype = distribution == RANDOM_INTEGER ? any_dtype() : any_float();
    gt_shape shape = shape_of_trial(trial);
    test_case("trial %d: distribution %d, %s %s", trial, distribution, gt_dtype_name(dtype),
              shape_text(&shape).text);
    random_args args = {.out = test_array(dtype, shape, any_dense_layout()),
                        .distribution = distribution,
                        .low = dtype > GT_U8 ? -50 : 0,
                        .high = dtype == GT_I64    ? (int64_t)1 << 50
                                : dtype == GT_BOOL ? 2
                                : dtype == GT_I8   ? 101
                                                   : 201,
                        .key = KEY,
                        .position = any_position(&shape)};
    double *expected = doubles(shape_count(&shape));
    for (int64_t i = 0; i < shape_count(&shape); i++)
      expected[i] = reference_at(&args, whole_index(&args.position, &shape, i));
    kernel_random(test_device, &args);
    if (distribution == RANDOM_NORMAL) {
      expect_close("out", args.out, expected, 4);
      continue;
    }
    expect_equal("out", args.out, expected);
    const array *out = args.out;
    array host = array_dense(test_scratch(1, array_bytes(out)), dtype, GT_CPU, &shape);
    args.out = &host;
    kernel_random(GT_CPU, &args);
    expect_same_bits("against the CPU", out, &host);
  }
  test_end();
}

/* Each mean is within five standard errors. */
static void expect_moments(const array *a, double mean, double variance, double kurtosis) {
  const double *x = test_read(a);
  double count = (double)array_count(a);
  double sum = 0;
  double squares = 0;
  double products = 0;
  for (int64_t i = 0; i < array_count(a); i++) {
    double z = (x[i] - mean) / sqrt(variance);
    sum += z;
    squares += z * z - 1;
    products += z * (x[i ? i - 1 : 1] - mean) / sqrt(variance);
  }
  expect_that(fabs(sum) < 5 * sqrt(count), "the mean is off by %g", sum / count);
  expect_that(fabs(squares) < 5 * sqrt(count * (kurtosis - 1)), "the variance is off by %g",
              squares / count);
  expect_that(fabs(products) < 5 * sqrt(count), "neighbours correlate by %g", products / count);
}

static array *draw(gt_dtype dtype, random_distribution distribution, random_key key) {
  array *out = test_array(dtype, GT_SHAPE(100000), ARRAY_DENSE);
  kernel_random(test_device, &(random_args){out, distribution, -3, 7, key, {out->shape}});
  return out;
}

static void distributions_have_their_moments(void **state) {
  for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
    test_case("%s", gt_dtype_name(dtype));
    array *uniform = draw(dtype, RANDOM_UNIFORM, KEY);
    expect_moments(uniform, 0.5, 1.0 / 12, 1.8);
    expect_that(largest_finite_size(test_read(uniform), array_count(uniform)) < 1, "1 was drawn");
    expect_moments(draw(dtype, RANDOM_NORMAL, KEY), 0, 1, 3);
    expect_moments(draw(dtype, RANDOM_INTEGER, KEY), 1.5, 99.0 / 12, 1.78);
  }
  test_end();
}

static random_key replayed_key(void) {
  array *replay = test_array(GT_I64, GT_SHAPE(2), ARRAY_DENSE);
  test_write_raw(replay, (uint64_t[]){KEY.seed, KEY.draw - 3});
  return (random_key){.seed = 1, .draw = 3, .replay = replay->data};
}

static void a_replayed_key_is_read_from_the_device(void **state) {
  test_case("replay");
  expect_same_bits("out", draw(GT_F32, RANDOM_UNIFORM, replayed_key()),
                   draw(GT_F32, RANDOM_UNIFORM, KEY));
  test_end();
}

static void check_dropout(const dropout_args *args) {
  const gt_shape *shape = &args->in->shape;
  sprinkle(args->in, NAN, 3);
  double *expected = test_read(args->in);
  for (int64_t i = 0; i < shape_count(shape); i++) {
    bool kept = fraction_at(whole_index(&args->position, shape, i), GT_F64) >= args->probability;
    expected[i] = kept ? expected[i] / (1 - args->probability) : 0;
  }
  kernel_dropout(test_device, args);
  expect_close("out", args->out, expected, 0);
}

static void dropout(void **state) {
  static const double PROBABILITIES[] = {0, 0.1, 0.1, 0.5, 0.9, 1};
  test_seed(2);
  for (int trial = 0; trial < 150; trial++) {
    gt_dtype dtype = any_float();
    gt_shape shape = shape_of_trial(trial);
    double probability = PICK(PROBABILITIES);
    test_case("trial %d: dropout %g of %s %s", trial, probability, gt_dtype_name(dtype),
              shape_text(&shape).text);
    dropout_args args = {.probability = probability, .position = any_position(&shape)};
    args.key = coin() ? KEY : replayed_key();
    args.out = test_array(dtype, shape, any_dense_layout());
    args.in = test_uniform_array(dtype, shape, any_dense_layout(), 1, 2);
    check_dropout(&args);
  }
  test_end();
}

/* Shards that a GPU takes in whole vectors, and ones that just miss that. */
static void dropout_of_aligned_shards(void **state) {
  static const struct {
    int64_t columns, whole_columns, first_column;
  } SHARDS[] = {{136, 136, 0}, {135, 135, 0}, {136, 276, 140}, {132, 264, 132}, {136, 274, 136}};
  test_seed(3);
  for (gt_dtype dtype = GT_F16; dtype <= GT_F32; dtype++) {
    for (int i = 0; i < COUNT_OF(SHARDS); i++) {
      test_case("shard %d of %s", i, gt_dtype_name(dtype));
      const int64_t first_row = (int64_t)5 << 32;
      const gt_shape shape = GT_SHAPE(77, SHARDS[i].columns);
      const shard_position position = {GT_SHAPE(2 * first_row, SHARDS[i].whole_columns),
                                       {first_row, SHARDS[i].first_column}};
      check_dropout(&(dropout_args){test_array(dtype, shape, ARRAY_DENSE),
                                    test_uniform_array(dtype, shape, ARRAY_DENSE, 1, 2), 0.3,
                                    coin() ? KEY : replayed_key(), position});
    }
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(philox_gives_the_known_answers),
      cmocka_unit_test(values_depend_only_on_the_index),
      cmocka_unit_test(distributions_have_their_moments),
      cmocka_unit_test(a_replayed_key_is_read_from_the_device),
      cmocka_unit_test(dropout),
      cmocka_unit_test(dropout_of_aligned_shards),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
