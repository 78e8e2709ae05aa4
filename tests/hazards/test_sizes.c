/* A shape whose size overflows is refused, however it comes about. The operands are views of one
 * element, or empty, so they take no memory. */
#include "tests/engine/job.h"

#include <math.h>

#define POWER(n) (INT64_C(1) << (n))
#define CHECK_OVERFLOWS(call) CHECK_NO_TENSOR(call, "overflows")
#define CHECK_TOO_LARGE(call) CHECK_NO_TENSOR(call, "out of c* memory")

static gt_tensor spread(gt_shape shape, gt_dtype dtype) {
  return gt_expand(gt_zeros(GT_SCALAR, dtype, ALL(GT_B)), shape);
}

#define FLOATS(...) spread(GT_SHAPE(__VA_ARGS__), GT_F32)
#define INDICES(...) spread(GT_SHAPE(__VA_ARGS__), GT_I64)

/* The product wraps to 0, to 1, or to a negative; or only the bytes wrap; or it hides behind a 0.
 */
static void a_shape_that_is_given(void **state) {
  const gt_shape shapes[] = {GT_SHAPE(POWER(32), POWER(32)),
                             GT_SHAPE(INT64_MAX, INT64_MAX),
                             GT_SHAPE(POWER(62), 3),
                             GT_SHAPE(256, 256, 256, 256, 256, 256, 256, 256),
                             GT_SHAPE(POWER(61)),
                             GT_SHAPE(POWER(61) + 1),
                             GT_SHAPE(0, POWER(32), POWER(32))};
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  gt_layout layout = ALL(GT_S(0));
  double host = 0;
  for (int i = 0; i < COUNT_OF(shapes); i++) {
    const gt_shape shape = shapes[i];
    job_case("shape %d", i);
    CHECK_OVERFLOWS(gt_zeros(shape, GT_F64, layout));
    CHECK_OVERFLOWS(gt_ones(shape, GT_F64, layout));
    CHECK_OVERFLOWS(gt_full(shape, 2, GT_F64, layout));
    CHECK_OVERFLOWS(gt_rand(shape, GT_F64, layout));
    CHECK_OVERFLOWS(gt_randn(shape, GT_F64, layout));
    CHECK_OVERFLOWS(gt_randint(0, 2, shape, GT_I64, layout));
    CHECK_OVERFLOWS(gt_from_host(&host, shape, GT_F64, layout));
    CHECK_OVERFLOWS(gt_borrow(&host, shape, GT_F64, GT_CPU, NULL));
    CHECK_OVERFLOWS(spread(shape, GT_F64));
    CHECK_OVERFLOWS(gt_reshape(FLOATS(0), shape));
    CHECK_OVERFLOWS(gt_reshape(FLOATS(1), shape));
    CHECK_OVERFLOWS(gt_model_parameter(model, shape, (gt_initializer){0}, "parameter"));
    CHECK_OVERFLOWS(gt_model_buffer(model, shape, 0, "buffer"));
  }
  CHECK_OVERFLOWS(gt_reshape(FLOATS(0), GT_SHAPE(-1, POWER(32), POWER(32))));
  CHECK_OVERFLOWS(gt_model_linear(model, POWER(32), POWER(32), 1, "linear").weight);
  CHECK_REFUSED(gt_placement_create(test_device, shapes[1], NULL), "overflows");
  gt_model_destroy(model);
}

static void a_range(void **state) {
  CHECK_OVERFLOWS(gt_arange(0, 0x1p61, 1, GT_I64, ALL(GT_S(0))));
  CHECK_OVERFLOWS(gt_arange(0, 0x1p64, 1, GT_I64, ALL(GT_S(0))));
  CHECK_OVERFLOWS(gt_arange(0, 1, 1e-320, GT_F64, ALL(GT_S(0))));
  CHECK_NO_TENSOR(gt_arange(0, INFINITY, 1, GT_F64, ALL(GT_S(0))), "arange: ");
  CHECK_NO_TENSOR(gt_arange(0, NAN, 1, GT_F64, ALL(GT_S(0))), "do not lead");
}

