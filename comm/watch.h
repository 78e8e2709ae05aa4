/* Watching the calls in which ranks meet, for GESTALT_CHECK and GESTALT_TIMEOUT. */
#ifndef COMM_WATCH_H
#define COMM_WATCH_H

#include "comm/collective.h"

typedef struct watch_settings {
  bool ranks, finite, timed;
  bool calls; /* are described and watched, for `ranks` or `timed` */
} watch_settings;
extern watch_settings watching;

/* Collective. Every rank takes rank 0's variables, since a launcher may not pass them to all. */
bool watch_start(void);
/* Collective. Meets the other ranks once more, so that one that ends early is noticed. That call
 * lasts until watch_stop, which needs no MPI, so the libraries' own shutdown is timed too. */
void watch_begin_shutdown(void);
void watch_stop(void);

/* These go round a call that every rank makes. The text must be the same on all of them. */
void watch_begin(const char *format, ...) GT_PRINTF(1, 2);
void watch_end(void);

/* collectives_start, watched. Each purpose is the op, tensor and layouts that its collective
 * serves. They are read only if `watching.calls`. */
uint64_t collectives_start_for(gt_device device, const collective *list, const label *purposes,
                               int count);

/* Collective among the members. Ends the job unless all give the same digest of `what`. */
void watch_copies(const group *members, const char *what, uint64_t digest);

#endif
