/* protobuf-c visits every member of a oneof, so a Call or a Reply costs it more than the message
 * inside. Most have only two fields set: the id and one oneof member, the body. This file encodes
 * and decodes that form, and delegates the body and every other form to protobuf-c. */
#include "protocol/envelope.h"

#include "base/array.h"
#include "base/varint.h"

#include <assert.h>

#define TAG(field_number, type) ((uint64_t)(field_number) << 3 | PROTOBUF_C_WIRE_TYPE_##type)

constexpr uint64_t ITEM_TAG = TAG(1, LENGTH_PREFIXED);
constexpr uint64_t ID_TAG = TAG(1, VARINT);

/* Writing */

/* The fields of Call or Reply that the fast path does not encode: all but the id and the oneof.
 * They come from the descriptor, so a new field disables the fast path whenever it is set. */
struct extra_fields {
    const ProtobufCFieldDescriptor *fields[32];
    size_t count;
};

static struct extra_fields call_extra_fields, reply_extra_fields;

static void list_extra_fields(const ProtobufCMessageDescriptor *type, size_t body_offset,
                              struct extra_fields *extra)
{
    for (size_t i = 1; i < type->n_fields; i++) {
        if (type->fields[i].offset == body_offset)
            continue;
        assert(extra->count < ARRAY_LENGTH(extra->fields));
        extra->fields[extra->count++] = &type->fields[i];
    }
}

/* The priority orders this before the constructors of a statically linked program. */
[[gnu::constructor(101)]] static void init_extra_fields(void)
{
    list_extra_fields(&pb(call__descriptor), offsetof(pb_call, ping), &call_extra_fields);
    list_extra_fields(&pb(reply__descriptor), offsetof(pb_reply, result), &reply_extra_fields);
}

static void *get_member(const void *message, unsigned offset)
{
    return (char *)message + offset;
}

/* A false positive only selects the slow path, so a type that is not handled counts as set. */
static bool is_field_set(const ProtobufCMessage *item, const ProtobufCFieldDescriptor *field)
{
    const void *member = get_member(item, field->offset);
    if (field->label != PROTOBUF_C_LABEL_NONE || field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return true;
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_UINT32:
        return *(const uint32_t *)member != 0;
    case PROTOBUF_C_TYPE_UINT64:
        return *(const uint64_t *)member != 0;
    case PROTOBUF_C_TYPE_STRING:
        return *(char *const *)member && **(char *const *)member;
    default:
        return true;
    }
}

static inline bool has_extra_field(const ProtobufCMessage *item, const struct extra_fields *extra)
{
    for (size_t i = 0; i < extra->count; i++) {
        if (is_field_set(item, extra->fields[i]))
            return true;
    }
    return item->n_unknown_fields > 0;
}

/* Sets `id`, `body` and `body_field_number`. Every member of either oneof points to a message, and
 * its case is its field number. */
static struct envelope_layout find_body(const ProtobufCMessage *item)
{
    if (item->descriptor == &pb(call__descriptor)) {
        const pb_call *call = (const pb_call *)item;
        if (call->id && call->method_case && call->ping &&
            !has_extra_field(item, &call_extra_fields))
            return (struct envelope_layout){.id = call->id,
                                            .body = (const ProtobufCMessage *)call->ping,
                                            .body_field_number = call->method_case};
    } else if (item->descriptor == &pb(reply__descriptor)) {
        const pb_reply *reply = (const pb_reply *)item;
        if (reply->id && reply->body_case && reply->result &&
            !has_extra_field(item, &reply_extra_fields))
            return (struct envelope_layout){.id = reply->id,
                                            .body = (const ProtobufCMessage *)reply->result,
                                            .body_field_number = reply->body_case};
    }
    return (struct envelope_layout){.body = item};
}

/* A header is a tag followed by a value or a length. */
static size_t get_header_size(uint64_t tag, uint64_t value)
{
    return varint_get_size(tag) + varint_get_size(value);
}

static uint8_t *write_header(uint8_t *out, uint64_t tag, uint64_t value)
{
    return varint_write(varint_write(out, tag), value);
}

