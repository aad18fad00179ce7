#include "client/resolver.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct resolver {
    atomic_uint reference_count; /* the owner and each lookup */
    pthread_mutex_t lock;        /* held during the callback */
    resolver_callback *callback; /* nullptr after resolver_free */
    void *owner;
};

struct name_lookup {
    struct resolver *resolver;
    void *tag;
    char host[];
};

struct resolver *resolver_new(resolver_callback *callback, void *owner)
{
    struct resolver *resolver = malloc(sizeof *resolver);
    if (resolver)
        *resolver = (struct resolver){1, PTHREAD_MUTEX_INITIALIZER, callback, owner};
    return resolver;
}

static void release_resolver(struct resolver *resolver)
{
    if (atomic_fetch_sub(&resolver->reference_count, 1) == 1) {
        pthread_mutex_destroy(&resolver->lock);
        free(resolver);
    }
}

static void *run_lookup(void *arg)
{
    struct name_lookup *lookup = arg;
    struct resolver *resolver = lookup->resolver;
    pthread_setname_np(pthread_self(), "farpool-dns");
    struct addrinfo *addresses = nullptr;
    int result = getaddrinfo(lookup->host, nullptr, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                             &addresses);
    pthread_mutex_lock(&resolver->lock);
    if (resolver->callback)
        resolver->callback(resolver->owner, lookup->tag, result == 0 ? addresses : nullptr,
                           gai_strerror(result));
    pthread_mutex_unlock(&resolver->lock);
    if (result == 0)
        freeaddrinfo(addresses);
    free(lookup);
    release_resolver(resolver);
    return nullptr;
}

int resolver_start_lookup(struct resolver *resolver, const char *host, void *tag)
{
    size_t host_size = strlen(host) + 1;
    struct name_lookup *lookup = malloc(sizeof *lookup + host_size);
    if (!lookup)
        return ENOMEM;
    *lookup = (struct name_lookup){resolver, tag};
    memcpy(lookup->host, host, host_size);
    resolver->reference_count++;

    sigset_t all_signals, previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    pthread_t thread;
    int result = pthread_create(&thread, nullptr, run_lookup, lookup);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    if (result == 0) {
        pthread_detach(thread);
    } else {
        resolver->reference_count--;
        free(lookup);
    }
    return result;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    pthread_mutex_lock(&resolver->lock);
    resolver->callback = nullptr;
    pthread_mutex_unlock(&resolver->lock);
    release_resolver(resolver);
}
