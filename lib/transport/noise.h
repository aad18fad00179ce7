/* Noise_XK_25519_ChaChaPoly_SHA256 (revision 34) on libsodium. No I/O; not thread-safe.
 *
 *     <- s         the client knows the server's key from its token
 *     ...
 *     -> e, es
 *     <- e, ee
 *     -> s, se
 */
#ifndef FARPOOL_TRANSPORT_NOISE_H
#define FARPOOL_TRANSPORT_NOISE_H

#include "transport/token.h"

constexpr size_t NOISE_TAG_SIZE = 16;
constexpr size_t NOISE_MAX_PLAINTEXT = 65519;
constexpr size_t NOISE_MAX_HANDSHAKE_SIZE = 64; /* the largest of the three messages */

/* One direction of a connection. */
struct noise_cipher {
    uint8_t key[KEY_SIZE];
    uint64_t nonce;
};

struct noise_handshake {
    bool initiator;
    unsigned message_count; /* written and read so far */
    uint8_t hash[KEY_SIZE];
    uint8_t chaining_key[KEY_SIZE];
    struct noise_cipher cipher;
    struct keypair identity, ephemeral;
    uint8_t peer_identity[KEY_SIZE], peer_ephemeral[KEY_SIZE];
};

/* `server_key` is nullptr on the server. */
void noise_start(struct noise_handshake *handshake, const struct keypair *identity,
                 const uint8_t *server_key);

/* Writes the next handshake message and returns its length, or 0 if the peer's key is invalid. */
size_t noise_write(struct noise_handshake *handshake, uint8_t message[NOISE_MAX_HANDSHAKE_SIZE]);
[[nodiscard]] bool noise_read(struct noise_handshake *handshake, fp_bytes message);
bool noise_is_done(const struct noise_handshake *handshake);

/* Derives the transport ciphers, and wipes all of the handshake but `peer_identity`. */
void noise_split(struct noise_handshake *handshake, struct noise_cipher *send,
                 struct noise_cipher *receive);

/* Both work in place, on at most NOISE_MAX_PLAINTEXT bytes. */
void noise_encrypt(struct noise_cipher *cipher, fp_bytes associated, uint8_t *text, size_t len,
                   uint8_t tag[NOISE_TAG_SIZE]);
[[nodiscard]] bool noise_decrypt(struct noise_cipher *cipher, fp_bytes associated, uint8_t *text,
                                 size_t len, const uint8_t tag[NOISE_TAG_SIZE]);

#endif
