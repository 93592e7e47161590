#include "runtime/engine/gallery.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/random.h>
#include <xxhash.h>

#include "base/mishap.h"
#include "runtime/engine/picture_encoder.h"

typedef struct Entry {
    Picture picture;
    Gallery *gallery;
    int references, holders;
    XXH128_hash_t hash;
    struct Entry *previous; // The picture whose keys come before its own.
    Image image;            // Resized; freed once it is encoded.
    struct Entry *next;
} Entry;

struct Gallery {
    const Model *model;
    const Source *source;
    const char *mmproj;
    uint64_t seed; // Secret, so that nobody can make two files with one hash.

    pthread_mutex_t lock;
    ImageEncoder encoder; // Recorded if it has a `vision`.
    Entry *entries;
    int32_t last_token;

    size_t held_bytes;

    pthread_mutex_t encoding;
    PictureEncoder running;
};

Gallery *gallery_open(const Model *model, const Source *source, const char *mmproj, const EngineOptions *options,
                      Error *error) {
    Gallery *gallery = malloc(sizeof *gallery);
    if (!gallery) {
        fail_memory(error);
        return NULL;
    }
    *gallery =
        (Gallery){model, source, mmproj, .lock = PTHREAD_MUTEX_INITIALIZER, .encoding = PTHREAD_MUTEX_INITIALIZER};
    gallery->running = (PictureEncoder){&gallery->encoder, .options = *options};
    if (getentropy(&gallery->seed, sizeof gallery->seed) == 0)
        return gallery;
    error_set(error, "cannot draw a seed: %s", strerror(errno));
    free(gallery);
    return NULL;
}

void gallery_close(Gallery *gallery) {
    if (!gallery)
        return;
    picture_encoder_close(&gallery->running);
    image_encoder_free(&gallery->encoder);
    free(gallery);
}

const ImageEncoder *gallery_encoder(Gallery *gallery, Error *error) {
    pthread_mutex_lock(&gallery->lock);
    bool recorded = gallery->encoder.vision ||
                    image_encoder_record(&gallery->encoder, gallery->model, gallery->source, gallery->mmproj, error);
    pthread_mutex_unlock(&gallery->lock);
    return recorded ? &gallery->encoder : NULL;
}

const ImageEncoder *gallery_encoder_if_any(Gallery *gallery, Error *error) {
    Error blindness = {0};
    const ImageEncoder *encoder = gallery_encoder(gallery, &blindness);
    check_no_mishap(&blindness, error);
    return encoder;
}

// These two need the lock.
static Entry *with_token(const Gallery *gallery, int32_t token) {
    Entry *entry = gallery->entries;
    while (entry && entry->picture.token != token)
        entry = entry->next;
    return entry;
}

static void enter(Gallery *gallery, Entry *entry) {
    do
        gallery->last_token = gallery->last_token == INT32_MIN ? -1 : gallery->last_token - 1;
    while (with_token(gallery, gallery->last_token));
    entry->picture.token = gallery->last_token;
    entry->next = gallery->entries;
    gallery->entries = entry;
    if (entry->previous)
        entry->previous->references++;
}

// Holds the entry with this hash and predecessor. Where there is none, `fresh`, which may be NULL, becomes it.
static Entry *hold_equal(Gallery *gallery, XXH128_hash_t hash, const Entry *previous, Entry *fresh) {
    pthread_mutex_lock(&gallery->lock);
    Entry *entry = gallery->entries;
    while (entry && !(XXH128_isEqual(entry->hash, hash) && entry->previous == previous))
        entry = entry->next;
    if (!entry && fresh)
        enter(gallery, entry = fresh);
    if (entry)
        entry->references++;
    pthread_mutex_unlock(&gallery->lock);
    return entry;
}

static void free_entry(Entry *entry) {
    picture_free_encoding(&entry->picture, entry->previous ? &entry->previous->picture : NULL);
    image_free(&entry->image);
    free(entry);
}

