/* The iterations would communicate at every product of a split matrix. So such a matrix goes whole
 * to one rank, its owner, and comes back. A round gives each rank of a placement one matrix. */
#include "nn/optim/muon.h"

#include "autocast/autocast.h"
#include "engine/convert.h"
#include "engine/parameter/layouts.h"
#include "gestalt.h"
#include "runtime/error.h"
#include "sbp/transfer.h"

#include <math.h>
#include <stdlib.h>

typedef struct matrix {
  const tensor *parameter, *gradient;
  update_state *state;
  gt_tensor value; /* as far as its round has come */
} matrix;

bool muon_check(const char *caller, const parameter_list *list) {
  for (int i = 0; i < list->count; i++) {
    const global *value = &handle_peek(list->handles[i])->value;
    if (value->shape.ndim != 2)
      return gt_fail("%s: Muon takes matrices, and parameter %d is %s. Give that one to AdamW",
                     caller, i, global_text(value).text);
  }
  return true;
}

static gt_placement placement_of(const matrix *m) {
  return m->parameter->value.layout.placement;
}

static bool is_split(const matrix *m) {
  const gt_layout *layout = tensor_state_layout(m->parameter);
  return layout_shards(layout, 0) * layout_shards(layout, 1) > 1;
}

/* Matrices of like size share a round, so that its ranks finish together. */
static int by_round(const void *a, const void *b) {
  const matrix *pair[] = {a, b};
  uint64_t keys[2][3];
  for (int i = 0; i < 2; i++) {
    keys[i][0] = placement_of(pair[i])->hash;
    keys[i][1] = is_split(pair[i]);
    keys[i][2] = (uint64_t)shape_count(&pair[i]->parameter->value.shape);
  }
  for (int k = 0; k < 3; k++)
    if (keys[0][k] != keys[1][k])
      return keys[0][k] > keys[1][k] ? -1 : 1;
  return (pair[0]->state > pair[1]->state) - (pair[0]->state < pair[1]->state);
}

/* A local scalar, for use in an op with `t`. */
static gt_tensor beside(gt_tensor scalar, gt_tensor t) {
  return gt_is_null(t) ? FAILED : convert_replicas(scalar, gt_layout_of(t).placement);
}

static gt_tensor setting_of(const char *caller, const matrix *m, int setting) {
  return handle_create(settings_element(caller, m->state, setting));
}

/* a + weight (b - a), for a local scalar weight. */
static gt_tensor blend(gt_tensor a, gt_tensor b, gt_tensor weight) {
  return gt_add(a, gt_mul(gt_sub(b, a), beside(weight, a)));
}

/* Gives what is to be orthogonalised. A negative scale leaves the momentum as it is. */
static gt_tensor advance_momentum(const char *caller, const matrix *m, gt_tensor scale) {
  const gt_dtype dtype = m->parameter->value.local.dtype;
  gt_tensor mean = m->state->moments[0];
  global shard = global_share(&m->gradient->value);
  if (!global_rebox(&shard, tensor_state_layout(m->parameter),
                    &(boxing_cause){caller, "a shard to update", true})) {
    global_release(&shard);
    return FAILED;
  }
  gt_tensor g = gt_cast(handle_create(tensor_create_view(&shard, m->gradient)), gt_dtype_of(mean));
  if (!handle_is_none(scale))
    g = gt_mul(g, beside(scale, g));
  gt_tensor momentum = setting_of(caller, m, SETTING(momentum));
  gt_tensor next = blend(g, mean, momentum);
  if (!handle_is_none(scale))
    next = gt_where(beside(gt_lt(scale, gt_scalar(0)), mean), mean, next);
  if (!gt_write(mean, NULL, next))
    return FAILED;
  /* Without Nesterov's variant the weight is 0, which gives the mean itself. */
  gt_tensor nesterov = setting_of(caller, m, SETTING(nesterov));
  gt_tensor ahead = blend(mean, g, gt_mul(nesterov, gt_sub(gt_scalar(1), momentum)));
  const bool in_bf16 = m->state->settings.ns_bf16 != 0 || dtype == GT_BF16;
  return gt_cast(ahead, in_bf16 ? GT_BF16 : dtype_compute(dtype));
}

/* beta x + alpha (a @ x). The two terms nearly cancel, so they are scaled and added in f32. */
static gt_tensor plus_product(double beta, gt_tensor x, double alpha, gt_tensor a) {
  if (gt_is_null(x))
    return FAILED;
  const gt_dtype dtype = gt_dtype_of(x);
  gt_tensor product = gt_cast(gt_matmul(a, x), dtype_compute(dtype));
  return gt_cast(gt_add(gt_mul(gt_cast(x, dtype_compute(dtype)), gt_scalar(beta)),
                        gt_mul(product, gt_scalar(alpha))),
                 dtype);
}

