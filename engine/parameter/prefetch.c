#include "engine/parameter/prefetch.h"

#include "engine/autograd/tape.h"
#include "engine/parameter/cached_cast.h"
#include "sbp/transfer.h"

enum { MOST_PREFETCHES = 2 * PREFETCH_DEPTH };

/* Oldest first. Each holds its source's storage, so that address names the source. */
static transfer transfers[MOST_PREFETCHES];
static storage *sources[MOST_PREFETCHES];
static int under_way;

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
                 &(boxing_cause){op_name, "a sharded parameter", true});
  transfers_post(&transfers[under_way], 1);
  return under_way++;
}

void prefetch(const global *stored, const gt_layout *layout) {
  start("prefetch", stored, layout);
}

bool gather_stored(const char *op_name, const global *stored, const gt_layout *layout,
                   global *gathered) {
  return take(start(op_name, stored, layout), gathered);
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
