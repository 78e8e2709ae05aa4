#include "runtime/pool.h"

#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/recycler.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)
#define GRAIN ((size_t)256)
/* Small blocks get segments of their own, so that a long-lived one cannot pin a large segment. */
#define LARGEST_SMALL MIB
#define SMALL_SEGMENT (2 * MIB)
#define LARGE_SEGMENT (16 * MIB)

/* Free blocks are listed by the power of two below their size. */
enum { BINS = 64 };

struct pool {
  gt_device device;
  bool orphaned; /* its graph is gone, and it goes with its last segment */
  int segments;
  block *bins[2][BINS];
  uint64_t filled_bins[2];
};

static pool device_pools[] = {[GT_CPU] = {.device = GT_CPU}, [GT_CUDA] = {.device = GT_CUDA}};
static memory_usage usage[GT_CUDA + 1];
static pool *graph_pool;
static int graph_pools;
static block *postponed; /* segments given up during a capture, listed by `next_free` */
static recycler blocks = {.record_bytes = sizeof(block)};

memory_usage *memory_usage_of(gt_device device) {
  return &usage[device];
}

/* Memory checkers see an overrun only if each block is an allocation of its own. */
static bool caches(const pool *p) {
#ifdef __SANITIZE_ADDRESS__
  static int wanted = 0;
#else
  static int wanted = -1;
#endif
  if (wanted < 0) {
    const char *setting = getenv("GESTALT_MEMORY_CACHE");
    wanted = !setting || strcmp(setting, "0") != 0;
  }
  return wanted || p != &device_pools[p->device];
}

static int bin_of(size_t bytes) {
  return BINS - 1 - __builtin_clzll(bytes);
}

static void list_free(block *b) {
  int bin = bin_of(b->bytes);
  block **head = &b->owner->bins[b->small][bin];
  b->is_free = true;
  b->previous_free = NULL;
  b->next_free = *head;
  if (*head)
    (*head)->previous_free = b;
  *head = b;
  b->owner->filled_bins[b->small] |= (uint64_t)1 << bin;
}

static void unlist_free(block *b) {
  int bin = bin_of(b->bytes);
  block **head = &b->owner->bins[b->small][bin];
  b->is_free = false;
  *(b->previous_free ? &b->previous_free->next_free : head) = b->next_free;
  if (b->next_free)
    b->next_free->previous_free = b->previous_free;
  if (!*head)
    b->owner->filled_bins[b->small] &= ~((uint64_t)1 << bin);
}

/* The best fit among the first few that fit, which bounds the search in a crowded bin. One that is
 * crowded with blocks too small is soon left for a later bin, where every block fits. */
static block *find_free(const pool *p, bool small, size_t bytes) {
  const int enough_fits = 8;
  const int enough_tries = 64;
  int first = bin_of(bytes);
  for (uint64_t left = p->filled_bins[small] >> first << first; left; left &= left - 1) {
    block *best = NULL;
    int fits = 0;
    int tries_left = left & (left - 1) ? enough_tries : INT_MAX;
    for (block *b = p->bins[small][__builtin_ctzll(left)]; b && fits < enough_fits && tries_left--;
         b = b->next_free) {
      if (b->bytes == bytes)
        return b;
      fits += b->bytes > bytes;
      if (b->bytes > bytes && (!best || b->bytes < best->bytes))
        best = b;
    }
    if (best)
      return best;
  }
  return NULL;
}

