#include "nn/checkpoint/contents.h"

#include "engine/graph/step_log.h"
#include "engine/job.h"
#include "nn/checkpoint/disk/file.h"
#include "nn/model.h"
#include "nn/optim/optimizer.h"
#include "nn/optim/state.h"
#include "runtime/utf8.h"

#include <inttypes.h>

bool checkpoint_check(const char *caller, const gt_checkpoint *checkpoint) {
  if (!checkpoint)
    gt_fail("%s: the checkpoint is NULL", caller);
  return checkpoint && job_check_peers(caller) && step_allows(caller);
}

static bool name_is_valid(const char *caller, const char *name) {
  const bool valid = name && *name && utf8_is_valid(name);
  if (!valid)
    gt_fail("%s: a name must be UTF-8, and not empty", caller);
  return valid;
}

static bool name_is_taken(const char *caller, const char *name) {
  return gt_fail("%s: the name \"%s\" has already been added", caller, name);
}

static label serial_key(const tensor *t) {
  label key = {""};
  label_append(&key, "%" PRIu64, t->serial);
  return key;
}

/* A tensor with several names is known by its first. */
static void note_place(json_t **table, const char *key, int place) {
  if (!*table)
    *table = json_object();
  if (!json_object_get(*table, key) && json_object_set_new(*table, key, json_integer(place)))
    fatal("out of host memory for a checkpoint's names");
}

static bool add_tensor(const char *caller, gt_checkpoint *checkpoint, const char *name,
                       gt_tensor t) {
  if (!name_is_valid(caller, name) || !handle_resolve(caller, t))
    return false;
  if (json_object_get(checkpoint->by_name, name))
    return name_is_taken(caller, name);
  note_place(&checkpoint->by_name, name, checkpoint->weights.count);
  note_place(&checkpoint->by_serial, serial_key(handle_peek(t)).text, checkpoint->weights.count);
  LIST_PUSH(checkpoint->weights, (gt_named_tensor){checked_strdup(name), t});
  return true;
}

bool gt_checkpoint_add_tensor(gt_checkpoint *checkpoint, const char *name, gt_tensor t) {
  const char *caller = "gt_checkpoint_add_tensor";
  return checkpoint_check(caller, checkpoint) && add_tensor(caller, checkpoint, name, t);
}

bool gt_checkpoint_add_model(gt_checkpoint *checkpoint, const gt_model *model) {
  const char *caller = "gt_checkpoint_add_model";
  if (!checkpoint_check(caller, checkpoint) || !model_check(caller, model))
    return false;
  int count = 0;
  gt_named_tensor *tensors = model_tensors(model, &count);
  bool added = true;
  for (int i = 0; added && i < count; i++)
    added = add_tensor(caller, checkpoint, tensors[i].name, tensors[i].tensor);
  free(tensors);
  return added;
}

static const char *weight_name(const gt_checkpoint *checkpoint, const tensor *parameter) {
  const json_t *place = json_object_get(checkpoint->by_serial, serial_key(parameter).text);
  return place ? checkpoint->weights.items[json_integer_value(place)].name : NULL;
}

bool gt_checkpoint_add_optimizer(gt_checkpoint *checkpoint, const char *name,
                                 gt_optimizer *optimizer) {
  const char *caller = "gt_checkpoint_add_optimizer";
  if (!checkpoint_check(caller, checkpoint) || !name_is_valid(caller, name) ||
      !optimizer_check(caller, optimizer))
    return false;
  for (int i = 0; i < checkpoint->optimizers.count; i++)
    if (!strcmp(checkpoint->optimizers.items[i].name, name))
      return name_is_taken(caller, name);
  for (int i = 0; i < optimizer->list.count; i++)
    if (!weight_name(checkpoint, handle_peek(optimizer->list.handles[i])))
      return gt_fail("%s: parameter %d of \"%s\" has no name. Add it first, with "
                     "gt_checkpoint_add_model or gt_checkpoint_add_tensor",
                     caller, i, name);
  LIST_PUSH(checkpoint->optimizers, (named_optimizer){checked_strdup(name), optimizer});
  return true;
}

static bool add_variable(const char *caller, gt_checkpoint *checkpoint, const char *name,
                         variable added) {
  if (!checkpoint_check(caller, checkpoint) || !name_is_valid(caller, name))
    return false;
  if (!added.integer && !added.real)
    return gt_fail("%s: the address of \"%s\" is NULL", caller, name);
  if (json_object_get(checkpoint->variable_places, name))
    return name_is_taken(caller, name);
  note_place(&checkpoint->variable_places, name, checkpoint->variables.count);
  added.name = checked_strdup(name);
  LIST_PUSH(checkpoint->variables, added);
  return true;
}

