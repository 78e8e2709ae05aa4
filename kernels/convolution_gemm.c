/* Convolution as a matrix product for each group, on either device. A row of the patch matrix holds
 * the inputs that one output pixel sees. That matrix is R S times as large as x, so it is made for
 * one band of the output at a time: several images, or some rows of one. */
#include "kernels/convolution.h"

#include "runtime/allocator.h"

size_t convolution_patch_bytes = 32 << 20;

/* The dimensions of a band's patches. */
enum { GROUP, BAND_IMAGE, BAND_ROW, BAND_COLUMN, TAP_ROW, TAP_COLUMN, GROUP_CHANNEL };
enum { MOST_TEMPORARIES = 6 };

typedef struct band {
  int64_t image, images, row, rows;
} band;

typedef struct problem {
  const gemm_kernels *with;
  const convolution_geometry *geometry;
  gt_shape x, weight, out;
  gt_dtype compute;
  band largest;
  storage *temporaries[MOST_TEMPORARIES];
  int temporary_count;
  bool failed;
} problem;

static problem problem_of(const gemm_kernels *with, const convolution_geometry *geometry,
                          const array *x, const array *weight, const array *out) {
  problem p = {with, geometry, x->shape, weight->shape, out->shape, dtype_compute(out->dtype)};
  int64_t pixel = max64(geometry->groups * shape_span(&p.weight, 1, 4), p.out.dims[CHANNEL]);
  int64_t row_bytes = max64(pixel * p.out.dims[WIDTH] * (int64_t)gt_dtype_size(p.compute), 1);
  int64_t rows = max64((int64_t)convolution_patch_bytes / row_bytes, 1);
  p.largest.rows = min64(rows, p.out.dims[HEIGHT]);
  p.largest.images = min64(max64(rows / p.out.dims[HEIGHT], 1), p.out.dims[IMAGE]);
  return p;
}

/* Starts from a zeroed band. */
static bool next_band(const problem *p, band *b) {
  b->row += b->rows;
  if (b->row == p->out.dims[HEIGHT]) {
    b->image += b->images;
    b->row = 0;
  }
  b->images = min64(p->largest.images, p->out.dims[IMAGE] - b->image);
  b->rows = min64(p->largest.rows, p->out.dims[HEIGHT] - b->row);
  return b->images > 0 && !p->failed;
}

static array temporary(problem *p, gt_dtype dtype, gt_shape shape, element_order order) {
  array made = array_in_order(NULL, dtype, p->with->device, &shape, order);
  storage *memory = p->failed ? NULL : storage_create(made.device, array_bytes(&made));
  p->temporaries[p->temporary_count++] = memory;
  p->failed = !memory;
  made.data = memory ? memory->data : NULL;
  return made;
}

static void release_temporaries(problem *p) {
  while (p->temporary_count > 0)
    storage_release(p->temporaries[--p->temporary_count]);
}

/* to = a + b, where either term may be absent. */
static void set_sum(const problem *p, const array *to, const array *a, const array *b) {
  if (!p->failed && array_count(to) > 0)
    p->with->map(&(map_args){a && b ? MAP_ADD : MAP_COPY, p->compute, to, {{a ? a : b}, {b}}});
}

static bool has_padding(const problem *p) {
  return p->geometry->padding[0] > 0 || p->geometry->padding[1] > 0;
}

/* Room for the largest band's images, with their padding. */
static array padded_images(problem *p, gt_dtype dtype) {
  const int64_t *padding = p->geometry->padding;
  return temporary(p, dtype,
                   GT_SHAPE(p->largest.images, p->x.dims[CHANNEL],
                            p->x.dims[HEIGHT] + 2 * padding[0], p->x.dims[WIDTH] + 2 * padding[1]),
                   CHANNELS_LAST);
}

static array without_padding(const problem *p, const array *padded, const band *b) {
  array inner = array_slice(padded, IMAGE, 0, b->images, 1);
  inner = array_slice(&inner, HEIGHT, p->geometry->padding[0], p->x.dims[HEIGHT], 1);
  return array_slice(&inner, WIDTH, p->geometry->padding[1], p->x.dims[WIDTH], 1);
}

