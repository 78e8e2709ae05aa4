#include "engine/autograd/tape.h"

#include "engine/autograd/region.h"
#include "engine/parameter/cached_cast.h"
#include "engine/parameter/layouts.h"
#include "engine/routed.h"
#include "gestalt/autograd.h"
#include "runtime/prediction.h"

bool tape_recording = true;
bool backward_under_way;

bool gt_set_grad_enabled(bool on) {
  bool before = tape_recording;
  tape_recording = on;
  return before;
}

static bool needs_gradient(const op *definition, tensor *const *inputs, int i) {
  return inputs[i] && tensor_requires_grad(inputs[i]) && !(definition->no_gradient & INPUT(i));
}

bool tape_wants(const op *definition, tensor *const *inputs) {
  for (int i = 0; tape_recording && definition->backward && i < definition->inputs; i++)
    if (needs_gradient(definition, inputs, i))
      return true;
  return false;
}

static tensor_record record_of(const tensor *t, const gt_layout *layout) {
  return (tensor_record){t->value.shape, t->value.local.dtype, t->parameter.is_parameter, *layout};
}

static tensor *save(const global *value, const tensor *source) {
  tensor *saved = tensor_create_view(&(global){0}, source);
  saved_set(saved, value);
  return saved;
}

static void record_input(node *n, tensor *const *inputs, int i, const global *used) {
  const op *definition = n->op;
  tensor *t = inputs[i];
  n->inputs[i] = record_of(t, &used->layout);
  bool for_other = (definition->bilinear && i < 2) || (definition->is_quotient && i == 0);
  bool useless = for_other && !needs_gradient(definition, inputs, 1 - i);
  if (definition->saves & INPUT(i) && !useless) {
    const global *stored =
        tensor_is_gathered_for_use(t) ? tensor_source(t, used->local.dtype) : NULL;
    n->regathered[i] = stored ? used->local.dtype : GT_DTYPE_DEFAULT;
    n->saved[i] = save(stored ? stored : used, t);
  }
  if (!needs_gradient(definition, inputs, i))
    return;
  n->edges[i] =
      (edge){t->autograd.node, t->autograd.output, t->autograd.node ? NULL : tape_retain(t)};
  if (t->autograd.node)
    t->autograd.node->references++;
}

static void record_output(node *n, int o, tensor *t) {
  n->outputs[o] = record_of(t, &t->value.layout);
  if (n->op->saves & OUTPUT(o) || (n->op->routed && o == ROUTING_OUTPUT))
    n->saved[MOST_INPUTS + o] = save(&t->value, t);
  if (!dtype_is_float(t->value.local.dtype) || n->op->no_gradient & OUTPUT(o))
    return;
  node_release(t->autograd.node); /* a write replaces the node of its base */
  t->autograd.node = n;
  t->autograd.output = o;
  n->references++;
  if (t->autograd.retains_gradient)
    tensor_move_keeper(t);
}

static node *record(const op *definition, const void *attributes, tensor *const *inputs,
                    const global *const *used, tensor *const *outputs) {
  node *n = node_create(definition);
  prediction_note_recording();
  if (definition->attribute_bytes)
    memcpy(n->attributes, attributes, definition->attribute_bytes);
  for (int i = 0; i < definition->inputs; i++)
    if (inputs[i])
      record_input(n, inputs, i, used ? used[i] : &inputs[i]->value);
  for (int o = 0; o < MOST_OUTPUTS; o++)
    if (outputs[o])
      record_output(n, o, outputs[o]);
  return n;
}

void tape_record(const op *definition, const void *attributes, tensor *const *inputs,
                 const global *const *used, tensor *const *outputs) {
  node *n = record(definition, attributes, inputs, used, outputs);
  region_note_node(n);
  node_release(n);
}

node *tape_record_saving(const op *definition, const void *attributes, tensor *const *inputs,
                         tensor *const *outputs, tensor *const *saved) {
  node *n = record(definition, attributes, inputs, NULL, outputs);
  for (int i = 0; i < MOST_SAVED; i++)
    n->saved[i] = saved[i] ? save(&saved[i]->value, saved[i]) : NULL;
  region_note_node(n);
  return n;
}

gt_tensor tape_record_unary(const op *definition, const void *attributes, tensor *input,
                            tensor *output) {
  tensor *outputs[MOST_OUTPUTS] = {output};
  if (output && tape_wants(definition, &input))
    tape_record(definition, attributes, &input, NULL, outputs);
  return handle_create(output);
}
