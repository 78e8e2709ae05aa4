/* A build without CUDA, in which no placement is on a GPU. */
#include "comm/nccl/collectives.h"

#include "runtime/device.h"

bool device_can_order_launches(void) {
  return false;
}

void device_order_launches(void) {
}

uint64_t device_collectives_start(const collective *list, int count, const call_text *timed) {
  (void)list;
  (void)count;
  (void)timed;
  gpu_start();
  return 0;
}

void device_collectives_wait(uint64_t ticket) {
  (void)ticket;
}

bool device_rehearsed_times(double *busy_seconds, double *waited_seconds) {
  *busy_seconds = *waited_seconds = 0;
  return false;
}

void device_communicator_destroy(group *members) {
  (void)members;
}
