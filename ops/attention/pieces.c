/* Attention whose keys stay split by token. Both passes go round a ring (ring.h), and call the
 * ordinary kernels on blocks: one piece of the queries with one piece of the keys. A step's keys
 * travel during the step before it, and their gradients during the step after it. */
#include "kernels/kernels.h"
#include "ops/attention/attention.h"
#include "ops/attention/ring.h"

#include <float.h>

/* The tensors of each kind of cargo. */
enum { QUERY, QUERY_OUT, QUERY_LSE, QUERY_DOUT };
enum { KEY, VALUE, KEY_TENSORS };
enum { OUT, LSE, RESULTS };

typedef struct block {
  token_range queries, keys;
  int64_t first_key; /* of the piece that `keys` lie in */
  const global *key_pieces;
} block;

static block block_at(const ring *r, const cargo *keys, int step, int query_half, int key_half) {
  const token_range queries = ring_tokens(r, OF_QUERIES, query_half);
  const token_range piece = ring_tokens(r, step, key_half);
  return (block){queries,
                 tokens_in_both(piece, keys_seen_by(&r->whole, queries.begin, queries.end)),
                 piece.begin, keys->pieces[key_half]};
}

/* A block that the mask does not cut is given none, which the fastest kernels need. */
static attention_args block_args(const ring *r, const attention_args *whole, const block *b,
                                 const array *query) {
  const int64_t shift = b->queries.begin - b->keys.begin;
  attention_args args = *whole;
  args.query = *query;
  args.key = tokens_of(&b->key_pieces[KEY].local, b->first_key, b->keys);
  args.value = tokens_of(&b->key_pieces[VALUE].local, b->first_key, b->keys);
  args.first_query = 0;
  args.longest_query = args.total_queries = token_count(b->queries);
  args.longest_key = token_count(b->keys);
  const bool has_window = args.longest_query - 1 + r->whole.lower + shift > 0;
  args.causal = has_window || r->whole.upper + shift < args.longest_key - 1;
  args.alignment = ALIGN_TOP_LEFT;
  args.diagonal_offset = args.causal ? r->whole.upper + shift : 0;
  args.window = has_window ? r->whole.upper - r->whole.lower + 1 : 0;
  return args;
}

/* Sees a log-sum-exp of [rows, heads, tokens] as [rows, tokens, heads, 1]. */
static array by_token(const array *lse) {
  array view = array_transpose(lse, 1, 2);
  view.stride[view.shape.ndim] = 1;
  view.shape.dims[view.shape.ndim++] = 1;
  return view;
}

/* A log-sum-exp as the kernels take it, in the memory of a new piece. */
static array by_head(const global *piece) {
  const array *a = &piece->local;
  const int64_t *dims = a->shape.dims;
  return array_dense(a->data, a->dtype, a->device,
                     &GT_SHAPE(dims[ATTENTION_ROW], dims[ATTENTION_HEAD], dims[ATTENTION_TOKEN]));
}

static global filled(ring *r, const array *like, token_range tokens, gt_dtype dtype, double value) {
  const global made = ring_allocate(r, like, tokens, dtype);
  if (!r->failed && token_count(tokens) > 0)
    array_fill(&made.local, value);
  return made;
}

/* Gives the first piece of each half the dtype that it travels in. */
static void narrow(ring *r, cargo *load, gt_dtype dtype) {
  for (int half = 0; half < HALVES; half++) {
    global *wide = &load->pieces[half][0];
    if (r->failed || wide->local.dtype == dtype)
      continue;
    const global made = ring_allocate(r, &wide->local, ring_tokens(r, OF_QUERIES, half), dtype);
    if (!r->failed)
      map_arrays(&made.local, MAP_COPY, &wide->local, NULL);
    global_release(wide);
    *wide = made;
  }
}

/* The block's share of the sum is sigmoid(its lse - the lse so far). The two shares then add up to
 * 1 however large the scores are. The floor keeps -inf from being subtracted from -inf. */
