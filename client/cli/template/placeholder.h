/* The placeholders of `farpool map`, with the syntax and values of GNU parallel. */
#ifndef FARPOOL_CLI_PLACEHOLDER_H
#define FARPOOL_CLI_PLACEHOLDER_H

#include <farpool/status.h>

enum placeholder_source : uint8_t {
    SOURCE_ITEM,     /* {}: the item, or with --colsep each of its columns */
    SOURCE_COLUMN,   /* {N} */
    SOURCE_SEQUENCE, /* {#} */
};

enum path_modifier : uint8_t {
    MODIFIER_NONE,
    MODIFIER_NO_EXTENSION,          /* {.} */
    MODIFIER_BASENAME,              /* {/} */
    MODIFIER_DIRNAME,               /* {//} */
    MODIFIER_BASENAME_NO_EXTENSION, /* {/.} */
};

/* The quoting in effect at a position of a shell script. */
enum shell_quoting : uint8_t {
    QUOTING_NONE,
    QUOTING_DOUBLE, /* also arithmetic, where no field splitting occurs either */
    QUOTING_SINGLE,
    QUOTING_DOLLAR_SINGLE, /* $'...' */
};

/* The values allowed where quoting cannot keep a value from being evaluated. Stricter is larger. */
enum value_restriction : uint8_t {
    RESTRICTION_NONE,
    RESTRICTION_NO_METACHARACTERS, /* a second shell parses the value */
    RESTRICTION_INTEGER,           /* the shell evaluates it as arithmetic */
};

struct placeholder {
    size_t offset; /* in the text that contains it */
    size_t length;
    int column; /* from 1; a negative one counts from the last */
    enum placeholder_source source;
    enum path_modifier modifier;
    enum shell_quoting quoting;
    enum value_restriction restriction;
};

struct placeholder_syntax {
    const char *custom; /* -I: the only placeholder; or nullptr */
    bool has_columns;   /* --colsep: {N} is a placeholder */
};

/* Finds the first placeholder in `text` at or after `offset`. If `is_shell_script`, ${1} and ${#}
 * are shell parameters and are skipped. */
bool placeholder_find(const struct placeholder_syntax *syntax, const char *text, size_t offset,
                      bool is_shell_script, struct placeholder *found);

/* The result points into `path` or to a constant. */
fp_bytes path_modifier_apply(enum path_modifier modifier, fp_bytes path);

bool value_restriction_allows(enum value_restriction restriction, fp_bytes value);

#endif
