// Inlay runs language models. docs/library.md lists the keys of every JSON object named here.
//
// Errors     A function that fails returns NULL or -1, and inlay_last_error() says why. NULL arguments are errors
//            unless noted. JSON with an unknown key, or a value of the wrong type, is refused by name.
// Ownership  Arguments are only borrowed. A result that is neither const nor a handle goes to inlay_free(). Handles may
//            be closed in any order: each keeps what it needs alive. Closing or freeing NULL does nothing.
// Threads    A model or scheduler may be used from many threads at once; the other handles from one at a time.
// Text       Strings are UTF-8 and end in a NUL. Text that may hold NULs has a length in bytes as well.
#ifndef INLAY_INLAY_H
#define INLAY_INLAY_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct inlay_model inlay_model;
typedef struct inlay_session inlay_session;
typedef struct inlay_scheduler inlay_scheduler;
typedef struct inlay_reply inlay_reply;
typedef struct inlay_batch inlay_batch;
typedef struct inlay_job inlay_job;

const char *inlay_version(void);
const char *inlay_last_error(void); // This thread's; valid until its next failure.
void inlay_free(void *result);
uint64_t inlay_machine_memory(void); // In bytes, within a container's limit.

// Models

// Opens a GGUF file or a safetensors folder. Its tokenizer, template and weights are read when first needed.
// `options` is NULL or JSON, such as {"threads": 4, "backend": "cpu", "context": 4096, "preload": true}.
inlay_model *inlay_model_open(const char *path, const char *options);
void inlay_model_close(inlay_model *model);

// JSON: architecture, sizes, tensor types and the memory needed. It reads no weights.
char *inlay_model_describe(inlay_model *model);

// The model's graph and memory plan after a pass (NULL for all, or "none"), as text or for Graphviz.
char *inlay_model_graph(inlay_model *model, const char *pass, int32_t graphviz);

// JSON: what this machine does at best on the model's threads. It takes a second or two.
char *inlay_model_measure(inlay_model *model);

// Writes the model into a folder, which is made if need be, as OpenVINO's IR. Returns 0.
int32_t inlay_model_export(inlay_model *model, const char *folder);

// JSON: the backends that can run here, and OpenVINO's version or why it is missing.
char *inlay_devices(void);

// Text

// As Hugging Face's `encode`. `options` is NULL or JSON: {"add_special_tokens": true, "parse_special_tokens": true}.
int32_t *inlay_tokenize(inlay_model *model, const char *text, uint64_t length, const char *options, int32_t *count);

// The tokens' bytes, control tokens included, which may stop inside a character. `length` may be NULL.
char *inlay_detokenize(inlay_model *model, const int32_t *tokens, int32_t count, uint64_t *length);

// 1 if the model has a chat template, or 0 if it can only continue a raw prompt.
int32_t inlay_model_can_chat(inlay_model *model);

// JSON: what the model's requests may ask for, and its chat template's text. It reads no weights.
char *inlay_model_capabilities(inlay_model *model);

// The prompt that the model's chat template makes of a request (see inlay_reply_open). `length` may be NULL.
char *inlay_render(inlay_model *model, const char *request, uint64_t *length);

// Sessions: a sequence of tokens and its cache

inlay_session *inlay_session_open(inlay_model *model);
inlay_session *inlay_session_fork(inlay_session *session); // Shares the committed tokens' memory.
void inlay_session_close(inlay_session *session);
int32_t inlay_session_length(inlay_session *session); // In committed tokens.

typedef struct inlay_span {
    inlay_session *session;
    const int32_t *tokens;
    float *logits;  // Receives [wanted][vocabulary]. May be NULL if none are wanted.
    int32_t count;  // Of tokens.
    int32_t wanted; // Logits are given for this many of the last tokens.
} inlay_span;

// Runs each span after its session's committed tokens and leaves it pending, in place of what was pending. The sessions
// are distinct and of one model. A token's logits are the same bits however steps are cut and filled. Returns 0.
int32_t inlay_step(const inlay_span *spans, int32_t count);

// Keeps the first `count` pending tokens and drops the others. Returns 0.
int32_t inlay_session_commit(inlay_session *session, int32_t count);

