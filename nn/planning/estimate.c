#include "nn/planning/estimate.h"

#include "nn/pipeline/pace.h"
#include "runtime/shape.h"

#include <math.h>

enum { PROBED_LAYERS = 2 };

typedef struct estimate {
  const training_job *job;
  int workers, stages;
  figures with_ends[BOTH_ENDS + 1], per_layer;
  double boundary_seconds, boundary_bytes;
} estimate;

bool layout_is_better(const gt_parallelism *a, const gt_parallelism *b) {
  const bool both_fit = a->peak_bytes <= a->usable_bytes && b->peak_bytes <= b->usable_bytes;
  return both_fit ? a->step.seconds < b->step.seconds : a->peak_bytes < b->peak_bytes;
}

static double figure_at(const estimate *e, model_ends ends, int64_t layers, figure which) {
  return fmax(
      e->with_ends[ends].of[which] + (double)(layers - PROBED_LAYERS) * e->per_layer.of[which], 0);
}

static model_ends ends_of(int index, int count) {
  return (index == 0 ? EMBEDDING : NO_ENDS) | (index == count - 1 ? HEAD : NO_ENDS);
}

static int64_t layers_of(const estimate *e, int stage) {
  const int64_t layers = e->job->model.layers;
  return (stage + 1) * layers / e->stages - stage * layers / e->stages;
}

static double of_stage(const estimate *e, int stage, figure which) {
  return figure_at(e, ends_of(stage, e->stages), layers_of(e, stage), which);
}

static int64_t layers_of_worker(const estimate *e, int worker) {
  int64_t layers = 0;
  for (int stage = worker; stage < e->stages; stage += e->workers)
    layers += layers_of(e, stage);
  return layers;
}

static double of_worker(const estimate *e, int worker, figure which) {
  return figure_at(e, ends_of(worker, e->workers), layers_of_worker(e, worker), which);
}

/* Only the first stage reduces its gradients during its last pass. */
static double pass_seconds(const estimate *e, const stage_work *pass, int micro_batches) {
  if (pass->kind == WORK_BACKWARD && pass->stage == 0 && pass->micro_batch == micro_batches - 1)
    return of_stage(e, 0, FINAL_BACKWARD_SECONDS);
  return of_stage(e, pass->stage,
                  pass->kind == WORK_FORWARD    ? FORWARD_SECONDS
                  : pass->kind == WORK_BACKWARD ? BACKWARD_SECONDS
                                                : REDUCTION_SECONDS);
}

/* Gives the seconds of all the passes, and sets the most activations that each worker holds. */
static double replay(const estimate *e, int micro_batches, double *most_held) {
  schedule s = {e->stages, e->workers, micro_batches};
  schedule_make(&s);
  pace clocks = pace_create(&s, 0);
  double *held = checked_calloc((size_t)e->workers, sizeof *held);
  for (int i = 0, count = 0; i < s.table.count; i += count) {
    const stage_work *row = &s.table.items[i];
    const int worker = row->stage % e->workers;
    count = schedule_rows_together(row);
    if (work_is_send(row)) {
      pace_exchange(&clocks, row, count, e->boundary_seconds);
      continue;
    }
    pace_pass(&clocks, row, pass_seconds(e, row, micro_batches));
    if (row->kind != WORK_REDUCE)
      held[worker] +=
          (row->kind == WORK_FORWARD ? 1 : -1) *
          ((double)layers_of(e, row->stage) * e->per_layer.of[KEPT_BYTES] + e->boundary_bytes);
    most_held[worker] = fmax(most_held[worker], held[worker]);
  }
  free(held);
  free(s.table.items);
  return pace_finish(&clocks);
}

/* Once the pipeline is full, each round of micro-batches takes as long as the one before. */
static double passes_seconds(const estimate *e, int micro_batches, double *most_held) {
  const int round = e->workers;
  const int few = 2 * round + micro_batches % round;
  if (micro_batches <= few + round)
    return replay(e, micro_batches, most_held);
  const double shorter = replay(e, few, most_held);
  return shorter + (replay(e, few + round, most_held) - shorter) * (micro_batches - few) / round;
}

