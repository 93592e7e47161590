"""The chat page, in Chromium, against the real server."""

import base64
import io
import re
import shutil

import PIL.Image
import pytest
from playwright.sync_api import expect, sync_playwright
from reciter import build_reciter
from serving import Server

CODE = "def greet(name):\n\n    print(f'<b>{name}</b> **')"
HOSTILE = "<img src=x onerror=alert(1)> <script>alert(2)</script> [press](javascript:alert(3))"
TOUR = (
    f"# Tour é😀\n\nSome **bold** words.\n\n```python\n{CODE}\n```\n\n{HOSTILE} ![map](https://example.invalid/a.png)"
)
SCRIPTS = {
    "hello": "Hello there.",
    "tour": TOUR,
    "think": "<think>Let me weigh this up.</think>It is settled.",
    "forever": "and so on\n",
}

# Markdown, and the nodes that it gives, without their attributes other than href, value and a cell's class.
MARKDOWN = {
    "# One\n## Two ##\n#hash": "<h3>One</h3><h4>Two</h4><p>#hash</p>",
    "Title\n===\ntext\r\nmore\n\n---": "<h3>Title</h3><p>text\nmore</p><hr>",
    "*a* **b** ***c*** ~~d~~": "<p><em>a</em> <strong>b</strong> <em><strong>c</strong></em> <del>d</del></p>",
    "**a *b* c:** __d__": "<p><strong>a <em>b</em> c:</strong> <strong>d</strong></p>",
    "这是**重点**内容": "<p>这是<strong>重点</strong>内容</p>",
    "a_b_c 2*3*4 x**2 + y**2 a * b * c **open": "<p>a_b_c 2*3*4 x**2 + y**2 a * b * c **open</p>",
    r"\*a\* \(x\) `*b*` `` ` `` `": r"<p>*a* \(x\) <code>*b*</code> <code>`</code> `</p>",
    "- a\n  - b\n\n- c\nd": "<ul><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ul><p>d</p>",
    "3. a\n   ```\n   - b\n   ```\n4. c": (
        '<ol><li value="3"><p>a</p><pre><code>- b\n</code></pre></li><li value="4"><p>c</p></li></ol>'
    ),
    "````md\n```\n\n# a\n````\n~~~\nopen": "<pre><code>```\n\n# a\n</code></pre><pre><code>open\n</code></pre>",
    "> a\n> > b\n\nc": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote><p>c</p>",
    "x\n| a | b |\n|---|--:|\n| `c\\|d` | e<br>f |\ny": (
        '<p>x</p><table><thead><tr><th class="left">a</th><th class="right">b</th></tr></thead><tbody><tr>'
        '<td class="left"><code>c|d</code></td><td class="right">e<br>f</td></tr></tbody></table><p>y</p>'
    ),
    "[*a*](https://a.invalid/b_(c))": '<p><a href="https://a.invalid/b_(c)"><em>a</em></a></p>',
    "(http://a.invalid/b_c).": '<p>(<a href="http://a.invalid/b_c">http://a.invalid/b_c</a>).</p>',
    "[a](JavaScript:b) [c](data:d) [e](/f) [g]": "<p>[a](JavaScript:b) [c](data:d) [e](/f) [g]</p>",
    "<b>&amp;</b>": "<p>&lt;b&gt;&amp;amp;&lt;/b&gt;</p>",
}

RENDER = """async ([texts, step]) => {
    const { Markdown } = await import("/web/markdown.js");
    return texts.map((text) => {
        const markdown = new Markdown();
        for (let i = 0; i < text.length; i += step) markdown.append(text.slice(i, i + step));
        markdown.flush();
        for (const caption of markdown.node.querySelectorAll(".caption")) caption.remove();
        for (const line of markdown.node.querySelectorAll("p > span")) line.before("\\n");
        return markdown.node.innerHTML.replace(/<.?(div|span)[^>]*>| (title|target|rel)="[^"]*"/g, "");
    });
}"""

