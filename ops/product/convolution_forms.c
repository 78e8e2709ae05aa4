/* Convolutions over one, two or three dimensions, and their transposes, as 2-D ones. The depth of a
 * volume joins the batch, and that of its window joins the channels. */
#include "ops/product/convolution.h"
#include "ops/shaping/windows.h"
#include "runtime/options.h"

#include <inttypes.h>

typedef struct form {
  int64_t groups;
  bool transposed;
  sliding axes[MOST_WINDOW_AXES];
  int64_t sizes[MOST_WINDOW_AXES]; /* of a transposed result */
} form;

/* `a` is the first of the two axes. */
static gt_tensor convolve_planes(gt_tensor x, gt_tensor weight, gt_tensor bias, const form *f,
                                 int a) {
  const sliding *s = f->axes + a;
  const convolution_geometry g = {{s[0].stride, s[1].stride},
                                  {s[0].padding, s[1].padding},
                                  {s[0].dilation, s[1].dilation},
                                  f->groups};
  if (!f->transposed)
    return gt_conv2d(x, weight, bias,
                     GT_OPTIONS(gt_conv2d_options, {g.stride[0], g.stride[1]},
                                {g.padding[0], g.padding[1]}, {g.dilation[0], g.dilation[1]},
                                g.groups));
  /* Padding of the result that makes room for more windows is matched by zeros in x. */
  for (int i = 0; i < 2 && !gt_is_null(x); i++) {
    const int64_t room = f->sizes[a + i] + 2 * s[i].padding - sliding_span(&s[i]);
    const int64_t missing = room / s[i].stride + 1 - gt_size(x, HEIGHT + i);
    x = missing ? gt_pad(x, HEIGHT + i, 0, missing, 0) : x;
  }
  return convolve_transposed(x, weight, &g, f->sizes[a], f->sizes[a + 1]);
}

static gt_tensor convolve_volumes(gt_tensor x, gt_tensor weight, gt_tensor bias, const form *f) {
  const gt_shape w = gt_shape_of(weight);
  const int64_t images = gt_size(x, 0);
  weight = gt_reshape(weight, GT_SHAPE(w.dims[0], w.dims[1] * w.dims[2], w.dims[3], w.dims[4]));
  x = f->transposed ? gt_unsqueeze(x, -1) : windows_of(x, 2, &f->axes[0]);
  x = gt_permute(x, GT_DIMS(0, 2, 3, 4, 1, 5));
  const gt_shape in = gt_shape_of(x);
  x = gt_reshape(x, GT_SHAPE(images * in.dims[1], in.dims[2], in.dims[3], in.dims[4] * in.dims[5]));
  gt_tensor y = convolve_planes(gt_permute(x, GT_DIMS(0, 3, 1, 2)), weight, bias, f, 1);
  const gt_shape out = gt_shape_of(y);
  if (!f->transposed)
    return gt_transpose(
        gt_reshape(y, GT_SHAPE(images, in.dims[1], out.dims[1], out.dims[2], out.dims[3])), 1, 2);
  y = gt_reshape(y, GT_SHAPE(images, in.dims[1], out.dims[1] / w.dims[2], w.dims[2], out.dims[2],
                             out.dims[3]));
  return windows_sum(gt_transpose(y, 1, 2), 2, &f->axes[0], f->sizes[0]);
}

static bool channels_fit(const op_call *call, const form *f) {
  const gt_shape weight = gt_shape_of(call->in[1]);
  if (f->groups < 1 || f->groups > LARGEST_WINDOW_OPTION || weight.dims[0] % f->groups)
    return op_refuse(call, NULL, "%" PRId64 " groups must divide the channels in and out",
                     f->groups);
  const int64_t channels[] = {weight.dims[1] * f->groups, weight.dims[0]};
  if (gt_size(call->in[0], 1) != channels[f->transposed])
    return op_refuse(call,
                     f->transposed ? "The weight is [C, K / groups, ...]"
                                   : "The weight is [K, C / groups, ...]",
                     "the weight takes %" PRId64 " channels", channels[f->transposed]);
  const gt_shape bias = GT_SHAPE(channels[!f->transposed]);
  const tensor *given = handle_peek(call->in[2]);
  return !given || shape_equal(&given->value.shape, &bias) ||
         op_refuse(call, NULL, "the bias must be %s", shape_text(&bias).text);
}

