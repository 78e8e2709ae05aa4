#include "engine/handle.h"

#include "comm/world.h"
#include "engine/graph/step_log.h"
#include "engine/link.h"
#include "runtime/list.h"

/* An id is a slot's generation, from 1, above its index. */
typedef struct slot {
  tensor *tensor;
  uint32_t generation;
  bool retained;
} slot;

typedef struct open_scope {
  uint64_t id;
  int first_owned;
} open_scope;

static LIST(slot) slots;
static LIST(uint32_t) free_slots;
static LIST(uint64_t) owned; /* the ids that open scopes own, innermost last */
static LIST(open_scope) scopes;
static uint64_t scopes_begun;

static slot *slot_of(uint64_t id) {
  uint32_t index = (uint32_t)id;
  if (index >= (uint32_t)slots.count)
    return NULL;
  slot *s = &slots.items[index];
  return s->generation == id >> 32 && s->tensor ? s : NULL;
}

gt_tensor handle_create(tensor *t) {
  if (!t)
    return FAILED;
  if (free_slots.count == 0) {
    LIST_PUSH(free_slots, (uint32_t)slots.count);
    LIST_PUSH(slots, (slot){.generation = 1});
  }
  uint32_t index = free_slots.items[--free_slots.count];
  slot *s = &slots.items[index];
  s->tensor = t;
  s->retained = false;
  uint64_t id = (uint64_t)s->generation << 32 | index;
  if (scopes.count > 0)
    LIST_PUSH(owned, id);
  return (gt_tensor){id, 0};
}

static void release_slot(slot *s) {
  tensor *t = s->tensor;
  s->tensor = NULL;
  /* A slot whose generations have run out is retired, so that no id is ever given twice. */
  if (++s->generation != 0)
    LIST_PUSH(free_slots, (uint32_t)(s - slots.items));
  tensor_release(t);
}

tensor *handle_peek(gt_tensor handle) {
  const slot *s = slot_of(handle.id);
  return s ? s->tensor : NULL;
}

gt_tensor handle_own(tensor *t) {
  return t ? gt_retain(handle_create(t)) : FAILED;
}

void handle_disown(gt_tensor handle) {
  if (handle_peek(handle))
    gt_release(handle);
}

tensor *handle_resolve(const char *caller, gt_tensor handle) {
  tensor *t = handle_peek(handle);
  if (t || !world_check(caller))
    return t;
  if (handle_is_none(handle))
    gt_fail("%s: a tensor is needed where GT_NONE was given", caller);
  else if (handle.id == HANDLE_FAILED)
    gt_fail("%s: it was given the null result of a call that failed", caller);
  else if (handle_is_constant(handle))
    gt_fail("%s: a tensor is needed where a constant was given. Make one with gt_full", caller);
  else
    gt_fail("%s: the handle is stale: it was released, or its scope has ended. Keep a tensor with "
            "gt_retain or gt_scope_return",
            caller);
  return NULL;
}

/* A graph cannot know whether the base will be written between its replays, so its step takes a
 * live view from before it again. */
static bool is_up_to_date(const char *caller, tensor *t) {
  const tensor_link *link = t->version.link;
  if (link && link->retake && (tensor_is_stale(t) || step_has_yet_to_use(t)))
    return link->retake(caller, t);
  return tensor_check_fresh(caller, t);
}

tensor *handle_use_pending(const char *caller, gt_tensor handle) {
  tensor *t = handle_resolve(caller, handle);
  if (!t)
    return NULL;
  t->autograd.readings++;
  if (!t->value.memory)
    gt_fail("%s: a parameter has no values yet. Call gt_model_initialize first", caller);
  else if (is_up_to_date(caller, t) && step_note_read(caller, t))
    return t;
  return NULL;
}

tensor *handle_use_or_meta(const char *caller, gt_tensor handle) {
  tensor *t = handle_use_pending(caller, handle);
  return t && global_compute(&t->value) ? t : NULL;
}

tensor *handle_use(const char *caller, gt_tensor handle) {
  tensor *t = handle_use_or_meta(caller, handle);
  if (!t || !global_is_meta(&t->value))
    return t;
  gt_fail("%s: %s has no values yet. Give it some with gt_distribute or gt_to_device", caller,
          global_text(&t->value).text);
  return NULL;
}

bool gt_evaluate(gt_tensor t) {
  return handle_use("gt_evaluate", t) != NULL;
}

bool gt_is_null(gt_tensor t) {
  return t.id <= HANDLE_FAILED;
}

gt_tensor gt_retain(gt_tensor t) {
  if (handle_is_none(t) || handle_is_constant(t))
    return t;
  if (!handle_resolve("gt_retain", t))
    return FAILED;
  slot_of(t.id)->retained = true;
  return t;
}

void gt_release(gt_tensor t) {
  if (gt_is_null(t) || handle_is_constant(t) || !handle_resolve("gt_release", t))
    return;
  release_slot(slot_of(t.id));
  /* So that a loop that releases its own results does not grow the scope's list. */
  int floor = scopes.count > 0 ? scopes.items[scopes.count - 1].first_owned : 0;
  while (owned.count > floor && !slot_of(owned.items[owned.count - 1]))
    owned.count--;
}

gt_scope gt_scope_begin(void) {
  LIST_PUSH(scopes, (open_scope){++scopes_begun, owned.count});
  return (gt_scope){scopes_begun};
}

static bool is_among(uint64_t id, const gt_tensor *handles, int count) {
  for (int i = 0; i < count; i++)
    if (handles[i].id == id)
      return true;
  return false;
}

void scope_return_all(gt_scope scope, const gt_tensor *results, int count) {
  int depth = scopes.count - 1;
  while (depth >= 0 && scopes.items[depth].id != scope.id)
    depth--;
  if (depth < 0) {
    gt_fail("gt_scope_end: the scope has already ended");
    return;
  }
  int kept = scopes.items[depth].first_owned;
  scopes.count = depth;
  for (int i = kept; i < owned.count; i++) {
    slot *s = slot_of(owned.items[i]);
    if (!s || s->retained)
      continue;
    if (!is_among(owned.items[i], results, count))
      release_slot(s);
    else if (depth > 0)
      owned.items[kept++] = owned.items[i];
  }
  owned.count = kept;
}

void gt_scope_end(gt_scope scope) {
  scope_return_all(scope, NULL, 0);
}

gt_tensor gt_scope_return(gt_scope scope, gt_tensor result) {
  scope_return_all(scope, &result, 1);
  return result;
}

void handles_release_all(void) {
  for (int i = 0; i < slots.count; i++)
    if (slots.items[i].tensor)
      release_slot(&slots.items[i]);
  LIST_CLEAR(slots);
  LIST_CLEAR(free_slots);
  LIST_CLEAR(owned);
  LIST_CLEAR(scopes);
}
