/* A growable array of borrowed strings. */
#ifndef FARPOOL_CLI_STRING_LIST_H
#define FARPOOL_CLI_STRING_LIST_H

#include <stddef.h>

/* Zero-initialized, it is empty and `items` is nullptr; otherwise `items` ends with nullptr. */
struct string_list {
    const char **items;
    size_t count;
};

void string_list_append(struct string_list *list, const char *string);
void string_list_fini(struct string_list *list);

#endif
