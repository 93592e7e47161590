#include "hub/choice.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "private/paths.h"

#define SINGLE_WEIGHTS "model.safetensors"
#define SHARD_INDEX "model.safetensors.index.json"
#define PART_SHAPE "-00000-of-00000"

static bool want(FileList *list, const char *path, const RepositoryName *name, HubError *error) {
    File *file = files_find(list, path);
    if (!file)
        return hub_fail(error, HUB_NOT_FOUND, "%s lacks %s, a part of the model", name->repository, path);
    file->wanted = true;
    return true;
}

// Safetensors

bool is_side_file(const char *path) {
    static const char *const names[] = {
        "config.json",           "generation_config.json",    TOKENIZER_FILE,
        "tokenizer_config.json", "special_tokens_map.json",   "chat_template.jinja",
        "chat_template.json",    "preprocessor_config.json",  "processor_config.json",
        "modules.json",          "sentence_bert_config.json", "config_sentence_transformers.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(path, names[i]) == 0)
            return true;
    // sentence-transformers keeps each module in a folder such as 2_Dense.
    if (fnmatch("[0-9]*_*/config.json", path, FNM_PATHNAME) == 0 ||
        fnmatch("[0-9]*_Dense/" SINGLE_WEIGHTS, path, FNM_PATHNAME) == 0)
        return true;
    return has_prefix(path, "additional_chat_templates/") && has_suffix(path, ".jinja");
}

bool chooses_folder(const FileList *list, const RepositoryName *name) {
    return !name->tag && files_find(list, "config.json") &&
           (files_find(list, SINGLE_WEIGHTS) || files_find(list, SHARD_INDEX));
}

File *shard_index(const FileList *list) {
    return files_find(list, SINGLE_WEIGHTS) ? NULL : files_find(list, SHARD_INDEX);
}

static bool want_shards(FileList *list, const RepositoryName *name, const Path *snapshot, HubError *error) {
    Path path;
    if (!want(list, SHARD_INDEX, name, error) || !path_format(&path, error, "%s/" SHARD_INDEX, snapshot->text))
        return false;
    json_object *index = read_json_file(path.text, error);
    json_object *map = field_of(index, "weight_map", json_type_object);
    bool good = map && json_object_object_length(map) > 0;
    if (good) {
        json_object_object_foreach(map, tensor, shard) {
            (void)shard;
            good = good && want(list, text_field(map, tensor), name, error);
        }
    }
    json_object_put(index);
    return good || hub_fail(error, HUB_FAILED, "%s: " SHARD_INDEX " has no weight_map", name->repository);
}

static bool choose_folder(FileList *list, const RepositoryName *name, const Path *snapshot, HubError *error) {
    for (size_t i = 0; i < list->count; i++)
        list->files[i].wanted = is_side_file(list->files[i].path);
    return shard_index(list) ? want_shards(list, name, snapshot, error) : want(list, SINGLE_WEIGHTS, name, error);
}

// GGUF

typedef struct {
    const char *text;
    int length;
} Slice;

// Of "big/model-UD-Q4_K_XL-00001-of-00003.gguf", the stem is "big/model-UD-Q4_K_XL" and the label "UD-Q4_K_XL".
typedef struct {
    const char *path;
    Slice stem, label; // Where the name tells no type, the label is the stem.
    int parts;         // 0 unless it is split.
} Variant;

static bool slices_match(Slice left, Slice right) {
    return left.length == right.length && strncasecmp(left.text, right.text, left.length) == 0;
}

static Slice slice_of(const char *text) {
    return (Slice){text, (int)strnlen(text, PATH_MAX)};
}

// In `shape`, 0 stands for any digit. Letters match in either case.
static bool has_shape(const char *text, const char *shape) {
    for (; *shape; shape++, text++)
        if (*shape == '0' ? !isdigit((unsigned char)*text) : tolower((unsigned char)*text) != *shape)
            return false;
    return true;
}

static bool starts_with_type(const char *text) {
    static const char *const shapes[] = {"q0", "iq0", "tq0", "f00", "bf00", "fp00", "mxfp0"};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (has_shape(text, shapes[i]))
            return true;
    return false;
}

static Slice find_label(Slice stem) {
    for (int start = stem.length - 1; start >= 0; start--) {
        if ((start > 0 && !strchr("-._/", stem.text[start - 1])) || !starts_with_type(stem.text + start))
            continue;
        int end = start + (int)strcspn(stem.text + start, "-./");
        if (start >= 3 && strncmp(stem.text + start - 3, "UD-", 3) == 0)
            start -= 3;
        return (Slice){stem.text + start, end - start};
    }
    return stem;
}

bool is_image_encoder(const char *path) {
    return has_suffix(path, ".gguf") && strcasestr(path_last_part(path), "mmproj");
}

// GGUF's naming convention marks draft heads, adapters and bare vocabularies.
static bool is_accessory(const char *path) {
    static const char *const shapes[] = {"imatrix*", "*.imatrix.gguf", "mtp-*", "*-LoRA.gguf", "*-vocab.gguf"};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (fnmatch(shapes[i], path_last_part(path), 0) == 0)
            return true;
    return is_image_encoder(path);
}

// False for all but the first file of a language model.
static bool parse_variant(const char *path, Variant *variant) {
    if (!has_suffix(path, ".gguf") || is_accessory(path))
        return false;
    *variant = (Variant){.path = path, .stem = {path, (int)(strlen(path) - strlen(".gguf"))}};
    int split = variant->stem.length - (int)strlen(PART_SHAPE);
    if (split > 0 && has_shape(path + split, PART_SHAPE)) {
        if (!has_prefix(path + split, "-00001"))
            return false;
        variant->stem.length = split;
        variant->parts = (int)strtol(path + split + strlen("-00001-of-"), NULL, 10);
    }
    variant->label = find_label(variant->stem);
    return true;
}

// Counts the models that a tag fits, as 0, 1 or 2 for several, and gives the first. Every model fits an empty tag.
static int match(const FileList *list, Slice tag, Variant *found) {
    int count = 0;
    for (size_t i = 0; i < list->count; i++) {
        Variant variant;
        if (!parse_variant(list->files[i].path, &variant))
            continue;
        if (tag.length && !slices_match(tag, variant.label) && !slices_match(tag, variant.stem) &&
            !slices_match(tag, slice_of(variant.path)))
            continue;
        // Some repositories hold one model both split and whole.
        if (count && !slices_match(found->stem, variant.stem))
            return 2;
        if (!count || !variant.parts)
            *found = variant;
        count = 1;
    }
    return count;
}

bool gguf_tag(const FileList *list, const File *file, Path *tag) {
    Variant variant, found;
    if (!parse_variant(file->path, &variant))
        return false;
    const Slice choices[] = {variant.label, variant.stem};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (match(list, choices[i], &found) == 1 && found.path == file->path) {
            snprintf(tag->text, sizeof tag->text, "%.*s", choices[i].length, choices[i].text);
            return true;
        }
    }
    return false;
}

