/* Naming collectives, and counting them and their bytes. */
#include "comm/collective.h"
#include "comm/group.h"
#include "comm/world.h"

collective_tally collectives_so_far;
static collective_tally at_reset;

enum { ROUTE_OTHERS = MOST_ROUTES - 1 };

static struct {
  gt_shape mesh;
  int axis;
} routes[MOST_ROUTES];

const char *collective_name(gt_collective kind) {
  static const char *const NAMES[] = {"all-reduce", "reduce-scatter", "all-gather", "all-to-all",
                                      "exchange"};
  return NAMES[kind];
}

int64_t collective_bytes(const collective *c) {
  int64_t elements = c->kind == GT_ALL_REDUCE || c->kind == GT_ALL_GATHER ? c->count : 0;
  if (c->kind != GT_ALL_REDUCE && c->kind != GT_ALL_GATHER)
    for (int member = 0; member < c->members->size; member++)
      if (c->kind == GT_REDUCE_SCATTER || member != c->members->me)
        elements += c->send_counts[member];
  return (elements - c->padding) * (int64_t)gt_dtype_size(c->dtype);
}

lane collective_lane(const collective *c) {
  return c->in_background && world.has_background ? BACKGROUND : FOREGROUND;
}

int route_along(const gt_shape *mesh, int axis) {
  for (int route = ROUTE_NO_AXIS + 1; route < ROUTE_OTHERS; route++) {
    if (routes[route].mesh.ndim == 0) {
      routes[route].mesh = *mesh;
      routes[route].axis = axis;
    }
    if (routes[route].axis == axis && shape_equal(&routes[route].mesh, mesh))
      return route;
  }
  return ROUTE_OTHERS;
}

label route_text(int route) {
  label result = {""};
  if (route == ROUTE_NO_AXIS)
    label_append(&result, "across axes or placements");
  else if (route == ROUTE_OTHERS)
    label_append(&result, "axes of other meshes");
  else
    label_append(&result, "axis %d of mesh %s", routes[route].axis,
                 shape_text(&routes[route].mesh).text);
  return result;
}

void collectives_tally(const collective *list, int count) {
  for (int i = 0; i < count; i++) {
    if (list[i].is_counted_apart)
      continue;
    collectives_so_far.counts[list[i].route][list[i].kind]++;
    collectives_so_far.bytes[list[i].route][list[i].kind] += collective_bytes(&list[i]);
  }
}

void collective_tally_add(collective_tally *to, const collective_tally *from, int times) {
  for (int route = 0; route < MOST_ROUTES; route++) {
    for (int k = 0; k < COLLECTIVE_KINDS; k++) {
      to->counts[route][k] += times * from->counts[route][k];
      to->bytes[route][k] += times * from->bytes[route][k];
    }
  }
}

static int64_t growth(int64_t now[][COLLECTIVE_KINDS], int64_t before[][COLLECTIVE_KINDS],
                      gt_collective kind) {
  int64_t total = 0;
  for (int route = 0; route < MOST_ROUTES; route++)
    for (int k = 0; k < COLLECTIVE_KINDS; k++)
      if (kind == k || kind == GT_ANY_COLLECTIVE)
        total += now[route][k] - before[route][k];
  return total;
}

int64_t gt_collective_count(gt_collective kind) {
  return growth(collectives_so_far.counts, at_reset.counts, kind);
}

int64_t gt_collective_bytes(gt_collective kind) {
  return growth(collectives_so_far.bytes, at_reset.bytes, kind);
}

void gt_collective_reset(void) {
  at_reset = collectives_so_far;
}
