/* A damaged safetensors file is named, with the cause, and changes no model. */
#include "tests/checkpoint/disk.h"
#include "tests/engine/job.h"

#include <stdio.h>
#include <string.h>

#define HEADER(shape, offsets)                                                                     \
  "{\"a\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]},"                               \
  "\"b\":{\"dtype\":\"F32\",\"shape\":" shape ",\"data_offsets\":" offsets "}}"

static void write_file(const char *path, const char *header, size_t data_bytes) {
  static const char zeros[16];
  const uint64_t length = strlen(header);
  FILE *file = fopen(path, "wb");
  CHECK(file && fwrite(&length, sizeof length, 1, file) && fwrite(header, length, 1, file) &&
        fwrite(zeros, data_bytes, 1, file));
  CHECK(file && !fclose(file));
}

static bool load(gt_model *model, const char *path) {
  gt_weights *weights = gt_weights_open(path);
  const bool loaded = gt_model_load(model, weights, NULL);
  gt_weights_close(weights);
  return loaded;
}

static void only_a_sound_file_is_loaded(void **state) {
  const struct {
    const char *header;
    size_t data_bytes;
    const char *pattern;
  } cases[] = {
      {HEADER("[2]", "[8,16]"), 15, "model.safetensors*truncated"},
      {HEADER("[2]", "[4,12]"), 12, "model.safetensors*overlaps"},
      {HEADER("[2]", "[9223372036854775799,9223372036854775807]"), 16, "model.safetensors*\"b\""},
      {HEADER("[2]", "[8,18446744073709551632]"), 16, "model.safetensors*too big"},
      {HEADER("[4611686018427387906]", "[8,16]"), 16, "model.safetensors*overflows"}};
  const label path = scratch_path("model.safetensors");
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  gt_tensor a = gt_model_parameter(model, GT_SHAPE(2), (gt_initializer){1}, "a");
  gt_model_parameter(model, GT_SHAPE(2), (gt_initializer){1}, "b");
  CHECK(gt_model_initialize(model));
  for (int i = 0; i < COUNT_OF(cases); i++) {
    write_file(path.text, cases[i].header, cases[i].data_bytes);
    CHECK_REFUSED(load(model, path.text), cases[i].pattern);
    CHECK_VALUES(a, 1, 1);
  }
  write_file(path.text, cases[0].header, 16);
  CHECK(load(model, path.text));
  CHECK_VALUES(a, 0, 0);
  gt_model_destroy(model);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(only_a_sound_file_is_loaded)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