static double peak_of(const estimate *e, int worker, double most_held) {
  const double probed =
      (double)layers_of_worker(e, worker) * e->per_layer.of[KEPT_BYTES] + e->boundary_bytes;
  const double in_passes =
      fmax(of_worker(e, worker, PEAK_AT_TURN), of_worker(e, worker, PEAK_AFTER_TURN));
  return fmax(in_passes + most_held - probed, of_worker(e, worker, PEAK_IN_UPDATE));
}

/* The parts are those of the worker that computes the most. Its sends count as idling. */
static void divide_step(const estimate *e, int worker, gt_parallelism *layout) {
  const double count = layout->micro_batches;
  gt_prediction *step = &layout->step;
  const double busy =
      count * (of_worker(e, worker, FORWARD_SECONDS) + of_worker(e, worker, BACKWARD_SECONDS)) +
      of_worker(e, worker, REDUCTION_SECONDS) + of_worker(e, worker, UPDATE_SECONDS);
  step->compute_seconds = count * of_worker(e, worker, PASSES_COMPUTE_SECONDS) +
                          of_worker(e, worker, UPDATE_COMPUTE_SECONDS);
  step->host_seconds = count * of_worker(e, worker, PASSES_HOST_SECONDS);
  step->idle_seconds = e->workers > 1 ? fmax(step->seconds - busy, 0) : 0;
  step->communication_seconds =
      fmax(step->seconds - step->compute_seconds - step->host_seconds - step->idle_seconds, 0);
}

static void extrapolate(estimate *e, gt_parallelism *layout) {
  double *most_held = checked_calloc((size_t)e->workers, sizeof *most_held);
  double update = 0;
  double peak = 0;
  int busiest = 0;
  e->stages = e->workers * layout->virtual_stages;
  const double passes = passes_seconds(e, layout->micro_batches, most_held);
  for (int worker = 0; worker < e->workers; worker++) {
    update = fmax(update, of_worker(e, worker, UPDATE_SECONDS));
    peak = fmax(peak, peak_of(e, worker, most_held[worker]));
    if (of_worker(e, worker, PASSES_COMPUTE_SECONDS) >
        of_worker(e, busiest, PASSES_COMPUTE_SECONDS))
      busiest = worker;
  }
  free(most_held);
  layout->peak_bytes = (size_t)peak;
  layout->step =
      (gt_prediction){passes + update, .tokens = e->job->options.batch * e->job->options.context};
  divide_step(e, busiest, layout);
}

void estimate_layout(const training_job *job, gt_parallelism *layout) {
  const model_ends usual = layout->pp > 1 ? NO_ENDS : BOTH_ENDS;
  const figures deeper = probe_layers(job, layout, PROBED_LAYERS + 1, usual);
  estimate e = {job, layout->pp};
  e.with_ends[usual] = probe_layers(job, layout, PROBED_LAYERS, usual);
  for (int i = 0; i < FIGURES; i++)
    e.per_layer.of[i] = deeper.of[i] - e.with_ends[usual].of[i];
  if (layout->pp > 1) {
    e.with_ends[EMBEDDING] = probe_layers(job, layout, PROBED_LAYERS, EMBEDDING);
    e.with_ends[HEAD] = probe_layers(job, layout, PROBED_LAYERS, HEAD);
    e.boundary_seconds = probe_boundary(job, layout, &e.boundary_bytes);
  }
  const int pinned = job->options.virtual_stages;
  const int64_t most =
      pinned || layout->pp == 1 ? 0 : min64(job->model.layers / layout->pp, MOST_VIRTUAL_STAGES);
  layout->virtual_stages = pinned ? pinned : 1;
  extrapolate(&e, layout);
  gt_parallelism other = *layout;
  for (other.virtual_stages = 2; other.virtual_stages <= most; other.virtual_stages++) {
    extrapolate(&e, &other);
    if (layout_is_better(&other, layout))
      *layout = other;
  }
}
