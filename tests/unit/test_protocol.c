/* The method table and the envelope codec agree with the generated descriptors. */
#include "base/varint.h"
#include "protocol/envelope.h"
#include "protocol/methods.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const ProtobufCFieldDescriptor *find_call_field(const char *rpc_name)
{
    char snake_case[64] = "";
    for (size_t i = 0, length = 0; rpc_name[i]; i++) {
        if (i > 0 && isupper(rpc_name[i]))
            snake_case[length++] = '_';
        snake_case[length++] = (char)tolower(rpc_name[i]);
    }
    return protobuf_c_message_descriptor_get_field_by_name(&pb(call__descriptor), snake_case);
}

static void test_every_rpc_is_in_the_method_table(void **)
{
    const ProtobufCServiceDescriptor *service = &pb(farpool__descriptor);
    for (size_t i = 0; i < service->n_methods; i++) {
        const ProtobufCMethodDescriptor *rpc = &service->methods[i];
        const ProtobufCFieldDescriptor *field = find_call_field(rpc->name);
        assert_non_null(field);
        const struct method *method = method_find(field->id);
        assert_non_null(method);
        assert_string_equal(method->name, rpc->name);
        assert_int_equal(method->call_case, field->id);
        assert_ptr_equal(method->request, field->descriptor);
        assert_ptr_equal(method->response, rpc->output);
        assert_in_range(method->min_role, PB_ROLE(VIEWER), PB_ROLE(ADMIN));
        const ProtobufCFieldDescriptor *body =
            protobuf_c_message_descriptor_get_field(&pb(reply__descriptor), method->reply_case);
        assert_ptr_equal(body ? body->descriptor : &pb(empty__descriptor), rpc->output);
    }
}

static void test_unknown_call_cases_have_no_method(void **)
{
    size_t method_count = 0;
    for (unsigned call_case = 0; call_case < 1000; call_case++)
        method_count += method_find(call_case) != nullptr;
    assert_int_equal(method_count, pb(farpool__descriptor).n_methods);
}

/* Appends a non-default value of `field`. */
static uint8_t *write_field(uint8_t *out, const ProtobufCFieldDescriptor *field)
{
    bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE;
    bool is_text = field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES;
    out = varint_write(out, field->id << 3 |
                                (is_message || is_text ? PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED
                                                       : PROTOBUF_C_WIRE_TYPE_VARINT));
    *out++ = is_message ? 0 : 1;
    if (is_text)
        *out++ = 'x';
    return out;
}

/* Decodes and re-encodes an item that has the id, `first` and `second` set. Returns whether the
 * writer used its fast path. */
static bool assert_round_trip(const ProtobufCMessageDescriptor *list_type,
                              const ProtobufCFieldDescriptor *first,
                              const ProtobufCFieldDescriptor *second)
{
    const ProtobufCFieldDescriptor *list = &list_type->fields[0];
    const ProtobufCMessageDescriptor *type = list->descriptor;
    uint8_t packed[32] = {0x0a};
    uint8_t *end = write_field(write_field(packed + 2, &type->fields[0]), first);
    if (second)
        end = write_field(end, second);
    size_t size = (size_t)(end - packed);
    packed[1] = (uint8_t)(size - 2);

    struct arena arena;
    const char *message = (char *)envelope_read(&arena, list_type, (fp_bytes){packed, size});
    assert_non_null(message);
    const ProtobufCMessage *item =
        **(ProtobufCMessage * *const *)(const void *)(message + list->offset);
    struct buffer written = {};
    assert_true(envelope_append(&written, item));
    assert_int_equal(written.len, size);
    assert_memory_equal(written.data, packed, size);
    bool used_fast_path = envelope_measure(item).body != item;
    buffer_fini(&written);
    arena_fini(&arena);
    return used_fast_path;
}

static void assert_no_field_is_dropped(const ProtobufCMessageDescriptor *list_type)
{
    const ProtobufCMessageDescriptor *type = list_type->fields[0].descriptor;
    const ProtobufCFieldDescriptor *end = type->fields + type->n_fields;
    for (auto body = type->fields + 1; body < end; body++) {
        bool is_body = body->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
        assert_int_equal(assert_round_trip(list_type, body, nullptr), is_body);
        for (auto extra = type->fields + 1; is_body && extra < end; extra++) {
            if (!(extra->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
                assert_round_trip(list_type, extra < body ? extra : body,
                                  extra < body ? body : extra);
        }
    }
}

static void test_envelope_keeps_every_field_beside_every_body(void **)
{
    assert_no_field_is_dropped(&pb(request__descriptor));
    assert_no_field_is_dropped(&pb(response__descriptor));
}

static void test_varint_round_trips_at_every_size_boundary(void **)
{
    for (unsigned shift = 0; shift < 64; shift++) {
        uint64_t power = UINT64_C(1) << shift;
        for (uint64_t expected = power - 1, actual; expected <= power; expected++) {
            uint8_t bytes[VARINT_MAX_SIZE];
            size_t size = (size_t)(varint_write(bytes, expected) - bytes);
            assert_int_equal(size, varint_get_size(expected));
            assert_false(varint_read(&(fp_bytes){bytes, size - 1}, VARINT_MAX_SIZE, &actual));
            fp_bytes input = {bytes, size};
            assert_true(size == 1 || !varint_read(&input, size - 1, &actual));
            assert_true(varint_read(&input, size, &actual));
            assert_int_equal(actual, expected);
            assert_int_equal(input.len, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_rpc_is_in_the_method_table),
        cmocka_unit_test(test_unknown_call_cases_have_no_method),
        cmocka_unit_test(test_envelope_keeps_every_field_beside_every_body),
        cmocka_unit_test(test_varint_round_trips_at_every_size_boundary),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
