"""`inlay run` at a terminal."""

import fcntl
import json
import os
import re
import select
import termios

import pytest
from talker import as_options

GREEDY = ["--temperature", 0, "--max-tokens", 5]


class Terminal:
    def __init__(self, inlay, folder, *arguments):
        self.folder = folder
        self.screen, device = os.openpty()
        self.process = inlay.start(
            "run",
            *arguments,
            "--threads=1",
            env={"TERM": "xterm", "LC_ALL": "C", "HOME": folder, "XDG_STATE_HOME": None, "INLAY_HISTORY": None},
            cwd=folder,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), device),
        )
        os.close(device)

    def until(self, pattern):
        """What is shown up to the pattern, or to the program's end if that is None."""
        shown = b""
        while not (pattern and re.search(pattern, shown.decode(errors="replace"))):
            assert select.select([self.screen], [], [], 60)[0], shown
            try:
                shown += os.read(self.screen, 1 << 16)
            except OSError:
                assert not pattern, shown
                break
        return shown.decode(errors="replace").replace("\r\n", "\n")

    def press(self, keys, until=r"\n(>>>|\.\.\.) $"):
        os.write(self.screen, keys.encode())
        return self.until(until)

    def type(self, line):
        return self.press(line + "\r")

    def messages(self):
        assert "Saved" in self.type("/save saved.json")
        return [(m["role"], m["content"]) for m in json.loads((self.folder / "saved.json").read_text())["messages"]]

    def questions(self):
        return [content for role, content in self.messages() if role == "user"]


@pytest.fixture
def terminal(inlay, talker, tmp_path):
    opened = []

    def start(*arguments, chats=True):
        opened.append(Terminal(inlay, tmp_path, talker.folder, *arguments))
        if chats:
            opened[-1].until(">>> $")
        return opened[-1]

    yield start
    try:
        for one in opened:
            if one.process.poll() is None:
                one.press("\x04", until=None)
            assert one.process.wait(60) == 0
    finally:
        for one in opened:
            one.process.kill()
            os.close(one.screen)


def test_a_chat_answers_as_run_does_and_reuses_its_cache(terminal, inlay, talker):
    chat = terminal(*GREEDY, "--system", "Be brief.", "--stats")
    first = chat.type("Hello")
    expected = inlay("run", talker.folder, "Hello", "--system", "Be brief.", *GREEDY)
    assert expected in first
    assert chat.messages() == [("system", "Be brief."), ("user", "Hello"), ("assistant", expected[:-1])]
    cached = int(re.search(r"(\d+) cached", chat.type("And then?"))[1])
    assert cached >= int(re.search(r"prompt: (\d+)", first)[1])


def test_editing_history_and_several_lines(terminal, tmp_path):
    chat = terminal(*GREEDY)
    chat.type("wörld 你好x\x7f\x01hello\t")
    chat.type("\x1b[A!")
    for line in ('"""/clear', "", "  indented", '"""', '"""one line"""', "", "/etc/hosts is what?"):
        chat.type(line)
    typed = ["hello\twörld 你好", "hello\twörld 你好!", "/clear\n\n  indented", "one line", "/etc/hosts is what?"]
    assert chat.questions() == typed
    assert (tmp_path / ".local/state/inlay/history").stat().st_mode & 0o077 == 0
    later = terminal(*GREEDY)
    later.type("\x1b[A\x1b[A")
    assert later.questions() == typed[-1:]


def test_a_paste_arrives_whole(terminal):
    chat = terminal(*GREEDY, "--stats")
    lines = ["long " * 300, *(f"\tline é {i}" for i in range(60))]
    chat.press('"""' + "\r".join(lines) + '"""\r', until=r"seed \d+\s+>>> $")
    assert chat.questions() == ["\n".join(lines)]


def test_control_c_stops_only_the_reply_or_the_line(terminal, talker):
    chat = terminal("--temperature", 0, "--logit-bias", json.dumps({talker.tokenizer.token_to_id("Ġmore"): 100}))
    chat.press("Go\r", until="more more")
    assert "context" not in chat.press("\x03")
    chat.press("never sent", until="sent")
    chat.press("\x03")
    chat.type('"""nor this')
    assert chat.press("\x03").endswith(">>> ")
    question, (_, partial) = chat.messages()
    assert question == ("user", "Go")
    assert re.fullmatch("( more){2,4000}", partial)
    chat.type("/set max_tokens 3")
    chat.type("Again")
    assert chat.messages()[-1] == ("assistant", " more" * 3)


def test_commands(terminal, tmp_path):
    chat = terminal("--max-tokens", 5)
    assert "/regen" in chat.type("/help")
    assert "no message" in chat.type("/regen")
    (tmp_path / "my notes").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    chat.type("/read '~/my notes' ")
    chat.type("Sum up")
    chat.type("Thanks")
    before = chat.messages()
    assert [content for _, content in before[::2]] == ["one\ntwo\n\nSum up", "Thanks"]
    chat.type("/regen")
    after = chat.messages()
    assert (after[:3], len(after)) == (before[:3], 4)
    assert after[3] != before[3]
    chat.type("/save kept.json")
    chat.type("/undo")
    chat.type("/set system Be kind.")
    assert chat.messages() == [("system", "Be kind."), *before[:2]]
    chat.type("/clear")
    assert chat.messages() == [("system", "Be kind.")]
    chat.type("/load kept.json")
    assert chat.messages() == after
    chat.type("/set parameter temperature 0.25")
    assert re.search(r"temperature +0.25\n", chat.type("/set"))
    assert "default" in chat.type("/set temperature")
    chat.press("/bye\r", until=None)
    assert chat.process.wait(60) == 0


def test_mistakes_are_named_and_lose_nothing(terminal, tmp_path):
    chat = terminal(*GREEDY, "--context", 100)
    chat.type("Hello")
    before = chat.messages()
    (tmp_path / "odd.json").write_text('{"messages": [3]}')
    (tmp_path / "long").write_text("word " * 200)
    for line, cause in {
        "/dance": "no command /dance",
        "/clear all": "takes nothing",
        "/read": "needs a FILE",
        "/read absent": "No such file",
        "/load long": "not a JSON object",
        "/load odd.json": "odd.json: ",
        "/save absent/x": "cannot write",
        "/set heat 3": "no setting",
        "/set top_p 3": "0 to 1",
        "/set temperature low": "needs a number",
    }.items():
        assert cause in chat.type(line)
    chat.type("/read long")
    assert "context holds 100" in chat.type("Sum up")
    assert chat.messages() == before
    chat.type("Next")
    assert chat.questions() == ["Hello", "Next"]


def test_a_model_cannot_send_escape_sequences(terminal, talker):
    script = talker.script("a", "ě", "[", "č", "Â", "Ľ", "ć", "ĉ", "b")  # Escape, return, U+009B, bell and tab
    once = terminal("Hi", *as_options(script), chats=False)
    assert once.until(None) == "a␛[\ufffd␇\tb\n"
    once.process.wait(60)
