/* What this machine's kernels and links take, as the JSON file that GESTALT_CLUSTER reads. The
 * sizes are a grid of powers of two, and a dry run interpolates between them. */
#include "bench/bench.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* A GPU lowers its clock to stay within its power, as it does in a real step. So the load never
 * stops, and each kernel runs for one window before the window in which it is timed. */
static const double WINDOW_SECONDS = 0.06, WARM_UP_SECONDS = 1;
static const double GIGA = 1e9, MICRO = 1e-6;

typedef struct probe probe;
struct probe {
  void (*run)(const probe *p);
  gt_tensor (*forward)(const probe *p);
  gt_tensor in[3];
  gt_tensor y, dy; /* of a backward pass */
  gt_optimizer *optimizer;
  gt_graph *graph;
  bool causal;
};

static double seconds_of_calls(const probe *p, int64_t calls) {
  const double start = synchronized_seconds();
  for (int64_t i = 0; i < calls; i++) {
    gt_scope scope = gt_scope_begin();
    p->run(p);
    gt_scope_end(scope);
  }
  return (synchronized_seconds() - start) / (double)calls;
}

static double sustained_seconds(const probe *p, double window) {
  seconds_of_calls(p, 1); /* chooses the algorithm */
  const double rough = seconds_of_calls(p, 2);
  if (bench.small)
    return rough;
  const double closer = seconds_of_calls(p, (int64_t)ceil(window / rough));
  return seconds_of_calls(p, (int64_t)ceil(window / closer));
}

static void run_forward(const probe *p) {
  gt_evaluate(p->forward(p));
}

static void run_backward(const probe *p) {
  gt_backward_with(p->y, GT_OPTIONS(gt_backward_options, .gradient = p->dy, .keep_graph = true));
  for (int i = 0; i < COUNT_OF(p->in) && !gt_is_null(p->in[i]); i++)
    if (gt_requires_grad(p->in[i]))
      gt_zero_grad(p->in[i]);
}

static gt_tensor normal(gt_shape shape, gt_dtype dtype) {
  return gt_randn(shape, dtype, GT_LOCAL(bench.device));
}

static void prepare_backward(probe *p) {
  p->y = p->forward(p);
  gt_evaluate(p->y);
  p->dy = normal(gt_shape_of(p->y), gt_dtype_of(p->y));
  p->run = run_backward;
}

/* What a kernel does: its arithmetic, and the bytes of its arrays. */
typedef struct work {
  const char *dtype;
  gt_shape sizes;
  double flops, bytes;
} work;

static void sample(const char *name, const work *w, const probe *p) {
  static const char *separator = " ";
  char sizes[96] = "";
  for (int d = 0, used = 0; d < w->sizes.ndim; d++)
    used += snprintf(sizes + used, sizeof sizes - (size_t)used, "%s%" PRId64, d ? ", " : "",
                     w->sizes.dims[d]);
  gt_report("   %s{\"kernel\": \"%s\", \"dtype\": \"%s\", \"sizes\": [%s], \"gflop\": %.6g, "
            "\"gb\": %.6g, \"us\": %.5g}",
            separator, name, w->dtype, sizes, w->flops / GIGA, w->bytes / GIGA,
            sustained_seconds(p, WINDOW_SECONDS) / MICRO);
  separator = ",";
}

static int64_t shrunk(int64_t size) {
  return bench.small ? (size + 511) / 512 : size;
}

static gt_tensor linear(const probe *p) {
  return gt_linear(p->in[0], p->in[1], p->in[2]);
}

static gt_tensor linear_gelu(const probe *p) {
  return gt_linear_activation(p->in[0], p->in[1], p->in[2], GT_ACTIVATION_GELU_TANH);
}

static work product_work(const char *dtype, int64_t m, int64_t n, int64_t k, size_t factor_bytes,
                         size_t result_bytes) {
  return (work){dtype, GT_SHAPE(m, n, k), 2 * (double)(m * n * k),
                (double)((m + n) * k * (int64_t)factor_bytes + m * n * (int64_t)result_bytes)};
}

/* A linear layer under autocast, whose weight's gradient is f32. */
static void layer_samples(int64_t rows, int64_t in, int64_t out, bool with_epilogues) {
  rows = shrunk(rows), in = shrunk(in), out = shrunk(out);
  gt_scope scope = gt_scope_begin();
  probe p = {
      run_forward,
      with_epilogues ? linear_gelu : linear,
      {normal(GT_SHAPE(rows, in), GT_BF16),
       gt_parameter(gt_div(normal(GT_SHAPE(out, in), GT_F32), gt_scalar(sqrt((double)in))))}};
  if (with_epilogues)
    p.in[2] = gt_parameter(normal(GT_SHAPE(out), GT_F32));
  gt_autocast_begin(bench.device, GT_BF16);
  work w = product_work("bf16", rows, out, in, 2, with_epilogues ? 4 : 2);
  sample(with_epilogues ? "matmul_activation" : "matmul", &w, &p);
  p.forward = linear;
  prepare_backward(&p);
  gt_autocast_end();
  w = product_work("bf16", out, in, rows, 2, 4);
  sample(with_epilogues ? "weight_bias_gradient" : "weight_gradient", &w, &p);
  gt_scope_end(scope);
}

