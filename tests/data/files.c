#include "tests/data/files.h"

#include <ftw.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch[4096];

int files_setup(void **state) {
  const char *temporary = getenv("TMPDIR");
  snprintf(scratch, sizeof scratch, "%s/gestalt-images-XXXXXX", temporary ? temporary : "/tmp");
  return mkdtemp(scratch) && chdir(scratch) == 0 ? job_setup(state) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  return remove(path);
}

int files_teardown(void **state) {
  CHECK(chdir("/") == 0 && nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
  return job_teardown(state);
}

static void make_folders_for(const char *path) {
  for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
    char *folder = strndup(path, (size_t)(slash - path));
    mkdir(folder, 0700);
    free(folder);
  }
}

void write_picture(const char *path, int seed) {
  png_byte pixels[3 * 32 * 32];
  png_image header = {.version = PNG_IMAGE_VERSION,
                      .width = 9 + seed * 7 % 23,
                      .height = 9 + seed * 5 % 19,
                      .format = PNG_FORMAT_RGB};
  test_seed((uint64_t)seed);
  for (size_t i = 0; i < sizeof pixels; i++)
    pixels[i] = (png_byte)test_random();
  make_folders_for(path);
  CHECK(png_image_write_to_file(&header, path, false, pixels, 0, NULL));
}

void write_text(const char *path, const char *text) {
  make_folders_for(path);
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}
