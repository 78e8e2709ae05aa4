/* Which tensors need gradients, and which can be leaves. */
#include "engine/autograd/tape.h"
#include "engine/live_view.h"
#include "gestalt/autograd.h"
#include "gestalt/shaping.h"
#include "runtime/error.h"

static bool can_have_gradient(const char *caller, const tensor *t) {
  return dtype_is_float(t->value.local.dtype) ||
         gt_fail("%s: only floats have gradients, and this is %s", caller,
                 global_text(&t->value).text);
}

gt_tensor gt_parameter(gt_tensor t) {
  const tensor *source = handle_use_or_meta("gt_parameter", t);
  if (!source || !can_have_gradient("gt_parameter", source))
    return FAILED;
  global value = global_share(&source->value);
  if (!global_make_dense(&value)) {
    global_release(&value);
    return FAILED;
  }
  tensor *parameter = tensor_create_independent(&value);
  if (parameter)
    parameter->autograd.is_leaf = parameter->parameter.is_parameter = true;
  return handle_create(parameter);
}

bool gt_set_requires_grad(gt_tensor t, bool on) {
  tensor *leaf = handle_resolve("gt_set_requires_grad", t);
  if (!leaf || (on && !can_have_gradient("gt_set_requires_grad", leaf)))
    return false;
  if (leaf->autograd.node || leaf->version.is_view)
    return gt_fail("gt_set_requires_grad: %s is not a leaf. Make one with gt_parameter",
                   global_text(&leaf->value).text);
  if (on) /* the tape may hold a leaf, which must then not hold a tensor that leads to the tape */
    link_remove(leaf);
  leaf->autograd.is_leaf = on;
  return true;
}

bool gt_requires_grad(gt_tensor t) {
  const tensor *found = handle_resolve("gt_requires_grad", t);
  return found && tensor_requires_grad(found);
}

bool gt_is_leaf(gt_tensor t) {
  const tensor *found = handle_resolve("gt_is_leaf", t);
  return found && (found->autograd.is_leaf || !tensor_requires_grad(found));
}

bool gt_is_view(gt_tensor x) {
  const tensor *found = handle_resolve("gt_is_view", x);
  return found && found->version.is_view;
}

static const op DETACH = {.name = "detach", .inputs = 1, .rule_text = "keeps the layout"};

gt_tensor gt_detach(gt_tensor t) {
  tensor *base = handle_use_pending("gt_detach", t);
  if (!base)
    return FAILED;
  global value = global_share(&base->value);
  return tape_record_unary(&DETACH, NULL, base,
                           live_view_link_detached(base, tensor_create_view(&value, base)));
}
