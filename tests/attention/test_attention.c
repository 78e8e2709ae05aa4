/* The attention kernels against the definition, forward and backward. */
#include "kernels/attention_dropout.h"
#include "kernels/flops.h"
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "tests/attention/problem.h"

#ifdef GESTALT_WITH_CUDA
#include "kernels/cuda/attention/backends.h"
#endif

#include <math.h>

/* One sequence or more of each kind: empty, of one token, and on either side of a tile's edge. */
#define DOCUMENTS .sequences = 6, .query_lengths = {3, 0, 1, 130, 64, 63}
#define CACHE                                                                                      \
  .sequences = 5, .query_lengths = {1, 70, 0, 9, 4}, .key_slots = {140, 140, 20, 66, 0},           \
  .has_key_lengths = true, .used_keys = {129, 100, 5, 0, 0}

static void run(const problem *p) {
  problem_reset(p);
  kernel_attention(test_device, &p->args.forward);
  kernel_attention_backward(test_device, &p->args);
}

static void check_results(problem *p) {
  problem_expect(p, "own", RESULTS);
#ifdef GESTALT_WITH_CUDA
  /* A newer GPU prefers other kernels, which would leave these untested on it. */
  problem_reset(p);
  if (test_device == GT_CUDA && flash_attention(&p->args.forward))
    problem_expect(p, "flash", flash_attention_backward(&p->args) ? RESULTS : DQUERY);
#endif
}

static void check(description is) {
  problem *p = problem_create(is);
  run(p);
  check_results(p);
}

/* Each case in f32 and bf16, and in f64 or f16 by turns. */
static void check_all(const description *cases, int count) {
  for (int i = 0; i < count; i++) {
    const gt_dtype dtypes[] = {GT_F32, GT_BF16, i % 2 ? GT_F64 : GT_F16};
    for (int d = 0; d < COUNT_OF(dtypes); d++) {
      description is = cases[i];
      is.dtype = dtypes[d];
      check(is);
    }
  }
}

static void head_sizes(void **state) {
  const int64_t sizes[][2] = {{1, 1},    {7, 3},    {8, 8},     {32, 32},   {40, 40},   {64, 64},
                              {80, 80},  {96, 96},  {100, 100}, {128, 128}, {192, 128}, {256, 256},
                              {64, 128}, {120, 16}, {24, 256},  {255, 129}};
  for (int i = 0; i < COUNT_OF(sizes); i++) {
    description is = {.queries = 150, .head_size = sizes[i][0], .value_size = sizes[i][1]};
    description cases[] = {is, is};
    cases[1].causal = true;
    check_all(cases, COUNT_OF(cases));
  }
  test_end();
}

static void tile_edges(void **state) {
  const int64_t lengths[][2] = {{1, 2},     {1, 300},   {17, 47},  {48, 49},
                                {63, 63},   {64, 64},   {65, 65},  {127, 129},
                                {128, 128}, {129, 127}, {256, 33}, {257, 257}};
  for (int i = 0; i < COUNT_OF(lengths); i++) {
    for (int64_t size = 64; size <= 256; size *= 2) {
      description is = {.queries = lengths[i][0], .keys = lengths[i][1], .head_size = size};
      is.heads = is.queries == 1 ? 32 : 2; /* two largest errors compare only over many queries */
      for (int causal = 0; causal < 2; causal++) {
        is.causal = causal;
        is.dtype = size == 256 && causal ? GT_F32 : (i + causal) % 2 ? GT_F16 : GT_BF16;
        check(is);
      }
    }
  }
  test_end();
}

static void stride_patterns(void **state) {
  for (int strides = 0; strides < STRIDE_PATTERNS; strides++) {
    const description cases[] = {
        {.strides = strides, .rows = 2, .queries = 131, .heads = 3, .causal = true},
        {.strides = strides, .rows = 2, .queries = 70, .head_size = 40},
        {.strides = strides, DOCUMENTS, .head_size = 128, .causal = true}};
    check_all(cases, COUNT_OF(cases));
  }
  test_end();
}

