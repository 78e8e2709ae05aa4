#include "runtime/sharing.h"

#include <math.h>

static struct {
  int multiprocessors;
  double seconds;
} held[LANES];

void sharing_add(lane which, int multiprocessors, double seconds) {
  held[which].multiprocessors = multiprocessors;
  held[which].seconds += seconds;
}

void sharing_end(lane which) {
  held[which].seconds = 0;
}

int sharing_take(int total, double seconds) {
  int left = total;
  for (int i = 0; i < LANES; i++) {
    if (held[i].seconds * total > seconds * held[i].multiprocessors)
      left -= held[i].multiprocessors;
    held[i].seconds = fmax(held[i].seconds - seconds, 0);
  }
  return 2 * left > total ? left : (total + 1) / 2;
}
