/* Meshes of ranks. A "member" is a position in the mesh, in row-major order. */
#ifndef PLACEMENT_PLACEMENT_H
#define PLACEMENT_PLACEMENT_H

#include "comm/collective.h"
#include "gestalt/placement.h"
#include "runtime/shape.h"

typedef struct gt_placement_info {
  gt_device device;
  bool local;
  bool meta; /* it is local, and no rank is in it: see engine/meta/record.h */
  gt_shape mesh;
  int size;
  int *ranks;
  uint64_t hash; /* of the mesh and its ranks */
  int me;        /* this rank's member, or -1 */
  group *axis_groups[GT_MAX_MESH_AXES];
  struct gt_placement_info *next;
} placement_info;

/* The one placement with these contents. It checks nothing, so plans can be made for any job. */
gt_placement placement_intern(gt_device device, bool local, const gt_shape *mesh, const int *ranks);
/* The same ranks on another device type, which is checked. */
gt_placement placement_on_device(gt_placement placement, gt_device device);
gt_placement placement_meta(void);
void placements_destroy(void);
/* For when the job's size has changed. */
void placements_forget_all_ranks(void);

/* Whether its tensors may be inputs of one op with meta tensors. */
static inline bool placement_joins_meta(gt_placement placement) {
  return placement->local && placement->device == GT_CPU;
}

/* -1 for a rank outside the placement. */
int placement_member(gt_placement placement, int rank);

static inline int placement_axes(gt_placement placement) {
  return (int)placement->mesh.ndim;
}

static inline int axis_size(gt_placement placement, int axis) {
  return (int)placement->mesh.dims[axis];
}

int member_coordinate(gt_placement placement, int member, int axis);
/* The member that differs from this one only in having `coordinate` along `axis`. */
int member_along(gt_placement placement, int member, int axis, int coordinate);

/* The ranks that differ from this one only along `axis`. */
group *placement_axis_group(gt_placement placement, int axis);

/* Whether two placements have the same mesh of the same ranks, on whatever devices. */
bool placements_coincide(gt_placement a, gt_placement b);

/* "cuda [[0, 1], [2, 3]]" */
label placement_text(gt_placement placement);

#endif
