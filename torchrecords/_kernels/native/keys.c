/* The keys that a record holds, and the kinds of list under each. No value is decoded. */
#include "wire.h"

/* Leaves in `kind` that of the Feature's last list, if it has any. */
static Outcome last_kind(Span feature, int *kind) {
    EACH_FIELD(list, feature) {
        if ((list.tag & 7) == DELIMITED && list.tag >> 3 <= INT64_LIST) *kind = (int)(list.tag >> 3);
    }
    return PARSED;
}

static Outcome describe_entry(Span entry, Sighting *sighting) {
    int kind = NO_KIND;
    EACH_FIELD(field, entry) {
        if (field.tag == TAG(1, DELIMITED)) sighting->key = field.body;
        if (field.tag != TAG(2, DELIMITED)) continue;
        if (sighting->section == CONTEXT) {
            TRY(last_kind(field.body, &kind));
            continue;
        }
        EACH_FIELD(step, field.body) {
            int step_kind = NO_KIND;
            if (step.tag == TAG(1, DELIMITED)) TRY(last_kind(step.body, &step_kind));
            if (step_kind != NO_KIND) sighting->kinds |= 1 << step_kind;
        }
    }
    if (!sighting->kinds) sighting->kinds = 1 << kind;
    return PARSED;
}

Outcome visit_keys(Span record, Outcome (*visit)(Sighting, void *), void *context) {
    bool foreign = false, has_kind = false;
    EACH_FIELD(map, record) {
        if (map.tag != TAG(CONTEXT, DELIMITED) && map.tag != TAG(FEATURE_LISTS, DELIMITED)) {
            foreign |= (map.tag & 7) != GROUP_START;
            continue;
        }
        EACH_FIELD(entry, map.body) {
            if (entry.tag != TAG(1, DELIMITED)) continue;
            Sighting sighting = {(int)(map.tag >> 3), {entry.body.at, entry.body.at}, 0};
            TRY(describe_entry(entry.body, &sighting));
            TRY(visit(sighting, context));
            has_kind |= sighting.kinds != 1 << NO_KIND;
        }
    }
    return foreign && !has_kind ? MALFORMED : PARSED;
}
