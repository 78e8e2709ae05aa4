/* A GPU gives the CPU's values and gradients at the sizes where its kernels for indexing,
 * resampling and group norm change their ways, which the cases of cases.def are too small to reach.
 */
#include "tests/engine/job.h"

enum { OPERANDS = 3 };

typedef gt_tensor (*function)(const gt_tensor *in);

static const gt_dtype FLOATS[] = {GT_F32, GT_BF16, GT_F64};

/* What the function under test is called with, besides its tensors. */
static struct {
  int64_t number;
  gt_shape sizes;
  gt_scatter_options scatter;
  gt_interpolate_options interpolate;
  bool channels_last;
} given;

static gt_tensor normal(gt_shape shape, gt_dtype dtype) {
  return gt_randn(shape, dtype, GT_LOCAL(GT_CPU));
}

static gt_tensor between(int64_t low, int64_t high, gt_shape shape) {
  return gt_randint(low, high, shape, test_between(0, 1) ? GT_I32 : GT_I64, GT_LOCAL(GT_CPU));
}

static double largest(gt_tensor t) {
  return gt_item(gt_max(gt_abs(gt_cast(t, GT_F64)), GT_ALL_DIMS, false));
}

/* Sets the result, and then the gradients of the float operands. */
static void run_on(gt_device device, function f, const gt_tensor *operands, gt_tensor *found) {
  gt_tensor leaves[OPERANDS] = {0};
  gt_tensor in[OPERANDS] = {0};
  for (int i = 0; i < OPERANDS && !gt_is_null(operands[i]); i++) {
    const gt_dtype dtype = gt_dtype_of(operands[i]);
    if (dtype == GT_F32 || dtype == GT_BF16 || dtype == GT_F64)
      leaves[i] = gt_parameter(operands[i]);
    in[i] = gt_to_device(gt_is_null(leaves[i]) ? operands[i] : leaves[i], device);
  }
  found[0] = gt_to_device(f(in), GT_CPU);
  if (!gt_requires_grad(found[0]))
    return;
  gt_manual_seed(1);
  gt_tensor weights = normal(gt_shape_of(found[0]), gt_dtype_of(found[0]));
  CHECK(gt_backward_with(found[0], GT_OPTIONS(gt_backward_options, .gradient = weights)));
  for (int i = 0; i < OPERANDS; i++)
    found[1 + i] = gt_is_null(leaves[i]) ? GT_NONE : gt_grad(leaves[i]);
}

static void compare(function f, gt_tensor a, gt_tensor b, gt_tensor c) {
  const gt_tensor operands[] = {a, b, c};
  gt_tensor wanted[1 + OPERANDS] = {0};
  gt_tensor got[1 + OPERANDS] = {0};
  gt_scope scope = gt_scope_begin();
  run_on(GT_CPU, f, operands, wanted);
  run_on(test_device, f, operands, got);
  for (int i = 0; i <= OPERANDS; i++) {
    if (gt_is_null(wanted[i]))
      continue;
    const gt_dtype dtype = gt_dtype_of(wanted[i]);
    const double share = dtype == GT_BF16 ? 0x1p-7 : dtype == GT_F32 ? 2e-5 : 1e-12;
    gt_tensor error = gt_sub(gt_cast(got[i], GT_F64), gt_cast(wanted[i], GT_F64));
    CHECK_NEAR(largest(error), 0, share * largest(wanted[i]));
  }
  gt_scope_end(scope);
}

static gt_tensor scatter(const gt_tensor *in) {
  return gt_scatter(gt_neg(in[0]), given.number, in[1], in[2], &given.scatter);
}

static void scatters_agree(void **state) {
  /* The dimension, the base's three sizes, and the index's size along that dimension. */
  static const int64_t cases[][5] = {
      {2, 3, 50, 300, 500},  {2, 1, 70, 20000, 9000}, {2, 40, 99, 5, 3},  {1, 3, 700, 45, 900},
      {0, 4000, 9, 11, 900}, {2, 1, 1, 70000, 90000}, {2, 2, 9, 5000, 7}, {0, 10, 1, 1, 50000}};
  for (int i = 0; i < COUNT_OF(cases) * COUNT_OF(FLOATS); i++) {
    const int64_t *c = cases[i / COUNT_OF(FLOATS)];
    const gt_dtype dtype = FLOATS[i % COUNT_OF(FLOATS)];
    const gt_shape base = GT_SHAPE(c[1], c[2], c[3]);
    gt_shape index = base;
    index.dims[given.number = c[0]] = c[4];
    for (int way = 0; way < 3; way++) {
      const gt_combine how = way < 2 ? GT_COMBINE_REPLACE : (gt_combine)(1 + i / 3 % 5);
      job_case("scatter %d, way %d", i, way);
      given.scatter = *GT_OPTIONS(gt_scatter_options, .combine = how, .in_place = way == 1);
      gt_set_grad_enabled(way != 1);
      gt_set_deterministic(i % 2);
      compare(scatter, normal(base, dtype), between(0, base.dims[c[0]], index),
              normal(index, dtype));
      gt_set_deterministic(false);
      gt_set_grad_enabled(true);
    }
  }
}

