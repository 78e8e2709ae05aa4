/* Small inputs on which distributed tensors are known to go wrong. It runs on four ranks. */
#include "tests/engine/job.h"

#include <math.h>

#define ROUNDING 1e-5

typedef struct numbers {
  int count;
  const double *items;
} numbers;

#define NUMBERS(...) ((numbers){COUNT_OF(((double[]){__VA_ARGS__})), (double[]){__VA_ARGS__}})
#define CHECK_CLOSE(t, ...)                                                                        \
  CHECK_ARRAY(t, NUMBERS(__VA_ARGS__).items, NUMBERS(__VA_ARGS__).count, ROUNDING)

/* `parts` has what each rank should hold. */
static void check_parts(gt_tensor t, const numbers *parts) {
  CHECK_ARRAY(gt_to_local(t), parts[gt_rank()].items, parts[gt_rank()].count, 0);
}

/* 0, 1, 2 and so on. */
static gt_tensor counting(gt_shape shape, gt_layout layout) {
  double items[MOST_TEST_ELEMENTS];
  for (int i = 0; i < MOST_TEST_ELEMENTS; i++)
    items[i] = i;
  return tensor_of(items, shape, GT_F32, layout);
}

static gt_tensor sum_all(gt_tensor t) {
  return gt_sum(t, GT_ALL_DIMS, false);
}

static gt_layout on_ranks(int count, gt_sbp sbp) {
  return GT_ON(gt_placement_create(test_device, GT_SHAPE(count), NULL), sbp);
}

static gt_layout on_square(gt_sbp first, gt_sbp second) {
  return GT_ON(gt_placement_create(test_device, GT_SHAPE(2, 2), NULL), first, second);
}

static gt_layout one_rank(void) {
  return on_ranks(1, GT_B);
}

/* A vector from the parts that ranks 0 and 1 hold. */
static gt_tensor from_two(gt_sbp sbp, numbers first, numbers second) {
  numbers mine = gt_rank() == 0 ? first : second;
  gt_tensor local = tensor_of(mine.items, GT_SHAPE(mine.count), GT_F32, HERE);
  return gt_to_global(local, on_ranks(2, sbp));
}

static void a_scalar_is_added_to_a_partial_sum_once(void **state) {
  CHECK_VALUES(gt_add(from_two(GT_P, NUMBERS(1), NUMBERS(2)), gt_scalar(10)), 13);
}

static void a_partial_sum_is_reduced_before_it_is_rounded(void **state) {
  CHECK_VALUES(gt_cast(from_two(GT_P, NUMBERS(0.6), NUMBERS(0.6)), GT_I32), 1);
  gt_tensor half = from_two(GT_P, NUMBERS(10000.5), NUMBERS(-10000));
  CHECK_VALUES(gt_cast(half, GT_BF16), 0.5);

  gt_tensor one = gt_ones(GT_SHAPE(1), GT_F32, on_ranks(2, GT_B));
  gt_autocast_begin(test_device, GT_BF16);
  gt_tensor product = gt_matmul(half, one);
  gt_autocast_end();
  CHECK_VALUES(product, 0.5);
}

static void a_partial_sum_is_reduced_before_what_is_not_linear(void **state) {
  gt_tensor x = from_two(GT_P, NUMBERS(5, -3), NUMBERS(-4, 4));
  CHECK_VALUES(gt_max(x, GT_ALL_DIMS, false), 1);
  CHECK_VALUES(gt_relu(x), 1, 1);
  float read[2] = {0};
  gt_to_host(x, GT_F32, read, sizeof read);
  CHECK(read[0] == 1 && read[1] == 1);
}

static gt_tensor split_of(gt_dtype dtype, numbers items) {
  return tensor_of(items.items, GT_SHAPE(items.count), dtype, on_ranks(2, GT_S(0)));
}

static void a_partial_sum_passes_only_what_keeps_its_parts_finite(void **state) {
  gt_tensor sum = sum_all(split_of(GT_F32, NUMBERS(1, 2, 0, 0)));
  gt_layout whole = on_ranks(2, GT_B);
  CHECK(gt_item(gt_div(sum, gt_integer(0))) == INFINITY);
  CHECK(gt_item(gt_mul(sum, gt_scalar(INFINITY))) == INFINITY);
  CHECK(gt_item(gt_div(sum, gt_zeros(GT_SCALAR, GT_F32, whole))) == INFINITY);
  CHECK(gt_item(gt_mul(gt_full(GT_SCALAR, -INFINITY, GT_F32, whole), sum)) == -INFINITY);
  CHECK_VALUES(gt_mul(from_two(GT_P, NUMBERS(1e9), NUMBERS(-1e9)), gt_scalar(1e30)), 0);
  gt_tensor half =
      gt_to_global(gt_cast(gt_to_local(from_two(GT_P, NUMBERS(6000), NUMBERS(-5992))), GT_F16),
                   on_ranks(2, GT_P));
  CHECK_VALUES(gt_mul(half, gt_integer(100)), 800);
  CHECK_VALUES(gt_div(half, gt_scalar(0.0078125)), 1024);

  gt_collective_reset();
  gt_mul(gt_div(sum, gt_integer(3)), gt_scalar(65536));
  gt_mul(gt_div(half, gt_integer(3)), gt_ones(GT_SCALAR, GT_BOOL, whole));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
}

