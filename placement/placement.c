#include "placement/placement.h"

#include "comm/world.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/hash.h"

#include <stdlib.h>
#include <string.h>

static placement_info *placements;
static gt_placement all_ranks[GT_CUDA + 1];

static bool has_ranks(gt_placement p, const gt_shape *mesh, const int *ranks) {
  return shape_equal(&p->mesh, mesh) && !memcmp(p->ranks, ranks, (size_t)p->size * sizeof *ranks);
}

gt_placement placement_intern(gt_device device, bool local, const gt_shape *mesh,
                              const int *ranks) {
  for (gt_placement p = placements; p; p = p->next)
    if (p->device == device && p->local == local && has_ranks(p, mesh, ranks))
      return p;
  placement_info *p = checked_calloc(1, sizeof *p);
  *p = (placement_info){.device = device, .local = local, .mesh = *mesh, .next = placements};
  p->size = (int)shape_count(mesh);
  p->ranks = checked_calloc((size_t)p->size, sizeof *ranks);
  memcpy(p->ranks, ranks, (size_t)p->size * sizeof *ranks);
  p->hash = hash_bytes(hash_shape(0, mesh), ranks, (size_t)p->size * sizeof *ranks);
  p->me = placement_member(p, world.rank);
  p->meta = local && ranks[0] < 0;
  placements = p;
  return p;
}

gt_placement placement_meta(void) {
  return placement_intern(GT_CPU, true, &GT_SHAPE(1), &(int){-1});
}

void placements_destroy(void) {
  while (placements) {
    placement_info *p = placements;
    placements = p->next;
    free(p->ranks);
    free(p);
  }
}

void placements_forget_all_ranks(void) {
  memset(all_ranks, 0, sizeof all_ranks);
}

int placement_member(gt_placement placement, int rank) {
  for (int member = 0; member < placement->size; member++)
    if (placement->ranks[member] == rank)
      return member;
  return -1;
}

static int axis_stride(gt_placement placement, int axis) {
  return (int)shape_span(&placement->mesh, axis + 1, placement->mesh.ndim);
}

int member_coordinate(gt_placement placement, int member, int axis) {
  return member / axis_stride(placement, axis) % axis_size(placement, axis);
}

int member_along(gt_placement placement, int member, int axis, int coordinate) {
  int steps = coordinate - member_coordinate(placement, member, axis);
  return member + steps * axis_stride(placement, axis);
}

group *placement_axis_group(gt_placement placement, int axis) {
  placement_info *p = (placement_info *)placement;
  if (!p->axis_groups[axis]) {
    int size = axis_size(p, axis);
    int *ranks = checked_calloc((size_t)size, sizeof *ranks);
    for (int i = 0; i < size; i++)
      ranks[i] = p->ranks[member_along(p, p->me, axis, i)];
    p->axis_groups[axis] = group_of(ranks, size);
    free(ranks);
  }
  return p->axis_groups[axis];
}

bool placements_coincide(gt_placement a, gt_placement b) {
  return a == b || has_ranks(a, &b->mesh, b->ranks);
}

label placement_text(gt_placement placement) {
  enum { MOST_LISTED = 16 };
  if (placement->meta)
    return (label){"meta"};
  label result = {""};
  label_append(&result, "%s ", gt_device_name(placement->device));
  if (placement->local) {
    label_append(&result, "(local)");
  } else if (placement->size > MOST_LISTED) {
    label_append(&result, "ranks %d ... %d as %s", placement->ranks[0],
                 placement->ranks[placement->size - 1], shape_text(&placement->mesh).text);
  } else {
    for (int member = 0; member < placement->size; member++) {
      int opens = 0;
      int closes = 0;
      for (int axis = 0; axis < placement_axes(placement); axis++) {
        int span = axis_stride(placement, axis) * axis_size(placement, axis);
        opens += member % span == 0;
        closes += (member + 1) % span == 0;
      }
      label_append(&result, "%s%.*s%d%.*s", member ? ", " : "", opens, "[[[[",
                   placement->ranks[member], closes, "]]]]");
    }
  }
  return result;
}