static void merge(const global *sums, const array *out, const array *lse, const array *term,
                  const array *lead, const array *share) {
  const array *sum = &sums[OUT].local;
  const array *lse_so_far = &sums[LSE].local;
  array_fill(lead, lse->dtype == GT_F64 ? -DBL_MAX : -FLT_MAX);
  map_arrays(lead, MAP_MAXIMUM, lse_so_far, lead);
  map_arrays(lead, MAP_SUB, lse, lead);
  map_arrays(share, MAP_SIGMOID, lead, NULL);
  map_arrays(term, MAP_MUL, out, share);
  map_arrays(lead, MAP_NEG, lead, NULL);
  map_arrays(share, MAP_SIGMOID, lead, NULL);
  map_arrays(sum, MAP_MUL, sum, share);
  map_arrays(sum, MAP_ADD, sum, term);
  map_arrays(lse_so_far, MAP_LOGADDEXP, lse_so_far, lse);
}

static void attend(ring *r, const attention_args *whole, const block *b, const array *query,
                   const global *sums) {
  enum { TERM = RESULTS, LEAD, SHARE, BUFFERS };
  global buffers[BUFFERS];
  for (int i = 0; i < BUFFERS; i++)
    buffers[i] = ring_allocate(r, &sums[i == OUT || i == TERM ? OUT : LSE].local, b->queries,
                               i == OUT ? whole->out.dtype : whole->lse.dtype);
  if (!r->failed) {
    attention_args args = block_args(r, whole, b, query);
    args.out = buffers[OUT].local;
    args.lse = by_head(&buffers[LSE]);
    kernel_attention(query->device, &args);
    const array lse = by_token(&args.lse);
    merge(sums, &args.out, &lse, &buffers[TERM].local, &buffers[LEAD].local, &buffers[SHARE].local);
  }
  for (int i = 0; i < BUFFERS; i++)
    global_release(&buffers[i]);
}

/* Waits for a step's keys, and asks for the next step's. */
static cargo next_keys(ring *r, shipment *s, const shard *shards, int step) {
  if (step == 0)
    ring_fetch(r, s, shards, KEY_TENSORS, step);
  const cargo keys = ring_receive(r, s);
  if (step + 1 < r->layout.placement->size)
    ring_fetch(r, s, shards, KEY_TENSORS, step + 1);
  return keys;
}

void attention_in_pieces(const op_run *run, const attention_args *args, storage *const *memory) {
  const int32_t *holders = ((const attention_attributes *)run->attributes)->holders;
  const shard query = {"query", args->query, memory[IN_QUERY]};
  const shard key_shards[] = {{"key", args->key, memory[holders[ROLE_KEY]]},
                              {"value", args->value, memory[holders[ROLE_VALUE]]}};
  const shard results[] = {{"out", args->out}, {"lse", by_token(&args->lse)}};
  ring r = ring_of(run, args);
  shipment s;
  ring_fetch(&r, &s, &query, 1, OF_QUERIES);
  cargo queries = ring_receive(&r, &s);
  cargo sums = {0};
  for (int half = 0; half < HALVES; half++)
    for (int i = 0; i < RESULTS; i++)
      sums.pieces[half][i] = filled(&r, &results[i].part, ring_tokens(&r, OF_QUERIES, half),
                                    args->lse.dtype, i == OUT ? 0 : -INFINITY);
  for (int step = 0; step < r.layout.placement->size; step++) {
    cargo keys = next_keys(&r, &s, key_shards, step);
    for (int i = 0; i < HALVES * HALVES; i++) {
      const int half = i / HALVES;
      const block b = block_at(&r, &keys, step, half, i % HALVES);
      if (token_count(b.keys) > 0)
        attend(&r, args, &b, &queries.pieces[half][QUERY].local, sums.pieces[half]);
    }
    cargo_release(&keys);
  }
  cargo_release(&queries);
  narrow(&r, &sums, args->out.dtype);
  ring_return(&r, &s, results, RESULTS, OF_QUERIES, &sums);
  ring_collect(&r, &s, false);
}

