/* Tensors made from nothing, and from host memory. */
#include "engine/graph/step_log.h"
#include "engine/lineage.h"
#include "engine/random.h"
#include "engine/replicas.h"
#include "ops/common.h"

#include <inttypes.h>
#include <math.h>

typedef struct creation {
  gt_shape shape; /* its unused dimensions are 0, so that it can count in the lineage */
  int64_t dtype;
  double value, step; /* the plan does not depend on these or the rest */
  int64_t low, high;
  random_key key;
} creation;

static bool creation_infer(const op_call *call, layout_rule *rule) {
  const creation *what = call->attributes;
  rule->out[0].shape = what->shape;
  rule->out[0].dtype = (gt_dtype)what->dtype;
  operand_number_factors(&rule->out[0]);
  return true;
}

static void full_run(const op_run *run) {
  array_fill(run->out[0], ((const creation *)run->attributes)->value);
}

static void arange_run(const op_run *run) {
  const creation *what = run->attributes;
  kernel_arange(run->device,
                &(arange_args){run->out[0], what->value, what->step, run->out_box[0].offset[0]});
}

static void random_run(const op_run *run) {
  const creation *what = run->attributes;
  kernel_random(run->device,
                &(random_args){run->out[0], (random_distribution)run->op->variant, what->low,
                               what->high, what->key, output_position(run)});
}

#define CREATION(op_name, kernel, distribution)                                                    \
  {                                                                                                \
    .name = (op_name), .variant = (distribution), .attribute_bytes = sizeof(creation),             \
    .planned_bytes = offsetof(creation, value), .compared_bytes = offsetof(creation, key.replay),  \
    .rule_text = "each rank makes its own shard", .infer = creation_infer, .run = (kernel)         \
  }

static const op FULL = CREATION("full", full_run, 0);
static const op ARANGE = CREATION("arange", arange_run, 0);
static const op RAND = CREATION("rand", random_run, RANDOM_UNIFORM);
static const op RANDN = CREATION("randn", random_run, RANDOM_NORMAL);
static const op RANDINT = CREATION("randint", random_run, RANDOM_INTEGER);

static bool check_request(const char *caller, const gt_shape *shape, gt_dtype dtype,
                          gt_layout *layout) {
  if (!gt_dtype_size(dtype))
    return gt_fail("%s: %d is not a dtype", caller, dtype);
  return shape_check(caller, shape) && layout_check(caller, layout, shape->ndim, dtype);
}

/* A P tensor is made as B, and then zeroed on all ranks but the first. */
static gt_tensor finish_layout(const char *caller, gt_tensor made, const gt_layout *layout) {
  gt_tensor result = gt_is_null(made) ? made : convert_layout(caller, made, *layout);
  if (result.id != made.id)
    gt_release(made);
  return result;
}

static gt_tensor create(const op *definition, creation what, gt_shape shape, gt_dtype dtype,
                        gt_layout layout) {
  dtype = dtype ? dtype : GT_F32;
  if (!check_request(definition->name, &shape, dtype, &layout))
    return FAILED;
  if ((definition == &RAND || definition == &RANDN) && !dtype_is_float(dtype)) {
    gt_fail("%s: it makes floats, not %s. Use gt_randint", definition->name, gt_dtype_name(dtype));
    return FAILED;
  }
  what.shape.ndim = shape.ndim;
  memcpy(what.shape.dims, shape.dims, (size_t)shape.ndim * sizeof *shape.dims);
  what.dtype = dtype;
  if (definition->run == random_run)
    what.key = random_next_key(layout.placement);
  gt_tensor made = op_apply(&(op_call){.op = definition, .attributes = &what, .preferred = layout});
  return finish_layout(definition->name, made, &layout);
}

gt_tensor gt_full(gt_shape shape, double value, gt_dtype dtype, gt_layout layout) {
  return create(&FULL, (creation){.value = value}, shape, dtype, layout);
}

