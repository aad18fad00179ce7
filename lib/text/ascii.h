/* Locale-independent ASCII functions. Thread-safe. */
#ifndef FARPOOL_TEXT_ASCII_H
#define FARPOOL_TEXT_ASCII_H

#include <stddef.h>
#include <string.h>

#define ASCII_SPACE " \t\r\n"
#define UTF8_BOM "\xef\xbb\xbf"

static inline bool ascii_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline char ascii_to_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static inline bool ascii_is_letter(char c)
{
    return ascii_to_lower(c) >= 'a' && ascii_to_lower(c) <= 'z';
}

/* Returns `text` after any BOM and leading white space, and sets `*len` to its length without
 * trailing white space. */
static inline const char *ascii_trim(const char *text, size_t *len)
{
    if (strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0)
        text += strlen(UTF8_BOM);
    text += strspn(text, ASCII_SPACE);
    *len = strlen(text);
    while (*len > 0 && strchr(ASCII_SPACE, text[*len - 1]))
        --*len;
    return text;
}

#endif
