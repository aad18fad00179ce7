/* The messages between the server and a supervisor, over a stream socket.
 *
 * The server sends a launch, with the program's descriptors attached. The supervisor sends a report
 * once the program and all its descendants have exited, and then accepts another launch. End of
 * file from the server, by shutdown or by death, makes it terminate them, report and exit. */
#ifndef FARPOOL_EXECUTION_PROCESS_LAUNCH_H
#define FARPOOL_EXECUTION_PROCESS_LAUNCH_H

#include "base/buffer.h"
#include "config/function_policy.h"

static constexpr char SELF_EXECUTABLE[] = "/proc/self/exe"; /* unaffected by a package upgrade */
constexpr int LAUNCH_MAX_DESCRIPTORS = 4;

/* How long a command's descendants may keep working after its first process has exited. */
constexpr int LAUNCH_MAX_LINGER_SECONDS = 10;

enum launch_tag : char {
    LAUNCH_ARGUMENT = 'a',
    LAUNCH_VARIABLE = 'e',  /* NAME=value; the last with a given NAME takes effect */
    LAUNCH_DIRECTORY = 'd', /* each is passed to chdir, in order */
    LAUNCH_WRITABLE = 'w',  /* a path that a strict sandbox leaves writable */

    /* The first message to a confined supervisor has these, and starts no program. */
    POLICY_USE_MOUNTS = 'M', /* empty; without it, Landlock protects the paths */
    POLICY_HIDDEN = 'H',
    POLICY_HIDDEN_IF_PRESENT = 'I',
    POLICY_READ_ONLY = 'R',
    POLICY_WORKING_DIRECTORY = 'W',
    POLICY_PRIVATE_ROOT = 'P',
};

/* For a whole process tree; 0 is no limit. */
struct resource_limits {
    uint64_t memory_bytes;
    uint32_t max_processes;
};

enum resource_violation : uint8_t {
    VIOLATION_NONE,
    VIOLATION_MEMORY,
    VIOLATION_CONTAINER_MEMORY,
    VIOLATION_PROCESSES,
};

struct resource_usage {
    uint64_t peak_memory_bytes;
    enum resource_violation violation;
    uint64_t violated_limit;
};

/* Zero-initialize it. */
struct launch {
    struct buffer strings; /* each is a tag, its text and a NUL */
    bool is_incomplete;    /* an allocation failed */
    bool should_linger;    /* let descendants finish after the first process exits */
    enum sandbox_level sandbox;
    struct resource_limits limits; /* not sent: the server enforces them */
};

/* The program's descriptors 0 to count - 1. */
struct launch_descriptors {
    int fds[LAUNCH_MAX_DESCRIPTORS + 1];
    int count;
    bool has_cgroup; /* fds[count] is the cgroup.procs file of the cgroup to join */
};

enum launch_result : uint8_t {
    LAUNCH_STARTED,
    LAUNCH_SPAWN_FAILED,
    LAUNCH_CHDIR_FAILED,
    LAUNCH_EXEC_FAILED,
    LAUNCH_CONFINEMENT_FAILED,
    LAUNCH_SUPERVISOR_DIED, /* never sent: the server infers it */
};

struct launch_report {
    enum launch_result result;
    bool was_stopped;      /* the server's stop request arrived while the program was running */
    bool linger_timed_out; /* descendants were still working after LAUNCH_MAX_LINGER_SECONDS */
    int error_number;      /* the errno value of a failure */
    int wait_status;       /* with LAUNCH_STARTED */
    uint64_t cpu_us;
    struct resource_usage usage; /* the supervisor sets only the largest process's peak */
    bool is_exiting;             /* the supervisor accepts no further launch */
    char error_message[256];     /* with LAUNCH_CONFINEMENT_FAILED, in place of error_number */
};

/* `text` contains no NUL. */
void launch_add(struct launch *launch, enum launch_tag tag, fp_bytes text);
void launch_add_string(struct launch *launch, enum launch_tag tag, const char *text);

/* Adds `directory` unless it is empty, and sets PWD if it is absolute. */
void launch_add_directory(struct launch *launch, fp_bytes directory);

/* Sets the sandbox, the writable paths and the limits. */
void launch_apply_policy(struct launch *launch, const struct function_policy *policy);

/* Returns the first string with `tag` after `previous`, which is nullptr or an earlier result.
 * Returns nullptr if there is none. */
char *launch_get_next(const struct launch *launch, enum launch_tag tag, const char *previous);

void launch_fini(struct launch *launch);

/* Both block, and return false on failure. launch_receive reuses the memory of `launch`, and its
 * caller closes the descriptors. */
[[nodiscard]] bool launch_send(int socket_fd, const struct launch *launch,
                               const struct launch_descriptors *descriptors);
[[nodiscard]] bool launch_receive(int socket_fd, struct launch *launch,
                                  struct launch_descriptors *descriptors);

#endif
