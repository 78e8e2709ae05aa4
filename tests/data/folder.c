#include "tests/data/files.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void check_labels(const gt_image_folder *folder, const double *expected, int count) {
  gt_image_loader *loader =
      gt_image_loader_create(folder, HERE, GT_OPTIONS(gt_image_loader_options, .resolution = 2));
  CHECK_ARRAY(gt_image_loader_next(loader).labels, expected, count, 0);
  gt_image_loader_destroy(loader);
}

static void finds_images_and_passes_over_strays(void **state) {
  const char *const images[] = {
      "set/Zebra/1.JPEG", "set/café au lait/a b.Png", "set/café au lait/é.jpg",  "set/dog/10.png",
      "set/dog/2.jpeg",   "set/dog/puppies/1.PNG",    "set/linked/elsewhere.png"};
  for (int i = 0; i < COUNT_OF(images) - 1; i++)
    write_picture(images[i], i);
  write_picture("outside/elsewhere.png", 0);
  const char *const strays[] = {"set/README.png",     "set/.cache/1.png",
                                "set/dog/._2.jpeg",   "set/dog/Thumbs.db",
                                "set/dog/2.jpeg.txt", "set/dog/png",
                                "set/empty/notes",    "set/__MACOSX/dog/._2.jpeg",
                                "set/lost+found/1",   "set/dog/@eaDir/thumbnail.jpg"};
  for (int i = 0; i < COUNT_OF(strays); i++)
    write_text(strays[i], "not an image");
  CHECK(symlink("../outside", "set/linked") == 0 && symlink("..", "set/dog/puppies/loop") == 0 &&
        symlink(".", "set/self") == 0 && mkfifo("set/dog/pipe.png", 0600) == 0);

  gt_image_folder *folder = gt_image_folder_open("set//", NULL);
  CHECK_EQUAL(gt_image_folder_count(folder), COUNT_OF(images));
  for (int i = 0; i < COUNT_OF(images); i++)
    CHECK(!strcmp(gt_image_folder_file(folder, i), images[i]));
  CHECK(!strcmp(gt_image_folder_class(folder, 1), "café au lait"));
  check_labels(folder, (const double[]){0, 1, 1, 2, 2, 2, 4}, COUNT_OF(images));
  CHECK_REFUSED(gt_image_folder_file(folder, 7), "*no number 7 among 7*");
  CHECK_REFUSED(gt_image_folder_class(folder, -1), "*no number -1*");
  gt_image_folder_close(folder);
}

static void a_test_set_takes_the_classes_of_another(void **state) {
  const char *const images[] = {"train/a/1.png", "train/b/1.png", "train/c/1.png", "test/c/1.png"};
  for (int i = 0; i < COUNT_OF(images); i++)
    write_picture(images[i], i);
  gt_image_folder *train = gt_image_folder_open("train", NULL);
  const gt_image_folder_options *same = GT_OPTIONS(gt_image_folder_options, .classes_from = train);
  gt_image_folder *test = gt_image_folder_open("test", same);
  CHECK_EQUAL(gt_image_folder_class_count(test), 3);
  check_labels(test, (const double[]){2}, 1);
  write_picture("test/d/1.png", 0);
  CHECK_REFUSED(gt_image_folder_open("test", same), "*test has the class 'd', which train lacks*");
  gt_image_folder_close(test);
  gt_image_folder_close(train);
}

static void refuses_what_is_no_image_folder(void **state) {
  write_picture("flat/1.png", 0);
  CHECK_REFUSED(gt_image_folder_open("flat", NULL), "*no subfolder of 'flat'*flat/cat/1.jpg*");
  write_text("scans/a/1.GIF", "");
  write_text("scans/b/2.heic", "");
  write_text("scans/b/notes.txt", "");
  CHECK_REFUSED(gt_image_folder_open("scans", NULL), "*its 2 in other formats*scans/a/1.GIF*");
  CHECK_REFUSED(gt_image_folder_open("absent", NULL), "*'absent': no such file*");
  CHECK_REFUSED(gt_image_folder_open("flat/1.png", NULL), "*'flat/1.png': not a directory*");
  CHECK_REFUSED(gt_image_folder_open(NULL, NULL), "*NULL*");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {FILES_TEST(finds_images_and_passes_over_strays),
                                     FILES_TEST(a_test_set_takes_the_classes_of_another),
                                     FILES_TEST(refuses_what_is_no_image_folder)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
