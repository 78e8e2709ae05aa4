#include "tests/attention/problem.h"

#include "kernels/attention_dropout.h"
#include "tests/attention/reference.h"

#include <inttypes.h>
#include <math.h>

static int64_t or_default(int64_t value, int64_t fallback) {
  return value ? value : fallback;
}

static int64_t total(const int64_t *lengths, int64_t count) {
  int64_t sum = 0;
  for (int64_t i = 0; i < count; i++)
    sum += lengths[i];
  return sum;
}

static int64_t longest(const int64_t *lengths, int64_t count) {
  int64_t most = 0;
  for (int64_t i = 0; i < count; i++)
    most = max64(most, lengths[i]);
  return most;
}

static void fill_defaults(description *is) {
  if (!total(is->key_slots, is->sequences))
    memcpy(is->key_slots, is->query_lengths, sizeof is->key_slots);
  is->rows = or_default(is->rows, 1);
  is->queries = or_default(is->queries, total(is->query_lengths, is->sequences));
  is->keys = or_default(is->keys, or_default(total(is->key_slots, is->sequences), is->queries));
  is->heads = or_default(is->heads, 2);
  is->key_heads = or_default(is->key_heads, is->heads);
  is->head_size = or_default(is->head_size, 64);
  is->value_size = or_default(is->value_size, is->head_size);
  if (is->scale == 0 && !signbit(is->scale))
    is->scale = 1 / sqrt((double)is->head_size);
}

static void name_case(const description *is) {
  label text = {""};
  label_append(&text, "%s, strides %d, %s", gt_dtype_name(is->dtype), is->strides,
               shape_text(&GT_SHAPE(is->rows, is->queries, is->heads, is->head_size)).text);
  label_append(&text, " on %s, %" PRId64 " sequences",
               shape_text(&GT_SHAPE(is->keys, is->key_heads, is->value_size)).text, is->sequences);
  test_case("%s, lengths %d, causal %d/%d%+" PRId64 ", window %" PRId64
            ", bias %d/%d, dropout %g, from %" PRId64,
            text.text, is->has_key_lengths, is->causal, is->from_bottom_right, is->offset,
            is->window, is->bias + is->bias_by_sequence, is->broadcast, is->dropout,
            is->queries_before);
}

/* `count` views of [rows, tokens, heads, size], interleaved by head. */
static void make_views(const description *is, int64_t tokens, int64_t heads, int64_t size,
                       int count, array **views) {
  enum { SPACE = 8 };
  int64_t width = count * size + (is->strides == STRIDES_SPACED ? SPACE : 0);
  array whole = {.shape = GT_SHAPE(is->rows, tokens, heads, width)};
  int64_t swapped = is->strides == STRIDES_BHMK ? 2 : is->strides == STRIDES_MBHK ? 0 : 1;
  whole = array_transpose(&whole, 1, swapped);
  whole = *test_array(is->dtype, whole.shape,
                      is->strides == STRIDES_MISALIGNED ? ARRAY_MISALIGNED : ARRAY_DENSE);
  whole = array_transpose(&whole, 1, swapped);
  for (int i = 0; i < count; i++)
    *views[i] = array_slice(&whole, 3, i * size, size, 1);
}

static void make_inputs(const description *is, array *query, array *key, array *value) {
  if (is->strides == STRIDES_H3K) {
    make_views(is, is->queries, is->heads, is->head_size, 3, (array *[]){query, key, value});
    return;
  }
  make_views(is, is->queries, is->heads, is->head_size, 1, &query);
  if (is->strides == STRIDES_H2K) {
    make_views(is, is->keys, is->key_heads, is->head_size, 2, (array *[]){key, value});
    return;
  }
  make_views(is, is->keys, is->key_heads, is->head_size, 1, &key);
  make_views(is, is->keys, is->key_heads, is->value_size, 1, &value);
}

