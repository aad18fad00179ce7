/* Identifies the server and the supervisor that a process descends from, even after both died.
 *
 * The tag is the value of RLIMIT_LOCKS, which Linux has not enforced since 2.4.25. Unlike a
 * session, a descriptor or a variable, it survives setsid, closefrom and `env -i`. Thread-safe. */
#ifndef FARPOOL_EXECUTION_PROCESS_PROCESS_TAG_H
#define FARPOOL_EXECUTION_PROCESS_PROCESS_TAG_H

#include <stdint.h>
#include <sys/types.h>

struct process_tag {
    uint64_t server_id; /* 0 if the process has no tag */
    pid_t supervisor_pid;
    bool is_confined;
};

/* Returns an id that is the same for each server that opens the file `lock_fd`, and differs for a
 * copy of that file. Never 0. */
uint64_t process_tag_get_server_id(int lock_fd);

/* Tags the calling process and its future descendants. Returns false with errno set on failure. */
bool process_tag_set(struct process_tag tag);

/* Returns false if there is no process `pid`, or it is hidden. */
[[nodiscard]] bool process_tag_get(pid_t pid, struct process_tag *tag);

#endif
