/* What a model's declarations (model.c) and its layout plan (layout_plan.c) share. */
#ifndef NN_MODEL_H
#define NN_MODEL_H

#include "engine/handle.h"
#include "gestalt/model.h"
#include "nn/name_tree.h"

typedef struct declaration {
  char *name;
  gt_initializer initializer;
  bool is_buffer;
  gt_sharding_options zero; /* with at least one axis, unless its level is 0 */
} declaration;

struct gt_site {
  label name;
  gt_layout layout; /* with no placement unless a pattern named it */
};

/* One kind of a model's tensors, as the public API lists them. */
typedef struct roster {
  LIST(gt_tensor) handles;
  LIST(const char *) names;
} roster;

struct gt_model {
  gt_placement placement;
  LIST(gt_tensor) tensors; /* parameters and buffers, each with its declaration */
  LIST(declaration) declarations;
  roster parameters, buffers;
  LIST(gt_site *) sites;
  name_tree tensor_names, site_names; /* each with its place in the list */
};

bool model_check(const char *caller, const gt_model *model);
/* Sets the order in which sharded parameters are prefetched. Call it once they have values. */
void model_link_successors(const gt_model *model);

#endif
