/* A thread that reports when this rank has waited long for others, and under GESTALT_TIMEOUT ends
 * the job. All of these are called on Gestalt's own thread, and do nothing unless the watchdog is
 * running. */
#ifndef COMM_WATCH_WATCHDOG_H
#define COMM_WATCH_WATCHDOG_H

#include "comm/watch/activity.h"
#include "comm/watch/call.h"

/* Collective. A timeout of 0 is none, and then the job goes on even if the thread cannot start. */
void watchdog_start(double timeout_seconds);
void watchdog_stop(void);

/* The host begins a call in which it may wait for other ranks. */
void watchdog_enter(const call_record *call);
/* Within that call, it has been waiting for this rank, or for NO_RANK has stopped doing so. */
void watchdog_wait_for(int rank, const call_record *call);
/* BUSY ends the call. */
void watchdog_set(activity_state state);

/* The record must last until the watchdog has stopped. */
void watchdog_follow_gpu(lane which, const gpu_progress *progress);

#endif
