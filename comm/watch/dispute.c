/* Circles are found by Chandy, Misra and Haas's edge chasing. A rank that has waited a while sends
 * a probe to the rank that it waits for. If that one has not sent the claim and is waiting too, it
 * passes the probe on. A probe that comes home has proved a circle. It then goes round once more,
 * to collect each rank's account of its call. */
#include "comm/watch/dispute.h"

#include "comm/group.h"
#include "comm/watch/channel.h"
#include "comm/world.h"
#include "runtime/list.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MOST_ACCOUNTS_SHOWN = 6 };

typedef struct probe {
  uint64_t needed; /* the number of the claim that the sender waits for */
  /* The wait that it began from: the rank, its peer, and the number of that claim. */
  uint64_t origin_needed;
  int origin, origin_peer;
  int64_t hops;
} probe;

typedef struct account {
  int rank;
  uint64_t form, lineage;
  call_text call;
} account;

typedef LIST(account) account_list;

static struct {
  probe *slots; /* for each rank, the latest probe that was sent to it */
  MPI_Request *requests;
  int64_t *sent;
  int64_t received;
} probes;

static bool has_reported; /* this rank has sent its account, so the job is about to end */

void disputes_start(void) {
  probes.slots = checked_calloc((size_t)world.size, sizeof *probes.slots);
  probes.requests = checked_calloc((size_t)world.size, sizeof(MPI_Request));
  probes.sent = checked_calloc((size_t)world.size, sizeof *probes.sent);
  for (int rank = 0; rank < world.size; rank++)
    probes.requests[rank] = MPI_REQUEST_NULL;
}

static probe receive_probe(int sender) {
  probe p;
  mpi_check(
      MPI_Recv(&p, sizeof p, MPI_BYTE, sender, TAG_PROBE, channel.communicator, MPI_STATUS_IGNORE),
      "MPI_Recv");
  probes.received++;
  return p;
}

/* A probe that was left unread could turn up on a communicator that the program makes later. */
void disputes_stop(void) {
  int64_t expected = 0;
  mpi_check(MPI_Reduce_scatter_block(probes.sent, &expected, 1, MPI_INT64_T, MPI_SUM,
                                     channel.communicator),
            "MPI_Reduce_scatter_block");
  while (probes.received < expected)
    receive_probe(MPI_ANY_SOURCE);
  mpi_check(MPI_Waitall(world.size, probes.requests, MPI_STATUSES_IGNORE), "MPI_Waitall");
  free(probes.slots);
  free(probes.requests);
  free(probes.sent);
}

static bool has_part(const collective *c, int rank) {
  const int member = group_index_of(c->members, rank);
  return member >= 0 && collective_joins(c, member);
}

/* In the first exchange of a group on the GPU, a peer may have no part in any. */
static int first_shared(const claim_wait *wait) {
  for (int i = 0; i < wait->call->count; i++)
    if (has_part(&wait->call->list[i], wait->peer))
      return i;
  return 0;
}

static call_record located_record(const watched_call *call, int index) {
  call_record record = call_record_of(call, index);
  record.site = error_call_site();
  return record;
}

call_record wait_record(const claim_wait *wait) {
  return located_record(wait->call, first_shared(wait));
}

static account account_of(const watched_call *call, int index) {
  const call_record record = located_record(call, index);
  return (account){world.rank, call_form(call, index), record.why.lineage, call_describe(&record)};
}

static account_list shared_accounts(const claim_wait *wait) {
  account_list list = {0};
  const int first = first_shared(wait);
  LIST_PUSH(list, account_of(wait->call, first));
  for (int i = first + 1; i < wait->call->count; i++)
    if (has_part(&wait->call->list[i], wait->peer))
      LIST_PUSH(list, account_of(wait->call, i));
  return list;
}

static bool accounts_agree(const account *a, const account *b) {
  return a->form == b->form && a->lineage == b->lineage;
}

static int by_rank(const void *a, const void *b) {
  return ((const account *)a)->rank - ((const account *)b)->rank;
}

__attribute__((noreturn)) static void end_job(account *accounts, int count, const char *detail) {
  char lines[MOST_ACCOUNTS_SHOWN * (sizeof(call_text) + 32)] = "";
  label ranks = {""};
  qsort(accounts, (size_t)count, sizeof *accounts, by_rank);
  for (int i = 0; i < count; i++) {
    const size_t used = strlen(lines);
    label_append(&ranks, "%s%d", i == 0 ? "" : i < count - 1 ? ", " : " and ", accounts[i].rank);
    snprintf(lines + used, sizeof lines - used, "  rank %d: %s\n", accounts[i].rank,
             accounts[i].call.text);
  }
  if (!*detail && accounts[0].form == accounts[1].form)
    detail = "The calls are alike, but their tensors were made by different ops, constants, writes "
             "or random draws. ";
  fatal("ranks %s disagree.\n%s%sEvery rank must make the same calls in the same order", ranks.text,
        lines, detail);
}

