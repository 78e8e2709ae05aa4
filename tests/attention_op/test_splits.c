/* gt_attention on several ranks: the same results on every layout, and what each split costs. */
#include "tests/attention_op/scenario.h"

static scenario in_layout(gt_attention_layout layout) {
  const int parts = layout_parts(layout);
  const gt_attention_layout plain = layout_is_packed(layout) ? GT_BM_HK : GT_M_B_HK;
  return (scenario){.layout = parts == 2 ? plain : layout,
                    .key_layout = layout,
                    .value_layout = layout,
                    .output_layout = parts == 1 ? layout : plain,
                    .key_left_out = parts == 3,
                    .value_left_out = parts > 1,
                    .rows = 3,
                    .heads = gt_world_size(),
                    .head_size = 4,
                    .sequences = layout_is_packed(layout) ? 3 : 0,
                    .query_lengths = {3, 0, 6},
                    .dropout = 0.2,
                    CAUSAL};
}

static scenario for_free(scenario is) {
  is.communicates_nothing = true;
  return is;
}

static void batch_is_free(void **state) {
  for (int layout = FIRST_LAYOUT; !layout_is_packed(layout); layout++)
    check(for_free(split_on(in_layout(layout), 0, 'B')));
  scenario documents = in_layout(GT_B_M_H3K);
  documents.sequences = 3;
  documents.has_key_lengths = true;
  documents.used_keys[2] = 4;
  documents.sbp[QUERY_STARTS][0] = GT_S(0); /* and the lengths are B */
  documents.bias = GT_SHAPE(3, 1, 9, 12);
  documents.sbp[BIAS][0] = GT_S(0);
  check(for_free(split_on(documents, 0, 'B')));
  test_end();
}

static void heads_are_free(void **state) {
  for (int layout = FIRST_LAYOUT; layout <= LAST_LAYOUT; layout++)
    check(for_free(split_on(in_layout(layout), 0, 'H')));
  scenario grouped = in_layout(GT_B_M_H2K);
  grouped.key_heads = grouped.heads;
  grouped.heads *= 3;
  grouped.bias = GT_SHAPE(grouped.heads, 1, 7);
  grouped.sbp[BIAS][0] = GT_S(0);
  check(for_free(split_on(grouped, 0, 'H')));
  for (int64_t heads = 1; heads <= 5; heads += 4) {
    scenario uneven = in_layout(GT_BHMK);
    uneven.heads = heads;
    check(for_free(split_on(uneven, 0, 'H')));
  }
  test_end();
}

static void one_key_head_serves_every_rank(void **state) {
  check((scenario){.heads = 3, .key_heads = 1, .sbp = {[QUERY] = {GT_S(2)}, [OUT] = {GT_S(2)}}});
  test_end();
}

static void cut_heads(void **state) {
  for (int layout = FIRST_LAYOUT; layout <= LAST_LAYOUT; layout++) {
    scenario is = in_layout(layout);
    is.heads = 5;
    is = split_on(is, 0, 'K');
    is.sbp[OUT][0] = GT_B;
    check(is);
  }
  test_end();
}

static void split_sequence(void **state) {
  for (int layout = FIRST_LAYOUT; layout <= LAST_LAYOUT; layout++) {
    scenario is = in_layout(layout);
    is.queries = layout % 2 ? 7 : 2;
    is.window = layout % 3 ? 0 : 3;
    check(split_on(is, 0, 'M'));
  }
  test_end();
}

static void partial_sums(void **state) {
  check((scenario){.layout = GT_B_M_H3K, FUSED, CAUSAL, .sbp = {{GT_P}}});
  for (int which = QUERY; which <= BIAS; which++) {
    scenario is = {.bias = GT_SHAPE(7, 7), .sbp = {{GT_S(0)}}};
    is.sbp[which][0] = GT_P;
    check(is);
  }
  test_end();
}

static void two_axes(void **state) {
  static const char letters[] = "BMH";
  const gt_attention_layout layouts[] = {GT_BHMK, GT_B_M_H3K};
  if (gt_world_size() < 4)
    skip();
  for (int i = 0; i < 9 * COUNT_OF(layouts); i++) {
    const char first = letters[i % 3];
    const char second = letters[i / 3 % 3];
    scenario is = in_layout(layouts[i / 9]);
    is.placement = grid();
    is.heads = 4;
    is.communicates_nothing = first != 'M' && second != 'M';
    check(split_on(split_on(is, 0, first), 1, second));
  }
  test_end();
}

