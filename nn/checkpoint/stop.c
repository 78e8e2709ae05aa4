/* Turning a signal to one rank into a decision of all. */
#include "engine/graph/step_log.h"
#include "engine/host_sharing.h"
#include "engine/job.h"
#include "gestalt/checkpoint.h"

#include <signal.h>

/* Atomic, since the handler may run on any thread. */
static bool caught;

static void note_signal(int number) {
  (void)number;
  __atomic_store_n(&caught, true, __ATOMIC_SEQ_CST);
}

void gt_catch_stop_signals(void) {
  struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
  sigemptyset(&action.sa_mask);
  sigaction(SIGUSR1, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
}

bool gt_stop_requested(void) {
  return job_check("gt_stop_requested") && step_allows("gt_stop_requested") &&
         first_rank_where(__atomic_exchange_n(&caught, false, __ATOMIC_SEQ_CST)) >= 0;
}
