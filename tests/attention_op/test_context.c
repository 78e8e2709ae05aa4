/* gt_attention with the sequence split, by heads and in pieces: its results and its collectives.
 * tests/dry_run/test_programs.py has its memory and the balance of its work. */
#include "tests/attention_op/scenario.h"

#define IN_BMHK                                                                                    \
  .layout = GT_BMHK, .key_layout = GT_BMHK, .value_layout = GT_BMHK, .output_layout = GT_BMHK

static int cases(int on_the_cpu) {
  return test_device == GT_CUDA ? on_the_cpu / 8 : on_the_cpu; /* ranks share the GPU */
}

/* Every feature, with shards that are uneven or empty. */
static void any_call(void **state) {
  for (int i = 0; i < cases(80); i++) {
    scenario is = random_scenario();
    const int64_t group = is.heads / is.key_heads;
    if (i % 2 && !is.bias.ndim)
      is.heads = group * (is.key_heads = gt_world_size());
    check(split_on(is, 0, 'M'));
  }
  test_end();
}

/* What can go in pieces, on one axis and on two, and beside a split of the batch or the heads. */
static void any_mask_in_pieces(void **state) {
  const int ranks = gt_world_size();
  const int backwards[] = {ranks - 1, 0};
  for (int i = 0; i < cases(160); i++) {
    scenario is = random_scenario();
    while (layout_is_packed(is.layout) || is.sequences)
      is = random_scenario();
    is.has_key_lengths = false;
    is.dropout = 0;
    is.bias.ndim = 0;
    is.queries = is.keys = test_between(ranks, 21);
    if (!is.key_left_out && i % 3 == 0) {
      is.queries = ranks * test_between(1, 5);
      is.keys = ranks * test_between(1, 5);
    }
    is.offset = is.mask && i % 5 < 2 ? test_between(-12, 12) : 0;
    is.window = is.mask && i % 7 < 3 ? test_between(1, is.keys) : 0;
    is = split_on(is, 0, 'M');
    if (i % 8 == 1)
      is.placement = gt_placement_create(test_device, GT_SHAPE(2), backwards);
    if (i % 2 == 0 && ranks % 2 == 0) {
      is.placement = grid();
      const char other = "MBH"[test_between(0, is.key_heads % 2 ? 1 : 2)];
      is = split_on(split_on(is, 1, 'M'), (int)test_between(0, 1), other);
    }
    check(is);
  }
  test_end();
}

static void one_key_head_under_split_heads(void **state) {
  if (gt_world_size() % 2)
    skip();
  for (int64_t heads = 2; heads <= 3; heads++)
    check((scenario){.placement = grid(),
                     .heads = heads,
                     .key_heads = 1,
                     CAUSAL,
                     .sbp = {[QUERY] = {GT_S(1), GT_S(2)},
                             [KEY] = {GT_S(1)},
                             [VALUE] = {GT_S(1)},
                             [OUT] = {GT_S(1), GT_S(2)}}});
  test_end();
}

/* Large enough for several tiles of the tensor-core kernels in a block. */
static void half_precision_in_pieces(void **state) {
  for (int i = 0; i < 2; i++)
    check(split_on((scenario){IN_BMHK, CAUSAL, .dtype = i ? GT_F16 : GT_BF16, .autocast = !i,
                              .rows = 1, .queries = test_device == GT_CUDA ? 1100 : 150, .heads = 2,
                              .key_heads = 1, .head_size = 32, .window = i ? 100 : 0},
                   0, 'M'));
  test_end();
}

/* Near a million, a log-sum-exp in f32 is off by up to 0.03. */
static void pieces_of_large_scores_keep_their_sum(void **state) {
  const gt_layout split = GT_ON(gt_placement_all(test_device), GT_S(1));
  gt_tensor q = gt_full(GT_SHAPE(1, 24, 1, 1), 1000, GT_F32, split);
  double expected[24];
  for (int i = 0; i < COUNT_OF(expected); i++)
    expected[i] = 1000;
  expect_values("out", gt_attention(q, q, q, OPTIONS(CAUSAL)), expected, 1e-3);
  test_end();
}

static gt_tensor leaf(gt_shape shape) {
  gt_tensor t = gt_randn(shape, GT_F32, GT_ON(gt_placement_all(test_device), GT_S(1)));
  gt_set_requires_grad(t, true);
  return t;
}

