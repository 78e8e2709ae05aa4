/* One linear layer in FP8 and its gradients, against an emulation, on every layout. */
#include "fusion/fusion.h"
#include "runtime/shape.h"
#include "sbp/layout.h"
#include "sbp/overlap.h"
#include "tests/engine/job.h"
#include "tests/fp8/emulation.h"

#include <math.h>
#include <stdlib.h>

#ifdef GESTALT_WITH_CUDA
#include "runtime/cuda.h"
#endif

enum { X, WEIGHT, BIAS, Y, TENSORS };

typedef struct layer {
  gt_fp8_scaling scaling;
  gt_shape shapes[TENSORS];
  double *given[TENSORS];    /* for Y, its gradient */
  double *expected[TENSORS]; /* for the others, their gradients */
} layer;

/* The elements have few bits, so that the parts of a P add up exactly. One row is much larger than
 * the rest, so a shard's own maximum would give other results. */
static double *draw(const gt_shape *shape) {
  const int64_t count = shape_count(shape);
  double *values = calloc((size_t)count + 1, sizeof *values);
  for (int64_t i = 0; i < count; i++)
    values[i] = (double)test_between(-127, 127) / 128;
  values[count / 3] = 2.75;
  return values;
}

static layer make_layer(gt_fp8_scaling scaling, gt_shape x, int64_t n) {
  const int64_t k = x.dims[x.ndim - 1];
  const int64_t m = shape_count(&x) / k;
  const int64_t block = scaling == GT_FP8_PER_BLOCK ? 128 : 0;
  layer l = {scaling, {x, GT_SHAPE(n, k), GT_SHAPE(n), x}};
  l.shapes[Y].dims[x.ndim - 1] = n;
  for (int i = 0; i < TENSORS; i++)
    l.given[i] = draw(&l.shapes[i]);
  const matrix rows = {l.given[X], m, k, k, 1};
  const matrix weight = {l.given[WEIGHT], n, k, k, 1};
  const matrix dy = {l.given[Y], m, n, n, 1};
  const number_format *of_gradient = block ? &E4M3 : &E5M2;
  l.expected[Y] = emulated_product(rows, &E4M3, weight, block);
  l.expected[X] = emulated_product(dy, of_gradient, transposed(weight), block);
  l.expected[WEIGHT] = emulated_product(transposed(dy), of_gradient, transposed(rows), block);
  l.expected[BIAS] = calloc((size_t)n, sizeof(double));
  for (int64_t i = 0; i < m * n; i++) {
    l.expected[Y][i] += l.given[BIAS][i % n];
    l.expected[BIAS][i % n] += l.given[Y][i];
  }
  return l;
}

static void destroy(layer *l) {
  for (int i = 0; i < TENSORS; i++) {
    free(l->given[i]);
    free(l->expected[i]);
  }
}

static gt_tensor place(const layer *l, int which, gt_layout layout) {
  const gt_layout whole = gt_layout_broadcast(layout.placement);
  gt_tensor t = gt_cast(gt_from_host(l->given[which], l->shapes[which], GT_F64, whole), GT_F32);
  if (!layout_has(&layout, GT_P))
    return gt_to_global(t, layout);
  gt_tensor flipped = gt_to_global(gt_flip(t, GT_DIMS(-1)), whole);
  gt_tensor rest = gt_to_global(gt_sub(t, flipped), layout_replace(layout, GT_P, GT_S(0)));
  return gt_add(gt_to_global(rest, layout), gt_to_global(flipped, layout));
}

/* As a share of the largest that is expected. */
static double error_of(gt_tensor t, const double *expected) {
  const gt_shape shape = gt_shape_of(t);
  const size_t count = (size_t)shape_count(&shape);
  double *found = calloc(count + 1, sizeof *found);
  double largest = 0x1p-100;
  double error = gt_to_host(t, GT_F64, found, count * sizeof *found) ? 0 : NAN;
  for (size_t i = 0; i < count; i++) {
    largest = fmax(largest, fabs(expected[i]));
    error = isnan(error) || error >= fabs(found[i] - expected[i]) ? error
                                                                  : fabs(found[i] - expected[i]);
  }
  free(found);
  return error / largest;
}

/* A result is rounded to bf16, and so is each part of one that is P. */
static const double TOLERANCE = 0x1p-7;

