/* Bad calls of gt_attention, and what each is told. */
#include "tests/attention_op/scenario.h"

#include <math.h>

static gt_tensor zeros(gt_shape shape, gt_dtype dtype) {
  const double *values = test_scratch(shape_count(&shape), sizeof *values);
  return tensor_of(values, shape, dtype, GT_ON(gt_placement_all(test_device), GT_B));
}

#define FLOATS(...) zeros(GT_SHAPE(__VA_ARGS__), GT_F32)
#define INTEGERS(...) zeros(GT_SHAPE(__VA_ARGS__), GT_I32)

static void refuse(gt_tensor query, gt_tensor key, gt_tensor value,
                   const gt_attention_options *options, const char *message) {
  expect_that(gt_is_null(gt_attention(query, key, value, options)), "accepted: %s", message);
  expect_error(message);
}

static void layouts(void **state) {
  test_case("layouts");
  gt_tensor two = FLOATS(5, 12);
  gt_tensor three = FLOATS(2, 5, 12);
  gt_tensor four = FLOATS(2, 5, 3, 4);
  refuse(three, four, four, NULL,
         "The query has 3 dimensions, which allows BM(HK), MB(HK), BM(H3K), MB(H3K), (BM)HK");
  refuse(four, three, four, NULL,
         "The key has 3 dimensions, which allows BM(HK), MB(HK), BM(H2K), MB(H2K), BM(H3K), "
         "MB(H3K), (BM)HK");
  refuse(four, four, two, NULL,
         "The value has 2 dimensions, which allows (BM)(HK), (BM)(H2K), (BM)(H3K)");
  refuse(four, four, four, OPTIONS(.query_layout = GT_B_M_HK),
         "The query has 4 dimensions, which allows BMHK, BHMK, MBHK");
  refuse(FLOATS(4), four, four, NULL, "it needs 2, 3 or 4");
  refuse(three, three, three, OPTIONS(.query_layout = GT_B_M_H2K), "BM(H2K), cannot hold it");
  refuse(four, four, four, OPTIONS(.output_layout = GT_B_M_H3K),
         "The output allows BMHK, BHMK, MBHK, BM(HK), MB(HK), (BM)HK, (BM)(HK)");
  refuse(four, four, four, OPTIONS(.value_layout = LAST_LAYOUT + 1), "not a gt_attention_layout");
  refuse(four, four, four, OPTIONS(.query_layout = -1), "not a gt_attention_layout");
  refuse(four, two, two, OPTIONS(.key_layout = GT_BM_HK), "is packed, but the query's is dense");
  refuse(two, two, two, OPTIONS(.query_layout = GT_BM_HK, .output_layout = GT_BMHK),
         "is dense, but the query's is packed");
  refuse(four, GT_NONE, four, NULL, "the key is left out");
  refuse(four, four, GT_NONE, NULL, "the value is left out");
  refuse(three, GT_NONE, GT_NONE, OPTIONS(.query_layout = GT_B_M_H3K, .key_layout = GT_B_M_H2K),
         "the key is left out");
  refuse(GT_NONE, four, four, NULL, "attention");
  expect_that(!gt_attention_layout_parse("BKMH"), "a wrong name was parsed");
  expect_error("no layout 'BKMH'. Use one of BMHK, BHMK, MBHK, BM(HK), MB(HK), BM(H2K), MB(H2K), "
               "BM(H3K), MB(H3K), (BM)HK, (BM)(HK), (BM)(H2K), (BM)(H3K)");
  expect_that(!gt_attention_layout_parse(NULL), "NULL was parsed");
  expect_error("no layout");
  test_end();
}

static void sizes(void **state) {
  test_case("sizes");
  gt_tensor merged = FLOATS(2, 5, 12);
  gt_tensor x = FLOATS(2, 5, 3, 4);
  gt_tensor wide = FLOATS(2, 5, 3, 257);
  gt_tensor two_heads = FLOATS(2, 5, 2, 4);
  refuse(merged, merged, merged, OPTIONS(.query_layout = GT_B_M_HK), "Give the head_size option");
  refuse(merged, GT_NONE, GT_NONE, OPTIONS(.query_layout = GT_B_M_H3K, .head_size = 3),
         "BM(H3K), does not fit a last dimension of 12 with K = 3");
  refuse(x, x, x, OPTIONS(.head_size = 2), "does not fit a last dimension of 4 with K = 2");
  refuse(x, FLOATS(2, 5, 3, 8), x, NULL, "the key's layout, BMHK, does not fit");
  refuse(x, x, FLOATS(2, 5, 13), OPTIONS(.value_layout = GT_B_M_HK), "the value's layout");
  refuse(wide, wide, x, NULL, "the query's head size must be 1 to 256, not 257");
  refuse(x, x, wide, NULL, "the value's head size must be 1 to 256, not 257");
  refuse(x, x, FLOATS(2, 5, 3, 0), NULL, "must be 1 to 256, not 0");
  refuse(x, x, x, OPTIONS(.head_size = INT64_MAX), "must be 1 to 256");
  refuse(x, two_heads, two_heads, NULL, "3 query heads cannot be shared evenly among 2 key heads");
  refuse(x, FLOATS(2, 5, 0, 4), x, NULL, "among 0 key heads");
  refuse(x, x, two_heads, NULL, "the key has 3 heads, but the value has 2");
  refuse(x, FLOATS(1, 5, 3, 4), x, NULL, "another batch size");
  refuse(x, x, FLOATS(2, 6, 3, 4), NULL, "another length");
  refuse(x, INTEGERS(2, 5, 3, 4), x, NULL, "must be floats");
  refuse(x, x, x, OPTIONS(.bias = zeros(GT_SHAPE(5, 5), GT_BOOL)), "a bias of 0 and -inf");
  const gt_tensor biases[] = {FLOATS(4),          FLOATS(4, 5),          FLOATS(4, 5, 5),
                              FLOATS(3, 3, 5, 5), FLOATS(1, 2, 3, 5, 5), zeros(GT_SCALAR, GT_F32)};
  for (int i = 0; i < COUNT_OF(biases); i++)
    refuse(x, x, x, OPTIONS(.bias = biases[i]), "broadcast to [2, 3, 5, 5]");
  refuse(x, x, gt_to_local(x), NULL, "different placements");
  test_end();
}

