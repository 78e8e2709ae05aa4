/* gt_mixture_of_experts against a loop in f64, at sizes that a GPU's fastest kernels take. */
#include "tests/engine/job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 16, HIDDEN = 32, CHOSEN = 4, MOST_EXPERTS = 9, MOST_TOKENS = 42 };
enum { MOST = MOST_EXPERTS * 2 * HIDDEN * WIDTH };
enum { X, WEIGHTS, GATE_UP, DOWN, FLOATS };

typedef enum habit { AT_RANDOM, ALL_ONE_EXPERT, EACH_TWICE, NEVER_THE_FIRST, HABITS } habit;

typedef struct problem {
  int64_t experts, tokens;
  int64_t choices[MOST_TOKENS * CHOSEN];
  double seed[MOST_TOKENS * WIDTH], result[MOST_TOKENS * WIDTH];
  double in[FLOATS][MOST], gradient[FLOATS][MOST];
} problem;

static problem p;

static void follow_choice(int64_t pair) {
  const int64_t token = pair / CHOSEN * WIDTH;
  const double weight = p.in[WEIGHTS][pair];
  for (int64_t h = 0; h < HIDDEN; h++) {
    const int64_t rows[] = {(2 * p.choices[pair] * HIDDEN + h) * WIDTH,
                            ((2 * p.choices[pair] + 1) * HIDDEN + h) * WIDTH};
    const int64_t column = p.choices[pair] * WIDTH * HIDDEN + h;
    double gate = 0;
    double up = 0;
    double back = 0;
    for (int64_t w = 0; w < WIDTH; w++) {
      gate += p.in[GATE_UP][rows[0] + w] * p.in[X][token + w];
      up += p.in[GATE_UP][rows[1] + w] * p.in[X][token + w];
      back += p.in[DOWN][column + w * HIDDEN] * p.seed[token + w];
    }
    const double sigmoid = 1 / (1 + exp(-gate));
    const double slopes[] = {up * sigmoid * (1 + gate - gate * sigmoid), gate * sigmoid};
    p.gradient[WEIGHTS][pair] += back * slopes[1] * up;
    for (int64_t w = 0; w < WIDTH; w++) {
      p.result[token + w] += weight * slopes[1] * up * p.in[DOWN][column + w * HIDDEN];
      p.gradient[DOWN][column + w * HIDDEN] += weight * slopes[1] * up * p.seed[token + w];
      for (int half = 0; half < 2; half++) {
        p.gradient[GATE_UP][rows[half] + w] += weight * back * slopes[half] * p.in[X][token + w];
        p.gradient[X][token + w] += weight * back * slopes[half] * p.in[GATE_UP][rows[half] + w];
      }
    }
  }
}

static void choose_again(habit how) {
  memset(p.result, 0, sizeof p.result);
  memset(p.gradient, 0, sizeof p.gradient);
  for (int64_t pair = 0; pair < p.tokens * CHOSEN; pair++) {
    p.choices[pair] = how == ALL_ONE_EXPERT ? p.experts - 1
                      : how == EACH_TWICE && pair % 2
                          ? p.choices[pair - 1]
                          : test_between(how == NEVER_THE_FIRST ? p.experts / 2 : 0, p.experts - 1);
    follow_choice(pair);
  }
}

/* bf16 holds the values exactly. */
static void draw_problem(int64_t experts, int64_t tokens, habit how) {
  p.experts = experts;
  p.tokens = tokens;
  for (int i = 0; i < FLOATS * MOST; i++)
    p.in[i / MOST][i % MOST] = (double)test_between(-12, 12) / 16;
  for (int i = 0; i < MOST_TOKENS * WIDTH; i++)
    p.seed[i] = (double)test_between(-12, 12) / 16;
  choose_again(how);
}

typedef struct setting {
  gt_layout tokens;
  gt_layout experts; /* S(0) splits the experts, and S(1) their hidden size */
  gt_dtype dtype;    /* f16 and bf16 stand for autocast */
  bool has_halves_apart, recomputes;
  gt_sharding zero;
} setting;

typedef struct layer {
  setting how;
  gt_tensor in[FLOATS], choices, seed;
} layer;

static gt_tensor place(const double *values, gt_shape shape, gt_dtype dtype, gt_layout layout) {
  return gt_cast(gt_from_host(values, shape, GT_F64, layout), dtype);
}

static gt_layout with_hidden_at(gt_layout layout, int dim) {
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    layout.sbp[axis] = layout.sbp[axis] == GT_S(1) ? GT_S(dim) : layout.sbp[axis];
  return layout;
}

static gt_tensor current_choices(gt_layout layout) {
  return gt_from_host(p.choices, GT_SHAPE(p.tokens, CHOSEN), GT_I64, layout);
}

