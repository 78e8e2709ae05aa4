/* The caching allocator. Device memory is reused in the order of the compute stream, so a block
 * may be released as soon as the kernels that use it have been launched. */
#ifndef RUNTIME_ALLOCATOR_H
#define RUNTIME_ALLOCATOR_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

/* Counted memory, aligned to 256 bytes unless it is borrowed. */
typedef struct storage {
  void *data;
  size_t bytes;
  gt_device device;
  int references;
  bool aliased;  /* tensors that are not views of each other share it, so a write copies first */
  bool fixed;    /* something outside relies on its address, so it is never aliased */
  bool replayed; /* a graph overwrites it at each run, so no handle may refer to it */
  bool exposed;  /* another library has its address, and may write to it unseen */
  struct block *block;
  void (*release)(void *context); /* for borrowed memory */
  void *context;

  /* For fusion/recipe.h. */
  struct recipe *recipe; /* while it is pending: how to compute it */
  struct recipe_operand
      *readers;            /* the recipes that wait to read it, which are not among `references` */
  int saved;               /* how many of `references` are the tape's */
  struct storage *twin;    /* of two with the same elements, one of them pending: the other */
  struct storage *maximum; /* its largest magnitude, if its kernel found that (fusion/maximum.h) */
} storage;

/* The one function that all tensor and workspace memory comes from. When the device is full it
 * frees the cache and tries again, then raises an error and gives NULL. */
storage *storage_create(gt_device device, size_t bytes);
/* Wraps the caller's memory. `release`, if given, is called when the last reference goes. */
storage *storage_borrow(gt_device device, void *data, void (*release)(void *), void *context);
/* Both accept NULL. */
storage *storage_retain(storage *memory);
void storage_release(storage *memory);

/* A storage that is promised has a size but no memory. Its address leads nowhere, and serves only
 * to take views from. One of no bytes is complete at once. */
storage *storage_promise(gt_device device, size_t bytes);
/* Gives it memory. If there is none, the error names the op whose result it is. */
bool storage_allocate(storage *promised, const char *op_name);
/* Makes it a promise again. */
void storage_deallocate(storage *memory);

/* No process is given addresses in this range on x86-64 or AArch64. */
#define PROMISED_ADDRESS ((uintptr_t)1 << 62)
static inline bool address_is_promised(const void *address) {
  return (uintptr_t)address >> 62 == 1;
}

/* The distance in bytes from its start, of an address that was taken before or after it had memory.
 */
static inline int64_t storage_offset(const storage *memory, const void *address) {
  return (int64_t)((uintptr_t)address -
                   (address_is_promised(address) ? PROMISED_ADDRESS : (uintptr_t)memory->data));
}

/* Called in place of storage_destroy, when a storage with a recipe or readers loses its last
 * reference. */
extern void (*storage_abandoned)(storage *memory);
void storage_destroy(storage *memory);
void storage_forget_twin(storage *memory);
void storage_forget_maximum(storage *memory);

typedef struct memory_usage {
  size_t in_use, peak, reserved;
  uint64_t promised; /* the bytes of all results so far, which is a measure of work */
} memory_usage;
memory_usage *memory_usage_of(gt_device device);
/* Returns the cached memory that nothing uses to the system. */
void memory_trim(gt_device device);

/* A captured graph keeps the addresses that it was given, so it has a pool of its own. */
typedef struct pool pool;
pool *pool_create(void);
/* GPU memory comes from `chosen` until this is called with NULL. */
void pool_use(pool *chosen);
/* Blocks still in use outlive it. */
void pool_destroy(pool *old);

/* With guards on, new memory is filled with NaNs and has guard bytes on both sides. A changed
 * guard ends the job when the memory is released. */
void memory_set_guards(bool on);

GT_END_DECLS
#endif
