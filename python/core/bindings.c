/* Written by scripts/generate.py from the public headers. Do not edit it. */
#include "python/core/binding.h"
#include "python/core/glue.h"

/* clang-format off */
CALL(abs) {
  out[0].tensor = gt_abs(in[0].tensor);
}

CALL(acos) {
  out[0].tensor = gt_acos(in[0].tensor);
}

CALL(acosh) {
  out[0].tensor = gt_acosh(in[0].tensor);
}

CALL(adamw) {
  out[0].address = (void *)gt_adamw(in[0].list.items, in[0].list.count, GT_OPTIONS(gt_adamw_options,
      .lr = in[1].real,
      .beta1 = in[2].real,
      .beta2 = in[3].real,
      .epsilon = in[4].real,
      .weight_decay = in[5].real,
      .max_grad_norm = in[6].real,
      .scaler = in[7].address));
}

CALL(adaptive_avg_pool) {
  out[0].tensor = gt_adaptive_avg_pool(in[0].tensor, in[1].shape);
}

CALL(adaptive_avg_pool2d) {
  out[0].tensor = gt_adaptive_avg_pool2d(in[0].tensor, in[1].integer, in[2].integer);
}

CALL(adaptive_max_pool) {
  gt_tensor places = GT_NONE;
  out[0].tensor = gt_adaptive_max_pool(in[0].tensor, in[1].shape, &places);
  out[1].tensor = places;
}

CALL(add_hook) {
  out[0].integer = (int64_t)glue_add_hook(in[0].tensor, in[1].object);
}

CALL(add_layer_norm) {
  gt_tensor stream = in[0].tensor;
  out[0].tensor = gt_add_layer_norm(&stream, in[1].tensor, in[2].tensor, in[3].tensor, GT_OPTIONS(gt_norm_options,
      .epsilon = in[4].real,
      .dims = in[5].integer));
  out[1].tensor = stream;
}

CALL(add_rms_norm) {
  gt_tensor stream = in[0].tensor;
  out[0].tensor = gt_add_rms_norm(&stream, in[1].tensor, in[2].tensor, GT_OPTIONS(gt_norm_options,
      .epsilon = in[3].real,
      .dims = in[4].integer));
  out[1].tensor = stream;
}

CALL(addbmm) {
  out[0].tensor = gt_addbmm(in[0].tensor, in[1].tensor, in[2].tensor, in[3].real, in[4].real);
}

CALL(addcdiv) {
  out[0].tensor = gt_addcdiv(in[0].tensor, in[1].tensor, in[2].tensor, in[3].tensor);
}

CALL(addcmul) {
  out[0].tensor = gt_addcmul(in[0].tensor, in[1].tensor, in[2].tensor, in[3].tensor);
}

CALL(addmm) {
  out[0].tensor = gt_addmm(in[0].tensor, in[1].tensor, in[2].tensor, in[3].real, in[4].real);
}

CALL(addr) {
  out[0].tensor = gt_addr(in[0].tensor, in[1].tensor, in[2].tensor, in[3].real, in[4].real);
}

CALL(adopt_class) {
  glue_adopt_class(in[0].object);
}

