"""The three dialects, through their makers' own packages."""

import base64
import json
import math

import embedders
import numpy as np
import ollama
import openai
import pytest
import transformers
from dialects import (
    ANTHROPIC_TOOLS,
    CALLS,
    CITY,
    FLAT_TOOLS,
    PERFORMANCE,
    SCHEMA,
    SEEDED,
    TEXTS,
    TOOLS,
    chat,
    chunks,
    either_way,
    message,
    ollama_lines,
    parts,
    response,
    serve_every_kind,
)
from pictures import encoded, image_part, picture
from serving import HELLO, act

server = pytest.fixture(scope="module", name="server")(serve_every_kind)


# Text


def test_every_dialect_gives_the_reply_of_the_command_line(server, inlay, talker):
    expected = inlay("run", talker.folder, "Hello", "--seed", 5, "--temperature", 1, "--max-tokens", 12).removesuffix(
        "\n"
    )
    options = SEEDED | {"num_predict": 12}
    assert chat(server, max_completion_tokens=12, **SEEDED).choices[0].message.content == expected
    assert "".join(c.choices[0].delta.content or "" for c in chunks(server, max_tokens=12, **SEEDED)) == expected
    assert server.ollama.generate("talker:latest", "Hello", options=options).response == expected
    assert (
        "".join(line.response for line in server.ollama.generate("talker", "Hello", options=options, stream=True))
        == expected
    )
    for streams in (False, True):
        reply = message(server, streams, "talker", max_tokens=12, **SEEDED)
        assert (reply.content[0].text, reply.stop_reason, reply.usage.output_tokens) == (expected, "max_tokens", 12)
        reply = response(server, streams, "talker", max_output_tokens=12, **SEEDED)
        assert (reply.output_text, reply.status, reply.usage.output_tokens) == (expected, "incomplete", 12)
        lines = ollama_lines(server, streams, "talker", options=options)
        assert "".join(line.message.content for line in lines) == expected
        last = lines[-1]
        assert (last.done_reason, last.eval_count) == ("length", 12)
        assert last.total_duration > last.eval_duration > 0


def test_usage_comes_in_a_last_chunk(server, talker):
    request = {"messages": HELLO, "max_tokens": 3, "stream": True, "stream_options": {"include_usage": True}}
    *_, finish, usage, done, _ = server.answer("/v1/chat/completions", request).split("\n\n")
    assert done == "data: [DONE]"
    assert json.loads(finish[6:])["choices"][0]["finish_reason"] == "length"
    tokenizer = transformers.AutoTokenizer.from_pretrained(talker.folder)
    count = len(tokenizer.apply_chat_template(HELLO, add_generation_prompt=True)["input_ids"])
    last = openai.types.chat.ChatCompletionChunk.model_validate_json(usage[6:])
    assert (last.choices, last.usage.prompt_tokens, last.usage.total_tokens) == ([], count, count + 3)
    assert server.anthropic.messages.count_tokens(model="talker", messages=HELLO).input_tokens == count
    assert chat(server, max_tokens=1).usage.prompt_tokens_details.cached_tokens == count - 1


def test_choices_and_logprobs_stream_as_they_come_whole(server):
    settings = {"n": 3, "max_tokens": 8, "logprobs": True, "top_logprobs": 2, "temperature": 1}
    whole, streamed = chat(server, seed=7, **settings), chunks(server, seed=7, **settings)
    for index, choice in enumerate(whole.choices):
        deltas = [chunk.choices[0] for chunk in streamed if chunk.choices[0].index == index]
        assert "".join(delta.delta.content or "" for delta in deltas) == choice.message.content
        assert [
            token for delta in deltas if delta.logprobs for token in delta.logprobs.content
        ] == choice.logprobs.content
        assert [len(token.top_logprobs) for token in choice.logprobs.content] == [2] * 8
        assert chat(server, seed=7 + index, **settings | {"n": 1}).choices[0].logprobs == choice.logprobs
    expected = [token.logprob for token in whole.choices[0].logprobs.content]
    for streams in (False, True):
        options = {"seed": 7, "temperature": 1, "num_predict": 8}
        lines = ollama_lines(server, streams, "talker", options=options, logprobs=True, top_logprobs=2)
        assert [token.logprob for line in lines for token in line.logprobs or []] == expected
        reply = response(server, streams, "talker", seed=7, temperature=1, max_output_tokens=8, top_logprobs=2)
        assert [token.logprob for token in reply.output[0].content[0].logprobs] == expected


