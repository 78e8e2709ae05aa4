/* Runs a scenario through the public API. */
#include "tests/attention_op/scenario.h"

#include <math.h>

gt_tensor tensor_of(const double *values, gt_shape shape, gt_dtype dtype, gt_layout layout) {
  const int ranks = gt_world_size();
  const gt_shape mesh = gt_placement_mesh(layout.placement);
  const bool in_parts = layout.sbp[0] == GT_P && mesh.ndim == 1 && mesh.dims[0] == ranks;
  const int others = ranks * (ranks - 1) / 2;
  const int weight = gt_rank() ? gt_rank() : 1 - others;
  void *elements = test_scratch(shape_count(&shape), sizeof(double));
  for (int64_t i = 0; i < shape_count(&shape); i++)
    element_store(elements, dtype, i, in_parts ? weight * values[i] : values[i]);
  if (!in_parts)
    return gt_from_host(elements, shape, dtype, layout);
  return gt_to_global(gt_from_host(elements, shape, dtype, GT_LOCAL(test_device)), layout);
}

double *values_of(gt_tensor t) {
  const gt_shape shape = gt_shape_of(t);
  double *values = test_scratch(shape_count(&shape), sizeof *values);
  gt_to_host(t, GT_F64, values, (size_t)shape_count(&shape) * sizeof *values);
  return values;
}

void expect_values(const char *what, gt_tensor t, const double *expected, double allowed) {
  if (!expect_that(!gt_is_null(t), "%s is missing: %s", what, gt_error()))
    return;
  const gt_shape shape = gt_shape_of(t);
  const double *actual = values_of(t);
  for (int64_t i = 0; i < shape_count(&shape); i++)
    if (!expect_that(fabs(actual[i] - expected[i]) <= allowed, "%s[%ld] is %g, not %g within %g",
                     what, (long)i, actual[i], expected[i], allowed))
      return;
}

static gt_layout layout_for(const scenario *is, int which) {
  gt_layout layout = gt_layout_broadcast(is->placement);
  for (int axis = 0; axis < COUNT_OF(is->sbp[which]); axis++)
    if (is->sbp[which][axis])
      layout.sbp[axis] = is->sbp[which][axis];
  return layout;
}

/* With equal scores and one-hot values, the output is the mask. It is taken on the CPU, unsplit, in
 * BMHK, and every other form of the call must drop the same probabilities. */
static const double *dropout_mask(const scenario *is, uint64_t seed) {
  gt_placement placement =
      gt_placement_is_local(is->placement) ? gt_placement_local(GT_CPU) : gt_placement_all(GT_CPU);
  const gt_shape shapes[] = {GT_SHAPE(is->rows, is->queries, is->heads, 1),
                             GT_SHAPE(is->rows, is->keys, 1, 1),
                             GT_SHAPE(is->rows, is->keys, 1, is->keys)};
  gt_tensor t[COUNT_OF(shapes)];
  for (int which = QUERY; which <= VALUE; which++) {
    double *values = test_scratch(shape_count(&shapes[which]), sizeof *values);
    for (int64_t i = 0; which == VALUE && i < is->rows * is->keys; i++)
      values[i * is->keys + i % is->keys] = 1;
    t[which] = tensor_of(values, shapes[which], GT_F32, GT_ON(placement, GT_B));
  }
  gt_manual_seed(seed);
  return values_of(gt_attention(t[QUERY], t[KEY], t[VALUE],
                                GT_OPTIONS(gt_attention_options, .dropout = is->dropout)));
}

static gt_tensor forward(const data *d, const gt_tensor *t) {
  const scenario *is = &d->is;
  if (is->autocast)
    gt_autocast_begin(test_device, is->dtype);
  const gt_attention_options options = {.size = sizeof options,
                                        .query_layout = is->layout,
                                        .key_layout = is->key_layout,
                                        .value_layout = is->value_layout,
                                        .output_layout = is->output_layout,
                                        .head_size = is->head_size,
                                        .mask = is->mask,
                                        .diagonal_offset = is->offset,
                                        .window = is->window,
                                        .bias = t[BIAS],
                                        .scale = is->scale,
                                        .dropout = is->dropout,
                                        .query_seq_start = t[QUERY_STARTS],
                                        .key_seq_start =
                                            is->has_key_slots ? t[KEY_STARTS] : GT_NONE,
                                        .query_max_seq_len = d->longest_query,
                                        .key_max_seq_len = is->has_key_slots ? d->longest_key : 0,
                                        .key_seq_len = t[KEY_LENGTHS],
                                        .backend = is->backend};
  gt_tensor out = gt_attention(t[QUERY], t[KEY], t[VALUE], &options);
  if (is->autocast)
    gt_autocast_end();
  return out;
}

