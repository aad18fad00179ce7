/* Finds the words of a command line that an interpreter runs as code, as in `sh -c SCRIPT`. */
#ifndef FARPOOL_CLI_INLINE_SCRIPT_H
#define FARPOOL_CLI_INLINE_SCRIPT_H

#include <stddef.h>
#include <stdint.h>

enum script_language : uint8_t {
    LANGUAGE_NONE,          /* the word is not code */
    LANGUAGE_SHELL,         /* a script for a Bourne shell */
    LANGUAGE_UNKNOWN_SHELL, /* text for any shell, such as the words that ssh joins */
    LANGUAGE_OTHER,
};

struct inline_script {
    enum script_language language;
    size_t offset;         /* of the code in the word; not 0 for -cCODE or --eval=CODE */
    const char *program;   /* the interpreter's name; points into the words */
    const char *safe_form; /* the arguments of map that pass an item to such a script as data */
};

/* Sets scripts[i] for each of the `count` words. An interpreter is recognized at any position, so
 * that every wrapper is covered: env, sudo, timeout, xargs, docker exec and others. */
void inline_script_classify(const char *const *words, size_t count, struct inline_script *scripts);

/* Whether the first `length` bytes of `word` are one of the space-separated words of `list`. */
bool word_list_contains(const char *list, const char *word, size_t length);

#endif
