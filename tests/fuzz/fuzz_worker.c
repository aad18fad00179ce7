/* A worker's response must parse the same however the socket splits it. */
#include "execution/function.h"
#include "execution/worker/worker_response.h"
#include "require.h"
#include "text/escape.h"

#include <stdlib.h>
#include <string.h>

struct parse_result {
    struct output output;
    struct run run;
    enum response_state state;
    size_t unread;
};

static void parse_in_strides(struct parse_result *result, const uint8_t *data, size_t size,
                             size_t stride)
{
    static const struct output_policy policy = {.limit = 2048, .advice = ""};
    static const struct function function = {.name = "fuzzed"};
    *result = (struct parse_result){.run = {.function = &function, .output = &result->output}};
    output_init(&result->output, &policy, (struct spool_key){});
    struct worker_response response = {.run = &result->run};
    for (result->unread = size; result->unread > 0 && result->state == RESPONSE_PARTIAL;) {
        size_t len = result->unread < stride ? result->unread : stride;
        result->state =
            worker_response_parse(&response, (fp_bytes){data + size - result->unread, len});
        result->unread -= len;
    }
    const char *message = result->run.outcome.message;
    require(!message || utf8_is_valid(message, strlen(message)));
    require(result->run.progress >= 0 && result->run.progress <= 1);
    require(result->state != RESPONSE_INVALID || message ||
            output_finish(&result->output, nullptr));
}

static void require_same(const struct parse_result *a, const struct parse_result *b)
{
    require(a->state == b->state && b->unread == 0 && a->run.progress == b->run.progress);
    const char *a_message = a->run.outcome.message, *b_message = b->run.outcome.message;
    require(strcmp(a_message ? a_message : "", b_message ? b_message : "") == 0);
    for (int i = 0; i < STREAM_COUNT; i++) {
        fp_bytes left = output_get_bytes(&a->output, (enum stream)i);
        fp_bytes right = output_get_bytes(&b->output, (enum stream)i);
        require(left.len == right.len && (!left.len || !memcmp(left.data, right.data, left.len)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct parse_result unsplit, split;
    parse_in_strides(&unsplit, data, size, SIZE_MAX);
    parse_in_strides(&split, data, size, 1 + size % 7);
    if (unsplit.state != RESPONSE_INVALID)
        require_same(&unsplit, &split);
    free(unsplit.run.outcome.message);
    free(split.run.outcome.message);
    output_fini(&unsplit.output);
    output_fini(&split.output);
    return 0;
}
