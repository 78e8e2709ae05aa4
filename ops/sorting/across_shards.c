/* Sorts lines that are split among p shards, where no rank ever holds more than its share. It is a
 * form of Leighton's columnsort, whose exchanges do not depend on the data, so it waits for
 * nothing:
 *
 * 1. Each shard is sorted, and dealt out to all the shards like cards.
 * 2. Each is sorted again. Any value now has the same place in every shard, to within p.
 * 3. The shards are interleaved, which puts each element within p^2 of its final place.
 * 4. Each is sorted a third time, and then so are the 2 p^2 elements around each boundary. */
#include "ops/sorting/sort.h"

#include "ops/shaping/compose.h"

#include <math.h>

/* Elements with their first positions. Both are [lines, shards, length]. */
typedef struct deck {
  gt_tensor values, positions;
} deck;

typedef struct sorter {
  const char *caller;
  bool descending;
  int64_t lines, shards, length, margin;
  gt_layout split; /* S(1), on the axes that split the lines */
} sorter;

bool sorts_across_shards(gt_tensor x) {
  if (gt_is_null(x))
    return false;
  gt_shape shape = gt_shape_of(x);
  gt_layout layout = gt_layout_of(x);
  int64_t last = shape.ndim - 1;
  int64_t shards = layout_shards(&layout, last);
  for (int d = 0; d < last; d++)
    if (shape.dims[d] >= shards || shape.dims[d] == 0)
      return false;
  return shards > 1 && shape.dims[last] / shards >= 2 * shards * shards;
}

static deck sorted(const sorter *s, deck d) {
  gt_tensor moves = FAILED;
  gt_tensor values = sort_rows(s->caller, d.values, s->descending, &moves);
  return (deck){values, gt_gather(d.positions, -1, moves)};
}

/* For a deck in which equal values are out of order. */
static deck sorted_with_ties(const sorter *s, deck d) {
  gt_tensor moves = FAILED;
  gt_tensor positions = sort_rows(s->caller, d.positions, false, &moves);
  return sorted(s, (deck){gt_gather(d.values, -1, moves), positions});
}

/* A shard gets every p-th element of each shard in turn, so ties stay in order. */
static gt_tensor dealt(const sorter *s, gt_tensor t) {
  t = gt_reshape(t, GT_SHAPE(s->lines, s->shards, s->length / s->shards, s->shards));
  t = convert_layout(s->caller, gt_permute(t, GT_DIMS(0, 3, 1, 2)), s->split);
  return gt_reshape(t, GT_SHAPE(s->lines, s->shards, s->length));
}

/* Shard j gets the j-th part of each. The sort that follows does the interleaving. */
static gt_tensor interleaved(const sorter *s, gt_tensor t) {
  t = gt_reshape(t, GT_SHAPE(s->lines, s->shards, s->shards, s->length / s->shards));
  t = convert_layout(s->caller, gt_transpose(t, 1, 2), s->split);
  return gt_reshape(t, GT_SHAPE(s->lines, s->shards, s->length));
}

static deck exchanged(const sorter *s, deck d, gt_tensor (*exchange)(const sorter *, gt_tensor)) {
  d.values = exchange(s, d.values);
  d.positions = exchange(s, d.positions);
  return d;
}

static gt_tensor joined(gt_tensor first, gt_tensor second, gt_tensor third) {
  return gt_concat((gt_tensor[]){first, second, third}, handle_is_none(third) ? 2 : 3, -1);
}

/* Both ends of every shard, on every rank, as [lines, shards * 2 * margin]. */
static gt_tensor ends_of(const sorter *s, gt_tensor t) {
  t = joined(gt_slice(t, 2, 0, s->margin, 1), gt_slice(t, 2, -s->margin, s->length, 1), GT_NONE);
  return gt_reshape(convert_layout(s->caller, t, everywhere(t)), GT_SHAPE(s->lines, -1));
}

static gt_tensor boundaries_in(const sorter *s, gt_tensor ends) {
  return gt_reshape(gt_slice(ends, 1, s->margin, -s->margin, 1),
                    GT_SHAPE(s->lines, s->shards - 1, -1));
}

