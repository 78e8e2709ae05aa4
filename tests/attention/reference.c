/* Attention and its gradients straight from the definition, one query at a time. It shares only the
 * source of dropout's random bits with the kernels, and asks it about the whole tensor. */
#include "kernels/attention_dropout.h"
#include "tests/attention/problem.h"

#include <math.h>

typedef struct reference {
  const problem *p;
  gt_dtype rounding;
  const double *query, *key, *value, *dout, *bias, *query_starts, *key_starts, *key_lengths;
  dropout_rule dropout;
  double *probability, *dprobability; /* for each key of the current query */
  results to;
} reference;

/* One query of one head, and the sequence that holds it. */
typedef struct place {
  int64_t row, head, token;
  int64_t sequence, position, queries;
  int64_t first_key, keys;
} place;

static double rounded(const reference *r, double value) {
  return r->rounding == GT_F64 ? value : test_round(r->rounding, value);
}

static double dot(const double *a, const double *b, int64_t size) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < size; i++)
    sum += a[i] * b[i];
  return sum;
}

static void add_scaled(double *to, double factor, const double *from, int64_t size) {
  for (int64_t i = 0; i < size; i++)
    to[i] += factor * from[i];
}

/* Padding gets no keys. */
static place locate(const reference *r, int64_t row, int64_t head, int64_t token) {
  const description *is = &r->p->is;
  int64_t whole = is->queries_before + token;
  place at = {row, head, token, 0, whole, r->p->args.forward.total_queries, 0, is->keys};
  if (r->query_starts && r->key_starts) {
    const double *query_start = r->query_starts + row * (is->sequences + 1);
    const double *key_start = r->key_starts + row * (is->sequences + 1);
    while (at.sequence < is->sequences && (double)whole >= query_start[at.sequence + 1])
      at.sequence++;
    if (at.sequence == is->sequences)
      return (place){row, head, token};
    at.position = whole - (int64_t)query_start[at.sequence];
    at.queries = (int64_t)(query_start[at.sequence + 1] - query_start[at.sequence]);
    at.first_key = (int64_t)key_start[at.sequence];
    at.keys = (int64_t)key_start[at.sequence + 1] - at.first_key;
  }
  if (r->key_lengths)
    at.keys = (int64_t)r->key_lengths[row * max64(is->sequences, 1) + at.sequence];
  return at;
}

static bool sees(const description *is, const place *at, int64_t key) {
  int64_t past_diagonal = key - at->position - (is->from_bottom_right ? at->keys - at->queries : 0);
  return (!is->causal || past_diagonal <= is->offset) &&
         (!is->window || past_diagonal > is->offset - is->window);
}

/* Where an element lies in the bias before it is broadcast. */
static int64_t bias_index(const reference *r, const place *at, int64_t key) {
  const int64_t by_token[] = {at->row, at->head, at->token, at->first_key + key};
  const int64_t by_sequence[] = {at->sequence, at->head, at->position, key};
  const int64_t *index = r->p->is.bias_by_sequence ? by_sequence : by_token;
  const int64_t *dims = r->p->dbias.shape.dims;
  int64_t flat = 0;
  for (int d = 0; d < 4; d++)
    flat = flat * dims[d] + index[d] % dims[d];
  return flat;
}

static int64_t query_index(const description *is, const place *at) {
  return (at->row * is->queries + at->token) * is->heads + at->head;
}

static int64_t key_index(const description *is, const place *at, int64_t key) {
  int64_t key_head = at->head / (is->heads / is->key_heads);
  return (at->row * is->keys + at->first_key + key) * is->key_heads + key_head;
}

/* Fills r->probability and gives the logsumexp. */
static double softmax(const reference *r, const place *at) {
  const description *is = &r->p->is;
  const double *query = r->query + query_index(is, at) * is->head_size;
  double *scores = r->probability;
  double most = -INFINITY;
  for (int64_t j = 0; j < at->keys; j++) {
    scores[j] = -INFINITY;
    if (!sees(is, at, j))
      continue;
    const double *key = r->key + key_index(is, at, j) * is->head_size;
    scores[j] = rounded(r, is->scale * rounded(r, dot(query, key, is->head_size)));
    if (is->bias)
      scores[j] = rounded(r, scores[j] + r->bias[bias_index(r, at, j)]);
    most = fmax(most, scores[j]);
  }
  double sum = 0;
  for (int64_t j = 0; j < at->keys; j++) {
    scores[j] = scores[j] == -INFINITY ? 0 : exp(scores[j] - most);
    sum += scores[j];
  }
  for (int64_t j = 0; j < at->keys && sum > 0; j++)
    scores[j] = rounded(r, scores[j] / sum);
  return most + log(sum);
}

