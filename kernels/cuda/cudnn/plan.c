#include "kernels/cuda/cudnn/plan.h"

#include "runtime/allocator.h"
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/pool.h"

#include <stdlib.h>

enum { MOST_CANDIDATES = 24 };

static cudnnHandle_t handle;
static cudaStream_t handle_stream;
static cudnn_plan retired; /* owns what evicted plans leave, while a graph may still need it */

static bool healthy(const cudnn_plan *plan) {
  return plan->status == CUDNN_STATUS_SUCCESS;
}

static void own(cudnn_plan *plan, cudnn_descriptor descriptor) {
  plan->owned = checked_realloc(plan->owned, plan->owned_count + 1, sizeof descriptor);
  plan->owned[plan->owned_count++] = descriptor;
}

static void disown_all(cudnn_plan *plan) {
  while (plan->owned_count > 0)
    cudnnBackendDestroyDescriptor(plan->owned[--plan->owned_count]);
  free(plan->owned);
  plan->owned = NULL;
}

static void destroy_handle(void) {
  disown_all(&retired);
  cudnnDestroy(handle);
  handle = NULL;
}

static cudnnStatus_t follow_stream(void) {
  const cudnnStatus_t status =
      handle_stream == gpu.stream ? CUDNN_STATUS_SUCCESS : cudnnSetStream(handle, gpu.stream);
  if (status == CUDNN_STATUS_SUCCESS)
    handle_stream = gpu.stream;
  return status;
}

static cudnnStatus_t create_handle(void) {
  if (handle)
    return CUDNN_STATUS_SUCCESS;
  cudnnHandle_t created = NULL;
  cudnnStatus_t status = cudnnCreate(&created);
  if (status != CUDNN_STATUS_SUCCESS) {
    memory_trim(GT_CUDA); /* it may have lacked memory that is only cached */
    status = cudnnCreate(&created);
  }
  if (status != CUDNN_STATUS_SUCCESS)
    return status;
  handle = created;
  at_shutdown(destroy_handle);
  handle_stream = NULL;
  return follow_stream();
}

cudnn_descriptor cudnn_describe(cudnn_plan *plan, cudnnBackendDescriptorType_t type) {
  cudnn_descriptor created = NULL;
  if (healthy(plan))
    plan->status = cudnnBackendCreateDescriptor(type, &created);
  if (!healthy(plan))
    return NULL;
  own(plan, created);
  return created;
}

void cudnn_set(cudnn_plan *plan, cudnn_descriptor target, cudnnBackendAttributeName_t name,
               cudnnBackendAttributeType_t type, int64_t count, const void *values) {
  if (healthy(plan))
    plan->status = cudnnBackendSetAttribute(target, name, type, count, values);
}

void cudnn_link(cudnn_plan *plan, cudnn_descriptor target, cudnnBackendAttributeName_t name,
                cudnn_descriptor value) {
  cudnn_set(plan, target, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value);
}

void cudnn_finalize(cudnn_plan *plan, cudnn_descriptor target) {
  if (healthy(plan))
    plan->status = cudnnBackendFinalize(target);
}

/* Gives the number of values read. Descriptors among them must have been created. */
static int64_t get(cudnn_plan *plan, cudnn_descriptor source, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t most, void *values) {
  int64_t count = 0;
  if (healthy(plan))
    plan->status = cudnnBackendGetAttribute(source, name, type, most, &count, values);
  if (!healthy(plan))
    return 0;
  return count < most ? count : most;
}

