/* Turning a signal to one rank into a decision of all. */
#include "engine/graph/step_log.h"
#include "engine/host_sharing.h"
#include "engine/job.h"
#include "gestalt/checkpoint.h"
#include "runtime/process.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

static const int SIGNALS[] = {SIGUSR1, SIGTERM, SIGINT};
enum { SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS };

static struct sigaction before[SIGNAL_COUNT];
/* Atomic, since the handler may run on any thread. */
static _Atomic bool caught;
static _Atomic int64_t first_interrupt; /* in nanoseconds; 0 if there has been none */

/* Wrappers such as timeout and sudo deliver one Ctrl-C twice, which must not count as insisting. */
static bool user_insists(void) {
  const int64_t second = 1000000000;
  struct timespec clock;
  clock_gettime(CLOCK_MONOTONIC, &clock);
  const int64_t now = clock.tv_sec * second + clock.tv_nsec;
  if (!first_interrupt)
    first_interrupt = now;
  return now - first_interrupt > second;
}

static void note_signal(int number) {
  caught = true;
  if (number == SIGINT && user_insists()) {
    signal(SIGINT, SIG_DFL);
    raise(SIGINT);
  }
}

/* A worker never asks whether to stop, so it could otherwise not be ended with SIGTERM. */
static void restore_handlers(void) {
  for (int i = 0; i < SIGNAL_COUNT; i++) {
    struct sigaction now;
    if (!sigaction(SIGNALS[i], NULL, &now) && now.sa_handler == note_signal)
      sigaction(SIGNALS[i], &before[i], NULL);
  }
}

void gt_catch_stop_signals(void) {
  static bool watches_forks;
  if (!watches_forks)
    in_forked_children(restore_handlers);
  watches_forks = true;
  struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
  sigemptyset(&action.sa_mask);
  for (int i = 0; i < SIGNAL_COUNT; i++) {
    struct sigaction now;
    sigaction(SIGNALS[i], NULL, &now);
    if (now.sa_handler != note_signal && (SIGNALS[i] != SIGINT || now.sa_handler == SIG_DFL))
      sigaction(SIGNALS[i], &action, &before[i]);
  }
}

bool gt_stop_requested(void) {
  return job_check_peers("gt_stop_requested") && step_allows("gt_stop_requested") &&
         true_on_any_rank("gt_stop_requested", atomic_exchange(&caught, false));
}
