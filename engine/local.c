/* From local tensors to a global one, and back. */
#include "comm/world.h"
#include "comm/world_collectives.h"
#include "engine/autograd/gradient.h"
#include "engine/convert.h"
#include "engine/graph/step_log.h"
#include "engine/launch.h"
#include "engine/lineage.h"
#include "engine/live_view.h"
#include "engine/meta/record.h"
#include "engine/replicas.h"
#include "gestalt/creation.h"
#include "runtime/error.h"
#include "runtime/options.h"
#include "sbp/boxing.h"

#include <stdlib.h>

/* What each rank tells the others about its local tensor. */
typedef struct offer {
  gt_shape shape;
  gt_dtype dtype;
  bool needs_gradient;
  uint64_t history; /* of a meta tensor: its hash */
} offer;

typedef struct joined_parts {
  box mine;      /* where this rank's part lay, before it was evened out */
  bool has_part; /* false outside the placement, or where its part was not used and differs */
  bool even;
} joined_parts;

static gt_tensor local_handle(global *value) {
  value->shape = value->local.shape;
  value->layout = GT_LOCAL(value->local.device);
  value->lineage = 0;
  return handle_create(tensor_create(value));
}

static void from_local_backward(op_backward *pass) {
  const joined_parts *parts = pass->attributes;
  global value = global_share(&handle_peek(pass->dout[0])->value);
  gt_layout whole = gt_layout_broadcast(value.layout.placement);
  bool done =
      parts->even || global_rebox(&value, &whole, &(boxing_cause){"to_global", "gradient", true});
  if (done && parts->has_part) {
    box held = global_box(&value);
    value.local = array_part(&value.local, &held, &parts->mine);
    pass->din[0] = local_handle(&value);
    return;
  }
  global_release(&value);
  /* Zeros, not nothing: the pass must go on alike on every rank, since it may meet gt_to_local. */
  const tensor_record *input = pass->input;
  if (!done || !pass->needs[0] ||
      !global_create(&value, &input->shape, input->dtype, &input->layout))
    return;
  launch_fill("to_global", &value.local, 0);
  pass->din[0] = local_handle(&value);
}

static const op FROM_LOCAL = {.name = "to_global",
                              .inputs = 1,
                              .attribute_bytes = sizeof(joined_parts),
                              .backward = from_local_backward};

/* The ranks whose data counts: those that are first along every B axis. */
static gt_placement contributors(const gt_layout *layout) {
  gt_placement all = layout->placement;
  gt_shape mesh = all->mesh;
  int *ranks = checked_calloc((size_t)all->size, sizeof *ranks);
  for (int member = 0, count = 0; member < all->size; member++)
    if (member_is_first(layout, member, GT_B))
      ranks[count++] = all->ranks[member];
  for (int axis = 0; axis < mesh.ndim; axis++)
    if (layout->sbp[axis] == GT_B)
      mesh.dims[axis] = 1;
  gt_placement result = placement_intern(all->device, false, &mesh, ranks);
  free(ranks);
  return result;
}

/* The member with the same place along `dim` that is first in every other way. */
static int leader_along(const gt_layout *layout, int member, int dim) {
  for (int axis = 0; axis < placement_axes(layout->placement); axis++)
    if (layout->sbp[axis] != GT_S(dim))
      member = member_along(layout->placement, member, axis, 0);
  return member;
}

/* Members in row-major order meet a dimension's shards in their nested order. */
static bool join_parts(const gt_layout *layout, const offer *offers, box *held, gt_shape *whole) {
  const int *ranks = layout->placement->ranks;
  *whole = (gt_shape){.ndim = offers[ranks[0]].shape.ndim};
  for (int member = 0; member < layout->placement->size; member++) {
    const offer *part = &offers[ranks[member]];
    int other = 0;
    bool fits = part->dtype == offers[ranks[0]].dtype && part->shape.ndim == whole->ndim;
    held[member].shape = part->shape;
    for (int d = 0; fits && d < whole->ndim; d++) {
      other = leader_along(layout, member, d);
      fits = held[other].shape.dims[d] == part->shape.dims[d];
      held[member].offset[d] = other == member ? whole->dims[d] : held[other].offset[d];
      whole->dims[d] += other == member ? part->shape.dims[d] : 0;
    }
    if (!fits)
      return gt_fail("to_global: the parts do not join as %s: rank %d has %s %s, and rank %d has "
                     "%s %s",
                     sbp_text(layout).text, ranks[other], shape_text(&held[other].shape).text,
                     gt_dtype_name(offers[ranks[other]].dtype), ranks[member],
                     shape_text(&part->shape).text, gt_dtype_name(part->dtype));
  }
  return true;
}

