#include "comm/watch/call.h"

#include "comm/group.h"
#include "comm/world.h"
#include "runtime/hash.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_RANKS_LISTED = 16 };

purpose purpose_named(const char *format, ...) {
  purpose why = {0};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(why.details.text, sizeof why.details.text, format, arguments);
  va_end(arguments);
  why.form = hash_text(0, why.details.text);
  return why;
}

uint64_t call_form(const watched_call *call, int index) {
  const collective *c = &call->list[index];
  uint64_t hash = hash_mix(call->purposes[index].form, c->members->hash);
  hash = hash_mix(hash, call->device == GT_CUDA ? collective_lane(c) : FOREGROUND);
  return hash_mix(hash_mix(hash, (uint64_t)c->kind), call->device);
}

call_record call_record_of(const watched_call *call, int index) {
  const collective *c = &call->list[index];
  const bool is_for_all = c->kind == GT_ANY_COLLECTIVE && c->members->size == world.size;
  return (call_record){c->kind, is_for_all ? NULL : c->members, call->purposes[index]};
}

static label members_text(const group *members) {
  label result = {""};
  for (int member = 0; members && member < min64(members->size, MOST_RANKS_LISTED); member++)
    label_append(&result, "%s%d", member ? ", " : ", among ranks ", members->ranks[member]);
  if (members && members->size > MOST_RANKS_LISTED)
    label_append(&result, " and %d more", members->size - MOST_RANKS_LISTED);
  return result;
}

call_text call_describe(const call_record *record) {
  const purpose *why = &record->why;
  label what = {""};
  if (record->kind != GT_ANY_COLLECTIVE)
    label_append(&what, "%s for ", collective_name(record->kind));
  label_append(&what, "%s", why->describe ? why->describe(&why->details).text : why->details.text);
  label renamed;
  error_rename(renamed.text, sizeof renamed.text, what.text);
  call_text result;
  snprintf(result.text, sizeof result.text, "%s%.120s%s%s", renamed.text,
           members_text(record->members).text, *record->site.text ? ", at " : "",
           record->site.text);
  return result;
}
