#include "comm/watch/activity.h"

#include "comm/world.h"

/* In a larger job, a report leaves out the ranks that only wait for other waiting ranks. */
enum { MOST_RANKS_SHOWN = 16 };

static bool has_peer(const rank_activity *doing) {
  return doing->is_known && doing->waits_for >= 0 && doing->waits_for < world.size;
}

static bool is_of_interest(const rank_activity *ranks, int rank) {
  return world.size <= MOST_RANKS_SHOWN || !has_peer(&ranks[rank]) ||
         !has_peer(&ranks[ranks[rank].waits_for]);
}

static void print_activity(FILE *to, int rank, const char *side, const activity *a) {
  const bool waits = a->state != BUSY;
  if (*a->call.text)
    fprintf(to, "  rank %d%s has %s %.1f s %s: %.*s\n", rank, side,
            waits ? "waited" : "been busy for", (double)a->ticks / TICKS_PER_SECOND,
            a->state == WAITS_BEHIND_GPU ? "with work still on its GPU, in or after"
            : waits                      ? "in"
                                         : "since",
            (int)sizeof a->call.text, a->call.text);
}

static void print_ranks(FILE *to, const rank_activity *ranks) {
  int shown = 0;
  for (int rank = 0; rank < world.size; rank++) {
    if (rank != world.rank && (shown >= MOST_RANKS_SHOWN || !is_of_interest(ranks, rank)))
      continue;
    shown++;
    if (!ranks[rank].is_known) {
      fprintf(to, "  rank %d does not answer: it is stopped, dead or out of reach\n", rank);
      continue;
    }
    print_activity(to, rank, "", &ranks[rank].host);
    print_activity(to, rank, "'s GPU", &ranks[rank].gpu);
  }
  if (shown < world.size)
    fprintf(to, "  %d more ranks are left out\n", world.size - shown);
}

static bool is_awaited(const rank_activity *ranks, int rank) {
  for (int other = 0; other < world.size; other++)
    if (has_peer(&ranks[other]) && ranks[other].waits_for == rank)
      return true;
  return false;
}

void activities_print(FILE *to, const rank_activity *ranks, bool job_ends) {
  print_ranks(to, ranks);
  for (int rank = 0, shown = 0; rank < world.size && shown < MOST_RANKS_SHOWN; rank++) {
    if (has_peer(&ranks[rank]) && is_of_interest(ranks, rank)) {
      fprintf(to, "Rank %d waits for rank %d.\n", rank, ranks[rank].waits_for);
      shown++;
    }
  }
  for (int rank = 0, shown = 0; rank < world.size && shown < MOST_RANKS_SHOWN; rank++) {
    if (ranks[rank].is_known && !has_peer(&ranks[rank]) && is_awaited(ranks, rank)) {
      fprintf(to, "Rank %d %s.\n", rank, job_ends ? "never arrived" : "has not arrived yet");
      shown++;
    }
  }
}
