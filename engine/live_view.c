#include "engine/live_view.h"

#include "autocast/autocast.h"
#include "engine/autograd/tape.h"
#include "gestalt/autograd.h"
#include "gestalt/shaping.h"

/* Links are followed by recursion. A view at the end of a longer chain is an ordinary one. */
enum { MOST_LINKS = 256 };

static bool views_are_live;

bool gt_set_live_views(bool on) {
  bool before = views_are_live;
  views_are_live = on;
  return before;
}

bool gt_is_linked(gt_tensor x) {
  const tensor *found = handle_resolve("gt_is_linked", x);
  return found && (found->version.link || found->version.was_linked_to);
}

static bool can_link_to(const tensor *base) {
  const tensor_link *link = base->version.link;
  if (!views_are_live || (backward_under_way && !tape_recording))
    return false;
  return link ? link->depth < MOST_LINKS : !base->version.is_view && !base->parameter.is_loan;
}

/* A base that needs no gradient may be written with one, which its views must then pass on. */
static bool passes_gradients(const tensor *base) {
  return tape_recording || !tensor_requires_grad(base);
}

static void take_value(tensor *view, const tensor *fresh, const tensor *base) {
  global_release(&view->value);
  view->value = global_share(&fresh->value);
  tensor_follow(view, base);
}

static bool retake_detached(const char *caller, tensor *view) {
  gt_tensor base = handle_create(tensor_retain(link_base(view)));
  const tensor *fresh = handle_use_or_meta(caller, base);
  if (fresh)
    take_value(view, fresh, fresh);
  gt_release(base);
  return fresh != NULL;
}

/* The op is recorded as it was the first time, whatever the settings are now. */
static bool retake_view(const char *caller, tensor *view) {
  const tensor_link *link = view->version.link;
  gt_scope scope = gt_scope_begin();
  gt_tensor base = handle_create(tensor_retain(link_base(view)));
  const autocast_state outer_autocast = autocast;
  const bool outer_recording = gt_set_grad_enabled(link->recorded);
  autocast = (autocast_state){0};
  const tensor *fresh = NULL;
  if (handle_use_or_meta(caller, base))
    fresh = handle_peek(
        op_apply(&(op_call){.op = link->op, .in = {base}, .attributes = link->attributes}));
  autocast = outer_autocast;
  gt_set_grad_enabled(outer_recording);
  if (fresh) {
    take_value(view, fresh, link_base(view));
    node_release(view->autograd.node);
    view->autograd.node = fresh->autograd.node;
    if (view->autograd.node)
      view->autograd.node->references++;
    tensor_move_keeper(view);
  }
  gt_scope_end(scope);
  return fresh != NULL;
}

/* How the tensor would lie on one rank, in PyTorch. It has no address. */
static array on_one_rank(const tensor *t) {
  array whole = array_dense(NULL, t->value.local.dtype, GT_CPU, &t->value.shape);
  if (t->version.is_view)
    memcpy(whole.stride, t->version.link->stride, sizeof whole.stride);
  else if (t->value.layout.placement->local && t->value.memory->release &&
           !global_is_meta(&t->value))
    memcpy(whole.stride, t->value.local.stride, sizeof whole.stride);
  return whole;
}

static tensor *as_copy(tensor *view) {
  global value = global_share(&view->value);
  tensor *copy = tensor_create_independent(&value);
  if (copy)
    copy->parameter.is_parameter = view->parameter.is_parameter;
  tensor_release(view);
  return copy;
}

tensor *live_view_link(const op_call *call, tensor *base, tensor *view) {
  if (!can_link_to(base))
    return view;
  const array in = on_one_rank(base);
  const box whole = {.shape = view->value.shape};
  const op_run run = {.op = call->op,
                      .attributes = call->attributes,
                      .in = {&in},
                      .in_box = &(box){.shape = in.shape},
                      .out_box = &whole};
  array out = array_dense(NULL, in.dtype, GT_CPU, &whole.shape);
  if (array_count(&out) > 0 && !call->op->view(&run, &out))
    return as_copy(view);
  tensor_link *link = link_create(view, base, LINK_VIEW, passes_gradients(base));
  link->retake = retake_view;
  link->op = call->op;
  memcpy(link->attributes, call->attributes, call->op->attribute_bytes);
  memcpy(link->stride, out.stride, sizeof link->stride);
  return view;
}

tensor *live_view_link_detached(tensor *base, tensor *view) {
  tensor *original = tensor_has_link(base, LINK_DETACHED) ? link_base(base) : base;
  if (can_link_to(original)) {
    tensor_link *link = link_create(view, original, LINK_DETACHED, false);
    link->retake = retake_detached;
    const array whole = on_one_rank(original);
    memcpy(link->stride, whole.stride, sizeof link->stride);
  }
  return view;
}

tensor *live_view_link_part(tensor *base, tensor *part) {
  if (part && can_link_to(base))
    link_create(part, base, LINK_PART, passes_gradients(base))->base_writes = tensor_writes(base);
  return part;
}