/* Thirty-two parts of 2^58 pass 2^63, and sixty-four wrap to 0. */
static void padding_and_joining(void **state) {
  gt_tensor parts[64];
  for (int i = 0; i < COUNT_OF(parts); i++)
    parts[i] = FLOATS(POWER(58));
  for (int count = 2; count <= COUNT_OF(parts); count *= 2) {
    job_case("%d parts", count);
    CHECK_OVERFLOWS(gt_concat(parts, count, 0));
    CHECK_OVERFLOWS(gt_stack(parts, count, 0));
  }
  CHECK_OVERFLOWS(gt_pad(parts[0], 0, POWER(60), POWER(60), 0));
  CHECK_OVERFLOWS(gt_pad(FLOATS(POWER(32), 1), 1, 0, POWER(32) - 1, 0));
  CHECK_NO_TENSOR(gt_pad(FLOATS(2), 0, INT64_MAX, INT64_MAX, 0), "no valid size");
  CHECK_NO_TENSOR(gt_pad(FLOATS(2), 0, INT64_MIN, INT64_MIN, 0), "no valid size");
  CHECK_REFUSED(gt_split(FLOATS(0), 0, (int64_t[]){INT64_MAX, INT64_MAX, 2}, 3, parts), "add up");
}

static void a_shape_that_an_op_works_out(void **state) {
  const int64_t n = POWER(32);
  CHECK_OVERFLOWS(gt_add(FLOATS(n, 1), FLOATS(1, n)));
  CHECK_OVERFLOWS(gt_where(spread(GT_SHAPE(n, 1), GT_BOOL), FLOATS(1), FLOATS(n)));
  CHECK_OVERFLOWS(gt_matmul(FLOATS(n, 1), FLOATS(1, n)));
  CHECK_OVERFLOWS(gt_matmul(FLOATS(n, 0), FLOATS(0, n)));
  CHECK_OVERFLOWS(gt_matmul(FLOATS(n, 1, 1, 1), FLOATS(1, n, 1, 1)));
  CHECK_OVERFLOWS(gt_linear(FLOATS(n, 1), FLOATS(n, 1), GT_NONE));
  CHECK_OVERFLOWS(gt_matmul_bias_add_grad(FLOATS(1, n), FLOATS(1, n), NULL));
  CHECK_OVERFLOWS(gt_embedding(FLOATS(1, n), INDICES(n)));
  CHECK_OVERFLOWS(gt_index_select(FLOATS(1, n), 0, INDICES(n)));
  CHECK_OVERFLOWS(gt_conv2d(FLOATS(n, 1, 1, 1), FLOATS(n, 1, 1, 1), GT_NONE, NULL));
  CHECK_OVERFLOWS(gt_conv2d(FLOATS(POWER(22), 1, 1, 1), FLOATS(1, 1, 1, 1), GT_NONE,
                            GT_OPTIONS(gt_conv2d_options, .padding = {POWER(20), POWER(20)})));
  CHECK_NO_TENSOR(gt_conv2d(FLOATS(1, 1, 1, 1), FLOATS(1, 1, 1, 1), GT_NONE,
                            GT_OPTIONS(gt_conv2d_options, .padding = {INT64_MAX})),
                  "the padding must be from");
  CHECK_OVERFLOWS(gt_adaptive_avg_pool2d(FLOATS(n, 16, 1, 1), POWER(14), POWER(14)));
  CHECK_OVERFLOWS(gt_attention(FLOATS(POWER(27), POWER(27), 1, 1), FLOATS(POWER(27), 1, 1, 1),
                               FLOATS(POWER(27), 1, 1, 256), NULL));
}

/* A pending result asks for its memory only when it is computed. */
static gt_tensor evaluated(gt_tensor t) {
  return gt_evaluate(t) ? t : GT_NONE;
}

/* The count is within the limit, so its bytes must not wrap to something that fits. */
static void the_largest_shape_is_out_of_memory(void **state) {
  const gt_shape largest = GT_SHAPE(POWER(59) - 1);
  double host = 0;
  CHECK_TOO_LARGE(gt_zeros(largest, GT_F64, ALL(GT_B)));
  CHECK_TOO_LARGE(gt_from_host(&host, largest, GT_F64, ALL(GT_B)));
  CHECK_TOO_LARGE(evaluated(gt_contiguous(spread(largest, GT_F64))));
  CHECK_TOO_LARGE(evaluated(gt_cast(spread(largest, GT_U8), GT_F64)));
  CHECK_TOO_LARGE(gt_cumsum(spread(largest, GT_BOOL), 0));
  CHECK_TOO_LARGE(gt_sum(FLOATS(POWER(58), 0), GT_DIMS(1), false));
  CHECK_REFUSED(gt_to_host(spread(largest, GT_U8), GT_F64, &host, sizeof host), "needs * bytes");
  CHECK_VALUES(gt_ones(GT_SHAPE(2), GT_F32, ALL(GT_B)), 1, 1);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_shape_that_is_given), JOB_TEST(a_range), JOB_TEST(padding_and_joining),
      JOB_TEST(a_shape_that_an_op_works_out), JOB_TEST(the_largest_shape_is_out_of_memory)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
