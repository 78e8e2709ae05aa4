/* Batch norm's kernels as ops, and its gradient. */
#include "ops/layer/batch_norm.h"
#include "runtime/order.h"

enum { NORMED, STATISTICS, MASK }; /* BATCH_NORM's outputs */

static void label_images(rule_operand *operand) {
  operand->factors[0] = 'n';
  operand->factors[1] = 'c';
}

/* Inputs keep their layouts, since they agree with that of x. */
static void label_vector(rule_operand *operand, gt_dtype dtype) {
  if (!operand->dtype)
    return;
  operand->dtype = dtype;
  operand->factors[operand->shape.ndim - 1] = 'c';
}

/* [shards of the batch, rows, C] */
static rule_operand for_each_shard(const rule_operand *x, int64_t rows) {
  return (rule_operand){.dtype = dtype_compute(x->dtype),
                        .shape = GT_SHAPE(layout_shards(&x->layout, 0), rows, x->shape.dims[1]),
                        .factors = {'n', 0, 'c'},
                        .per_shard = 1};
}

static const array *pixels(const array *a, array *view) {
  if (a)
    *view = array_pixels(a);
  return a ? view : NULL;
}

static int64_t count_for_each_channel(const gt_shape *shape) {
  return shape->dims[0] * shape_span(shape, 2, shape->ndim);
}

static bool moments_infer(const op_call *call, layout_rule *rule) {
  (void)call;
  label_images(&rule->in[X]);
  rule->out[0] = for_each_shard(&rule->in[X], MOMENTS);
  return true;
}

static void moments_run(const op_run *run) {
  array x = array_pixels(run->in[X]);
  kernel_batch_moments(run->device, &(batch_moments_args){run->out[0], &x});
}

const op BATCH_MOMENTS = {.name = "batch_moments",
                          .operands = "x",
                          .inputs = 1,
                          .internal = true,
                          .infer = moments_infer,
                          .run = moments_run,
                          .channels_last = INPUT(X)};

static bool norm_infer(const op_call *call, layout_rule *rule) {
  rule_operand *x = &rule->in[X];
  label_images(x);
  label_images(&rule->in[RESIDUAL]);
  if (rule->in[RESIDUAL].dtype)
    rule->in[RESIDUAL].dtype = x->dtype;
  for (int i = WEIGHT; i < BATCH_NORM_INPUTS; i++)
    label_vector(&rule->in[i], dtype_compute(x->dtype));
  operand_follow(&rule->out[NORMED], x);
  rule->out[STATISTICS] = for_each_shard(x, 2);
  rule->output_count = 2;
  if (!((const batch_normalization *)call->attributes)->keeps_mask)
    return true;
  int64_t channels = x->shape.dims[1];
  int64_t shards = layout_shards(&x->layout, 1);
  operand_follow(&rule->out[MASK], x);
  rule->out[MASK].dtype = GT_U8;
  rule->out[MASK].shape.dims[1] /= channels % shards ? 1 : mask_bits(x->dtype, channels / shards);
  rule->output_count = 3;
  return true;
}

static void norm_run(const op_run *run) {
  const batch_normalization *n = run->attributes;
  running_update running = {n->running_mean, n->running_variance, 1 - n->momentum, n->momentum};
  if (running.mean && n->source == FROM_SHARD)
    running.take *= (double)run->in[X]->shape.dims[0] / (double)run->in_shape[X].dims[0];
  array views[4];
  kernel_batch_norm(run->device,
                    &(batch_norm_args){.out = pixels(run->out[NORMED], &views[0]),
                                       .x = pixels(run->in[X], &views[1]),
                                       .residual = pixels(run->in[RESIDUAL], &views[2]),
                                       .mask = pixels(run->out[MASK], &views[3]),
                                       .weight = run->in[WEIGHT],
                                       .bias = run->in[BIAS],
                                       .mean = run->in[MEAN],
                                       .variance = run->in[VARIANCE],
                                       .moments = run->in[GATHERED_MOMENTS],
                                       .statistics = run->out[STATISTICS],
                                       .running = running,
                                       .epsilon = n->epsilon,
                                       .relu = n->relu});
}

/* The gradient's inputs. Its outputs go by X to BIAS, with the masked gradient for the residual. */
enum { SAVED_X, DY, ADDEND, SAVED_MASK, SAVED_STATISTICS, SAVED_WEIGHT, TOTALS, GRADIENT_INPUTS };

typedef struct gradient_request {
  int64_t outputs;    /* OUTPUT bits */
  int64_t gives_sums; /* in place of dx */
  int64_t source;
} gradient_request;

