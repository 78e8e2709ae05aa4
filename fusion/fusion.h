/* Pending arrays: an op's local result may wait as a recipe, so that what follows can join its
 * kernel. docs/architecture.md says when that may change a bit, and why the ranks still agree. */
#ifndef FUSION_FUSION_H
#define FUSION_FUSION_H

#include "fusion/recipe.h"

typedef struct fusion_settings {
  bool on;                /* unless some rank has GESTALT_FUSE=0 */
  int64_t least_elements; /* a smaller result is not worth a recipe */
  int64_t least_logits;   /* nor are fewer logits worth working out in pieces */
} fusion_settings;
extern fusion_settings fusion;

/* Collective. Reads GESTALT_FUSE. */
bool fusion_start(void);

static inline bool fusion_lets_wait(const array *result) {
  return fusion.on && array_count(result) >= fusion.least_elements;
}

/* Runs a description whose results are promised storages, or leaves it to wait. */
bool fusion_submit(recipe *description);
/* Leaves it to wait whatever its size, unless another library can write to an operand. */
bool fusion_defer(recipe *description);

/* The one way in which a pending storage gets its value. Any other storage is left alone. */
bool storage_compute(storage *memory);
/* The same for a result that the tape is about to save. If it is cheap to compute again from what
 * the tape holds anyway, *twin gets a reference to a pending copy, for the tape to save instead. */
bool storage_compute_for_tape(storage *memory, storage **twin);

/* Call this before the elements of a storage change. It computes the recipes that read them, or
 * gives those a copy if that is smaller. */
bool storage_before_write(storage *memory);

/* Computes what is pending: everything, or only what the program holds and is likely to read. */
bool fusion_compute_all(bool even_optional);
/* For every op. It computes the results that have long kept more memory than they would take. */
bool fusion_tidy(void);

#endif
