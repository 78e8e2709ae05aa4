#include "engine/autograd/region.h"

#include "sbp/overlap.h"

#include <math.h>

region *running_region;

static void drop_product(kept_product *kept) {
  for (int o = 0; o < MOST_OUTPUTS; o++)
    global_release(&kept->outputs[o]);
  global_release(&kept->sum);
  tensor_release(kept->result);
  kept->result = NULL;
}

void region_drop_products(region *r) {
  for (int i = 0; i < r->products.count; i++)
    drop_product(&r->products.items[i]);
  LIST_CLEAR(r->products);
}

void region_keep_product(const op *definition, tensor *const *outputs) {
  region *r = running_region;
  if (!r || !r->options.keep_products || r->cursor >= 0)
    return;
  kept_product kept = {.op = definition};
  for (int o = 0; o < MOST_OUTPUTS; o++) {
    if (!outputs[o])
      continue;
    kept.outputs[o] = global_share(&outputs[o]->value);
    kept.outputs[o].memory->aliased = true; /* so a write to the result copies it first */
  }
  if (layout_has(&outputs[0]->value.layout, GT_P))
    kept.result = tensor_retain(outputs[0]);
  LIST_PUSH(r->products, kept);
}

const kept_product *region_kept_product(const op *definition, const op_plan *plan) {
  region *r = running_region;
  if (!r || r->cursor < 0 || r->next_product >= r->products.count)
    return NULL;
  const kept_product *kept = &r->products.items[r->next_product++];
  const global *first = kept->outputs;
  r->diverged |= kept->op != definition || first->local.dtype != plan->out_dtype[0] ||
                 !shape_equal(&first->shape, &plan->out_shape[0]) ||
                 !layout_equal(&first->layout, &plan->layouts.out[0]);
  return !r->diverged && first->memory ? kept : NULL;
}

static kept_product *kept_as(const global *value) {
  for (int i = running_region->products.count - 1; i >= 0; i--) {
    kept_product *kept = &running_region->products.items[i];
    const global *first = kept->outputs;
    if (first->memory == value->memory && first->lineage == value->lineage &&
        shape_equal(&first->shape, &value->shape) && layout_equal(&first->layout, &value->layout))
      return kept;
  }
  return NULL;
}

static bool keep_sum(kept_product *kept, tensor *source, global *value, const gt_layout *to,
                     const boxing_cause *cause) {
  if (!global_rebox_lazily(value, to, cause))
    return false;
  kept->sum = global_share(value);
  kept->sum.memory->aliased = true;
  source->autograd.readings--;
  return true;
}

bool region_convert(tensor *source, global *value, gt_dtype dtype, const gt_layout *to,
                    const boxing_cause *cause) {
  if (!running_region || !running_region->options.keep_products)
    return global_convert_lazily(value, dtype, to, cause);
  const bool is_repeating = running_region->cursor >= 0;
  const bool reduces = layout_has(&value->layout, GT_P) && !layout_has(to, GT_P) &&
                       to->placement == value->layout.placement;
  kept_product *kept = reduces ? kept_as(value) : NULL;
  if (kept && kept->sum.memory && layout_equal(&kept->sum.layout, to)) {
    global_release(value);
    *value = global_share(&kept->sum);
  } else if (kept && !kept->sum.memory && !is_repeating &&
             !keep_sum(kept, source, value, to, cause)) {
    return false;
  }
  boxing_cause own = *cause;
  own.in_one_piece = is_repeating;
  return global_convert_lazily(value, dtype, to, &own);
}

/* The part keeps its shape and order, which ops may look at, but becomes a recipe for NaNs. */
static void forget_elements(global *value) {
  const array part = value->local;
  global_promise(value, &part.shape, part.dtype, part.device);
  memcpy(value->local.stride, part.stride, sizeof part.stride);
  value->memory->aliased = true;
  if (array_count(&part) == 0)
    return;
  recipe r;
  recipe_begin(&r, "recompute", part.device, true);
  r.kind = RECIPE_JOIN;
  r.fill = NAN;
  r.is_optional = true;
  r.out[0] = value->memory;
  r.results[0] =
      array_dense(value->local.data, part.dtype, part.device, &GT_SHAPE(array_count(&part)));
  recipe_wait(&r);
}

void region_end_first_run(region *r) {
  for (int i = 0; i < r->products.count; i++) {
    kept_product *kept = &r->products.items[i];
    if (kept->sum.memory && kept->result->autograd.readings == 0)
      forget_elements(kept->outputs);
    tensor_release(kept->result);
    kept->result = NULL;
  }
}

void region_forget_logits(gt_placement placement) {
  region *r = running_region;
  for (int i = r && r->cursor < 0 ? r->products.count - 1 : -1; i >= 0; i--) {
    kept_product *kept = &r->products.items[i];
    if (kept->op->starts_origin && kept->outputs[0].layout.placement == placement) {
      drop_product(kept);
      return;
    }
  }
}

void region_release(region *r) {
  if (--r->references > 0)
    return;
  for (int i = 0; i < r->inputs.count; i++)
    tape_release(r->inputs.items[i]);
  region_drop_products(r);
  if (r->options.release)
    r->options.release(r->options.context);
  free(r->inputs.items);
  free(r->input_writes.items);
  free(r->nodes.items);
  free(r);
}

static void restore_from(region *r, const node *fresh) {
  r->diverged |= r->cursor >= r->nodes.count;
  node *old = r->diverged ? NULL : r->nodes.items[r->cursor++];
  for (int i = 0; old && i < MOST_SAVED; i++) {
    tensor *empty = old->saved[i];
    const tensor *full = fresh->saved[i];
    if (!empty)
      continue;
    if (old->op != fresh->op || !full || !shape_equal(&empty->value.shape, &full->value.shape) ||
        empty->value.local.dtype != full->value.local.dtype) {
      r->diverged = true;
      return;
    }
    saved_set(empty, &full->value);
  }
}

void region_note_node(node *n) {
  if (!running_region || !node_has_saved(n))
    return;
  if (running_region->cursor >= 0) {
    restore_from(running_region, n);
    return;
  }
  n->region = running_region;
  n->region_slot = running_region->nodes.count;
  running_region->references++;
  LIST_PUSH(running_region->nodes, n);
  for (int i = 0; i < MOST_SAVED; i++)
    if (n->saved[i])
      saved_set(n->saved[i], NULL);
}

void region_forget_node(node *n) {
  region *r = n->region;
  if (!r)
    return;
  n->region = NULL;
  r->nodes.items[n->region_slot] = NULL;
  region_release(r);
}
