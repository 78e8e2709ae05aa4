/* Attention's shape checks and layout rule. Rows, heads and query tokens may be split, and
 * channels stay whole. Where the keys' tokens are split along with the queries', the heads are
 * split instead if they divide, or else the keys are taken in pieces. Failing both, key tokens stay
 * whole, and so do the tokens of a query that also holds the keys. */
#include "kernels/attention_sequences.h"
#include "ops/attention/attention.h"

#include <inttypes.h>

enum { WHOLE = 0, ROW = 'b', HEAD = 'h', QUERY_TOKEN = 'm' };

static const char *const role_names[ROLES] = {"query", "key", "value", "output"};

typedef struct problem {
  const op_call *call;
  const attention_attributes *attributes;
  layout_rule *rule;
  const layout_form *forms[ROLES];
  const gt_shape *shapes[ROLE_OUTPUT];
  bool packed;
  int64_t rows, queries, keys, heads, key_heads, head_size, value_size;
  int64_t sequences; /* in each row */
  factor row, query_token, key_token;
} problem;

bool attention_refuse_layout(const op_call *call, attention_role role, const char *problem_text) {
  const attention_attributes *attributes = call->attributes;
  const char *name = role_names[role];
  const tensor *t = role == ROLE_OUTPUT ? NULL : handle_peek(call->in[attributes->holders[role]]);
  label allowed = forms_holding(role, t ? t->value.shape.ndim : -1);
  label remedy = {""};
  if (t)
    label_append(&remedy, "The %s has %" PRId64 " dimensions, which allows ", name,
                 t->value.shape.ndim);
  else
    label_append(&remedy, "The %s allows ", name);
  label_append(&remedy, "%s", allowed.text[0] ? allowed.text : "no layout: it needs 2, 3 or 4");
  return op_refuse(call, remedy.text, "the %s's layout, %s, %s", name,
                   gt_attention_layout_name(attributes->layouts[role]), problem_text);
}

static problem problem_of(const op_call *call, layout_rule *rule) {
  problem p = {.call = call, .attributes = call->attributes, .rule = rule};
  for (attention_role role = ROLE_QUERY; role < ROLE_OUTPUT; role++) {
    p.forms[role] = role_form(p.attributes, role);
    p.shapes[role] = &rule->in[p.attributes->holders[role]].shape;
  }
  p.forms[ROLE_OUTPUT] = role_form(p.attributes, ROLE_OUTPUT);
  p.packed = form_is_packed(p.forms[ROLE_QUERY]);
  return p;
}

static bool check_layouts(const problem *p) {
  for (attention_role role = ROLE_QUERY; role < ROLES; role++) {
    const layout_form *form = p->forms[role];
    if (!form_holds(form, role))
      return attention_refuse_layout(p->call, role, "cannot hold it");
    if (role != ROLE_OUTPUT && p->shapes[role]->ndim != form->ndim)
      return attention_refuse_layout(p->call, role, "has another number of dimensions");
    if (form_is_packed(form) != p->packed)
      return attention_refuse_layout(p->call, role,
                                     p->packed ? "is dense, but the query's is packed"
                                               : "is packed, but the query's is dense");
  }
  return true;
}

static bool choose_dtype(const problem *p) {
  rule_operand *in = p->rule->in;
  gt_dtype dtype = GT_DTYPE_DEFAULT;
  for (int i = IN_QUERY; i <= IN_BIAS; i++) {
    if (in[i].dtype && !dtype_is_float(in[i].dtype))
      return op_refuse(p->call, "Convert with gt_cast, and give a mask as a bias of 0 and -inf",
                       "the query, key, value and bias must be floats");
    if (i != IN_BIAS)
      dtype = dtype_promote(dtype, in[i].dtype);
  }
  for (int i = IN_QUERY; i <= IN_BIAS; i++)
    if (in[i].dtype)
      in[i].dtype = dtype;
  return true;
}

/* Gives -1 if neither the options nor the layouts show the head size. */
static int64_t find_head_size(const problem *p) {
  if (p->attributes->head_size)
    return p->attributes->head_size;
  for (attention_role role = ROLE_QUERY; role <= ROLE_KEY; role++)
    if (!form_merges_heads(p->forms[role]))
      return form_head_size(p->forms[role], p->shapes[role], 1);
  const layout_form *value = p->forms[ROLE_VALUE];
  int64_t heads = form_merges_heads(value) ? 0 : form_heads(value, p->shapes[ROLE_VALUE], 1);
  return heads ? form_head_size(p->forms[ROLE_KEY], p->shapes[ROLE_KEY], heads) : -1;
}