def test_a_split_character_and_a_split_stop(server, talker):
    deltas = [chunk.choices[0] for chunk in chunks(server, logprobs=True, **talker.script("a", "Ã", "©"))]
    assert [delta.delta.content for delta in deltas] == ["", "a", "é", None]
    assert (
        bytes(b for delta in deltas if delta.logprobs for t in delta.logprobs.content for b in t.bytes).decode() == "aé"
    )
    script = talker.script("one", "Ġtw", "o", "Ġthree")
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks(server, stop=["two"], **script)) == "one "
    reply = message(server, True, "talker", stop_sequences=["two"], **script)
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == ("one ", "stop_sequence", "two")


def test_completions(server, talker):
    def complete(prompt, **settings):
        return server.openai.completions.create(model="base", prompt=prompt, max_tokens=5, **SEEDED, **settings)

    alone = [complete(prompt, logprobs=2).choices[0] for prompt in ("Once", "Twice\t\t  upon")]
    tokens = talker.tokenizer.encode("Twice\t\t  upon").ids
    both = complete(["Once", tokens], n=2, logprobs=2)
    assert [choice.index for choice in both.choices] == [0, 1, 2, 3]
    assert [(c.text, c.logprobs) for c in both.choices[::2]] == [(c.text, c.logprobs) for c in alone]
    assert (both.usage.prompt_tokens, both.usage.completion_tokens) == (1 + len(tokens), 20)
    assert alone[0].logprobs.text_offset[:2] == [0, len(alone[0].logprobs.tokens[0])]
    assert complete("Once", echo=True).choices[0].text == "Once" + alone[0].text
    assert (
        "".join(chunk.choices[0].text for chunk in complete("Once", echo=True, stream=True)) == "Once" + alone[0].text
    )
    scored = complete([tokens, tokens], echo=True, logprobs=1).choices[1]
    assert scored.text.startswith("".join(scored.logprobs.tokens[: len(tokens)]))
    assert scored.text.endswith(alone[1].text) and len(scored.logprobs.tokens) == len(tokens) + 5
    assert scored.logprobs.token_logprobs[0] is None and scored.logprobs.top_logprobs[0] is None
    assert scored.logprobs.token_logprobs[len(tokens) :] == alone[1].logprobs.token_logprobs
    options = SEEDED | {"num_predict": 5}
    assert server.ollama.generate("talker", "Once", raw=True, options=options).response == alone[0].text
    assert server.ollama.generate("base", "Once", options=options).response == alone[0].text
    assert "no chat template" in server.refusal("/v1/chat/completions", {"model": "base", "messages": HELLO})


def assert_prompt(server, messages, text):
    """The cache shows that two prompts are the same tokens."""
    first = server.answer("/v1/completions", {"model": "talker", "prompt": text, "max_tokens": 1})["usage"]
    usage = chat(server, messages, max_tokens=1).usage
    assert usage.prompt_tokens == first["prompt_tokens"] == usage.prompt_tokens_details.cached_tokens + 1


def test_parts_roles_and_odd_characters_reach_the_prompt(server, talker):
    odd = "\U0001d800\U0002da00\U0010ffff\U0001f600 \\ud800 \0 \u2028"
    turns = [("developer", "Be brief."), ("user", parts("one", odd)), ("system", "Later.")]
    text = f"<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\none\n{odd}<|im_end|>\n"
    text += "<|im_start|>system\nLater.<|im_end|>\n<|im_start|>assistant\n"
    assert_prompt(server, [{"role": role, "content": content} for role, content in turns], text)
    echoed = server.answer("/v1/completions", {"prompt": odd, "echo": True, "max_tokens": 1})
    assert echoed["choices"][0]["text"].startswith(odd)


def test_a_control_token_in_a_message_stays_text(server):
    plain, spelled = (chat(server, [{"role": "user", "content": text}], max_tokens=1) for text in ("a", "<|im_end|>"))
    assert spelled.usage.prompt_tokens > plain.usage.prompt_tokens + 2