static void a_sum_in_16_bits_is_rounded_once(void **state) {
  CHECK_VALUES(sum_all(split_of(GT_F16, NUMBERS(6e4, 6e4, -6e4, -6e4))), 0);
  gt_tensor close = split_of(GT_F16, NUMBERS(3e3, 3e3, -3e3, -2990));
  CHECK_VALUES(gt_mul(sum_all(close), gt_integer(100)), 1000);
  CHECK_VALUES(gt_mean(close, GT_ALL_DIMS, false), 2.5);
  CHECK_EQUAL(gt_dtype_of(sum_all(close)), GT_F16);
  CHECK_VALUES(sum_all(split_of(GT_BF16, NUMBERS(256, 1, -256, 0))), 1);
}

static void a_16_bit_loss_and_its_gradients_are_reduced_no_sooner(void **state) {
  gt_tensor x = split_of(GT_BF16, NUMBERS(1, 2, 3, 4));
  gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(1), GT_BF16, on_ranks(2, GT_B)));
  gt_collective_reset();
  gt_backward_with(gt_mse_loss(gt_add(x, w), x, GT_REDUCE_MEAN),
                   GT_OPTIONS(gt_backward_options, .more_follow = true));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
  CHECK_VALUES(gt_grad(w), 2);
}

static void a_standard_deviation_of_zero_has_no_gradient(void **state) {
  gt_tensor same = gt_parameter(split_of(GT_F32, NUMBERS(0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1)));
  gt_backward(gt_std(same, GT_ALL_DIMS, 1, false));
  CHECK_VALUES(gt_grad(same), 0, 0, 0, 0, 0, 0, 0);
  CHECK_VALUES(gt_std(split_of(GT_F16, NUMBERS(-300, 0, 300)), GT_ALL_DIMS, 1, false), 300);
}

static void the_mean_of_uneven_shards_is_no_mean_of_means(void **state) {
  gt_tensor x = from_two(GT_S(0), NUMBERS(1, 2), NUMBERS(6));
  CHECK_CLOSE(gt_mean(x, GT_ALL_DIMS, false), 3);
}

static void a_rank_may_have_only_ignored_targets(void **state) {
  gt_layout rows = on_ranks(2, GT_S(0));
  gt_tensor logits = gt_parameter(
      tensor_of((double[]){0, 0, 0, log(3), 5, 1, 2, 7}, GT_SHAPE(4, 2), GT_F32, rows));
  const int64_t labels[] = {0, 0, GT_IGNORED_LABEL, GT_IGNORED_LABEL};
  gt_tensor loss = gt_cross_entropy(logits, gt_from_host(labels, GT_SHAPE(4), GT_I64, rows), NULL);
  CHECK_CLOSE(loss, (log(2) + log(4)) / 2);
  gt_backward(loss);
  CHECK_CLOSE(gt_grad(logits), -0.25, 0.25, -0.375, 0.375, 0, 0, 0, 0);
}

static void nested_uneven_rows_reach_every_layout(void **state) {
  const numbers shards[] = {NUMBERS(0, 1, 2, 3), NUMBERS(4, 5), NUMBERS(6, 7), NUMBERS(8, 9)};
  const gt_sbp sbps[] = {GT_B, GT_S(0), GT_S(1), GT_P};
  gt_layout nested = on_square(GT_S(0), GT_S(0));
  gt_tensor x = counting(GT_SHAPE(5, 2), nested);
  check_parts(x, shards);
  for (int i = 0; i < COUNT_OF(sbps); i++) {
    for (int j = 0; j < COUNT_OF(sbps); j++) {
      gt_tensor moved = gt_to_global(x, on_square(sbps[i], sbps[j]));
      CHECK_VALUES(moved, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9);
      check_parts(gt_to_global(moved, nested), shards);
    }
  }
}

