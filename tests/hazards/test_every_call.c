/* Every exported function is called before gt_init, with each of its tensors stale, and after
 * gt_finalize with objects from before it. every_call.py writes the calls. */
#include "gestalt.h"
#include "tests/checkpoint/disk.h"
#include "tests/data/files.h"

#include <dlpack/dlpack.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
  gt_tensor tensor, stale;
  gt_layout layout;
  gt_placement placement;
  gt_model *model;
  const gt_site *site;
  gt_scaler *scaler;
  gt_optimizer *optimizer;
  gt_graph *graph;
  const gt_op *op;
  gt_checkpoint *checkpoint;
  gt_weights *weights;
  gt_image_folder *image_folder;
  gt_image_loader *image_loader;
  gt_token_file *token_file;
} made;

static int stale_place = -1;
static int64_t room[64]; /* for whatever a call reads or writes through a pointer */
static DLManagedTensor foreign = {{room, {kDLCPU}, .dtype = {kDLFloat, 32, 1}}};

static gt_tensor first_input(const gt_tensor *inputs, void *context) {
  return gt_neg(inputs[0]);
}

static gt_tensor no_step(void *context) {
  return GT_NONE;
}

static void no_kernel(const gt_kernel_call *call) {
}

#define TENSOR(place) (*((place) == stale_place ? &made.stale : &made.tensor))
#define CALL(name, tensors, arguments)                                                             \
  static void call_##name(void) {                                                                  \
    name arguments;                                                                                \
  }
#include "every_call.def"
#undef CALL

static const struct call {
  const char *name;
  int tensors;
  void (*run)(void);
} CALLS[] = {
#define CALL(name, tensors, arguments) {#name, tensors, call_##name},
#include "every_call.def"
};

/* These need no job, as gestalt/job.h says. */
#define AT_ANY_TIME                                                                                \
  "gt_@(*_name|dtype_size|attention_layout_parse|error|clear_error|fail|report|is_null|scalar|"    \
  "integer|warmup_cosine|set_deterministic|set_*_tf32|set_*_enabled|autocast_*|scope_*|"           \
  "memory_*|collective_*|forbid_boxing_*|catch_stop_signals|image_folder_*|image_loader_position|" \
  "version|gpu_memory|token_file_*|set_live_views|remove_hook|set_error_locator|set_warning_"      \
  "handler)"
/* These take objects, though they look like the above. */
#define NOT_AT_ANY_TIME "gt_@(model_*|weights_*|autocast_begin_fp8)"
/* The test itself calls these, in their order. */
#define CALLED_IN_ORDER "gt_@(init|init_with|set_error_mode|set_error_names|*_destroy|*_close)"

static bool is_among(const char *pattern, const struct call *c) {
  return !fnmatch(pattern, c->name, FNM_EXTMATCH);
}

/* Gives 1 unless the first error matches the pattern, or does not, as `expected`. */
static int try_call(const struct call *c, const char *pattern, bool expected) {
  memset(room, 0, sizeof room);
  c->run();
  const bool wrong = (gt_error() && !fnmatch(pattern, gt_error(), FNM_EXTMATCH)) != expected;
  if (wrong)
    fprintf(stderr, "%s, with stale tensor %d, should %ssay \"%s\", and said: %s\n", c->name,
            stale_place, expected ? "" : "not ", pattern, gt_error() ? gt_error() : "nothing");
  gt_clear_error();
  return wrong;
}

/* Releasing a null handle is never an error. */
static int call_with_no_job(const char *pattern) {
  int wrong = 0;
  for (const struct call *c = CALLS; c < CALLS + COUNT_OF(CALLS); c++)
    if (!is_among(CALLED_IN_ORDER, c) && !(is_among("gt_release", c) && gt_is_null(made.tensor)))
      wrong += try_call(c, pattern, !is_among(AT_ANY_TIME, c) || is_among(NOT_AT_ANY_TIME, c));
  return wrong;
}

