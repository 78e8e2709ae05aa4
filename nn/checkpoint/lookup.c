/* Finding what opened weights hold. */
#include "engine/job.h"
#include "nn/checkpoint/training.h"
#include "nn/checkpoint/weights.h"

#include <string.h>

int stored_by_name(const void *a, const void *b) {
  return strcmp(((const stored_tensor *)a)->name, ((const stored_tensor *)b)->name);
}

bool weights_check(const char *caller, const gt_weights *weights) {
  if (!weights)
    gt_fail("%s: the weights are NULL", caller);
  return weights && job_check(caller);
}

static const stored_tensor *find_exactly(const gt_weights *weights, const char *name) {
  return bsearch(&(stored_tensor){.name = (char *)name}, weights->tensors.items,
                 (size_t)weights->tensors.count, sizeof(stored_tensor), stored_by_name);
}

/* A model that torch.compile has wrapped saves every name with a prefix. */
const stored_tensor *weights_find(const gt_weights *weights, const char *name) {
  if (!name || weights->tensors.count == 0)
    return NULL;
  const stored_tensor *found = find_exactly(weights, name);
  if (found)
    return found;
  char *compiled = text_printf("_orig_mod.%s", name);
  found = find_exactly(weights, compiled);
  free(compiled);
  return found;
}

int gt_weights_count(const gt_weights *weights) {
  return weights_check("gt_weights_count", weights) ? weights->tensors.count : 0;
}

const char *gt_weights_name(const gt_weights *weights, int index) {
  if (!weights_check("gt_weights_name", weights))
    return NULL;
  if (index >= 0 && index < weights->tensors.count)
    return weights->tensors.items[index].name;
  gt_fail("gt_weights_name: there is no tensor %d among %d", index, weights->tensors.count);
  return NULL;
}

bool gt_weights_find(const gt_weights *weights, const char *name, gt_shape *shape,
                     gt_dtype *dtype) {
  const stored_tensor *t =
      weights_check("gt_weights_find", weights) ? weights_find(weights, name) : NULL;
  if (t && shape)
    *shape = t->shape;
  if (t && dtype)
    *dtype = t->dtype;
  return t != NULL;
}

bool weights_training_is_intact(const char *caller, const gt_weights *weights) {
  return training_is_intact(weights->index.training) ||
         gt_fail("%s: %s is damaged, so nothing was loaded: its variables and random state do not "
                 "match their checksum. If you edited them, remove \"checksum\" too",
                 caller, weights->target);
}

bool gt_weights_find_variable(const gt_weights *weights, const char *name, double *value) {
  const char *caller = "gt_weights_find_variable";
  double stored = 0;
  const bool found = weights_check(caller, weights) &&
                     weights_training_is_intact(caller, weights) && name &&
                     training_find(weights->index.training, name, &stored);
  if (found && value)
    *value = stored;
  return found;
}
