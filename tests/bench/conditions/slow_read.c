/* Preloaded into a server, adds 8 ms to each pread while the file SLOW_READ_FILE exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static constexpr long DELAY_NANOSECONDS = 8'000'000;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
[[gnu::visibility("default")]] ssize_t pread64(int fd, void *buffer, size_t size, off64_t offset)
{
    const char *path = getenv("SLOW_READ_FILE");
    if (path != nullptr && access(path, F_OK) == 0)
        nanosleep(&(struct timespec){.tv_nsec = DELAY_NANOSECONDS}, nullptr);
    return syscall(SYS_pread64, fd, buffer, size, offset);
}

[[gnu::visibility("default")]] ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    return pread64(fd, buffer, size, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
