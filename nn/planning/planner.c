/* Checks a request for layouts, and has a child process search for them. */
#include "engine/host_sharing.h"
#include "engine/job.h"
#include "gestalt.h"
#include "kernels/speeds.h"
#include "nn/planning/search.h"
#include "runtime/error.h"
#include "runtime/options.h"
#include "runtime/shape.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLER "gt_rank_layouts"

enum { MOST_LAYOUTS = 64, MOST_SIZE = 1 << 24, MOST_LAYERS = 1 << 12, MOST_GPUS = 1 << 20 };

typedef struct answer {
  int count;
  char error[1024];
  gt_parallelism layouts[MOST_LAYOUTS];
} answer;

static bool within(const char *name, int64_t value, int64_t least, int64_t most) {
  return (value >= least && value <= most) ||
         gt_fail(CALLER ": %s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, name, least,
                 most, value);
}

static bool check_model(const gt_transformer *m) {
  enum { MOST_HEAD_SIZE = 256 };
  return within("the vocabulary", m->vocabulary, 1, MOST_SIZE) &&
         within("the width", m->width, 1, MOST_SIZE) &&
         within("the layers", m->layers, 1, MOST_LAYERS) &&
         within("the heads", m->heads, 1, MOST_SIZE) &&
         within("the key heads", m->key_heads, 1, m->heads) &&
         within("the head size", m->head_size, 2, MOST_HEAD_SIZE) &&
         within("the hidden units", m->hidden, 1, MOST_SIZE) &&
         within("the experts", m->experts, 0, MOST_SIZE) &&
         within("the experts of a token", m->experts_per_token, m->experts > 0, m->experts);
}

static bool check_pins(const gt_planning_options *o, const gt_transformer *m) {
  enum { ALL_LEVELS = 15, ALL_RECOMPUTATIONS = 7 };
  if (!within("tp", o->tp, 0, o->gpus) || !within("cp", o->cp, 0, min64(o->gpus, o->context)) ||
      !within("pp", o->pp, 0, min64(o->gpus, m->layers)) ||
      !within("ep, for a model with this many experts,", o->ep, 0, max64(m->experts, 1)) ||
      !within("virtual_stages, for this many layers and stages,", o->virtual_stages, 0,
              o->pp == 1 ? 1 : max64(m->layers / max64(o->pp, 2), 1)) ||
      !within("micro_batches, for this batch,", o->micro_batches, 0, o->batch) ||
      !within("zero_levels", o->zero_levels, 0, ALL_LEVELS) ||
      !within("recomputations", o->recomputations, 0, ALL_RECOMPUTATIONS))
    return false;
  const double pinned = fmax(o->tp, 1) * fmax(o->cp, 1) * fmax(o->pp, 1) * fmax(o->ep, 1);
  return fmod(o->gpus, pinned) == 0 ||
         gt_fail(CALLER ": tp, cp, pp and ep multiply to %.0f, which does not divide %d GPUs",
                 pinned, o->gpus);
}

static bool read_job(training_job *job, const gt_planning_options *options) {
  gt_planning_options *o = &job->options;
  if (!options_read(CALLER, o, sizeof *o, options))
    return false;
  o->cluster = o->cluster ? o->cluster : "h100";
  o->autocast = o->autocast ? o->autocast : GT_BF16;
  if (o->autocast != GT_BF16 && o->autocast != GT_F16 && o->autocast != GT_F32)
    return gt_fail(CALLER ": autocast must be GT_BF16, GT_F16 or GT_F32");
  return within("gpus", o->gpus, 1, MOST_GPUS) && within("the batch", o->batch, 1, MOST_SIZE) &&
         within("the context", o->context, 1, MOST_SIZE) && check_model(&job->model) &&
         check_pins(o, &job->model);
}

static _Noreturn void answer_in_child(training_job *job, int most, answer *shared) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGINT, SIG_DFL);
  gt_set_error_mode(GT_ERRORS_RETURN);
  gt_clear_error();
  gt_set_grad_enabled(true);
  if (gt_become_dry_run(job->options.gpus, job->options.cluster)) {
    job->options.gpu_memory = job->options.gpu_memory ? job->options.gpu_memory : gt_gpu_memory();
    if (job->options.fp8 && !speeds_have_dtype("fp8"))
      gt_fail(CALLER ": the cluster %s has no products in FP8", job->options.cluster);
    else
      shared->count = search_layouts(job, shared->layouts, most);
  }
  if (gt_error())
    snprintf(shared->error, sizeof shared->error, "%s", gt_error());
  _exit(0);
}

static void ask_child(training_job *job, int most, answer *result) {
  answer *shared =
      mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = shared == MAP_FAILED ? -1 : fork();
  if (child == 0)
    answer_in_child(job, most, shared);
  if (child < 0)
    snprintf(result->error, sizeof result->error, CALLER ": the search could not start: %s",
             strerror(errno));
  while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
    continue;
  if (child > 0)
    *result = *shared;
  if (shared != MAP_FAILED)
    munmap(shared, sizeof *shared);
}

int gt_rank_layouts(gt_transformer model, gt_parallelism *best, int most,
                    const gt_planning_options *options) {
  training_job job = {model};
  answer result = {0};
  if (!job_check(CALLER) || !read_job(&job, options) ||
      !within("the number of layouts", most, 1, MOST_LAYOUTS))
    return 0;
  if (!best)
    return gt_fail(CALLER ": the list for the layouts is NULL");
  if (reads_for_all())
    ask_child(&job, most, &result);
  share_from(0, &result, sizeof result);
  if (result.count == 0)
    return gt_fail("%s", *result.error ? result.error : CALLER ": the search was interrupted");
  memcpy(best, result.layouts, (size_t)result.count * sizeof *best);
  return result.count;
}
