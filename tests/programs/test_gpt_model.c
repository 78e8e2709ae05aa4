/* The GPT of the examples: what it communicates, what a paragraph sees, and its key-value cache. */
#include "examples/gpt/sample.h"
#include "examples/gpt/text.h"
#include "tests/support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CONTEXT = 12, WIDTH = 32, LAYERS = 3, ROWS = 4 };

static gpt create(int dp, int tp) {
  gt_manual_seed(1);
  return gpt_create((gpt_config){TEXT_VOCABULARY, CONTEXT, WIDTH, .heads = 4, .layers = LAYERS},
                    (gpt_plan){test_device, dp, tp});
}

/* A new model all but ignores its context. This one depends on every token that it sees. */
static gpt create_sensitive(void) {
  int dp = gt_world_size() == 4 ? 2 : 1;
  gpt model = create(dp, gt_world_size() / dp);
  gt_set_grad_enabled(false);
  for (int i = 0; i < gt_model_parameter_count(model.parameters); i++) {
    gt_tensor parameter = gt_model_parameters(model.parameters)[i];
    gt_tensor noise = gt_randn(gt_shape_of(parameter), GT_F32, gt_layout_of(parameter));
    gt_write(parameter, NULL, gt_add(parameter, gt_mul(noise, gt_scalar(0.3))));
  }
  return model;
}

static gt_tensor random_ids(int64_t rows, gt_layout layout) {
  return gt_randint(0, TEXT_VOCABULARY, GT_SHAPE(rows, CONTEXT), GT_I32, layout);
}

typedef struct traffic {
  int64_t all_reduces, bytes;
} traffic;

static traffic take_traffic(void) {
  traffic t = {gt_collective_count(GT_ALL_REDUCE), gt_collective_bytes(GT_ALL_REDUCE)};
  assert_int_equal(gt_collective_count(GT_ANY_COLLECTIVE), t.all_reduces);
  gt_collective_reset();
  return t;
}

static int64_t shard_bytes(gt_tensor t) {
  gt_shard shard;
  gt_shard_of(t, NULL, &shard);
  int64_t bytes = (int64_t)gt_dtype_size(shard.dtype);
  for (int d = 0; d < shard.shape.ndim; d++)
    bytes *= shard.shape.dims[d];
  return bytes;
}

static void assert_traffic(int dp, int tp, gt_dtype dtype) {
  gpt model = create(dp, tp);
  const int parameters = gt_model_parameter_count(model.parameters);
  gt_optimizer *adamw = gt_adamw(gt_model_parameters(model.parameters), parameters, NULL);
  gpt_batch batch = {random_ids(ROWS, gpt_batch_layout(&model, 0)),
                     random_ids(ROWS, gpt_batch_layout(&model, 0))};
  gt_collective_reset();
  if (dtype != GT_F32)
    gt_autocast_begin(test_device, dtype);
  gt_tensor loss = gpt_loss(&model, &batch, 0.1);
  if (dtype != GT_F32)
    gt_autocast_end();
  traffic forward = take_traffic();
  gt_backward(loss);
  gt_optimizer_step(adamw);
  traffic backward = take_traffic();

  /* Tensor parallelism sums one activation for each branch, in each direction. */
  int64_t branches = tp > 1 ? 2 * LAYERS : 0;
  int64_t activations = branches * (ROWS / dp) * CONTEXT * WIDTH * (int64_t)gt_dtype_size(dtype);
  /* Data parallelism sums the number of targets, and then each gradient once. */
  int64_t counts = dp > 1;
  int64_t gradients = dp > 1 ? parameters : 0;
  int64_t gradient_bytes = 0;
  for (int i = 0; i < gradients; i++)
    gradient_bytes += shard_bytes(gt_model_parameters(model.parameters)[i]);

  assert_int_equal(forward.all_reduces, branches + counts);
  assert_in_range(forward.bytes, activations, activations + counts * sizeof(double));
  assert_int_equal(backward.all_reduces, branches + gradients);
  assert_int_equal(backward.bytes, activations + gradient_bytes);
  gt_optimizer_destroy(adamw);
  gpt_destroy(&model);
}

