/* What a model's declarations (model.c) and its layout plan (layout_plan.c) share. */
#ifndef NN_MODEL_H
#define NN_MODEL_H

#include "engine/handle.h"
#include "gestalt/model.h"
#include "runtime/list.h"

typedef struct declaration {
  char *name;
  gt_initializer initializer;
  int shard_axis;
  gt_sharding shard_level;
} declaration;

struct gt_site {
  label name;
  gt_layout layout; /* with no placement unless a pattern named it */
};

struct gt_model {
  gt_placement placement;
  LIST(gt_tensor) parameters;
  LIST(declaration) declarations;
  LIST(gt_site *) sites;
};

bool model_check(const char *caller, const gt_model *model);

#endif