/* Sets the error in each result. */
static void run(const layer *l, gt_layout x, gt_layout weight, bool exempt, double *errors) {
  gt_scope scope = gt_scope_begin();
  const gt_layout layouts[] = {x, weight, gt_layout_broadcast(x.placement)};
  gt_tensor in[Y];
  for (int i = 0; i < Y; i++)
    gt_set_requires_grad(in[i] = place(l, i, layouts[i]), true);
  gt_autocast_begin_fp8(test_device, &in[WEIGHT], exempt,
                        GT_OPTIONS(gt_fp8_options, .scaling = l->scaling));
  gt_tensor y = gt_linear(in[X], in[WEIGHT], in[BIAS]);
  gt_autocast_end();
  CHECK(gt_dtype_of(y) == GT_BF16);
  gt_backward(gt_sum(gt_mul(y, place(l, Y, layouts[BIAS])), GT_ALL_DIMS, false));
  for (int i = 0; i < TENSORS; i++)
    errors[i] = error_of(i == Y ? y : gt_grad(in[i]), l->expected[i]);
  gt_scope_end(scope);
}

/* Takes every `step`th pair of layouts. */
static void check_layouts(gt_placement placement, gt_shape x, int64_t n, int step) {
  const int weights = layout_count(placement, 2);
  for (gt_fp8_scaling scaling = GT_FP8_PER_TENSOR; scaling <= GT_FP8_PER_BLOCK; scaling++) {
    layer l = make_layer(scaling, x, n);
    for (int i = 0; i < layout_count(placement, x.ndim) * weights; i += step) {
      const gt_layout of_x = layout_number(placement, x.ndim, i / weights);
      const gt_layout of_weight = layout_number(placement, 2, i % weights);
      double errors[TENSORS];
      run(&l, of_x, of_weight, false, errors);
      for (int t = 0; t < TENSORS; t++) {
        job_case("scaling %d, x %s %s, weight %s, result %d", scaling, shape_text(&x).text,
                 sbp_text(&of_x).text, sbp_text(&of_weight).text, t);
        CHECK_NEAR(errors[t], 0, TOLERANCE);
      }
    }
    destroy(&l);
  }
}

static void it_matches_on_uneven_and_empty_shards(void **state) {
  gt_placement all = gt_placement_all(test_device);
  const bool alone = gt_world_size() == 1;
  check_layouts(all, GT_SHAPE(3, 5, 16), 48, alone ? 7 : 1);
  check_layouts(all, GT_SHAPE(131, 144), 16, 5);
  check_layouts(all, GT_SHAPE(32), 16, 5);
  check_layouts(all, GT_SHAPE(0, 32), 16, 5);
}

/* The second mesh leaves two ranks out. Its shards are whole blocks. */
static void it_matches_on_other_meshes(void **state) {
  const int ranks[] = {0, 1, 2, 3};
  const bool alone = gt_world_size() == 1;
  if (!alone) /* ranks that share a GPU take turns on it, which is slow */
    check_layouts(gt_placement_create(test_device, GT_SHAPE(2, 2), ranks), GT_SHAPE(2, 3, 32), 16,
                  test_device == GT_CPU ? 1 : 23);
  check_layouts(gt_placement_create(test_device, GT_SHAPE(alone ? 1 : 2), ranks),
                GT_SHAPE(1, 256, 256), 256, alone ? 20 : 3);
}

/* As sequence parallelism gathers a large input, and here its bytes. */
static void check_input_in_pieces(int64_t rows) {
  const overlap_settings usual = overlap;
  const int64_t least = fusion.least_elements;
  layer l = make_layer(GT_FP8_PER_TENSOR, GT_SHAPE(rows, 7, 16), 256);
  int64_t collectives[2];
  fusion.least_elements = 0;
  for (int in_pieces = 0; in_pieces < 2; in_pieces++) {
    double errors[TENSORS];
    overlap = (overlap_settings){.on_cpu = true, .least_bytes = in_pieces ? 1 : INT64_MAX};
    gt_collective_reset();
    run(&l, ALL(GT_S(1)), ALL(GT_S(0)), false, errors);
    collectives[in_pieces] = gt_collective_count(GT_ANY_COLLECTIVE);
    for (int t = 0; t < TENSORS; t++)
      CHECK_NEAR(errors[t], 0, TOLERANCE);
  }
  overlap = usual;
  fusion.least_elements = least;
  CHECK(gt_world_size() == 1 || rows == 1 || collectives[1] > collectives[0]);
  destroy(&l);
}

static void it_matches_when_the_input_arrives_in_pieces(void **state) {
  check_input_in_pieces(5);
  check_input_in_pieces(1);
}

/* This also shows that the tolerance can tell FP8 from bf16. */
static void an_exempt_layer_stays_in_bf16(void **state) {
  layer l = make_layer(GT_FP8_PER_TENSOR, GT_SHAPE(8, 32), 16);
  double errors[TENSORS];
  run(&l, ALL(GT_S(0)), ALL(GT_B), true, errors);
  CHECK(errors[Y] > 2 * TOLERANCE && errors[X] > 2 * TOLERANCE && errors[WEIGHT] > 2 * TOLERANCE);
#ifdef GESTALT_WITH_CUDA
  if (test_device == GT_CUDA) {
    const int architecture = gpu.architecture;
    double without_fp8[TENSORS];
    gpu.architecture = 80;
    run(&l, ALL(GT_S(0)), ALL(GT_B), false, without_fp8);
    gpu.architecture = architecture;
    CHECK_NEAR(without_fp8[Y], errors[Y], TOLERANCE);
  }
#endif
  destroy(&l);
}

