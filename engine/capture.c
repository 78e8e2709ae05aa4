#include "engine/capture.h"

#include "comm/timeline.h"
#include "comm/world.h"
#include "engine/gather.h"
#include "engine/gradient.h"
#include "engine/launch.h"
#include "engine/loan.h"
#include "engine/random.h"
#include "gestalt/graph.h"
#include "kernels/flops.h"
#include "runtime/device.h"
#include "runtime/dry_run.h"
#include "runtime/gpu.h"
#include "runtime/list.h"

/* A tensor from before the step, which the step used. */
typedef struct outside_tensor {
  tensor *tensor;
  bool written;
  bool cast_touched, cast_fresh_after;
  global cast_needed; /* a cast that the step reads without making it */
  global cast_after;
  bool gradient_touched;
  bool gradient_must_be_absent; /* the step adds to it, or reads it, without dropping it first */
  tensor *gradient_after;
} outside_tensor;

struct gt_graph {
  gt_step_function step;
  void *context;
  bool warmed_up, uses_gpu;
  const char *host_op; /* the first that ran on the CPU */
  uint64_t run, first_serial;
  LIST(outside_tensor) outside;
  LIST(storage *) casts; /* every cast buffer that the step touched */

  gpu_graph *executable;
  pool *memory;
  storage *random_on_device;
  uint64_t draws[RANDOM_STREAMS];
  collective_tally collectives;
  double flops;
  tensor *result;
  gt_graph *next;
};

static gt_graph *graphs;
static gt_graph *running;
static uint64_t runs;

bool capture_allows(const char *call) {
  return !running || gt_fail("%s cannot be captured in a graph. Call it outside the step", call);
}

bool capture_has_yet_to_use(const tensor *t) {
  return running && t->serial < running->first_serial && t->capture_run != running->run;
}

static outside_tensor *record_of(tensor *t) {
  if (!running || t->serial >= running->first_serial)
    return NULL;
  if (t->capture_run != running->run) {
    t->capture_run = running->run;
    t->capture_record = running->outside.count;
    LIST_PUSH(running->outside, (outside_tensor){.tensor = tensor_retain(t)});
  }
  return &running->outside.items[t->capture_record];
}

/* Launches alone would not do: NCCL needs every rank to capture, even one with nothing to compute.
 */
bool capture_note_read(const char *caller, tensor *t) {
  if (!running)
    return true;
  if (t->value.local.device == GT_CPU || gpu_started())
    capture_note_launch(caller, t->value.local.device);
  return !record_of(t) || tensor_fix_address(t);
}

void capture_note_write(tensor *t) {
  outside_tensor *record = record_of(t);
  if (record)
    record->written = true;
}

void capture_note_cast(tensor *parameter, bool reused) {
  outside_tensor *record = record_of(parameter);
  if (!record)
    return;
  if (reused && !record->cast_touched)
    record->cast_needed = global_share(&parameter->cast);
  if (!reused)
    LIST_PUSH(running->casts, storage_retain(parameter->cast.memory));
  record->cast_touched = true;
}

static bool refuse_old_gradient(const char *caller, const tensor *leaf) {
  return gt_fail("%s: a graph's step cannot use the gradient that %s had before it. Drop gradients "
                 "within the step, with the optimiser or gt_zero_grad",
                 caller, global_text(&leaf->value).text);
}

bool capture_note_gradient(const char *caller, tensor *leaf, bool used) {
  outside_tensor *record = record_of(leaf);
  if (!record || record->gradient_touched)
    return true;
  record->gradient_touched = true;
  record->gradient_must_be_absent = used;
  return !used || !leaf->gradient || refuse_old_gradient(caller, leaf);
}

void capture_note_launch(const char *name, gt_device device) {
  if (running && device == GT_CUDA)
    running->uses_gpu = true;
  else if (running && !running->host_op)
    running->host_op = name;
}

static void forget_run(gt_graph *graph) {
  for (int i = 0; i < graph->outside.count; i++) {
    outside_tensor *record = &graph->outside.items[i];
    global_release(&record->cast_needed);
    global_release(&record->cast_after);
    tensor_release(record->gradient_after);
    tensor_release(record->tensor);
  }
  while (graph->casts.count > 0)
    storage_release(graph->casts.items[--graph->casts.count]);
  graph->outside.count = 0;
  tensor_release(graph->result);
  graph->result = NULL;
}

static bool run_step(gt_graph *graph) {
  uint64_t errors = error_count();
  graph->run = ++runs;
  graph->first_serial = tensor_next_serial();
  running = graph;
  gt_scope scope = gt_scope_begin();
  gt_tensor result = graph->step(graph->context);
  const tensor *t = handle_is_none(result) ? NULL : handle_use("gt_graph_run", result);
  if (t) {
    global value = global_share(&t->value);
    graph->result = tensor_create(&value);
  }
  gt_scope_end(scope);
  prefetches_drop();
  running = NULL;
  if (error_count() == errors && graph->uses_gpu && graph->host_op)
    fail_alone("%s on the cpu cannot be captured in a graph that uses the GPU. Call it outside the "
               "step",
               graph->host_op);
  return error_count() == errors;
}

