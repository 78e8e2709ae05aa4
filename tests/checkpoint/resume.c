/* Checkpoints of a run: on other layouts, in the background, on a failing disk, and on a signal. */
#include "tests/checkpoint/disk.h"
#include "tests/checkpoint/run.h"
#include "tests/engine/job.h"

#include <errno.h>
#include <math.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>

enum { SAVED_AT = 3, STEPS = 6, PLANS = 6 };

static run *create(const char *folder, int plan) {
  const int last = gt_world_size() - 1;
  if (plan == PLANS - 1)
    return run_create(folder, GT_ON(gt_placement_create(test_device, GT_SHAPE(1), &last), GT_B), 0);
  return run_create(folder, ALL(plan == 0 ? GT_S(0) : GT_B), plan > 0 ? plan - 1 : 0);
}

static run *start(const char *folder, int plan) {
  gt_manual_seed(UINT64_MAX - 1 - (uint64_t)gt_rank());
  return create(folder, plan);
}

static double local_draw(void) {
  return gt_item(gt_rand(GT_SCALAR, GT_F64, HERE));
}

static void a_run_resumes_on_another_layout(void **state) {
  for (int plan = 0; plan < PLANS; plan++) {
    job_case("plan %d", plan);
    label path = scratch_path("run");
    double losses[STEPS];
    run *first = start(path.text, plan);
    CHECK(!gt_checkpoint_exists(first->checkpoint));
    for (int i = 0; i < gt_rank(); i++)
      local_draw();
    for (int step = 0; step < STEPS; step++) {
      if (step == SAVED_AT)
        CHECK(gt_checkpoint_save(first->checkpoint));
      losses[step] = run_step(first);
    }
    const double draw = local_draw();
    CHECK(gt_checkpoint_wait(first->checkpoint) && gt_checkpoint_exists(first->checkpoint));

    gt_manual_seed(5);
    run *second = create(path.text, (plan + 2) % PLANS);
    CHECK(gt_checkpoint_restore(second->checkpoint));
    CHECK_EQUAL(second->step, SAVED_AT);
    CHECK_EQUAL(second->best_loss, fmin(losses[0], fmin(losses[1], losses[2])));
    for (int step = SAVED_AT; step < STEPS; step++)
      CHECK_NEAR(run_step(second), losses[step], 1e-4);
    CHECK_SAME(second->layer.weight, first->layer.weight, 1e-5);
    CHECK_EQUAL(gt_scaler_value(second->scaler), 65536 * 8);
    CHECK_EQUAL(local_draw(), draw);
    CHECK(run_destroy(first) && run_destroy(second));
  }
}

static sem_t disk_is_free;

static int stall(const char *call, const char *path) {
  if (!strcmp(call, "write"))
    sem_wait(&disk_is_free);
  return !strcmp(call, "write") && sem_post(&disk_is_free);
}

/* Not a byte is written until the steps are over. Restoring then rolls the run back. */
static void training_goes_on_during_a_save(void **state) {
  run *r = start(scratch_path("run").text, 1);
  double losses[STEPS];
  sem_init(&disk_is_free, 0, 0);
  disk_before = stall;
  CHECK(gt_checkpoint_save(r->checkpoint));
  for (int step = 0; step < STEPS; step++) {
    losses[step] = run_step(r);
    CHECK(gt_checkpoint_poll(r->checkpoint) && !gt_checkpoint_exists(r->checkpoint));
  }
  sem_post(&disk_is_free);
  while (!gt_checkpoint_exists(r->checkpoint) && CHECK(gt_checkpoint_poll(r->checkpoint)))
    continue;
  disk_before = NULL;
  CHECK(gt_checkpoint_restore(r->checkpoint));
  CHECK_EQUAL(r->best_loss, INFINITY);
  for (int step = 0; step < STEPS; step++)
    CHECK_EQUAL(run_step(r), losses[step]);
  CHECK(run_destroy(r));
}

