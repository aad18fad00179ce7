/* Runs a handshake whose bytes the input corrupts in transit. It must complete if they are
 * unmodified. If it completes, the server has the client's real key and both sides have matching
 * ciphers. */
#include "require.h"
#include "transport/channel.h"

#include <string.h>

struct corruption {
    const uint8_t *data;
    size_t size;
    bool was_applied;
};

/* For each flight, the input has an offset, a length, and that many replacement bytes. */
static void corrupt_bytes(struct corruption *input, struct buffer *flight)
{
    if (input->size < 2)
        return;
    size_t offset = input->data[0] % (flight->len + 1);
    size_t len = input->data[1] < input->size - 2 ? input->data[1] : input->size - 2;
    size_t end = flight->len > offset + len ? flight->len : offset + len;
    flight->len = offset;
    require(buffer_append(flight, input->data + 2, len));
    flight->len = end;
    input->was_applied |= len > 0;
    input->data += 2 + len;
    input->size -= 2 + len;
}

static bool transfer_bytes(struct channel *from, struct channel *to, struct corruption *input)
{
    struct buffer flight = {0};
    size_t plaintext_size;
    require(frame_writer_take(&from->writer, &flight, &plaintext_size));
    corrupt_bytes(input, &flight);
    require(frame_reader_reserve(&to->reader) &&
            buffer_append(&to->reader.bytes, flight.data, flight.len));
    buffer_fini(&flight);
    return channel_advance_handshake(to, nullptr) == FP_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct keypair client_keys, server_keys;
    static bool have_keys;
    have_keys = have_keys || (keypair_generate(&client_keys, nullptr) == FP_OK &&
                              keypair_generate(&server_keys, nullptr) == FP_OK);
    struct channel client, server;
    require(channel_init(&client, (struct frame_format){0}, &client_keys, server_keys.public, 1000,
                         nullptr) == FP_OK);
    require(channel_init(&server, (struct frame_format){.server = true}, &server_keys, nullptr,
                         1000, nullptr) == FP_OK);
    struct corruption input = {data, size, false};
    bool is_open = transfer_bytes(&client, &server, &input) &&
                   transfer_bytes(&server, &client, &input) &&
                   transfer_bytes(&client, &server, &input) && server.is_open;
    require(is_open || input.was_applied);
    if (is_open)
        require(client.is_open &&
                !memcmp(server.handshake.peer_identity, client_keys.public, KEY_SIZE) &&
                !memcmp(client.send_cipher.key, server.reader.cipher.key, KEY_SIZE));
    channel_fini(&client);
    channel_fini(&server);
    return 0;
}
