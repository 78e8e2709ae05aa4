/* Each rank has its own copy of the folder, so a test can damage a file for one rank alone. */
#include "tests/data/files.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { FILES = 17, CLASSES = 3, BATCH = 7, SIDE = 3, BATCHES_PER_EPOCH = 3 };

#define TRAINING(...)                                                                              \
  GT_OPTIONS(gt_image_loader_options, .resolution = SIDE, .shuffle = true, .augment = true,        \
             __VA_ARGS__)
#define IN_ORDER(...) GT_OPTIONS(gt_image_loader_options, .resolution = SIDE, __VA_ARGS__)

static gt_image_folder *make_folder(void) {
  for (int i = 0; i < FILES; i++) {
    char path[32];
    snprintf(path, sizeof path, "set/%d/%02d.png", i * CLASSES / FILES, i);
    write_picture(path, i);
  }
  return gt_image_folder_open("set", NULL);
}

/* Every image of the first epochs, as one worker of one rank gives it, in the order given. */
typedef struct reference {
  double indices[2 * FILES];
  double images[2 * FILES][3 * SIDE * SIDE];
} reference;

static reference reference_for(const gt_image_folder *folder, gt_image_loader_options options) {
  reference r;
  options.batch = options.workers = options.prefetch = 1;
  gt_image_loader *loader = gt_image_loader_create(folder, GT_LOCAL(GT_CPU), &options);
  for (int i = 0; i < 2 * FILES; i++) {
    gt_image_batch batch = gt_image_loader_next(loader);
    r.indices[i] = gt_item(batch.indices);
    gt_to_host(batch.images, GT_F64, r.images[i], sizeof r.images[i]);
    CHECK_EQUAL(gt_item(batch.labels), floor(r.indices[i] * CLASSES / FILES));
  }
  gt_image_loader_destroy(loader);
  return r;
}

static void check_batch(gt_image_batch batch, const reference *r, int64_t first, int64_t rows) {
  double labels[BATCH];
  for (int row = 0; row < rows; row++)
    labels[row] = floor(r->indices[first + row] * CLASSES / FILES);
  CHECK_ARRAY(batch.indices, r->indices + first, rows, 0);
  CHECK_ARRAY(batch.labels, labels, rows, 0);
  CHECK_ARRAY(batch.images, r->images[first], rows * 3 * SIDE * SIDE, 0);
}

static void an_epoch_has_each_image_once_and_follows_the_seed(void **state) {
  gt_image_folder *folder = make_folder();
  reference r = reference_for(folder, *TRAINING(.seed = 1));
  reference other = reference_for(folder, *TRAINING(.seed = 2));
  int place[2][FILES], unmoved = 0, as_other = 0;
  memset(place, -1, sizeof place);
  for (int i = 0; i < 2 * FILES; i++) {
    place[i / FILES][(int)r.indices[i]] = i;
    as_other += r.indices[i] == other.indices[i];
  }
  for (int i = 0; i < FILES && CHECK(place[0][i] >= 0 && place[1][i] >= 0); i++) {
    unmoved += place[0][i] + FILES == place[1][i];
    CHECK(r.images[place[0][i]][0] != r.images[place[1][i]][0] ||
          r.images[place[0][i]][13] != r.images[place[1][i]][13]);
  }
  CHECK(unmoved < 5 && as_other < 8);
  gt_image_folder_close(folder);
}

static int list_layouts(gt_layout *layouts) {
  int count = 0;
  layouts[count++] = ALL(GT_S(0));
  layouts[count++] = ALL(GT_B);
  if (gt_world_size() < 4)
    return count;
  gt_placement square = gt_placement_create(test_device, GT_SHAPE(2, 2), NULL);
  layouts[count++] = GT_ON(square, GT_S(0), GT_S(0));
  layouts[count++] = GT_ON(square, GT_B, GT_S(0));
  layouts[count++] = GT_ON(square, GT_S(0), GT_B);
  layouts[count++] =
      GT_ON(gt_placement_create(test_device, GT_SHAPE(3), (int[]){2, 0, 3}), GT_S(0));
  return count;
}