/* For each row, the lengths in that row's order, or else their running totals from 0. */
static const array *make_table(const description *is, const int64_t *lengths, bool running) {
  int64_t count = or_default(is->sequences, 1);
  gt_shape shape = GT_SHAPE(is->rows, count + running);
  double *values = test_scratch(shape_count(&shape), sizeof *values);
  for (int64_t row = 0; row < is->rows; row++) {
    double *line = values + row * (count + running);
    for (int64_t i = 0; i < count; i++) {
      int64_t length = lengths[is->sequences ? (row + i) % count : row];
      line[i + running] = (double)length + (running ? line[i] : 0);
    }
  }
  return test_array_of(GT_I32, shape, ARRAY_DENSE, values);
}

static bool key_is_used(const description *is, int64_t row, int64_t key) {
  if (!is->sequences)
    return !is->has_key_lengths || key < is->used_keys[row];
  for (int64_t i = 0; i < is->sequences; i++) {
    int64_t index = (row + i) % is->sequences;
    if (key < is->key_slots[index])
      return !is->has_key_lengths || key < is->used_keys[index];
    key -= is->key_slots[index];
  }
  return false;
}

typedef enum role { QUERY, KEY, DOUT } role;

static void fill_tokens(const description *is, const array *a, role as) {
  int64_t tokens = a->shape.dims[1];
  int64_t width = shape_span(&a->shape, 2, 4);
  int64_t unpadded =
      is->sequences ? total(is->query_lengths, is->sequences) - is->queries_before : tokens;
  double *values = test_scratch(array_count(a), sizeof *values);
  for (int64_t t = 0; t < is->rows * tokens; t++) {
    bool used = as == KEY ? key_is_used(is, t / tokens, t % tokens) : t % tokens < unpadded;
    for (int64_t i = 0; i < width && (as != DOUT || is_sampled(is, t % tokens)); i++)
      values[t * width + i] = used ? test_uniform(-2, 2) : NAN;
  }
  test_write(a, values);
}

static const array *broadcast_copy(const array *a, const gt_shape *shape) {
  array *view = test_scratch(1, sizeof *view);
  *view = array_expand(a, shape);
  return view;
}

static void make_bias(problem *p) {
  const description *is = &p->is;
  attention_args *args = &p->args.forward;
  gt_shape shape = GT_SHAPE(is->rows, is->heads, is->queries, is->keys);
  if (is->bias_by_sequence)
    shape = GT_SHAPE(is->sequences, is->heads, args->longest_query, args->longest_key);
  gt_shape stored = shape;
  for (int d = 0; d < 4; d++)
    if (is->broadcast >> d & 1)
      stored.dims[d] = 1;
  double *values = test_scratch(shape_count(&stored), sizeof *values);
  for (int64_t i = 0; i < shape_count(&stored); i++) {
    bool hidden = is->bias_hides && (test_between(0, 3) == 0 || i / stored.dims[3] % 7 == 3);
    values[i] = hidden ? -INFINITY : test_uniform(-2, 2);
  }
  array_layout layout = is->strides == STRIDES_BMHK ? ARRAY_DENSE : ARRAY_TRANSPOSED;
  args->bias = broadcast_copy(test_array_of(is->dtype, stored, layout, values), &shape);
  p->dbias = *test_array(dtype_compute(is->dtype), stored, ARRAY_DENSE);
  p->args.dbias = broadcast_copy(&p->dbias, &shape);
}

static random_key replayed_key(void) {
  const uint64_t words[] = {TEST_DROPOUT_KEY.seed, TEST_DROPOUT_KEY.draw - 1};
  array *memory = test_array(GT_I64, GT_SHAPE(2), ARRAY_DENSE);
  test_write_raw(memory, words);
  return (random_key){.draw = 1, .replay = memory->data};
}

