/* Preloaded into a server, adds 2 ms to each fsync and fdatasync. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int sync_after_delay(long syscall_number, int fd)
{
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, nullptr);
    return (int)syscall(syscall_number, fd);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
__attribute__((visibility("default"))) int fsync(int fd)
{
    return sync_after_delay(SYS_fsync, fd);
}

__attribute__((visibility("default"))) int fdatasync(int fd)
{
    return sync_after_delay(SYS_fdatasync, fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