static layer make_layer(setting s) {
  const gt_dtype dtype = s.dtype == GT_F64 ? GT_F64 : GT_F32;
  const gt_shape shapes[] = {GT_SHAPE(p.tokens, WIDTH), GT_SHAPE(p.tokens, CHOSEN),
                             s.has_halves_apart ? GT_SHAPE(p.experts, 2, HIDDEN, WIDTH)
                                                : GT_SHAPE(p.experts, 2 * HIDDEN, WIDTH),
                             GT_SHAPE(p.experts, WIDTH, HIDDEN)};
  const gt_layout layouts[] = {s.tokens, s.tokens,
                               with_hidden_at(s.experts, 1 + s.has_halves_apart),
                               with_hidden_at(s.experts, 2)};
  layer l = {s, .choices = current_choices(s.tokens),
             .seed = place(p.seed, shapes[X], dtype, s.tokens)};
  for (int i = 0; i < FLOATS; i++) {
    l.in[i] = place(p.in[i], shapes[i], dtype, layouts[i]);
    if (i >= GATE_UP)
      l.in[i] = gt_sharded_parameter(l.in[i], layouts[i],
                                     GT_OPTIONS(gt_sharding_options, .level = s.zero));
    else
      gt_set_requires_grad(l.in[i], true);
  }
  return l;
}

static gt_tensor mix(const gt_tensor *in, void *context) {
  const layer *l = context;
  return gt_mixture_of_experts(in[X], l->choices, in[WEIGHTS], l->in[GATE_UP], l->in[DOWN], NULL);
}

static gt_tensor forward_and_backward(layer *l) {
  const bool is_low = l->how.dtype == GT_F16 || l->how.dtype == GT_BF16;
  if (is_low)
    gt_autocast_begin(test_device, l->how.dtype);
  const gt_tensor y = l->how.recomputes ? gt_recompute(mix, l->in, 2, l) : mix(l->in, l);
  if (is_low)
    gt_autocast_end();
  CHECK(gt_dtype_of(y) == l->how.dtype);
  gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = l->seed));
  return y;
}

static void check_close(const char *what, gt_tensor t, const double *wanted, double times,
                        gt_dtype dtype) {
  static double got[MOST];
  const gt_shape shape = gt_shape_of(t);
  int64_t count = 1;
  for (int d = 0; d < shape.ndim; d++)
    count *= shape.dims[d];
  if (!CHECK(gt_to_host(t, GT_F64, got, (size_t)count * sizeof *got)))
    return;
  double error = 0;
  double size = 0;
  for (int64_t i = 0; i < count; i++) {
    error += pow(got[i] - times * wanted[i], 2);
    size += pow(times * wanted[i], 2);
  }
  const double tolerance = dtype == GT_F64 ? 1e-13 : dtype == GT_F32 ? 1e-5 : 0.012;
  check_at(__FILE__, __LINE__, sqrt(error) <= tolerance * sqrt(size), "%s is off by %g of its size",
           what, sqrt(error / size));
}

static void check_layer(const layer *l, gt_tensor y, int passes) {
  const char *names[] = {"dx", "dweights", "dgate_up", "ddown"};
  check_close("the result", y, p.result, 1, l->how.dtype);
  for (int i = 0; i < FLOATS; i++)
    check_close(names[i], gt_grad(l->in[i]), p.gradient[i], passes, l->how.dtype);
}

/* The second pass adds to the gradients. */
static void check_setting(setting s) {
  const gt_scope scope = gt_scope_begin();
  layer l = make_layer(s);
  forward_and_backward(&l);
  check_layer(&l, forward_and_backward(&l), 2);
  gt_scope_end(scope);
}

static const gt_sbp SBPS[] = {GT_B, GT_S(0), GT_S(1)};

/* With 9 experts on 4 ranks, the last expert's rank needs three buffers for all the rows. */
static void any_routing_matches_the_loop(void **state) {
  const int64_t sizes[][2] = {{MOST_EXPERTS, MOST_TOKENS}, {2, 3}};
  for (int n = 0; n < 2 * HABITS; n++) {
    draw_problem(sizes[n % 2][0], sizes[n % 2][1], (habit)(n / 2));
    for (int form = 0; form < (gt_world_size() > 1 ? 6 : 1); form++) {
      job_case("problem %d, form %d", n, form);
      setting s = {ALL(SBPS[form / 3]), ALL(SBPS[form % 3]), GT_F64, .has_halves_apart = n % 4 < 2};
      if (n % 2 || form % 3 == 1 || test_device == GT_CPU)
        check_setting(s);
      s.dtype = n % 2 ? GT_F16 : GT_BF16;
      check_setting(s);
    }
  }
}

