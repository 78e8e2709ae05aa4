#include "engine/parameter/prefetch.h"

#include "engine/autograd/tape.h"
#include "engine/parameter/cached_cast.h"
#include "runtime/cache.h"
#include "sbp/transfer.h"

enum { MOST_PREFETCHES = MOST_PREFETCH_DEPTH + PREFETCH_DEPTH };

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

/* From whole shapes alone, so that the ranks agree. */
static int64_t elements_of(const foreseen_gather *gather) {
  int64_t elements = shape_count(&gather->stored->shape);
  for (int d = 0; d < gather->stored->shape.ndim; d++)
    elements /= layout_shards(gather->layout, d);
  return elements;
}

/* NCCL starts collectives in program order, so a queue of gathers would hold up the foreground too.
 * None forms if each weight's product runs beside the gather of a weight of its own size. So where
 * the sizes repeat, gathers start one repeat ahead, unless that would take much memory. */
int prefetch_depth(const foreseen_gather *coming, int count, int least) {
  enum { FEWEST_ELEMENTS = 1 << 22, MOST_ELEMENTS = 1 << 28 };
  int64_t sizes[FORESEEN_GATHERS];
  int64_t total = 0;
  for (int i = 0; i < count; i++)
    sizes[i] = elements_of(&coming[i]);
  for (int depth = 1; 2 * depth <= count; depth++) {
    total += sizes[depth - 1];
    if (total > MOST_ELEMENTS)
      break;
    if (depth >= least && total >= FEWEST_ELEMENTS &&
        !memcmp(sizes, sizes + depth, (size_t)depth * sizeof *sizes))
      return depth;
  }
  return (int)min64(least, count);
}

static void prefetch_successors(tensor *next) {
  foreseen_gather coming[FORESEEN_GATHERS] = {0};
  int count = 0;
  for (tensor *t = next; t && count < FORESEEN_GATHERS; t = t->parameter.sharding->successor)
    coming[count++] = (foreseen_gather){&t->value, &t->parameter.sharding->used};
  for (int i = prefetch_depth(coming, count, PREFETCH_DEPTH); i > 0 && next;
       i--, next = next->parameter.sharding->successor) {
    const sharding *layouts = next->parameter.sharding;
    const global *stored = layouts->last_dtype ? tensor_source(next, layouts->last_dtype) : NULL;
    if (stored)
      prefetch(stored, &layouts->used);
  }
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
  if (in_order)
    prefetch_successors(next);
  return true;
}
