#include "tests/kernels/harness.h"
#include "tests/kernels/map_reference.h"

#include <string.h>

static const char *name_of(map_function function) {
  static const char *const NAMES[] = {
#define MAP_FUNCTION(NAME, ...) #NAME,
#include "kernels/map_table.def"
  };
  return NAMES[function];
}

/* Whether it multiplies a gradient by a slope that is rounded. */
static bool is_rounded_slope(map_function function) {
  return strstr(name_of(function), "_GRAD") && function != MAP_RELU_GRAD;
}

/* Whether it is correctly rounded, so that the reference gives the very same value. */
static bool is_exact(map_function function) {
  return map_rule_of(function) != RULE_FLOATS && function != MAP_POW;
}

/* The size of the terms that cancel in a result near zero. */
static double scale_of(map_function function) {
  if (function == MAP_GELU || function == MAP_GELU_TANH || function == MAP_LOGADDEXP)
    return 1;
  if (function == MAP_LGAMMA ||
      function == MAP_DIGAMMA) /* log(x) and the terms of the recurrence */
    return 3;
  return function == MAP_BCE_WITH_LOGITS || is_rounded_slope(function) ? 6 : 0;
}

static double converted(gt_dtype dtype, double value) {
  int64_t integer = 0;
  element_store(&integer, GT_I64, 0, value);
  if (dtype == GT_I8 || dtype == GT_I16)
    return dtype == GT_I8 ? (int8_t)integer : (int16_t)integer;
  if (dtype == GT_U8 || dtype == GT_I32)
    return dtype == GT_U8 ? (uint8_t)integer : (int32_t)integer;
  return test_round(dtype, value);
}

/* Many of the less common functions magnify a change of their operands, and so the roundings inside
 * them, or underflow on the way to an infinity. In f32, this gives the kernel's own result if
 * moving each operand by a few places could have caused it. Where f32's range decides, it gives the
 * host's. */
static double reference_in_f32(map_function function, const double *x, double reference,
                               double got) {
  const double on_host = map_f32(function, (float)x[0], (float)x[1], (float)x[2]);
  if (!isfinite(on_host) || !isfinite(reference))
    return on_host;
  double reach = 0;
  for (int k = 0; k < 2 * map_arity(function); k++) {
    double moved[] = {x[0], x[1], x[2]};
    const double size = function == MAP_LOGIT && k / 2 == 1 ? 1 : x[k / 2]; /* it rounds 1 - p */
    moved[k / 2] += size * (k % 2 ? 2 : -2) * test_epsilon(GT_F32);
    reach += fmax(fabs(map_reference(function, moved[0], moved[1], moved[2]) - reference), 0);
  }
  return fabs(got - reference) <= reach ? got : reference;
}

static void check_map(const map_args *args) {
  int64_t count = array_count(args->out);
  double *in[MAP_MOST_OPERANDS];
  for (int k = 0; k < MAP_MOST_OPERANDS; k++) {
    const map_operand *operand = &args->in[k];
    double constant = args->compute == GT_I64 ? (double)operand->integer : operand->real;
    in[k] = operand->array ? test_read(operand->array) : doubles(count);
    for (int64_t i = 0; i < count && k < map_arity(args->function); i++)
      in[k][i] = converted(args->compute, operand->array ? in[k][i] : constant);
  }
  double *expected = doubles(count);
  for (int64_t i = 0; i < count; i++) {
    expected[i] = args->compute == GT_I64 && !map_is_common(args->function)
                      ? integer_reference(args->function, (int64_t)in[0][i], (int64_t)in[1][i])
                      : map_reference(args->function, in[0][i], in[1][i], in[2][i]);
    if (args->function == MAP_TRUNC_DIVIDE && args->compute == GT_F32) /* it rounds first */
      expected[i] = truncf((float)(in[0][i] / in[1][i]));
    if (is_exact(args->function))
      expected[i] = converted(args->out->dtype, converted(args->compute, expected[i]));
  }
  kernel_map(test_device, args);
  if (args->compute == GT_F32 && !map_is_common(args->function) && !is_exact(args->function)) {
    const double *got = test_read(args->out);
    for (int64_t i = 0; i < count; i++)
      expected[i] = reference_in_f32(args->function, (double[]){in[0][i], in[1][i], in[2][i]},
                                     expected[i], got[i]);
  }
  if (is_exact(args->function))
    expect_equal("out", args->out, expected);
  else
    expect_close("out", args->out, expected, scale_of(args->function));
}

