/* Makes a Python function of each row of table.h. */
#include "python/core/core.h"

static gt_placement create_placement(gt_device device, gt_shape mesh, PyObject *ranks) {
  const char *packed = PyBytes_AsString(ranks);
  return packed ? gt_placement_create(device, mesh, (const void *)packed) : NULL;
}

static PyObject *placement_ranks(gt_placement placement) {
  gt_shape mesh = gt_placement_mesh(placement);
  Py_ssize_t bytes = sizeof(int);
  for (int axis = 0; axis < mesh.ndim; axis++)
    bytes *= mesh.dims[axis];
  return PyBytes_FromStringAndSize((const void *)gt_placement_ranks(placement), bytes);
}

static PyObject *topk(gt_tensor x, int64_t k, int64_t dim, bool largest) {
  gt_tensor indices = GT_NONE;
  gt_tensor values = gt_topk(x, k, dim, largest, &indices);
  return raised() ? NULL : Py_BuildValue("NN", tensor_wrap(values), tensor_wrap(indices));
}

/* An error that the step caught still spoils the run, and has left no message. */
static gt_tensor run_graph(gt_graph *graph) {
  gt_tensor result = gt_graph_run(graph);
  if (gt_is_null(result) && result.id != GT_NONE.id && !gt_error())
    gt_fail("a call failed inside a captured step, which spoils the step even if it is caught");
  return result;
}

static PyObject *next_images(gt_image_loader *loader) {
  gt_image_batch batch = gt_image_loader_next(loader);
  return raised() ? NULL
                  : Py_BuildValue("NNN", tensor_wrap(batch.images), tensor_wrap(batch.labels),
                                  PyBool_FromLong(batch.ends_epoch));
}

/* An option that Python always gives, so that zero means zero. */
static double exactly(double number) {
  return number == 0 ? GT_ZERO : number;
}

#define T(n) (a[n].t)
#define I(n) (a[n].i)
#define E(n) ((int)a[n].i) /* an enum or a count */
#define D(n) (a[n].d)
#define X(n) exactly(a[n].d)
#define Z(n) (a[n].z)
#define P(n) (a[n].p)
#define S(n) (a[n].s)
#define L(n) (a[n].l)
#define O(n) (a[n].o)
#define LIST(n) a[n].list.items, a[n].list.count
#define PAIR(n)                                                                                    \
  { a[n].s.dims[0], a[n].s.dims[1] }

#define GIVE_t(call) result.t = (call)
#define GIVE_i(call) result.i = (int64_t)(call)
#define GIVE_b(call) result.i = (call)
#define GIVE_d(call) result.d = (call)
#define GIVE_z(call) result.z = (call)
#define GIVE_p(call) result.p = (void *)(call)
#define GIVE_s(call) result.s = (call)
#define GIVE_l(call) result.l = (call)
#define GIVE_o(call) result.o = (call)
#define GIVE_v(call) (call)

#define CALL(name, gives, takes, ...) BIND(name, gives, takes, gt_##name(__VA_ARGS__))
#define UNARY(name) CALL(name, t, "t", T(0))
#define BINARY(name) CALL(name, t, "tt", T(0), T(1))
#define REDUCTION(name) CALL(name, t, "tsi", T(0), S(1), I(2))
#define ALONG(name) CALL(name, t, "ti", T(0), I(1))

#define BIND(name, gives, takes, call)                                                             \
  static value call_##name(const value *a) {                                                       \
    value result = {0};                                                                            \
    (void)a;                                                                                       \
    GIVE_##gives(call);                                                                            \
    return result;                                                                                 \
  }
#include "python/core/table.h"
#undef BIND

#define BIND(name, gives, takes, call)                                                             \
  {{#name, (PyCFunction)(void (*)(void))binding_call, METH_FASTCALL}, #gives, takes, call_##name},
binding bindings[] = {
#include "python/core/table.h"
    {{0}}};
