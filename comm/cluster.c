#include "comm/cluster.h"

#include "comm/group.h"

#include <math.h>
#include <stdlib.h>

cluster_description cluster;

static int *real_hosts;

/* The links of comm/clusters/h100.json. */
static const cluster_description H100 = {8, 350e9, 47e9, 30e-6, 30e-6, 16};

void cluster_set_hosts(int *hosts) {
  free(real_hosts);
  real_hosts = hosts;
}

const cluster_description *cluster_expected(void) {
  return cluster.gpus_per_host ? &cluster : &H100;
}

static int host_of(const group *members, int member) {
  const int rank = members->ranks[member];
  if (cluster.gpus_per_host)
    return rank / cluster.gpus_per_host;
  return real_hosts ? real_hosts[rank] : 0;
}

static bool is_on_this_host(const group *members, int member) {
  return host_of(members, member) == host_of(members, members->me);
}

int cluster_members_per_host(const group *members) {
  int together = 1;
  while (together < members->size && host_of(members, together) == host_of(members, 0))
    together++;
  bool is_even = members->size % together == 0;
  for (int member = 1; member < members->size; member++)
    is_even &=
        (host_of(members, member) == host_of(members, member - 1)) == (member % together > 0);
  return is_even ? together : 1;
}

/* Rings go through every member's network card, so a host's members add up their speeds. */
static double ring_seconds(const collective *c, bool *crosses) {
  const cluster_description *links = cluster_expected();
  const int size = c->members->size;
  const int64_t *counts = c->kind == GT_ALL_GATHER ? c->receive_counts : c->send_counts;
  double elements = c->kind == GT_ALL_REDUCE ? 2.0 * (double)c->count : 0;
  int here = 0;
  for (int member = 0; member < size; member++) {
    here += is_on_this_host(c->members, member);
    elements += c->kind == GT_ALL_REDUCE ? 0 : (double)counts[member];
  }
  *crosses |= here < size;
  const double speed =
      here < size ? fmin(links->bytes_within, here * links->bytes_between) : links->bytes_within;
  return elements * (double)gt_dtype_size(c->dtype) * (size - 1) / size / speed;
}

/* Both kinds of link carry both directions at once. */
static double exchange_seconds(const collective *c, bool *crosses) {
  const cluster_description *links = cluster_expected();
  double sent[2] = {0};
  double received[2] = {0};
  for (int member = 0; member < c->members->size; member++) {
    if (member == c->members->me)
      continue;
    const bool is_far = !is_on_this_host(c->members, member);
    sent[is_far] += (double)c->send_counts[member];
    received[is_far] += (double)c->receive_counts[member];
  }
  *crosses |= sent[true] + received[true] > 0;
  return (double)gt_dtype_size(c->dtype) *
         fmax(fmax(sent[false], received[false]) / links->bytes_within,
              fmax(sent[true], received[true]) / links->bytes_between);
}

double cluster_expected_seconds(const collective *list, int count) {
  const cluster_description *links = cluster_expected();
  double seconds = 0;
  bool crosses = false;
  for (const collective *c = list; c < list + count; c++)
    seconds += (c->kind == GT_ALL_TO_ALL || c->kind == GT_EXCHANGE ? exchange_seconds
                                                                   : ring_seconds)(c, &crosses);
  return seconds + (crosses ? links->seconds_between : links->seconds_within);
}

double cluster_seconds(const collective *list, int count) {
  return cluster.gpus_per_host ? cluster_expected_seconds(list, count) : 0;
}
