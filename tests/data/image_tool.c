/* Serves test_pillow.py. A request is a line of a command, five numbers and a path. The answer is a
 * line, and then the pixels unless that begins with "refused".
 *
 *   decode LEFT TOP WIDTH HEIGHT MAX_PIXELS   a width of 0 means the whole; gives RGB bytes
 *   augment KIND STRENGTH 0 0 0               gives RGB bytes
 *   prepare RESOLUTION AUGMENT SEED 0 0       gives the choices, and floats
 *   upright LEFT TOP WIDTH HEIGHT MAX_PIXELS  as decode, but follows the EXIF orientation */
#include "data/images/recipe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static workbench bench;

static void answer_with(const image *i) {
  printf("%d %d\n", i->width, i->height);
  for (int y = 0; y < i->height; y++)
    for (int x = 0; x < i->width; x++)
      fwrite(&image_row(i, y)[x], 1, CHANNELS, stdout);
}

static bool decode(const char *path, region part, int64_t max_pixels, image *result) {
  image_file *f = &bench.file;
  return image_file_read(f, path, max_pixels) &&
         image_file_decode(f, part.width ? part : (region){0, 0, f->width, f->height}, result);
}

static void print_region(region r) {
  printf("%d %d %d %d ", r.left, r.top, r.width, r.height);
}

static bool prepare(const char *path, int64_t side, bool augmented, chance c) {
  recipe r;
  recipe_read("image_tool", &r,
              GT_OPTIONS(gt_image_loader_options, .resolution = side, .augment = augmented));
  size_t count = (size_t)(CHANNELS * side * side);
  float *values = calloc(count, sizeof *values);
  bool done = values && recipe_prepare(&r, path, c, &bench, values);
  if (done) {
    choices chosen = recipe_choose(&r, bench.file.width, bench.file.height, &c);
    print_region(chosen.crop);
    print_region(chosen.erased);
    printf("%d", chosen.flip);
    for (int i = 0; i < AUGMENTS_PER_IMAGE; i++)
      printf(" %d %.17g", chosen.augments[i].kind, chosen.augments[i].strength);
    printf("\n");
    fwrite(values, sizeof *values, count, stdout);
  }
  free(values);
  return done;
}

static bool serve(char *line) {
  double n[5];
  char *rest = strchr(line, ' ');
  for (int i = 0; i < 5; i++)
    n[i] = strtod(rest, &rest);
  const char *path = strtok(rest + 1, "\n");
  image result;
  bench.file.upright = !strncmp(line, "upright", 7);
  if (!strncmp(line, "prepare", 7))
    return prepare(path, (int64_t)n[0], n[1] != 0, (chance){(uint64_t)n[2]});
  if (!strncmp(line, "augment", 7)) {
    if (!decode(path, (region){0}, INT32_MAX, &result))
      return false;
    augment_apply((augment){(augment_kind)n[0], n[1]}, &result, pixel_of(124, 116, 104),
                  &bench.scratch);
  } else if (!decode(path, (region){(int)n[0], (int)n[1], (int)n[2], (int)n[3]}, (int64_t)n[4],
                     &result)) {
    return false;
  }
  answer_with(&result);
  return true;
}

int main(void) {
  char line[4096];
  while (fgets(line, sizeof line, stdin)) {
    if (!serve(line))
      printf("refused: %s\n", bench.file.problem);
    fflush(stdout);
  }
  workbench_release(&bench);
  return 0;
}
