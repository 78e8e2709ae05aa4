/* How the norm kernels divide a [rows, columns] array.
 *
 * A row is cut into packs of 16 bytes of x. A team of threads holds a row in its registers, and a
 * block takes a tile of one row for each of its teams, then strides on by the grid's height. A row
 * too wide for a block is cut into slices, along the grid's width.
 *
 * Packs are aligned in memory and not in the row, so a row's first and last may be partial. The
 * grid's stride is a whole number of packs, so a thread meets the same columns in every row, and
 * keeps their weights and gradients in registers. Every width thus runs the same code. */
#ifndef KERNELS_CUDA_NORM_PLAN_CUH
#define KERNELS_CUDA_NORM_PLAN_CUH

#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"

constexpr int MOST_STAGES = 4;
constexpr int MOST_WIDTH_CLASSES = 4;

/* How the slices of a row learn each other's sums. */
enum class slice_exchange {
  none,    /* there is one slice */
  cluster, /* through the shared memory of a cluster */
  publish, /* with no cluster, one launch only writes them to `sums` */
  finish,  /* and another reads each row's total from there, and does the rest */
};

struct norm_tiling {
  int64_t rows, columns;
  int lanes;               /* in a team: a power of two below a warp, or whole warps */
  int teams;               /* in a block */
  int stages, stage_bytes; /* of the ring of tiles in shared memory */
  slice_exchange exchange;
  void *sums;
};

/* A kernel that takes a norm_tiling and a struct of its arrays. */
struct width_class {
  const void *kernel;
  int elements; /* that a thread holds */
  int most_threads;
};

/* The kernels for one direction and mix of dtypes, narrowest first. Unused classes are zero. */
struct norm_family {
  int pack_elements;
  bool is_f64;
  width_class classes[MOST_WIDTH_CLASSES];
  /* With 0 the grid is only as tall as can be resident. Short blocks share the memory's speed more
   * evenly, and suit a kernel that has no sums of columns to write. */
  int tiles_in_block;
};

struct norm_plan {
  norm_tiling tiling;
  const void *kernel;
  int slices;
  int shared_bytes;
  int height;      /* of the grid */
  int height_unit; /* the height is a multiple of this, unless each block has one tile */
  bool is_f64;
  bool overlaps; /* with the end of the kernel before, as enqueue.cuh describes */
};

/* `column_bytes` is the sum of the element sizes of the arrays that the kernel reads. */
bool norm_plan_for(const norm_family *family, int64_t rows, int64_t columns, int column_bytes,
                   norm_plan *plan);
bool norm_launch(const norm_plan &plan, void *arrays);

/* Whether there are kernels for x and its like in one dtype, and out, dy and theirs in another. */
static inline bool norm_has_mix(gt_dtype x, gt_dtype y) {
  return x == y || x == GT_F32;
}

/* Calls `body` with values of the two types of such a mix. */
template <typename Body>
void dispatch_mix(gt_dtype x, gt_dtype y, Body body) {
  if (x == y)
    dispatch_float(x, [&](auto zero) { body(zero, zero); });
  else
    dispatch_half(y, [&](auto zero) { body(float{}, zero); });
}

template <typename T>
T *data_or_null(const array *a) {
  return a ? (T *)a->data : nullptr;
}

/* Room for an array in f32, for the mixes that have no kernel. */
struct f32_workspace : workspace {
  explicit f32_workspace(const array *like) : workspace(array_count(like) * sizeof(float)) {
    if (*this)
      view = array_dense(data(), GT_F32, GT_CUDA, &like->shape);
  }
  array view;
};

#endif
