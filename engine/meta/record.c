#include "engine/meta/record.h"

#include "comm/world_collectives.h"
#include "runtime/hash.h"

typedef struct record {
  int references;
  int step; /* while a history is being listed: its place there, from 1 */
  meta_call call;
  struct record *inputs[MOST_INPUTS];
} record;

typedef LIST(record *) record_list;

gt_tensor (*meta_replay)(const meta_history *history, gt_layout layout);

static void refuse_gradient(op_backward *pass) {
  (void)pass;
  gt_fail("backward: a gradient cannot reach a meta tensor. Give the model a device or a placement "
          "before it is used");
}

const op FROM_META = {
    .name = "from_meta", .inputs = 1, .internal = true, .backward = refuse_gradient};

/* A loop, not recursion, since a chain of writes may be as long as a tensor. */
static void release(void *first) {
  record_list left = {0};
  LIST_PUSH(left, first);
  while (left.count > 0) {
    record *r = left.items[--left.count];
    if (!r || --r->references > 0)
      continue;
    for (int i = 0; i < MOST_INPUTS; i++)
      LIST_PUSH(left, r->inputs[i]);
    tensor_release(r->call.constant);
    free(r);
  }
  free((void *)left.items);
}

static record *create(meta_kind kind, const gt_shape *shape, gt_dtype dtype) {
  record *r = checked_calloc(1, sizeof *r);
  r->references = 1;
  r->call = (meta_call){.kind = kind, .shape = *shape, .dtype = dtype};
  return r;
}

/* Gives a reference, or NULL if a copy fails. */
static record *record_of(const tensor *t) {
  if (global_is_meta(&t->value)) {
    record *r = t->value.memory->context;
    r->references++;
    return r;
  }
  global value = global_share(&t->value);
  tensor *constant = tensor_create_independent(&value);
  record *r = constant ? create(META_CONSTANT, &t->value.shape, t->value.local.dtype) : NULL;
  if (r)
    r->call.constant = constant;
  return r;
}

/* Takes over the reference. */
static global value_of(record *r) {
  global value = {.shape = r->call.shape,
                  .layout = GT_ON(placement_meta(), GT_B),
                  .memory = storage_borrow(GT_CPU, NULL, release, r)};
  const box none = global_box(&value);
  value.local = array_dense(NULL, r->call.dtype, GT_CPU, &none.shape);
  return value;
}

static bool finish(global *made, record *r, const tensor *const *inputs, int count) {
  for (int i = 0; i < count; i++) {
    r->inputs[i] = inputs[i] ? record_of(inputs[i]) : NULL;
    if (inputs[i] && !r->inputs[i]) {
      release(r);
      return false;
    }
  }
  *made = value_of(r);
  return true;
}

/* Any other op might round a shard differently from the whole, as a sum or a product does. */
static bool makes_exact_shards(const op *definition) {
  return definition->inputs == 0 || definition->view || definition->keeps_order;
}

bool meta_record_op(global *made, const op_call *call, const op_plan *plan, tensor *const *inputs,
                    int output) {
  const op *definition = call->op;
  layout_rule rule = {0};
  if (makes_exact_shards(definition) && !op_infer_rule(call, inputs, plan->placement, &rule))
    return false;
  record *r = create(META_OP, &plan->out_shape[output], plan->out_dtype[output]);
  r->call.op = definition;
  r->call.output = output;
  r->call.autocast = autocast;
  if (definition->attribute_bytes)
    memcpy(r->call.attributes, call->attributes, definition->attribute_bytes);
  memcpy(r->call.factors, rule.out[output].factors, sizeof r->call.factors);
  for (int i = 0; i < definition->inputs; i++)
    memcpy(r->call.input_factors[i], rule.in[i].factors, sizeof r->call.factors);
  return finish(made, r, (const tensor *const *)inputs, definition->inputs);
}

/* The result's shards are made from the same shards of the first input. */
static record *create_following(meta_kind kind, const gt_shape *shape, gt_dtype dtype) {
  record *r = create(kind, shape, dtype);
  for (int d = 0; d < shape->ndim; d++)
    r->call.factors[d] = r->call.input_factors[0][d] = (factor)(d + 1);
  return r;
}

