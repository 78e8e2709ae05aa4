#include "sbp/global.h"

#include "fusion/fusion.h"
#include "runtime/device.h"

bool global_allocate(global *value, const gt_shape *local_shape, gt_dtype dtype, gt_device device) {
  storage *memory = storage_create(device, (size_t)shape_count(local_shape) * gt_dtype_size(dtype));
  if (!memory)
    return false;
  storage_release(value->memory);
  value->memory = memory;
  value->local = array_dense(memory->data, dtype, device, local_shape);
  return true;
}

void global_promise(global *value, const gt_shape *local_shape, gt_dtype dtype, gt_device device) {
  storage_release(value->memory);
  value->memory = storage_promise(device, (size_t)shape_count(local_shape) * gt_dtype_size(dtype));
  value->local = array_dense(value->memory->data, dtype, device, local_shape);
}

bool global_create(global *made, const gt_shape *shape, gt_dtype dtype, const gt_layout *layout) {
  *made = (global){.shape = *shape, .layout = *layout};
  box shard = global_box(made);
  return global_allocate(made, &shard.shape, dtype, layout->placement->device);
}

void global_set_order(global *made, element_order order) {
  array *part = &made->local;
  if (order != ROW_MAJOR)
    *part = array_in_order(part->data, part->dtype, part->device, &part->shape, order);
}

global global_share(const global *value) {
  storage_retain(value->memory);
  return *value;
}

void global_release(global *value) {
  storage_release(value->memory);
  value->memory = NULL;
}

bool global_is_exclusive(const global *value) {
  return value->memory->references == 1 && !value->memory->fixed && array_is_dense(&value->local);
}

bool global_compute(global *value) {
  if (global_is_computed(value))
    return true;
  const int64_t offset = storage_offset(value->memory, value->local.data);
  if (!storage_compute(value->memory))
    return false;
  value->local.data = (char *)value->memory->data + offset;
  return true;
}

void global_rebase(global *value, storage *memory) {
  storage_retain(memory);
  if (value->local.data)
    value->local.data = (char *)memory->data + storage_offset(value->memory, value->local.data);
  global_release(value);
  value->memory = memory;
}

bool global_claim(global *value) {
  return global_compute(value) && storage_before_write(value->memory);
}

static bool copy(global *value, gt_dtype dtype, element_order order, bool may_wait) {
  if (global_is_meta(value)) /* its storage never changes, so it serves as its own copy */
    return true;
  const array *old = &value->local;
  global made = {.shape = value->shape, .layout = value->layout, .lineage = value->lineage};
  global_promise(&made, &old->shape, dtype, old->device);
  global_set_order(&made, order);
  if (!value->memory) { /* the caller's own elements, on their way in */
    value->memory = storage_borrow(old->device, old->data, NULL, NULL);
    value->memory->exposed = true;
  }
  recipe r;
  recipe_begin(&r, dtype == old->dtype ? "copy" : "cast", old->device,
               settings.deterministic || layout_has(&value->layout, GT_B));
  recipe_copy(&r, old, value->memory);
  r.out[0] = made.memory;
  r.results[0] = made.local;
  if (array_count(old) > 0 &&
      !(fusion_submit(&r) && ((may_wait && made.memory->recipe) || global_compute(&made)))) {
    global_release(&made);
    return false;
  }
  global_release(value);
  *value = made;
  return true;
}

bool global_copy_lazily(global *value, gt_dtype dtype, element_order order) {
  return copy(value, dtype, order, true);
}

bool global_copy_in_order(global *value, gt_dtype dtype, element_order order) {
  return copy(value, dtype, order, false);
}

bool global_copy(global *value, gt_dtype dtype) {
  return global_copy_in_order(value, dtype, ROW_MAJOR);
}

bool global_make_dense(global *value) {
  return array_is_dense(&value->local) ? global_compute(value)
                                       : global_copy(value, value->local.dtype);
}

bool global_move(global *value, gt_placement placement) {
  const array *old = &value->local;
  if (placement->device != old->device) {
    global made = {.shape = value->shape, .layout = value->layout, .lineage = value->lineage};
    if (!global_make_dense(value) ||
        !global_allocate(&made, &old->shape, old->dtype, placement->device) ||
        (array_count(old) > 0 && !device_copy(made.local.data, placement->device, old->data,
                                              old->device, array_bytes(old)))) {
      global_release(&made);
      return false;
    }
    global_release(value);
    *value = made;
  }
  value->layout.placement = placement;
  return true;
}

label global_text(const global *value) {
  label result = shape_text(&value->shape);
  label_append(&result, " %s %s", gt_dtype_name(value->local.dtype),
               global_is_meta(value)            ? "meta"
               : value->layout.placement->local ? "local"
                                                : sbp_text(&value->layout).text);
  return result;
}