/* The calls share the rounded copies of their operands, so only the product is timed. */
static void fp8_sample(int64_t rows, int64_t in, int64_t out) {
  enum { UNIT = 16 };
  rows = shrunk(rows), in = UNIT * shrunk(in / UNIT), out = UNIT * shrunk(out / UNIT);
  gt_scope scope = gt_scope_begin();
  const probe p = {
      run_forward,
      linear,
      {normal(GT_SHAPE(rows, in), GT_BF16), gt_parameter(normal(GT_SHAPE(out, in), GT_F32))}};
  gt_autocast_begin_fp8(bench.device, NULL, 0, NULL);
  gt_evaluate(linear(&p));
  const work w = product_work("fp8", rows, out, in, 1, 2);
  sample("matmul", &w, &p);
  gt_autocast_end();
  gt_scope_end(scope);
}

static probe square_product(int64_t side, gt_dtype dtype) {
  const gt_shape square = GT_SHAPE(side, side);
  return (probe){run_forward, linear, {normal(square, dtype), normal(square, dtype)}};
}

static void square_sample(const char *name, gt_dtype dtype, int64_t side) {
  gt_scope scope = gt_scope_begin();
  const probe p = square_product(side, dtype);
  const work w = product_work(name, side, side, side, gt_dtype_size(dtype), gt_dtype_size(dtype));
  sample("matmul", &w, &p);
  gt_scope_end(scope);
}

static void product_samples(void) {
  static const int64_t LAYERS[][3] = {
      {2048, 2048, 2048}, {2048, 8192, 8192},  {8192, 1024, 4096},  {8192, 4096, 1024},
      {8192, 4096, 4096}, {8192, 4096, 16384}, {8192, 16384, 4096}, {8192, 2048, 8192},
      {8192, 8192, 2048}, {32768, 512, 512},   {16384, 1024, 1024}, {16384, 512, 2048},
      {16384, 2048, 512}, {4096, 1024, 32768}, {4096, 32768, 1024}, {128, 8192, 8192}};
  static const int64_t WITH_EPILOGUES[][3] = {
      {32768, 512, 512}, {16384, 512, 2048}, {16384, 1024, 4096}, {8192, 4096, 4096}};
  for (int i = 0; i < COUNT_OF(LAYERS); i++)
    layer_samples(LAYERS[i][0], LAYERS[i][1], LAYERS[i][2], false);
  for (int i = 0; i < COUNT_OF(WITH_EPILOGUES); i++)
    layer_samples(WITH_EPILOGUES[i][0], WITH_EPILOGUES[i][1], WITH_EPILOGUES[i][2], true);
  for (int i = 0; i < COUNT_OF(LAYERS); i++)
    if (LAYERS[i][0] <= 8192 && LAYERS[i][0] >= 2048)
      fp8_sample(LAYERS[i][0], LAYERS[i][1], LAYERS[i][2]);
  square_sample("f64", GT_F64, shrunk(2048));
  square_sample("f32", GT_F32, shrunk(4096));
  gt_set_matmul_tf32(true);
  square_sample("tf32", GT_F32, shrunk(4096));
  gt_set_matmul_tf32(false);
}

static gt_tensor attention(const probe *p) {
  return gt_attention(
      p->in[0], p->in[1], p->in[2],
      GT_OPTIONS(gt_attention_options, .mask = p->causal ? GT_CAUSAL_FROM_TOP_LEFT : GT_MASK_NONE));
}

/* `heads` counts those of all rows. */
static void attention_samples(int64_t heads, int64_t length, int64_t head_size, bool causal) {
  enum { HEADS_IN_ROW = 8 };
  const gt_shape shape =
      GT_SHAPE(shrunk(heads / HEADS_IN_ROW), shrunk(length), HEADS_IN_ROW, head_size);
  heads = shape.dims[0] * HEADS_IN_ROW, length = shape.dims[1];
  gt_scope scope = gt_scope_begin();
  probe p = {run_forward, attention, .causal = causal};
  for (int i = 0; i < 3; i++)
    p.in[i] = gt_parameter(normal(shape, GT_BF16));
  const double elements = (double)(heads * length * head_size);
  work w = {"bf16", GT_SHAPE(heads, length, head_size),
            elements * (double)(causal ? 2 * (length + 1) : 4 * length), 8 * elements};
  sample(causal ? "causal_attention" : "attention", &w, &p);
  prepare_backward(&p);
  w.flops *= 2.5;
  w.bytes *= 2;
  sample(causal ? "causal_attention_backward" : "attention_backward", &w, &p);
  gt_scope_end(scope);
}

