/* Saving and loading named tensors. */
#include "tests/checkpoint/disk.h"
#include "tests/engine/job.h"

static gt_tensor counting(gt_shape shape, gt_dtype dtype, gt_layout layout) {
  double values[MOST_TEST_ELEMENTS];
  for (int i = 0; i < shape_count(&shape); i++)
    values[i] = dtype == GT_BOOL ? i % 3 == 0 : i;
  return tensor_of(values, shape, dtype, layout);
}

static gt_placement mesh(void) {
  return gt_world_size() == 4 ? gt_placement_create(test_device, GT_SHAPE(2, 2), NULL)
                              : gt_placement_all(test_device);
}

static gt_weights *stored(const gt_named_tensor *tensors, int count, const char *name,
                          const gt_save_options *options) {
  label path = scratch_path(name);
  CHECK(gt_save(path.text, tensors, count, options));
  return gt_weights_open(path.text);
}

static int64_t shard_elements(gt_tensor t) {
  gt_shard shard;
  return gt_shard_of(t, NULL, &shard) ? shape_count(&shard.shape) : -1;
}

/* Two rows leave some shards empty. */
static void any_layout_loads_on_any_other(void **state) {
  enum { MOST_LAYOUTS = 16 };
  const gt_shape shape = GT_SHAPE(2, 5);
  const int layouts = layout_count(mesh(), 2);
  label names[MOST_LAYOUTS] = {0};
  gt_named_tensor saved[MOST_LAYOUTS];
  for (int i = 0; i < layouts; i++) {
    label_append(&names[i], "layout.%d", i);
    saved[i] =
        (gt_named_tensor){names[i].text, counting(shape, GT_F32, layout_number(mesh(), 2, i))};
  }
  for (int as_set = 0; as_set < 2; as_set++) {
    gt_weights *weights = stored(saved, layouts, as_set ? "new/set" : "one.safetensors", NULL);
    CHECK_EQUAL(gt_weights_count(weights), layouts);
    for (int i = 0; i < layouts; i++) {
      job_case("set %d, layout %d", as_set, i);
      gt_layout other = layout_number(mesh(), 2, (i + 1 + as_set) % layouts);
      CHECK_SAME(gt_weights_read(weights, names[i].text, 0, other), saved[0].tensor, 0);
    }
    gt_weights_close(weights);
  }
}

static void every_kind_of_tensor_comes_back(void **state) {
  const int last = gt_world_size() - 1;
  gt_layout at_last = GT_ON(gt_placement_create(test_device, GT_SHAPE(1), &last), GT_B);
  gt_named_tensor saved[16] = {
      {"scalar", gt_full(GT_SCALAR, 7, GT_F64, ALL(GT_B))},
      {"empty", gt_zeros(GT_SHAPE(3, 0), GT_F32, ALL(GT_S(0)))},
      {"view", gt_transpose(counting(GT_SHAPE(2, 3), GT_F32, ALL(GT_S(1))), 0, 1)},
      {"on the last rank", counting(GT_SHAPE(3), GT_F32, at_last)},
      {"local", gt_full(GT_SHAPE(2), 5 + gt_rank(), GT_F32, HERE)},
      {"huge", gt_from_host(&(int64_t){INT64_MAX - 1}, GT_SCALAR, GT_I64, ALL(GT_B))}};
  int count = 6;
  for (gt_dtype dtype = GT_BOOL; dtype <= GT_I16; dtype++)
    saved[count++] =
        (gt_named_tensor){gt_dtype_name(dtype), counting(GT_SHAPE(7), dtype, ALL(GT_S(0)))};
  for (gt_dtype as = 0; as <= GT_BF16; as += GT_BF16) {
    gt_weights *weights = stored(saved, count, "set", GT_OPTIONS(gt_save_options, .dtype = as));
    for (int i = 0; i < count; i++) {
      job_case("%s as %d", saved[i].name, as);
      gt_dtype own = gt_dtype_of(saved[i].tensor);
      gt_tensor loaded = gt_weights_read(weights, saved[i].name, 0, ALL(GT_B));
      CHECK_EQUAL(gt_dtype_of(loaded), as && own >= GT_F16 && own <= GT_F64 ? as : own);
      if (i != 4)
        CHECK_SAME(loaded, saved[i].tensor, 0);
    }
    int64_t huge = 0;
    gt_to_host(gt_weights_read(weights, "huge", 0, at_last), 0, &huge, sizeof huge);
    CHECK(huge == INT64_MAX - 1);
    CHECK_VALUES(gt_weights_read(weights, "local", 0, HERE), 5, 5);
    CHECK_VALUES(gt_weights_read(weights, "f16", GT_F64, ALL(GT_S(0))), 0, 1, 2, 3, 4, 5, 6);
    CHECK(!gt_weights_find(weights, "absent", NULL, NULL));
    gt_weights_close(weights);
  }
}