/* Every combination of edge values, and then ordinary ones. */
static array *float_operand(gt_dtype dtype, map_function function, int which, int64_t size) {
  static const double EDGES[] = {0, -0.0, 1, -1, 2, -2.5, 1e-3, 20, -200, NAN, INFINITY, -INFINITY};
  const int64_t edges = COUNT_OF(EDGES);
  const int64_t periods[] = {1, edges, edges * edges};
  array *operand = test_uniform_array(dtype, GT_SHAPE(size), ARRAY_DENSE, -6, 6);
  double *values = test_read(operand);
  /* A huge gradient times a slope that may underflow has no one right answer. */
  bool ordinary = which == 0 && is_rounded_slope(function);
  for (int64_t i = 0; !ordinary && i < edges * periods[map_arity(function) - 1]; i++)
    values[i] = EDGES[i / periods[which] % edges];
  test_write(operand, values);
  return operand;
}

static void float_functions(void **state) {
  test_seed(1);
  for (map_function function = MAP_COPY; function < MAP_FUNCTION_COUNT; function++) {
    for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
      test_case("%s in %s", name_of(function), gt_dtype_name(dtype));
      map_args args = {function, dtype_compute(dtype)};
      for (int k = 0; k < map_arity(function); k++)
        args.in[k].array = float_operand(dtype, function, k, 4099);
      args.out = test_array(dtype, GT_SHAPE(4099), ARRAY_DENSE);
      check_map(&args);
    }
  }
  test_end();
}

/* A GPU has kernels of their own for contiguous arrays of whole vectors, which this size makes. */
enum { WHOLE_VECTORS = 4096 + 16 };

static void contiguous_arrays(void **state) {
  test_seed(9);
  for (map_function function = MAP_COPY; function < MAP_FUNCTION_COUNT; function++) {
    const int arity = map_arity(function);
    const bool predicate = map_gives_bool(function);
    for (gt_dtype dtype = is_exact(function) ? GT_BOOL : GT_F16; dtype <= GT_F32; dtype++) {
      for (int single = 0; single < (1 << arity) - 1; single++) {
        test_case("%s in %s, single operands %d", name_of(function), gt_dtype_name(dtype), single);
        const gt_shape shape = GT_SHAPE(WHOLE_VECTORS);
        map_args args = {function, dtype_compute(dtype),
                         test_array(predicate ? GT_BOOL : dtype, shape, ARRAY_DENSE)};
        for (int k = 0; k < arity; k++) {
          const gt_dtype own = function == MAP_WHERE && k == 0 ? GT_BOOL : dtype;
          if (single >> k & 1 && coin())
            args.in[k] = (map_operand){.real = -1.7, .integer = test_between(-1, 2)};
          else if (single >> k & 1)
            args.in[k].array = test_uniform_array(own, shape, ARRAY_REPEAT_LAST, -3, 3);
          else if (dtype_is_float(own))
            args.in[k].array = float_operand(own, function, k, WHOLE_VECTORS);
          else
            args.in[k].array = test_uniform_array(own, shape, ARRAY_DENSE, -20, 255);
        }
        check_map(&args);
      }
    }
  }
  test_end();
}

static void exp_covers_the_range_of_f32(void **state) {
  test_seed(2);
  test_case("exp");
  array *in = test_uniform_array(GT_F32, GT_SHAPE(20000), ARRAY_DENSE, -110, 95);
  check_map(&(map_args){MAP_EXP, GT_F32, test_array(GT_F32, in->shape, ARRAY_DENSE), {{in}}});
  test_end();
}