struct envelope_layout envelope_measure(const ProtobufCMessage *item)
{
    struct envelope_layout found = find_body(item);
    size_t body_size = protobuf_c_message_get_packed_size(found.body), item_size = body_size;
    if (found.body_field_number)
        item_size += get_header_size(ID_TAG, found.id) +
                     get_header_size(TAG(found.body_field_number, LENGTH_PREFIXED), body_size);
    /* Built in place: copying a struct whose members were just stored stalls the CPU. */
    return (struct envelope_layout){.size = get_header_size(ITEM_TAG, item_size) + item_size,
                                    .body = found.body,
                                    .id = found.id,
                                    .body_field_number = found.body_field_number,
                                    .item_size = item_size,
                                    .body_size = body_size};
}

fp_bytes envelope_write(const struct envelope_layout *layout, void *destination)
{
    uint8_t *out = write_header(destination, ITEM_TAG, layout->item_size);
    if (layout->body_field_number) {
        out = write_header(out, ID_TAG, layout->id);
        out = write_header(out, TAG(layout->body_field_number, LENGTH_PREFIXED), layout->body_size);
    }
    protobuf_c_message_pack(layout->body, out);
    return (fp_bytes){destination, layout->size};
}

bool envelope_append(struct buffer *buffer, const ProtobufCMessage *item)
{
    struct envelope_layout layout = envelope_measure(item);
    if (!buffer_reserve(buffer, layout.size))
        return false;
    buffer->len += envelope_write(&layout, buffer->data + buffer->len).len;
    return true;
}

/* Reading */

/* Accepts at most four bytes each for the tag and the length; protobuf-c accepts all such. */
static inline bool read_field(fp_bytes *input, uint64_t *tag, fp_bytes *field)
{
    uint64_t len;
    if (!varint_read(input, 4, tag) || !varint_read(input, 4, &len) || len > input->len)
        return false;
    *field = (fp_bytes){input->data, len};
    *input = (fp_bytes){(const uint8_t *)input->data + len, input->len - len};
    return true;
}

/* Returns the body's field, or nullptr unless `item` is exactly an id followed by a body. */
static const ProtobufCFieldDescriptor *parse_envelope(const ProtobufCMessageDescriptor *type,
                                                      fp_bytes item, uint64_t *id, fp_bytes *body)
{
    uint64_t tag;
    if (!varint_read(&item, 1, &tag) || tag != ID_TAG || !varint_read(&item, 9, id) ||
        !read_field(&item, &tag, body) || item.len > 0 || (tag >> 3) - 1 >= type->n_fields)
        return nullptr;
    const ProtobufCFieldDescriptor *field = &type->fields[(tag >> 3) - 1];
    bool is_body = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
    return is_body && tag == TAG(field->id, LENGTH_PREFIXED) ? field : nullptr;
}

static ProtobufCMessage *create_message(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    ProtobufCMessage *message = arena_allocate(arena, type->sizeof_message);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

static ProtobufCMessage *read_item(struct arena *arena, const ProtobufCMessageDescriptor *type,
                                   fp_bytes packed)
{
    uint64_t id;
    fp_bytes packed_body;
    const ProtobufCFieldDescriptor *field = parse_envelope(type, packed, &id, &packed_body);
    if (!field)
        return arena_add(arena, type, packed);
    ProtobufCMessage *item = create_message(arena, type);
    ProtobufCMessage *body = item ? arena_add(arena, field->descriptor, packed_body) : nullptr;
    if (!body)
        return nullptr;
    *(uint64_t *)get_member(item, type->fields[0].offset) = id;
    *(uint32_t *)get_member(item, field->quantifier_offset) = field->id;
    *(ProtobufCMessage **)get_member(item, field->offset) = body;
    return item;
}

ProtobufCMessage *envelope_read(struct arena *arena, const ProtobufCMessageDescriptor *type,
                                fp_bytes packed)
{
    uint64_t tag;
    fp_bytes item;
    size_t count = 0;
    for (fp_bytes rest = packed; rest.len > 0; count++)
        if (!read_field(&rest, &tag, &item) || tag != ITEM_TAG)
            return arena_unpack(arena, type, packed);

    arena_init(arena, packed.len);
    const ProtobufCFieldDescriptor *field = &type->fields[0];
    ProtobufCMessage *message = create_message(arena, type);
    ProtobufCMessage **items = arena_allocate(arena, count * sizeof(ProtobufCMessage *));
    if (!message || !items)
        return nullptr;
    for (size_t i = 0; read_field(&packed, &tag, &item); i++)
        if (!(items[i] = read_item(arena, field->descriptor, item)))
            return nullptr;
    *(size_t *)get_member(message, field->quantifier_offset) = count;
    *(ProtobufCMessage ***)get_member(message, field->offset) = items;
    return message;
}