/* A view, which overlaps itself, of padded images that begin with the band's first. */
static array patches_of(const problem *p, const array *padded, const band *b) {
  const convolution_geometry *g = p->geometry;
  const int64_t *step = padded->stride;
  const int64_t *taps = p->weight.dims;
  array view = array_slice(padded, HEIGHT, b->row * g->stride[0], 1, 1);
  return (array){view.data,
                 view.dtype,
                 view.device,
                 GT_SHAPE(g->groups, b->images, b->rows, p->out.dims[WIDTH], taps[HEIGHT],
                          taps[WIDTH], taps[CHANNEL]),
                 {taps[CHANNEL], step[IMAGE], step[HEIGHT] * g->stride[0],
                  step[WIDTH] * g->stride[1], step[HEIGHT] * g->dilation[0],
                  step[WIDTH] * g->dilation[1], 1}};
}

/* [groups, the band's pixels, `columns`] */
static gt_shape matrices_shape(const problem *p, const band *b, int64_t columns) {
  return GT_SHAPE(p->geometry->groups, b->images * b->rows * p->out.dims[WIDTH], columns);
}

static int64_t patch_length(const problem *p) {
  return shape_span(&p->weight, 1, 4);
}

static int64_t group_outputs(const problem *p) {
  return p->weight.dims[0] / p->geometry->groups;
}

/* [groups, K / groups, R S C / groups] */
static array weight_matrices(const problem *p, const array *weight) {
  return array_dense(weight->data, weight->dtype, weight->device,
                     &GT_SHAPE(p->geometry->groups, group_outputs(p), patch_length(p)));
}

/* [groups, the band's pixels, K / groups] */
static array output_matrices(const problem *p, const array *out, const band *b) {
  int64_t first = (b->image * p->out.dims[HEIGHT] + b->row) * p->out.dims[WIDTH];
  array pixels = array_pixels(out);
  array view = array_slice(&pixels, 0, first, 1, 1);
  return (array){view.data,
                 view.dtype,
                 view.device,
                 matrices_shape(p, b, group_outputs(p)),
                 {group_outputs(p), p->out.dims[CHANNEL], 1}};
}

typedef struct patch_source {
  const array *x;
  array padded, copy; /* each is made when a band first needs it */
} patch_source;

/* The band's patch matrices: a view of x where one exists, as for a 1 by 1 weight. */
static array gather_patches(problem *p, patch_source *from, const band *b) {
  array images = array_slice(from->x, IMAGE, b->image, b->images, 1);
  if (has_padding(p)) {
    if (!from->padded.dtype) {
      from->padded = padded_images(p, images.dtype);
      set_sum(p, &from->padded, NULL, NULL);
    }
    array inner = without_padding(p, &from->padded, b);
    if (b->row == 0)
      set_sum(p, &inner, &images, NULL);
    images = from->padded;
  }
  array patches = patches_of(p, &images, b);
  gt_shape shape = matrices_shape(p, b, patch_length(p));
  array matrices;
  if (array_reshape(&patches, &shape, &matrices))
    return matrices;
  if (!from->copy.dtype)
    from->copy =
        temporary(p, images.dtype, matrices_shape(p, &p->largest, patch_length(p)), ROW_MAJOR);
  array copy = array_dense(from->copy.data, images.dtype, images.device, &patches.shape);
  set_sum(p, &copy, &patches, NULL);
  return array_dense(copy.data, copy.dtype, copy.device, &shape);
}

static void multiply(const problem *p, const array *out, const array *a, const array *b, bool add) {
  if (!p->failed)
    p->with->matmul(&(matmul_args){.out = out, .a = a, .b = b, .accumulate = add});
}

