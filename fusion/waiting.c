/* Which recipes wait, and until when. */
#include "fusion/fusion.h"

#include "comm/watch/watch.h"
#include "comm/world_collectives.h"
#include "fusion/expansion.h"
#include "fusion/pieces.h"
#include "fusion/program.h"
#include "fusion/unfused.h"
#include "fusion/weight.h"
#include "kernels/kernels.h"
#include "runtime/error.h"
#include "runtime/list.h"
#include "runtime/order.h"

/* A recipe has this many ops' time to be used before the memory that it keeps counts against it. */
enum { PATIENCE = 24 };

fusion_settings fusion = {.least_elements = 1 << 15, .least_logits = 1 << 20};

bool fusion_start(void) {
  const char *text = getenv("GESTALT_FUSE");
  const int own = !text || !*text || !strcmp(text, "1") ? 1 : !strcmp(text, "0") ? 0 : -1;
  const int agreed = world_lowest("gt_init", own);
  fusion.on = agreed > 0 && !watching.finite && !watching.ranks; /* those look at every result */
  return agreed >= 0 || gt_fail("GESTALT_FUSE must be 0 or 1");
}

static storage *first_result(const recipe *r) {
  int o = 0;
  while (o < RECIPE_MOST_RESULTS - 1 && !r->out[o])
    o++;
  return r->out[o];
}

static bool compute_operands(const recipe *r) {
  for (int i = 0; i < r->count; i++)
    if (r->in[i].memory && !storage_compute(r->in[i].memory))
      return false;
  return true;
}

static bool run_at_once(const recipe *r) {
  plain_call call;
  if (!compute_operands(r))
    return false;
  plain_call_begin(&call, r);
  for (int o = 0; o < RECIPE_MOST_RESULTS; o++) {
    if (r->out[o] && !storage_allocate(r->out[o], r->name))
      return false;
    call.out[o].data = r->out[o] ? r->out[o]->data : NULL;
  }
  return run_profiled(r->name, r->device, r->exact, plain_call_run, &call);
}

/* Gestalt cannot see another library's writes, so a recipe may not wait on memory that one has. */
static bool can_wait(const recipe *r) {
  for (const recipe_operand *o = r->in; o < r->in + r->count; o++)
    if (o->memory && (o->memory->exposed || array_count(&o->view) == 0))
      return false;
  return r->out[0]->bytes > 0;
}

/* A small result waits only behind something else, as the steps after a row's sum do. */
static bool gains_by_waiting(const recipe *r) {
  int64_t length = 0;
  int64_t elements = array_count(r->kind == RECIPE_SUM ? &r->in[0].view : &r->results[0]);
  for (int i = 0; i < r->count; i++)
    elements = operand_is_pending(&r->in[i]) ? INT64_MAX : elements;
  if (elements < fusion.least_elements)
    return false;
  if (r->kind == RECIPE_SUM)
    return sum_form_of(r, &length) != SUM_OTHER;
  if (r->kind == RECIPE_PRODUCT)
    return r->results[0].shape.ndim == 2;
  return recipe_can_be_inlined(r) || !r->exact;
}

static void move_channels_last(array *a) {
  for (int64_t d = 1; d < a->shape.ndim - 1; d++)
    *a = array_transpose(a, d, d + 1);
}

static bool shorten_chain(const recipe *r) {
  while (recipe_is_too_heavy(r)) {
    storage *longest = NULL;
    for (const recipe_operand *o = r->in; o < r->in + r->count; o++)
      if (operand_is_pending(o) && (!longest || recipe_chain_length(o->memory->recipe) >
                                                    recipe_chain_length(longest->recipe)))
        longest = o->memory;
    if (!longest)
      break;
    if (!storage_compute(longest))
      return false;
  }
  return true;
}

/* One product waits at a time. That keeps the device busy, and frees a weight that was gathered. */
static bool compute_earlier_product(void) {
  return !recipe_last_product || recipe_last_product->is_optional ||
         storage_compute(recipe_last_product->out[0]);
}