static gt_tensor convolution(const probe *p) {
  return gt_conv2d(p->in[0], p->in[1], GT_NONE, GT_OPTIONS(gt_conv2d_options, .padding = {1, 1}));
}

static void convolution_samples(void) {
  const int64_t images = shrunk(128), channels = shrunk(256), side = bench.small ? 4 : 32;
  gt_scope scope = gt_scope_begin();
  probe p = {run_forward,
             convolution,
             {normal(GT_SHAPE(images, channels, side, side), GT_BF16),
              gt_div(normal(GT_SHAPE(channels, channels, 3, 3), GT_BF16), gt_scalar(48))}};
  p.in[0] = convolution(&p); /* it is then channels-last, as within a network */
  work w = product_work("bf16", images * side * side, channels, 9 * channels, 2, 2);
  w.bytes = (double)(4 * images * side * side * channels);
  sample("convolution", &w, &p);
  gt_scope_end(scope);
}

/* Each gives the bytes that it moves for an element of bf16, and then those of its gradient. */
#define MEMORY_KERNELS(X)                                                                          \
  X(map, 6, 0, gt_add(a, b))                                                                       \
  X(fused, 6, 0, gt_mul(gt_silu(a), b))                                                            \
  X(reduce, 2, 0, gt_sum(a, GT_DIMS(0), false))                                                    \
  X(dropout, 4, 0, gt_dropout(a, 0.1))                                                             \
  X(softmax, 4, 6, gt_softmax(a, 1))                                                               \
  X(norm, 4, 6, gt_layer_norm(a, c, GT_NONE, NULL))                                                \
  X(cross_entropy, 2, 4, gt_cross_entropy(a, b, NULL))

#define AS_FUNCTION(name, bytes, backward_bytes, expression)                                       \
  static gt_tensor forward_##name(const probe *p) {                                                \
    gt_tensor a = p->in[0], b = p->in[1], c = p->in[2];                                            \
    (void)b, (void)c;                                                                              \
    return expression;                                                                             \
  }
MEMORY_KERNELS(AS_FUNCTION)

typedef struct memory_kernel {
  const char *name, *backward_name;
  double bytes, backward_bytes;
  gt_tensor (*forward)(const probe *p);
} memory_kernel;

static gt_tensor forward_step(void *context) {
  run_forward(context);
  return GT_NONE;
}

/* A capture waits for the kernels that are being compiled. */
static void wait_for_compiler(probe *p) {
  gt_graph *graph = gt_graph_create(forward_step, p);
  gt_graph_run(graph);
  gt_graph_run(graph);
  gt_graph_destroy(graph);
}

static void memory_samples(const memory_kernel *k, int64_t rows) {
  const bool is_loss = k->forward == forward_cross_entropy;
  const gt_shape shape =
      is_loss ? GT_SHAPE(shrunk(rows / 32), shrunk(65536)) : GT_SHAPE(shrunk(rows), shrunk(2048));
  const double elements = (double)(shape.dims[0] * shape.dims[1]);
  gt_scope scope = gt_scope_begin();
  probe p = {run_forward,
             k->forward,
             {normal(shape, GT_BF16),
              is_loss ? gt_zeros(GT_SHAPE(shape.dims[0]), GT_I64, GT_LOCAL(bench.device))
                      : normal(shape, GT_BF16),
              gt_parameter(normal(GT_SHAPE(shape.dims[1]), GT_BF16))}};
  if (k->forward == forward_fused)
    wait_for_compiler(&p);
  work w = {"bf16", .bytes = k->bytes * elements};
  sample(k->name, &w, &p);
  if (k->backward_bytes > 0) {
    p.in[0] = gt_parameter(p.in[0]);
    prepare_backward(&p);
    w.bytes = k->backward_bytes * elements;
    sample(k->backward_name, &w, &p);
  }
  gt_scope_end(scope);
}

/* A step drops the gradient, so this also times the copy that makes the next. */
static void run_update(const probe *p) {
  gt_set_grad(p->in[0], p->in[1]);
  gt_optimizer_step(p->optimizer);
}

static void update_sample(void) {
  enum { COPY_BYTES = 8, ADAMW_BYTES = 28 };
  const int64_t count = shrunk(1 << 14) * shrunk(1 << 13);
  gt_scope scope = gt_scope_begin();
  probe p = {run_update, .in = {gt_parameter(normal(GT_SHAPE(count), GT_F32)),
                                normal(GT_SHAPE(count), GT_F32)}};
  p.optimizer = gt_adamw(p.in, 1, NULL);
  sample("update", &(work){"f32", .bytes = (double)((COPY_BYTES + ADAMW_BYTES) * count)}, &p);
  gt_optimizer_destroy(p.optimizer);
  gt_scope_end(scope);
}

