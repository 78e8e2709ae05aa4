#include "comm/timeline.h"

#include "comm/world.h"
#include "comm/world_collectives.h"
#include "runtime/device.h"
#include "runtime/gpu.h"
#include "runtime/list.h"
#include "runtime/prediction.h"
#include "runtime/utf8.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_SPANS = 1000000, MOST_UNREAD_MARKS = 4096 };

typedef struct span {
  const char *name;
  timeline_track track;
  double start, end; /* seconds since the ranks started together */
  gpu_mark *start_mark, *end_mark;
} span;

static const char *const TRACK_NAMES[TRACKS] = {"cpu ops", "MPI", "cuda ops", "NCCL",
                                                "NCCL in the background"};

static struct {
  bool on;
  FILE *file; /* on rank 0, or the one that is played */
  double origin;
  LIST(span) spans;
  LIST(char *) names;
  int first_unread;
  span open[TRACKS];
  void *streams[TRACKS];
  gpu_mark *anchor; /* a point on the device whose time is known */
  double anchor_time;
} timeline;

static double now(void) {
  struct timespec t;
  if (prediction.on)
    return prediction.host;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9 - timeline.origin;
}

/* A rank's children inherit GESTALT_PROFILE. So the job that writes the file locks it, and another
 * adds its process number to the name. */
