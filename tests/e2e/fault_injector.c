/* Preloaded into a server to inject failures. FAULT_INJECTOR_FILE names a file that holds a
 * struct fault_settings, which the test rewrites while the server runs. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t allocation_count, size_t size);
void *__libc_realloc(void *memory, size_t size);

struct fault_settings {
    unsigned char fail_thread_creation;
    unsigned char allocation_failure_period; /* every Nth allocation fails; 0 for none */
};

static const volatile struct fault_settings *settings;

__attribute__((constructor)) static void map_settings(void)
{
    const char *path = getenv("FAULT_INJECTOR_FILE");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return;
    settings = mmap(nullptr, sizeof *settings, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    unsetenv("FAULT_INJECTOR_FILE"); /* child processes get no injected failures */
}

static bool should_fail_allocation(void)
{
    static atomic_uint allocation_count;
    unsigned period = settings ? settings->allocation_failure_period : 0;
    if (period == 0 || ++allocation_count % period != 0)
        return false;
    errno = ENOMEM;
    return true;
}

EXPORTED void *malloc(size_t size)
{
    return should_fail_allocation() ? nullptr : __libc_malloc(size);
}

EXPORTED void *calloc(size_t nmemb, size_t size)
{
    return should_fail_allocation() ? nullptr : __libc_calloc(nmemb, size);
}

EXPORTED void *realloc(void *ptr, size_t size)
{
    return should_fail_allocation() ? nullptr : __libc_realloc(ptr, size);
}

EXPORTED int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
                            void *(*start_routine)(void *), void *arg)
{
    if (settings && settings->fail_thread_creation)
        return EAGAIN;
    __typeof__(pthread_create) *real_create =
        (__typeof__(pthread_create) *)dlsym(RTLD_NEXT, __func__);
    return real_create(newthread, attr, start_routine, arg);
}
