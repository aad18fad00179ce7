#include "daemon.h"

#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

void test_directory_create(char path[DIRECTORY_PATH_SIZE])
{
    snprintf(path, DIRECTORY_PATH_SIZE, "/tmp/fp-XXXXXX");
    assert_non_null(mkdtemp(path));
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

void test_directory_remove(const char *path)
{
    assert_int_equal(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

static void wait_until_ready(const struct daemon *daemon)
{
    fp_nanos deadline = fp_deadline(TEST_TIMEOUT);
    fp_client *client;
    while (fp_client_open(&(fp_client_options){.servers = daemon->url}, &client, nullptr) !=
           FP_OK) {
        assert_int_equal(waitpid(daemon->pid, nullptr, WNOHANG), 0);
        assert_true(fp_now() < deadline);
        fp_token_sleep(nullptr, 2 * FP_MILLISECOND);
    }
    fp_client_free(client);
}

void daemon_start(struct daemon *daemon, const char *const *flags)
{
    if (!daemon->directory[0])
        test_directory_create(daemon->directory);
    snprintf(daemon->url, sizeof daemon->url, "ipc://%s/socket", daemon->directory);
    char self[PATH_MAX] = {}, program[PATH_MAX];
    assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    snprintf(program, sizeof program, "%s/farpoold", dirname(self));

    const char *argv[32] = {program,           "--listen",    daemon->url, "--state-dir",
                            daemon->directory, "--log-level", "warn"};
    for (size_t i = 0; flags[i]; i++)
        argv[7 + i] = flags[i];
    daemon->pid = fork();
    assert_true(daemon->pid >= 0);
    if (daemon->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* in case the test crashes */
        execv(program, (char **)argv);
        _exit(127);
    }
    wait_until_ready(daemon);
}

void daemon_pause(const struct daemon *daemon)
{
    assert_int_equal(kill(daemon->pid, SIGSTOP), 0);
    assert_int_equal(waitpid(daemon->pid, nullptr, WUNTRACED), daemon->pid);
}

int daemon_wait(struct daemon *daemon, int signal)
{
    int status;
    assert_int_equal(kill(daemon->pid, signal), 0);
    assert_int_equal(waitpid(daemon->pid, &status, 0), daemon->pid);
    daemon->pid = 0;
    return status;
}

void daemon_remove(struct daemon *daemon)
{
    if (daemon->pid) {
        kill(daemon->pid, SIGCONT);
        kill(daemon->pid, SIGINT); /* a second signal skips the grace period */
        assert_int_equal(daemon_wait(daemon, SIGTERM), 0);
    }
    test_directory_remove(daemon->directory);
}
