/* Lists of named tensors. */
#include "nn/checkpoint/weights.h"
#include "nn/model.h"

#include <string.h>

gt_named_tensor *model_tensors(const gt_model *model, int *count) {
  *count = model->tensors.count;
  gt_named_tensor *list = checked_calloc((size_t)*count, sizeof *list);
  for (int i = 0; i < *count; i++)
    list[i] = (gt_named_tensor){model->declarations.items[i].name, model->tensors.items[i]};
  return list;
}

static bool claim(const char *caller, json_t *taken, const char *name, int index) {
  if (!name)
    return gt_fail("%s: the name of tensor %d is NULL", caller, index);
  if (!strcmp(name, METADATA_KEY))
    return gt_fail("%s: safetensors keeps the name \"%s\" for itself", caller, name);
  if (json_object_get(taken, name))
    return gt_fail("%s: two tensors are named \"%s\"", caller, name);
  return json_object_set_new(taken, name, json_null()) == 0 ||
         gt_fail("%s: the name of tensor %d is not UTF-8", caller, index);
}

bool names_check(const char *caller, const gt_named_tensor *tensors, int count) {
  if (count < 0 || count > MOST_TENSORS)
    return gt_fail("%s: there may be 0 to %d tensors, not %d", caller, MOST_TENSORS, count);
  if (count > 0 && !tensors)
    return gt_fail("%s: the list of tensors is NULL", caller);
  json_t *taken = json_object();
  bool good = true;
  for (int i = 0; good && i < count; i++)
    good = claim(caller, taken, tensors[i].name, i);
  json_decref(taken);
  return good;
}
