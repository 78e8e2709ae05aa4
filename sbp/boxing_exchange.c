/* The general boxing step. Each target rank receives every source shard's overlap with its own,
 * from one of that shard's replicas. */
#include "sbp/boxing_plan.h"

#include "runtime/error.h"

#include <stdlib.h>

/* A rank of either placement, and its member in each. */
typedef struct party {
  int rank, source, target;
} party;

static int by_rank(const void *a, const void *b) {
  return ((const party *)a)->rank - ((const party *)b)->rank;
}

static int list_parties(gt_placement from, gt_placement to, party *parties) {
  int listed = 0;
  for (int member = 0; member < from->size; member++)
    parties[listed++] = (party){from->ranks[member], member, -1};
  for (int member = 0; member < to->size; member++)
    parties[listed++] = (party){to->ranks[member], -1, member};
  qsort(parties, (size_t)listed, sizeof *parties, by_rank);
  int count = 0;
  for (int i = 0; i < listed; i++) {
    party *last = count > 0 ? &parties[count - 1] : NULL;
    if (!last || last->rank != parties[i].rank)
      parties[count++] = parties[i];
    else if (parties[i].source >= 0)
      last->source = parties[i].source;
    else
      last->target = parties[i].target;
  }
  return count;
}

/* A receiver that is in the source mesh uses the replicas at its own coordinates, so it keeps what
 * it already has. Other receivers are spread over the replicas. */
static bool serves(const gt_layout *from, const party *sender, const party *receiver) {
  int like = receiver->source >= 0 ? receiver->source : receiver->target % from->placement->size;
  for (int axis = 0; axis < placement_axes(from->placement); axis++)
    if (from->sbp[axis] == GT_B && member_coordinate(from->placement, sender->source, axis) !=
                                       member_coordinate(from->placement, like, axis))
      return false;
  return true;
}

/* Along a P axis of the target, each rank gets its counterpart's part if the source is P too. If
 * not, the first rank gets the value and the rest get zeros. */
static bool takes_part(const gt_layout *from, const gt_layout *to, const party *sender,
                       const party *receiver) {
  for (int axis = 0; axis < placement_axes(to->placement); axis++) {
    int wanted =
        from->sbp[axis] == GT_P ? member_coordinate(from->placement, sender->source, axis) : 0;
    if (to->sbp[axis] == GT_P && member_coordinate(to->placement, receiver->target, axis) != wanted)
      return false;
  }
  return true;
}

static box part_of(const gt_shape *shape, const gt_layout *layout, const box *uneven, int member) {
  return uneven && member >= 0 ? uneven[member] : shard_box(shape, layout, member);
}

static void set_piece(pieces *list, int index, const gt_shape *shape, const gt_layout *from,
                      const gt_layout *to, const box *held, const box *wanted, const party *sender,
                      const party *receiver) {
  if (sender->source < 0 || receiver->target < 0 || !takes_part(from, to, sender, receiver) ||
      !serves(from, sender, receiver))
    return;
  box has = part_of(shape, from, held, sender->source);
  box wants = part_of(shape, to, wanted, receiver->target);
  list->boxes[index] = box_intersect(&has, &wants);
  list->counts[index] = shape_count(&list->boxes[index].shape);
}

void boxing_plan_add_exchange(boxing_plan *plan, const gt_shape *shape, const gt_layout *from,
                              const gt_layout *to, const box *held, const box *wanted, int rank) {
  party *parties =
      checked_calloc((size_t)from->placement->size + (size_t)to->placement->size, sizeof *parties);
  int count = list_parties(from->placement, to->placement, parties);
  const party *me = bsearch(&(party){.rank = rank}, parties, (size_t)count, sizeof *me, by_rank);
  plan->communicates |= count > 1;
  if (me && count > 1) {
    boxing_step *step = &plan->steps[plan->step_count++];
    *step = (boxing_step){.kind = STEP_COLLECTIVE,
                          .collective = GT_EXCHANGE,
                          .axis = -1,
                          .group_size = count,
                          .from = part_of(shape, from, held, me->source),
                          .to = part_of(shape, to, wanted, me->target),
                          .sends = pieces_create(count),
                          .receives = pieces_create(count)};
    plan->ranks = checked_calloc((size_t)count, sizeof *plan->ranks);
    for (int i = 0; i < count; i++) {
      plan->ranks[i] = parties[i].rank;
      set_piece(&step->sends, i, shape, from, to, held, wanted, me, &parties[i]);
      set_piece(&step->receives, i, shape, from, to, held, wanted, &parties[i], me);
    }
  }
  free(parties);
}
