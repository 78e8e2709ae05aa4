#include "engine/autograd/gradient.h"

#include "engine/graph/step_log.h"
#include "fusion/fusion.h"
#include "runtime/error.h"
#include "runtime/settings.h"
#include "sbp/boxing.h"

bool gradient_fits(const char *caller, const tensor *t, const gt_shape *shape,
                   gt_placement placement) {
  return (shape_equal(&t->value.shape, shape) && dtype_is_float(t->value.local.dtype) &&
          t->value.layout.placement == placement) ||
         gt_fail("%s: the gradient must be a float tensor of shape %s on %s, not %s on %s", caller,
                 shape_text(shape).text, placement_text(placement).text,
                 global_text(&t->value).text, placement_text(t->value.layout.placement).text);
}

global *gradient_unshare(tensor **t) {
  if ((*t)->references > 1 || (*t)->version.is_view) {
    global shared = global_share(&(*t)->value);
    tensor_release(*t);
    *t = tensor_create(&shared);
  }
  return &(*t)->value;
}

static bool convert(tensor **t, gt_dtype dtype, const gt_layout *layout, const char *op_name) {
  if ((*t)->value.local.dtype == dtype && layout_equal(&(*t)->value.layout, layout))
    return true;
  return global_convert_lazily(gradient_unshare(t), dtype, layout,
                               &(boxing_cause){op_name, "gradient", false});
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

bool gradient_is_overwritable(const tensor *t, gt_dtype dtype) {
  const storage *memory = t->value.memory;
  return t->references == 1 && !t->version.is_view && t->value.local.dtype == dtype &&
         memory->references == 1 && !memory->fixed && array_is_packed(&t->value.local);
}

static bool add_terms(const global *made, const global *const *terms) {
  recipe r;
  recipe_begin(&r, "accumulate", made->local.device,
               settings.deterministic || layout_has(&made->layout, GT_B));
  r.kind = RECIPE_MAP;
  r.function = MAP_ADD;
  r.compute = dtype_compute(made->local.dtype);
  r.out[0] = made->memory;
  r.results[0] = made->local;
  for (int i = 0; i < 2; i++)
    recipe_add(&r, &terms[i]->local, terms[i]->memory);
  step_note_launch(r.name, r.device);
  return fusion_defer(&r);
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
  const global *terms[] = {&(*sum)->value, &(*term)->value};
  global made = {
      .shape = owner->shape, .layout = layout, .lineage = terms[0]->lineage + terms[1]->lineage};
  global_promise(&made, &terms[0]->local.shape, dtype, terms[0]->local.device);
  global_set_order(&made, array_order(&terms[0]->local));
  const bool done = array_count(&made.local) == 0 || add_terms(&made, terms);
  if (!done) {
    global_release(&made);
    return false;
  }
  tensor_release(*sum);
  tensor_release(*term);
  *term = NULL;
  *sum = tensor_create(&made);
  /* The terms are released first, so that the sum can take the memory of one. */
  return fusion_lets_wait(&made.local) || global_compute(&(*sum)->value);
}

bool gradient_add(tensor **sum, tensor *term, const tensor_record *owner, const char *op_name) {
  gt_layout home = gradient_layout(&owner->layout);
  bool done =
      term->value.layout.placement == home.placement ||
      global_rebox(gradient_unshare(&term), &home, &(boxing_cause){op_name, "gradient", true});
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
