/* Giving a pending storage its value: by a hand-written kernel where a pattern matches, and
 * otherwise by a generated one. */
#include "fusion/fusion.h"

#include "comm/timeline.h"
#include "fusion/maximum.h"
#include "fusion/patterns.h"
#include "fusion/pieces.h"
#include "fusion/program.h"
#include "fusion/weight.h"
#include "runtime/error.h"

/* "add+layer_norm+cast", for the profile. */
static const char *joined_name(const recipe *const *recipes, int count) {
  label name = {""};
  if (count == 1 || !timeline_is_on())
    return recipes[count - 1]->name;
  for (int i = 0; i < count; i++)
    if (i == 0 || recipes[i]->name != recipes[i - 1]->name)
      label_append(&name, "%s%s", i ? "+" : "", recipes[i]->name);
  return timeline_keep_name(name.text);
}

/* After a kernel, its results are done, or after a failure as pending as before. Finishing one may
 * free another, so all are held meanwhile. */
static void settle(storage *const *results, int count, bool done) {
  for (int i = 0; i < count; i++)
    storage_retain(results[i]);
  for (int i = 0; i < count; i++) {
    if (results[i] && done)
      recipe_finish(results[i]);
    else if (results[i])
      storage_deallocate(results[i]);
  }
  for (int i = 0; i < count; i++)
    storage_release(results[i]);
}

static bool run_pattern(pattern *p) {
  const recipe *main = p->call.recipe;
  storage *scratch[RECIPE_MOST_RESULTS] = {0};
  bool done = true;
  for (int o = 0; done && o <= RECIPE_MOST_RESULTS; o++) {
    array *out = o < RECIPE_MOST_RESULTS ? &p->call.out[o] : &p->call.pre_activation;
    storage *memory = p->into[o];
    if (!memory && o < RECIPE_MOST_RESULTS && out->dtype)
      memory = scratch[o] = storage_promise(main->device, array_bytes(out));
    if (!memory)
      continue;
    done = storage_allocate(memory, main->name);
    out->data = memory->data;
  }
  done = done && run_as_it_arrives(joined_name(p->recipes, p->count), &p->call);
  for (int o = 0; o < RECIPE_MOST_RESULTS; o++)
    storage_release(scratch[o]);
  settle(p->into, RECIPE_MOST_RESULTS + 1, done);
  return done;
}

static int last_reader(const fused_plan *plan, const storage *memory) {
  for (int i = plan->count - 1; i >= 0; i--) {
    const recipe *r = plan->results[i]->recipe;
    for (int k = 0; k < r->count; k++)
      if (r->in[k].memory == memory)
        return i;
  }
  return -1;
}

/* Runs the recipes one by one, and frees each result that is not to be stored after its last use.
 * So what is pending afterwards does not depend on whether there was a generated kernel. */
static void run_unfused(const fused_plan *plan) {
  const uint64_t errors = error_count();
  for (int i = 0; i < plan->count && error_count() == errors; i++) {
    storage *memory = plan->results[i];
    plain_call call;
    if (!plan->stored[i] && !storage_allocate(memory, memory->recipe->name))
      break;
    plain_call_begin(&call, memory->recipe);
    call.out->data = memory->data;
    plain_call_run(&call);
    for (int earlier = 0; earlier < i; earlier++)
      if (!plan->stored[earlier] && last_reader(plan, plan->results[earlier]) == i)
        storage_deallocate(plan->results[earlier]);
  }
  for (int i = 0; i < plan->count; i++)
    if (!plan->stored[i])
      storage_deallocate(plan->results[i]);
}

static void run_plan(const void *argument) {
  fused_plan *plan = *(fused_plan *const *)argument;
  if (plan->count == 1 || !run_fused_measuring(plan))
    run_unfused(plan);
}

/* An operand that dies with the recipe, and whose elements lie as the result's will. */
static storage *memory_to_reuse(const storage *root) {
  const recipe *r = root->recipe;
  for (const recipe_operand *o = r->in; r->kind == RECIPE_MAP && o < r->in + r->count; o++)
    if (operand_is_whole(o) && !operand_is_shared(o) && o->memory->block && !o->memory->fixed &&
        o->view.dtype == r->results[0].dtype)
      return o->memory;
  return NULL;
}

static storage *make_twin(storage *original) {
  const recipe *r = original->recipe;
  if (r->kind == RECIPE_SUM || original->saved > 0 || !recipe_is_free_to_keep(r, original->bytes))
    return NULL;
  recipe copy = *r;
  copy.out[0] = storage_promise(original->device, original->bytes);
  copy.is_optional = true;
  copy.is_measured = false;
  recipe_wait(&copy);
  copy.out[0]->twin = original;
  return original->twin = copy.out[0];
}

static bool run_generated(fused_plan *plan, storage *root, storage **twin) {
  const recipe *recipes[MOST_FUSED_RECIPES] = {0};
  storage *stored[MOST_FUSED_RECIPES];
  storage *reused = memory_to_reuse(root);
  int count = 0;
  bool done = true;
  if (reused)
    root->data = reused->data;
  for (int i = 0; i < plan->count; i++) {
    storage *memory = plan->results[i];
    recipes[i] = memory->recipe;
    if (plan->stored[i] && memory != root)
      stored[count++] = memory;
    if (plan->stored[i] && !(reused && memory == root))
      done = done && storage_allocate(memory, memory->recipe->name);
  }
  for (int a = 0; plan->count > 1 && a < plan->program.access_count; a++)
    plan->program.accesses[a].data = plan->accessed[a]->data;
  done = done && run_profiled(joined_name(recipes, plan->count), root->device, root->recipe->exact,
                              run_plan, &plan);
  if (done && reused) {
    root->block = reused->block;
    reused->block = NULL;
  }
  settle(stored, count, done);
  if (done && twin && !reused)
    *twin = make_twin(root);
  settle(&root, 1, done);
  return done;
}

bool storage_compute_for_tape(storage *memory, storage **twin) {
  /* Neither is in use across the recursion, and both are large. */
  static fused_plan plan;
  static pattern found;
  storage_retain(memory);
  bool done = !storage_is_arriving(memory) || arrival_compute();
  while (done && memory->recipe) {
    const bool matches = pattern_match(&found, memory);
    storage *needed = matches ? found.needed : plan_fusion(&plan, memory);
    done = needed    ? storage_compute(needed)
           : matches ? run_pattern(&found)
                     : run_generated(&plan, memory, twin);
  }
  storage_release(memory);
  return done;
}

bool storage_compute(storage *memory) {
  return !memory->recipe || storage_compute_for_tape(memory, NULL);
}
