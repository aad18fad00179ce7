#include "args/string_list.h"

#include "io/diagnostics.h"

#include <stdlib.h>

void string_list_append(struct string_list *list, const char *string)
{
    /* The capacity is implicit: it doubles whenever `count` is 0 or a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = (const char **)check_allocation(
            reallocarray((void *)list->items, 2 * list->count + 2, sizeof(char *)));
    list->items[list->count++] = string;
    list->items[list->count] = nullptr;
}

void string_list_fini(struct string_list *list)
{
    free((void *)list->items);
    *list = (struct string_list){};
}
