/* How a batch-norm kernel is launched. Forward and backward alike take two sums for each channel
 * over all the rows, and then write rows that depend on those sums. One kernel does either part or
 * both, as its stage says. Block (i, j) has column tile i, and slab j of the rows. */
#ifndef KERNELS_CUDA_BATCH_NORM_SWEEP_CUH
#define KERNELS_CUDA_BATCH_NORM_SWEEP_CUH

#include "kernels/batch_norm.h"
#include "kernels/cuda/common/channel_vectors.cuh"

constexpr int MOST_SWEEP_THREADS = 512;
constexpr int MOST_TILE_CHANNELS = 128;
constexpr int MOST_CLUSTER_CHANNELS = 64;
constexpr int MOST_CLUSTER_SLABS = 8;

struct sweep_stage {
  int64_t rows, channels;
  int lanes;        /* the threads across a tile: a power of two, up to a warp */
  int steps, extra; /* a thread has `steps` rows, and one more if its first is below `extra` */
  bool sums_rows;
  bool clustered;       /* the slabs of a tile are a cluster, and add up their sums */
  const void *partials; /* [partial_count, 2, C], from the stage before */
  int partial_count;
  void *posted;    /* [slabs, 2, C]; if it is set, the stage writes its sums there and stops */
  bool hands_over; /* the next stage's blocks may become resident while this one runs */
};

struct sweep_job {
  const void *kernel; /* takes a sweep_stage, and the struct that `arrays` points at */
  const void *arrays;
  const array *x;
  int width; /* the channels of a thread */
  bool sums, writes_rows;
  bool is_recent; /* the kernel was compiled for clusters and overlapped launches */
};

void sweep_launch(const sweep_job &job);

/* An optional input, copied if its address would not suit vectors of `width` channels. */
class aligned_input {
public:
  aligned_input(const array *input, int width);
  aligned_input(const aligned_input &) = delete;
  aligned_input &operator=(const aligned_input &) = delete;
  ~aligned_input() {
    storage_release(copy);
  }

  const void *data;
  bool failed = false;

private:
  storage *copy = nullptr;
};

/* A mask fixes the channels of a thread. */
static inline int sweep_width(const array *x, const array *mask) {
  const int64_t channels = x->shape.dims[1];
  return mask ? (int)(channels / mask->shape.dims[1]) : mask_bits(x->dtype, channels);
}

#endif
