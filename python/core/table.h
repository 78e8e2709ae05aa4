/* The functions of gestalt._core. A row has the name, the letters of the result and the arguments
 * (see `value` in core.h), and what to pass to gt_NAME. A BIND row gives the whole call. */
/* clang-format off */
UNARY(neg) UNARY(abs) UNARY(sign) UNARY(exp) UNARY(log) UNARY(sqrt) UNARY(rsqrt) UNARY(sin)
UNARY(cos) UNARY(tanh) UNARY(sigmoid) UNARY(relu) UNARY(gelu) UNARY(gelu_tanh) UNARY(silu)
UNARY(logical_not) UNARY(isfinite) UNARY(contiguous) UNARY(detach) UNARY(parameter) UNARY(grad)
UNARY(to_local)
BINARY(div) BINARY(minimum) BINARY(maximum) BINARY(eq) BINARY(ne) BINARY(lt) BINARY(le) BINARY(gt)
BINARY(ge) BINARY(logical_and) BINARY(logical_or) BINARY(logical_xor) BINARY(matmul)
BINARY(embedding)
REDUCTION(sum) REDUCTION(mean) REDUCTION(max) REDUCTION(min) REDUCTION(argmax) REDUCTION(argmin)
REDUCTION(any) REDUCTION(all) REDUCTION(logsumexp)
ALONG(softmax) ALONG(log_softmax) ALONG(cumsum) ALONG(unsqueeze) ALONG(tril) ALONG(triu)

CALL(clamp, t, "ttt", T(0), T(1), T(2))
CALL(where, t, "ttt", T(0), T(1), T(2))
CALL(masked_fill, t, "ttd", T(0), T(1), D(2))
CALL(cast, t, "ti", T(0), E(1))
CALL(var, t, "tsdi", T(0), S(1), D(2), I(3))
CALL(norm, t, "tdsi", T(0), D(1), S(2), I(3))
BIND(topk, o, "tiii", topk(T(0), I(1), I(2), I(3)))
CALL(reshape, t, "ts", T(0), S(1))
CALL(permute, t, "ts", T(0), S(1))
CALL(expand, t, "ts", T(0), S(1))
CALL(squeeze, t, "ts", T(0), S(1))
CALL(transpose, t, "tii", T(0), I(1), I(2))
CALL(slice, t, "tiiii", T(0), I(1), I(2), I(3), I(4))
CALL(concat, t, "Ti", LIST(0), I(1))
CALL(stack, t, "Ti", LIST(0), I(1))
CALL(pad, t, "tiiid", T(0), I(1), I(2), I(3), D(4))
CALL(index_select, t, "tit", T(0), I(1), T(2))
CALL(gather, t, "tit", T(0), I(1), T(2))
CALL(scatter_add, t, "titt", T(0), I(1), T(2), T(3))

CALL(full, t, "sdil", S(0), D(1), E(2), L(3))
CALL(arange, t, "dddil", D(0), D(1), D(2), E(3), L(4))
CALL(rand, t, "sil", S(0), E(1), L(2))
CALL(randn, t, "sil", S(0), E(1), L(2))
CALL(randint, t, "iisil", I(0), I(1), S(2), E(3), L(4))
CALL(from_host, t, "psil", P(0), S(1), E(2), L(3))
CALL(to_host, v, "tipi", T(0), E(1), P(2), (size_t)I(3))
CALL(to_global, t, "tl", T(0), L(1))
CALL(box_gradient, t, "tl", T(0), L(1))
CALL(to_device, t, "ti", T(0), E(1))
CALL(write, v, "tst", T(0), S(1).dims, T(2))
CALL(item, d, "t", T(0))
CALL(shape_of, s, "t", T(0))
CALL(dtype_of, i, "t", T(0))
CALL(layout_of, l, "t", T(0))
CALL(is_view, b, "t", T(0))
BIND(identity, i, "t", T(0).id)
BIND(swap, o, "oo", tensor_swap(O(0), O(1)))
BIND(adopt_class, o, "o", tensor_adopt_class(O(0)))
BIND(to_dlpack, o, "op", dlpack_export(O(0), P(1)))
BIND(from_dlpack, t, "o", dlpack_import(O(0)))
BIND(gpu_index, i, "", dlpack_gpu_index())

