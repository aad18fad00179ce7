/* Tokens, handles, durations, sizes and addresses: every parsed value must round-trip. */
#include "base/array.h"
#include "require.h"
#include "text/address.h"
#include "text/escape.h"
#include "text/handle.h"
#include "text/quantity.h"
#include "transport/token.h"

#include <string.h>

static void check_token(const char *text, const uint8_t *data, size_t size)
{
    struct token token = {0}, reparsed;
    char formatted[TOKEN_TEXT_SIZE];
    if (token_parse(text, &token, nullptr) != FP_OK)
        memcpy(token.server, data, size < KEY_SIZE ? size : KEY_SIZE);
    token_format(&token, formatted);
    require(token_parse(formatted, &reparsed, nullptr) == FP_OK &&
            memcmp(token.server, reparsed.server, KEY_SIZE) == 0);
}

static void check_handle(const char *text, fp_error *error)
{
    struct handle handle, reparsed;
    char formatted[HANDLE_TEXT_SIZE];
    if (handle_parse(text, &handle, error) != FP_OK)
        return;
    require(handle_parse(handle_format(handle.store_id, handle.task_id, formatted), &reparsed,
                         nullptr) == FP_OK);
    require(reparsed.task_id == handle.task_id && strcmp(reparsed.store_id, handle.store_id) == 0);
}

static void check_duration(const char *text, fp_error *error)
{
    fp_nanos duration, reparsed;
    char formatted[QUANTITY_TEXT_SIZE];
    if (duration_parse(text, &duration, error) != FP_OK)
        return;
    require(duration >= 0 && duration <= DURATION_MAX);
    require(duration_parse(duration_format(duration, formatted), &reparsed, nullptr) == FP_OK &&
            reparsed == duration);
}

static void check_size(const char *text, fp_error *error)
{
    uint64_t size, reparsed;
    char formatted[QUANTITY_TEXT_SIZE];
    if (size_parse(text, &size, error) == FP_OK)
        require(size_parse(size_format(size, formatted), &reparsed, nullptr) == FP_OK &&
                reparsed == size);
}

static void check_address(const char *text, fp_error *error)
{
    struct address address, reparsed;
    if (address_parse(text, &address, error) == FP_OK && !address.local)
        require(address_parse(address.url, &reparsed, nullptr) == FP_OK &&
                strcmp(address.url, reparsed.url) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const checks[])(const char *text, fp_error *error) = {
        check_handle, check_duration, check_size, check_address};
    char *text = strndup((const char *)data, size);
    require(text);
    if (strstr(text, "fp1_"))
        check_token(text, data, size);
    for (size_t i = 0; i < ARRAY_LENGTH(checks); i++) {
        fp_error error = {0};
        checks[i](text, &error);
        require(utf8_is_valid(error.message, strlen(error.message)) &&
                !strchr(error.message, 0x1b));
    }
    free(text);
    return 0;
}
