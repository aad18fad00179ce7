/* A key file that parses must parse to the same client after it is formatted. */
#include "auth/key_file.h"
#include "require.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* An odd first byte prepends a valid role and key, so that the quotas are reached. */
    static const char prefix[] =
        "caller 0101010101010101010101010101010101010101010101010101010101010101\n";
    char text[sizeof prefix + KEY_FILE_MAX_SIZE];
    if (size == 0 || size > KEY_FILE_MAX_SIZE)
        return 0;
    *(char *)mempcpy(stpcpy(text, data[0] & 1 ? prefix : ""), data + 1, size - 1) = '\0';
    struct keyring_client client, reparsed;
    if (key_file_parse_client(text, &client, nullptr) != FP_OK)
        return 0;
    require(key_file_format_client(&client, text) < KEY_FILE_MAX_SIZE);
    require(key_file_parse_client(text, &reparsed, nullptr) == FP_OK);
    require(client.role == reparsed.role && quotas_are_equal(&client.quotas, &reparsed.quotas));
    require(memcmp(client.public_key, reparsed.public_key, KEY_SIZE) == 0);
    return 0;
}