/* In a process of its own, since the calls that are allowed change settings. No object can have
 * been made yet, so each is the NULL of a call that was refused, and an error may say that. */
static void before_the_start(void **state) {
  fflush(NULL);
  const pid_t child = fork();
  if (child == 0) {
    made.tensor = gt_ones(GT_SHAPE(2, 2), GT_F32, made.layout); /* all that a program could have */
    gt_clear_error();
    _exit(call_with_no_job("*@(before gt_init|: the * @(is|are) NULL)") > 0);
  }
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

static void make_one_of_everything(void) {
  made.placement = gt_placement_all(test_device);
  made.layout = GT_ON(made.placement, GT_B);
  made.model = gt_model_create(made.placement);
  made.tensor = gt_model_parameter(made.model, GT_SHAPE(2, 2), (gt_initializer){1}, "w");
  made.site = gt_model_site(made.model, "site");
  gt_model_initialize(made.model);
  made.scaler = gt_scaler_create(test_device, NULL);
  made.optimizer = gt_adamw(&made.tensor, 1, NULL);
  made.graph = gt_graph_create(no_step, NULL);
  made.op = gt_op_define(GT_OPTIONS(gt_op_options, .name = "own", .factors = "ij->ij",
                                    .cpu = no_kernel, .cuda = no_kernel));
  made.checkpoint = gt_checkpoint_open("checkpoint");
  gt_model_save(made.model, "w.safetensors", NULL);
  made.weights = gt_weights_open("w.safetensors");
  write_picture("images/class/1.png", 0);
  write_text("text", "Some words.");
  made.token_file = gt_token_file_open("text", GT_OPTIONS(gt_token_file_options, .text = true));
  made.image_folder = gt_image_folder_open("images", NULL);
  made.image_loader = gt_image_loader_create(made.image_folder, made.layout, NULL);
  made.stale = gt_ones(GT_SHAPE(2, 2), GT_F32, made.layout);
  gt_release(made.stale);
  gt_ones(GT_SHAPE(2, 2), GT_F32, made.layout); /* which takes over its slot */
}

static int call_with_stale_tensors(void) {
  int wrong = 0;
  for (const struct call *c = CALLS; c < CALLS + COUNT_OF(CALLS); c++)
    for (stale_place = 0; stale_place < c->tensors; stale_place++)
      if (!is_among("gt_@(is_null|scope_return)", c)) /* they never look the handle up */
        wrong += try_call(c, "*the handle is stale*", true);
  stale_place = -1;
  return wrong;
}

static void with_stale_handles_and_after_the_end(void **state) {
  assert_true(gt_init(NULL, NULL));
  const label folder = scratch_path("calls");
  assert_false(mkdir(folder.text, S_IRWXU) || chdir(folder.text));
  make_one_of_everything();
  assert_null(gt_error());
  int wrong = call_with_stale_tensors();
  gt_finalize();
  wrong += call_with_no_job("*after gt_finalize");

  gt_token_file_close(made.token_file);
  gt_image_loader_destroy(made.image_loader);
  gt_image_folder_close(made.image_folder);
  gt_weights_close(made.weights);
  gt_checkpoint_close(made.checkpoint);
  gt_graph_destroy(made.graph);
  gt_optimizer_destroy(made.optimizer);
  gt_scaler_destroy(made.scaler);
  gt_model_destroy(made.model);
  assert_null(gt_error());
  assert_false(gt_init(NULL, NULL) || gt_init_with(NULL));
  assert_int_equal(gt_memory_in_use(test_device), 0);
  assert_int_equal(wrong, 0);
}

int main(int argc, char **argv) {
  if (!test_choose_device(argc, argv))
    return EXIT_SKIPPED;
  gt_set_error_mode(GT_ERRORS_RETURN);
  const struct CMUnitTest tests[] = {cmocka_unit_test(before_the_start),
                                     cmocka_unit_test(with_stale_handles_and_after_the_end)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