static void masks(void **state) {
  const description cases[] = {
      {.queries = 70, .keys = 200, .causal = true},
      {.queries = 70, .keys = 200, .causal = true, .from_bottom_right = true},
      {.queries = 200, .keys = 70, .causal = true, .head_size = 128},
      {.queries = 300, .keys = 70, .causal = true, .from_bottom_right = true},
      {.queries = 200, .causal = true, .offset = 37, .head_size = 128},
      {.queries = 200, .causal = true, .offset = -135},
      {.queries = 90, .causal = true, .offset = INT64_MAX},
      {.queries = 90, .causal = true, .offset = INT64_MIN},
      {.queries = 400, .causal = true, .window = 50},
      {.queries = 400, .causal = true, .window = 200, .head_size = 128},
      {.queries = 200, .causal = true, .window = 70, .head_size = 256},
      {.queries = 200, .window = 20},
      {.queries = 300, .keys = 100, .causal = true, .window = 30, .offset = 5},
      {.queries = 40, .keys = 400, .causal = true, .from_bottom_right = true, .window = 100},
      {.queries = 100, .scale = -0.2, .causal = true},
      {.queries = 100, .scale = GT_ZERO, .causal = true},
      {.queries = 100, .scale = 1}};
  check_all(cases, COUNT_OF(cases));
  test_end();
}

/* Scores so far apart that a later tile's largest often dwarfs every earlier one. */
static void peaked_scores(void **state) {
  for (int i = 0; i < 4; i++)
    check((description){.dtype = i % 2 ? GT_F16 : GT_BF16,
                        .queries = 70,
                        .keys = 500,
                        .head_size = i / 2 ? 128 : 64,
                        .scale = 1.5});
  test_end();
}

/* Each GPU kernel on a few tiles: little enough to run under a sanitizer. */
static void every_kernel(void **state) {
  const description cases[] = {
      {.dtype = GT_BF16, .queries = 260, .heads = 1, .head_size = 40, .causal = true},
      {.dtype = GT_F16,
       .sequences = 4,
       .query_lengths = {3, 0, 1, 130},
       .heads = 1,
       .head_size = 128},
      {.dtype = GT_BF16, .queries = 70, .heads = 1, .head_size = 256},
      {.dtype = GT_F16, .queries = 70, .heads = 1, .bias = true, .dropout = 0.1},
      {.dtype = GT_F32, .queries = 40, .heads = 1, .head_size = 24, .bias = true, .causal = true},
      {.dtype = GT_BF16, .queries = 3, .heads = 700, .head_size = 8}};
  for (int i = 0; i < COUNT_OF(cases); i++)
    check(cases[i]);
  test_end();
}

static void variable_lengths(void **state) {
  description many = {.sequences = MOST_SEQUENCES, .rows = 2, .causal = true};
  for (int i = 0; i < MOST_SEQUENCES; i++)
    many.query_lengths[i] = test_between(0, 20);
  const description cases[] = {
      {.sequences = 4, .query_lengths = {3, 0, 1, 130}},
      {.sequences = 3, .query_lengths = {128, 256, 384}, .head_size = 128, .causal = true},
      {DOCUMENTS, .rows = 3, .causal = true},
      {DOCUMENTS, .head_size = 128},
      {DOCUMENTS, .head_size = 256, .causal = true, .window = 40},
      {DOCUMENTS, .rows = 2, .queries = 600, .keys = 600, .causal = true},
      {DOCUMENTS, .key_slots = {0, 50, 200, 65, 1, 129}, .causal = true, .from_bottom_right = true},
      {CACHE, .causal = true, .from_bottom_right = true},
      {CACHE, .rows = 2, .head_size = 128},
      {.rows = 3, .queries = 1, .keys = 200, .has_key_lengths = true, .used_keys = {200, 0, 77}},
      {.rows = 2, .queries = 150, .has_key_lengths = true, .used_keys = {65, 128}, .causal = true},
      many};
  check_all(cases, COUNT_OF(cases));
  test_end();
}

