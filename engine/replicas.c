#include "engine/replicas.h"

#include "comm/watch/host_data.h"
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "comm/world_collectives.h"
#include "kernels/kernels.h"
#include "runtime/device.h"
#include "runtime/hash.h"

#include <math.h>
#include <stdlib.h>

/* A hash of a dense array, or if it has more than `most` bytes, of that many, spread evenly. */
static uint64_t digest_of(const array *a, size_t most) {
  enum { PIECES = 64 };
  const size_t bytes = array_bytes(a);
  const size_t piece_bytes = most / PIECES;
  if (bytes <= most)
    return hash_bytes(0, a->data, bytes);
  uint64_t digest = 0;
  for (size_t piece = 0; piece < PIECES; piece++)
    digest = hash_bytes(
        digest, (const char *)a->data + (bytes - piece_bytes) / (PIECES - 1) * piece, piece_bytes);
  return digest;
}

/* Hashing a whole batch would cost far more than copying one shard of it. For a GPU, even hashing
 * what is copied would be a large part of a step. */
static uint64_t digest_for(host_data_rule rule, const global *value, const array *whole) {
  if (rule == DATA_SHOULD_MATCH)
    return digest_of(whole, 16 << 10);
  return digest_of(&value->local, value->layout.placement->device == GT_CUDA ? 1 << 20 : SIZE_MAX);
}

void replicas_note_host_data(const global *value, const array *whole, const gt_layout *asked) {
  gt_placement placement = asked->placement;
  if (!watching.calls || placement->size == 1 || placement->me < 0)
    return;
  label what = {""};
  uint64_t digests[2] = {0};
  for (int axis = 0; axis < placement_axes(placement); axis++) {
    const host_data_rule rule = asked->sbp[axis] == GT_B ? DATA_MUST_MATCH : DATA_SHOULD_MATCH;
    if (axis_size(placement, axis) == 1 || !host_data_is_wanted(rule))
      continue;
    if (!*what.text)
      label_append(&what, "%s %s %s", shape_text(&value->shape).text, gt_dtype_name(whole->dtype),
                   layout_text(asked).text);
    if (!digests[rule])
      digests[rule] = digest_for(rule, value, whole);
    host_data_note(placement_axis_group(placement, axis), &what, digests[rule], rule);
  }
}

/* A gradient's dot products with fixed normal vectors, and its squared norm. Two gradients'
 * products differ by about the norm of their difference, so these few numbers stand in for sending
 * it. */
enum { PROJECTIONS = 3 };
typedef struct sketch {
  double products[PROJECTIONS], squared_norm;
} sketch;

static void sum_into(const array *sums, int index, reduce_function function, const array *terms) {
  gt_shape one = terms->shape;
  for (int d = 0; d < one.ndim; d++)
    one.dims[d] = 1;
  const array out = array_dense((double *)sums->data + index, GT_F64, sums->device, &one);
  kernel_reduce(sums->device, &(reduce_args){.function = function, .out = &out, .in = terms});
}

static bool make_sketch(const array *part, sketch *made) {
  const uint64_t errors = error_count();
  const gt_dtype wide = dtype_compute(part->dtype);
  global terms = {0};
  global sums = {0};
  if (array_count(part) > 0 && global_allocate(&terms, &part->shape, wide, part->device) &&
      global_allocate(&sums, &GT_SHAPE(PROJECTIONS + 1), GT_F64, part->device)) {
    for (int i = 0; i < PROJECTIONS; i++) {
      kernel_random(part->device, &(random_args){.out = &terms.local,
                                                 .distribution = RANDOM_NORMAL,
                                                 .key = {.draw = (uint64_t)i},
                                                 .position = {.whole = part->shape}});
      kernel_map(part->device, &(map_args){.function = MAP_MUL,
                                           .compute = wide,
                                           .out = &terms.local,
                                           .in = {{.array = &terms.local}, {.array = part}}});
      sum_into(&sums.local, i, REDUCE_SUM, &terms.local);
    }
    sum_into(&sums.local, PROJECTIONS, REDUCE_SUM_SQUARES, part);
    device_copy(made, GT_CPU, sums.local.data, part->device, sizeof *made);
  }
  global_release(&terms);
  global_release(&sums);
  return error_count() == errors;
}

/* Half of the dtype's digits. On a GPU each rank times its own choice of algorithms, which may work
 * in 16 bits whatever the gradient's dtype. */
static double tolerance_for(const array *part) {
  const double own = exp2(-dtype_traits_of(part->dtype)->digits / 2.0);
  return part->device == GT_CUDA ? fmax(own, 1.0 / 32) : own;
}

/* Gradients that have both overflowed are alike: a loss scaler will skip that step. */
static bool sketches_agree(const sketch *a, const sketch *b, double tolerance) {
  if (!isfinite(a->squared_norm) || !isfinite(b->squared_norm))
    return !isfinite(a->squared_norm) && !isfinite(b->squared_norm);
  const double allowed = tolerance * sqrt(fmax(a->squared_norm, b->squared_norm));
  for (int i = 0; i < PROJECTIONS; i++)
    if (fabs(a->products[i] - b->products[i]) > allowed)
      return false;
  return true;
}

static int first_copy(const gt_layout *layout, int member) {
  for (int axis = 0; axis < placement_axes(layout->placement); axis++)
    if (layout->sbp[axis] == GT_B)
      member = member_along(layout->placement, member, axis, 0);
  return member;
}

static bool refuse_gradient(const global *gradient, int first, int second) {
  gt_placement placement = gradient->layout.placement;
  return (placement->size == world.size ? gt_fail : fail_alone)(
      "gt_to_local: ranks %d and %d have different gradients for their copies of %s, so the copies "
      "would drift apart. To add the gradients up, give gt_to_local_with a gradient_layout of GT_P",
      placement->ranks[first], placement->ranks[second], global_text(gradient).text);
}

bool replicas_check_gradient(global *gradient) {
  const gt_layout *layout = &gradient->layout;
  gt_placement placement = layout->placement;
  sketch mine = {0};
  if (!watching.calls || settings.capturing || placement->me < 0 || !layout_has(layout, GT_B))
    return true;
  if (!global_compute(gradient) || !make_sketch(&gradient->local, &mine))
    return false;
  sketch *all = checked_calloc((size_t)placement->size, sizeof mine);
  label call = {""};
  label_append(&call, "the gradient of gt_to_local of %s", global_text(gradient).text);
  group_all_gather(group_of(placement->ranks, placement->size), call.text, &mine, all, sizeof mine);
  int odd = 0;
  while (odd < placement->size &&
         sketches_agree(&all[first_copy(layout, odd)], &all[odd], tolerance_for(&gradient->local)))
    odd++;
  free(all);
  return odd == placement->size || refuse_gradient(gradient, first_copy(layout, odd), odd);
}