/* Bases of every size, and ones near 1, with exponents that spread the results over every size. */
static void pow_covers_the_range_of_f32(void **state) {
  enum { COUNT = 40000, EPSILONS = 3 };
  test_seed(11);
  test_case("pow");
  const gt_shape shape = GT_SHAPE(COUNT);
  double *x = test_read(test_uniform_array(GT_F64, shape, ARRAY_DENSE, -149, 128));
  double *y = test_read(test_uniform_array(GT_F64, shape, ARRAY_DENSE, -170, 170));
  double *expected = doubles(COUNT);
  for (int i = 0; i < COUNT; i++) {
    x[i] = (float)exp2(i % 2 ? x[i] : ldexp(x[i], -(int)test_between(7, 24)));
    y[i] = (float)(y[i] / log2(x[i]));
    if (i % 3 == 0) {
      x[i] = -x[i];
      y[i] = round(y[i]);
    }
    expected[i] = pow(x[i], y[i]);
  }
  map_args args = {MAP_POW, GT_F32, test_array(GT_F32, shape, ARRAY_DENSE)};
  args.in[0].array = test_array_of(GT_F32, shape, ARRAY_DENSE, x);
  args.in[1].array = test_array_of(GT_F32, shape, ARRAY_DENSE, y);
  kernel_map(test_device, &args);
  expect_within("out", args.out, expected, EPSILONS * test_epsilon(GT_F32), 0x1p-149);
  test_end();
}

static void whole_powers_are_exact(void **state) {
  static const double BASES[] = {-0.0, 0, -1, 2, -3, 5, 6, -7, 10, 0.5, INFINITY, -INFINITY};
  for (int exponent = 0; exponent <= 8; exponent++) {
    test_case("to the power %d", exponent);
    array *a = test_array_of(GT_F32, GT_SHAPE(COUNT_OF(BASES)), ARRAY_DENSE, BASES);
    double expected[COUNT_OF(BASES)];
    for (int i = 0; i < COUNT_OF(BASES); i++)
      expected[i] = pow(BASES[i], exponent);
    kernel_map(test_device, &(map_args){MAP_POW, GT_F32, a, {{a}, {.real = exponent}}});
    expect_same_bits("out", a, test_array_of(GT_F32, a->shape, ARRAY_DENSE, expected));
  }
  test_end();
}

static void zeros_divide_by_anything(void **state) {
  static const double DIVISORS[] = {3, -3, 0x1p-149, -0x1p-149, 0x1p127, -INFINITY, 0, NAN};
  for (int i = 0; i < 2 * COUNT_OF(DIVISORS); i++) {
    const double zero = i % 2 ? -0.0 : 0;
    const double expected = zero / DIVISORS[i / 2];
    test_case("%g / %g", zero, DIVISORS[i / 2]);
    array *a = test_array_of(GT_F32, GT_SCALAR, ARRAY_DENSE, &zero);
    kernel_map(test_device, &(map_args){MAP_DIV, GT_F32, a, {{a}, {.real = DIVISORS[i / 2]}}});
    if (isnan(expected))
      expect_equal("out", a, &expected);
    else
      expect_same_bits("out", a, test_array_of(GT_F32, GT_SCALAR, ARRAY_DENSE, &expected));
  }
  test_end();
}

static void zeros_keep_their_signs(void **state) {
  static const map_function FUNCTIONS[] = {MAP_COPY, MAP_NEG, MAP_ABS, MAP_SQRT, MAP_TANH, MAP_SIN};
  static const double ZEROS[] = {0, -0.0};
  for (int f = 0; f < COUNT_OF(FUNCTIONS); f++) {
    for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
      test_case("%s of zeros in %s", name_of(FUNCTIONS[f]), gt_dtype_name(dtype));
      array *a = test_array_of(dtype, GT_SHAPE(2), ARRAY_DENSE, ZEROS);
      kernel_map(test_device, &(map_args){FUNCTIONS[f], dtype_compute(dtype), a, {{a}}});
      double expected[] = {map_reference(FUNCTIONS[f], ZEROS[0], 0, 0),
                           map_reference(FUNCTIONS[f], ZEROS[1], 0, 0)};
      expect_same_bits("out", a, test_array_of(dtype, a->shape, ARRAY_DENSE, expected));
    }
  }
  test_end();
}

