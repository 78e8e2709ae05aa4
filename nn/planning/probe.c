#include "nn/planning/probe.h"

#include "nn/planning/decoder.h"
#include "runtime/prediction.h"
#include "runtime/shape.h"

#include <math.h>

typedef struct probe {
  decoder model;
  gt_optimizer *optimizer;
  double bytes_before; /* that the process held already */
  figures found;
} probe;

int64_t micro_batch_rows(const training_job *job, const gt_parallelism *layout) {
  return ceil_div(job->options.batch, layout->micro_batches);
}

static void end_phase(probe *p, figure peak) {
  p->found.of[peak] = fmax(p->found.of[peak], (double)gt_memory_peak(GT_CUDA) - p->bytes_before);
  gt_memory_reset_peak(GT_CUDA);
}

static gt_tensor at_turn(gt_tensor gradient, void *p) {
  (void)gradient;
  end_phase(p, PEAK_AT_TURN);
  return GT_NONE;
}

static void run_micro_batch(probe *p, bool is_final) {
  const gt_dtype low = p->model.job->options.autocast;
  double *found = p->found.of;
  const gt_prediction start = prediction.so_far;
  const double bytes = (double)gt_memory_in_use(GT_CUDA);
  gt_scope scope = gt_scope_begin();
  if (p->model.job->options.fp8)
    gt_autocast_begin_fp8(GT_CUDA, &p->model.head, !!(p->model.ends & HEAD), NULL);
  else if (low == GT_F32)
    gt_autocast_begin_disabled(GT_CUDA);
  else
    gt_autocast_begin(GT_CUDA, low);
  const gt_tensor result = decoder_forward(&p->model);
  gt_autocast_end();
  gt_evaluate(result);
  found[KEPT_BYTES] = (double)gt_memory_in_use(GT_CUDA) - bytes;
  const double turn = prediction.so_far.seconds;
  const double busy = prediction.links_busy;
  const gt_tensor gradient =
      p->model.ends & HEAD ? GT_NONE : gt_zeros(gt_shape_of(result), GT_F32, gt_layout_of(result));
  gt_backward_with(result,
                   GT_OPTIONS(gt_backward_options, .gradient = gradient, .more_follow = !is_final));
  gt_scope_end(scope);
  end_phase(p, PEAK_AFTER_TURN);

  const gt_prediction *end = &prediction.so_far;
  const double links = prediction.links_busy - busy;
  found[FINAL_BACKWARD_SECONDS] = end->seconds - turn;
  if (is_final && p->model.layout->micro_batches > 1) {
    found[REDUCTION_SECONDS] += links;
    return;
  }
  found[REDUCTION_SECONDS] = is_final ? 0 : -links;
  found[FORWARD_SECONDS] = turn - start.seconds;
  found[BACKWARD_SECONDS] = end->seconds - turn;
  found[PASSES_COMPUTE_SECONDS] = end->compute_seconds - start.compute_seconds;
  found[PASSES_HOST_SECONDS] = end->host_seconds - start.host_seconds;
}

static void run_step(probe *p, int micro_batches) {
  p->found = (figures){0};
  gt_memory_reset_peak(GT_CUDA);
  for (int i = 0; i < micro_batches; i++)
    run_micro_batch(p, i == micro_batches - 1);
  const gt_prediction start = prediction.so_far;
  gt_optimizer_step(p->optimizer);
  p->found.of[UPDATE_SECONDS] = prediction.so_far.seconds - start.seconds;
  p->found.of[UPDATE_COMPUTE_SECONDS] = prediction.so_far.compute_seconds - start.compute_seconds;
  end_phase(p, PEAK_IN_UPDATE);
}

/* The first step makes the optimiser's state. In the second, the first micro-batch makes the
 * gradients, the next adds to them, and the last reduces them. */
figures probe_layers(const training_job *job, const gt_parallelism *layout, int layers,
                     model_ends ends) {
  enum { KINDS_OF_MICRO_BATCH = 3 };
  probe p = {{job, layout, .ends = ends, .layers = layers, .at_turn = at_turn, .context = &p},
             .bytes_before = (double)gt_memory_in_use(GT_CUDA)};
  gt_scope scope = gt_scope_begin();
  decoder_build(&p.model);
  p.optimizer = gt_adamw(p.model.parameters, p.model.parameter_count,
                         GT_OPTIONS(gt_adamw_options, .max_grad_norm = 1));
  if (p.optimizer) {
    run_step(&p, 1);
    run_step(&p, (int)min64(layout->micro_batches, KINDS_OF_MICRO_BATCH));
    gt_optimizer_destroy(p.optimizer);
  }
  gt_scope_end(scope);
  return p.found;
}

/* The first micro-batch also casts the weights. */
figures probe_passes(const training_job *job, const gt_parallelism *layout, int layers) {
  probe p = {{job, layout, .layers = layers, .at_turn = at_turn, .context = &p}};
  gt_scope scope = gt_scope_begin();
  decoder_build(&p.model);
  run_micro_batch(&p, false);
  run_micro_batch(&p, false);
  gt_scope_end(scope);
  return p.found;
}

double probe_boundary(const training_job *job, const gt_parallelism *layout, double *bytes) {
  gt_scope scope = gt_scope_begin();
  const gt_layout farthest = gt_layout_of(decoder_stream(job, layout, layout->pp - 1));
  const size_t before = gt_memory_in_use(GT_CUDA);
  const gt_tensor stream = decoder_stream(job, layout, 0);
  gt_evaluate(stream);
  *bytes = (double)(gt_memory_in_use(GT_CUDA) - before);
  const double start = prediction.links_busy;
  gt_to_global(stream, farthest);
  gt_scope_end(scope);
  return prediction.links_busy - start;
}

double probe_sharding(const training_job *job, const gt_parallelism *layout) {
  gt_parallelism sharded = *layout;
  sharded.zero = GT_SHARD_PARAMETERS;
  sharded.keep_gathered = sharded.keep_gradients = false;
  decoder model = {job, &sharded, .ends = EMBEDDING};
  gt_scope scope = gt_scope_begin();
  decoder_build(&model);
  const double start = prediction.links_busy;
  gt_evaluate(
      gt_embedding(model.tokens, gt_zeros(GT_SHAPE(1), GT_I64, gt_layout_broadcast(model.mesh))));
  gt_scope_end(scope);
  return (prediction.links_busy - start) * layout->tp /
         (double)(job->model.vocabulary * job->model.width * (int64_t)sizeof(float));
}
