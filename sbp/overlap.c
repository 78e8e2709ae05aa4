#include "sbp/overlap.h"

#include "fusion/fusion.h"
#include "fusion/pieces.h"
#include "sbp/transfer.h"

enum { ROW, TOKEN, ACTIVATION_DIMS = 3 };

overlap_settings overlap = {.least_bytes = 32 << 20};

/* The one boxing that is under way. */
static struct {
  global source, result;
  boxing_cause cause;
  row_pieces pieces;
  transfer transfers[MOST_ROW_PIECES];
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

/* From whole shapes alone, so that the ranks agree. */
static int count_pieces(const global *value, const gt_layout *to) {
  const gt_layout *from = &value->layout;
  if (value->shape.ndim != ACTIVATION_DIMS || from->placement != to->placement || !fusion.on ||
      (from->placement->device == GT_CPU && !overlap.on_cpu) ||
      !(dtype_is_float(value->local.dtype) || value->local.dtype == GT_U8 /* as FP8 is */))
    return 1;
  const int axis = moving_axis(from, to);
  if (axis < 0)
    return 1;
  const gt_layout *whole = from->sbp[axis] == GT_P ? from : to;
  int64_t bytes = (int64_t)gt_dtype_size(value->local.dtype);
  for (int d = 0; d < ACTIVATION_DIMS; d++)
    bytes *= value->shape.dims[d] / layout_shards(whole, d);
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

bool global_rebox_lazily(global *value, const gt_layout *to, const boxing_cause *cause) {
  const int count = count_pieces(value, to);
  if (count < 2 || !global_is_held(value))
    return global_rebox(value, to, cause);
  /* The rows of a view need not be those of the product that makes it. */
  const bool is_all =
      array_is_dense(&value->local) && array_bytes(&value->local) == value->memory->bytes;
  if (!is_all && !global_compute(value))
    return false;
  arrival_finish();
  global result = {.shape = value->shape, .layout = *to, .lineage = value->lineage};
  const box shard = global_box(&result);
  global_promise(&result, &shard.shape, value->local.dtype, value->local.device);
  moving.source = *value;
  moving.result = result;
  moving.cause = *cause;
  moving.pieces = (row_pieces){.count = count, .visit = post_piece};
  for (int i = 0; i <= count; i++)
    moving.pieces.starts[i] = shard.shape.dims[ROW] * i / count;
  memset(moving.transfers, 0, sizeof moving.transfers);
  bool done = storage_allocate(result.memory, cause->op) &&
              storage_compute_in_pieces(value->memory, &moving.pieces);
  int posted = 0;
  for (; posted < count && moving.transfers[posted].to.placement; posted++)
    done &= !moving.transfers[posted].failed;
  /* A gather is left to arrive, unless another library could write to what is being sent. */
  if (done && layout_shards(to, TOKEN) < layout_shards(&value->layout, TOKEN) &&
      !value->memory->exposed) {
    moving.pieces.visit = finish_piece;
    arrival_begin(cause->op, result.memory, &result.local, &moving.pieces);
  } else {
    for (int i = 0; i < posted; i++)
      finish_piece(i);
  }
  global_release(done ? value : &result);
  if (done)
    *value = result;
  return done;
}
