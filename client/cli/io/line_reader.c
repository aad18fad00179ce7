#include "io/line_reader.h"

#include "io/stdin_reader.h"
#include "text/quantity.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr size_t READ_SIZE = 64 << 10;

static uint8_t get_separator(const struct line_reader *reader)
{
    return reader->null_separated ? '\0' : '\n';
}

static bool has_prefix(fp_bytes text, const char *prefix)
{
    return text.len >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

/* Strips a BOM and trailing CRs, and sets `line->error`. Returns false for a blank line. */
static bool normalize_line(struct line *line)
{
    const char *text = line->text.data;
    const char *end = text + line->text.len;
    if (has_prefix(line->text, "\xEF\xBB\xBF"))
        text += 3;
    while (end > text && end[-1] == '\r')
        end--;
    line->text = (fp_bytes){text, (size_t)(end - text)};

    if (memchr(text, '\0', line->text.len))
        line->error = "contains a NUL byte; if NUL separates the items, use -0";
    else if (memchr(text, '\r', line->text.len))
        line->error = "contains a carriage return; if it separates lines, "
                      "convert the input with tr '\\r' '\\n'; to keep it, use -0";

    while (text < end && (*text == ' ' || *text == '\t'))
        text++;
    return text < end;
}

bool line_reader_next(struct line_reader *reader, struct line *line)
{
    while (reader->read_position < reader->buffer.len) {
        const uint8_t *first = reader->buffer.data + reader->read_position;
        size_t remaining = reader->buffer.len - reader->read_position;
        const uint8_t *end = memchr(first + reader->scanned_length, get_separator(reader),
                                    remaining - reader->scanned_length);
        if (!end && !reader->at_eof) {
            reader->scanned_length = remaining;
            return false;
        }
        size_t len = end ? (size_t)(end - first) : remaining;
        reader->scanned_length = 0;
        reader->read_position += end ? len + 1 : len;
        *line = (struct line){.text = {first, len}, .number = ++reader->line_number};
        if (reader->null_separated || normalize_line(line))
            return true;
    }
    return false;
}

static fp_status read_block(struct line_reader *reader, fp_error *error)
{
    struct buffer *buffer = &reader->buffer;
    if (reader->read_position > buffer->len / 2) {
        buffer->len -= reader->read_position;
        memmove(buffer->data, buffer->data + reader->read_position, buffer->len);
        reader->read_position = 0;
    }
    if (reader->scanned_length > reader->max_length + sizeof "\xEF\xBB\xBF\r") {
        char size[QUANTITY_TEXT_SIZE];
        return fp_error_set(error, FP_ELIMIT, "line %" PRIu64 " of stdin exceeds %s (%s)",
                            reader->line_number + 1, reader->limit_name,
                            size_format(reader->max_length, size));
    }
    size_t old_len = buffer->len;
    fp_status status = stdin_read(buffer, READ_SIZE, &reader->at_eof, error);
    reader->byte_count += buffer->len - old_len;
    for (size_t i = old_len; reader->counts_lines && i < buffer->len; i++)
        reader->separator_count += buffer->data[i] == get_separator(reader);

    fp_bytes head = {buffer->data, buffer->len};
    if (!reader->null_separated && reader->line_number == 0 &&
        (has_prefix(head, "\xFF\xFE") || has_prefix(head, "\xFE\xFF")))
        return fp_error_set(error, FP_EINVAL,
                            "stdin is UTF-16; pass it through 'iconv -f UTF-16 -t UTF-8'");
    return status;
}

fp_status line_reader_fill(struct line_reader *reader, fp_error *error)
{
    fp_status status = read_block(reader, error);
    if (status != FP_OK) {
        reader->at_eof = true;
        reader->read_position = reader->buffer.len;
    }
    return status;
}

bool line_reader_estimate_remaining(const struct line_reader *reader, uint64_t *remaining)
{
    double total = (double)reader->separator_count;
    if (!reader->at_eof) {
        struct stat file;
        if (fstat(STDIN_FILENO, &file) != 0 || !S_ISREG(file.st_mode) || reader->byte_count == 0)
            return false;
        total *= (double)file.st_size / (double)reader->byte_count;
    }
    *remaining = (uint64_t)total > reader->line_number ? (uint64_t)total - reader->line_number : 0;
    return true;
}

void line_reader_fini(struct line_reader *reader)
{
    buffer_fini(&reader->buffer);
}