/* Gives the number of heads that a role has, or -1 if its tensor does not consist of such heads. */
static int64_t count_heads(const problem *p, attention_role role, int64_t head_size) {
  const layout_form *form = p->forms[role];
  if (head_size < 1 || head_size > ATTENTION_MOST_CHANNELS) {
    op_refuse(p->call, NULL, "the %s's head size must be 1 to %d, not %" PRId64, role_names[role],
              ATTENTION_MOST_CHANNELS, head_size);
    return -1;
  }
  int64_t width = p->shapes[role]->dims[form->ndim - 1];
  if (form_merges_heads(form) ? width % (form->parts * head_size) == 0 : width == head_size)
    return form_heads(form, p->shapes[role], head_size);
  label text = {""};
  label_append(&text, "does not fit a last dimension of %" PRId64 " with K = %" PRId64, width,
               head_size);
  attention_refuse_layout(p->call, role, text.text);
  return -1;
}

static bool read_heads(problem *p) {
  p->head_size = find_head_size(p);
  if (p->head_size < 0)
    return op_refuse(p->call, "Give the head_size option", "no layout shows the head size");
  p->heads = count_heads(p, ROLE_QUERY, p->head_size);
  p->key_heads = p->heads < 0 ? -1 : count_heads(p, ROLE_KEY, p->head_size);
  if (p->key_heads < 0)
    return false;
  if (p->key_heads ? p->heads < p->key_heads || p->heads % p->key_heads : p->heads > 0)
    return op_refuse(p->call, NULL,
                     "%" PRId64 " query heads cannot be shared evenly among %" PRId64 " key heads",
                     p->heads, p->key_heads);
  const layout_form *value = p->forms[ROLE_VALUE];
  p->value_size = p->key_heads || !form_merges_heads(value)
                      ? form_head_size(value, p->shapes[ROLE_VALUE], p->key_heads)
                      : p->head_size;
  int64_t value_heads = count_heads(p, ROLE_VALUE, p->value_size);
  if (value_heads >= 0 && value_heads != p->key_heads)
    return op_refuse(p->call, NULL, "the key has %" PRId64 " heads, but the value has %" PRId64,
                     p->key_heads, value_heads);
  return value_heads >= 0;
}

static bool read_tokens(problem *p) {
  p->rows = form_rows(p->forms[ROLE_QUERY], p->shapes[ROLE_QUERY]);
  p->queries = p->shapes[ROLE_QUERY]->dims[p->forms[ROLE_QUERY]->token_dim];
  p->keys = p->shapes[ROLE_KEY]->dims[p->forms[ROLE_KEY]->token_dim];
  for (attention_role role = ROLE_KEY; role <= ROLE_VALUE; role++)
    if (form_rows(p->forms[role], p->shapes[role]) != p->rows)
      return attention_refuse_layout(p->call, role, "gives it another batch size than the query");
  if (p->shapes[ROLE_VALUE]->dims[p->forms[ROLE_VALUE]->token_dim] != p->keys)
    return attention_refuse_layout(p->call, ROLE_VALUE, "gives it another length than the key");
  p->row = p->packed ? WHOLE : ROW;
  return true;
}

static gt_layout *layout_of(const problem *p, attention_role role) {
  return &p->rule->in[p->attributes->holders[role]].layout;
}

/* How many of the query, key and value an axis splits by head, or else by token. */
static int count_split(const problem *p, int axis, bool by_head) {
  int count = 0;
  for (attention_role role = ROLE_QUERY; role < ROLE_OUTPUT; role++) {
    const layout_form *form = p->forms[role];
    count += layout_of(p, role)->sbp[axis] == GT_S(by_head ? form->head_dim : form->token_dim);
  }
  return count;
}

/* Has the solver see split heads along each axis of a split sequence that they divide among. A bias
 * that is split there would have to move too, and may be as large as the scores. */
