/* Matrix products that run a piece of their rows at a time, so that communication overlaps with
 * them: one whose left factor is still arriving, and one whose result is sent as it is made.
 * Whether a product runs so is each rank's own affair, and changes no collective. */
#ifndef FUSION_PIECES_H
#define FUSION_PIECES_H

#include "fusion/unfused.h"

enum { MOST_ROW_PIECES = 4 };

/* Cuts a dense storage into runs, as if it had starts[count] rows. */
typedef struct row_pieces {
  int count;
  int64_t starts[MOST_ROW_PIECES + 1];
  void (*visit)(int turn); /* is called once for each, in order */
  int first;               /* the piece of turn 0. The turns go round from there */
} row_pieces;

/* Makes a storage that has memory pending, until `visit` has waited for each piece of it. The
 * caller keeps a reference meanwhile, and one to the source that is being sent. One storage arrives
 * at a time. */
void arrival_begin(const char *name, storage *memory, const array *elements, const storage *source,
                   const row_pieces *pieces);
/* Waits for the storage that is arriving, if there is one. */
void arrival_finish(void);
/* The same, if this storage is its source. */
void arrival_before_write(const storage *memory);
/* As arrival_finish, but the product that waits for it runs meanwhile. */
bool arrival_compute(void);

static inline bool storage_is_arriving(const storage *memory) {
  return memory && memory->recipe && memory->recipe->kind == RECIPE_ARRIVAL;
}

/* As run_profiled of the call. A product takes a left factor that is arriving as it comes. */
bool run_as_it_arrives(const char *name, const plain_call *call);

/* As storage_compute. Unless that fails, it visits each piece once it has been computed. */
bool storage_compute_in_pieces(storage *memory, const row_pieces *pieces);

#endif
