/* Every value of f16 and bf16, through the functions that a GPU shortens for those dtypes. */
#include "tests/kernels/harness.h"
#include "tests/kernels/map_reference.h"

enum { HALF_VALUES = 1 << 16 };

/* A large odd step mixes ordinary values with huge ones, and a step of 1 keeps them apart. */
static array *every_value(gt_dtype dtype, int step) {
  uint16_t *bits = test_scratch(HALF_VALUES, sizeof *bits);
  for (int i = 0; i < HALF_VALUES; i++)
    bits[i] = (uint16_t)(i * step);
  array *values = test_array(dtype, GT_SHAPE(HALF_VALUES), ARRAY_DENSE);
  test_write_raw(values, bits);
  /* C's pow gives NaN for a signalling NaN where it gives 1 for a quiet one. */
  double *quiet = test_read(values);
  for (int i = 0; i < HALF_VALUES; i++)
    quiet[i] = isnan(quiet[i]) ? NAN : quiet[i];
  test_write(values, quiet);
  return values;
}

/* Whether it is the rounding of a value within 1/64 of a last place of `exact`, sign and all. */
static bool rounds_from_near(gt_dtype dtype, double actual, double exact) {
  if (isnan(exact))
    return isnan(actual);
  const double error = test_epsilon(dtype) / 2 / 64;
  return !signbit(actual) == !signbit(exact) && (actual == test_round(dtype, exact * (1 - error)) ||
                                                 actual == test_round(dtype, exact * (1 + error)));
}

static void check_every_value(map_function function, const array *a, map_operand b) {
  array *out = test_array(a->dtype, a->shape, ARRAY_DENSE);
  kernel_map(test_device, &(map_args){function, GT_F32, out, {{a}, b}});
  const double *x = test_read(a);
  const double *y = b.array ? test_read(b.array) : NULL;
  const double *actual = test_read(out);
  for (int i = 0; i < HALF_VALUES; i++) {
    const double exact = transcendental_reference(function, x[i], y ? y[i] : (float)b.real, 0);
    if (!expect_that(rounds_from_near(a->dtype, actual[i], exact), "%a gives %a, not %a", x[i],
                     actual[i], exact))
      break;
  }
  array *strided = test_array(a->dtype, a->shape, ARRAY_STRIDED);
  kernel_map(test_device, &(map_args){function, GT_F32, strided, {{a}, b}});
  expect_same_bits("strided", strided, out);
}

static void sines_and_logarithms(void **state) {
  static const map_function FUNCTIONS[] = {MAP_SIN, MAP_COS, MAP_LOG};
  for (gt_dtype dtype = GT_F16; dtype <= GT_BF16; dtype++) {
    for (int i = 0; i < 2 * COUNT_OF(FUNCTIONS); i++) {
      test_case("function %d in %s", FUNCTIONS[i / 2], gt_dtype_name(dtype));
      check_every_value(FUNCTIONS[i / 2], every_value(dtype, i % 2 ? 40503 : 1), (map_operand){0});
    }
  }
  test_end();
}

static void powers_of_every_base(void **state) {
  static const double EXPONENTS[] = {0,  1e-40, 0.5,   -0.5, 1,    -1,       1.7, 2,
                                     -2, 3,     -15.3, 16,   1001, INFINITY, NAN};
  for (gt_dtype dtype = GT_F16; dtype <= GT_BF16; dtype++) {
    for (int i = 0; i < COUNT_OF(EXPONENTS); i++) {
      test_case("%s to the power %g", gt_dtype_name(dtype), EXPONENTS[i]);
      check_every_value(MAP_POW, every_value(dtype, 1), (map_operand){.real = EXPONENTS[i]});
    }
  }
  test_end();
}

static void powers_with_every_exponent(void **state) {
  test_seed(1);
  for (gt_dtype dtype = GT_F16; dtype <= GT_BF16; dtype++) {
    for (int spread = 1; spread <= 10; spread += 9) {
      test_case("%s bases within %d of 1", gt_dtype_name(dtype), spread);
      array *bases =
          test_uniform_array(dtype, GT_SHAPE(HALF_VALUES), ARRAY_DENSE, 1 - spread, 1 + spread);
      check_every_value(MAP_POW, bases, (map_operand){every_value(dtype, spread > 1 ? 40503 : 1)});
    }
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sines_and_logarithms),
      cmocka_unit_test(powers_of_every_base),
      cmocka_unit_test(powers_with_every_exponent),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
