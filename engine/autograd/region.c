#include "engine/autograd/region.h"

#include "sbp/overlap.h"

region *running_region;

static void drop_product(kept_product *kept) {
  for (int o = 0; o < MOST_OUTPUTS; o++)
    global_release(&kept->outputs[o]);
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
                 first->layout.placement != plan->placement;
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

/* The sum is smaller than its parts if it is split, and the second run need not reduce it again. */
static bool keep_sum(global *value, const gt_layout *to, const boxing_cause *cause) {
  const bool reduces = layout_has(&value->layout, GT_P) && !layout_has(to, GT_P) &&
                       to->placement == value->layout.placement;
  kept_product *kept = reduces && !running_region->reads_parts ? kept_as(value) : NULL;
  if (!kept)
    return true;
  if (!global_rebox_lazily(value, to, cause))
    return false;
  global_release(kept->outputs);
  kept->outputs[0] = global_share(value);
  kept->outputs[0].memory->aliased = kept->is_reduced = true;
  return true;
}

bool region_convert(global *value, gt_dtype dtype, const gt_layout *to, const boxing_cause *cause) {
  if (!running_region || !running_region->options.keep_products)
    return global_convert_lazily(value, dtype, to, cause);
  boxing_cause own = *cause;
  own.in_one_piece = running_region->cursor >= 0;
  return (own.in_one_piece || keep_sum(value, to, cause)) &&
         global_convert_lazily(value, dtype, to, &own);
}

void region_note_parts_read(void) {
  region *r = running_region;
  for (int i = 0; r && r->cursor < 0 && i < r->products.count; i++)
    if (r->products.items[i].is_reduced)
      drop_product(&r->products.items[i]);
  if (r)
    r->reads_parts = true;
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