static void every_layout_on_two_axes_matches_the_loop(void **state) {
  const int rows = gt_world_size() > 1 ? 2 : 1;
  const gt_placement mesh =
      gt_placement_create(test_device, GT_SHAPE(rows, gt_world_size() / rows), NULL);
  draw_problem(5, 11, AT_RANDOM);
  for (int n = 0; n < 36; n++) {
    job_case("layouts %d", n);
    check_setting((setting){GT_ON(mesh, SBPS[n % 2], SBPS[n / 2 % 2]),
                            GT_ON(mesh, SBPS[n / 4 % 3], SBPS[n / 12]), n % 5 ? GT_F32 : GT_BF16,
                            .has_halves_apart = n % 3 == 0, .recomputes = n % 7 < 3,
                            .zero = n / 4 % 3 == 0 ? (gt_sharding)(3 - n % 4) : GT_SHARD_NOTHING});
  }
}

static void tokens_that_are_gathered_come_back_split(void **state) {
  draw_problem(MOST_EXPERTS, MOST_TOKENS, AT_RANDOM);
  layer l = make_layer((setting){ALL(GT_S(0)), ALL(GT_S(0)), GT_F32});
  CHECK(gt_layout_of(mix(l.in, &l)).sbp[0] == GT_S(0));
}

static gt_tensor step(void *context) {
  layer *l = context;
  for (int i = 0; i < FLOATS; i++)
    gt_zero_grad(l->in[i]);
  return forward_and_backward(l);
}

static void a_captured_step_follows_new_choices(void **state) {
  draw_problem(MOST_EXPERTS, MOST_TOKENS, AT_RANDOM);
  for (int form = 0; form < 2; form++) {
    layer l = make_layer((setting){ALL(GT_S(0)), ALL(SBPS[form]), GT_BF16});
    gt_graph *graph = gt_graph_create(step, &l);
    for (int run = 0; run < HABITS; run++) {
      job_case("form %d, run %d", form, run);
      choose_again((habit)(HABITS - 1 - run));
      CHECK(gt_write(l.choices, NULL, current_choices(l.how.tokens)));
      check_layer(&l, gt_graph_run(graph), 1);
    }
    gt_graph_destroy(graph);
  }
}

static void gradients_repeat_bit_for_bit(void **state) {
  draw_problem(MOST_EXPERTS, MOST_TOKENS, EACH_TWICE);
  layer l = make_layer((setting){ALL(GT_B), ALL(GT_S(0)), GT_BF16});
  gt_tensor first[FLOATS];
  step(&l);
  for (int i = 0; i < FLOATS; i++)
    first[i] = gt_contiguous(gt_grad(l.in[i]));
  step(&l);
  for (int i = 0; i < FLOATS; i++)
    CHECK_VALUES(gt_sum(gt_ne(first[i], gt_grad(l.in[i])), GT_ALL_DIMS, false), 0);
}

static void bad_arguments_are_refused(void **state) {
  draw_problem(3, 5, AT_RANDOM);
  layer l = make_layer((setting){ALL(GT_B), ALL(GT_B), GT_F32});
  const gt_tensor *in = l.in;
  CHECK_NO_TENSOR(
      gt_mixture_of_experts(in[X], in[WEIGHTS], in[WEIGHTS], in[GATE_UP], in[DOWN], NULL),
      "*choices must be i32 or i64*");
  CHECK_NO_TENSOR(gt_mixture_of_experts(in[X], l.choices, gt_slice(in[WEIGHTS], 0, 0, 1, 1),
                                        in[GATE_UP], in[DOWN], NULL),
                  "*every token needs its own*");
  CHECK_NO_TENSOR(gt_mixture_of_experts(in[X], l.choices, in[WEIGHTS],
                                        gt_slice(in[GATE_UP], 1, 0, HIDDEN, 1), in[DOWN], NULL),
                  "*twice the hidden size*");
  CHECK_NO_TENSOR(gt_mixture_of_experts(in[X], l.choices, in[WEIGHTS], in[GATE_UP],
                                        gt_transpose(in[DOWN], 1, 2), NULL),
                  "*must be equal*down is ?experts, width, hidden?");
  const int64_t bad[] = {3, -1, (int64_t)1 << 32};
  for (int i = 0; gt_world_size() == 1 && i < COUNT_OF(bad); i++) { /* it ends a larger job */
    p.choices[7] = bad[i];
    l.choices = current_choices(l.how.tokens);
    CHECK_RAISES((mix(in, &l), gt_synchronize()), "*choice * is out of range for 3 experts");
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(any_routing_matches_the_loop),
                                     JOB_TEST(every_layout_on_two_axes_matches_the_loop),
                                     JOB_TEST(tokens_that_are_gathered_come_back_split),
                                     JOB_TEST(a_captured_step_follows_new_choices),
                                     JOB_TEST(gradients_repeat_bit_for_bit),
                                     JOB_TEST(bad_arguments_are_refused)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
