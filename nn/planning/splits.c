/* A local search over the splits of groups of parameters. One split often pays only beside another,
 * so it starts both from none and from all, and also changes neighbouring groups together. */
#include "engine/host_sharing.h"
#include "engine/job.h"
#include "gestalt/planning.h"
#include "runtime/hash.h"
#include "runtime/list.h"

#include <string.h>

#define CALLER "gt_search_splits"

typedef struct known_trial {
  uint64_t choices; /* their hash */
  gt_trial result;
} known_trial;

typedef struct split_search {
  const int *options;
  int count;
  gt_trial_function trial;
  void *context;
  bool failed;
  LIST(known_trial) known;
  int *choices;
  gt_trial result; /* of those */
} split_search;

static gt_trial try_choices(split_search *s) {
  known_trial tried = {hash_bytes(0, s->choices, (size_t)s->count * sizeof *s->choices)};
  for (int i = 0; i < s->known.count; i++)
    if (s->known.items[i].choices == tried.choices)
      return s->known.items[i].result;
  s->failed = s->failed || !s->trial(s->choices, &tried.result, s->context);
  return LIST_PUSH(s->known, tried).result;
}

static bool is_better(gt_trial a, gt_trial b) {
  const double beyond_rounding = 1 - 1e-6;
  const bool both_fit = a.peak_bytes <= a.usable_bytes && b.peak_bytes <= b.usable_bytes;
  return both_fit ? a.seconds < b.seconds * beyond_rounding : a.peak_bytes < b.peak_bytes;
}

/* Gives two groups, which may be one, the best of their choices. */
static bool improve(split_search *s, int first, int second) {
  int best[] = {s->choices[first], s->choices[second]};
  bool improved = false;
  for (int a = 0; a < s->options[first]; a++) {
    for (int b = 0; b < s->options[second]; b++) {
      s->choices[first] = a;
      s->choices[second] = b;
      const gt_trial result = try_choices(s);
      if (s->failed || !is_better(result, s->result))
        continue;
      s->result = result;
      best[0] = s->choices[first];
      best[1] = b;
      improved = true;
    }
  }
  s->choices[first] = best[0];
  s->choices[second] = best[1];
  return improved;
}

static bool sweep(split_search *s, int distance) {
  bool improved = false;
  for (int i = s->count - 1; i >= distance; i--)
    improved |= improve(s, i - distance, i);
  return improved;
}

static void descend_from(split_search *s, int choice) {
  for (int i = 0; i < s->count; i++)
    s->choices[i] = choice < s->options[i] ? choice : 0;
  s->result = try_choices(s);
  while (sweep(s, 0) || sweep(s, 1))
    continue;
}

static bool search_splits(split_search *s, int *choices) {
  s->choices = choices;
  descend_from(s, 0);
  const gt_trial from_none = s->result;
  s->choices = checked_calloc((size_t)s->count + 1, sizeof *choices);
  descend_from(s, 1);
  if (is_better(s->result, from_none))
    memcpy(choices, s->choices, (size_t)s->count * sizeof *choices);
  free(s->choices);
  free(s->known.items);
  return !s->failed;
}

bool gt_search_splits(const int *options, int *choices, int count, gt_trial_function trial,
                      void *context) {
  if (!job_check(CALLER))
    return false;
  if (count < 1 || !options || !choices || !trial)
    return gt_fail(CALLER ": it needs a trial, and at least one choice with its options");
  for (int i = 0; i < count; i++)
    if (options[i] < 1)
      return gt_fail(CALLER ": choice %d has %d options, but needs one at least", i, options[i]);
  bool found =
      reads_for_all() && search_splits(&(split_search){options, count, trial, context}, choices);
  share_from(0, &found, sizeof found);
  if (!found)
    return gt_fail(CALLER ": a trial failed on rank 0");
  share_from(0, choices, (size_t)count * sizeof *choices);
  return true;
}