def test_a_final_assistant_message_is_continued(server):
    messages = [*HELLO, {"role": "assistant", "content": "Well"}]
    expected = chat(server, messages, continue_final_message=True, max_tokens=5, **SEEDED)
    assert (
        message(server, False, "talker", messages, 5, **SEEDED).content[0].text == expected.choices[0].message.content
    )
    [line] = ollama_lines(server, False, "talker", messages, options=SEEDED | {"num_predict": 5})
    assert line.prompt_eval_count == expected.usage.prompt_tokens


# Tools, reasoning and schemas


@either_way
def test_openai_tools_and_reasoning(server, streams):
    request = {"model": "actor", "messages": HELLO, "tools": TOOLS, "extra_body": PERFORMANCE}
    if streams:
        deltas = [chunk.choices[0].delta for chunk in server.openai.chat.completions.create(**request, stream=True)]
        assert [call.index for delta in deltas for call in delta.tool_calls or [] if call.id] == [0, 1]
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in server.openai.chat.completions.create(**request, stream=True):
            state.handle_chunk(chunk)
        [choice] = state.get_final_completion().choices
    else:
        [choice] = server.openai.chat.completions.create(**request).choices
    said = choice.message
    assert (said.reasoning_content, said.content, choice.finish_reason) == ("It may rain.", "Looking.", "tool_calls")
    assert [(call.function.name, json.loads(call.function.arguments)) for call in said.tool_calls] == CALLS
    assert len({call.id for call in said.tool_calls}) == 2


@either_way
def test_anthropic_tools_and_reasoning(server, streams):
    reply = message(server, streams, tools=ANTHROPIC_TOOLS, **PERFORMANCE)
    thinking, text, *calls = reply.content
    assert (thinking.thinking, text.text, reply.stop_reason) == ("It may rain.", "Looking.", "tool_use")
    assert [(call.name, call.input) for call in calls] == CALLS


@either_way
def test_responses_tools_and_reasoning(server, streams):
    reply = response(server, streams, tools=FLAT_TOOLS, **PERFORMANCE)
    reasoning, _, *calls = reply.output
    assert (reasoning.content[0].text, reply.output_text, reply.status) == ("It may rain.", "Looking.", "completed")
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS


@either_way
def test_ollama_tools_and_reasoning(server, streams):
    said = [line.message for line in ollama_lines(server, streams, tools=TOOLS, think=True, options=PERFORMANCE)]
    assert "".join(part.thinking or "" for part in said) == "It may rain."
    assert "".join(part.content for part in said) == "Looking."
    assert [(c.function.name, c.function.arguments) for part in said for c in part.tool_calls or []] == CALLS


def test_a_call_that_is_cut_short_stays_text(server):
    script = act("call", "called")
    reply = message(server, False, max_tokens=1, tools=ANTHROPIC_TOOLS, **script)
    assert reply.stop_reason == "max_tokens"
    assert [block.type for block in reply.content] == ["text"]
    [line] = ollama_lines(server, False, tools=TOOLS, options=script | {"num_predict": 1})
    assert (line.done_reason, line.message.tool_calls) == ("length", None)


