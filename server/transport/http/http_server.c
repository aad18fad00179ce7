#include "transport/http/http_server.h"

#include "log/log.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

constexpr unsigned MAX_CONNECTIONS = 256;
constexpr unsigned IDLE_TIMEOUT_S = 5;
#define PLAIN_TEXT "text/plain; charset=utf-8"

struct http_server {
    struct MHD_Daemon *daemon;
    struct http_source source;
};

struct page {
    FILE *body;
    unsigned code;
    const char *content_type;
};

static void write_metrics(const struct http_source *source, struct page *page)
{
    struct metrics metrics;
    if (!source->collect_metrics(source->arg, &metrics)) {
        page->code = MHD_HTTP_SERVICE_UNAVAILABLE;
        return;
    }
    page->content_type = METRICS_CONTENT_TYPE;
    metrics_write(page->body, &metrics);
    free(metrics.pools);
    free(metrics.usage.series);
}

static void write_page(const struct http_source *source, const char *method, const char *path,
                       struct page *page)
{
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        page->code = MHD_HTTP_METHOD_NOT_ALLOWED;
        fputs("only GET and HEAD are allowed\n", page->body);
    } else if (strcmp(path, "/healthz") == 0) {
        fputs("ok\n", page->body);
    } else if (strcmp(path, "/readyz") == 0) {
        const char *reason = source->get_unready_reason(source->arg);
        page->code = reason ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
        fprintf(page->body, "%s%s\n", reason ? "not ready: " : "ready", reason ? reason : "");
    } else if (strcmp(path, "/metrics") == 0) {
        write_metrics(source, page);
    } else {
        page->code = MHD_HTTP_NOT_FOUND;
        fputs("not found; try /healthz, /readyz or /metrics\n", page->body);
    }
}

/* Responds as soon as the headers have arrived, so no request body is read. */
static enum MHD_Result handle_request(void *arg, struct MHD_Connection *connection,
                                      const char *path, const char *method, const char *,
                                      const char *, size_t *, void **)
{
    const struct http_server *http = arg;
    char *text = nullptr;
    size_t len = 0;
    struct page page = {open_memstream(&text, &len), MHD_HTTP_OK, PLAIN_TEXT};
    if (!page.body)
        return MHD_NO;
    write_page(&http->source, method, path, &page);
    bool is_written = !ferror(page.body);
    is_written &= fclose(page.body) == 0;

    struct MHD_Response *response =
        is_written ? MHD_create_response_from_buffer(len, text, MHD_RESPMEM_MUST_COPY) : nullptr;
    free(text);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, page.content_type);
    if (page.code == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, page.code, response);
    MHD_destroy_response(response);
    return result;
}

static const char *skip_scheme(const struct address *address)
{
    return address->url + strlen("tcp://");
}

static fp_status report_listen_error(const struct address *address, const char *cause,
                                     fp_error *error)
{
    return fp_error_set(error, FP_EIO, "cannot serve HTTP on %s: %s; check --http",
                        skip_scheme(address), cause);
}

/* libmicrohttpd resolves no names, and does not report why a bind fails. */
static fp_status open_listening_socket(const struct address *address, int *fd, fp_error *error)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *candidates;
    int lookup_error = getaddrinfo(address->host, port, &hints, &candidates);
    if (lookup_error)
        return report_listen_error(address, gai_strerror(lookup_error), error);

    int cause = 0;
    *fd = -1;
    for (const struct addrinfo *candidate = candidates; candidate && *fd < 0;
         candidate = candidate->ai_next) {
        *fd = socket(candidate->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (*fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
            bind(*fd, candidate->ai_addr, candidate->ai_addrlen) == 0 &&
            listen(*fd, SOMAXCONN) == 0)
            break;
        cause = errno;
        if (*fd >= 0)
            close(*fd);
        *fd = -1;
    }
    freeaddrinfo(candidates);
    return *fd >= 0 ? FP_OK : report_listen_error(address, strerror(cause), error);
}

static void log_address(const struct http_server *http, const struct address *address)
{
    struct address bound;
    char url[ADDRESS_URL_SIZE + 1];
    address_init_tcp(address->host,
                     MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_BIND_PORT)->port, &bound);
    snprintf(url, sizeof url, "http://%s", skip_scheme(&bound));
    log_info("serving http", LOG_TEXT("url", url));
}

fp_status http_server_start(const struct address *address, const struct http_source *source,
                            struct http_server **http, fp_error *error)
{
    int fd = -1;
    fp_status status = open_listening_socket(address, &fd, error);
    if (status != FP_OK)
        return status;
    struct http_server *server = calloc(1, sizeof *server);
    if (!server) {
        close(fd);
        return fp_error_set(error, FP_ENOMEM, "out of memory for the HTTP server");
    }
    server->source = *source;
    /* libmicrohttpd takes ownership of the socket, even if it fails. */
    server->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr, handle_request, server,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (!server->daemon) {
        free(server);
        return report_listen_error(address, "libmicrohttpd did not start", error);
    }
    log_address(server, address);
    *http = server;
    return FP_OK;
}

void http_server_stop(struct http_server *http)
{
    if (!http)
        return;
    MHD_stop_daemon(http->daemon);
    free(http);
}
