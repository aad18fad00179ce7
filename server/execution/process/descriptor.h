/* Pipes to and from a supervised program. Thread-safe. */
#ifndef FARPOOL_EXECUTION_PROCESS_DESCRIPTOR_H
#define FARPOOL_EXECUTION_PROCESS_DESCRIPTOR_H

/* Opens a pipe in which only fds[server_index] is non-blocking. Returns false with errno set on
 * failure. */
[[nodiscard]] bool descriptor_open_pipe(int fds[2], int server_index);

/* Raises a pipe's capacity for bulk data, if the user's quota allows. */
void descriptor_enlarge_pipe(int pipe_fd);

/* Closes `*fd` unless it is -1, and sets it to -1. */
void descriptor_close(int *fd);

#endif