CALL(all) {
  out[0].tensor = gt_all(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(alpha_dropout) {
  out[0].tensor = gt_alpha_dropout(in[0].tensor, in[1].real, in[2].integer);
}

CALL(any) {
  out[0].tensor = gt_any(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(arange) {
  out[0].tensor = gt_arange(in[0].real, in[1].real, in[2].real, (gt_dtype)in[3].integer, in[4].layout);
}

CALL(argmax) {
  out[0].tensor = gt_argmax(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(argmin) {
  out[0].tensor = gt_argmin(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(asin) {
  out[0].tensor = gt_asin(in[0].tensor);
}

CALL(asinh) {
  out[0].tensor = gt_asinh(in[0].tensor);
}

CALL(atan) {
  out[0].tensor = gt_atan(in[0].tensor);
}

CALL(atan2) {
  out[0].tensor = gt_atan2(in[0].tensor, in[1].tensor);
}

CALL(atanh) {
  out[0].tensor = gt_atanh(in[0].tensor);
}

CALL(attach_gradient) {
  out[0].object = glue_attach_gradient(in[0].list.items, in[0].list.count, in[1].list.items, in[1].list.count, in[2].list.items, in[2].list.count, in[3].object);
}

CALL(attention) {
  out[0].tensor = gt_attention(in[0].tensor, in[1].tensor, in[2].tensor, GT_OPTIONS(gt_attention_options,
      .query_layout = (gt_attention_layout)in[3].integer,
      .key_layout = (gt_attention_layout)in[4].integer,
      .value_layout = (gt_attention_layout)in[5].integer,
      .output_layout = (gt_attention_layout)in[6].integer,
      .head_size = in[7].integer,
      .mask = (gt_attention_mask)in[8].integer,
      .diagonal_offset = in[9].integer,
      .window = in[10].integer,
      .bias = in[11].tensor,
      .scale = in[12].real,
      .dropout = in[13].real,
      .query_seq_start = in[14].tensor,
      .key_seq_start = in[15].tensor,
      .query_max_seq_len = in[16].integer,
      .key_max_seq_len = in[17].integer,
      .key_seq_len = in[18].tensor,
      .backend = (gt_attention_backend)in[19].integer));
}

CALL(attention_layout_parse) {
  out[0].integer = (int64_t)gt_attention_layout_parse(in[0].text);
}

CALL(autocast_begin) {
  out[0].integer = gt_autocast_begin((gt_device)in[0].integer, (gt_dtype)in[1].integer);
}

CALL(autocast_begin_disabled) {
  out[0].integer = gt_autocast_begin_disabled((gt_device)in[0].integer);
}

CALL(autocast_begin_fp8) {
  out[0].integer = gt_autocast_begin_fp8((gt_device)in[0].integer, in[1].list.items, in[1].list.count, GT_OPTIONS(gt_fp8_options,
      .scaling = (gt_fp8_scaling)in[2].integer));
}

CALL(autocast_dtype) {
  out[0].integer = (int64_t)gt_autocast_dtype((gt_device)in[0].integer);
}

CALL(autocast_end) {
  out[0].integer = gt_autocast_end();
}

CALL(avg_pool) {
  out[0].tensor = gt_avg_pool(in[0].tensor, in[1].shape, GT_OPTIONS(gt_window_options,
      .stride = in[2].shape,
      .padding = in[3].shape,
      .dilation = in[4].shape,
      .ceil_mode = in[5].integer,
      .exclude_padding = in[6].integer,
      .divisor = in[7].real));
}

CALL(avg_pool2d) {
  out[0].tensor = gt_avg_pool2d(in[0].tensor, in[1].integer, in[2].integer, GT_OPTIONS(gt_pool_options,
      .stride = {in[3].shape.dims[0], in[3].shape.dims[1]},
      .padding = {in[4].shape.dims[0], in[4].shape.dims[1]},
      .dilation = {in[5].shape.dims[0], in[5].shape.dims[1]},
      .ceil_mode = in[6].integer,
      .exclude_padding = in[7].integer));
}

CALL(backward_all) {
  out[0].integer = glue_backward_all(in[0].list.items, in[0].list.count, in[1].list.items, in[1].list.count, in[2].integer);
}

CALL(backward_with) {
  out[0].integer = gt_backward_with(in[0].tensor, GT_OPTIONS(gt_backward_options,
      .gradient = in[1].tensor,
      .keep_graph = in[2].integer,
      .more_follow = in[3].integer));
}

CALL(barrier) {
  out[0].integer = gt_barrier();
}

CALL(batch_norm) {
  out[0].tensor = gt_batch_norm(in[0].tensor, (gt_batch_norm_layer){in[1].tensor, in[2].tensor, in[3].tensor, in[4].tensor}, GT_OPTIONS(gt_batch_norm_options,
      .evaluate = in[5].integer,
      .per_shard = in[6].integer,
      .activation = (gt_activation)in[7].integer,
      .residual = in[8].tensor,
      .epsilon = in[9].real,
      .momentum = in[10].real));
}

CALL(become_dry_run) {
  out[0].integer = gt_become_dry_run((int)in[0].integer, in[1].text);
}

CALL(bernoulli) {
  out[0].tensor = gt_bernoulli(in[0].tensor);
}

CALL(bilinear) {
  out[0].tensor = gt_bilinear(in[0].tensor, in[1].tensor, in[2].tensor, in[3].tensor);
}

CALL(binary_cross_entropy) {
  out[0].tensor = gt_binary_cross_entropy(in[0].tensor, in[1].tensor, in[2].tensor, (gt_reduction)in[3].integer);
}

CALL(binary_cross_entropy_with_logits) {
  out[0].tensor = gt_binary_cross_entropy_with_logits(in[0].tensor, in[1].tensor, (gt_reduction)in[2].integer);
}

CALL(bincount) {
  out[0].tensor = gt_bincount(in[0].tensor, in[1].tensor, in[2].integer, in[3].integer);
}

CALL(bitwise_left_shift) {
  out[0].tensor = gt_bitwise_left_shift(in[0].tensor, in[1].tensor);
}

CALL(bitwise_not) {
  out[0].tensor = gt_bitwise_not(in[0].tensor);
}

CALL(bitwise_right_shift) {
  out[0].tensor = gt_bitwise_right_shift(in[0].tensor, in[1].tensor);
}

CALL(block_diag) {
  out[0].tensor = gt_block_diag(in[0].list.items, in[0].list.count);
}

CALL(box_gradient) {
  out[0].tensor = gt_box_gradient(in[0].tensor, in[1].layout);
}

CALL(cast) {
  out[0].tensor = gt_cast(in[0].tensor, (gt_dtype)in[1].integer);
}

CALL(catch_stop_signals) {
  gt_catch_stop_signals();
}

CALL(cauchy) {
  out[0].tensor = gt_cauchy(in[0].shape, in[1].real, in[2].real, (gt_dtype)in[3].integer, in[4].layout);
}

CALL(cdist) {
  out[0].tensor = gt_cdist(in[0].tensor, in[1].tensor, in[2].real, in[3].integer);
}

CALL(ceil) {
  out[0].tensor = gt_ceil(in[0].tensor);
}

CALL(celu) {
  out[0].tensor = gt_celu(in[0].tensor, in[1].real);
}

CALL(checkpoint_add_tensor) {
  out[0].integer = gt_checkpoint_add_tensor(in[0].address, in[1].text, in[2].tensor);
}

CALL(checkpoint_clear) {
  out[0].integer = gt_checkpoint_clear(in[0].address);
}

CALL(checkpoint_close) {
  out[0].integer = gt_checkpoint_close(in[0].address);
}

CALL(checkpoint_exists) {
  out[0].integer = gt_checkpoint_exists(in[0].address);
}

CALL(checkpoint_keep) {
  out[0].integer = gt_checkpoint_keep(in[0].address, (int)in[1].integer);
}

CALL(checkpoint_open) {
  out[0].address = (void *)gt_checkpoint_open(in[0].text);
}

CALL(checkpoint_poll) {
  out[0].integer = gt_checkpoint_poll(in[0].address);
}

CALL(checkpoint_restore) {
  out[0].integer = gt_checkpoint_restore(in[0].address);
}

CALL(checkpoint_save) {
  out[0].integer = gt_checkpoint_save(in[0].address);
}

CALL(checkpoint_wait) {
  out[0].integer = gt_checkpoint_wait(in[0].address);
}

CALL(clamp) {
  out[0].tensor = gt_clamp(in[0].tensor, in[1].tensor, in[2].tensor);
}

CALL(clip_grad_norm) {
  out[0].tensor = gt_clip_grad_norm(in[0].list.items, in[0].list.count, in[1].real);
}

CALL(collective_bytes) {
  out[0].integer = (int64_t)gt_collective_bytes((gt_collective)in[0].integer);
}

CALL(collective_count) {
  out[0].integer = (int64_t)gt_collective_count((gt_collective)in[0].integer);
}

CALL(columns_to_image) {
  out[0].tensor = gt_columns_to_image(in[0].tensor, in[1].shape, in[2].shape, GT_OPTIONS(gt_window_options,
      .stride = in[3].shape,
      .padding = in[4].shape,
      .dilation = in[5].shape,
      .ceil_mode = in[6].integer,
      .exclude_padding = in[7].integer,
      .divisor = in[8].real));
}

CALL(concat) {
  out[0].tensor = gt_concat(in[0].list.items, in[0].list.count, in[1].integer);
}

CALL(contiguous) {
  out[0].tensor = gt_contiguous(in[0].tensor);
}

CALL(conv2d) {
  out[0].tensor = gt_conv2d(in[0].tensor, in[1].tensor, in[2].tensor, GT_OPTIONS(gt_conv2d_options,
      .stride = {in[3].shape.dims[0], in[3].shape.dims[1]},
      .padding = {in[4].shape.dims[0], in[4].shape.dims[1]},
      .dilation = {in[5].shape.dims[0], in[5].shape.dims[1]},
      .groups = in[6].integer));
}

CALL(convolution) {
  out[0].tensor = gt_convolution(in[0].tensor, in[1].tensor, in[2].tensor, GT_OPTIONS(gt_convolution_options,
      .stride = in[3].shape,
      .padding = in[4].shape,
      .dilation = in[5].shape,
      .output_padding = in[6].shape,
      .groups = in[7].integer,
      .transposed = in[8].integer));
}

CALL(copysign) {
  out[0].tensor = gt_copysign(in[0].tensor, in[1].tensor);
}

CALL(cos) {
  out[0].tensor = gt_cos(in[0].tensor);
}

CALL(cosh) {
  out[0].tensor = gt_cosh(in[0].tensor);
}

CALL(cosine_embedding_loss) {
  out[0].tensor = gt_cosine_embedding_loss(in[0].tensor, in[1].tensor, in[2].tensor, in[3].real, (gt_reduction)in[4].integer);
}

CALL(cosine_similarity) {
  out[0].tensor = gt_cosine_similarity(in[0].tensor, in[1].tensor, in[2].integer, in[3].real);
}

CALL(count_nonzero) {
  out[0].tensor = gt_count_nonzero(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(cross) {
  out[0].tensor = gt_cross(in[0].tensor, in[1].tensor, in[2].integer);
}

CALL(cross_entropy) {
  out[0].tensor = gt_cross_entropy(in[0].tensor, in[1].tensor, GT_OPTIONS(gt_cross_entropy_options,
      .reduction = (gt_reduction)in[2].integer,
      .class_weights = in[3].tensor,
      .label_smoothing = in[4].real,
      .use_ignore_index = in[5].integer,
      .ignore_index = in[6].integer));
}

CALL(ctc_loss) {
  out[0].tensor = gt_ctc_loss(in[0].tensor, in[1].tensor, in[2].tensor, in[3].tensor, GT_OPTIONS(gt_ctc_options,
      .reduction = (gt_reduction)in[4].integer,
      .blank = in[5].integer,
      .zero_infinity = in[6].integer));
}

CALL(cummax) {
  gt_tensor indices = GT_NONE;
  out[0].tensor = gt_cummax(in[0].tensor, in[1].integer, &indices);
  out[1].tensor = indices;
}

CALL(cummin) {
  gt_tensor indices = GT_NONE;
  out[0].tensor = gt_cummin(in[0].tensor, in[1].integer, &indices);
  out[1].tensor = indices;
}

CALL(cumprod) {
  out[0].tensor = gt_cumprod(in[0].tensor, in[1].integer);
}

CALL(cumsum) {
  out[0].tensor = gt_cumsum(in[0].tensor, in[1].integer);
}

CALL(default_device) {
  out[0].integer = (int64_t)gt_default_device();
}

CALL(deg2rad) {
  out[0].tensor = gt_deg2rad(in[0].tensor);
}

CALL(describe_plan) {
  out[0].text = gt_describe_plan(in[0].list.items, in[0].list.count);
}

CALL(detach) {
  out[0].tensor = gt_detach(in[0].tensor);
}

CALL(diag_embed) {
  out[0].tensor = gt_diag_embed(in[0].tensor, in[1].integer, in[2].integer, in[3].integer);
}

CALL(diagonal) {
  out[0].tensor = gt_diagonal(in[0].tensor, in[1].integer, in[2].integer, in[3].integer);
}

CALL(diff) {
  out[0].tensor = gt_diff(in[0].tensor, in[1].integer, in[2].integer);
}

CALL(digamma) {
  out[0].tensor = gt_digamma(in[0].tensor);
}

CALL(distribute) {
  out[0].tensor = gt_distribute(in[0].tensor, in[1].layout);
}

CALL(div) {
  out[0].tensor = gt_div(in[0].tensor, in[1].tensor);
}

CALL(draw_layout) {
  out[0].text = gt_draw_layout(in[0].tensor, (gt_drawing_format)in[1].integer);
}

CALL(dropout) {
  out[0].tensor = gt_dropout(in[0].tensor, in[1].real);
}

CALL(dtype_of) {
  out[0].integer = (int64_t)gt_dtype_of(in[0].tensor);
}

CALL(dtype_size) {
  out[0].integer = (int64_t)gt_dtype_size((gt_dtype)in[0].integer);
}

CALL(einsum) {
  out[0].tensor = gt_einsum(in[0].text, in[1].list.items, in[1].list.count);
}

CALL(elu) {
  out[0].tensor = gt_elu(in[0].tensor, in[1].real);
}

CALL(embedding) {
  out[0].tensor = gt_embedding(in[0].tensor, in[1].tensor);
}

CALL(embedding_bag) {
  out[0].tensor = gt_embedding_bag(in[0].tensor, in[1].tensor, in[2].tensor, in[3].tensor, (gt_combine)in[4].integer, GT_OPTIONS(gt_embedding_options,
      .use_padding_index = in[5].integer,
      .padding_index = in[6].integer,
      .scale_by_frequency = in[7].integer,
      .max_norm = in[8].real,
      .norm_order = in[9].real));
}

CALL(embedding_with) {
  out[0].tensor = gt_embedding_with(in[0].tensor, in[1].tensor, GT_OPTIONS(gt_embedding_options,
      .use_padding_index = in[2].integer,
      .padding_index = in[3].integer,
      .scale_by_frequency = in[4].integer,
      .max_norm = in[5].real,
      .norm_order = in[6].real));
}

CALL(eq) {
  out[0].tensor = gt_eq(in[0].tensor, in[1].tensor);
}

CALL(erf) {
  out[0].tensor = gt_erf(in[0].tensor);
}

CALL(erfc) {
  out[0].tensor = gt_erfc(in[0].tensor);
}

CALL(erfinv) {
  out[0].tensor = gt_erfinv(in[0].tensor);
}

CALL(evaluate) {
  out[0].integer = gt_evaluate(in[0].tensor);
}

CALL(exp) {
  out[0].tensor = gt_exp(in[0].tensor);
}

CALL(exp2) {
  out[0].tensor = gt_exp2(in[0].tensor);
}

CALL(expand) {
  out[0].tensor = gt_expand(in[0].tensor, in[1].shape);
}

CALL(expert_counts) {
  out[0].tensor = gt_expert_counts(in[0].tensor, in[1].integer);
}

CALL(expm1) {
  out[0].tensor = gt_expm1(in[0].tensor);
}

CALL(exponential) {
  out[0].tensor = gt_exponential(in[0].shape, in[1].real, (gt_dtype)in[2].integer, in[3].layout);
}

CALL(extend) {
  out[0].tensor = gt_extend(in[0].tensor, in[1].integer, in[2].integer, in[3].integer, (gt_edge)in[4].integer);
}

CALL(eye) {
  out[0].tensor = gt_eye(in[0].integer, in[1].integer, (gt_dtype)in[2].integer, in[3].layout);
}

CALL(feature_dropout) {
  out[0].tensor = gt_feature_dropout(in[0].tensor, in[1].real, in[2].integer);
}

CALL(flip) {
  out[0].tensor = gt_flip(in[0].tensor, in[1].shape);
}

CALL(floor) {
  out[0].tensor = gt_floor(in[0].tensor);
}

CALL(floor_divide) {
  out[0].tensor = gt_floor_divide(in[0].tensor, in[1].tensor);
}

CALL(fmax) {
  out[0].tensor = gt_fmax(in[0].tensor, in[1].tensor);
}

CALL(fmin) {
  out[0].tensor = gt_fmin(in[0].tensor, in[1].tensor);
}

CALL(fmod) {
  out[0].tensor = gt_fmod(in[0].tensor, in[1].tensor);
}

CALL(forbid_boxing_begin) {
  gt_forbid_boxing_begin();
}

CALL(forbid_boxing_end) {
  out[0].integer = gt_forbid_boxing_end();
}

CALL(frac) {
  out[0].tensor = gt_frac(in[0].tensor);
}

CALL(from_dlpack) {
  out[0].tensor = glue_from_dlpack(in[0].object);
}

CALL(from_host) {
  out[0].tensor = gt_from_host(in[0].address, in[1].shape, (gt_dtype)in[2].integer, in[3].layout);
}

CALL(full) {
  out[0].tensor = gt_full(in[0].shape, in[1].real, (gt_dtype)in[2].integer, in[3].layout);
}

CALL(gather) {
  out[0].tensor = gt_gather(in[0].tensor, in[1].integer, in[2].tensor);
}

CALL(gaussian_nll_loss) {
  out[0].tensor = gt_gaussian_nll_loss(in[0].tensor, in[1].tensor, in[2].tensor, in[3].integer, in[4].real, (gt_reduction)in[5].integer);
}

CALL(gcd) {
  out[0].tensor = gt_gcd(in[0].tensor, in[1].tensor);
}

CALL(ge) {
  out[0].tensor = gt_ge(in[0].tensor, in[1].tensor);
}

CALL(gelu) {
  out[0].tensor = gt_gelu(in[0].tensor);
}

CALL(gelu_tanh) {
  out[0].tensor = gt_gelu_tanh(in[0].tensor);
}

CALL(geometric) {
  out[0].tensor = gt_geometric(in[0].shape, in[1].real, (gt_dtype)in[2].integer, in[3].layout);
}

CALL(get_rng_state) {
  gt_rng_state result = gt_get_rng_state();
  out[0].integer = (int64_t)result.global_seed;
  out[1].integer = (int64_t)result.global_draws;
  out[2].integer = (int64_t)result.local_seed;
  out[3].integer = (int64_t)result.local_draws;
  out[4].integer = result.awaits_seed;
}

CALL(glu) {
  out[0].tensor = gt_glu(in[0].tensor, in[1].integer);
}

CALL(gpu_index) {
  out[0].integer = (int64_t)glue_gpu_index();
}

CALL(gpu_memory) {
  out[0].integer = (int64_t)gt_gpu_memory();
}

CALL(gpu_name) {
  out[0].text = gt_gpu_name();
}

CALL(grad) {
  out[0].tensor = gt_grad(in[0].tensor);
}

CALL(gradients) {
  out[0].object = glue_gradients(in[0].list.items, in[0].list.count, in[1].list.items, in[1].list.count, in[2].list.items, in[2].list.count, in[3].integer);
}

CALL(graph_create) {
  out[0].address = (void *)glue_graph_create(in[0].object);
}

CALL(graph_destroy) {
  gt_graph_destroy(in[0].address);
}

CALL(graph_run) {
  out[0].tensor = glue_graph_run(in[0].address);
}

CALL(group_norm) {
  out[0].tensor = gt_group_norm(in[0].tensor, in[1].integer, in[2].tensor, in[3].tensor, in[4].real);
}

CALL(grouped_mm) {
  out[0].tensor = gt_grouped_mm(in[0].tensor, in[1].tensor, in[2].tensor);
}

CALL(gt) {
  out[0].tensor = gt_gt(in[0].tensor, in[1].tensor);
}

CALL(hardshrink) {
  out[0].tensor = gt_hardshrink(in[0].tensor, in[1].real);
}

CALL(hardsigmoid) {
  out[0].tensor = gt_hardsigmoid(in[0].tensor);
}

CALL(hardswish) {
  out[0].tensor = gt_hardswish(in[0].tensor);
}

CALL(hardtanh) {
  out[0].tensor = gt_hardtanh(in[0].tensor, in[1].real, in[2].real);
}

CALL(heaviside) {
  out[0].tensor = gt_heaviside(in[0].tensor, in[1].tensor);
}

CALL(hinge_embedding_loss) {
  out[0].tensor = gt_hinge_embedding_loss(in[0].tensor, in[1].tensor, in[2].real, (gt_reduction)in[3].integer);
}

CALL(histc) {
  out[0].tensor = gt_histc(in[0].tensor, in[1].integer, in[2].real, in[3].real);
}

CALL(host_count) {
  out[0].integer = (int64_t)gt_host_count();
}

CALL(huber_loss) {
  out[0].tensor = gt_huber_loss(in[0].tensor, in[1].tensor, in[2].real, (gt_reduction)in[3].integer);
}

CALL(hypot) {
  out[0].tensor = gt_hypot(in[0].tensor, in[1].tensor);
}

CALL(identity) {
  out[0].integer = (int64_t)glue_identity(in[0].tensor);
}

CALL(image_folder_class) {
  out[0].text = gt_image_folder_class(in[0].address, in[1].integer);
}

CALL(image_folder_class_count) {
  out[0].integer = (int64_t)gt_image_folder_class_count(in[0].address);
}

CALL(image_folder_close) {
  gt_image_folder_close(in[0].address);
}

CALL(image_folder_count) {
  out[0].integer = (int64_t)gt_image_folder_count(in[0].address);
}

CALL(image_folder_open) {
  out[0].address = (void *)gt_image_folder_open(in[0].text, GT_OPTIONS(gt_image_folder_options,
      .classes_from = in[1].address));
}

CALL(image_loader_create) {
  out[0].address = (void *)gt_image_loader_create(in[0].address, in[1].layout, GT_OPTIONS(gt_image_loader_options,
      .batch = in[2].integer,
      .resolution = in[3].integer,
      .seed = (uint64_t)in[4].integer,
      .shuffle = in[5].integer,
      .augment = in[6].integer,
      .skip_corrupt = in[7].integer,
      .max_pixels = in[8].integer,
      .workers = (int)in[9].integer,
      .prefetch = (int)in[10].integer,
      .crop_fraction = in[11].real,
      .min_crop_area = in[12].real,
      .flip_probability = in[13].real,
      .rand_augment_probability = in[14].real,
      .rand_augment_magnitude = in[15].real,
      .erase_probability = in[16].real,
      .upright = in[17].integer));
}

CALL(image_loader_destroy) {
  gt_image_loader_destroy(in[0].address);
}

CALL(image_loader_next) {
  gt_image_batch result = gt_image_loader_next(in[0].address);
  out[0].tensor = result.images;
  out[1].tensor = result.labels;
  out[2].tensor = result.indices;
  out[3].integer = (int64_t)result.epoch;
  out[4].integer = result.ends_epoch;
}

CALL(image_loader_position) {
  out[0].integer = (int64_t)gt_image_loader_position(in[0].address);
}

CALL(image_loader_seek) {
  out[0].integer = gt_image_loader_seek(in[0].address, in[1].integer);
}

CALL(image_read) {
  out[0].tensor = gt_image_read(in[0].text, in[1].layout, GT_OPTIONS(gt_image_loader_options,
      .batch = in[2].integer,
      .resolution = in[3].integer,
      .seed = (uint64_t)in[4].integer,
      .shuffle = in[5].integer,
      .augment = in[6].integer,
      .skip_corrupt = in[7].integer,
      .max_pixels = in[8].integer,
      .workers = (int)in[9].integer,
      .prefetch = (int)in[10].integer,
      .crop_fraction = in[11].real,
      .min_crop_area = in[12].real,
      .flip_probability = in[13].real,
      .rand_augment_probability = in[14].real,
      .rand_augment_magnitude = in[15].real,
      .erase_probability = in[16].real,
      .upright = in[17].integer));
}

CALL(image_to_columns) {
  out[0].tensor = gt_image_to_columns(in[0].tensor, in[1].shape, GT_OPTIONS(gt_window_options,
      .stride = in[2].shape,
      .padding = in[3].shape,
      .dilation = in[4].shape,
      .ceil_mode = in[5].integer,
      .exclude_padding = in[6].integer,
      .divisor = in[7].real));
}

CALL(index) {
  out[0].tensor = gt_index(in[0].tensor, in[1].list.items, in[1].list.count);
}

CALL(index_put) {
  out[0].tensor = gt_index_put(in[0].tensor, in[1].list.items, in[1].list.count, in[2].tensor, GT_OPTIONS(gt_scatter_options,
      .combine = (gt_combine)in[3].integer,
      .exclude_base = in[4].integer,
      .in_place = in[5].integer));
}

CALL(index_select) {
  out[0].tensor = gt_index_select(in[0].tensor, in[1].integer, in[2].tensor);
}

CALL(instance_norm) {
  out[0].tensor = gt_instance_norm(in[0].tensor, (gt_batch_norm_layer){in[1].tensor, in[2].tensor, in[3].tensor, in[4].tensor}, GT_OPTIONS(gt_instance_norm_options,
      .evaluate = in[5].integer,
      .epsilon = in[6].real,
      .momentum = in[7].real));
}

CALL(interpolate) {
  out[0].tensor = gt_interpolate(in[0].tensor, in[1].shape, GT_OPTIONS(gt_interpolate_options,
      .mode = (gt_interpolation)in[2].integer,
      .align_corners = in[3].integer,
      .antialias = in[4].integer,
      .depth_scale = in[5].real,
      .height_scale = in[6].real,
      .width_scale = in[7].real));
}

CALL(is_leaf) {
  out[0].integer = gt_is_leaf(in[0].tensor);
}

CALL(is_linked) {
  out[0].integer = gt_is_linked(in[0].tensor);
}

CALL(is_meta) {
  out[0].integer = gt_is_meta(in[0].tensor);
}

CALL(is_view) {
  out[0].integer = gt_is_view(in[0].tensor);
}

CALL(isclose) {
  out[0].tensor = gt_isclose(in[0].tensor, in[1].tensor, in[2].real, in[3].real, in[4].integer);
}

CALL(isfinite) {
  out[0].tensor = gt_isfinite(in[0].tensor);
}

CALL(isin) {
  out[0].tensor = gt_isin(in[0].tensor, in[1].tensor);
}

CALL(isinf) {
  out[0].tensor = gt_isinf(in[0].tensor);
}

CALL(isnan) {
  out[0].tensor = gt_isnan(in[0].tensor);
}

CALL(isneginf) {
  out[0].tensor = gt_isneginf(in[0].tensor);
}

CALL(isposinf) {
  out[0].tensor = gt_isposinf(in[0].tensor);
}

CALL(item) {
  out[0].real = gt_item(in[0].tensor);
}

CALL(kl_div) {
  out[0].tensor = gt_kl_div(in[0].tensor, in[1].tensor, in[2].integer, (gt_reduction)in[3].integer);
}

CALL(kron) {
  out[0].tensor = gt_kron(in[0].tensor, in[1].tensor);
}

CALL(kthvalue) {
  gt_tensor indices = GT_NONE;
  out[0].tensor = gt_kthvalue(in[0].tensor, in[1].integer, in[2].integer, in[3].integer, &indices);
  out[1].tensor = indices;
}

CALL(layer_norm) {
  out[0].tensor = gt_layer_norm(in[0].tensor, in[1].tensor, in[2].tensor, GT_OPTIONS(gt_norm_options,
      .epsilon = in[3].real,
      .dims = in[4].integer));
}

CALL(layout_of) {
  out[0].layout = gt_layout_of(in[0].tensor);
}

CALL(lcm) {
  out[0].tensor = gt_lcm(in[0].tensor, in[1].tensor);
}

CALL(ldexp) {
  out[0].tensor = gt_ldexp(in[0].tensor, in[1].tensor);
}

CALL(le) {
  out[0].tensor = gt_le(in[0].tensor, in[1].tensor);
}

CALL(leaky_relu) {
  out[0].tensor = gt_leaky_relu(in[0].tensor, in[1].real);
}

CALL(lend) {
  out[0].tensor = gt_lend(in[0].tensor, in[1].layout);
}

CALL(lerp) {
  out[0].tensor = gt_lerp(in[0].tensor, in[1].tensor, in[2].tensor);
}

CALL(lgamma) {
  out[0].tensor = gt_lgamma(in[0].tensor);
}

CALL(linear) {
  out[0].tensor = gt_linear(in[0].tensor, in[1].tensor, in[2].tensor);
}

CALL(linear_activation) {
  out[0].tensor = gt_linear_activation(in[0].tensor, in[1].tensor, in[2].tensor, (gt_activation)in[3].integer);
}

CALL(linear_cross_entropy) {
  out[0].tensor = gt_linear_cross_entropy(in[0].tensor, in[1].tensor, in[2].tensor, GT_OPTIONS(gt_cross_entropy_options,
      .reduction = (gt_reduction)in[3].integer,
      .class_weights = in[4].tensor,
      .label_smoothing = in[5].real,
      .use_ignore_index = in[6].integer,
      .ignore_index = in[7].integer));
}

CALL(linspace) {
  out[0].tensor = gt_linspace(in[0].real, in[1].real, in[2].integer, (gt_dtype)in[3].integer, in[4].layout);
}

CALL(load_balancing_loss) {
  out[0].tensor = gt_load_balancing_loss(in[0].tensor, in[1].tensor);
}

CALL(local_rank) {
  out[0].integer = (int64_t)gt_local_rank();
}

CALL(local_response_norm) {
  out[0].tensor = gt_local_response_norm(in[0].tensor, in[1].integer, in[2].real, in[3].real, in[4].real);
}

CALL(log) {
  out[0].tensor = gt_log(in[0].tensor);
}

CALL(log10) {
  out[0].tensor = gt_log10(in[0].tensor);
}

CALL(log1p) {
  out[0].tensor = gt_log1p(in[0].tensor);
}

CALL(log2) {
  out[0].tensor = gt_log2(in[0].tensor);
}

CALL(log_softmax) {
  out[0].tensor = gt_log_softmax(in[0].tensor, in[1].integer);
}

CALL(logaddexp) {
  out[0].tensor = gt_logaddexp(in[0].tensor, in[1].tensor);
}

CALL(logaddexp2) {
  out[0].tensor = gt_logaddexp2(in[0].tensor, in[1].tensor);
}

CALL(logcumsumexp) {
  out[0].tensor = gt_logcumsumexp(in[0].tensor, in[1].integer);
}

CALL(logical_and) {
  out[0].tensor = gt_logical_and(in[0].tensor, in[1].tensor);
}

CALL(logical_not) {
  out[0].tensor = gt_logical_not(in[0].tensor);
}

CALL(logical_or) {
  out[0].tensor = gt_logical_or(in[0].tensor, in[1].tensor);
}

CALL(logical_xor) {
  out[0].tensor = gt_logical_xor(in[0].tensor, in[1].tensor);
}

CALL(logit) {
  out[0].tensor = gt_logit(in[0].tensor, in[1].real);
}

CALL(logsigmoid) {
  out[0].tensor = gt_logsigmoid(in[0].tensor);
}

CALL(logspace) {
  out[0].tensor = gt_logspace(in[0].real, in[1].real, in[2].integer, in[3].real, (gt_dtype)in[4].integer, in[5].layout);
}

CALL(logsumexp) {
  out[0].tensor = gt_logsumexp(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(lp_pool) {
  out[0].tensor = gt_lp_pool(in[0].tensor, in[1].real, in[2].shape, GT_OPTIONS(gt_window_options,
      .stride = in[3].shape,
      .padding = in[4].shape,
      .dilation = in[5].shape,
      .ceil_mode = in[6].integer,
      .exclude_padding = in[7].integer,
      .divisor = in[8].real));
}

CALL(lt) {
  out[0].tensor = gt_lt(in[0].tensor, in[1].tensor);
}

CALL(manual_seed) {
  gt_manual_seed((uint64_t)in[0].integer);
}

CALL(margin_ranking_loss) {
  out[0].tensor = gt_margin_ranking_loss(in[0].tensor, in[1].tensor, in[2].tensor, in[3].real, (gt_reduction)in[4].integer);
}

CALL(masked_fill) {
  out[0].tensor = gt_masked_fill(in[0].tensor, in[1].tensor, in[2].real);
}

CALL(masked_scatter) {
  out[0].tensor = gt_masked_scatter(in[0].tensor, in[1].tensor, in[2].tensor);
}

CALL(masked_select) {
  out[0].tensor = gt_masked_select(in[0].tensor, in[1].tensor);
}

CALL(matmul) {
  out[0].tensor = gt_matmul(in[0].tensor, in[1].tensor);
}

CALL(max) {
  out[0].tensor = gt_max(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(max_pool) {
  gt_tensor places = GT_NONE;
  out[0].tensor = gt_max_pool(in[0].tensor, in[1].shape, GT_OPTIONS(gt_window_options,
      .stride = in[2].shape,
      .padding = in[3].shape,
      .dilation = in[4].shape,
      .ceil_mode = in[5].integer,
      .exclude_padding = in[6].integer,
      .divisor = in[7].real), &places);
  out[1].tensor = places;
}

CALL(max_pool2d) {
  out[0].tensor = gt_max_pool2d(in[0].tensor, in[1].integer, in[2].integer, GT_OPTIONS(gt_pool_options,
      .stride = {in[3].shape.dims[0], in[3].shape.dims[1]},
      .padding = {in[4].shape.dims[0], in[4].shape.dims[1]},
      .dilation = {in[5].shape.dims[0], in[5].shape.dims[1]},
      .ceil_mode = in[6].integer,
      .exclude_padding = in[7].integer));
}

CALL(maximum) {
  out[0].tensor = gt_maximum(in[0].tensor, in[1].tensor);
}

CALL(mean) {
  out[0].tensor = gt_mean(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(median) {
  gt_tensor indices = GT_NONE;
  out[0].tensor = gt_median(in[0].tensor, in[1].integer, in[2].integer, in[3].integer, &indices);
  out[1].tensor = indices;
}

CALL(median_of_all) {
  out[0].tensor = gt_median_of_all(in[0].tensor, in[1].integer);
}

CALL(memory_in_use) {
  out[0].integer = (int64_t)gt_memory_in_use((gt_device)in[0].integer);
}

CALL(memory_peak) {
  out[0].integer = (int64_t)gt_memory_peak((gt_device)in[0].integer);
}

CALL(memory_reset_peak) {
  gt_memory_reset_peak((gt_device)in[0].integer);
}

CALL(memory_trim) {
  gt_memory_trim((gt_device)in[0].integer);
}

CALL(min) {
  out[0].tensor = gt_min(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(minimum) {
  out[0].tensor = gt_minimum(in[0].tensor, in[1].tensor);
}

CALL(mish) {
  out[0].tensor = gt_mish(in[0].tensor);
}

CALL(mixture_of_experts) {
  out[0].tensor = gt_mixture_of_experts(in[0].tensor, in[1].tensor, in[2].tensor, in[3].tensor, in[4].tensor, GT_OPTIONS(gt_experts_options,
      .activation = (gt_activation)in[5].integer));
}

CALL(mode) {
  gt_tensor indices = GT_NONE;
  out[0].tensor = gt_mode(in[0].tensor, in[1].integer, in[2].integer, &indices);
  out[1].tensor = indices;
}

CALL(mse_loss) {
  out[0].tensor = gt_mse_loss(in[0].tensor, in[1].tensor, (gt_reduction)in[2].integer);
}

CALL(multi_margin_loss) {
  out[0].tensor = gt_multi_margin_loss(in[0].tensor, in[1].tensor, in[2].integer, in[3].real, in[4].tensor, (gt_reduction)in[5].integer);
}

CALL(multilabel_margin_loss) {
  out[0].tensor = gt_multilabel_margin_loss(in[0].tensor, in[1].tensor, (gt_reduction)in[2].integer);
}

CALL(multinomial) {
  out[0].tensor = gt_multinomial(in[0].tensor, in[1].integer, in[2].integer);
}

CALL(muon) {
  out[0].address = (void *)gt_muon(in[0].list.items, in[0].list.count, GT_OPTIONS(gt_muon_options,
      .lr = in[1].real,
      .momentum = in[2].real,
      .weight_decay = in[3].real,
      .max_grad_norm = in[4].real,
      .scaler = in[5].address,
      .match_adamw = in[6].integer,
      .ns_bf16 = in[7].integer));
}

CALL(nan_to_num) {
  out[0].tensor = gt_nan_to_num(in[0].tensor, in[1].tensor, in[2].tensor, in[3].tensor);
}

CALL(nanmean) {
  out[0].tensor = gt_nanmean(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(nansum) {
  out[0].tensor = gt_nansum(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(ndtr) {
  out[0].tensor = gt_ndtr(in[0].tensor);
}

CALL(ndtri) {
  out[0].tensor = gt_ndtri(in[0].tensor);
}

CALL(ne) {
  out[0].tensor = gt_ne(in[0].tensor, in[1].tensor);
}

CALL(neg) {
  out[0].tensor = gt_neg(in[0].tensor);
}

CALL(nll_loss) {
  out[0].tensor = gt_nll_loss(in[0].tensor, in[1].tensor, GT_OPTIONS(gt_cross_entropy_options,
      .reduction = (gt_reduction)in[2].integer,
      .class_weights = in[3].tensor,
      .label_smoothing = in[4].real,
      .use_ignore_index = in[5].integer,
      .ignore_index = in[6].integer));
}

CALL(nonzero) {
  out[0].tensor = gt_nonzero(in[0].tensor, in[1].integer);
}

CALL(norm) {
  out[0].tensor = gt_norm(in[0].tensor, in[1].real, in[2].shape, in[3].integer);
}

CALL(normalize) {
  out[0].tensor = gt_normalize(in[0].tensor, in[1].real, in[2].shape, in[3].real);
}

CALL(one_hot) {
  out[0].tensor = gt_one_hot(in[0].tensor, in[1].integer);
}

CALL(op_apply) {
  out[0].object = glue_op_apply(in[0].address, in[1].list.items, in[1].list.count, in[2].object);
}

CALL(op_define) {
  out[0].address = (void *)glue_op_define(in[0].text, in[1].text, in[2].text, in[3].text, (gt_autocast_policy)in[4].integer, (gt_dtype)in[5].integer);
}

CALL(optimizer_add) {
  out[0].integer = gt_optimizer_add(in[0].address, in[1].list.items, in[1].list.count);
}

CALL(optimizer_destroy) {
  gt_optimizer_destroy(in[0].address);
}

CALL(optimizer_set) {
  out[0].integer = gt_optimizer_set(in[0].address, in[1].list.items, in[1].list.count, in[2].text, in[3].real);
}

CALL(optimizer_state) {
  out[0].tensor = gt_optimizer_state(in[0].address, in[1].tensor, in[2].text);
}

CALL(optimizer_step) {
  out[0].integer = gt_optimizer_step(in[0].address);
}

CALL(outer) {
  out[0].tensor = gt_outer(in[0].tensor, in[1].tensor);
}

CALL(pad) {
  out[0].tensor = gt_pad(in[0].tensor, in[1].integer, in[2].integer, in[3].integer, in[4].real);
}

CALL(parameter) {
  out[0].tensor = gt_parameter(in[0].tensor);
}

CALL(parameter_like) {
  out[0].tensor = gt_parameter_like(in[0].tensor, in[1].tensor);
}

CALL(permute) {
  out[0].tensor = gt_permute(in[0].tensor, in[1].shape);
}

CALL(pipeline_step) {
  out[0].tensor = glue_pipeline_step(in[0].object, in[1].object, (int)in[2].integer, in[3].tensor, in[4].address, (int)in[5].integer);
}

CALL(pixel_shuffle) {
  out[0].tensor = gt_pixel_shuffle(in[0].tensor, in[1].integer);
}

CALL(pixel_unshuffle) {
  out[0].tensor = gt_pixel_unshuffle(in[0].tensor, in[1].integer);
}

CALL(placement_create) {
  out[0].address = (void *)glue_placement_create((gt_device)in[0].integer, in[1].shape, in[2].object);
}

CALL(placement_device) {
  out[0].integer = (int64_t)gt_placement_device(in[0].address);
}

CALL(placement_is_local) {
  out[0].integer = gt_placement_is_local(in[0].address);
}

CALL(placement_local) {
  out[0].address = (void *)gt_placement_local((gt_device)in[0].integer);
}

CALL(placement_mesh) {
  out[0].shape = gt_placement_mesh(in[0].address);
}

CALL(placement_meta) {
  out[0].address = (void *)gt_placement_meta();
}

CALL(placement_ranks) {
  out[0].object = glue_placement_ranks(in[0].address);
}

CALL(poisson_nll_loss) {
  out[0].tensor = gt_poisson_nll_loss(in[0].tensor, in[1].tensor, in[2].integer, in[3].integer, in[4].real, (gt_reduction)in[5].integer);
}

CALL(predicted) {
  gt_prediction result = gt_predicted();
  out[0].real = result.seconds;
  out[1].real = result.compute_seconds;
  out[2].real = result.communication_seconds;
  out[3].real = result.idle_seconds;
  out[4].real = result.host_seconds;
  out[5].integer = (int64_t)result.tokens;
}

CALL(prelu) {
  out[0].tensor = gt_prelu(in[0].tensor, in[1].tensor);
}

CALL(prod) {
  out[0].tensor = gt_prod(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(quantile) {
  out[0].tensor = gt_quantile(in[0].tensor, in[1].tensor, in[2].integer, in[3].integer, (gt_quantile_method)in[4].integer, in[5].integer);
}

CALL(rad2deg) {
  out[0].tensor = gt_rad2deg(in[0].tensor);
}

CALL(rand) {
  out[0].tensor = gt_rand(in[0].shape, (gt_dtype)in[1].integer, in[2].layout);
}

CALL(randint) {
  out[0].tensor = gt_randint(in[0].integer, in[1].integer, in[2].shape, (gt_dtype)in[3].integer, in[4].layout);
}

CALL(randn) {
  out[0].tensor = gt_randn(in[0].shape, (gt_dtype)in[1].integer, in[2].layout);
}

CALL(randperm) {
  out[0].tensor = gt_randperm(in[0].integer, (gt_dtype)in[1].integer, in[2].layout);
}

CALL(rank) {
  out[0].integer = (int64_t)gt_rank();
}

CALL(rank_layouts) {
  out[0].object = glue_rank_layouts((gt_transformer){in[0].integer, in[1].integer, in[2].integer, in[3].integer, in[4].integer, in[5].integer, in[6].integer, in[7].integer, in[8].integer, in[9].integer, in[10].integer, in[11].integer}, (int)in[12].integer, GT_OPTIONS(gt_planning_options,
      .gpus = (int)in[13].integer,
      .batch = in[14].integer,
      .context = in[15].integer,
      .cluster = in[16].text,
      .gpu_memory = (size_t)in[17].integer,
      .autocast = (gt_dtype)in[18].integer,
      .fp8 = in[19].integer,
      .tp = (int)in[20].integer,
      .cp = (int)in[21].integer,
      .pp = (int)in[22].integer,
      .ep = (int)in[23].integer,
      .virtual_stages = (int)in[24].integer,
      .micro_batches = (int)in[25].integer,
      .zero_levels = (int)in[26].integer,
      .recomputations = (int)in[27].integer));
}

CALL(reciprocal) {
  out[0].tensor = gt_reciprocal(in[0].tensor);
}

CALL(recompute_with) {
  glue_recompute_with(in[0].list.items, in[0].list.count, in[1].object, in[2].object, in[3].integer);
}

CALL(relu) {
  out[0].tensor = gt_relu(in[0].tensor);
}

CALL(remainder) {
  out[0].tensor = gt_remainder(in[0].tensor, in[1].tensor);
}

CALL(remove_hook) {
  gt_remove_hook((uint64_t)in[0].integer);
}

CALL(renorm) {
  out[0].tensor = gt_renorm(in[0].tensor, in[1].real, in[2].integer, in[3].real);
}

CALL(repeat) {
  out[0].tensor = gt_repeat(in[0].tensor, in[1].shape);
}

CALL(repeat_interleave) {
  out[0].tensor = gt_repeat_interleave(in[0].tensor, in[1].tensor, in[2].integer, in[3].integer);
}

CALL(requires_grad) {
  out[0].integer = gt_requires_grad(in[0].tensor);
}

CALL(reshape) {
  out[0].tensor = gt_reshape(in[0].tensor, in[1].shape);
}

CALL(retain_grad) {
  out[0].integer = gt_retain_grad(in[0].tensor);
}

CALL(rms_norm) {
  out[0].tensor = gt_rms_norm(in[0].tensor, in[1].tensor, GT_OPTIONS(gt_norm_options,
      .epsilon = in[2].real,
      .dims = in[3].integer));
}

CALL(roll) {
  out[0].tensor = gt_roll(in[0].tensor, in[1].shape, in[2].shape);
}

CALL(rotary_embedding) {
  out[0].tensor = gt_rotary_embedding(in[0].tensor, in[1].tensor, in[2].tensor, (gt_rotary_pairing)in[3].integer);
}

CALL(round) {
  out[0].tensor = gt_round(in[0].tensor);
}

CALL(round_decimals) {
  out[0].tensor = gt_round_decimals(in[0].tensor, in[1].integer);
}

CALL(rrelu) {
  out[0].tensor = gt_rrelu(in[0].tensor, in[1].real, in[2].real);
}

CALL(rsqrt) {
  out[0].tensor = gt_rsqrt(in[0].tensor);
}

CALL(save) {
  out[0].integer = gt_save(in[0].text, in[1].list.items, in[1].list.count, GT_OPTIONS(gt_save_options,
      .dtype = (gt_dtype)in[2].integer,
      .file_bytes = in[3].integer,
      .alone = in[4].integer,
      .keep = in[5].integer));
}

CALL(scaler_clean_steps) {
  out[0].integer = (int64_t)gt_scaler_clean_steps(in[0].address);
}

CALL(scaler_create) {
  out[0].address = (void *)gt_scaler_create((gt_device)in[0].integer, GT_OPTIONS(gt_scaler_options,
      .initial_scale = in[1].real,
      .growth_factor = in[2].real,
      .backoff_factor = in[3].real,
      .growth_interval = in[4].integer,
      .optimizer_count = in[5].integer));
}

CALL(scaler_destroy) {
  gt_scaler_destroy(in[0].address);
}

CALL(scaler_restore) {
  out[0].integer = gt_scaler_restore(in[0].address, in[1].integer, GT_OPTIONS(gt_scaler_options,
      .initial_scale = in[2].real,
      .growth_factor = in[3].real,
      .backoff_factor = in[4].real,
      .growth_interval = in[5].integer,
      .optimizer_count = in[6].integer));
}

CALL(scaler_scale) {
  out[0].tensor = gt_scaler_scale(in[0].address, in[1].tensor);
}

CALL(scaler_step) {
  out[0].integer = gt_scaler_step(in[0].address, in[1].address);
}

CALL(scaler_step_by_hand) {
  out[0].tensor = gt_scaler_step_by_hand(in[0].address, in[1].address);
}

CALL(scaler_unscale) {
  out[0].integer = gt_scaler_unscale(in[0].address, in[1].address);
}

CALL(scaler_update) {
  out[0].integer = gt_scaler_update(in[0].address);
}

CALL(scaler_value) {
  out[0].real = gt_scaler_value(in[0].address);
}

CALL(scatter) {
  out[0].tensor = gt_scatter(in[0].tensor, in[1].integer, in[2].tensor, in[3].tensor, GT_OPTIONS(gt_scatter_options,
      .combine = (gt_combine)in[4].integer,
      .exclude_base = in[5].integer,
      .in_place = in[6].integer));
}

CALL(search_splits) {
  out[0].object = glue_search_splits(in[0].object, in[1].object);
}

CALL(searchsorted) {
  out[0].tensor = gt_searchsorted(in[0].tensor, in[1].tensor, in[2].integer);
}

CALL(selu) {
  out[0].tensor = gt_selu(in[0].tensor);
}

CALL(set_convolution_tf32) {
  gt_set_convolution_tf32(in[0].integer);
}

CALL(set_data) {
  out[0].integer = gt_set_data(in[0].tensor, in[1].tensor);
}

CALL(set_deterministic) {
  gt_set_deterministic(in[0].integer);
}

CALL(set_gather_order) {
  out[0].integer = gt_set_gather_order(in[0].list.items, in[0].list.count);
}

CALL(set_grad) {
  out[0].integer = gt_set_grad(in[0].tensor, in[1].tensor);
}

CALL(set_grad_enabled) {
  out[0].integer = gt_set_grad_enabled(in[0].integer);
}

CALL(set_live_views) {
  out[0].integer = gt_set_live_views(in[0].integer);
}

CALL(set_matmul_tf32) {
  gt_set_matmul_tf32(in[0].integer);
}

CALL(set_requires_grad) {
  out[0].integer = gt_set_requires_grad(in[0].tensor, in[1].integer);
}

CALL(set_rng_state) {
  out[0].integer = gt_set_rng_state((gt_rng_state){(uint64_t)in[0].integer, (uint64_t)in[1].integer, (uint64_t)in[2].integer, (uint64_t)in[3].integer, in[4].integer});
}

CALL(set_routing_enabled) {
  out[0].integer = gt_set_routing_enabled(in[0].integer);
}

CALL(sgd) {
  out[0].address = (void *)gt_sgd(in[0].list.items, in[0].list.count, GT_OPTIONS(gt_sgd_options,
      .lr = in[1].real,
      .momentum = in[2].real,
      .weight_decay = in[3].real,
      .max_grad_norm = in[4].real,
      .scaler = in[5].address,
      .nesterov = in[6].integer));
}

CALL(shape_of) {
  out[0].shape = gt_shape_of(in[0].tensor);
}

CALL(sharded_parameter) {
  out[0].tensor = gt_sharded_parameter(in[0].tensor, in[1].layout, GT_OPTIONS(gt_sharding_options,
      .level = (gt_sharding)in[2].integer,
      .axes = in[3].shape,
      .gradient_dtype = (gt_dtype)in[4].integer,
      .keep_gathered = in[5].integer,
      .keep_gradients = in[6].integer));
}

CALL(sigmoid) {
  out[0].tensor = gt_sigmoid(in[0].tensor);
}

CALL(sign) {
  out[0].tensor = gt_sign(in[0].tensor);
}

CALL(signbit) {
  out[0].tensor = gt_signbit(in[0].tensor);
}

CALL(silu) {
  out[0].tensor = gt_silu(in[0].tensor);
}

CALL(sin) {
  out[0].tensor = gt_sin(in[0].tensor);
}

CALL(sinc) {
  out[0].tensor = gt_sinc(in[0].tensor);
}

CALL(sinh) {
  out[0].tensor = gt_sinh(in[0].tensor);
}

CALL(slice) {
  out[0].tensor = gt_slice(in[0].tensor, in[1].integer, in[2].integer, in[3].integer, in[4].integer);
}

CALL(smooth_l1_loss) {
  out[0].tensor = gt_smooth_l1_loss(in[0].tensor, in[1].tensor, in[2].real, (gt_reduction)in[3].integer);
}

CALL(soft_cross_entropy) {
  out[0].tensor = gt_soft_cross_entropy(in[0].tensor, in[1].tensor, GT_OPTIONS(gt_cross_entropy_options,
      .reduction = (gt_reduction)in[2].integer,
      .class_weights = in[3].tensor,
      .label_smoothing = in[4].real,
      .use_ignore_index = in[5].integer,
      .ignore_index = in[6].integer));
}

CALL(soft_margin_loss) {
  out[0].tensor = gt_soft_margin_loss(in[0].tensor, in[1].tensor, (gt_reduction)in[2].integer);
}

CALL(softmax) {
  out[0].tensor = gt_softmax(in[0].tensor, in[1].integer);
}

CALL(softplus) {
  out[0].tensor = gt_softplus(in[0].tensor, in[1].real, in[2].real);
}

CALL(softshrink) {
  out[0].tensor = gt_softshrink(in[0].tensor, in[1].real);
}

CALL(softsign) {
  out[0].tensor = gt_softsign(in[0].tensor);
}

CALL(sort) {
  gt_tensor indices = GT_NONE;
  out[0].tensor = gt_sort(in[0].tensor, in[1].integer, in[2].integer, &indices);
  out[1].tensor = indices;
}

CALL(sqrt) {
  out[0].tensor = gt_sqrt(in[0].tensor);
}

CALL(squeeze) {
  out[0].tensor = gt_squeeze(in[0].tensor, in[1].shape);
}

CALL(stack) {
  out[0].tensor = gt_stack(in[0].list.items, in[0].list.count, in[1].integer);
}

CALL(std) {
  out[0].tensor = gt_std(in[0].tensor, in[1].shape, in[2].real, in[3].integer);
}

CALL(stop_requested) {
  out[0].integer = gt_stop_requested();
}

CALL(sum) {
  out[0].tensor = gt_sum(in[0].tensor, in[1].shape, in[2].integer);
}

CALL(swap) {
  glue_swap(in[0].object, in[1].object);
}

CALL(synchronize) {
  out[0].integer = gt_synchronize();
}

CALL(tan) {
  out[0].tensor = gt_tan(in[0].tensor);
}

CALL(tanh) {
  out[0].tensor = gt_tanh(in[0].tensor);
}

CALL(tanhshrink) {
  out[0].tensor = gt_tanhshrink(in[0].tensor);
}

CALL(tensordot) {
  out[0].tensor = gt_tensordot(in[0].tensor, in[1].tensor, in[2].shape, in[3].shape);
}

CALL(threshold) {
  out[0].tensor = gt_threshold(in[0].tensor, in[1].real, in[2].real);
}

CALL(to_device) {
  out[0].tensor = gt_to_device(in[0].tensor, (gt_device)in[1].integer);
}

CALL(to_dlpack) {
  out[0].object = glue_to_dlpack(in[0].object, in[1].address);
}

CALL(to_global) {
  out[0].tensor = gt_to_global(in[0].tensor, in[1].layout);
}

CALL(to_host) {
  out[0].integer = gt_to_host(in[0].tensor, (gt_dtype)in[1].integer, in[2].address, (size_t)in[3].integer);
}

CALL(to_local_with) {
  out[0].tensor = gt_to_local_with(in[0].tensor, GT_OPTIONS(gt_to_local_options,
      .gradient_layout = in[1].layout));
}

CALL(to_meta) {
  out[0].tensor = gt_to_meta(in[0].tensor);
}

CALL(token_file_bits) {
  out[0].integer = (int64_t)gt_token_file_bits(in[0].address);
}

CALL(token_file_close) {
  gt_token_file_close(in[0].address);
}

CALL(token_file_count) {
  out[0].integer = (int64_t)gt_token_file_count(in[0].address);
}

CALL(token_file_open) {
  out[0].address = (void *)gt_token_file_open(in[0].text, GT_OPTIONS(gt_token_file_options,
      .bits = (int)in[1].integer,
      .text = in[2].integer));
}

CALL(token_file_read) {
  out[0].integer = gt_token_file_read(in[0].address, in[1].integer, in[2].integer, in[3].address);
}

CALL(topk) {
  gt_tensor indices = GT_NONE;
  out[0].tensor = gt_topk(in[0].tensor, in[1].integer, in[2].integer, in[3].integer, &indices);
  out[1].tensor = indices;
}

CALL(trace) {
  out[0].tensor = gt_trace(in[0].tensor);
}

CALL(transpose) {
  out[0].tensor = gt_transpose(in[0].tensor, in[1].integer, in[2].integer);
}

CALL(tril) {
  out[0].tensor = gt_tril(in[0].tensor, in[1].integer);
}

CALL(triu) {
  out[0].tensor = gt_triu(in[0].tensor, in[1].integer);
}

CALL(trunc) {
  out[0].tensor = gt_trunc(in[0].tensor);
}

CALL(trunc_divide) {
  out[0].tensor = gt_trunc_divide(in[0].tensor, in[1].tensor);
}

CALL(unfold) {
  out[0].tensor = gt_unfold(in[0].tensor, in[1].integer, in[2].integer, in[3].integer);
}

CALL(unique) {
  gt_tensor inverse = GT_NONE;
  gt_tensor counts = GT_NONE;
  out[0].tensor = gt_unique(in[0].tensor, in[1].integer, in[2].integer, in[3].integer, &inverse, &counts);
  out[1].tensor = inverse;
  out[2].tensor = counts;
}

CALL(unsqueeze) {
  out[0].tensor = gt_unsqueeze(in[0].tensor, in[1].integer);
}

CALL(usable_memory) {
  out[0].integer = (int64_t)gt_usable_memory();
}

CALL(var) {
  out[0].tensor = gt_var(in[0].tensor, in[1].shape, in[2].real, in[3].integer);
}

CALL(warmup_cosine) {
  out[0].real = gt_warmup_cosine(in[0].integer, in[1].integer, in[2].integer, in[3].real);
}

CALL(weighted_logistic_loss) {
  out[0].tensor = gt_weighted_logistic_loss(in[0].tensor, in[1].tensor, in[2].tensor, in[3].tensor, (gt_reduction)in[4].integer);
}

CALL(weights_close) {
  gt_weights_close(in[0].address);
}

CALL(weights_count) {
  out[0].integer = (int64_t)gt_weights_count(in[0].address);
}

CALL(weights_load) {
  out[0].integer = gt_weights_load(in[0].address, in[1].list.items, in[1].list.count, GT_OPTIONS(gt_load_options,
      .rule_count = (int)in[2].integer,
      .allow_missing = in[3].integer,
      .refuse_unused = in[4].integer));
}

CALL(weights_name) {
  out[0].text = gt_weights_name(in[0].address, (int)in[1].integer);
}

CALL(weights_open) {
  out[0].address = (void *)gt_weights_open(in[0].text);
}

CALL(weights_open_alone) {
  out[0].address = (void *)gt_weights_open_alone(in[0].text);
}

CALL(weights_read) {
  out[0].tensor = gt_weights_read(in[0].address, in[1].text, (gt_dtype)in[2].integer, in[3].layout);
}

CALL(where) {
  out[0].tensor = gt_where(in[0].tensor, in[1].tensor, in[2].tensor);
}

CALL(world_size) {
  out[0].integer = (int64_t)gt_world_size();
}

CALL(write) {
  out[0].integer = gt_write(in[0].tensor, in[1].shape.dims, in[2].tensor);
}

CALL(xlog1py) {
  out[0].tensor = gt_xlog1py(in[0].tensor, in[1].tensor);
}

CALL(xlogy) {
  out[0].tensor = gt_xlogy(in[0].tensor, in[1].tensor);
}

CALL(zero_grad) {
  out[0].integer = gt_zero_grad(in[0].tensor);
}

binding bindings[] = {
  {BOUND(abs), "gt_abs", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(acos), "gt_acos", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(acosh), "gt_acosh", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(adamw), "gt_adamw", 1, {ADDRESS}, ARGUMENTS({"parameters", TENSORS}, {"lr", REAL}, {"beta1", REAL}, {"beta2", REAL}, {"epsilon", REAL}, {"weight_decay", REAL}, {"max_grad_norm", REAL}, {"scaler", ADDRESS})},
  {BOUND(adaptive_avg_pool), "gt_adaptive_avg_pool", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"sizes", SHAPE})},
  {BOUND(adaptive_avg_pool2d), "gt_adaptive_avg_pool2d", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"height", INTEGER}, {"width", INTEGER})},
  {BOUND(adaptive_max_pool), "gt_adaptive_max_pool", 2, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"sizes", SHAPE})},
  {BOUND(add_hook), "glue_add_hook", 2, {INTEGER}, ARGUMENTS({"t", TENSOR}, {"function", OBJECT})},
  {BOUND(add_layer_norm), "gt_add_layer_norm", 4, {TENSOR, TENSOR}, ARGUMENTS({"stream", TENSOR}, {"branch", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR}, {"epsilon", REAL}, {"dims", INTEGER})},
  {BOUND(add_rms_norm), "gt_add_rms_norm", 3, {TENSOR, TENSOR}, ARGUMENTS({"stream", TENSOR}, {"branch", TENSOR}, {"weight", TENSOR}, {"epsilon", REAL}, {"dims", INTEGER})},
  {BOUND(addbmm), "gt_addbmm", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"a", TENSOR}, {"b", TENSOR}, {"beta", REAL}, {"alpha", REAL})},
  {BOUND(addcdiv), "gt_addcdiv", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"a", TENSOR}, {"b", TENSOR}, {"scale", TENSOR})},
  {BOUND(addcmul), "gt_addcmul", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"a", TENSOR}, {"b", TENSOR}, {"scale", TENSOR})},
  {BOUND(addmm), "gt_addmm", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"a", TENSOR}, {"b", TENSOR}, {"beta", REAL}, {"alpha", REAL})},
  {BOUND(addr), "gt_addr", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"a", TENSOR}, {"b", TENSOR}, {"beta", REAL}, {"alpha", REAL})},
  {BOUND(adopt_class), "glue_adopt_class", 1, {NOTHING}, ARGUMENTS({"tensor_type", OBJECT})},
  {BOUND(all), "gt_all", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(alpha_dropout), "gt_alpha_dropout", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"probability", REAL}, {"dims", INTEGER})},
  {BOUND(any), "gt_any", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(arange), "gt_arange", 5, {TENSOR}, ARGUMENTS({"start", REAL}, {"end", REAL}, {"step", REAL}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(argmax), "gt_argmax", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(argmin), "gt_argmin", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(asin), "gt_asin", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(asinh), "gt_asinh", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(atan), "gt_atan", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(atan2), "gt_atan2", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(atanh), "gt_atanh", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(attach_gradient), "glue_attach_gradient", 4, {OBJECT}, ARGUMENTS({"values", TENSORS}, {"inputs", TENSORS}, {"saved", TENSORS}, {"backward", OBJECT})},
  {BOUND(attention), "gt_attention", 3, {TENSOR}, ARGUMENTS({"query", TENSOR}, {"key", TENSOR}, {"value", TENSOR}, {"query_layout", INTEGER}, {"key_layout", INTEGER}, {"value_layout", INTEGER}, {"output_layout", INTEGER}, {"head_size", INTEGER}, {"mask", INTEGER}, {"diagonal_offset", INTEGER}, {"window", INTEGER}, {"bias", TENSOR}, {"scale", REAL}, {"dropout", REAL}, {"query_seq_start", TENSOR}, {"key_seq_start", TENSOR}, {"query_max_seq_len", INTEGER}, {"key_max_seq_len", INTEGER}, {"key_seq_len", TENSOR}, {"backend", INTEGER})},
  {BOUND(attention_layout_parse), "gt_attention_layout_parse", 1, {INTEGER}, ARGUMENTS({"name", TEXT})},
  {BOUND(autocast_begin), "gt_autocast_begin", 2, {FLAG}, ARGUMENTS({"device", INTEGER}, {"dtype", INTEGER})},
  {BOUND(autocast_begin_disabled), "gt_autocast_begin_disabled", 1, {FLAG}, ARGUMENTS({"device", INTEGER})},
  {BOUND(autocast_begin_fp8), "gt_autocast_begin_fp8", 2, {FLAG}, ARGUMENTS({"device", INTEGER}, {"exempt", TENSORS}, {"scaling", INTEGER})},
  {BOUND(autocast_dtype), "gt_autocast_dtype", 1, {INTEGER}, ARGUMENTS({"device", INTEGER})},
  {BOUND(autocast_end), "gt_autocast_end", 0, {FLAG}, ARGUMENTS({0})},
  {BOUND(avg_pool), "gt_avg_pool", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"window", SHAPE}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"ceil_mode", FLAG}, {"exclude_padding", FLAG}, {"divisor", REAL})},
  {BOUND(avg_pool2d), "gt_avg_pool2d", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"height", INTEGER}, {"width", INTEGER}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"ceil_mode", FLAG}, {"exclude_padding", FLAG})},
  {BOUND(backward_all), "glue_backward_all", 3, {FLAG}, ARGUMENTS({"roots", TENSORS}, {"gradients", TENSORS}, {"keep_graph", FLAG})},
  {BOUND(backward_with), "gt_backward_with", 1, {FLAG}, ARGUMENTS({"t", TENSOR}, {"gradient", TENSOR}, {"keep_graph", FLAG}, {"more_follow", FLAG})},
  {BOUND(barrier), "gt_barrier", 0, {FLAG}, ARGUMENTS({0})},
  {BOUND(batch_norm), "gt_batch_norm", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR}, {"running_mean", TENSOR}, {"running_variance", TENSOR}, {"evaluate", FLAG}, {"per_shard", FLAG}, {"activation", INTEGER}, {"residual", TENSOR}, {"epsilon", REAL}, {"momentum", REAL})},
  {BOUND(become_dry_run), "gt_become_dry_run", 2, {FLAG}, ARGUMENTS({"ranks", INTEGER}, {"cluster", TEXT})},
  {BOUND(bernoulli), "gt_bernoulli", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(bilinear), "gt_bilinear", 4, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR})},
  {BOUND(binary_cross_entropy), "gt_binary_cross_entropy", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"weight", TENSOR}, {"reduction", INTEGER})},
  {BOUND(binary_cross_entropy_with_logits), "gt_binary_cross_entropy_with_logits", 3, {TENSOR}, ARGUMENTS({"logits", TENSOR}, {"target", TENSOR}, {"reduction", INTEGER})},
  {BOUND(bincount), "gt_bincount", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weights", TENSOR}, {"least", INTEGER}, {"size", INTEGER})},
  {BOUND(bitwise_left_shift), "gt_bitwise_left_shift", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(bitwise_not), "gt_bitwise_not", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(bitwise_right_shift), "gt_bitwise_right_shift", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(block_diag), "gt_block_diag", 1, {TENSOR}, ARGUMENTS({"blocks", TENSORS})},
  {BOUND(box_gradient), "gt_box_gradient", 2, {TENSOR}, ARGUMENTS({"t", TENSOR}, {"layout", LAYOUT})},
  {BOUND(cast), "gt_cast", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dtype", INTEGER})},
  {BOUND(catch_stop_signals), "gt_catch_stop_signals", 0, {NOTHING}, ARGUMENTS({0})},
  {BOUND(cauchy), "gt_cauchy", 5, {TENSOR}, ARGUMENTS({"shape", SHAPE}, {"median", REAL}, {"spread", REAL}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(cdist), "gt_cdist", 4, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"order", REAL}, {"by_product", FLAG})},
  {BOUND(ceil), "gt_ceil", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(celu), "gt_celu", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"alpha", REAL})},
  {BOUND(checkpoint_add_tensor), "gt_checkpoint_add_tensor", 3, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS}, {"name", TEXT}, {"t", TENSOR})},
  {BOUND(checkpoint_clear), "gt_checkpoint_clear", 1, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS})},
  {BOUND(checkpoint_close), "gt_checkpoint_close", 1, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS})},
  {BOUND(checkpoint_exists), "gt_checkpoint_exists", 1, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS})},
  {BOUND(checkpoint_keep), "gt_checkpoint_keep", 2, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS}, {"saves", INTEGER})},
  {BOUND(checkpoint_open), "gt_checkpoint_open", 1, {ADDRESS}, ARGUMENTS({"folder", TEXT})},
  {BOUND(checkpoint_poll), "gt_checkpoint_poll", 1, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS})},
  {BOUND(checkpoint_restore), "gt_checkpoint_restore", 1, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS})},
  {BOUND(checkpoint_save), "gt_checkpoint_save", 1, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS})},
  {BOUND(checkpoint_wait), "gt_checkpoint_wait", 1, {FLAG}, ARGUMENTS({"checkpoint", ADDRESS})},
  {BOUND(clamp), "gt_clamp", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"low", TENSOR}, {"high", TENSOR})},
  {BOUND(clip_grad_norm), "gt_clip_grad_norm", 2, {TENSOR}, ARGUMENTS({"parameters", TENSORS}, {"max_norm", REAL})},
  {BOUND(collective_bytes), "gt_collective_bytes", 1, {INTEGER}, ARGUMENTS({"kind", INTEGER})},
  {BOUND(collective_count), "gt_collective_count", 1, {INTEGER}, ARGUMENTS({"kind", INTEGER})},
  {BOUND(columns_to_image), "gt_columns_to_image", 3, {TENSOR}, ARGUMENTS({"columns", TENSOR}, {"image", SHAPE}, {"window", SHAPE}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"ceil_mode", FLAG}, {"exclude_padding", FLAG}, {"divisor", REAL})},
  {BOUND(concat), "gt_concat", 2, {TENSOR}, ARGUMENTS({"tensors", TENSORS}, {"dim", INTEGER})},
  {BOUND(contiguous), "gt_contiguous", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(conv2d), "gt_conv2d", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"groups", INTEGER})},
  {BOUND(convolution), "gt_convolution", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"output_padding", SHAPE}, {"groups", INTEGER}, {"transposed", FLAG})},
  {BOUND(copysign), "gt_copysign", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(cos), "gt_cos", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(cosh), "gt_cosh", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(cosine_embedding_loss), "gt_cosine_embedding_loss", 5, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"target", TENSOR}, {"margin", REAL}, {"reduction", INTEGER})},
  {BOUND(cosine_similarity), "gt_cosine_similarity", 4, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"dim", INTEGER}, {"least", REAL})},
  {BOUND(count_nonzero), "gt_count_nonzero", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(cross), "gt_cross", 3, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"dim", INTEGER})},
  {BOUND(cross_entropy), "gt_cross_entropy", 2, {TENSOR}, ARGUMENTS({"logits", TENSOR}, {"labels", TENSOR}, {"reduction", INTEGER}, {"class_weights", TENSOR}, {"label_smoothing", REAL}, {"use_ignore_index", FLAG}, {"ignore_index", INTEGER})},
  {BOUND(ctc_loss), "gt_ctc_loss", 4, {TENSOR}, ARGUMENTS({"scores", TENSOR}, {"targets", TENSOR}, {"steps", TENSOR}, {"lengths", TENSOR}, {"reduction", INTEGER}, {"blank", INTEGER}, {"zero_infinity", FLAG})},
  {BOUND(cummax), "gt_cummax", 2, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(cummin), "gt_cummin", 2, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(cumprod), "gt_cumprod", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(cumsum), "gt_cumsum", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(default_device), "gt_default_device", 0, {INTEGER}, ARGUMENTS({0})},
  {BOUND(deg2rad), "gt_deg2rad", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(describe_plan), "gt_describe_plan", 1, {TEXT}, ARGUMENTS({"tensors", NAMED_TENSORS})},
  {BOUND(detach), "gt_detach", 1, {TENSOR}, ARGUMENTS({"t", TENSOR})},
  {BOUND(diag_embed), "gt_diag_embed", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"offset", INTEGER}, {"rows", INTEGER}, {"columns", INTEGER})},
  {BOUND(diagonal), "gt_diagonal", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"offset", INTEGER}, {"rows", INTEGER}, {"columns", INTEGER})},
  {BOUND(diff), "gt_diff", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"times", INTEGER}, {"dim", INTEGER})},
  {BOUND(digamma), "gt_digamma", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(distribute), "gt_distribute", 2, {TENSOR}, ARGUMENTS({"t", TENSOR}, {"layout", LAYOUT})},
  {BOUND(div), "gt_div", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(draw_layout), "gt_draw_layout", 2, {TEXT}, ARGUMENTS({"t", TENSOR}, {"format", INTEGER})},
  {BOUND(dropout), "gt_dropout", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"probability", REAL})},
  {BOUND(dtype_of), "gt_dtype_of", 1, {INTEGER}, ARGUMENTS({"t", TENSOR})},
  {BOUND(dtype_size), "gt_dtype_size", 1, {INTEGER}, ARGUMENTS({"dtype", INTEGER})},
  {BOUND(einsum), "gt_einsum", 2, {TENSOR}, ARGUMENTS({"equation", TEXT}, {"tensors", TENSORS})},
  {BOUND(elu), "gt_elu", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"alpha", REAL})},
  {BOUND(embedding), "gt_embedding", 2, {TENSOR}, ARGUMENTS({"table", TENSOR}, {"ids", TENSOR})},
  {BOUND(embedding_bag), "gt_embedding_bag", 5, {TENSOR}, ARGUMENTS({"table", TENSOR}, {"ids", TENSOR}, {"offsets", TENSOR}, {"weights", TENSOR}, {"combine", INTEGER}, {"use_padding_index", FLAG}, {"padding_index", INTEGER}, {"scale_by_frequency", FLAG}, {"max_norm", REAL}, {"norm_order", REAL})},
  {BOUND(embedding_with), "gt_embedding_with", 2, {TENSOR}, ARGUMENTS({"table", TENSOR}, {"ids", TENSOR}, {"use_padding_index", FLAG}, {"padding_index", INTEGER}, {"scale_by_frequency", FLAG}, {"max_norm", REAL}, {"norm_order", REAL})},
  {BOUND(eq), "gt_eq", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(erf), "gt_erf", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(erfc), "gt_erfc", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(erfinv), "gt_erfinv", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(evaluate), "gt_evaluate", 1, {FLAG}, ARGUMENTS({"t", TENSOR})},
  {BOUND(exp), "gt_exp", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(exp2), "gt_exp2", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(expand), "gt_expand", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"shape", SHAPE})},
  {BOUND(expert_counts), "gt_expert_counts", 2, {TENSOR}, ARGUMENTS({"choices", TENSOR}, {"experts", INTEGER})},
  {BOUND(expm1), "gt_expm1", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(exponential), "gt_exponential", 4, {TENSOR}, ARGUMENTS({"shape", SHAPE}, {"rate", REAL}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(extend), "gt_extend", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"before", INTEGER}, {"after", INTEGER}, {"edge", INTEGER})},
  {BOUND(eye), "gt_eye", 4, {TENSOR}, ARGUMENTS({"rows", INTEGER}, {"columns", INTEGER}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(feature_dropout), "gt_feature_dropout", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"probability", REAL}, {"dims", INTEGER})},
  {BOUND(flip), "gt_flip", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE})},
  {BOUND(floor), "gt_floor", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(floor_divide), "gt_floor_divide", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(fmax), "gt_fmax", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(fmin), "gt_fmin", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(fmod), "gt_fmod", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(forbid_boxing_begin), "gt_forbid_boxing_begin", 0, {NOTHING}, ARGUMENTS({0})},
  {BOUND(forbid_boxing_end), "gt_forbid_boxing_end", 0, {FLAG}, ARGUMENTS({0})},
  {BOUND(frac), "gt_frac", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(from_dlpack), "glue_from_dlpack", 1, {TENSOR}, ARGUMENTS({"capsule", OBJECT})},
  {BOUND(from_host), "gt_from_host", 4, {TENSOR}, ARGUMENTS({"data", ADDRESS}, {"shape", SHAPE}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(full), "gt_full", 4, {TENSOR}, ARGUMENTS({"shape", SHAPE}, {"value", REAL}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(gather), "gt_gather", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"index", TENSOR})},
  {BOUND(gaussian_nll_loss), "gt_gaussian_nll_loss", 6, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"variance", TENSOR}, {"full", FLAG}, {"epsilon", REAL}, {"reduction", INTEGER})},
  {BOUND(gcd), "gt_gcd", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(ge), "gt_ge", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(gelu), "gt_gelu", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(gelu_tanh), "gt_gelu_tanh", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(geometric), "gt_geometric", 4, {TENSOR}, ARGUMENTS({"shape", SHAPE}, {"probability", REAL}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(get_rng_state), "gt_get_rng_state", 0, {INTEGER, INTEGER, INTEGER, INTEGER, FLAG}, ARGUMENTS({0})},
  {BOUND(glu), "gt_glu", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(gpu_index), "glue_gpu_index", 0, {INTEGER}, ARGUMENTS({0})},
  {BOUND(gpu_memory), "gt_gpu_memory", 0, {INTEGER}, ARGUMENTS({0})},
  {BOUND(gpu_name), "gt_gpu_name", 0, {TEXT}, ARGUMENTS({0})},
  {BOUND(grad), "gt_grad", 1, {TENSOR}, ARGUMENTS({"leaf", TENSOR})},
  {BOUND(gradients), "glue_gradients", 4, {OBJECT}, ARGUMENTS({"outputs", TENSORS}, {"gradients", TENSORS}, {"inputs", TENSORS}, {"keep_graph", FLAG})},
  {BOUND(graph_create), "glue_graph_create", 1, {ADDRESS}, ARGUMENTS({"step", OBJECT})},
  {BOUND(graph_destroy), "gt_graph_destroy", 1, {NOTHING}, ARGUMENTS({"graph", ADDRESS})},
  {BOUND(graph_run), "glue_graph_run", 1, {TENSOR}, ARGUMENTS({"graph", ADDRESS})},
  {BOUND(group_norm), "gt_group_norm", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"groups", INTEGER}, {"weight", TENSOR}, {"bias", TENSOR}, {"epsilon", REAL})},
  {BOUND(grouped_mm), "gt_grouped_mm", 3, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"ends", TENSOR})},
  {BOUND(gt), "gt_gt", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(hardshrink), "gt_hardshrink", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"limit", REAL})},
  {BOUND(hardsigmoid), "gt_hardsigmoid", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(hardswish), "gt_hardswish", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(hardtanh), "gt_hardtanh", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"low", REAL}, {"high", REAL})},
  {BOUND(heaviside), "gt_heaviside", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(hinge_embedding_loss), "gt_hinge_embedding_loss", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"margin", REAL}, {"reduction", INTEGER})},
  {BOUND(histc), "gt_histc", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"bins", INTEGER}, {"low", REAL}, {"high", REAL})},
  {BOUND(host_count), "gt_host_count", 0, {INTEGER}, ARGUMENTS({0})},
  {BOUND(huber_loss), "gt_huber_loss", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"delta", REAL}, {"reduction", INTEGER})},
  {BOUND(hypot), "gt_hypot", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(identity), "glue_identity", 1, {INTEGER}, ARGUMENTS({"t", TENSOR})},
  {BOUND(image_folder_class), "gt_image_folder_class", 2, {TEXT}, ARGUMENTS({"folder", ADDRESS}, {"label", INTEGER})},
  {BOUND(image_folder_class_count), "gt_image_folder_class_count", 1, {INTEGER}, ARGUMENTS({"folder", ADDRESS})},
  {BOUND(image_folder_close), "gt_image_folder_close", 1, {NOTHING}, ARGUMENTS({"folder", ADDRESS})},
  {BOUND(image_folder_count), "gt_image_folder_count", 1, {INTEGER}, ARGUMENTS({"folder", ADDRESS})},
  {BOUND(image_folder_open), "gt_image_folder_open", 1, {ADDRESS}, ARGUMENTS({"path", TEXT}, {"classes_from", ADDRESS})},
  {BOUND(image_loader_create), "gt_image_loader_create", 2, {ADDRESS}, ARGUMENTS({"folder", ADDRESS}, {"layout", LAYOUT}, {"batch", INTEGER}, {"resolution", INTEGER}, {"seed", INTEGER}, {"shuffle", FLAG}, {"augment", FLAG}, {"skip_corrupt", FLAG}, {"max_pixels", INTEGER}, {"workers", INTEGER}, {"prefetch", INTEGER}, {"crop_fraction", REAL}, {"min_crop_area", REAL}, {"flip_probability", REAL}, {"rand_augment_probability", REAL}, {"rand_augment_magnitude", REAL}, {"erase_probability", REAL}, {"upright", FLAG})},
  {BOUND(image_loader_destroy), "gt_image_loader_destroy", 1, {NOTHING}, ARGUMENTS({"loader", ADDRESS})},
  {BOUND(image_loader_next), "gt_image_loader_next", 1, {TENSOR, TENSOR, TENSOR, INTEGER, FLAG}, ARGUMENTS({"loader", ADDRESS})},
  {BOUND(image_loader_position), "gt_image_loader_position", 1, {INTEGER}, ARGUMENTS({"loader", ADDRESS})},
  {BOUND(image_loader_seek), "gt_image_loader_seek", 2, {FLAG}, ARGUMENTS({"loader", ADDRESS}, {"position", INTEGER})},
  {BOUND(image_read), "gt_image_read", 2, {TENSOR}, ARGUMENTS({"path", TEXT}, {"layout", LAYOUT}, {"batch", INTEGER}, {"resolution", INTEGER}, {"seed", INTEGER}, {"shuffle", FLAG}, {"augment", FLAG}, {"skip_corrupt", FLAG}, {"max_pixels", INTEGER}, {"workers", INTEGER}, {"prefetch", INTEGER}, {"crop_fraction", REAL}, {"min_crop_area", REAL}, {"flip_probability", REAL}, {"rand_augment_probability", REAL}, {"rand_augment_magnitude", REAL}, {"erase_probability", REAL}, {"upright", FLAG})},
  {BOUND(image_to_columns), "gt_image_to_columns", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"window", SHAPE}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"ceil_mode", FLAG}, {"exclude_padding", FLAG}, {"divisor", REAL})},
  {BOUND(index), "gt_index", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"indices", TENSORS})},
  {BOUND(index_put), "gt_index_put", 3, {TENSOR}, ARGUMENTS({"base", TENSOR}, {"indices", TENSORS}, {"values", TENSOR}, {"combine", INTEGER}, {"exclude_base", FLAG}, {"in_place", FLAG})},
  {BOUND(index_select), "gt_index_select", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"index", TENSOR})},
  {BOUND(instance_norm), "gt_instance_norm", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR}, {"running_mean", TENSOR}, {"running_variance", TENSOR}, {"evaluate", FLAG}, {"epsilon", REAL}, {"momentum", REAL})},
  {BOUND(interpolate), "gt_interpolate", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"sizes", SHAPE}, {"mode", INTEGER}, {"align_corners", FLAG}, {"antialias", FLAG}, {"depth_scale", REAL}, {"height_scale", REAL}, {"width_scale", REAL})},
  {BOUND(is_leaf), "gt_is_leaf", 1, {FLAG}, ARGUMENTS({"t", TENSOR})},
  {BOUND(is_linked), "gt_is_linked", 1, {FLAG}, ARGUMENTS({"x", TENSOR})},
  {BOUND(is_meta), "gt_is_meta", 1, {FLAG}, ARGUMENTS({"t", TENSOR})},
  {BOUND(is_view), "gt_is_view", 1, {FLAG}, ARGUMENTS({"x", TENSOR})},
  {BOUND(isclose), "gt_isclose", 5, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"relative", REAL}, {"absolute", REAL}, {"nan_is_close", FLAG})},
  {BOUND(isfinite), "gt_isfinite", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(isin), "gt_isin", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"set", TENSOR})},
  {BOUND(isinf), "gt_isinf", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(isnan), "gt_isnan", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(isneginf), "gt_isneginf", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(isposinf), "gt_isposinf", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(item), "gt_item", 1, {REAL}, ARGUMENTS({"t", TENSOR})},
  {BOUND(kl_div), "gt_kl_div", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"log_target", FLAG}, {"reduction", INTEGER})},
  {BOUND(kron), "gt_kron", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(kthvalue), "gt_kthvalue", 4, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"k", INTEGER}, {"dim", INTEGER}, {"keep", FLAG})},
  {BOUND(layer_norm), "gt_layer_norm", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR}, {"epsilon", REAL}, {"dims", INTEGER})},
  {BOUND(layout_of), "gt_layout_of", 1, {LAYOUT}, ARGUMENTS({"t", TENSOR})},
  {BOUND(lcm), "gt_lcm", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(ldexp), "gt_ldexp", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(le), "gt_le", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(leaky_relu), "gt_leaky_relu", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"slope", REAL})},
  {BOUND(lend), "gt_lend", 2, {TENSOR}, ARGUMENTS({"parameter", TENSOR}, {"layout", LAYOUT})},
  {BOUND(lerp), "gt_lerp", 3, {TENSOR}, ARGUMENTS({"start", TENSOR}, {"end", TENSOR}, {"weight", TENSOR})},
  {BOUND(lgamma), "gt_lgamma", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(linear), "gt_linear", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR})},
  {BOUND(linear_activation), "gt_linear_activation", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"bias", TENSOR}, {"activation", INTEGER})},
  {BOUND(linear_cross_entropy), "gt_linear_cross_entropy", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"labels", TENSOR}, {"reduction", INTEGER}, {"class_weights", TENSOR}, {"label_smoothing", REAL}, {"use_ignore_index", FLAG}, {"ignore_index", INTEGER})},
  {BOUND(linspace), "gt_linspace", 5, {TENSOR}, ARGUMENTS({"start", REAL}, {"end", REAL}, {"steps", INTEGER}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(load_balancing_loss), "gt_load_balancing_loss", 2, {TENSOR}, ARGUMENTS({"probabilities", TENSOR}, {"choices", TENSOR})},
  {BOUND(local_rank), "gt_local_rank", 0, {INTEGER}, ARGUMENTS({0})},
  {BOUND(local_response_norm), "gt_local_response_norm", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"size", INTEGER}, {"alpha", REAL}, {"beta", REAL}, {"k", REAL})},
  {BOUND(log), "gt_log", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(log10), "gt_log10", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(log1p), "gt_log1p", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(log2), "gt_log2", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(log_softmax), "gt_log_softmax", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(logaddexp), "gt_logaddexp", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(logaddexp2), "gt_logaddexp2", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(logcumsumexp), "gt_logcumsumexp", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(logical_and), "gt_logical_and", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(logical_not), "gt_logical_not", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(logical_or), "gt_logical_or", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(logical_xor), "gt_logical_xor", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(logit), "gt_logit", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"margin", REAL})},
  {BOUND(logsigmoid), "gt_logsigmoid", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(logspace), "gt_logspace", 6, {TENSOR}, ARGUMENTS({"start", REAL}, {"end", REAL}, {"steps", INTEGER}, {"base", REAL}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(logsumexp), "gt_logsumexp", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(lp_pool), "gt_lp_pool", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"order", REAL}, {"window", SHAPE}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"ceil_mode", FLAG}, {"exclude_padding", FLAG}, {"divisor", REAL})},
  {BOUND(lt), "gt_lt", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(manual_seed), "gt_manual_seed", 1, {NOTHING}, ARGUMENTS({"seed", INTEGER})},
  {BOUND(margin_ranking_loss), "gt_margin_ranking_loss", 5, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"target", TENSOR}, {"margin", REAL}, {"reduction", INTEGER})},
  {BOUND(masked_fill), "gt_masked_fill", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"mask", TENSOR}, {"value", REAL})},
  {BOUND(masked_scatter), "gt_masked_scatter", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"mask", TENSOR}, {"source", TENSOR})},
  {BOUND(masked_select), "gt_masked_select", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"mask", TENSOR})},
  {BOUND(matmul), "gt_matmul", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(max), "gt_max", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(max_pool), "gt_max_pool", 2, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"window", SHAPE}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"ceil_mode", FLAG}, {"exclude_padding", FLAG}, {"divisor", REAL})},
  {BOUND(max_pool2d), "gt_max_pool2d", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"height", INTEGER}, {"width", INTEGER}, {"stride", SHAPE}, {"padding", SHAPE}, {"dilation", SHAPE}, {"ceil_mode", FLAG}, {"exclude_padding", FLAG})},
  {BOUND(maximum), "gt_maximum", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(mean), "gt_mean", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(median), "gt_median", 4, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"keep", FLAG}, {"skip_nan", FLAG})},
  {BOUND(median_of_all), "gt_median_of_all", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"skip_nan", FLAG})},
  {BOUND(memory_in_use), "gt_memory_in_use", 1, {INTEGER}, ARGUMENTS({"device", INTEGER})},
  {BOUND(memory_peak), "gt_memory_peak", 1, {INTEGER}, ARGUMENTS({"device", INTEGER})},
  {BOUND(memory_reset_peak), "gt_memory_reset_peak", 1, {NOTHING}, ARGUMENTS({"device", INTEGER})},
  {BOUND(memory_trim), "gt_memory_trim", 1, {NOTHING}, ARGUMENTS({"device", INTEGER})},
  {BOUND(min), "gt_min", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(minimum), "gt_minimum", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(mish), "gt_mish", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(mixture_of_experts), "gt_mixture_of_experts", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"choices", TENSOR}, {"weights", TENSOR}, {"gate_up", TENSOR}, {"down", TENSOR}, {"activation", INTEGER})},
  {BOUND(mode), "gt_mode", 3, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"keep", FLAG})},
  {BOUND(mse_loss), "gt_mse_loss", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"reduction", INTEGER})},
  {BOUND(multi_margin_loss), "gt_multi_margin_loss", 6, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"labels", TENSOR}, {"power", INTEGER}, {"margin", REAL}, {"weight", TENSOR}, {"reduction", INTEGER})},
  {BOUND(multilabel_margin_loss), "gt_multilabel_margin_loss", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"labels", TENSOR}, {"reduction", INTEGER})},
  {BOUND(multinomial), "gt_multinomial", 3, {TENSOR}, ARGUMENTS({"weights", TENSOR}, {"samples", INTEGER}, {"replacement", FLAG})},
  {BOUND(muon), "gt_muon", 1, {ADDRESS}, ARGUMENTS({"parameters", TENSORS}, {"lr", REAL}, {"momentum", REAL}, {"weight_decay", REAL}, {"max_grad_norm", REAL}, {"scaler", ADDRESS}, {"match_adamw", FLAG}, {"ns_bf16", FLAG})},
  {BOUND(nan_to_num), "gt_nan_to_num", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"for_nan", TENSOR}, {"above", TENSOR}, {"below", TENSOR})},
  {BOUND(nanmean), "gt_nanmean", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(nansum), "gt_nansum", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(ndtr), "gt_ndtr", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(ndtri), "gt_ndtri", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(ne), "gt_ne", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(neg), "gt_neg", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(nll_loss), "gt_nll_loss", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"labels", TENSOR}, {"reduction", INTEGER}, {"class_weights", TENSOR}, {"label_smoothing", REAL}, {"use_ignore_index", FLAG}, {"ignore_index", INTEGER})},
  {BOUND(nonzero), "gt_nonzero", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"rows", INTEGER})},
  {BOUND(norm), "gt_norm", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"order", REAL}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(normalize), "gt_normalize", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"order", REAL}, {"dims", SHAPE}, {"least", REAL})},
  {BOUND(one_hot), "gt_one_hot", 2, {TENSOR}, ARGUMENTS({"labels", TENSOR}, {"classes", INTEGER})},
  {BOUND(op_apply), "glue_op_apply", 3, {OBJECT}, ARGUMENTS({"op", ADDRESS}, {"inputs", TENSORS}, {"function", OBJECT})},
  {BOUND(op_define), "glue_op_define", 6, {ADDRESS}, ARGUMENTS({"name", TEXT}, {"factors", TEXT}, {"whole", TEXT}, {"linear", TEXT}, {"autocast", INTEGER}, {"dtype", INTEGER})},
  {BOUND(optimizer_add), "gt_optimizer_add", 2, {FLAG}, ARGUMENTS({"optimizer", ADDRESS}, {"parameters", TENSORS})},
  {BOUND(optimizer_destroy), "gt_optimizer_destroy", 1, {NOTHING}, ARGUMENTS({"optimizer", ADDRESS})},
  {BOUND(optimizer_set), "gt_optimizer_set", 4, {FLAG}, ARGUMENTS({"optimizer", ADDRESS}, {"parameters", TENSORS}, {"name", TEXT}, {"value", REAL})},
  {BOUND(optimizer_state), "gt_optimizer_state", 3, {TENSOR}, ARGUMENTS({"optimizer", ADDRESS}, {"parameter", TENSOR}, {"name", TEXT})},
  {BOUND(optimizer_step), "gt_optimizer_step", 1, {FLAG}, ARGUMENTS({"optimizer", ADDRESS})},
  {BOUND(outer), "gt_outer", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(pad), "gt_pad", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"before", INTEGER}, {"after", INTEGER}, {"value", REAL})},
  {BOUND(parameter), "gt_parameter", 1, {TENSOR}, ARGUMENTS({"t", TENSOR})},
  {BOUND(parameter_like), "gt_parameter_like", 2, {TENSOR}, ARGUMENTS({"value", TENSOR}, {"original", TENSOR})},
  {BOUND(permute), "gt_permute", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"order", SHAPE})},
  {BOUND(pipeline_step), "glue_pipeline_step", 6, {TENSOR}, ARGUMENTS({"forward", OBJECT}, {"placements", OBJECT}, {"micro_batches", INTEGER}, {"target_counts", TENSOR}, {"scaler", ADDRESS}, {"schedule", INTEGER})},
  {BOUND(pixel_shuffle), "gt_pixel_shuffle", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"scale", INTEGER})},
  {BOUND(pixel_unshuffle), "gt_pixel_unshuffle", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"scale", INTEGER})},
  {BOUND(placement_create), "glue_placement_create", 3, {ADDRESS}, ARGUMENTS({"device", INTEGER}, {"mesh", SHAPE}, {"ranks", OBJECT})},
  {BOUND(placement_device), "gt_placement_device", 1, {INTEGER}, ARGUMENTS({"placement", ADDRESS})},
  {BOUND(placement_is_local), "gt_placement_is_local", 1, {FLAG}, ARGUMENTS({"placement", ADDRESS})},
  {BOUND(placement_local), "gt_placement_local", 1, {ADDRESS}, ARGUMENTS({"device", INTEGER})},
  {BOUND(placement_mesh), "gt_placement_mesh", 1, {SHAPE}, ARGUMENTS({"placement", ADDRESS})},
  {BOUND(placement_meta), "gt_placement_meta", 0, {ADDRESS}, ARGUMENTS({0})},
  {BOUND(placement_ranks), "glue_placement_ranks", 1, {OBJECT}, ARGUMENTS({"placement", ADDRESS})},
  {BOUND(poisson_nll_loss), "gt_poisson_nll_loss", 6, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"log_input", FLAG}, {"full", FLAG}, {"epsilon", REAL}, {"reduction", INTEGER})},
  {BOUND(predicted), "gt_predicted", 0, {REAL, REAL, REAL, REAL, REAL, INTEGER}, ARGUMENTS({0})},
  {BOUND(prelu), "gt_prelu", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR})},
  {BOUND(prod), "gt_prod", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(quantile), "gt_quantile", 6, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"shares", TENSOR}, {"dim", INTEGER}, {"keep", FLAG}, {"method", INTEGER}, {"skip_nan", FLAG})},
  {BOUND(rad2deg), "gt_rad2deg", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(rand), "gt_rand", 3, {TENSOR}, ARGUMENTS({"shape", SHAPE}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(randint), "gt_randint", 5, {TENSOR}, ARGUMENTS({"low", INTEGER}, {"high", INTEGER}, {"shape", SHAPE}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(randn), "gt_randn", 3, {TENSOR}, ARGUMENTS({"shape", SHAPE}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(randperm), "gt_randperm", 3, {TENSOR}, ARGUMENTS({"length", INTEGER}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(rank), "gt_rank", 0, {INTEGER}, ARGUMENTS({0})},
  {BOUND(rank_layouts), "glue_rank_layouts", 13, {OBJECT}, ARGUMENTS({"vocabulary", INTEGER}, {"width", INTEGER}, {"layers", INTEGER}, {"heads", INTEGER}, {"key_heads", INTEGER}, {"head_size", INTEGER}, {"hidden", INTEGER}, {"experts", INTEGER}, {"experts_per_token", INTEGER}, {"is_classic", FLAG}, {"is_tied", FLAG}, {"is_frozen", FLAG}, {"most", INTEGER}, {"gpus", INTEGER}, {"batch", INTEGER}, {"context", INTEGER}, {"cluster", TEXT}, {"gpu_memory", INTEGER}, {"autocast", INTEGER}, {"fp8", FLAG}, {"tp", INTEGER}, {"cp", INTEGER}, {"pp", INTEGER}, {"ep", INTEGER}, {"virtual_stages", INTEGER}, {"micro_batches", INTEGER}, {"zero_levels", INTEGER}, {"recomputations", INTEGER})},
  {BOUND(reciprocal), "gt_reciprocal", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(recompute_with), "glue_recompute_with", 4, {NOTHING}, ARGUMENTS({"inputs", TENSORS}, {"first", OBJECT}, {"again", OBJECT}, {"keep_products", FLAG})},
  {BOUND(relu), "gt_relu", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(remainder), "gt_remainder", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(remove_hook), "gt_remove_hook", 1, {NOTHING}, ARGUMENTS({"id", INTEGER})},
  {BOUND(renorm), "gt_renorm", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"order", REAL}, {"dim", INTEGER}, {"most", REAL})},
  {BOUND(repeat), "gt_repeat", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"times", SHAPE})},
  {BOUND(repeat_interleave), "gt_repeat_interleave", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"times", TENSOR}, {"dim", INTEGER}, {"length", INTEGER})},
  {BOUND(requires_grad), "gt_requires_grad", 1, {FLAG}, ARGUMENTS({"t", TENSOR})},
  {BOUND(reshape), "gt_reshape", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"shape", SHAPE})},
  {BOUND(retain_grad), "gt_retain_grad", 1, {FLAG}, ARGUMENTS({"t", TENSOR})},
  {BOUND(rms_norm), "gt_rms_norm", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"weight", TENSOR}, {"epsilon", REAL}, {"dims", INTEGER})},
  {BOUND(roll), "gt_roll", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"shifts", SHAPE}, {"dims", SHAPE})},
  {BOUND(rotary_embedding), "gt_rotary_embedding", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"frequencies", TENSOR}, {"positions", TENSOR}, {"pairing", INTEGER})},
  {BOUND(round), "gt_round", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(round_decimals), "gt_round_decimals", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"decimals", INTEGER})},
  {BOUND(rrelu), "gt_rrelu", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"lower", REAL}, {"upper", REAL})},
  {BOUND(rsqrt), "gt_rsqrt", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(save), "gt_save", 2, {FLAG}, ARGUMENTS({"path", TEXT}, {"tensors", NAMED_TENSORS}, {"dtype", INTEGER}, {"file_bytes", INTEGER}, {"alone", FLAG}, {"keep", INTEGER})},
  {BOUND(scaler_clean_steps), "gt_scaler_clean_steps", 1, {INTEGER}, ARGUMENTS({"scaler", ADDRESS})},
  {BOUND(scaler_create), "gt_scaler_create", 1, {ADDRESS}, ARGUMENTS({"device", INTEGER}, {"initial_scale", REAL}, {"growth_factor", REAL}, {"backoff_factor", REAL}, {"growth_interval", INTEGER}, {"optimizer_count", INTEGER})},
  {BOUND(scaler_destroy), "gt_scaler_destroy", 1, {NOTHING}, ARGUMENTS({"scaler", ADDRESS})},
  {BOUND(scaler_restore), "gt_scaler_restore", 2, {FLAG}, ARGUMENTS({"scaler", ADDRESS}, {"clean_steps", INTEGER}, {"initial_scale", REAL}, {"growth_factor", REAL}, {"backoff_factor", REAL}, {"growth_interval", INTEGER}, {"optimizer_count", INTEGER})},
  {BOUND(scaler_scale), "gt_scaler_scale", 2, {TENSOR}, ARGUMENTS({"scaler", ADDRESS}, {"loss", TENSOR})},
  {BOUND(scaler_step), "gt_scaler_step", 2, {FLAG}, ARGUMENTS({"scaler", ADDRESS}, {"optimizer", ADDRESS})},
  {BOUND(scaler_step_by_hand), "gt_scaler_step_by_hand", 2, {TENSOR}, ARGUMENTS({"scaler", ADDRESS}, {"optimizer", ADDRESS})},
  {BOUND(scaler_unscale), "gt_scaler_unscale", 2, {FLAG}, ARGUMENTS({"scaler", ADDRESS}, {"optimizer", ADDRESS})},
  {BOUND(scaler_update), "gt_scaler_update", 1, {FLAG}, ARGUMENTS({"scaler", ADDRESS})},
  {BOUND(scaler_value), "gt_scaler_value", 1, {REAL}, ARGUMENTS({"scaler", ADDRESS})},
  {BOUND(scatter), "gt_scatter", 4, {TENSOR}, ARGUMENTS({"base", TENSOR}, {"dim", INTEGER}, {"index", TENSOR}, {"source", TENSOR}, {"combine", INTEGER}, {"exclude_base", FLAG}, {"in_place", FLAG})},
  {BOUND(search_splits), "glue_search_splits", 2, {OBJECT}, ARGUMENTS({"options", OBJECT}, {"trial", OBJECT})},
  {BOUND(searchsorted), "gt_searchsorted", 3, {TENSOR}, ARGUMENTS({"sorted", TENSOR}, {"values", TENSOR}, {"right", FLAG})},
  {BOUND(selu), "gt_selu", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(set_convolution_tf32), "gt_set_convolution_tf32", 1, {NOTHING}, ARGUMENTS({"on", FLAG})},
  {BOUND(set_data), "gt_set_data", 2, {FLAG}, ARGUMENTS({"t", TENSOR}, {"value", TENSOR})},
  {BOUND(set_deterministic), "gt_set_deterministic", 1, {NOTHING}, ARGUMENTS({"on", FLAG})},
  {BOUND(set_gather_order), "gt_set_gather_order", 1, {FLAG}, ARGUMENTS({"parameters", TENSORS})},
  {BOUND(set_grad), "gt_set_grad", 2, {FLAG}, ARGUMENTS({"leaf", TENSOR}, {"gradient", TENSOR})},
  {BOUND(set_grad_enabled), "gt_set_grad_enabled", 1, {FLAG}, ARGUMENTS({"on", FLAG})},
  {BOUND(set_live_views), "gt_set_live_views", 1, {FLAG}, ARGUMENTS({"on", FLAG})},
  {BOUND(set_matmul_tf32), "gt_set_matmul_tf32", 1, {NOTHING}, ARGUMENTS({"on", FLAG})},
  {BOUND(set_requires_grad), "gt_set_requires_grad", 2, {FLAG}, ARGUMENTS({"t", TENSOR}, {"on", FLAG})},
  {BOUND(set_rng_state), "gt_set_rng_state", 5, {FLAG}, ARGUMENTS({"global_seed", INTEGER}, {"global_draws", INTEGER}, {"local_seed", INTEGER}, {"local_draws", INTEGER}, {"awaits_seed", FLAG})},
  {BOUND(set_routing_enabled), "gt_set_routing_enabled", 1, {FLAG}, ARGUMENTS({"on", FLAG})},
  {BOUND(sgd), "gt_sgd", 1, {ADDRESS}, ARGUMENTS({"parameters", TENSORS}, {"lr", REAL}, {"momentum", REAL}, {"weight_decay", REAL}, {"max_grad_norm", REAL}, {"scaler", ADDRESS}, {"nesterov", FLAG})},
  {BOUND(shape_of), "gt_shape_of", 1, {SHAPE}, ARGUMENTS({"t", TENSOR})},
  {BOUND(sharded_parameter), "gt_sharded_parameter", 2, {TENSOR}, ARGUMENTS({"value", TENSOR}, {"layout", LAYOUT}, {"level", INTEGER}, {"axes", SHAPE}, {"gradient_dtype", INTEGER}, {"keep_gathered", FLAG}, {"keep_gradients", FLAG})},
  {BOUND(sigmoid), "gt_sigmoid", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(sign), "gt_sign", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(signbit), "gt_signbit", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(silu), "gt_silu", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(sin), "gt_sin", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(sinc), "gt_sinc", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(sinh), "gt_sinh", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(slice), "gt_slice", 5, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"start", INTEGER}, {"end", INTEGER}, {"step", INTEGER})},
  {BOUND(smooth_l1_loss), "gt_smooth_l1_loss", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"beta", REAL}, {"reduction", INTEGER})},
  {BOUND(soft_cross_entropy), "gt_soft_cross_entropy", 2, {TENSOR}, ARGUMENTS({"logits", TENSOR}, {"target", TENSOR}, {"reduction", INTEGER}, {"class_weights", TENSOR}, {"label_smoothing", REAL}, {"use_ignore_index", FLAG}, {"ignore_index", INTEGER})},
  {BOUND(soft_margin_loss), "gt_soft_margin_loss", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"target", TENSOR}, {"reduction", INTEGER})},
  {BOUND(softmax), "gt_softmax", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(softplus), "gt_softplus", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"beta", REAL}, {"limit", REAL})},
  {BOUND(softshrink), "gt_softshrink", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"limit", REAL})},
  {BOUND(softsign), "gt_softsign", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(sort), "gt_sort", 3, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"descending", FLAG})},
  {BOUND(sqrt), "gt_sqrt", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(squeeze), "gt_squeeze", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE})},
  {BOUND(stack), "gt_stack", 2, {TENSOR}, ARGUMENTS({"tensors", TENSORS}, {"dim", INTEGER})},
  {BOUND(std), "gt_std", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"correction", REAL}, {"keep", FLAG})},
  {BOUND(stop_requested), "gt_stop_requested", 0, {FLAG}, ARGUMENTS({0})},
  {BOUND(sum), "gt_sum", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"keep", FLAG})},
  {BOUND(swap), "glue_swap", 2, {NOTHING}, ARGUMENTS({"first", OBJECT}, {"second", OBJECT})},
  {BOUND(synchronize), "gt_synchronize", 0, {FLAG}, ARGUMENTS({0})},
  {BOUND(tan), "gt_tan", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(tanh), "gt_tanh", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(tanhshrink), "gt_tanhshrink", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(tensordot), "gt_tensordot", 4, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR}, {"a_dims", SHAPE}, {"b_dims", SHAPE})},
  {BOUND(threshold), "gt_threshold", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"limit", REAL}, {"value", REAL})},
  {BOUND(to_device), "gt_to_device", 2, {TENSOR}, ARGUMENTS({"t", TENSOR}, {"device", INTEGER})},
  {BOUND(to_dlpack), "glue_to_dlpack", 2, {OBJECT}, ARGUMENTS({"tensor", OBJECT}, {"stream", ADDRESS})},
  {BOUND(to_global), "gt_to_global", 2, {TENSOR}, ARGUMENTS({"t", TENSOR}, {"layout", LAYOUT})},
  {BOUND(to_host), "gt_to_host", 4, {FLAG}, ARGUMENTS({"t", TENSOR}, {"dtype", INTEGER}, {"data", ADDRESS}, {"bytes", INTEGER})},
  {BOUND(to_local_with), "gt_to_local_with", 1, {TENSOR}, ARGUMENTS({"t", TENSOR}, {"gradient_layout", LAYOUT})},
  {BOUND(to_meta), "gt_to_meta", 1, {TENSOR}, ARGUMENTS({"t", TENSOR})},
  {BOUND(token_file_bits), "gt_token_file_bits", 1, {INTEGER}, ARGUMENTS({"file", ADDRESS})},
  {BOUND(token_file_close), "gt_token_file_close", 1, {NOTHING}, ARGUMENTS({"file", ADDRESS})},
  {BOUND(token_file_count), "gt_token_file_count", 1, {INTEGER}, ARGUMENTS({"file", ADDRESS})},
  {BOUND(token_file_open), "gt_token_file_open", 1, {ADDRESS}, ARGUMENTS({"path", TEXT}, {"bits", INTEGER}, {"text", FLAG})},
  {BOUND(token_file_read), "gt_token_file_read", 4, {FLAG}, ARGUMENTS({"file", ADDRESS}, {"first", INTEGER}, {"count", INTEGER}, {"tokens", ADDRESS})},
  {BOUND(topk), "gt_topk", 4, {TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"k", INTEGER}, {"dim", INTEGER}, {"largest", FLAG})},
  {BOUND(trace), "gt_trace", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(transpose), "gt_transpose", 3, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"first", INTEGER}, {"second", INTEGER})},
  {BOUND(tril), "gt_tril", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"diagonal", INTEGER})},
  {BOUND(triu), "gt_triu", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"diagonal", INTEGER})},
  {BOUND(trunc), "gt_trunc", 1, {TENSOR}, ARGUMENTS({"x", TENSOR})},
  {BOUND(trunc_divide), "gt_trunc_divide", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(unfold), "gt_unfold", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"size", INTEGER}, {"step", INTEGER})},
  {BOUND(unique), "gt_unique", 4, {TENSOR, TENSOR, TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER}, {"consecutive", FLAG}, {"size", INTEGER})},
  {BOUND(unsqueeze), "gt_unsqueeze", 2, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dim", INTEGER})},
  {BOUND(usable_memory), "gt_usable_memory", 0, {INTEGER}, ARGUMENTS({0})},
  {BOUND(var), "gt_var", 4, {TENSOR}, ARGUMENTS({"x", TENSOR}, {"dims", SHAPE}, {"correction", REAL}, {"keep", FLAG})},
  {BOUND(warmup_cosine), "gt_warmup_cosine", 4, {REAL}, ARGUMENTS({"step", INTEGER}, {"warmup_steps", INTEGER}, {"total_steps", INTEGER}, {"final_factor", REAL})},
  {BOUND(weighted_logistic_loss), "gt_weighted_logistic_loss", 5, {TENSOR}, ARGUMENTS({"logits", TENSOR}, {"target", TENSOR}, {"weight", TENSOR}, {"positive_weight", TENSOR}, {"reduction", INTEGER})},
  {BOUND(weights_close), "gt_weights_close", 1, {NOTHING}, ARGUMENTS({"weights", ADDRESS})},
  {BOUND(weights_count), "gt_weights_count", 1, {INTEGER}, ARGUMENTS({"weights", ADDRESS})},
  {BOUND(weights_load), "gt_weights_load", 2, {FLAG}, ARGUMENTS({"weights", ADDRESS}, {"tensors", NAMED_TENSORS}, {"rule_count", INTEGER}, {"allow_missing", FLAG}, {"refuse_unused", FLAG})},
  {BOUND(weights_name), "gt_weights_name", 2, {TEXT}, ARGUMENTS({"weights", ADDRESS}, {"index", INTEGER})},
  {BOUND(weights_open), "gt_weights_open", 1, {ADDRESS}, ARGUMENTS({"path", TEXT})},
  {BOUND(weights_open_alone), "gt_weights_open_alone", 1, {ADDRESS}, ARGUMENTS({"path", TEXT})},
  {BOUND(weights_read), "gt_weights_read", 4, {TENSOR}, ARGUMENTS({"weights", ADDRESS}, {"name", TEXT}, {"dtype", INTEGER}, {"layout", LAYOUT})},
  {BOUND(where), "gt_where", 3, {TENSOR}, ARGUMENTS({"condition", TENSOR}, {"a", TENSOR}, {"b", TENSOR})},
  {BOUND(world_size), "gt_world_size", 0, {INTEGER}, ARGUMENTS({0})},
  {BOUND(write), "gt_write", 3, {FLAG}, ARGUMENTS({"base", TENSOR}, {"start", SHAPE}, {"source", TENSOR})},
  {BOUND(xlog1py), "gt_xlog1py", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(xlogy), "gt_xlogy", 2, {TENSOR}, ARGUMENTS({"a", TENSOR}, {"b", TENSOR})},
  {BOUND(zero_grad), "gt_zero_grad", 1, {FLAG}, ARGUMENTS({"leaf", TENSOR})},
  {{0}}};

