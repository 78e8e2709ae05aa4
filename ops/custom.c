/* A user's op is an ordinary declaration, whose functions call the user's. */
#include "gestalt/custom_op.h"

#include "autocast/autocast.h"
#include "engine/autograd/tape.h"
#include "engine/job.h"
#include "engine/lineage.h"
#include "ops/common.h"
#include "ops/interop.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/options.h"

#include <stdlib.h>

_Static_assert(GT_MAX_OP_INPUTS == MOST_INPUTS && GT_MAX_OP_OUTPUTS == MOST_OUTPUTS &&
                   GT_MAX_OP_ATTRIBUTE_BYTES == MOST_ATTRIBUTE_BYTES,
               "the public limits are the engine's");

struct gt_op {
  op definition; /* first, so that a pointer to it is a pointer to the whole */
  op on_parts; /* what is applied, if the user's function takes tensors. It plans as `definition` */
  gt_op_options options;
  int outputs;
  label operands;
  gt_op *next;
};

static gt_op *defined;
static bool caller_records; /* whether gradients were on where gt_op_apply was last called */

static const gt_op *custom(const op *definition) {
  const size_t offset = definition->compose ? offsetof(gt_op, on_parts) : 0;
  return (const void *)((const char *)definition - offset);
}

static bool infer_custom(const op_call *call, layout_rule *rule) {
  const gt_op_options *options = &custom(call->op)->options;
  gt_device device = rule->in[0].layout.placement->device;
  if (!options->on_parts && !(device == GT_CUDA ? options->cuda : options->cpu))
    return op_refuse(call, "Define one, or move the inputs with gt_to_device",
                     "it has no %s kernel", gt_device_name(device));
  gt_dtype widest = GT_DTYPE_DEFAULT;
  for (int i = 0; i < rule->input_count; i++)
    if (dtype_is_float(rule->in[i].dtype))
      widest = dtype_promote(widest, rule->in[i].dtype);
  for (int i = 0; i < rule->input_count; i++)
    if (dtype_is_float(rule->in[i].dtype))
      rule->in[i].dtype = widest;
  for (int o = 0; o < rule->output_count; o++)
    rule->out[o].dtype = options->dtype ? options->dtype : rule->in[0].dtype;
  return true;
}

static void run_custom(const op_run *run) {
  const gt_op *own = custom(run->op);
  gt_shard in[MOST_INPUTS];
  gt_shard out[MOST_OUTPUTS];
  if (settings.no_kernels)
    return;
  for (int i = 0; i < run->op->inputs; i++)
    in[i] = shard_describe(run->in[i], &run->in_box[i], &run->in_shape[i]);
  for (int o = 0; o < own->outputs; o++)
    out[o] = shard_describe(run->out[o], &run->out_box[o], &run->out_shape[o]);
  if (run->device == GT_CUDA)
    own->options.cuda(&(gt_kernel_call){in, out, run->attributes, gpu_stream()});
  else
    own->options.cpu(&(gt_kernel_call){in, out, run->attributes, NULL});
}

static tensor *join_output(const op_call *call, const op_plan *plan, int o, gt_tensor part) {
  const gt_layout *layout = &plan->layouts.out[o];
  const gt_shape *shape = &plan->out_box[o].shape;
  global value;
  if (!plan->has_work)
    return global_create(&value, &plan->out_shape[o], plan->out_dtype[o], layout)
               ? tensor_create(&value)
               : NULL;
  const tensor *made = handle_use(call->op->name, part);
  if (!made)
    return NULL;
  if (caller_records && tensor_requires_grad(made)) {
    fail_alone("%s: output %d depends on a tensor that needs a gradient and is not an input, such "
               "as one in the function's closure. Pass it as an input, or through gt_detach",
               call->op->name, o + 1);
    return NULL;
  }
  if (made->value.layout.placement != GT_LOCAL(plan->placement->device).placement ||
      !shape_equal(&made->value.shape, shape)) {
    fail_alone("%s: output %d must be a local tensor of shape %s on %s, not %s", call->op->name,
               o + 1, shape_text(shape).text, gt_device_name(plan->placement->device),
               global_text(&made->value).text);
    return NULL;
  }
  made = handle_use(call->op->name, as_dtype(part, plan->out_dtype[o]));
  if (!made)
    return NULL;
  value = global_share(&made->value);
  value.shape = plan->out_shape[o];
  value.layout = *layout;
  return tensor_create_independent(&value);
}

