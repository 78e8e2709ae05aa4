/* What the rest of the library needs from CUDA, without CUDA's types. gpu_cuda.c implements it,
 * and gpu_absent.c stands in for a build without CUDA. */
#ifndef RUNTIME_GPU_H
#define RUNTIME_GPU_H

#include "runtime/fault.h"

GT_BEGIN_DECLS

void *gpu_allocate(size_t bytes);
void gpu_free(void *data);
bool gpu_copy(void *to, const void *from, size_t bytes);
bool gpu_set_bytes(void *to, int byte, size_t bytes);
bool gpu_wait(void);
/* Whether the compute stream has work left. Not during a capture. */
bool gpu_is_busy(void);
/* These go round a CUDA call that blocks when the GPU is far behind, and may nest. */
void gpu_blocking_begin(void);
void gpu_blocking_end(void);
/* For any thread. 0 outside such a call, and otherwise a number that tells it from the others. */
uint64_t gpu_blocking_call(void);
/* Whether kernels on a device can use the memory at this address. */
bool memory_is_reachable(gt_device device, const void *data);
/* NULL until the GPU has started. */
fault *gpu_fault_record(void);
void gpu_stop(void);
/* The model, or NULL if there is no GPU. */
const char *gpu_name(void);
/* In bytes, or 0 if there is no GPU. */
size_t gpu_memory(void);
int gpu_index(void);
/* The compute stream, a cudaStream_t. */
void *gpu_stream(void);

/* Orders the compute stream after what is on the caller's cudaStream_t, and the reverse. */
bool gpu_follow_stream(void *stream);
bool gpu_lead_stream(void *stream);

/* Records launches on the compute stream as a CUDA graph instead of running them. */
typedef struct gpu_graph gpu_graph;
bool gpu_capture_begin(void);
/* Always ends the capture. Gives NULL if it failed, or if `keep` is false. */
gpu_graph *gpu_capture_end(bool keep);
bool gpu_graph_launch(gpu_graph *graph);
void gpu_graph_destroy(gpu_graph *graph);

/* An NVTX range, which costs almost nothing unless a profiler is attached. */
void gpu_range_push(const char *name);
void gpu_range_pop(void);

/* A point in a cudaStream_t, or for NULL in the compute stream, for profiles. */
typedef struct gpu_mark gpu_mark;
gpu_mark *gpu_mark_now(void *stream);
/* Waits for `later`. */
double gpu_mark_seconds(gpu_mark *earlier, gpu_mark *later);
void gpu_mark_destroy(gpu_mark *mark);

GT_END_DECLS
#endif
