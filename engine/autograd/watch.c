#include "engine/autograd/watch.h"

#include "engine/autograd/gradient.h"
#include "runtime/error.h"
#include "runtime/options.h"

static tensor *needing_gradient(const char *caller, gt_tensor handle) {
  tensor *t = handle_resolve(caller, handle);
  if (t && t->version.is_view)
    t = handle_use_pending(caller, handle);
  if (!t || tensor_requires_grad(t))
    return t;
  gt_fail("%s: %s depends on no leaf that needs a gradient", caller, global_text(&t->value).text);
  return NULL;
}

hook *watch(const char *caller, gt_tensor t, hook model) {
  tensor *found = needing_gradient(caller, t);
  if (!found)
    return NULL;
  node *n = found->autograd.node;
  if (!n && found->parameter.is_loan) {
    gt_fail("%s: %s is a parameter's copy on another placement. Give the parameter itself", caller,
            global_text(&found->value).text);
    return NULL;
  }
  model.output = n ? found->autograd.output : 0;
  return hook_add(n ? &n->hooks : &found->autograd.hooks, model);
}

uint64_t gt_add_hook(gt_tensor t, gt_hook function, const gt_hook_options *options) {
  gt_hook_options chosen;
  if (!handle_resolve("gt_add_hook", t) ||
      !options_read("gt_add_hook", &chosen, sizeof chosen, options) ||
      !(function || gt_fail("gt_add_hook: the function is NULL")))
    return 0;
  const hook *made =
      watch("gt_add_hook", t,
            (hook){.function = function, .release = chosen.release, .context = chosen.context});
  return made ? made->id : 0;
}

bool gt_retain_grad(gt_tensor t) {
  tensor *found = needing_gradient("gt_retain_grad", t);
  if (found && found->autograd.node) {
    found->autograd.retains_gradient = true;
    tensor_move_keeper(found);
  }
  return found != NULL;
}

bool gradient_hand_over(tensor **gradient, const tensor_record *owner, const char *op_name) {
  tensor_record whole = *owner;
  whole.is_parameter = false;
  if (!gradient_settle(gradient, &whole, owner->dtype, op_name) ||
      !global_compute(gradient_unshare(gradient)))
    return false;
  global value = global_share(&(*gradient)->value);
  tensor_release(*gradient);
  *gradient = tensor_create_independent(&value);
  return *gradient != NULL;
}

static bool call(const hook *h, tensor **gradient, const tensor_record *owner) {
  const uint64_t errors = error_count();
  gt_scope scope = gt_scope_begin();
  const gt_tensor result = h->function(handle_create(tensor_retain(*gradient)), h->context);
  tensor *t = error_count() != errors || handle_is_none(result)
                  ? NULL
                  : handle_use_pending("the result of a hook", result);
  if (t && gradient_fits("a hook", t, &owner->shape, owner->layout.placement)) {
    tensor_retain(t);
    tensor_release(*gradient);
    *gradient = t;
  }
  gt_scope_end(scope);
  return error_count() == errors;
}

bool hooks_run(hook *const *chain, int output, tensor **gradient, const tensor_record *owner) {
  uint64_t last = 0;
  for (const hook *h; (h = hook_after(*chain, last));) {
    last = h->id;
    if (h->function && h->output == output &&
        !(gradient_hand_over(gradient, owner, "hook") && call(h, gradient, owner)))
      return false;
  }
  for (const hook *h = *chain; h; h = h->next) {
    if (!h->sum || h->output != output)
      continue;
    if (!gradient_hand_over(gradient, owner, "hook") ||
        !gradient_add(h->sum, tensor_retain(*gradient), owner, "hook") ||
        !gradient_hand_over(h->sum, owner, "hook"))
      return false;
  }
  return true;
}