bool fusion_defer(recipe *description) {
  recipe *r = description;
  if (!can_wait(r))
    return run_at_once(r);
  if (r->kind == RECIPE_NORM_BACKWARD && expand_norm_backward(r))
    return true;
  if (r->kind == RECIPE_NORM_BACKWARD && !compute_operands(r))
    return false;
  if (!shorten_chain(r) || (r->kind == RECIPE_PRODUCT && !compute_earlier_product()))
    return false;
  /* A waiting result is row-major, so the dimensions of a map follow the order of its memory. */
  if (array_order(&r->results[0]) == CHANNELS_LAST) {
    move_channels_last(&r->results[0]);
    for (int i = 0; i < r->count; i++)
      if (r->in[i].memory)
        move_channels_last(&r->in[i].view);
  }
  recipe_wait(r);
  return true;
}

bool fusion_submit(recipe *description) {
  return fusion.on && gains_by_waiting(description) ? fusion_defer(description)
                                                    : run_at_once(description);
}

typedef LIST(storage *) storage_list;

/* Computes and releases them, oldest first, so that none is worked out on the way to a later one.
 */
static bool compute_listed(storage_list *list) {
  bool done = true;
  for (int i = list->count - 1; i >= 0; i--) {
    done = done && storage_compute(list->items[i]);
    storage_release(list->items[i]);
  }
  free(list->items);
  return done;
}

bool fusion_compute_all(bool even_optional) {
  storage_list wanted = {0};
  arrival_finish();
  for (const recipe *r = recipe_older(NULL); r; r = recipe_older(r))
    for (int o = 0; o < RECIPE_MOST_RESULTS; o++)
      if (r->out[o] && r->out[o]->references > (even_optional ? 0 : r->out[o]->saved) &&
          (even_optional || !r->is_optional))
        LIST_PUSH(wanted, storage_retain(r->out[o]));
  return compute_listed(&wanted);
}

/* The bytes that computing everything that reads a storage would take, counted up to `most`. */
static size_t bytes_of_readers(const storage *memory, size_t most) {
  size_t bytes = 0;
  for (const recipe_operand *o = memory->readers; o && bytes <= most; o = o->next_reader)
    for (int k = 0; k < RECIPE_MOST_RESULTS; k++)
      bytes += o->owner->out[k] ? o->owner->out[k]->bytes : 0;
  return bytes;
}

static void copy_bytes(const void *argument) {
  storage *const *pair = argument;
  const array from =
      array_dense(pair[0]->data, GT_U8, pair[0]->device, &GT_SHAPE((int64_t)pair[0]->bytes));
  array to = from;
  to.data = pair[1]->data;
  array_copy(&to, &from);
}

static bool keep_old_elements(storage *memory) {
  const char *name = memory->readers->owner->name;
  storage *pair[] = {memory, storage_promise(memory->device, memory->bytes)};
  const bool done = storage_allocate(pair[1], name) &&
                    run_profiled("copy", memory->device, false, copy_bytes, pair);
  if (done)
    recipe_redirect_readers(memory, pair[1]);
  storage_release(pair[1]);
  return done;
}

bool storage_before_write(storage *memory) {
  arrival_before_write(memory);
  if (!storage_compute(memory))
    return false;
  storage_forget_twin(memory);
  storage_forget_maximum(memory);
  if (memory->readers && bytes_of_readers(memory, memory->bytes) > memory->bytes)
    return keep_old_elements(memory);
  while (memory->readers)
    if (!storage_compute(first_result(memory->readers->owner)))
      return false;
  return true;
}

bool fusion_tidy(void) {
  if (++recipe_clock < PATIENCE)
    return true;
  for (const recipe *r; (r = recipe_take_suspect(recipe_clock - PATIENCE));) {
    storage *memory = first_result(r);
    if (memory->references == 0)
      recipe_suspect_readers(memory, recipe_clock - PATIENCE);
    else if (recipe_is_wasteful(r) && !storage_compute(memory))
      return false;
  }
  return true;
}
