/* Only Gestalt's own thread may call MPI, and in a hang it is the one that is stuck. So the ranks'
 * watchdogs talk over UDP, and end the job by exiting. The launcher ends any rank that they cannot
 * reach. Time is counted in timer ticks and not read from a clock, so that a job that is suspended
 * as a whole does not time out when it resumes. */
#include "comm/watch/watchdog.h"

#include "comm/watch/datagram.h"
#include "comm/world.h"
#include "runtime/gpu.h"
#include "runtime/thread.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
  TICK_MILLISECONDS = 1000 / TICKS_PER_SECOND,
  TICKS_TO_ANSWER = 2 * TICKS_PER_SECOND,
  TICKS_TO_REPORT = 60 * TICKS_PER_SECOND,
};

static struct {
  bool is_running;
  double timeout;
  uv_thread_t thread;
  uv_loop_t loop;
  uv_timer_t timer;
  uv_async_t stop;
  uv_mutex_t lock; /* guards all the fields below */

  call_record call;
  activity_state state;
  int64_t ticks; /* since the state began */
  int waits_for;

  struct followed_stream {
    const volatile gpu_progress *record;
    activity doing;
    uint32_t passed;
  } streams[LANES];
  activity gpu_doing;    /* of the stream that has waited longest, or else of the latest to move */
  uint64_t gpu_blocking; /* as it was at the last tick */
  int64_t ticks_blocked; /* for which the host has been in one CUDA call */

  rank_activity *answers;
  int64_t ticks_asking;
  int64_t ticks_yielding; /* left in which another rank is about to report */
  int64_t ticks_quiet;    /* left before this wait is reported again */
} dog;

static rank_activity own_activity(void) {
  rank_activity doing;
  memset(&doing, 0, sizeof doing);
  const bool is_blocked = dog.state == BUSY && dog.ticks_blocked >= TICKS_PER_SECOND;
  doing.is_known = true;
  doing.waits_for = dog.waits_for;
  doing.host.state = is_blocked ? WAITS_BEHIND_GPU : dog.state;
  doing.host.ticks = is_blocked ? dog.ticks_blocked : dog.ticks;
  snprintf(doing.host.call.text, sizeof(call_text), "%s", call_describe(&dog.call).text);
  doing.gpu = dog.gpu_doing;
  return doing;
}

static int64_t ticks_waited(void) {
  return dog.state == BUSY ? dog.ticks_blocked : dog.ticks;
}

static bool is_past_timeout(activity_state state, int64_t ticks) {
  return dog.timeout > 0 && state == WAITS && (double)ticks > dog.timeout * TICKS_PER_SECOND;
}

static bool has_timed_out(void) {
  return is_past_timeout(dog.state, dog.ticks) ||
         is_past_timeout(dog.gpu_doing.state, dog.gpu_doing.ticks);
}

/* Ranks that began to wait together take turns, so that they do not all ask at once. */
static bool is_report_due(void) {
  return ticks_waited() >= TICKS_TO_REPORT + world.rank % TICKS_TO_ANSWER && dog.ticks_quiet == 0;
}

static void print_report(FILE *to, bool job_ends) {
  if (job_ends)
    fprintf(to, "gestalt: rank %d has waited longer than GESTALT_TIMEOUT, %g s.\n", world.rank,
            dog.timeout);
  else
    fprintf(to, "gestalt: rank %d has waited %d s, and goes on waiting.\n", world.rank,
            (int)(ticks_waited() / TICKS_PER_SECOND));
  activities_print(to, dog.answers, job_ends);
  if (job_ends)
    fputs("If a rank is only slow, raise GESTALT_TIMEOUT.\n", to);
  else if (dog.timeout == 0)
    fputs("To end a job that waits too long, set GESTALT_TIMEOUT to a number of seconds.\n", to);
}

/* It is written in one piece, and not through stderr, whose lock the stuck thread may hold. */
static void report(bool job_ends) {
  char *text = NULL;
  size_t bytes = 0;
  FILE *memory = open_memstream(&text, &bytes);
  dog.answers[world.rank] = own_activity();
  if (memory) {
    print_report(memory, job_ends);
    fclose(memory);
    dprintf(STDERR_FILENO, "%s", text);
    free(text);
  }
  for (int rank = 0; rank < world.size; rank++)
    if (rank != world.rank)
      datagram_send(rank, job_ends ? JOB_ENDS : REPORTED, &dog.answers[world.rank]);
  if (job_ends)
    _Exit(EXIT_FAILURE);
  dog.ticks_quiet = ticks_waited();
  dog.ticks_asking = 0;
}

/* A datagram may be lost, so questions are repeated at every tick. */
static void ask_the_others(void) {
  static const rank_activity nothing;
  int silent = 0;
  for (int rank = 0; rank < world.size; rank++) {
    dog.answers[rank].is_known &= dog.ticks_asking > 0;
    if (rank != world.rank && !dog.answers[rank].is_known) {
      datagram_send(rank, QUESTION, &nothing);
      silent++;
    }
  }
  if (silent == 0 || ++dog.ticks_asking > TICKS_TO_ANSWER)
    report(has_timed_out());
}

static bool says_more(const activity *a, const activity *b) {
  if (a->state != b->state)
    return a->state == WAITS;
  return a->state == WAITS ? a->ticks > b->ticks : a->ticks < b->ticks;
}

