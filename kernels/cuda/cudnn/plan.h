/* A cuDNN operation graph and the engine that runs it. Zero a plan, describe the graph with
 * graph.h, compile it once and run it any number of times. */
#ifndef KERNELS_CUDA_CUDNN_PLAN_H
#define KERNELS_CUDA_CUDNN_PLAN_H

#include "gestalt/types.h"

#include <cudnn.h>

enum { CUDNN_PLAN_BINDINGS = 24, CUDNN_PLAN_OPERATIONS = 32 };

typedef cudnnBackendDescriptor_t cudnn_descriptor;

/* Where a tensor that is not virtual lies when the plan runs. */
typedef struct cudnn_binding {
  enum { BOUND_TO_OPERAND, BOUND_TO_SCRATCH, BOUND_TO_SCALAR } kind;
  int64_t id;
  size_t place; /* an operand's index, or a byte offset into the scratch memory */
  float scalar;
} cudnn_binding;

/* One way to run a graph, and the workspace that it needs. */
typedef struct cudnn_engine {
  cudnn_descriptor execution;
  size_t bytes;
} cudnn_engine;

typedef struct cudnn_plan {
  /* The first failure. Every later step does nothing, so only compiling needs a check. */
  cudnnStatus_t status;
  cudnn_descriptor *owned;
  size_t owned_count;
  cudnn_descriptor operations[CUDNN_PLAN_OPERATIONS];
  cudnn_binding bindings[CUDNN_PLAN_BINDINGS];
  int operation_count, binding_count;
  int64_t tensor_count;
  size_t scratch_bytes;
  cudnn_engine engine;
  bool captured; /* a CUDA graph may launch its kernels, which last only as long as it does */
} cudnn_plan;

/* A new descriptor, which the plan owns. */
cudnn_descriptor cudnn_describe(cudnn_plan *plan, cudnnBackendDescriptorType_t type);
void cudnn_set(cudnn_plan *plan, cudnn_descriptor target, cudnnBackendAttributeName_t name,
               cudnnBackendAttributeType_t type, int64_t count, const void *values);
void cudnn_link(cudnn_plan *plan, cudnn_descriptor target, cudnnBackendAttributeName_t name,
                cudnn_descriptor value);
void cudnn_finalize(cudnn_plan *plan, cudnn_descriptor target);

#define CUDNN_NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

typedef struct cudnn_limits {
  unsigned refused_notes; /* CUDNN_NOTE bits */
  size_t most_bytes;
  bool precompiled; /* only engines that need no compiler, and so build in a moment */
} cudnn_limits;

/* Builds up to `most` engines, in the order of cuDNN's heuristics, and says how many. The plan owns
 * them, and the caller sets one as its `engine`. A failure is left in `status`, not raised. */
int cudnn_plan_engines(cudnn_plan *plan, const cudnn_limits *limits, cudnn_engine *engines,
                       int most);
/* Takes the first engine, in the order of cuDNN's heuristics, that builds and that obeys
 * settings.deterministic. That can take a second. A failure is left in `status`, not raised. */
void cudnn_plan_compile(cudnn_plan *plan);
/* Launches on the compute stream. Raises an error that names `what` if the plan has failed. */
void cudnn_plan_run(cudnn_plan *plan, void *const *operands, const char *what);
/* The same in the caller's workspace, of scratch_bytes + engine.bytes, and raising no error. */
cudnnStatus_t cudnn_plan_execute(cudnn_plan *plan, void *const *operands, char *workspace);
/* Raises an error that names `what` unless the status is success. */
bool cudnn_ok(cudnnStatus_t status, const char *what);
/* Releases what a plan refers to, as a cache's `destroy`: if it was captured, at the first such
 * call that finds no graph left, or at shutdown. */
void cudnn_plan_destroy(void *value);

#endif