problem *problem_create(description is) {
  fill_defaults(&is);
  name_case(&is);
  problem *p = test_scratch(1, sizeof *p);
  p->is = is;
  int64_t total_queries = is.queries_before + is.queries + is.queries_after;
  attention_args *args = &p->args.forward;
  *args = (attention_args){
      .lse = *test_array(dtype_compute(is.dtype), GT_SHAPE(is.rows, is.heads, is.queries),
                         ARRAY_DENSE),
      .longest_query = is.sequences ? longest(is.query_lengths, is.sequences) : total_queries,
      .longest_key = is.sequences ? longest(is.key_slots, is.sequences) : is.keys,
      .query_starts = is.sequences ? make_table(&is, is.query_lengths, true) : NULL,
      .key_starts = is.sequences ? make_table(&is, is.key_slots, true) : NULL,
      .key_lengths = is.has_key_lengths ? make_table(&is, is.used_keys, false) : NULL,
      .bias_by_sequence = is.bias_by_sequence,
      .causal = is.causal,
      .alignment = is.from_bottom_right ? ALIGN_BOTTOM_RIGHT : ALIGN_TOP_LEFT,
      .diagonal_offset = is.offset,
      .window = is.window,
      .scale = is.scale,
      .dropout = is.dropout,
      .dropout_key = is.replayed ? replayed_key() : TEST_DROPOUT_KEY,
      .first_row = is.rows_before,
      .first_head = is.heads_before,
      .first_query = is.queries_before,
      .total_heads = is.heads_before + is.heads,
      .total_queries = total_queries,
      .backend = ATTENTION_OWN};
  make_inputs(&is, &args->query, &args->key, &args->value);
  make_inputs(&is, &p->args.dquery, &p->args.dkey, &p->args.dvalue);
  make_views(&is, is.queries, is.heads, is.value_size, 1, (array *[]){&args->out});
  make_views(&is, is.queries, is.heads, is.value_size, 1, (array *[]){&p->args.dout});
  fill_tokens(&is, &args->query, QUERY);
  fill_tokens(&is, &args->key, KEY);
  fill_tokens(&is, &args->value, KEY);
  fill_tokens(&is, &p->args.dout, DOUT);
  if (is.bias)
    make_bias(p);
  return p;
}

const array *problem_result(const problem *p, int which) {
  const attention_backward_args *args = &p->args;
  const array *arrays[] = {&args->forward.out, &args->forward.lse, &args->dquery, &args->dkey,
                           &args->dvalue};
  if (which >= 0 && which < DBIAS)
    return arrays[which];
  return p->is.bias ? &p->dbias : NULL;
}

void problem_reset(const problem *p) {
  for (int which = 0; which < RESULTS && problem_result(p, which); which++) {
    const array *result = problem_result(p, which);
    void *bits = test_scratch(array_count(result), gt_dtype_size(result->dtype));
    memset(bits, which == DBIAS ? 0 : 0xFF, array_bytes(result));
    test_write_raw(result, bits);
  }
}

/* The source of random bits is the kernels' own, but it is asked about the whole tensor. */
static void fill_kept(const void *context, int64_t row, int64_t head, int64_t query, bool *kept) {
  const problem *p = context;
  const description *is = &p->is;
  dropout_rule rule = dropout_rule_of(&p->args.forward);
  rule.first_row = rule.first_head = rule.first_query = 0;
  rule.key = TEST_DROPOUT_KEY;
  const dropout_seed seed = dropout_seed_of(&rule, is->rows_before + row, is->heads_before + head,
                                            is->queries_before + query);
  for (int64_t key = 0; key < is->keys; key++)
    kept[key] = seed_keeps_key(rule.threshold, seed, (uint32_t)key);
}

static reference_operand dense_operand(const array *a, double *result) {
  return (reference_operand){test_read(a), result, shape_span(&a->shape, 1, 4),
                             shape_span(&a->shape, 2, 4), a->shape.dims[3]};
}

