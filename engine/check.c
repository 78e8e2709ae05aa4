#include "engine/check.h"

#include "comm/world_collectives.h"
#include "kernels/kernels.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/hash.h"

#include <math.h>
#include <stdlib.h>

enum { HAS_NAN = 1, HAS_PLUS_INFINITY = 2, HAS_MINUS_INFINITY = 4 };

/* The elements in row-major order, for the caller to free. */
static void *dense_on_host(const array *a) {
  array dense = array_dense(checked_calloc(array_bytes(a), 1), a->dtype, GT_CPU, &a->shape);
  if (array_count(a) == 0)
    return dense.data;
  array source = *a;
  void *staged = NULL;
  if (a->device != GT_CPU) {
    int64_t span = 1;
    for (int d = 0; d < a->shape.ndim; d++)
      span += (a->shape.dims[d] - 1) * a->stride[d];
    size_t bytes = (size_t)span * gt_dtype_size(a->dtype);
    source.data = staged = checked_calloc(bytes, 1);
    source.device = GT_CPU;
    device_copy(staged, GT_CPU, a->data, a->device, bytes);
  }
  array_copy(&dense, &source);
  free(staged);
  return dense.data;
}

static uint64_t digest_of(const array *a) {
  void *data = dense_on_host(a);
  const uint64_t digest = hash_bytes(0, data, array_bytes(a));
  free(data);
  return digest;
}

static void compare_along(gt_placement placement, int axis, const char *what, uint64_t digest) {
  const int size = axis_size(placement, axis);
  uint64_t *all = checked_calloc((size_t)size, sizeof digest);
  group_all_gather(placement_axis_group(placement, axis), what, &digest, all, sizeof digest);
  for (int other = 1; other < size; other++)
    if (all[other] != all[0])
      fatal("ranks %d and %d hold different values in %s. Give a broadcast tensor the same data on "
            "every rank",
            placement->ranks[member_along(placement, placement->me, axis, 0)],
            placement->ranks[member_along(placement, placement->me, axis, other)], what);
  free(all);
}

void check_copies(const char *caller, const char *operand, const global *value) {
  gt_placement placement = value->layout.placement;
  if (settings.capturing || !global_is_held(value) || !layout_has(&value->layout, GT_B))
    return;
  uint64_t digest = digest_of(&value->local);
  label what = {""};
  label_append(&what, "%s: %.*s %s", caller, (int)strcspn(operand, ","), operand,
               global_text(value).text);
  for (int axis = 0; axis < placement_axes(placement); axis++)
    if (value->layout.sbp[axis] == GT_B && axis_size(placement, axis) > 1)
      compare_along(placement, axis, what.text, digest);
}

static unsigned oddities_of(const array *a) {
  if (!a || !dtype_is_float(a->dtype))
    return 0;
  void *data = dense_on_host(a);
  unsigned found = 0;
  for (int64_t i = 0, count = array_count(a); i < count; i++) {
    double value = element_load(data, a->dtype, i);
    if (isnan(value))
      found |= HAS_NAN;
    else if (isinf(value))
      found |= value > 0 ? HAS_PLUS_INFINITY : HAS_MINUS_INFINITY;
  }
  free(data);
  return found;
}

static bool check_output(const op_run *run, tensor *const *inputs, const tensor *output,
                         unsigned made) {
  bool constant = run->op->has_infinite_constant && run->op->has_infinite_constant(run);
  unsigned given = constant ? HAS_PLUS_INFINITY : 0;
  /* An op with no inputs was asked for its infinity, and the extreme of an empty shard is one. */
  bool expected = run->op->inputs == 0;
  for (int i = 0; i < run->op->inputs; i++) {
    if (!inputs[i])
      continue;
    /* An overflow in autocast's conversion counts as the op's own. */
    const array *before_cast = &inputs[i]->value.local;
    given |= oddities_of(before_cast->dtype != run->in[i]->dtype ? before_cast : run->in[i]);
    expected |= array_count(run->in[i]) == 0;
  }
  if (!(made & HAS_NAN) && (given || expected))
    return true;
  return fail_alone("%s: GESTALT_CHECK=finite found %s in its result, %s. %s", run->op->name,
                    made & HAS_NAN ? "a NaN" : "an infinity", global_text(&output->value).text,
                    given & HAS_NAN ? "An input already held a NaN"
                    : given         ? "An input held an infinity"
                                    : "Its inputs were finite");
}

bool check_finite(const op_run *run, tensor *const *inputs, tensor *const *outputs) {
  for (int o = 0; !settings.capturing && o < MOST_OUTPUTS; o++) {
    unsigned made = outputs[o] ? oddities_of(&outputs[o]->value.local) : 0;
    /* Later outputs are statistics, such as the log-sum-exp of a query that sees no key. */
    if (o > 0)
      made &= ~(unsigned)HAS_MINUS_INFINITY;
    if (made && !check_output(run, inputs, outputs[o], made))
      return false;
  }
  return true;
}
