#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/process.h"

#include <nvtx3/nvToolsExt.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 80 };

gpu_info gpu;
static fault *fault_page;
static cudaEvent_t handover;

/* These come from a kernel, and are then given by whichever call is made next. */
static bool is_kernel_fault(cudaError_t status) {
  return status == cudaErrorIllegalAddress || status == cudaErrorMisalignedAddress ||
         status == cudaErrorInvalidAddressSpace || status == cudaErrorIllegalInstruction ||
         status == cudaErrorLaunchFailure || status == cudaErrorAssert;
}

/* gt_init has started CUDA's driver, which does not survive a fork, and whose locks may be held. */
static bool is_usable(void) {
  return !process_is_forked ||
         fail_alone("a forked process cannot use the GPU. Use the cpu device there, or start the "
                    "process with exec, as multiprocessing's \"spawn\" does");
}

bool cuda_ok(cudaError_t status, const char *what) {
  if (status == cudaSuccess)
    return true;
  cudaGetLastError();
  return fail_alone(
      "CUDA failed in %s: %s%s", what, cudaGetErrorString(status),
      is_kernel_fault(status)
          ? ". An earlier kernel may be the cause, which CUDA_LAUNCH_BLOCKING=1 will name"
          : "");
}

bool cuda_find_in_driver(const char *name, void *function) {
#if CUDART_VERSION >= 12050
  const unsigned version = 12000;
  cudaGetDriverEntryPointByVersion(name, function, version, cudaEnableDefault, NULL);
#else
  cudaGetDriverEntryPoint(name, function, cudaEnableDefault, NULL);
#endif
  return cudaGetLastError() == cudaSuccess && *(void **)function;
}

int gpu_count(void) {
  int count = 0;
  if (process_is_forked || cudaGetDeviceCount(&count) == cudaSuccess)
    return count;
  cudaGetLastError();
  return 0;
}

void gpu_choose(int index) {
  gpu.index = index;
}

bool gpu_uuid(char uuid[GPU_UUID_BYTES]) {
  struct cudaDeviceProp properties;
  if (!cuda_ok(cudaGetDeviceProperties(&properties, gpu.index), "cudaGetDeviceProperties"))
    return false;
  memcpy(uuid, properties.uuid.bytes, GPU_UUID_BYTES);
  return true;
}

static struct cudaDeviceProp description;

static bool read_description(void) {
  return gpu_count() > 0 &&
         cuda_ok(cudaGetDeviceProperties(&description, gpu.index), "cudaGetDeviceProperties");
}

const char *gpu_name(void) {
  return read_description() ? description.name : NULL;
}

size_t gpu_memory(void) {
  return read_description() ? description.totalGlobalMem : 0;
}

int gpu_index(void) {
  return gpu.index;
}

void *gpu_stream(void) {
  return gpu.stream;
}

static bool read_properties(void) {
  struct cudaDeviceProp properties;
  if (!cuda_ok(cudaGetDeviceProperties(&properties, gpu.index), "cudaGetDeviceProperties"))
    return false;
  gpu.architecture = properties.major * 10 + properties.minor;
  gpu.multiprocessors = properties.multiProcessorCount;
  gpu.shared_bytes_per_block = (int)properties.sharedMemPerBlockOptin;
  gpu.l2_bytes = properties.l2CacheSize;
  return gpu.architecture >= OLDEST_ARCHITECTURE ||
         fail_alone("%s is sm_%d, and Gestalt needs sm_%d or later. Use the cpu device",
                    properties.name, gpu.architecture, OLDEST_ARCHITECTURE);
}

static bool make_fault_page(void) {
  void *page = NULL;
  void *claim = NULL;
  if (!cuda_ok(cudaHostAlloc(&page, sizeof(fault), cudaHostAllocMapped), "cudaHostAlloc") ||
      !cuda_ok(cudaMalloc(&claim, sizeof(int)), "cudaMalloc"))
    return false;
  fault_page = page;
  *fault_page = (fault){.claim = claim};
  return gpu_set_bytes(claim, 0, sizeof(int));
}

bool gpu_start(void) {
  if (gpu_started())
    return true;
  if (!is_usable())
    return false;
  if (gpu_count() == 0)
    return fail_alone("the cuda device was asked for, but no GPU is visible. Use the cpu device");
  return cuda_ok(cudaSetDevice(gpu.index), "cudaSetDevice") && read_properties() &&
         cuda_ok(cudaStreamCreateWithFlags(&gpu.stream, cudaStreamNonBlocking), "a new stream") &&
         cuda_ok(cudaEventCreateWithFlags(&handover, cudaEventDisableTiming), "a new event") &&
         make_fault_page();
}

bool gpu_started(void) {
  return fault_page != NULL && !process_is_forked;
}

void gpu_stop(void) {
  if (!gpu_started())
    return;
  cudaStreamSynchronize(gpu.stream);
  cudaFree(fault_page->claim);
  cudaFreeHost(fault_page);
  cudaEventDestroy(handover);
  cudaStreamDestroy(gpu.stream);
  fault_page = NULL;
}

fault *gpu_fault_record(void) {
  return gpu_started() ? fault_page : NULL;
}

static struct {
  int depth;
  uint64_t calls, present;
} blocking;

void gpu_blocking_begin(void) {
  if (blocking.depth++ == 0)
    __atomic_store_n(&blocking.present, ++blocking.calls, __ATOMIC_RELAXED);
}

void gpu_blocking_end(void) {
  if (--blocking.depth == 0)
    __atomic_store_n(&blocking.present, 0, __ATOMIC_RELAXED);
}

uint64_t gpu_blocking_call(void) {
  return __atomic_load_n(&blocking.present, __ATOMIC_RELAXED);
}

