#include "engine/random.h"

#include "comm/world.h"
#include "engine/graph/step_log.h"
#include "placement/placement.h"

random_streams random_state;
static const random_streams *replay_state;
static random_streams at_capture;

void gt_manual_seed(uint64_t seed) {
  /* Each rank's local draws are numbered far from everyone else's. */
  const int local_draw_bits = 44;
  if (!world_check("gt_manual_seed") || !step_allows("gt_manual_seed"))
    return;
  random_state.stream[STREAM_GLOBAL].seed = random_state.stream[STREAM_LOCAL].seed = seed;
  random_state.stream[STREAM_GLOBAL].draws = 0;
  random_state.stream[STREAM_LOCAL].draws = (uint64_t)(world.rank + 1) << local_draw_bits;
}

random_key random_next_key(gt_placement placement) {
  int s = placement->local ? STREAM_LOCAL : STREAM_GLOBAL;
  random_key key = {random_state.stream[s].seed, random_state.stream[s].draws++, NULL};
  if (s == STREAM_GLOBAL)
    random_state.stream[s].draws += random_state.skipped;
  if (replay_state) {
    key.draw -= at_capture.stream[s].draws;
    key.replay = &replay_state->stream[s].seed;
  }
  return key;
}

void random_use_replay_state(const random_streams *on_device) {
  replay_state = on_device;
  at_capture = random_state;
}