static void grouped_heads(void **state) {
  const description cases[] = {
      {.rows = 2, .queries = 140, .heads = 6, .key_heads = 2, .causal = true},
      {.queries = 70, .keys = 140, .heads = 4, .key_heads = 1, .head_size = 128},
      {DOCUMENTS, .strides = STRIDES_H2K, .heads = 4, .key_heads = 2, .head_size = 160},
      {CACHE, .heads = 3, .key_heads = 1, .bias = true, .dropout = 0.2}};
  check_all(cases, COUNT_OF(cases));
  test_end();
}

/* So few tiles of keys that a GPU copies each key head: in the first case twice, and not 4 times.
 */
static void few_key_heads_with_many_queries(void **state) {
  if (test_device != GT_CUDA)
    skip();
  const description cases[] = {
      {.dtype = GT_BF16, .queries = 520, .heads = 8, .key_heads = 2, .causal = true},
      {.dtype = GT_F16,
       .rows = 2,
       .queries = 700,
       .keys = 150,
       .heads = 6,
       .key_heads = 1,
       .head_size = 128,
       .strides = STRIDES_H2K},
      {.dtype = GT_BF16, DOCUMENTS, .heads = 32, .key_heads = 1, .head_size = 24, .causal = true},
      {.dtype = GT_BF16,
       .queries = 300,
       .keys = 70,
       .heads = 8,
       .key_heads = 1,
       .value_size = 40,
       .bias = true,
       .dropout = 0.2,
       .strides = STRIDES_MISALIGNED}};
  for (int i = 0; i < COUNT_OF(cases); i++)
    check(cases[i]);
  test_end();
}

/* More tiles than a GPU has multiprocessors, so that a resident block goes on to others. */
static void many_tiles(void **state) {
  if (test_device != GT_CUDA)
    skip();
  const description cases[] = {
      {.dtype = GT_BF16, .rows = 3, .queries = 260, .heads = 20, .head_size = 24, .causal = true},
      {.dtype = GT_F16, .rows = 2, .queries = 20, .keys = 260, .heads = 70, .head_size = 72},
      {.dtype = GT_F16, CACHE, .heads = 60, .key_heads = 30, .causal = true, .window = 60},
      {.dtype = GT_BF16, DOCUMENTS, .heads = 24, .head_size = 128, .causal = true}};
  for (int i = 0; i < COUNT_OF(cases); i++)
    check(cases[i]);
  test_end();
}

static void bias(void **state) {
  for (int broadcast = 0; broadcast < OVER_KEYS; broadcast++) {
    description is = {.rows = 2, .queries = 70, .keys = 137, .bias = true, .broadcast = broadcast};
    check_all(&is, 1);
  }
  const description cases[] = {
      {.queries = 160, .bias = true, .causal = true, .head_size = 128},
      {.queries = 90, .bias = true, .head_size = 256, .strides = STRIDES_BHMK},
      {.queries = 150, .bias = true, .bias_hides = true},
      {.queries = 150, .bias = true, .bias_hides = true, .causal = true, .scale = -0.1},
      {DOCUMENTS, .rows = 2, .bias = true, .broadcast = OVER_ROWS},
      {DOCUMENTS, .bias = true, .bias_by_sequence = true, .causal = true},
      {CACHE, .bias = true, .bias_by_sequence = true, .broadcast = OVER_ROWS}};
  check_all(cases, COUNT_OF(cases));
  test_end();
}

static void dropout(void **state) {
  const description cases[] = {
      {.rows = 2, .queries = 150, .dropout = 0.1},
      {.queries = 200, .dropout = 0.5, .causal = true, .head_size = 128},
      {.queries = 100, .dropout = 0.3, .head_size = 256, .replayed = true},
      {DOCUMENTS, .rows = 2, .dropout = 0.25, .bias = true, .replayed = true}};
  check_all(cases, COUNT_OF(cases));
  test_end();
}