static void integer_functions(void **state) {
  test_seed(3);
  for (map_function function = MAP_COPY; function < MAP_FUNCTION_COUNT; function++) {
    for (gt_dtype dtype = GT_BOOL; dtype <= GT_I64 && is_exact(function); dtype++) {
      test_case("%s in %s", name_of(function), gt_dtype_name(dtype));
      map_args args = {function, GT_I64, test_array(dtype, GT_SHAPE(1027), ARRAY_DENSE)};
      for (int k = 0; k < map_arity(function); k++)
        args.in[k].array = test_uniform_array(dtype, args.out->shape, ARRAY_DENSE, -20, 20);
      check_map(&args);
    }
  }
  test_end();
}

static void bytes_with_constants(void **state) {
  static const int64_t CONSTANTS[] = {0, 255, 256, -1, (1 << 24) + 1};
  test_seed(8);
  for (map_function function = MAP_COPY; function < MAP_FUNCTION_COUNT; function++) {
    for (int i = 0; i < COUNT_OF(CONSTANTS) && is_exact(function) && map_arity(function) == 2;
         i++) {
      test_case("%s of u8 and %" PRId64, name_of(function), CONSTANTS[i]);
      array *in = test_uniform_array(GT_U8, GT_SHAPE(1028), ARRAY_DENSE, 0, 255);
      array *out = test_array(GT_U8, in->shape, ARRAY_DENSE);
      check_map(&(map_args){function, GT_I64, out, {{in}, {.integer = CONSTANTS[i]}}});
    }
  }
  test_end();
}

static void i64_is_exact_and_wraps(void **state) {
  static const struct {
    map_function function;
    int64_t a, b, result;
  } CASES[] = {
      {MAP_COPY, INT64_MAX - 1, 0, INT64_MAX - 1},
      {MAP_ADD, INT64_MAX, 1, INT64_MIN},
      {MAP_SUB, INT64_MIN, 2, INT64_MAX - 1},
      {MAP_MUL, INT64_MAX, 3, INT64_MAX - 2},
      {MAP_NEG, INT64_MIN, 0, INT64_MIN},
      {MAP_ABS, INT64_MIN + 1, 0, INT64_MAX},
      {MAP_LT, INT64_MAX - 1, INT64_MAX, 1},
      {MAP_MINIMUM, INT64_MAX, INT64_MAX - 1, INT64_MAX - 1},
      {MAP_POW, 3, 39, 4052555153018976267},
      {MAP_POW, -2, 63, INT64_MIN},
      {MAP_POW, 2, 64, 0},
      {MAP_POW, 0, 0, 1},
      {MAP_POW, 2, -1, 0},
      {MAP_POW, 1, -5, 1},
      {MAP_POW, -1, -5, -1},
      {MAP_POW, -1, INT64_MIN, 1},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    test_case("i64 case %d", i);
    array *a = test_array(GT_I64, GT_SCALAR, ARRAY_DENSE);
    test_write_raw(a, &CASES[i].a);
    kernel_map(test_device,
               &(map_args){CASES[i].function, GT_I64, a, {{a}, {.integer = CASES[i].b}}});
    int64_t result = *(int64_t *)test_read_raw(a);
    expect_that(result == CASES[i].result, "the result is %" PRId64, result);
  }
  test_end();
}

