/* Attention and its gradients straight from the definition, one query at a time. */
#include "tests/attention_op/scenario.h"

#include <math.h>

typedef struct reference {
  const data *d;
  gt_dtype rounding;
  double *probability, *dprobability; /* for each key of the current query */
  results to;
  /* The current query, and the sequence that holds it. */
  int64_t row, head, token;
  int64_t sequence, position, queries, first_key, keys;
} reference;

static double rounded(const reference *r, double value) {
  return r->rounding == GT_F64 ? value : test_round(r->rounding, value);
}

/* `key` counts within the sequence, and matters only for the key and the value. */
static int64_t index_of(const reference *r, int which, int64_t key) {
  const scenario *is = &r->d->is;
  if (which == QUERY || which == OUT)
    return role_at(&r->d->roles[which], r->row, r->token, r->head);
  return role_at(&r->d->roles[which], r->row, r->first_key + key,
                 r->head / (is->heads / is->key_heads));
}

static const double *input(const reference *r, int which, int64_t key) {
  return r->d->tensors[r->d->roles[which].tensor].values + index_of(r, which, key);
}

static int64_t size_of(const reference *r, int which) {
  return which <= KEY ? r->d->is.head_size : r->d->is.value_size;
}

static double dot(const reference *r, int a, int b, int64_t key) {
  const double *x = input(r, a, key);
  const double *y = input(r, b, key);
  double sum = 0;
  for (int64_t i = 0, size = size_of(r, a); i < size; i++)
    sum += x[i] * y[i];
  return rounded(r, sum);
}

static void add_to_result(const reference *r, int which, double factor, int from, int64_t key) {
  double *to = r->to.of[r->d->roles[which].tensor] + index_of(r, which, key);
  const double *term = input(r, from, key);
  for (int64_t i = 0, size = size_of(r, which); i < size; i++)
    to[i] += factor * term[i];
}

/* Gives false for padding. */
static bool find_sequence(reference *r) {
  const scenario *is = &r->d->is;
  r->sequence = r->first_key = 0;
  r->position = r->token;
  r->queries = is->queries;
  r->keys = is->keys;
  if (is->sequences) {
    const double *queries = r->d->tensors[QUERY_STARTS].values + r->row * (is->sequences + 1);
    const double *keys = r->d->tensors[KEY_STARTS].values + r->row * (is->sequences + 1);
    while ((double)r->token >= queries[r->sequence + 1])
      if (++r->sequence == is->sequences)
        return false;
    r->position = r->token - (int64_t)queries[r->sequence];
    r->queries = (int64_t)(queries[r->sequence + 1] - queries[r->sequence]);
    r->first_key = (int64_t)keys[r->sequence];
    r->keys = (int64_t)keys[r->sequence + 1] - r->first_key;
  }
  if (is->has_key_lengths)
    r->keys =
        (int64_t)r->d->tensors[KEY_LENGTHS].values[r->row * max64(is->sequences, 1) + r->sequence];
  return true;
}

static bool sees(const reference *r, int64_t key) {
  const scenario *is = &r->d->is;
  int64_t last = r->position + is->offset;
  if (is->mask == GT_CAUSAL_FROM_BOTTOM_RIGHT)
    last += r->keys - r->queries;
  return is->mask == GT_MASK_NONE || (key <= last && (!is->window || key > last - is->window));
}

static int64_t bias_index(const reference *r, int64_t key) {
  const gt_shape *shape = &r->d->is.bias;
  const int64_t dense[] = {r->row, r->head, r->token, r->first_key + key};
  const int64_t packed[] = {r->sequence, r->head, r->position, key};
  const int64_t *index = (r->d->packed ? packed : dense) + 4 - shape->ndim;
  int64_t flat = 0;
  for (int64_t d = 0; d < shape->ndim; d++)
    flat = flat * shape->dims[d] + (shape->dims[d] == 1 ? 0 : index[d]);
  return flat;
}

static void softmax(const reference *r, double scale) {
  const double *bias = r->d->tensors[BIAS].values;
  double *scores = r->probability;
  double most = -INFINITY;
  for (int64_t j = 0; j < r->keys; j++) {
    scores[j] = sees(r, j) ? rounded(r, scale * dot(r, QUERY, KEY, j)) : -INFINITY;
    if (bias)
      scores[j] = rounded(r, scores[j] + bias[bias_index(r, j)]);
    most = fmax(most, scores[j]);
  }
  double sum = 0;
  for (int64_t j = 0; j < r->keys; j++) {
    scores[j] = sees(r, j) ? exp(scores[j] - most) : 0;
    sum += scores[j];
  }
  for (int64_t j = 0; j < r->keys && sum > 0; j++)
    scores[j] = rounded(r, scores[j] / sum);
}

static double dropout_gain(const reference *r, int64_t key) {
  const scenario *is = &r->d->is;
  int64_t query = (r->row * is->queries + r->token) * is->heads + r->head;
  bool dropped = r->d->kept && r->d->kept[query * is->keys + r->first_key + key] == 0;
  return dropped ? 0 : 1 / (1 - is->dropout);
}

static void attend(const reference *r) {
  const scenario *is = &r->d->is;
  const double scale =
      is->scale != 0 || signbit(is->scale) ? is->scale : pow((double)is->head_size, -0.5);
  softmax(r, scale);
  double mean = 0;
  for (int64_t j = 0; j < r->keys; j++) {
    if (r->probability[j] == 0)
      continue;
    double weight = rounded(r, dropout_gain(r, j) * r->probability[j]);
    add_to_result(r, OUT, weight, VALUE, j);
    add_to_result(r, VALUE, weight, OUT, j);
    r->dprobability[j] = rounded(r, dropout_gain(r, j) * dot(r, OUT, VALUE, j));
    mean += r->probability[j] * r->dprobability[j];
  }
  for (int64_t j = 0; j < r->keys; j++) {
    if (r->probability[j] == 0)
      continue;
    double dscore = rounded(r, r->probability[j] * (r->dprobability[j] - mean));
    if (is->bias.ndim)
      r->to.of[BIAS][bias_index(r, j)] += dscore;
    add_to_result(r, QUERY, rounded(r, dscore * scale), KEY, j);
    add_to_result(r, KEY, rounded(r, dscore * scale), QUERY, j);
  }
}

results reference_attention(const data *d, gt_dtype rounding) {
  reference r = {.d = d,
                 .rounding = rounding,
                 .probability = test_scratch(d->is.keys, sizeof(double)),
                 .dprobability = test_scratch(d->is.keys, sizeof(double))};
  for (int which = QUERY; which <= OUT; which++)
    r.to.of[which] = test_scratch(shape_count(&d->tensors[which].shape), sizeof(double));
  for (r.row = 0; r.row < d->is.rows; r.row++)
    for (r.head = 0; r.head < d->is.heads; r.head++)
      for (r.token = 0; r.token < d->is.queries; r.token++)
        if (find_sequence(&r))
          attend(&r);
  for (int which = QUERY; which <= OUT; which++)
    for (int64_t i = 0; i < shape_count(&d->tensors[which].shape); i++)
      r.to.of[which][i] = rounded(&r, r.to.of[which][i]);
  return r.to;
}
