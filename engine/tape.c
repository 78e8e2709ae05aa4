#include "engine/tape.h"

#include "engine/recompute.h"
#include "gestalt/autograd.h"
#include "runtime/recycler.h"

bool tape_recording = true;
static recycler nodes = {.record_bytes = sizeof(node)};
static uint64_t next_sequence;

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

tensor *tape_retain(tensor *t) {
  t->tape_references++;
  return tensor_retain(t);
}

void tape_release(tensor *t) {
  if (t)
    t->tape_references--;
  tensor_release(t);
}

static tensor_record record_of(const tensor *t, const gt_layout *layout) {
  return (tensor_record){t->value.shape, t->value.local.dtype, t->is_parameter, *layout};
}

static tensor *save(const global *value, const tensor *source) {
  global shared = global_share(value);
  return tensor_create_view(&shared, source);
}

static void record_input(node *n, tensor *const *inputs, int i, const global *used) {
  const op *definition = n->op;
  tensor *t = inputs[i];
  n->inputs[i] = record_of(t, &used->layout);
  bool useless = definition->bilinear && i < 2 && !needs_gradient(definition, inputs, 1 - i);
  if (definition->saves & INPUT(i) && !useless) {
    const global *stored =
        tensor_is_gathered_for_use(t) ? tensor_source(t, used->local.dtype) : NULL;
    n->regathered[i] = stored ? used->local.dtype : GT_DTYPE_DEFAULT;
    n->saved[i] = save(stored ? stored : used, t);
  }
  if (!needs_gradient(definition, inputs, i))
    return;
  n->edges[i] = (edge){t->node, t->output, t->node ? NULL : tape_retain(t)};
  if (t->node)
    t->node->references++;
}

static void record_output(node *n, int o, tensor *t) {
  n->outputs[o] = record_of(t, &t->value.layout);
  if (n->op->saves & OUTPUT(o))
    n->saved[MOST_INPUTS + o] = save(&t->value, t);
  if (!dtype_is_float(t->value.local.dtype) || n->op->no_gradient & OUTPUT(o))
    return;
  node_release(t->node); /* a write replaces the node of its base */
  t->node = n;
  t->output = o;
  n->references++;
}

void tape_record(const op *definition, const void *attributes, tensor *const *inputs,
                 const global *const *used, tensor *const *outputs) {
  node *n = recycler_take(&nodes);
  n->op = definition;
  n->references = 1;
  n->sequence = next_sequence++;
  if (definition->attribute_bytes)
    memcpy(n->attributes, attributes, definition->attribute_bytes);
  for (int i = 0; i < definition->inputs; i++)
    if (inputs[i])
      record_input(n, inputs, i, used ? used[i] : &inputs[i]->value);
  for (int o = 0; o < MOST_OUTPUTS; o++)
    if (outputs[o])
      record_output(n, o, outputs[o]);
  recompute_note_node(n);
  node_release(n);
}

gt_tensor tape_record_unary(const op *definition, const void *attributes, tensor *input,
                            tensor *output) {
  tensor *outputs[MOST_OUTPUTS] = {output};
  if (op_observer)
    op_observer(definition);
  if (output && tape_wants(definition, &input))
    tape_record(definition, attributes, &input, NULL, outputs);
  return handle_create(output);
}

void node_drop_saved(node *n) {
  for (int i = 0; i < MOST_SAVED; i++) {
    n->spent |= n->saved[i] != NULL;
    tensor_release(n->saved[i]);
    n->saved[i] = NULL;
  }
  recompute_forget_node(n);
}

/* A list, not recursion, since a chain of nodes may be very long. */
void node_release(node *n) {
  if (!n || --n->references > 0)
    return;
  for (node *dying = n; dying;) {
    node *old = dying;
    dying = old->next_dying;
    node_drop_saved(old);
    for (int i = 0; i < old->op->inputs; i++) {
      node *source = old->edges[i].node;
      tape_release(old->edges[i].leaf);
      if (source && --source->references == 0) {
        source->next_dying = dying;
        dying = source;
      }
    }
    recycler_give(&nodes, old);
  }
}
