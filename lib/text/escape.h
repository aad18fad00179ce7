/* UTF-8 validation, and escaping of untrusted bytes for display. Thread-safe. */
#ifndef FARPOOL_TEXT_ESCAPE_H
#define FARPOOL_TEXT_ESCAPE_H

#include <farpool/status.h>

/* Well-formed UTF-8: no overlong form, surrogate or code point past U+10FFFF. NUL is allowed. */
bool utf8_is_valid(const void *data, size_t len);

/* Returns the length of the well-formed character that starts `data`, or 0 if there is none. */
size_t utf8_decode(const void *data, size_t len, uint32_t *code_point);

/* A buffer of this size holds any `len` bytes, escaped. */
#define ESCAPED_SIZE(len) (4 * (len) + 1)

/* Writes one line of valid UTF-8 that cannot control a terminal or forge a log entry. Printable
 * text, including backslashes, is copied. Control characters, line separators, direction overrides
 * and invalid UTF-8 become \n, \r, \t, \xNN or \uNNNN. Output longer than `size` bytes (at least 4,
 * including the NUL) is truncated at a character boundary and ends in "...". Returns `text`. */
const char *escape_bytes(const void *data, size_t len, char *text, size_t size);
const char *escape_string(const char *string, char *text, size_t size);

/* An escaped copy of at most 127 bytes, valid until the end of the enclosing block. */
#define ESCAPED(string) escape_string((string), (char[128]){0}, 128)

#endif
