#include "kernels/cuda/attention/call.cuh"

static token_view view_of(const array &a) {
  const int64_t size = (int64_t)gt_dtype_size(a.dtype);
  return {(char *)a.data, a.stride[ATTENTION_ROW] * size, a.stride[ATTENTION_TOKEN] * size,
          a.stride[ATTENTION_HEAD] * size, (int)a.shape.dims[ATTENTION_CHANNEL]};
}

static bias_view view_of(const array *bias, bool by_sequence) {
  if (!bias)
    return {};
  return {bias->data,
          {bias->stride[0], bias->stride[1], bias->stride[2], bias->stride[3]},
          by_sequence};
}

attention_call attention_call_of(const attention_args *args) {
  attention_call call = {view_of(args->query), view_of(args->key), view_of(args->value),
                         view_of(args->out)};
  call.lse = args->lse.data;
  call.correction = args->correction ? args->correction->data : nullptr;
  call.bias = view_of(args->bias, args->bias_by_sequence);
  call.table = sequence_table_of(args);
  call.dropout = dropout_rule_of(args);
  call.rows = args->query.shape.dims[ATTENTION_ROW];
  call.heads = args->query.shape.dims[ATTENTION_HEAD];
  call.group = call.heads / args->key.shape.dims[ATTENTION_HEAD];
  call.scale = args->scale;
  call.dtype = args->query.dtype;
  return call;
}

attention_call attention_call_of(const attention_backward_args *args) {
  attention_call call = attention_call_of(&args->forward);
  call.dout = view_of(args->dout);
  call.dquery = view_of(args->dquery);
  call.dkey = view_of(args->dkey);
  call.dvalue = view_of(args->dvalue);
  /* A bias that is the same for every key leaves the softmax as it is: its gradient is zero. */
  if (args->dbias && args->dbias->stride[3] != 0)
    call.dbias = view_of(args->dbias, args->forward.bias_by_sequence);
  return call;
}

tile_schedule tile_schedule_of(const attention_call &call, tiled_side side, int tile_size) {
  const sequence_table &table = call.table;
  const bool keys = side == TILED_KEYS;
  const int64_t tokens = keys ? table.total_keys : table.queries;
  tile_schedule schedule = {0, call.rows, 0, keys ? call.heads / call.group : call.heads};
  schedule.slots = table.query_starts ? tokens / tile_size + sequences_with_padding(&table)
                                      : ceil_div(tokens, tile_size);
  schedule.lanes = schedule.slots;

  /* A tile of keys walks the query, dout and f32 sums for dquery: about twice a key and value. */
  const int64_t walked = keys ? 2 * min64(table.longest_query, table.queries)
                              : min64(table.longest_key, table.total_keys);
  const int64_t head_bytes =
      walked * (call.key.channels + call.value.channels) * (int64_t)gt_dtype_size(call.dtype);
  constexpr int SHARE_OF_L2 = 3;
  const int64_t fitting = max64(gpu.l2_bytes / SHARE_OF_L2 / max64(head_bytes, 1), 1);
  const int64_t pairs = schedule.rows * schedule.heads;
  schedule.band = ceil_div(pairs, ceil_div(pairs, fitting));
  return schedule;
}