static gt_tensor with_boundaries(const sorter *s, gt_tensor t, gt_tensor ends,
                                 gt_tensor boundaries) {
  ends = joined(gt_slice(ends, 1, 0, s->margin, 1), gt_reshape(boundaries, GT_SHAPE(s->lines, -1)),
                gt_slice(ends, 1, -s->margin, INT64_MAX, 1));
  ends = convert_layout(s->caller, gt_reshape(ends, GT_SHAPE(s->lines, s->shards, -1)), s->split);
  return joined(gt_slice(ends, 2, 0, s->margin, 1), gt_slice(t, 2, s->margin, -s->margin, 1),
                gt_slice(ends, 2, s->margin, INT64_MAX, 1));
}

static deck with_sorted_boundaries(const sorter *s, deck d) {
  deck ends = {ends_of(s, d.values), ends_of(s, d.positions)};
  deck boundaries =
      sorted_with_ties(s, (deck){boundaries_in(s, ends.values), boundaries_in(s, ends.positions)});
  return (deck){with_boundaries(s, d.values, ends.values, boundaries.values),
                with_boundaries(s, d.positions, ends.positions, boundaries.positions)};
}

/* The value that sorts last. Padding comes after the elements that tie with it, too. */
static double padding_for(gt_dtype dtype, bool descending) {
  if (dtype_is_float(dtype))
    return descending ? -INFINITY : NAN;
  return (double)(descending ? dtype_lowest(dtype) : dtype_highest(dtype));
}

static deck first_deck(const sorter *s, gt_tensor x) {
  int64_t total = s->shards * s->length;
  int64_t lacking = total - gt_size(x, -1);
  gt_shape shape = GT_SHAPE(s->lines, s->shards, s->length);
  x = gt_reshape(x, GT_SHAPE(s->lines, -1));
  if (lacking > 0)
    x = gt_pad(x, 1, 0, lacking, padding_for(gt_dtype_of(x), s->descending));
  x = convert_layout(s->caller, x, s->split);
  if (gt_is_null(x))
    return (deck){FAILED, FAILED};
  gt_tensor positions =
      gt_arange(0, (double)total, 1, total > INT32_MAX ? GT_I64 : GT_I32, layout_along(x, 1));
  return (deck){gt_reshape(x, shape),
                gt_expand(gt_reshape(positions, GT_SHAPE(1, s->shards, s->length)), shape)};
}

static gt_tensor shaped_as(const sorter *s, gt_tensor t, gt_tensor x) {
  t = gt_reshape(t, GT_SHAPE(s->lines, -1));
  if (s->shards * s->length > gt_size(x, -1))
    t = gt_slice(t, 1, 0, gt_size(x, -1), 1);
  return convert_layout(s->caller, gt_reshape(t, gt_shape_of(x)), gt_layout_of(x));
}

/* Ends the scope of a step, and lets go of the deck before it. */
static deck next(gt_scope *scope, deck before, deck after) {
  scope_return_all(*scope, (gt_tensor[]){after.values, after.positions}, 2);
  gt_release(before.values);
  gt_release(before.positions);
  *scope = gt_scope_begin();
  return after;
}

gt_tensor sort_across_shards(const char *caller, gt_tensor x, bool descending, gt_tensor *indices) {
  gt_shape shape = gt_shape_of(x);
  int64_t last = shape.ndim - 1;
  sorter s = {caller, descending, shape_span(&shape, 0, last), .split = gt_layout_of(x)};
  s.shards = layout_shards(&s.split, last);
  s.margin = s.shards * s.shards;
  s.length = ceil_div(shape.dims[last], s.margin) * s.shards;
  for (int axis = 0; axis < GT_MAX_MESH_AXES && s.split.sbp[axis]; axis++)
    s.split.sbp[axis] = s.split.sbp[axis] == GT_S(last) ? GT_S(1) : GT_B;

  gt_scope scope = gt_scope_begin();
  deck d = next(&scope, (deck){0}, sorted(&s, first_deck(&s, x)));
  d = next(&scope, d, exchanged(&s, d, dealt));
  d = next(&scope, d, sorted(&s, d));
  d = next(&scope, d, exchanged(&s, d, interleaved));
  d = next(&scope, d, sorted_with_ties(&s, d));
  d = next(&scope, d, with_sorted_boundaries(&s, d));
  gt_scope_end(scope);
  if (indices)
    *indices = shaped_as(&s, as_dtype(d.positions, GT_I64), x);
  return shaped_as(&s, d.values, x);
}
