/* Running a step as a CUDA graph: eagerly at first, then captured, and from then on replayed. */
#include "engine/graph/graph.h"

#include "comm/timeline.h"
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "engine/autograd/gradient.h"
#include "engine/graph/step_lineage.h"
#include "engine/graph/step_log.h"
#include "engine/origin.h"
#include "engine/parameter/cached_cast.h"
#include "engine/parameter/loan.h"
#include "engine/parameter/prefetch.h"
#include "engine/random.h"
#include "engine/shared_conversion.h"
#include "fusion/fusion.h"
#include "gestalt/graph.h"
#include "kernels/flops.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/hash.h"
#include "runtime/prediction.h"

struct gt_graph {
  gt_step_function step;
  void *context;
  int64_t runs; /* those that succeeded; the first is eager */
  step_log log;
  uint64_t lineage; /* of the step itself */

  gpu_graph *executable;
  pool *memory;
  storage *random_on_device;
  uint64_t first_draw[RANDOM_STREAMS], draws[RANDOM_STREAMS]; /* in the capture */
  replay_record meetings;
  collective_tally collectives;
  double flops;
  tensor *result;
  gt_graph *next;
};

static gt_graph *graphs;

static void forget_run(gt_graph *graph) {
  step_log_clear(&graph->log);
  replay_record_clear(&graph->meetings);
  tensor_release(graph->result);
  graph->result = NULL;
}

/* A replay runs no host code, so nothing may be pending or remembered across a step's edges. */
static bool finish_pending(void) {
  conversions_forget(NULL);
  origins_forget();
  return fusion_compute_all(true);
}

static bool run_step(gt_graph *graph) {
  uint64_t errors = error_count();
  step_log_begin(&graph->log);
  gt_scope scope = gt_scope_begin();
  gt_tensor result = graph->step(graph->context);
  const tensor *t = handle_is_none(result) ? NULL : handle_use("gt_graph_run", result);
  if (t) {
    global value = global_share(&t->value);
    graph->result = tensor_create(&value);
  }
  gt_scope_end(scope);
  finish_pending();
  prefetches_drop();
  step_log_end();
  if (error_count() == errors && graph->log.uses_gpu && graph->log.host_op)
    fail_alone("%s on the cpu cannot be captured in a graph that uses the GPU. Call it outside the "
               "step",
               graph->log.host_op);
  return error_count() == errors;
}

static void remember_state_after(gt_graph *graph) {
  for (int i = 0; i < graph->log.outside.count; i++) {
    outside_tensor *record = &graph->log.outside.items[i];
    tensor *t = record->tensor;
    record->cast_fresh_after = record->cast_touched && tensor_cast_is_fresh(t);
    if (record->cast_fresh_after)
      record->cast_after = global_share(&t->parameter.cast);
    if (record->gradient_touched && t->autograd.gradient) {
      global value = global_share(&t->autograd.gradient->value);
      value.memory->replayed = true;
      record->gradient_after = tensor_create(&value);
    }
  }
}

/* `random` is the state at the start of this run, apart from a seed that has been shared since. */
static bool launch_graph(const gt_graph *graph, random_streams random) {
  random.stream[STREAM_GLOBAL].seed = random_state.stream[STREAM_GLOBAL].seed;
  for (int s = 0; s < RANDOM_STREAMS; s++)
    random.stream[s].draws -= graph->first_draw[s];
  bool draws = graph->draws[STREAM_GLOBAL] + graph->draws[STREAM_LOCAL] > 0;
  if (draws && !device_copy(graph->random_on_device->data, GT_CUDA, &random, GT_CPU, sizeof random))
    return false;
  timeline_begin("graph", TRACK_DEVICE_OPS);
  bool done = gpu_graph_launch(graph->executable);
  timeline_end(TRACK_DEVICE_OPS);
  return done;
}

/* The kernels of a capture that failed never run, so what they were to compute must not be used. */
static void drop_unfinished(const gt_graph *graph) {
  for (int i = 0; i < graph->log.outside.count; i++) {
    const outside_tensor *record = &graph->log.outside.items[i];
    global_release(&record->tensor->parameter.cast);
    if (record->tensor->parameter.is_loan)
      loan_expire(record->tensor);
    if (record->tensor->version.link)
      record->tensor->version.seen = tensor_writes(record->tensor) - 1;
    if (record->gradient_touched)
      leaf_drop_gradient(record->tensor);
  }
}

static bool capture(gt_graph *graph) {
  const random_streams before = random_state;
  const collective_tally collectives_before = collectives_so_far;
  const double flops_before = flops.total;
  if (!graph->random_on_device)
    graph->random_on_device = storage_create(GT_CUDA, sizeof before);
  /* The graph allocates from a pool of its own, so what the eager run left cached would go unused.
   */
  memory_trim(GT_CUDA);
  if (!graph->random_on_device || !gpu_capture_begin())
    return false;
  if (!graph->memory)
    graph->memory = pool_create();
  pool_use(graph->memory);
  random_use_replay_state(graph->random_on_device->data);
  watch_record_replay(&graph->meetings);
  bool done = run_step(graph);
  watch_record_replay(NULL);
  random_use_replay_state(NULL);
  pool_use(NULL);
  graph->executable = gpu_capture_end(done);
  if (!graph->executable) {
    drop_unfinished(graph);
    return false;
  }
  graph->collectives = collectives_so_far;
  collective_tally_add(&graph->collectives, &collectives_before, -1);
  graph->flops = flops.total - flops_before;
  for (int s = 0; s < RANDOM_STREAMS; s++) {
    graph->first_draw[s] = before.stream[s].draws;
    graph->draws[s] = random_state.stream[s].draws - before.stream[s].draws;
  }
  remember_state_after(graph);
  return launch_graph(graph, before);
}

