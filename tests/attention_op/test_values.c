/* gt_attention and its gradients against the definition, on one rank. */
#include "tests/attention_op/scenario.h"

#include <float.h>
#include <math.h>

#define DOCUMENTS .sequences = 4, .query_lengths = {3, 0, 1, 130}
#define CACHE                                                                                      \
  .sequences = 4, .query_lengths = {1, 40, 0, 9}, .has_key_slots = true,                           \
  .key_slots = {70, 70, 20, 66}, .has_key_lengths = true, .used_keys = {65, 50, 5, 0}

static void check_in_two_dtypes(const scenario *cases, int count) {
  for (int i = 0; i < count; i++) {
    scenario is = cases[i];
    is.dtype = i % 2 ? GT_F32 : GT_F64;
    check(is);
    is.dtype = i % 2 ? GT_F16 : GT_BF16;
    check(is);
  }
}

static gt_tensor local(const double *values, gt_shape shape, gt_dtype dtype) {
  return tensor_of(values, shape, dtype, GT_LOCAL(test_device));
}

static gt_tensor random_leaf(gt_shape shape, gt_dtype dtype) {
  gt_tensor t = gt_randn(shape, dtype, GT_LOCAL(test_device));
  gt_set_requires_grad(t, true);
  return t;
}

static void layout_names(void **state) {
  static const char *const names[] = {"BMHK",     "BHMK",      "MBHK",     "BM(HK)",  "MB(HK)",
                                      "BM(H2K)",  "MB(H2K)",   "BM(H3K)",  "MB(H3K)", "(BM)HK",
                                      "(BM)(HK)", "(BM)(H2K)", "(BM)(H3K)"};
  assert_int_equal(COUNT_OF(names), LAST_LAYOUT);
  for (int layout = FIRST_LAYOUT; layout <= LAST_LAYOUT; layout++) {
    assert_string_equal(gt_attention_layout_name(layout), names[layout - FIRST_LAYOUT]);
    assert_int_equal(gt_attention_layout_parse(names[layout - FIRST_LAYOUT]), layout);
  }
  assert_string_equal(gt_attention_layout_name(GT_ATTENTION_LAYOUT_DEFAULT), "invalid");
  assert_string_equal(gt_attention_layout_name(LAST_LAYOUT + 1), "invalid");
}

/* Each layout in each role that it can take, with the tensors that it holds left out. */
static void every_layout(void **state) {
  for (int layout = FIRST_LAYOUT; layout <= LAST_LAYOUT; layout++) {
    const int parts = layout_parts(layout);
    const gt_attention_layout plain = layout_is_packed(layout) ? GT_BM_H_K : GT_BMHK;
    scenario is = {.layout = parts == 2 ? plain : (gt_attention_layout)layout,
                   .key_layout = layout,
                   .output_layout = parts == 1 ? (gt_attention_layout)layout : plain,
                   .key_left_out = parts == 3,
                   .value_left_out = parts > 1,
                   .queries = 67,
                   .heads = 3,
                   .head_size = 16,
                   .sequences = layout_is_packed(layout) ? 2 : 0,
                   .query_lengths = {67, 30},
                   CAUSAL};
    check_in_two_dtypes((scenario[]){is, is}, 2);
  }
  test_end();
}

static void head_sizes(void **state) {
  const int64_t sizes[][2] = {{1, 3},   {40, 40},   {64, 64},   {80, 80},
                              {96, 96}, {128, 128}, {192, 128}, {256, 256}};
  for (int i = 0; i < COUNT_OF(sizes); i++)
    check((scenario){.dtype = i % 2 ? GT_F16 : GT_BF16,
                     .layout = GT_B_M_HK,
                     .rows = 1,
                     .queries = 63 + i % 3,
                     .keys = 129 - i % 3,
                     .head_size = sizes[i][0],
                     .value_size = sizes[i][1]});
  test_end();
}

