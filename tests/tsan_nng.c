/* Linked into every program of a ThreadSanitizer build, in place of suppressions.
 *
 * NNG is not instrumented, so TSan sees its mutexes but not the atomic reference counts that decide
 * who destroys them, and reports each teardown as a race. Acquiring the mutex's clock first
 * supplies that one missing edge. Mutexes that farpool destroys are checked as usual. */
#include <dlfcn.h>
#include <pthread.h>
#include <sanitizer/tsan_interface.h>
#include <string.h>

int __interceptor_pthread_mutex_destroy(pthread_mutex_t *mutex);

__attribute__((visibility("default"))) int pthread_mutex_destroy(pthread_mutex_t *mutex)
{
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "/libnng.so"))
        __tsan_acquire(mutex);
    return __interceptor_pthread_mutex_destroy(mutex);
}
