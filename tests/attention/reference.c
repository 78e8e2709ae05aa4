#include "tests/attention/reference.h"

#include "tests/support/arrays.h"

#include <math.h>

typedef struct reference {
  const reference_call *is;
  gt_dtype rounding;
  double *probability, *dprobability; /* for each key of the current query's sequence */
  bool *kept;                         /* for each key of its row */
} reference;

/* One query of one head, and the sequence that holds it. */
typedef struct place {
  int64_t row, head, token;
  int64_t sequence, position, queries;
  int64_t key_head, first_key, keys;
} place;

static inline double rounded(const reference *r, double value) {
  if (r->rounding == GT_F64)
    return value;
  return r->rounding == GT_F16 ? f16_to_float(float_to_f16((float)value))
                               : bf16_to_float(float_to_bf16((float)value));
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
static place locate(const reference_call *is, int64_t row, int64_t head, int64_t token) {
  const int64_t whole = is->queries_before + token;
  place at = {.row = row,
              .head = head,
              .token = token,
              .position = whole,
              .queries = is->queries_before + is->queries + is->queries_after,
              .key_head = head / (is->heads / is->key_heads),
              .keys = is->keys};
  if (is->sequences) {
    const double *query_start = is->query_starts + row * (is->sequences + 1);
    const double *key_start = is->key_starts + row * (is->sequences + 1);
    while (at.sequence < is->sequences && (double)whole >= query_start[at.sequence + 1])
      at.sequence++;
    if (at.sequence == is->sequences)
      return (place){row, head, token};
    at.position = whole - (int64_t)query_start[at.sequence];
    at.queries = (int64_t)(query_start[at.sequence + 1] - query_start[at.sequence]);
    at.first_key = (int64_t)key_start[at.sequence];
    at.keys = (int64_t)key_start[at.sequence + 1] - at.first_key;
  }
  if (is->key_lengths)
    at.keys = (int64_t)is->key_lengths[row * max64(is->sequences, 1) + at.sequence];
  return at;
}

/* Here and below, `key` counts within the sequence. */
static bool sees(const reference_call *is, const place *at, int64_t key) {
  int64_t past_diagonal = key - at->position - (is->from_bottom_right ? at->keys - at->queries : 0);
  return (!is->causal || past_diagonal <= is->offset) &&
         (!is->window || past_diagonal > is->offset - is->window);
}

static int64_t bias_index(const reference_call *is, const place *at, int64_t key) {
  const int64_t by_token[] = {at->row, at->head, at->token, at->first_key + key};
  const int64_t by_sequence[] = {at->sequence, at->head, at->position, key};
  const gt_shape *shape = &is->bias_shape;
  const int64_t *index = (is->bias_by_sequence ? by_sequence : by_token) + 4 - shape->ndim;
  int64_t flat = 0;
  for (int64_t d = 0; d < shape->ndim; d++)
    flat = flat * shape->dims[d] + (shape->dims[d] == 1 ? 0 : index[d]);
  return flat;
}

static int64_t index_of(const reference_operand *of, int64_t row, int64_t token, int64_t head) {
  return row * of->row_stride + token * of->token_stride + head * of->head_stride;
}

static int64_t query_index(const reference_operand *of, const place *at) {
  return index_of(of, at->row, at->token, at->head);
}

static int64_t key_index(const reference_operand *of, const place *at, int64_t key) {
  return index_of(of, at->row, at->first_key + key, at->key_head);
}

/* Fills r->probability and gives the logsumexp. */
static double softmax(const reference *r, const place *at) {
  const reference_call *is = r->is;
  const double *query = is->query.values + query_index(&is->query, at);
  double *scores = r->probability;
  double most = -INFINITY;
  for (int64_t j = 0; j < at->keys; j++) {
    scores[j] = -INFINITY;
    if (!sees(is, at, j))
      continue;
    const double *key = is->key.values + key_index(&is->key, at, j);
    scores[j] = rounded(r, is->scale * rounded(r, dot(query, key, is->head_size)));
    if (is->bias)
      scores[j] = rounded(r, scores[j] + is->bias[bias_index(is, at, j)]);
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

/* Gives the query's logsumexp. */
static double attend(const reference *r, const place *at) {
  const reference_call *is = r->is;
  const int64_t q = query_index(&is->query, at);
  const double *dout = is->out.values + query_index(&is->out, at);
  double *out = is->out.result + query_index(&is->out, at);
  if (is->skipped && is->skipped[at->token]) {
    for (int64_t c = 0; c < is->value_size; c++)
      out[c] = NAN;
    return NAN;
  }
  const double lse = softmax(r, at);
  if (is->dropout > 0)
    is->fill_kept(is->context, at->row, at->head, at->token, r->kept);
  double mean = 0;
  for (int64_t j = 0; j < at->keys; j++) {
    if (r->probability[j] == 0)
      continue;
    const int64_t v = key_index(&is->value, at, j);
    const double gain = is->dropout > 0 ? r->kept[at->first_key + j] / (1 - is->dropout) : 1;
    const double weight = rounded(r, gain * r->probability[j]);
    add_scaled(out, weight, is->value.values + v, is->value_size);
    add_scaled(is->value.result + v, weight, dout, is->value_size);
    const double dweight = dot(dout, is->value.values + v, is->value_size);
    r->dprobability[j] = rounded(r, gain * rounded(r, dweight));
    mean += r->probability[j] * r->dprobability[j];
  }
  for (int64_t j = 0; j < at->keys; j++) {
    if (r->probability[j] == 0)
      continue;
    const int64_t k = key_index(&is->key, at, j);
    double dscore = rounded(r, r->probability[j] * (r->dprobability[j] - mean));
    if (is->bias)
      is->dbias[bias_index(is, at, j)] += dscore;
    dscore = rounded(r, dscore * is->scale);
    add_scaled(is->query.result + q, dscore, is->key.values + k, is->head_size);
    add_scaled(is->key.result + k, dscore, is->query.values + q, is->head_size);
  }
  return lse;
}

static void round_all(const reference *r, double *values, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    values[i] = rounded(r, values[i]);
}

static void round_result(const reference *r, const reference_operand *of, int64_t tokens,
                         int64_t heads, int64_t size) {
  for (int64_t row = 0; row < r->is->rows; row++)
    for (int64_t token = 0; token < tokens; token++)
      for (int64_t head = 0; head < heads; head++)
        round_all(r, of->result + index_of(of, row, token, head), size);
}

void reference_attention(const reference_call *is, gt_dtype rounding) {
  const reference r = {.is = is,
                       .rounding = rounding,
                       .probability = test_scratch(is->keys, sizeof(double)),
                       .dprobability = test_scratch(is->keys, sizeof(double)),
                       .kept = test_scratch(is->keys, sizeof(bool))};
  for (int64_t row = 0; row < is->rows; row++) {
    for (int64_t head = 0; head < is->heads; head++) {
      for (int64_t token = 0; token < is->queries; token++) {
        const place at = locate(is, row, head, token);
        const double lse = attend(&r, &at);
        if (is->lse)
          is->lse[(row * is->heads + head) * is->queries + token] = rounded(&r, lse);
      }
    }
  }
  round_result(&r, &is->query, is->queries, is->heads, is->head_size);
  round_result(&r, &is->key, is->keys, is->key_heads, is->head_size);
  round_result(&r, &is->value, is->keys, is->key_heads, is->value_size);
  round_result(&r, &is->out, is->queries, is->heads, is->value_size);
  if (is->bias)
    round_all(&r, is->dbias, shape_count(&is->bias_shape));
}
