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
void (*storage_abandoned)(storage *memory);

void memory_set_guards(bool on) {
  guards_on = on;
}

static void report_full(const char *op_name, gt_device device, size_t bytes) {
  const double mib = 1 << 20;
  const memory_usage *usage = memory_usage_of(device);
  fail_alone("%s%sout of %s memory: %.1f MiB was asked for, with %.1f MiB in use and %.1f MiB "
             "cached. Use a smaller batch, or split the model over more ranks",
             op_name ? op_name : "", op_name ? ": " : "", gt_device_name(device),
             (double)bytes / mib, (double)usage->in_use / mib,
             (double)(usage->reserved - usage->in_use) / mib);
}

void *memory_allocate_apart(gt_device device, size_t bytes) {
  void *data = device_allocate(device, bytes);
  if (data)
    return data;
  memory_trim(device);
  data = device_allocate(device, bytes);
  if (!data)
    report_full(NULL, device, bytes);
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
    report_full(NULL, device, bytes);
  return memory;
}

storage *storage_promise(gt_device device, size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it points to nothing
  storage *memory = storage_borrow(device, bytes ? (void *)PROMISED_ADDRESS : NULL, NULL, NULL);
  memory->bytes = bytes;
  memory_usage_of(device)->promised += bytes;
  return memory;
}

static bool allocate_if_room(storage *memory) {
  const gt_device device = memory->device;
  if (memory->bytes == 0)
    return true;
  size_t guard = guards_on && !settings.capturing && !settings.no_kernels ? GUARD_BYTES : 0;
  if (device_start(device))
    memory->block = take_block(device, memory->bytes + 2 * guard);
  if (!memory->block)
    return false;
  memory->data = memory->block->data + guard;
  if (guard)
    device_set_bytes(device, memory->block->data, POISON, memory->bytes + 2 * guard);
  memory_usage *usage = memory_usage_of(device);
  usage->in_use += memory->block->bytes;
  if (usage->in_use > usage->peak)
    usage->peak = usage->in_use;
  return true;
}

bool storage_allocate(storage *promised, const char *op_name) {
  const uint64_t errors = error_count();
  if (allocate_if_room(promised))
    return true;
  if (error_count() == errors)
    report_full(op_name, promised->device, promised->bytes);
  return false;
}

storage *storage_create_if_room(gt_device device, size_t bytes) {
  storage *memory = storage_promise(device, bytes);
  if (allocate_if_room(memory))
    return memory;
  storage_release(memory);
  return NULL;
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

void storage_deallocate(storage *memory) {
  if (memory->block) {
    if (memory->data != memory->block->data) {
      check_guard(memory, memory->block->data, "before the start of");
      check_guard(memory, (char *)memory->data + memory->bytes, "past the end of");
    }
    memory_usage_of(memory->device)->in_use -= memory->block->bytes;
    pool_give(memory->block);
  }
  memory->block = NULL;
  memory->data = (void *)PROMISED_ADDRESS; // NOLINT(performance-no-int-to-ptr)
}

void storage_forget_maximum(storage *memory) {
  storage_release(memory->maximum);
  memory->maximum = NULL;
}

void storage_forget_twin(storage *memory) {
  if (memory->twin)
    memory->twin->twin = NULL;
  memory->twin = NULL;
}

void storage_destroy(storage *memory) {
  storage_forget_twin(memory);
  storage_forget_maximum(memory);
  storage_deallocate(memory);
  if (memory->release)
    memory->release(memory->context);
  recycler_give(&storages, memory);
}

void storage_release(storage *memory) {
  if (memory && --memory->references == 0)
    (memory->recipe || memory->readers ? storage_abandoned : storage_destroy)(memory);
}