static size_t round_up(size_t bytes, size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

static block *new_segment(pool *p, size_t bytes, bool small) {
  char *data = device_allocate(p->device, bytes);
  if (!data)
    return NULL;
  block *b = recycler_take(&blocks);
  *b = (block){.data = data, .bytes = bytes, .small = small, .owner = p};
  p->segments++;
  usage[p->device].reserved += bytes;
  return b;
}

/* Freeing waits for the stream, which a capture forbids. */
static bool may_free(gt_device device) {
  return device == GT_CPU || !settings.capturing;
}

static void return_segment(gt_device device, block *b) {
  device_free(device, b->data);
  usage[device].reserved -= b->bytes;
  recycler_give(&blocks, b);
}

static void free_segment(block *b) {
  b->owner->segments--;
  if (may_free(b->owner->device)) {
    return_segment(b->owner->device, b);
    return;
  }
  b->next_free = postponed;
  postponed = b;
}

static void cut(block *b, size_t bytes) {
  block *rest = recycler_take(&blocks);
  *rest = *b;
  rest->data += bytes;
  rest->bytes -= bytes;
  rest->before = b;
  if (b->after)
    b->after->before = rest;
  b->after = rest;
  b->bytes = bytes;
  list_free(rest);
}

static void absorb_next(block *b) {
  block *next = b->after;
  b->bytes += next->bytes;
  b->after = next->after;
  if (b->after)
    b->after->before = b;
  recycler_give(&blocks, next);
}

/* A large block that lives long would pin the rest of a free segment that it was cut from, and a
 * deep model would lose that much in every layer. So it gets a segment of its own, for as long as
 * the cache is small beside the peak. */
static bool is_worth_sparing(const block *b, size_t bytes) {
  const size_t most_waste = bytes / 8;
  const memory_usage *so_far = &usage[b->owner->device];
  const size_t most_reserved = so_far->peak + so_far->peak / 16;
  return bytes >= LARGE_SEGMENT && !b->before && !b->after && b->bytes - bytes > most_waste &&
         so_far->reserved + bytes <= most_reserved;
}

block *pool_take(pool *from, size_t bytes) {
  if (!caches(from))
    return new_segment(from, bytes, false);
  bytes = round_up(bytes, GRAIN);
  bool small = bytes <= LARGEST_SMALL;
  block *found = find_free(from, small, bytes);
  block *b = NULL;
  if (!found || is_worth_sparing(found, bytes)) {
    size_t large = round_up(bytes < LARGE_SEGMENT / 2 ? LARGE_SEGMENT : bytes, SMALL_SEGMENT);
    b = new_segment(from, small ? SMALL_SEGMENT : large, small);
  }
  if (found && !b) {
    unlist_free(found);
    b = found;
  }
  if (b && b->bytes > bytes)
    cut(b, bytes);
  return b;
}

void pool_give(block *used) {
  pool *p = used->owner;
  if (used->after && used->after->is_free) {
    unlist_free(used->after);
    absorb_next(used);
  }
  if (used->before && used->before->is_free) {
    used = used->before;
    unlist_free(used);
    absorb_next(used);
  }
  if (used->before || used->after || (caches(p) && !p->orphaned)) {
    list_free(used);
    return;
  }
  free_segment(used);
  if (p->orphaned && p->segments == 0)
    free(p);
}

static void trim(pool *p) {
  for (int list = 0; list < 2 * BINS; list++) {
    for (block *b = p->bins[list / BINS][list % BINS], *next = NULL; b; b = next) {
      next = b->next_free;
      if (!b->before && !b->after) {
        unlist_free(b);
        free_segment(b);
      }
    }
  }
}

void memory_trim(gt_device device) {
  if (!may_free(device))
    return;
  trim(&device_pools[device]);
  while (device == GT_CUDA && postponed) {
    block *b = postponed;
    postponed = b->next_free;
    return_segment(GT_CUDA, b);
  }
}

pool *pool_of(gt_device device) {
  return device == GT_CUDA && graph_pool ? graph_pool : &device_pools[device];
}

pool *pool_create(void) {
  pool *p = checked_calloc(1, sizeof *p);
  p->device = GT_CUDA;
  graph_pools++;
  return p;
}

void pool_use(pool *chosen) {
  graph_pool = chosen;
}

void pool_destroy(pool *old) {
  trim(old);
  graph_pools--;
  old->orphaned = true;
  if (old->segments == 0)
    free(old);
}

bool graph_pools_exist(void) {
  return graph_pools > 0;
}