static void batches_depend_on_neither_layout_nor_workers(void **state) {
  gt_image_folder *folder = make_folder();
  reference r = reference_for(folder, *TRAINING(.seed = 5));
  gt_layout layouts[6];
  for (int n = 0, count = list_layouts(layouts); n < count; n++) {
    job_case("layout %d", n);
    gt_image_loader *loader = gt_image_loader_create(
        folder, layouts[n],
        TRAINING(.seed = 5, .batch = BATCH, .workers = 5 - n % 5, .prefetch = 1 + (n + 3) % 5));
    gt_image_batch batches[2 * BATCHES_PER_EPOCH];
    gt_collective_reset();
    for (int i = 0; i < COUNT_OF(batches); i++)
      batches[i] = gt_image_loader_next(loader);
    CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
    CHECK_EQUAL(gt_image_loader_position(loader), 2 * FILES);
    gt_image_loader_destroy(loader);
    for (int i = 0; i < COUNT_OF(batches); i++) {
      int epoch = i / BATCHES_PER_EPOCH, place = i % BATCHES_PER_EPOCH * BATCH;
      bool last = place + BATCH >= FILES;
      gt_layout given = gt_layout_of(batches[i].images);
      CHECK(given.placement == layouts[n].placement && given.sbp[0] == layouts[n].sbp[0]);
      CHECK(batches[i].epoch == epoch && batches[i].ends_epoch == last);
      check_batch(batches[i], &r, epoch * FILES + place, last ? FILES - place : BATCH);
    }
  }
  gt_image_folder_close(folder);
}

static void resumes_anywhere_with_any_batch_size(void **state) {
  gt_image_folder *folder = make_folder();
  reference r = reference_for(folder, *TRAINING(.seed = 9));
  gt_image_loader *loader =
      gt_image_loader_create(folder, ALL(GT_S(0)), TRAINING(.seed = 9, .batch = 5, .workers = 3));
  for (int trial = 0; trial < 2 * FILES; trial++) {
    int position = trial * 13 % (2 * FILES), left = FILES - position % FILES;
    job_case("position %d", position);
    gt_image_loader_seek(loader, position);
    check_batch(gt_image_loader_next(loader), &r, position, left < 5 ? left : 5);
  }
  gt_image_loader_destroy(loader);
  gt_image_folder_close(folder);
}

static void a_rank_reads_only_its_own_rows(void **state) {
  gt_image_folder *folder = make_folder();
  reference r = reference_for(folder, *IN_ORDER());
  int64_t first[GT_MAX_DIMS];
  int64_t rows = shard_place(GT_SHAPE(BATCH), ALL(GT_S(0)), gt_rank(), first).dims[0];
  for (int i = 0; i < BATCH; i++)
    if (i < first[0] || i >= first[0] + rows)
      write_text(gt_image_folder_file(folder, i), "for another rank");
  gt_image_loader *loader = gt_image_loader_create(folder, ALL(GT_S(0)), IN_ORDER(.batch = BATCH));
  check_batch(gt_image_loader_next(loader), &r, 0, BATCH);
  gt_image_loader_destroy(loader);
  gt_image_folder_close(folder);
}

static void corrupt_files_can_be_left_out(void **state) {
  const int corrupt[] = {0, 1, 4, 14, 15, 16};
  gt_image_folder *folder = make_folder();
  reference r = reference_for(folder, *IN_ORDER());
  for (int i = COUNT_OF(corrupt) - 1; i >= 0; i--) {
    int at = corrupt[i];
    write_text(gt_image_folder_file(folder, at), "damaged");
    memmove(&r.indices[at], &r.indices[at + 1], (size_t)(FILES - at) * sizeof r.indices[0]);
    memmove(&r.images[at], &r.images[at + 1], (size_t)(FILES - at) * sizeof r.images[0]);
  }
  gt_layout layouts[6];
  for (int n = 0, count = list_layouts(layouts); n < count; n++) {
    job_case("layout %d", n);
    gt_image_loader *loader =
        gt_image_loader_create(folder, layouts[n], IN_ORDER(.batch = BATCH, .skip_corrupt = true));
    check_batch(gt_image_loader_next(loader), &r, 0, 4);
    check_batch(gt_image_loader_next(loader), &r, 4, BATCH);
    gt_image_batch none_left = gt_image_loader_next(loader);
    CHECK(gt_size(none_left.images, 0) == 0 && none_left.ends_epoch);
    gt_image_loader_destroy(loader);
  }
  gt_image_folder_close(folder);
}

