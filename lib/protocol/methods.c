#include "protocol/methods.h"

#include "base/array.h"
#include "protocol/method_list.h"

#include <assert.h>

#define METHOD(call, member, rpc, cli_command, role, idempotent)                                   \
    [PB(CALL__METHOD_##call)] = {.name = #rpc,                                                     \
                                 .command = (cli_command),                                         \
                                 .min_role = PB_ROLE(role),                                        \
                                 .is_idempotent = (idempotent),                                    \
                                 .call_case = PB(CALL__METHOD_##call)},

/* Lists what the .proto cannot express. resolve_descriptors derives the other fields. */
static struct method methods[] = {FOR_EACH_METHOD(METHOD)};

constexpr size_t METHOD_TABLE_SIZE = ARRAY_LENGTH(methods);

static pb_reply_case find_reply_case(const ProtobufCMessageDescriptor *response)
{
    const ProtobufCMessageDescriptor *reply = &pb(reply__descriptor);
    for (size_t i = 0; i < reply->n_fields; i++) {
        if (reply->fields[i].descriptor == response)
            return (pb_reply_case)reply->fields[i].id;
    }
    assert(response == &pb(empty__descriptor));
    return PB(REPLY__BODY__NOT_SET);
}

/* The priority orders this before the constructors of a statically linked program. */
[[gnu::constructor(101)]] static void resolve_descriptors(void)
{
    for (struct method *method = methods; method < methods + METHOD_TABLE_SIZE; method++) {
        if (!method->name)
            continue;
        const ProtobufCMethodDescriptor *rpc = protobuf_c_service_descriptor_get_method_by_name(
            &pb(farpool__descriptor), method->name);
        assert(rpc);
        method->request = rpc->input;
        method->response = rpc->output;
        method->reply_case = find_reply_case(rpc->output);
    }
}

const struct method *method_find(unsigned call_case)
{
    return call_case < METHOD_TABLE_SIZE && methods[call_case].name ? &methods[call_case] : nullptr;
}