/* The rate is right, and a decision says nothing about its neighbours'. */
static void dropout_statistics(void **state) {
  enum { SIDE = 1024, LAGS = 8 };
  const double rate = 0.3;
  const attention_args args = {.dropout = rate, .total_heads = 1, .total_queries = SIDE + 1};
  const dropout_rule rule = dropout_rule_of(&args);
  double dropped = 0;
  double with_neighbour[LAGS + 1] = {0};
  for (int64_t query = 0; query < SIDE; query++) {
    dropout_seed seed = dropout_seed_of(&rule, 0, 0, query);
    dropout_seed next = dropout_seed_of(&rule, 0, 0, query + 1);
    for (uint32_t key = 0; key < SIDE; key++) {
      if (seed_keeps_key(rule.threshold, seed, key))
        continue;
      dropped++;
      with_neighbour[LAGS] += !seed_keeps_key(rule.threshold, next, key);
      for (int lag = 0; lag < LAGS; lag++)
        with_neighbour[lag] += !seed_keeps_key(rule.threshold, seed, key + (1U << lag));
    }
  }
  const double deviations = 4 * sqrt(rate * (1 - rate));
  assert_true(fabs(dropped / (SIDE * SIDE) - rate) < deviations / SIDE);
  for (int lag = 0; lag <= LAGS; lag++)
    assert_true(fabs(with_neighbour[lag] / dropped - rate) < deviations / sqrt(dropped));
}

/* The reference works in the whole tensor's positions, for masks and for dropout. */
static void shards(void **state) {
  const description cases[] = {
      {.queries = 100, .queries_before = 75, .queries_after = 25, .keys = 200, .causal = true},
      {.queries = 70, .queries_after = 70, .keys = 99, .causal = true, .from_bottom_right = true},
      {.queries = 128, .queries_before = 128, .keys = 256, .causal = true, .head_size = 128},
      {.queries = 90,
       .queries_before = 33,
       .keys = 123,
       .rows_before = 2,
       .heads_before = 4,
       .dropout = 0.4,
       .bias = true,
       .window = 40},
      {DOCUMENTS, .rows = 2, .queries = 100, .queries_before = 70, .queries_after = 91,
       .causal = true},
      {DOCUMENTS, .queries = 200, .queries_before = 100, .causal = true, .dropout = 0.2,
       .bias = true, .bias_by_sequence = true}};
  check_all(cases, COUNT_OF(cases));
  test_end();
}

static void one_key(void **state) {
  for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
    problem *p = problem_create((description){.dtype = dtype, .queries = 1});
    run(p);
    problem_expect(p, "own", RESULTS);
    expect_same_bits("out", &p->args.forward.out, &p->args.forward.value);
    expect_same_bits("dvalue", &p->args.dvalue, &p->args.dout);
  }
  test_end();
}

/* With equal scores, the logsumexp is the logarithm of the number of keys seen. */
static void two_queries_five_keys(void **state) {
  for (int right = 0; right < 2; right++) {
    problem *p = problem_create((description){.dtype = GT_BF16,
                                              .queries = 2,
                                              .keys = 5,
                                              .heads = 1,
                                              .causal = true,
                                              .from_bottom_right = right});
    test_write(&p->args.forward.query, test_scratch(2 * p->is.head_size, sizeof(double)));
    run(p);
    const double expected[] = {log(right ? 4 : 1), log(right ? 5 : 2)};
    expect_close("lse", &p->args.forward.lse, expected, 1);
  }
  test_end();
}

/* Of 3 queries and 5 keys, with an offset or a window as large as an option can be. */
static void arithmetic_is_counted_under_any_mask(void **state) {
  const struct {
    int64_t offset, window, scores;
  } cases[] = {{0, 0, 6},         {1, 2, 6},          {INT64_MAX, 0, 15},
               {INT64_MIN, 0, 0}, {-2, INT64_MAX, 1}, {INT64_MAX, INT64_MAX, 9}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    const problem *p = problem_create((description){.dtype = GT_F32,
                                                    .queries = 3,
                                                    .keys = 5,
                                                    .heads = 1,
                                                    .head_size = 1,
                                                    .causal = true,
                                                    .offset = cases[i].offset,
                                                    .window = cases[i].window});
    const double counted = attention_flops(&p->args.forward);
    expect_that(counted == 4 * (double)cases[i].scores, "it counted %g operations", counted);
  }
  test_end();
}