static Entry *add_new(Gallery *gallery, Text file, XXH128_hash_t hash, Entry *previous, Error *error) {
    const ImageEncoder *encoder = &gallery->encoder;
    Entry *fresh = calloc(1, sizeof *fresh), *held = NULL;
    if (!fresh) {
        fail_memory(error);
        return NULL;
    }
    *fresh = (Entry){.picture.entry = encoder->vision->entry, .gallery = gallery, .hash = hash, .previous = previous};
    ImagePlan *plan = &fresh->picture.plan;
    Image decoded;
    if (image_decode(&decoded, file, error) && encoder->vision->plan(encoder, decoded.size, plan, error) &&
        image_resize(&fresh->image, &decoded, plan->size, encoder->filter, error))
        held = hold_equal(gallery, hash, previous, fresh);
    image_free(&decoded);
    if (held != fresh)
        free_entry(fresh);
    return held;
}

Picture *gallery_add(Gallery *gallery, Text file, int32_t previous_token, Error *error) {
    const ImageEncoder *encoder = gallery_encoder(gallery, error);
    if (!encoder)
        return NULL;
    bool follows = encoder->vision->entry == IMAGE_AS_KEYS && previous_token < 0;
    Entry *previous = follows ? (Entry *)gallery_find(gallery, previous_token, error) : NULL;
    if (follows && !previous)
        return NULL;
    XXH128_hash_t hash = XXH3_128bits_withSeed(file.data, file.length, gallery->seed);
    Entry *entry = hold_equal(gallery, hash, previous, NULL);
    if (!entry)
        entry = add_new(gallery, file, hash, previous, error);
    picture_release((Picture *)previous);
    return (Picture *)entry;
}

Picture *gallery_find(Gallery *gallery, int32_t token, Error *error) {
    pthread_mutex_lock(&gallery->lock);
    Entry *entry = with_token(gallery, token);
    if (entry)
        entry->references++;
    pthread_mutex_unlock(&gallery->lock);
    if (!entry)
        error_set(error, "token %d is outside the vocabulary of %d", token, gallery->model->vocabulary_size);
    return (Picture *)entry;
}

Picture *picture_share(Picture *picture) {
    Entry *entry = (Entry *)picture;
    pthread_mutex_lock(&entry->gallery->lock);
    entry->references++;
    pthread_mutex_unlock(&entry->gallery->lock);
    return picture;
}

void picture_release(Picture *picture) {
    Entry *entry = (Entry *)picture;
    if (!entry)
        return;
    Gallery *gallery = entry->gallery;
    pthread_mutex_lock(&gallery->lock);
    while (entry && --entry->references == 0) {
        Entry **link = &gallery->entries, *previous = entry->previous;
        while (*link != entry)
            link = &(*link)->next;
        *link = entry->next;
        free_entry(entry);
        entry = previous;
    }
    pthread_mutex_unlock(&gallery->lock);
}

void picture_count_holder(Picture *picture, int change) {
    Entry *entry = (Entry *)picture;
    entry->gallery->held_bytes -= entry->holders ? picture->bytes : 0;
    entry->holders += change;
    entry->gallery->held_bytes += entry->holders ? picture->bytes : 0;
}

size_t gallery_held_bytes(const Gallery *gallery) {
    return gallery ? gallery->held_bytes : 0;
}

// Needs the `encoding` lock.
static bool encode(Entry *entry, const atomic_bool *cancel, Error *error) {
    if (!entry || entry->picture.is_encoded)
        return true;
    if (!encode(entry->previous, cancel, error) ||
        !picture_encode(&entry->gallery->running, &entry->picture, &entry->image,
                        entry->previous ? &entry->previous->picture : NULL, cancel, error))
        return false;
    image_free(&entry->image);
    entry->picture.is_encoded = true;
    return true;
}

bool gallery_encode(Gallery *gallery, const int32_t *tokens, int count, const atomic_bool *cancel, Error *error) {
    bool encoded = true;
    for (int i = 0; encoded && i < count; i++) {
        if (tokens[i] >= 0 || (i && tokens[i] == tokens[i - 1]))
            continue;
        Entry *entry = (Entry *)gallery_find(gallery, tokens[i], error);
        if (!entry)
            return false;
        if (!entry->picture.is_encoded) {
            pthread_mutex_lock(&gallery->encoding);
            encoded = encode(entry, cancel, error);
            pthread_mutex_unlock(&gallery->encoding);
        }
        picture_release(&entry->picture);
    }
    return encoded;
}
