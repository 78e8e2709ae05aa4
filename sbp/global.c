#include "sbp/global.h"

#include "comm/timeline.h"
#include "kernels/kernels.h"
#include "runtime/device.h"
#include "runtime/error.h"

bool global_allocate(global *value, const gt_shape *local_shape, gt_dtype dtype, gt_device device) {
  storage *memory = storage_create(device, (size_t)shape_count(local_shape) * gt_dtype_size(dtype));
  if (!memory)
    return false;
  storage_release(value->memory);
  value->memory = memory;
  value->local = array_dense(memory->data, dtype, device, local_shape);
  return true;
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

/* Swaps in a new local part, which `fill` makes from the old one. */
static bool replace_part(global *value, gt_dtype dtype, gt_device device, element_order order,
                         void (*fill)(const array *to, const array *from)) {
  uint64_t errors = error_count();
  global made = {.shape = value->shape, .layout = value->layout, .lineage = value->lineage};
  if (global_allocate(&made, &value->local.shape, dtype, device) && array_count(&made.local) > 0) {
    global_set_order(&made, order);
    fill(&made.local, &value->local);
  }
  if (error_count() != errors) {
    global_release(&made);
    return false;
  }
  global_release(value);
  *value = made;
  return true;
}

static void copy_on_timeline(const array *to, const array *from) {
  timeline_track track = to->device == GT_CUDA ? TRACK_DEVICE_OPS : TRACK_HOST_OPS;
  timeline_begin(to->dtype == from->dtype ? "copy" : "cast", track);
  array_copy(to, from);
  timeline_end(track);
}

bool global_copy_in_order(global *value, gt_dtype dtype, element_order order) {
  return replace_part(value, dtype, value->local.device, order, copy_on_timeline);
}

bool global_copy(global *value, gt_dtype dtype) {
  return global_copy_in_order(value, dtype, ROW_MAJOR);
}

bool global_make_dense(global *value) {
  return array_is_dense(&value->local) || global_copy(value, value->local.dtype);
}

static void copy_across_devices(const array *to, const array *from) {
  device_copy(to->data, to->device, from->data, from->device, array_bytes(from));
}

bool global_move(global *value, gt_placement placement) {
  if (placement->device != value->local.device &&
      !(global_make_dense(value) &&
        replace_part(value, value->local.dtype, placement->device, ROW_MAJOR, copy_across_devices)))
    return false;
  value->layout.placement = placement;
  return true;
}

label global_text(const global *value) {
  label result = shape_text(&value->shape);
  label_append(&result, " %s %s", gt_dtype_name(value->local.dtype),
               value->layout.placement->local ? "local" : sbp_text(&value->layout).text);
  return result;
}
