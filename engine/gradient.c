#include "engine/gradient.h"

#include "engine/capture.h"
#include "engine/launch.h"
#include "gestalt/autograd.h"
#include "runtime/error.h"
#include "sbp/boxing.h"

/* Makes *t a tensor that only the caller refers to, so that its value may be replaced. */
static global *unshare(tensor **t) {
  if ((*t)->references > 1 || (*t)->is_view) {
    global shared = global_share(&(*t)->value);
    tensor_release(*t);
    *t = tensor_create(&shared);
  }
  return &(*t)->value;
}

static bool convert(tensor **t, gt_dtype dtype, const gt_layout *layout, const char *op_name) {
  if ((*t)->value.local.dtype == dtype && layout_equal(&(*t)->value.layout, layout))
    return true;
  return global_convert(unshare(t), dtype, layout, &(boxing_cause){op_name, "gradient", false});
}

/* Where two terms agree they stay as they are. B joins P for nothing. */
static gt_layout meeting_layout(const gt_layout *a, const gt_layout *b, const gt_layout *home) {
  gt_layout meeting = *home;
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++) {
    if (a->sbp[axis] == b->sbp[axis])
      meeting.sbp[axis] = a->sbp[axis];
    else if (home->sbp[axis] == GT_B && !sbp_is_split(a->sbp[axis]) && !sbp_is_split(b->sbp[axis]))
      meeting.sbp[axis] = GT_P;
  }
  return meeting;
}

static bool is_overwritable(const tensor *t, gt_dtype dtype) {
  return t->references == 1 && !t->is_view && t->value.local.dtype == dtype &&
         global_is_exclusive(&t->value);
}

static bool accumulate(tensor **sum, tensor **term, const tensor_record *owner,
                       const char *op_name) {
  gt_layout home = gradient_layout(&owner->layout);
  gt_layout layout = meeting_layout(&(*sum)->value.layout, &(*term)->value.layout, &home);
  if (!convert(sum, (*sum)->value.local.dtype, &layout, op_name) ||
      !convert(term, (*term)->value.local.dtype, &layout, op_name))
    return false;
  /* A sum that has still to travel stays narrow. */
  gt_dtype dtype = dtype_promote((*sum)->value.local.dtype, (*term)->value.local.dtype);
  if (!layout_has(&layout, GT_P))
    dtype = dtype_promote(dtype, owner->dtype);
  tensor *out = is_overwritable(*sum, dtype) ? *sum : is_overwritable(*term, dtype) ? *term : NULL;
  global made;
  if (!out && !global_create(&made, &owner->shape, dtype, &layout))
    return false;
  out = out ? tensor_retain(out) : tensor_create(&made);
  bool done = launch_map("accumulate", &(map_args){.function = MAP_ADD,
                                                   .compute = dtype_compute(dtype),
                                                   .out = &out->value.local,
                                                   .in = {{.array = &(*sum)->value.local},
                                                          {.array = &(*term)->value.local}}});
  tensor_release(*sum);
  *sum = out;
  return done;
}

bool gradient_add(tensor **sum, tensor *term, const tensor_record *owner, const char *op_name) {
  gt_layout home = gradient_layout(&owner->layout);
  bool done = term->value.layout.placement == home.placement ||
              global_rebox(unshare(&term), &home, &(boxing_cause){op_name, "gradient", true});
  if (done && !*sum) {
    *sum = term;
    return true;
  }
  done = done && accumulate(sum, &term, owner, op_name);
  tensor_release(term);
  return done;
}

bool gradient_settle(tensor **gradient, const tensor_record *owner, gt_dtype dtype,
                     const char *op_name) {
  gt_layout layout = gradient_layout(&owner->layout);
  const global *value = &(*gradient)->value;
  bool stays_partial = owner->is_parameter && value->layout.placement == layout.placement &&
                       dtype_keeps_sums(value->local.dtype, dtype);
  for (int axis = 0; stays_partial && axis < GT_MAX_MESH_AXES; axis++)
    if (layout.sbp[axis] == GT_B && value->layout.sbp[axis] == GT_P)
      layout.sbp[axis] = GT_P;
  return convert(gradient, dtype, &layout, op_name);
}

bool leaf_add_gradient(tensor *leaf, tensor *term, const char *op_name) {
  tensor_record owner = {leaf->value.shape, leaf->value.local.dtype, true, leaf->value.layout};
  if (!capture_note_gradient("gt_backward", leaf, true) ||
      !gradient_settle(&term, &owner, owner.dtype, op_name)) {
    tensor_release(term);
    return false;
  }
  if (!gradient_add(&leaf->gradient, term, &owner, op_name))
    return false;
  global *value = unshare(&leaf->gradient);
  leaf->gradient->is_parameter = false;
  return global_is_exclusive(value) || global_copy(value, owner.dtype);
}

bool leaf_reduce_gradient(tensor *leaf) {
  gt_layout home = gradient_layout(&leaf->value.layout);
  if (!leaf->gradient || layout_equal(&leaf->gradient->value.layout, &home))
    return true;
  return global_rebox_in_bucket(unshare(&leaf->gradient), &home,
                                &(boxing_cause){"backward", "a leaf's gradient", false});
}

bool leaf_gradient(const char *caller, tensor *leaf, tensor **gradient) {
  gt_layout home = gradient_layout(&leaf->value.layout);
  *gradient = NULL;
  if (!capture_note_gradient(caller, leaf, true) ||
      (leaf->gradient && !convert(&leaf->gradient, leaf->value.local.dtype, &home, caller)))
    return false;
  *gradient = leaf->gradient;
  return true;
}

void leaf_drop_gradient(tensor *leaf) {
  capture_note_gradient("gt_zero_grad", leaf, false);
  tensor_release(leaf->gradient);
  leaf->gradient = NULL;
}

gt_tensor gt_grad(gt_tensor leaf) {
  tensor *t = handle_resolve("gt_grad", leaf);
  tensor *gradient = NULL;
  if (t && t->node)
    gt_fail("gt_grad: %s is the result of an op, and only leaves keep gradients",
            global_text(&t->value).text);
  if (!t || t->node || !leaf_gradient("gt_grad", t, &gradient))
    return FAILED;
  if (gradient && gradient->value.memory->replayed &&
      !global_copy(unshare(&t->gradient), t->value.local.dtype))
    return FAILED;
  return gradient ? handle_create(tensor_retain(t->gradient)) : GT_NONE;
}

bool gt_zero_grad(gt_tensor leaf) {
  tensor *t = handle_resolve("gt_zero_grad", leaf);
  if (t)
    leaf_drop_gradient(t);
  return t != NULL;
}
