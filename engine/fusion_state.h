/* What a tensor keeps so that later calls can save work. */
#ifndef ENGINE_FUSION_STATE_H
#define ENGINE_FUSION_STATE_H

#include <stdbool.h>

typedef struct fusion_state {
  struct origin *origin; /* if it may be logits (origin.h) */
  bool was_converted;    /* shared_conversion.h may remember a conversion of it */
} fusion_state;

#endif
