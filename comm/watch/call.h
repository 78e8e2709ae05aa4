/* A call in which this rank meets others, as the ranks compare it and as messages name it. */
#ifndef COMM_WATCH_CALL_H
#define COMM_WATCH_CALL_H

#include "comm/collective.h"
#include "comm/watch/progress.h"
#include "runtime/error.h"

/* One or more collectives that start together. In a call that sends no tensor, their kind is
 * GT_ANY_COLLECTIVE, and only their members are set. */
typedef struct watched_call {
  gt_device device;
  const collective *list;
  const purpose *purposes;
  int count;
} watched_call;

/* One collective of a call, kept for as long as the job runs. */
typedef struct call_record {
  gt_collective kind;
  const group *members; /* NULL if it is a call of all ranks that sends no tensor */
  purpose why;
  call_site site; /* empty until someone looks it up, which takes a while */
} call_record;

/* The purpose of a call that sends no tensor. Its text must be the same on all the call's ranks. */
purpose purpose_named(const char *format, ...) GT_PRINTF(1, 2);

/* Whether this rank waits for that member. In an exchange, two ranks with nothing for each other do
 * not wait for each other. */
static inline bool collective_joins(const collective *c, int member) {
  return c->kind != GT_EXCHANGE || c->send_counts[member] > 0 || c->receive_counts[member] > 0;
}

/* A hash of everything that ranks must agree on about one collective, apart from its lineage. */
uint64_t call_form(const watched_call *call, int index);

call_record call_record_of(const watched_call *call, int index);
/* Any thread may call this. */
call_text call_describe(const call_record *record);

#endif
