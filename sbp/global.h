/* The global tensor: a whole shape, a layout, and this rank's part. */
#ifndef SBP_GLOBAL_H
#define SBP_GLOBAL_H

#include "runtime/allocator.h"
#include "runtime/order.h"
#include "sbp/layout.h"

/* It owns one reference to `memory`. Functions that make one leave it empty if they fail. */
typedef struct global {
  gt_shape shape;
  gt_layout layout;
  array local; /* its dtype and device hold on every rank */
  storage *memory;
  uint64_t lineage; /* a hash of the calls that made it: see engine/lineage.h */
} global;

/* Dense and uninitialised. */
bool global_create(global *made, const gt_shape *shape, gt_dtype dtype, const gt_layout *layout);
/* Gives `value` a new dense, uninitialised local part of this shape, and releases the old one. */
bool global_allocate(global *value, const gt_shape *local_shape, gt_dtype dtype, gt_device device);
/* The same, but the part is only promised, for a recipe to fill. */
void global_promise(global *value, const gt_shape *local_shape, gt_dtype dtype, gt_device device);
/* Gives a part that is still uninitialised this order. */
void global_set_order(global *made, element_order order);
global global_share(const global *value);
void global_release(global *value);

static inline bool global_is_held(const global *value) {
  return value->layout.placement->me >= 0;
}

static inline bool global_is_meta(const global *value) {
  return value->layout.placement->meta;
}

static inline box global_box(const global *value) {
  return shard_box(&value->shape, &value->layout, value->layout.placement->me);
}

/* Whether the local part is dense and nothing else can see it, so that it may be overwritten. */
bool global_is_exclusive(const global *value);

static inline bool global_is_computed(const global *value) {
  return !address_is_promised(value->local.data);
}

/* Computes the local part if it is pending, and points `local` at its elements. This must come
 * before anything follows that address. */
bool global_compute(global *value);
/* The same, before the elements are overwritten. */
bool global_claim(global *value);

/* Makes it the same view of another storage. */
void global_rebase(global *value, storage *memory);

/* Each replaces the local part of `value`, which on failure stays as it was. The new part is
 * row-major unless an order is given. */
bool global_copy(global *value, gt_dtype dtype);
bool global_copy_in_order(global *value, gt_dtype dtype, element_order order);
/* Only this one may leave the new part pending. */
bool global_copy_lazily(global *value, gt_dtype dtype, element_order order);
bool global_make_dense(global *value);
/* Moves it to the device of `placement`, which has the same ranks. */
bool global_move(global *value, gt_placement placement);

/* "[64, 512] f32 S(0)" */
label global_text(const global *value);

#endif