/* Shows the first collective that differs. */
__attribute__((noreturn)) static void report_mismatch(const claim_wait *wait,
                                                      const account_list *theirs) {
  const account_list mine = shared_accounts(&(claim_wait){wait->call, theirs->items->rank});
  int same = 0;
  while (same < mine.count && same < theirs->count &&
         accounts_agree(&mine.items[same], &theirs->items[same]))
    same++;
  account pair[] = {mine.items[min64(same, mine.count - 1)],
                    theirs->items[min64(same, theirs->count - 1)]};
  label detail = {""};
  if (mine.count != theirs->count && same == min64(mine.count, theirs->count))
    label_append(&detail, "Rank %d sends %d tensors in this call, and rank %d sends %d. ",
                 world.rank, mine.count, theirs->items->rank, theirs->count);
  end_job(pair, 2, detail.text);
}

/* Most of a long circle is often in one call, which is shown once. */
__attribute__((noreturn)) static void report_circle(account_list *circle) {
  int kept = 0;
  for (int i = 0; i < circle->count && kept < MOST_ACCOUNTS_SHOWN; i++)
    if (i == 0 || !accounts_agree(&circle->items[i], &circle->items[kept - 1]))
      circle->items[kept++] = circle->items[i];
  if (kept > 2 && accounts_agree(&circle->items[0], &circle->items[kept - 1]))
    kept--;
  end_job(circle->items, (int)max64(kept, 2), kept > 2 ? "They wait for each other. " : "");
}

/* The list is never freed, since the job ends. */
static void send_accounts(const account_list *list, int peer, int tag) {
  MPI_Request request = MPI_REQUEST_NULL;
  mpi_check(MPI_Isend(list->items, list->count * (int)sizeof(account), MPI_BYTE, peer, tag,
                      channel.communicator, &request),
            "MPI_Isend");
  MPI_Request_free(&request);
}

static bool has_message(int tag, MPI_Status *status) {
  int found = 0;
  mpi_check(MPI_Iprobe(MPI_ANY_SOURCE, tag, channel.communicator, &found, status), "MPI_Iprobe");
  return found;
}

static bool receive_accounts(int tag, account_list *list) {
  MPI_Status status;
  int bytes = 0;
  if (!has_message(tag, &status))
    return false;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  list->count = list->capacity = bytes / (int)sizeof(account);
  list->items = checked_calloc((size_t)list->count, sizeof(account));
  mpi_check(MPI_Recv(list->items, bytes, MPI_BYTE, status.MPI_SOURCE, tag, channel.communicator,
                     MPI_STATUS_IGNORE),
            "MPI_Recv");
  return true;
}

static void pass_on_circle(const claim_wait *wait, account_list *circle) {
  LIST_PUSH(*circle, account_of(wait->call, first_shared(wait)));
  send_accounts(circle, wait->peer, TAG_CIRCLE);
}

static void send_probe(const claim_wait *wait, probe p) {
  const int peer = wait->peer;
  mpi_check(MPI_Wait(&probes.requests[peer], MPI_STATUS_IGNORE), "MPI_Wait");
  p.needed = channel.received[peer] + 1;
  probes.slots[peer] = p;
  probes.sent[peer]++;
  mpi_check(MPI_Isend(&probes.slots[peer], sizeof p, MPI_BYTE, peer, TAG_PROBE,
                      channel.communicator, &probes.requests[peer]),
            "MPI_Isend");
}

void dispute_probe(const claim_wait *wait) {
  send_probe(wait, (probe){.origin_needed = channel.received[wait->peer] + 1,
                           .origin = world.rank,
                           .origin_peer = wait->peer});
}

/* A lower rank sends its own probe instead, so only the lowest of a circle reports it. */
static void follow_probe(const claim_wait *wait, int sender, probe p) {
  if (has_reported || channel.sent[sender] >= p.needed || ++p.hops > world.size)
    return;
  if (p.origin > world.rank) {
    dispute_probe(wait);
  } else if (p.origin < world.rank) {
    send_probe(wait, p);
  } else if (p.origin_peer == wait->peer && p.origin_needed == channel.received[wait->peer] + 1) {
    has_reported = true;
    pass_on_circle(wait, &(account_list){0});
  }
}

/* Where both of a pair have sent their accounts, the higher rank prints them. */
void disputes_attend(const claim_wait *wait) {
  account_list list;
  for (MPI_Status status; has_message(TAG_PROBE, &status);)
    follow_probe(wait, status.MPI_SOURCE, receive_probe(status.MPI_SOURCE));
  if (receive_accounts(TAG_MISMATCH, &list)) {
    if (!has_reported || list.items->rank < world.rank)
      report_mismatch(wait, &list);
    free(list.items);
  }
  if (!receive_accounts(TAG_CIRCLE, &list))
    return;
  if (list.items->rank == world.rank)
    report_circle(&list);
  pass_on_circle(wait, &list);
}

void dispute_mismatch(const claim_wait *wait) {
  const account_list mine = shared_accounts(wait);
  send_accounts(&mine, wait->peer, TAG_MISMATCH);
  has_reported = true;
  while (true) {
    disputes_attend(wait);
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
}
