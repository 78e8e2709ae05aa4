/* What it costs to keep a recipe waiting: the recipes behind it, and the memory that they read. */
#ifndef FUSION_WEIGHT_H
#define FUSION_WEIGHT_H

#include "fusion/recipe.h"

/* A chain is cut where it has more recipes than this, counting a shared one for each use, or
 * where the memory that is kept for it alone is more than so many times its largest input. */
enum { LONGEST_CHAIN = 32, MOST_ARRAYS_KEPT = 4 };

/* Itself and those behind it. It stops counting past LONGEST_CHAIN. */
int recipe_chain_length(const recipe *r);
/* Whether it is past one of those limits. */
bool recipe_is_too_heavy(const recipe *r);
/* Whether the memory that is kept for recipes alone is clearly more than its results would take. */
bool recipe_is_wasteful(const recipe *r);
/* Whether it is only maps and joins, and the tape holds nearly all the memory that they read. */
bool recipe_is_free_to_keep(const recipe *r, size_t result_bytes);

#endif
