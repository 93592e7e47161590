// A model's own chat template: from an OpenAI chat request to the text of the prompt.
#pragma once

#include "base/buffer.h"

struct Blueprint;
struct json_object;
struct Source;
struct Tokenizer;

// Never changes once open, so any number of threads may render with it.
typedef struct ChatTemplate ChatTemplate;

// A zeroed ChatPrompt is ready to use.
typedef struct {
    Buffer text;        // Holds the BOS token's spelling if the template writes one: encode it without adding another.
    Buffer plain;       // The Ranges of `text` that came from the request, ascending and apart. They stay text.
    bool tools_ignored; // The request has tools, and the template left them out of the text.
} ChatPrompt;

// A model without a template succeeds and sets *chat to NULL; a broken template fails. Keeps neither argument.
bool chat_template_open(ChatTemplate **chat, const struct Source *source, const struct Tokenizer *tokenizer,
                        Error *error);
void chat_template_close(ChatTemplate *chat);

Text chat_template_source(const ChatTemplate *chat);
void chat_template_save(const ChatTemplate *chat, struct Blueprint *out); // As GGUF's fields.

// Whether it leaves a user's words out of the prompt.
bool chat_template_is_deaf(const ChatTemplate *chat);

// Reads `messages`, `tools`, `chat_template_kwargs`, `add_generation_prompt` (true unless the final message is
// continued) and `continue_final_message`, and changes nothing in the request. A failure leaves `prompt` zeroed.
bool chat_template_render(const ChatTemplate *chat, struct json_object *request, ChatPrompt *prompt, Error *error);
void chat_prompt_free(ChatPrompt *prompt);
