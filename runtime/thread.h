#ifndef RUNTIME_THREAD_H
#define RUNTIME_THREAD_H

#include <uv.h>

/* uv_thread_create, for a thread that leaves the program's signals to the program's own threads. */
int thread_start(uv_thread_t *thread, void (*run)(void *argument), void *argument);

#endif