static void a_frozen_parameter_gets_its_state_back(void **state) {
  label path = scratch_path("run");
  run *first = start(path.text, 0);
  run_step(first);
  CHECK(gt_checkpoint_save(first->checkpoint) && gt_checkpoint_wait(first->checkpoint));
  run_step(first);
  run *second = start(path.text, 2);
  gt_set_requires_grad(second->layer.weight, false);
  CHECK(gt_checkpoint_restore(second->checkpoint));
  gt_set_requires_grad(second->layer.weight, true);
  run_step(second);
  CHECK_SAME(second->layer.weight, first->layer.weight, 1e-6);
  CHECK(run_destroy(first) && run_destroy(second));
}

/* The run goes on, and then rolls back to when the weight had no state. */
static void a_parameter_that_was_frozen_starts_afresh(void **state) {
  for (int plan = 0; plan < PLANS; plan++) {
    job_case("plan %d", plan);
    run *r = start(scratch_path("run").text, plan);
    double losses[STEPS];
    gt_set_requires_grad(r->layer.weight, false);
    run_step(r);
    CHECK(gt_checkpoint_save(r->checkpoint));
    gt_set_requires_grad(r->layer.weight, true);
    for (int step = 0; step < STEPS; step++)
      losses[step] = run_step(r);
    CHECK(gt_checkpoint_restore(r->checkpoint));
    for (int step = 0; step < STEPS; step++)
      CHECK_EQUAL(run_step(r), losses[step]);
    CHECK(run_destroy(r));
  }
}

static void an_optimizer_may_gain_a_scaler_but_not_change_its_name_or_kind(void **state) {
  label path = scratch_path("run");
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 1, 2));
  gt_scaler *scaler = gt_scaler_create(test_device, NULL);
  gt_optimizer *plain = gt_sgd(&w, 1, NULL);
  gt_optimizer *scaled = gt_sgd(&w, 1, GT_OPTIONS(gt_sgd_options, .scaler = scaler));
  gt_optimizer *adamw = gt_adamw(&w, 1, NULL);
  const struct {
    const char *name;
    gt_optimizer *optimizer;
    const char *refusal;
  } cases[] = {{"a", plain}, {"a", scaled}, {"b", plain, "\"b/lr\""}, {"a", adamw, "\"a/w/mean\""}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    gt_checkpoint *checkpoint = gt_checkpoint_open(path.text);
    gt_checkpoint_add_tensor(checkpoint, "w", w);
    gt_checkpoint_add_optimizer(checkpoint, cases[i].name, cases[i].optimizer);
    if (cases[i].refusal)
      CHECK_REFUSED(gt_checkpoint_restore(checkpoint), cases[i].refusal);
    else
      CHECK(i == 0 ? gt_checkpoint_save(checkpoint) : gt_checkpoint_restore(checkpoint));
    CHECK(gt_checkpoint_close(checkpoint));
  }
  CHECK_EQUAL(gt_scaler_value(scaler), 65536);
  gt_optimizer_destroy(plain);
  gt_optimizer_destroy(scaled);
  gt_optimizer_destroy(adamw);
  gt_scaler_destroy(scaler);
}

static gt_tensor mixed_step(void *context) {
  const run *r = context;
  gt_autocast_begin(test_device, GT_BF16);
  gt_tensor x = gt_randn(GT_SHAPE(4, 3), GT_F32, ALL(GT_B));
  gt_tensor y = gt_cast(gt_linear(x, r->layer.weight, r->layer.bias), GT_F32);
  gt_autocast_end();
  gt_tensor loss = gt_mean(gt_mul(y, y), GT_ALL_DIMS, false);
  gt_backward(gt_scaler_scale(r->scaler, loss));
  gt_optimizer_step(r->optimizer);
  return loss;
}

/* A graph keeps addresses and autocast's copies of the parameters, which must follow. */
static void a_captured_step_sees_a_restore(void **state) {
  run *r = start(scratch_path("run").text, 1);
  gt_graph *graph = gt_graph_create(mixed_step, r);
  double losses[STEPS];
  for (int step = 0; step < STEPS; step++) {
    if (step == SAVED_AT)
      CHECK(gt_checkpoint_save(r->checkpoint));
    losses[step] = gt_item(gt_graph_run(graph));
  }
  CHECK(gt_checkpoint_restore(r->checkpoint));
  for (int step = SAVED_AT; step < STEPS; step++)
    CHECK_EQUAL(gt_item(gt_graph_run(graph)), losses[step]);
  gt_graph_destroy(graph);
  CHECK(run_destroy(r));
}