def test_a_history_means_the_same_in_every_dialect(server):
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    history = [
        {"role": "system", "content": "Be brief."},
        *HELLO,
        {"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
        {"role": "user", "content": "And?"},
    ]
    count = chat(server, history, "actor", tools=TOOLS, max_tokens=1, reasoning_effort="none").usage.prompt_tokens
    assert count > chat(server, history, "actor", tools=TOOLS, max_tokens=1).usage.prompt_tokens

    used = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": parts("Rain")}
    thought = {"type": "thinking", "thinking": "Hm.", "signature": ""}
    turns = [
        *HELLO,
        {"role": "assistant", "content": [thought, *parts("Looking."), used]},
        {"role": "user", "content": [result, *parts("And?")]},
    ]
    system = parts("x-anthropic-billing-header: cch=1;", "Be brief.")
    settings = {"system": system, "tools": ANTHROPIC_TOOLS, "thinking": {"type": "disabled"}}
    usage = message(server, True, messages=turns, max_tokens=1, **settings).usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (1, count - 1)
    assert server.anthropic.messages.count_tokens(model="actor", messages=turns, **settings).input_tokens == count

    items = [
        {"type": "message", "role": "user", "content": parts("Hello", kind="input_text")},
        {"type": "reasoning", "summary": [], "content": parts("Hm.", kind="reasoning_text")},
        {"type": "message", "role": "assistant", "content": parts("Looking.", kind="output_text")},
        {"type": "function_call", "call_id": "c1"} | call["function"],
        {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
        history[-1],
    ]
    settings = {"instructions": "Be brief.", "tools": FLAT_TOOLS, "reasoning": {"effort": "none"}}
    usage = response(server, False, input=items, max_output_tokens=1, **settings).usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (count, count - 1)

    calls = [{"function": {"name": "weather", "arguments": {"city": "Oslo"}}}]
    history[2] = {"role": "assistant", "content": "Looking.", "thinking": "Hm.", "tool_calls": calls}
    history[3] = {"role": "tool", "tool_name": "weather", "content": "Rain"}
    request = {"model": "actor", "messages": history, "tools": TOOLS, "think": False, "stream": False}
    last = server.answer("/api/chat", request | {"options": {"num_predict": 1}})
    assert (last["prompt_eval_count"], last["prompt_eval_cached_count"]) == (count, count - 1)


@pytest.mark.parametrize("model", ["actor", "talker"])
def test_a_forced_tool_is_called_even_if_the_template_has_none(server, model):
    function = {"name": "grade", "parameters": SCHEMA}
    settings = {
        "tools": [*TOOLS, {"type": "function", "function": function}],
        "max_tokens": 200,
        "think": False,
    } | SEEDED
    [choice] = chat(
        server, model=model, tool_choice={"type": "function", "function": {"name": "grade"}}, **settings
    ).choices
    assert [(c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls] == [
        ("grade", {"n": 14})
    ]
    settings = {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}, "thinking": {"type": "disabled"}}
    reply = message(server, True, model, max_tokens=200, tools=[{"name": "grade", "input_schema": SCHEMA}], **settings)
    assert [block.input for block in reply.content] == [{"n": 14}]
    settings = {"tool_choice": {"type": "function", "name": "grade"}, "reasoning": {"effort": "none"}}
    reply = response(server, False, model, tools=[{"type": "function"} | function], max_output_tokens=200, **settings)
    assert [json.loads(item.arguments) for item in reply.output] == [{"n": 14}]


def test_tool_choice_none_calls_none(server):
    [choice] = chat(
        server, model="actor", tools=TOOLS, tool_choice="none", max_tokens=9, **act("call", "called")
    ).choices
    assert choice.message.tool_calls is None
    assert choice.finish_reason != "tool_calls"


def test_a_schema_holds_in_every_dialect(server):
    shape = {"type": "json_schema", "schema": SCHEMA}
    wanted = {"type": "json_schema", "json_schema": {"name": "grade", "schema": SCHEMA}}
    thinker = chat(server, model="actor", response_format=wanted, max_tokens=200, **act("think", "thought")).choices[0]
    assert thinker.message.reasoning_content == "It may rain."
    texts = [
        thinker.message.content,
        chat(server, model="actor", response_format=wanted, reasoning_effort="none", max_tokens=200)
        .choices[0]
        .message.content,
        message(server, True, "talker", max_tokens=200, output_config={"format": shape}).content[0].text,
        response(server, True, "talker", text={"format": shape | {"name": "grade", "strict": True}}).output_text,
        server.ollama.chat("talker", HELLO, format=SCHEMA).message.content,
        server.ollama.generate("talker", "Hello", format=SCHEMA).response,
    ]
    assert [json.loads(text) for text in texts] == [{"n": 14}] * 6
    # Up to 66 tokens of white space may come first.
    begun = server.ollama.generate("talker", "Hi", format="json", options={"num_predict": 67}).response
    assert begun.lstrip()[0] == "{"
    assert '"type" must be' in server.refusal("/api/chat", {"messages": HELLO, "format": {"type": "nonsense"}})


# What agents send


@either_way
def test_what_codex_sends(server, streams):
    patch = {
        "type": "custom",
        "name": "apply_patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "x"},
    }
    group = {"type": "namespace", "name": "home", "description": "", "tools": FLAT_TOOLS}
    items = [{"role": role, "content": parts("Go", kind="input_text")} for role in ("developer", "user") * 2]
    items += [
        {"type": "custom_tool_call", "call_id": "c1", "name": "apply_patch", "input": "x"},
        {"type": "custom_tool_call_output", "call_id": "c1", "output": "Done"},
    ]
    settings = {
        "instructions": "Code.",
        "tools": [patch, group, {"type": "web_search", "external_web_access": False}],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "a",
        "client_metadata": {"a": "b"},
    }
    first, second = response(server, streams, input=items, **settings, **act("patch", "call again")).output
    assert (first.type, first.name, first.input) == ("custom_tool_call", "apply_patch", "a\nb\U0001d800")
    assert (second.type, second.name, second.namespace) == ("function_call", "clock", "home")


def test_the_model_sees_that_a_tool_failed(server):
    def reply(**result):
        call = {"type": "tool_use", "id": "a", "name": "clock", "input": {}}
        block = {"type": "tool_result", "tool_use_id": "a"} | result
        turns = [*HELLO, {"role": "assistant", "content": [call]}, {"role": "user", "content": [block]}]
        usage = message(server, False, messages=turns, max_tokens=1).usage
        return usage.input_tokens, usage.cache_read_input_tokens

    for given, meant in [
        ({"content": "No"}, "Error: No"),
        ({"content": parts("No")}, parts("Error:", "No")),
        ({}, "Error"),
    ]:
        tokens = sum(reply(content=meant, is_error=False))
        assert reply(is_error=True, **given) == (1, tokens - 1)


def test_reasoning_tokens_are_counted(server):
    usage = chat(server, model="actor", n=2, **act("think", "thought", "say")).usage
    assert (usage.completion_tokens, usage.completion_tokens_details.reasoning_tokens) == (8, 4)
    for phrases, count in [(("think", "thought", "say"), 2), (("say",), 0)]:
        assert response(server, False, **act(*phrases)).usage.output_tokens_details.reasoning_tokens == count


def test_num_ctx_lowers_the_context(server):
    def generate(tokens, num_ctx):
        return server.ollama.generate(
            "talker", " a" * tokens, raw=True, options={"num_ctx": num_ctx, "ignore_eos": True}
        )

    reply = generate(30, 40)
    assert (reply.prompt_eval_count, reply.eval_count, reply.done_reason) == (30, 10, "length")
    with pytest.raises(ollama.ResponseError, match=r"50 tokens.*holds 40\b"):
        generate(50, 40)
    with pytest.raises(ollama.ResponseError, match=r"9000 tokens.*holds 8192"):
        generate(9000, 100000)


def test_arguments_as_text_keep_rare_characters_and_are_never_clamped(inlay, server, tmp_path):
    def request(arguments):
        call = {"id": "a", "type": "function", "function": {"name": "a", "arguments": json.dumps(arguments)}}
        turns = [*HELLO, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "\U0001d800"}]
        return {"model": "actor", "messages": turns, "max_tokens": 1}

    arguments = {"a": "\U0001d800\U0002da00\U0001f600 \\ud836\\udc00 \\\U0001dc00"}
    (tmp_path / "request.json").write_text(json.dumps(request(arguments)))
    prompt = inlay("template", server.root / "actor", "--file", tmp_path / "request.json")
    assert json.loads(prompt.split("<tool_call>")[1].split("</tool_call>")[0])["arguments"] == arguments
    assert "tool\n\U0001d800" in prompt
    assert "64 bits" in server.refusal("/v1/chat/completions", request({"a": 2**70}))


def test_what_claude_code_sends(server):
    schema = CITY | {"$schema": "http://json-schema.org/draft-07/schema#", "additionalProperties": False}
    request = {
        "model": "actor",
        "max_tokens": 32000,
        "system": [{"type": "text", "text": "Mind the rules. " * 2500, "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": parts("One", "Two")}],
        "tools": [{"name": f"tool{i}", "description": "Does. " * 20, "input_schema": schema} for i in range(30)],
        "metadata": {"user_id": "a"},
        "thinking": {"type": "enabled", "budget_tokens": 31999},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "high"},
    }
    reply = server.anthropic.beta.messages.create(**request, extra_body=act("say"), timeout=120)
    assert (reply.content[0].text, reply.stop_reason) == ("Looking.", "end_turn")
    assert reply.usage.input_tokens > 10000


