/* Status codes, errors and the value types common to all farpool headers. */
#ifndef FARPOOL_STATUS_H
#define FARPOOL_STATUS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FP_API __attribute__((visibility("default")))
#define FP_MUST_CHECK __attribute__((warn_unused_result))

/* New rows go at the end: the values are part of the ABI. */
#define FP_STATUS_TABLE(ROW)                                                                       \
    ROW(FP_OK, "success")                                                                          \
    ROW(FP_EINVAL, "invalid argument")                                                             \
    ROW(FP_ENOMEM, "out of memory")                                                                \
    ROW(FP_ETHREAD, "cannot start a thread")                                                       \
    ROW(FP_EFULL, "no room for the task")                                                          \
    ROW(FP_ESHUTDOWN, "shut down")                                                                 \
    ROW(FP_ETIMEDOUT, "the wait timed out")                                                        \
    ROW(FP_EINTERRUPTED, "the wait was interrupted")                                               \
    ROW(FP_ECANCELLED, "the task was cancelled")                                                   \
    ROW(FP_EFAILED, "the task failed")                                                             \
    ROW(FP_EDEADLOCK, "the call would wait for itself")                                            \
    ROW(FP_ESTATE, "not possible in the current state")                                            \
    ROW(FP_EUNAVAILABLE, "the server is unavailable")                                              \
    ROW(FP_EUNAUTHENTICATED, "the token is missing or not accepted")                               \
    ROW(FP_EDENIED, "the token's role does not allow this")                                        \
    ROW(FP_ENOTFOUND, "not found")                                                                 \
    ROW(FP_EEXPIRED, "the handle has expired")                                                     \
    ROW(FP_EEXISTS, "already exists")                                                              \
    ROW(FP_ELIMIT, "over a limit")                                                                 \
    ROW(FP_EPROTOCOL, "the peer broke the protocol")                                               \
    ROW(FP_EIO, "input or output failed")

#define FP_STATUS_ENUMERATOR(name, text) name,
typedef enum fp_status {
    FP_STATUS_TABLE(FP_STATUS_ENUMERATOR)
} fp_status;
#undef FP_STATUS_ENUMERATOR

/* A status with a human-readable message. Functions that take one fill it only on failure, and
 * accept NULL. */
typedef struct fp_error {
    fp_status status;
    char message[508];
} fp_error;

/* Borrowed bytes. `data` may be NULL when `len` is 0. */
typedef struct fp_bytes {
    const void *data;
    size_t len;
} fp_bytes;

/* A duration, or an instant on the monotonic clock. */
typedef int64_t fp_nanos;
#define FP_MICROSECOND INT64_C(1000)
#define FP_MILLISECOND INT64_C(1000000)
#define FP_SECOND INT64_C(1000000000)
#define FP_FOREVER INT64_MAX

/* Returns a static string. Thread-safe. */
FP_API const char *fp_status_text(fp_status status);

/* Fills `error`, unless it is NULL, and returns `status`. A long message is truncated. No argument
 * may point into `error`. Thread-safe. */
FP_API fp_status fp_error_set(fp_error *error, fp_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#ifdef __clang_analyzer__ /* tells the analyzer that `status` is returned */
#define fp_error_set(error, status, ...)                                                           \
    ({                                                                                             \
        fp_status given_ = (status);                                                               \
        (fp_error_set)((error), given_, __VA_ARGS__);                                              \
        given_;                                                                                    \
    })
#endif

#ifdef __cplusplus
}
#endif

#endif
