/* From one rank's parts of attention's tensors to the views that the kernels take. */
#include "kernels/attention_sequences.h"
#include "kernels/kernels.h"
#include "ops/attention/attention.h"
#include "runtime/allocator.h"
#include "runtime/options.h"

/* The inputs as the kernels can read them. */
typedef struct inputs {
  array arrays[BACKWARD_INPUTS];
  storage *memory[BACKWARD_INPUTS]; /* a reference to the input's own, or to a copy's */
} inputs;

static bool is_readable(int input, const array *a) {
  if (input == IN_BIAS)
    return true;
  if (dtype_is_float(a->dtype) && input != IN_LSE && input != IN_CORRECTION)
    return a->stride[a->shape.ndim - 1] == 1;
  return array_is_dense(a);
}

static bool inputs_prepare(inputs *in, const op_run *run) {
  for (int i = 0; i < run->op->inputs; i++) {
    const array *given = run->in[i];
    if (!given)
      continue;
    in->arrays[i] = *given;
    if (is_readable(i, given) || array_count(given) == 0) {
      in->memory[i] = storage_retain(run->in_memory[i]);
      continue;
    }
    in->memory[i] = storage_create(run->device, array_bytes(given));
    if (!in->memory[i])
      return false;
    in->arrays[i] = array_dense(in->memory[i]->data, given->dtype, run->device, &given->shape);
    array_copy(&in->arrays[i], given);
  }
  return true;
}

static void inputs_release(inputs *in) {
  for (int i = 0; i < BACKWARD_INPUTS; i++)
    storage_release(in->memory[i]);
}

/* Views an optional input of integers as [rows, integers in each row]. Gives NULL if it is
 * absent. */
static const array *by_rows(inputs *in, const op_run *run, int input, int64_t rows) {
  array *a = &in->arrays[input];
  if (!run->in[input])
    return NULL;
  *a = array_dense(a->data, a->dtype, a->device, &GT_SHAPE(rows, array_count(a) / rows));
  return a;
}

/* The part of the bias, or of its gradient, that this rank's scores take. */
static array bias_view(const op_run *run, const array *held, const attention_args *args) {
  const gt_shape *whole = &run->in_shape[IN_BIAS];
  const int64_t *here = args->lse.shape.dims;
  box wanted = {{args->first_row, args->first_head, args->first_query, 0},
                GT_SHAPE(here[0], here[1], here[2], args->key.shape.dims[ATTENTION_TOKEN])};
  if (args->bias_by_sequence)
    wanted = (box){{0, args->first_head, 0, 0},
                   GT_SHAPE(args->query_starts->shape.dims[1] - 1, here[1], args->longest_query,
                            args->longest_key)};
  array view = {held->data, held->dtype, held->device, wanted.shape, {0}};
  int64_t skipped = 0;
  for (int64_t d = 0; d < whole->ndim; d++) {
    int64_t to = d + wanted.shape.ndim - whole->ndim;
    view.stride[to] = whole->dims[d] == 1 ? 0 : held->stride[d];
    skipped += (wanted.offset[to] - run->in_box[IN_BIAS].offset[d]) * view.stride[to];
  }
  if (array_count(held) > 0)
    view.data = (char *)view.data + (size_t)skipped * gt_dtype_size(view.dtype);
  return view;
}

/* `lse`, the log-sum-exp of the scores, must not be empty. It is [rows, heads, queries] whatever
 * the layouts are, so its place `lse_box` within `lse_shape` tells which part of the whole this
 * rank has. */
static attention_args forward_args(const op_run *run, inputs *in, const array *out,
                                   const array *lse, const box *lse_box,
                                   const gt_shape *lse_shape) {
  const attention_attributes *a = run->attributes;
  int64_t rows = lse->shape.dims[0];
  int64_t heads = lse->shape.dims[1];
  int64_t head_size = form_head_size(role_form(a, ROLE_QUERY), &in->arrays[IN_QUERY].shape, heads);
  int64_t value_size = form_head_size(role_form(a, ROLE_OUTPUT), &out->shape, heads);
  attention_args args = {
      .query = form_view(role_form(a, ROLE_QUERY), ROLE_QUERY, &in->arrays[IN_QUERY], head_size),
      .key =
          form_view(role_form(a, ROLE_KEY), ROLE_KEY, &in->arrays[a->holders[ROLE_KEY]], head_size),
      .value = form_view(role_form(a, ROLE_VALUE), ROLE_VALUE, &in->arrays[a->holders[ROLE_VALUE]],
                         value_size),
      .out = form_view(role_form(a, ROLE_OUTPUT), ROLE_OUTPUT, out, value_size),
      .lse = *lse,
      .query_starts = by_rows(in, run, IN_QUERY_STARTS, rows),
      .key_starts = by_rows(in, run, IN_KEY_STARTS, rows),
      .key_lengths = by_rows(in, run, IN_KEY_LENGTHS, rows),
      .bias_by_sequence = run->in[IN_BIAS] && form_is_packed(role_form(a, ROLE_QUERY)),
      .causal = a->mask != GT_MASK_NONE,
      .alignment = a->mask == GT_CAUSAL_FROM_BOTTOM_RIGHT ? ALIGN_BOTTOM_RIGHT : ALIGN_TOP_LEFT,
      .diagonal_offset = a->diagonal_offset,
      .window = a->window,
      .scale = option_or(a->scale, 1 / sqrt((double)head_size)),
      .dropout = a->dropout,
      .dropout_key = a->dropout_key,
      .first_row = lse_box->offset[0],
      .first_head = lse_box->offset[1],
      .first_query = lse_box->offset[2],
      .total_heads = lse_shape->dims[1],
      .total_queries = lse_shape->dims[2],
      .backend = a->backend};
  args.longest_query = longest_among(args.total_queries, a->longest_query);
  args.longest_key = longest_among(args.key.shape.dims[ATTENTION_TOKEN], a->longest_key);
  if (run->in[IN_BIAS]) {
    in->arrays[IN_BIAS] = bias_view(run, run->in[IN_BIAS], &args);
    args.bias = &in->arrays[IN_BIAS];
  }
  return args;
}

