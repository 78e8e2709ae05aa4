/* A user's op is an ordinary declaration, whose functions call the user's. */
#include "gestalt/custom_op.h"

#include "autocast/autocast.h"
#include "engine/job.h"
#include "engine/op.h"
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
  gt_op_options options;
  int outputs;
  label operands;
  gt_op *next;
};

static gt_op *defined;

static const gt_op *custom(const op *definition) {
  return (const gt_op *)definition;
}

static bool infer_custom(const op_call *call, layout_rule *rule) {
  const gt_op_options *options = &custom(call->op)->options;
  gt_device device = rule->in[0].layout.placement->device;
  if (!(device == GT_CUDA ? options->cuda : options->cpu))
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
  gt_fail("gt_backward: the op %s has no gradient. Give gt_op_define one, or pass the op's inputs "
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
  if (!options->cpu && !options->cuda)
    label_append(&problem, "it needs a cpu or a cuda kernel");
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
  const op *definition = &own->definition;
  op_call call = {.op = definition, .attributes = attributes};
  gt_tensor results[MOST_OUTPUTS];
  memcpy(call.in, inputs, (size_t)definition->inputs * sizeof *inputs);
  bool done = attributes || !definition->attribute_bytes
                  ? op_apply_all(&call, results)
                  : gt_fail("%s: it takes %zu bytes of attributes, and was given NULL",
                            definition->name, definition->attribute_bytes);
  for (int o = 0; o < own->outputs; o++)
    outputs[o] = done ? results[o] : FAILED;
  return done;
}
