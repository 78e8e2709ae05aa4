/* Borrowed memory, shards, DLPack and the caller's CUDA stream. */
#include "runtime/device.h"
#include "tests/engine/job.h"

#include <dlpack/dlpack.h>
#include <time.h>

#ifdef GESTALT_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

static const float NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
static int releases;

static float *callers_memory(void) {
  CHECK(test_device == GT_CPU || gpu_start());
  float *data = device_allocate(test_device, sizeof NUMBERS);
  CHECK(device_copy(data, test_device, NUMBERS, GT_CPU, sizeof NUMBERS));
  releases = 0;
  return data;
}

static void release(void *data) {
  releases++;
  device_free(test_device, data);
}

static float element(const void *data, int64_t index) {
  float value = 0;
  CHECK(device_copy(&value, GT_CPU, (const float *)data + index, test_device, sizeof value));
  return value;
}

static gt_tensor borrow(float *data, int first, gt_shape shape, const int64_t *stride) {
  return gt_borrow(
      data + first, shape, GT_F32, test_device,
      GT_OPTIONS(gt_borrow_options, .stride = stride, .release = release, .context = data));
}

static void borrowed_memory_is_read_and_written_in_place(void **state) {
  float *data = callers_memory();
  gt_tensor t = borrow(data, 1, GT_SHAPE(2, 3), (int64_t[]){1, 4});
  gt_tensor copy = gt_cast(t, GT_F32);
  CHECK_VALUES(gt_add(t, t), 2, 10, 18, 4, 12, 20);
  CHECK(gt_write(t, (int64_t[]){1, 1}, gt_full(GT_SHAPE(1, 2), -1, GT_F32, HERE)));
  for (int i = 0; i < COUNT_OF(NUMBERS); i++)
    CHECK_EQUAL(element(data, i), i == 6 || i == 10 ? -1 : i);
  gt_release(t);
  CHECK_EQUAL(releases, 1);
  CHECK_VALUES(copy, 1, 5, 9, 2, 6, 10);
}

static void the_release_waits_for_views_and_the_tape(void **state) {
  gt_tensor t = borrow(callers_memory(), 0, GT_SHAPE(3), NULL);
  gt_tensor view = gt_slice(t, 0, 1, 3, 1);
  gt_tensor w = gt_parameter(VECTOR(HERE, 1, 1));
  gt_release(t);
  gt_tensor loss = gt_sum(gt_mul(view, w), GT_ALL_DIMS, false);
  gt_release(view);
  CHECK_EQUAL(releases, 0);
  CHECK(gt_backward(loss));
  CHECK_EQUAL(releases, 1);
  CHECK_VALUES(gt_grad(w), 1, 2);
}

static void repeated_elements_are_read_only(void **state) {
  gt_tensor t = borrow(callers_memory(), 3, GT_SHAPE(2, 2), (int64_t[]){0, 1});
  CHECK_VALUES(gt_neg(t), -3, -4, -3, -4);
  CHECK_REFUSED(gt_write(t, NULL, gt_neg(t)), "read-only");
}

static void a_bad_borrow_is_refused_and_not_released(void **state) {
  if (gt_world_size() > 1)
    skip();
  float *data = callers_memory();
  gt_shape two = GT_SHAPE(2);
  CHECK_NO_TENSOR(borrow(data, 1, two, (int64_t[]){-1}), "stride -1");
  CHECK_NO_TENSOR(borrow(data, 0, two, (int64_t[]){INT64_MAX}), "overflows");
  CHECK_NO_TENSOR(borrow(data, 0, GT_SHAPE(-2), NULL), "negative size");
  CHECK_NO_TENSOR(gt_borrow(NULL, two, GT_F32, test_device, NULL), "is NULL");
  CHECK_NO_TENSOR(gt_borrow(data + 1, two, GT_F64, test_device, NULL), "not aligned for f64");
  CHECK_NO_TENSOR(gt_borrow(data, two, GT_DTYPE_DEFAULT, test_device, NULL), "0 is not a dtype");
  if (test_device == GT_CUDA) {
    CHECK_NO_TENSOR(gt_borrow(data, two, GT_F32, GT_CPU, NULL), "not memory of * cpu");
    CHECK_NO_TENSOR(gt_borrow((void *)NUMBERS, two, GT_F32, GT_CUDA, NULL), "not memory of * cuda");
  }
  CHECK(!gt_is_null(gt_borrow(NULL, GT_SHAPE(0, 3), GT_F32, test_device, NULL)));
  CHECK_EQUAL(releases, 0);
  release(data);
}

