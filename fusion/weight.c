#include "fusion/weight.h"

/* The distinct storages behind a recipe that have memory. */
typedef struct leaves {
  const storage *memory[2 * LONGEST_CHAIN];
  int count;
  bool is_elementwise;
} leaves;

static void find_leaves(leaves *found, const recipe *r) {
  found->is_elementwise &= r->kind == RECIPE_MAP || r->kind == RECIPE_JOIN;
  for (const recipe_operand *o = r->in; o < r->in + r->count; o++) {
    int i = 0;
    while (i < found->count && found->memory[i] != o->memory)
      i++;
    if (operand_is_pending(o))
      find_leaves(found, o->memory->recipe);
    else if (o->memory && i == found->count && i < 2 * LONGEST_CHAIN)
      found->memory[found->count++] = o->memory;
  }
}

int recipe_chain_length(const recipe *r) {
  int length = 1;
  for (int i = 0; i < r->count && length <= LONGEST_CHAIN; i++)
    if (operand_is_pending(&r->in[i]))
      length += recipe_chain_length(r->in[i].memory->recipe);
  return length;
}

bool recipe_is_too_heavy(const recipe *r) {
  leaves found = {0};
  size_t kept = 0;
  size_t largest = 0;
  if (recipe_chain_length(r) > LONGEST_CHAIN)
    return true;
  find_leaves(&found, r);
  for (int i = 0; i < found.count; i++) {
    kept += found.memory[i]->references == 0 ? found.memory[i]->bytes : 0;
    largest = found.memory[i]->bytes > largest ? found.memory[i]->bytes : largest;
  }
  return kept > MOST_ARRAYS_KEPT * largest;
}

bool recipe_is_wasteful(const recipe *r) {
  const size_t slack = 256; /* for scalars beside a tiny result */
  leaves found = {0};
  size_t kept = 0;
  size_t own = 0;
  find_leaves(&found, r);
  for (int i = 0; i < found.count; i++)
    kept += found.memory[i]->references == 0 ? found.memory[i]->bytes : 0;
  for (int o = 0; o < RECIPE_MOST_RESULTS; o++)
    own += r->out[o] ? r->out[o]->bytes : 0;
  return kept > own + own / 4 + slack;
}

bool recipe_is_free_to_keep(const recipe *r, size_t result_bytes) {
  leaves found = {.is_elementwise = true};
  size_t unsaved = 0;
  find_leaves(&found, r);
  for (int i = 0; i < found.count; i++)
    unsaved += found.memory[i]->saved ? 0 : found.memory[i]->bytes;
  return found.is_elementwise && unsaved <= result_bytes / 8;
}
