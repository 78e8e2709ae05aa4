#include "tests/ops/law.h"

#include "comm/world_collectives.h"
#include "runtime/error.h"
#include "tests/ops/compare.h"
#include "tests/support/testing.h"

#include <stdlib.h>
#include <string.h>

/* What one rank has seen of one problem. */
typedef struct verdict {
  uint64_t failed;
  uint64_t bits; /* a hash of all that it read, since replicas must be identical */
} verdict;

static outcome wanted, got;

static void hash_tensors(uint64_t *hash, const host_tensor *tensors, int count) {
  for (const host_tensor *t = tensors; t < tensors + count; t++) {
    for (int64_t i = 0; t->dtype && i < shape_count(&t->shape); i++) {
      uint64_t bits = 0;
      memcpy(&bits, &t->values[i], sizeof bits);
      *hash = (*hash ^ bits ^ bits >> 32) * 0x100000001B3U;
    }
  }
}

static void run_reference(const problem *p) {
  setting one_rank = setting_one_rank(GT_CPU);
  trial_run(p, &one_rank, &wanted);
}

static void try_setting(const problem *p, const setting *s, verdict *mine, tally *counts) {
  trial_run(p, s, &got);
  counts->trials++;
  counts->refused += *got.error.text != 0;
  label why = outcome_difference(p, &got, &wanted);
  if (*why.text && !mine->failed && !counts->quiet)
    trial_print(p, s, why.text);
  mine->failed |= *why.text != 0;
  if (*got.error.text)
    return;
  hash_tensors(&mine->bits, got.results, MOST_RESULTS);
  hash_tensors(&mine->bits, got.gradients, MOST_OPERANDS);
}

static void agree(const problem *p, const verdict *mine, tally *counts) {
  verdict *all = checked_calloc((size_t)gt_world_size(), sizeof *all);
  world_all_gather(mine, all, sizeof *mine);
  bool failed = false;
  bool identical = true;
  for (int rank = 0; rank < gt_world_size(); rank++) {
    failed |= all[rank].failed;
    identical &= all[rank].bits == mine->bits;
  }
  free(all);
  if (!failed && !identical && !counts->quiet)
    gt_report("%s on %s: the ranks read different bits", p->source->text, p->source->operands);
  counts->failures += failed || !identical;
}

void law_check_every_layout(const problem *p, tally *counts) {
  run_reference(p);
  verdict mine = {0};
  for (int combination = 0;; combination++) {
    setting s = setting_draw(p, gt_placement_all(test_device));
    s.frozen = 0;
    int rest = combination;
    for (int i = 0; i < p->count; i++) {
      const host_tensor *t = &p->operands[i];
      s.layouts[i].sbp[0] = sbp_choice(&t->shape, rest % sbp_choices(&t->shape, t->dtype));
      rest /= sbp_choices(&t->shape, t->dtype);
    }
    if (rest > 0)
      break;
    try_setting(p, &s, &mine, counts);
  }
  agree(p, &mine, counts);
}

void law_check_sample(const problem *p, gt_placement placement, int trials, tally *counts) {
  run_reference(p);
  verdict mine = {0};
  for (int trial = 0; trial < trials; trial++) {
    setting s = setting_draw(p, placement);
    s.recomputes = test_between(0, 3) == 0 && !*wanted.error.text && !wanted.results[1].dtype;
    try_setting(p, &s, &mine, counts);
  }
  agree(p, &mine, counts);
}

bool problem_draw(problem *p, const op_case *source, size_set sizes) {
  variant v = PLAIN;
  v.sizes = sizes;
  if (!problem_make(p, source, v))
    return false;
  do {
    v.first = (gt_dtype)test_between(GT_BOOL, GT_I16);
    v.rest = test_between(0, 2) ? v.first : (gt_dtype)test_between(GT_BOOL, GT_I16);
    v.indices = (gt_dtype)test_between(GT_I32, GT_I64);
    v.autocast = test_between(0, 2) ? GT_DTYPE_DEFAULT : (gt_dtype)test_between(GT_F16, GT_BF16);
  } while (!problem_make(p, source, v));
  return true;
}

void tally_report(const tally *counts, const char *what) {
  gt_report("%s, %d rank%s: %d trials, of which %d are refused on one rank too", what,
            gt_world_size(), gt_world_size() == 1 ? "" : "s", counts->trials, counts->refused);
  assert_int_equal(counts->failures, 0);
  assert_true(counts->trials > counts->refused);
}
