/* Each claim goes straight to the call's other ranks, and all go on one communicator. Two ranks see
 * their meetings in the same order, so the claims pair up even where the calls themselves would
 * have used different communicators. */
#include "comm/watch/comparison.h"

#include "comm/mpi.h"
#include "comm/world.h"
#include "runtime/error.h"
#include "runtime/list.h"

#include <stdlib.h>
#include <string.h>

typedef struct meeting {
  int peer;
  claim mine, theirs;
} meeting;

static MPI_Comm check_communicator = MPI_COMM_NULL;
static LIST(meeting) meetings;

void comparison_start(void) {
  mpi_check(MPI_Comm_dup(world_communicator, &check_communicator), "MPI_Comm_dup");
}

void comparison_stop(void) {
  mpi_check(MPI_Comm_free(&check_communicator), "MPI_Comm_free");
  LIST_CLEAR(meetings);
}

void comparison_add(int peer, const claim *mine) {
  LIST_PUSH(meetings, ((meeting){.peer = peer, .mine = *mine}));
}

static void compare(const meeting *m) {
  bool lower = world.rank < m->peer;
  int first = lower ? world.rank : m->peer;
  int second = lower ? m->peer : world.rank;
  if (strcmp(m->mine.call.text, m->theirs.call.text) != 0)
    fatal("ranks %d and %d disagree.\n  rank %d: %s\n  rank %d: %s\nEvery rank must make the same "
          "calls in the same order",
          first, second, first, (lower ? &m->mine : &m->theirs)->call.text, second,
          (lower ? &m->theirs : &m->mine)->call.text);
  if (m->mine.digest != m->theirs.digest)
    fatal("ranks %d and %d hold different values in %s. Give a broadcast tensor the same data on "
          "every rank",
          first, second, m->mine.call.text);
}

/* Each answer is compared as it arrives, since a rank that is in the wrong call may keep other
 * ranks from ever answering. */
void comparison_run(void) {
  int count = meetings.count;
  if (count == 0)
    return;
  MPI_Request *requests = checked_calloc(2 * (size_t)count, sizeof(MPI_Request));
  for (int i = 0; i < count; i++) {
    meeting *m = &meetings.items[i];
    mpi_check(MPI_Irecv(&m->theirs, sizeof(claim), MPI_BYTE, m->peer, 0, check_communicator,
                        &requests[i]),
              "MPI_Irecv");
    mpi_check(MPI_Isend(&m->mine, sizeof(claim), MPI_BYTE, m->peer, 0, check_communicator,
                        &requests[count + i]),
              "MPI_Isend");
  }
  for (int left = count; left > 0; left--) {
    int index = 0;
    mpi_check(MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE), "MPI_Waitany");
    compare(&meetings.items[index]);
  }
  mpi_check(MPI_Waitall(count, requests + count, MPI_STATUSES_IGNORE), "MPI_Waitall");
  free(requests);
  meetings.count = 0;
}