static joined_parts locate_parts(const global *value, const box *held, const gt_layout *to,
                                 const gt_shape *own_shape) {
  gt_placement from = value->layout.placement;
  joined_parts parts = {.even = true};
  for (int member = 0; member < from->size; member++) {
    box even = shard_box(&value->shape, &value->layout, member);
    parts.even &= shape_equal(&even.shape, &held[member].shape);
  }
  int first = to->placement->me;
  for (int axis = 0; first >= 0 && axis < placement_axes(from); axis++)
    if (to->sbp[axis] == GT_B)
      first = member_along(to->placement, first, axis, 0);
  if (first >= 0) {
    parts.mine = held[placement_member(from, to->placement->ranks[first])];
    parts.has_part = shape_equal(&parts.mine.shape, own_shape);
  }
  return parts;
}

/* The parts join as `joined` says, and the result then takes the layout `to`. */
static tensor *assemble(const tensor *source, const gt_layout *joined, const gt_layout *to,
                        const offer *offers, joined_parts *parts) {
  gt_layout from = *joined;
  from.placement = contributors(joined);
  box *held = checked_calloc((size_t)from.placement->size, sizeof *held);
  global value = {0};
  gt_shape whole;
  bool done = join_parts(&from, offers, held, &whole);
  if (done && from.placement->me < 0) {
    done = global_create(&value, &whole, offers[from.placement->ranks[0]].dtype, &from);
  } else if (done) {
    done = meta_values_of(&source->value, &value) && global_move(&value, from.placement);
    value.shape = whole;
    value.layout = from;
  }
  if (done) {
    /* All ranks have just met, so they agree on this count. */
    static uint64_t joins;
    lineage_restart(&value, hash_mix(0, ++joins));
    boxing_cause cause = {"to_global", "local parts", true};
    *parts = locate_parts(&value, held, joined, &source->value.shape);
    done =
        parts->even ? global_rebox(&value, to, &cause) : global_rebalance(&value, held, to, &cause);
    parts->even &= layout_equal(joined, to);
  }
  free(held);
  if (done)
    return tensor_create_independent(&value);
  global_release(&value);
  return NULL;
}

/* Whether the first rank's value is the whole, and every rank knows how to make any part of it. */
static bool can_replay(const gt_layout *joined, const offer *offers) {
  const gt_layout whole = gt_layout_broadcast(joined->placement);
  for (int rank = 0; rank < world.size; rank++)
    if (!offers[rank].history || offers[rank].history != offers[0].history)
      return false;
  return layout_equal(joined, &whole);
}

/* On the CPU, since another device would round some functions differently. */
static tensor *replay_shards(meta_history *history, const gt_layout *to) {
  gt_layout on_host = layout_replace(*to, GT_P, GT_B);
  on_host.placement = placement_on_device(to->placement, GT_CPU);
  meta_history_share(history, to->placement->ranks[0]);
  const gt_tensor made = meta_replay(history, on_host);
  if (gt_is_null(made))
    return NULL;
  global value = global_share(&handle_peek(made)->value);
  gt_release(made);
  if (global_rebox(&value, to, &(boxing_cause){"to_global", "t", true}))
    return tensor_create_independent(&value);
  global_release(&value);
  return NULL;
}

