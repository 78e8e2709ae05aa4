/* Damage is found before anything changes, whichever rank has to check that part. */
#include "nn/checkpoint/format/format.h"
#include "tests/checkpoint/disk.h"
#include "tests/checkpoint/run.h"
#include "tests/engine/job.h"

#include <stdio.h>
#include <string.h>

enum { BLOCK_FLOATS = BLOCK_BYTES / sizeof(float), BLOCKS = 3 };

/* Collective. A negative offset counts from the end. Doing it twice mends the file. */
static void flip(const char *path, long offset, int bit) {
  gt_barrier();
  if (gt_rank() == 0) {
    FILE *file = fopen(path, "r+");
    fseek(file, offset, offset < 0 ? SEEK_END : SEEK_SET);
    const int byte = fgetc(file);
    fseek(file, -1, SEEK_CUR);
    fputc(byte ^ (1 << bit), file);
    fclose(file);
  }
  gt_barrier();
}

static void a_flipped_bit_is_found_on_any_layout(void **state) {
  const int last = gt_world_size() - 1;
  const gt_layout layouts[] = {
      ALL(GT_S(0)), ALL(GT_S(1)), ALL(GT_B),
      ALL(GT_P),    HERE,         GT_ON(gt_placement_create(GT_CPU, GT_SHAPE(1), &last), GT_B)};
  const gt_shape shape = GT_SHAPE(BLOCKS, BLOCK_FLOATS);
  label path = scratch_path("one.safetensors");
  gt_named_tensor both[] = {{"small", VECTOR(ALL(GT_B), 1, 2)},
                            {"large", gt_full(shape, 0.5, GT_F32, ALL(GT_S(0)))}};
  CHECK(gt_save(path.text, both, 2, NULL));
  both[0].tensor = VECTOR(ALL(GT_B), 7, 7);
  gt_weights *weights = gt_weights_open(path.text);
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    both[1].tensor = gt_zeros(shape, GT_F32, layouts[i]);
    for (long block = 0; block < BLOCKS; block++) {
      job_case("layout %d, block %ld", i, block);
      const long offset = -8 - block * BLOCK_BYTES - test_between(1, BLOCK_BYTES);
      flip(path.text, offset, 6);
      CHECK_REFUSED(gt_weights_load(weights, both, 2, NULL),
                    "one.safetensors is damaged*\"large\"");
      CHECK_VALUES(both[0].tensor, 7, 7);
      CHECK_VALUES(gt_weights_read(weights, "small", 0, ALL(GT_B)), 1, 2);
      flip(path.text, offset, 6);
    }
    gt_release(both[1].tensor);
  }

  /* Tied tensors are checked once, and the ranks share even one tensor. */
  gt_named_tensor tied[] = {{"large", gt_zeros(shape, GT_F32, ALL(GT_S(0)))},
                            {"head", gt_zeros(shape, GT_F32, ALL(GT_S(0)))}};
  const gt_weight_rule rule = {"head", "large"};
  disk_bytes_read = 0;
  CHECK(gt_weights_load(weights, tied, 2,
                        GT_OPTIONS(gt_load_options, .rules = &rule, .rule_count = 1)));
  CHECK_EQUAL(disk_bytes_read * gt_world_size(), (1 + 2) * BLOCKS * BLOCK_BYTES);
  gt_weights_close(weights);
}

static void no_flipped_bit_changes_what_a_header_says(void **state) {
  stored_tensor t = {"name", GT_SHAPE(2, 0, 3), GT_F32};
  blob header;
  CHECK(header_write(&(stored_list){&t, 1}, &header, &(problem){0}));
  for (size_t bit = 0; bit < 8 * header.size; bit++) {
    stored_list found = {0};
    ((uint8_t *)header.data)[bit / 8] ^= 1U << bit % 8;
    if (header_parse(header.data, header.size, (int64_t)header.size, &found, &(problem){0}))
      CHECK(found.count == 1 && !strcmp(found.items->name, t.name) &&
            found.items->dtype == t.dtype && shape_equal(&found.items->shape, &t.shape));
    ((uint8_t *)header.data)[bit / 8] ^= 1U << bit % 8;
    stored_list_clear(&found);
  }
  free(header.data);
}

static void a_damaged_checkpoint_is_not_restored(void **state) {
  static const char *const cases[][2] = {
      {"f=$(ls state-00001*); truncate -s -4 $f; printf abcd >> $f", "state-00001*is damaged"},
      {"f=$(ls model-00001*); truncate -s -8 $f; truncate -s +8 $f", "model-00001*is damaged"},
      {"sed -i 's/\"step\": 1/\"step\": 3/' *.json", "index.json is damaged*remove \"checksum\""},
      {"sed -i 's/\"seed\": \"/&1/' *.json", "index.json is damaged"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    job_case("%s", cases[i][0]);
    label path = scratch_path("run");
    run *r = run_create(path.text, ALL(GT_S(0)), GT_SHARD_NOTHING);
    run_step(r);
    CHECK(gt_checkpoint_save(r->checkpoint) && gt_checkpoint_wait(r->checkpoint));
    run_step(r);
    gt_tensor weight = gt_add(gt_detach(r->layer.weight), gt_scalar(0));
    shell("cd %s && %s", path.text, cases[i][0]);
    CHECK_REFUSED(gt_checkpoint_restore(r->checkpoint), cases[i][1]);
    CHECK_EQUAL(r->step, 2);
    CHECK_SAME(r->layer.weight, weight, 0);
    CHECK(run_destroy(r));
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(a_flipped_bit_is_found_on_any_layout),
                                     JOB_TEST(no_flipped_bit_changes_what_a_header_says),
                                     JOB_TEST(a_damaged_checkpoint_is_not_restored)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
