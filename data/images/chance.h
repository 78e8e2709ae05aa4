/* The loader's random numbers (SplitMix64). Each image has a stream of its own in each epoch, so
 * the result does not depend on which rank or thread prepares it, or when. */
#ifndef DATA_IMAGES_CHANCE_H
#define DATA_IMAGES_CHANCE_H

#include <math.h>
#include <stdint.h>

typedef struct chance {
  uint64_t state;
} chance;

static inline uint64_t chance_bits(chance *c) {
  uint64_t z = c->state += 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

/* An unrelated stream for each key. */
static inline chance chance_branch(chance c, int64_t key) {
  chance mixed = {chance_bits(&c) ^ (uint64_t)key};
  return (chance){chance_bits(&mixed)};
}

/* In [low, high). */
static inline double chance_uniform(chance *c, double low, double high) {
  return low + (high - low) * ((double)(chance_bits(c) >> 11) * 0x1p-53);
}

/* In [0, count). */
static inline int chance_below(chance *c, int count) {
  return (int)(chance_bits(c) % (uint64_t)count);
}

/* Two independent standard normal values, by the polar method. */
static inline void chance_normals(chance *c, float pair[2]) {
  float x, y, square;
  do {
    uint64_t bits = chance_bits(c);
    x = (float)(int32_t)bits * 0x1p-31F;
    y = (float)(int32_t)(bits >> 32) * 0x1p-31F;
    square = x * x + y * y;
  } while (square >= 1 || square == 0);
  float scale = sqrtf(-2 * logf(square) / square);
  pair[0] = x * scale;
  pair[1] = y * scale;
}

#endif
