/* Where a tensor lives, and how it is laid out there. None of these functions communicates. */
#ifndef GESTALT_PLACEMENT_H
#define GESTALT_PLACEMENT_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

/* A device type and a mesh of ranks. Equal placements are the same pointer, which lasts until
 * gt_finalize. */
typedef const struct gt_placement_info *gt_placement;

/* `mesh` has 1 to 4 axes. `ranks` lists its distinct ranks in row-major order, and NULL means 0, 1,
 * 2 and so on. Ranks may be left out.
 * @python gestalt.placement */
gt_placement gt_placement_create(gt_device device, gt_shape mesh, const int *ranks);
/* Every rank, on one axis. */
gt_placement gt_placement_all(gt_device device);
/* The placement of local tensors, which each rank makes and uses without the others. */
gt_placement gt_placement_local(gt_device device);

gt_device gt_placement_device(gt_placement placement);
gt_shape gt_placement_mesh(gt_placement placement);
/* As many as the mesh has elements. */
const int *gt_placement_ranks(gt_placement placement);
bool gt_placement_is_local(gt_placement placement);

/* How a tensor lies along one mesh axis. */
typedef int32_t gt_sbp;
/* Broadcast: every rank has the whole. */
#define GT_B ((gt_sbp)1)
/* Partial sum: the value is the sum of the ranks' parts. */
#define GT_P ((gt_sbp)2)
/* Split along a dimension, which may count from the end. Of n shards of length L, the first
 * L mod n have one element more. Axes that split one dimension nest, the first outermost. */
#define GT_S(dim) ((gt_sbp)(1024 + (dim)))

/* A placement, with an SBP for each of its axes and zeros after those. */
typedef struct gt_layout {
  gt_placement placement;
  gt_sbp sbp[GT_MAX_MESH_AXES];
} gt_layout;

/* GT_ON(mesh, GT_S(0), GT_B) */
#define GT_ON(placement, ...) (GT_PRIVATE_LITERAL(gt_layout){(placement), {__VA_ARGS__}})
#define GT_LOCAL(device) GT_ON(gt_placement_local(device), GT_B)

/* B along every axis. */
gt_layout gt_layout_broadcast(gt_placement placement);

GT_END_DECLS
#endif
