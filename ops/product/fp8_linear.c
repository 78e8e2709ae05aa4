/* A linear layer in FP8. With a scale for each tensor, its operands are rounded before they are
 * boxed, so they travel as bytes. With scales by blocks it is an ordinary op on bf16. */
#include "ops/product/fp8_linear.h"

#include "autocast/autocast.h"
#include "engine/autograd/tape.h"
#include "engine/convert.h"
#include "engine/op_plan.h"
#include "engine/origin.h"
#include "engine/parameter/cached_cast.h"
#include "engine/parameter/layouts.h"
#include "engine/parameter/prefetch.h"
#include "engine/quantize.h"
#include "engine/shared_conversion.h"
#include "ops/elementwise/map.h"
#include "ops/product/fp8_products.h"
#include "sbp/overlap.h"

enum { X = FP8_A, WEIGHT = FP8_B, BIAS = FP8_BIAS };
/* A layer with other sizes gains little, and is usually small: a head, a router or an adapter. */
enum { FEATURE_UNIT = 16 };

static gt_tensor handle_for(const global *value, const tensor *like) {
  if (!value->memory)
    return GT_NONE;
  const global shared = global_share(value);
  return handle_create(like ? tensor_create_view(&shared, like) : tensor_create(&shared));
}

/* The work that does not need dy is done while its maxima travel. */
static bool quantize_gradient(op_backward *pass, quantized *dy, gt_tensor *weight) {
  const tensor *given = handle_peek(pass->dout[0]);
  quantizing q;
  if (!given || !quantize_begin(&q, &given->value,
                                (pass->needs[X] ? COPY_PLAIN : 0) |
                                    (pass->needs[WEIGHT] ? COPY_TRANSPOSED : 0)))
    return false;
  tensor *x = pass->needs[WEIGHT] ? handle_peek(pass->in[X]) : NULL;
  const tensor *saved = pass->needs[X] ? handle_peek(*weight) : NULL;
  global transposed = saved ? global_share(&saved->value) : (global){0};
  const bool ready =
      (!x || global_compute(&x->value)) && (!saved || quantized_transpose(&transposed));
  *weight = handle_for(&transposed, saved);
  global_release(&transposed);
  return quantize_finish(&q, FP8_E5M2, dy) && ready;
}

static void fp8_linear_backward(op_backward *pass) {
  const tensor_record *owner = &pass->input[WEIGHT];
  fp8_factor weight = {pass->in[WEIGHT], pass->in[FP8_B_SCALE]};
  fp8_factor rows = {pass->dout[0]};
  fp8_factor columns = rows;
  if (pass->input[FP8_A_SCALE].dtype && (pass->needs[X] || pass->needs[WEIGHT])) {
    quantized dy = {0};
    const bool done = quantize_gradient(pass, &dy, &weight.elements);
    rows = (fp8_factor){handle_for(&dy.plain, NULL), handle_for(&dy.scale, NULL)};
    columns = (fp8_factor){handle_for(&dy.transposed, NULL), rows.scale};
    quantized_release(&dy);
    if (!done)
      return;
  }
  if (pass->needs[X])
    pass->din[X] = fp8_input_gradient(rows, weight);
  if (pass->needs[WEIGHT])
    pass->din[WEIGHT] = fp8_weight_gradient(
        columns, (fp8_factor){pass->in[X], pass->in[FP8_A_SCALE]},
        owner->is_parameter && owner->dtype == GT_F32 ? GT_F32 : GT_BF16, pass->existing[WEIGHT]);
  if (pass->needs[BIAS])
    map_set_gradient(pass, BIAS, gt_cast(pass->dout[0], GT_F32));
}

static const op FP8_LINEAR = {FP8_PRODUCT_OP,
                              .name = "linear",
                              .operands = "x,weight,bias,x's scale,weight's scale",
                              .factors = "...k,nk,n,,->...n",
                              .linear = "02|12",
                              .describe = fp8_product_describe,
                              .backward = fp8_linear_backward,
                              .saves = INPUT(X) | INPUT(WEIGHT) | INPUT(FP8_A_SCALE) |
                                       INPUT(FP8_B_SCALE),
                              .measures_gradient = true,
                              .bilinear = true,
                              .is_costly = true,
                              .by_rows = true};

/* Rounds an operand in the layout that it has, or if that is P in the one that it is wanted in. The
 * layers that share an input share the result. */
static bool quantize_operand(tensor *t, const char *name, gt_layout wanted, bool is_saved,
                             quantized *made) {
  const boxing_cause cause = {FP8_LINEAR.name, name, false};
  global *const parts[] = {&made->plain, &made->transposed, &made->scale};
  wanted = layout_replace(wanted, GT_P, GT_B);
  if (conversion_recall(t, DTYPE_FP8, &wanted, parts, 3))
    return true;
  global value = global_share(&t->value);
  const gt_layout rounded_in = layout_has(&value.layout, GT_P) ? wanted : value.layout;
  const bool stays = layout_equal(&rounded_in, &wanted);
  quantizing q;
  bool done =
      global_convert_lazily(&value, GT_BF16, &rounded_in, &cause) &&
      quantize_begin(&q, &value,
                     COPY_PLAIN | (is_saved && stays ? COPY_TRANSPOSED | COPY_IS_SAVED : 0));
  global_release(&value);
  done = done && quantize_finish(&q, FP8_E4M3, made) &&
         global_rebox_lazily(&made->plain, &wanted, &cause);
  if (done)
    conversion_remember(t, DTYPE_FP8, parts, 3);
  return done;
}