static void casts(void **state) {
  static const double EDGES[] = {-0.6,       0.6,   255.9, 256,      -1,   257, 1 + 0x1p-8,
                                 1 + 0x3p-8, 2049,  65519, 65520,    1e-7, 3e9, -3e9,
                                 1e19,       -1e19, 1e300, INFINITY, NAN};
  test_seed(4);
  for (gt_dtype from = GT_BOOL; from <= GT_I16; from++) {
    for (gt_dtype to = GT_BOOL; to <= GT_I16; to++) {
      test_case("%s to %s", gt_dtype_name(from), gt_dtype_name(to));
      array *in = test_uniform_array(from, GT_SHAPE(WHOLE_VECTORS), ARRAY_DENSE, -300, 300);
      array start = array_slice(in, 0, 0, COUNT_OF(EDGES), 1);
      if (dtype_is_float(from))
        test_write(&start, EDGES);
      for (int ragged = 0; ragged < 2; ragged++) {
        array part = array_slice(in, 0, 0, WHOLE_VECTORS - ragged, 1);
        check_map(&(map_args){
            MAP_COPY, dtype_compute(from), test_array(to, part.shape, ARRAY_DENSE), {{&part}}});
      }
    }
  }
  test_end();
}

static void sizes_and_alignments(void **state) {
  static const int64_t SIZES[] = {0, 1, 3, 7, 8, 9, 17, 511, 512, 513, 1024, 4095, 8193, 70001};
  static const gt_dtype DTYPES[] = {GT_U8, GT_BF16, GT_F32, GT_F64};
  test_seed(5);
  for (int i = 0; i < COUNT_OF(SIZES) * COUNT_OF(DTYPES) * 2; i++) {
    gt_shape shape = GT_SHAPE(SIZES[i / 2 / COUNT_OF(DTYPES)]);
    gt_dtype dtype = DTYPES[i / 2 % COUNT_OF(DTYPES)];
    int64_t misaligned = i % 2 ? test_between(1, 7) : 0;
    test_case("%s %s, misaligned %" PRId64, gt_dtype_name(dtype), shape_text(&shape).text,
              misaligned);
    array *arrays[3];
    for (int k = 0; k < 3; k++)
      arrays[k] = test_uniform_array(dtype, shape,
                                     misaligned >> k & 1 ? ARRAY_MISALIGNED : ARRAY_DENSE, -99, 99);
    check_map(&(map_args){MAP_ADD, dtype_compute(dtype), arrays[0], {{arrays[1]}, {arrays[2]}}});
    array_fill(arrays[0], 7);
    double *sevens = doubles(shape.dims[0]);
    for (int64_t j = 0; j < shape.dims[0]; j++)
      sevens[j] = 7;
    expect_equal("filled", arrays[0], sevens);
  }
  test_end();
}

/* A constant, the output itself, or an array that is broadcast along some dimensions. */
static map_operand any_operand(const array *out, gt_dtype dtype) {
  int64_t kind = test_between(0, 7);
  if (kind == 0)
    return (map_operand){.real = 2.25, .integer = -3};
  if (kind == 1)
    return (map_operand){.array = out};
  gt_shape shape = out->shape;
  for (int64_t d = 0; d < shape.ndim && kind < 4; d++)
    shape.dims[d] = coin() ? 1 : shape.dims[d];
  array *view = test_scratch(1, sizeof *view);
  *view = array_expand(test_uniform_array(dtype, shape, any_layout(), -4, 4), &out->shape);
  return (map_operand){.array = view};
}

static void mixed_dtypes_and_strides(void **state) {
  static const map_function FUNCTIONS[] = {MAP_COPY, MAP_NEG,   MAP_SUB,   MAP_MUL,      MAP_ADD,
                                           MAP_LT,   MAP_WHERE, MAP_CLAMP, MAP_GELU_GRAD};
  test_seed(6);
  for (int trial = 0; trial < 400; trial++) {
    map_function function = PICK(FUNCTIONS);
    gt_shape shape = any_shape(20000);
    gt_dtype dtype = is_exact(function) ? any_dtype() : any_float();
    bool mixed = coin();
    gt_dtype compute = dtype_compute(mixed && is_exact(function) ? any_dtype() : dtype);
    test_case("trial %d: function %d to %s %s in %s", trial, function, gt_dtype_name(dtype),
              shape_text(&shape).text, gt_dtype_name(compute));
    map_args args = {function, compute,
                     test_uniform_array(dtype, shape, any_writable_layout(), -4, 4)};
    for (int k = 0; k < map_arity(function); k++)
      args.in[k] = any_operand(args.out, mixed ? any_dtype() : dtype);
    check_map(&args);
  }
  test_end();
}

