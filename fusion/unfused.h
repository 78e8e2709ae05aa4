/* Running one recipe with its op's own kernel. */
#ifndef FUSION_UNFUSED_H
#define FUSION_UNFUSED_H

#include "fusion/recipe.h"

/* What a kernel is called on. An array with no dtype is absent. */
typedef struct plain_call {
  const recipe *recipe;
  array in[RECIPE_MOST_OPERANDS], out[RECIPE_MOST_RESULTS];
  /* For a product: the activation, and its input to write or, if `backward`, to read. */
  map_function activation;
  array pre_activation;
  bool backward;
} plain_call;

/* With the recipe's operands where they are now, and its results with no memory yet. */
void plain_call_begin(plain_call *call, const recipe *r);
/* Takes a plain_call. */
void plain_call_run(const void *call);

/* Calls work(argument), which launches kernels, under a name in the profile. Tells whether it
 * raised no error. If `exact`, the kernels are deterministic. */
bool run_profiled(const char *name, gt_device device, bool exact,
                  void (*work)(const void *argument), const void *argument);

#endif