bool meta_record_cast(global *made, const tensor *source, gt_dtype dtype) {
  if (dtype != source->value.local.dtype)
    return finish(made, create_following(META_CAST, &source->value.shape, dtype), &source, 1);
  record *same = record_of(source);
  if (same)
    *made = value_of(same);
  return same != NULL;
}

static bool record_partial_write(global *made, const tensor *base, const tensor *source,
                                 const box *region) {
  record *r = create_following(META_WRITE, &base->value.shape, base->value.local.dtype);
  memcpy(r->call.attributes, region->offset, (size_t)region->shape.ndim * sizeof(int64_t));
  for (int d = 0; d < region->shape.ndim; d++)
    if (region->shape.dims[d] == base->value.shape.dims[d])
      r->call.input_factors[1][d] = r->call.factors[d];
  return finish(made, r, (const tensor *[]){base, source}, 2);
}

bool meta_record_write(tensor *base, const tensor *source, const box *region) {
  global written;
  if (shape_equal(&region->shape, &base->value.shape)
          ? !meta_record_cast(&written, source, base->value.local.dtype)
          : !record_partial_write(&written, base, source, region))
    return false;
  global_release(&base->value);
  base->value = written;
  return true;
}

static record *unlisted_input(const record *r) {
  for (int i = 0; i < MOST_INPUTS; i++)
    if (r->inputs[i] && !r->inputs[i]->step)
      return r->inputs[i];
  return NULL;
}

meta_history meta_history_of(const global *value) {
  meta_history history = {0};
  record_list path = {0};
  record_list listed = {0};
  LIST_PUSH(path, value->memory->context);
  while (path.count > 0) {
    record *r = path.items[path.count - 1];
    record *input = unlisted_input(r);
    if (input) {
      LIST_PUSH(path, input);
      continue;
    }
    meta_step step = {.call = r->call};
    for (int i = 0; i < MOST_INPUTS; i++)
      step.inputs[i] = r->inputs[i] ? r->inputs[i]->step - 1 : -1;
    LIST_PUSH(history, step);
    LIST_PUSH(listed, r);
    r->step = history.count;
    path.count--;
  }
  for (int i = 0; i < listed.count; i++)
    listed.items[i]->step = 0;
  free((void *)path.items);
  free((void *)listed.items);
  return history;
}

/* An op with no inputs has its random key, or its constants, among these first bytes. */
static size_t shared_bytes(const meta_call *call) {
  return call->op && call->op->inputs == 0 ? call->op->compared_bytes : 0;
}

uint64_t meta_history_hash(const meta_history *history) {
  uint64_t hash = 0;
  for (const meta_step *step = history->items; step < history->items + history->count; step++) {
    const meta_call *call = &step->call;
    hash = hash_shape(hash_mix(hash_mix(hash, call->kind), call->dtype), &call->shape);
    hash =
        hash_bytes(hash_mix(hash, call->autocast.dtype[GT_CPU]), step->inputs, sizeof step->inputs);
    hash = hash_bytes(hash, call->attributes + shared_bytes(call),
                      sizeof call->attributes - shared_bytes(call));
    if (call->op)
      hash = hash_mix(hash_mix(hash_text(hash, call->op->name), (uint64_t)call->op->variant),
                      (uint64_t)call->output);
  }
  return hash | 1;
}

static size_t copy_shared(meta_history *history, char *packed, bool packing) {
  size_t used = 0;
  for (meta_step *step = history->items; step < history->items + history->count; step++) {
    char *own = step->call.attributes;
    memcpy(packing ? packed + used : own, packing ? own : packed + used, shared_bytes(&step->call));
    used += shared_bytes(&step->call);
  }
  return used;
}

void meta_history_share(meta_history *history, int from_rank) {
  char *packed = checked_calloc((size_t)history->count, MOST_ATTRIBUTE_BYTES);
  world_broadcast("giving a meta tensor its values", packed, copy_shared(history, packed, true),
                  from_rank);
  copy_shared(history, packed, false);
  free(packed);
}

bool meta_values_of(const global *value, global *made) {
  if (!global_is_meta(value)) {
    *made = global_share(value);
    return true;
  }
  meta_history history = meta_history_of(value);
  const gt_tensor result = meta_replay(&history, GT_LOCAL(GT_CPU));
  const tensor *found = handle_peek(result);
  if (found)
    *made = global_share(&found->value);
  gt_release(result);
  free(history.items);
  return found != NULL;
}
