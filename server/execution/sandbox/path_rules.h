/* The paths that a sandbox protects. Not thread-safe while paths are being added. */
#ifndef FARPOOL_EXECUTION_SANDBOX_PATH_RULES_H
#define FARPOOL_EXECUTION_SANDBOX_PATH_RULES_H

#include <farpool/status.h>

enum path_access : uint8_t {
    PATH_HIDDEN,
    PATH_READ_ONLY,
    PATH_WRITABLE,
    PATH_WORKING_DIRECTORY, /* grants nothing; programs expect to list it */
};

struct path_rule {
    char *path; /* canonical */
    enum path_access access;
    bool is_directory;
};

/* Zero-initialize it. */
struct path_rules {
    struct path_rule *items;
    size_t count;
};

/* Adds the canonical form of `path`. Returns false with errno set if it cannot be resolved. */
bool path_rules_add(struct path_rules *rules, const char *path, enum path_access access);

void path_rules_fini(struct path_rules *rules);

/* Whether the canonical `path` is `directory` or is below it. */
bool path_is_within(const char *path, const char *directory);

/* Whether `path` is within a rule with `access`. */
bool path_rules_cover(const struct path_rules *rules, const char *path, enum path_access access);

static inline bool path_rule_is_protective(const struct path_rule *rule)
{
    return rule->access == PATH_HIDDEN || rule->access == PATH_READ_ONLY;
}

/* Whether `rule` is protective and is not below a hidden directory. */
bool path_rules_is_effective(const struct path_rules *rules, const struct path_rule *rule);

/* Whether `path` is a protected path or one of its ancestors. */
bool path_rules_has_protected_within(const struct path_rules *rules, const char *path);

/* Calls `visit` once for each proper ancestor of an effective rule, including "/", until it returns
 * false. Returns whether every call returned true. */
bool path_rules_for_each_ancestor(const struct path_rules *rules,
                                  bool (*visit)(void *arg, const char *path), void *arg);

#endif
