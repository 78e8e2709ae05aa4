/* The kernel that rounds to FP8, on every finite bf16 up to the maximum. */
#include "kernels/fp8.h"
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "tests/fp8/emulation.h"
#include "tests/support/testing.h"

#include <math.h>

enum { MOST = 272 * 264, SCALE = 4 };

typedef struct buffers {
  float wide[MOST];
  uint16_t narrow[MOST];
  uint8_t plain[MOST], transposed[MOST];
  float numbers[2 * SCALE]; /* the maximum, and later the scale */
} buffers;

static void check(int64_t rows, int64_t columns, gt_dtype dtype, fp8_format format, float maximum) {
  static buffers host;
  const number_format *ours = format == FP8_E4M3 ? &E4M3 : &E5M2;
  for (int i = 0; i < MOST; i++) {
    const uint16_t bits = (uint16_t)(i * 7919);
    host.narrow[i] = fabsf(bf16_to_float(bits)) <= maximum ? bits : 0;
    host.wide[i] = bf16_to_float(host.narrow[i]) * (1 + 0x1p-11F); /* which bf16 cannot hold */
  }
  host.numbers[0] = maximum;
  storage *memory = storage_create(test_device, sizeof host);
  buffers *there = memory->data;
  assert_true(device_copy(there, test_device, &host, GT_CPU, sizeof host));
  const array in = array_dense(dtype == GT_F32 ? (void *)there->wide : there->narrow, dtype,
                               test_device, &GT_SHAPE(rows, columns));
  const array plain = array_dense(there->plain, GT_U8, test_device, &in.shape);
  const array across = array_dense(there->transposed, GT_U8, test_device, &GT_SHAPE(columns, rows));
  kernel_quantize(test_device, &(quantize_args){&in, &plain, &across, there->numbers,
                                                &there->numbers[SCALE], format});
  assert_true(device_copy(&host, GT_CPU, there, test_device, sizeof host));
  storage_release(memory);
  assert_true(host.numbers[SCALE] == maximum / (float)ours->largest);
  for (int64_t i = 0; i < rows * columns; i++) {
    const float scaled = bf16_to_float(host.narrow[i]) * ((float)ours->largest / maximum);
    if (value_of_byte(host.plain[i], ours) != round_to(scaled, ours))
      fail_msg("%g became %#x, at %d", scaled, host.plain[i], (int)i);
    assert_int_equal(host.transposed[i % columns * rows + i / columns], host.plain[i]);
  }
}

static void both_copies_have_the_nearest_numbers(void **state) {
  const int64_t shapes[][2] = {{272, 264}, {16, 8}, {259, 257}, {0, 16}};
  for (int i = 0; i < COUNT_OF(shapes); i++) {
    for (fp8_format format = FP8_E4M3; format <= FP8_E5M2; format++) {
      check(shapes[i][0], shapes[i][1], GT_BF16, format, fp8_largest(format)); /* it has ties */
      check(shapes[i][0], shapes[i][1], GT_F32, format, 0.7421875F);
    }
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(both_copies_have_the_nearest_numbers)};
  return RUN_KERNEL_TESTS(argc, argv, tests);
}
