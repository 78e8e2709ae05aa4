/* Hazards that each op could get wrong on its own, tried on every case in the table of ops. */
#include "tests/engine/job.h"
#include "tests/ops/compare.h"

#include <string.h>

static problem p;

/* One case, run forward. */
typedef struct pass {
  gt_scope scope;
  gt_tensor tensors[MOST_OPERANDS + MOST_RESULTS]; /* the operands, then the results */
  gt_tensor root;                                  /* the first result that has a gradient */
} pass;

static pass forward(void) {
  pass f = {gt_scope_begin()};
  gt_tensor *results = f.tensors + MOST_OPERANDS;
  for (int i = 0; i < p.count; i++) {
    f.tensors[i] = host_place(&p.operands[i], ALL(GT_B), false);
    if (p.differentiable >> i & 1U)
      gt_set_requires_grad(f.tensors[i], true);
  }
  gt_manual_seed(0);
  results[0] = p.source->run(p.source->id, f.tensors, results + 1);
  for (int r = MOST_RESULTS - 1; r >= 0; r--)
    if (!gt_is_null(results[r]) && gt_requires_grad(results[r]))
      f.root = results[r];
  gt_clear_error();
  return f;
}

/* Takes the gradients, and leaves the operands with none. */
static bool backward(const pass *f, host_tensor *gradients) {
  host_tensor weights = {gt_dtype_of(f->root), gt_shape_of(f->root)};
  host_fill_weights(&weights, 0);
  gt_tensor given = host_place(&weights, gt_layout_of(f->root), false);
  if (!gt_backward_with(f->root, GT_OPTIONS(gt_backward_options, .gradient = given)))
    return false;
  memset(gradients, 0, MOST_OPERANDS * sizeof *gradients);
  for (int i = 0; i < p.count; i++) {
    if (p.differentiable >> i & 1U && !gt_is_null(gt_grad(f->tensors[i]))) {
      host_read(&gradients[i], gt_grad(f->tensors[i]));
      gt_zero_grad(f->tensors[i]);
    }
  }
  return true;
}

/* An op that saved nothing may go on, but then to the right gradients. Gives whether it refused. */
static bool check_refused_or_right(const pass *f, const host_tensor *right, const char *refusal) {
  static host_tensor gradients[MOST_OPERANDS];
  if (!backward(f, gradients))
    return CHECK_REFUSED(false, refusal);
  for (int i = 0; i < p.count; i++)
    CHECK(!memcmp(gradients[i].values, right[i].values,
                  (size_t)shape_count(&right[i].shape) * sizeof(double)));
  return false;
}

/* A view cannot be written. */
static bool overwrite(gt_tensor t) {
  gt_set_grad_enabled(false);
  bool written = !gt_is_null(t) &&
                 gt_write(t, NULL, gt_zeros(gt_shape_of(t), gt_dtype_of(t), gt_layout_of(t)));
  gt_set_grad_enabled(true);
  gt_clear_error();
  return written;
}

static void a_freed_or_overwritten_tape_gives_no_wrong_gradient(void **state) {
  static host_tensor right[MOST_OPERANDS];
  int freed = 0;
  int overwritten = 0;
  if (gt_world_size() > 1)
    skip();
  gt_set_deterministic(true);
  for (const op_case *c = cases; c < cases + case_count; c++) {
    if (!case_is_chosen(c) || !problem_make(&p, c, PLAIN))
      continue;
    job_case("a second pass through %s", c->text);
    const pass first = forward();
    const bool has_gradient = !gt_is_null(first.root) && CHECK(backward(&first, right));
    freed += has_gradient && check_refused_or_right(&first, right, "freed what * saved");
    for (int t = 0; has_gradient && t < COUNT_OF(first.tensors); t++) {
      job_case("a write to tensor %d of %s", t, c->text);
      const pass f = forward();
      if (overwrite(f.tensors[t]))
        overwritten += check_refused_or_right(&f, right, "has *been written");
      gt_scope_end(f.scope);
    }
    gt_scope_end(first.scope);
  }
  gt_set_deterministic(false);
  gt_report("%d second passes and %d passes after a write were refused", freed, overwritten);
  CHECK(case_focus() || (freed > 0 && overwritten > 0));
}

static gt_sbp split_two_rows(const gt_shape *shape) {
  for (int d = 0; d < shape->ndim; d++)
    if (shape->dims[d] == 2)
      return GT_S(d);
  return GT_B;
}

/* New memory is NaN, so whatever an empty rank left unwritten would show. */
static void two_rows_over_four_ranks_give_the_one_rank_result(void **state) {
  static outcome got;
  static outcome wanted;
  const setting one_rank = setting_one_rank(GT_CPU);
  variant two_rows = PLAIN;
  two_rows.sizes = TWO_ROWS;
  if (gt_world_size() != 4)
    skip();
  for (const op_case *c = cases; c < cases + case_count; c++) {
    if (!case_is_chosen(c) || !problem_make(&p, c, two_rows))
      continue;
    setting split = {0};
    for (int i = 0; i < p.count; i++)
      split.layouts[i] = ALL(split_two_rows(&p.operands[i].shape));
    trial_run(&p, &one_rank, &wanted);
    trial_run(&p, &split, &got);
    const label why = outcome_difference(&p, &got, &wanted);
    job_case("%s: %s", c->text, why.text);
    CHECK(!*why.text);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(a_freed_or_overwritten_tape_gives_no_wrong_gradient),
                                     JOB_TEST(two_rows_over_four_ranks_give_the_one_rank_result)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
