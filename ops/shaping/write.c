/* Writing into a region of a tensor: the one op that changes an input. */
#include "engine/write.h"
#include "engine/autograd/tape.h"
#include "engine/launch.h"
#include "engine/lineage.h"
#include "engine/link.h"
#include "engine/meta/record.h"
#include "engine/op_plan.h"
#include "ops/common.h"
#include "sbp/boxing.h"

#include <inttypes.h>

static void write_backward(op_backward *pass) {
  const box *region = pass->attributes;
  gt_tensor written = pass->dout[0];
  for (int d = 0; pass->needs[1] && d < region->shape.ndim; d++)
    written = gt_slice(written, d, region->offset[d], region->offset[d] + region->shape.dims[d], 1);
  pass->din[1] = written;
  if (!pass->needs[0])
    return;
  gt_layout everywhere = gt_layout_broadcast(pass->input[0].layout.placement);
  gt_tensor zero = gt_zeros(GT_SCALAR, gt_dtype_of(pass->dout[0]), everywhere);
  pass->din[0] = gt_contiguous(pass->dout[0]);
  gt_write(pass->din[0], region->offset, gt_expand(zero, region->shape));
}

static const op WRITE = {.name = "write",
                         .operands = "base,source",
                         .inputs = 2,
                         .attribute_bytes = sizeof(box),
                         .rule_text = "the source takes the base's layout; if the region covers "
                                      "part of a split, each rank fetches its share",
                         .backward = write_backward};

static bool find_region(const op_call *call, tensor *const *inputs, const int64_t *start,
                        box *region) {
  const gt_shape *whole = &inputs[0]->value.shape;
  *region = (box){.shape = inputs[1]->value.shape};
  if (region->shape.ndim != whole->ndim)
    return op_refuse(call, "Use gt_reshape or gt_expand", "the numbers of dimensions differ");
  for (int d = 0; d < whole->ndim; d++) {
    region->offset[d] = start ? start[d] : 0;
    if (region->offset[d] < 0 || region->offset[d] > whole->dims[d] - region->shape.dims[d])
      return op_refuse(call, NULL, "from %" PRId64 " in dimension %d, the source does not fit",
                       region->offset[d], d);
  }
  if (inputs[0]->autograd.is_leaf && tape_recording)
    return op_refuse(call, "Switch gradients off with gt_set_grad_enabled",
                     "the base is a leaf that needs a gradient");
  if (inputs[0]->autograd.tape_references > 0 && tape_wants(&WRITE, inputs))
    return op_refuse(call, "Detach the source, or write into a gt_contiguous copy",
                     "the source needs a gradient, and the tape still holds the base as a leaf");
  return true;
}

typedef struct destination {
  const global *base;
  const box *region;
} destination;

/* The part of the source that lands in a member's shard. */
static box written_by(const void *context, int member) {
  const destination *to = context;
  box held = shard_box(&to->base->shape, &to->base->layout, member);
  for (int d = 0; d < to->region->shape.ndim; d++)
    held.offset[d] -= to->region->offset[d];
  return box_intersect(&held, &(box){.shape = to->region->shape});
}

/* Gives `source` the base's dtype, and this rank at least the part that it writes, as *offered. */
static bool bring_source(global *source, const global *base, const box *region, box *offered) {
  const boxing_cause cause = {"write", "source", false};
  gt_layout layout = base->layout;
  bool fetches = false;
  for (int axis = 0; axis < placement_axes(layout.placement); axis++) {
    const int d = sbp_dim(layout.sbp[axis]);
    if (!sbp_is_split(layout.sbp[axis]) || region->shape.dims[d] == base->shape.dims[d])
      continue;
    layout.sbp[axis] = sbp_is_split(source->layout.sbp[axis]) ? source->layout.sbp[axis] : GT_B;
    fetches |= layout.sbp[axis] != GT_B;
  }
  if (!global_convert(source, base->local.dtype, &layout, &cause))
    return false;
  *offered = global_box(source);
  return !fetches ||
         global_fetch(source, written_by, &(destination){base, region}, offered, &cause);
}

static bool copy_region(const global *base, const global *source, box offered, const box *region) {
  if (!global_is_held(base))
    return true;
  box held = global_box(base);
  for (int d = 0; d < region->shape.ndim; d++)
    offered.offset[d] += region->offset[d];
  box both = box_intersect(&held, &offered);
  if (shape_count(&both.shape) == 0)
    return true;
  array to = array_part(&base->local, &held, &both);
  array from = array_part(&source->local, &offered, &both);
  return launch_copy("write", &to, &from);
}

/* Two borrowed tensors may lie in the same memory without sharing a storage. */
static bool may_overlap(const storage *a, const storage *b) {
  return a == b || (a->fixed && b->fixed);
}

/* A rank may write to its own part while the others do not, so that must leave lineages alone. */
static bool writing_own_part;

/* A write of the whole leaves no trace of the old value. */
static void add_to_lineage(global *base, const global *source, const box *region) {
  uint64_t change = hash_shape(source->lineage, &region->shape);
  for (int d = 0; d < region->shape.ndim; d++)
    change = hash_mix(change, (uint64_t)region->offset[d]);
  (shape_equal(&region->shape, &base->shape) ? lineage_restart : lineage_add)(base, change);
}

