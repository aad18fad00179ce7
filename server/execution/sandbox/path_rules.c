#include "execution/sandbox/path_rules.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool path_rules_add(struct path_rules *rules, const char *path, enum path_access access)
{
    struct path_rule *items = reallocarray(rules->items, rules->count + 1, sizeof *items);
    if (!items)
        return false;
    rules->items = items;
    struct stat info;
    char *canonical_path = stat(path, &info) == 0 ? realpath(path, nullptr) : nullptr;
    if (canonical_path)
        items[rules->count++] = (struct path_rule){canonical_path, access, S_ISDIR(info.st_mode)};
    return canonical_path;
}

void path_rules_fini(struct path_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        free(rules->items[i].path);
    free(rules->items);
    *rules = (struct path_rules){};
}

bool path_is_within(const char *path, const char *directory)
{
    size_t len = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, len) == 0 && (path[len] == '\0' || path[len] == '/');
}

bool path_rules_cover(const struct path_rules *rules, const char *path, enum path_access access)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rules->items[i].access == access && path_is_within(path, rules->items[i].path))
            return true;
    return false;
}

bool path_rules_is_effective(const struct path_rules *rules, const struct path_rule *rule)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct path_rule *other = &rules->items[i];
        if (other->access != PATH_HIDDEN || !path_is_within(rule->path, other->path))
            continue;
        bool is_same_path = strcmp(other->path, rule->path) == 0;
        if (!is_same_path || other < rule || rule->access != PATH_HIDDEN)
            return false;
    }
    return path_rule_is_protective(rule);
}

bool path_rules_has_protected_within(const struct path_rules *rules, const char *path)
{
    for (size_t i = 0; i < rules->count; i++)
        if (path_rule_is_protective(&rules->items[i]) && path_is_within(rules->items[i].path, path))
            return true;
    return false;
}

static bool is_ancestor_of_earlier_rule(const struct path_rules *rules, size_t index,
                                        const char *path)
{
    for (size_t i = 0; i < index; i++) {
        const struct path_rule *rule = &rules->items[i];
        if (path_is_within(rule->path, path) && strcmp(rule->path, path) != 0 &&
            path_rules_is_effective(rules, rule))
            return true;
    }
    return false;
}

bool path_rules_for_each_ancestor(const struct path_rules *rules,
                                  bool (*visit)(void *arg, const char *path), void *arg)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (!path_rules_is_effective(rules, &rules->items[i]))
            continue;
        const char *path = rules->items[i].path;
        assert(path);
        for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
            char ancestor[PATH_MAX];
            size_t len = slash == path ? 1 : (size_t)(slash - path);
            memcpy(ancestor, path, len);
            ancestor[len] = '\0';
            if (!is_ancestor_of_earlier_rule(rules, i, ancestor) && !visit(arg, ancestor))
                return false;
        }
    }
    return true;
}
