/* Counts the arithmetic of matrix products, convolutions and attention, a multiply-add being two
 * operations. Other kernels are bound by memory, and count as none. */
#ifndef KERNELS_FLOPS_H
#define KERNELS_FLOPS_H

#include "kernels/convolution.h"
#include "kernels/fp8.h"
#include "kernels/grouped.h"

typedef struct flop_counter {
  bool on;
  double total;
} flop_counter;
extern flop_counter flops;

double matmul_flops(const void *args);
double weight_gradient_flops(const void *args);
double fp8_matmul_flops(const void *args);
double grouped_product_flops(const void *args);
double grouped_gradient_flops(const void *args);
double convolution_flops(const void *args);
double convolution_backward_flops(const void *args);
double attention_flops(const void *args);
double attention_backward_flops(const void *args);

/* clang-format off */
#define KERNEL_FLOPS(args)                                                                         \
  _Generic((args),                                                                                 \
      const matmul_args *: matmul_flops(args),                                                     \
      const weight_gradient_args *: weight_gradient_flops(args),                                   \
      const fp8_matmul_args *: fp8_matmul_flops(args),                                             \
      const grouped_product_args *: grouped_product_flops(args),                                   \
      const grouped_gradient_args *: grouped_gradient_flops(args),                                 \
      const convolution_args *: convolution_flops(args),                                           \
      const convolution_backward_args *: convolution_backward_flops(args),                         \
      const attention_args *: attention_flops(args),                                               \
      const attention_backward_args *: attention_backward_flops(args),                             \
      default: 0)
/* clang-format on */

#endif
