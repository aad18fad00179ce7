/* Keys, and tokens: a client's private key and its server's public key as one printable string. */
#ifndef FARPOOL_TRANSPORT_TOKEN_H
#define FARPOOL_TRANSPORT_TOKEN_H

#include <farpool/status.h>

constexpr int KEY_SIZE = 32;
constexpr size_t TOKEN_TEXT_SIZE = 96; /* with the NUL */

struct keypair {
    uint8_t secret[KEY_SIZE];
    uint8_t public[KEY_SIZE];
};

struct token {
    struct keypair client;
    uint8_t server[KEY_SIZE];
};

/* Thread-safe. These two fail only if libsodium cannot be initialized. */
[[nodiscard]] fp_status keypair_generate(struct keypair *pair, fp_error *error);
[[nodiscard]] fp_status keypair_from_secret(struct keypair *pair, const uint8_t secret[KEY_SIZE],
                                            fp_error *error);

void token_format(const struct token *token, char text[TOKEN_TEXT_SIZE]);

/* Skips a BOM and white space around the token. The error never quotes `text`. */
[[nodiscard]] fp_status token_parse(const char *text, struct token *token, fp_error *error);

#endif