static void trade_tokens_for_heads(const problem *p) {
  gt_placement placement = layout_of(p, ROLE_QUERY)->placement;
  int64_t shards = 1;
  for (int axis = 0; axis < placement_axes(placement); axis++)
    shards *= count_split(p, axis, true) ? axis_size(placement, axis) : 1;
  for (int axis = 0; axis < placement_axes(placement); axis++) {
    const int ranks = axis_size(placement, axis);
    if (ranks == 1 || count_split(p, axis, false) < ROLE_OUTPUT ||
        p->key_heads % (shards * ranks) || sbp_is_split(p->rule->in[IN_BIAS].layout.sbp[axis]))
      continue;
    shards *= ranks;
    for (attention_role role = ROLE_QUERY; role < ROLE_OUTPUT; role++)
      layout_of(p, role)->sbp[axis] = GT_S(p->forms[role]->head_dim);
  }
}

/* The kernels cannot be told where a piece lies among the keys, which dropout and sequences need,
 * and a bias would need its corrections merged. Every rank of a ring must have queries. */
static bool can_take_pieces(const problem *p) {
  gt_placement placement = layout_of(p, ROLE_QUERY)->placement;
  for (int i = IN_BIAS; i < FORWARD_INPUTS; i++)
    if (p->rule->in[i].dtype)
      return false;
  for (int axis = 0; axis < placement_axes(placement); axis++)
    if (axis_size(placement, axis) > 1 && count_split(p, axis, false) % ROLE_OUTPUT)
      return false;
  const int64_t shards = layout_shards(layout_of(p, ROLE_KEY), p->forms[ROLE_KEY]->token_dim);
  return !p->attributes->has_dropout && shards > 1 && min64(p->queries, p->keys) >= shards &&
         (p->queries == p->keys || (p->queries % shards == 0 && p->keys % shards == 0));
}

/* The backward op's inputs are in the layouts that the forward pass chose. */
static void choose_token_factors(problem *p) {
  if (p->rule->input_count == FORWARD_INPUTS)
    trade_tokens_for_heads(p);
  p->key_token = can_take_pieces(p) ? QUERY_TOKEN : WHOLE;
  p->query_token = p->attributes->holders[ROLE_KEY] == IN_QUERY ? p->key_token : QUERY_TOKEN;
}

/* Checks an optional i32 input that has *count integers for each row, or one for each row if
 * `count` is NULL. */
static bool read_integers(const problem *p, int input, const int64_t *count) {
  rule_operand *in = &p->rule->in[input];
  gt_shape shape = GT_SCALAR;
  if (!p->packed)
    shape.dims[shape.ndim++] = p->rows;
  if (count)
    shape.dims[shape.ndim++] = *count;
  in->factors[0] = p->row;
  if (!in->dtype || (in->dtype == GT_I32 && shape_equal(&in->shape, &shape)))
    return true;
  const char *name = op_operand_name(p->call->op, input);
  return op_refuse(p->call, NULL, "%.*s must be i32, of shape %s", (int)strcspn(name, ","), name,
                   shape_text(&shape).text);
}

static bool read_sequences(problem *p) {
  const rule_operand *starts = &p->rule->in[IN_QUERY_STARTS];
  p->sequences = 1;
  if (!starts->dtype && (p->packed || p->rule->in[IN_KEY_STARTS].dtype))
    return op_refuse(p->call, "Give the query_seq_start option", "%s the starts of the queries",
                     p->packed ? "packed layouts need" : "key_seq_start needs");
  if (!starts->dtype)
    return read_integers(p, IN_KEY_LENGTHS, NULL);
  if (starts->shape.ndim != (p->packed ? 1 : 2) || !starts->shape.dims[starts->shape.ndim - 1])
    return op_refuse(p->call, NULL, "query_seq_start must have the shape %s",
                     p->packed ? "[B + 1] for packed layouts" : "[B, S + 1] for dense layouts");
  int64_t totals = starts->shape.dims[starts->shape.ndim - 1];
  p->sequences = totals - 1;
  return read_integers(p, IN_QUERY_STARTS, &totals) && read_integers(p, IN_KEY_STARTS, &totals) &&
         read_integers(p, IN_KEY_LENGTHS, &p->sequences);
}

/* A packed batch has a separate bias for each sequence. A split of the tokens does not line up with
 * those, so that bias is not split by token. */