static cudaError_t end_blocking(cudaError_t status) {
  gpu_blocking_end();
  return status;
}

#define BLOCKING(call) (gpu_blocking_begin(), end_blocking(call))

void *gpu_allocate(size_t bytes) {
  void *data = NULL;
  cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation)
    cudaGetLastError();
  else
    cuda_ok(status, "cudaMalloc");
  return status == cudaSuccess ? data : NULL;
}

void gpu_free(void *data) {
  if (process_is_forked)
    return;
  /* Kernels that use the memory may still be queued. */
  BLOCKING(cudaStreamSynchronize(gpu.stream));
  cuda_ok(BLOCKING(cudaFree(data)), "cudaFree");
}

/* CUDA stages ordinary host memory before it returns, but reads pinned memory later. */
bool gpu_copy(void *to, const void *from, size_t bytes) {
  struct cudaPointerAttributes source;
  return is_usable() && cuda_ok(cudaPointerGetAttributes(&source, from), "a copy") &&
         cuda_ok(BLOCKING(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu.stream)),
                 "a copy") &&
         (source.type != cudaMemoryTypeHost || gpu_wait());
}

bool gpu_set_bytes(void *to, int byte, size_t bytes) {
  return is_usable() &&
         cuda_ok(BLOCKING(cudaMemsetAsync(to, byte, bytes, gpu.stream)), "cudaMemsetAsync");
}

bool gpu_wait(void) {
  return is_usable() &&
         cuda_ok(BLOCKING(cudaStreamSynchronize(gpu.stream)), "work launched earlier");
}

/* Some versions of CUDA keep "not ready" as the last error, which the next launch would report. */
bool gpu_is_busy(void) {
  if (!gpu_started())
    return false;
  const cudaError_t status = cudaStreamQuery(gpu.stream);
  if (status != cudaErrorNotReady)
    return !cuda_ok(status, "work launched earlier");
  cudaGetLastError();
  return true;
}

bool memory_is_reachable(gt_device device, const void *data) {
  struct cudaPointerAttributes found;
  if (!gpu_started() || !cuda_ok(cudaPointerGetAttributes(&found, data), "looking up an address"))
    return device == GT_CPU;
  if (found.type == cudaMemoryTypeDevice)
    return device == GT_CUDA && found.device == gpu.index;
  return device == GT_CPU || found.type != cudaMemoryTypeUnregistered;
}

/* A DLPack deleter may call this on a thread whose current device is another. */
static bool order_streams(cudaStream_t first, cudaStream_t second) {
  int current = 0;
  if (!is_usable() || !cuda_ok(cudaGetDevice(&current), "cudaGetDevice"))
    return false;
  const bool done = (current == gpu.index || cuda_ok(cudaSetDevice(gpu.index), "cudaSetDevice")) &&
                    cuda_ok(cudaEventRecord(handover, first), "cudaEventRecord") &&
                    cuda_ok(cudaStreamWaitEvent(second, handover, 0), "cudaStreamWaitEvent");
  return (current == gpu.index || cuda_ok(cudaSetDevice(current), "cudaSetDevice")) && done;
}

bool gpu_follow_stream(void *stream) {
  return order_streams(stream, gpu.stream);
}

bool gpu_lead_stream(void *stream) {
  return order_streams(gpu.stream, stream);
}

bool gpu_capture_begin(void) {
  /* Relaxed, because the graph's memory pool calls cudaMalloc while the capture is open. */
  settings.capturing =
      is_usable() && cuda_ok(cudaStreamBeginCapture(gpu.stream, cudaStreamCaptureModeRelaxed),
                             "cudaStreamBeginCapture");
  return settings.capturing;
}

gpu_graph *gpu_capture_end(bool keep) {
  cudaGraph_t graph = NULL;
  cudaGraphExec_t executable = NULL;
  settings.capturing = false;
  cudaError_t status = cudaStreamEndCapture(gpu.stream, &graph);
  if (!keep)
    cudaGetLastError();
  else if (cuda_ok(status, "cudaStreamEndCapture"))
    cuda_ok(cudaGraphInstantiate(&executable, graph, cudaGraphInstantiateFlagUseNodePriority),
            "cudaGraphInstantiate");
  if (graph)
    cudaGraphDestroy(graph);
  return (gpu_graph *)executable;
}

bool gpu_graph_launch(gpu_graph *graph) {
  return is_usable() &&
         cuda_ok(BLOCKING(cudaGraphLaunch((cudaGraphExec_t)graph, gpu.stream)), "cudaGraphLaunch");
}

void gpu_graph_destroy(gpu_graph *graph) {
  if (process_is_forked)
    return;
  gpu_wait();
  cuda_ok(cudaGraphExecDestroy((cudaGraphExec_t)graph), "cudaGraphExecDestroy");
}

void gpu_range_push(const char *name) {
  nvtxRangePushA(name);
}

void gpu_range_pop(void) {
  nvtxRangePop();
}

gpu_mark *gpu_mark_now(void *stream) {
  cudaEvent_t event = NULL;
  if (cuda_ok(cudaEventCreate(&event), "a new event"))
    cuda_ok(cudaEventRecord(event, stream ? stream : gpu.stream), "cudaEventRecord");
  return (gpu_mark *)event;
}

double gpu_mark_seconds(gpu_mark *earlier, gpu_mark *later) {
  float milliseconds = 0;
  if (cuda_ok(cudaEventSynchronize((cudaEvent_t)later), "work launched earlier"))
    cuda_ok(cudaEventElapsedTime(&milliseconds, (cudaEvent_t)earlier, (cudaEvent_t)later),
            "cudaEventElapsedTime");
  return (double)milliseconds * 1e-3;
}

void gpu_mark_destroy(gpu_mark *mark) {
  cudaEventDestroy((cudaEvent_t)mark);
}
