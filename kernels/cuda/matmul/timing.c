/* Times the methods of one product against each other. They take turns, round after round, so a
 * change of clock speed touches them all alike, and the median of its rounds ranks each. */
#include "kernels/cuda/matmul/product.h"

#include "runtime/allocator.h"
#include "runtime/cuda.h"
#include "runtime/gpu.h"

#include <math.h>
#include <time.h>

enum { MOST_ROUNDS = 7, MOST_REPEATS = 4, LAUNCH_NANOSECONDS = 20000 };

static const double SAMPLE_SECONDS = 200e-6;
/* No new round begins after this long. */
static const double PRODUCT_SECONDS = 0.05;
/* Timing may take this long in all, and then this share of the time since it began. */
static const double FIRST_ALLOWANCE_SECONDS = 2;
static const double LATER_SHARE = 0.02;
/* After two rounds, a method this much slower than the best is out. */
static const double DROPPED_RATIO = 1.1;

static double first_timed_at, seconds_spent;

typedef struct entrant {
  const method *way;
  double seconds[MOST_ROUNDS]; /* in rising order */
} entrant;

typedef struct contest {
  description *described;
  product job;
  entrant entrants[MOST_METHODS];
  int count, rounds, repeats;
} contest;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

bool timing_is_affordable(void) {
  return seconds_spent < FIRST_ALLOWANCE_SECONDS + LATER_SHARE * (now() - first_timed_at);
}

/* Holds the stream while the host queues a round, so that no sample includes a wait for it. */
static void CUDART_CB pause_stream(void *queued) {
  const contest *race = queued;
  nanosleep(&(struct timespec){.tv_nsec = (long)LAUNCH_NANOSECONDS * race->count * race->repeats},
            NULL);
}

static void record(entrant *who, int rounds, double seconds) {
  int at = rounds;
  for (; at > 0 && who->seconds[at - 1] > seconds; at--)
    who->seconds[at] = who->seconds[at - 1];
  who->seconds[at] = seconds;
}

static void run_round(contest *race) {
  gpu_mark *marks[MOST_METHODS + 1];
  cuda_ok(cudaLaunchHostFunc(gpu.stream, pause_stream, race), "cudaLaunchHostFunc");
  /* The first launch after the pause finds the device idle, so it is not counted. */
  method_run(race->entrants[0].way, race->described, &race->job);
  marks[0] = gpu_mark_now(NULL);
  for (int i = 0; i < race->count; i++) {
    for (int repeat = 0; repeat < race->repeats; repeat++)
      method_run(race->entrants[i].way, race->described, &race->job);
    marks[i + 1] = gpu_mark_now(NULL);
  }
  for (int i = 0; i < race->count; i++)
    record(&race->entrants[i], race->rounds,
           gpu_mark_seconds(marks[i], marks[i + 1]) / race->repeats);
  for (int i = 0; i <= race->count; i++)
    gpu_mark_destroy(marks[i]);
  race->rounds++;
}

static double median(const contest *race, const entrant *who) {
  return who->seconds[(race->rounds - 1) / 2];
}

static const entrant *leader(const contest *race) {
  const entrant *best = race->entrants;
  for (int i = 1; i < race->count; i++)
    if (median(race, &race->entrants[i]) < median(race, best))
      best = &race->entrants[i];
  return best;
}

static void drop_the_slow(contest *race) {
  const double limit = median(race, leader(race)) * DROPPED_RATIO;
  int kept = 0;
  for (int i = 0; i < race->count; i++)
    if (median(race, &race->entrants[i]) <= limit)
      race->entrants[kept++] = race->entrants[i];
  race->count = kept;
}

static const method *find_winner(contest *race) {
  const double started = now();
  do {
    run_round(race);
    const double fitting = SAMPLE_SECONDS / median(race, leader(race));
    race->repeats = (int)fmax(fmin(fitting, MOST_REPEATS), 1);
    if (race->rounds > 1)
      drop_the_slow(race);
  } while (race->count > 1 && race->rounds < MOST_ROUNDS && now() - started < PRODUCT_SECONDS);
  return leader(race)->way;
}

int fastest_method(const method *methods, int count, description *described, const product *job) {
  const double started = now();
  contest race = {.described = described, .job = *job, .repeats = 1};
  storage *scratch = storage_create(GT_CUDA, job->accumulate ? array_bytes(&job->out) : 0);
  if (!scratch)
    return -1;
  if (job->accumulate) {
    race.job.out.data = scratch->data;
    gpu_set_bytes(scratch->data, 0, scratch->bytes);
  }
  /* A first run loads each kernel, and shows whether it works at all. */
  for (int i = 0; i < count; i++)
    if (method_run(&methods[i], described, &race.job) == CUBLAS_STATUS_SUCCESS)
      race.entrants[race.count++].way = &methods[i];
  const int fastest = race.count > 0 ? (int)(find_winner(&race) - methods) : -1;
  storage_release(scratch);
  if (seconds_spent == 0)
    first_timed_at = started;
  seconds_spent += now() - started;
  return fastest;
}