static void data_parallel_reduces_each_gradient_once(void **state) {
  assert_traffic(gt_world_size(), 1, GT_F32);
  assert_traffic(gt_world_size(), 1, GT_BF16);
}

static void tensor_parallel_reduces_twice_in_a_block_each_way(void **state) {
  assert_traffic(1, gt_world_size(), GT_F32);
  assert_traffic(1, gt_world_size(), GT_BF16);
  if (gt_world_size() == 4)
    assert_traffic(2, 2, GT_BF16);
}

/* The loss over tokens 5 to 8 of a row, which are a paragraph if `packed`. */
static double middle_loss(const gpt *model, const int32_t *ids, bool packed) {
  const int32_t starts[] = {0, 5, 9, CONTEXT, CONTEXT};
  const gt_layout layout = gpt_batch_layout(model, 0);
  int32_t targets[CONTEXT];
  for (int i = 0; i < CONTEXT; i++)
    targets[i] = i >= starts[1] && i < starts[2] ? i : GT_IGNORED_LABEL;
  gpt_batch batch = {gt_from_host(ids, GT_SHAPE(1, CONTEXT), GT_I32, layout),
                     gt_from_host(targets, GT_SHAPE(1, CONTEXT), GT_I32, layout)};
  if (packed)
    batch.starts[0] = gt_from_host(starts, GT_SHAPE(1, COUNT_OF(starts)), GT_I32, layout);
  return gt_item(gpt_loss(model, &batch, 0));
}

static void a_paragraph_sees_only_itself(void **state) {
  gpt model = create_sensitive();
  for (int packed = 0; packed < 2; packed++) {
    const double original = middle_loss(&model, (int32_t[CONTEXT]){0}, packed);
    for (int changed = 0; changed < CONTEXT; changed++) {
      int32_t ids[CONTEXT] = {0};
      ids[changed] = 'x';
      bool seen = changed < 9 && (changed >= 5 || !packed);
      assert_int_equal(fabs(middle_loss(&model, ids, packed) - original) > 1e-5, seen);
    }
  }
  gpt_destroy(&model);
}

/* In this text, the paragraphs are what begins with a capital. */
static text open_paragraphs(void) {
  static const char *const pieces[] = {"A\n\n", "Bcd\nef\n\n\n", "Gh\r\nij\r\n\r\n",
                                       "Klmnopqrstuvwxyz\n\n"};
  static char path[] = "/tmp/gestalt-text-XXXXXX";
  int file = mkstemp(path);
  test_seed(2);
  for (int i = 0; i < 60; i++) {
    const char *piece = pieces[test_between(0, COUNT_OF(pieces) - 1)];
    assert_int_equal(write(file, piece, strlen(piece)), strlen(piece));
  }
  close(file);
  const token_file opened = token_file_of_bytes(path);
  text corpus = text_open(&opened, 1, CONTEXT, true);
  unlink(path);
  return corpus;
}