/* With the whole output and log-sum-exp, a block's gradients are its terms of the whole ones. */
static void differentiate(ring *r, const attention_args *whole, const block *b,
                          const global *queries, const array *dquery, const global *dkeys) {
  const gt_dtype dtype = whole->query.dtype;
  global terms[] = {ring_allocate(r, &whole->key, b->keys, dtype),
                    ring_allocate(r, &whole->value, b->keys, dtype)};
  global query_term = ring_allocate(r, &whole->query, b->queries, dtype);
  global lse = ring_allocate(r, &queries[QUERY_LSE].local, b->queries, whole->lse.dtype);
  if (!r->failed) {
    attention_backward_args args = {.forward = block_args(r, whole, b, &queries[QUERY].local),
                                    .dout = queries[QUERY_DOUT].local,
                                    .dquery = query_term.local,
                                    .dkey = terms[KEY].local,
                                    .dvalue = terms[VALUE].local};
    args.forward.out = queries[QUERY_OUT].local;
    args.forward.lse = by_head(&lse);
    const array lse_by_token = by_token(&args.forward.lse);
    array_copy(&lse_by_token, &queries[QUERY_LSE].local);
    kernel_attention_backward(dquery->device, &args);
    map_arrays(dquery, MAP_ADD, dquery, &args.dquery);
  }
  for (int i = 0; i < KEY_TENSORS; i++) {
    if (!r->failed) {
      const array sum = tokens_of(&dkeys[i].local, b->first_key, b->keys);
      map_arrays(&sum, MAP_ADD, &sum, &terms[i].local);
    }
    global_release(&terms[i]);
  }
  global_release(&query_term);
  global_release(&lse);
}

/* Gives the gradients of one step's keys, and adds to those of the queries. */
static cargo differentiate_step(ring *r, const attention_args *whole, int step,
                                const cargo *queries, const cargo *keys, const cargo *dqueries) {
  cargo dkeys = {0};
  for (int key_half = 0; key_half < HALVES; key_half++) {
    for (int i = 0; i < KEY_TENSORS; i++)
      dkeys.pieces[key_half][i] = filled(r, i == KEY ? &whole->key : &whole->value,
                                         ring_tokens(r, step, key_half), whole->key.dtype, 0);
    for (int half = 0; half < HALVES; half++) {
      const block b = block_at(r, keys, step, half, key_half);
      if (token_count(b.keys) > 0)
        differentiate(r, whole, &b, queries->pieces[half], &dqueries->pieces[half][QUERY].local,
                      dkeys.pieces[key_half]);
    }
  }
  return dkeys;
}

/* The keys' gradients travel in their own dtype, and each owner adds them up in f32 or wider. */
void attention_backward_in_pieces(const op_run *run, const attention_backward_args *args,
                                  storage *const *memory) {
  const int32_t *holders = ((const attention_attributes *)run->attributes)->holders;
  const attention_args *whole = &args->forward;
  const gt_dtype wide = whole->lse.dtype;
  const shard query_shards[MOST_CARRIED] = {{"query", whole->query, memory[IN_QUERY]},
                                            {"out", whole->out, memory[IN_OUT]},
                                            {"lse", by_token(&whole->lse), memory[IN_LSE]},
                                            {"dout", args->dout, memory[IN_DOUT]}};
  const shard key_shards[] = {{"key", whole->key, memory[holders[ROLE_KEY]]},
                              {"value", whole->value, memory[holders[ROLE_VALUE]]}};
  ring r = ring_of(run, whole);
  shipment s;
  shipment returning;
  ring_fetch(&r, &s, query_shards, MOST_CARRIED, OF_QUERIES);
  cargo queries = ring_receive(&r, &s);
  cargo dqueries = {0};
  for (int half = 0; half < HALVES; half++)
    dqueries.pieces[half][QUERY] =
        filled(&r, &whole->query, ring_tokens(&r, OF_QUERIES, half), wide, 0);
  const token_range own = {0, whole->key.shape.dims[ATTENTION_TOKEN]};
  global sums[] = {filled(&r, &whole->key, own, wide, 0), filled(&r, &whole->value, own, wide, 0)};
  const shard dkey_shards[] = {{"dkey", sums[KEY].local}, {"dvalue", sums[VALUE].local}};
  for (int step = 0; step < r.layout.placement->size; step++) {
    cargo keys = next_keys(&r, &s, key_shards, step);
    cargo dkeys = differentiate_step(&r, whole, step, &queries, &keys, &dqueries);
    cargo_release(&keys);
    if (step > 0)
      ring_collect(&r, &returning, true);
    ring_return(&r, &returning, dkey_shards, KEY_TENSORS, step, &dkeys);
  }
  cargo_release(&queries);
  narrow(&r, &dqueries, args->dquery.dtype);
  const shard dquery = {"dquery", args->dquery};
  ring_return(&r, &s, &dquery, 1, OF_QUERIES, &dqueries);
  ring_collect(&r, &returning, true);
  for (int i = 0; i < KEY_TENSORS; i++) {
    if (!r.failed)
      array_copy(i == KEY ? &args->dkey : &args->dvalue, &sums[i].local);
    global_release(&sums[i]);
  }
  ring_collect(&r, &s, false);
}
