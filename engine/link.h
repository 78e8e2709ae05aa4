/* While views are live (gt_set_live_views), each has a link to the tensor that it was taken from.
 * A stale view follows its link to take itself again, and a write follows it to the base. Neither
 * depends on shared memory, so both give the same on every layout. */
#ifndef ENGINE_LINK_H
#define ENGINE_LINK_H

#include "engine/op.h"

/* What the links to one base point at. It holds a reference to the base. */
typedef struct anchor {
  tensor *base;
  int links, recorded_links;
} anchor;

typedef enum link_kind {
  LINK_VIEW,     /* made by a view op */
  LINK_DETACHED, /* made by gt_detach: it has the base's values, and a history of its own */
  LINK_PART,     /* made by gt_to_local: it passes writes on, but does not see the base's */
} link_kind;

typedef struct tensor_link {
  link_kind kind;
  anchor *anchor;
  bool recorded; /* gradients pass along it */
  int depth;     /* how many links lead from here to a tensor that has none */
  /* The strides that it would have on one rank, which decide whether a reshape of it is a view. */
  int64_t stride[GT_MAX_DIMS];
  bool (*retake)(const char *caller, tensor *view); /* NULL for a part */
  uint64_t base_writes;                             /* a part's: when it last matched its base */
  const op *op;
  _Alignas(max_align_t) char attributes[MOST_ATTRIBUTE_BYTES];
} tensor_link;

static inline tensor *link_base(const tensor *t) {
  return t->version.link->anchor->base;
}

static inline bool tensor_has_link(const tensor *t, link_kind kind) {
  return t->version.link && t->version.link->kind == kind;
}

/* The caller fills in the fields from `stride` on. */
tensor_link *link_create(tensor *t, tensor *base, link_kind kind, bool recorded);
/* Accepts a tensor that has no link. */
void link_remove(tensor *t);
/* Makes the links to `old` lead to `heir` instead. */
void links_redirect(tensor *old, tensor *heir);
/* Whether anything but `t` could see a write to its base. */
bool link_base_is_seen(const tensor *t);
/* For a base that only its anchor still holds. If no gradient can reach it, it lets go of its
 * history, so that a detached loss does not keep the whole tape. */
void anchor_drop_history(const anchor *a);

#endif
