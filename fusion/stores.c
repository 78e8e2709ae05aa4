/* Which of the results that a fused kernel computes are stored, and which stay pending. */
#include "fusion/writer.h"

/* The bytes that computing a visit again would read for each element. `seen` has a bit for each
 * access that has been counted. */
static size_t bytes_read(const writer *w, const visit *v, uint32_t *seen, bool *rereads) {
  const recipe *r = v->memory->recipe;
  size_t bytes = 0;
  *rereads |= r->was_inlined;
  for (int i = 0; i < v->input_count; i++) {
    const visit *input = &w->visits[v->inputs[i]];
    const recipe *behind = input->memory->recipe;
    if (!input->is_stored)
      bytes += bytes_read(w, input, seen, rereads);
    else if (behind->kind != RECIPE_SUM)
      bytes += gt_dtype_size(behind->results[0].dtype);
  }
  for (const recipe_operand *o = r->in; o < r->in + r->count; o++) {
    int access = 0;
    while (access < w->program->access_count && w->plan->accessed[access] != o->memory)
      access++;
    if (access == w->program->access_count || operand_is_pending(o) || *seen >> access & 1U)
      continue;
    *seen |= 1U << access;
    bytes += covers_space(w, access) ? gt_dtype_size(o->view.dtype) : 0;
  }
  return bytes;
}

static bool has_reader_elsewhere(const writer *w, const storage *memory) {
  for (const recipe_operand *o = memory->readers; o; o = o->next_reader) {
    int i = 0;
    while (i < w->visit_count && w->visits[i].memory->recipe != o->owner)
      i++;
    if (i == w->visit_count)
      return true;
  }
  return false;
}

/* A result that may be asked for again is stored if that is cheaper than computing it again. A
 * handle alone is weak evidence, since a scope keeps every temporary, so it counts only the second
 * time. */
static bool is_worth_storing(const writer *w, const visit *v) {
  recipe *r = v->memory->recipe;
  uint32_t seen = 0;
  bool rereads = false;
  if (r->kind == RECIPE_SUM)
    return true;
  if (bytes_read(w, v, &seen, &rereads) <= gt_dtype_size(r->results[0].dtype))
    return false;
  return v->memory->saved > 0 || has_reader_elsewhere(w, v->memory) ||
         (v->memory->references > 0 && (rereads || r->is_awaited));
}

static int place_in_plan(fused_plan *plan, storage *memory) {
  int index = 0;
  while (index < plan->count && plan->results[index] != memory)
    index++;
  if (index == plan->count) {
    plan->results[plan->count++] = memory;
    plan->stored[index] = false;
  }
  return index;
}

void choose_stores(writer *w) {
  for (visit *v = w->visits; v < w->visits + w->visit_count && !w->failed; v++) {
    const recipe *r = v->memory->recipe;
    bool *stored = &w->plan->stored[place_in_plan(w->plan, v->memory)];
    *stored |= v->is_stored;
    v->is_stored = *stored;
    if (*stored || !(v->is_root || is_worth_storing(w, v)))
      continue;
    if (r->kind != RECIPE_SUM && (v->guard != FUSED_NONE ||
                                  !affine_is_onto(&w->space, &v->element, array_count(r->results))))
      fail(w, v->memory);
    emit(w, instruction(FUSED_STORE, r->results[0].dtype, v->value,
                        add_access(w, v->memory, &v->element)));
    v->is_stored = *stored = true;
  }
}

static void note_inlined(const writer *w) {
  for (const visit *v = w->visits; v < w->visits + w->visit_count; v++) {
    recipe *r = v->memory->recipe;
    uint32_t seen = 0;
    bool rereads = false;
    r->was_inlined |= v->memory->references > 0 &&
                      bytes_read(w, v, &seen, &rereads) > gt_dtype_size(r->results[0].dtype);
  }
}

static void sort_results(fused_plan *plan) {
  for (int i = 1; i < plan->count; i++) {
    storage *memory = plan->results[i];
    const bool stored = plan->stored[i];
    int place = i;
    for (; place > 0 && plan->results[place - 1]->recipe->serial > memory->recipe->serial;
         place--) {
      plan->results[place] = plan->results[place - 1];
      plan->stored[place] = plan->stored[place - 1];
    }
    plan->results[place] = memory;
    plan->stored[place] = stored;
  }
}

void finish_plan(const writer *w) {
  note_inlined(w);
  sort_results(w->plan);
}
