/* Comparing the data that ranks copy from their hosts into global tensors. Making such a tensor
 * waits for no one, so each rank keeps a digest until the ranks that should share it next meet. */
#ifndef COMM_WATCH_HOST_DATA_H
#define COMM_WATCH_HOST_DATA_H

#include "comm/collective.h"

/* What to do if the digests differ. */
typedef enum host_data_rule { DATA_MUST_MATCH, DATA_SHOULD_MATCH } host_data_rule;

/* Whether anyone would hear of a difference, so that a digest is worth making. */
bool host_data_is_wanted(host_data_rule rule);
/* Local. All the members should give this digest for the tensor that `what` describes. */
void host_data_note(group *members, const label *what, uint64_t digest, host_data_rule rule);

/* Whether this rank has digests that a meeting of these members can compare. */
bool host_data_is_pending(const group *members);
/* Collective among members that have just met. */
void host_data_compare(group *members);
void host_data_stop(void);

#endif