/* The index serves, shifted, for each dimension whose bit `number` has. */
static int list_indices(gt_tensor index, gt_tensor *indices) {
  for (int d = 0; d < 3; d++)
    indices[d] = given.number >> d & 1 ? gt_roll(index, GT_SHAPE(d), GT_DIMS(0)) : GT_NONE;
  return 3;
}

static gt_tensor read_indexed(const gt_tensor *in) {
  gt_tensor indices[3];
  return gt_index(in[0], indices, list_indices(in[1], indices));
}

static gt_tensor write_indexed(const gt_tensor *in) {
  gt_tensor indices[3];
  const int count = list_indices(in[1], indices);
  return gt_index_put(in[0], indices, count, gt_index(in[2], indices, count), &given.scatter);
}

static gt_tensor write_rows(const gt_tensor *in) {
  return gt_index_put(in[0], &in[1], 1, in[2], NULL);
}

static void indexing_agrees(void **state) {
  for (given.number = 1; given.number < 8; given.number++) {
    const gt_dtype dtype = FLOATS[given.number % COUNT_OF(FLOATS)];
    const gt_shape shape = GT_SHAPE(40, 41, given.number % 2 ? 64 : 43);
    gt_tensor index = between(-40, 40, GT_SHAPE(50, 3));
    job_case("indices %d", (int)given.number);
    compare(read_indexed, normal(shape, dtype), index, GT_NONE);
    for (gt_combine how = GT_COMBINE_REPLACE; how <= GT_COMBINE_SUM; how++) {
      given.scatter = *GT_OPTIONS(gt_scatter_options, .combine = how);
      compare(write_indexed, normal(shape, dtype), index, normal(shape, dtype));
    }
    compare(write_rows, normal(shape, dtype), index,
            normal(GT_SHAPE(50, 3, 41, shape.dims[2]), dtype));
  }
}

static gt_tensor nonzero(const gt_tensor *in) {
  return gt_nonzero(gt_slice(in[0], 0, 1, INT64_MAX, 1), given.number);
}

static void masks_agree(void **state) {
  const gt_shape shapes[] = {GT_SHAPE(70001), GT_SHAPE(30, 16, 101), GT_SHAPE(2, 4096)};
  for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
    job_case("mask %d", i);
    given.number = i % 2 ? 9000 : -1;
    compare(nonzero, gt_cast(between(0, 2 + i, shapes[i / 2]), GT_BOOL), GT_NONE, GT_NONE);
  }
}

/* With `channels_last`, the images are given as [N, H, W, C]. */
static gt_tensor images_of(gt_tensor x) {
  return given.channels_last ? gt_permute(x, GT_DIMS(0, 3, 1, 2)) : x;
}

static gt_shape image_shape(const int64_t *c) {
  return given.channels_last ? GT_SHAPE(c[0], c[2], c[3], c[1]) : GT_SHAPE(c[0], c[1], c[2], c[3]);
}

static gt_tensor interpolate(const gt_tensor *in) {
  return gt_interpolate(images_of(in[0]), given.sizes, &given.interpolate);
}

static gt_tensor pool(const gt_tensor *in) {
  return gt_add(gt_adaptive_max_pool(images_of(in[0]), given.sizes, NULL),
                gt_adaptive_avg_pool(images_of(in[0]), given.sizes));
}

static void resampling_agrees(void **state) {
  static const int64_t cases[][6] = {{3, 16, 20, 30, 40, 60}, {2, 5, 61, 47, 9, 300}};
  for (int i = 0; i < 24; i++) {
    const int64_t *c = cases[i % 2];
    const gt_interpolation mode = (gt_interpolation)(i / 4 % 4);
    job_case("resampling %d", i);
    given.channels_last = i / 2 % 2;
    given.sizes = GT_SHAPE(c[4], c[5]);
    given.interpolate = *GT_OPTIONS(
        gt_interpolate_options, .mode = i < 16 ? mode : GT_INTERPOLATE_CUBIC, .antialias = i >= 16);
    compare(i < 20 ? interpolate : pool, normal(image_shape(c), FLOATS[i < 20 ? i % 3 : 0]),
            GT_NONE, GT_NONE);
  }
}

static gt_tensor group_norm(const gt_tensor *in) {
  return gt_group_norm(images_of(in[0]), given.number, in[1], in[2], 1e-5);
}

static void group_norms_agree(void **state) {
  /* N, C, H, W and the groups. */
  static const int64_t cases[][5] = {{2, 320, 24, 24, 32},
                                     {1, 6, 101, 99, 2},
                                     {3, 1280, 3, 3, 4},
                                     {5, 8, 64, 80, 8},
                                     {2, 603, 2, 4, 1}};
  for (int i = 0; i < 6 * COUNT_OF(cases); i++) {
    const int64_t *c = cases[i / 6];
    job_case("group norm %d", i);
    given.channels_last = i % 2;
    given.number = c[4];
    gt_tensor x = gt_add(normal(image_shape(c), FLOATS[i % 3]), gt_scalar(3));
    compare(group_norm, x, normal(GT_SHAPE(c[1]), FLOATS[i % 3]),
            normal(GT_SHAPE(c[1]), FLOATS[i % 3]));
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(scatters_agree), JOB_TEST(indexing_agrees),
                                     JOB_TEST(masks_agree), JOB_TEST(resampling_agrees),
                                     JOB_TEST(group_norms_agree)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