BIND(placement_create, p, "iso", create_placement(E(0), S(1), O(2)))
BIND(placement_ranks, o, "p", placement_ranks(P(0)))
CALL(placement_local, p, "i", E(0))
CALL(placement_device, i, "p", P(0))
CALL(placement_mesh, s, "p", P(0))
CALL(placement_is_local, b, "p", P(0))

CALL(requires_grad, b, "t", T(0))
CALL(set_requires_grad, v, "ti", T(0), I(1))
CALL(set_grad_enabled, b, "i", I(0))
CALL(zero_grad, v, "t", T(0))
CALL(backward_with, v, "ttii", T(0),
     GT_OPTIONS(gt_backward_options, .gradient = T(1), .keep_graph = I(2), .more_follow = I(3)))
CALL(autocast_begin, v, "ii", E(0), E(1))
CALL(autocast_begin_disabled, v, "i", E(0))
CALL(autocast_end, v, "", )

CALL(linear, t, "ttt", T(0), T(1), T(2))
CALL(layer_norm, t, "tttdi", T(0), T(1), T(2),
     GT_OPTIONS(gt_norm_options, .epsilon = X(3), .dims = I(4)))
CALL(rms_norm, t, "ttdi", T(0), T(1), GT_OPTIONS(gt_norm_options, .epsilon = X(2), .dims = I(3)))
CALL(dropout, t, "td", T(0), D(1))
CALL(rotary_embedding, t, "ttti", T(0), T(1), T(2), E(3))
CALL(mse_loss, t, "tti", T(0), T(1), E(2))
CALL(binary_cross_entropy_with_logits, t, "tti", T(0), T(1), E(2))
CALL(cross_entropy, t, "ttitdi", T(0), T(1),
     GT_OPTIONS(gt_cross_entropy_options, .reduction = E(2), .class_weights = T(3),
                .label_smoothing = D(4), .use_ignore_index = true, .ignore_index = I(5)))
CALL(attention_layout_parse, i, "z", Z(0))
CALL(attention, t, "tttiiiiiiitddttiit", T(0), T(1), T(2),
     GT_OPTIONS(gt_attention_options, .query_layout = E(3), .key_layout = E(4),
                .value_layout = E(5), .output_layout = E(6), .head_size = I(7), .mask = E(8),
                .diagonal_offset = I(9), .bias = T(10), .scale = D(11), .dropout = D(12),
                .query_seq_start = T(13), .key_seq_start = T(14), .query_max_seq_len = I(15),
                .key_max_seq_len = I(16), .key_seq_len = T(17)))
CALL(conv2d, t, "tttsssi", T(0), T(1), T(2),
     GT_OPTIONS(gt_conv2d_options, .stride = PAIR(3), .padding = PAIR(4), .dilation = PAIR(5),
                .groups = I(6)))
CALL(batch_norm, t, "tttttidd", T(0), (gt_batch_norm_layer){T(1), T(2), T(3), T(4)},
     GT_OPTIONS(gt_batch_norm_options, .evaluate = I(5), .momentum = X(6), .epsilon = X(7)))
CALL(max_pool2d, t, "tiisssi", T(0), I(1), I(2),
     GT_OPTIONS(gt_pool_options, .stride = PAIR(3), .padding = PAIR(4), .dilation = PAIR(5),
                .ceil_mode = I(6)))
CALL(avg_pool2d, t, "tiissii", T(0), I(1), I(2),
     GT_OPTIONS(gt_pool_options, .stride = PAIR(3), .padding = PAIR(4), .ceil_mode = I(5),
                .exclude_padding = I(6)))
CALL(adaptive_avg_pool2d, t, "tii", T(0), I(1), I(2))

CALL(adamw, p, "Tddd", LIST(0),
     GT_OPTIONS(gt_adamw_options, .beta1 = X(1), .beta2 = X(2), .epsilon = X(3)))
