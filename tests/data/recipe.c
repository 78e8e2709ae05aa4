/* The recipe's random choices follow timm's distributions. The means and deviations here were
 * measured on 100,000 draws of timm 1.0's own transforms. */
#include "data/images/recipe.h"
#include "tests/engine/job.h"

enum { DRAWS = 100000 };

typedef struct moments {
  double count, sum, squares;
} moments;

static void note(moments *m, double value) {
  *m = (moments){m->count + 1, m->sum + value, m->squares + value * value};
}

/* Within four standard errors of the difference between two such samples. */
static void check_moments(moments m, double mean, double deviation) {
  double tolerance = 4 * deviation * sqrt(1 / m.count + 1.0 / DRAWS);
  CHECK(fabs(m.sum / m.count - mean) < tolerance);
  CHECK(fabs(sqrt(m.squares / m.count - pow(m.sum / m.count, 2)) - deviation) < tolerance);
}

static void check_share(double count, double draws, double share) {
  CHECK(fabs(count / draws - share) < 4 * sqrt(share * (1 - share) / draws));
}

static void note_region(moments m[4], region r) {
  const int values[] = {r.top, r.left, r.height, r.width};
  for (int i = 0; i < 4; i++)
    note(&m[i], values[i]);
}

static recipe swin(void) {
  recipe r;
  recipe_read("test", &r, GT_OPTIONS(gt_image_loader_options, .augment = true));
  return r;
}

static void crops_flips_and_erasing(void **state) {
  const double crop[4][2] = {{52.36, 50.80}, {109.16, 80.39}, {270.01, 70.22}, {281.65, 86.17}};
  const double erased[4][2] = {{64.02, 45.03}, {63.88, 45.09}, {95.64, 43.77}, {95.66, 44.04}};
  recipe r = swin();
  moments crops[4] = {{0}}, erasures[4] = {{0}};
  int flips = 0;
  for (int i = 0; i < DRAWS; i++) {
    chance c = chance_branch((chance){0}, i);
    choices chosen = recipe_choose(&r, 500, 375, &c);
    note_region(crops, chosen.crop);
    if (chosen.erased.width)
      note_region(erasures, chosen.erased);
    flips += chosen.flip;
  }
  for (int i = 0; i < 4; i++) {
    job_case("field %d", i);
    check_moments(crops[i], crop[i][0], crop[i][1]);
    check_moments(erasures[i], erased[i][0], erased[i][1]);
  }
  check_share(flips, DRAWS, 0.5);
  check_share(erasures[0].count, DRAWS, 0.25);
}

static void rand_augment(void **state) {
  recipe r = swin();
  int kinds[AUGMENT_KINDS] = {0}, negative = 0;
  moments magnitude = {0};
  for (int i = 0; i < DRAWS; i++) {
    chance c = chance_branch((chance){1}, i);
    augment a = recipe_choose(&r, 500, 375, &c).augments[i % AUGMENTS_PER_IMAGE];
    kinds[a.kind]++;
    negative += a.strength < 0;
    if (a.kind != AUGMENT_NOTHING)
      note(&magnitude, 10 * fabs(a.strength));
  }
  for (int kind = 0; kind < AUGMENT_KINDS; kind++)
    check_share(kinds[kind], DRAWS, kind == AUGMENT_NOTHING ? 0.5 : 0.5 / 15);
  check_share(negative, magnitude.count, 0.5);
  /* Those of a normal distribution with mean 9 and deviation 0.5, clipped at 10. */
  check_moments(magnitude, 8.9958, 0.4899);
}

static bool lies_within(region r, int width, int height) {
  return r.left >= 0 && r.top >= 0 && r.left + r.width <= width && r.top + r.height <= height;
}

static void any_image_gets_a_crop(void **state) {
  recipe r = swin();
  chance c = {2};
  for (int i = 0; i < 10000; i++) {
    int width = 1 + i % 7, height = 1 + i % 11;
    r.resolution = 1 + i % 5;
    choices chosen = recipe_choose(&r, width, height, &c);
    CHECK(chosen.crop.width > 0 && chosen.crop.height > 0);
    CHECK(lies_within(chosen.crop, width, height));
    CHECK(lies_within(chosen.erased, (int)r.resolution, (int)r.resolution));
  }
  region centre = recipe_choose(&r, 3000, 30, &c).crop;
  CHECK(centre.left == 1480 && centre.top == 0 && centre.width == 40 && centre.height == 30);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(crops_flips_and_erasing), JOB_TEST(rand_augment),
                                     JOB_TEST(any_image_gets_a_crop)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
