#include "comm/host.h"

#include "comm/group.h"
#include "runtime/dtype.h"
#include "runtime/list.h"
#include "runtime/shape.h"

#include <limits.h>

int64_t host_message_limit = INT_MAX;

static MPI_Op own_sums[DTYPE_COUNT];
static LIST(MPI_Request) requests;

// NOLINTBEGIN(readability-non-const-parameter): MPI fixes these signatures
static void sum_f16(void *in, void *in_out, int *count, MPI_Datatype *type) {
  (void)type;
  const uint16_t *a = in;
  uint16_t *b = in_out;
  for (int i = 0; i < *count; i++)
    b[i] = float_to_f16(f16_to_float(a[i]) + f16_to_float(b[i]));
}

static void sum_bf16(void *in, void *in_out, int *count, MPI_Datatype *type) {
  (void)type;
  const uint16_t *a = in;
  uint16_t *b = in_out;
  for (int i = 0; i < *count; i++)
    b[i] = float_to_bf16(bf16_to_float(a[i]) + bf16_to_float(b[i]));
}

/* Open MPI's vectorised sum of bytes saturates, where a partial sum must wrap. */
static void sum_u8(void *in, void *in_out, int *count, MPI_Datatype *type) {
  (void)type;
  const uint8_t *a = in;
  uint8_t *b = in_out;
  for (int i = 0; i < *count; i++)
    b[i] = (uint8_t)(a[i] + b[i]);
}
// NOLINTEND(readability-non-const-parameter)

static MPI_Op sum_of(gt_dtype dtype) {
  MPI_User_function *const functions[DTYPE_COUNT] = {
      [GT_U8] = sum_u8, [GT_I8] = sum_u8, [GT_F16] = sum_f16, [GT_BF16] = sum_bf16};
  if (!functions[dtype])
    return MPI_SUM;
  if (!own_sums[dtype])
    mpi_check(MPI_Op_create(functions[dtype], true, &own_sums[dtype]), "MPI_Op_create");
  return own_sums[dtype];
}

static MPI_Datatype type_of(gt_dtype dtype) {
  switch (dtype) {
  case GT_I32:
    return MPI_INT32_T;
  case GT_I64:
    return MPI_INT64_T;
  case GT_F32:
    return MPI_FLOAT;
  case GT_F64:
    return MPI_DOUBLE;
  default:
    return gt_dtype_size(dtype) == 2 ? MPI_UINT16_T : MPI_UINT8_T;
  }
}

static void *element_at(const void *buffer, int64_t index, gt_dtype dtype) {
  return buffer ? (char *)buffer + index * (int64_t)gt_dtype_size(dtype) : NULL;
}

static void all_reduce(const collective *c, MPI_Comm communicator) {
  for (int64_t done = 0; done < c->count; done += host_message_limit) {
    const void *send = c->send == c->receive ? MPI_IN_PLACE : element_at(c->send, done, c->dtype);
    mpi_check(MPI_Allreduce(send, element_at(c->receive, done, c->dtype),
                            (int)min64(c->count - done, host_message_limit), type_of(c->dtype),
                            sum_of(c->dtype), communicator),
              "MPI_Allreduce");
  }
}

/* A reduce-scatter or an all-gather that is too large for MPI's int counts goes one member's piece
 * at a time. */
static void piece_by_piece(const collective *c, const int64_t *counts, MPI_Comm communicator) {
  int64_t start = 0;
  for (int root = 0; root < c->members->size; start += counts[root++]) {
    for (int64_t done = 0; done < counts[root]; done += host_message_limit) {
      int count = (int)min64(counts[root] - done, host_message_limit);
      bool mine = root == c->members->me;
      if (c->kind == GT_REDUCE_SCATTER) {
        mpi_check(MPI_Reduce(element_at(c->send, start + done, c->dtype),
                             mine ? element_at(c->receive, done, c->dtype) : NULL, count,
                             type_of(c->dtype), sum_of(c->dtype), root, communicator),
                  "MPI_Reduce");
        continue;
      }
      void *piece = element_at(c->receive, start + done, c->dtype);
      if (mine)
        memcpy(piece, element_at(c->send, done, c->dtype), (size_t)count * gt_dtype_size(c->dtype));
      mpi_check(MPI_Bcast(piece, count, type_of(c->dtype), root, communicator), "MPI_Bcast");
    }
  }
}

static void scatter_or_gather(const collective *c, MPI_Comm communicator) {
  static LIST(int) numbers;
  const int64_t *counts = c->kind == GT_ALL_GATHER ? c->receive_counts : c->send_counts;
  int size = c->members->size;
  int64_t total = 0;
  for (int member = 0; member < size; member++)
    total += counts[member];
  if (total > host_message_limit || total == 0) {
    piece_by_piece(c, counts, communicator);
    return;
  }
  numbers.count = 0;
  for (int member = 0; member < size; member++)
    LIST_PUSH(numbers, (int)counts[member]);
  for (int member = 0, start = 0; member < size; start += (int)counts[member++])
    LIST_PUSH(numbers, start);
  MPI_Datatype type = type_of(c->dtype);
  /* MPI refuses a null buffer, even for no elements. */
  char nothing = 0;
  if (c->kind == GT_ALL_GATHER)
    mpi_check(MPI_Allgatherv(c->send ? c->send : &nothing, (int)c->count, type, c->receive,
                             numbers.items, numbers.items + size, type, communicator),
              "MPI_Allgatherv");
  else
    mpi_check(MPI_Reduce_scatter(c->send, c->receive ? c->receive : &nothing, numbers.items, type,
                                 sum_of(c->dtype), communicator),
              "MPI_Reduce_scatter");
}

/* These go on the job's communicator. Making the group's own would wait for all its members, even
 * those that this rank has nothing for. */
static void post_transfers(const collective *c, bool sending) {
  const int64_t *counts = sending ? c->send_counts : c->receive_counts;
  int64_t start = 0;
  for (int peer = 0; peer < c->members->size; start += counts[peer++]) {
    for (int64_t done = 0; done < counts[peer]; done += host_message_limit) {
      int count = (int)min64(counts[peer] - done, host_message_limit);
      void *data = element_at(sending ? c->send : c->receive, start + done, c->dtype);
      MPI_Datatype type = type_of(c->dtype);
      MPI_Request request = MPI_REQUEST_NULL;
      int rank = c->members->ranks[peer];
      mpi_check(
          sending ? MPI_Isend(data, count, type, rank, TAG_EXCHANGE, world_communicator, &request)
                  : MPI_Irecv(data, count, type, rank, TAG_EXCHANGE, world_communicator, &request),
          "an exchange");
      LIST_PUSH(requests, request);
    }
  }
}

void host_collectives(const collective *list, int count) {
  for (const collective *c = list; c < list + count; c++) {
    if (c->kind == GT_ALL_REDUCE) {
      all_reduce(c, group_on_host(c->members));
    } else if (c->kind == GT_REDUCE_SCATTER || c->kind == GT_ALL_GATHER) {
      scatter_or_gather(c, group_on_host(c->members));
    } else {
      post_transfers(c, false);
      post_transfers(c, true);
    }
  }
  if (requests.count > 0)
    mpi_check(MPI_Waitall(requests.count, requests.items, MPI_STATUSES_IGNORE), "MPI_Waitall");
  requests.count = 0;
}

void host_collectives_stop(void) {
  for (gt_dtype dtype = GT_BOOL; (int)dtype < DTYPE_COUNT; dtype++)
    if (own_sums[dtype])
      MPI_Op_free(&own_sums[dtype]);
  LIST_CLEAR(requests);
}
