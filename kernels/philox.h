/* Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011). */
#ifndef KERNELS_PHILOX_H
#define KERNELS_PHILOX_H

#include "runtime/fault.h"

/* Names one random tensor. */
typedef struct random_key {
  uint64_t seed;
  uint64_t draw; /* the call's position in the program */
  /* In a captured graph: device memory that holds the seed, and a number to add to `draw`. */
  const uint64_t *replay;
} random_key;

typedef struct random_bits {
  uint32_t word[4];
} random_bits;

/* Call this once in a kernel, before philox. */
PORTABLE random_key random_key_resolve(random_key key) {
  if (key.replay) {
    key.seed = key.replay[0];
    key.draw += key.replay[1];
  }
  return key;
}

/* Left to itself, the CUDA compiler spends a second instruction on adding zero. */
PORTABLE uint64_t wide_product(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  uint64_t product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
#else
  return (uint64_t)a * b;
#endif
}

PORTABLE random_bits philox(random_key key, uint64_t counter) {
  random_bits bits = {{(uint32_t)counter, (uint32_t)(counter >> 32), (uint32_t)key.draw,
                       (uint32_t)(key.draw >> 32)}};
  uint32_t key_low = (uint32_t)key.seed;
  uint32_t key_high = (uint32_t)(key.seed >> 32);
  for (int round = 0; round < 10; round++) {
    uint64_t first = wide_product(bits.word[0], 0xD2511F53U);
    uint64_t second = wide_product(bits.word[2], 0xCD9E8D57U);
    bits.word[0] = (uint32_t)(second >> 32) ^ bits.word[1] ^ key_low;
    bits.word[1] = (uint32_t)second;
    bits.word[2] = (uint32_t)(first >> 32) ^ bits.word[3] ^ key_high;
    bits.word[3] = (uint32_t)first;
    key_low += 0x9E3779B9U;
    key_high += 0xBB67AE85U;
  }
  return bits;
}

#endif
