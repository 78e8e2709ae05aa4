#include "engine/random.h"

#include "comm/world.h"
#include "comm/world_collectives.h"
#include "engine/graph/step_log.h"
#include "placement/placement.h"

random_streams random_state;
static const random_streams *replay_state;

/* Each rank's local draws are numbered far from everyone else's. */
static uint64_t first_local_draw(void) {
  const int local_draw_bits = 44;
  return (uint64_t)(world.rank + 1) << local_draw_bits;
}

static bool restart(const char *caller, gt_rng_state state) {
  static uint64_t seedings;
  if (!world_check(caller) || !step_allows(caller))
    return false;
  random_state.stream[STREAM_GLOBAL].seed = state.global_seed;
  random_state.stream[STREAM_GLOBAL].draws = state.global_draws;
  random_state.stream[STREAM_LOCAL].seed = state.local_seed;
  random_state.stream[STREAM_LOCAL].draws = first_local_draw() + state.local_draws;
  random_state.unshared = state.awaits_seed ? ++seedings : 0;
  return true;
}

void gt_manual_seed(uint64_t seed) {
  restart("gt_manual_seed",
          (gt_rng_state){.global_seed = seed, .local_seed = seed, .awaits_seed = true});
}

bool gt_set_rng_state(gt_rng_state state) {
  return restart("gt_set_rng_state", state);
}

gt_rng_state gt_get_rng_state(void) {
  if (!world_check("gt_get_rng_state") || !step_allows("gt_get_rng_state"))
    return (gt_rng_state){0};
  return (gt_rng_state){.global_seed = random_state.stream[STREAM_GLOBAL].seed,
                        .global_draws = random_state.stream[STREAM_GLOBAL].draws,
                        .local_seed = random_state.stream[STREAM_LOCAL].seed,
                        .local_draws = random_state.stream[STREAM_LOCAL].draws - first_local_draw(),
                        .awaits_seed = random_state.unshared != 0};
}

/* A recomputation goes back to an earlier state, and then need not fetch the same seed again. */
void random_share_seed(void) {
  static uint64_t fetched_for, seed;
  if (!random_state.unshared)
    return;
  if (fetched_for != random_state.unshared) {
    fetched_for = random_state.unshared;
    seed = random_state.stream[STREAM_GLOBAL].seed;
    world_broadcast("the first global random draw after gt_manual_seed", &seed, sizeof seed, 0);
  }
  random_state.stream[STREAM_GLOBAL].seed = seed;
  random_state.unshared = 0;
}

random_key random_next_key(gt_placement placement) {
  int s = placement->local ? STREAM_LOCAL : STREAM_GLOBAL;
  if (s == STREAM_GLOBAL)
    random_share_seed();
  random_key key = {random_state.stream[s].seed, random_state.stream[s].draws++, NULL};
  if (s == STREAM_GLOBAL)
    random_state.stream[s].draws += random_state.skipped;
  if (replay_state)
    key.replay = &replay_state->stream[s].seed;
  return key;
}

void random_use_replay_state(const random_streams *on_device) {
  replay_state = on_device;
}
