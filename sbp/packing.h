/* Copies between a rank's part, which is the box `held`, and the flat buffer of a collective. They
 * go into the buffer if `packing`, and out of it if not. */
#ifndef SBP_PACKING_H
#define SBP_PACKING_H

#include "runtime/array.h"
#include "sbp/boxing_plan.h"

/* The pieces lie one after another, in `dtype`. */
void pieces_copy(const array *part, const box *held, const pieces *list, int members, char *packed,
                 gt_dtype dtype, bool packing);
/* The pieces begin `pitch` elements apart. Equal neighbours in a dense part go in one copy. */
void pieces_copy_padded(const array *part, const box *held, const pieces *list, int members,
                        char *padded, int64_t pitch, bool packing);

#endif