static void refuse_choice(const FileList *list, const RepositoryName *name, bool ambiguous, HubError *error) {
    char tags[640] = "";
    size_t length = 0;
    Path tag;
    for (size_t i = 0; i < list->count && length < sizeof tags; i++)
        if (gguf_tag(list, &list->files[i], &tag))
            length += snprintf(tags + length, sizeof tags - length, "%s%s", length ? ", " : "", tag.text);
    const char *more = length < sizeof tags ? "" : "...", *repository = name->repository;
    if (ambiguous)
        hub_error_set(error, HUB_BAD_NAME, "%s has several models; ask for %s:TAG, with one of %s%s", repository,
                      repository, tags, more);
    else if (length)
        hub_error_set(error, HUB_NOT_FOUND, "%s has no %s; it has %s%s", repository, name->tag, tags, more);
    else if (name->tag)
        hub_error_set(error, HUB_NOT_FOUND, "%s has no GGUF files, so no %s", repository, name->tag);
    else
        hub_error_set(error, HUB_NOT_FOUND, "%s has neither GGUF files nor safetensors weights with a config.json",
                      repository);
}

static int match_name(const FileList *list, const RepositoryName *name, Variant *variant) {
    static const char *const defaults[] = {"Q4_K_M", "Q8_0", ""};
    if (name->tag)
        return match(list, slice_of(name->tag), variant);
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(defaults) && !count; i++)
        count = match(list, slice_of(defaults[i]), variant);
    return count;
}

static bool want_parts(FileList *list, const Variant *variant, const RepositoryName *name, HubError *error) {
    for (size_t i = 0; i < list->count; i++)
        list->files[i].wanted = list->files[i].path == variant->path;
    for (int part = 2; part <= variant->parts; part++) {
        Path path;
        if (!path_format(&path, error, "%.*s-%05d-of-%05d.gguf", variant->stem.length, variant->stem.text, part,
                         variant->parts) ||
            !want(list, path.text, name, error))
            return false;
    }
    return true;
}

// Repositories offer the encoder in several types, whatever the model's own. F16 loses little and is half of F32.
static void want_image_encoders(FileList *list) {
    static const char *const types[] = {"F16", "BF16", "F32", "Q8_0", NULL};
    bool found = false;
    for (size_t t = 0; t < COUNT_OF(types) && !found; t++)
        for (File *file = list->files; file < list->files + list->count; file++)
            if (is_image_encoder(file->path) &&
                (!types[t] || slices_match(find_label(slice_of(file->path)), slice_of(types[t]))))
                found = file->wanted = true;
}

bool choose_model(FileList *list, const RepositoryName *name, const Path *snapshot, Path *model, HubError *error) {
    if (chooses_folder(list, name)) {
        *model = *snapshot;
        return choose_folder(list, name, snapshot, error);
    }
    Variant variant;
    int count = match_name(list, name, &variant);
    if (count != 1) {
        refuse_choice(list, name, count > 1, error);
        return false;
    }
    if (!want_parts(list, &variant, name, error))
        return false;
    want_image_encoders(list);
    return path_format(model, error, "%s/%s", snapshot->text, variant.path);
}
