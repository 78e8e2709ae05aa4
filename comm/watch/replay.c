#include "comm/watch/replay.h"

#include "runtime/hash.h"

/* Its text is that of the group's first collective. */
static purpose first_purpose(const watched_call *call, int index) {
  call_record first = call_record_of(call, index);
  first.members = NULL;
  purpose why = {0};
  label_append(&why.details, "gt_graph_run, replaying a step that has %s",
               call_describe(&first).text);
  return why;
}

void replay_record_add(replay_record *record, const watched_call *call) {
  for (int i = 0; i < call->count; i++) {
    group *members = call->list[i].members;
    int known = 0;
    while (known < record->groups.count && record->groups.items[known].members != members)
      known++;
    if (known == record->groups.count) {
      LIST_PUSH(record->groups, ((collective){GT_ANY_COLLECTIVE, members}));
      LIST_PUSH(record->purposes, first_purpose(call, i));
    }
    purpose *why = &record->purposes.items[known];
    why->form = hash_mix(hash_mix(why->form, call_form(call, i)), call->purposes[i].lineage);
  }
}

void replay_record_clear(replay_record *record) {
  LIST_CLEAR(record->groups);
  LIST_CLEAR(record->purposes);
}

watched_call replay_call(replay_record *record, uint64_t lineage) {
  for (int i = 0; i < record->purposes.count; i++)
    record->purposes.items[i].lineage = lineage;
  return (watched_call){GT_CUDA, record->groups.items, record->purposes.items,
                        record->groups.count};
}
