/* All NCCL calls go on one stream, in program order, which rules out deadlock between groups.
 * Communicators are blocking: a failure ends the process, so none is ever aborted, and a
 * non-blocking one would start a thread for every call. */
#include "comm/nccl/collectives.h"

#include "comm/cluster.h"
#include "comm/group.h"
#include "comm/nccl/bundle.h"
#include "comm/nccl/errors.h"
#include "comm/stand_in.h"
#include "comm/timeline.h"
#include "comm/watch/watchdog.h"
#include "comm/world.h"
#include "kernels/cuda/stand_in.h"
#include "runtime/cuda.h"
#include "runtime/device.h"

#include <stdio.h>

static cudaStream_t stream;
static cudaEvent_t handover;
static gpu_progress *progress; /* made for the first call that is timed */

/* Tickets share a ring of events. An old ticket's event may have been recorded again for a later
 * one, which only makes the wait for it longer. */
enum { DONE_EVENTS = 32 };
static cudaEvent_t done[DONE_EVENTS];
static uint64_t last_ticket, last_waited;

static void release_stream(void) {
  for (int i = 0; i < DONE_EVENTS; i++)
    cudaEventDestroy(done[i]);
  cudaEventDestroy(handover);
  cudaStreamDestroy(stream);
  gpu_progress_destroy(progress);
}

static void make_stream(void) {
  int least = 0;
  int greatest = 0;
  if (world.warns_of_shared_gpu)
    fputs("gestalt: ranks share a GPU, so each has its own NCCL_HOSTID. That is slow, and meant "
          "for testing\n",
          stderr);
  if (!gpu_start())
    return;
  cuda_ok(cudaDeviceGetStreamPriorityRange(&least, &greatest), "reading stream priorities");
  cuda_ok(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest), "a new stream");
  cuda_ok(cudaEventCreateWithFlags(&handover, cudaEventDisableTiming), "a new event");
  for (int i = 0; i < DONE_EVENTS; i++)
    cuda_ok(cudaEventCreateWithFlags(&done[i], cudaEventDisableTiming), "a new event");
  at_shutdown(release_stream);
}

static void connect_group(group *members) {
  ncclUniqueId id = {{0}};
  ncclComm_t communicator = NULL;
  if (members->me == 0)
    nccl_check(ncclGetUniqueId(&id), "ncclGetUniqueId");
  mpi_check(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, group_on_host(members)), "MPI_Bcast");
  nccl_check(ncclCommInitRank(&communicator, members->size, id, members->me), "ncclCommInitRank");
  nccl_errors_follow(communicator);
  members->device = communicator;
}

void device_communicator_destroy(group *members) {
  cuda_ok(cudaStreamSynchronize(stream), "a collective");
  nccl_errors_stop();
  nccl_check(ncclCommDestroy(members->device), "ncclCommDestroy");
}

/* NCCL has no i16. Boxing only moves those, and sums them as i32. */
static ncclDataType_t type_of(gt_dtype dtype) {
  static const ncclDataType_t TYPES[] = {
      [GT_BOOL] = ncclUint8,  [GT_U8] = ncclUint8,    [GT_I32] = ncclInt32,
      [GT_I64] = ncclInt64,   [GT_F16] = ncclFloat16, [GT_BF16] = ncclBfloat16,
      [GT_F32] = ncclFloat32, [GT_F64] = ncclFloat64, [GT_I8] = ncclInt8,
      [GT_I16] = ncclFloat16};
  return TYPES[dtype];
}

static bool all_equal(const int64_t *counts, int size) {
  for (int member = 1; member < size; member++)
    if (counts[member] != counts[0])
      return false;
  return true;
}

/* NCCL's reduce-scatter and all-gather take equal pieces, so uneven ones go one root at a time. */
static void post_pieces(const collective *c) {
  ncclComm_t comm = c->members->device;
  ncclDataType_t type = type_of(c->dtype);
  size_t element = gt_dtype_size(c->dtype);
  const char *send = c->send;
  char *receive = c->receive;
  for (int peer = 0; peer < c->members->size; peer++) {
    size_t sent = c->send_counts ? (size_t)c->send_counts[peer] : 0;
    size_t received = c->receive_counts ? (size_t)c->receive_counts[peer] : 0;
    if (sent) {
      nccl_check(c->kind == GT_REDUCE_SCATTER
                     ? ncclReduce(send, c->receive, sent, type, ncclSum, peer, comm, stream)
                     : ncclSend(send, sent, type, peer, comm, stream),
                 collective_name(c->kind));
      send += sent * element;
    }
    if (received) {
      nccl_check(c->kind == GT_ALL_GATHER
                     ? ncclBroadcast(c->send, receive, received, type, peer, comm, stream)
                     : ncclRecv(receive, received, type, peer, comm, stream),
                 collective_name(c->kind));
      receive += received * element;
    }
  }
}

