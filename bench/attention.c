/* Attention in bf16, forward and backward. Its tensors are q, k, v and the output's gradient. */
#include "bench/bench.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { SEQUENCES = 16 };

static tensors forward(tensors in, const void *options) {
  return (tensors){{gt_attention(in.at[0], in.at[1], in.at[2], options)}};
}

static tensors forward_and_backward(tensors in, const void *options) {
  return differentiate(forward(in, options).at[0], in.at[3], in, 3);
}

/* The last heads of the last sequence, as [count, length, K]. */
static gt_tensor last_heads(gt_tensor t, int64_t length, int64_t count) {
  gt_tensor tokens = gt_reshape(gt_detach(t), GT_SHAPE(-1, gt_size(t, -2), gt_size(t, -1)));
  gt_tensor heads = gt_slice(gt_slice(tokens, 0, -length, INT64_MAX, 1), 1, -count, INT64_MAX, 1);
  return gt_to_global(gt_transpose(heads, 0, 1), broadcast());
}

/* One key head and its group of query heads, by the definition, in f32. */
static tensors reference(tensors in, int64_t length, int64_t group, bool causal) {
  for (int i = 0; i < 3; i++)
    in.at[i] = widened_leaf(last_heads(in.at[i], length, i == 0 ? group : 1));
  gt_tensor scores = gt_div(gt_matmul(in.at[0], gt_transpose(in.at[1], 1, 2)),
                            gt_scalar(sqrt((double)gt_size(in.at[0], 2))));
  if (causal)
    scores = gt_add(scores,
                    gt_triu(gt_full(GT_SHAPE(length, length), -INFINITY, GT_F32, broadcast()), 1));
  gt_tensor out = gt_matmul(gt_softmax(scores, 2), in.at[2]);
  return differentiate(out, gt_cast(last_heads(in.at[3], length, group), GT_F32), in, 3);
}

/* `length` is that of the last sequence. */
static void row(const char *labels, gt_shape shape, int64_t key_heads,
                const gt_attention_options *options, int64_t length, double flops) {
  static const char *const names[] = {"attention's output", "attention's dq", "attention's dk",
                                      "attention's dv"};
  gt_scope scope = gt_scope_begin();
  kernel k = {forward, options, .set_count = 2};
  gt_shape key_shape = shape;
  key_shape.dims[shape.ndim - 2] = key_heads;
  for (int set = 0; set < k.set_count; set++)
    k.sets[set] = (tensors){{gt_parameter(random_rows(shape)), gt_parameter(random_rows(key_shape)),
                             gt_parameter(random_rows(key_shape)), random_rows(shape)}};
  const int64_t group = shape.dims[shape.ndim - 2] / key_heads;
  tensors expected = reference(k.sets[0], length, group, options->mask != GT_MASK_NONE);

  tensors actual;
  double forward_ms = kernel_ms(&k, &actual);
  check(names[0], last_heads(actual.at[0], length, group), expected.at[0], BF16_TOLERANCE);
  k.run = forward_and_backward;
  double backward_ms = kernel_ms(&k, &actual) - forward_ms;
  for (int i = 0; i < 4; i++)
    check(names[i], last_heads(actual.at[i], length, i < 2 ? group : 1), expected.at[i],
          BF16_TOLERANCE);

  report("attention",
         "%s, 'forward_ms': %.5g, 'backward_ms': %.5g, 'forward_tflops': %.5g, "
         "'backward_tflops': %.5g",
         labels, forward_ms, backward_ms, flops / forward_ms / 1e9,
         2.5 * flops / backward_ms / 1e9);
  gt_scope_end(scope);
}

static void dense_rows(gt_shape shape, int64_t group, bool causal) {
  if (bench.small)
    shape = GT_SHAPE(2, shape.dims[1] / 64, 2 * group, shape.dims[3]);
  const int64_t *size = shape.dims;
  const double flops = (causal ? 2 : 4) * (double)(size[0] * size[1] * size[1] * size[2] * size[3]);
  for (int own = 0; own < 2; own++) {
    char labels[160];
    snprintf(labels, sizeof labels,
             "'bmhk': [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "], 'causal': %s, "
             "'backend': '%s'",
             size[0], size[1], size[2], size[3], causal ? "true" : "false", own ? "own" : "auto");
    row(labels, shape, size[2] / group,
        GT_OPTIONS(gt_attention_options, .mask = causal ? GT_CAUSAL_FROM_TOP_LEFT : GT_MASK_NONE,
                   .backend = own ? GT_ATTENTION_OWN : GT_ATTENTION_AUTO),
        size[1], flops);
  }
}

static void packed_row(void) {
  const int32_t shortest = bench.small ? 2 : 128;
  const int32_t longest = SEQUENCES * shortest;
  const int64_t heads = bench.small ? 2 : 16;
  const int64_t head_size = 128;
  int32_t starts[SEQUENCES + 1] = {0};
  double flops = 0;
  for (int i = 1; i <= SEQUENCES; i++) {
    int32_t length = i * shortest;
    starts[i] = starts[i - 1] + length;
    flops += 2 * (double)(heads * head_size * length * length);
  }
  gt_tensor seq_start = gt_from_host(starts, GT_SHAPE(SEQUENCES + 1), GT_I32, broadcast());
  row("'backend': 'varlen', 'causal': true", GT_SHAPE(starts[SEQUENCES], heads, head_size), heads,
      GT_OPTIONS(gt_attention_options, .query_layout = GT_BM_H_K, .mask = GT_CAUSAL_FROM_TOP_LEFT,
                 .query_seq_start = seq_start, .query_max_seq_len = longest),
      longest, flops);
}

void bench_attention(void) {
  dense_rows(GT_SHAPE(16, 1024, 12, 64), 1, true);
  dense_rows(GT_SHAPE(4, 4096, 16, 128), 1, true);
  dense_rows(GT_SHAPE(4, 4096, 16, 128), 1, false);
  dense_rows(GT_SHAPE(1, 8192, 32, 128), 4, true);
  packed_row();
}
