#include "comm/collective.h"

#include "comm/cluster.h"
#include "comm/host.h"
#include "comm/nccl/collectives.h"
#include "comm/stand_in.h"
#include "comm/timeline.h"
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "runtime/prediction.h"
#include "runtime/settings.h"

static uint64_t post(const watched_call *call) {
  if (call->device == GT_CUDA && watching.timed) {
    const call_record first = call_record_of(call, 0);
    const call_text text = call_describe(&first);
    return device_collectives_start(call->list, call->count, &text);
  }
  if (call->device == GT_CUDA)
    return device_collectives_start(call->list, call->count, NULL);
  timeline_begin(collective_name(call->list->kind), TRACK_HOST_COLLECTIVES);
  (world.no_peers ? stand_in_on_host : host_collectives)(call->list, call->count);
  timeline_end(TRACK_HOST_COLLECTIVES);
  return 0;
}

static uint64_t imagine(const watched_call *call) {
  if (!prediction.on || call->device != GT_CUDA)
    return 0;
  const lane which = collective_lane(call->list);
  const timeline_track track =
      which == BACKGROUND ? TRACK_BACKGROUND_COLLECTIVES : TRACK_DEVICE_COLLECTIVES;
  timeline_begin(collective_name(call->list->kind), track);
  const uint64_t ticket =
      prediction_add_collective(which, cluster_seconds(call->list, call->count));
  timeline_end(track);
  return ticket;
}

uint64_t collectives_start(gt_device device, const collective *list, const purpose *purposes,
                           int count) {
  const watched_call call = {device, list, purposes, count};
  collectives_tally(list, count);
  if (world.no_peers)
    return settings.no_kernels ? imagine(&call) : post(&call);
  if (!world_check_peers(collective_name(list->kind)))
    return 0;
  watch_begin(&call);
  uint64_t ticket = post(&call);
  watch_end();
  return ticket;
}

void collectives_wait(uint64_t ticket) {
  if (ticket && settings.no_kernels)
    prediction_wait_for_collective(ticket);
  else if (ticket)
    device_collectives_wait(ticket);
}

bool collectives_rehearsed_times(double *busy_seconds, double *waited_seconds) {
  return device_rehearsed_times(busy_seconds, waited_seconds);
}
