/* Where one collective for each mesh axis does the job, the plan is those, in the cheapest valid
 * order. Otherwise it reduces the partial axes and exchanges what is left. */
#include "sbp/boxing_plan.h"

#include "runtime/error.h"

#include <math.h>
#include <stdlib.h>

typedef struct axis_order {
  int count;
  int axes[GT_MAX_MESH_AXES];
  double cost;
} axis_order;

double boxing_share_sent(gt_sbp from, gt_sbp to, int ranks) {
  double others = (double)(ranks - 1) / ranks;
  if (from == to || from == GT_B || to == GT_P)
    return 0;
  if (from == GT_P)
    return to == GT_B ? 2 * others : others;
  return to == GT_B ? others : others / ranks;
}

/* Splits nest, so an axis can join or cut a dimension only while no later axis splits it. */
static bool step_is_valid(const gt_layout *now, int axis, gt_sbp target) {
  for (int later = axis + 1; later < placement_axes(now->placement); later++) {
    gt_sbp sbp = now->sbp[later];
    if (sbp_is_split(sbp) && (sbp == now->sbp[axis] || sbp == target))
      return false;
  }
  return true;
}

static double step_cost(const gt_layout *now, int axis, gt_sbp target) {
  double part = 1;
  for (int other = 0; other < placement_axes(now->placement); other++)
    if (other != axis && sbp_is_split(now->sbp[other]))
      part /= axis_size(now->placement, other);
  return part * boxing_share_sent(now->sbp[axis], target, axis_size(now->placement, axis));
}

static void search_orders(const gt_layout *now, const gt_layout *to, axis_order so_far,
                          axis_order *best) {
  if (layout_equal(now, to) && so_far.cost < best->cost)
    *best = so_far;
  for (int axis = 0; axis < placement_axes(now->placement); axis++) {
    if (now->sbp[axis] == to->sbp[axis] || !step_is_valid(now, axis, to->sbp[axis]))
      continue;
    gt_layout next = *now;
    axis_order longer = so_far;
    next.sbp[axis] = to->sbp[axis];
    longer.axes[longer.count++] = axis;
    longer.cost += step_cost(now, axis, to->sbp[axis]);
    search_orders(&next, to, longer, best);
  }
}

pieces pieces_create(int members) {
  return (pieces){checked_calloc((size_t)members, sizeof(box)),
                  checked_calloc((size_t)members, sizeof(int64_t))};
}

/* Where `mine` meets the shard of each rank along an axis. */
static pieces pieces_along(const gt_shape *shape, const gt_layout *layout, int member, int axis,
                           const box *mine) {
  int size = axis_size(layout->placement, axis);
  pieces result = pieces_create(size);
  for (int i = 0; i < size; i++) {
    box theirs = shard_box(shape, layout, member_along(layout->placement, member, axis, i));
    result.boxes[i] = box_intersect(mine, &theirs);
    result.counts[i] = shape_count(&result.boxes[i].shape);
  }
  return result;
}

static gt_collective collective_between(gt_sbp from, gt_sbp to) {
  if (from == GT_P)
    return to == GT_B ? GT_ALL_REDUCE : GT_REDUCE_SCATTER;
  return to == GT_B ? GT_ALL_GATHER : GT_ALL_TO_ALL;
}

/* Changes one axis of `now`. `own`, if not NULL, is this rank's uneven part, for an all-reduce. */
static void add_axis_step(boxing_plan *plan, const gt_shape *shape, gt_layout *now, int axis,
                          gt_sbp target, int member, const box *own) {
  const gt_layout before = *now;
  gt_sbp source = now->sbp[axis];
  bool communicates = source != GT_B && target != GT_P;
  now->sbp[axis] = target;
  plan->communicates |= communicates;
  if (member < 0 ||
      (source == GT_B && target == GT_P && member_coordinate(now->placement, member, axis) == 0))
    return;
  boxing_step *step = &plan->steps[plan->step_count++];
  *step = (boxing_step){.axis = axis, .group_size = axis_size(now->placement, axis)};
  step->from = own ? *own : shard_box(shape, &before, member);
  step->to = own ? *own : shard_box(shape, now, member);
  if (!communicates) {
    step->kind = source != GT_B ? STEP_PAD : target == GT_P ? STEP_ZERO : STEP_SLICE;
    return;
  }
  step->kind = STEP_COLLECTIVE;
  step->collective = collective_between(source, target);
  if (sbp_is_split(target))
    step->sends = pieces_along(shape, now, member, axis, &step->from);
  if (sbp_is_split(source))
    step->receives = pieces_along(shape, &before, member, axis, &step->to);
}

/* Along an axis of one rank, every SBP means the same. */
static gt_layout simplified(gt_layout layout) {
  for (int axis = 0; axis < placement_axes(layout.placement); axis++)
    if (axis_size(layout.placement, axis) == 1)
      layout.sbp[axis] = GT_B;
  return layout;
}

static void add_steps(boxing_plan *plan, const gt_shape *shape, const gt_layout *from,
                      const gt_layout *to, const box *held, int rank) {
  gt_layout now = simplified(*from);
  gt_layout target = simplified(*to);
  int member = placement_member(from->placement, rank);
  axis_order best = {.cost = INFINITY};
  if (!held && placements_coincide(from->placement, to->placement)) {
    target.placement = from->placement;
    search_orders(&now, &target, (axis_order){0}, &best);
  }
  if (isfinite(best.cost)) {
    for (int i = 0; i < best.count; i++)
      add_axis_step(plan, shape, &now, best.axes[i], target.sbp[best.axes[i]], member, NULL);
    return;
  }
  /* Between meshes of one shape, the parts of a P can go over as they are. */
  bool same_mesh = !held && shape_equal(&from->placement->mesh, &to->placement->mesh);
  for (int axis = 0; axis < placement_axes(now.placement); axis++)
    if (now.sbp[axis] == GT_P && !(same_mesh && target.sbp[axis] == GT_P))
      add_axis_step(plan, shape, &now, axis, GT_B, member,
                    held && member >= 0 ? &held[member] : NULL);
  boxing_plan_add_exchange(plan, shape, &now, &target, held, NULL, rank);
}

