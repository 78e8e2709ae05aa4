#include "engine/autograd/hook.h"

#include "runtime/error.h"

#include <stdlib.h>

static TAILQ_HEAD(, hook) all = TAILQ_HEAD_INITIALIZER(all);
static uint64_t hooks_made;

hook *hook_add(hook **chain, hook model) {
  hook *made = checked_calloc(1, sizeof *made);
  *made = model;
  made->id = ++hooks_made;
  made->chain = chain;
  while (*chain)
    chain = &(*chain)->next;
  *chain = made;
  if (made->reference)
    *made->reference = made;
  TAILQ_INSERT_HEAD(&all, made, among_all);
  return made;
}

static void remove_at(hook **place) {
  hook *old = *place;
  *place = old->next;
  TAILQ_REMOVE(&all, old, among_all);
  if (old->reference)
    *old->reference = NULL;
  if (old->release)
    old->release(old->context);
  free(old);
}

void hook_remove(hook *old) {
  if (!old)
    return;
  hook **place = old->chain;
  while (*place != old)
    place = &(*place)->next;
  remove_at(place);
}

void hooks_remove_all(hook **chain) {
  while (*chain)
    remove_at(chain);
}

hook *hook_after(hook *chain, uint64_t id) {
  while (chain && chain->id <= id)
    chain = chain->next;
  return chain;
}

void gt_remove_hook(uint64_t id) {
  hook *each = TAILQ_FIRST(&all);
  while (each && each->id != id)
    each = TAILQ_NEXT(each, among_all);
  if (each && each->function)
    hook_remove(each);
}
