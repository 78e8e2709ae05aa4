#include "engine/parameter/prefetch.h"

#include "engine/autograd/tape.h"
#include "engine/parameter/cached_cast.h"
#include "runtime/cache.h"
#include "sbp/transfer.h"

enum { MOST_PREFETCHES = 2 * PREFETCH_DEPTH };

/* Oldest first. Each holds its source's storage, so that address names the source. */
static transfer transfers[MOST_PREFETCHES];
static storage *sources[MOST_PREFETCHES];
static int under_way;

/* It holds its source's storage too, whose address is its key. */
typedef struct kept_gather {
  storage *source;
  global gathered;
} kept_gather;

static void release_kept(void *value) {
  kept_gather *old = value;
  storage_release(old->source);
  global_release(&old->gathered);
}

static cache kept = {.capacity = 1 << 14, .destroy = release_kept};

static const global *find_kept(const global *stored, const gt_layout *layout) {
  const kept_gather *found = cache_find(&kept, &stored->memory, sizeof(storage *));
  return found && layout_equal(&found->gathered.layout, layout) ? &found->gathered : NULL;
}

static void keep(const global *stored, const global *gathered) {
  if (!cache_find(&kept, &stored->memory, sizeof(storage *)))
    *(kept_gather *)cache_add(&kept, &stored->memory, sizeof(storage *), sizeof(kept_gather)) =
        (kept_gather){storage_retain(stored->memory), global_share(gathered)};
}

static int find(const global *stored, const gt_layout *layout) {
  for (int i = 0; i < under_way; i++)
    if (sources[i] == stored->memory && layout_equal(&transfers[i].to, layout))
      return i;
  return -1;
}

static bool take(int index, global *gathered) {
  bool done = transfer_finish(&transfers[index], gathered);
  storage_release(sources[index]);
  for (under_way--; index < under_way; index++) {
    transfers[index] = transfers[index + 1];
    sources[index] = sources[index + 1];
  }
  return done;
}

static void drop_oldest(void) {
  global unused;
  take(0, &unused);
  global_release(&unused);
}

void prefetches_drop(void) {
  while (under_way > 0)
    drop_oldest();
  cache_clear(&kept);
}

/* The layouts were chosen to bring this communication about, so it is never forbidden. */
static int start(const char *op_name, const global *stored, const gt_layout *layout) {
  int index = find(stored, layout);
  if (index >= 0)
    return index;
  if (under_way == MOST_PREFETCHES)
    drop_oldest();
  sources[under_way] = storage_retain(stored->memory);
  transfer_begin(&transfers[under_way], stored, layout, NULL,
                 &(boxing_cause){op_name, "a sharded parameter", true, .joins_axes = true,
                                 .in_background = true});
  transfers_post(&transfers[under_way], 1);
  return under_way++;
}

void prefetch(const global *stored, const gt_layout *layout) {
  if (!find_kept(stored, layout))
    start("prefetch", stored, layout);
}

bool gather_stored(const char *op_name, const global *stored, const gt_layout *layout,
                   global *gathered) {
  const global *found = find_kept(stored, layout);
  if (found)
    *gathered = global_share(found);
  return found || take(start(op_name, stored, layout), gathered);
}

/* It looks ahead only while parameters come in the order of their declaration. So the second use of
 * a tied weight starts nothing, and nor does a recomputation, whose successors are done with. */
bool gather_parameter(const char *op_name, tensor *parameter, gt_dtype dtype, global *gathered) {
  static uint64_t expected_serial = UINT64_MAX;
  tensor *next = parameter->parameter.sharding->successor;
  bool in_order = parameter->serial == expected_serial && !backward_under_way;
  expected_serial = next ? next->serial : UINT64_MAX;
  parameter->parameter.sharding->last_dtype = dtype;
  const global *stored = tensor_source(parameter, dtype);
  if (!stored || !gather_stored(op_name, stored, &parameter->parameter.sharding->used, gathered))
    return false;
  if (parameter->parameter.sharding->keeps_gathered)
    keep(stored, gathered);
  for (int i = 0; in_order && next && i < PREFETCH_DEPTH;
       i++, next = next->parameter.sharding->successor) {
    stored = next->parameter.sharding->last_dtype
                 ? tensor_source(next, next->parameter.sharding->last_dtype)
                 : NULL;
    if (stored)
      prefetch(stored, &next->parameter.sharding->used);
  }
  return true;
}
