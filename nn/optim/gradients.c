#include "nn/optim/gradients.h"

#include "engine/autograd/gradient.h"
#include "engine/convert.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "engine/lineage.h"
#include "engine/write.h"
#include "fusion/fusion.h"
#include "gestalt/elementwise.h"
#include "gestalt/optimizer.h"
#include "runtime/error.h"
#include "runtime/settings.h"
#include "sbp/boxing.h"

#include <stdlib.h>

static bool parameter_check(const char *caller, int position, const tensor *t,
                            const tensor *first) {
  gt_placement own = t->value.layout.placement;
  gt_placement usual = first->value.layout.placement;
  if (t->autograd.node || t->version.is_view || !dtype_is_float(t->value.local.dtype))
    return gt_fail("%s: parameter %d, %s, is not a float leaf. Make one with gt_parameter", caller,
                   position, global_text(&t->value).text);
  if (layout_has(&t->value.layout, GT_P))
    return gt_fail("%s: parameter %d, %s, is a partial sum. Make it B or S with gt_to_global",
                   caller, position, global_text(&t->value).text);
  if (own->device != usual->device || own->local != usual->local)
    return gt_fail("%s: parameter 0 is on %s and parameter %d is on %s. They must be on one device "
                   "type, and all local or all global",
                   caller, placement_text(usual).text, position, placement_text(own).text);
  if (t->value.memory->fixed && !array_is_dense(&t->value.local))
    return fail_alone("%s: parameter %d borrows memory that is not dense. Copy it with "
                      "gt_parameter",
                      caller, position);
  return true;
}

static int by_serial(const void *a, const void *b) {
  uint64_t first = (*(tensor *const *)a)->serial;
  uint64_t second = (*(tensor *const *)b)->serial;
  return (first > second) - (first < second);
}

static bool all_distinct(const char *caller, tensor **parameters, int count) {
  qsort(parameters, (size_t)count, sizeof(tensor *), by_serial);
  for (int i = 1; i < count; i++)
    if (parameters[i] == parameters[i - 1])
      return gt_fail("%s: the parameter %s is listed twice. List a tied weight once", caller,
                     global_text(&parameters[i]->value).text);
  return true;
}

bool parameter_list_create(const char *caller, parameter_list *list, const gt_tensor *parameters,
                           int count) {
  *list = (parameter_list){0};
  if (!job_check(caller))
    return false;
  if (count < 1 || !parameters)
    return gt_fail("%s: it needs at least one parameter", caller);
  *list = (parameter_list){.handles = checked_calloc((size_t)count, sizeof(gt_tensor)),
                           .parameters = checked_calloc((size_t)count, sizeof(tensor *)),
                           .gradients = checked_calloc((size_t)count, sizeof(tensor *)),
                           .shards = checked_calloc((size_t)count, sizeof(array))};
  for (; list->count < count; list->count++) {
    tensor *t = list->parameters[list->count] = handle_use(caller, parameters[list->count]);
    if (!t || !parameter_check(caller, list->count, t, list->parameters[0]))
      break;
    list->handles[list->count] = handle_own(tensor_retain(t));
    list->device = t->value.local.device;
    list->local = t->value.layout.placement->local;
  }
  if (list->count == count && all_distinct(caller, list->parameters, count))
    return true;
  parameter_list_destroy(list);
  return false;
}

void parameter_list_join(parameter_list *list, parameter_list *more) {
  const size_t total = (size_t)list->count + (size_t)more->count;
  list->handles = checked_realloc(list->handles, total, sizeof(gt_tensor));
  list->parameters = checked_realloc(list->parameters, total, sizeof(tensor *));
  list->gradients = checked_realloc(list->gradients, total, sizeof(tensor *));
  list->shards = checked_realloc(list->shards, total, sizeof(array));
  memcpy(list->handles + list->count, more->handles, (size_t)more->count * sizeof(gt_tensor));
  list->count += more->count;
  list->device = more->device;
  list->local = more->local;
  more->count = 0;
  parameter_list_destroy(more);
}

void parameter_list_destroy(parameter_list *list) {
  for (int i = list->count - 1; i >= 0; i--)
    handle_disown(list->handles[i]);
  free(list->handles);
  free(list->parameters);
  free(list->gradients);
  free(list->shards);
}

bool parameter_list_gather(const char *caller, parameter_list *list) {
  for (int i = 0; i < list->count; i++) {
    list->parameters[i] = handle_use(caller, list->handles[i]);
    if (!list->parameters[i] || !leaf_gradient(caller, list->parameters[i], &list->gradients[i]))
      return false;
  }
  return true;
}

typedef struct norm_work {
  gt_device device;
  squared_norm_args args;
} norm_work;

static void run_squared_norm(const void *argument) {
  const norm_work *work = argument;
  kernel_squared_norm(work->device, &work->args);
}

/* Where several ranks hold the same shard, only the first adds it, so that the sum over all ranks
 * counts it once. */
