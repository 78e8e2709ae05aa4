/* The pipeline's schedules, for every small number of stages and micro-batches. */
#include "nn/pipeline/schedule.h"
#include "tests/support/testing.h"

enum { MOST_WORKERS = 8, MOST_TURNS = 3, MOST_MICRO_BATCHES = 18, KINDS = WORK_REDUCE + 1 };

/* What a table does when it is played. Its own ticks are not trusted: a pass starts when its worker
 * is free, and a send holds up both ends until both are. */
typedef struct outcome {
  int idle;               /* the ticks of the step in which a worker does nothing */
  int held[MOST_WORKERS]; /* the most passes whose activations it holds at once */
} outcome;

static int larger(int a, int b) {
  return a > b ? a : b;
}

static void check_ready(const schedule *s, int (*done)[KINDS], const stage_work *w) {
  const int *own = done[w->stage];
  const int i = w->micro_batch;
  if (w->kind != WORK_REDUCE)
    assert_int_equal(own[w->kind], i);
  if (w->kind == WORK_FORWARD)
    assert_true(w->stage == 0 || done[w->stage - 1][WORK_SEND_OUTPUT] > i);
  else
    assert_true(own[WORK_FORWARD] > i);
  if (w->kind == WORK_BACKWARD || w->kind == WORK_INPUT_GRADIENT)
    assert_true(w->stage == s->stages - 1 || done[w->stage + 1][WORK_SEND_GRADIENT] > i);
  if (w->kind == WORK_WEIGHT_GRADIENT || w->kind == WORK_SEND_GRADIENT)
    assert_true(own[WORK_BACKWARD] + own[WORK_INPUT_GRADIENT] > i);
  if (w->kind == WORK_REDUCE)
    assert_int_equal(own[WORK_SEND_GRADIENT], s->micro_batches);
}

/* The ticks of a forward pass, and of the two halves of a backward one. */
static outcome play_with(schedule s, int forward, int inputs, int weights) {
  const int ticks[KINDS] = {forward, inputs + weights, inputs, weights};
  static const int HOLDS[KINDS] = {1, -1, 0, -1};
  int done[MOST_WORKERS * MOST_TURNS][KINDS] = {{0}};
  int clock[MOST_WORKERS] = {0};
  int held[MOST_WORKERS] = {0};
  int end = 0;
  outcome result = {0};
  schedule_make(&s);
  for (const stage_work *w = s.table.items; w < s.table.items + s.table.count; w++) {
    const int worker = w->stage % s.workers;
    const int step = (w->kind == WORK_SEND_OUTPUT) - (w->kind == WORK_SEND_GRADIENT);
    const int peer = (w->stage + step) % s.workers;
    check_ready(&s, done, w);
    done[w->stage][w->kind]++;
    clock[worker] = clock[peer] = larger(clock[worker], clock[peer]) + ticks[w->kind];
    end = larger(end, clock[worker]);
    held[worker] += HOLDS[w->kind];
    result.held[worker] = larger(result.held[worker], held[worker]);
  }
  for (int stage = 0; stage < s.stages; stage++) {
    assert_int_equal(done[stage][WORK_FORWARD], s.micro_batches);
    assert_int_equal(done[stage][WORK_BACKWARD] + done[stage][WORK_WEIGHT_GRADIENT],
                     s.forward_only ? 0 : s.micro_batches);
    assert_int_equal(done[stage][WORK_REDUCE], stage > 0 && done[stage][WORK_BACKWARD] > 0);
  }
  free(s.table.items);
  result.idle = end - (forward + (s.forward_only ? 0 : inputs + weights)) * s.micro_batches *
                          s.stages / s.workers;
  return result;
}

static outcome play(schedule s) {
  return play_with(s, 1, 1, 1);
}

static void for_every_size(void (*check)(int p, int m)) {
  for (int p = 1; p <= MOST_WORKERS; p++)
    for (int m = 1; m <= MOST_MICRO_BATCHES; m++)
      check(p, m);
}

static void check_1f1b(int p, int m) {
  const outcome plain = play((schedule){p, p, m});
  assert_int_equal(plain.idle, 3 * (p - 1));
  for (int worker = 0; worker < p; worker++)
    assert_int_equal(plain.held[worker], m < p - worker ? m : p - worker);
  assert_int_equal(play((schedule){p, p, m, .forward_only = true}).idle, p - 1);
}

static void one_forward_one_backward_idles_for_a_micro_batch_for_each_other_stage(void **state) {
  for_every_size(check_1f1b);
}

/* With v stages for each worker, a tick is v times shorter. */
static void check_interleaved(int p, int m) {
  for (int v = 2; v <= MOST_TURNS; v++) {
    const outcome interleaved = play((schedule){v * p, p, m});
    const outcome evaluated = play((schedule){v * p, p, m, .forward_only = true});
    assert_true(m < p || interleaved.idle == play((schedule){p, p, m}).idle);
    assert_true(m < p || evaluated.idle == p - 1);
    assert_true(m % p || interleaved.held[0] == v * p);
  }
}

static void interleaving_divides_the_idle_time_by_the_virtual_stages(void **state) {
  for_every_size(check_interleaved);
}

static void check_zero_bubble(int p, int m) {
  for (int v = 1; v <= MOST_TURNS; v++) {
    const outcome plain = play((schedule){v * p, p, m});
    const outcome split = play((schedule){v * p, p, m, .splits_backward = true});
    assert_true(m < p ? split.idle < plain.idle : 3 * split.idle == plain.idle);
    for (int worker = 0; worker < p; worker++)
      assert_true(split.held[worker] <= plain.held[0]);
  }
}

static void zero_bubble_leaves_a_third_of_it_with_the_same_peak(void **state) {
  for_every_size(check_zero_bubble);
}

/* Attention and tensor-parallel traffic make the first half of a backward pass the longest. */
static void check_unequal_passes(int p, int m) {
  static const int TICKS[][3] = {{4, 6, 3}, {5, 9, 2}, {9, 10, 1}};
  for (int i = 0; i < COUNT_OF(TICKS) && m >= p; i++) {
    const int *t = TICKS[i];
    assert_int_equal(play_with((schedule){p, p, m}, t[0], t[1], t[2]).idle,
                     (p - 1) * (t[0] + t[1] + t[2]));
    assert_int_equal(play_with((schedule){p, p, m, .splits_backward = true}, t[0], t[1], t[2]).idle,
                     (p - 1) * (t[0] + t[1] - t[2]));
  }
}

static void passes_of_unequal_length_lose_no_time_in_a_full_pipeline(void **state) {
  for_every_size(check_unequal_passes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_forward_one_backward_idles_for_a_micro_batch_for_each_other_stage),
      cmocka_unit_test(interleaving_divides_the_idle_time_by_the_virtual_stages),
      cmocka_unit_test(zero_bubble_leaves_a_third_of_it_with_the_same_peak),
      cmocka_unit_test(passes_of_unequal_length_lose_no_time_in_a_full_pipeline),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
