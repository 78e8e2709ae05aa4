/* The pipeline's schedule, for every small number of stages and micro-batches. */
#include "nn/pipeline/schedule.h"
#include "tests/support/testing.h"

#include <string.h>

enum { MOST_STAGES = 9, MOST_MICRO_BATCHES = 12, NEVER = -1 };

/* The tick of each pass, which must run at most once. */
typedef struct timetable {
  int forward[MOST_STAGES][MOST_MICRO_BATCHES], backward[MOST_STAGES][MOST_MICRO_BATCHES];
} timetable;

static timetable play(const schedule *s) {
  timetable table;
  memset(&table, NEVER, sizeof table);
  for (int tick = 0; tick < schedule_ticks(s); tick++) {
    for (int stage = 0; stage < s->stages; stage++) {
      stage_work work = schedule_work(s, tick, stage);
      if (work.micro_batch < 0)
        continue;
      assert_in_range(work.micro_batch, 0, s->micro_batches - 1);
      int *when = &(work.is_backward ? table.backward : table.forward)[stage][work.micro_batch];
      assert_true(*when == NEVER);
      *when = tick;
    }
  }
  return table;
}

static void for_every_size(bool forward_only, void (*check)(const schedule *, const timetable *)) {
  for (int stages = 1; stages <= MOST_STAGES; stages++) {
    for (int micro_batches = 1; micro_batches <= MOST_MICRO_BATCHES; micro_batches++) {
      schedule s = {stages, micro_batches, forward_only};
      timetable table = play(&s);
      check(&s, &table);
    }
  }
}

static void check_dependencies(const schedule *s, const timetable *t) {
  for (int stage = 0; stage < s->stages; stage++) {
    for (int i = 0; i < s->micro_batches; i++) {
      assert_true(t->forward[stage][i] > (stage > 0 ? t->forward[stage - 1][i] : NEVER));
      if (s->forward_only) {
        assert_true(t->backward[stage][i] == NEVER);
        continue;
      }
      assert_true(t->backward[stage][i] > t->forward[stage][i]);
      assert_true(stage == 0 || t->backward[stage - 1][i] > t->backward[stage][i]);
      /* The last micro-batch's backward pass is the one that reduces the gradients. */
      assert_true(i == 0 || t->backward[stage][i] > t->backward[stage][i - 1]);
    }
  }
}

static void every_pass_runs_once_after_what_it_needs(void **state) {
  for_every_size(false, check_dependencies);
  for_every_size(true, check_dependencies);
}

static void check_ticks(const schedule *s, const timetable *t) {
  const int last = s->micro_batches - 1;
  const int ticks = (s->forward_only ? 1 : 2) * (s->micro_batches + s->stages - 1);
  assert_int_equal(schedule_ticks(s), ticks);
  assert_int_equal(t->forward[0][0], 0);
  assert_int_equal(s->forward_only ? t->forward[s->stages - 1][last] : t->backward[0][last],
                   ticks - 1);
}

static void a_step_takes_the_fewest_ticks(void **state) {
  for_every_size(false, check_ticks);
  for_every_size(true, check_ticks);
}

static void check_activations(const schedule *s, const timetable *t) {
  for (int stage = 0; stage < s->stages; stage++) {
    for (int i = 0; i < s->micro_batches; i++) {
      int held = 0;
      for (int earlier = 0; earlier <= i; earlier++)
        held += t->backward[stage][earlier] > t->forward[stage][i];
      assert_in_range(held, 1, s->stages - stage);
    }
  }
}

static void a_stage_holds_no_more_activations_than_stages_remain(void **state) {
  for_every_size(false, check_activations);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_pass_runs_once_after_what_it_needs),
      cmocka_unit_test(a_step_takes_the_fewest_ticks),
      cmocka_unit_test(a_stage_holds_no_more_activations_than_stages_remain),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
