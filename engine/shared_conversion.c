#include "engine/shared_conversion.h"

#include "fusion/fusion.h"

enum { REMEMBERED = 4 };

typedef struct conversion {
  const tensor *source; /* which forgets this when it is freed */
  uint64_t writes;
  global value;
} conversion;

/* Local tensors have a ring of their own, since each rank uses those as it likes. */
static struct {
  conversion entries[REMEMBERED];
  unsigned count;
} rings[2];

/* A gradient, a step's count and borrowed memory can change with no write being counted. */
static bool can_be_shared(const tensor *t) {
  return fusion.on && !t->parameter.is_parameter && !t->autograd.is_gradient &&
         shape_count(&t->value.shape) > 1 &&
         !(t->value.layout.placement->local && t->value.memory->exposed);
}

bool convert_shared(tensor *source, global *value, gt_dtype dtype, const gt_layout *to,
                    const boxing_cause *cause) {
  if (!can_be_shared(source))
    return global_convert_lazily(value, dtype, to, cause);
  conversion *entries = rings[to->placement->local].entries;
  for (const conversion *old = entries; old < entries + REMEMBERED; old++) {
    if (old->source == source && old->writes == tensor_writes(source) &&
        old->value.local.dtype == dtype && layout_equal(&old->value.layout, to)) {
      global_release(value);
      *value = global_share(&old->value);
      return true;
    }
  }
  conversion *made = &entries[rings[to->placement->local].count++ % REMEMBERED];
  global_release(&made->value);
  made->source = NULL;
  if (!global_convert_lazily(value, dtype, to, cause))
    return false;
  *made = (conversion){source, tensor_writes(source), global_share(value)};
  source->fusion.was_converted = true;
  return true;
}

void conversions_forget(const tensor *source) {
  for (int i = 0; i < 2 * REMEMBERED; i++) {
    conversion *old = &rings[i / REMEMBERED].entries[i % REMEMBERED];
    if (source && old->source != source)
      continue;
    global_release(&old->value);
    old->source = NULL;
  }
}
