/* Prints aligned columns to stdout in bounded memory. Not thread-safe.
 *
 * Rows are printed in blocks, and a column never narrows between blocks. Widths are in bytes, so
 * text that may not be ASCII belongs in the last column. */
#ifndef FARPOOL_CLI_TABLE_H
#define FARPOOL_CLI_TABLE_H

#include "base/buffer.h"

static constexpr size_t TABLE_MAX_COLUMNS = 16;

struct table {
    size_t column_count;
    size_t widths[TABLE_MAX_COLUMNS];
    bool is_right_aligned[TABLE_MAX_COLUMNS];
    size_t gap;                  /* spaces between columns; the caller may set it */
    size_t first_visible_column; /* the caller may set it */
    struct buffer cells;         /* consecutive null-terminated strings */
    size_t cell_count;
};

/* `headings` are separated by spaces. A leading '>' right-aligns that column. */
void table_init(struct table *table, const char *headings);

/* These append the next cell. Text is escaped, and an empty string is shown as "-". */
void table_add_text(struct table *table, const char *text);
void table_add_number(struct table *table, uint64_t number);

/* Prints the remaining rows, and frees the table. */
void table_finish(struct table *table);

/* Frees the table without printing. */
void table_fini(struct table *table);

#endif