static bool take_cached_weight(tensor *weight, quantized *made) {
  if (tensor_is_gathered_for_use(weight)) {
    if (!gather_parameter(FP8_LINEAR.name, weight, DTYPE_FP8, &made->plain))
      return false;
  } else if (tensor_source(weight, DTYPE_FP8)) {
    made->plain = global_share(&weight->parameter.cast);
  } else {
    return false;
  }
  made->scale = global_share(&weight->parameter.cast_scale);
  made->scale.lineage = weight->value.lineage;
  return true;
}

/* The tape has edges to the layer's own inputs, but saves their bytes. */
static void record(tensor **inputs, const quantized *x, const quantized *weight, tensor *result) {
  global used_weight = weight->plain;
  if (tensor_is_gathered_for_use(inputs[WEIGHT]))
    used_weight.local.dtype = DTYPE_FP8; /* what is saved is the shard */
  global used_bias = inputs[BIAS] ? inputs[BIAS]->value : used_weight;
  used_bias.layout = inputs[BIAS] ? *tensor_layout(inputs[BIAS]) : used_bias.layout;
  const global *used[] = {x->transposed.memory ? &x->transposed : &x->plain, &used_weight,
                          &used_bias, &x->scale, &weight->scale};
  tensor *outputs[MOST_OUTPUTS] = {result};
  tape_record(&FP8_LINEAR, NULL, inputs, used, outputs);
}

/* An operand that ZeRO shards, and that has no cached copy to gather. */
static gt_tensor gathered(gt_tensor operand) {
  const tensor *t = handle_peek(operand);
  return tensor_is_gathered_for_use(t) ? convert_layout(FP8_LINEAR.name, operand, *tensor_layout(t))
                                       : operand;
}

static gt_tensor apply_per_tensor(const op_call *layer, signature layouts) {
  gt_scope scope = gt_scope_begin();
  const bool is_cached = tensor_caches_cast(handle_peek(layer->in[WEIGHT]), DTYPE_FP8);
  tensor *inputs[FP8_INPUTS] = {
      handle_peek(gathered(layer->in[X])),
      handle_peek(is_cached ? layer->in[WEIGHT] : gathered(layer->in[WEIGHT])),
      handle_peek(layer->in[BIAS])};
  quantized x = {0};
  quantized weight = {0};
  gt_tensor result = FAILED;
  if (inputs[X] && inputs[WEIGHT] &&
      (is_cached
           ? take_cached_weight(inputs[WEIGHT], &weight)
           : quantize_operand(inputs[WEIGHT], "weight", layouts.in[WEIGHT], false, &weight)) &&
      quantize_operand(inputs[X], "x", layouts.in[X],
                       tape_recording && tensor_requires_grad(inputs[WEIGHT]), &x)) {
    const op_call call = {.op = &FP8_LINEAR,
                          .in = {handle_for(&x.plain, NULL),
                                 handle_for(&weight.plain, inputs[WEIGHT]), layer->in[BIAS],
                                 handle_for(&x.scale, NULL), handle_for(&weight.scale, NULL)}};
    const bool was_recording = gt_set_grad_enabled(false);
    result = op_apply(&call);
    gt_set_grad_enabled(was_recording);
    inputs[FP8_A_SCALE] = handle_peek(call.in[FP8_A_SCALE]);
    inputs[FP8_B_SCALE] = handle_peek(call.in[FP8_B_SCALE]);
    if (handle_peek(result) && tape_wants(&FP8_LINEAR, inputs))
      record(inputs, &x, &weight, handle_peek(result));
  }
  quantized_release(&x);
  quantized_release(&weight);
  return gt_scope_return(scope, result);
}

static bool suits_fp8(const op_plan *plan) {
  const int64_t *features = plan->in_shape[WEIGHT].dims;
  return !plan->placement->meta && plan->out_dtype[0] == GT_BF16 && features[0] > 0 &&
         features[1] > 0 && features[0] % FEATURE_UNIT == 0 && features[1] % FEATURE_UNIT == 0;
}

gt_tensor linear_apply(const op_call *call) {
  const tensor *weight = handle_peek(call->in[WEIGHT]);
  const fp8_scope *scope =
      weight ? autocast_fp8_for(call->op->name, weight->value.layout.placement->device,
                                weight->version.writes->serial)
             : NULL;
  if (!scope)
    return op_apply(call);
  tensor *inputs[MOST_INPUTS] = {0};
  for (int i = X; i <= BIAS; i++)
    if ((i != BIAS || !handle_is_none(call->in[i])) &&
        !(inputs[i] = handle_use_pending(call->op->name, call->in[i])))
      return FAILED;
  const op_plan *plan = op_plan_for(call, inputs);
  if (!plan)
    return FAILED;
  if (!suits_fp8(plan))
    return op_apply(call);
  origin_forget(plan->placement);
  return scope->by_blocks
             ? op_apply(&(op_call){.op = &FP8_LINEAR,
                                   .in = {call->in[X], call->in[WEIGHT], call->in[BIAS]}})
             : apply_per_tensor(call, plan->layouts);
}
