/* Collectives on device memory, over NCCL. collectives_absent.c stands in for a build without
 * CUDA. */
#ifndef COMM_NCCL_COLLECTIVES_H
#define COMM_NCCL_COLLECTIVES_H

#include "comm/collective.h"
#include "comm/watch/progress.h"

/* Whether this NCCL can start the kernels of all communicators in program order, and the
 * environment does not turn that off. The second function turns it on, before NCCL is first used.
 */
bool device_can_order_launches(void);
void device_order_launches(void);

/* Queues the list, and gives a ticket to wait for. Unless `timed` is NULL, the GPU tells the
 * watchdog when it enters that call and when it leaves. */
uint64_t device_collectives_start(const collective *list, int count, const call_text *timed);
void device_collectives_wait(uint64_t ticket);
bool device_rehearsed_times(double *busy_seconds, double *waited_seconds);
void device_communicator_destroy(group *members);

#endif