static void empty(void **state) {
  for (int emptied = 0; emptied < 3; emptied++) {
    problem *p = problem_create((description){.dtype = GT_BF16, .queries = 5});
    attention_backward_args *args = &p->args;
    array *of_queries[] = {&args->forward.query, &args->forward.out, &args->dout, &args->dquery};
    array *of_keys[] = {&args->forward.key, &args->forward.value, &args->dkey, &args->dvalue};
    for (int i = 0; i < COUNT_OF(of_keys); i++) {
      of_queries[i]->shape.dims[0] = of_keys[i]->shape.dims[0] = emptied != 0;
      of_queries[i]->shape.dims[1] = emptied == 1 ? 0 : 5;
      of_keys[i]->shape.dims[1] = emptied == 2 ? 0 : 5;
    }
    p->is.rows = args->forward.lse.shape.dims[0] = args->dquery.shape.dims[0];
    p->is.queries = args->forward.lse.shape.dims[2] = args->dquery.shape.dims[1];
    p->is.keys = args->forward.longest_key = args->dkey.shape.dims[1];
    run(p);
    problem_expect(p, "own", RESULTS);
  }
  test_end();
}

static void bad_starts(void **state) {
  enum { QUERY_STARTS, KEY_STARTS, KEY_LENGTHS };
  const struct {
    int table;
    double values[4];
    const char *error;
  } cases[] = {{QUERY_STARTS, {1, 70, 140, 210}, "begin at 0"},
               {KEY_STARTS, {-1e9, 70, 140, 210}, "begin at 0"},
               {QUERY_STARTS, {0, 70, 60, 130}, "decrease"},
               {KEY_STARTS, {0, 70, INT32_MIN, 210}, "decrease"},
               {QUERY_STARTS, {0, 70, 140, 211}, "overruns"},
               {KEY_STARTS, {0, INT32_MAX, INT32_MAX, INT32_MAX}, "overruns"},
               {QUERY_STARTS, {0, 71, 140, 210}, "longest"},
               {KEY_STARTS, {0, 50, 60, 210}, "longest"},
               {KEY_LENGTHS, {5, 71, 5}, "key_seq_len"},
               {KEY_LENGTHS, {5, 5, -1}, "key_seq_len"}};
  for (int i = 0; i < 3 * COUNT_OF(cases); i++) {
    problem *p = problem_create((description){.dtype = i % 3 ? GT_BF16 : GT_F32,
                                              .sequences = 3,
                                              .query_lengths = {70, 70, 70},
                                              .has_key_lengths = true,
                                              .used_keys = {5, 5, 5},
                                              .bias = i % 3 == 1,
                                              .bias_by_sequence = i % 3 == 1});
    attention_args *args = &p->args.forward;
    const array *tables[] = {args->query_starts, args->key_starts, args->key_lengths};
    test_write(tables[cases[i / 3].table], cases[i / 3].values);
    if (cases[i / 3].table != KEY_LENGTHS)
      args->key_lengths = NULL;
    kernel_attention(test_device, args);
    expect_error(cases[i / 3].error);
    kernel_attention_backward(test_device, &p->args);
    expect_error(cases[i / 3].error);
  }
  test_end();
}

static void determinism(void **state) {
  const description cases[] = {
      {.dtype = GT_BF16, .rows = 2, .queries = 700, .causal = true},
      {.dtype = GT_F16, DOCUMENTS, .heads = 4, .key_heads = 2, .head_size = 128},
      {.dtype = GT_F16, .queries = 300, .head_size = 256, .dropout = 0.1},
      {.dtype = GT_BF16, .rows = 3, .queries = 300, .bias = true, .broadcast = OVER_ROWS},
      {.dtype = GT_BF16,
       .rows = 2,
       .queries = 150,
       .bias = true,
       .broadcast = OVER_HEADS | OVER_QUERIES},
      {.dtype = GT_F32,
       DOCUMENTS,
       .bias = true,
       .bias_by_sequence = true,
       .broadcast = OVER_ROWS | OVER_HEADS}};
  const device_settings before = settings;
  settings.deterministic = true;
  for (int i = 0; i < COUNT_OF(cases); i++) {
    problem *p = problem_create(cases[i]);
    void *first[RESULTS] = {NULL};
    for (settings.cpu_threads = 1; settings.cpu_threads <= 3; settings.cpu_threads++) {
      run(p);
      for (int which = 0; which < RESULTS && problem_result(p, which); which++) {
        const array *result = problem_result(p, which);
        void *bits = test_read_raw(result);
        first[which] = first[which] ? first[which] : bits;
        expect_that(!memcmp(bits, first[which], array_bytes(result)), "result %d varies", which);
      }
    }
    problem_expect(p, "deterministic", RESULTS);
  }
  settings = before;
  test_end();
}

