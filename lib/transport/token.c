#include "transport/token.h"

#include <sodium.h>
#include <string.h>

#define PREFIX "fp1_"
constexpr size_t PREFIX_LEN = sizeof PREFIX - 1;
#define ENCODING sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define WHITESPACE " \t\r\n"
#define BOM "\xef\xbb\xbf"

/* The checksum distinguishes a mistyped token from one that the server does not know. */
struct token_bytes {
    uint8_t secret[KEY_SIZE];
    uint8_t server[KEY_SIZE];
    uint8_t checksum[4];
};

static_assert(PREFIX_LEN + sodium_base64_ENCODED_LEN(sizeof(struct token_bytes), ENCODING) ==
                  TOKEN_TEXT_SIZE,
              "a token fills its buffer");

static fp_status init_sodium(fp_error *error)
{
    return sodium_init() < 0 ? fp_error_set(error, FP_EIO, "cannot initialize libsodium") : FP_OK;
}

fp_status keypair_from_secret(struct keypair *pair, const uint8_t secret[KEY_SIZE], fp_error *error)
{
    fp_status status = init_sodium(error);
    if (status != FP_OK)
        return status;
    memmove(pair->secret, secret, KEY_SIZE);
    crypto_scalarmult_curve25519_base(pair->public, pair->secret);
    return FP_OK;
}

fp_status keypair_generate(struct keypair *pair, fp_error *error)
{
    fp_status status = init_sodium(error);
    if (status != FP_OK)
        return status;
    randombytes_buf(pair->secret, KEY_SIZE);
    return keypair_from_secret(pair, pair->secret, error);
}

static void compute_checksum(const struct token_bytes *bytes,
                             uint8_t checksum[sizeof bytes->checksum])
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const uint8_t *)bytes, offsetof(struct token_bytes, checksum));
    memcpy(checksum, hash, sizeof bytes->checksum);
}

void token_format(const struct token *token, char text[TOKEN_TEXT_SIZE])
{
    struct token_bytes bytes;
    memcpy(bytes.secret, token->client.secret, KEY_SIZE);
    memcpy(bytes.server, token->server, KEY_SIZE);
    compute_checksum(&bytes, bytes.checksum);
    memcpy(text, PREFIX, sizeof PREFIX);
    sodium_bin2base64(text + PREFIX_LEN, TOKEN_TEXT_SIZE - PREFIX_LEN, (const uint8_t *)&bytes,
                      sizeof bytes, ENCODING);
    sodium_memzero(&bytes, sizeof bytes);
}

static bool decode_token(const char *text, struct token_bytes *bytes)
{
    size_t len;
    uint8_t checksum[sizeof bytes->checksum];
    if (sodium_base642bin((uint8_t *)bytes, sizeof *bytes, text, strlen(text), WHITESPACE, &len,
                          nullptr, ENCODING) != 0 ||
        len != sizeof *bytes)
        return false;
    compute_checksum(bytes, checksum);
    return memcmp(checksum, bytes->checksum, sizeof checksum) == 0;
}

fp_status token_parse(const char *text, struct token *token, fp_error *error)
{
    if (strncmp(text, BOM, strlen(BOM)) == 0)
        text += strlen(BOM);
    text += strspn(text, WHITESPACE);
    if (strncmp(text, PREFIX, PREFIX_LEN) != 0)
        return fp_error_set(error, FP_EUNAUTHENTICATED,
                            "this is not a token: a token is one line of plain text that starts "
                            "with " PREFIX);
    struct token_bytes bytes;
    fp_status status;
    if (decode_token(text + PREFIX_LEN, &bytes)) {
        memcpy(token->server, bytes.server, KEY_SIZE);
        status = keypair_from_secret(&token->client, bytes.secret, error);
    } else {
        status = fp_error_set(error, FP_EUNAUTHENTICATED,
                              "the token is damaged: copy all %zu characters again, unchanged",
                              TOKEN_TEXT_SIZE - 1);
    }
    sodium_memzero(&bytes, sizeof bytes);
    return status;
}
