/* What a rank used and sent, printed at the end of a dry run, or of any with GESTALT_SUMMARY. */
#ifndef ENGINE_SUMMARY_H
#define ENGINE_SUMMARY_H

#include "gestalt/types.h"

bool summary_start(void);
/* Call this before the allocator's peak is reset. */
void summary_keep_peak(gt_device device);
/* Whether routing to experts is to be taken as balanced, as it is where the other ranks are only
 * imagined. If so, the summary will say that it was. */
bool summary_assume_balance(void);
void summary_print(void);

#endif