static bool read_form(const op_call *call, form *f) {
  const gt_shape x = gt_shape_of(call->in[0]);
  const gt_shape weight = gt_shape_of(call->in[1]);
  gt_convolution_options o;
  if (x.ndim != weight.ndim || x.ndim < 3 || x.ndim > 2 + MOST_WINDOW_AXES)
    return op_refuse(call, NULL, "x and the weight need 3, 4 or 5 dimensions each");
  gt_shape window = {.ndim = x.ndim - 2};
  memcpy(window.dims, weight.dims + 2, (size_t)window.ndim * sizeof(int64_t));
  int64_t extra[MOST_WINDOW_AXES];
  if (!options_read("convolution", &o, sizeof o, call->attributes) ||
      !sliding_read("convolution", &window, &o.stride, &o.padding, &o.dilation, false, f->axes) ||
      !window_list_read("convolution", "output padding", &o.output_padding, window.ndim, 0, 0,
                        extra))
    return false;
  f->groups = o.groups ? o.groups : 1;
  f->transposed = o.transposed;
  for (int a = 0; a < window.ndim; a++) {
    const sliding *s = &f->axes[a];
    const int64_t size = x.dims[2 + a];
    if (extra[a] >= (o.transposed ? max64(s->stride, s->dilation) : 1))
      return gt_fail("convolution: output padding is for a transposed one, and must be less than "
                     "the stride or the dilation");
    if (size < 1 || size > INT32_MAX)
      return op_refuse(call, NULL, "dimension %d must have from 1 to %d elements", 2 + a,
                       INT32_MAX);
    f->sizes[a] = (size - 1) * s->stride + sliding_span(s) + extra[a] - 2 * s->padding;
    if (o.transposed ? f->sizes[a] < 1 : size + 2 * s->padding < sliding_span(s))
      return op_refuse(call, NULL, "the window and the padding leave dimension %d empty", 2 + a);
  }
  return channels_fit(call, f);
}

static bool convolution_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  form f = {0};
  if (!read_form(call, &f))
    return false;
  if (!dtype_is_float(dtypes[0]) || dtypes[1] != dtypes[0] || (dtypes[2] && dtypes[2] != dtypes[0]))
    return op_refuse(call, "Use gt_cast or autocast", "it takes floats of one dtype");
  const int64_t ndim = gt_shape_of(call->in[0]).ndim;
  const gt_tensor x = split_elsewhere("convolution", call->in[0], ~(dim_set)3);
  const gt_tensor weight = call->in[1];
  const gt_tensor bias = call->in[2];
  if (gt_is_null(x))
    return false;
  gt_tensor y;
  if (ndim == 3) {
    f.axes[1] = (sliding){1, 1, 0, 1};
    f.sizes[1] = 1;
    y = gt_squeeze(convolve_planes(gt_unsqueeze(x, 3), gt_unsqueeze(weight, 3), bias, &f, 0),
                   GT_DIMS(3));
  } else {
    y = ndim == 4 ? convolve_planes(x, weight, bias, &f, 0) : convolve_volumes(x, weight, bias, &f);
  }
  outputs[0] = f.transposed && dtypes[2] ? gt_add(y, vector_along(bias, 1, ndim)) : y;
  return true;
}

static const op CONVOLUTION = {
    COMPOSED("convolution", "x,weight,bias", 2, 3, convolution_compose,
             "as conv2d, but a split of the image moves to the batch or the channels; in 3-D, only "
             "even splits stay")};

gt_tensor gt_convolution(gt_tensor x, gt_tensor weight, gt_tensor bias,
                         const gt_convolution_options *options) {
  return op_apply(&(op_call){.op = &CONVOLUTION, .in = {x, weight, bias}, .attributes = options});
}
