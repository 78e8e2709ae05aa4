/* The whole state of an optimiser and its scaler, as tensors to save or to load into. Names, shapes
 * and values do not depend on layouts, the number of ranks, groups or the parameters' order. */
#ifndef NN_OPTIM_STATE_H
#define NN_OPTIM_STATE_H

#include "engine/tensor.h"
#include "gestalt/optimizer.h"
#include "runtime/list.h"

/* A moment has its parameter's shape, and the state's layout. The others are local f64 scalars,
 * which are the same on every rank if the parameters are global. */
typedef struct state_entry {
  const tensor *parameter; /* NULL for state that belongs to no one parameter */
  /* A parameter's "step", "mean", "square", "max_square" or "momentum". Otherwise "lr",
   * "scaler.scale" or "scaler.clean_steps". */
  const char *name;
  gt_tensor value; /* the state itself, so a write to it sets the state */
} state_entry;

typedef LIST(state_entry) state_list;

/* Appends to a list whose items the caller frees. The handles belong to the innermost scope. State
 * that does not exist yet is made, except that of a frozen parameter, which is then left out. */
bool optimizer_list_state(const char *caller, const gt_optimizer *optimizer, state_list *list);

#endif