static const char *failing_call, *failing_path;

static int fill_up(const char *call, const char *path) {
  return !strcmp(call, failing_call) && strstr(path, failing_path) ? ENOSPC : 0;
}

/* One rank alone writes each of these files. */
static void a_full_disk_leaves_the_last_save(void **state) {
  static const char *const cases[][2] = {
      {"write", "model-00001"}, {"fsync", "state-00001"}, {"write", "index"}, {"fsync", "index"}};
  label path = scratch_path("run");
  run *r = start(path.text, PLANS - 1);
  CHECK(gt_checkpoint_save(r->checkpoint) && gt_checkpoint_wait(r->checkpoint));
  const int files = count_files(path.text, "*");
  for (int i = 0; i < COUNT_OF(cases); i++) {
    job_case("%s of %s", failing_call = cases[i][0], failing_path = cases[i][1]);
    const double loss = run_step(r);
    disk_before = fill_up;
    CHECK(gt_checkpoint_save(r->checkpoint));
    CHECK_REFUSED(gt_checkpoint_wait(r->checkpoint), "cannot write*No space left");
    disk_before = NULL;
    CHECK_EQUAL(count_files(path.text, "*") - count_files(path.text, ".save2.begun"), files);
    CHECK(gt_checkpoint_restore(r->checkpoint));
    CHECK_EQUAL(run_step(r), loss);
    CHECK(gt_checkpoint_restore(r->checkpoint));
  }
  CHECK(gt_checkpoint_save(r->checkpoint) && gt_checkpoint_wait(r->checkpoint));
  CHECK_EQUAL(count_files(path.text, "*"), files);
  CHECK_EQUAL(count_files(path.text, "*.save2.*"), files - 2); /* all but the index and the lock */
  ;
  CHECK(run_destroy(r));
}

static void a_full_disk_leaves_the_last_file(void **state) {
  label path = scratch_path("one.safetensors");
  CHECK(gt_save(path.text, &(gt_named_tensor){"x", VECTOR(ALL(GT_S(0)), 1, 2)}, 1, NULL));
  failing_call = "write";
  failing_path = "one";
  disk_before = fill_up;
  CHECK_REFUSED(gt_save(path.text, &(gt_named_tensor){"x", VECTOR(ALL(GT_S(0)), 3, 4)}, 1, NULL),
                "No space left");
  disk_before = NULL;
  gt_weights *weights = gt_weights_open(path.text);
  CHECK_VALUES(gt_weights_read(weights, "x", 0, ALL(GT_B)), 1, 2);
  gt_weights_close(weights);
  shell("test ! -e %s.partial", path.text);
}

static void a_signal_to_one_rank_reaches_all(void **state) {
  const int signals[] = {SIGUSR1, SIGTERM, SIGINT};
  signal(SIGINT, SIG_DFL); /* a shell ignores it for a job in the background */
  gt_catch_stop_signals();
  for (int i = 0; i < COUNT_OF(signals); i++) {
    CHECK(!gt_stop_requested());
    if (gt_rank() == i % gt_world_size())
      raise(signals[i]);
    CHECK(gt_stop_requested());
  }
  signal(SIGTERM, SIG_DFL);
  signal(SIGINT, SIG_DFL);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_run_resumes_on_another_layout),
      JOB_TEST(training_goes_on_during_a_save),
      JOB_TEST(a_frozen_parameter_gets_its_state_back),
      JOB_TEST(a_captured_step_sees_a_restore),
      JOB_TEST(a_full_disk_leaves_the_last_save),
      JOB_TEST(a_full_disk_leaves_the_last_file),
      JOB_TEST(a_signal_to_one_rank_reaches_all),
      JOB_TEST(a_parameter_that_was_frozen_starts_afresh),
      JOB_TEST(an_optimizer_may_gain_a_scaler_but_not_change_its_name_or_kind)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
