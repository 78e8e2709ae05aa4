/* Times the ways of doing one piece of work against each other, on the compute stream. */
#ifndef KERNELS_CUDA_COMMON_CONTEST_H
#define KERNELS_CUDA_COMMON_CONTEST_H

#include "gestalt/types.h"

enum { MOST_ENTRANTS = 32 };

typedef struct contest {
  bool (*run)(void *context, int entrant); /* launches it once; false if it does not work */
  void *context;
  int count;
  long launch_nanoseconds; /* what the host may need for one run */
} contest;

/* The index of the fastest, or -1 if none works. It waits for the device. */
int contest_winner(const contest *rules);

/* Timing may take `first_seconds` in all, and then a small share of the time since it began. So a
 * program whose shapes keep changing does not spend its time on it. */
typedef struct timing_budget {
  double first_seconds;
  double began_at, seconds_spent;
} timing_budget;

double timing_clock(void);
bool budget_allows(const timing_budget *budget);
/* Counts the time from `started` until now. */
void budget_charge(timing_budget *budget, double started);

#endif
