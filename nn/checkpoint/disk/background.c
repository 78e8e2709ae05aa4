#include "nn/checkpoint/disk/background.h"

static void run(void *argument) {
  background *b = argument;
  for (int item = b->claimed++; item < b->items; item = b->claimed++) {
    b->work(b->context, item);
    b->finished++;
  }
}

void background_start(background *b, void (*work)(void *context, int item), void *context,
                      int items) {
  *b = (background){work, context, items};
  while (b->started < items && b->started < MOST_BACKGROUND_THREADS &&
         thread_start(&b->threads[b->started], run, b) == 0)
    b->started++;
  if (b->started == 0)
    run(b);
}

bool background_is_done(background *b, bool wait) {
  if (!wait && b->finished < b->items)
    return false;
  while (b->started > 0)
    uv_thread_join(&b->threads[--b->started]);
  return true;
}