static void ranks_share_the_writing_and_read_their_own(void **state) {
  enum { COUNT = 12, BYTES = 64 * 64 * 4 };
  label names[COUNT] = {0};
  gt_named_tensor saved[COUNT];
  for (int i = 0; i < COUNT; i++) {
    label_append(&names[i], "%d", i);
    saved[i] = (gt_named_tensor){names[i].text, gt_randn(GT_SHAPE(64, 64), 0, ALL(GT_S(i % 2)))};
  }
  label path = scratch_path("set");
  const int share = COUNT / gt_world_size();
  const size_t memory = gt_memory_in_use(GT_CPU);
  gt_memory_reset_peak(GT_CPU);
  disk_bytes_written = 0;
  CHECK(gt_save(path.text, saved, COUNT, GT_OPTIONS(gt_save_options, .file_bytes = 2 * BYTES)));
  CHECK(disk_bytes_written / BYTES == share);
  CHECK(gt_memory_peak(GT_CPU) - memory <= (size_t)(share + 2) * BYTES);
  CHECK(count_files(path.text, "model-*-of-*") == gt_world_size() * ((share + 1) / 2));

  gt_weights *weights = gt_weights_open(path.text);
  int64_t own_bytes = 0;
  for (int i = 0; i < COUNT; i++)
    own_bytes += 4 * shard_elements(saved[i].tensor);
  disk_bytes_read = 0;
  CHECK(gt_weights_load(weights, saved, COUNT, NULL));
  CHECK_EQUAL(disk_bytes_read,
              own_bytes + (int64_t)share * BYTES); /* and its share of the checking */
  gt_weights_close(weights);
}

/* Random views and orders, against gt_permute. The splits cut through the merged dimensions. */
static void rules_split_permute_and_merge(void **state) {
  for (int trial = 0; trial < 20; trial++) {
    gt_weight_rule rule = {"ours.*.w*", "theirs.*.*", {4}, GT_DIMS(0, 1, 2, 3)};
    int64_t *order = rule.order.dims;
    for (int i = 0; i < 4; i++) {
      const int64_t other = test_between(0, i);
      rule.view.dims[i] = test_between(1, 4);
      order[i] = order[other];
      order[other] = i;
    }
    gt_tensor whole = counting(rule.view, GT_F64, ALL(GT_B));
    gt_tensor theirs = gt_reshape(whole, GT_SHAPE(rule.view.dims[0], -1));
    gt_tensor permuted = gt_permute(whole, rule.order);
    gt_shape fine = gt_shape_of(permuted);
    gt_tensor expected = gt_reshape(permuted, GT_SHAPE(shape_span(&fine, 0, trial % 5), -1));
    gt_weights *weights =
        stored(&(gt_named_tensor){"theirs.1.2.x", theirs}, 1, "one.safetensors", NULL);
    for (int sbp = 0; sbp < 3; sbp++) {
      job_case("trial %d, layout %d", trial, sbp);
      gt_layout layouts[] = {ALL(GT_S(0)), ALL(GT_S(1)), HERE};
      gt_tensor ours = gt_zeros(gt_shape_of(expected), trial % 2 ? GT_F32 : GT_F64, layouts[sbp]);
      disk_bytes_read = 0;
      CHECK(gt_weights_load(weights, &(gt_named_tensor){"ours.1.2.wx", ours}, 1,
                            GT_OPTIONS(gt_load_options, .rules = &rule, .rule_count = 1)));
      const int64_t checked = sbp == 2 || gt_rank() == 0 ? shape_count(&rule.view) : 0;
      CHECK_EQUAL(disk_bytes_read, 8 * (checked + shard_elements(ours)));
      CHECK_SAME(ours, expected, 0);
    }
    gt_weights_close(weights);
  }
}

