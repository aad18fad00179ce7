#include "execution/process/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

constexpr int LARGE_PIPE_BYTES = 1 << 20; /* the default of fs.pipe-max-size */

bool descriptor_open_pipe(int fds[2], int server_index)
{
    if (pipe2(fds, O_CLOEXEC) != 0)
        return false;
    fcntl(fds[server_index], F_SETFL, O_NONBLOCK);
    return true;
}

void descriptor_enlarge_pipe(int pipe_fd)
{
    fcntl(pipe_fd, F_SETPIPE_SZ, LARGE_PIPE_BYTES);
}

void descriptor_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