static void dropping_the_outer_split_is_not_an_all_gather(void **state) {
  gt_tensor x = counting(GT_SHAPE(4), on_square(GT_S(0), GT_S(0)));
  check_parts(gt_to_global(x, on_square(GT_B, GT_S(0))),
              (numbers[]){NUMBERS(0, 1), NUMBERS(2, 3), NUMBERS(0, 1), NUMBERS(2, 3)});
}

/* Gives the gradients of three parameters, flattened and joined, and the loss after them. */
static gt_tensor small_network(gt_layout x_layout, gt_shape x_shape) {
  gt_layout whole = gt_layout_broadcast(x_layout.placement);
  gt_manual_seed(1);
  gt_tensor x = gt_randn(x_shape, GT_F32, x_layout);
  gt_tensor weight = gt_parameter(gt_randn(GT_SHAPE(4, 4), GT_F32, whole));
  gt_tensor gain = gt_parameter(gt_randn(GT_SHAPE(4), GT_F32, whole));
  gt_tensor bias = gt_parameter(gt_randn(GT_SHAPE(4), GT_F32, whole));
  gt_tensor y = gt_linear(gt_layer_norm(x, gain, bias, NULL), weight, GT_NONE);
  gt_tensor loss = gt_mean(gt_sin(y), GT_ALL_DIMS, false);
  gt_backward(loss);
  gt_tensor all[] = {gt_reshape(gt_grad(weight), GT_SHAPE(-1)), gt_grad(gain), gt_grad(bias),
                     gt_reshape(loss, GT_SHAPE(1))};
  return gt_concat(all, COUNT_OF(all), 0);
}

/* tests/ops takes two rows through every op. New memory is NaN here, so a stale part would show. */
static void ranks_with_no_rows_add_nothing_to_gradients(void **state) {
  CHECK_SAME(small_network(on_ranks(4, GT_S(0)), GT_SHAPE(2, 4)),
             small_network(one_rank(), GT_SHAPE(2, 4)), ROUNDING);
}

static void a_split_sequence_sums_the_norm_gradients(void **state) {
  CHECK_SAME(small_network(on_ranks(4, GT_S(1)), GT_SHAPE(2, 7, 4)),
             small_network(one_rank(), GT_SHAPE(2, 7, 4)), ROUNDING);
}

static void reshaping_uneven_shards_moves_no_element(void **state) {
  gt_tensor x = counting(GT_SHAPE(6, 4), on_ranks(4, GT_S(0)));
  const gt_shape shapes[] = {GT_SHAPE(24), GT_SHAPE(3, 8), GT_SHAPE(2, 3, 4)};
  for (int i = 0; i < COUNT_OF(shapes); i++)
    CHECK_SAME(gt_reshape(x, shapes[i]), counting(shapes[i], one_rank()), ROUNDING);
}

static void shards_follow_the_order_of_the_placement(void **state) {
  gt_placement shuffled = gt_placement_create(test_device, GT_SHAPE(3), (int[]){2, 0, 3});
  const numbers shards[] = {NUMBERS(2, 3), {0}, NUMBERS(0, 1), NUMBERS(4)};
  check_parts(counting(GT_SHAPE(5), GT_ON(shuffled, GT_S(0))), shards);
  gt_tensor x = counting(GT_SHAPE(5), on_ranks(4, GT_S(0)));
  check_parts(gt_to_global(x, GT_ON(shuffled, GT_S(0))), shards);
}

static void a_split_inner_dimension_adds_the_bias_once(void **state) {
  gt_tensor x = counting(GT_SHAPE(2, 4), on_ranks(4, GT_S(1)));
  gt_tensor weight = gt_parameter(gt_ones(GT_SHAPE(2, 4), GT_F32, on_ranks(4, GT_S(1))));
  gt_tensor bias =
      gt_parameter(tensor_of((double[]){100, 200}, GT_SHAPE(2), GT_F32, on_ranks(4, GT_B)));
  gt_tensor y = gt_linear(x, weight, bias);
  CHECK_EQUAL(gt_layout_of(y).sbp[0], GT_P);
  CHECK_VALUES(y, 106, 206, 122, 222);
  gt_backward(sum_all(y));
  CHECK_VALUES(gt_grad(bias), 2, 2);
}

static void clipping_counts_a_replicated_gradient_once(void **state) {
  const gt_layout layouts[] = {on_ranks(4, GT_B), on_ranks(4, GT_S(0)), on_square(GT_B, GT_S(0))};
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    gt_tensor w = gt_parameter(gt_zeros(GT_SHAPE(2), GT_F32, layouts[i]));
    gt_backward(sum_all(gt_mul(w, tensor_of((double[]){3, 4}, GT_SHAPE(2), GT_F32, layouts[i]))));
    CHECK_VALUES(gt_clip_grad_norm(&w, 1, 1), 5);
    CHECK_CLOSE(gt_grad(w), 0.6, 0.8);
  }
}

