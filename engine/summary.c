#include "engine/summary.h"

#include "comm/collective.h"
#include "comm/world.h"
#include "kernels/flops.h"
#include "runtime/allocator.h"
#include "runtime/error.h"
#include "runtime/prediction.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t earlier_peaks[GT_CUDA + 1];

static size_t highest_peak(gt_device device) {
  size_t latest = memory_usage_of(device)->peak;
  return latest > earlier_peaks[device] ? latest : earlier_peaks[device];
}

void summary_keep_peak(gt_device device) {
  earlier_peaks[device] = highest_peak(device);
}

static bool assumed_balance;

bool summary_assume_balance(void) {
  assumed_balance = world.no_peers;
  return assumed_balance;
}

bool summary_start(void) {
  const char *text = getenv("GESTALT_SUMMARY");
  bool wanted = text && !strcmp(text, "1");
  if (text && *text && !wanted && strcmp(text, "0") != 0)
    return gt_fail("GESTALT_SUMMARY is \"%s\", but must be 0 or 1", text);
  flops.on = wanted || world.simulation;
  return true;
}

static void write_bytes(FILE *to, int64_t bytes) {
  static const char *const UNITS[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const double step = 1024;
  double amount = (double)bytes / step;
  int unit = 0;
  for (; amount >= step; unit++)
    amount /= step;
  fprintf(to, "%15" PRId64 " bytes  %7.2f %s\n", bytes, amount, UNITS[unit]);
}

static void write_route(FILE *to, int route) {
  const collective_tally *sent = &collectives_so_far;
  bool is_named = false;
  for (gt_collective kind = 0; kind < (int)COLLECTIVE_KINDS; kind++) {
    if (sent->counts[route][kind] == 0)
      continue;
    if (!is_named)
      fprintf(to, "  %s\n", route_text(route).text);
    is_named = true;
    fprintf(to, "    %-14s %8" PRId64 " calls ", collective_name(kind), sent->counts[route][kind]);
    write_bytes(to, sent->bytes[route][kind]);
  }
}

static void write_period(FILE *to, const char *name, gt_prediction p) {
  const double ms = 1e3;
  fprintf(to, "    %-10s %12.2f %10.2f %14.2f %10.2f %10.2f", name, p.seconds * ms,
          p.compute_seconds * ms, p.communication_seconds * ms, p.idle_seconds * ms,
          p.host_seconds * ms);
  if (p.tokens > 0 && p.seconds > 0)
    fprintf(to, " %12.0f", (double)p.tokens / p.seconds);
  fputc('\n', to);
}

static void write_prediction(FILE *to) {
  enum { MOST_STEPS = 10 };
  fprintf(to, "  predicted, in ms %10s %10s %14s %10s %10s %12s\n", "time", "compute",
          "communication", "pipeline", "host", "tokens/s");
  for (int period = 0; period < prediction_periods(); period++) {
    label name = {""};
    label_append(&name, "step %d", period);
    if (period < MOST_STEPS || period == prediction_periods() - 1)
      write_period(to, period ? name.text : "start-up", prediction_of_period(period));
  }
  write_period(to, "in all", prediction.so_far);
}

/* It is written at once, so that the ranks' lines do not mix. */
void summary_print(void) {
  char *text = NULL;
  size_t length = 0;
  FILE *to = flops.on ? open_memstream(&text, &length) : NULL;
  if (!to)
    return;
  fprintf(to, "gestalt: %s of rank %d of %d\n", world.simulation ? world.simulation : "summary",
          world.rank, world.size);
  for (gt_device device = GT_CPU; device <= GT_CUDA; device++) {
    size_t peak = highest_peak(device);
    if (peak == 0)
      continue;
    fprintf(to, "  peak %-4s memory %15s", gt_device_name(device), "");
    write_bytes(to, (int64_t)peak);
  }
  fprintf(to, "  arithmetic %36.6e FLOPs\n", flops.total);
  for (int route = 0; route < MOST_ROUTES; route++)
    write_route(to, route);
  if (assumed_balance)
    fputs(
        "  routing is assumed to be balanced: every expert, or row of a table, is chosen equally\n",
        to);
  double busy = 0;
  double waited = 0;
  if (collectives_rehearsed_times(&busy, &waited))
    fprintf(to, "  the simulated links were busy for %.0f ms, of which %.0f ms were not hidden\n",
            busy * 1e3, waited * 1e3);
  if (prediction.on)
    write_prediction(to);
  fclose(to);
  fflush(stdout);
  fputs(text, stderr);
  free(text);
}