/* Large enough for several tiles of the tensor-core kernels. */
static void half_precision(void **state) {
  for (const char *letter = "BMH"; *letter; letter++) {
    scenario is = in_layout(GT_B_M_H3K);
    is.dtype = *letter == 'M' ? GT_F16 : GT_BF16;
    is.autocast = *letter == 'B';
    is.rows = 2;
    is.queries = 140;
    is.head_size = 32;
    is.dropout = *letter == 'H' ? 0.1 : 0;
    check(split_on(is, 0, *letter));
  }
  test_end();
}

static gt_sbp random_sbp(int64_t ndim, bool may_be_partial) {
  int64_t choice = test_between(may_be_partial ? -2 : -1, ndim - 1);
  return choice == -2 ? GT_P : choice == -1 ? GT_B : GT_S((int)choice);
}

static void random_layouts(void **state) {
  const int backwards[] = {gt_world_size() - 1, 0};
  const gt_placement placements[] = {gt_placement_all(test_device), grid(),
                                     gt_placement_create(test_device, GT_SHAPE(2), backwards)};
  /* Ranks that share a GPU take milliseconds over each collective. */
  const int cases = test_device == GT_CUDA ? 30 : 200;
  for (int i = 0; i < cases; i++) {
    scenario is = random_scenario();
    is.dtype = GT_F64;
    is.placement = placements[i % COUNT_OF(placements)];
    const int64_t table = layout_is_packed(is.layout) || !is.sequences ? 1 : 2;
    const int64_t ndims[TENSORS] = {layout_dim(is.layout, 'K') + 1,
                                    layout_dim(is.key_layout, 'K') + 1,
                                    layout_dim(is.value_layout, 'K') + 1,
                                    is.bias.ndim,
                                    [QUERY_STARTS] = table,
                                    table,
                                    table};
    for (int axis = 0; axis < gt_placement_mesh(is.placement).ndim; axis++)
      for (int which = 0; which < TENSORS; which++)
        is.sbp[which][axis] = which == OUT ? 0 : random_sbp(ndims[which], which < OUT);
    check(is);
  }
  test_end();
}

static void expect_collectives(const char *pass, int64_t gathers, int64_t scatters) {
  expect_that(gt_collective_count(GT_ALL_GATHER) == gathers &&
                  gt_collective_count(GT_REDUCE_SCATTER) == scatters &&
                  gt_collective_count(GT_ANY_COLLECTIVE) == gathers + scatters,
              "%s made %ld collectives, %ld of them all-gathers", pass,
              (long)gt_collective_count(GT_ANY_COLLECTIVE),
              (long)gt_collective_count(GT_ALL_GATHER));
  gt_collective_reset();
}

/* The table in docs/attention.md. Five heads do not divide, and dropout rules out pieces. */
static void costs(void **state) {
  const struct {
    gt_attention_layout layout;
    int dim;
    int64_t gathers, scatters;
  } cases[] = {
      {GT_B_M_HK, 1, 2, 2}, {GT_B_M_H3K, 1, 1, 1}, {GT_B_M_HK, 2, 3, 0}, {GT_B_M_H3K, 2, 1, 0}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    test_case("%s split on dimension %d", gt_attention_layout_name(cases[i].layout), cases[i].dim);
    const int parts = layout_parts(cases[i].layout);
    gt_tensor t[] = {GT_NONE, GT_NONE, GT_NONE};
    for (int which = QUERY; which < COUNT_OF(t) / parts; which++) {
      t[which] = gt_randn(GT_SHAPE(2, 12, 5 * parts * 12), GT_F32,
                          GT_ON(gt_placement_all(test_device), GT_S(cases[i].dim)));
      gt_set_requires_grad(t[which], true);
    }
    gt_collective_reset();
    gt_tensor out =
        gt_attention(t[QUERY], t[KEY], t[VALUE],
                     OPTIONS(.query_layout = cases[i].layout, .head_size = 12, .dropout = 0.1));
    expect_collectives("forward", cases[i].gathers, 0);
    gt_backward_with(out, GT_OPTIONS(gt_backward_options, .gradient = gt_detach(out)));
    expect_collectives("backward", 0, cases[i].scatters);
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(batch_is_free), TEST(heads_are_free), TEST(one_key_head_serves_every_rank),
      TEST(cut_heads),     TEST(split_sequence), TEST(partial_sums),
      TEST(two_axes),      TEST(half_precision), TEST(random_layouts),
      TEST(costs)};
  return run_job(argc, argv, tests, COUNT_OF(tests));
}
