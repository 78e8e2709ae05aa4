/* A build without CUDA, in which no placement is on a GPU. */
#include "comm/mpi.h"
#include "runtime/device.h"

void device_collectives_start(const collective *list, int count) {
  (void)list;
  (void)count;
  gpu_start();
}

void device_collectives_finish(void) {
}

void device_communicator_destroy(group *members) {
  (void)members;
}