static void a_shard_says_where_it_lies(void **state) {
  gt_tensor t = gt_transpose(gt_from_host(NUMBERS, GT_SHAPE(4, 3), GT_F32, ALL(GT_S(1))), 0, 1);
  gt_shard shard;
  int64_t offset[2];
  gt_shape shape = shard_place(GT_SHAPE(3, 4), ALL(GT_S(0)), gt_rank(), offset);
  CHECK(gt_shard_of(t, NULL, &shard));
  CHECK(shard.dtype == GT_F32 && shard.device == test_device && shard.whole.dims[0] == 3);
  CHECK(shard.offset[0] == offset[0] && shard.shape.dims[0] == shape.dims[0]);
  for (int64_t i = 0; i < shard.shape.dims[0]; i++)
    for (int64_t j = 0; j < 4; j++)
      CHECK_EQUAL(element(shard.data, i * shard.stride[0] + j * shard.stride[1]),
                  offset[0] + i + 3 * j);
  CHECK(gt_shard_done(t, NULL, false));
  CHECK_REFUSED(gt_shard_done(t, NULL, true), "a view is read-only");
}

static void a_write_through_a_shard_reaches_only_its_tensor(void **state) {
  gt_tensor t = VECTOR(ALL(GT_B), 1, 2);
  gt_tensor earlier = gt_cast(t, GT_F32);
  gt_shard shard;
  CHECK(gt_shard_of(t, NULL, &shard));
  gt_tensor later = gt_cast(t, GT_F32);
  gt_tensor view = gt_reshape(t, GT_SHAPE(1, 2));
  CHECK(device_copy(shard.data, test_device, &NUMBERS[7], GT_CPU, sizeof(float)));
  CHECK(gt_shard_done(t, NULL, true));
  CHECK_VALUES(t, 7, 2);
  CHECK_VALUES(earlier, 1, 2);
  CHECK_VALUES(later, 1, 2);
  CHECK_NO_TENSOR(gt_neg(view), "is stale");
  CHECK(gt_write(t, NULL, VECTOR(ALL(GT_B), 8, 9)));
  CHECK_EQUAL(element(shard.data, 1), 9);
}

static void dlpack_carries_every_dtype_without_a_copy(void **state) {
  const int codes[] = {6,         kDLUInt,  kDLInt,   kDLInt, kDLFloat,
                       kDLBfloat, kDLFloat, kDLFloat, kDLInt, kDLInt};
  for (gt_dtype dtype = GT_BOOL; dtype <= GT_I16; dtype++) {
    gt_scope scope = gt_scope_begin();
    gt_tensor t = tensor_of((double[]){1, 1, 0, 0, 1, 0}, GT_SHAPE(2, 3), dtype, HERE);
    DLManagedTensor *managed = gt_to_dlpack(gt_transpose(t, 0, 1), NULL);
    gt_scope_end(scope);
    DLTensor seen = managed->dl_tensor;
    CHECK(seen.dtype.code == codes[dtype - GT_BOOL] && seen.dtype.bits == 8 * gt_dtype_size(dtype));
    CHECK(seen.device.device_type == (test_device == GT_CPU ? kDLCPU : kDLCUDA));
    CHECK(seen.ndim == 2 && seen.shape[0] == 3 && seen.strides[0] == 1 && seen.strides[1] == 3);
    gt_tensor back = gt_from_dlpack(managed, NULL);
    gt_shard shard;
    CHECK(gt_shard_of(back, NULL, &shard) && shard.data == seen.data && shard.dtype == dtype);
    CHECK_VALUES(back, 1, 0, 1, 1, 0, 0);
  }
}

static void delete_managed(DLManagedTensor *managed) {
  release(managed->dl_tensor.data);
}

