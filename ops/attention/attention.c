/* The attention op, its gradient and its options. rule.c checks the tensors, and run.c hands them
 * to the kernels. */
#include "ops/attention/attention.h"

#include "engine/convert.h"
#include "engine/op_plan.h"
#include "engine/random.h"
#include "runtime/error.h"
#include "runtime/options.h"
#include "sbp/boxing_watch.h"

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
    .rule_text = "splits the batch, whole heads or the tokens; see [attention](attention.md)",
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

/* Passes a tensor that holds both queries and keys as two inputs. The queries can then stay split
 * while the keys are gathered whole. */
static void separate_queries(op_call *call, attention_attributes *a) {
  call->in[IN_KEY] = call->in[IN_QUERY];
  a->holders[ROLE_KEY] = IN_KEY;
  if (a->holders[ROLE_VALUE] == IN_QUERY)
    a->holders[ROLE_VALUE] = IN_KEY;
}

static gt_sbp token_split(const attention_attributes *a, attention_role role) {
  return GT_S(role_form(a, role)->token_dim);
}

/* Only the ranks with work exchange pieces, so all ranks first ask whether boxing is forbidden. */
static bool may_take_pieces(const tensor *key, gt_sbp split) {
  boxing_report report;
  const gt_layout whole = layout_replace(key->value.layout, split, GT_B);
  return boxing_report_begin(&report, &key->value, &whole,
                             &(boxing_cause){"attention", "key", false}, true);
}

/* For queries that are split by token. Where the op splits the heads in place of the sequence, the
 * output goes back to the sequence's split. */
static gt_tensor attend_split_sequence(op_call *call, attention_attributes *a) {
  tensor *inputs[MOST_INPUTS] = {NULL};
  for (int i = 0; i < FORWARD_INPUTS; i++) {
    inputs[i] = handle_is_none(call->in[i]) ? NULL : handle_resolve("attention", call->in[i]);
    if (!inputs[i] && !handle_is_none(call->in[i]))
      return FAILED;
  }
  const op_plan *plan = op_plan_for(call, inputs);
  if (!plan)
    return FAILED;
  const int key = a->holders[ROLE_KEY];
  if (layout_has(&plan->layouts.in[key], token_split(a, ROLE_KEY)) &&
      !may_take_pieces(inputs[key], token_split(a, ROLE_KEY)))
    return FAILED;
  gt_layout wanted = plan->layouts.out[0];
  for (int axis = 0; axis < placement_axes(wanted.placement); axis++) {
    if (axis_size(wanted.placement, axis) == 1 ||
        tensor_layout(inputs[IN_QUERY])->sbp[axis] != token_split(a, ROLE_QUERY) ||
        tensor_layout(inputs[key])->sbp[axis] != token_split(a, ROLE_KEY))
      continue;
    if (wanted.sbp[axis] == GT_S(role_form(a, ROLE_OUTPUT)->head_dim)) {
      wanted.sbp[axis] = token_split(a, ROLE_OUTPUT);
    } else if (key == IN_QUERY && wanted.sbp[axis] != token_split(a, ROLE_OUTPUT)) {
      separate_queries(call, a);
      return attend_split_sequence(call, a);
    }
  }
  gt_scope scope = gt_scope_begin();
  gt_tensor out = op_apply(call);
  return gt_scope_return(scope, gt_is_null(out) ? out : convert_layout("attention", out, wanted));
}

gt_tensor gt_attention(gt_tensor query, gt_tensor key, gt_tensor value,
                       const gt_attention_options *options) {
  gt_attention_options o;
  const tensor *first = handle_resolve("attention", query);
  if (!first || !options_read("attention", &o, sizeof o, options) || !check_options(&o))
    return FAILED;
  attention_attributes attributes = {
      .layouts = {o.query_layout, o.key_layout, o.value_layout, o.output_layout},
      .has_dropout = (int16_t)(o.dropout > 0),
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
  if (o.dropout > 0)
    attributes.dropout_key = random_next_key(first->value.layout.placement);
  if (layout_has(tensor_layout(first), token_split(&attributes, ROLE_QUERY)))
    return attend_split_sequence(&call, &attributes);
  return op_apply(&call);
}