/* What is [B, H, M, K] lies in memory as [B, M, H, K]. A model transposes it to that shape next, or
 * did so to make the input whose gradient this is, and then neither needs a copy. */
void attention_arrange(const op_run *run, int output, array *out) {
  const attention_attributes *a = run->attributes;
  const bool is_gradient = run->op->inputs == BACKWARD_INPUTS;
  if (output > (is_gradient ? IN_VALUE : 0) ||
      a->layouts[is_gradient ? output : ROLE_OUTPUT] != GT_BHMK)
    return;
  const array tokens_first = array_transpose(out, 1, 2);
  const array dense = array_dense(out->data, out->dtype, out->device, &tokens_first.shape);
  *out = array_transpose(&dense, 1, 2);
}

static bool has_split_keys(const op_run *run) {
  const attention_attributes *a = run->attributes;
  return layout_has(&run->in_whole[a->holders[ROLE_KEY]]->layout,
                    GT_S(role_form(a, ROLE_KEY)->token_dim));
}

void attention_run(const op_run *run) {
  inputs in = {0};
  if (inputs_prepare(&in, run)) {
    attention_args args =
        forward_args(run, &in, run->out[0], run->out[1], &run->out_box[1], &run->out_shape[1]);
    args.correction = run->out[2];
    if (has_split_keys(run))
      attention_in_pieces(run, &args, in.memory);
    else
      kernel_attention(run->device, &args);
  }
  inputs_release(&in);
}

/* Whether the kernel writes every element of an input's gradient. */
static bool is_all_used(const attention_attributes *a, int input) {
  int roles = 0;
  for (attention_role role = ROLE_QUERY; role < ROLE_OUTPUT; role++)
    roles += a->holders[role] == input;
  return input != IN_BIAS && roles == role_form(a, (attention_role)input)->parts;
}

static array gradient_view(const op_run *run, attention_role role, const array *like) {
  const attention_attributes *a = run->attributes;
  return form_view(role_form(a, role), role, run->out[a->holders[role]],
                   like->shape.dims[ATTENTION_CHANNEL]);
}

/* Every gradient is linear in each query's weights, and also in its dout. So a copy of dout can
 * carry the weights' correction, and the kernels need not know of it. */
static bool correct_dout(const op_run *run, inputs *in, array *dout) {
  storage *memory = storage_create(run->device, array_bytes(dout));
  if (!memory)
    return false;
  const array *by_head = &in->arrays[IN_CORRECTION];
  array by_token = array_transpose(by_head, 1, 2);
  by_token.shape.dims[by_token.shape.ndim++] = 1;
  const array correction = array_expand(&by_token, &dout->shape);
  const array corrected = array_dense(memory->data, dout->dtype, run->device, &dout->shape);
  kernel_map(run->device, &(map_args){.function = MAP_MUL,
                                      .compute = by_head->dtype,
                                      .out = &corrected,
                                      .in = {{.array = dout}, {.array = &correction}}});
  storage_release(in->memory[IN_DOUT]);
  in->memory[IN_DOUT] = memory;
  *dout = corrected;
  return true;
}

static void run_backward_kernel(const op_run *run, inputs *in) {
  attention_backward_args args = {.forward = forward_args(run, in, &in->arrays[IN_OUT],
                                                          &in->arrays[IN_LSE], &run->in_box[IN_LSE],
                                                          &run->in_shape[IN_LSE])};
  args.dout = form_view(role_form(run->attributes, ROLE_OUTPUT), ROLE_OUTPUT, &in->arrays[IN_DOUT],
                        args.forward.out.shape.dims[ATTENTION_CHANNEL]);
  if (run->in[IN_CORRECTION] && !correct_dout(run, in, &args.dout))
    return;
  args.dquery = gradient_view(run, ROLE_QUERY, &args.forward.query);
  args.dkey = gradient_view(run, ROLE_KEY, &args.forward.key);
  args.dvalue = gradient_view(run, ROLE_VALUE, &args.forward.value);
  array dbias;
  if (run->out[IN_BIAS]) {
    dbias = bias_view(run, run->out[IN_BIAS], &args.forward);
    args.dbias = &dbias;
  }
  if (has_split_keys(run))
    attention_backward_in_pieces(run, &args, in->memory);
  else
    kernel_attention_backward(run->device, &args);
}

/* A rank with no queries may still hold a part of the keys' and the bias's gradients. */
void attention_backward_run(const op_run *run) {
  bool has_queries = array_count(run->in[IN_LSE]) > 0;
  for (int i = IN_QUERY; i <= IN_BIAS; i++)
    if (run->out[i] && !(has_queries && is_all_used(run->attributes, i)))
      array_fill(run->out[i], 0);
  if (!has_queries)
    return;
  inputs in = {0};
  if (inputs_prepare(&in, run))
    run_backward_kernel(run, &in);
  inputs_release(&in);
}
