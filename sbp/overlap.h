/* The gather or scatter of a large activation that is split by token, a few rows at a time, or
 * a run of tokens at a time if a rank has one row. A matrix product then works on one piece while
 * others travel (fusion/pieces.h). */
#ifndef SBP_OVERLAP_H
#define SBP_OVERLAP_H

#include "sbp/boxing.h"

/* Only tests change these, and alike on every rank. */
typedef struct overlap_settings {
  bool on_cpu;         /* where nothing overlaps, since collectives finish as they start */
  int64_t least_bytes; /* of a gathered piece: each pays the latency of a collective */
} overlap_settings;
extern overlap_settings overlap;

/* As global_rebox, but the result may be pending. */
bool global_rebox_lazily(global *value, const gt_layout *to, const boxing_cause *cause);

#endif