/* The value is in the last row, and so on one rank only. */
static gt_tensor layer_with(double value, gt_fp8_scaling scaling) {
  gt_tensor x = gt_zeros(GT_SHAPE(4, 16), GT_F32, ALL(GT_S(0)));
  gt_write(x, (int64_t[]){3, 5}, gt_full(GT_SHAPE(1, 1), value, GT_F32, ALL(GT_B)));
  gt_autocast_begin_fp8(test_device, NULL, 0, GT_OPTIONS(gt_fp8_options, .scaling = scaling));
  gt_tensor y = gt_linear(x, gt_ones(GT_SHAPE(16, 16), GT_F32, ALL(GT_B)), GT_NONE);
  gt_autocast_end();
  return gt_sum(gt_cast(y, GT_F32), GT_DIMS(1), false);
}

static void special_values_are_not_hidden(void **state) {
  for (gt_fp8_scaling scaling = GT_FP8_PER_TENSOR; scaling <= GT_FP8_PER_BLOCK; scaling++) {
    CHECK_VALUES(layer_with(0, scaling), 0, 0, 0, 0);
    CHECK_VALUES(layer_with(0x1p100, scaling), 0, 0, 0, 0x1p104);
    CHECK_VALUES(layer_with(0x1p-90, scaling), 0, 0, 0, 0x1p-86);
    const bool spreads = scaling == GT_FP8_PER_TENSOR;
    CHECK_VALUES(gt_isnan(layer_with(NAN, scaling)), spreads, spreads, spreads, 1);
    CHECK_VALUES(gt_isnan(layer_with(-INFINITY, scaling)), spreads, spreads, spreads, 1);
  }
}

static void the_fused_loss_stays_in_bf16_on_every_layout(void **state) {
  gt_manual_seed(0);
  gt_tensor x = gt_randn(GT_SHAPE(4, 32), GT_F32, ALL(GT_B));
  gt_tensor weight = gt_randn(GT_SHAPE(16, 32), GT_F32, ALL(GT_B));
  gt_tensor labels = gt_randint(0, 16, GT_SHAPE(4), GT_I64, ALL(GT_B));
  const gt_sbp splits[] = {GT_B, GT_S(0), GT_S(1)};
  for (int i = 0; i < COUNT_OF(splits); i++) {
    gt_tensor placed = gt_to_global(weight, ALL(splits[i]));
    gt_autocast_begin(test_device, GT_BF16);
    gt_tensor expected = gt_linear_cross_entropy(x, placed, labels, NULL);
    gt_autocast_begin_fp8(test_device, NULL, 0, NULL);
    gt_tensor found = gt_linear_cross_entropy(x, placed, labels, NULL);
    gt_autocast_end();
    gt_autocast_end();
    CHECK_SAME(found, expected, 1e-5);
  }
}

static void the_table_says_which_ops_take_part(void **state) {
  CHECK(gt_autocast_takes_fp8("linear") && gt_autocast_takes_fp8("linear_activation"));
  CHECK(!gt_autocast_takes_fp8("matmul") && !gt_autocast_takes_fp8("linear_cross_entropy"));
  gt_autocast_set_policy("linear", GT_AUTOCAST_FULL);
  CHECK(!gt_autocast_takes_fp8("linear"));
  CHECK_VALUES(layer_with(1 + 0x1p-10, GT_FP8_PER_TENSOR), 0, 0, 0, 16 + 0x1p-6);
  gt_autocast_set_policy("linear", GT_AUTOCAST_LOW);
  CHECK_REFUSED(gt_autocast_begin_fp8(test_device, NULL, 1, NULL), "*list of the exempt*");
  CHECK_REFUSED(
      gt_autocast_begin_fp8(test_device, NULL, 0, GT_OPTIONS(gt_fp8_options, .scaling = 2)),
      "*not a way of scaling*");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(it_matches_on_uneven_and_empty_shards),
                                     JOB_TEST(it_matches_on_other_meshes),
                                     JOB_TEST(an_exempt_layer_stays_in_bf16),
                                     JOB_TEST(special_values_are_not_hidden),
                                     JOB_TEST(it_matches_when_the_input_arrives_in_pieces),
                                     JOB_TEST(the_fused_loss_stays_in_bf16_on_every_layout),
                                     JOB_TEST(the_table_says_which_ops_take_part)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
