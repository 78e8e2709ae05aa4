/* The ranks that share the tokens of the same rows and heads, and how pieces travel among them.
 *
 * Each member's shard has two halves. At step s, member m works on the first half of member
 * (m + s) % n and on a second half. That is the same member's or, if the ring `pairs`, that of the
 * member as far from the other end. Its queries are those of step 0 throughout. So with a causal
 * mask it has early and late queries, meets early and late keys, and has equal work at every step.
 */
#ifndef OPS_ATTENTION_RING_H
#define OPS_ATTENTION_RING_H

#include "engine/op.h"
#include "kernels/attention_sequences.h"
#include "sbp/transfer.h"

enum { HALVES = 2, MOST_CARRIED = 4 };
/* In place of a step: the pieces are of the queries' tokens. */
enum { OF_QUERIES = -1 };

typedef struct ring {
  gt_layout layout; /* on the ring's ranks alone, with every axis splitting the tokens */
  sequence whole;   /* which keys each query sees */
  bool pairs;
  const char *op_name;
  uint64_t lineage;
  bool failed; /* nothing more is then allocated, sent or computed */
} ring;

/* This rank's part of a tensor, as [rows, tokens, heads, channels]. */
typedef struct shard {
  const char *name;
  array part;
  storage *memory; /* needed only to fetch from it */
} shard;

/* A piece of each of some tensors, for each half. */
typedef struct cargo {
  global pieces[HALVES][MOST_CARRIED];
} cargo;

/* A cargo on its way. */
typedef struct shipment {
  const shard *shards;
  int count, step;
  boxing_plan plans[HALVES * MOST_CARRIED];
  transfer transfers[HALVES * MOST_CARRIED];
} shipment;

/* The ring of this rank, for an op whose queries and keys are split by token. */
ring ring_of(const op_run *run, const attention_args *args);

/* The tokens that this rank works on. Keys that none of its queries see are left out. */
token_range ring_tokens(const ring *r, int step, int half);

/* A new, dense piece with these tokens, and otherwise the shape of `like`. */
global ring_allocate(ring *r, const array *like, token_range tokens, gt_dtype dtype);

static inline int64_t token_count(token_range tokens) {
  return max64(tokens.end - tokens.begin, 0);
}

static inline token_range tokens_in_both(token_range a, token_range b) {
  return (token_range){max64(a.begin, b.begin), min64(a.end, b.end)};
}

/* The tokens `wanted`, of an array whose first token is `first`. */
static inline array tokens_of(const array *a, int64_t first, token_range wanted) {
  const int64_t count = token_count(wanted);
  return array_slice(a, ATTENTION_TOKEN, count ? wanted.begin - first : 0, count, 1);
}

/* out = function(a, b), in f32 or wider. `b` may be NULL, and both broadcast. */
void map_arrays(const array *out, map_function function, const array *a, const array *b);

/* Every member makes these calls in the same order. Each begins a shipment: of a step's pieces
 * from the shards that own them, or of pieces back to those shards, which releases `load`. */
void ring_fetch(ring *r, shipment *s, const shard *shards, int count, int step);
void ring_return(ring *r, shipment *s, const shard *shards, int count, int step, cargo *load);
/* These finish one. The second copies or adds what came back to its place in the shards. */
cargo ring_receive(ring *r, shipment *s);
void ring_collect(ring *r, shipment *s, bool adds);

void cargo_release(cargo *load);

#endif