/* Normal values, and under them a dropout mask. */
static gt_tensor random_values(gt_layout layout) {
  gt_manual_seed(7);
  gt_tensor normal = gt_randn(GT_SHAPE(8, 12), GT_F32, layout);
  gt_tensor mask = gt_dropout(gt_ones(GT_SHAPE(8, 12), GT_F32, layout), 0.5);
  return gt_stack((gt_tensor[]){normal, mask}, 2, 0);
}

static void random_values_do_not_depend_on_the_layout(void **state) {
  gt_tensor wanted = random_values(one_rank());
  CHECK_SAME(random_values(on_ranks(4, GT_S(0))), wanted, 0);
  CHECK_SAME(random_values(on_ranks(4, GT_S(1))), wanted, 0);
  gt_tensor mask = gt_slice(wanted, 0, 1, 2, 1);
  gt_tensor differing = gt_ne(gt_slice(mask, 1, 0, 2, 1), gt_slice(mask, 1, 2, 4, 1));
  CHECK_VALUES(gt_any(differing, GT_ALL_DIMS, false), 1);
}

static void a_tied_weight_gets_both_gradients_in_one_reduction(void **state) {
  gt_layout rows = on_ranks(4, GT_S(0));
  gt_tensor table = gt_parameter(counting(GT_SHAPE(3, 2), on_ranks(4, GT_B)));
  gt_tensor ids = gt_from_host((int64_t[]){0, 0, 2, 1}, GT_SHAPE(4), GT_I64, rows);
  gt_tensor loss = sum_all(gt_linear(gt_embedding(table, ids), table, GT_NONE));
  gt_collective_reset();
  gt_backward(loss);
  gt_tensor gradient = gt_grad(table);
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 1);
  /* Each row gets the embeddings' sum, [6, 10], and the table's sum, [6, 9], for each lookup. */
  CHECK_VALUES(gradient, 18, 28, 12, 19, 12, 19);
}

/* Each may move a few numbers for each of the four rows, but never a share of the 1000 classes. */
static void a_split_vocabulary_is_never_gathered(void **state) {
  enum { ROWS = 4, CLASSES = 1000 };
  gt_tensor table = gt_parameter(gt_randn(GT_SHAPE(CLASSES, 2), GT_F32, on_ranks(4, GT_S(0))));
  gt_tensor ids = gt_randint(0, CLASSES, GT_SHAPE(ROWS), GT_I64, on_ranks(4, GT_B));
  gt_collective_reset();
  gt_tensor logits = gt_linear(gt_tanh(gt_embedding(table, ids)), table, GT_NONE);
  gt_tensor spread = gt_mul(gt_softmax(logits, -1), gt_log_softmax(logits, -1));
  CHECK(gt_backward(gt_add(gt_cross_entropy(logits, ids, NULL), sum_all(spread))));
  int64_t shard_bytes = ROWS * CLASSES / 4 * (int64_t)sizeof(float);
  CHECK(gt_collective_bytes(GT_ANY_COLLECTIVE) < shard_bytes / 2);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_scalar_is_added_to_a_partial_sum_once),
      JOB_TEST(a_partial_sum_is_reduced_before_it_is_rounded),
      JOB_TEST(a_partial_sum_is_reduced_before_what_is_not_linear),
      JOB_TEST(a_partial_sum_passes_only_what_keeps_its_parts_finite),
      JOB_TEST(a_sum_in_16_bits_is_rounded_once),
      JOB_TEST(a_16_bit_loss_and_its_gradients_are_reduced_no_sooner),
      JOB_TEST(a_standard_deviation_of_zero_has_no_gradient),
      JOB_TEST(the_mean_of_uneven_shards_is_no_mean_of_means),
      JOB_TEST(a_rank_may_have_only_ignored_targets),
      JOB_TEST(nested_uneven_rows_reach_every_layout),
      JOB_TEST(dropping_the_outer_split_is_not_an_all_gather),
      JOB_TEST(ranks_with_no_rows_add_nothing_to_gradients),
      JOB_TEST(a_split_sequence_sums_the_norm_gradients),
      JOB_TEST(reshaping_uneven_shards_moves_no_element),
      JOB_TEST(shards_follow_the_order_of_the_placement),
      JOB_TEST(a_split_inner_dimension_adds_the_bias_once),
      JOB_TEST(clipping_counts_a_replicated_gradient_once),
      JOB_TEST(random_values_do_not_depend_on_the_layout),
      JOB_TEST(a_tied_weight_gets_both_gradients_in_one_reduction),
      JOB_TEST(a_split_vocabulary_is_never_gathered),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
