/* Writing a norm's gradient as maps and sums, so that a generated kernel can do it together with
 * the pending sum of gradients that it reads. The norm's own kernel could not. */
#ifndef FUSION_EXPANSION_H
#define FUSION_EXPANSION_H

#include "fusion/recipe.h"

/* If that is possible and worth while, leaves the description's results pending, and gives true. */
bool expand_norm_backward(const recipe *description);

#endif
