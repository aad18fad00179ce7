/* The envelope codec must agree with protobuf-c, for both reading and writing. */
#include "protocol/envelope.h"
#include "require.h"

#include <string.h>

static struct buffer pack_with_library(const ProtobufCMessage *message)
{
    struct buffer bytes = {0};
    require(buffer_reserve(&bytes, protobuf_c_message_get_packed_size(message) + 1));
    bytes.len = protobuf_c_message_pack(message, bytes.data);
    return bytes;
}

/* Frees both buffers. */
static void require_same_bytes(struct buffer a, struct buffer b)
{
    require(a.len == b.len && memcmp(a.data, b.data, a.len) == 0);
    buffer_fini(&a);
    buffer_fini(&b);
}

static void check_writing(const ProtobufCMessage *item, const ProtobufCMessage *single_item_list)
{
    struct buffer actual = {};
    require(envelope_append(&actual, item));
    require_same_bytes(actual, pack_with_library(single_item_list));
}

static void check_calls(const pb_request *request)
{
    for (size_t i = 0; i < request->n_calls; i++) {
        pb_request single = PB(REQUEST__INIT);
        single.calls = &request->calls[i];
        single.n_calls = 1;
        check_writing(&request->calls[i]->base, &single.base);
    }
}

static void check_replies(const pb_response *response)
{
    for (size_t i = 0; i < response->n_replies; i++) {
        pb_response single = PB(RESPONSE__INIT);
        single.replies = &response->replies[i];
        single.n_replies = 1;
        check_writing(&response->replies[i]->base, &single.base);
    }
}

static void check_reading(const ProtobufCMessageDescriptor *type, fp_bytes packed)
{
    struct arena arena, library_arena;
    const ProtobufCMessage *message = envelope_read(&arena, type, packed);
    const ProtobufCMessage *expected = arena_unpack(&library_arena, type, packed);
    require(!message == !expected);
    if (message && expected)
        require_same_bytes(pack_with_library(message), pack_with_library(expected));
    if (message && type == &pb(request__descriptor))
        check_calls((const pb_request *)message);
    else if (message)
        check_replies((const pb_response *)message);
    arena_fini(&arena);
    arena_fini(&library_arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_reading(&pb(request__descriptor), (fp_bytes){data, size});
    check_reading(&pb(response__descriptor), (fp_bytes){data, size});
    return 0;
}