static bool prepare_replay(outside_tensor *record) {
  tensor *t = record->tensor;
  record->lineage_before = t->value.lineage;
  const bool is_refreshed = t->version.link || (t->parameter.is_loan && record->written);
  if (!is_refreshed && !tensor_check_fresh("gt_graph_run", t))
    return false;
  if (record->gradient_must_be_absent && t->autograd.gradient)
    return step_refuse_old_gradient("gt_graph_run", t);
  if (!record->cast_needed.memory ||
      (t->parameter.cast.memory == record->cast_needed.memory && tensor_cast_is_fresh(t)))
    return true;
  return tensor_fill_cast(t, &record->cast_needed);
}

static void finish_replay(const outside_tensor *record) {
  tensor *t = record->tensor;
  t->version.writes->value += record->written && !t->parameter.is_loan;
  if (record->cast_fresh_after) {
    global_release(&t->parameter.cast);
    t->parameter.cast = global_share(&record->cast_after);
    t->parameter.cast_writes = tensor_writes(t);
  }
  if (record->gradient_touched) {
    tensor_release(t->autograd.gradient);
    t->autograd.gradient = record->gradient_after ? tensor_retain(record->gradient_after) : NULL;
  }
}

static bool replay(gt_graph *graph) {
  for (int i = 0; i < graph->log.outside.count; i++)
    if (!prepare_replay(&graph->log.outside.items[i]))
      return false;
  if (graph->draws[STREAM_GLOBAL] > 0)
    random_share_seed();
  watch_replay(&graph->meetings,
               step_input_lineage(&graph->log, &random_state, graph->draws[STREAM_GLOBAL] > 0));
  if (!launch_graph(graph, random_state))
    return false;
  for (int s = 0; s < RANDOM_STREAMS; s++)
    random_state.stream[s].draws += graph->draws[s];
  collective_tally_add(&collectives_so_far, &graph->collectives, 1);
  flops.total += graph->flops;
  for (int i = 0; i < graph->log.outside.count; i++)
    finish_replay(&graph->log.outside.items[i]);
  return true;
}

/* A replay runs no ops, yet a rank outside the step's placements may run it eagerly every time. For
 * both to give the same lineages, these come from the inputs and from the step's own lineage, which
 * stays as the second run left it. On the CPU the step always runs, and may change. */
static void set_lineages(gt_graph *graph, random_streams before) {
  const bool draws = before.stream[STREAM_GLOBAL].draws != random_state.stream[STREAM_GLOBAL].draws;
  before.stream[STREAM_GLOBAL].seed = random_state.stream[STREAM_GLOBAL].seed;
  if (graph->runs++ < 2 || graph->log.host_op)
    graph->lineage = step_output_lineage(&graph->log, graph->result);
  step_set_lineages(&graph->log, graph->result,
                    hash_mix(graph->lineage, step_input_lineage(&graph->log, &before, draws)));
}

static gt_tensor copy_result(const gt_graph *graph) {
  if (!graph->result)
    return GT_NONE;
  global value = global_share(&graph->result->value);
  if (global_copy(&value, value.local.dtype))
    return handle_create(tensor_create(&value));
  global_release(&value);
  return FAILED;
}

gt_tensor gt_graph_run(gt_graph *graph) {
  if (!graph)
    gt_fail("gt_graph_run: the graph is NULL");
  if (!graph || !world_check("gt_graph_run") || !step_allows("gt_graph_run") || !finish_pending())
    return FAILED;
  bool done = false;
  const random_streams before = random_state;
  prefetches_drop();
  prediction.in_replay = graph->runs > 0;
  if (graph->executable)
    done = replay(graph);
  else if (graph->runs > 0 && graph->log.uses_gpu && !settings.no_kernels)
    done = capture(graph);
  else
    done = run_step(graph);
  prediction.in_replay = false;
  if (done)
    set_lineages(graph, before);
  gt_tensor result = done ? copy_result(graph) : FAILED;
  if (!graph->executable)
    forget_run(graph);
  return result;
}

gt_graph *gt_graph_create(gt_step_function step, void *context) {
  if (!world_check("gt_graph_create") || (!step && !gt_fail("gt_graph_create: the step is NULL")))
    return NULL;
  gt_graph *graph = checked_calloc(1, sizeof *graph);
  *graph = (gt_graph){.step = step, .context = context, .next = graphs};
  graphs = graph;
  return graph;
}

static void forget_capture(gt_graph *graph) {
  if (graph->executable)
    gpu_graph_destroy(graph->executable);
  forget_run(graph);
  if (graph->memory)
    pool_destroy(graph->memory);
  graph->executable = NULL;
  graph->memory = NULL;
  graph->runs = 0;
}

void graphs_restart_if_used(const tensor *t) {
  for (gt_graph *graph = graphs; graph && t->step.run; graph = graph->next)
    forget_capture(graph);
}

void gt_graph_destroy(gt_graph *graph) {
  gt_graph **link = &graphs;
  while (*link && *link != graph)
    link = &(*link)->next;
  if (!*link || !step_allows("gt_graph_destroy"))
    return;
  *link = graph->next;
  forget_capture(graph);
  storage_release(graph->random_on_device);
  free(graph);
}

void graphs_destroy_all(void) {
  while (graphs)
    gt_graph_destroy(graphs);
}
