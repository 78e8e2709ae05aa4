#include "runtime/fault.h"

#include "runtime/error.h"
#include "runtime/gpu.h"

#include <inttypes.h>

static fault host_record;

fault *fault_record(gt_device device) {
  return device == GT_CUDA ? gpu_fault_record() : &host_record;
}

static bool describe(fault_kind kind, int64_t value, int64_t limit) {
  switch (kind) {
  case FAULT_INDEX:
    return fail_alone(
        "index %" PRId64 " is out of range for a dimension of size %" PRId64
        ", in embedding, index_select, gather or scatter_add, or in a choice of experts",
        value, limit);
  case FAULT_LABEL:
    return fail_alone("cross_entropy: label %" PRId64 " is out of range for %" PRId64
                      " classes, and is not the ignored label",
                      value, limit);
  case FAULT_START_NOT_ZERO:
    return fail_alone("attention: sequence starts must begin at 0, not %" PRId64, value);
  case FAULT_START_DECREASES:
    return fail_alone("attention: sequence starts decrease: %" PRId64 " follows %" PRId64, value,
                      limit);
  case FAULT_START_OVERRUNS:
    return fail_alone("attention: sequence start %" PRId64 " overruns the %" PRId64 " tokens",
                      value, limit);
  case FAULT_SEQUENCE_LONG:
    return fail_alone("attention: a sequence has %" PRId64
                      " tokens, but the stated longest has %" PRId64,
                      value, limit);
  case FAULT_PROBABILITY:
    return fail_alone("a probability, or a share of quantile, is outside [0, 1]");
  case FAULT_WEIGHTS:
    return fail_alone("multinomial: the weights must be finite, not negative, and not all zero");
  case FAULT_GROUP_FALLS:
    return fail_alone("grouped_mm: the groups' ends fall: %" PRId64 " follows %" PRId64, value,
                      limit);
  case FAULT_GROUP_OVERRUNS:
    return fail_alone("grouped_mm: a group ends at %" PRId64 ", past the size of %" PRId64, value,
                      limit);
  case FAULT_EXPERT:
    return fail_alone("mixture_of_experts: choice %" PRId64 " is out of range for %" PRId64
                      " experts",
                      value, limit);
  default:
    return fail_alone("attention: key_seq_len %" PRId64 " is outside 0 to %" PRId64
                      ", the keys in its slot",
                      value, limit);
  }
}

bool fault_raise(gt_device device) {
  fault *record = fault_record(device);
  if (!record || record->kind == FAULT_NONE)
    return true;
  fault seen = *record;
  *record = (fault){.claim = seen.claim};
  if (seen.claim)
    gpu_set_bytes(seen.claim, 0, sizeof *seen.claim);
  return describe((fault_kind)seen.kind, seen.value, seen.limit);
}