/* With more ranks the error ends the job, which the tests of the resnet program check. */
static void an_unusable_file_is_named_when_its_batch_is_due(void **state) {
  if (gt_world_size() > 1)
    skip();
  gt_image_folder *folder = make_folder();
  write_text("set/1/08.png", "damaged");
  gt_image_loader *loader = gt_image_loader_create(folder, ALL(GT_S(0)), IN_ORDER(.batch = BATCH));
  CHECK_EQUAL(gt_size(gt_image_loader_next(loader).images, 0), BATCH);
  CHECK_NO_TENSOR(gt_image_loader_next(loader).images, "*set/1/08.png: its header is damaged*");
  CHECK_VALUES(gt_image_loader_next(loader).indices, 14, 15, 16);
  gt_image_loader_destroy(loader);
  loader = gt_image_loader_create(folder, ALL(GT_S(0)), IN_ORDER(.max_pixels = 81));
  CHECK_NO_TENSOR(gt_image_loader_next(loader).images, "*set/0/01.png: it has 16 x 14 pixels*81*");
  gt_image_loader_destroy(loader);
  gt_image_folder_close(folder);
}

static void refusals(void **state) {
  gt_image_folder *folder = make_folder();
  gt_layout rows = ALL(GT_S(0));
  CHECK_REFUSED(gt_image_loader_create(NULL, rows, NULL), "*folder is NULL*");
  CHECK_REFUSED(gt_image_loader_create(folder, ALL(GT_S(1)), NULL), "*neither S(0) nor B*");
  CHECK_REFUSED(gt_image_loader_create(folder, ALL(GT_P), NULL), "*neither S(0) nor B*");
  CHECK_REFUSED(gt_image_loader_create(folder, (gt_layout){0}, NULL), "*placement*");
  CHECK_REFUSED(gt_image_loader_create(folder, rows, IN_ORDER(.batch = -1)), "*batch is -1*");
  CHECK_REFUSED(gt_image_loader_create(folder, rows, IN_ORDER(.crop_fraction = 1.5)),
                "*crop_fraction is 1.5, and must be from 0.01 to 1*");
  CHECK_REFUSED(gt_image_loader_create(folder, rows, IN_ORDER(.flip_probability = NAN)), "*flip*");
  CHECK_REFUSED(gt_image_loader_create(folder, rows, IN_ORDER(.deviation = {1})), "*deviation*");
  gt_image_loader *loader = gt_image_loader_create(folder, rows, IN_ORDER());
  CHECK_REFUSED(gt_image_loader_seek(loader, -1), "*-1 is not a position*");
  CHECK_NO_TENSOR(gt_image_loader_next(NULL).images, "*NULL*");
  gt_image_loader_destroy(loader);
  gt_image_folder_close(folder);
  if (gt_world_size() == 1)
    return;
  write_picture(gt_rank() == 1 ? "set/0/one.png" : "set/0/another.png", 0);
  folder = gt_image_folder_open("set", NULL);
  CHECK_REFUSED(gt_image_loader_create(folder, rows, NULL), "*ranks 0 and 1 see different files*");
  gt_image_folder_close(folder);
}

static void one_file_is_read_as_a_loader_would(void **state) {
  const gt_image_loader_options *options = GT_OPTIONS(gt_image_loader_options, .resolution = 5);
  write_picture("alone/class/1.png", 7);
  gt_image_folder *folder = gt_image_folder_open("alone", NULL);
  gt_image_loader *loader = gt_image_loader_create(folder, ALL(GT_B), options);
  CHECK_SAME(gt_image_read("alone/class/1.png", ALL(GT_S(2)), options),
             gt_image_loader_next(loader).images, 0);
  CHECK_NO_TENSOR(gt_image_read("absent.png", HERE, NULL), "*absent.png: it cannot be read*");
  gt_image_loader_destroy(loader);
  gt_image_folder_close(folder);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {FILES_TEST(one_file_is_read_as_a_loader_would),
                                     FILES_TEST(an_epoch_has_each_image_once_and_follows_the_seed),
                                     FILES_TEST(batches_depend_on_neither_layout_nor_workers),
                                     FILES_TEST(resumes_anywhere_with_any_batch_size),
                                     FILES_TEST(a_rank_reads_only_its_own_rows),
                                     FILES_TEST(corrupt_files_can_be_left_out),
                                     FILES_TEST(an_unusable_file_is_named_when_its_batch_is_due),
                                     FILES_TEST(refusals)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