static void post(const collective *c) {
  ncclComm_t comm = c->members->device;
  ncclDataType_t type = type_of(c->dtype);
  size_t count = (size_t)c->count;
  ncclResult_t status = ncclSuccess;
  if (c->kind == GT_ALL_REDUCE)
    status = ncclAllReduce(c->send, c->receive, count, type, ncclSum, comm, stream);
  else if (c->kind == GT_REDUCE_SCATTER && all_equal(c->send_counts, c->members->size))
    status = ncclReduceScatter(c->send, c->receive, count, type, ncclSum, comm, stream);
  else if (c->kind == GT_ALL_GATHER && all_equal(c->receive_counts, c->members->size))
    status = ncclAllGather(c->send, c->receive, count, type, comm, stream);
  else
    post_pieces(c);
  nccl_check(status, collective_name(c->kind));
}

static void post_group(const collective *list, int count) {
  nccl_check(ncclGroupStart(), "ncclGroupStart");
  for (int i = 0; i < count; i++)
    post(&list[i]);
  nccl_check(ncclGroupEnd(), collective_name(list->kind));
}

/* The group pays one latency, which its members share. */
static void rehearse_group(const collective *list, int count) {
  double apart = 0;
  for (int i = 0; i < count; i++)
    apart += cluster_seconds(&list[i], 1);
  const double share = apart > 0 ? cluster_seconds(list, count) / apart : 0;
  for (int i = 0; i < count; i++)
    stand_in_launch(stand_in_for(&list[i]), cluster.multiprocessors,
                    share * cluster_seconds(&list[i], 1), stream);
}

static void tell_watchdog_of(const call_text *call) {
  if (!progress) {
    progress = gpu_progress_create();
    watchdog_follow_gpu(progress);
  }
  gpu_progress_enter(progress, call, stream);
}

/* A timed call begins on the stream once the compute before it is done. It cannot end until the
 * host has queued its end, so the time that the host takes to connect to the other ranks counts as
 * part of the call. */
uint64_t device_collectives_start(const collective *list, int count, const call_text *timed) {
  const char *name = collective_name(list->kind);
  if (!stream)
    make_stream();
  cuda_ok(cudaEventRecord(handover, gpu.stream), "cudaEventRecord");
  cuda_ok(cudaStreamWaitEvent(stream, handover, 0), "cudaStreamWaitEvent");
  if (timed)
    tell_watchdog_of(timed);
  for (int i = 0; i < count; i++)
    if (!list[i].members->device && !world.no_peers)
      connect_group(list[i].members);
  timeline_use_stream(TRACK_DEVICE_COLLECTIVES, stream);
  timeline_begin(name, TRACK_DEVICE_COLLECTIVES);
  list = bundle_pack(list, &count, stream);
  (world.no_peers ? rehearse_group : post_group)(list, count);
  bundle_unpack(stream);
  timeline_end(TRACK_DEVICE_COLLECTIVES);
  if (timed)
    gpu_progress_leave(progress, stream);
  cuda_ok(cudaEventRecord(done[++last_ticket % DONE_EVENTS], stream), "cudaEventRecord");
  return last_ticket;
}

void device_collectives_wait(uint64_t ticket) {
  if (ticket <= last_waited)
    return;
  if (cluster.gpus_per_host)
    stand_in_begin_wait();
  cuda_ok(cudaStreamWaitEvent(gpu.stream, done[ticket % DONE_EVENTS], 0), "cudaStreamWaitEvent");
  if (cluster.gpus_per_host)
    stand_in_end_wait();
  last_waited = ticket;
}

bool device_rehearsed_times(double *busy_seconds, double *waited_seconds) {
  if (stream && cluster.gpus_per_host)
    stand_in_read_times(busy_seconds, waited_seconds);
  return stream && cluster.gpus_per_host;
}
