/* A global value's lineage is a hash of the calls that made it: the op, its constants, and its
 * inputs' lineages. Ranks compare it before they send the value, which tells a loss from an
 * accuracy of the same shape.
 *
 * It must be the same on every rank, inside the placement and outside it. So it depends on global
 * calls alone, and never on data, addresses, shards or reference counts. Copies, casts and boxing
 * keep it. A sum of gradients has the sum of its terms' lineages, since ranks may add those in
 * different ways. A local tensor's is 0, and so is every tensor's in a job of one rank. */
#ifndef ENGINE_LINEAGE_H
#define ENGINE_LINEAGE_H

#include "engine/op_plan.h"
#include "runtime/hash.h"

/* The part of an op's lineage that its plan decides, or 0 if its outputs have none. */
uint64_t lineage_of_plan(const op_call *call, const op_plan *plan);

/* Adds the op's lineage to its outputs', which is 0 unless the op accumulated into one. */
void lineage_of_outputs(const op_call *call, const op_plan *plan, tensor *const *inputs,
                        tensor *const *outputs);

/* Gives a value a lineage that forgets its past. */
void lineage_restart(global *value, uint64_t origin);

/* Notes a change in place, by a call that every rank makes. */
static inline void lineage_add(global *value, uint64_t change) {
  lineage_restart(value, hash_mix(value->lineage, change));
}

#endif