static void large_arrays(void **state) {
  const gt_shape shapes[] = {GT_SHAPE(1031, 1048), GT_SHAPE(5, 131, 257), GT_SHAPE(70001, 3),
                             GT_SHAPE(3, 2, 3, 2, 3, 4, 5, 67)};
  static const array_layout LAYOUTS[] = {ARRAY_DENSE, ARRAY_TRANSPOSED, ARRAY_REPEAT_FIRST};
  test_seed(7);
  for (int s = 0; s < COUNT_OF(shapes); s++) {
    for (int l = 0; l < COUNT_OF(LAYOUTS); l++) {
      test_case("%s with layout %d", shape_text(&shapes[s]).text, LAYOUTS[l]);
      array *in = test_uniform_array(GT_BF16, shapes[s], LAYOUTS[l], -4, 4);
      array *out = test_array(s % 2 ? GT_BF16 : GT_F32, shapes[s], ARRAY_DENSE);
      check_map(&(map_args){MAP_COPY, GT_F32, out, {{in}}});
      check_map(&(map_args){MAP_MUL, GT_F32, out, {{out}, {in}}});
    }
  }
  test_end();
}

static void transposing_copies(void **state) {
  static const gt_dtype DTYPES[] = {GT_U8, GT_F16, GT_F32, GT_I64};
  const gt_shape shapes[] = {GT_SHAPE(16, 16), GT_SHAPE(136, 264), GT_SHAPE(264, 3, 24),
                             GT_SHAPE(72, 132), GT_SHAPE(67, 136)};
  test_seed(10);
  for (int i = 0; i < COUNT_OF(DTYPES) * COUNT_OF(shapes); i++) {
    const gt_dtype dtype = DTYPES[i % COUNT_OF(DTYPES)];
    const gt_shape shape = shapes[i / COUNT_OF(DTYPES)];
    test_case("%s %s", gt_dtype_name(dtype), shape_text(&shape).text);
    array *in = test_uniform_array(dtype, shape, ARRAY_TRANSPOSED, -999, 999);
    check_map(
        &(map_args){MAP_COPY, dtype_compute(dtype), test_array(dtype, shape, ARRAY_DENSE), {{in}}});
  }
  test_end();
}

static void arange(void **state) {
  static const int64_t SIZES[] = {0, 1, 513, 70001};
  for (gt_dtype dtype = GT_U8; dtype <= GT_F64; dtype++) {
    for (int s = 0; s < COUNT_OF(SIZES); s++) {
      test_case("arange of %" PRId64 " %s", SIZES[s], gt_dtype_name(dtype));
      arange_args args = {test_array(dtype, GT_SHAPE(SIZES[s]), ARRAY_MISALIGNED), -7,
                          dtype_is_float(dtype) ? 0.1 : -3, s == 2 ? (int64_t)5 << 32 : 11};
      double *expected = doubles(SIZES[s]);
      for (int64_t i = 0; i < SIZES[s]; i++) {
        volatile double distance = (double)(args.first + i) * args.step;
        expected[i] = converted(dtype, args.start + distance);
      }
      kernel_arange(test_device, &args);
      expect_equal("out", args.out, expected);
    }
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(float_functions),        cmocka_unit_test(exp_covers_the_range_of_f32),
      cmocka_unit_test(zeros_keep_their_signs), cmocka_unit_test(integer_functions),
      cmocka_unit_test(i64_is_exact_and_wraps), cmocka_unit_test(casts),
      cmocka_unit_test(sizes_and_alignments),   cmocka_unit_test(mixed_dtypes_and_strides),
      cmocka_unit_test(large_arrays),           cmocka_unit_test(arange),
      cmocka_unit_test(bytes_with_constants),   cmocka_unit_test(contiguous_arrays),
      cmocka_unit_test(transposing_copies),     cmocka_unit_test(pow_covers_the_range_of_f32),
      cmocka_unit_test(whole_powers_are_exact), cmocka_unit_test(zeros_divide_by_anything),
  };
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