/* Where a piece begins in a dense part, or -1 if its elements are not all next to each other. */
static int64_t run_start(const box *piece, const box *part) {
  int64_t start = 0;
  int64_t stride = 1;
  int64_t count = 1;
  for (int64_t d = part->shape.ndim - 1; d >= 0; d--) {
    if (piece->shape.dims[d] > 1 && count != stride)
      return -1;
    start += (piece->offset[d] - part->offset[d]) * stride;
    stride *= part->shape.dims[d];
    count *= piece->shape.dims[d];
  }
  return start;
}

/* Done once, so that carrying out a plan need not walk a large group. */
static void measure(pieces *list, const box *part, int members) {
  list->in_order = true;
  if (!list->boxes)
    return;
  for (int i = 0; i < members; list->total += list->counts[i++])
    list->in_order &= list->counts[i] == 0 || run_start(&list->boxes[i], part) == list->total;
  list->in_order &= list->total == shape_count(&part->shape);
}

static void measure_steps(boxing_plan *plan) {
  for (boxing_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    measure(&step->sends, &step->from, step->group_size);
    measure(&step->receives, &step->to, step->group_size);
  }
}

void boxing_plan_make(boxing_plan *plan, const gt_shape *shape, const gt_layout *from,
                      const gt_layout *to, const box *held, int rank) {
  *plan = (boxing_plan){0};
  add_steps(plan, shape, from, to, held, rank);
  measure_steps(plan);
}

/* Whether several axes change, all from S to B or all from P to S, and no later axis that stays
 * splits the same dimension. */
static bool axes_can_join(const gt_layout *from, const gt_layout *to, bool *scatters) {
  int gathered = 0;
  int scattered = 0;
  for (int axis = 0; axis < placement_axes(from->placement); axis++) {
    const gt_sbp source = from->sbp[axis];
    const gt_sbp target = to->sbp[axis];
    if (source == target)
      continue;
    if (source == GT_P ? !sbp_is_split(target) : target != GT_B)
      return false;
    ++*(source == GT_P ? &scattered : &gathered);
    for (int later = axis + 1; later < placement_axes(from->placement); later++)
      if (from->sbp[later] == to->sbp[later] &&
          to->sbp[later] == (source == GT_P ? target : source))
        return false;
  }
  *scatters = scattered > 0;
  return gathered + scattered > 1 && !(gathered && scattered);
}

static bool is_in_joined_group(const gt_layout *from, const gt_layout *to, int member, int other) {
  for (int axis = 0; axis < placement_axes(from->placement); axis++)
    if (from->sbp[axis] == to->sbp[axis] && member_coordinate(from->placement, member, axis) !=
                                                member_coordinate(from->placement, other, axis))
      return false;
  return true;
}

void boxing_plan_make_joined(boxing_plan *plan, const gt_shape *shape, const gt_layout *from,
                             const gt_layout *to, int rank) {
  const gt_layout source = simplified(*from);
  const gt_layout target = simplified(*to);
  gt_placement placement = from->placement;
  const int member = placement_member(placement, rank);
  bool scatters = false;
  if (placement != to->placement || member < 0 || !axes_can_join(&source, &target, &scatters)) {
    boxing_plan_make(plan, shape, from, to, NULL, rank);
    return;
  }
  *plan = (boxing_plan){.communicates = true,
                        .step_count = 1,
                        .ranks = checked_calloc((size_t)placement->size, sizeof(int))};
  boxing_step *step = plan->steps;
  *step = (boxing_step){.kind = STEP_COLLECTIVE,
                        .collective = scatters ? GT_REDUCE_SCATTER : GT_ALL_GATHER,
                        .axis = -1,
                        .from = shard_box(shape, &source, member),
                        .to = shard_box(shape, &target, member)};
  pieces *shards = scatters ? &step->sends : &step->receives;
  *shards = pieces_create(placement->size);
  for (int other = 0; other < placement->size; other++) {
    if (!is_in_joined_group(&source, &target, member, other))
      continue;
    const int i = step->group_size++;
    plan->ranks[i] = placement->ranks[other];
    shards->boxes[i] = shard_box(shape, scatters ? &target : &source, other);
    shards->counts[i] = shape_count(&shards->boxes[i].shape);
  }
  measure_steps(plan);
}

void boxing_plan_make_fetch(boxing_plan *plan, const gt_shape *shape, const gt_layout *layout,
                            const box *wanted, int rank) {
  boxing_plan_make_move(plan, shape, layout, NULL, wanted, rank);
}

void boxing_plan_make_move(boxing_plan *plan, const gt_shape *shape, const gt_layout *layout,
                           const box *held, const box *wanted, int rank) {
  *plan = (boxing_plan){0};
  boxing_plan_add_exchange(plan, shape, layout, layout, held, wanted, rank);
  measure_steps(plan);
}

void boxing_plan_destroy(void *plan) {
  boxing_plan *old = plan;
  for (int i = 0; i < old->step_count; i++) {
    free(old->steps[i].sends.boxes);
    free(old->steps[i].sends.counts);
    free(old->steps[i].receives.boxes);
    free(old->steps[i].receives.counts);
  }
  free(old->ranks);
}
