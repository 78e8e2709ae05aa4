/* Moving and multiplying the tiles of CPU attention. It is included once for each type of
 * arithmetic, with `real` and TYPED(name) defined. */

typedef real TYPED(vector) __attribute__((vector_size(32)));

/* Element (i, j) is at data[i * row_step + j * column_step]. */
typedef struct TYPED(matrix) {
  real *data;
  int64_t row_step, column_step;
} TYPED(matrix);

#define matrix TYPED(matrix)
#define ROWS(data, step) ((matrix){data, step, 1})
#define COLUMNS(data, step) ((matrix){data, 1, step})

/* `rows` rows of c, two vectors wide, summed in registers. */
INLINE void TYPED(multiply_block)(matrix c, matrix a, matrix b, int rows, int64_t depth, bool add) {
  enum { MOST_ROWS = 6 };
  TYPED(vector) sums[MOST_ROWS][2] = {0};
  for (int64_t k = 0; k < depth; k++) {
    const TYPED(vector) *right = (const TYPED(vector) *)(b.data + k * b.row_step);
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
      real left = a.data[i * a.row_step + k * a.column_step];
      sums[i][0] += left * right[0];
      sums[i][1] += left * right[1];
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    TYPED(vector) *to = (TYPED(vector) *)(c.data + i * c.row_step);
    to[0] = add ? to[0] + sums[i][0] : sums[i][0];
    to[1] = add ? to[1] + sums[i][1] : sums[i][1];
  }
}

/* c = a b, or c += a b. The rows of b and c are dense and aligned, and `columns` is a multiple of
 * COLUMN_STEP. Tiles are too small for BLAS, which would pack them again for every product. */
VECTORISED static void TYPED(multiply)(matrix c, matrix a, matrix b, int64_t rows, int64_t columns,
                                       int64_t depth, bool add) {
  const int64_t width = 2 * sizeof(TYPED(vector)) / sizeof(real);
  for (int64_t column = 0; column < columns; column += width) {
    matrix right = ROWS(b.data + column, b.row_step);
    for (int64_t row = 0; row < rows;) {
      matrix left = {a.data + row * a.row_step, a.row_step, a.column_step};
      matrix to = ROWS(c.data + row * c.row_step + column, c.row_step);
      if (rows - row >= 6 && rows - row != 8) {
        TYPED(multiply_block)(to, left, right, 6, depth, add);
        row += 6;
      } else if (rows - row >= 4) {
        TYPED(multiply_block)(to, left, right, 4, depth, add);
        row += 4;
      } else {
        TYPED(multiply_block)(to, left, right, 1, depth, add);
        row += 1;
      }
    }
  }
}

INLINE real TYPED(read)(const void *data, gt_dtype dtype, int64_t at) {
  if (dtype == GT_F16)
    return f16_to_float(((const uint16_t *)data)[at]);
  if (dtype == GT_BF16)
    return bf16_to_float(((const uint16_t *)data)[at]);
  return ((const real *)data)[at];
}

INLINE void TYPED(write)(void *data, gt_dtype dtype, int64_t at, real value) {
  if (dtype == GT_F16)
    ((uint16_t *)data)[at] = float_to_f16((float)value);
  else if (dtype == GT_BF16)
    ((uint16_t *)data)[at] = float_to_bf16((float)value);
  else
    ((real *)data)[at] = value;
}

/* Row t of `to` becomes `factor` times one head of token first + t. */
VECTORISED static void TYPED(load_tokens)(matrix to, const array *from, int64_t row, int64_t head,
                                          int64_t first, int64_t count, real factor) {
  const void *data = from->data;
  const gt_dtype dtype = from->dtype;
  const int64_t channels = from->shape.dims[ATTENTION_CHANNEL];
  for (int64_t t = 0; t < count; t++) {
    int64_t at = token_offset(from, row, first + t, head);
    real *line = to.data + t * to.row_step;
    if (!dtype_is_half(dtype) && to.column_step == 1) {
      for (int64_t c = 0; c < channels; c++)
        line[c] = factor * ((const real *)data)[at + c];
      continue;
    }
    for (int64_t c = 0; c < channels; c++)
      line[c * to.column_step] = factor * TYPED(read)(data, dtype, at + c);
  }
}

/* The reverse. */
VECTORISED static void TYPED(store_tokens)(const array *to, matrix from, int64_t row, int64_t head,
                                           int64_t first, int64_t count, real factor) {
  void *data = to->data;
  const gt_dtype dtype = to->dtype;
  const int64_t channels = to->shape.dims[ATTENTION_CHANNEL];
  for (int64_t t = 0; t < count; t++) {
    int64_t at = token_offset(to, row, first + t, head);
    const real *line = from.data + t * from.row_step;
    for (int64_t c = 0; c < channels; c++)
      TYPED(write)(data, dtype, at + c, factor * line[c * from.column_step]);
  }
}

INLINE void TYPED(clear)(real *data, int64_t count) {
  memset(data, 0, (size_t)count * sizeof *data);
}
