/* A real farpoold, on a socket in a temporary directory. Every function fails the test on an
 * error. */
#ifndef FARPOOL_TESTS_DAEMON_H
#define FARPOOL_TESTS_DAEMON_H

#include <farpool/client.h>

#include <sys/types.h>

constexpr fp_nanos TEST_TIMEOUT = 60 * FP_SECOND; /* only a failing test waits this long */
constexpr size_t DIRECTORY_PATH_SIZE = 32;

void test_directory_create(char path[DIRECTORY_PATH_SIZE]);
void test_directory_remove(const char *path);

struct daemon {
    pid_t pid; /* 0 when it is not running */
    char directory[DIRECTORY_PATH_SIZE];
    char url[64];
};

/* Starts a zero-initialized or exited daemon, and returns once it responds. `flags` ends with
 * nullptr. */
void daemon_start(struct daemon *daemon, const char *const *flags);

/* Returns once it has stopped. SIGCONT resumes it. */
void daemon_pause(const struct daemon *daemon);

/* Sends `signal`, unless it is 0, and returns the wait status. */
int daemon_wait(struct daemon *daemon, int signal);

/* Asserts a clean exit if it is still running, and removes its directory. */
void daemon_remove(struct daemon *daemon);

#endif
