#include "engine/link.h"

#include "engine/autograd/node.h"
#include "runtime/recycler.h"

static recycler links = {.record_bytes = sizeof(tensor_link)};
static recycler anchors = {.record_bytes = sizeof(anchor)};

tensor_link *link_create(tensor *t, tensor *base, link_kind kind, bool recorded) {
  if (!base->version.anchor) {
    base->version.anchor = recycler_take(&anchors);
    base->version.anchor->base = tensor_retain(base);
  }
  tensor_link *link = t->version.link = recycler_take(&links);
  link->kind = kind;
  link->recorded = recorded;
  link->depth = 1 + (base->version.link ? base->version.link->depth : 0);
  link->anchor = base->version.anchor;
  link->anchor->links++;
  link->anchor->recorded_links += recorded;
  base->version.was_linked_to = true;
  return link;
}

void anchor_drop_history(const anchor *a) {
  while (a && a->recorded_links == 0 && a->base->references == 1) {
    node *history = a->base->autograd.node;
    tensor_link *link = a->base->version.link;
    a->base->autograd.node = NULL;
    a = link && link->recorded ? link->anchor : NULL;
    if (a) {
      link->recorded = false;
      link->anchor->recorded_links--;
    }
    node_release(history);
  }
}

void link_remove(tensor *t) {
  tensor_link *link = t->version.link;
  if (!link)
    return;
  anchor *a = link->anchor;
  a->recorded_links -= link->recorded;
  t->version.link = NULL;
  recycler_give(&links, link);
  if (--a->links > 0) {
    anchor_drop_history(a);
    return;
  }
  tensor *base = a->base;
  base->version.anchor = NULL;
  recycler_give(&anchors, a);
  tensor_release(base);
}

void links_redirect(tensor *old, tensor *heir) {
  heir->version.anchor = old->version.anchor;
  heir->version.anchor->base = tensor_retain(heir);
  old->version.anchor = NULL;
  tensor_release(old);
}

bool link_base_is_seen(const tensor *t) {
  const anchor *a = t->version.link->anchor;
  return a->links > 1 || a->base->references > 1 || a->base->version.link;
}

bool tensor_will_require_grad(const tensor *t) {
  return tensor_has_link(t, LINK_VIEW) && t->version.link->recorded && tensor_is_stale(t) &&
         tensor_requires_grad(link_base(t));
}
