/* One rank may make a tensor that the others do not, so long as it never sends it. So digests
 * cannot be paired by their order alone. They are paired among the tensors of one kind, which is a
 * shape, dtype and layout, and only if both ranks have made equally many of that kind since they
 * met. */
#include "comm/watch/host_data.h"

#include "comm/group.h"
#include "comm/world.h"
#include "runtime/hash.h"
#include "runtime/list.h"

#include <limits.h>

/* Later tensors of a kind share its last record. Once the list is full, new kinds go unchecked. */
enum { MOST_OF_A_KIND = 16, MOST_RECORDS = 1024 };

typedef struct data_record {
  uint64_t kind, digest;
  int64_t ordinal, total; /* among those of its kind */
  host_data_rule rule;
  int rank;
  label what;
  call_site site;
  group *members;
} data_record;

static LIST(data_record) records;
static bool has_warned;

bool host_data_is_wanted(host_data_rule rule) {
  return rule == DATA_MUST_MATCH || (warnings_are_heard() && !has_warned);
}

void host_data_note(group *members, const label *what, uint64_t digest, host_data_rule rule) {
  const uint64_t kind = hash_text(members->hash, what->text);
  data_record *last = NULL;
  for (data_record *r = records.items; r && r < records.items + records.count; r++) {
    if (r->kind == kind) {
      r->total++;
      last = r;
    }
  }
  const bool is_full = records.count == MOST_RECORDS;
  if (last && (is_full || last->total > MOST_OF_A_KIND)) {
    last->digest = hash_mix(last->digest, digest);
  } else if (!is_full) {
    const data_record made = {.kind = kind,
                              .digest = digest,
                              .ordinal = last ? last->total : 1,
                              .total = last ? last->total : 1,
                              .rule = rule,
                              .rank = world.rank,
                              .what = *what,
                              .site = error_call_site(),
                              .members = members};
    LIST_PUSH(records, made);
  }
}

static bool is_compared_in(const data_record *r, const group *meeting) {
  return r->members == meeting || meeting->size == world.size;
}

bool host_data_is_pending(const group *members) {
  for (int i = 0; i < records.count; i++)
    if (is_compared_in(&records.items[i], members))
      return true;
  return false;
}

/* Each record goes to the member before this one in its own group. Gives that rank's index in the
 * meeting, or -1 if the record stays. */
static int receiver_of(const data_record *r, const group *meeting) {
  if (!is_compared_in(r, meeting) || r->members->me == 0)
    return -1;
  return group_index_of(meeting, r->members->ranks[r->members->me - 1]);
}

/* Gives the records that other members sent, for the caller to free. */
static data_record *swap_records(group *meeting, int *count) {
  const int size = meeting->size;
  const int record_bytes = sizeof(data_record);
  int *numbers = checked_calloc(5 * (size_t)size, sizeof *numbers);
  int *sent = numbers;
  int *sent_at = sent + size;
  int *packed = sent_at + size;
  int *received = packed + size;
  int *received_at = received + size;
  for (int i = 0, to; i < records.count; i++)
    if ((to = receiver_of(&records.items[i], meeting)) >= 0)
      sent[to] += record_bytes;
  mpi_check(MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, group_on_host(meeting)),
            "MPI_Alltoall");
  for (int member = 1; member < size; member++) {
    sent_at[member] = sent_at[member - 1] + sent[member - 1];
    received_at[member] = received_at[member - 1] + received[member - 1];
  }
  data_record *mine = checked_calloc((size_t)records.count, sizeof *mine);
  for (int i = 0, to; i < records.count; i++)
    if ((to = receiver_of(&records.items[i], meeting)) >= 0)
      mine[sent_at[to] / record_bytes + packed[to]++] = records.items[i];
  *count = (received_at[size - 1] + received[size - 1]) / record_bytes;
  data_record *theirs = checked_calloc((size_t)*count, sizeof *theirs);
  mpi_check(MPI_Alltoallv(mine, sent, sent_at, MPI_BYTE, theirs, received, received_at, MPI_BYTE,
                          group_on_host(meeting)),
            "MPI_Alltoallv");
  free(mine);
  free(numbers);
  return theirs;
}