CALL(sgd, p, "Tdi", LIST(0), GT_OPTIONS(gt_sgd_options, .momentum = D(1), .nesterov = I(2)))
CALL(optimizer_group, v, "pTdd", P(0), LIST(1),
     GT_OPTIONS(gt_group_options, .lr_factor = X(2), .weight_decay = X(3)))
CALL(optimizer_set_lr, v, "pd", P(0), D(1))
CALL(optimizer_set_scaler, v, "pp", P(0), P(1))
CALL(optimizer_unscale, v, "p", P(0))
CALL(optimizer_state, t, "ptz", P(0), T(1), Z(2))
CALL(optimizer_step, v, "p", P(0))
CALL(optimizer_destroy, v, "p", P(0))
CALL(clip_grad_norm, t, "Td", LIST(0), D(1))
CALL(scaler_create, p, "idddi", E(0),
     GT_OPTIONS(gt_scaler_options, .initial_scale = X(1), .growth_factor = X(2),
                .backoff_factor = X(3), .growth_interval = I(4)))
CALL(scaler_scale, t, "pt", P(0), T(1))
CALL(scaler_value, d, "p", P(0))
CALL(scaler_destroy, v, "p", P(0))

CALL(model_create, p, "p", P(0))
BIND(model_parameter, v, "psz", gt_model_parameter(P(0), S(1), (gt_initializer){0}, "%s", Z(2)))
CALL(model_site, p, "pz", P(0), "%s", Z(1))
CALL(model_place, v, "pzl", P(0), Z(1), L(2))
CALL(model_shard, v, "pzii", P(0), Z(1), E(2), E(3))
CALL(model_initialize, v, "p", P(0))
BIND(model_parameter_at, t, "ppi", gt_site_apply(P(1), gt_model_parameters(P(0))[I(2)]))
CALL(model_destroy, v, "p", P(0))

CALL(save, v, "zNii", Z(0), LIST(1), GT_OPTIONS(gt_save_options, .dtype = E(2), .alone = I(3)))
CALL(weights_open, p, "z", Z(0))
CALL(weights_open_alone, p, "z", Z(0))
CALL(weights_count, i, "p", P(0))
CALL(weights_name, z, "pi", P(0), E(1))
CALL(weights_read, t, "pzl", P(0), Z(1), GT_DTYPE_DEFAULT, L(2))
CALL(weights_load, v, "pN", P(0), LIST(1), NULL)
CALL(weights_close, v, "p", P(0))

CALL(graph_create, p, "o", run_python_step, O(0))
BIND(graph_run, t, "p", run_graph(P(0)))
CALL(graph_destroy, v, "p", P(0))

CALL(image_folder_open, p, "z", Z(0), NULL)
CALL(image_folder_count, i, "p", P(0))
CALL(image_folder_class_count, i, "p", P(0))
CALL(image_folder_class, z, "pi", P(0), I(1))
CALL(image_folder_close, v, "p", P(0))
CALL(image_loader_create, p, "pliiiiiii", P(0), L(1),
     GT_OPTIONS(gt_image_loader_options, .batch = I(2), .resolution = I(3), .seed = (uint64_t)I(4),
                .shuffle = I(5), .augment = I(6), .skip_corrupt = I(7), .workers = E(8)))
BIND(image_loader_next, o, "p", next_images(P(0)))
CALL(image_loader_position, i, "p", P(0))
CALL(image_loader_seek, v, "pi", P(0), I(1))
CALL(image_loader_destroy, v, "p", P(0))

CALL(rank, i, "", )
CALL(world_size, i, "", )
CALL(default_device, i, "", )
CALL(synchronize, v, "", )
CALL(barrier, v, "", )
CALL(manual_seed, v, "i", (uint64_t)I(0))
CALL(set_deterministic, v, "i", I(0))
CALL(memory_in_use, i, "i", E(0))
CALL(memory_peak, i, "i", E(0))
CALL(memory_trim, v, "i", E(0))
CALL(collective_count, i, "i", E(0))
CALL(collective_bytes, i, "i", E(0))
CALL(forbid_boxing_begin, v, "", )
CALL(forbid_boxing_end, v, "", )
