/* Random chains of ops and layout changes give the values and gradients of the one-rank run. */
#include "runtime/shape.h"
#include "tests/engine/job.h"
#include "tests/ops/law.h"

#include <stdio.h>

enum { STEPS = 8, LONGEST_DIM = 9, MOST_CHAIN_DIMS = 4, MOST_CHAIN_ELEMENTS = 300 };

/* What a chain draws depends on its seed and its shapes alone, so both runs do the same. */
typedef struct chain {
  uint64_t state;
  bool distributed;
  int count;
  gt_tensor earlier[MOST_OPERANDS + STEPS];
} chain;

static uint64_t draw_seed(chain *c) {
  c->state = c->state * 6364136223846793005U + 1442695040888963407U;
  return c->state >> 24;
}

static int64_t draw(chain *c, int64_t choices) {
  return (int64_t)(draw_seed(c) % (uint64_t)choices);
}

static int64_t draw_dim(chain *c, gt_tensor x) {
  return draw(c, gt_shape_of(x).ndim);
}

static gt_tensor lay_out(chain *c, gt_tensor x, gt_placement placement) {
  uint64_t seed = draw_seed(c);
  return c->distributed ? gt_to_global(x, layout_from_seed(x, placement, seed)) : x;
}

static gt_tensor beside(chain *c, gt_tensor t, gt_tensor x) {
  return lay_out(c, t, gt_layout_of(x).placement);
}

/* An earlier tensor, repeated and cut to a shape, so that gradients meet from several paths. */
static gt_tensor partner(chain *c, gt_tensor x, gt_shape shape) {
  gt_tensor t = c->earlier[draw(c, c->count)];
  gt_shape own = gt_shape_of(t);
  if (!shape_equal(&own, &shape)) {
    int64_t copies = ceil_div(shape_count(&shape), shape_count(&own));
    t = gt_expand(gt_reshape(t, GT_SHAPE(1, -1)), GT_SHAPE(copies, -1));
    t = gt_reshape(gt_slice(gt_reshape(t, GT_SHAPE(-1)), 0, 0, shape_count(&shape), 1), shape);
  }
  return beside(c, t, x);
}

static gt_tensor indices(chain *c, gt_tensor x, gt_shape shape, int64_t limit) {
  gt_layout whole = gt_layout_broadcast(gt_layout_of(x).placement);
  return beside(c, gt_randint(0, limit, shape, GT_I64, whole), x);
}

static gt_tensor change_layout(chain *c, gt_tensor x) {
  return beside(c, x, x);
}

static gt_tensor change_placement(chain *c, gt_tensor x) {
  uint64_t seed = draw_seed(c);
  return lay_out(c, x, c->distributed ? placement_from_seed(test_device, seed) : NULL);
}

static gt_tensor map(chain *c, gt_tensor x) {
  gt_tensor (*const functions[])(gt_tensor) = {gt_neg,  gt_tanh, gt_sin,
                                               gt_gelu, gt_silu, gt_contiguous};
  int64_t choice = draw(c, COUNT_OF(functions) + 3);
  if (choice < COUNT_OF(functions))
    return functions[choice](x);
  if (choice == COUNT_OF(functions))
    return gt_dropout(x, 0.25);
  return choice % 2 ? gt_add(x, gt_scalar(0.3)) : gt_mul(x, gt_scalar(0.7));
}

static gt_tensor combine(chain *c, gt_tensor x) {
  gt_tensor (*const functions[])(gt_tensor, gt_tensor) = {gt_add, gt_sub, gt_mul};
  gt_shape shape = gt_shape_of(x);
  if (draw(c, 2))
    shape.dims[draw_dim(c, x)] = 1;
  gt_tensor y = partner(c, x, shape);
  int64_t choice = draw(c, COUNT_OF(functions) + 1);
  if (choice < COUNT_OF(functions))
    return functions[choice](x, y);
  return gt_where(gt_eq(indices(c, x, shape, 2), gt_integer(0)), x, y);
}

static gt_tensor reduce(chain *c, gt_tensor x) {
  int64_t dim = draw_dim(c, x);
  bool keep = draw(c, 2) || gt_shape_of(x).ndim == 1;
  switch (draw(c, 7)) {
  case 0:
    return gt_sum(x, GT_DIMS(dim), keep);
  case 1:
    return gt_mean(x, GT_DIMS(dim), keep);
  case 2:
    return gt_var(x, GT_DIMS(dim), 0, keep);
  case 3:
    return gt_logsumexp(x, GT_DIMS(dim), keep);
  case 4:
    return gt_softmax(x, dim);
  case 5:
    return gt_log_softmax(x, dim);
  default:
    return gt_cumsum(x, dim);
  }
}

