/* A reduce-scatter whose terms travel in a narrow dtype, and are summed in a wider one. NCCL would
 * round its sums at every hop of a ring, so the terms go by all-to-all, and each rank adds its own.
 *
 * A group with several ranks on each of several hosts takes two hops. Each host first sums its own
 * terms, so only one of them crosses the network for each element. */
#ifndef SBP_TERMS_H
#define SBP_TERMS_H

#include "sbp/transfer.h"

/* Turns the transfer's reduce-scatter into the first hop, and packs for that. */
void terms_pack(transfer *t, const boxing_step *step);
/* Once a hop within the host has arrived, makes the one between hosts ready. */
void terms_pack_sums(transfer *t, const boxing_step *step);
/* Once the last hop has arrived. */
void terms_add(const transfer *t, const boxing_step *step);

#endif