static bool is_allowed(cudnn_plan *plan, cudnn_descriptor candidate, const cudnn_limits *limits) {
  if (!limits->refused_notes && !limits->precompiled)
    return true;
  cudnn_descriptor engine = cudnn_describe(plan, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  get(plan, candidate, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  int64_t count = get(plan, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                      CUDNN_NUMERICAL_NOTE_TYPE_COUNT, notes);
  for (int64_t i = 0; i < count; i++)
    if (limits->refused_notes >> notes[i] & 1U)
      return false;
  cudnnBackendBehaviorNote_t habits[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
  count = get(plan, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
              CUDNN_BEHAVIOR_NOTE_TYPE_COUNT, habits);
  for (int64_t i = 0; i < count; i++)
    if (limits->precompiled && habits[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)
      return false;
  return true;
}

static bool try_candidate(cudnn_plan *plan, cudnn_descriptor candidate, const cudnn_limits *limits,
                          cudnn_engine *built) {
  plan->status = CUDNN_STATUS_SUCCESS;
  if (!is_allowed(plan, candidate, limits))
    return false;
  cudnn_descriptor execution = cudnn_describe(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  cudnn_set(plan, execution, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
  cudnn_link(plan, execution, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate);
  cudnn_finalize(plan, execution);
  int64_t bytes = 0;
  get(plan, execution, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
  *built = (cudnn_engine){execution, (size_t)bytes};
  return healthy(plan) && built->bytes <= limits->most_bytes;
}

static int try_heuristics(cudnn_plan *plan, cudnn_descriptor graph, cudnnBackendHeurMode_t mode,
                          const cudnn_limits *limits, cudnn_engine *engines, int most) {
  plan->status = CUDNN_STATUS_SUCCESS;
  cudnn_descriptor heuristics = cudnn_describe(plan, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  cudnn_link(plan, heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  cudnn_set(plan, heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
  cudnn_finalize(plan, heuristics);
  cudnn_descriptor candidates[MOST_CANDIDATES];
  for (int i = 0; i < MOST_CANDIDATES; i++)
    candidates[i] = cudnn_describe(plan, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  int64_t count = get(plan, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                      CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_CANDIDATES, candidates);
  int found = 0;
  for (int64_t i = 0; i < count && found < most; i++)
    found += try_candidate(plan, candidates[i], limits, &engines[found]);
  return found;
}

int cudnn_plan_engines(cudnn_plan *plan, const cudnn_limits *limits, cudnn_engine *engines,
                       int most) {
  if (healthy(plan))
    plan->status = create_handle();
  cudnn_descriptor graph = cudnn_describe(plan, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  cudnn_set(plan, graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
            plan->operation_count, plan->operations);
  cudnn_set(plan, graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
  cudnn_finalize(plan, graph);
  if (!healthy(plan))
    return 0;
  int found = try_heuristics(plan, graph, CUDNN_HEUR_MODE_A, limits, engines, most);
  if (found == 0)
    found = try_heuristics(plan, graph, CUDNN_HEUR_MODE_FALLBACK, limits, engines, most);
  plan->status = found > 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
  return found;
}

void cudnn_plan_compile(cudnn_plan *plan) {
  cudnn_limits limits = {settings.deterministic ? CUDNN_NOTE(NONDETERMINISTIC) : 0, SIZE_MAX};
  cudnn_plan_engines(plan, &limits, &plan->engine, 1);
}

static void *address_of(cudnn_binding *binding, void *const *operands, char *scratch) {
  if (binding->kind == BOUND_TO_OPERAND)
    return operands[binding->place];
  if (binding->kind == BOUND_TO_SCRATCH)
    return scratch + binding->place;
  return &binding->scalar;
}

/* The workspace holds the graph's scratch tensors and then the engine's own. */
cudnnStatus_t cudnn_plan_execute(cudnn_plan *plan, void *const *operands, char *workspace) {
  int64_t ids[CUDNN_PLAN_BINDINGS];
  void *addresses[CUDNN_PLAN_BINDINGS];
  int count = plan->binding_count;
  for (int i = 0; i < count; i++) {
    ids[i] = plan->bindings[i].id;
    addresses[i] = address_of(&plan->bindings[i], operands, workspace);
  }
  void *engine_workspace = workspace + plan->scratch_bytes;

  cudnn_plan call = {0};
  cudnn_descriptor pack = cudnn_describe(&call, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  cudnn_set(&call, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids);
  cudnn_set(&call, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
            addresses);
  cudnn_set(&call, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
            &engine_workspace);
  cudnn_finalize(&call, pack);
  if (healthy(&call))
    call.status = follow_stream();
  plan->captured |= settings.capturing;
  if (healthy(&call))
    call.status = cudnnBackendExecute(handle, plan->engine.execution, pack);
  disown_all(&call);
  return call.status;
}

bool cudnn_ok(cudnnStatus_t status, const char *what) {
  return status == CUDNN_STATUS_SUCCESS ||
         fail_alone(
             "cuDNN failed in %s: %s. CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr says why", what,
             cudnnGetErrorString(status));
}

void cudnn_plan_run(cudnn_plan *plan, void *const *operands, const char *what) {
  cudnnStatus_t status = plan->status;
  if (healthy(plan)) {
    storage *workspace = storage_create(GT_CUDA, plan->scratch_bytes + plan->engine.bytes);
    if (!workspace)
      return;
    status = cudnn_plan_execute(plan, operands, workspace->data);
    storage_release(workspace);
  }
  cudnn_ok(status, what);
}

void cudnn_plan_destroy(void *value) {
  cudnn_plan *plan = value;
  if (settings.capturing || (plan->captured && graph_pools_exist())) {
    for (size_t i = 0; i < plan->owned_count; i++)
      own(&retired, plan->owned[i]);
    plan->owned_count = 0;
  } else {
    gpu_wait(); /* its kernels may still be queued */
  }
  disown_all(plan);
  if (!graph_pools_exist() && !settings.capturing)
    disown_all(&retired);
}