static void features(void **state) {
  const scenario cases[] = {
      {.queries = 40, .keys = 70, CAUSAL, .offset = 9},
      {.queries = 70, .keys = 40, .mask = GT_CAUSAL_FROM_BOTTOM_RIGHT},
      {.queries = 130, CAUSAL, .window = 20, .offset = -3},
      {.queries = 50, .scale = 0.7},
      {.queries = 50, .scale = GT_ZERO, CAUSAL},
      {.layout = GT_BM_H3K, FUSED, DOCUMENTS, CAUSAL},
      {.layout = GT_BM_H_K, DOCUMENTS, .head_size = 64},
      {.layout = GT_B_M_H3K, FUSED, DOCUMENTS, .padding = 5, CAUSAL},
      {.layout = GT_BM_HK,
       .key_layout = GT_BM_H2K,
       .value_left_out = true,
       CACHE,
       .mask = GT_CAUSAL_FROM_BOTTOM_RIGHT},
      {.queries = 20, .keys = 90, .has_key_lengths = true, .used_keys = {77, 0}},
      {.queries = 66, .heads = 6, .key_heads = 2, CAUSAL},
      {.queries = 66, .heads = 4, .key_heads = 1, .value_size = 24},
      {.queries = 40, .keys = 50, .bias = GT_SHAPE(2, 2, 40, 50)},
      {.queries = 40, .keys = 50, .bias = GT_SHAPE(2, 48, 56), CAUSAL},
      {.queries = 40, .keys = 150, .bias = GT_SHAPE(150)},
      {.layout = GT_BM_H_K, CACHE, .bias = GT_SHAPE(4, 1, 40, 72)},
      {.queries = 70, .dropout = 0.2, CAUSAL},
      {.layout = GT_BM_H3K, FUSED, DOCUMENTS, .dropout = 0.5}};
  check_in_two_dtypes(cases, COUNT_OF(cases));
  test_end();
}

static void empty_tensors(void **state) {
  const scenario cases[] = {{.rows = -1},
                            {.queries = -1, .keys = 3, .bias = GT_SHAPE(3)},
                            {.keys = -1},
                            {.heads = -1, .layout = GT_B_M_HK},
                            {.layout = GT_BM_H3K, FUSED, .sequences = 2}};
  check_in_two_dtypes(cases, COUNT_OF(cases));
  test_end();
}

static void random_calls(void **state) {
  for (int i = 0; i < 500; i++) {
    scenario is = random_scenario();
    is.placement = i % 2 ? gt_placement_local(test_device) : NULL;
    check(is);
  }
  test_end();
}

static void autocast(void **state) {
  for (gt_dtype dtype = GT_F16; dtype <= GT_BF16; dtype++) {
    check((scenario){.dtype = dtype, .autocast = true, .layout = GT_B_M_H3K, FUSED, .queries = 70});
    check((scenario){.dtype = dtype, .autocast = true, .queries = 40, .bias = GT_SHAPE(40, 40)});
  }
  test_end();
}

static void expect_form(gt_tensor t, gt_shape shape, gt_dtype dtype) {
  gt_shape actual = gt_shape_of(t);
  expect_that(shape_equal(&actual, &shape) && gt_dtype_of(t) == dtype, "%s %s is not %s %s",
              shape_text(&actual).text, gt_dtype_name(gt_dtype_of(t)), shape_text(&shape).text,
              gt_dtype_name(dtype));
}

static void defaults(void **state) {
  test_case("defaults");
  gt_tensor heads = random_leaf(GT_SHAPE(2, 5, 3, 4), GT_F32);
  gt_tensor merged = random_leaf(GT_SHAPE(2, 5, 12), GT_BF16);
  gt_tensor fused = random_leaf(GT_SHAPE(2, 5, 36), GT_BF16);
  gt_tensor pairs = random_leaf(GT_SHAPE(2, 7, 8), GT_F64);
  expect_form(gt_attention(heads, heads, heads, NULL), GT_SHAPE(2, 5, 3, 4), GT_F32);
  const gt_attention_options *options = OPTIONS(.query_layout = GT_B_M_H3K, .head_size = 4);
  expect_form(gt_attention(fused, GT_NONE, GT_NONE, options), GT_SHAPE(2, 5, 12), GT_BF16);
  expect_form(gt_attention(fused, merged, merged, options), GT_SHAPE(2, 5, 12), GT_BF16);
  expect_form(gt_attention(heads, pairs, GT_NONE, OPTIONS(.key_layout = GT_B_M_H2K)),
              GT_SHAPE(2, 5, 3, 4), GT_F64);
  /* The value's heads tell the head size. */
  expect_form(gt_attention(merged, merged, heads,
                           OPTIONS(.query_layout = GT_B_M_HK, .value_layout = GT_BMHK)),
              GT_SHAPE(2, 5, 12), GT_F32);
  test_end();
}