static void attend(const reference *r, const place *at) {
  const description *is = &r->p->is;
  const int64_t size = is->head_size;
  const int64_t value_size = is->value_size;
  const int64_t i = query_index(is, at);
  double *lse = &r->to.of[LSE][(at->row * is->heads + at->head) * is->queries + at->token];
  if (!is_sampled(is, at->token)) {
    *lse = NAN;
    for (int64_t c = 0; c < value_size; c++)
      r->to.of[OUT][i * value_size + c] = NAN;
    return;
  }
  *lse = softmax(r, at);
  dropout_seed seed = dropout_seed_of(&r->dropout, is->rows_before + at->row,
                                      is->heads_before + at->head, is->queries_before + at->token);
  double mean = 0;
  for (int64_t j = 0; j < at->keys; j++) {
    if (r->probability[j] == 0)
      continue;
    int64_t k = key_index(is, at, j);
    bool kept = seed_keeps_key(r->dropout.threshold, seed, (uint32_t)(at->first_key + j));
    double gain = kept ? 1 / (1 - is->dropout) : 0;
    double weight = rounded(r, gain * r->probability[j]);
    add_scaled(r->to.of[OUT] + i * value_size, weight, r->value + k * value_size, value_size);
    add_scaled(r->to.of[DVALUE] + k * value_size, weight, r->dout + i * value_size, value_size);
    double dweight = dot(r->dout + i * value_size, r->value + k * value_size, value_size);
    r->dprobability[j] = rounded(r, gain * rounded(r, dweight));
    mean += r->probability[j] * r->dprobability[j];
  }
  for (int64_t j = 0; j < at->keys; j++) {
    if (r->probability[j] == 0)
      continue;
    int64_t k = key_index(is, at, j);
    double dscore = rounded(r, r->probability[j] * (r->dprobability[j] - mean));
    if (is->bias)
      r->to.of[DBIAS][bias_index(r, at, j)] += dscore;
    dscore = rounded(r, dscore * is->scale);
    add_scaled(r->to.of[DQUERY] + i * size, dscore, r->key + k * size, size);
    add_scaled(r->to.of[DKEY] + k * size, dscore, r->query + i * size, size);
  }
}

static const double *read_optional(const array *a) {
  return a ? test_read(a) : NULL;
}

static dropout_rule whole_tensor_dropout(const attention_args *args) {
  dropout_rule rule = dropout_rule_of(args);
  rule.first_row = rule.first_head = rule.first_query = 0;
  rule.key = TEST_DROPOUT_KEY;
  return rule;
}

results reference_attention(const problem *p, gt_dtype rounding) {
  const description *is = &p->is;
  const attention_args *args = &p->args.forward;
  reference r = {.p = p,
                 .rounding = rounding,
                 .query = test_read(&args->query),
                 .key = test_read(&args->key),
                 .value = test_read(&args->value),
                 .dout = test_read(&p->args.dout),
                 .query_starts = read_optional(args->query_starts),
                 .key_starts = read_optional(args->key_starts),
                 .key_lengths = read_optional(args->key_lengths),
                 .dropout = whole_tensor_dropout(args),
                 .probability = test_scratch(is->keys, sizeof(double)),
                 .dprobability = test_scratch(is->keys, sizeof(double))};
  if (is->bias) {
    array stored = *args->bias;
    stored.shape = p->dbias.shape;
    r.bias = test_read(&stored);
  }
  int64_t counts[RESULTS];
  for (int which = 0; which < RESULTS; which++) {
    const array *result = problem_result(p, which);
    counts[which] = result ? array_count(result) : 0;
    r.to.of[which] = test_scratch(counts[which], sizeof(double));
  }

  for (int64_t row = 0; row < is->rows; row++) {
    for (int64_t head = 0; head < is->heads; head++) {
      for (int64_t token = 0; token < is->queries; token++) {
        place at = locate(&r, row, head, token);
        attend(&r, &at);
      }
    }
  }
  for (int which = 0; which < RESULTS; which++)
    for (int64_t i = 0; i < counts[which]; i++)
      r.to.of[which][i] = rounded(&r, r.to.of[which][i]);
  return r.to;
}
