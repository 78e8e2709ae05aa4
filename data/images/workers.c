#include "data/images/workers.h"

#include "runtime/error.h"
#include "runtime/thread.h"

#include <stdlib.h>

/* Each worker takes its share of a task's rows in about this many pieces. With fewer, threads would
 * sit idle at the end of a task, and with more they would contend for the lock. */
enum { CLAIMS_PER_WORKER = 8 };

typedef struct task {
  int rows, claimed, prepared;
  bool finished;
} task;

typedef struct worker {
  workers *team;
  uv_thread_t thread;
} worker;

struct workers {
  workers_job job;
  worker *members;
  int count, started, slots;
  uv_mutex_t lock; /* guards all the fields below */
  uv_cond_t work_added, work_done;
  task *ring;
  int64_t added, taken;
  int busy;
  bool stopping;
};

/* -1 if every row is claimed. */
static int slot_with_work(const workers *w) {
  for (int64_t n = w->taken; n < w->added; n++)
    if (w->ring[n % w->slots].claimed < w->ring[n % w->slots].rows)
      return (int)(n % w->slots);
  return -1;
}

/* Call it with the lock held. It releases the lock while it prepares rows. */
static void work_on(workers *w, int member, int slot) {
  task *t = &w->ring[slot];
  int first = t->claimed;
  int end = first + 1 + t->rows / (CLAIMS_PER_WORKER * w->count);
  t->claimed = end = end < t->rows ? end : t->rows;
  w->busy++;
  uv_mutex_unlock(&w->lock);
  for (int row = first; row < end; row++)
    w->job.prepare(w->job.context, member, slot, row);
  uv_mutex_lock(&w->lock);
  t->prepared += end - first;
  bool is_last = t->prepared == t->rows;
  if (is_last) {
    uv_mutex_unlock(&w->lock);
    w->job.finish(w->job.context, slot);
    uv_mutex_lock(&w->lock);
    t->finished = true;
  }
  w->busy--;
  if (is_last || w->taken == w->added)
    uv_cond_signal(&w->work_done);
}

static void run(void *argument) {
  worker *self = argument;
  workers *w = self->team;
  uv_mutex_lock(&w->lock);
  while (!w->stopping) {
    int slot = slot_with_work(w);
    if (slot < 0)
      uv_cond_wait(&w->work_added, &w->lock);
    else
      work_on(w, (int)(self - w->members), slot);
  }
  uv_mutex_unlock(&w->lock);
}

workers *workers_start(int count, int slots, workers_job job) {
  workers *w = checked_calloc(1, sizeof *w);
  *w = (workers){job, checked_calloc((size_t)count, sizeof(worker)), count, .slots = slots};
  w->ring = checked_calloc((size_t)slots, sizeof(task));
  if (uv_mutex_init(&w->lock) || uv_cond_init(&w->work_added) || uv_cond_init(&w->work_done))
    fatal("the system has no lock left for a loader");
  for (; w->started < count; w->started++) {
    worker *member = &w->members[w->started];
    member->team = w;
    int status = thread_start(&member->thread, run, member);
    if (status < 0) {
      workers_stop(w);
      fail_alone("cannot start %d threads: %s. Use fewer workers", count, uv_strerror(status));
      return NULL;
    }
  }
  return w;
}

void workers_stop(workers *w) {
  if (!w)
    return;
  uv_mutex_lock(&w->lock);
  w->stopping = true;
  uv_cond_broadcast(&w->work_added);
  uv_mutex_unlock(&w->lock);
  for (int i = 0; i < w->started; i++)
    uv_thread_join(&w->members[i].thread);
  uv_cond_destroy(&w->work_added);
  uv_cond_destroy(&w->work_done);
  uv_mutex_destroy(&w->lock);
  free(w->members);
  free(w->ring);
  free(w);
}

int workers_next_slot(const workers *w) {
  return (int)(w->added % w->slots);
}

void workers_add(workers *w, int rows) {
  uv_mutex_lock(&w->lock);
  w->ring[w->added++ % w->slots] = (task){.rows = rows, .finished = rows == 0};
  uv_cond_broadcast(&w->work_added);
  uv_mutex_unlock(&w->lock);
}

int workers_take(workers *w) {
  int slot = (int)(w->taken % w->slots);
  uv_mutex_lock(&w->lock);
  while (!w->ring[slot].finished)
    uv_cond_wait(&w->work_done, &w->lock);
  w->taken++;
  uv_mutex_unlock(&w->lock);
  return slot;
}

void workers_cancel(workers *w) {
  uv_mutex_lock(&w->lock);
  w->taken = w->added;
  while (w->busy > 0)
    uv_cond_wait(&w->work_done, &w->lock);
  uv_mutex_unlock(&w->lock);
}
