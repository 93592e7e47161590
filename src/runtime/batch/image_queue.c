#include "runtime/batch/image_queue.h"

#include "runtime/engine/gallery.h"

static Reply *take(ImageQueue *queue) {
    pthread_mutex_lock(&queue->lock);
    while (!queue->first && !queue->is_closing)
        pthread_cond_wait(&queue->changed, &queue->lock);
    Reply *reply = queue->first;
    if (reply)
        queue->first = reply->next_with_images;
    pthread_mutex_unlock(&queue->lock);
    return reply;
}

void *image_queue_serve(void *argument) {
    ImageQueue *queue = argument;
    for (Reply *reply; (reply = take(queue)); reply_release(reply)) {
        const Request *request = &reply->request;
        // The reply's first step meets a failure again, and reports it.
        if (!reply->cancelled)
            gallery_encode(request->language.gallery, BUFFER_ITEMS(&request->prompt, int32_t), request_length(request),
                           &reply->cancelled, &(Error){0});
        reply->awaits_images = false;
        queue->wake(queue->context);
    }
    return NULL;
}

void image_queue_close(ImageQueue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->is_closing = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void image_queue_add(ImageQueue *queue, Reply *reply) {
    const Buffer *pictures = &reply->request.pictures;
    for (size_t i = 0; i < BUFFER_COUNT(pictures, Picture *); i++)
        if (!BUFFER_ITEMS(pictures, Picture *)[i]->is_encoded)
            reply->awaits_images = true;
    if (!reply->awaits_images)
        return;
    reply->references++;
    pthread_mutex_lock(&queue->lock);
    Reply **end = &queue->first;
    while (*end)
        end = &(*end)->next_with_images;
    *end = reply;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}