static void options(void **state) {
  test_case("options");
  gt_tensor x = FLOATS(2, 5, 3, 4);
  refuse(x, x, x, OPTIONS(.mask = 3), "not a gt_attention_mask");
  refuse(x, x, x, OPTIONS(.backend = 3), "not a gt_attention_backend");
  refuse(x, x, x, OPTIONS(.window = 2), "need a causal mask");
  refuse(x, x, x, OPTIONS(.diagonal_offset = 1), "need a causal mask");
  refuse(x, x, x, OPTIONS(CAUSAL, .window = -1), "cannot be negative");
  refuse(x, x, x, OPTIONS(.head_size = -4), "cannot be negative");
  refuse(x, x, x, OPTIONS(.key_max_seq_len = -1), "cannot be negative");
  refuse(x, x, x, OPTIONS(.dropout = 1), "below 1");
  refuse(x, x, x, OPTIONS(.dropout = NAN), "below 1");
  refuse(x, x, x, OPTIONS(.scale = INFINITY), "finite");
  test_end();
}

#define PACKED(...) OPTIONS(.query_layout = GT_BM_H_K, __VA_ARGS__)

static void tables(void **state) {
  test_case("tables");
  gt_tensor x = FLOATS(2, 5, 3, 4);
  gt_tensor packed = FLOATS(5, 3, 4);
  gt_tensor starts = INTEGERS(3);
  refuse(packed, packed, packed, PACKED(.scale = 1), "Give the query_seq_start option");
  refuse(x, x, x, OPTIONS(.key_seq_start = INTEGERS(2, 3)), "Give the query_seq_start option");
  refuse(packed, packed, packed, PACKED(.query_seq_start = INTEGERS(1, 3)), "[B + 1]");
  refuse(packed, packed, packed, PACKED(.query_seq_start = INTEGERS(0)), "[B + 1]");
  refuse(x, x, x, OPTIONS(.query_seq_start = starts), "[B, S + 1]");
  refuse(x, x, x, OPTIONS(.query_seq_start = INTEGERS(3, 3)), "must be i32, of shape [2, 3]");
  refuse(packed, packed, packed, PACKED(.query_seq_start = zeros(GT_SHAPE(3), GT_I64)),
         "query_seq_start must be i32");
  refuse(packed, packed, packed, PACKED(.query_seq_start = starts, .key_seq_start = INTEGERS(4)),
         "key_seq_start must be i32, of shape [3]");
  refuse(packed, packed, packed, PACKED(.query_seq_start = starts, .key_seq_len = starts),
         "key_seq_len must be i32, of shape [2]");
  refuse(x, x, x, OPTIONS(.key_seq_len = starts), "key_seq_len must be i32, of shape [2]");
  refuse(packed, packed, packed,
         PACKED(.query_seq_start = starts, .query_max_seq_len = 4, .bias = FLOATS(3, 3)),
         "broadcast to [2, 3, 4, 4]");
  test_end();
}

/* A GPU reports these at the next wait. */
static void bad_starts(void **state) {
  const struct {
    double queries[3], keys[3], lengths[2];
    const char *message;
  } cases[] = {{{1, 4, 8}, {0, 4, 8}, {1, 1}, "must begin at 0, not 1"},
               {{0, 4, 3}, {0, 4, 8}, {1, 1}, "decrease: 3 follows 4"},
               {{0, 4, 8}, {0, 4, INT32_MIN}, {1, 1}, "decrease"},
               {{0, 4, 9}, {0, 4, 8}, {1, 1}, "start 9 overruns the 8 tokens"},
               {{0, 4, 8}, {0, 4, INT32_MAX}, {1, 1}, "overruns"},
               {{0, 6, 8}, {0, 4, 8}, {1, 1}, "has 6 tokens, but the stated longest has 5"},
               {{0, 4, 8}, {0, 1, 8}, {1, 1}, "has 7 tokens, but the stated longest has 5"},
               {{0, 4, 8}, {0, 4, 8}, {5, 1}, "key_seq_len 5 is outside 0 to 4"},
               {{0, 4, 8}, {0, 4, 8}, {1, -1}, "key_seq_len -1"}};
  const gt_layout whole = GT_ON(gt_placement_all(test_device), GT_B);
  for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
    test_case("%s", cases[i / 2].message);
    gt_tensor x = zeros(GT_SHAPE(8, 2, 64), i % 2 ? GT_BF16 : GT_F32);
    gt_attention(
        x, x, x,
        PACKED(.query_seq_start = tensor_of(cases[i / 2].queries, GT_SHAPE(3), GT_I32, whole),
               .key_seq_start = tensor_of(cases[i / 2].keys, GT_SHAPE(3), GT_I32, whole),
               .key_seq_len = tensor_of(cases[i / 2].lengths, GT_SHAPE(2), GT_I32, whole),
               .query_max_seq_len = 5));
    expect_error(cases[i / 2].message);
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {TEST(layouts), TEST(sizes), TEST(options), TEST(tables),
                                     TEST(bad_starts)};
  return run_job(argc, argv, tests, COUNT_OF(tests));
}
