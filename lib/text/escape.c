#include "text/escape.h"

#include <stdio.h>
#include <string.h>

#define ELLIPSIS "..."

size_t utf8_decode(const void *data, size_t len, uint32_t *code_point)
{
    static const uint32_t min_value[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = data;
    if (len == 0)
        return 0;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || size > len)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < min_value[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return size;
}

bool utf8_is_valid(const void *data, size_t len)
{
    for (size_t offset = 0; offset < len;) {
        uint32_t code_point;
        size_t size = utf8_decode((const uint8_t *)data + offset, len - offset, &code_point);
        if (size == 0)
            return false;
        offset += size;
    }
    return true;
}

/* C1 controls, direction marks and overrides, line separators and the BOM. */
static bool is_invisible_control(uint32_t c)
{
    return (c >= 0x80 && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069) || c == 0xfeff;
}

/* Writes the escaped form of the first character, and returns the number of bytes consumed. */
static size_t escape_character(const uint8_t *bytes, size_t len, char escaped[8])
{
    uint32_t c = 0;
    size_t size = utf8_decode(bytes, len, &c);
    if (c == '\n' || c == '\r' || c == '\t') {
        snprintf(escaped, 8, "\\%c", c == '\n' ? 'n' : c == '\r' ? 'r' : 't');
    } else if (c < ' ' || c == 0x7f) {
        snprintf(escaped, 8, "\\x%02x", bytes[0]);
    } else if (is_invisible_control(c)) {
        snprintf(escaped, 8, "\\u%04x", (uint16_t)c);
    } else {
        memcpy(escaped, bytes, size);
        escaped[size] = '\0';
    }
    return size ? size : 1;
}

const char *escape_bytes(const void *data, size_t len, char *text, size_t size)
{
    size_t text_len = 0;
    size_t truncation_offset = 0; /* the last character boundary at which ELLIPSIS fits */
    for (size_t offset = 0; offset < len;) {
        char escaped[8];
        offset += escape_character((const uint8_t *)data + offset, len - offset, escaped);
        size_t escaped_len = strlen(escaped);
        if (text_len + escaped_len >= size) {
            memcpy(text + truncation_offset, ELLIPSIS, sizeof ELLIPSIS);
            return text;
        }
        memcpy(text + text_len, escaped, escaped_len + 1);
        text_len += escaped_len;
        if (text_len + sizeof ELLIPSIS <= size)
            truncation_offset = text_len;
    }
    text[text_len] = '\0';
    return text;
}

const char *escape_string(const char *string, char *text, size_t size)
{
    return escape_bytes(string, strlen(string), text, size);
}