static bool compose_on_parts(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const gt_op *own = custom(call->op);
  const char *name = call->op->name;
  const uint64_t errors = error_count();
  op_call planned = *call;
  planned.op = &own->definition;
  tensor *inputs[MOST_INPUTS];
  for (int i = 0; i < call->op->inputs; i++)
    inputs[i] = handle_peek(call->in[i]);
  const op_plan *found = op_plan_for(&planned, inputs);
  if (!found)
    return false;
  const op_plan plan = *found;
  gt_tensor in[MOST_INPUTS];
  gt_tensor out[MOST_OUTPUTS] = {0};
  gt_tensor watched[MOST_INPUTS]; /* the function may release the handles that it is given */
  gt_shape offsets[MOST_INPUTS];
  for (int i = 0; i < call->op->inputs; i++) {
    const gt_tensor used =
        convert_layout(name, as_dtype(call->in[i], plan.in_dtype[i]), plan.layouts.in[i]);
    const tensor *t = handle_use(name, used);
    if (!t)
      return false;
    global part = global_share(&t->value);
    part.shape = part.local.shape;
    part.layout = GT_LOCAL(part.local.device);
    part.lineage = 0;
    in[i] = handle_create(tensor_create_independent(&part));
    watched[i] = handle_create(tensor_retain(handle_peek(in[i])));
    offsets[i].ndim = plan.in_shape[i].ndim;
    memcpy(offsets[i].dims, plan.in_box[i].offset, sizeof offsets[i].dims);
  }
  /* The parts need no gradient, so only the use of some other tensor can be recorded. */
  const bool records = caller_records;
  gt_set_grad_enabled(records);
  if (plan.has_work && error_count() == errors)
    own->options.on_parts(&(gt_parts_call){in, call->op->inputs, offsets, out, call->attributes});
  gt_set_grad_enabled(false);
  caller_records = records;
  for (int i = 0; i < call->op->inputs && error_count() == errors; i++)
    if (tensor_writes(handle_peek(watched[i])) > 0)
      fail_alone("%s: it wrote to input %d, and that cannot reach the whole tensor. Write to a "
                 "gt_contiguous copy",
                 name, i + 1);
  tensor *results[MOST_OUTPUTS] = {0};
  for (int o = 0; o < own->outputs && error_count() == errors; o++) {
    results[o] = join_output(call, &plan, o, out[o]);
    outputs[o] = handle_create(results[o]);
  }
  if (error_count() != errors)
    return gt_error() ? false : gt_fail("%s: a call failed inside it, and was caught", name);
  if (plan.lineage)
    lineage_of_outputs(&planned, &plan, inputs, results);
  return true;
}

static void custom_backward(op_backward *pass) {
  custom(pass->op)->options.gradient(&(gt_gradient_call){.in = pass->in,
                                                         .out = pass->out,
                                                         .out_gradient = pass->dout,
                                                         .needed = pass->needs,
                                                         .in_gradient = pass->din,
                                                         .attributes = pass->attributes});
}

/* The op is recorded even so, or the paths round it would give a part of the gradient in silence.
 */
static void refuse_backward(op_backward *pass) {
  gt_fail("gt_backward: the op %s has no gradient. Give it one with gt_attach_gradient, or pass "
          "the op's inputs "
          "through gt_detach",
          pass->op->name);
}

static void destroy_op(gt_op *old) {
  free((char *)old->definition.name);
  free((char *)old->definition.factors);
  free((char *)old->definition.whole);
  free((char *)old->definition.linear);
  free(old);
}