void convolution_by_gemm(const gemm_kernels *with, const convolution_args *args) {
  if (array_count(args->out) == 0)
    return;
  problem p = problem_of(with, &args->geometry, args->x, args->weight, args->out);
  patch_source source = {args->x};
  array weight = weight_matrices(&p, args->weight);
  weight = array_transpose(&weight, 1, 2);
  bool is_direct = args->geometry.groups == 1 && !args->bias;
  array room = {0};
  if (!is_direct)
    room = temporary(&p, p.compute, matrices_shape(&p, &p.largest, group_outputs(&p)), ROW_MAJOR);
  for (band b = {0}; next_band(&p, &b);) {
    array patches = gather_patches(&p, &source, &b);
    array out = output_matrices(&p, args->out, &b);
    array product = array_dense(is_direct ? out.data : room.data,
                                is_direct ? out.dtype : room.dtype, out.device, &out.shape);
    multiply(&p, &product, &patches, &weight, false);
    array bias = {args->bias ? args->bias->data : NULL, out.dtype, out.device, out.shape,
                  .stride = {group_outputs(&p), 0, 1}};
    if (!is_direct)
      set_sum(&p, &out, &product, args->bias ? &bias : NULL);
  }
  release_temporaries(&p);
}

static void weight_gradient(problem *p, const convolution_backward_args *args) {
  const array *target = args->weight_gradient;
  patch_source source = {args->x};
  bool is_direct = target->dtype == p->compute && array_is_in_order(target, CHANNELS_LAST);
  array total = is_direct ? *target : temporary(p, p->compute, p->weight, CHANNELS_LAST);
  array matrices = weight_matrices(p, &total);
  for (band b = {0}; next_band(p, &b);) {
    array patches = gather_patches(p, &source, &b);
    array dy = output_matrices(p, args->out_gradient, &b);
    dy = array_transpose(&dy, 1, 2);
    multiply(p, &matrices, &dy, &patches, b.image > 0 || b.row > 0);
  }
  if (!is_direct)
    set_sum(p, target, &total, NULL);
}

/* The patches of one tap do not overlap each other. */
static void scatter_patches(const problem *p, const array *padded, void *data, const band *b) {
  array places = patches_of(p, padded, b);
  array terms = array_dense(data, p->compute, places.device, &places.shape);
  for (int64_t row = 0; row < p->weight.dims[HEIGHT]; row++) {
    array row_places = array_slice(&places, TAP_ROW, row, 1, 1);
    array row_terms = array_slice(&terms, TAP_ROW, row, 1, 1);
    for (int64_t column = 0; column < p->weight.dims[WIDTH]; column++) {
      array place = array_slice(&row_places, TAP_COLUMN, column, 1, 1);
      array term = array_slice(&row_terms, TAP_COLUMN, column, 1, 1);
      set_sum(p, &place, &place, &term);
    }
  }
}

static void x_gradient(problem *p, const convolution_backward_args *args) {
  array weight = weight_matrices(p, args->weight);
  array padded = padded_images(p, p->compute);
  array room = temporary(p, p->compute, matrices_shape(p, &p->largest, patch_length(p)), ROW_MAJOR);
  for (band b = {0}; next_band(p, &b);) {
    array dy = output_matrices(p, args->out_gradient, &b);
    gt_shape shape = matrices_shape(p, &b, patch_length(p));
    array patches = array_dense(room.data, room.dtype, room.device, &shape);
    multiply(p, &patches, &dy, &weight, false);
    if (b.row == 0)
      set_sum(p, &padded, NULL, NULL);
    scatter_patches(p, &padded, room.data, &b);
    array images = array_slice(args->x_gradient, IMAGE, b.image, b.images, 1);
    array inner = without_padding(p, &padded, &b);
    if (b.row + b.rows == p->out.dims[HEIGHT])
      set_sum(p, &images, &inner, args->accumulate ? &images : NULL);
  }
}

void convolution_backward_by_gemm(const gemm_kernels *with, const convolution_backward_args *args) {
  const array *dx = args->x_gradient;
  const array *dweight = args->weight_gradient;
  if (!dx && !dweight)
    return;
  problem p = problem_of(with, &args->geometry, dx ? dx : args->x, dweight ? dweight : args->weight,
                         args->out_gradient);
  bool has_terms = shape_count(&p.out) > 0 && shape_count(&p.x) > 0;
  if (dweight && has_terms)
    weight_gradient(&p, args);
  else if (dweight)
    set_sum(&p, dweight, NULL, NULL);
  release_temporaries(&p);
  if (dx && has_terms)
    x_gradient(&p, args);
  else if (dx && !args->accumulate)
    set_sum(&p, dx, NULL, NULL);
  release_temporaries(&p);
}
