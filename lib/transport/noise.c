#include "transport/noise.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

constexpr char PROTOCOL_NAME[] = "Noise_XK_25519_ChaChaPoly_SHA256";
constexpr char PROLOGUE[] = "farpool/1";

static_assert(sizeof PROTOCOL_NAME - 1 == KEY_SIZE, "the name is the first hash, unpadded");

struct nonce {
    uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

static struct nonce take_nonce(struct noise_cipher *cipher)
{
    struct nonce nonce = {{0}};
    uint64_t counter = htole64(cipher->nonce++);
    memcpy(nonce.bytes + sizeof nonce - sizeof counter, &counter, sizeof counter);
    return nonce;
}

void noise_encrypt(struct noise_cipher *cipher, fp_bytes associated, uint8_t *text, size_t len,
                   uint8_t tag[NOISE_TAG_SIZE])
{
    struct nonce nonce = take_nonce(cipher);
    crypto_aead_chacha20poly1305_ietf_encrypt_detached(text, tag, nullptr, text, len,
                                                       associated.data, associated.len, nullptr,
                                                       nonce.bytes, cipher->key);
}

bool noise_decrypt(struct noise_cipher *cipher, fp_bytes associated, uint8_t *text, size_t len,
                   const uint8_t tag[NOISE_TAG_SIZE])
{
    struct nonce nonce = take_nonce(cipher);
    return crypto_aead_chacha20poly1305_ietf_decrypt_detached(text, nullptr, text, len, tag,
                                                              associated.data, associated.len,
                                                              nonce.bytes, cipher->key) == 0;
}

/* HKDF with two outputs (section 4.3). `first` may alias `chaining_key`. */
static void derive_keys(const uint8_t chaining_key[KEY_SIZE], fp_bytes material,
                        uint8_t first[KEY_SIZE], uint8_t second[KEY_SIZE])
{
    uint8_t key[KEY_SIZE];
    uint8_t block[KEY_SIZE + 1];
    crypto_auth_hmacsha256(key, material.data, material.len, chaining_key);
    crypto_auth_hmacsha256(block, (const uint8_t[]){1}, 1, key);
    block[KEY_SIZE] = 2;
    crypto_auth_hmacsha256(second, block, sizeof block, key);
    memcpy(first, block, KEY_SIZE);
    sodium_memzero(key, sizeof key);
    sodium_memzero(block, sizeof block);
}

static void mix_hash(struct noise_handshake *handshake, const void *data, size_t len)
{
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, handshake->hash, KEY_SIZE);
    crypto_hash_sha256_update(&state, data, len);
    crypto_hash_sha256_final(&state, handshake->hash);
}

/* Performs the Diffie-Hellman operation of the current message: es, ee or se. */
static bool mix_diffie_hellman(struct noise_handshake *handshake)
{
    unsigned own_identity_index = handshake->initiator ? 2 : 0;
    unsigned peer_identity_index = 2 - own_identity_index;
    const struct keypair *own = handshake->message_count == own_identity_index
                                    ? &handshake->identity
                                    : &handshake->ephemeral;
    const uint8_t *peer = handshake->message_count == peer_identity_index
                              ? handshake->peer_identity
                              : handshake->peer_ephemeral;
    uint8_t shared[KEY_SIZE];
    if (crypto_scalarmult_curve25519(shared, own->secret, peer) != 0)
        return false;
    derive_keys(handshake->chaining_key, (fp_bytes){shared, KEY_SIZE}, handshake->chaining_key,
                handshake->cipher.key);
    handshake->cipher.nonce = 0;
    sodium_memzero(shared, sizeof shared);
    return true;
}

/* Encrypts `len` bytes in place and adds the tag. Returns the new length. */
static size_t encrypt_and_hash(struct noise_handshake *handshake, uint8_t *text, size_t len)
{
    noise_encrypt(&handshake->cipher, (fp_bytes){handshake->hash, KEY_SIZE}, text, len, text + len);
    mix_hash(handshake, text, len + NOISE_TAG_SIZE);
    return len + NOISE_TAG_SIZE;
}

static bool decrypt_and_hash(struct noise_handshake *handshake, const uint8_t *ciphertext,
                             uint8_t *text, size_t len)
{
    memcpy(text, ciphertext, len);
    bool is_authentic = noise_decrypt(&handshake->cipher, (fp_bytes){handshake->hash, KEY_SIZE},
                                      text, len, ciphertext + len);
    mix_hash(handshake, ciphertext, len + NOISE_TAG_SIZE);
    return is_authentic;
}

void noise_start(struct noise_handshake *handshake, const struct keypair *identity,
                 const uint8_t *server_key)
{
    *handshake =
        (struct noise_handshake){.initiator = server_key != nullptr, .identity = *identity};
    memcpy(handshake->hash, PROTOCOL_NAME, KEY_SIZE);
    memcpy(handshake->chaining_key, PROTOCOL_NAME, KEY_SIZE);
    mix_hash(handshake, PROLOGUE, strlen(PROLOGUE));
    mix_hash(handshake, server_key ? server_key : identity->public, KEY_SIZE);
    if (server_key)
        memcpy(handshake->peer_identity, server_key, KEY_SIZE);
}

static bool carries_identity(const struct noise_handshake *handshake)
{
    return handshake->message_count == 2;
}

size_t noise_write(struct noise_handshake *handshake, uint8_t message[NOISE_MAX_HANDSHAKE_SIZE])
{
    size_t len = KEY_SIZE;
    if (carries_identity(handshake)) {
        memcpy(message, handshake->identity.public, KEY_SIZE);
        len = encrypt_and_hash(handshake, message, KEY_SIZE);
    } else {
        if (keypair_generate(&handshake->ephemeral, nullptr) != FP_OK)
            return 0;
        memcpy(message, handshake->ephemeral.public, KEY_SIZE);
        mix_hash(handshake, message, KEY_SIZE);
    }
    if (!mix_diffie_hellman(handshake))
        return 0;
    handshake->message_count++;
    return len + encrypt_and_hash(handshake, message + len, 0);
}

bool noise_read(struct noise_handshake *handshake, fp_bytes message)
{
    const uint8_t *bytes = message.data;
    size_t key_len = KEY_SIZE + (carries_identity(handshake) ? NOISE_TAG_SIZE : 0);
    if (message.len != key_len + NOISE_TAG_SIZE)
        return false;
    if (carries_identity(handshake)) {
        if (!decrypt_and_hash(handshake, bytes, handshake->peer_identity, KEY_SIZE))
            return false;
    } else {
        memcpy(handshake->peer_ephemeral, bytes, KEY_SIZE);
        mix_hash(handshake, bytes, KEY_SIZE);
    }
    uint8_t empty_payload[1];
    if (!mix_diffie_hellman(handshake) ||
        !decrypt_and_hash(handshake, bytes + key_len, empty_payload, 0))
        return false;
    handshake->message_count++;
    return true;
}

bool noise_is_done(const struct noise_handshake *handshake)
{
    return handshake->message_count == 3;
}

void noise_split(struct noise_handshake *handshake, struct noise_cipher *send,
                 struct noise_cipher *receive)
{
    struct noise_cipher *to_server = handshake->initiator ? send : receive;
    struct noise_cipher *to_client = handshake->initiator ? receive : send;
    derive_keys(handshake->chaining_key, (fp_bytes){"", 0}, to_server->key, to_client->key);
    send->nonce = receive->nonce = 0;
    sodium_memzero(handshake, offsetof(struct noise_handshake, peer_identity));
}