static bool write_memory(tensor *base, const tensor *source, const box *region) {
  const global *target = &base->value;
  if (global_is_meta(target))
    return tensor_begin_write("write", base) && meta_record_write(base, source, region);
  box offered;
  global value = global_share(&source->value);
  bool done =
      bring_source(&value, target, region, &offered) &&
      (!may_overlap(value.memory, target->memory) || global_copy(&value, value.local.dtype)) &&
      tensor_begin_write("write", base) && copy_region(target, &value, offered, region);
  if (done && !writing_own_part)
    add_to_lineage(&base->value, &source->value, region);
  global_release(&value);
  return done;
}

static gt_tensor base_handle(const tensor *t) {
  return handle_create(tensor_retain(link_base(t)));
}

static bool write_view(const op_call *call, const box *region) {
  const tensor *view = handle_peek(call->in[0]);
  const tensor_link *link = view->version.link;
  if (tape_recording && !link->recorded && tensor_requires_grad(link_base(view)))
    return op_refuse(call, "Take the view again, or switch gradients off with gt_set_grad_enabled",
                     "the view was taken with gradients off, from a tensor that needs one");
  return shape_count(&region->shape) == 0 ||
         link->op->write_back(link->attributes, call->in[0], base_handle(view), region->offset,
                              call->in[1]);
}

/* The base gets the values, and keeps its history. */
static bool write_detached(const op_call *call, const box *region) {
  bool recording = gt_set_grad_enabled(false);
  bool done = gt_write(base_handle(handle_peek(call->in[0])), region->offset, call->in[1]);
  gt_set_grad_enabled(recording);
  return done;
}

static void join_backward(op_backward *pass) {
  pass->din[0] = gt_to_local(pass->dout[0]);
}

/* Undoes gt_to_local. The shape is known, so unlike gt_to_global it does not communicate. */
static gt_tensor join_part(gt_tensor part, const global *like) {
  static const op JOIN = {
      .name = "join_part", .inputs = 1, .internal = true, .backward = join_backward};
  tensor *local = handle_use("write", part);
  if (!local)
    return FAILED;
  global value = global_share(&local->value);
  value.shape = like->shape;
  value.layout = like->layout;
  return tape_record_unary(&JOIN, NULL, local, tensor_create_independent(&value));
}

/* A part that its base has moved on from is only a copy, of which tensor_begin_write warns. */
static bool write_part(const op_call *call, const box *region) {
  tensor *part = handle_peek(call->in[0]);
  tensor_link *link = part->version.link;
  const tensor *base = link_base(part);
  if (link->base_writes != tensor_writes(base) || !link_base_is_seen(part))
    return write_memory(part, handle_peek(call->in[1]), region);
  gt_tensor all = shape_equal(&region->shape, &part->value.shape)
                      ? as_dtype(call->in[1], part->value.local.dtype)
                      : gt_contiguous(call->in[0]);
  if (!shape_equal(&region->shape, &part->value.shape) &&
      !gt_write(all, region->offset, call->in[1]))
    return false;
  bool recording = gt_set_grad_enabled(tape_recording && link->recorded);
  writing_own_part = true;
  bool done = gt_write(base_handle(part), NULL, join_part(all, &base->value));
  writing_own_part = false;
  gt_set_grad_enabled(recording);
  link->base_writes = tensor_writes(base);
  part->version.link = NULL;
  done = done && write_memory(part, handle_peek(call->in[1]), region);
  part->version.link = link;
  return done;
}

static bool write_from_meta(gt_tensor base, const int64_t *start, gt_tensor source) {
  gt_tensor values = gt_to_device(source, GT_CPU);
  const bool done = !gt_is_null(values) && gt_write(base, start, values);
  gt_release(values);
  return done;
}

bool gt_write(gt_tensor base, const int64_t *start, gt_tensor source) {
  static bool (*const through_link[])(const op_call *, const box *) = {
      [LINK_VIEW] = write_view, [LINK_DETACHED] = write_detached, [LINK_PART] = write_part};
  const op_call call = {.op = &WRITE, .in = {base, source}};
  tensor *target = handle_peek(base);
  /* Its present values are not needed, and taking it again could communicate. */
  const bool is_live_view = target && tensor_has_link(target, LINK_VIEW);
  tensor *inputs[] = {is_live_view ? target : handle_use_or_meta("write", base),
                      handle_use_or_meta("write", source)};
  box region;
  if (!inputs[0] || !inputs[1] || !op_placement(&call, inputs) ||
      !find_region(&call, inputs, start, &region))
    return false;
  if (global_is_meta(&inputs[1]->value) && !global_is_meta(&inputs[0]->value))
    return write_from_meta(base, region.offset, source);
  bool done = false;
  if (inputs[0]->version.link) {
    gt_scope scope = gt_scope_begin();
    done = through_link[inputs[0]->version.link->kind](&call, &region);
    gt_scope_end(scope);
  } else {
    done = write_memory(inputs[0], inputs[1], &region);
  }
  if (done && !is_live_view && !inputs[0]->autograd.is_gradient && tape_wants(&WRITE, inputs))
    tape_record(&WRITE, &region, inputs, NULL, (tensor *[MOST_OUTPUTS]){inputs[0]});
  return done;
}
