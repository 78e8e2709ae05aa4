/* Writing the program of a fused kernel, from a pending result and the recipes behind it. */
#ifndef FUSION_PROGRAM_H
#define FUSION_PROGRAM_H

#include "fusion/recipe.h"
#include "kernels/fused.h"

enum { MOST_FUSED_RECIPES = 40 };
/* A sum over fewer rows is not fused, since most of a GPU would be idle. */
enum { FEWEST_ROWS = 64 };

/* A sum of slices is along a short dimension in the middle, and is written out term by term. */
typedef enum sum_form { SUM_OTHER, SUM_OF_ROWS, SUM_OF_COLUMNS, SUM_OF_SLICES } sum_form;
/* Whether a fused kernel can do a sum, and how. Sets the length of a row. */
sum_form sum_form_of(const recipe *sum, int64_t *row_length);

typedef struct fused_plan {
  fused_args program;                     /* whose accesses have no addresses yet */
  storage *accessed[FUSED_MOST_ACCESSES]; /* for each of those */
  int count;
  storage *results[MOST_FUSED_RECIPES]; /* all that it computes, each after those that it reads */
  bool stored[MOST_FUSED_RECIPES];      /* the rest stay pending */
} fused_plan;

/* Plans the kernel for a pending map, join or sum. Gives NULL, or else another pending storage that
 * cannot be part of that kernel, and so must be computed first. */
storage *plan_fusion(fused_plan *plan, storage *root);

#endif
