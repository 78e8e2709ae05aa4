/* Batch norm and pooling of more than 2^32 elements. One image is repeated to fill x, so the last
 * results must match those of that image alone, which other tests pin. It needs 20 GiB on the GPU.
 */
#include "kernels/batch_norm.h"
#include "kernels/pooling.h"
#include "runtime/order.h"
#include "tests/support/arrays.h"

enum { CHANNELS = 64, HEIGHT = 4, WIDTH = 64, IMAGE = CHANNELS * HEIGHT * WIDTH };
enum { IMAGES = (INT64_C(1) << 32) / IMAGE + 3 };

/* x also serves as dy, and each gradient replaces `out`, to save memory. */
typedef struct batch {
  int64_t images;
  array *x, *out, *mask, *statistics, *pooled, *places;
} batch;

static array *pixels(gt_dtype dtype, int64_t rows, int64_t columns) {
  return test_array(dtype, GT_SHAPE(rows, columns), ARRAY_DENSE);
}

static batch repeat(const array *image, int64_t images) {
  int64_t rows = images * HEIGHT * WIDTH;
  batch b = {images,
             pixels(GT_BF16, rows, CHANNELS),
             pixels(GT_BF16, rows, CHANNELS),
             pixels(GT_U8, rows, CHANNELS / mask_bits(GT_BF16, CHANNELS)),
             pixels(GT_F32, 2, CHANNELS),
             pixels(GT_BF16, rows / 4, CHANNELS),
             pixels(GT_U8, rows / 4, CHANNELS)};
  array flat = array_dense(b.x->data, GT_BF16, GT_CUDA, &GT_SHAPE(images, IMAGE));
  array repeated = array_expand(image, &flat.shape);
  array_copy(&flat, &repeated);
  return b;
}

static void normalise(const batch *b) {
  kernel_batch_norm(GT_CUDA, &(batch_norm_args){.out = b->out,
                                                .x = b->x,
                                                .statistics = b->statistics,
                                                .mask = b->mask,
                                                .epsilon = 1,
                                                .relu = true});
}

static void normalise_backward(const batch *b) {
  kernel_batch_norm_backward(GT_CUDA, &(batch_norm_backward_args){.dy = b->x,
                                                                  .x = b->x,
                                                                  .statistics = b->statistics,
                                                                  .mask = b->mask,
                                                                  .dx = b->out,
                                                                  .count = b->x->shape.dims[0]});
}

static array as_images(const batch *b, const array *a, int shrink) {
  return array_in_order(a->data, a->dtype, GT_CUDA,
                        &GT_SHAPE(b->images, CHANNELS, HEIGHT / shrink, WIDTH / shrink),
                        CHANNELS_LAST);
}

static void pool_and_back(const batch *b) {
  const pool_axis rows = {HEIGHT, HEIGHT / 2, 3, 2, 1, 1};
  const pool_axis columns = {WIDTH, WIDTH / 2, 3, 2, 1, 1};
  array x = as_images(b, b->x, 1);
  array dx = as_images(b, b->out, 1);
  array pooled = as_images(b, b->pooled, 2);
  array places = as_images(b, b->places, 2);
  kernel_pool(GT_CUDA, &(pool_args){&pooled, &x, &places, rows, columns, true});
  kernel_pool_backward(GT_CUDA, &(pool_backward_args){&dx, &pooled, &places, rows, columns});
}

static void the_last_image_is_right(void **state) {
  void (*const steps[])(const batch *) = {normalise, normalise_backward, pool_and_back};
  const char *names[] = {"batch norm", "its gradient", "the gradient of pooling"};
  double values[IMAGE];
  test_seed(1);
  test_case("%d images", IMAGES);
  /* No value is near its channel's mean, where rounding would decide the ReLU. */
  for (int i = 0; i < IMAGE; i++)
    values[i] = test_uniform(0.5, 1) * (i / CHANNELS % 2 ? 1 : -1);
  const array *image = test_array_of(GT_BF16, GT_SHAPE(1, IMAGE), ARRAY_DENSE, values);
  const batch one = repeat(image, 1);
  const batch huge = repeat(image, IMAGES);
  const array last = array_slice(huge.out, 0, (IMAGES - 1) * HEIGHT * WIDTH, HEIGHT * WIDTH, 1);
  for (int i = 0; i < COUNT_OF(steps); i++) {
    steps[i](&one);
    steps[i](&huge);
    expect_within(names[i], &last, test_read(one.out), test_epsilon(GT_BF16), 1e-3);
  }
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_last_image_is_right)};
  if (!kernel_tests_begin(argc, argv) || !test_gpu_has_room(20))
    return EXIT_SKIPPED;
  return kernel_tests_end(cmocka_run_group_tests(tests, NULL, NULL));
}