static gt_tensor regroup(chain *c, gt_tensor x) {
  gt_shape old = gt_shape_of(x);
  gt_shape shape = {.ndim = 1 + draw(c, MOST_CHAIN_DIMS), .dims = {1, 1, 1, 1}};
  for (int64_t rest = shape_count(&old), prime = 2; rest > 1; prime++)
    for (; rest % prime == 0; rest /= prime)
      shape.dims[draw(c, shape.ndim)] *= prime;
  return gt_reshape(x, shape);
}

static gt_tensor rearrange(chain *c, gt_tensor x) {
  int64_t dim = draw_dim(c, x);
  int64_t length = gt_size(x, dim);
  gt_shape shape = gt_shape_of(x);
  shape.dims[dim] = 1 + draw(c, LONGEST_DIM);
  int64_t amount = draw(c, length);
  switch (draw(c, 6)) {
  case 0:
    return gt_transpose(x, dim, draw_dim(c, x));
  case 1:
    return gt_slice(x, dim, amount, INT64_MAX, 1 + draw(c, 2));
  case 2:
    return gt_pad(x, dim, -amount, 2, 0.5 * (double)draw(c, 2));
  case 3:
    return gt_concat((gt_tensor[]){x, partner(c, x, shape)}, 2, dim);
  case 4:
    return gt_index_select(x, dim, indices(c, x, GT_SHAPE(shape.dims[dim]), length));
  default:
    return gt_gather(x, dim, indices(c, x, shape, length));
  }
}

static gt_tensor layer(chain *c, gt_tensor x) {
  int64_t in = gt_size(x, -1);
  int64_t out = 1 + draw(c, LONGEST_DIM);
  int64_t choice = draw(c, 3);
  if (choice == 0)
    return gt_tanh(gt_matmul(x, partner(c, x, GT_SHAPE(in, out))));
  gt_tensor weight = partner(c, x, choice == 1 ? GT_SHAPE(out, in) : GT_SHAPE(in));
  gt_tensor bias = partner(c, x, GT_SHAPE(choice == 1 ? out : in));
  if (choice == 1)
    return gt_linear(x, weight, bias);
  return gt_layer_norm(x, weight, bias, GT_OPTIONS(gt_norm_options, .epsilon = 0.1));
}

static gt_tensor run_chain(int seed, const gt_tensor *in, gt_tensor *more) {
  gt_tensor (*const moves[])(chain *, gt_tensor) = {
      change_layout, change_placement, map,     combine,   combine,
      reduce,        regroup,          regroup, rearrange, layer};
  gt_placement placement = gt_layout_of(in[0]).placement;
  gt_placement reference = setting_one_rank(GT_CPU).layouts[0].placement;
  chain c = {.state = (uint64_t)seed, .distributed = placement != reference};
  for (; c.count < MOST_OPERANDS; c.count++)
    c.earlier[c.count] = in[c.count];
  gt_tensor x = in[0];
  for (int step = 0; step < STEPS && !gt_error(); step++) {
    gt_tensor next = moves[draw(&c, COUNT_OF(moves))](&c, x);
    gt_shape shape = gt_shape_of(next);
    if (shape_count(&shape) <= MOST_CHAIN_ELEMENTS)
      x = c.earlier[c.count++] = next;
  }
  return x;
}

static void chains_give_the_one_rank_result(void **state) {
  static problem p;
  bool slow = test_device == GT_CUDA && gt_world_size() > 1;
  int chains = slow ? 40 : gt_world_size() > 4 ? 400 : 1000;
  tally counts = {0};
  for (int i = 0; i < chains; i++) {
    char text[32];
    snprintf(text, sizeof text, "chain(%d)", i);
    op_case c = {"real[m46] real[m46] real[nk] real[k]", text, run_chain};
    test_seed(case_seed(&c));
    c.id = (int)test_between(0, INT32_MAX);
    if (!case_is_chosen(&c))
      continue;
    assert_true(problem_make(&p, &c, PLAIN));
    gt_placement all = gt_placement_all(test_device);
    law_check_sample(&p, i % 2 ? placement_from_seed(test_device, test_random()) : all, 1, &counts);
  }
  tally_report(&counts, "random chains");
  assert_int_equal(counts.refused, 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(chains_give_the_one_rank_result)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