// A step whose tokens are all kept. It is faster on recurrent models, since it overwrites their state, but after a
// failure a session may have gone back to a checkpoint. Returns 0.
int32_t inlay_step_and_commit(const inlay_span *spans, int32_t count);

// Goes back to the latest position, at or before `position`, from which the model can resume, and returns it.
int32_t inlay_session_rewind(inlay_session *session, int32_t position);

// Images: the bytes of a JPEG, PNG or WebP file. In a request, an image is a part of a message instead.

// Checks that the model takes this image, and returns how many tokens it becomes.
int32_t inlay_image_check(inlay_model *model, const void *image, uint64_t length);

// Changes the first of the model's image tokens in `tokens`, as many as the image becomes, to a negative id that stands
// for the image. Steps may use that id until the session is closed. Returns 0.
int32_t inlay_session_add_image(inlay_session *session, const void *image, uint64_t length, int32_t *tokens,
                                int32_t count);

// Replies

// Starts answering an OpenAI-style request, {"messages": [{"role": "user", "content": "Hi"}], "temperature": 0}, or
// continuing a raw {"prompt": "Once"}. Pass the whole conversation each time: the session reuses what it has seen.
// Until the reply ends or is closed, nothing else may change the session, which gets the reply's tokens only then.
inlay_reply *inlay_reply_open(inlay_session *session, const char *request);
void inlay_reply_close(inlay_reply *reply); // Cancels it, if it has not ended.

// Checks a request's keys and settings, but not its prompt, before there is a model to give it to. Returns 0.
int32_t inlay_request_check(const char *request);

// The number of tokens in a request's prompt, which may exceed the context. It reads no weights.
int32_t inlay_request_count(inlay_model *model, const char *request);

enum {
    INLAY_EVENT_CONTENT = 1, // A piece of the answer.
    INLAY_EVENT_REASONING,   // A piece of the thinking before it.
    INLAY_EVENT_TOOL_CALL,   // A call begins. JSON: "id" and "name".
    INLAY_EVENT_ARGUMENTS,   // A piece of a call's arguments. The pieces join into a JSON object.
    INLAY_EVENT_LOGPROBS,    // JSON about one token, before any text that it completes.
    INLAY_EVENT_FINISH,      // A choice has ended. JSON: "finish_reason", "stop_sequence" and "completion_tokens".
    INLAY_EVENT_END,         // Every choice has ended. JSON: the summary. Further reads give it again.
};

typedef struct inlay_event {
    const char *text; // Valid UTF-8, until the reply is next read or closed.
    int32_t length;   // Of the text.
    int32_t kind;
    int32_t choice; // Below the request's "n".
    int32_t call;   // Counts a choice's tool calls from 0.
} inlay_event;

// Returns 1 with the next event, or 0 if there was none within the time (-1 for no limit). A reply that has failed
// gives its earlier events, and then -1. A session's reply is computed in this call, which looks at the time between
// steps.
int32_t inlay_reply_read(inlay_reply *reply, inlay_event *event, int32_t milliseconds);

// Reads up to the next piece of the first choice's content and returns its length, or 0 once the reply has ended.
int32_t inlay_reply_next(inlay_reply *reply, const char **piece);

// Makes the reply end soon, even inside its prompt. Safe from any thread and from a signal handler.
void inlay_reply_cancel(inlay_reply *reply);

// JSON: "finish_reason" (null so far), token counts, the seed and timings.
char *inlay_reply_summary(inlay_reply *reply);

// Schedulers: many replies at once, computed on a thread of their own, with one cache of their prefixes

// Reads the weights. `options` is NULL or JSON, such as {"max_running": 32, "max_waiting": 256, "budget": 1000000000}.
inlay_scheduler *inlay_scheduler_open(inlay_model *model, const char *options);
void inlay_scheduler_close(inlay_scheduler *scheduler); // Its open replies go on.

enum { INLAY_BAD_REQUEST = 1, INLAY_CONTEXT_EXCEEDED, INLAY_QUEUE_FULL, INLAY_OUT_OF_MEMORY };

typedef struct inlay_refusal {
    int32_t kind;
    int32_t prompt_tokens, context; // For INLAY_CONTEXT_EXCEEDED.
} inlay_refusal;

