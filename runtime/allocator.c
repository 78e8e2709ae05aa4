#include "runtime/allocator.h"

#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/pool.h"
#include "runtime/recycler.h"
#include "runtime/room.h"

/* All bits set is a NaN in every float dtype. */
enum { GUARD_BYTES = 256, POISON = 0xFF };

static recycler storages = {.record_bytes = sizeof(storage)};
static bool guards_on;

void memory_set_guards(bool on) {
  guards_on = on;
}

static void report_full(gt_device device, size_t bytes) {
  const double mib = 1 << 20;
  const memory_usage *usage = memory_usage_of(device);
  fail_alone("out of %s memory: %.1f MiB was asked for, with %.1f MiB in use and %.1f MiB "
             "cached. Use a smaller batch, or split the model over more ranks",
             gt_device_name(device), (double)bytes / mib, (double)usage->in_use / mib,
             (double)(usage->reserved - usage->in_use) / mib);
}

void *memory_allocate_apart(gt_device device, size_t bytes) {
  void *data = device_allocate(device, bytes);
  if (data)
    return data;
  memory_trim(device);
  data = device_allocate(device, bytes);
  if (!data)
    report_full(device, bytes);
  return data;
}

static block *take_block(gt_device device, size_t bytes) {
  block *b = pool_take(pool_of(device), bytes);
  if (b)
    return b;
  memory_trim(device);
  return pool_take(pool_of(device), bytes);
}

storage *storage_create(gt_device device, size_t bytes) {
  const uint64_t errors = error_count();
  storage *memory = storage_create_if_room(device, bytes);
  if (!memory && error_count() == errors)
    report_full(device, bytes);
  return memory;
}

storage *storage_create_if_room(gt_device device, size_t bytes) {
  storage *memory = storage_borrow(device, NULL, NULL, NULL);
  if (bytes == 0)
    return memory;
  size_t guard = guards_on && !settings.capturing && !settings.no_kernels ? GUARD_BYTES : 0;
  if (device_start(device))
    memory->block = take_block(device, bytes + 2 * guard);
  if (!memory->block) {
    storage_release(memory);
    return NULL;
  }
  memory->data = memory->block->data + guard;
  memory->bytes = bytes;
  if (guard)
    device_set_bytes(device, memory->block->data, POISON, bytes + 2 * guard);
  memory_usage *usage = memory_usage_of(device);
  usage->in_use += memory->block->bytes;
  if (usage->in_use > usage->peak)
    usage->peak = usage->in_use;
  return memory;
}

storage *storage_borrow(gt_device device, void *data, void (*release)(void *), void *context) {
  storage *memory = recycler_take(&storages);
  memory->data = data;
  memory->device = device;
  memory->references = 1;
  memory->release = release;
  memory->context = context;
  return memory;
}

storage *storage_retain(storage *memory) {
  if (memory)
    memory->references++;
  return memory;
}

static void check_guard(const storage *memory, const char *guard, const char *side) {
  unsigned char copy[GUARD_BYTES];
  const unsigned char *bytes = (const unsigned char *)guard;
  if (memory->device == GT_CUDA) {
    if (settings.capturing || !gpu_copy(copy, guard, GUARD_BYTES) || !gpu_wait())
      return;
    bytes = copy;
  }
  for (int i = 0; i < GUARD_BYTES; i++)
    if (bytes[i] != POISON)
      fatal("a kernel wrote %s a buffer of %zu bytes", side, memory->bytes);
}

void storage_release(storage *memory) {
  if (!memory || --memory->references > 0)
    return;
  if (memory->block) {
    if (memory->data != memory->block->data) {
      check_guard(memory, memory->block->data, "before the start of");
      check_guard(memory, (char *)memory->data + memory->bytes, "past the end of");
    }
    memory_usage_of(memory->device)->in_use -= memory->block->bytes;
    pool_give(memory->block);
  }
  if (memory->release)
    memory->release(memory->context);
  recycler_give(&storages, memory);
}
