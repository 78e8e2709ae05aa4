/* Giving a tensor other values while its history, and its views' values, stay as they are. */
#include "engine/autograd/tape.h"
#include "engine/link.h"
#include "engine/op_plan.h"
#include "ops/common.h"

static void pass_gradient_on(op_backward *pass) {
  pass->din[0] = pass->dout[0];
}

static const op SET_DATA = {
    .name = "set_data", .operands = "t,value", .inputs = 2, .internal = true};
static const op OLD_VALUE = {
    .name = "set_data", .inputs = 1, .internal = true, .backward = pass_gradient_on};

/* The tensor that it is detached from, or else itself. */
static const tensor *original_of(const tensor *t) {
  return tensor_has_link(t, LINK_DETACHED) ? link_base(t) : t;
}

/* Leaves the live views of `t` to an heir, which has its value and passes their gradients on. */
static void leave_views(tensor *t, tensor *heir) {
  bool recording = gt_set_grad_enabled(true);
  heir->parameter.is_parameter = t->parameter.is_parameter;
  gt_tensor handle = tape_record_unary(&OLD_VALUE, NULL, t, heir);
  gt_set_grad_enabled(recording);
  links_redirect(t, heir);
  gt_release(handle);
}

/* An optimiser, a graph or another library may hold the tensor's memory, so that stays. */
static bool separate_views(tensor *t) {
  if (!t->version.anchor)
    return true;
  global old = global_share(&t->value);
  if (!global_copy(&old, old.local.dtype)) {
    global_release(&old);
    return false;
  }
  leave_views(t, tensor_create(&old));
  return true;
}

/* Gives it memory and a count of writes of its own, so that its base and the tape are left alone.
 */
static bool separate_result(tensor *t) {
  global own = global_share(&t->value);
  if (!global_copy(&own, own.local.dtype)) {
    global_release(&own);
    return false;
  }
  if (t->version.anchor) {
    global old = global_share(&t->value);
    tensor *heir = tensor_create_view(&old, t);
    heir->version.is_view = t->version.is_view;
    heir->version.link = t->version.link;
    t->version.link = NULL;
    leave_views(t, heir);
  }
  link_remove(t);
  tensor *copy = tensor_create(&own);
  global_release(&t->value);
  t->value = global_share(&copy->value);
  t->version.is_view = false;
  tensor_follow(t, copy);
  tensor_release(copy);
  return true;
}

bool gt_set_data(gt_tensor t, gt_tensor value) {
  const op_call call = {.op = &SET_DATA, .in = {t, value}};
  tensor *inputs[] = {handle_use_or_meta("gt_set_data", t),
                      handle_use_or_meta("gt_set_data", value)};
  if (!inputs[0] || !inputs[1] || !op_placement(&call, inputs))
    return false;
  if (!shape_equal(&inputs[0]->value.shape, &inputs[1]->value.shape))
    return op_refuse(&call, NULL, "the shapes differ");
  if (original_of(inputs[0]) == original_of(inputs[1]))
    return true;
  const bool is_result = inputs[0]->version.is_view ||
                         (inputs[0]->autograd.node && !tensor_has_link(inputs[0], LINK_PART));
  if (!(is_result ? separate_result : separate_views)(inputs[0]))
    return false;
  bool recording = gt_set_grad_enabled(false);
  bool done = gt_write(t, NULL, value);
  gt_set_grad_enabled(recording);
  return done;
}
