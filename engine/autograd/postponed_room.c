/* Which products a pass has room to postpone. Each keeps its input and its output's gradient, and
 * together they may take no more than the activations that the pass frees. The choice changes the
 * order of collectives, so it is made from whole shapes and layouts, and not from real memory. */
#include "engine/autograd/postponed.h"

#include <math.h>

/* An activation that a node has saved. Its views have the same count of writes. */
typedef struct use {
  const write_count *writes;
  int64_t bytes;
  node *user;
  bool is_postponed; /* the user is a product that would keep it for its weight's gradient */
  bool is_free;      /* the tape may hold only a recipe for it */
} use;

/* The products that take one activation, which are postponed together or not at all. */
typedef struct sharers {
  const use *first, *end;
  uint64_t sequence; /* of the last of them */
  int64_t bytes;
  double work;
} sharers;

typedef LIST(use) use_list;
typedef LIST(sharers) sharers_list;

static int64_t largest_shard(const gt_shape *shape, const gt_layout *layout) {
  int64_t count = 1;
  for (int d = 0; d < shape->ndim; d++)
    count *= (shape->dims[d] + layout_shards(layout, d) - 1) / layout_shards(layout, d);
  return count;
}

static int64_t elements_of(const tensor_record *t) {
  return largest_shard(&t->shape, &t->layout);
}

/* Fusion can compute a map of saved tensors again. It does store a gathered one, and an activation
 * function between two products, which the first of those applies. */
static bool is_free_to_keep(const node *n, int input) {
  const node *source = n->edges[input].node;
  while (source && source->op->inputs == 1 && !node_has_saved(source))
    source = source->edges[0].node;
  return source && node_is_elementwise(source) && node_has_saved(source) &&
         elements_of(&n->inputs[input]) <= elements_of(source->outputs) &&
         (source->op->inputs > 1 || !n->op->is_costly);
}

/* A recomputed node has let go of what it saved, and a fused loss never computes its logits. A
 * local tensor's shape differs between ranks. */
static void add_uses(use_list *uses, node *n) {
  for (int i = 0; i < MOST_SAVED && !n->region && !n->op->unused_inputs; i++) {
    const tensor *saved = n->saved[i];
    const bool is_input = i < MOST_INPUTS;
    if (!saved || (is_input && n->inputs[i].is_parameter) || saved->value.layout.placement->local)
      continue;
    const int64_t bytes = largest_shard(&saved->value.shape, &saved->value.layout) *
                          (int64_t)gt_dtype_size(saved->value.local.dtype);
    LIST_PUSH(*uses, (use){saved->version.writes, bytes, n,
                           .is_postponed = node_is_postponed(n) && i == kept_factor(n),
                           .is_free = is_input && is_free_to_keep(n, i)});
  }
}

static bool is_same_activation(const use *a, const use *b) {
  return a->writes == b->writes && a->bytes == b->bytes;
}

static int by_activation(const void *left, const void *right) {
  const use *a = left;
  const use *b = right;
  if (a->writes != b->writes)
    return a->writes->serial < b->writes->serial ? -1 : 1;
  if (a->bytes != b->bytes)
    return a->bytes < b->bytes ? -1 : 1;
  return (a->user->sequence > b->user->sequence) - (a->user->sequence < b->user->sequence);
}

/* Among equals, the pass meets the earliest last, when it has freed the most. */
static int most_work_for_a_byte_first(const void *left, const void *right) {
  const sharers *a = left;
  const sharers *b = right;
  const double lead = a->work * (double)b->bytes - b->work * (double)a->bytes;
  if (lead != 0)
    return lead > 0 ? -1 : 1;
  return a->sequence < b->sequence ? -1 : 1;
}

/* An [m, k] by [k, n] product does m k n steps: the root of the product of its three sizes. */
static void add_product(sharers *set, const node *n) {
  const int64_t output = elements_of(n->outputs);
  set->sequence = n->sequence;
  set->bytes += output * (int64_t)gt_dtype_size(n->outputs->dtype);
  set->work += sqrt((double)elements_of(&n->inputs[0]) * (double)elements_of(&n->inputs[1]) *
                    (double)output);
}

/* Gives the bytes of all the activations. */
static int64_t find_sharers(const use_list *uses, sharers_list *sets) {
  const use *end = uses->items + uses->count;
  int64_t total = 0;
  for (const use *u = uses->items; u < end;) {
    sharers set = {.first = u, .bytes = u->bytes};
    bool is_free = true;
    for (; u < end && is_same_activation(u, set.first); u++) {
      is_free &= u->is_free;
      if (u->is_postponed)
        add_product(&set, u->user);
    }
    set.end = u;
    total += is_free ? 0 : set.first->bytes;
    if (set.work > 0)
      LIST_PUSH(*sets, set);
  }
  return total;
}

void postponed_fit(node *const *nodes, int count, void (*refuse)(node *n, void *context),
                   void *context) {
  use_list uses = {0};
  sharers_list sets = {0};
  int64_t room = 0;
  for (int i = 0; i < count; i++) {
    if (nodes[i]->op->is_layer_loss) /* the last stage needs that much more than the others */
      room -= elements_of(&nodes[i]->inputs[1]) * (int64_t)sizeof(float);
    else
      add_uses(&uses, nodes[i]);
  }
  if (uses.count == 0)
    return;
  qsort(uses.items, (size_t)uses.count, sizeof(use), by_activation);
  room += find_sharers(&uses, &sets);
  if (sets.count > 0)
    qsort(sets.items, (size_t)sets.count, sizeof(sharers), most_work_for_a_byte_first);
  for (int i = 0; i < sets.count; i++) {
    const sharers *set = &sets.items[i];
    const bool fits = set->bytes <= room;
    room -= fits ? set->bytes : 0;
    for (const use *u = set->first; !fits && u < set->end; u++)
      if (u->is_postponed)
        refuse(u->user, context);
  }
  LIST_CLEAR(uses);
  LIST_CLEAR(sets);
}