def test_what_editors_ask(server):
    assert all(number.isdigit() for number in server.answer("/api/version")["version"].split("."))
    names = ["talker", "actor", "seer", "base", "embedder", "reranker"]
    assert [(tag["name"], tag["model"]) for tag in server.answer("/api/tags")["models"]] == [(n, n) for n in names]
    assert all(model.size > 0 and model.details.family for model in server.ollama.list().models)
    assert [model.id for model in server.openai.models.list()] == names
    assert [model.id for model in server.anthropic.models.list()] == names
    assert server.openai.models.retrieve("actor").id == "actor"
    assert server.loaded() == sorted(names)
    shown = server.ollama.show("actor")
    assert shown.modelinfo["llama.context_length"] == 1 << 18
    assert "<tool_call>" in shown.template and "temperature" in shown.parameters
    assert shown.capabilities == ["completion", "tools", "thinking"]
    assert "vision" in server.answer("/api/show", {"name": "seer"})["capabilities"]
    assert server.ollama.show("embedder").capabilities == ["embedding"]


# Images, embeddings and ranks


def test_images(server):
    def look(image):
        content = [image_part(image), *parts("What?")]
        return chat(server, [{"role": "user", "content": content}], "seer", **settings).choices[0].message.content

    settings = {"max_tokens": 40, "ignore_eos": True} | SEEDED
    image, other = (encoded(picture(40, 30, seed=seed)) for seed in (0, 1))
    expected, digits = look(image), base64.b64encode(image).decode()
    assert expected != look(other)
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": digits}}
    turn = {"role": "user", "content": [block, *parts("What?")]}
    assert message(server, False, "seer", [turn], **settings).content[0].text == expected
    part = {"type": "input_image", "image_url": f"data:image/png;base64,{digits}", "detail": "auto"}
    turn = {"role": "user", "content": [part, *parts("What?", kind="input_text")]}
    assert (
        response(server, False, "seer", [turn], max_output_tokens=40, ignore_eos=True, **SEEDED).output_text == expected
    )
    turn = {"role": "user", "content": "What?", "images": [image]}
    assert server.ollama.chat("seer", [turn], options=settings).message.content == expected
    assert server.ollama.generate("seer", "What?", images=[image], options=settings).response == expected