static void look_at_gpu(void) {
  const uint64_t blocking = gpu_blocking_call();
  dog.ticks_blocked = blocking && blocking == dog.gpu_blocking ? dog.ticks_blocked + 1 : 0;
  dog.gpu_blocking = blocking;
  const activity *telling = NULL;
  for (struct followed_stream *s = dog.streams; s < dog.streams + LANES; s++) {
    if (!s->record)
      continue;
    const uint32_t passed = __atomic_load_n(&s->record->passed, __ATOMIC_ACQUIRE);
    s->doing.ticks++;
    if (passed != s->passed)
      s->doing = (activity){.state = passed % 2 ? WAITS : BUSY, .call = s->record->call};
    s->passed = passed;
    if (!telling || says_more(&s->doing, telling))
      telling = &s->doing;
  }
  if (telling)
    dog.gpu_doing = *telling;
}

static void tick(uv_timer_t *timer) {
  (void)timer;
  uv_mutex_lock(&dog.lock);
  dog.ticks++;
  look_at_gpu();
  dog.ticks_yielding -= dog.ticks_yielding > 0;
  dog.ticks_quiet = ticks_waited() > 1 ? max64(dog.ticks_quiet - 1, 0) : 0;
  if ((has_timed_out() || is_report_due()) && dog.ticks_yielding == 0)
    ask_the_others();
  else
    dog.ticks_asking = 0;
  uv_mutex_unlock(&dog.lock);
}

static void receive(int rank, datagram_kind kind, const rank_activity *doing) {
  if (kind == JOB_ENDS && dog.timeout > 0)
    _Exit(EXIT_FAILURE);
  uv_mutex_lock(&dog.lock);
  if (kind == ANSWER) {
    dog.answers[rank] = *doing;
  } else if (kind == REPORTED) {
    dog.ticks_quiet = doing->host.ticks + TICKS_TO_ANSWER;
  } else if (kind == QUESTION) {
    const rank_activity mine = own_activity();
    datagram_send(rank, ANSWER, &mine);
    /* Only one rank should report. A rank that is asked holds back its own questions for a while,
     * unless it is already asking and has the lower number. */
    if (dog.ticks_asking == 0 || rank < world.rank)
      dog.ticks_yielding = 2L * TICKS_TO_ANSWER;
  }
  uv_mutex_unlock(&dog.lock);
}

static void close_handles(uv_async_t *stop) {
  datagrams_close();
  uv_close((uv_handle_t *)&dog.timer, NULL);
  uv_close((uv_handle_t *)stop, NULL);
}

static void run_loop(void *loop) {
  uv_run(loop, UV_RUN_DEFAULT);
}

static void release_loop(void) {
  uv_loop_close(&dog.loop);
  uv_mutex_destroy(&dog.lock);
  free(dog.answers);
}

/* Gives 0, or libuv's error. */
static int prepare_loop(void) {
  int status = uv_mutex_init(&dog.lock);
  status = status ? status : uv_loop_init(&dog.loop);
  status = status ? status : uv_async_init(&dog.loop, &dog.stop, close_handles);
  status = status ? status : uv_timer_init(&dog.loop, &dog.timer);
  return status ? status : uv_timer_start(&dog.timer, tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
}

void watchdog_start(double timeout_seconds) {
  dog.timeout = timeout_seconds;
  dog.call = (call_record){.kind = GT_ANY_COLLECTIVE, .why = purpose_named("gt_init")};
  dog.waits_for = NO_RANK;
  dog.answers = checked_calloc((size_t)world.size, sizeof *dog.answers);
  const int prepared = prepare_loop();
  datagrams_open(prepared == 0 ? &dog.loop : NULL, receive);
  const int status = prepared ? prepared : thread_start(&dog.thread, run_loop, &dog.loop);
  dog.is_running = status == 0;
  if (!dog.is_running && timeout_seconds > 0)
    fatal("the watchdog cannot start: %s. Unset GESTALT_TIMEOUT to run without it",
          uv_strerror(status));
}

void watchdog_stop(void) {
  if (!dog.is_running)
    return;
  uv_async_send(&dog.stop);
  uv_thread_join(&dog.thread);
  release_loop();
  dog.is_running = false;
}

void watchdog_enter(const call_record *call) {
  if (!dog.is_running)
    return;
  uv_mutex_lock(&dog.lock);
  dog.call = *call;
  dog.state = WAITS;
  dog.ticks = 0;
  uv_mutex_unlock(&dog.lock);
}

void watchdog_wait_for(int rank, const call_record *call) {
  if (!dog.is_running)
    return;
  uv_mutex_lock(&dog.lock);
  dog.call = *call;
  dog.waits_for = rank;
  uv_mutex_unlock(&dog.lock);
}

/* Only this thread writes the state, so it may read it without the lock. */
void watchdog_set(activity_state state) {
  if (!dog.is_running || state == dog.state)
    return;
  uv_mutex_lock(&dog.lock);
  dog.state = state;
  dog.ticks = 0;
  uv_mutex_unlock(&dog.lock);
}

void watchdog_follow_gpu(lane which, const gpu_progress *progress) {
  if (!dog.is_running)
    return;
  uv_mutex_lock(&dog.lock);
  dog.streams[which].record = progress;
  uv_mutex_unlock(&dog.lock);
}