const python_name python_names[] = {
  {"gt_leaky_relu", "functional.leaky_relu"},
  {"gt_rrelu", "functional.rrelu"},
  {"gt_prelu", "functional.prelu"},
  {"gt_elu", "functional.elu"},
  {"gt_celu", "functional.celu"},
  {"gt_selu", "functional.selu"},
  {"gt_softplus", "functional.softplus"},
  {"gt_logsigmoid", "functional.logsigmoid"},
  {"gt_mish", "functional.mish"},
  {"gt_softsign", "functional.softsign"},
  {"gt_tanhshrink", "functional.tanhshrink"},
  {"gt_hardtanh", "functional.hardtanh"},
  {"gt_hardsigmoid", "functional.hardsigmoid"},
  {"gt_hardswish", "functional.hardswish"},
  {"gt_hardshrink", "functional.hardshrink"},
  {"gt_softshrink", "functional.softshrink"},
  {"gt_threshold", "functional.threshold"},
  {"gt_glu", "functional.glu"},
  {"gt_attention", "functional.scaled_dot_product_attention"},
  {"gt_autocast_begin", "gestalt.autocast"},
  {"gt_autocast_begin_fp8", "gestalt.autocast"},
  {"gt_parameter", "nn.Parameter"},
  {"gt_set_requires_grad", "Tensor.requires_grad_"},
  {"gt_requires_grad", "Tensor.requires_grad"},
  {"gt_is_leaf", "Tensor.is_leaf"},
  {"gt_detach", "Tensor.detach"},
  {"gt_set_grad_enabled", "gestalt.set_grad_enabled"},
  {"gt_backward", "Tensor.backward"},
  {"gt_backward_all", "autograd.backward"},
  {"gt_gradients", "autograd.grad"},
  {"gt_grad", "Tensor.grad"},
  {"gt_zero_grad", "nn.Module.zero_grad"},
  {"gt_retain_grad", "Tensor.retain_grad"},
  {"gt_add_hook", "Tensor.register_hook"},
  {"gt_attach_gradient", "autograd.Function"},
  {"gt_recompute_with", "gestalt.recompute"},
  {"gt_expert_counts", "functional.expert_counts"},
  {"gt_load_balancing_loss", "functional.load_balancing_loss"},
  {"gt_batch_norm", "functional.batch_norm"},
  {"gt_group_norm", "functional.group_norm"},
  {"gt_instance_norm", "functional.instance_norm"},
  {"gt_local_response_norm", "functional.local_response_norm"},
  {"gt_forbid_boxing_begin", "gestalt.forbid_boxing"},
  {"gt_set_routing_enabled", "gestalt.set_routing_enabled"},
  {"gt_checkpoint_open", "gestalt.Checkpoint"},
  {"gt_conv2d", "functional.conv2d"},
  {"gt_convolution", "functional.conv3d"},
  {"gt_full", "gestalt.full"},
  {"gt_arange", "gestalt.arange"},
  {"gt_linspace", "gestalt.linspace"},
  {"gt_logspace", "gestalt.logspace"},
  {"gt_eye", "gestalt.eye"},
  {"gt_rand", "gestalt.rand"},
  {"gt_randn", "gestalt.randn"},
  {"gt_randint", "gestalt.randint"},
  {"gt_from_host", "gestalt.tensor"},
  {"gt_to_global", "Tensor.to_global"},
  {"gt_distribute", "gestalt.parallelize"},
  {"gt_to_local", "Tensor.to_local"},
  {"gt_to_device", "Tensor.to"},
  {"gt_write", "Tensor.copy_"},
  {"gt_set_data", "Tensor.data"},
  {"gt_add", "Tensor.add"},
  {"gt_sub", "Tensor.sub"},
  {"gt_mul", "Tensor.mul"},
  {"gt_div", "Tensor.div"},
  {"gt_pow", "Tensor.pow"},
  {"gt_minimum", "Tensor.minimum"},
  {"gt_maximum", "Tensor.maximum"},
  {"gt_neg", "Tensor.neg"},
  {"gt_abs", "Tensor.abs"},
  {"gt_sign", "Tensor.sign"},
  {"gt_exp", "Tensor.exp"},
  {"gt_log", "Tensor.log"},
  {"gt_log1p", "Tensor.log1p"},
  {"gt_sqrt", "Tensor.sqrt"},
  {"gt_rsqrt", "Tensor.rsqrt"},
  {"gt_sin", "Tensor.sin"},
  {"gt_cos", "Tensor.cos"},
  {"gt_tanh", "Tensor.tanh"},
  {"gt_sigmoid", "Tensor.sigmoid"},
  {"gt_relu", "Tensor.relu"},
  {"gt_gelu", "Tensor.gelu"},
  {"gt_gelu_tanh", "functional.gelu"},
  {"gt_silu", "Tensor.silu"},
  {"gt_clamp", "Tensor.clamp"},
  {"gt_eq", "Tensor.eq"},
  {"gt_ne", "Tensor.ne"},
  {"gt_lt", "Tensor.lt"},
  {"gt_le", "Tensor.le"},
  {"gt_gt", "Tensor.gt"},
  {"gt_ge", "Tensor.ge"},
  {"gt_logical_and", "Tensor.logical_and"},
  {"gt_logical_or", "Tensor.logical_or"},
  {"gt_logical_xor", "Tensor.logical_xor"},
  {"gt_logical_not", "Tensor.logical_not"},
  {"gt_isfinite", "Tensor.isfinite"},
  {"gt_where", "gestalt.where"},
  {"gt_masked_fill", "Tensor.masked_fill"},
  {"gt_cast", "Tensor.to"},
  {"gt_grouped_mm", "functional.grouped_mm"},
  {"gt_mixture_of_experts", "functional.mixture_of_experts"},
  {"gt_matmul", "Tensor.matmul"},
  {"gt_outer", "Tensor.outer"},
  {"gt_linear", "functional.linear"},
  {"gt_linear_activation", "functional.linear_activation"},
  {"gt_layer_norm", "functional.layer_norm"},
  {"gt_rms_norm", "functional.rms_norm"},
  {"gt_add_layer_norm", "functional.add_layer_norm"},
  {"gt_add_rms_norm", "functional.add_rms_norm"},
  {"gt_dropout", "functional.dropout"},
  {"gt_feature_dropout", "functional.dropout2d"},
  {"gt_alpha_dropout", "functional.alpha_dropout"},
  {"gt_rotary_embedding", "functional.rotary_embedding"},
  {"gt_cross_entropy", "functional.cross_entropy"},
  {"gt_linear_cross_entropy", "functional.linear_cross_entropy"},
  {"gt_mse_loss", "functional.mse_loss"},
  {"gt_binary_cross_entropy_with_logits", "functional.binary_cross_entropy_with_logits"},
  {"gt_graph_run", "gestalt.capture"},
  {"gt_image_folder_open", "data.ImageLoader"},
  {"gt_image_loader_create", "data.ImageLoader"},
  {"gt_image_loader_next", "data.ImageLoader"},
  {"gt_image_loader_seek", "data.ImageLoader.position"},
  {"gt_image_read", "data.read_image"},
  {"gt_nonzero", "Tensor.nonzero"},
  {"gt_masked_select", "Tensor.masked_select"},
  {"gt_index_put", "Tensor.index_put"},
  {"gt_scatter", "Tensor.scatter"},
  {"gt_masked_scatter", "Tensor.masked_scatter"},
  {"gt_one_hot", "functional.one_hot"},
  {"gt_from_dlpack", "gestalt.from_dlpack"},
  {"gt_to_dlpack", "Tensor.__dlpack__"},
  {"gt_synchronize", "cuda.synchronize"},
  {"gt_barrier", "comm.barrier"},
  {"gt_manual_seed", "gestalt.manual_seed"},
  {"gt_get_rng_state", "gestalt.get_rng_state"},
  {"gt_set_rng_state", "gestalt.set_rng_state"},
  {"gt_smooth_l1_loss", "functional.smooth_l1_loss"},
  {"gt_huber_loss", "functional.huber_loss"},
  {"gt_binary_cross_entropy", "functional.binary_cross_entropy"},
  {"gt_soft_margin_loss", "functional.soft_margin_loss"},
  {"gt_kl_div", "functional.kl_div"},
  {"gt_poisson_nll_loss", "functional.poisson_nll_loss"},
  {"gt_gaussian_nll_loss", "functional.gaussian_nll_loss"},
  {"gt_hinge_embedding_loss", "functional.hinge_embedding_loss"},
  {"gt_margin_ranking_loss", "functional.margin_ranking_loss"},
  {"gt_cosine_embedding_loss", "functional.cosine_embedding_loss"},
  {"gt_nll_loss", "functional.nll_loss"},
  {"gt_multi_margin_loss", "functional.multi_margin_loss"},
  {"gt_multilabel_margin_loss", "functional.multilabel_margin_loss"},
  {"gt_ctc_loss", "functional.ctc_loss"},
  {"gt_placement_meta", "gestalt.device"},
  {"gt_is_meta", "Tensor.is_meta"},
  {"gt_to_meta", "Tensor.to"},
  {"gt_lend", "gestalt.lend"},
  {"gt_model_place", "gestalt.parallelize"},
  {"gt_model_shard", "gestalt.parallelize"},
  {"gt_sharded_parameter", "gestalt.parallelize"},
  {"gt_parameter_like", "gestalt.nn.Module.to"},
  {"gt_floor", "Tensor.floor"},
  {"gt_ceil", "Tensor.ceil"},
  {"gt_trunc", "Tensor.trunc"},
  {"gt_round", "Tensor.round"},
  {"gt_round_decimals", "Tensor.round"},
  {"gt_frac", "Tensor.frac"},
  {"gt_floor_divide", "Tensor.floor_divide"},
  {"gt_trunc_divide", "Tensor.div"},
  {"gt_remainder", "Tensor.remainder"},
  {"gt_fmod", "Tensor.fmod"},
  {"gt_gcd", "Tensor.gcd"},
  {"gt_lcm", "Tensor.lcm"},
  {"gt_bitwise_and", "Tensor.bitwise_and"},
  {"gt_bitwise_or", "Tensor.bitwise_or"},
  {"gt_bitwise_xor", "Tensor.bitwise_xor"},
  {"gt_bitwise_not", "Tensor.bitwise_not"},
  {"gt_bitwise_left_shift", "Tensor.bitwise_left_shift"},
  {"gt_bitwise_right_shift", "Tensor.bitwise_right_shift"},
  {"gt_isnan", "Tensor.isnan"},
  {"gt_isinf", "Tensor.isinf"},
  {"gt_isposinf", "Tensor.isposinf"},
  {"gt_isneginf", "Tensor.isneginf"},
  {"gt_signbit", "Tensor.signbit"},
  {"gt_isclose", "Tensor.isclose"},
  {"gt_nan_to_num", "Tensor.nan_to_num"},
  {"gt_fmin", "Tensor.fmin"},
  {"gt_fmax", "Tensor.fmax"},
  {"gt_copysign", "Tensor.copysign"},
  {"gt_heaviside", "Tensor.heaviside"},
  {"gt_lerp", "Tensor.lerp"},
  {"gt_addcmul", "Tensor.addcmul"},
  {"gt_addcdiv", "Tensor.addcdiv"},
  {"gt_scaler_create", "amp.GradScaler"},
  {"gt_scaler_scale", "amp.GradScaler.scale"},
  {"gt_scaler_value", "amp.GradScaler.get_scale"},
  {"gt_scaler_clean_steps", "amp.GradScaler.state_dict"},
  {"gt_scaler_restore", "amp.GradScaler.load_state_dict"},
  {"gt_scaler_update", "amp.GradScaler.update"},
  {"gt_adamw", "optim.AdamW"},
  {"gt_sgd", "optim.SGD"},
  {"gt_muon", "optim.Muon"},
  {"gt_optimizer_set", "optim.Optimizer"},
  {"gt_optimizer_add", "optim.Optimizer.add_param_group"},
  {"gt_optimizer_step", "optim.Optimizer.step"},
  {"gt_optimizer_set_lr", "optim.Optimizer"},
  {"gt_scaler_step", "amp.GradScaler.step"},
  {"gt_scaler_unscale", "amp.GradScaler.unscale_"},
  {"gt_scaler_step_by_hand", "amp.GradScaler.step"},
  {"gt_optimizer_state", "optim.Optimizer.state_dict"},
  {"gt_clip_grad_norm", "nn.utils.clip_grad_norm_"},
  {"gt_pipeline_step", "gestalt.pipeline_step"},
  {"gt_placement_create", "gestalt.placement"},
  {"gt_predicted", "planning.predict"},
  {"gt_become_dry_run", "planning.predict"},
  {"gt_rank_layouts", "planning.rank_layouts"},
  {"gt_search_splits", "planning.find_plan"},
  {"gt_max_pool2d", "functional.max_pool2d"},
  {"gt_avg_pool2d", "functional.avg_pool2d"},
  {"gt_adaptive_avg_pool2d", "functional.adaptive_avg_pool2d"},
  {"gt_einsum", "gestalt.einsum"},
  {"gt_tensordot", "gestalt.tensordot"},
  {"gt_bilinear", "functional.bilinear"},
  {"gt_addmm", "Tensor.addmm"},
  {"gt_addbmm", "Tensor.addbmm"},
  {"gt_addr", "Tensor.addr"},
  {"gt_kron", "Tensor.kron"},
  {"gt_cross", "linalg.cross"},
  {"gt_trace", "Tensor.trace"},
  {"gt_cdist", "gestalt.cdist"},
  {"gt_normalize", "functional.normalize"},
  {"gt_cosine_similarity", "functional.cosine_similarity"},
  {"gt_renorm", "Tensor.renorm"},
  {"gt_sum", "Tensor.sum"},
  {"gt_mean", "Tensor.mean"},
  {"gt_prod", "Tensor.prod"},
  {"gt_nansum", "Tensor.nansum"},
  {"gt_nanmean", "Tensor.nanmean"},
  {"gt_count_nonzero", "Tensor.count_nonzero"},
  {"gt_var", "Tensor.var"},
  {"gt_std", "Tensor.std"},
  {"gt_max", "Tensor.amax"},
  {"gt_min", "Tensor.amin"},
  {"gt_argmax", "Tensor.argmax"},
  {"gt_argmin", "Tensor.argmin"},
  {"gt_any", "Tensor.any"},
  {"gt_all", "Tensor.all"},
  {"gt_norm", "Tensor.norm"},
  {"gt_logsumexp", "Tensor.logsumexp"},
  {"gt_softmax", "Tensor.softmax"},
  {"gt_log_softmax", "Tensor.log_softmax"},
  {"gt_cumsum", "Tensor.cumsum"},
  {"gt_cumprod", "Tensor.cumprod"},
  {"gt_logcumsumexp", "Tensor.logcumsumexp"},
  {"gt_cummax", "Tensor.cummax"},
  {"gt_cummin", "Tensor.cummin"},
  {"gt_diff", "Tensor.diff"},
  {"gt_topk", "Tensor.topk"},
  {"gt_bernoulli", "Tensor.bernoulli"},
  {"gt_multinomial", "Tensor.multinomial"},
  {"gt_randperm", "gestalt.randperm"},
  {"gt_exponential", "Tensor.exponential_"},
  {"gt_geometric", "Tensor.geometric_"},
  {"gt_cauchy", "Tensor.cauchy_"},
  {"gt_reshape", "Tensor.reshape"},
  {"gt_permute", "Tensor.permute"},
  {"gt_transpose", "Tensor.transpose"},
  {"gt_expand", "Tensor.expand"},
  {"gt_squeeze", "Tensor.squeeze"},
  {"gt_unsqueeze", "Tensor.unsqueeze"},
  {"gt_diagonal", "Tensor.diagonal"},
  {"gt_unfold", "Tensor.unfold"},
  {"gt_contiguous", "Tensor.clone"},
  {"gt_concat", "gestalt.cat"},
  {"gt_stack", "gestalt.stack"},
  {"gt_pad", "functional.pad"},
  {"gt_extend", "functional.pad"},
  {"gt_flip", "Tensor.flip"},
  {"gt_roll", "Tensor.roll"},
  {"gt_repeat", "Tensor.repeat"},
  {"gt_repeat_interleave", "Tensor.repeat_interleave"},
  {"gt_pixel_shuffle", "functional.pixel_shuffle"},
  {"gt_pixel_unshuffle", "functional.pixel_unshuffle"},
  {"gt_diag_embed", "Tensor.diag_embed"},
  {"gt_block_diag", "gestalt.block_diag"},
  {"gt_tril", "Tensor.tril"},
  {"gt_triu", "Tensor.triu"},
  {"gt_embedding", "functional.embedding"},
  {"gt_index_select", "Tensor.index_select"},
  {"gt_gather", "Tensor.gather"},
  {"gt_scatter_add", "Tensor.scatter_add"},
  {"gt_show_layout", "gestalt.show_layout"},
  {"gt_show_plan", "gestalt.show_plan"},
  {"gt_draw_layout", "gestalt.show_layout"},
  {"gt_describe_plan", "gestalt.show_plan"},
  {"gt_sort", "Tensor.sort"},
  {"gt_kthvalue", "Tensor.kthvalue"},
  {"gt_median", "Tensor.median"},
  {"gt_median_of_all", "Tensor.median"},
  {"gt_mode", "Tensor.mode"},
  {"gt_quantile", "Tensor.quantile"},
  {"gt_searchsorted", "gestalt.searchsorted"},
  {"gt_isin", "gestalt.isin"},
  {"gt_histc", "Tensor.histc"},
  {"gt_unique", "Tensor.unique"},
  {"gt_bincount", "Tensor.bincount"},
  {"gt_shape_of", "Tensor.shape"},
  {"gt_dtype_of", "Tensor.dtype"},
  {"gt_layout_of", "Tensor.sbp"},
  {"gt_evaluate", "gestalt.evaluate"},
  {"gt_item", "Tensor.item"},
  {"gt_to_host", "Tensor.numpy"},
  {"gt_token_file_open", "data.TokenFile"},
  {"gt_token_file_read", "data.TokenFile.read"},
  {"gt_reciprocal", "Tensor.reciprocal"},
  {"gt_exp2", "Tensor.exp2"},
  {"gt_expm1", "Tensor.expm1"},
  {"gt_log2", "Tensor.log2"},
  {"gt_log10", "Tensor.log10"},
  {"gt_ldexp", "Tensor.ldexp"},
  {"gt_hypot", "Tensor.hypot"},
  {"gt_logaddexp", "Tensor.logaddexp"},
  {"gt_logaddexp2", "Tensor.logaddexp2"},
  {"gt_xlogy", "Tensor.xlogy"},
  {"gt_xlog1py", "special.xlog1py"},
  {"gt_tan", "Tensor.tan"},
  {"gt_asin", "Tensor.asin"},
  {"gt_acos", "Tensor.acos"},
  {"gt_atan", "Tensor.atan"},
  {"gt_atan2", "Tensor.atan2"},
  {"gt_sinh", "Tensor.sinh"},
  {"gt_cosh", "Tensor.cosh"},
  {"gt_asinh", "Tensor.asinh"},
  {"gt_acosh", "Tensor.acosh"},
  {"gt_atanh", "Tensor.atanh"},
  {"gt_sinc", "Tensor.sinc"},
  {"gt_deg2rad", "Tensor.deg2rad"},
  {"gt_rad2deg", "Tensor.rad2deg"},
  {"gt_erf", "Tensor.erf"},
  {"gt_erfc", "Tensor.erfc"},
  {"gt_erfinv", "Tensor.erfinv"},
  {"gt_ndtr", "special.ndtr"},
  {"gt_ndtri", "special.ndtri"},
  {"gt_lgamma", "Tensor.lgamma"},
  {"gt_digamma", "Tensor.digamma"},
  {"gt_logit", "Tensor.logit"},
  {"gt_save", "gestalt.save"},
  {"gt_weights_open", "gestalt.load"},
  {"gt_weights_open_alone", "gestalt.load"},
  {"gt_weights_read", "gestalt.load"},
  {"gt_weights_load", "gestalt.load_into"},
  {"gt_avg_pool", "functional.avg_pool3d"},
  {"gt_max_pool", "functional.max_pool3d"},
  {"gt_lp_pool", "functional.lp_pool2d"},
  {"gt_adaptive_avg_pool", "functional.adaptive_avg_pool3d"},
  {"gt_adaptive_max_pool", "functional.adaptive_max_pool2d"},
  {"gt_interpolate", "functional.interpolate"},
  {"gt_image_to_columns", "functional.unfold"},
  {"gt_columns_to_image", "functional.fold"},
  {"GT_NONE", "None"},
  {"GT_B", "sbp.broadcast"},
  {"GT_P", "sbp.partial_sum"},
  {"GT_S", "sbp.split"},
  {"gt_finalize", "the end of the program"},
  {"gt_to_local_with", "Tensor.to_local"},
  {"gradient_layout", "grad_sbp"},
  {0}};
