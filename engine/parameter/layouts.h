/* The layouts that ZeRO gives a parameter's gradient and optimiser state. */
#ifndef ENGINE_PARAMETER_LAYOUTS_H
#define ENGINE_PARAMETER_LAYOUTS_H

#include "engine/tensor.h"

/* Of the finished gradient. */
static inline gt_layout tensor_gradient_layout(const tensor *t) {
  const sharding *s = t->parameter.sharding;
  if (!s)
    return layout_replace(t->value.layout, GT_P, GT_B);
  return layout_equal(&s->gradient, &s->used) ? s->state : s->gradient;
}

static inline const gt_layout *tensor_state_layout(const tensor *t) {
  return t->parameter.sharding ? &t->parameter.sharding->state : &t->value.layout;
}

/* Whether only a shard is stored, as under ZeRO 3, so that each use must gather it first. */
static inline bool tensor_is_gathered_for_use(const tensor *t) {
  return t->parameter.sharding && !layout_equal(&t->parameter.sharding->used, &t->value.layout);
}

#endif