/* Channels that are not adjacent, a key and a gradient that repeat elements, and strided starts. */
static void views(void **state) {
  test_case("views");
  gt_tensor base = random_leaf(GT_SHAPE(2, 8, 3, 9), GT_F64);
  gt_tensor shared = random_leaf(GT_SHAPE(1, 9, 1, 8), GT_F64);
  gt_tensor totals = local((double[]){0, 7, 4, 7, 9, 7, 0, 7, 1, 7, 8, 7}, GT_SHAPE(2, 6), GT_I32);
  const double *expected[3];
  for (int viewed = 0; viewed < 2; viewed++) {
    gt_tensor t[] = {gt_transpose(base, 1, 3), gt_expand(shared, GT_SHAPE(2, 9, 3, 8)),
                     gt_slice(totals, 1, 0, INT64_MAX, 2),
                     gt_expand(local((double[]){2}, GT_SHAPE(1), GT_F64), GT_SHAPE(2, 9, 3, 8))};
    for (int i = 0; !viewed && i < COUNT_OF(t); i++)
      t[i] = gt_contiguous(t[i]);
    gt_tensor out = gt_attention(t[0], t[1], t[0], OPTIONS(.query_seq_start = t[2]));
    gt_backward_with(out, GT_OPTIONS(gt_backward_options, .gradient = t[3]));
    const gt_tensor found[] = {out, gt_grad(base), gt_grad(shared)};
    for (int i = 0; i < COUNT_OF(found); i++) {
      if (viewed)
        expect_values("a result", found[i], expected[i], 1e-12);
      expected[i] = values_of(found[i]);
    }
    gt_zero_grad(base);
    gt_zero_grad(shared);
  }
  test_end();
}

static void one_key(void **state) {
  for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
    test_case("one key in %s", gt_dtype_name(dtype));
    const gt_shape shape = GT_SHAPE(1, 1, 2, 64);
    gt_tensor query = random_leaf(shape, dtype);
    gt_tensor key = random_leaf(shape, dtype);
    gt_tensor value = random_leaf(shape, dtype);
    gt_tensor out = gt_attention(query, key, value, NULL);
    gt_backward_with(out, GT_OPTIONS(gt_backward_options, .gradient = gt_detach(query)));
    const double *zeros = test_scratch(shape_count(&shape), sizeof(double));
    expect_values("out", out, values_of(value), 0);
    expect_values("dvalue", gt_grad(value), values_of(query), 0);
    expect_values("dquery", gt_grad(query), zeros, 32 * test_epsilon(dtype_compute(dtype)));
    expect_values("dkey", gt_grad(key), zeros, 32 * test_epsilon(dtype_compute(dtype)));
  }
  test_end();
}

/* Zero queries have equal scores, so a bias that is the same for all of a query's keys changes
 * nothing. The head sizes are for the tuned kernels and the general ones. */
static void check_hidden_keys(gt_dtype dtype, double mask, int64_t keys, int64_t head_size) {
  test_case("%d keys of %d %s, all masked by %g", (int)keys, (int)head_size, gt_dtype_name(dtype),
            mask);
  const gt_shape shape = GT_SHAPE(1, 3, 2, head_size);
  gt_tensor bias = gt_expand(
      gt_cast(local((double[]){mask, 0, mask}, GT_SHAPE(3, 1), GT_F64), dtype), GT_SHAPE(3, keys));
  gt_tensor dout = gt_detach(random_leaf(shape, dtype));
  gt_tensor leaves[] = {gt_parameter(gt_zeros(shape, dtype, GT_LOCAL(test_device))),
                        random_leaf(GT_SHAPE(1, keys, 2, head_size), dtype),
                        random_leaf(GT_SHAPE(1, keys, 2, head_size), dtype)};
  const double *unmasked[COUNT_OF(leaves)];
  for (int masked = 0; masked < 2; masked++) {
    gt_backward_with(
        gt_attention(leaves[0], leaves[1], leaves[2], OPTIONS(.bias = masked ? bias : GT_NONE)),
        GT_OPTIONS(gt_backward_options, .gradient = dout));
    for (int i = 0; i < COUNT_OF(leaves); i++) {
      if (masked)
        expect_values("a gradient", gt_grad(leaves[i]), unmasked[i],
                      (dtype_is_half(dtype) ? 8 : 64) * test_epsilon(dtype));
      else
        unmasked[i] = values_of(gt_grad(leaves[i]));
      gt_zero_grad(leaves[i]);
    }
  }
}

