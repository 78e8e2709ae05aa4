/* Bad files, folders and arguments: every rank hears of them, and nothing changes. */
#include "tests/checkpoint/disk.h"
#include "tests/engine/job.h"

#include <unistd.h>

static gt_named_tensor pair[2];

static label save_pair(const char *name) {
  label path = scratch_path(name);
  pair[0] = (gt_named_tensor){"a", VECTOR(ALL(GT_S(0)), 1, 2, 3)};
  pair[1] = (gt_named_tensor){"b", VECTOR(ALL(GT_S(0)), 4, 5, 6)};
  CHECK(gt_save(path.text, pair, 2, GT_OPTIONS(gt_save_options, .file_bytes = 12)));
  pair[0].tensor = VECTOR(ALL(GT_S(0)), 0, 0, 0);
  return path;
}

static void what_does_not_fit_is_listed(void **state) {
  gt_weights *weights = gt_weights_open(save_pair("set").text);
  gt_tensor other = gt_zeros(GT_SHAPE(3, 1), GT_F32, ALL(GT_B));
  gt_named_tensor wanted[] = {pair[0], {"c", other}, {"b", other}, {"d", other}};
  CHECK_REFUSED(gt_weights_load(weights, wanted, 4, NULL),
                "2 missing: \"c\", \"d\". 1 misshapen: \"b\" ?3, 1? from \"b\" ?3?");
  CHECK_REFUSED(
      gt_weights_load(weights, pair, 1, GT_OPTIONS(gt_load_options, .refuse_unused = true)),
      "1 unused: \"b\"");
  const struct {
    gt_weight_rule rule;
    const char *pattern;
  } cases[] = {{{"a", "a", GT_SHAPE(2, 2)}, "misshapen"},
               {{"a", "a", .order = GT_DIMS(1, 0)}, "misshapen"},
               {{"a", "a", .order = GT_DIMS(0, 0)}, "each dimension once"},
               {{"a", "a", GT_SHAPE(3), GT_DIMS(1, 0)}, "each dimension once"},
               {{"a", "*"}, "stars"},
               {{"a"}, "stored name"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    const gt_load_options *options =
        GT_OPTIONS(gt_load_options, .rules = &cases[i].rule, .rule_count = 1);
    CHECK_REFUSED(gt_weights_load(weights, pair, 1, options), cases[i].pattern);
  }
  CHECK_VALUES(pair[0].tensor, 0, 0, 0);
  CHECK_NO_TENSOR(gt_weights_read(weights, "c", 0, ALL(GT_B)), "has no \"c\"");
  CHECK_NO_TENSOR(gt_weights_read(weights, "a", 0, ALL(GT_S(1))), "gt_weights_read");
  CHECK_REFUSED(gt_weights_name(weights, 2), "no tensor 2");
  gt_weights_close(weights);
}

static void a_damaged_file_is_named(void **state) {
  static const char *const cases[][2] = {
      {"truncate -s -1 model-00002*", "model-00002*truncated*\"b\""},
      {"truncate -s 20 model-00002*", "model-00002*truncated*header"},
      {"rm model-00002*", "cannot open*model-00002*No such file"},
      {"cp model-00001* model-00002*", "says that \"b\" is in model-00002"},
      {"truncate -s 30 *.json", "index.json: its JSON is broken"},
      {"rm *.json", "has neither"},
      {"rm *.json; mkfifo model.safetensors", "not a regular file"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    label path = save_pair("set");
    shell("cd %s && %s", path.text, cases[i][0]);
    CHECK_REFUSED(gt_weights_open(path.text), cases[i][1]);
  }
  label path = save_pair("one.safetensors");
  shell("LC_ALL=C sed -i 's/12,24/ 8,20/' %s", path.text);
  CHECK_REFUSED(gt_weights_open(path.text), "one.safetensors: \"b\" overlaps \"a\"");
}

static void damage_after_opening_changes_nothing(void **state) {
  label path = save_pair("set");
  gt_weights *weights = gt_weights_open(path.text);
  shell("truncate -s -1 %s/model-00002*", path.text);
  CHECK_REFUSED(gt_weights_load(weights, pair, 2, NULL), "model-00002*has changed");
  CHECK_VALUES(pair[0].tensor, 0, 0, 0);
  gt_weights_close(weights);
}

static void a_failed_read_reaches_every_rank(void **state) {
  gt_weights *weights = gt_weights_open(save_pair("set").text);
  disk_is_unreadable = gt_rank() == gt_world_size() - 1;
  CHECK_REFUSED(gt_weights_load(weights, pair, 2, NULL), "cannot read*model-00001*output error");
  CHECK_NO_TENSOR(gt_weights_read(weights, "b", 0, ALL(GT_B)), "cannot read*model-00002");
  disk_is_unreadable = false;
  gt_weights_close(weights);
}

static void bad_names_and_options_are_refused(void **state) {
  label path = save_pair("set");
  static const char *const cases[][2] = {
      {"a", "two tensors"}, {"__metadata__", "keeps"}, {"\xff", "UTF-8"}, {NULL, "NULL"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    gt_named_tensor both[] = {pair[0], {cases[i][0], pair[1].tensor}};
    CHECK_REFUSED(gt_save(path.text, both, 2, NULL), cases[i][1]);
  }
  CHECK_REFUSED(gt_save(path.text, pair, 2, GT_OPTIONS(gt_save_options, .dtype = GT_I32)), "i32");
  CHECK_REFUSED(gt_save(NULL, pair, 2, NULL), "empty");
  CHECK_REFUSED(gt_weights_open(""), "empty");
  CHECK_REFUSED(gt_weights_load(NULL, pair, 2, NULL), "NULL");
  CHECK_REFUSED(gt_checkpoint_save(NULL), "NULL");
  CHECK_EQUAL(count_files(path.text, "*"), 3);
}

static void other_weights_are_never_replaced(void **state) {
  label exported = save_pair("set");
  CHECK_REFUSED(gt_checkpoint_open(exported.text), "holds exported weights");
  shell("cd %s && echo '{\"weight_map\":{}}' > model.safetensors.index.json", exported.text);
  CHECK_REFUSED(gt_save(exported.text, pair, 2, NULL), "holds other weights");
  shell("cd %s && mv model.safetensors.index.json model.safetensors", exported.text);
  CHECK_REFUSED(gt_checkpoint_open(exported.text), "holds other weights");

  label path = scratch_path("checkpoint");
  gt_checkpoint *checkpoint = gt_checkpoint_open(path.text);
  shell("cd %s && touch config.json model-00001-of-00001.safetensors", path.text);
  CHECK(gt_checkpoint_save(checkpoint) && gt_checkpoint_close(checkpoint));
  CHECK_REFUSED(gt_save(path.text, pair, 2, NULL), "holds a checkpoint");
  CHECK_EQUAL(count_files(path.text, "*"), 3);
}

/* The last rank has a folder of that name too, as it would on a disk of its own. */
static void a_folder_must_be_shared(void **state) {
  label here = scratch_path("here");
  label there = scratch_path("there");
  shell("mkdir -p %s %s/run && touch %s/file", here.text, there.text, here.text);
  CHECK(chdir(gt_rank() > 0 && gt_rank() == gt_world_size() - 1 ? there.text : here.text) == 0);
  CHECK_REFUSED(gt_checkpoint_open("file/run"), "file is not a folder");
  if (gt_world_size() > 1)
    CHECK_REFUSED(gt_checkpoint_open("run"), "on rank 2, run is not the folder that rank 0 sees");
  CHECK_EQUAL(count_files("run", "*"), 0);
  CHECK(chdir("/") == 0);
}

static void a_checkpoint_must_fit_the_program(void **state) {
  save_pair("unused");
  label path = scratch_path("checkpoint");
  int64_t step = 3;
  gt_checkpoint *checkpoint = gt_checkpoint_open(path.text);
  CHECK_REFUSED(gt_checkpoint_restore(checkpoint), "holds no checkpoint");
  gt_optimizer *adamw = gt_adamw((gt_tensor[]){gt_parameter(pair[0].tensor)}, 1, NULL);
  CHECK_REFUSED(gt_checkpoint_add_optimizer(checkpoint, "adamw", adamw), "has no name");
  gt_optimizer_destroy(adamw);
  CHECK(gt_checkpoint_add_tensor(checkpoint, "b", pair[1].tensor));
  CHECK_REFUSED(gt_checkpoint_add_tensor(checkpoint, "b", pair[1].tensor), "already");
  CHECK(gt_checkpoint_add_integer(checkpoint, "step", &step));
  CHECK_REFUSED(gt_checkpoint_add_real(checkpoint, "step", &(double){0}), "already been added");
  CHECK(gt_checkpoint_save(checkpoint) && gt_checkpoint_close(checkpoint));

  step = 0;
  checkpoint = gt_checkpoint_open(path.text);
  CHECK(gt_checkpoint_add_integer(checkpoint, "step", &step));
  CHECK_REFUSED(gt_checkpoint_restore(checkpoint), "1 unused: \"b\"");
  CHECK(gt_checkpoint_add_tensor(checkpoint, "b", pair[0].tensor));
  CHECK(gt_checkpoint_add_integer(checkpoint, "epoch", &step));
  CHECK_REFUSED(gt_checkpoint_restore(checkpoint), "no integer named \"epoch\"");
  CHECK_EQUAL(step, 0);
  CHECK_VALUES(pair[0].tensor, 0, 0, 0);
  gt_release(pair[0].tensor);
  CHECK_REFUSED(gt_checkpoint_save(checkpoint), "\"b\" has been released");
  CHECK(gt_checkpoint_close(checkpoint));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(what_does_not_fit_is_listed),
                                     JOB_TEST(a_damaged_file_is_named),
                                     JOB_TEST(damage_after_opening_changes_nothing),
                                     JOB_TEST(a_failed_read_reaches_every_rank),
                                     JOB_TEST(bad_names_and_options_are_refused),
                                     JOB_TEST(other_weights_are_never_replaced),
                                     JOB_TEST(a_folder_must_be_shared),
                                     JOB_TEST(a_checkpoint_must_fit_the_program)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