static void kernel_samples(void) {
  static const int64_t ATTENTION[][2] = {{1024, 256}, {256, 1024}, {32, 8192}, {8, 4096}};
#define AS_ROW(name, bytes, backward_bytes, expression)                                            \
  {#name, #name "_backward", bytes, backward_bytes, forward_##name},
  static const memory_kernel MEMORY[] = {MEMORY_KERNELS(AS_ROW)};
  product_samples();
  for (int i = 0; i < COUNT_OF(ATTENTION); i++)
    for (int form = 0; form < 4; form++)
      attention_samples(ATTENTION[i][0], ATTENTION[i][1], form / 2 ? 128 : 64, form % 2);
  attention_samples(16, 4096, 256, true);
  convolution_samples();
  for (int i = 0; i < COUNT_OF(MEMORY); i++)
    memory_samples(&MEMORY[i], 1 << 16);
  update_sample();
}

enum { TINY_OPS = 256 };

static gt_tensor tiny_ops(void *context) {
  for (int i = 0; i < TINY_OPS; i++)
    run_forward(context);
  return GT_NONE;
}

static void run_graph(const probe *p) {
  gt_graph_run(p->graph);
}

static void report_overheads(void) {
  const gt_shape tiny = GT_SHAPE(8, 8);
  probe p = {run_forward, forward_map, {normal(tiny, GT_F32), normal(tiny, GT_F32)}};
  gt_report("  \"us_launch\": %.3g,", sustained_seconds(&p, WINDOW_SECONDS) / MICRO);
  const probe replay = {run_graph, .graph = gt_graph_create(tiny_ops, &p)};
  gt_graph_run(replay.graph);
  gt_report("  \"us_kernel\": %.3g,",
            sustained_seconds(&replay, WINDOW_SECONDS) / TINY_OPS / MICRO);
  gt_graph_destroy(replay.graph);
}

typedef struct gather {
  gt_tensor source;
  gt_layout target;
} gather;

static void run_gather(void *context) {
  const gather *g = context;
  gt_tensor whole = gt_to_global(g->source, g->target);
  gt_evaluate(whole);
  gt_release(whole);
}

static double gather_seconds(gt_placement mesh, int axis, int64_t count) {
  gt_scope scope = gt_scope_begin();
  gather g = {.target = gt_layout_broadcast(mesh)};
  gt_layout split = g.target;
  split.sbp[axis] = GT_S(0);
  g.source = gt_randn(GT_SHAPE(count), GT_F32, split);
  const double ms = step_ms(run_gather, &g, 10);
  gt_scope_end(scope);
  return ms * 1e-3;
}

/* Every rank gathers at once, along one axis of a mesh that has a row for each host. */
static void report_links(void) {
  static const char *const NAMES[] = {"between", "within"};
  const gt_shape shape = GT_SHAPE(gt_host_count(), gt_world_size() / gt_host_count());
  const int64_t large = shrunk(1 << 13) * shrunk(1 << 13);
  gt_placement mesh = gt_placement_create(bench.device, shape, NULL);
  if (gt_world_size() > 1)
    gt_report("  \"gpus_per_host\": %" PRId64 ",", shape.dims[1]);
  for (int axis = 0; axis < 2; axis++) {
    const double ranks = (double)shape.dims[axis];
    if (shape.dims[axis] == 1)
      continue;
    const double latency = gather_seconds(mesh, axis, shape.dims[axis]);
    const double seconds = gather_seconds(mesh, axis, large);
    const double sent = (double)large * sizeof(float) * (ranks - 1) / ranks;
    gt_report("  \"gb_per_s_%s\": %.4g, \"us_%s\": %.3g,", NAMES[axis],
              sent / fmax(seconds - latency, seconds / 2) / GIGA, NAMES[axis], latency / MICRO);
  }
}

void bench_profile(void) {
  gt_report("{\n  \"gpu\": \"%s\",", bench.device == GT_CUDA ? gt_gpu_name() : "none");
  gt_report("  \"source\": \"%s\",",
            bench.small ? "bench profile --small, whose times mean nothing" : "bench profile");
  if (bench.device == GT_CUDA)
    gt_report("  \"memory_gib\": %.2f,", (double)gt_gpu_memory() / (1 << 30));
  report_links();
  report_overheads();
  const probe load = square_product(shrunk(4096), GT_BF16);
  sustained_seconds(&load, WARM_UP_SECONDS / 2);
  gt_report("  \"kernels\": [");
  kernel_samples();
  gt_report("  ]\n}");
}