static FILE *open_profile(const char *path) {
  struct stat status;
  FILE *file = fopen(path, "ae");
  if (!file || fstat(fileno(file), &status) || !S_ISREG(status.st_mode))
    return file;
  if (!flock(fileno(file), LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK) {
    if (!ftruncate(fileno(file), 0))
      return file;
    fclose(file);
    return NULL;
  }
  fclose(file);
  char own[PATH_MAX + sizeof ".2147483647"];
  snprintf(own, sizeof own, "%s.%d", path, (int)getpid());
  fprintf(stderr, "gestalt: another job is writing %s, so this one's profile is %s\n", path, own);
  return fopen(own, "we");
}

bool timeline_start(void) {
  /* Rank 0 decides, since a launcher may not pass the variable on to other hosts. */
  const int unwanted = -1;
  const char *path = getenv("GESTALT_PROFILE");
  int verdict = unwanted;
  if ((world.rank == 0 || world.no_peers) && path && *path &&
      (!settings.no_kernels || prediction.on)) {
    timeline.file = open_profile(path);
    verdict = timeline.file ? 0 : errno;
  }
  int *verdicts = checked_calloc((size_t)world.size, sizeof verdict);
  world_all_gather(&verdict, verdicts, sizeof verdict);
  verdict = verdicts[0];
  free(verdicts);
  if (verdict > 0)
    return gt_fail("GESTALT_PROFILE: cannot write %s: %s", path ? path : "the file",
                   strerror(verdict));
  timeline.on = verdict != unwanted;
  timeline.origin = now();
  return true;
}

/* Turns the GPU's marks into times. CUDA gives the interval between two marks in single precision,
 * so the anchor moves up to each mark to keep the intervals short. */
static void read_marks(void) {
  for (; timeline.first_unread < timeline.spans.count; timeline.first_unread++) {
    span *s = &timeline.spans.items[timeline.first_unread];
    if (!s->start_mark)
      continue;
    s->end = timeline.anchor_time + gpu_mark_seconds(timeline.anchor, s->end_mark);
    s->start = s->end - gpu_mark_seconds(s->start_mark, s->end_mark);
    gpu_mark_destroy(s->start_mark);
    gpu_mark_destroy(timeline.anchor);
    timeline.anchor = s->end_mark;
    timeline.anchor_time = s->end;
  }
}

void timeline_abandon(void) {
  timeline.on = false;
}

bool timeline_is_on(void) {
  return timeline.on;
}

const char *timeline_keep_name(const char *name) {
  for (int i = 0; i < timeline.names.count; i++)
    if (!strcmp(timeline.names.items[i], name))
      return timeline.names.items[i];
  return LIST_PUSH(timeline.names, checked_strdup(name));
}

void timeline_use_stream(timeline_track track, void *stream) {
  timeline.streams[track] = stream;
}

static lane lane_of(timeline_track track) {
  return track == TRACK_BACKGROUND_COLLECTIVES ? BACKGROUND : FOREGROUND;
}

void timeline_begin(const char *name, timeline_track track) {
  bool on_device = track >= TRACK_DEVICE_OPS;
  if (on_device)
    gpu_range_push(name);
  if (!timeline.on || settings.capturing || timeline.spans.count >= MOST_SPANS)
    return;
  if (on_device && prediction.on) {
    timeline.open[track] =
        (span){name, track,
               track == TRACK_DEVICE_OPS ? prediction_kernel_start()
                                         : prediction_collective_start(lane_of(track))};
    return;
  }
  if (on_device && !timeline.anchor) {
    timeline.anchor = gpu_mark_now(NULL);
    gpu_wait();
    timeline.anchor_time = now();
  }
  timeline.open[track] = (span){.name = name, .track = track, .start = now()};
  if (on_device)
    timeline.open[track].start_mark = gpu_mark_now(timeline.streams[track]);
}

void timeline_end(timeline_track track) {
  span *s = &timeline.open[track];
  if (track >= TRACK_DEVICE_OPS)
    gpu_range_pop();
  if (!s->name)
    return;
  s->end = now();
  if (track >= TRACK_DEVICE_OPS && prediction.on)
    s->end = fmax(s->start, track == TRACK_DEVICE_OPS ? prediction.so_far.seconds
                                                      : prediction.lanes[lane_of(track)]);
  if (s->start_mark)
    s->end_mark = gpu_mark_now(timeline.streams[track]);
  LIST_PUSH(timeline.spans, *s);
  s->name = NULL;
  if (timeline.spans.count - timeline.first_unread >= MOST_UNREAD_MARKS)
    read_marks();
}

static void write_json_string(FILE *to, const char *text) {
  fputc('"', to);
  while (*text) {
    const int bytes = utf8_character_bytes(text);
    if (bytes == 0)
      fputs("\\ufffd", to);
    else if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
      fprintf(to, "\\u%04x", *text);
    else
      fwrite(text, 1, (size_t)bytes, to);
    text += bytes ? bytes : 1;
  }
  fputc('"', to);
}

static void write_events(FILE *to) {
  const double microseconds = 1e6;
  fprintf(to,
          "%s{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d\"}}",
          timeline.file ? "[\n" : ",\n", world.rank, world.rank);
  for (int track = 0; track < TRACKS; track++)
    fprintf(to,
            ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,"
            "\"args\":{\"name\":\"%s\"}}",
            world.rank, track + 1, TRACK_NAMES[track]);
  for (int i = 0; i < timeline.spans.count; i++) {
    const span *s = &timeline.spans.items[i];
    /* Times are written as whole nanoseconds with an exponent, because in some locales printf would
     * write a decimal comma, which is not JSON. */
    fprintf(to, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"ts\":%.0fe-3,\"dur\":%.0fe-3,\"name\":",
            world.rank, s->track + 1, s->start * microseconds * 1e3,
            (s->end - s->start) * microseconds * 1e3);
    write_json_string(to, s->name);
    fputc('}', to);
  }
}

static void append_to_file(const char *data, size_t bytes, void *file) {
  fwrite(data, 1, bytes, file);
}

void timeline_stop(void) {
  if (!timeline.on)
    return;
  timeline.on = false;
  read_marks();
  if (timeline.anchor)
    gpu_mark_destroy(timeline.anchor);
  char *text = NULL;
  size_t bytes = 0;
  FILE *memory = open_memstream(&text, &bytes);
  if (!memory)
    fatal("out of host memory for the profile");
  write_events(memory);
  fclose(memory);
  if (world.no_peers)
    append_to_file(text, bytes, timeline.file);
  else
    world_collect(text, bytes, append_to_file, timeline.file);
  free(text);
  if (timeline.spans.count >= MOST_SPANS)
    fprintf(stderr, "gestalt: the profile holds only rank %d's first %d events\n", world.rank,
            MOST_SPANS);
  LIST_CLEAR(timeline.spans);
  while (timeline.names.count > 0)
    free(timeline.names.items[--timeline.names.count]);
  LIST_CLEAR(timeline.names);
  if (!timeline.file)
    return;
  fputs("\n]\n", timeline.file);
  bool failed = ferror(timeline.file);
  if (fclose(timeline.file) || failed)
    fprintf(stderr, "gestalt: GESTALT_PROFILE: the file is incomplete: %s\n", strerror(errno));
}
