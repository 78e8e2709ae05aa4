/* The attention op, its gradient and its options. rule.c checks the tensors, and run.c hands them
 * to the kernels. */
#include "ops/attention/attention.h"

#include "engine/random.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <stdlib.h>

#define OPERANDS "query,key,value,bias,query_seq_start,key_seq_start,key_seq_len"

enum {
  EVERY_INPUT = INPUT(FORWARD_INPUTS) - 1,
  OPTIONAL_INPUTS = EVERY_INPUT & ~INPUT(IN_QUERY),
  PLANNED_BYTES = offsetof(attention_attributes, diagonal_offset),
};

static const op attention_backward_op = {
    .name = "attention_backward",
    .operands = OPERANDS ",out,lse,dout,correction",
    .inputs = BACKWARD_INPUTS,
    .optional = OPTIONAL_INPUTS | INPUT(IN_CORRECTION),
    .internal = true,
    .attribute_bytes = sizeof(attention_attributes),
    .planned_bytes = PLANNED_BYTES,
    .infer = attention_backward_infer,
    .run = attention_backward_run,
    .arrange = attention_arrange,
    .strided = true,
};

static void attention_gradient(op_backward *pass) {
  attention_attributes attributes = *(const attention_attributes *)pass->attributes;
  attributes.needs_dbias = pass->needs[IN_BIAS];
  op_call call = {.op = &attention_backward_op, .attributes = &attributes};
  memcpy(call.in, pass->in, FORWARD_INPUTS * sizeof *call.in);
  call.in[IN_OUT] = pass->out[0];
  call.in[IN_LSE] = pass->out[1];
  call.in[IN_DOUT] = pass->dout[0];
  call.in[IN_CORRECTION] = pass->out[2];
  op_apply_all(&call, pass->din);
}

static const op attention_op = {
    .name = "attention",
    .is_costly = true,
    .operands = OPERANDS,
    .inputs = FORWARD_INPUTS,
    .optional = OPTIONAL_INPUTS,
    .attribute_bytes = sizeof(attention_attributes),
    .planned_bytes = PLANNED_BYTES,
    .compared_bytes = offsetof(attention_attributes, dropout_key.replay),
    .rule_text = "splits the batch, whole heads or the queries; the keys' tokens are kept whole",
    .infer = attention_infer,
    .run = attention_run,
    .arrange = attention_arrange,
    .strided = true,
    .backward = attention_gradient,
    .saves = EVERY_INPUT | OUTPUT(0) | OUTPUT(1) | OUTPUT(2),
    .no_gradient = OUTPUT(1) | OUTPUT(2),
};

static bool check_options(const gt_attention_options *o) {
  if ((unsigned)o->mask > GT_CAUSAL_FROM_BOTTOM_RIGHT)
    return gt_fail("attention: the mask, %d, is not a gt_attention_mask", (int)o->mask);
  if (o->mask == GT_MASK_NONE && (o->window || o->diagonal_offset))
    return gt_fail(
        "attention: window and diagonal_offset need a causal mask. Give the mask option");
  if (o->window < 0 || o->head_size < 0 || o->query_max_seq_len < 0 || o->key_max_seq_len < 0)
    return gt_fail("attention: window, head_size, query_max_seq_len and key_max_seq_len cannot be "
                   "negative. Leave one 0 for its default");
  if (!(o->dropout >= 0 && o->dropout < 1))
    return gt_fail("attention: dropout must be at least 0 and below 1, not %g", o->dropout);
  if (!isfinite(o->scale))
    return gt_fail("attention: the scale must be finite, not %g", o->scale);
  return true;
}

