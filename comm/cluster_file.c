/* Reads a cluster's description. What a file leaves out is as in comm/clusters/h100.json. */
#include "comm/cluster.h"
#include "kernels/speeds.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#define EACH_PRESET(X) X(h100) X(h200) X(a100)

#define EMBED(name)                                                                                \
  __asm__(".pushsection .rodata\n"                                                                 \
          "cluster_" #name ": .incbin \"" CLUSTERS_FOLDER "/" #name ".json\"\n"                    \
          ".byte 0\n"                                                                              \
          ".popsection");                                                                          \
  extern const char cluster_##name[] __attribute__((visibility("hidden")));
EACH_PRESET(EMBED)

static const double GIGA = 1e9, MICRO = 1e-6;

static json_t *load(const char *name, json_error_t *error) {
#define AS_ROW(preset) {#preset, cluster_##preset},
  static const char *const PRESETS[][2] = {EACH_PRESET(AS_ROW)};
  for (size_t i = 0; i < sizeof PRESETS / sizeof *PRESETS; i++)
    if (!strcmp(name, PRESETS[i][0]))
      return json_loads(PRESETS[i][1], 0, error);
  return json_load_file(name, JSON_REJECT_DUPLICATES, error);
}

/* Each reader gives what is wrong, or NULL. */
static const char *read_sample(json_t *row, json_error_t *error) {
  kernel_work work = {0};
  json_t *sizes = NULL;
  double us = 0;
  if (json_unpack_ex(row, error, JSON_STRICT, "{s:s s:s s?o s?F s:F s:F}", "kernel", &work.kernel,
                     "dtype", &work.dtype, "sizes", &sizes, "gflop", &work.flops, "gb", &work.bytes,
                     "us", &us))
    return error->text;
  if (us <= 0 || work.bytes <= 0 || work.flops < 0)
    return "each of its kernels needs us and gb above 0, and no negative gflop";
  for (size_t i = 0; i < WORK_SIZES; i++)
    work.sizes[i] = json_number_value(json_array_get(sizes, i));
  work.flops *= GIGA;
  work.bytes *= GIGA;
  speeds_add_sample(&work, us * MICRO);
  return NULL;
}

static const char *read_kernels(json_t *rows, double least_us, json_error_t *error) {
  const char *problem = NULL;
  speeds_clear();
  for (size_t i = 0; !problem && i < json_array_size(rows); i++)
    problem = read_sample(json_array_get(rows, i), error);
  if (!problem && !speeds_have_dtype("bf16"))
    problem = "its kernels must be a list that has a product in bf16";
  if (!problem)
    speeds_fit(least_us * MICRO);
  return problem;
}

static const char *read_fields(json_t *all, json_error_t *error) {
  enum { MOST_GPUS = 1 << 20, MOST_MULTIPROCESSORS = 64, MOST_GIB = 1 << 20 };
  cluster_description c = {0};
  const char *note = NULL;
  json_t *kernels = NULL;
  double gib = 0;
  double least_us = 0;
  if (json_unpack_ex(all, error, JSON_STRICT,
                     "{s:s s:s s:i s:F s:F s:F s:F s:i s:i s:F s:F s:F s:o}", "gpu", &note,
                     "source", &note, "gpus_per_host", &c.gpus_per_host, "gb_per_s_within",
                     &c.bytes_within, "gb_per_s_between", &c.bytes_between, "us_within",
                     &c.seconds_within, "us_between", &c.seconds_between, "sms", &c.multiprocessors,
                     "gpu_sms", &c.gpu_multiprocessors, "memory_gib", &gib, "us_launch",
                     &c.launch_seconds, "us_kernel", &least_us, "kernels", &kernels))
    return error->text;
  if (c.gpus_per_host < 1 || c.gpus_per_host > MOST_GPUS || c.multiprocessors < 1 ||
      c.multiprocessors > MOST_MULTIPROCESSORS || c.multiprocessors >= c.gpu_multiprocessors ||
      fmin(c.bytes_within, c.bytes_between) <= 0 || gib <= 0 || gib > MOST_GIB ||
      fmin(fmin(c.seconds_within, c.seconds_between), fmin(c.launch_seconds, least_us)) < 0)
    return "it must have from 1 to 1048576 GPUs a host, from 1 to 64 SMs and fewer than the GPU's, "
           "memory and speeds above 0, and no negative latency";
  c.bytes_within *= GIGA;
  c.bytes_between *= GIGA;
  c.seconds_within *= MICRO;
  c.seconds_between *= MICRO;
  c.launch_seconds *= MICRO;
  c.memory_bytes = (size_t)(gib * (1 << 30));
  cluster = c;
  return read_kernels(kernels, least_us, error);
}

bool cluster_read(const char *what, const char *name) {
  json_error_t error;
  json_t *all = load("h100", &error);
  json_t *given = load(name, &error);
  const char *problem = !given                           ? error.text
                        : json_object_update(all, given) ? "it is not an object"
                                                         : read_fields(all, &error);
  json_decref(given);
  json_decref(all);
  return !problem || gt_fail("%s is \"%s\", which is neither h100, h200, a100 nor a JSON file that "
                             "describes a cluster: %s",
                             what, name, problem);
}