static void expect_only(const char *pass, gt_collective kind, int64_t count, int64_t bytes) {
  expect_that(gt_collective_count(kind) == count &&
                  gt_collective_count(GT_ANY_COLLECTIVE) == count &&
                  gt_collective_bytes(kind) == bytes,
              "%s made %ld collectives of %ld bytes, not %ld of %ld", pass,
              (long)gt_collective_count(GT_ANY_COLLECTIVE),
              (long)gt_collective_bytes(GT_ANY_COLLECTIVE), (long)count, (long)bytes);
  gt_collective_reset();
}

static void backward(gt_tensor out) {
  gt_backward_with(out, GT_OPTIONS(gt_backward_options, .gradient = gt_detach(out)));
}

/* A rank has TOKENS tokens, which take SHARD bytes for each head. */
enum { TOKENS = 6, SIZE = 4, SHARD = TOKENS * SIZE * sizeof(float) };

static void heads_cost_an_all_to_all_for_each_tensor(void **state) {
  const int64_t n = gt_world_size();
  gt_tensor t[] = {leaf(GT_SHAPE(1, n * TOKENS, 2 * n, SIZE)),
                   leaf(GT_SHAPE(1, n * TOKENS, n, SIZE)), leaf(GT_SHAPE(1, n * TOKENS, n, SIZE))};
  gt_tensor fused = leaf(GT_SHAPE(1, n * TOKENS, n * 3 * SIZE));
  gt_collective_reset();
  gt_tensor out = gt_attention(t[QUERY], t[KEY], t[VALUE], OPTIONS(CAUSAL, .dropout = 0.1));
  expect_only("forward", GT_ALL_TO_ALL, 4, 6 * (n - 1) * SHARD);
  backward(out);
  expect_only("backward", GT_ALL_TO_ALL, 4, 6 * (n - 1) * SHARD);
  out =
      gt_attention(fused, GT_NONE, GT_NONE, OPTIONS(.query_layout = GT_B_M_H3K, .head_size = SIZE));
  expect_only("fused forward", GT_ALL_TO_ALL, 2, 4 * (n - 1) * SHARD);
  backward(out);
  expect_only("fused backward", GT_ALL_TO_ALL, 2, 4 * (n - 1) * SHARD);
  test_end();
}

/* With no mask each key goes once to every other rank, as in a gather. */
static void pieces_send_only_the_keys_that_are_seen(void **state) {
  const int64_t n = gt_world_size();
  const gt_shape shape = GT_SHAPE(1, n * TOKENS, 1, SIZE);
  gt_tensor t[] = {leaf(shape), leaf(shape), leaf(shape)};
  gt_collective_reset();
  gt_tensor out = gt_attention(t[QUERY], t[KEY], t[VALUE], NULL);
  expect_only("forward", GT_EXCHANGE, 4 * (n - 1), 2 * (n - 1) * SHARD);
  backward(out);
  expect_only("backward", GT_EXCHANGE, 8 * (n - 1), 4 * (n - 1) * SHARD);
  gt_attention(t[QUERY], t[KEY], t[VALUE], OPTIONS(CAUSAL, .window = 2));
  expect_only("a window of 2", GT_EXCHANGE, 2, gt_rank() < n - 1 ? 2 * SHARD / TOKENS : 0);
  test_end();
}

static void every_rank_is_told_that_pieces_are_forbidden(void **state) {
  gt_placement pair = gt_placement_create(test_device, GT_SHAPE(2), (int[]){0, 1});
  gt_tensor q = gt_ones(GT_SHAPE(1, 8, 1, SIZE), GT_F32, GT_ON(pair, GT_S(1)));
  gt_forbid_boxing_begin();
  gt_attention(q, q, q, NULL);
  expect_error("forbidden");
  gt_forbid_boxing_end();
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {TEST(any_call),
                                     TEST(any_mask_in_pieces),
                                     TEST(one_key_head_under_split_heads),
                                     TEST(half_precision_in_pieces),
                                     TEST(pieces_of_large_scores_keep_their_sum),
                                     TEST(heads_cost_an_all_to_all_for_each_tensor),
                                     TEST(pieces_send_only_the_keys_that_are_seen),
                                     TEST(every_rank_is_told_that_pieces_are_forbidden)};
  return run_job(argc, argv, tests, COUNT_OF(tests));
}