gt_tensor gradient_norm(const char *caller, const parameter_list *list) {
  norm_work work = {list->device, {.arrays = list->shards}};
  uint64_t lineage = 0;
  for (int i = 0; i < list->count; i++) {
    global *value = list->gradients[i] ? &list->gradients[i]->value : NULL;
    lineage += value ? value->lineage : 0;
    if (value && !global_compute(value))
      return FAILED;
    if (value && global_is_held(value) &&
        member_is_first(&value->layout, value->layout.placement->me, GT_B))
      list->shards[work.args.count++] = value->local;
  }
  gt_layout here = GT_LOCAL(list->device);
  gt_layout parts = list->local ? here : GT_ON(gt_placement_all(list->device), GT_P);
  global sum;
  if (!here.placement || !global_create(&sum, &GT_SCALAR, GT_F64, &parts))
    return FAILED;
  work.args.out = sum.local.data;
  sum.lineage = lineage;
  if (!launch("squared_norm", list->device, false, run_squared_norm, &work) ||
      !global_rebox(&sum, &GT_ON(parts.placement, GT_B),
                    &(boxing_cause){caller, "the squared norm", true})) {
    global_release(&sum);
    return FAILED;
  }
  sum.layout = here;
  sum.lineage = 0;
  return gt_sqrt(handle_create(tensor_create(&sum)));
}

gt_tensor clipping_factor(gt_tensor norm, double max_norm) {
  const double pytorch_epsilon = 1e-6;
  return gt_minimum(gt_div(gt_scalar(max_norm), gt_add(norm, gt_scalar(pytorch_epsilon))),
                    gt_scalar(1));
}

/* The product waits, so that the optimiser can apply the factor as it reads the gradient. Memory
 * that must keep its address is multiplied where it lies. */
static bool scale_gradient(const char *caller, tensor *gradient, const global *multiplier) {
  global *value = &gradient->value;
  if (!tensor_begin_write(caller, gradient))
    return false;
  lineage_add(value, hash_text(0, caller));
  const array repeated = array_expand(&multiplier->local, &value->local.shape);
  const gt_dtype compute = dtype_compute(value->local.dtype);
  if (!fusion.on || value->memory->fixed || array_count(&repeated) == 0)
    return launch_map("clip", &(map_args){MAP_MUL,
                                          compute,
                                          &value->local,
                                          {{.array = &value->local}, {.array = &repeated}}});
  global scaled = {.shape = value->shape, .layout = value->layout, .lineage = value->lineage};
  global_promise(&scaled, &repeated.shape, value->local.dtype, repeated.device);
  recipe r;
  recipe_begin(&r, "clip", repeated.device, true);
  r.kind = RECIPE_MAP;
  r.function = MAP_MUL;
  r.compute = compute;
  r.out[0] = scaled.memory;
  r.results[0] = scaled.local;
  recipe_add(&r, &value->local, value->memory);
  recipe_add(&r, &repeated, multiplier->memory);
  const bool done = fusion_defer(&r);
  global_release(done ? value : &scaled);
  if (done)
    *value = scaled;
  return done;
}

bool gradients_multiply(const char *caller, const parameter_list *list, gt_tensor by) {
  const tensor *multiplier = gt_is_null(by) ? NULL : handle_use(caller, by);
  for (int i = 0; multiplier && i < list->count; i++)
    if (list->gradients[i] && !scale_gradient(caller, list->gradients[i], &multiplier->value))
      return false;
  return multiplier != NULL;
}

const double *gradient_split_factor(global *gradient) {
  const recipe *r = gradient->memory->recipe;
  const recipe_operand *scalar = r ? &r->in[1] : NULL;
  if (!r || r->kind != RECIPE_MAP || r->function != MAP_MUL || !scalar->memory ||
      scalar->memory->recipe || scalar->memory->bytes != sizeof(double) ||
      scalar->view.dtype != GT_F64 || !operand_is_whole(&r->in[0]) ||
      r->in[0].view.dtype != r->compute || r->results[0].dtype != r->compute)
    return NULL;
  const double *address = scalar->memory->data;
  global_rebase(gradient, r->in[0].memory);
  return address;
}

static gt_tensor clip(const parameter_list *list, double max_norm) {
  gt_tensor norm = gradient_norm("gt_clip_grad_norm", list);
  if (!gradients_multiply("gt_clip_grad_norm", list, clipping_factor(norm, max_norm)))
    return FAILED;
  return list->local ? norm : convert_replicas(norm, gt_placement_all(list->device));
}

gt_tensor gt_clip_grad_norm(const gt_tensor *parameters, int count, double max_norm) {
  parameter_list list;
  if ((!(max_norm >= 0) &&
       !gt_fail("gt_clip_grad_norm: max_norm must be 0 or more, not %g", max_norm)) ||
      !parameter_list_create("gt_clip_grad_norm", &list, parameters, count))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  gt_tensor norm =
      parameter_list_gather("gt_clip_grad_norm", &list) ? clip(&list, max_norm) : FAILED;
  parameter_list_destroy(&list);
  return gt_scope_return(scope, norm);
}