static void expect_results(const data *d, const gt_tensor *t) {
  static const char *const names[] = {"dquery", "dkey", "dvalue", "dbias", "out"};
  const gt_dtype dtype = d->is.dtype;
  const results exact = expected_results(d, GT_F64);
  const results naive = dtype_is_half(dtype) ? expected_results(d, dtype) : exact;
  for (int which = QUERY; which <= OUT; which++) {
    if (!d->tensors[which].values)
      continue;
    double largest = 1;
    double naive_error = 0;
    for (int64_t i = 0; i < shape_count(&d->tensors[which].shape); i++) {
      largest = fmax(largest, fabs(exact.of[which][i]));
      naive_error = fmax(naive_error, fabs(naive.of[which][i] - exact.of[which][i]));
    }
    /* Twice the error of naive attention in the same dtype, and the rounding of long sums. */
    expect_values(names[which], which == OUT ? t[OUT] : gt_grad(t[which]), exact.of[which],
                  2 * naive_error + 32 * test_epsilon(dtype_compute(dtype)) * largest);
  }
}

static bool expect_output_form(const data *d, gt_tensor out) {
  if (!expect_that(!gt_is_null(out), "the call failed: %s", gt_error()))
    return false;
  const gt_shape shape = gt_shape_of(out);
  const gt_layout layout = gt_layout_of(out);
  char text[256];
  gt_describe(out, text, sizeof text);
  bool right = shape_equal(&shape, &d->tensors[OUT].shape) && gt_dtype_of(out) == d->is.dtype;
  for (int axis = 0; axis < COUNT_OF(d->is.sbp[OUT]); axis++)
    right &= !d->is.sbp[OUT][axis] || d->is.sbp[OUT][axis] == layout.sbp[axis];
  return expect_that(right, "the output is %s", text);
}

static void run(data *d) {
  const scenario *is = &d->is;
  const uint64_t seed = test_random();
  if (is->dropout > 0)
    d->kept = dropout_mask(is, seed);
  gt_tensor t[TENSORS] = {GT_NONE};
  for (int which = 0; which < TENSORS; which++) {
    const host_tensor *host = &d->tensors[which];
    if (!host->values || which == OUT)
      continue;
    gt_dtype dtype = is->autocast ? GT_F32 : is->dtype;
    t[which] =
        tensor_of(host->values, host->shape, which < OUT ? dtype : GT_I32, layout_for(is, which));
    if (which < OUT)
      gt_set_requires_grad(t[which], true);
  }
  gt_manual_seed(seed);
  gt_collective_reset();
  t[OUT] = forward(d, t);
  if (!expect_output_form(d, t[OUT]))
    return;
  gt_tensor dout =
      tensor_of(d->tensors[OUT].values, d->tensors[OUT].shape, is->dtype, gt_layout_of(t[OUT]));
  if (!gt_backward_with(t[OUT], GT_OPTIONS(gt_backward_options, .gradient = dout)))
    return;
  expect_that(!is->communicates_nothing || gt_collective_count(GT_ANY_COLLECTIVE) == 0,
              "it made %ld collectives", (long)gt_collective_count(GT_ANY_COLLECTIVE));
  expect_results(d, t);
}

void check(scenario is) {
  data *d = data_create(is);
  gt_scope scope = gt_scope_begin();
  run(d);
  gt_scope_end(scope);
}

int reseed(void **state) {
  test_seed(1);
  gt_manual_seed(1);
  return 0;
}

int run_job(int argc, char **argv, const struct CMUnitTest *tests, int count) {
  if (!test_choose_device(argc, argv))
    return EXIT_SKIPPED;
  gt_init(&argc, &argv);
  gt_set_error_mode(GT_ERRORS_RETURN);
  int failed = _cmocka_run_group_tests(argv[0], tests, (size_t)count, NULL, NULL);
  gt_finalize();
  return failed;
}
