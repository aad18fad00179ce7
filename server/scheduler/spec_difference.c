#include "scheduler/spec_difference.h"

#include "protocol/arena.h"
#include "protocol/messages.h"

#include <string.h>

static size_t get_value_size(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_STRING:
        return sizeof(char *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

static bool are_values_equal(ProtobufCType type, const void *left, const void *right)
{
    if (type == PROTOBUF_C_TYPE_STRING)
        return strcmp(*(char *const *)left, *(char *const *)right) == 0;
    if (type != PROTOBUF_C_TYPE_BYTES)
        return memcmp(left, right, get_value_size(type)) == 0;
    const ProtobufCBinaryData *left_bytes = left, *right_bytes = right;
    return left_bytes->len == right_bytes->len &&
           (!left_bytes->len || memcmp(left_bytes->data, right_bytes->data, left_bytes->len) == 0);
}

/* Returns the number of values that `field` has in `message`, and points `*values` at them. */
static size_t get_values(const ProtobufCFieldDescriptor *field, const void *message,
                         const char **values)
{
    *values = (const char *)message + field->offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return 1;
    *values = *(const char *const *)(const void *)*values;
    return *(const size_t *)(const void *)((const char *)message + field->quantifier_offset);
}

/* Skips fields that are messages. */
static const char *find_different_field(const ProtobufCMessage *left, const ProtobufCMessage *right)
{
    for (unsigned i = 0; i < left->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &left->descriptor->fields[i];
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            continue;
        const char *left_values, *right_values;
        size_t count = get_values(field, left, &left_values), size = get_value_size(field->type);
        bool is_equal = count == get_values(field, right, &right_values);
        for (size_t j = 0; is_equal && j < count; j++)
            is_equal =
                are_values_equal(field->type, left_values + j * size, right_values + j * size);
        if (!is_equal)
            return field->name;
    }
    return nullptr;
}

static const char *compare_tasks(const pb_task *left, const pb_task *right)
{
    static const pb_command no_command = PB(COMMAND__INIT);
    static const pb_options no_options = PB(OPTIONS__INIT);
    const char *field = find_different_field(&left->base, &right->base);
    if (!field)
        field = find_different_field(&(left->command ? left->command : &no_command)->base,
                                     &(right->command ? right->command : &no_command)->base);
    if (!field)
        field = find_different_field(&(left->options ? left->options : &no_options)->base,
                                     &(right->options ? right->options : &no_options)->base);
    return field;
}

const char *spec_find_difference(fp_bytes left, fp_bytes right)
{
    struct arena left_arena, right_arena;
    const pb_task *left_task = (pb_task *)arena_unpack(&left_arena, &pb(task__descriptor), left);
    const pb_task *right_task = (pb_task *)arena_unpack(&right_arena, &pb(task__descriptor), right);
    const char *field = left_task && right_task ? compare_tasks(left_task, right_task) : nullptr;
    arena_fini(&left_arena);
    arena_fini(&right_arena);
    return field;
}
