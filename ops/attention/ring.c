#include "ops/attention/ring.h"

#include "kernels/kernels.h"
#include "ops/attention/attention.h"
#include "runtime/error.h"
#include "runtime/hash.h"

#include <stdlib.h>

/* The members that differ from this rank only along the axes that split `dim`. */
static gt_layout layout_along(const gt_layout *layout, int dim) {
  gt_placement all = layout->placement;
  gt_layout along = {0};
  gt_shape mesh = GT_SCALAR;
  int *ranks = checked_calloc((size_t)all->size, sizeof *ranks);
  for (int axis = 0; axis < placement_axes(all); axis++) {
    if (layout->sbp[axis] == GT_S(dim)) {
      along.sbp[mesh.ndim] = GT_S(ATTENTION_TOKEN);
      mesh.dims[mesh.ndim++] = axis_size(all, axis);
    }
  }
  for (int i = 0; i < shape_count(&mesh); i++) {
    int member = all->me;
    for (int axis = placement_axes(all) - 1, rest = i; axis >= 0; axis--) {
      if (layout->sbp[axis] == GT_S(dim)) {
        member = member_along(all, member, axis, rest % axis_size(all, axis));
        rest /= axis_size(all, axis);
      }
    }
    ranks[i] = all->ranks[member];
  }
  along.placement = placement_intern(all->device, false, &mesh, ranks);
  free(ranks);
  return along;
}

ring ring_of(const op_run *run, const attention_args *args) {
  const attention_attributes *a = run->attributes;
  const global *key = run->in_whole[a->holders[ROLE_KEY]];
  const int token_dim = role_form(a, ROLE_KEY)->token_dim;
  sequence_table table = sequence_table_of(args);
  table.total_keys = table.longest_key = key->shape.dims[token_dim];
  table.first_query = 0;
  table.queries = table.total_queries;
  ring r = {.layout = layout_along(&key->layout, token_dim),
            .whole = sequence_at(&table, 0, 0, NULL),
            /* Under a shorter window, the busiest pair would be as busy as the busiest shard. */
            .pairs = table.causal && (!table.window || table.window > table.total_keys / 2),
            .op_name = run->op->name,
            .lineage = hash_mix(run->in_whole[IN_QUERY]->lineage, key->lineage)};
  r.lineage = hash_mix(hash_mix(r.lineage, (uint64_t)r.whole.lower), (uint64_t)r.whole.upper);
  return r;
}

static int64_t whole_tokens(const ring *r, int step) {
  return step == OF_QUERIES ? r->whole.queries : r->whole.keys;
}

static token_range tokens_owned(const ring *r, int member, int step) {
  const box part = shard_box(&GT_SHAPE(1, whole_tokens(r, step)), &r->layout, member);
  const int64_t first = part.offset[ATTENTION_TOKEN];
  return (token_range){first, first + part.shape.dims[ATTENTION_TOKEN]};
}

static int owner_of(const ring *r, int member, int step, int half) {
  const int size = r->layout.placement->size;
  const int owner = step == OF_QUERIES ? member : (member + step) % size;
  return half && r->pairs ? size - 1 - owner : owner;
}

static token_range tokens_used(const ring *r, int member, int step, int half) {
  token_range piece = tokens_owned(r, owner_of(r, member, step, half), step);
  *(half ? &piece.begin : &piece.end) = piece.begin + token_count(piece) / HALVES;
  if (step == OF_QUERIES)
    return piece;
  token_range used = {piece.end, piece.begin};
  for (int h = 0; h < HALVES; h++) {
    const token_range queries = tokens_used(r, member, OF_QUERIES, h);
    const token_range seen =
        tokens_in_both(piece, keys_seen_by(&r->whole, queries.begin, queries.end));
    if (token_count(seen) > 0)
      used = (token_range){min64(used.begin, seen.begin), max64(used.end, seen.end)};
  }
  return used;
}

token_range ring_tokens(const ring *r, int step, int half) {
  return tokens_used(r, r->layout.placement->me, step, half);
}

/* What some member uses of one half of this rank's shard. */
static token_range tokens_lent(const ring *r, int step, int half) {
  int member = 0;
  while (owner_of(r, member, step, half) != r->layout.placement->me)
    member++;
  return tokens_used(r, member, step, half);
}

static box box_of(const array *like, token_range tokens) {
  box piece = {.shape = like->shape};
  piece.offset[ATTENTION_TOKEN] = tokens.begin;
  piece.shape.dims[ATTENTION_TOKEN] = token_count(tokens);
  return piece;
}