static void a_dlpack_tensor_is_taken_over_only_if_it_fits(void **state) {
  if (gt_world_size() > 1)
    skip();
  DLManagedTensor good = {.dl_tensor = {.data = callers_memory(),
                                        .device = {test_device == GT_CPU ? kDLCPU : kDLCUDA, 0},
                                        .ndim = 2,
                                        .dtype = {kDLFloat, 32, 1},
                                        .shape = (int64_t[9]){2, 2},
                                        .byte_offset = 8},
                          .deleter = delete_managed};
  DLManagedTensor bad[] = {good, good, good};
  bad[0].dl_tensor.dtype.bits = 8;
  bad[1].dl_tensor.device.device_type = kDLOpenCL;
  bad[2].dl_tensor.ndim = 9;
  CHECK_NO_TENSOR(gt_from_dlpack(&bad[0], NULL), "no dtype has the type code 2, 8 bits");
  CHECK_NO_TENSOR(gt_from_dlpack(&bad[1], NULL), "neither cpu nor cuda");
  CHECK_NO_TENSOR(gt_from_dlpack(&bad[2], NULL), "0 to 8 dimensions");
  CHECK_NO_TENSOR(gt_from_dlpack(NULL, NULL), "is NULL");
  gt_tensor t = gt_from_dlpack(&good, NULL);
  CHECK_VALUES(t, 2, 3, 4, 5);
  CHECK_EQUAL(releases, 0);
  gt_release(t);
  CHECK_EQUAL(releases, 1);
}

#ifdef GESTALT_WITH_CUDA
static void dawdle(void *unused) {
  nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
}

static void copy_late(void *to, const void *from, cudaStream_t stream) {
  CHECK(cudaLaunchHostFunc(stream, dawdle, NULL) == cudaSuccess);
  CHECK(cudaMemcpyAsync(to, from, 2 * sizeof(float), cudaMemcpyDefault, stream) == cudaSuccess);
}

static void late_copy_kernel(const gt_kernel_call *call) {
  copy_late(call->out[0].data, call->in[0].data, call->stream);
}

/* Each stream in turn is held up, so that the other would overtake it if it could. */
static void check_stream_order(void) {
  const gt_op *late = gt_op_define(
      GT_OPTIONS(gt_op_options, .name = "late", .factors = "i->i", .cuda = late_copy_kernel));
  float *data = callers_memory();
  cudaStream_t stream = NULL;
  CHECK(gt_synchronize() && !cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  copy_late(data, data + 4, stream);
  gt_tensor t = gt_borrow(data, GT_SHAPE(2), GT_F32, GT_CUDA,
                          GT_OPTIONS(gt_borrow_options, .stream = stream));
  CHECK_VALUES(t, 4, 5);

  gt_tensor result = GT_NONE;
  gt_shard shard = {0};
  float seen[2] = {0};
  CHECK(gt_op_apply(late, &t, NULL, &result) && gt_shard_of(result, stream, &shard));
  CHECK(!cudaMemcpyAsync(seen, shard.data, sizeof seen, cudaMemcpyDefault, stream));
  CHECK(!cudaStreamSynchronize(stream) && seen[0] == 4 && seen[1] == 5);
  copy_late(shard.data, data + 8, stream);
  CHECK(gt_shard_done(result, stream, true));
  CHECK_VALUES(result, 8, 9);
  CHECK(!cudaStreamDestroy(stream));
  release(data);
}
#else
static void check_stream_order(void) {
}
#endif

static void work_is_ordered_against_the_callers_stream(void **state) {
  if (test_device != GT_CUDA)
    skip();
  check_stream_order();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(borrowed_memory_is_read_and_written_in_place),
      JOB_TEST(the_release_waits_for_views_and_the_tape),
      JOB_TEST(repeated_elements_are_read_only),
      JOB_TEST(a_bad_borrow_is_refused_and_not_released),
      JOB_TEST(a_shard_says_where_it_lies),
      JOB_TEST(a_write_through_a_shard_reaches_only_its_tensor),
      JOB_TEST(dlpack_carries_every_dtype_without_a_copy),
      JOB_TEST(a_dlpack_tensor_is_taken_over_only_if_it_fits),
      JOB_TEST(work_is_ordered_against_the_callers_stream),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
