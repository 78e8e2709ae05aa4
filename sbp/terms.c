#include "sbp/terms.h"

#include "comm/cluster.h"
#include "kernels/kernels.h"
#include "runtime/error.h"
#include "sbp/packing.h"

#include <stdlib.h>

/* Starts a hop that has no partners yet. Gives its counts: those sent, and then those received. */
static int64_t *begin_hop(transfer *t, int members) {
  free(t->own_counts);
  t->own_counts = checked_calloc(2 * (size_t)members, sizeof(int64_t));
  t->call.kind = GT_ALL_TO_ALL;
  t->call.dtype = t->term_dtype;
  t->call.send_counts = t->own_counts;
  t->call.receive_counts = t->own_counts + members;
  return t->own_counts;
}

/* For each owner of a shard, one member of every host holds that host's terms. It is the one with
 * the owner's place among the `near` members of its host. */
static int64_t describe_hop_within_host(transfer *t, const boxing_step *step, int near) {
  const int members = step->group_size;
  const int me = group_own_index(t->call.members);
  const int first = me - me % near;
  int64_t *sent = begin_hop(t, members);
  for (int owner = 0; owner < members; owner++)
    sent[first + owner % near] += step->sends.counts[owner];
  for (int i = 0; i < near; i++)
    sent[members + first + i] = sent[me];
  t->call.count = sent[me];
  return near * sent[me];
}

static int64_t describe_hop_to_owners(transfer *t, const boxing_step *step, int near) {
  const int members = step->group_size;
  const int me = group_own_index(t->call.members);
  int64_t *sent = begin_hop(t, members);
  t->call.count = step->sends.counts[me];
  for (int i = me % near; i < members; i += near) {
    sent[i] = step->sends.counts[i];
    sent[members + i] = t->call.count;
  }
  return members / near * t->call.count;
}

static storage *create_terms(const transfer *t, int64_t count) {
  return storage_create(t->result.local.device, (size_t)count * gt_dtype_size(t->term_dtype));
}

static void make_ready(transfer *t, const boxing_step *step, int64_t received) {
  boxing_report_collective(&t->report, &t->call, step->axis);
  t->received = t->sent ? create_terms(t, received) : NULL;
  t->in_flight = t->received != NULL;
  t->call.send = t->in_flight ? t->sent->data : NULL;
  t->call.receive = t->in_flight ? t->received->data : NULL;
}

/* The owners' pieces, with those that go to one member of this host next to each other. */
static pieces by_place_on_host(const boxing_step *step, int near) {
  const int hosts = step->group_size / near;
  pieces sorted = pieces_create(step->group_size);
  for (int owner = 0; owner < step->group_size; owner++) {
    const int i = owner % near * hosts + owner / near;
    sorted.boxes[i] = step->sends.boxes[owner];
    sorted.counts[i] = step->sends.counts[owner];
  }
  return sorted;
}

void terms_pack(transfer *t, const boxing_step *step) {
  const int together = cluster_members_per_host(t->call.members);
  const int near = together < step->group_size ? together : 1;
  t->is_relayed = near > 1;
  t->sent = create_terms(t, step->sends.total);
  make_ready(t, step,
             (t->is_relayed ? describe_hop_within_host : describe_hop_to_owners)(t, step, near));
  if (!t->in_flight)
    return;
  const pieces sorted = by_place_on_host(step, near);
  pieces_copy(&t->work.local, &step->from, &sorted, step->group_size, t->sent->data, t->term_dtype,
              true);
  free(sorted.boxes);
  free(sorted.counts);
  storage_release(t->work.memory); /* only the terms travel */
  t->work.memory = NULL;
}

static void add_received(const transfer *t, int members, void *into, gt_dtype dtype) {
  const gt_device device = t->result.local.device;
  const int64_t count = t->call.count;
  int senders = 0;
  for (int member = 0; member < members; member++)
    senders += t->call.receive_counts[member] > 0;
  if (senders == 0)
    return;
  const array terms =
      array_dense(t->call.receive, t->term_dtype, device, &GT_SHAPE(senders, count));
  const array sum = array_dense(into, dtype, device, &GT_SHAPE(1, count));
  kernel_reduce(device, &(reduce_args){.function = REDUCE_SUM, .out = &sum, .in = &terms});
}

void terms_pack_sums(transfer *t, const boxing_step *step) {
  storage_release(t->sent);
  t->sent = create_terms(t, t->call.count);
  if (t->sent)
    add_received(t, step->group_size, t->sent->data, t->term_dtype);
  storage_release(t->received);
  t->is_relayed = false;
  make_ready(t, step, describe_hop_to_owners(t, step, cluster_members_per_host(t->call.members)));
}

void terms_add(const transfer *t, const boxing_step *step) {
  add_received(t, step->group_size, t->result.local.data, t->result.local.dtype);
}