static bool choose_backend(gt_attention_backend asked, attention_backend *chosen) {
  static const struct {
    const char *name;
    attention_backend backend;
  } backends[] = {[GT_ATTENTION_AUTO] = {"auto", ATTENTION_AUTO},
                  [GT_ATTENTION_OWN] = {"own", ATTENTION_OWN},
                  [GT_ATTENTION_CUDNN] = {"cudnn", ATTENTION_CUDNN}};
  if ((unsigned)asked > GT_ATTENTION_CUDNN)
    return gt_fail("attention: the back end, %d, is not a gt_attention_backend", (int)asked);
  const char *name = asked == GT_ATTENTION_AUTO ? getenv("GESTALT_ATTENTION") : NULL;
  *chosen = backends[asked].backend;
  if (!name || !name[0])
    return true;
  for (size_t i = 0; i < sizeof backends / sizeof *backends; i++) {
    *chosen = backends[i].backend;
    if (!strcmp(name, backends[i].name))
      return true;
  }
  return fail_alone("attention: GESTALT_ATTENTION is '%s'. Set it to auto, own or cudnn", name);
}

/* Finds which input holds each of the query, key and value, and fills in the default layouts. A key
 * or value that is left out is interleaved in the input before it. */
static bool assign_roles(const op_call *call, attention_attributes *a) {
  for (attention_role role = ROLE_QUERY; role < ROLES; role++) {
    bool left_out = (role == ROLE_KEY || role == ROLE_VALUE) && handle_is_none(call->in[role]);
    gt_attention_layout before = GT_BMHK;
    if (role != ROLE_QUERY)
      before = a->layouts[role == ROLE_OUTPUT ? ROLE_QUERY : role - 1];
    if (role != ROLE_OUTPUT)
      a->holders[role] = left_out ? a->holders[role - 1] : (int32_t)role;
    if (!a->layouts[role])
      a->layouts[role] = left_out ? before : layout_form_of(before)->unfused;
    if (!role_form(a, role))
      return attention_refuse_layout(call, role, "is not a gt_attention_layout");
    if (left_out && (a->layouts[role] != before || role_form(a, role)->parts == 1))
      return op_refuse(call, "Pass it, or give both the same H2K or H3K layout",
                       "the %s is left out, but the %s tensor before it does not hold it as %s",
                       role == ROLE_KEY ? "key" : "value", gt_attention_layout_name(before),
                       role_form(a, role)->name);
  }
  return true;
}

/* If one tensor holds both queries and keys and is split by token, it is passed as two inputs. The
 * queries can then stay split while the keys are gathered whole. */
static void separate_split_queries(op_call *call, attention_attributes *a) {
  const tensor *query = handle_peek(call->in[IN_QUERY]);
  if (!query || a->holders[ROLE_KEY] != IN_QUERY ||
      !layout_has(&query->value.layout, GT_S(role_form(a, ROLE_QUERY)->token_dim)))
    return;
  call->in[IN_KEY] = call->in[IN_QUERY];
  a->holders[ROLE_KEY] = IN_KEY;
  if (a->holders[ROLE_VALUE] == IN_QUERY)
    a->holders[ROLE_VALUE] = IN_KEY;
}

gt_tensor gt_attention(gt_tensor query, gt_tensor key, gt_tensor value,
                       const gt_attention_options *options) {
  gt_attention_options o;
  const tensor *first = handle_resolve("attention", query);
  if (!first || !options_read("attention", &o, sizeof o, options) || !check_options(&o))
    return FAILED;
  attention_attributes attributes = {
      .layouts = {o.query_layout, o.key_layout, o.value_layout, o.output_layout},
      .head_size = o.head_size,
      .longest_query = o.query_max_seq_len,
      .longest_key = o.key_max_seq_len ? o.key_max_seq_len : o.query_max_seq_len,
      .mask = o.mask,
      .diagonal_offset = o.diagonal_offset,
      .window = o.window,
      .scale = o.scale,
      .dropout = o.dropout};
  if (handle_is_none(o.query_seq_start))
    attributes.longest_query = attributes.longest_key = 0;
  op_call call = {.op = &attention_op,
                  .in = {query, key, value, o.bias, o.query_seq_start,
                         handle_is_none(o.key_seq_start) ? o.query_seq_start : o.key_seq_start,
                         o.key_seq_len},
                  .attributes = &attributes};
  if (!choose_backend(o.backend, &attributes.backend) || !assign_roles(&call, &attributes))
    return FAILED;
  separate_split_queries(&call, &attributes);
  if (o.dropout > 0)
    attributes.dropout_key = random_next_key(first->value.layout.placement);
  return op_apply(&call);
}
