#include "runtime/thread.h"

#include <signal.h>

int thread_start(uv_thread_t *thread, void (*run)(void *argument), void *argument) {
  /* These concern the thread itself, and debuggers, sanitizers and profilers need them. */
  static const int OWN_SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGPROF};
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof OWN_SIGNALS / sizeof *OWN_SIGNALS; i++)
    sigdelset(&blocked, OWN_SIGNALS[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  int status = uv_thread_create(thread, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return status;
}
