/* JSON output, one object per line. Keys are the field names of farpool.proto. */
#ifndef FARPOOL_CLI_JSON_H
#define FARPOOL_CLI_JSON_H

#include <farpool/client.h>

#include <jansson.h>

/* These return a new reference. Invalid UTF-8 in text becomes U+FFFD, an enum becomes its
 * lower-case name, and an absent value is null. A task is one flat object, without its output. */
json_t *json_from_task(const fp_task_details *task);
json_t *json_from_pool(const fp_pool_details *pool);
json_t *json_from_server(const fp_server_details *server);
json_t *json_from_token(const fp_token_details *token);
json_t *json_from_function(const fp_function_info *function);

/* Sets `key` to `bytes` if they are valid UTF-8; otherwise sets KEY_base64. */
void json_set_bytes(json_t *object, const char *key, fp_bytes bytes);

void json_set_text(json_t *object, const char *key, const char *text);
void json_set_integer(json_t *object, const char *key, json_int_t value);

/* Prints `object` to stdout, and releases the reference. */
void json_print(json_t *object);

#endif
