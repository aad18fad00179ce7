#include "text/name.h"

#include "text/ascii.h"
#include "text/escape.h"

bool name_is_valid(const char *name)
{
    size_t len = 0;
    while (ascii_is_letter(name[len]) || ascii_is_digit(name[len]) || name[len] == '_' ||
           (len > 0 && (name[len] == '.' || name[len] == '-')))
        len++;
    return len > 0 && len < NAME_SIZE && name[len] == '\0';
}

fp_status name_validate(const char *kind, const char *name, fp_error *error)
{
    if (name_is_valid(name))
        return FP_OK;
    return fp_error_set(error, FP_EINVAL,
                        "'%s' is not a valid %s name; use 1 to %d letters, digits, '.', '-' and "
                        "'_', not starting with '.' or '-'",
                        ESCAPED(name), kind, NAME_SIZE - 1);
}

static char normalize_character(char c)
{
    return (char)(c == '_' ? '-' : ascii_to_lower(c));
}

bool name_matches_keyword(const char *name, const char *keyword)
{
    size_t len;
    name = ascii_trim(name, &len);
    size_t matched_len = 0;
    while (matched_len < len &&
           normalize_character(name[matched_len]) == normalize_character(keyword[matched_len]))
        matched_len++;
    return matched_len == len && keyword[len] == '\0';
}