def test_embeddings(server, inlay):
    def command(*options):
        lines = inlay("embed", server.root / "embedder", *TEXTS, *options).splitlines()
        return np.float32([json.loads(line) for line in lines]).tolist()

    def rows(input=TEXTS, **options):
        data = server.openai.embeddings.create(model="embedder", input=input, **options).data
        assert [row.index for row in data] == list(range(len(data)))
        return np.float32([row.embedding for row in data]).tolist()

    expected = command("--normalize")
    assert rows() == rows(encoding_format="float") == expected
    assert rows(dimensions=5) == command("--normalize", "--dimensions", 5)
    tokens = embedders.tokenizer()(TEXTS)["input_ids"]
    assert rows(tokens) == expected
    assert rows(tokens[1]) == rows(TEXTS[1]) == [expected[1]]
    result = server.ollama.embed("embedder", TEXTS)
    assert np.float32(result.embeddings).tolist() == expected
    assert result.prompt_eval_count == sum(map(len, tokens))
    older = server.ollama.embeddings("embedder", TEXTS[0]).embedding
    assert np.float32(older).tolist() == command("--raw")[0]
    assert not math.isclose(np.linalg.norm(older), 1, abs_tol=0.01)
    long = {"model": "embedder", "input": "cat " * 5000}
    assert "but the context holds" in server.refusal("/api/embed", long)
    assert len(server.ollama.embed(**long, truncate=True).embeddings) == 1
    for bad in ([], [[2**32 + 5]], [[10**6]], [1.5], [None], 5, {}):
        server.refusal("/v1/embeddings", {"model": "embedder", "input": bad})


def test_rerank(server, inlay):
    lines = inlay("rerank", server.root / "reranker", "a cat", *TEXTS, "--json").splitlines()
    expected = [json.loads(line) for line in lines][:2]
    request = {"model": "reranker", "query": "a cat", "documents": [*TEXTS[:2], {"text": TEXTS[2]}], "top_n": 2}
    results = server.answer("/v1/rerank", request | {"return_documents": True})["results"]
    assert [result["relevance_score"] for result in results] == pytest.approx([line["score"] for line in expected])
    assert (
        [r["document"]["text"] for r in results]
        == [TEXTS[r["index"]] for r in results]
        == [e["text"] for e in expected]
    )
