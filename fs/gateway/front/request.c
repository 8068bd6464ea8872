/* A request, whichever version of HTTP brought it. */
#include "gateway/front/front.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

const char *front_header(const struct front_request *request, const char *name)
{
    for (size_t i = 0; i + 1 < request->headers.count; i += 2)
        if (strcasecmp(request->headers.items[i], name) == 0)
            return request->headers.items[i + 1];
    return NULL;
}

void front_add_header(struct front_request *request, const char *name, const char *value)
{
    cfs_strings_add(&request->reply, name);
    cfs_strings_add(&request->reply, value);
}

void front_mark_refused(struct front_request *request, enum cfs_outcome why)
{
    if (!request->refused)
        request->refusal = why;
    request->refused = true;
}

bool front_is_method(const struct front_request *request, const char *method)
{
    return request->method && strcmp(request->method, method) == 0;
}

_Thread_local struct front_request *front_answering;

void front_hold(struct front_request *request, int fd)
{
    struct front_request *owner = front_answering ? front_answering : request;
    pthread_mutex_lock(&owner->lock);
    cfs_closep(&request->body.fd);
    request->body.fd = fd;
    owner->awaited = fd < 0 ? NULL : &request->body;
    if (owner->abandoned)
        shutdown(fd, SHUT_RDWR);
    pthread_mutex_unlock(&owner->lock);
}

void front_abandon(struct front_request *request)
{
    pthread_mutex_lock(&request->lock);
    request->abandoned = true;
    if (request->awaited)
        shutdown(request->awaited->fd, SHUT_RDWR);
    pthread_mutex_unlock(&request->lock);
}

void front_request_clear(struct front_request *request)
{
    request->front->body_bytes -= request->content.size;
    request->front->rebuilt_bytes -= request->rebuilt_bytes;
    cfs_buf_clear(&request->content);
    cfs_match_clear(&request->match);
    cfs_strings_clear(&request->headers);
    cfs_strings_clear(&request->reply);
    front_hold(request, -1);
    free(request->body.copy);
    free(request->body.packet);
    front_scan_free(request->body.scan);
    front_needs_free(request->needs);
    free(request->method);
    free(request->url);
}