static bool read_bias(const problem *p) {
  rule_operand *bias = &p->rule->in[IN_BIAS];
  if (!bias->dtype)
    return true;
  gt_shape scores = GT_SHAPE(p->rows, p->heads, p->queries, p->keys);
  if (p->packed)
    scores =
        GT_SHAPE(p->sequences, p->heads, longest_among(p->queries, p->attributes->longest_query),
                 longest_among(p->keys, p->attributes->longest_key));
  const factor factors[] = {p->row, HEAD, p->packed ? WHOLE : p->query_token, WHOLE};
  int64_t missing = scores.ndim - bias->shape.ndim;
  bool fits = missing >= 0 && bias->shape.ndim > 0;
  for (int64_t d = missing; fits && d < scores.ndim; d++) {
    int64_t size = bias->shape.dims[d - missing];
    fits = size == 1 || size == scores.dims[d] || (d >= 2 && size > scores.dims[d]);
    bias->factors[d - missing] = size != 1 && size == scores.dims[d] ? factors[d] : WHOLE;
  }
  return fits || op_refuse(p->call, "Its last two dimensions may be longer",
                           "the bias must have 1 to 4 dimensions and broadcast to %s",
                           shape_text(&scores).text);
}

static void label_operand(rule_operand *operand, const layout_form *form, factor token,
                          factor head) {
  if (!form_is_packed(form))
    operand->factors[form->row_dim] = ROW;
  operand->factors[form->token_dim] = token;
  operand->factors[form->head_dim] = head;
}

static void describe_outputs(const problem *p, rule_operand *out, rule_operand *lse) {
  const layout_form *form = p->forms[ROLE_OUTPUT];
  out->dtype = p->rule->in[IN_QUERY].dtype;
  out->shape.ndim = form->ndim;
  if (!p->packed)
    out->shape.dims[form->row_dim] = p->rows;
  out->shape.dims[form->token_dim] = p->queries;
  out->shape.dims[form->head_dim] = p->heads;
  out->shape.dims[form->ndim - 1] = p->value_size * (form_merges_heads(form) ? p->heads : 1);
  label_operand(out, form, p->query_token, HEAD);
  lse->dtype = dtype_compute(out->dtype);
  lse->shape = GT_SHAPE(p->rows, p->heads, p->queries);
  memcpy(lse->factors, (factor[]){p->row, HEAD, p->query_token}, (size_t)lse->shape.ndim);
}

static bool read_inputs(problem *p) {
  layout_rule *rule = p->rule;
  if (!check_layouts(p) || !choose_dtype(p) || !read_heads(p) || !read_tokens(p) ||
      !read_sequences(p))
    return false;
  choose_token_factors(p);
  if (!read_bias(p))
    return false;
  /* Heads are split in whole groups, so that a key head stays with the query heads that share it.
   * If there is only one key head, every rank has it. */
  bool broadcast = p->key_heads == 1 && p->heads > 1;
  rule->united = HEAD;
  rule->units = broadcast ? p->heads : p->key_heads;
  label_operand(&rule->in[IN_QUERY], p->forms[ROLE_QUERY], p->query_token, HEAD);
  for (attention_role role = ROLE_KEY; role <= ROLE_VALUE; role++)
    label_operand(&rule->in[role], p->forms[role], p->key_token, broadcast ? WHOLE : HEAD);
  return true;
}

bool attention_infer(const op_call *call, layout_rule *rule) {
  problem p = problem_of(call, rule);
  if (!read_inputs(&p))
    return false;
  rule->output_count = rule->in[IN_BIAS].dtype ? 3 : 2;
  describe_outputs(&p, &rule->out[0], &rule->out[1]);
  rule->out[2] = rule->out[1]; /* the correction */
  return true;
}

bool attention_backward_infer(const op_call *call, layout_rule *rule) {
  problem p = problem_of(call, rule);
  if (!read_inputs(&p))
    return false;
  describe_outputs(&p, &rule->in[IN_OUT], &rule->in[IN_LSE]);
  describe_outputs(&p, &rule->in[IN_DOUT], &rule->in[IN_LSE]);
  if (rule->in[IN_CORRECTION].dtype)
    describe_outputs(&p, &rule->in[IN_OUT], &rule->in[IN_CORRECTION]);
  rule->output_count = IN_BIAS + 1;
  for (int i = IN_QUERY; i <= IN_BIAS; i++)
    rule->out[i] = rule->in[i];
  rule->out[IN_BIAS].dtype = p.attributes->needs_dbias ? rule->in[IN_LSE].dtype : GT_DTYPE_DEFAULT;
  return true;
}