static void a_declared_model_loads_tied_and_transposed_weights(void **state) {
  gt_named_tensor saved[] = {{"embed", counting(GT_SHAPE(3, 2), GT_BF16, ALL(GT_B))},
                             {"running", VECTOR(ALL(GT_B), 4, 5)},
                             {"count", gt_zeros(GT_SCALAR, GT_I64, ALL(GT_B))}};
  gt_weights *weights = stored(saved, COUNT_OF(saved), "set", NULL);
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  gt_tensor embed = gt_model_parameter(model, GT_SHAPE(3, 2), (gt_initializer){0}, "embed");
  gt_tensor head = gt_model_parameter(model, GT_SHAPE(2, 3), (gt_initializer){0}, "head");
  gt_tensor fresh = gt_model_parameter(model, GT_SHAPE(1), (gt_initializer){9}, "fresh");
  gt_tensor running = gt_model_buffer(model, GT_SHAPE(2), 0, "running");
  gt_model_place(model, "head", ALL(GT_S(1)));
  gt_model_place(model, "running", ALL(GT_P));
  gt_model_shard(model, "embed", 0, GT_SHARD_PARAMETERS);
  const gt_weight_rule rules[] = {{"head", "absent"}, {"head", "embed", .order = GT_DIMS(-1, 0)}};
  CHECK(gt_model_load(
      model, weights,
      GT_OPTIONS(gt_load_options, .rules = rules, .rule_count = 2, .allow_missing = true)));
  CHECK(gt_model_initialize(model));
  CHECK_VALUES(embed, 0, 1, 2, 3, 4, 5);
  CHECK_VALUES(head, 0, 2, 4, 1, 3, 5);
  CHECK_VALUES(fresh, 9);
  CHECK_VALUES(running, 4, 5);
  gt_weights_close(weights);

  label path = scratch_path("model");
  CHECK(gt_model_save(model, path.text, NULL));
  weights = gt_weights_open(path.text);
  CHECK_EQUAL(gt_weights_count(weights), 4);
  CHECK_VALUES(gt_weights_read(weights, "running", 0, ALL(GT_B)), 4, 5);
  gt_weights_close(weights);
  gt_model_destroy(model);
}

static void loading_is_a_write(void **state) {
  gt_weights *weights = stored(&(gt_named_tensor){"x", VECTOR(ALL(GT_B), 1, 2)}, 1, "set", NULL);
  gt_tensor x = VECTOR(ALL(GT_B), 7, 8);
  gt_tensor copy = gt_to_global(x, ALL(GT_B));
  gt_tensor view = gt_slice(x, 0, 0, 2, 1);
  CHECK_REFUSED(gt_weights_load(weights, &(gt_named_tensor){"x", view}, 1, NULL),
                "\"x\" is a view");
  CHECK(gt_weights_load(weights, &(gt_named_tensor){"x", x}, 1, NULL));
  CHECK_VALUES(x, 1, 2);
  CHECK_VALUES(copy, 7, 8);
  CHECK_NO_TENSOR(gt_contiguous(view), "stale");
  gt_weights_close(weights);
}

static void one_rank_can_save_and_load_alone(void **state) {
  label path = scratch_path("alone.bin");
  const gt_save_options *alone = GT_OPTIONS(gt_save_options, .alone = true);
  gt_named_tensor everywhere = {"x", VECTOR(ALL(GT_B), 1, 2)};
  if (gt_rank() != gt_world_size() - 1)
    return;
  CHECK_REFUSED(gt_weights_open_alone(path.text), "*alone.bin*");
  CHECK_REFUSED(gt_save(path.text, &everywhere, 1, alone), "*is global*");
  CHECK(gt_save(path.text, &(gt_named_tensor){"x", VECTOR(HERE, 3, 4)}, 1, alone));
  gt_weights *weights = gt_weights_open_alone(path.text);
  CHECK_VALUES(gt_weights_read(weights, "x", GT_DTYPE_DEFAULT, HERE), 3, 4);
  CHECK_REFUSED(gt_weights_load(weights, &everywhere, 1, NULL), "*is global*");
  gt_weights_close(weights);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(any_layout_loads_on_any_other),
                                     JOB_TEST(every_kind_of_tensor_comes_back),
                                     JOB_TEST(ranks_share_the_writing_and_read_their_own),
                                     JOB_TEST(rules_split_permute_and_merge),
                                     JOB_TEST(a_declared_model_loads_tied_and_transposed_weights),
                                     JOB_TEST(one_rank_can_save_and_load_alone),
                                     JOB_TEST(loading_is_a_write)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
