#include "execution/process/capture.h"

#include "execution/process/descriptor.h"

#include <sys/ioctl.h>
#include <unistd.h>

constexpr ssize_t BULK_READ_BYTES = 32 << 10;

int capture_open(struct capture *capture, enum stream stream)
{
    int fds[2] = {-1, -1};
    bool is_open = descriptor_open_pipe(fds, 0);
    *capture = (struct capture){stream, fds[0], false};
    return is_open ? fds[1] : -1;
}

static ssize_t transfer_chunk(struct capture *capture, struct supervisor *supervisor,
                              struct output *output)
{
    ssize_t len = read(capture->pipe_fd, supervisor->read_buffer, sizeof supervisor->read_buffer);
    if (len > 0 && output &&
        !output_append(output, capture->stream, supervisor->read_buffer, (size_t)len))
        supervisor_stop(supervisor);
    return len;
}

void capture_read(struct capture *capture, struct supervisor *supervisor, struct output *output)
{
    /* A user's pipes share a quota, so only those that carry bulk data are enlarged. */
    if (transfer_chunk(capture, supervisor, output) >= BULK_READ_BYTES && !capture->is_enlarged) {
        descriptor_enlarge_pipe(capture->pipe_fd);
        capture->is_enlarged = true;
    }
}

void capture_drain(struct capture *capture, struct supervisor *supervisor, struct output *output)
{
    /* Take the length first, since a worker's other threads may write indefinitely. */
    int pending_bytes = 0;
    ioctl(capture->pipe_fd, FIONREAD, &pending_bytes);
    for (ssize_t remaining = pending_bytes, len = 1; remaining > 0 && len > 0; remaining -= len)
        len = transfer_chunk(capture, supervisor, output);
}
