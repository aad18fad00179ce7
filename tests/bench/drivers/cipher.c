/* ChaCha20-Poly1305 alone on one core, in chunks of the maximum Noise message size. A task is one
 * encryption and one decryption, so bytes pass through the cipher twice. */
#include <sodium.h>
#include <stdlib.h>

#include "driver.h"

static constexpr size_t CHUNK_SIZE = 65519;

typedef struct cipher {
    size_t size;
    unsigned char key[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
    unsigned char nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
    unsigned char ciphertext[CHUNK_SIZE + crypto_aead_chacha20poly1305_ietf_ABYTES];
    unsigned char *plaintext;
} cipher;

static void encrypt_and_decrypt(void *state, long count)
{
    cipher *self = state;
    while (count-- > 0) {
        const unsigned char *input = (const unsigned char *)bench_next_input();
        for (size_t offset = 0; offset < self->size; offset += CHUNK_SIZE) {
            size_t chunk_size = self->size - offset < CHUNK_SIZE ? self->size - offset : CHUNK_SIZE;
            unsigned long long ciphertext_size;
            sodium_increment(self->nonce, sizeof self->nonce);
            crypto_aead_chacha20poly1305_ietf_encrypt(self->ciphertext, &ciphertext_size,
                                                      input + offset, chunk_size, nullptr, 0,
                                                      nullptr, self->nonce, self->key);
            if (crypto_aead_chacha20poly1305_ietf_decrypt(
                    self->plaintext + offset, nullptr, nullptr, self->ciphertext, ciphertext_size,
                    nullptr, 0, self->nonce, self->key) != 0)
                bench_fail("decryption failed");
        }
        bench_check_result(self->plaintext, self->size);
    }
}

static void run_cipher_mode(const bench_options *options)
{
    if (sodium_init() < 0)
        bench_fail("sodium_init failed");
    cipher self = {.size = options->size, .plaintext = bench_allocate(options->size + 1, 1)};
    crypto_aead_chacha20poly1305_ietf_keygen(self.key);
    bench_measure_rate(encrypt_and_decrypt, &self);
    free(self.plaintext);
}

int main(int argc, char **argv)
{
    static const bench_mode modes[] = {{"seal-and-open", run_cipher_mode}, {0}};
    return bench_main(argc, argv, modes);
}
