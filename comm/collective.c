#include "comm/collective.h"

#include "comm/host.h"
#include "comm/nccl/collectives.h"
#include "comm/timeline.h"
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "runtime/device.h"

static uint64_t post(gt_device device, const collective *list, int count,
                     const watched_call *timed) {
  if (device == GT_CUDA)
    return device_collectives_start(list, count, timed);
  timeline_begin(collective_name(list->kind), TRACK_HOST_COLLECTIVES);
  host_collectives(list, count);
  timeline_end(TRACK_HOST_COLLECTIVES);
  return 0;
}

uint64_t collectives_start(gt_device device, const collective *list, const label *purposes,
                           int count) {
  collectives_tally(list, count);
  if (world.no_peers || !world_check_peers(collective_name(list->kind)))
    return 0;
  const watched_call *timed = watch_begin_collectives(list, purposes, count);
  /* If the host blocks while it queues the call, it may only be waiting for its own GPU's earlier
   * work, so the GPU times the call instead. During a capture the GPU runs nothing, and cannot. */
  if (device == GT_CUDA && !settings.capturing)
    watch_end();
  uint64_t ticket = post(device, list, count, timed);
  watch_end();
  return ticket;
}

void collectives_wait(uint64_t ticket) {
  if (ticket)
    device_collectives_wait(ticket);
}
