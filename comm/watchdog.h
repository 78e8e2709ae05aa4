/* A thread that ends the job when this rank has waited too long for others. All of these are called
 * on Gestalt's own thread, and do nothing unless the watchdog has been started. */
#ifndef COMM_WATCHDOG_H
#define COMM_WATCHDOG_H

typedef struct call_text {
  char text[640];
} call_text;

/* Collective. */
void watchdog_start(double seconds);
void watchdog_stop(void);

/* The call that is about to be entered waits for that rank. */
void watchdog_expect(int rank);
void watchdog_enter(const call_text *call);
void watchdog_leave(void);

#endif
