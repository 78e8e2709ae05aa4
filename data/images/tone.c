/* The transforms that change colours and move nothing. Most are a table for each channel. */
#include "data/images/transforms.h"

#include <math.h>
#include <string.h>

typedef uint8_t table[LEVELS];

static void look_up(const image *i, const table red, const table green, const table blue) {
  for (int y = 0; y < i->height; y++)
    for (pixel *p = image_row(i, y), *end = p + i->width; p < end; p++)
      *p = pixel_of(red[channel_of(*p, 0)], green[channel_of(*p, 1)], blue[channel_of(*p, 2)]);
}

/* `fit` fills in a channel's table from its histogram. If it leaves the table as it is, the channel
 * is unchanged. */
static void fit_to_histograms(const image *i,
                              void (*fit)(table, const int *counts, int lowest, int highest)) {
  int counts[CHANNELS][LEVELS] = {{0}};
  for (int y = 0; y < i->height; y++)
    for (const pixel *p = image_row(i, y), *end = p + i->width; p < end; p++)
      for (int c = 0; c < CHANNELS; c++)
        counts[c][channel_of(*p, c)]++;
  table tables[CHANNELS];
  for (int c = 0; c < CHANNELS; c++) {
    int lowest = LEVELS, highest = 0;
    for (int level = 0; level < LEVELS; level++) {
      tables[c][level] = (uint8_t)level;
      highest = counts[c][level] ? level : highest;
      lowest = counts[c][level] && level < lowest ? level : lowest;
    }
    if (lowest < highest)
      fit(tables[c], counts[c], lowest, highest);
  }
  look_up(i, tables[0], tables[1], tables[2]);
}

static void stretch(table t, const int *counts, int lowest, int highest) {
  (void)counts;
  double scale = 255.0 / (highest - lowest);
  for (int level = lowest; level <= highest; level++)
    t[level] = (uint8_t)clip_level((int)(level * scale - lowest * scale));
}

static void flatten(table t, const int *counts, int lowest, int highest) {
  int below_highest = 0;
  for (int level = lowest; level < highest; level++)
    below_highest += counts[level];
  int step = below_highest / 255;
  for (int level = lowest, below = 0; step && level <= highest; below += counts[level++])
    t[level] = (uint8_t)clip_level((below + step / 2) / step);
}

void image_auto_contrast(const image *i) {
  fit_to_histograms(i, stretch);
}

void image_equalize(const image *i) {
  fit_to_histograms(i, flatten);
}

void image_posterize(const image *i, int bits) {
  table t;
  for (int level = 0; level < LEVELS; level++)
    t[level] = (uint8_t)(level & ~(255 >> bits));
  look_up(i, t, t, t);
}

void image_solarize(const image *i, int threshold) {
  table t;
  for (int level = 0; level < LEVELS; level++)
    t[level] = (uint8_t)(level < threshold ? level : 255 - level);
  look_up(i, t, t, t);
}

void image_solarize_add(const image *i, int amount) {
  table t;
  for (int level = 0; level < LEVELS; level++)
    t[level] = (uint8_t)(level < LEVELS / 2 ? clip_level(level + amount) : level);
  look_up(i, t, t, t);
}

/* Goes from `plain` towards `level`, and past it for a factor above 1. */
INLINE int blend(int plain, int level, float factor) {
  return clip_level((int)((float)plain + factor * (float)(level - plain)));
}

/* ITU-R 601 luma, with 16 bits of fraction. */
INLINE int grey_of(pixel p) {
  return (19595 * channel_of(p, 0) + 38470 * channel_of(p, 1) + 7471 * channel_of(p, 2) + 32768) >>
         16;
}

static void blend_with_flat(const image *i, int flat, float factor) {
  table t;
  for (int level = 0; level < LEVELS; level++)
    t[level] = (uint8_t)blend(flat, level, factor);
  look_up(i, t, t, t);
}

void image_brightness(const image *i, float factor) {
  blend_with_flat(i, 0, factor);
}

void image_contrast(const image *i, float factor) {
  int64_t total = 0;
  for (int y = 0; y < i->height; y++)
    for (int x = 0; x < i->width; x++)
      total += grey_of(image_row(i, y)[x]);
  double mean = (double)total / ((double)i->width * i->height);
  blend_with_flat(i, (int)floor(mean + 0.5), factor);
}

VECTORISED static void blend_with_grey(pixel *row, int width, float factor) {
  for (int x = 0; x < width; x++) {
    pixel p = row[x];
    row[x] = pixel_of(blend(grey_of(p), channel_of(p, 0), factor),
                      blend(grey_of(p), channel_of(p, 1), factor),
                      blend(grey_of(p), channel_of(p, 2), factor));
  }
}

void image_color(const image *i, float factor) {
  for (int y = 0; y < i->height; y++)
    blend_with_grey(image_row(i, y), i->width, factor);
}

/* The blur weighs a pixel 5 and each of its eight neighbours 1. */
VECTORISED static void blend_with_blur(uint8_t *restrict to, const uint8_t *from, ptrdiff_t length,
                                       float factor) {
  const ptrdiff_t next = sizeof(pixel);
  for (ptrdiff_t x = next; x < length - next; x++) {
    int total = 4 * from[x];
    for (ptrdiff_t dy = -1; dy <= 1; dy++)
      total += from[x + dy * length - next] + from[x + dy * length] + from[x + dy * length + next];
    to[x] = (uint8_t)blend((total + 6) / 13, from[x], factor);
  }
}

/* The outermost pixels stay as they are. */
void image_sharpness(const image *i, float factor, buffer *scratch) {
  image copy = image_in(scratch, i->width, i->height);
  size_t row_bytes = (size_t)i->width * sizeof(pixel);
  for (int y = 0; y < i->height; y++)
    memcpy(image_row(&copy, y), image_row(i, y), row_bytes);
  for (int y = 1; y < i->height - 1; y++)
    blend_with_blur((uint8_t *)image_row(i, y), (const uint8_t *)image_row(&copy, y),
                    (ptrdiff_t)row_bytes, factor);
}
