/* Packs and unpacks items: the Calls of a Request, the Replies of a Response or the tasks of a
 * TaskList. Protobuf concatenates repeated fields, so a sequence of packed items is a valid
 * encoding of the enclosing message. Thread-safe. */
#ifndef FARPOOL_PROTOCOL_ENVELOPE_H
#define FARPOOL_PROTOCOL_ENVELOPE_H

#include "base/buffer.h"
#include "protocol/arena.h"
#include "protocol/messages.h"

/* The sizes of one item. Borrows the message, which must not change before envelope_write. */
struct envelope_layout {
    size_t size; /* of the packed item; the other fields are private */
    const ProtobufCMessage *body;
    uint64_t id;
    unsigned body_field_number; /* 0 if `body` is the whole item */
    size_t item_size, body_size;
};

struct envelope_layout envelope_measure(const ProtobufCMessage *item);

/* Packs the item into `destination`, which must hold `layout->size` bytes. */
fp_bytes envelope_write(const struct envelope_layout *layout, void *destination);

/* Measures and packs `item`. Returns false, with `buffer` unchanged, if allocation fails. */
[[nodiscard]] bool envelope_append(struct buffer *buffer, const ProtobufCMessage *item);

/* A faster arena_unpack for a Request or a Response. */
ProtobufCMessage *envelope_read(struct arena *arena, const ProtobufCMessageDescriptor *type,
                                fp_bytes packed);

#endif