bool gt_checkpoint_add_integer(gt_checkpoint *checkpoint, const char *name, int64_t *address) {
  return add_variable("gt_checkpoint_add_integer", checkpoint, name,
                      (variable){.integer = address});
}

bool gt_checkpoint_add_real(gt_checkpoint *checkpoint, const char *name, double *address) {
  return add_variable("gt_checkpoint_add_real", checkpoint, name, (variable){.real = address});
}

static char *state_name(const gt_checkpoint *checkpoint, const named_optimizer *owner,
                        const tensor *parameter, const char *kind) {
  if (!parameter)
    return text_printf("%s/%s", owner->name, kind);
  return text_printf("%s/%s/%s", owner->name, weight_name(checkpoint, parameter), kind);
}

static bool has_state(const gt_checkpoint *checkpoint, const named_optimizer *owner,
                      const gt_weights *saved, const tensor *parameter, const char *kind) {
  char *name = state_name(checkpoint, owner, parameter, kind);
  bool found = weights_find(saved, name) != NULL;
  free(name);
  return found;
}

/* A program may learn only from the restored step that it had thawed a parameter, or switched on a
 * setting that needs state. */
static bool make_saved_moments(const gt_checkpoint *checkpoint, const named_optimizer *owner,
                               const gt_weights *saved) {
  const gt_optimizer *optimizer = owner->optimizer;
  bool made = true;
  for (int i = 0; made && i < optimizer->list.count; i++) {
    const tensor *parameter = handle_peek(optimizer->list.handles[i]);
    int found = 0;
    while (found < MOST_MOMENTS && optimizer->moment_names[found] &&
           has_state(checkpoint, owner, saved, parameter, optimizer->moment_names[found]))
      found++;
    made = !found || optimizer_make_moments(optimizer, i, found);
  }
  return made;
}

/* Whether the optimiser was saved, but before this parameter was trained, or with no scaler. */
static bool began_after_save(const gt_checkpoint *checkpoint, const named_optimizer *owner,
                             const gt_weights *saved, const state_entry *entry) {
  return saved && has_state(checkpoint, owner, saved, NULL, "lr") &&
         !has_state(checkpoint, owner, saved, entry->parameter,
                    entry->parameter ? "step" : entry->name);
}

bool contents_list(const char *caller, const gt_checkpoint *checkpoint, const gt_weights *saved,
                   named_list *all, handle_list *to_zero) {
  for (int i = 0; i < checkpoint->weights.count; i++) {
    gt_named_tensor weight = checkpoint->weights.items[i];
    if (!handle_peek(weight.tensor))
      return gt_fail("%s: \"%s\" has been released since it was added", caller, weight.name);
    LIST_PUSH(*all, (gt_named_tensor){checked_strdup(weight.name), weight.tensor});
  }
  bool listed = true;
  for (int i = 0; listed && i < checkpoint->optimizers.count; i++) {
    const named_optimizer *owner = &checkpoint->optimizers.items[i];
    state_list state = {0};
    listed = (!saved || make_saved_moments(checkpoint, owner, saved)) &&
             optimizer_list_state(caller, owner->optimizer, &state);
    for (int j = 0; j < state.count; j++) {
      const state_entry *entry = &state.items[j];
      if (!began_after_save(checkpoint, owner, saved, entry)) {
        char *name = state_name(checkpoint, owner, entry->parameter, entry->name);
        LIST_PUSH(*all, (gt_named_tensor){name, entry->value});
      } else if (entry->parameter) {
        LIST_PUSH(*to_zero, entry->value);
      }
    }
    free(state.items);
  }
  return listed;
}

void named_list_clear(named_list *list) {
  for (int i = 0; i < list->count; i++)
    free((char *)list->items[i].name);
  LIST_CLEAR(*list);
}

void contents_clear(gt_checkpoint *checkpoint) {
  named_list_clear(&checkpoint->weights);
  json_decref(checkpoint->by_name);
  json_decref(checkpoint->by_serial);
  for (int i = 0; i < checkpoint->optimizers.count; i++)
    free(checkpoint->optimizers.items[i].name);
  LIST_CLEAR(checkpoint->optimizers);
  for (int i = 0; i < checkpoint->variables.count; i++)
    free(checkpoint->variables.items[i].name);
  LIST_CLEAR(checkpoint->variables);
  json_decref(checkpoint->variable_places);
  checkpoint->by_name = checkpoint->by_serial = checkpoint->variable_places = NULL;
}

bool gt_checkpoint_clear(gt_checkpoint *checkpoint) {
  if (!checkpoint_check("gt_checkpoint_clear", checkpoint))
    return false;
  contents_clear(checkpoint);
  return true;
}
