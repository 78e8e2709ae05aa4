/* GESTALT_PROFILE=FILE: a timeline of every rank's ops and collectives, in Chrome's trace format,
 * which Perfetto opens. Work on a GPU is timed on the device, and also carries an NVTX range. A
 * dry run with a cluster writes its predicted times. */
#ifndef COMM_TIMELINE_H
#define COMM_TIMELINE_H

#include "gestalt/types.h"

typedef enum timeline_track {
  TRACK_HOST_OPS,
  TRACK_HOST_COLLECTIVES,
  TRACK_DEVICE_OPS,
  TRACK_DEVICE_COLLECTIVES,
  TRACK_BACKGROUND_COLLECTIVES,
  TRACKS,
} timeline_track;

/* Collective. Fails if rank 0 cannot write the file. */
bool timeline_start(void);
/* Collective. Rank 0 writes the file. */
void timeline_stop(void);
/* For a forked child, since the file is its parent's. */
void timeline_abandon(void);

bool timeline_is_on(void);
/* A copy that lasts until timeline_stop. */
const char *timeline_keep_name(const char *name);

/* Spans on one track do not nest. The name must last until timeline_stop. */
void timeline_begin(const char *name, timeline_track track);
void timeline_end(timeline_track track);
/* Times a device track on this cudaStream_t instead of the compute stream. */
void timeline_use_stream(timeline_track track, void *stream);

#endif
