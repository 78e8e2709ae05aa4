#include "comm/watch/meeting.h"

#include "comm/group.h"
#include "comm/watch/channel.h"
#include "comm/watch/dispute.h"
#include "comm/watch/host_data.h"
#include "comm/watch/watchdog.h"
#include "comm/world.h"
#include "runtime/device.h"
#include "runtime/gpu.h"
#include "runtime/hash.h"

#include <stdlib.h>
#include <time.h>

enum {
  /* A wait spins for this long. After that it sleeps between looks, and suspects a dispute. */
  SPINNING_MILLISECONDS = 100,
  NAP_MICROSECONDS = 250,
  /* A rank that never waits for long must still clear away the probes of those that do. */
  WAITS_BETWEEN_CLEARING = 256,
};

typedef struct claim {
  uint64_t hash;
  uint64_t has_host_data; /* some member has host data for the group to compare */
} claim;

/* The claims on their way in one part of a meeting, at most one for each rank. */
static struct {
  claim *claims;
  MPI_Request *requests;
  int count;
} outgoing;

static uint64_t *pair_hashes; /* for each rank, a hash of this call's exchanges with it, or 0 */
static int *partners;         /* the ranks for which that is not 0 */

void meetings_start(void) {
  const size_t ranks = (size_t)world.size;
  channel_open();
  disputes_start();
  outgoing.claims = checked_calloc(ranks, sizeof *outgoing.claims);
  outgoing.requests = checked_calloc(ranks, sizeof(MPI_Request));
  pair_hashes = checked_calloc(ranks, sizeof *pair_hashes);
  partners = checked_calloc(ranks, sizeof *partners);
}

void meetings_stop(void) {
  disputes_stop();
  channel_close();
  free(outgoing.claims);
  free(outgoing.requests);
  free(pair_hashes);
  free(partners);
}

static void send_claim(int peer, claim mine) {
  const int slot = outgoing.count++;
  outgoing.claims[slot] = mine;
  channel.sent[peer]++;
  mpi_check(MPI_Isend(&outgoing.claims[slot], sizeof mine, MPI_BYTE, peer, TAG_CLAIM,
                      channel.communicator, &outgoing.requests[slot]),
            "MPI_Isend");
}

static void finish_sending(void) {
  mpi_check(MPI_Waitall(outgoing.count, outgoing.requests, MPI_STATUSES_IGNORE), "MPI_Waitall");
  outgoing.count = 0;
}

static bool has_come(MPI_Request *request) {
  int done = 0;
  mpi_check(MPI_Test(request, &done, MPI_STATUS_IGNORE), "MPI_Test");
  return done;
}

static bool comes_soon(MPI_Request *request) {
  if (has_come(request))
    return true;
  for (const double start = MPI_Wtime(); MPI_Wtime() - start < SPINNING_MILLISECONDS / 1e3;)
    if (has_come(request))
      return true;
  return false;
}

/* While this rank's GPU still has work, the call could not have started anyway. */
static void wait_long(const claim_wait *wait, MPI_Request *request) {
  const call_record record = wait_record(wait);
  const bool follows_gpu = wait->call->device == GT_CUDA && !settings.capturing;
  watchdog_wait_for(wait->peer, &record);
  dispute_probe(wait);
  while (!has_come(request)) {
    watchdog_set(follows_gpu && gpu_is_busy() ? WAITS_BEHIND_GPU : WAITS);
    disputes_attend(wait);
    nanosleep(&(struct timespec){.tv_nsec = NAP_MICROSECONDS * 1000L}, NULL);
  }
  watchdog_wait_for(NO_RANK, &record);
}

static claim receive_claim(const watched_call *call, int peer, uint64_t expected) {
  static unsigned waits;
  const claim_wait wait = {call, peer};
  claim theirs;
  MPI_Request request = MPI_REQUEST_NULL;
  mpi_check(
      MPI_Irecv(&theirs, sizeof theirs, MPI_BYTE, peer, TAG_CLAIM, channel.communicator, &request),
      "MPI_Irecv");
  if (++waits % WAITS_BETWEEN_CLEARING == 0)
    disputes_attend(&wait);
  if (!comes_soon(&request))
    wait_long(&wait, &request);
  channel.received[peer]++;
  if (theirs.hash != expected)
    dispute_mismatch(&wait);
  return theirs;
}

static uint64_t add_collective(uint64_t hash, const watched_call *call, int index) {
  return hash_mix(hash_mix(hash, call_form(call, index)), call->purposes[index].lineage) | 1;
}

/* The ranks of an exchange meet in pairs, since each waits only for its own partners. */
static void meet_in_pairs(const watched_call *call) {
  int count = 0;
  for (int i = 0; i < call->count; i++) {
    const collective *c = &call->list[i];
    for (int member = 0; c->kind == GT_EXCHANGE && member < c->members->size; member++) {
      const int peer = c->members->ranks[member];
      if (peer == world.rank || !collective_joins(c, member))
        continue;
      if (!pair_hashes[peer])
        partners[count++] = peer;
      pair_hashes[peer] = add_collective(pair_hashes[peer], call, i);
    }
  }
  for (int i = 0; i < count; i++)
    send_claim(partners[i], (claim){pair_hashes[partners[i]]});
  for (int i = 0; i < count; i++) {
    receive_claim(call, partners[i], pair_hashes[partners[i]]);
    pair_hashes[partners[i]] = 0;
  }
  if (count > 0)
    finish_sending();
}

/* A dissemination barrier: after log2(size) rounds, each member has heard from all the others,
 * directly or through members that agreed with them. */
static void meet_as_group(const watched_call *call, group *members, uint64_t hash) {
  const int size = members->size;
  claim mine = {hash, host_data_is_pending(members)};
  for (int distance = 1; distance < size; distance *= 2) {
    send_claim(members->ranks[(members->me + distance) % size], mine);
    mine.has_host_data |=
        receive_claim(call, members->ranks[(members->me + size - distance) % size], hash)
            .has_host_data;
  }
  finish_sending();
  if (mine.has_host_data)
    host_data_compare(members);
}

/* NCCL needs all of a group's members to connect it, even for an exchange. */
static bool needs_whole_group(const watched_call *call, const collective *c) {
  return c->kind != GT_EXCHANGE ||
         (call->device == GT_CUDA && !c->members->device[collective_lane(c)]);
}

void meeting_hold(const watched_call *call) {
  meet_in_pairs(call);
  for (int i = 0; i < call->count; i++) {
    group *members = call->list[i].members;
    if (needs_whole_group(call, &call->list[i]))
      members->claim = add_collective(members->claim, call, i);
  }
  for (int i = 0; i < call->count; i++) {
    group *members = call->list[i].members;
    if (members->claim)
      meet_as_group(call, members, members->claim);
    members->claim = 0;
  }
}
