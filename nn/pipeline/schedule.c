#include "nn/pipeline/schedule.h"

int schedule_ticks(const schedule *s) {
  return (s->forward_only ? 1 : 2) * (s->micro_batches + s->stages - 1);
}

/* With p stages, micro-batch i goes forward through stage s at tick 2 i + s, and backward at tick 2
 * i + 2 p - 1 - s. So a stage's forward and backward passes fall on alternate ticks, and each
 * result is used on the tick after it is made. */
stage_work schedule_work(const schedule *s, int tick, int stage) {
  bool is_backward = !s->forward_only && (tick - stage) % 2 != 0;
  int first_tick = is_backward ? 2 * s->stages - 1 - stage : stage;
  int index = (tick - first_tick) / (s->forward_only ? 1 : 2);
  bool is_busy = tick >= first_tick && index < s->micro_batches;
  return (stage_work){is_busy ? index : -1, is_backward};
}