static void long_row(void **state) {
  if (test_device != GT_CUDA)
    skip();
  problem *p = problem_create((description){
      .dtype = GT_BF16, .queries = 65536, .heads = 1, .causal = true, .sample_period = 2111});
  memory_usage *usage = memory_usage_of(test_device);
  usage->peak = usage->in_use;
  run(p);
  expect_that(usage->peak - usage->in_use < 4 * array_bytes(&p->args.dquery),
              "the workspace is %zu bytes", usage->peak - usage->in_use);
  check_results(p);
  test_end();
}

static void cudnn(void **state) {
  if (test_device != GT_CUDA)
    skip();
#ifdef GESTALT_WITH_CUDNN
  const description cases[] = {
      {.dtype = GT_BF16, .rows = 2, .queries = 200, .causal = true, .strides = STRIDES_H3K},
      {.dtype = GT_F16, .queries = 129, .keys = 70, .head_size = 128, .strides = STRIDES_BHMK},
      {.dtype = GT_BF16,
       .queries = 70,
       .keys = 200,
       .causal = true,
       .from_bottom_right = true,
       .heads = 4,
       .key_heads = 2,
       .head_size = 80},
      {.dtype = GT_BF16, .queries = 300, .causal = true, .window = 50, .strides = STRIDES_MBHK},
      {.dtype = GT_F16, .queries = 100, .head_size = 256},
      {.dtype = GT_BF16, .queries = 128, .bias = true},
      {.dtype = GT_BF16, .queries = 300, .keys = 70, .causal = true, .from_bottom_right = true},
      {.dtype = GT_BF16, DOCUMENTS, .causal = true},
      {.dtype = GT_BF16, CACHE},
      {.dtype = GT_F32, .queries = 64}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    problem *p = problem_create(cases[i]);
    attention_args *args = &p->args.forward;
    const char *refusal = cudnn_attention_refusal(args, NULL);
    expect_that(i > 0 || !refusal, "a plain case is refused: %s", refusal);
    problem_reset(p);
    args->backend = ATTENTION_CUDNN;
    kernel_attention(test_device, args);
    if (refusal) {
      expect_error(refusal);
      continue;
    }
    if (cudnn_attention_refusal(args, &p->args))
      args->backend = ATTENTION_OWN;
    kernel_attention_backward(test_device, &p->args);
    problem_expect(p, "cuDNN", RESULTS);
    args->backend = ATTENTION_AUTO;
    run(p);
    problem_expect(p, "automatic", RESULTS);
  }
#else
  problem *p = problem_create((description){.dtype = GT_BF16, .queries = 64});
  p->args.forward.backend = ATTENTION_CUDNN;
  kernel_attention(test_device, &p->args.forward);
  expect_error("without cuDNN");
#endif
  test_end();
}

static int reseed(void **state) {
  test_seed(1);
  return 0;
}

#define TEST(name) cmocka_unit_test_setup(name, reseed)

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {TEST(head_sizes),
                                     TEST(tile_edges),
                                     TEST(stride_patterns),
                                     TEST(masks),
                                     TEST(peaked_scores),
                                     TEST(every_kernel),
                                     TEST(variable_lengths),
                                     TEST(grouped_heads),
                                     TEST(few_key_heads_with_many_queries),
                                     TEST(many_tiles),
                                     TEST(bias),
                                     TEST(dropout),
                                     TEST(dropout_statistics),
                                     TEST(shards),
                                     TEST(one_key),
                                     TEST(two_queries_five_keys),
                                     TEST(arithmetic_is_counted_under_any_mask),
                                     TEST(empty),
                                     TEST(bad_starts),
                                     TEST(determinism),
                                     TEST(long_row),
                                     TEST(cudnn)};
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
