#include "runtime/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void word_wait_while_equal(_Atomic uint32_t *word, uint32_t value)
{
    while (*word == value)
        syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void word_wake_waiter(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}
