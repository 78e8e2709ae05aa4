/* Which linear layers an FP8 scope covers. */
#include "autocast/autocast.h"

#include "runtime/list.h"

#include <string.h>

/* Each distinct scope is kept, since a recomputation enters it again after it has closed. */
static LIST(fp8_scope *) known;

static bool are_equal(const fp8_scope *a, const fp8_scope *b) {
  return a->by_blocks == b->by_blocks && a->exempt_count == b->exempt_count &&
         !memcmp(a->exempt, b->exempt, (size_t)a->exempt_count * sizeof *a->exempt);
}

void autocast_use_fp8(gt_device device, const fp8_scope *scope) {
  for (int i = known.count - 1; i >= 0; i--) {
    if (are_equal(known.items[i], scope)) {
      autocast.fp8[device] = known.items[i];
      return;
    }
  }
  const size_t bytes = (size_t)scope->exempt_count * sizeof *scope->exempt;
  fp8_scope *kept = checked_calloc(1, sizeof *kept + bytes);
  *kept = *scope;
  kept->exempt = memcpy(kept + 1, scope->exempt, bytes);
  LIST_PUSH(known, kept);
  autocast.fp8[device] = kept;
}

const fp8_scope *autocast_fp8_for(const char *op, gt_device device, uint64_t weight) {
  const fp8_scope *scope = autocast.fp8[device];
  for (int i = 0; scope && i < scope->exempt_count; i++)
    if (scope->exempt[i] == weight)
      return NULL;
  return scope && gt_autocast_takes_fp8(op) ? scope : NULL;
}

void autocast_forget_fp8(void) {
  for (int i = 0; i < known.count; i++)
    free(known.items[i]);
  LIST_CLEAR(known);
  memset(autocast.fp8, 0, sizeof autocast.fp8);
}
