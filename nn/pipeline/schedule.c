/* Each worker has an order of passes, and the table is what happens when all follow theirs. */
#include "nn/pipeline/schedule.h"

typedef struct worker {
  LIST(stage_work) passes;
  int next, free_at;
  bool meets_next; /* in this tick, it exchanges with the worker after it */
} worker;

/* How many micro-batches a stage has done and sent, forward and backward. It takes them in order.
 */
typedef struct progress {
  int done[2], sent[2];
} progress;

/* The micro-batches go in rounds. A worker takes a round through one of its stages before it turns
 * to the next, so a round with one for each worker lasts until the first has come round again. */
static int round_count(const schedule *s) {
  return s->micro_batches > s->workers ? s->micro_batches / s->workers : 1;
}

static stage_work *forward_order(const schedule *s, int index, int count) {
  const int64_t rounds = round_count(s);
  stage_work *order = checked_calloc((size_t)count, sizeof *order);
  stage_work *next = order;
  for (int64_t round = 0; round < rounds; round++) {
    const int first = (int)(round * s->micro_batches / rounds);
    const int end = (int)((round + 1) * s->micro_batches / rounds);
    for (int stage = index; stage < s->stages; stage += s->workers)
      for (int i = first; i < end; i++)
        *next++ = (stage_work){.stage = stage, .micro_batch = i, .kind = WORK_FORWARD};
  }
  return order;
}

/* The backward passes have the order of the forward ones, with a worker's stages reversed. */
static stage_work mirrored(const schedule *s, stage_work forward, work_kind kind) {
  const int turns_after = (s->stages - 1 - forward.stage) / s->workers;
  const int stage = turns_after * s->workers + forward.stage % s->workers;
  return (stage_work){.stage = stage, .micro_batch = forward.micro_batch, .kind = kind};
}

/* A worker runs ahead until the first gradient can be back, and then alternates. Each holds one
 * micro-batch fewer than the one before, and can spend that room on late weight gradients. */
static void order_passes(const schedule *s, int index, worker *w) {
  const int turns = s->stages / s->workers;
  const int count = turns * s->micro_batches;
  const int longest_round = (s->micro_batches - 1) / round_count(s) + 1;
  const int lead = (turns - 1) * longest_round + s->workers - 1 - index;
  const work_kind backward = s->splits_backward ? WORK_INPUT_GRADIENT : WORK_BACKWARD;
  stage_work *forward = forward_order(s, index, count);
  for (int i = 0; i < count + lead + index; i++) {
    const int back = s->forward_only ? -1 : i - lead;
    if (i < count)
      LIST_PUSH(w->passes, forward[i]);
    if (back >= 0 && back < count)
      LIST_PUSH(w->passes, mirrored(s, forward[back], backward));
    if (s->splits_backward && back >= index)
      LIST_PUSH(w->passes, mirrored(s, forward[back - index], WORK_WEIGHT_GRADIENT));
  }
  free(forward);
}

/* The stage that a pass takes its input from, or -1. */
static int source_of(const schedule *s, stage_work pass) {
  const int source = pass.kind == WORK_FORWARD ? pass.stage - 1 : pass.stage + 1;
  return pass.kind == WORK_WEIGHT_GRADIENT || source == s->stages ? -1 : source;
}

static bool has_input(const schedule *s, const progress *stages, stage_work pass) {
  const int source = source_of(s, pass);
  return source < 0 || stages[source].sent[pass.kind != WORK_FORWARD] > pass.micro_batch;
}

/* Whether a worker's next pass is of this kind, and lacks only the sending of its input. */
static bool awaits_send(const schedule *s, const worker *w, const progress *stages, bool back) {
  if (w->next == w->passes.count)
    return false;
  const stage_work pass = w->passes.items[w->next];
  return (pass.kind != WORK_FORWARD) == back && !has_input(s, stages, pass) &&
         stages[source_of(s, pass)].done[back] > pass.micro_batch;
}

/* Both ends wait for an exchange, so it is made when neither is in the middle of a pass. Real
 * passes differ in length, so two workers lose time if they meet twice for each micro-batch. Where
 * the backward pass is split, a send therefore waits until its receiver needs it. */
static void exchange(schedule *s, worker *workers, progress *stages, int tick) {
  for (int i = 0; i < s->workers; i++) {
    const worker *next = &workers[(i + 1) % s->workers];
    workers[i].meets_next = workers[i].free_at <= tick && next->free_at <= tick &&
                            (!s->splits_backward || awaits_send(s, next, stages, false) ||
                             awaits_send(s, &workers[i], stages, true));
  }
  for (int stage = 0; stage + 1 < s->stages; stage++) {
    if (!workers[stage % s->workers].meets_next)
      continue;
    for (int back = 0; back < 2; back++) {
      progress *from = &stages[stage + back];
      const work_kind kind = back ? WORK_SEND_GRADIENT : WORK_SEND_OUTPUT;
      for (; from->sent[back] < from->done[back]; from->sent[back]++)
        LIST_PUSH(s->table, (stage_work){tick, stage + back, from->sent[back], kind});
    }
  }
}

static void reduce_after_sends(schedule *s, int first_send) {
  for (int i = first_send, end = s->table.count; !s->splits_backward && i < end; i++) {
    const stage_work sent = s->table.items[i];
    if (sent.kind == WORK_SEND_GRADIENT && sent.micro_batch == s->micro_batches - 1)
      LIST_PUSH(s->table, (stage_work){sent.tick, sent.stage, sent.micro_batch, WORK_REDUCE});
  }
}

static void start_next(schedule *s, worker *w, progress *stages, int tick) {
  if (w->free_at > tick || w->next == w->passes.count ||
      !has_input(s, stages, w->passes.items[w->next]))
    return;
  stage_work pass = w->passes.items[w->next++];
  pass.tick = tick;
  LIST_PUSH(s->table, pass);
  w->free_at = tick + (pass.kind == WORK_BACKWARD ? 2 : 1);
  if (pass.kind != WORK_WEIGHT_GRADIENT)
    stages[pass.stage].done[pass.kind != WORK_FORWARD]++;
}

/* The first worker comes last in a tick, since its last pass collects tied weights' gradients. */
void schedule_make(schedule *s) {
  worker *workers = checked_calloc((size_t)s->workers, sizeof *workers);
  progress *stages = checked_calloc((size_t)s->stages, sizeof *stages);
  for (int i = 0; i < s->workers; i++)
    order_passes(s, i, &workers[i]);
  for (int tick = 0, unfinished = 1; unfinished; tick++) {
    const int first_send = s->table.count;
    exchange(s, workers, stages, tick);
    reduce_after_sends(s, first_send);
    unfinished = 0;
    for (int i = s->workers - 1; i >= 0; i--) {
      start_next(s, &workers[i], stages, tick);
      unfinished += workers[i].next < workers[i].passes.count;
    }
  }
  for (int i = 0; i < s->workers; i++)
    free(workers[i].passes.items);
  free(workers);
  free(stages);
}
