/* Boxing plans: one rank's steps from one layout to another, as plain data. Making one needs no
 * communication and no running job. */
#ifndef SBP_BOXING_PLAN_H
#define SBP_BOXING_PLAN_H

#include "sbp/layout.h"

typedef enum step_kind {
  STEP_SLICE, /* B to S: keep a part */
  STEP_PAD,   /* S to P: surround the part with zeros */
  STEP_ZERO,  /* B to P, on all ranks but the first */
  STEP_COLLECTIVE,
} step_kind;

/* What goes to, or comes from, each member of a step's group. */
typedef struct pieces {
  box *boxes;      /* NULL where the collective takes the whole part instead */
  int64_t *counts; /* their elements */
  int64_t total;
  bool in_order; /* one after another, they are exactly the memory of a dense part */
} pieces;

typedef struct boxing_step {
  step_kind kind;
  gt_collective collective;
  int axis; /* of the source mesh; -1 for a collective among the plan's `ranks` */
  int group_size;
  box from, to; /* the parts that this rank holds before and after */
  pieces sends, receives;
} boxing_step;

typedef struct boxing_plan {
  bool communicates; /* on any rank, so all ranks agree on it */
  int step_count;
  boxing_step steps[GT_MAX_MESH_AXES + 1];
  int *ranks; /* for an exchange, those of both placements, in increasing order */
} boxing_plan;

/* `held`, if not NULL, gives each source member's part, in place of the even shards. */
void boxing_plan_make(boxing_plan *plan, const gt_shape *shape, const gt_layout *from,
                      const gt_layout *to, const box *held, int rank);
/* The same, but a gather along several mesh axes, or a scatter, is one step. */
void boxing_plan_make_joined(boxing_plan *plan, const gt_shape *shape, const gt_layout *from,
                             const gt_layout *to, int rank);
/* One exchange, after which each member holds its part of `wanted`. Those may overlap. */
void boxing_plan_make_fetch(boxing_plan *plan, const gt_shape *shape, const gt_layout *layout,
                            const box *wanted, int rank);
/* The same, from the parts `held`, which do not overlap, in place of the shards. */
void boxing_plan_make_move(boxing_plan *plan, const gt_shape *shape, const gt_layout *layout,
                           const box *held, const box *wanted, int rank);
void boxing_plan_destroy(void *plan);

/* The share of a tensor's part that a rank sends to go from one SBP to another along one axis. The
 * part is measured as if that axis did not split it. */
double boxing_share_sent(gt_sbp from, gt_sbp to, int ranks);

/* For boxing_plan.c: the step that is right between any two layouts, where the source is P only
 * along axes where a target of the same mesh shape is. */
void boxing_plan_add_exchange(boxing_plan *plan, const gt_shape *shape, const gt_layout *from,
                              const gt_layout *to, const box *held, const box *wanted, int rank);
pieces pieces_create(int members);

#endif