/* How many tensors a record stands for. */
static int64_t span_of(const data_record *r, const data_record *list, int count) {
  for (const data_record *next = r + 1; next < list + count; next++)
    if (next->kind == r->kind)
      return next->ordinal - r->ordinal;
  return r->total - r->ordinal + 1;
}

/* This rank's record of the same tensors, if its digest differs. */
static const data_record *contradiction(const data_record *theirs, int64_t span) {
  for (int i = 0; i < records.count; i++) {
    const data_record *r = &records.items[i];
    if (r->kind == theirs->kind && r->total == theirs->total && r->ordinal == theirs->ordinal)
      return r->digest != theirs->digest && span_of(r, records.items, records.count) == span ? r
                                                                                             : NULL;
  }
  return NULL;
}

static label sites_text(const data_record *r, int64_t span) {
  label result = {""};
  if (*r->site.text)
    label_append(&result, "  rank %d: at %s%s\n", r->rank, r->site.text,
                 span > 1 ? ", or later" : "");
  return result;
}

static void complain(const data_record *mine, const data_record *theirs) {
  const int64_t span = span_of(mine, records.items, records.count);
  if (mine->rule == DATA_MUST_MATCH)
    fatal("the ranks' data differ: ranks %d and %d gave gt_from_host different values for %s.\n%s%s"
          "Give every rank the same data. To use the first rank's, make a local tensor and pass "
          "that to gt_to_global",
          mine->rank, theirs->rank, mine->what.text, sites_text(mine, span).text,
          sites_text(theirs, span).text);
  report_warning(
      "the ranks' data differ: ranks %d and %d gave gt_from_host different values for %s.\n%s%s"
      "Each rank takes its data to be the whole tensor, and keeps only its own shard of that. To "
      "join the ranks' data, make local tensors and pass them to gt_to_global",
      mine->rank, theirs->rank, mine->what.text, sites_text(mine, span).text,
      sites_text(theirs, span).text);
}

void host_data_compare(group *members) {
  int count = 0;
  data_record *theirs = swap_records(members, &count);
  /* For each rule, the first difference that this rank found, and the lowest rank that found one.
   */
  const data_record *found[2][2] = {{NULL}};
  int finder[] = {INT_MAX, INT_MAX};
  for (const data_record *r = theirs; r < theirs + count; r++) {
    const data_record *mine = contradiction(r, span_of(r, theirs, count));
    if (mine && !found[r->rule][0]) {
      found[r->rule][0] = mine;
      found[r->rule][1] = r;
      finder[r->rule] = world.rank;
    }
  }
  mpi_check(MPI_Allreduce(MPI_IN_PLACE, finder, 2, MPI_INT, MPI_MIN, group_on_host(members)),
            "MPI_Allreduce");
  const host_data_rule rule =
      finder[DATA_MUST_MATCH] < INT_MAX ? DATA_MUST_MATCH : DATA_SHOULD_MATCH;
  if (found[rule][0] && finder[rule] == world.rank && (rule == DATA_MUST_MATCH || !has_warned))
    complain(found[rule][0], found[rule][1]);
  /* The finder never comes: it is ending the job. */
  if (rule == DATA_MUST_MATCH)
    mpi_check(MPI_Barrier(group_on_host(members)), "MPI_Barrier");
  has_warned |= finder[DATA_SHOULD_MATCH] < INT_MAX;
  free(theirs);
  int kept = 0;
  for (int i = 0; i < records.count; i++)
    if (!is_compared_in(&records.items[i], members))
      records.items[kept++] = records.items[i];
  records.count = kept;
}

void host_data_stop(void) {
  LIST_CLEAR(records);
}
