#include "execution/process/program.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct program {
    const struct launch *launch;
    const struct launch_descriptors *descriptors;
    const struct sandbox *sandbox;
    struct launch_report *report;
    char **argv;
};

/* Returns an array to free: the elements of `prefix`, the strings with `tag`, then nullptr. */
static char **collect_strings(char *const *prefix, const struct launch *launch, enum launch_tag tag,
                              size_t *count)
{
    struct buffer list = {};
    bool is_complete = true;
    for (; prefix && *prefix; prefix++)
        is_complete &= buffer_append(&list, prefix, sizeof *prefix);
    char *text = nullptr;
    do {
        text = launch_get_next(launch, tag, text);
        is_complete &= buffer_append(&list, &text, sizeof text);
    } while (text);
    if (!is_complete) {
        buffer_fini(&list);
        return nullptr;
    }
    *count = list.len / sizeof text - 1;
    return (char **)list.data;
}

static int compare_names(const char *left, const char *right)
{
    return strncmp(left, right, strcspn(left, "=") + 1);
}

/* Returns the offset of `variable` in `strings`, or 0 for an inherited variable. */
static size_t get_precedence(const char *variable, const struct buffer *strings)
{
    uintptr_t offset = (uintptr_t)variable - (uintptr_t)strings->data;
    return offset < strings->len ? offset : 0;
}

static int compare_variables(const void *left, const void *right, void *strings)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    int order = compare_names(a, b);
    size_t a_precedence = get_precedence(a, strings), b_precedence = get_precedence(b, strings);
    return order ? order : (a_precedence > b_precedence) - (a_precedence < b_precedence);
}

static char **build_environment(const struct launch *launch)
{
    size_t count, unique_count = 0;
    char **list = collect_strings(environ, launch, LAUNCH_VARIABLE, &count);
    if (!list || !launch_get_next(launch, LAUNCH_VARIABLE, nullptr))
        return list;
    qsort_r(list, count, sizeof *list, compare_variables, (void *)&launch->strings);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_names(list[i], list[i + 1]) != 0)
            list[unique_count++] = list[i];
    list[unique_count] = nullptr;
    return list;
}

/* Runs in the child of vfork, so it only makes system calls. Returns only on failure. */
static enum launch_result exec_program(const struct program *program)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    const struct launch_descriptors *descriptors = program->descriptors;
    if ((descriptors->has_cgroup && write(descriptors->fds[descriptors->count], "0", 1) != 1) ||
        (program->sandbox && !sandbox_enter(program->sandbox)))
        return LAUNCH_CONFINEMENT_FAILED;
    /* The supervisor keeps descriptors 0 to 3 open, so dup2 overwrites no source. */
    for (int i = 0; i < descriptors->count; i++)
        if (dup2(descriptors->fds[i], i) < 0)
            return LAUNCH_SPAWN_FAILED;
    for (char *path = nullptr; (path = launch_get_next(program->launch, LAUNCH_DIRECTORY, path));)
        if (chdir(path) != 0)
            return LAUNCH_CHDIR_FAILED;
    sigset_t empty_mask;
    sigemptyset(&empty_mask);
    sigprocmask(SIG_SETMASK, &empty_mask, nullptr);
    execvp(program->argv[0], program->argv);
    return LAUNCH_EXEC_FAILED;
}

/* posix_spawn makes over 100 system calls for signals, and cannot set a parent-death signal.
 * NOLINTBEGIN(*.insecureAPI.vfork,*-unix.Vfork,bugprone-unsafe-functions) */
[[gnu::noinline]] static pid_t spawn_program(const struct program *program)
{
    pid_t pid = vfork();
    if (pid == 0) {
        program->report->result = exec_program(program);
        program->report->error_number = errno;
        _exit(EXIT_FAILURE);
    }
    return pid;
}
/* NOLINTEND(*.insecureAPI.vfork,*-unix.Vfork,bugprone-unsafe-functions) */

pid_t program_start(const struct launch *launch, const struct launch_descriptors *descriptors,
                    const struct sandbox *sandbox, struct launch_report *report)
{
    size_t argc;
    struct program program = {launch, descriptors, sandbox, report,
                              collect_strings(nullptr, launch, LAUNCH_ARGUMENT, &argc)};
    char **environment = build_environment(launch);
    pid_t pid = -1;
    if (program.argv && environment) {
        /* execvp searches the PATH in `environ`, which must be the program's. */
        char **saved_environment = environ;
        environ = environment;
        pid = spawn_program(&program);
        environ = saved_environment;
    }
    if (pid < 0)
        *report = (struct launch_report){LAUNCH_SPAWN_FAILED, .error_number = errno};
    free(program.argv);
    free(environment);
    return pid;
}
