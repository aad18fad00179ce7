#include "protocol/status_mapping.h"

#include "base/array.h"

/* If several statuses map to one code, reply_get_status returns the first. */
static const struct {
    fp_status status;
    pb_code code;
    bool transient;
} mappings[] = {
    {FP_OK, PB(CODE__OK), false},
    {FP_ECANCELLED, PB(CODE__CANCELLED), false},
    {FP_EINVAL, PB(CODE__INVALID_ARGUMENT), false},
    {FP_ETIMEDOUT, PB(CODE__DEADLINE_EXCEEDED), false},
    {FP_ENOTFOUND, PB(CODE__NOT_FOUND), false},
    {FP_EEXISTS, PB(CODE__ALREADY_EXISTS), false},
    {FP_EDENIED, PB(CODE__PERMISSION_DENIED), false},
    {FP_EFULL, PB(CODE__RESOURCE_EXHAUSTED), true},
    {FP_ENOMEM, PB(CODE__RESOURCE_EXHAUSTED), true},
    {FP_ETHREAD, PB(CODE__RESOURCE_EXHAUSTED), true},
    {FP_ELIMIT, PB(CODE__RESOURCE_EXHAUSTED), false},
    {FP_ESHUTDOWN, PB(CODE__FAILED_PRECONDITION), true},
    {FP_ESTATE, PB(CODE__FAILED_PRECONDITION), false},
    {FP_EEXPIRED, PB(CODE__OUT_OF_RANGE), false},
    {FP_EPROTOCOL, PB(CODE__UNIMPLEMENTED), false},
    {FP_EIO, PB(CODE__INTERNAL), false},
    {FP_EUNAVAILABLE, PB(CODE__UNAVAILABLE), true},
    {FP_EUNAVAILABLE, PB(CODE__UNAVAILABLE), false},
    {FP_EUNAUTHENTICATED, PB(CODE__UNAUTHENTICATED), false},
};

void reply_set_status(pb_reply *reply, fp_status status)
{
    reply->code = PB(CODE__UNKNOWN);
    reply->transient = false;
    for (size_t i = 0; i < ARRAY_LENGTH(mappings); i++) {
        if (mappings[i].status == status) {
            reply->code = mappings[i].code;
            reply->transient = mappings[i].transient;
            return;
        }
    }
}

fp_status reply_get_status(const pb_reply *reply)
{
    for (size_t i = 0; i < ARRAY_LENGTH(mappings); i++) {
        if (mappings[i].code == reply->code && mappings[i].transient == (reply->transient != 0))
            return mappings[i].status;
    }
    return FP_EPROTOCOL;
}