gt_tensor convert_from_local(tensor *source, const gt_layout *layout, bool is_whole) {
  gt_layout to = *layout;
  if (!to.placement)
    layout_check("to_global", &to, 0, GT_F32);
  if (!to.placement || !step_allows("gt_to_global of a local tensor") ||
      !world_check_peers("to_global"))
    return FAILED;
  offer mine;
  memset(&mine, 0, sizeof mine);
  mine.shape = source->value.shape;
  mine.dtype = source->value.local.dtype;
  mine.needs_gradient = tape_wants(&FROM_LOCAL, &source);
  const bool is_meta = global_is_meta(&source->value);
  meta_history history = is_meta ? meta_history_of(&source->value) : (meta_history){0};
  mine.history = is_meta ? meta_history_hash(&history) : 0;
  offer *offers = checked_calloc((size_t)world.size, sizeof mine);
  label call = {""};
  label_append(&call, "gt_to_global of a local tensor, to %s", layout_text(&to).text);
  group_all_gather(NULL, call.text, &mine, offers, sizeof mine);
  /* Every rank records the op if any does, so that their backward passes agree. */
  bool recorded = false;
  for (int member = 0; member < to.placement->size; member++)
    recorded |= offers[to.placement->ranks[member]].needs_gradient;
  const offer *first = &offers[to.placement->ranks[0]];
  joined_parts parts;
  tensor *outputs[MOST_OUTPUTS] = {NULL};
  if (layout_check("to_global", &to, first->shape.ndim, first->dtype)) {
    const gt_layout joined = is_whole ? gt_layout_broadcast(to.placement) : to;
    outputs[0] = can_replay(&joined, offers) ? replay_shards(&history, &to)
                                             : assemble(source, &joined, &to, offers, &parts);
  }
  free(offers);
  free(history.items);
  if (outputs[0] && recorded)
    tape_record(is_meta ? &FROM_META : &FROM_LOCAL, &parts, &source, NULL, outputs);
  return handle_create(outputs[0]);
}

/* The attribute is the gradient's layout, which has no placement unless the program gave it. */
static void to_local_backward(op_backward *pass) {
  const gt_layout *given = pass->attributes;
  global value = global_share(&handle_peek(pass->dout[0])->value);
  value.shape = pass->input[0].shape;
  value.layout = given->placement ? *given : gradient_layout(&pass->input[0].layout);
  value.local.device = value.layout.placement->device;
  pass->din[0] = handle_create(tensor_create(&value));
  if (!given->placement)
    replicas_check_gradient(&value);
}

static const op TO_LOCAL = {.name = "to_local",
                            .inputs = 1,
                            .attribute_bytes = sizeof(gt_layout),
                            .rule_text = "takes this rank's part as it is",
                            .backward = to_local_backward};

static bool gradient_layout_fits(const global *value, gt_layout *given) {
  if (!layout_check("to_local", given, value->shape.ndim, GT_F32))
    return false;
  const gt_layout wanted = gradient_layout(&value->layout);
  const gt_layout reduced = gradient_layout(given);
  return layout_equal(&wanted, &reduced) ||
         gt_fail("to_local: the parts of a tensor that is %s cannot have gradients that are %s. "
                 "Keep its placement and its splits, and choose B or P for its other axes",
                 layout_text(&value->layout).text, layout_text(given).text);
}

gt_tensor gt_to_local(gt_tensor t) {
  return gt_to_local_with(t, NULL);
}

gt_tensor gt_to_local_with(gt_tensor t, const gt_to_local_options *options) {
  gt_to_local_options chosen;
  tensor *source = handle_use("to_local", t);
  if (!source || !options_read("to_local", &chosen, sizeof chosen, options) ||
      (chosen.gradient_layout.placement &&
       !gradient_layout_fits(&source->value, &chosen.gradient_layout)))
    return FAILED;
  global value = global_share(&source->value);
  value.shape = value.local.shape;
  value.layout = GT_LOCAL(value.local.device);
  value.lineage = 0;
  if (!value.layout.placement) {
    global_release(&value);
    return FAILED;
  }
  return tape_record_unary(&TO_LOCAL, &chosen.gradient_layout, source,
                           live_view_link_part(source, tensor_create_independent(&value)));
}