static bool device_check(const char *caller, gt_device device, bool needed_here) {
  if (!world_check(caller))
    return false;
  if (device != GT_CPU && device != GT_CUDA)
    return gt_fail("%s: %d is not a device. Use GT_CPU or GT_CUDA", caller, device);
  return !needed_here || device_start(device);
}

gt_placement placement_on_device(gt_placement placement, gt_device device) {
  if (placement->meta)
    return gt_placement_local(device);
  if (!device_check("to_device", device, placement->me >= 0))
    return NULL;
  return placement_intern(device, placement->local, &placement->mesh, placement->ranks);
}

static bool mesh_check(const gt_shape *mesh) {
  if (mesh->ndim < 1 || mesh->ndim > GT_MAX_MESH_AXES)
    return gt_fail("gt_placement_create: a mesh has 1 to %d axes, not %d", GT_MAX_MESH_AXES,
                   (int)mesh->ndim);
  if (!shape_check("gt_placement_create", mesh))
    return false;
  if (shape_count(mesh) < 1 || shape_count(mesh) > world.size)
    return gt_fail("gt_placement_create: a mesh of %s does not fit a job of %d ranks. Launch "
                   "with mpirun -n",
                   shape_text(mesh).text, world.size);
  return true;
}

gt_placement gt_placement_create(gt_device device, gt_shape mesh, const int *ranks) {
  if (!world_check("gt_placement_create") || !mesh_check(&mesh))
    return NULL;
  int size = (int)shape_count(&mesh);
  int *list = checked_calloc((size_t)size, sizeof *list);
  bool *listed = checked_calloc((size_t)world.size, sizeof *listed);
  bool valid = true;
  for (int i = 0; valid && i < size; i++) {
    list[i] = ranks ? ranks[i] : i;
    if (list[i] < 0 || list[i] >= world.size)
      valid = gt_fail("gt_placement_create: there is no rank %d in a job of %d ranks", list[i],
                      world.size);
    else if (listed[list[i]])
      valid = gt_fail("gt_placement_create: rank %d is listed twice", list[i]);
    else
      listed[list[i]] = true;
  }
  gt_placement result = NULL;
  if (valid && device_check("gt_placement_create", device, listed[world.rank]))
    result = placement_intern(device, false, &mesh, list);
  free(listed);
  free(list);
  return result;
}

gt_placement gt_placement_all(gt_device device) {
  if (!device_check("gt_placement_all", device, true))
    return NULL;
  if (!all_ranks[device])
    all_ranks[device] = gt_placement_create(device, GT_SHAPE(world.size), NULL);
  return all_ranks[device];
}

gt_placement gt_placement_local(gt_device device) {
  if (!device_check("gt_placement_local", device, true))
    return NULL;
  return placement_intern(device, true, &GT_SHAPE(1), &world.rank);
}

static bool placement_check(const char *caller, gt_placement placement) {
  return world_check(caller) && (placement || gt_fail("%s: the placement is NULL", caller));
}

gt_device gt_placement_device(gt_placement placement) {
  return placement_check("gt_placement_device", placement) ? placement->device : GT_CPU;
}

gt_shape gt_placement_mesh(gt_placement placement) {
  return placement_check("gt_placement_mesh", placement) ? placement->mesh : GT_SCALAR;
}

const int *gt_placement_ranks(gt_placement placement) {
  return placement_check("gt_placement_ranks", placement) ? placement->ranks : NULL;
}

bool gt_placement_is_local(gt_placement placement) {
  return placement_check("gt_placement_is_local", placement) && placement->local;
}

gt_layout gt_layout_broadcast(gt_placement placement) {
  gt_layout layout = {.placement = placement};
  if (placement_check("gt_layout_broadcast", placement))
    for (int axis = 0; axis < placement_axes(placement); axis++)
      layout.sbp[axis] = GT_B;
  return layout;
}
