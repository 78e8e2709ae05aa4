#include "engine/shared_conversion.h"

#include "fusion/fusion.h"

enum { REMEMBERED = 4 };

typedef struct conversion {
  const tensor *source; /* which forgets this when it is freed */
  uint64_t writes;
  gt_dtype dtype;
  global parts[MOST_CONVERSION_PARTS];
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

static void forget(conversion *old) {
  for (int i = 0; i < MOST_CONVERSION_PARTS; i++)
    global_release(&old->parts[i]);
  old->source = NULL;
}

bool conversion_recall(const tensor *source, gt_dtype dtype, const gt_layout *to,
                       global *const *parts, int count) {
  const conversion *entries = rings[to->placement->local].entries;
  for (const conversion *old = entries; old < entries + REMEMBERED; old++) {
    if (old->source != source || old->writes != tensor_writes(source) || old->dtype != dtype ||
        !layout_equal(&old->parts->layout, to) || !can_be_shared(source))
      continue;
    for (int i = 0; i < count; i++) {
      global_release(parts[i]);
      *parts[i] = global_share(&old->parts[i]);
    }
    return true;
  }
  return false;
}

void conversion_remember(tensor *source, gt_dtype dtype, global *const *parts, int count) {
  const bool local = parts[0]->layout.placement->local;
  if (!can_be_shared(source))
    return;
  conversion *made = &rings[local].entries[rings[local].count++ % REMEMBERED];
  forget(made);
  made->source = source;
  made->writes = tensor_writes(source);
  made->dtype = dtype;
  for (int i = 0; i < count; i++)
    made->parts[i] = global_share(parts[i]);
  source->fusion.was_converted = true;
}

bool convert_shared(converter convert, tensor *source, global *value, gt_dtype dtype,
                    const gt_layout *to, const boxing_cause *cause) {
  if (conversion_recall(source, dtype, to, &value, 1))
    return true;
  if (can_be_shared(source)) /* the one that makes way goes first, to lower the peak of memory */
    forget(&rings[to->placement->local].entries[rings[to->placement->local].count % REMEMBERED]);
  if (!convert(source, value, dtype, to, cause))
    return false;
  conversion_remember(source, dtype, &value, 1);
  return true;
}

void conversions_forget(const tensor *source) {
  for (int i = 0; i < 2 * REMEMBERED; i++) {
    conversion *old = &rings[i / REMEMBERED].entries[i % REMEMBERED];
    if (!source || old->source == source)
      forget(old);
  }
}
