#include "execution/process/launch.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Precedes the strings on the socket. */
struct launch_header {
    size_t strings_size;
    enum sandbox_level sandbox;
    bool should_linger, has_cgroup;
};

union descriptor_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE((LAUNCH_MAX_DESCRIPTORS + 1) * sizeof(int))];
};

static void add_with_prefix(struct launch *launch, enum launch_tag tag, const char *prefix,
                            fp_bytes text)
{
    struct buffer *strings = &launch->strings;
    char tag_byte = (char)tag;
    if (!buffer_append(strings, &tag_byte, 1) || !buffer_append(strings, prefix, strlen(prefix)) ||
        !buffer_append(strings, text.data, text.len) || !buffer_append(strings, "", 1))
        launch->is_incomplete = true;
}

void launch_add(struct launch *launch, enum launch_tag tag, fp_bytes text)
{
    add_with_prefix(launch, tag, "", text);
}

void launch_add_string(struct launch *launch, enum launch_tag tag, const char *text)
{
    add_with_prefix(launch, tag, text, (fp_bytes){"", 0});
}

void launch_add_directory(struct launch *launch, fp_bytes directory)
{
    if (directory.len == 0)
        return;
    launch_add(launch, LAUNCH_DIRECTORY, directory);
    if (*(const char *)directory.data == '/')
        add_with_prefix(launch, LAUNCH_VARIABLE, "PWD=", directory);
}

void launch_apply_policy(struct launch *launch, const struct function_policy *policy)
{
    launch->sandbox = policy->sandbox;
    launch->limits = (struct resource_limits){policy->memory_bytes, policy->max_processes};
    for (size_t i = 0; i < policy->writable_path_count; i++)
        launch_add_string(launch, LAUNCH_WRITABLE, policy->writable_paths[i]);
}

char *launch_get_next(const struct launch *launch, enum launch_tag tag, const char *previous)
{
    char *strings = (char *)launch->strings.data;
    size_t offset = previous ? (size_t)(previous - strings) + strlen(previous) + 1 : 0;
    for (; !launch->is_incomplete && offset < launch->strings.len;
         offset += strlen(strings + offset) + 1)
        if (strings[offset] == (char)tag)
            return strings + offset + 1;
    return nullptr;
}

void launch_fini(struct launch *launch)
{
    buffer_fini(&launch->strings);
}

bool launch_send(int socket_fd, const struct launch *launch,
                 const struct launch_descriptors *descriptors)
{
    assert(descriptors->count > 0 && descriptors->count <= LAUNCH_MAX_DESCRIPTORS);
    size_t size = launch->strings.len,
           fds_size = (size_t)(descriptors->count + descriptors->has_cgroup) * sizeof(int);
    struct launch_header header = {};
    header.strings_size = size;
    header.sandbox = launch->sandbox;
    header.should_linger = launch->should_linger;
    header.has_cgroup = descriptors->has_cgroup;
    union descriptor_message rights = {.bytes = {}};
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    rights.header.cmsg_len = CMSG_LEN(fds_size);
    memcpy(CMSG_DATA(&rights.header), descriptors->fds, fds_size);
    struct msghdr message = {
        .msg_iov = (struct iovec[]){{&header, sizeof header}, {launch->strings.data, size}},
        .msg_iovlen = 2,
        .msg_control = &rights,
        .msg_controllen = CMSG_SPACE(fds_size),
    };
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL));
    for (size_t offset = (size_t)sent - sizeof header; sent > 0 && offset < size;
         offset += (size_t)sent)
        sent = TEMP_FAILURE_RETRY(
            send(socket_fd, launch->strings.data + offset, size - offset, MSG_NOSIGNAL));
    return sent > 0;
}

bool launch_receive(int socket_fd, struct launch *launch, struct launch_descriptors *descriptors)
{
    struct launch_header header;
    union descriptor_message rights;
    struct msghdr message = {
        .msg_iov = &(struct iovec){&header, sizeof header},
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN(sizeof descriptors->fds),
    };
    if (recvmsg(socket_fd, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof header ||
        !CMSG_FIRSTHDR(&message) || message.msg_flags & MSG_CTRUNC)
        return false;
    size_t fds_size = rights.header.cmsg_len - CMSG_LEN(0);
    memcpy(descriptors->fds, CMSG_DATA(&rights.header), fds_size);
    descriptors->has_cgroup = header.has_cgroup;
    descriptors->count = (int)(fds_size / sizeof(int)) - header.has_cgroup;

    launch->sandbox = header.sandbox;
    launch->is_incomplete = false;
    launch->should_linger = header.should_linger;
    launch->strings.len = 0;
    if (!buffer_reserve(&launch->strings, header.strings_size))
        return false;
    launch->strings.len = header.strings_size;
    return recv(socket_fd, launch->strings.data, header.strings_size, MSG_WAITALL) ==
           (ssize_t)header.strings_size;
}
