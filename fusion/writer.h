/* A fused program while it is being written. program.c walks the recipes, and stores.c then chooses
 * which of their results the kernel stores. */
#ifndef FUSION_WRITER_H
#define FUSION_WRITER_H

#include "fusion/coordinates.h"
#include "fusion/program.h"

/* One place at which a recipe is computed. */
typedef struct visit {
  storage *memory;
  affine element; /* of its storage */
  int guard, value;
  int inputs[RECIPE_MOST_OPERANDS], input_count; /* the visits that it reads */
  bool is_stored, is_root;
} visit;

typedef struct writer {
  fused_plan *plan;
  fused_args *program;
  index_space space;
  visit visits[MOST_FUSED_RECIPES];
  int visit_count;
  int64_t slices; /* how many elements of its operand the root reads for each of the space */
  bool failed;
  storage *needed; /* after a failure: what to compute first, or NULL if the program is too large */
} writer;

static inline int fail(writer *w, storage *needed) {
  w->needed = w->failed ? w->needed : needed;
  w->failed = true;
  return 0;
}

/* Gives the index of the new item of a list, or 0 if the list is full. */
static inline int take_slot(writer *w, int *count, int most) {
  return *count < most ? (*count)++ : fail(w, NULL);
}

static inline fused_instruction instruction(fused_kind kind, gt_dtype dtype, int input, int slot) {
  return (fused_instruction){.kind = (int16_t)kind,
                             .dtype = (int16_t)dtype,
                             .in = {(int16_t)input, FUSED_NONE, FUSED_NONE},
                             .slot = (int16_t)slot,
                             .guard = FUSED_NONE};
}

static inline int emit(writer *w, fused_instruction next) {
  const int index = take_slot(w, &w->program->instruction_count, FUSED_MOST_INSTRUCTIONS);
  if (!w->failed)
    w->program->instructions[index] = next;
  return index;
}

static inline int add_access(writer *w, storage *memory, const affine *element) {
  const int slot = take_slot(w, &w->program->access_count, FUSED_MOST_ACCESSES);
  if (!w->failed) {
    w->program->accesses[slot] = (fused_access){NULL, *element};
    w->plan->accessed[slot] = memory;
  }
  return slot;
}

static inline bool covers_space(const writer *w, int access) {
  const affine *element = &w->program->accesses[access].element;
  for (int64_t d = 0; d < w->space.shape.ndim; d++)
    if (element->step[d] == 0 && w->space.shape.dims[d] > 1)
      return false;
  return true;
}

/* Adds the stores to the program, and lists every result in the plan. */
void choose_stores(writer *w);
/* For a program that is to run: notes what it computes without storing, and orders its results. */
void finish_plan(const writer *w);

#endif
