/* A parameter that is also used on another placement, as a tied weight is on a second pipeline
 * stage. The copy there is a leaf of its own. It is sent once each time the parameter changes, and
 * its gradient goes back once, when the parameter's is finished. Like a view, it is read-only, and
 * it and what saved it are stale once the parameter is written. */
#ifndef ENGINE_PARAMETER_LOAN_H
#define ENGINE_PARAMETER_LOAN_H

#include "engine/tensor.h"

/* The lender owns the result. NULL if it fails. */
tensor *tensor_lend(const char *caller, tensor *lender, const gt_layout *layout);
/* Has it sent again, and cast again, for its next use. */
void loan_expire(tensor *loan);

#endif