/* Each iteration takes every singular value s to a s + b s^3 + c s^5, and so towards 1. */
static gt_tensor orthogonalize(const char *caller, const matrix *m) {
  const update_settings *s = &m->state->settings;
  const int64_t *dims = m->parameter->value.shape.dims;
  const bool is_tall = dims[0] > dims[1];
  gt_tensor x = is_tall ? gt_transpose(m->value, 0, 1) : m->value;
  gt_tensor epsilon = beside(setting_of(caller, m, SETTING(epsilon)), x);
  x = gt_div(x, gt_maximum(gt_norm(x, 2, GT_ALL_DIMS, false), epsilon));
  for (int i = 0; i < (int)s->ns_steps; i++) {
    gt_scope scope = gt_scope_begin();
    gt_tensor gram = gt_matmul(x, gt_transpose(x, 0, 1));
    gt_tensor next = plus_product(s->ns_a, x, 1, plus_product(s->ns_b, gram, s->ns_c, gram));
    next = gt_scope_return(scope, next);
    gt_release(x);
    x = next;
  }
  return is_tall ? gt_transpose(x, 0, 1) : x;
}

static gt_layout owner_of(const matrix *m, int member) {
  gt_placement all = placement_of(m);
  return GT_ON(placement_intern(all->device, false, &GT_SHAPE(1), &all->ranks[member]), GT_B);
}

/* Sends a round's matrices to their owners, or back, as one group. */
static bool move_round(const char *caller, matrix *round, int count, bool to_owners) {
  for (int i = 0; i < count; i++)
    if (!handle_use(caller, round[i].value))
      return false;
  transfer *moves = checked_calloc((size_t)count, sizeof *moves);
  for (int i = 0; i < count; i++) {
    const gt_layout to =
        to_owners ? owner_of(&round[i], i) : *tensor_state_layout(round[i].parameter);
    transfer_begin(&moves[i], &handle_peek(round[i].value)->value, &to, NULL,
                   &(boxing_cause){caller, "a matrix to orthogonalise", true});
  }
  transfers_post(moves, count);
  bool done = true;
  for (int i = 0; i < count; i++) {
    global moved;
    const bool arrived = transfer_finish(&moves[i], &moved);
    round[i].value = arrived ? handle_create(tensor_create(&moved)) : FAILED;
    done &= arrived;
  }
  free(moves);
  return done;
}

static bool set_direction(const char *caller, const matrix *m) {
  const global *parameter = &m->parameter->value;
  const double rows = (double)parameter->shape.dims[0];
  const double columns = (double)parameter->shape.dims[1];
  const double ratio = m->state->settings.match_adamw != 0 ? 0.2 * sqrt(fmax(rows, columns))
                                                           : sqrt(fmax(1, rows / fmax(columns, 1)));
  const tensor *direction =
      handle_use(caller, gt_mul(gt_cast(m->value, parameter->local.dtype), gt_scalar(ratio)));
  if (direction)
    m->state->gradient = global_share(&direction->value);
  return direction != NULL;
}

static bool run_round(const char *caller, matrix *round, int count, gt_tensor scale) {
  const bool travels = is_split(round);
  for (int i = 0; i < count; i++) {
    gt_scope scope = gt_scope_begin();
    round[i].value = gt_scope_return(scope, advance_momentum(caller, &round[i], scale));
  }
  if (travels && !move_round(caller, round, count, true))
    return false;
  for (int i = 0; i < count; i++)
    round[i].value = orthogonalize(caller, &round[i]);
  bool done = !travels || move_round(caller, round, count, false);
  for (int i = 0; done && i < count; i++)
    done = set_direction(caller, &round[i]);
  return done;
}

static int round_length(const matrix *first, int left) {
  int count = 1;
  while (count < left && count < placement_of(first)->size && is_split(first) &&
         is_split(first + count) && placement_of(first + count) == placement_of(first))
    count++;
  return count;
}

gt_tensor muon_find_directions(const char *caller, const gt_optimizer *optimizer, gt_tensor scale) {
  const parameter_list *list = &optimizer->list;
  matrix *matrices = checked_calloc((size_t)list->count, sizeof *matrices);
  int total = 0;
  bool done = true;
  for (int i = 0; done && i < list->count; i++) {
    if (!list->gradients[i])
      continue;
    matrices[total++] = (matrix){list->parameters[i], list->gradients[i], &optimizer->states[i]};
    done = optimizer_make_moments(optimizer, i, 0);
  }
  qsort(matrices, (size_t)total, sizeof *matrices, by_round);
  const autocast_state outer = autocast;
  autocast = (autocast_state){0};
  for (int first = 0, count = 0; done && first < total; first += count) {
    count = round_length(matrices + first, total - first);
    gt_scope scope = gt_scope_begin();
    done = run_round(caller, matrices + first, count, scale);
    gt_scope_end(scope);
  }
  autocast = outer;
  free(matrices);
  if (!done)
    return FAILED;
  return handle_is_none(scale) ? GT_NONE : gt_sign(scale);
}
