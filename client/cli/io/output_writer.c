#include "io/output_writer.h"

#include "io/diagnostics.h"
#include "io/events.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static constexpr size_t BUFFER_SIZE = 64 << 10;

/* Returns 0 or an errno value. */
static int write_all(int fd, const uint8_t *data, size_t len)
{
    int signal_before = events_get_signal();
    while (len > 0) {
        if (events_get_signal() != signal_before)
            return EINTR;
        ssize_t written = write(fd, data, len);
        if (written >= 0) {
            data += written;
            len -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

static void write_stdout(struct output_writer *writer, const uint8_t *data, size_t len)
{
    if (writer->error == 0)
        writer->error = write_all(STDOUT_FILENO, data, len);
}

void output_writer_flush(struct output_writer *writer)
{
    write_stdout(writer, writer->pending.data, writer->pending.len);
    writer->pending.len = 0;
}

void output_writer_write(struct output_writer *writer, fp_bytes bytes)
{
    if (bytes.len == 0)
        return;
    writer->is_mid_line = ((const char *)bytes.data)[bytes.len - 1] != '\n';
    if (writer->pending.len + bytes.len > BUFFER_SIZE)
        output_writer_flush(writer);
    if (bytes.len >= BUFFER_SIZE)
        write_stdout(writer, bytes.data, bytes.len);
    else
        check_memory(buffer_append(&writer->pending, bytes.data, bytes.len));
}

void output_writer_write_stderr(struct output_writer *writer, fp_bytes bytes)
{
    if (bytes.len == 0)
        return;
    output_writer_flush(writer);
    /* A closed pipe stops the work, as SIGPIPE would. Other errors cannot be reported. */
    if (writer->error != EINTR && write_all(STDERR_FILENO, bytes.data, bytes.len) == EPIPE &&
        writer->error == 0)
        writer->error = EPIPE;
}

bool output_writer_is_terminal(struct output_writer *writer)
{
    if (!writer->has_checked_terminal)
        writer->is_terminal = isatty(STDOUT_FILENO);
    writer->has_checked_terminal = true;
    return writer->is_terminal;
}

void output_writer_end_task(struct output_writer *writer)
{
    if (writer->is_mid_line && output_writer_is_terminal(writer))
        output_writer_write(writer, (fp_bytes){"\n", 1});
}

int output_writer_close(struct output_writer *writer, int exit_code)
{
    output_writer_end_task(writer);
    output_writer_flush(writer);
    buffer_fini(&writer->pending);
    switch (writer->error) {
    case 0:
        return exit_code;
    case EINTR:
        return EXIT_CANCELLED;
    case EPIPE:
        return EXIT_SIGNAL_BASE + SIGPIPE;
    default:
        return report_error("cannot write to stdout: %s", strerror(writer->error));
    }
}