// As inlay_reply_open. It reads the request on this thread and does not wait for the engine. `refusal` may be NULL.
inlay_reply *inlay_scheduler_submit(inlay_scheduler *scheduler, const char *request, inlay_refusal *refusal);

// Sets the most bytes that the cache may hold, from the next step on. Returns 0.
int32_t inlay_scheduler_set_budget(inlay_scheduler *scheduler, uint64_t bytes);

// JSON: what it holds now, and counters since it was opened. It does not wait for the engine.
char *inlay_scheduler_metrics(inlay_scheduler *scheduler);

// Several machines: one model's layers across the processes, or ranks, that Open MPI's mpirun starts

// Joins the other ranks, before any thread is started, and returns this one's number. Rank 0 then opens a model with
// {"distributed": true} and uses it as any other. `options` is NULL or JSON, such as {"memory": 8000000000}.
int32_t inlay_ranks_join(const char *options);
uint64_t inlay_ranks_memory(void); // On rank 0, the sum of all the ranks' budgets.

// For a thread of its own. Fails once a rank is lost, as every step then does, or returns 0 once this rank has left.
int32_t inlay_ranks_watch(void);

// Every other rank opens the same model, and computes its layers in this call. It returns 1 once rank 0 has closed
// its model, and must then be called again, with the model that rank 0 may open next. It returns 0 once rank 0 has
// left.
int32_t inlay_ranks_follow(inlay_model *model);

// After joining, even if that failed, and after closing the model.
void inlay_ranks_leave(void);

// As inlay_step_and_commit, but it may return while other ranks still work, so that a step of other sessions can
// follow. A span's logits are written by inlay_session_await, and must stay in place until then. Both return 0.
int32_t inlay_step_start(const inlay_span *spans, int32_t count);
int32_t inlay_session_await(inlay_session *session);

// Embedding and reranking

typedef struct inlay_input {
    const char *text;
    const int32_t *tokens; // Where `text` is NULL, an embedder takes these as they are.
    uint64_t length;       // In bytes or in tokens.
} inlay_input;

// Both tokenise and check every text, and compute nothing yet. `options` is NULL or JSON, such as {"truncate": true,
// "normalize": false, "dimensions": 256, "prompt_name": "query"}. A text's result does not depend on the other texts.
inlay_batch *inlay_embed_open(inlay_model *model, const inlay_input *texts, int32_t count, const char *options);
inlay_batch *inlay_rerank_open(inlay_model *model, const inlay_input *query, const inlay_input *documents,
                               int32_t count, const char *options);
void inlay_batch_close(inlay_batch *batch);

// Computes the next few texts, in order, and returns how many, or 0 once none is left. Their results, as
// [texts][dimensions] or one score each, are valid until the next call.
int32_t inlay_batch_next(inlay_batch *batch, const float **rows);

// Makes inlay_batch_next fail soon. Safe from any thread and from a signal handler.
void inlay_batch_cancel(inlay_batch *batch);

// JSON: "dimensions", the counts of "texts", "tokens" and "truncated_texts", and "done_texts" and "done_tokens".
char *inlay_batch_summary(inlay_batch *batch);

// Jobs: converting and evaluating

// Plans a GGUF file and takes its room on the disk. It gets its name in the job's last step, and closing the job before
// then leaves nothing. `options` is JSON, such as {"type": "Q4_K_M", "calibration": "A long text", "force": true}.
inlay_job *inlay_convert_open(inlay_model *model, const char *path, const char *options);

// Scores a text, and with a `reference`, which may be NULL, compares the two models' predictions. `options` is NULL or
// JSON, such as {"passage": 512, "max_tokens": 10000}.
inlay_job *inlay_perplexity_open(inlay_model *model, inlay_model *reference, const char *text, uint64_t length,
                                 const char *options);
void inlay_job_close(inlay_job *job);

// Does a little of the work. Returns 1 while there is more, and then 0.
int32_t inlay_job_next(inlay_job *job);

// Makes inlay_job_next fail soon. Safe from any thread and from a signal handler.
void inlay_job_cancel(inlay_job *job);

// JSON: its "stage", how much of that is "done" and its "total", and the results so far.
char *inlay_job_summary(inlay_job *job);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