static void a_batch_has_the_starts_of_its_paragraphs(void **state) {
  enum { MANY = 1000 };
  static uint8_t ids[MANY][CONTEXT];
  static uint8_t targets[MANY][CONTEXT];
  static uint8_t starts[MANY * (CONTEXT + 1)];
  text corpus = open_paragraphs();
  gpt model = create(gt_world_size(), 1);
  gpt_batch batch;
  text_batch(&corpus, corpus.training, &model, MANY, 1, &batch);
  gpt_destroy(&model);
  gt_to_host(batch.ids, GT_U8, ids, sizeof ids);
  gt_to_host(batch.targets, GT_U8, targets, sizeof targets);
  gt_to_host(batch.starts[0], GT_U8, starts, sizeof starts);

  enum { MOST_BYTES = 2000 };
  int64_t tokens[MOST_BYTES];
  uint8_t bytes[MOST_BYTES];
  assert_in_range(corpus.training.size, 1, MOST_BYTES);
  gt_token_file_read(corpus.training.excerpts->file.tokens, 0, corpus.training.size, tokens);
  for (int64_t at = 0; at < corpus.training.size; at++)
    bytes[at] = (uint8_t)tokens[at];

  const int64_t in_row = gt_size(batch.starts[0], 1);
  for (int row = 0; row < MANY; row++) {
    uint8_t window[CONTEXT + 1] = {ids[row][0]};
    memcpy(window + 1, targets[row], CONTEXT);
    assert_memory_equal(window, ids[row], CONTEXT);
    assert_non_null(memmem(bytes, (size_t)corpus.training.size, window, sizeof window));
    int count = 0;
    for (int i = 0; i < CONTEXT; i++)
      if (i == 0 || (window[i] >= 'A' && window[i] <= 'Z'))
        assert_int_equal(starts[row * in_row + count++], i);
    assert_true(count < in_row);
    while (count < in_row)
      assert_int_equal(starts[row * in_row + count++], CONTEXT);
  }
  text_close(&corpus);
}

static void cached_logits_are_the_uncached_ones(void **state) {
  static const int ends[] = {3, 4, 5, 11, CONTEXT};
  gpt model = create_sensitive();
  gt_tensor ids = random_ids(1, gpt_batch_layout(&model, 0));
  gpt_cache cache = gpt_cache_create(&model);
  /* What the unused part of a cache holds has no effect. */
  for (int i = 0; i < LAYERS; i++)
    gt_write(cache.layers[i], NULL, gt_mul(cache.layers[i], gt_scalar(NAN)));
  for (int i = 0; i < COUNT_OF(ends); i++) {
    gt_tensor cached = gpt_next_logits(&model, gt_slice(ids, 1, cache.length, ends[i], 1), &cache);
    gt_tensor plain = gpt_next_logits(&model, gt_slice(ids, 1, 0, ends[i], 1), NULL);
    assert_int_equal(cache.length, ends[i]);
    assert_true(gt_item(gt_norm(gt_sub(cached, plain), 2, GT_ALL_DIMS, false)) <
                1e-5 * gt_item(gt_norm(plain, 2, GT_ALL_DIMS, false)));
  }
  gpt_destroy(&model);
}

static void a_cached_sample_is_the_uncached_one(void **state) {
  enum { LENGTH = 2 * CONTEXT + 3 };
  int32_t samples[3][LENGTH] = {{'a'}, {'a'}, {'b'}};
  gpt model = create_sensitive();
  for (int i = 0; i < 3; i++) {
    gt_manual_seed(3);
    sample_tokens(&model, samples[i], 1, LENGTH, 0.7, i > 0);
  }
  assert_memory_equal(samples[0], samples[1], sizeof samples[0]);
  assert_memory_not_equal(samples[1] + 1, samples[2] + 1, sizeof samples[0] - sizeof(int32_t));
  gpt_destroy(&model);
}

static int record_gradients(void **state) {
  gt_set_grad_enabled(true);
  return 0;
}

int main(int argc, char **argv) {
  if (!test_choose_device(argc, argv))
    return EXIT_SKIPPED;
  gt_init(&argc, &argv);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup(data_parallel_reduces_each_gradient_once, record_gradients),
      cmocka_unit_test_setup(tensor_parallel_reduces_twice_in_a_block_each_way, record_gradients),
      cmocka_unit_test(a_paragraph_sees_only_itself),
      cmocka_unit_test(a_batch_has_the_starts_of_its_paragraphs),
      cmocka_unit_test(cached_logits_are_the_uncached_ones),
      cmocka_unit_test(a_cached_sample_is_the_uncached_one),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  gt_finalize();
  return failures;
}
