#include "engine/autograd/region.h"

region *running_region;

void region_release(region *r) {
  if (--r->references > 0)
    return;
  for (int i = 0; i < r->inputs.count; i++)
    tape_release(r->inputs.items[i]);
  free(r->inputs.items);
  free(r->input_writes.items);
  free(r->nodes.items);
  free(r);
}

static bool saves_something(const node *n) {
  for (int i = 0; i < MOST_SAVED; i++)
    if (n->saved[i])
      return true;
  return false;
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
  if (!running_region || !saves_something(n))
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
