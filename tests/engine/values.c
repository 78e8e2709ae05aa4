/* Making and reading global tensors from the definitions of S, B and P, without the library's
 * geometry or boxing. */
#include "comm/world.h"
#include "comm/world_collectives.h"
#include "engine/handle.h"
#include "kernels/kernels.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "tests/engine/job.h"

#include <math.h>
#include <stdlib.h>

int layout_count(gt_placement placement, int64_t ndim) {
  int count = 1;
  for (int axis = 0; axis < placement->mesh.ndim; axis++)
    count *= (int)ndim + 2;
  return count;
}

gt_layout layout_number(gt_placement placement, int64_t ndim, int number) {
  gt_layout layout = {placement, {0}};
  for (int axis = 0; axis < placement->mesh.ndim; axis++, number /= (int)ndim + 2) {
    int choice = number % ((int)ndim + 2);
    layout.sbp[axis] = choice == 0 ? GT_B : choice == 1 ? GT_P : GT_S(choice - 2);
  }
  return layout;
}

static int64_t coordinate(gt_placement placement, int member, int axis) {
  const gt_shape *mesh = &placement->mesh;
  return member / shape_span(mesh, axis + 1, mesh->ndim) % mesh->dims[axis];
}

gt_shape shard_place(gt_shape shape, gt_layout layout, int member, int64_t *offset) {
  for (int d = 0; d < shape.ndim; d++) {
    offset[d] = 0;
    for (int axis = 0; axis < layout.placement->mesh.ndim; axis++) {
      if (layout.sbp[axis] != GT_S(d))
        continue;
      /* Each shard in turn takes its share of what is left, rounded up. */
      int64_t left = shape.dims[d];
      for (int64_t i = 0; i <= coordinate(layout.placement, member, axis); i++) {
        offset[d] += i > 0 ? shape.dims[d] : 0;
        shape.dims[d] = ceil_div(left, layout.placement->mesh.dims[axis] - i);
        left -= shape.dims[d];
      }
    }
  }
  return shape;
}

int64_t whole_index(gt_shape shape, gt_shape shard, const int64_t *offset, int64_t index) {
  int64_t position = 0;
  for (int64_t d = shape.ndim - 1; d >= 0; index /= shard.dims[d--])
    position += (offset[d] + index % shard.dims[d]) * shape_span(&shape, d + 1, shape.ndim);
  return position;
}

/* Counts the member's position over the axes that have this SBP, and gives how many there are. */
static int64_t position_among(gt_layout layout, int member, gt_sbp sbp, int64_t *position) {
  int64_t count = 1;
  *position = 0;
  for (int axis = 0; axis < layout.placement->mesh.ndim; axis++) {
    if (layout.sbp[axis] != sbp)
      continue;
    *position += count * coordinate(layout.placement, member, axis);
    count *= layout.placement->mesh.dims[axis];
  }
  return count;
}

gt_tensor tensor_of(const double *values, gt_shape shape, gt_dtype dtype, gt_layout layout) {
  global value;
  if (!global_create(&value, &shape, dtype, &layout))
    return FAILED;
  int member = layout.placement->me;
  if (member >= 0) {
    int64_t offset[GT_MAX_DIMS];
    int64_t part = 0;
    int64_t parts = position_among(layout, member, GT_P, &part);
    gt_shape shard = shard_place(shape, layout, member, offset);
    void *elements = checked_calloc((size_t)shape_count(&shard), sizeof(double));
    for (int64_t i = 0; i < shape_count(&shard); i++) {
      int64_t at = whole_index(shape, shard, offset, i);
      int64_t others = parts * (parts - 1) / 2 + (parts - 1) * (at % 2);
      element_store(elements, dtype, i,
                    part > 0 ? (double)(part + at % 2) : values[at] - (double)others);
    }
    device_copy(value.local.data, value.local.device, elements, GT_CPU, array_bytes(&value.local));
    free(elements);
  }
  return handle_create(tensor_create(&value));
}

typedef struct part {
  gt_shape shape;
  double values[MOST_TEST_ELEMENTS];
} part;

static part read_part(const tensor *t) {
  part mine = {t->value.local.shape, {0}};
  global copy = global_share(&t->value);
  double raw[MOST_TEST_ELEMENTS];
  if (CHECK(shape_count(&t->value.shape) <= MOST_TEST_ELEMENTS) && global_make_dense(&copy) &&
      device_copy(raw, GT_CPU, copy.local.data, copy.local.device, array_bytes(&copy.local)))
    for (int64_t i = 0; i < array_count(&copy.local); i++)
      mine.values[i] = element_load(raw, copy.local.dtype, i);
  global_release(&copy);
  return mine;
}

static void add_parts(const global *value, const part *parts, int64_t replica, double *values) {
  gt_placement placement = value->layout.placement;
  memset(values, 0, (size_t)shape_count(&value->shape) * sizeof *values);
  for (int member = 0; member < placement->size; member++) {
    const part *own = &parts[placement->ranks[member]];
    int64_t offset[GT_MAX_DIMS];
    int64_t position = 0;
    gt_shape shard = shard_place(value->shape, value->layout, member, offset);
    position_among(value->layout, member, GT_B, &position);
    if (position == replica && CHECK(shape_equal(&own->shape, &shard)))
      for (int64_t i = 0; i < shape_count(&shard); i++)
        values[whole_index(value->shape, shard, offset, i)] += own->values[i];
  }
}

void whole_value(gt_tensor handle, double *values) {
  const tensor *t = handle_use("a test", handle);
  if (!t) {
    CHECK(t);
    return;
  }
  part mine = read_part(t);
  part *parts = checked_calloc((size_t)world.size, sizeof mine);
  if (t->value.layout.placement->local)
    parts[world.rank] = mine;
  else
    world_all_gather(&mine, parts, sizeof mine);
  CHECK(global_is_held(&t->value) || shape_count(&mine.shape) == 0);
  CHECK(t->value.local.device == t->value.layout.placement->device);
  add_parts(&t->value, parts, 0, values);
  int64_t position = 0;
  for (int64_t i = 1; i < position_among(t->value.layout, 0, GT_B, &position); i++) {
    double replica[MOST_TEST_ELEMENTS];
    add_parts(&t->value, parts, i, replica);
    CHECK(!memcmp(replica, values, (size_t)shape_count(&t->value.shape) * sizeof *values));
  }
  free(parts);
}

bool check_values_at(const char *file, int line, gt_tensor t, const double *expected, int64_t count,
                     double tolerance) {
  const tensor *found = handle_peek(t);
  double values[MOST_TEST_ELEMENTS] = {0};
  if (!check_at(file, line, found && shape_count(&found->value.shape) == count,
                "expected a tensor of %d elements", (int)count))
    return false;
  whole_value(t, values);
  for (int i = 0; i < count; i++)
    if (values[i] != expected[i] && !(fabs(values[i] - expected[i]) <= tolerance))
      return check_at(file, line, false, "element %d is %.17g, not %.17g", i, values[i],
                      expected[i]);
  return true;
}

bool check_same_at(const char *file, int line, gt_tensor a, gt_tensor b, double tolerance) {
  double expected[MOST_TEST_ELEMENTS] = {0};
  gt_shape shape = gt_shape_of(b);
  whole_value(b, expected);
  return check_values_at(file, line, a, expected, shape_count(&shape), tolerance);
}