static bool gradient_infer(const op_call *call, layout_rule *rule) {
  const gradient_request *request = call->attributes;
  const rule_operand *x = &rule->in[SAVED_X];
  rule_operand vector = {dtype_compute(x->dtype), GT_SHAPE(x->shape.dims[1]), {'c'}};
  for (int i = SAVED_X; i <= SAVED_MASK; i++)
    label_images(&rule->in[i]);
  for (int i = SAVED_STATISTICS; i <= TOTALS; i++)
    label_vector(&rule->in[i], vector.dtype);
  rule->in[SAVED_STATISTICS].factors[0] = 'n';
  rule->in[SAVED_STATISTICS].per_shard = 1;
  rule->output_count = MOST_OUTPUTS;
  operand_follow(&rule->out[X], x);
  operand_follow(&rule->out[RESIDUAL], x);
  rule->out[WEIGHT] = rule->out[BIAS] = vector;
  if (request->gives_sums)
    rule->out[X] = (rule_operand){vector.dtype, GT_SHAPE(2, x->shape.dims[1]), {0, 'c'}};
  for (int o = 0; o < MOST_OUTPUTS; o++)
    if (!(request->outputs & OUTPUT(o)))
      rule->out[o].dtype = GT_DTYPE_DEFAULT;
  return true;
}

static void gradient_run(const op_run *run) {
  const gradient_request *request = run->attributes;
  const gt_shape *measured =
      request->source == FROM_BATCH ? &run->in_shape[SAVED_X] : &run->in[SAVED_X]->shape;
  array views[6];
  kernel_batch_norm_backward(
      run->device,
      &(batch_norm_backward_args){
          .dy = pixels(run->in[DY], &views[0]),
          .x = pixels(run->in[SAVED_X], &views[1]),
          .mask = pixels(run->in[SAVED_MASK], &views[2]),
          .addend = pixels(run->in[ADDEND], &views[3]),
          .dx = request->gives_sums ? NULL : pixels(run->out[X], &views[4]),
          .masked = pixels(run->out[RESIDUAL], &views[5]),
          .statistics = run->in[SAVED_STATISTICS],
          .weight = run->in[SAVED_WEIGHT],
          .totals = run->in[TOTALS],
          .sums = request->gives_sums ? run->out[X] : NULL,
          .dweight = run->out[WEIGHT],
          .dbias = run->out[BIAS],
          .count = request->source == FROM_RUNNING ? 0 : count_for_each_channel(measured)});
}

static const op BATCH_NORM_BACKWARD = {
    .name = "batch_norm_backward",
    .operands = "x,gradient,second gradient,mask,statistics,weight,sums",
    .inputs = GRADIENT_INPUTS,
    .optional = INPUT(ADDEND) | INPUT(SAVED_MASK) | INPUT(SAVED_WEIGHT) | INPUT(TOTALS),
    .internal = true,
    .attribute_bytes = sizeof(gradient_request),
    .planned_bytes = offsetof(gradient_request, source),
    .infer = gradient_infer,
    .run = gradient_run,
    .channels_last = INPUT(SAVED_X) | INPUT(DY) | INPUT(ADDEND) | INPUT(SAVED_MASK) | OUTPUT(X) |
                     OUTPUT(RESIDUAL)};

/* Over a split batch, each shard's sums are added up before any shard can work out its dx. */
static void norm_backward(op_backward *pass) {
  const batch_normalization *n = pass->attributes;
  bool writes_masked = !handle_is_none(pass->dout_addend) || (n->relu && pass->needs[RESIDUAL]);
  gradient_request request = {.outputs = writes_masked ? OUTPUT(RESIDUAL) : 0,
                              .gives_sums = n->source == FROM_BATCH && pass->needs[X],
                              .source = n->source};
  for (int i = X; i <= BIAS; i++)
    request.outputs |= i != RESIDUAL && pass->needs[i] ? OUTPUT(i) : 0;
  op_call call = {.op = &BATCH_NORM_BACKWARD,
                  .in = {pass->in[X], pass->dout[NORMED], pass->dout_addend, pass->out[MASK],
                         pass->out[STATISTICS], pass->in[WEIGHT]},
                  .attributes = &request};
  if (!op_apply_all(&call, pass->din))
    return;
  if (writes_masked) {
    call.in[DY] = pass->din[RESIDUAL];
    call.in[ADDEND] = call.in[SAVED_MASK] = GT_NONE;
  }
  pass->din[RESIDUAL] = call.in[DY];
  if (!request.gives_sums)
    return;
  call.in[TOTALS] = without_partial("batch_norm", pass->din[X]);
  request = (gradient_request){.outputs = OUTPUT(X), .source = n->source};
  pass->din[X] = op_apply(&call);
}

const op BATCH_NORM = {
    .name = "batch_norm",
    .operands = "x,residual,weight,bias,running mean,running variance,moments",
    .inputs = BATCH_NORM_INPUTS,
    .optional = ~INPUT(X),
    .attribute_bytes = sizeof(batch_normalization),
    .planned_bytes = offsetof(batch_normalization, source),
    .rule_text = "N and C may be split; along N, it moves three statistics for each shard",
    .infer = norm_infer,
    .run = norm_run,
    .channels_last = INPUT(X) | INPUT(RESIDUAL) | OUTPUT(NORMED) | OUTPUT(MASK),
    .backward = norm_backward,
    .saves = INPUT(X) | INPUT(WEIGHT) | OUTPUT(STATISTICS) | OUTPUT(MASK),
    .adds_gradients = true,
    .no_gradient = INPUT(MEAN) | INPUT(VARIANCE) | INPUT(GATHERED_MOMENTS) | OUTPUT(STATISTICS)};