static const double *read_optional(const array *a) {
  return a ? test_read(a) : NULL;
}

static results expected_results(const problem *p, gt_dtype rounding) {
  const description *is = &p->is;
  const attention_args *args = &p->args.forward;
  results to = {{NULL}};
  for (int which = 0; which < RESULTS && problem_result(p, which); which++)
    to.of[which] = test_scratch(array_count(problem_result(p, which)), sizeof(double));
  bool *skipped = test_scratch(is->queries, sizeof *skipped);
  for (int64_t query = 0; query < is->queries; query++)
    skipped[query] = !is_sampled(is, query);
  array stored_bias = is->bias ? *args->bias : (array){0};
  stored_bias.shape = p->dbias.shape;
  const reference_call call = {.rows = is->rows,
                               .queries = is->queries,
                               .keys = is->keys,
                               .heads = is->heads,
                               .key_heads = is->key_heads,
                               .head_size = is->head_size,
                               .value_size = is->value_size,
                               .queries_before = is->queries_before,
                               .queries_after = is->queries_after,
                               .query = dense_operand(&args->query, to.of[DQUERY]),
                               .key = dense_operand(&args->key, to.of[DKEY]),
                               .value = dense_operand(&args->value, to.of[DVALUE]),
                               .out = dense_operand(&p->args.dout, to.of[OUT]),
                               .lse = to.of[LSE],
                               .sequences = is->sequences,
                               .query_starts = read_optional(args->query_starts),
                               .key_starts = read_optional(args->key_starts),
                               .key_lengths = read_optional(args->key_lengths),
                               .causal = is->causal,
                               .from_bottom_right = is->from_bottom_right,
                               .offset = is->offset,
                               .window = is->window,
                               .scale = is->scale,
                               .bias = is->bias ? test_read(&stored_bias) : NULL,
                               .dbias = to.of[DBIAS],
                               .bias_shape = stored_bias.shape,
                               .bias_by_sequence = is->bias_by_sequence,
                               .dropout = is->dropout,
                               .fill_kept = fill_kept,
                               .context = p,
                               .skipped = skipped};
  reference_attention(&call, rounding);
  return to;
}

/* The reference leaves NaN for the queries that it skips. Any finite value passes there. */
static void accept_unsampled(const array *actual, double *expected) {
  const double *values = test_read(actual);
  for (int64_t i = 0; i < array_count(actual); i++)
    if (isnan(expected[i]))
      expected[i] = isfinite(values[i]) ? values[i] : 0;
}

void problem_expect(problem *p, const char *backend, int end) {
  static const char *const names[RESULTS] = {"out", "lse", "dquery", "dkey", "dvalue", "dbias"};
  const gt_dtype dtype = p->is.dtype;
  if (!p->exact.of[OUT]) {
    p->exact = expected_results(p, GT_F64);
    p->naive = dtype_is_half(dtype) ? expected_results(p, dtype) : p->exact;
  }
  for (int which = 0; which < RESULTS && which < end && problem_result(p, which); which++) {
    const array *actual = problem_result(p, which);
    double *expected = test_scratch(array_count(actual), sizeof *expected);
    double largest = 1;
    double naive_error = 0;
    for (int64_t i = 0; i < array_count(actual); i++) {
      expected[i] = p->exact.of[which][i];
      if (!isfinite(expected[i]))
        continue;
      largest = fmax(largest, fabs(expected[i]));
      naive_error = fmax(naive_error, fabs(p->naive.of[which][i] - expected[i]));
    }
    if (p->is.sample_period)
      accept_unsampled(actual, expected);
    /* Twice the error of naive attention in the same dtype, and the rounding of long sums. */
    double allowed = 2 * naive_error + 32 * test_epsilon(dtype_compute(dtype)) * largest;
    label what = {""};
    label_append(&what, "%s %s", backend, names[which]);
    expect_within(what.text, actual, expected, 0, allowed);
  }
}