static void remember_state_after(gt_graph *graph) {
  for (int i = 0; i < graph->outside.count; i++) {
    outside_tensor *record = &graph->outside.items[i];
    tensor *t = record->tensor;
    record->cast_fresh_after = record->cast_touched && tensor_cast_is_fresh(t);
    if (record->cast_fresh_after)
      record->cast_after = global_share(&t->cast);
    if (record->gradient_touched && t->gradient) {
      global value = global_share(&t->gradient->value);
      value.memory->replayed = true;
      record->gradient_after = tensor_create(&value);
    }
  }
}

static bool launch_graph(const gt_graph *graph, const random_streams *random) {
  bool draws = graph->draws[STREAM_GLOBAL] + graph->draws[STREAM_LOCAL] > 0;
  if (draws && !device_copy(graph->random_on_device->data, GT_CUDA, random, GT_CPU, sizeof *random))
    return false;
  timeline_begin("graph", TRACK_DEVICE_OPS);
  bool done = gpu_graph_launch(graph->executable);
  timeline_end(TRACK_DEVICE_OPS);
  return done;
}

/* The kernels of a capture that failed never run, so what they were to compute must not be used. */
static void drop_unfinished(const gt_graph *graph) {
  for (int i = 0; i < graph->outside.count; i++) {
    const outside_tensor *record = &graph->outside.items[i];
    global_release(&record->tensor->cast);
    if (record->tensor->is_loan)
      loan_expire(record->tensor);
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
  /* What the eager run cached would only sit beside the graph's own pool. */
  memory_trim(GT_CUDA);
  if (!graph->random_on_device || !gpu_capture_begin())
    return false;
  if (!graph->memory)
    graph->memory = pool_create();
  pool_use(graph->memory);
  random_use_replay_state(graph->random_on_device->data);
  bool done = run_step(graph);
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
  for (int s = 0; s < RANDOM_STREAMS; s++)
    graph->draws[s] = random_state.stream[s].draws - before.stream[s].draws;
  remember_state_after(graph);
  return launch_graph(graph, &before);
}

static bool prepare_replay(const outside_tensor *record) {
  tensor *t = record->tensor;
  const bool is_refreshed = t->is_loan && record->written;
  if (!is_refreshed && !tensor_check_fresh("gt_graph_run", t))
    return false;
  if (record->gradient_must_be_absent && t->gradient)
    return refuse_old_gradient("gt_graph_run", t);
  if (!record->cast_needed.memory ||
      (t->cast.memory == record->cast_needed.memory && tensor_cast_is_fresh(t)))
    return true;
  return launch_copy("cast", &record->cast_needed.local, &t->value.local);
}

static void finish_replay(const outside_tensor *record) {
  tensor *t = record->tensor;
  t->writes->value += record->written && !t->is_loan;
  if (record->cast_fresh_after) {
    global_release(&t->cast);
    t->cast = global_share(&record->cast_after);
    t->cast_writes = t->writes->value;
  }
  if (record->gradient_touched) {
    tensor_release(t->gradient);
    t->gradient = record->gradient_after ? tensor_retain(record->gradient_after) : NULL;
  }
}

static bool replay(const gt_graph *graph) {
  for (int i = 0; i < graph->outside.count; i++)
    if (!prepare_replay(&graph->outside.items[i]))
      return false;
  if (!launch_graph(graph, &random_state))
    return false;
  for (int s = 0; s < RANDOM_STREAMS; s++)
    random_state.stream[s].draws += graph->draws[s];
  collective_tally_add(&collectives_so_far, &graph->collectives, 1);
  flops.total += graph->flops;
  for (int i = 0; i < graph->outside.count; i++)
    finish_replay(&graph->outside.items[i]);
  return true;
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
  if (!graph || !world_check("gt_graph_run") || !capture_allows("gt_graph_run"))
    return FAILED;
  bool done = false;
  prefetches_drop();
  if (graph->executable)
    done = replay(graph);
  else if (graph->warmed_up && graph->uses_gpu && !dry_run)
    done = capture(graph);
  else
    done = graph->warmed_up = run_step(graph);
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

void gt_graph_destroy(gt_graph *graph) {
  gt_graph **link = &graphs;
  while (*link && *link != graph)
    link = &(*link)->next;
  if (!*link || !capture_allows("gt_graph_destroy"))
    return;
  *link = graph->next;
  if (graph->executable)
    gpu_graph_destroy(graph->executable);
  forget_run(graph);
  storage_release(graph->random_on_device);
  if (graph->memory)
    pool_destroy(graph->memory);
  free(graph->outside.items);
  free(graph->casts.items);
  free(graph);
}

void graphs_destroy_all(void) {
  while (graphs)
    gt_graph_destroy(graphs);
}