gt_tensor gt_zeros(gt_shape shape, gt_dtype dtype, gt_layout layout) {
  return gt_full(shape, 0, dtype, layout);
}

gt_tensor gt_ones(gt_shape shape, gt_dtype dtype, gt_layout layout) {
  return gt_full(shape, 1, dtype, layout);
}

gt_tensor gt_arange(double start, double end, double step, gt_dtype dtype, gt_layout layout) {
  double count = ceil((end - start) / step);
  if (!isfinite(step) || step == 0 || !(count >= 0)) {
    gt_fail("arange: steps of %g do not lead from %g to %g", step, start, end);
    return FAILED;
  }
  if (count >= 0x1p63) {
    gt_fail("arange: the number of steps of %g from %g to %g overflows", step, start, end);
    return FAILED;
  }
  if (dtype && !dtype_is_float(dtype) && (start != trunc(start) || step != trunc(step))) {
    gt_fail("arange: %s needs a whole start and step, not %g and %g", gt_dtype_name(dtype), start,
            step);
    return FAILED;
  }
  return create(&ARANGE, (creation){.value = start, .step = step}, GT_SHAPE((int64_t)count), dtype,
                layout);
}

gt_tensor gt_rand(gt_shape shape, gt_dtype dtype, gt_layout layout) {
  return create(&RAND, (creation){0}, shape, dtype, layout);
}

gt_tensor gt_randn(gt_shape shape, gt_dtype dtype, gt_layout layout) {
  return create(&RANDN, (creation){0}, shape, dtype, layout);
}

/* Whether the dtype holds every whole number from `first` to `last`. */
static bool holds_range(gt_dtype dtype, int64_t first, int64_t last) {
  if (dtype == GT_I64 || !gt_dtype_size(dtype))
    return true;
  int64_t reach = (int64_t)1 << dtype_traits_of(dtype)->digits;
  return first >= (dtype_traits_of(dtype)->is_signed ? -reach : 0) &&
         last < reach + dtype_is_float(dtype);
}

gt_tensor gt_randint(int64_t low, int64_t high, gt_shape shape, gt_dtype dtype, gt_layout layout) {
  dtype = dtype ? dtype : GT_I64;
  if (low >= high || !holds_range(dtype, low, high - 1)) {
    gt_fail("randint: [%" PRId64 ", %" PRId64 ") %s%s", low, high,
            low >= high ? "is empty" : "does not fit in ", low >= high ? "" : gt_dtype_name(dtype));
    return FAILED;
  }
  return create(&RANDINT, (creation){.low = low, .high = high}, shape, dtype, layout);
}

gt_tensor gt_from_host(const void *data, gt_shape shape, gt_dtype dtype, gt_layout layout) {
  dtype = dtype ? dtype : GT_F32;
  if (!check_request("from_host", &shape, dtype, &layout) || !step_allows("gt_from_host"))
    return FAILED;
  if (!data && shape_count(&shape) > 0) {
    gt_fail("from_host: the data of a %s tensor is NULL", shape_text(&shape).text);
    return FAILED;
  }
  if (layout.placement->meta)
    return finish_layout("from_host", gt_from_host(data, shape, dtype, GT_LOCAL(GT_CPU)), &layout);
  global value = {.shape = shape, .layout = layout_replace(layout, GT_P, GT_B)};
  array whole = array_dense((void *)data, dtype, GT_CPU, &shape);
  box mine = global_box(&value);
  value.local = global_is_held(&value) ? array_part(&whole, &(box){.shape = shape}, &mine)
                                       : array_dense(NULL, dtype, GT_CPU, &mine.shape);
  const bool is_dense =
      layout.placement->device == GT_CPU ? global_copy(&value, dtype) : global_make_dense(&value);
  if (is_dense)
    replicas_note_host_data(&value, &whole, &layout);
  lineage_restart(&value, hash_shape(dtype, &shape));
  if (is_dense && global_move(&value, layout.placement))
    return finish_layout("from_host", handle_create(tensor_create(&value)), &layout);
  global_release(&value);
  return FAILED;
}
