/* Each lane has a stream, and a communicator of its own in each group. NCCL starts the kernels of
 * both in program order, which rules out deadlock between groups. Where it cannot, every collective
 * takes the foreground.
 *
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
#include <stdlib.h>

static const char ORDER_VARIABLE[] = "NCCL_LAUNCH_ORDER_IMPLICIT";
enum { FIRST_VERSION_WITH_ORDER = 22600, DONE_EVENTS = 64 };

/* A ticket is a call's number in its lane, and the lane. Calls share a ring of events. An old one's
 * event may have been recorded again for a later one, which only makes the wait for it longer. */
typedef struct queue {
  cudaStream_t stream;
  cudaEvent_t done[DONE_EVENTS];
  cudaEvent_t started; /* in a rehearsal: the last call's turn has come */
  uint64_t last_posted, last_waited;
  gpu_progress *progress; /* made for the first call that is timed */
} queue;

static queue queues[LANES];
static cudaEvent_t handover;

bool device_can_order_launches(void) {
  const char *wanted = getenv(ORDER_VARIABLE);
  int version = 0;
  return ncclGetVersion(&version) == ncclSuccess && version >= FIRST_VERSION_WITH_ORDER &&
         (!wanted || !*wanted || strtol(wanted, NULL, 0) != 0);
}

void device_order_launches(void) {
  setenv(ORDER_VARIABLE, "1", 1);
}

static void release_streams(void) {
  for (queue *q = queues; q < queues + LANES; q++) {
    for (int i = 0; i < DONE_EVENTS; i++)
      cudaEventDestroy(q->done[i]);
    cudaEventDestroy(q->started);
    cudaStreamDestroy(q->stream);
    gpu_progress_destroy(q->progress);
  }
  cudaEventDestroy(handover);
}

static void make_event(cudaEvent_t *event) {
  cuda_ok(cudaEventCreateWithFlags(event, cudaEventDisableTiming), "a new event");
}

static void make_streams(void) {
  int least = 0;
  int greatest = 0;
  if (world.warns_of_shared_gpu)
    fputs("gestalt: ranks share a GPU, so each has its own NCCL_HOSTID. That is slow, and meant "
          "for testing\n",
          stderr);
  if (!gpu_start())
    return;
  cuda_ok(cudaDeviceGetStreamPriorityRange(&least, &greatest), "reading stream priorities");
  for (queue *q = queues; q < queues + LANES; q++) {
    cuda_ok(cudaStreamCreateWithPriority(&q->stream, cudaStreamNonBlocking, greatest),
            "a new stream");
    make_event(&q->started);
    for (int i = 0; i < DONE_EVENTS; i++)
      make_event(&q->done[i]);
  }
  make_event(&handover);
  at_shutdown(release_streams);
}

static void connect_group(group *members, lane which) {
  ncclUniqueId id = {{0}};
  ncclComm_t communicator = NULL;
  if (members->me == 0)
    nccl_check(ncclGetUniqueId(&id), "ncclGetUniqueId");
  mpi_check(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, group_on_host(members)), "MPI_Bcast");
  nccl_check(ncclCommInitRank(&communicator, members->size, id, members->me), "ncclCommInitRank");
  nccl_errors_follow(communicator);
  members->device[which] = communicator;
}

