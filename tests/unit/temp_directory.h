/* A temporary directory for each test, and assertions on statuses and error messages. */
#ifndef FARPOOL_TESTS_TEMP_DIRECTORY_H
#define FARPOOL_TESTS_TEMP_DIRECTORY_H

#include "text/file.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

static char temp_directory[32];
static fp_error last_error;

#define assert_contains(text, substring) check_contains((text), (substring), __FILE__, __LINE__)

/* For calls that fill `last_error`. */
#define assert_succeeds(call) check_succeeds((call), __FILE__, __LINE__)
#define assert_refused(call, status, substring)                                                    \
    do {                                                                                           \
        assert_int_equal((call), (status));                                                        \
        assert_contains(last_error.message, (substring));                                          \
    } while (0)

#define temp_directory_test(test)                                                                  \
    cmocka_unit_test_setup_teardown(test, temp_directory_create, temp_directory_remove)
#define TEMP_PATH(name) temp_directory_join((name), (char[PATH_MAX]){0})

static inline void check_contains(const char *text, const char *substring, const char *file,
                                  int line)
{
    if (!strstr(text, substring)) {
        print_error("'%s' is not in: %s\n", substring, text);
        _fail(file, line);
    }
}

static inline void check_succeeds(fp_status status, const char *file, int line)
{
    if (status != FP_OK) {
        print_error("%s: %s\n", fp_status_text(status), last_error.message);
        _fail(file, line);
    }
}

static inline int temp_directory_create(void **)
{
    snprintf(temp_directory, sizeof temp_directory, "/tmp/fp-unit-XXXXXX");
    return !mkdtemp(temp_directory);
}

static inline int temp_directory_remove_entry(const char *path, const struct stat *, int,
                                              struct FTW *)
{
    return remove(path);
}

static inline int temp_directory_remove(void **)
{
    return nftw(temp_directory, temp_directory_remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline char *temp_directory_join(const char *name, char path[PATH_MAX])
{
    assert_succeeds(path_join(temp_directory, name, path, &last_error));
    return path;
}

static inline void temp_file_write(const char *name, const char *text)
{
    FILE *file = fopen(TEMP_PATH(name), "w");
    assert_true(file && fputs(text, file) >= 0);
    assert_true(file && fclose(file) == 0);
}

/* Returns the contents, which the caller frees. */
static inline char *temp_file_read(const char *name)
{
    char *text = nullptr;
    assert_succeeds(file_read(TEMP_PATH(name), 1 << 20, &text, nullptr, &last_error));
    return text;
}

/* Returns -1 if the file does not exist. */
static inline int64_t temp_file_get_size(const char *name)
{
    struct stat info;
    return stat(TEMP_PATH(name), &info) == 0 ? info.st_size : -1;
}

static inline unsigned temp_file_get_mode(const char *name)
{
    struct stat info = {0};
    assert_int_equal(stat(TEMP_PATH(name), &info), 0);
    return info.st_mode & 0777;
}

#endif
