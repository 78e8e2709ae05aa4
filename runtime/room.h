/* Two more ways to ask the allocator for memory. Like storage_create, both free the cache and try
 * again when the device is full. */
#ifndef RUNTIME_ROOM_H
#define RUNTIME_ROOM_H

#include "runtime/allocator.h"

/* For work that can be done without, such as timing: NULL, with no error, if it does not fit. */
storage *storage_create_if_room(gt_device device, size_t bytes);
/* For another stream, which cannot share the pool's blocks. Free it with device_free. */
void *memory_allocate_apart(gt_device device, size_t bytes);

#endif
