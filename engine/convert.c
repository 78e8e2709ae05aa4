/* The engine's own ops on global tensors: changes of dtype, layout and device. */
#include "engine/convert.h"

#include "engine/autograd/region.h"
#include "engine/autograd/tape.h"
#include "engine/graph/step_log.h"
#include "engine/meta/record.h"
#include "engine/origin.h"
#include "engine/parameter/cached_cast.h"
#include "gestalt/creation.h"
#include "gestalt/elementwise.h"
#include "runtime/error.h"
#include "sbp/boxing.h"

/* The engine gives a gradient its dtype, layout and placement where it arrives. */
static void pass_gradient_on(op_backward *pass) {
  pass->din[0] = pass->dout[0];
}

#define CONVERSION(op_name, rule, passes)                                                          \
  {                                                                                                \
    .name = (op_name), .inputs = 1, .rule_text = (rule), .backward = pass_gradient_on,             \
    .narrow_gradient = true, .passes_gradient = (passes)                                           \
  }

static const op CAST =
    CONVERSION("cast", "keeps splits; passes P only when it widens a float", false);
static const op TO_GLOBAL = CONVERSION("to_global", "gives the layout asked for", true);
static const op TO_DEVICE = CONVERSION("to_device", "keeps the layout", false);

static gt_tensor convert(const op *definition, tensor *source, gt_dtype dtype,
                         const gt_layout *layout, const boxing_cause *cause) {
  const bool leaves_meta = global_is_meta(&source->value) && !layout->placement->meta;
  global value;
  if (!(layout->placement->meta ? meta_record_cast(&value, source, dtype)
                                : meta_values_of(&source->value, &value)))
    return FAILED;
  if ((layout->placement->device != value.local.device && !step_allows(definition->name)) ||
      !region_convert(source, &value, dtype, layout, cause)) {
    global_release(&value);
    return FAILED;
  }
  tensor *result = tensor_create_independent(&value);
  if (result)
    result->parameter.is_parameter = source->parameter.is_parameter;
  return tape_record_unary(leaves_meta ? &FROM_META : definition, NULL, source, result);
}

gt_tensor gt_cast(gt_tensor x, gt_dtype dtype) {
  tensor *source = handle_use_pending("cast", x);
  if (!source || (!gt_dtype_size(dtype) && !gt_fail("cast: %d is not a dtype", dtype)))
    return FAILED;
  gt_layout layout = *tensor_layout(source);
  if (!dtype_keeps_sums(source->value.local.dtype, dtype))
    layout = layout_replace(layout, GT_P, GT_B);
  const gt_dtype given = source->value.local.dtype;
  gt_tensor result = convert(&CAST, source, dtype, &layout, &(boxing_cause){"cast", "x", false});
  if (dtype == given || dtype == dtype_compute(given))
    origin_pass_on(handle_peek(result), source, -1, 0, tape_recording);
  return result;
}

gt_tensor convert_dtype(const char *caller, gt_tensor t, gt_dtype dtype) {
  tensor *source = handle_use_pending(caller, t);
  if (source && global_is_meta(&source->value))
    return gt_cast(t, dtype);
  const global *cast = source ? tensor_source(source, dtype) : NULL;
  if (!cast || cast == &source->value)
    return cast ? gt_cast(t, dtype) : FAILED;
  global value = global_share(cast);
  if (global_rebox(&value, tensor_layout(source), &(boxing_cause){caller, "input", false}))
    return tape_record_unary(&CAST, NULL, source, tensor_create_view(&value, source));
  global_release(&value);
  return FAILED;
}

static gt_tensor to_global(gt_tensor t, gt_layout layout, bool local_is_whole) {
  tensor *source = handle_use_pending("to_global", t);
  if (!source)
    return FAILED;
  if (layout.placement && layout.placement->local) {
    gt_fail("to_global: the placement is local. Use gt_to_local or gt_to_device");
    return FAILED;
  }
  if (source->value.layout.placement->local)
    return convert_from_local(source, &layout, local_is_whole);
  gt_dtype dtype = source->value.local.dtype;
  if (!layout_check("to_global", &layout, source->value.shape.ndim, dtype))
    return FAILED;
  return convert(&TO_GLOBAL, source, dtype, &layout, &(boxing_cause){"to_global", "t", true});
}

gt_tensor gt_to_global(gt_tensor t, gt_layout layout) {
  return to_global(t, layout, false);
}

gt_tensor gt_distribute(gt_tensor t, gt_layout layout) {
  return to_global(t, layout, true);
}

static void box_gradient(op_backward *pass) {
  pass->din[0] = gt_to_global(pass->dout[0], *(const gt_layout *)pass->attributes);
}

static const op BOX_GRADIENT = {.name = "box_gradient",
                                .inputs = 1,
                                .attribute_bytes = sizeof(gt_layout),
                                .rule_text = "keeps the layout",
                                .backward = box_gradient,
                                .narrow_gradient = true,
                                .passes_gradient = true};

gt_tensor gt_box_gradient(gt_tensor t, gt_layout layout) {
  tensor *source = handle_use_pending("box_gradient", t);
  if (!source ||
      !layout_check("box_gradient", &layout, source->value.shape.ndim, source->value.local.dtype))
    return FAILED;
  if (layout.placement->local || layout.placement != source->value.layout.placement) {
    gt_fail("box_gradient: %s must be global, and on the layout's placement",
            global_text(&source->value).text);
    return FAILED;
  }
  global value = global_share(&source->value);
  return tape_record_unary(&BOX_GRADIENT, &layout, source, tensor_create_independent(&value));
}

gt_tensor gt_to_device(gt_tensor t, gt_device device) {
  tensor *source = handle_use_pending("to_device", t);
  if (!source)
    return FAILED;
  gt_layout layout = source->value.layout;
  layout.placement = placement_on_device(layout.placement, device);
  if (!layout.placement)
    return FAILED;
  return convert(&TO_DEVICE, source, source->value.local.dtype, &layout,
                 &(boxing_cause){"to_device", "t", true});
}

gt_tensor convert_layout(const char *caller, gt_tensor t, gt_layout layout) {
  tensor *source = handle_use_pending(caller, t);
  if (!source)
    return FAILED;
  if (layout_equal(&source->value.layout, &layout))
    return t;
  return convert(&TO_GLOBAL, source, source->value.local.dtype, &layout,
                 &(boxing_cause){caller, "input", false});
}

gt_tensor convert_replicas(gt_tensor local, gt_placement placement) {
  const tensor *source = handle_use_pending("to_global", local);
  global value;
  if (!source || !meta_values_of(&source->value, &value))
    return FAILED;
  value.layout = gt_layout_broadcast(placement);
  box held = global_box(&value);
  if (placement->me < 0)
    value.local = array_dense(NULL, value.local.dtype, placement->device, &held.shape);
  return handle_create(tensor_create_view(&value, source));
}