static void destroy_ops(void) {
  while (defined) {
    gt_op *old = defined;
    defined = old->next;
    destroy_op(old);
  }
}

static bool options_check(const gt_op_options *options, int *inputs, int *outputs) {
  label problem = {""};
  if (!options->name || !*options->name || !options->factors)
    return gt_fail("gt_op_define: an op needs a name and factors");
  if ((options->cpu || options->cuda) == (options->on_parts != NULL))
    label_append(&problem, "it needs a cpu or a cuda kernel, or else on_parts");
  else if ((unsigned)options->autocast > GT_AUTOCAST_FULL)
    label_append(&problem, "%d is not an autocast policy", options->autocast);
  else if (options->dtype && !gt_dtype_size(options->dtype))
    label_append(&problem, "%d is not a dtype", options->dtype);
  else if (options->attribute_bytes > MOST_ATTRIBUTE_BYTES)
    label_append(&problem, "attributes have at most %d bytes", MOST_ATTRIBUTE_BYTES);
  else if (rule_check_syntax(options->factors, options->whole, options->linear, inputs, outputs,
                             &problem))
    return true;
  return gt_fail("gt_op_define: %s \"%s\": %s", options->name, options->factors, problem.text);
}

const gt_op *gt_op_define(const gt_op_options *options) {
  gt_op_options chosen;
  int inputs = 0;
  int outputs = 0;
  if (!job_check("gt_op_define") ||
      !options_read("gt_op_define", &chosen, sizeof chosen, options) ||
      !options_check(&chosen, &inputs, &outputs))
    return NULL;
  gt_op *made = checked_calloc(1, sizeof *made);
  *made = (gt_op){.options = chosen, .outputs = outputs, .next = defined};
  for (int i = 0; i < inputs; i++)
    label_append(&made->operands, "%sinput %d", i ? "," : "", i + 1);
  made->definition = (op){.name = checked_strdup(chosen.name),
                          .operands = made->operands.text,
                          .inputs = inputs,
                          .attribute_bytes = chosen.attribute_bytes,
                          .factors = checked_strdup(chosen.factors),
                          .whole = chosen.whole ? checked_strdup(chosen.whole) : NULL,
                          .linear = chosen.linear ? checked_strdup(chosen.linear) : NULL,
                          .infer = infer_custom,
                          .run = run_custom,
                          .backward = chosen.gradient ? custom_backward : refuse_backward,
                          .saves = chosen.gradient ? OUTPUT(MOST_OUTPUTS) - 1 : 0};
  made->on_parts = made->definition;
  made->on_parts.run = NULL;
  made->on_parts.compose = compose_on_parts;
  if (!autocast_add_row(made->definition.name, chosen.autocast)) {
    destroy_op(made);
    gt_fail("gt_op_define: an op is already named \"%s\". Choose another name", chosen.name);
    return NULL;
  }
  if (!defined)
    at_shutdown(destroy_ops);
  defined = made;
  return made;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): `op` is a type here
bool gt_op_apply(const gt_op *own, const gt_tensor *inputs, const void *attributes,
                 gt_tensor *outputs) {
  if (!job_check("gt_op_apply"))
    return false;
  if (!own || !inputs || !outputs)
    return gt_fail("gt_op_apply: the op, its inputs or its outputs are NULL");
  const op *definition = own->options.on_parts ? &own->on_parts : &own->definition;
  op_call call = {.op = definition, .attributes = attributes};
  gt_tensor results[MOST_OUTPUTS];
  memcpy(call.in, inputs, (size_t)definition->inputs * sizeof *inputs);
  caller_records = tape_recording;
  bool done = attributes || !definition->attribute_bytes
                  ? op_apply_all(&call, results)
                  : gt_fail("%s: it takes %zu bytes of attributes, and was given NULL",
                            definition->name, definition->attribute_bytes);
  for (int o = 0; o < own->outputs; o++)
    outputs[o] = done ? results[o] : FAILED;
  return done;
}
