#include "sbp/overlap.h"

#include "comm/cluster.h"
#include "fusion/fusion.h"
#include "fusion/pieces.h"
#include "sbp/transfer.h"
#include "sbp/turns.h"

enum { ROW, TOKEN, WIDTH, ACTIVATION_DIMS };

overlap_settings overlap = {.least_bytes = 32 << 20};

/* The one boxing that is under way. */
static struct {
  global source, result;
  boxing_cause cause;
  row_pieces pieces;
  transfer transfers[MOST_ROW_PIECES]; /* if it goes by rows */
  turns turns;                         /* if it has only one */
} moving;

/* The axis along which alone the value is gathered or scattered by token, or -1. No later axis may
 * split the tokens, so that the plan is one collective. */
static int moving_axis(const gt_layout *from, const gt_layout *to) {
  int found = -1;
  for (int axis = 0; axis < placement_axes(from->placement); axis++) {
    const gt_sbp before = from->sbp[axis];
    const gt_sbp after = to->sbp[axis];
    if (axis_size(from->placement, axis) == 1 ||
        (before == after && (found < 0 || before != GT_S(TOKEN))))
      continue;
    const bool gathers = before == GT_S(TOKEN) && after == GT_B;
    if (found >= 0 || !(gathers || (before == GT_P && after == GT_S(TOKEN))))
      return -1;
    found = axis;
  }
  return found;
}

static bool has_one_row(const global *value) {
  return value->shape.dims[ROW] == layout_shards(&value->layout, ROW);
}

/* One row is cut where the shards of its tokens meet. That pays only for a large one, whose pieces
 * still fill the GPU. Between hosts a ring is faster than the sends that it takes. */
static int count_teams(const global *value, int axis, int64_t bytes) {
  gt_placement placement = value->layout.placement;
  const int members = axis_size(placement, axis);
  if (bytes / overlap.least_bytes < MOST_ROW_PIECES || value->shape.dims[TOKEN] < placement->size ||
      value->shape.dims[WIDTH] < layout_shards(&value->layout, WIDTH) ||
      cluster_members_per_host(placement_axis_group(placement, axis)) < members)
    return 1;
  int teams = MOST_ROW_PIECES;
  while (members % teams)
    teams--;
  return teams;
}

/* From whole shapes and the ranks' hosts alone, so that the ranks agree. */
static int count_pieces(const global *value, const gt_layout *to) {
  const gt_layout *from = &value->layout;
  if (value->shape.ndim != ACTIVATION_DIMS || from->placement != to->placement || !fusion.on ||
      (from->placement->device == GT_CPU && !overlap.on_cpu) || !global_is_held(value) ||
      !(dtype_is_float(value->local.dtype) || value->local.dtype == GT_U8 /* as FP8 is */))
    return 1;
  const int axis = moving_axis(from, to);
  if (axis < 0)
    return 1;
  const gt_layout *whole = from->sbp[axis] == GT_P ? from : to;
  int64_t bytes = (int64_t)gt_dtype_size(value->local.dtype);
  for (int d = 0; d < ACTIVATION_DIMS; d++)
    bytes *= value->shape.dims[d] / layout_shards(whole, d);
  if (has_one_row(value))
    return count_teams(value, axis, bytes);
  const int64_t rows = value->shape.dims[ROW] / layout_shards(whole, ROW);
  return (int)min64(min64(rows, MOST_ROW_PIECES), bytes / overlap.least_bytes);
}

/* Some of this rank's rows as a tensor of their own, which is whole among the ranks that have them.
 */
static global piece_of(const global *value, int piece) {
  const int64_t *starts = &moving.pieces.starts[piece];
  global part = *value;
  part.shape.dims[ROW] = starts[1] - starts[0];
  part.layout = layout_replace(value->layout, GT_S(ROW), GT_B);
  if (!global_is_computed(value)) /* it has memory, though it may still be pending */
    part.local.data =
        (char *)value->memory->data + storage_offset(value->memory, value->local.data);
  part.local = array_slice(&part.local, ROW, starts[0], part.shape.dims[ROW], 1);
  return part;
}

static void post_piece(int piece) {
  const global source = piece_of(&moving.source, piece);
  const global result = piece_of(&moving.result, piece);
  boxing_cause cause = moving.cause;
  cause.into = &result;
  transfer_begin(&moving.transfers[piece], &source, &result.layout, NULL, &cause);
  transfers_post(&moving.transfers[piece], 1);
}

static void finish_piece(int piece) {
  global done;
  transfer_finish(&moving.transfers[piece], &done);
  global_release(&done);
}

static void post_turn(int turn) {
  turns_post(&moving.turns, turn);
}

static void finish_turn(int turn) {
  turns_wait(&moving.turns, turn);
  if (turn == moving.pieces.count - 1)
    turns_end(&moving.turns);
}

/* Each of these two starts all the pieces, and leaves `visit` to finish them. If it fails, it
 * leaves nothing under way. */
static bool start_by_rows(void) {
  row_pieces *cut = &moving.pieces;
  for (int i = 0; i <= cut->count; i++)
    cut->starts[i] = moving.result.local.shape.dims[ROW] * i / cut->count;
  memset(moving.transfers, 0, sizeof moving.transfers);
  cut->visit = post_piece;
  bool done = storage_compute_in_pieces(moving.source.memory, cut);
  cut->visit = finish_piece;
  int posted = 0;
  for (; posted < cut->count && moving.transfers[posted].to.placement; posted++)
    done &= !moving.transfers[posted].failed;
  for (int i = 0; !done && i < posted; i++)
    finish_piece(i);
  return done;
}

static bool start_by_turns(bool gathers) {
  row_pieces *cut = &moving.pieces;
  cut->visit = post_turn;
  const bool done =
      turns_begin(&moving.turns, &moving.source, &moving.result, cut->count, &moving.cause, cut) &&
      (!gathers || storage_compute(moving.source.memory)) &&
      storage_compute_in_pieces(moving.source.memory, cut);
  cut->visit = finish_turn;
  if (!done)
    turns_end(&moving.turns);
  return done;
}

bool global_rebox_lazily(global *value, const gt_layout *to, const boxing_cause *cause) {
  const int count = cause->in_one_piece ? 1 : count_pieces(value, to);
  if (count < 2)
    return global_rebox(value, to, cause);
  /* The rows of a view need not be those of the product that makes it. */
  const bool is_all =
      array_is_dense(&value->local) && array_bytes(&value->local) == value->memory->bytes;
  if (!is_all && !(global_compute(value) && (!has_one_row(value) || global_make_dense(value))))
    return false;
  arrival_finish();
  global result = {.shape = value->shape, .layout = *to, .lineage = value->lineage};
  const box shard = global_box(&result);
  const bool gathers = layout_shards(to, TOKEN) < layout_shards(&value->layout, TOKEN);
  global_promise(&result, &shard.shape, value->local.dtype, value->local.device);
  moving.source = *value;
  moving.result = result;
  moving.cause = *cause;
  moving.pieces = (row_pieces){.count = count};
  const bool done = storage_allocate(result.memory, cause->op) &&
                    (has_one_row(value) ? start_by_turns(gathers) : start_by_rows());
  /* A gather is left to arrive, unless another library could write to what is being sent. */
  if (done && gathers && !value->memory->exposed)
    arrival_begin(cause->op, result.memory, &result.local, value->memory, &moving.pieces);
  else
    for (int turn = 0; done && turn < count; turn++)
      moving.pieces.visit(turn);
  global_release(done ? value : &result);
  if (done)
    *value = result;
  return done;
}
