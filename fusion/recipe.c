/* How long recipes last. A storage's `references` never count its readers, so whether a recipe is
 * waiting cannot change what other code decides from that count. A storage is freed when it has
 * neither references nor readers, and a recipe when it has no pending result. */
#include "fusion/recipe.h"

#include "runtime/recycler.h"

static recycler recipes = {.record_bytes = sizeof(recipe)};
static recipe_link waiting = {&waiting, &waiting};
static recipe_link suspects = {&suspects, &suspects};
static uint64_t next_serial;
uint64_t recipe_clock;
recipe *recipe_last_product;

#define RECIPE_OF(link, member) ((recipe *)((char *)(link)-offsetof(recipe, member)))

static void link_after(recipe_link *place, recipe_link *link) {
  *link = (recipe_link){place->next, place};
  place->next = link->next->previous = link;
}

static void unlink_recipe(recipe_link *link) {
  if (!link->next)
    return;
  link->next->previous = link->previous;
  link->previous->next = link->next;
  *link = (recipe_link){0};
}

void recipe_begin(recipe *r, const char *name, gt_device device, bool exact) {
  memset(r, 0, offsetof(recipe, results));
  r->name = name;
  r->device = device;
  r->exact = exact;
  for (int o = 0; o < RECIPE_MOST_RESULTS; o++)
    r->results[o].dtype = GT_DTYPE_DEFAULT;
  r->count = 0;
}

recipe_operand *recipe_add(recipe *r, const array *view, storage *memory) {
  recipe_operand *o = &r->in[r->count++];
  o->memory = view ? memory : NULL;
  o->constant = (map_operand){0};
  if (!view)
    return o;
  o->view = *view;
  const int64_t bytes = view->data ? storage_offset(memory, view->data) : 0;
  o->offset = bytes ? bytes / (int64_t)gt_dtype_size(view->dtype) : 0;
  return o;
}

void recipe_copy(recipe *r, const array *from, storage *memory) {
  r->kind = RECIPE_MAP;
  r->function = MAP_COPY;
  r->compute = dtype_compute(from->dtype);
  recipe_add(r, from, memory);
}

static void add_reader(recipe_operand *o) {
  o->link = &o->memory->readers;
  o->next_reader = *o->link;
  if (o->next_reader)
    o->next_reader->link = &o->next_reader;
  *o->link = o;
}

static void remove_reader(recipe_operand *o) {
  *o->link = o->next_reader;
  if (o->next_reader)
    o->next_reader->link = o->link;
}

void recipe_suspect_readers(const storage *memory, uint64_t time) {
  for (const recipe_operand *o = memory->readers; o; o = o->next_reader) {
    if (o->owner->suspect.next)
      continue;
    o->owner->suspect_since = time;
    link_after(suspects.previous, &o->owner->suspect);
  }
}

/* For a storage with no references. */
static void abandon(storage *memory) {
  if (memory->readers) {
    recipe_suspect_readers(memory, recipe_clock);
    return;
  }
  if (memory->recipe)
    recipe_finish(memory);
  storage_destroy(memory);
}

recipe *recipe_wait(const recipe *description) {
  recipe *r = recycler_take(&recipes);
  memcpy(r, description,
         offsetof(recipe, in) + (size_t)description->count * sizeof(recipe_operand));
  r->suspect = (recipe_link){0};
  r->serial = next_serial++;
  recipe_last_product = r->kind == RECIPE_PRODUCT ? r : recipe_last_product;
  link_after(&waiting, &r->waiting);
  for (recipe_operand *o = r->in; o < r->in + r->count; o++) {
    o->owner = r;
    if (o->memory)
      add_reader(o);
  }
  for (int o = 0; o < RECIPE_MOST_RESULTS; o++)
    if (r->out[o])
      r->out[o]->recipe = r;
  storage_abandoned = abandon;
  return r;
}

void recipe_finish(storage *memory) {
  recipe *r = memory->recipe;
  bool is_needed = false;
  memory->recipe = NULL;
  for (int o = 0; o < RECIPE_MOST_RESULTS; o++) {
    r->out[o] = r->out[o] == memory ? NULL : r->out[o];
    is_needed |= r->out[o] != NULL;
  }
  if (is_needed)
    return;
  for (recipe_operand *o = r->in; o < r->in + r->count; o++) {
    if (!o->memory)
      continue;
    remove_reader(o);
    if (o->memory->references == 0 && !o->memory->readers)
      abandon(o->memory);
  }
  recipe_last_product = r == recipe_last_product ? NULL : recipe_last_product;
  unlink_recipe(&r->waiting);
  unlink_recipe(&r->suspect);
  recycler_give(&recipes, r);
}

void recipe_redirect_readers(storage *from, storage *to) {
  for (recipe_operand *o; (o = from->readers);) {
    remove_reader(o);
    o->memory = to;
    add_reader(o);
  }
}

void recipe_make_optional(const storage *memory) {
  recipe *r = memory ? memory->recipe : NULL;
  for (int i = 0; r && i < r->count; i++)
    recipe_make_optional(r->in[i].memory);
  if (r)
    r->is_optional = true;
}

recipe *recipe_older(const recipe *r) {
  const recipe_link *next = r ? r->waiting.next : waiting.next;
  return next == &waiting ? NULL : RECIPE_OF(next, waiting);
}

recipe *recipe_take_suspect(uint64_t time) {
  recipe *r = suspects.next == &suspects ? NULL : RECIPE_OF(suspects.next, suspect);
  if (!r || r->suspect_since > time)
    return NULL;
  unlink_recipe(&r->suspect);
  return r;
}
