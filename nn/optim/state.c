#include "nn/optim/state.h"

#include "engine/graph/step_log.h"
#include "nn/optim/optimizer.h"
#include "nn/optim/scaler.h"

static void add(state_list *list, const tensor *parameter, const char *name, tensor *value) {
  LIST_PUSH(*list, ((state_entry){parameter, name, handle_create(value)}));
}

static tensor *shared(gt_tensor handle) {
  return tensor_retain(handle_peek(handle));
}

static bool can_list(const char *caller, const gt_optimizer *optimizer) {
  return optimizer_check(caller, optimizer) && step_allows(caller);
}

static bool list_parameter(const char *caller, const gt_optimizer *optimizer, int index,
                           state_list *list) {
  const tensor *parameter = handle_peek(optimizer->list.handles[index]);
  const gt_tensor *moments = optimizer->states[index].moments;
  if (!parameter->autograd.is_leaf && gt_is_null(moments[0]))
    return true;
  if (!optimizer_make_moments(optimizer, index, 0))
    return false;
  add(list, parameter, "step", settings_element(caller, &optimizer->states[index], SETTING(step)));
  for (int m = 0; m < MOST_MOMENTS && !gt_is_null(moments[m]); m++)
    add(list, parameter, optimizer->moment_names[m], shared(moments[m]));
  return true;
}

bool optimizer_list_state(const char *caller, const gt_optimizer *optimizer, state_list *list) {
  if (!can_list(caller, optimizer))
    return false;
  add(list, NULL, "lr", shared(optimizer->lr));
  if (optimizer->scaler) {
    add(list, NULL, "scaler.scale", shared(optimizer->scaler->scale));
    add(list, NULL, "scaler.clean_steps", shared(optimizer->scaler->clean_steps));
  }
  for (int i = 0; i < optimizer->list.count; i++)
    if (!list_parameter(caller, optimizer, i, list))
      return false;
  return true;
}

gt_tensor gt_optimizer_state(const gt_optimizer *optimizer, gt_tensor parameter, const char *name) {
  const char *caller = "gt_optimizer_state";
  const tensor *wanted = handle_resolve(caller, parameter);
  if (!wanted || !can_list(caller, optimizer))
    return FAILED;
  const int index = optimizer_find(optimizer, wanted);
  state_list list = {0};
  gt_scope scope = gt_scope_begin();
  gt_tensor found = index < 0 || list_parameter(caller, optimizer, index, &list) ? GT_NONE : FAILED;
  for (int i = 0; name && i < list.count; i++)
    if (!strcmp(list.items[i].name, name))
      found = list.items[i].value;
  free(list.items);
  return gt_scope_return(scope, found);
}