void device_communicator_destroy(group *members) {
  for (int i = 0; i < LANES; i++)
    cuda_ok(cudaStreamSynchronize(queues[i].stream), "a collective");
  nccl_errors_stop();
  for (int i = 0; i < LANES; i++)
    if (members->device[i])
      nccl_check(ncclCommDestroy(members->device[i]), "ncclCommDestroy");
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

/* NCCL's reduce-scatter and all-gather take equal pieces. Those that were too uneven to pad go one
 * root at a time. */
static void post_pieces(const collective *c, ncclComm_t comm, cudaStream_t stream) {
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

static void post(const collective *c, ncclComm_t comm, cudaStream_t stream) {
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
    post_pieces(c, comm, stream);
  nccl_check(status, collective_name(c->kind));
}

static void post_group(const collective *list, int count, lane which) {
  nccl_check(ncclGroupStart(), "ncclGroupStart");
  for (int i = 0; i < count; i++)
    post(&list[i], list[i].members->device[which], queues[which].stream);
  nccl_check(ncclGroupEnd(), collective_name(list->kind));
}

/* As with NCCL, a call does not start before the last one in the other lane has. A call that has
 * been waited for may be on the other side of a capture's edge, where its event must not be used.
 */
static void start_in_order(lane which) {
  const queue *q = &queues[which];
  const queue *other = &queues[which == FOREGROUND ? BACKGROUND : FOREGROUND];
  if (other->last_waited < other->last_posted)
    cuda_ok(cudaStreamWaitEvent(q->stream, other->started, 0), "cudaStreamWaitEvent");
  cuda_ok(cudaEventRecord(q->started, q->stream), "cudaEventRecord");
}

/* The group pays one latency, which its members share. */
static void rehearse_group(const collective *list, int count, lane which) {
  start_in_order(which);
  double apart = 0;
  for (int i = 0; i < count; i++)
    apart += cluster_seconds(&list[i], 1);
  const double share = apart > 0 ? cluster_seconds(list, count) / apart : 0;
  for (int i = 0; i < count; i++)
    stand_in_launch(stand_in_for(&list[i]), cluster.multiprocessors,
                    share * cluster_seconds(&list[i], 1), queues[which].stream);
}

static void tell_watchdog_of(const call_text *call, lane which) {
  queue *q = &queues[which];
  if (!q->progress) {
    q->progress = gpu_progress_create();
    watchdog_follow_gpu(which, q->progress);
  }
  gpu_progress_enter(q->progress, call, q->stream);
}

/* A timed call begins on the stream once the compute before it is done. It cannot end until the
 * host has queued its end, so the time that the host takes to connect to the other ranks counts as
 * part of the call. */
uint64_t device_collectives_start(const collective *list, int count, const call_text *timed) {
  const lane which = collective_lane(list);
  const timeline_track track =
      which == BACKGROUND ? TRACK_BACKGROUND_COLLECTIVES : TRACK_DEVICE_COLLECTIVES;
  queue *q = &queues[which];
  if (!handover)
    make_streams();
  cuda_ok(cudaEventRecord(handover, gpu.stream), "cudaEventRecord");
  cuda_ok(cudaStreamWaitEvent(q->stream, handover, 0), "cudaStreamWaitEvent");
  if (timed)
    tell_watchdog_of(timed, which);
  for (int i = 0; i < count; i++)
    if (!list[i].members->device[which] && !world.no_peers)
      connect_group(list[i].members, which);
  if (!world.no_peers || cluster.gpus_per_host)
    sharing_add(which, cluster_expected()->multiprocessors, cluster_expected_seconds(list, count));
  timeline_use_stream(track, q->stream);
  timeline_begin(collective_name(list->kind), track);
  list = bundle_pack(list, &count, q->stream);
  (world.no_peers ? rehearse_group : post_group)(list, count, which);
  bundle_unpack(q->stream);
  timeline_end(track);
  if (timed)
    gpu_progress_leave(q->progress, q->stream);
  cuda_ok(cudaEventRecord(q->done[++q->last_posted % DONE_EVENTS], q->stream), "cudaEventRecord");
  return q->last_posted * LANES + which;
}

void device_collectives_wait(uint64_t ticket) {
  const lane which = (lane)(ticket % LANES);
  const uint64_t number = ticket / LANES;
  queue *q = &queues[which];
  if (number <= q->last_waited)
    return;
  if (cluster.gpus_per_host)
    stand_in_begin_wait();
  cuda_ok(cudaStreamWaitEvent(gpu.stream, q->done[number % DONE_EVENTS], 0), "cudaStreamWaitEvent");
  if (cluster.gpus_per_host)
    stand_in_end_wait();
  q->last_waited = number;
  if (number == q->last_posted)
    sharing_end(which);
}

bool device_rehearsed_times(double *busy_seconds, double *waited_seconds) {
  if (handover && cluster.gpus_per_host)
    stand_in_read_times(busy_seconds, waited_seconds);
  return handover && cluster.gpus_per_host;
}