global ring_allocate(ring *r, const array *like, token_range tokens, gt_dtype dtype) {
  global made = {0};
  const box piece = box_of(like, tokens);
  r->failed = r->failed || !global_allocate(&made, &piece.shape, dtype, like->device);
  return made;
}

void map_arrays(const array *out, map_function function, const array *a, const array *b) {
  const array first = array_expand(a, &out->shape);
  const array second = array_expand(b ? b : a, &out->shape);
  if (array_count(out) > 0)
    kernel_map(out->device, &(map_args){.function = function,
                                        .compute = dtype_compute(out->dtype),
                                        .out = out,
                                        .in = {{.array = &first}, {.array = b ? &second : NULL}}});
}

/* The plan has no steps if every piece is used where it is owned. */
static void plan_move(const ring *r, boxing_plan *plan, const global *piece, int step, int half,
                      bool returns) {
  gt_placement members = r->layout.placement;
  box *owned = checked_calloc(2 * (size_t)members->size, sizeof *owned);
  box *used = owned + members->size;
  bool moves = false;
  for (int member = 0; member < members->size; member++) {
    const int owner = owner_of(r, member, step, half);
    used[member] = owned[owner] = box_of(&piece->local, tokens_used(r, member, step, half));
    moves |= owner != member && shape_count(&used[member].shape) > 0;
  }
  *plan = (boxing_plan){0};
  if (moves)
    boxing_plan_make_move(plan, &piece->shape, &r->layout, returns ? used : owned,
                          returns ? owned : used, members->ranks[members->me]);
  free(owned);
}

static void ship(ring *r, shipment *s, const cargo *load, bool returns) {
  for (int i = 0; i < HALVES * s->count; i++) {
    const int half = i / s->count;
    global piece = load->pieces[half][i % s->count];
    piece.layout = r->layout;
    piece.shape = box_of(&piece.local, (token_range){0, whole_tokens(r, s->step)}).shape;
    piece.lineage = r->lineage;
    plan_move(r, &s->plans[i], &piece, s->step, half, returns);
    transfer_begin(&s->transfers[i], &piece, &r->layout, &s->plans[i],
                   &(boxing_cause){r->op_name, s->shards[i % s->count].name, false});
  }
  transfers_post(s->transfers, HALVES * s->count);
}

static void shipment_begin(const ring *r, shipment *s, const shard *shards, int count, int step) {
  s->shards = shards;
  s->count = r->failed ? 0 : count;
  s->step = step;
}

static array part_lent(const ring *r, const shipment *s, int half, int i) {
  const int64_t first = tokens_owned(r, r->layout.placement->me, s->step).begin;
  return tokens_of(&s->shards[i].part, first, tokens_lent(r, s->step, half));
}

void ring_fetch(ring *r, shipment *s, const shard *shards, int count, int step) {
  cargo lent = {0};
  shipment_begin(r, s, shards, count, step);
  for (int half = 0; half < HALVES; half++)
    for (int i = 0; i < s->count; i++)
      lent.pieces[half][i] =
          (global){.local = part_lent(r, s, half, i), .memory = shards[i].memory};
  ship(r, s, &lent, false);
}

void ring_return(ring *r, shipment *s, const shard *shards, int count, int step, cargo *load) {
  shipment_begin(r, s, shards, count, step);
  ship(r, s, load, true);
  cargo_release(load);
}

cargo ring_receive(ring *r, shipment *s) {
  cargo load = {0};
  for (int i = 0; i < HALVES * s->count; i++) {
    r->failed |= !transfer_finish(&s->transfers[i], &load.pieces[i / s->count][i % s->count]);
    boxing_plan_destroy(&s->plans[i]);
  }
  return load;
}

void ring_collect(ring *r, shipment *s, bool adds) {
  cargo load = ring_receive(r, s);
  for (int half = 0; !r->failed && half < HALVES; half++) {
    for (int i = 0; i < s->count; i++) {
      const array place = part_lent(r, s, half, i);
      map_arrays(&place, adds ? MAP_ADD : MAP_COPY, &load.pieces[half][i].local,
                 adds ? &place : NULL);
    }
  }
  cargo_release(&load);
}

void cargo_release(cargo *load) {
  for (int half = 0; half < HALVES; half++)
    for (int i = 0; i < MOST_CARRIED; i++)
      global_release(&load->pieces[half][i]);
}
