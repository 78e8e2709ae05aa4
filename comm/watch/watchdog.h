/* A thread that ends the job when this rank, or its GPU, has waited too long for others. All of
 * these are called on Gestalt's own thread, and do nothing unless the watchdog has been started. */
#ifndef COMM_WATCH_WATCHDOG_H
#define COMM_WATCH_WATCHDOG_H

#include "comm/watch/progress.h"

/* Collective. */
void watchdog_start(double seconds);
void watchdog_stop(void);

/* Call these before and after the host waits for other ranks. */
void watchdog_enter(const watched_call *call);
void watchdog_leave(void);

/* The record must last until the watchdog has stopped. */
void watchdog_follow_gpu(const gpu_progress *progress);

#endif