static void keys_that_a_finite_mask_hides(void **state) {
  static const double lowest[] = {
      [GT_F16] = -65504, [GT_BF16] = -0x1.FEp127, [GT_F32] = -FLT_MAX, [GT_F64] = -DBL_MAX};
  for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++)
    for (int i = 0; i < 8; i++)
      check_hidden_keys(dtype, i & 1 ? lowest[dtype] : fmax(-1e9, lowest[dtype]), i & 2 ? 4 : 150,
                        i & 4 ? 64 : 5);
  test_end();
}

/* With equal scores, a query gives the mean of the values that it sees. */
static void two_queries_five_keys(void **state) {
  test_case("two queries and five keys");
  gt_tensor query = local((double[2]){0}, GT_SHAPE(1, 2, 1, 1), GT_F32);
  gt_tensor key = local((double[]){1, 2, 3, 4, 5}, GT_SHAPE(1, 5, 1, 1), GT_F32);
  const struct {
    const gt_attention_options *options;
    double means[2];
  } cases[] = {{NULL, {3, 3}},
               {OPTIONS(CAUSAL), {1, 1.5}},
               {OPTIONS(.mask = GT_CAUSAL_FROM_BOTTOM_RIGHT), {2.5, 3}},
               {OPTIONS(CAUSAL, .diagonal_offset = -1), {0, 1}},
               {OPTIONS(.mask = GT_CAUSAL_FROM_BOTTOM_RIGHT, .window = 2), {3.5, 4.5}},
               {OPTIONS(.mask = GT_CAUSAL_FROM_BOTTOM_RIGHT,
                        .key_seq_len = local((double[]){3}, GT_SHAPE(1), GT_I32)),
                {1.5, 2}}};
  for (int i = 0; i < COUNT_OF(cases); i++)
    expect_values("out", gt_attention(query, key, key, cases[i].options), cases[i].means, 1e-6);
  test_end();
}

/* With equal scores and values of 1, the output is the share kept over the share expected. */
static void dropout_draws(void **state) {
  enum { TOKENS = 256 };
  test_case("dropout");
  const double rate = 0.25;
  gt_tensor ones = gt_ones(GT_SHAPE(1, TOKENS, 1, 1), GT_F32, GT_LOCAL(test_device));
  const double *first = values_of(gt_attention(ones, ones, ones, OPTIONS(.dropout = rate)));
  const double *second = values_of(gt_attention(ones, ones, ones, OPTIONS(.dropout = rate)));
  double mean = 0;
  int differences = 0;
  for (int i = 0; i < TOKENS; i++) {
    mean += first[i] / TOKENS;
    differences += first[i] != second[i];
  }
  expect_that(fabs(mean - 1) < 4 * sqrt(rate / (1 - rate)) / TOKENS, "the mean is %g", mean);
  expect_that(differences > TOKENS / 2, "two calls differ in %d queries", differences);
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {TEST(layout_names),
                                     TEST(every_layout),
                                     TEST(head_sizes),
                                     TEST(features),
                                     TEST(empty_tensors),
                                     TEST(random_calls),
                                     TEST(autocast),
                                     TEST(defaults),
                                     TEST(views),
                                     TEST(one_key),
                                     TEST(keys_that_a_finite_mask_hides),
                                     TEST(two_queries_five_keys),
                                     TEST(dropout_draws)};
  return run_job(argc, argv, tests, COUNT_OF(tests));
}