# Counts the characters that are put into nodes while each text streams in.
WORK = """async (texts) => {
    const { Markdown } = await import("/web/markdown.js");
    const appendChild = Node.prototype.appendChild;
    let work;
    Node.prototype.appendChild = function (node) {
        work += 1 + node.textContent.length;
        return appendChild.call(this, node);
    };
    return texts.map((text) => {
        work = 0;
        const markdown = new Markdown();
        for (let i = 0; i < text.length; i += 200) markdown.append(text.slice(i, i + 200));
        return work;
    });
}"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def reciter(home):
    return build_reciter(home / "reciter", SCRIPTS, endless=["forever"])


@pytest.fixture(scope="module")
def server(inlay, home, reciter):
    from sighted import GEMMA3

    with Server(inlay, reciter, GEMMA3.save(home / "sighted")) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    assert shutil.which("chromium"), "chromium is not installed: run make test"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Opens the page. No script may fail, break the content security policy or ask another server for anything."""
    contexts, faults = [], []

    def open_page(server, **options):
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Failed to load resource" in message.text or faults.append(message.text))
        page.on("request", lambda request: server.url in request.url or faults.append(request.url))
        page.goto(server.url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(visit, server):
    page = visit(server)
    expect(page.get_by_label("Model")).to_have_value("reciter")
    return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def replies(page):
    return page.locator(".assistant > .markdown")


def say(page, text):
    box(page).fill(text)
    box(page).press("Enter")


def ask(page, text):
    """Gives the request's body, once the reply is whole."""
    with page.expect_request("**/chat/completions") as request:
        say(page, text)
    expect(button(page, "Send")).to_be_visible()
    return request.value.post_data_json


def copied(page, name):
    button(page, name).click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_markdown_is_the_same_whole_or_streamed_and_its_work_is_linear(page):
    for step in (1000, 1, 7):
        assert page.evaluate(RENDER, [list(MARKDOWN), step]) == list(MARKDOWN.values())

    deep = page.evaluate(RENDER, [["> " * 5000 + "a", "*a " * 5000 + "b* " * 5000], 100_000])
    assert [deep[0].count("<blockquote>"), deep[1].count("<em>")] == [16, 16]

    for start, unit in [
        ("", "word "),
        ("", "a line\n"),
        ("```\n", "code\n"),
        ("", "- item\n"),
        ("a|b\n-|-\n", "c|d\n"),
    ]:
        count = 4000 if "\n" not in unit else 200
        short, long = page.evaluate(WORK, [start + unit * count, start + unit * count * 10])
        assert 0 < long < 25 * short


def test_a_reply_is_shown_as_text_copied_and_kept(page, server):
    ask(page, "tour")
    reply = replies(page)
    expect(reply.get_by_role("heading")).to_have_text("Tour é😀")
    expect(reply).to_contain_text(HOSTILE)
    expect(reply.locator("img, script")).to_have_count(0)
    expect(reply.get_by_role("link")).to_have_text(["map"])
    expect(page.locator(".facts")).to_have_text(re.compile(r"\d+\stokens · [\d,.]+\stokens/s · .* · reciter"))
    expect(page.get_by_role("status")).to_contain_text("Some bold words.")
    assert copied(page, "Copy code") == CODE

    box(page).fill("half a thought")
    page.reload()
    expect(replies(page)).to_contain_text("Tour")
    expect(box(page)).to_have_value("half a thought")
    assert [message["content"] for message in ask(page, "hello")["messages"]] == ["tour", TOUR, "hello"]

    button(page, "New chat").click()
    expect(replies(page)).to_have_count(0)
    button(page, "Chats").click()
    button(page, "Delete tour").click()
    button(page, "Undo").click()
    expect(replies(page)).to_have_count(2)

    policy = page.request.get(server.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert page.request.get(f"{server.url}/web/absent.js").status == 404


def test_reasoning_is_folded_and_not_sent_back(page):
    ask(page, "think")
    expect(replies(page)).to_have_text("It is settled.")
    expect(page.get_by_text("Let me weigh this up.")).to_be_hidden()
    page.get_by_text("Reasoning").click()
    expect(page.get_by_text("Let me weigh this up.")).to_be_visible()
    assert ask(page, "hello")["messages"][1] == {"role": "assistant", "content": "It is settled."}


def test_stopping_editing_and_regenerating(page):
    say(page, "forever")
    expect(replies(page)).to_contain_text("and so on")
    page.keyboard.press("Escape")
    expect(page.locator(".facts")).to_contain_text("Stopped")
    ask(page, "hello")
    expect(replies(page)).to_have_count(2)

    button(page, "Edit").first.click()
    page.get_by_label("Edited message").fill("tour")
    page.keyboard.press("Enter")
    expect(replies(page)).to_have_text([re.compile("^Tour")])
    button(page, "Undo").click()
    expect(replies(page)).to_contain_text(["and so on", "Hello there."])

    button(page, "Settings").click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Temperature").fill("0")
    button(page, "Done").click()
    with page.expect_request("**/chat/completions") as request:
        button(page, "Regenerate").last.click()
    body = request.value.post_data_json
    assert [message["role"] for message in body["messages"]] == ["system", "user", "assistant", "user"]
    assert (body["messages"][0]["content"], body["temperature"]) == ("Be brief.", 0)

    button(page, "New chat").click()
    expect(replies(page)).to_have_count(0)
    say(page, "forever")
    expect(replies(page)).to_contain_text("and so on")
    page.reload()
    expect(replies(page)).to_contain_text("and so on")
    expect(page.locator(".facts")).to_contain_text(re.compile("Stopped|Interrupted"))


def test_images_are_chosen_pasted_and_dropped_and_a_refusal_loses_nothing(page):
    def encoded(kind, size=(40, 30)):
        PIL.Image.new("RGB", size, "teal").save(file := io.BytesIO(), kind)
        return file.getvalue()

    def deliver(event, name, contents):
        script = """(box, [event, name, bytes]) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], name, { type: `image/${name.split(".")[1]}` }));
            const options = { clipboardData: data, dataTransfer: data, bubbles: true };
            box.dispatchEvent(new (event === "paste" ? ClipboardEvent : DragEvent)(event, options));
        }"""
        box(page).evaluate(script, [event, name, list(contents)])

    deliver("drop", "early.png", encoded("PNG"))
    expect(page.get_by_role("alert")).to_have_text("This model does not take images.")
    page.get_by_label("Model").select_option("sighted")
    with page.expect_file_chooser() as chooser:
        button(page, "Add images").click()
    chooser.value.set_files({"name": "wide.jpg", "mimeType": "image/jpeg", "buffer": encoded("JPEG", (8192, 2048))})
    deliver("paste", "pasted.png", encoded("PNG"))
    deliver("drop", "dropped.gif", encoded("GIF"))
    deliver("drop", "unwanted.png", encoded("PNG"))
    deliver("drop", "broken.png", b"words")
    expect(page.get_by_role("alert")).to_contain_text("broken.png is not an image")
    button(page, "Remove unwanted.png").click()

    too_long = "word " * 1000
    ask(page, too_long)
    expect(page.get_by_role("alert")).to_contain_text("context")
    expect(box(page)).to_have_value(too_long)
    expect(page.locator("article")).to_have_count(0)

    *parts, text = ask(page, "What?")["messages"][0]["content"]
    files = [base64.b64decode(part["image_url"]["url"].split(",")[1]) for part in parts]
    images = [PIL.Image.open(io.BytesIO(file)) for file in files]
    assert [(image.format, image.width) for image in images] == [("JPEG", 4096), ("PNG", 40), ("PNG", 40)]
    assert (files[1], text["text"]) == (encoded("PNG"), "What?")
    expect(page.locator(".facts")).to_contain_text("sighted")
    page.reload()
    expect(page.get_by_alt_text("pasted.png")).to_have_js_property("naturalWidth", 40)
    expect(page.get_by_label("Model")).to_have_value("sighted")


def test_a_key_is_asked_for_and_a_lost_server_is_reported(inlay, reciter, visit):
    with Server(inlay, reciter, "--api-key", "sesame") as server:
        page = visit(server)
        for key in ("wrong", "sesame"):
            expect(page.get_by_text("did not accept")).to_be_visible(visible=key == "sesame")
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
        expect(page.get_by_label("Model")).to_have_value("reciter")
        say(page, "forever")
        expect(replies(page)).to_contain_text("and so on")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("shutting down|connection to the server was lost"))
    expect(replies(page)).to_contain_text("and so on")
    say(page, "Anyone there?")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(box(page)).to_have_value("Anyone there?")


def test_a_dark_phone(visit, server):
    page = visit(server, viewport={"width": 320, "height": 600}, color_scheme="dark", is_mobile=True, has_touch=True)
    expect(page.get_by_label("Model")).to_have_value("reciter")
    box(page).fill("tour")
    button(page, "Send").tap()
    expect(page.locator(".facts")).to_contain_text("reciter")
    expect(page.locator(".facts")).to_be_in_viewport()
    for part in ("html", "#scroller"):
        expect(page.locator(part)).to_have_js_property("scrollWidth", 320)

    expect(page.locator("body")).to_have_css("background-color", "rgb(26, 27, 28)")
    button(page, "Settings").tap()
    page.get_by_label("Appearance").select_option("Light")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(251, 250, 248)")
