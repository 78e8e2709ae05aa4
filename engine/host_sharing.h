/* Agreement among all the ranks of the job, on the host. Each is collective. */
#ifndef ENGINE_HOST_SHARING_H
#define ENGINE_HOST_SHARING_H

#include "gestalt/types.h"

/* Local. Whether saving touches the disk. Without its peers, a rank has only a part to save. */
bool saves_are_written(void);

/* Local. While this is on, the first three functions below treat this rank as the whole job. */
void set_acting_alone(bool on);

/* Local. Whether this rank reads what rank 0 shares: in a dry run, the one that is played must. */
bool reads_for_all(void);
/* The lowest rank on which `holds` is true, or -1. */
int first_rank_where(bool holds);
/* Gives every rank that rank's bytes. */
void share_from(int rank, void *data, size_t bytes);
/* `all` gets every rank's bytes, in rank order. */
void share_among_all(const void *mine, void *all, int bytes);
/* Ends the job unless every rank is in this call, and gives the same lineage. */
void meet_all_ranks(const char *caller, uint64_t lineage);
bool true_on_any_rank(const char *caller, bool holds);

#endif
