#include "view/table.h"

#include "io/diagnostics.h"
#include "text/escape.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static constexpr size_t ROWS_PER_BLOCK = 2000;
static constexpr size_t CELL_SIZE = 512;

static void print_spaces(size_t count)
{
    while (count-- > 0)
        putchar_unlocked(' ');
}

static void print_rows(struct table *table)
{
    const char *cell = (const char *)table->cells.data;
    for (size_t i = 0; i < table->cell_count; i++, cell += strlen(cell) + 1) {
        size_t column = i % table->column_count;
        if (column < table->first_visible_column)
            continue;
        size_t padding = table->widths[column] - strlen(cell);
        print_spaces(table->is_right_aligned[column] ? padding : 0);
        fputs_unlocked(cell, stdout);
        if (column + 1 == table->column_count)
            putchar_unlocked('\n');
        else
            print_spaces(table->is_right_aligned[column] ? table->gap : padding + table->gap);
    }
    table->cells.len = 0;
    table->cell_count = 0;
}

static void add_cell(struct table *table, const char *text, size_t len)
{
    size_t column = table->cell_count++ % table->column_count;
    if (len > table->widths[column])
        table->widths[column] = len;
    check_memory(buffer_append(&table->cells, text, len) && buffer_append(&table->cells, "", 1));
    if (table->cell_count == table->column_count * ROWS_PER_BLOCK)
        print_rows(table);
}

void table_init(struct table *table, const char *headings)
{
    *table = (struct table){.column_count = 1, .gap = 2};
    for (const char *c = headings; *c; c++)
        table->column_count += *c == ' ';
    assert(table->column_count <= TABLE_MAX_COLUMNS);
    for (size_t column = 0; column < table->column_count; column++) {
        table->is_right_aligned[column] = *headings == '>';
        headings += table->is_right_aligned[column];
        size_t len = strcspn(headings, " ");
        add_cell(table, headings, len);
        headings += len + 1;
    }
}

void table_add_text(struct table *table, const char *text)
{
    char escaped[CELL_SIZE];
    escape_string(*text ? text : "-", escaped, sizeof escaped);
    add_cell(table, escaped, strlen(escaped));
}

void table_add_number(struct table *table, uint64_t number)
{
    char text[24];
    add_cell(table, text, (size_t)snprintf(text, sizeof text, "%" PRIu64, number));
}

void table_finish(struct table *table)
{
    print_rows(table);
    table_fini(table);
}

void table_fini(struct table *table)
{
    buffer_fini(&table->cells);
}
