/* Launching a generated kernel. */
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/layout.cuh"
#include "kernels/cuda/fused/library.h"
#include "kernels/cuda/fused/problem.cuh"
#include "runtime/error.h"

namespace {

/* Each block of a kernel with column sums writes partial sums, so it should take several rows. */
constexpr int LEAST_GROUPS_IN_BLOCK = 4;

/* A thread's destructors are the first thing that `exit` runs. So a program that ends with no call
 * of gt_finalize does not destroy NVRTC's state under a compilation. */
struct exit_guard {
  ~exit_guard() {
    library_wait();
  }
};

struct driver_functions {
  decltype(&cuLaunchKernelEx) launch = nullptr;
  decltype(&cuOccupancyMaxActiveBlocksPerMultiprocessor) occupancy = nullptr;
  bool found = cuda_find_in_driver("cuLaunchKernelEx", &launch) &&
               cuda_find_in_driver("cuOccupancyMaxActiveBlocksPerMultiprocessor", &occupancy);
};

fused_steps steps_of(const affine &f, const fused_form &form) {
  fused_steps steps = {};
  for (int d = 0; d < form.dims; d++)
    steps.along[d] = (uint32_t)(f.step[d] * (d == form.dims - 1 ? form.width : 1));
  return steps;
}

void set_constant(fused_problem &problem, int slot, int dtype, const map_operand &value) {
  if (dtype == GT_F32)
    problem.constants[slot].f32 = (float)value.real;
  else if (dtype == GT_F64)
    problem.constants[slot].f64 = value.real;
  else
    problem.constants[slot].i64 = value.integer;
}

void describe(fused_problem &problem, const fused_args &args, const fused_form &form) {
  const int64_t count = shape_count(&args.space);
  const int64_t row_length = args.row_dims ? fused_row_length(&args) : count;
  problem.rows = (uint32_t)(count / row_length);
  problem.vectors = (uint32_t)(row_length / form.width);
  for (int d = 0; d < form.dims; d++)
    problem.sizes[d] = divider_for(args.space.dims[d] / (d == form.dims - 1 ? form.width : 1));
  for (int t = 0; t < args.test_count; t++) {
    const fused_test &test = args.tests[t];
    problem.tests[t] = {(uint32_t)test.position.offset, (uint32_t)test.length,
                        steps_of(test.position, form)};
  }
  for (int i = 0; i < args.instruction_count; i++) {
    const fused_instruction &what = args.instructions[i];
    if (what.kind == FUSED_CONSTANT || what.kind == FUSED_ROW_SUM)
      set_constant(problem, what.slot, what.kind == FUSED_CONSTANT ? what.dtype : what.compute,
                   args.constants[what.slot]);
    if (what.kind != FUSED_LOAD && what.kind != FUSED_STORE && what.kind != FUSED_MAXIMUM)
      continue;
    const fused_access &access = args.accesses[what.slot];
    const int64_t offset = access.element.offset * (int64_t)gt_dtype_size((gt_dtype)what.dtype);
    problem.accesses[what.slot] = {(char *)access.data + offset, steps_of(access.element, form)};
  }
}

/* Calls body(instruction, partial sums) for each column sum. `first` is the first one's. */
template <typename Body>
void for_each_column_sum(const fused_args &args, array first, Body body) {
  for (int i = 0; i < args.instruction_count; i++) {
    if (args.instructions[i].kind == FUSED_COLUMN_SUM) {
      body(args.instructions[i], first);
      first.data = (float *)first.data + array_count(&first);
    }
  }
}

} // namespace

bool cuda_fused(const fused_args *args) {
  static const driver_functions driver;
  static thread_local const exit_guard guard;
  fused_form form;
  int threads = 0;
  const CUfunction kernel =
      driver.found && form_of(&form, &threads, args) ? library_find(&form) : nullptr;
  if (!kernel)
    return false;
  fused_problem problem;
  describe(problem, *args, form);
  const int rows_in_block = args->row_dims ? form.most_threads / threads : 1;
  unsigned blocks = args->row_dims ? blocks_for(problem.rows, rows_in_block)
                                   : blocks_for(problem.vectors, threads * form.count);
  const int sums = form_column_sums(&form);
  int resident = 0;
  if (sums > 0 && driver.occupancy(&resident, kernel, threads * rows_in_block, 0) == CUDA_SUCCESS)
    blocks = resident_blocks_for(blocks, LEAST_GROUPS_IN_BLOCK, (int)max64(resident, 1));

  const gt_shape parts = {2, {(int64_t)blocks * rows_in_block, fused_row_length(args)}};
  const workspace memory((size_t)(sums * shape_count(&parts)) * sizeof(float));
  if (!memory)
    return true;
  const array partial_sums = array_dense(memory.data(), GT_F32, GT_CUDA, &parts);
  for_each_column_sum(*args, partial_sums, [&](const fused_instruction &what, const array &own) {
    problem.accesses[what.slot].data = (char *)own.data;
  });

  CUlaunchAttribute overlap = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config = {
      blocks, 1, 1,          (unsigned)threads, (unsigned)rows_in_block,
      1,      0, gpu.stream, &overlap,          gpu.architecture >= OVERLAP_ARCHITECTURE};
  void *parameters[] = {&problem};
  const CUresult status = driver.launch(&config, kernel, parameters, nullptr);
  if (!cuda_ok((cudaError_t)status, "a fused kernel")) /* the two sets of codes agree */
    return true;

  for_each_column_sum(*args, partial_sums, [&](const fused_instruction &what, const array &own) {
    const gt_shape row = {2, {1, parts.dims[1]}};
    const array out =
        array_dense(args->accesses[what.slot].data, (gt_dtype)what.dtype, GT_CUDA, &row);
    const reduce_args sum = {REDUCE_SUM, &out, &own};
    kernel_reduce(GT_CUDA, &sum);
  });
  return true;
}
