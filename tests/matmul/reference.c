#include "tests/matmul/reference.h"

#include <math.h>

const dtype_pair DTYPE_PAIRS[PAIRS] = {{GT_F32, GT_F32},   {GT_F64, GT_F64}, {GT_F16, GT_F16},
                                       {GT_BF16, GT_BF16}, {GT_F16, GT_F32}, {GT_BF16, GT_F32}};

epilogue_choice last_epilogue_choice(void) {
  return test_device == GT_CUDA ? EPILOGUE_SEPARATE : EPILOGUE_FASTER;
}

array *random_factor(gt_dtype dtype, gt_shape shape, array_layout layout, int64_t terms) {
  const double bound = sqrt(3 / sqrt((double)max64(terms, 1)));
  return test_uniform_array(dtype, shape, layout, -bound, bound);
}

double *reference_product(const array *a, const array *b, const array *start) {
  const int64_t last = a->shape.ndim - 1;
  const int64_t batch = shape_span(&a->shape, 0, last - 1);
  const int64_t m = a->shape.dims[last - 1];
  const int64_t k = a->shape.dims[last];
  const int64_t n = b->shape.dims[last];
  const double *left = test_read(a);
  const double *right = test_read(b);
  double *out = start ? test_read(start) : test_scratch(batch * m * n, sizeof *out);
  for (int64_t row = 0; row < batch * m; row++)
    for (int64_t term = 0; term < k; term++) {
      const double factor = left[row * k + term];
      const double *along = right + (row / m * k + term) * n;
      for (int64_t column = 0; column < n; column++)
        out[row * n + column] += factor * along[column];
    }
  return out;
}

double product_scale(int64_t terms) {
  return 2 + sqrt((double)terms) / 2;
}
