#include "comm/collective.h"

#include "comm/private.h"
#include "comm/timeline.h"
#include "runtime/dry_run.h"

const char *collective_name(gt_collective kind) {
  static const char *const NAMES[] = {"all-reduce", "reduce-scatter", "all-gather", "all-to-all",
                                      "exchange"};
  return NAMES[kind];
}

int64_t collective_bytes(const collective *c) {
  int64_t elements = c->kind == GT_ALL_REDUCE || c->kind == GT_ALL_GATHER ? c->count : 0;
  if (c->kind != GT_ALL_REDUCE && c->kind != GT_ALL_GATHER)
    for (int member = 0; member < c->members->size; member++)
      if (c->kind == GT_REDUCE_SCATTER || member != c->members->me)
        elements += c->send_counts[member];
  return elements * (int64_t)gt_dtype_size(c->dtype);
}

uint64_t collectives_start(gt_device device, const collective *list, int count,
                           const watched_call *timed) {
  for (int i = 0; i < count; i++) {
    collectives_so_far.counts[list[i].route][list[i].kind]++;
    collectives_so_far.bytes[list[i].route][list[i].kind] += collective_bytes(&list[i]);
  }
  if (dry_run)
    return 0;
  if (device == GT_CUDA)
    return device_collectives_start(list, count, timed);
  timeline_begin(collective_name(list->kind), TRACK_HOST_COLLECTIVES);
  host_collectives(list, count);
  timeline_end(TRACK_HOST_COLLECTIVES);
  return 0;
}

void collectives_wait(uint64_t ticket) {
  if (ticket)
    device_collectives_wait(ticket);
}
