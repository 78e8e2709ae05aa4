/* The entrants take turns, round after round, so a change of clock speed touches them all alike,
 * and the median of its rounds ranks each. */
#include "kernels/cuda/common/contest.h"

#include "runtime/cuda.h"
#include "runtime/gpu.h"

#include <math.h>
#include <time.h>

enum { MOST_ROUNDS = 7, MOST_REPEATS = 4 };

static const double SAMPLE_SECONDS = 200e-6;
/* No new round begins after this long. */
static const double CONTEST_SECONDS = 0.05;
/* What a budget allows once its first seconds are spent. */
static const double LATER_SHARE = 0.02;
/* After two rounds, a method this much slower than the best is out. */
static const double DROPPED_RATIO = 1.1;

typedef struct entrant {
  int index;
  double seconds[MOST_ROUNDS]; /* in rising order */
} entrant;

typedef struct standings {
  const contest *rules;
  entrant entrants[MOST_ENTRANTS];
  int count, rounds, repeats;
} standings;

double timing_clock(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

bool budget_allows(const timing_budget *budget) {
  return budget->seconds_spent <
         budget->first_seconds + LATER_SHARE * (timing_clock() - budget->began_at);
}

void budget_charge(timing_budget *budget, double started) {
  if (budget->seconds_spent == 0)
    budget->began_at = started;
  budget->seconds_spent += timing_clock() - started;
}

/* Holds the stream while the host queues a round, so that no sample includes a wait for it. */
static void CUDART_CB pause_stream(void *nanoseconds) {
  nanosleep(&(struct timespec){.tv_nsec = (long)(intptr_t)nanoseconds}, NULL);
}

static void record(entrant *who, int rounds, double seconds) {
  int at = rounds;
  for (; at > 0 && who->seconds[at - 1] > seconds; at--)
    who->seconds[at] = who->seconds[at - 1];
  who->seconds[at] = seconds;
}

static void run_round(standings *race) {
  gpu_mark *marks[MOST_ENTRANTS + 1] = {0};
  const intptr_t pause = race->rules->launch_nanoseconds * race->count * race->repeats;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): after an error the call may outlive the contest
  cuda_ok(cudaLaunchHostFunc(gpu.stream, pause_stream, (void *)pause), "cudaLaunchHostFunc");
  /* The first launch after the pause finds the device idle, so it is not counted. */
  race->rules->run(race->rules->context, race->entrants[0].index);
  marks[0] = gpu_mark_now(NULL);
  for (int i = 0; i < race->count; i++) {
    for (int repeat = 0; repeat < race->repeats; repeat++)
      race->rules->run(race->rules->context, race->entrants[i].index);
    marks[i + 1] = gpu_mark_now(NULL);
  }
  for (int i = 0; i < race->count; i++)
    record(&race->entrants[i], race->rounds,
           gpu_mark_seconds(marks[i], marks[i + 1]) / race->repeats);
  for (int i = 0; i <= race->count; i++)
    gpu_mark_destroy(marks[i]);
  race->rounds++;
}

static double median(const standings *race, const entrant *who) {
  return who->seconds[(race->rounds - 1) / 2];
}

static const entrant *leader(const standings *race) {
  const entrant *best = race->entrants;
  for (int i = 1; i < race->count; i++)
    if (median(race, &race->entrants[i]) < median(race, best))
      best = &race->entrants[i];
  return best;
}

static void drop_the_slow(standings *race) {
  const double limit = median(race, leader(race)) * DROPPED_RATIO;
  int kept = 0;
  for (int i = 0; i < race->count; i++)
    if (median(race, &race->entrants[i]) <= limit)
      race->entrants[kept++] = race->entrants[i];
  race->count = kept;
}

int contest_winner(const contest *rules) {
  standings race = {rules, .repeats = 1};
  /* A first run loads each kernel, and shows whether it works at all. */
  for (int i = 0; i < rules->count; i++)
    if (rules->run(rules->context, i))
      race.entrants[race.count++].index = i;
  if (race.count == 0)
    return -1;
  const double started = timing_clock();
  do {
    run_round(&race);
    const double fitting = SAMPLE_SECONDS / median(&race, leader(&race));
    race.repeats = (int)fmax(fmin(fitting, MOST_REPEATS), 1);
    if (race.rounds > 1)
      drop_the_slow(&race);
  } while (race.count > 1 && race.rounds < MOST_ROUNDS &&
           timing_clock() - started < CONTEST_SECONDS);
  return leader(&race)->index;
}
