#include "io/stdin_reader.h"

#include "io/diagnostics.h"
#include "text/quantity.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

static constexpr size_t READ_SIZE = 256 << 10;

bool stdin_is_background_terminal(void)
{
    pid_t foreground_group = tcgetpgrp(STDIN_FILENO);
    return foreground_group > 0 && foreground_group != getpgrp();
}

void stdin_reopen(const char *path, int flags)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | flags);
    if (fd >= 0) {
        dup2(fd, STDIN_FILENO);
        close(fd);
    }
}

fp_status stdin_try_read(struct buffer *buffer, size_t max_length, bool *at_eof, fp_error *error)
{
    check_memory(buffer_reserve(buffer, max_length));
    ssize_t length = read(STDIN_FILENO, buffer->data + buffer->len, max_length);
    if (length > 0)
        buffer->len += (size_t)length;
    else if (length == 0)
        *at_eof = true;
    else if (errno != EAGAIN && errno != EINTR && !(errno == EIO && stdin_is_background_terminal()))
        return fp_error_set(error, FP_EIO, "cannot read stdin: %s", strerror(errno));
    return FP_OK;
}

fp_status stdin_read(struct buffer *buffer, size_t max_length, bool *at_eof, fp_error *error)
{
    size_t old_length = buffer->len;
    fp_status status = stdin_try_read(buffer, max_length, at_eof, error);
    if (status == FP_OK && !*at_eof && buffer->len == old_length) {
        if (stdin_is_background_terminal())
            return fp_error_set(
                error, FP_EIO,
                "cannot read stdin: it is a terminal, and this process is in the background");
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    }
    return status;
}

fp_status stdin_read_task_input(fp_client *client, fp_task *task, struct buffer *storage,
                                fp_error *error)
{
    uint64_t max_payload = fp_client_get_max_payload(client);
    fp_status status = FP_OK;
    for (bool at_eof = false; status == FP_OK && !at_eof;) {
        status = stdin_read(storage, READ_SIZE, &at_eof, error);
        char limit[QUANTITY_TEXT_SIZE];
        if (storage->len > max_payload)
            return fp_error_set(error, FP_ELIMIT, "stdin exceeds the server's --max-payload (%s)%s",
                                size_format(max_payload, limit),
                                task->argv ? "; without --key, run streams input of any size" : "");
    }
    task->input = (fp_bytes){storage->data, storage->len};
    return status;
}
