"""The web page in a browser, against real servers."""

import http.server
import json
import re
import threading
from pathlib import Path

import pytest
import tokenizers
from api_support import chat, user
from browser import PHONE, Visit, chromium
from launch import PIPER, SMOL, WHISPER
from markdown_cases import HOSTILE, MARKDOWN
from nginx import free_port, nginx_at
from pictures import drawing, file_of, part, text, write_settings
from playwright.sync_api import expect
from recordings import clip, word_error_rate, words_of

WEB = Path(__file__).resolve().parents[2] / "web"
SPEECH = 1  # the clip of 3 seconds
LETTER = 65  # a token of the tiny model's
ENDLESS = {"ignore_eos": True, "logit_bias": {LETTER: 100}}


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    """The tests share it, since opening one costs more than most of them do."""
    microphone = tmp_path_factory.mktemp("microphone") / "speech.wav"
    microphone.write_bytes(clip(SPEECH).wav())
    with chromium(microphone) as browser:
        context = browser.new_context(
            permissions=["microphone"], viewport=PHONE, reduced_motion="reduce"
        )
        context.new_page()  # or the window would close with each test's page
        yield context


@pytest.fixture
def visit(window):
    """visit(url, failures) opens the page. Its requests and its console are checked at the end."""
    visits = []

    def start(url, failures=()):
        visits.append((Visit(window, url), failures))
        return visits[-1][0]

    yield start
    for each, failures in visits:
        each.close()
        each.check(failures)


@pytest.fixture(scope="module")
def bystander():
    """Another origin, which notes the paths that it is asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_error(404)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def model(tmp_path_factory, bystander):
    """Random weights that take pictures. The last of their tokens is the whole hostile text."""
    folder = write_settings(tmp_path_factory.mktemp("page"))
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens([HOSTILE.format(url=bystander.url, host=bystander.host)])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 2**16
    (folder / "config.json").write_text(json.dumps(config))
    return folder, "--load-format", "dummy", "--served-model-name", "tiny", "--threads", 1


@pytest.fixture(scope="module")
def tiny(serve, model):
    with serve(*model) as running:
        yield running


@pytest.fixture(scope="module")
def whisper(shared_server):
    return shared_server(WHISPER)


def test_the_program_holds_every_file_of_the_page(tiny):
    kinds = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
    kinds[".svg"] = "image/svg+xml"
    for path in WEB.rglob("*.*"):
        reply = tiny.http.get(f"/{path.relative_to(WEB)}")
        assert reply.content == path.read_bytes(), path
        assert reply.headers["Content-Type"].startswith(kinds[path.suffix])
    assert tiny.http.get("/").content == (WEB / "index.html").read_bytes()
    assert tiny.http.get("/lib/").status_code == 404
    assert tiny.http.post("/").status_code == 405


@pytest.mark.hub
def test_a_chat_gets_the_replies_of_the_api(visit, smol):
    page = visit(f"{smol.url}/")
    page.set(system="Answer in one sentence.", temperature=0, max_tokens=12)
    messages = [{"role": "system", "content": "Answer in one sentence."}]
    for question in ("What is the capital of France?", "And of Italy?"):
        messages.append(user(question))
        page.ask(question)
        assert page.last_chat()["messages"] == messages
        expected = chat(smol, messages, max_tokens=12)
        content = expected.choices[0].message.content
        expect(page.answer).to_have_text(content)
        figures = rf"\b{expected.usage.completion_tokens}\stokens · [\d.,]+\stokens/s"
        expect(page.reply).to_contain_text(re.compile(figures))
        messages.append({"role": "assistant", "content": content})

    page.button("Answer again").click()
    expect(page.button("Answer again")).to_be_visible()
    assert len(page.sent("/v1/chat/completions")) == 3
    assert page.last_chat()["messages"] == messages[:-1]
    page.button("New chat").click()
    page.ask("Hello")
    assert page.last_chat()["messages"] == [messages[0], user("Hello")]


def test_a_reply_streams_and_moves_the_charts_until_it_is_stopped(visit, tiny):
    page = visit(f"{tiny.url}/")
    page.add_to_chats(**ENDLESS)
    page.send("Go on")
    expect(page.answer).not_to_be_empty()
    expect(page.answer).not_to_have_text(page.answer.inner_text())

    page.open_tab("Metrics")
    for title in ("Generated tokens", "Running requests", "Between tokens", "Cache in use"):
        chart = page.page.get_by_role("region", name=title)
        expect(chart.locator(".latest")).to_have_text(re.compile("[1-9]"))
        expect(chart.locator(".line")).to_have_attribute("d", re.compile("L.*L"))
    assert page.overflowing() == []

    page.open_tab("Chat")
    page.button("Stop").click()
    tiny.wait_for_log("cancelled: ")
    expect(page.reply).to_contain_text("Stopped")
    expect(page.answer).not_to_be_empty()
    assert page.overflowing() == []
    page.open_tab("Metrics")
    running = page.page.get_by_role("region", name="Running requests")
    expect(running.locator(".latest")).to_have_text("0")


def test_metrics_are_read_only_while_they_are_seen(visit, tiny):
    page = visit(f"{tiny.url}/#metrics")
    expect(page.page.get_by_text("0 waiting")).to_be_visible()

    def set_hidden(hidden):
        # A headless page is always visible.
        page.page.evaluate(
            """(value) => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    def polls_in_a_while():
        page.page.wait_for_timeout(100)
        before = len(page.sent("/metrics"))
        page.page.wait_for_timeout(1300)
        return len(page.sent("/metrics")) - before

    set_hidden(True)
    assert polls_in_a_while() == 0
    with page.page.expect_request("**/metrics"):
        set_hidden(False)
    page.open_tab("Chat")
    assert polls_in_a_while() == 0


def test_pictures_reach_the_model(visit, tiny):
    page = visit(f"{tiny.url}/")
    page.set(max_tokens=4)
    chosen, dropped = file_of(drawing(640, 64)), file_of(drawing(64, 96))
    with page.page.expect_file_chooser() as chooser:
        page.button("Attach a picture").click()
    chooser.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": chosen})
    expect(page.button("Remove a.png")).to_be_visible()
    page.drop(page.message, "b.png", "image/png", dropped)
    page.drop(page.message, "c.png", "image/png", dropped)
    page.button("Remove c.png").click()
    page.drop(page.message, "notes.txt", "text/plain", b"text")
    expect(page.alerts).to_contain_text("notes.txt is not a PNG, JPEG or WebP picture")

    page.ask("What are these?")
    messages = [user([part(chosen), part(dropped), text("What are these?")])]
    assert page.last_chat()["messages"] == messages
    tiny.wait_for_log(f"done: {tiny.post('/tokenize', messages=messages)['count']} prompt tokens")
    expect(page.page.get_by_alt_text("a.png")).to_have_js_property("naturalWidth", 640)
    assert page.overflowing() == []


def test_a_refused_message_is_given_back(visit, tiny):
    page = visit(f"{tiny.url}/", failures=["400"])
    page.drop(page.message, "broken.png", "image/png", b"not a picture")
    expect(page.button("Remove broken.png")).to_be_visible()
    page.send("My draft")
    expect(page.alerts).to_contain_text("image_url")
    expect(page.message).to_have_value("My draft")
    expect(page.reply).to_have_count(0)

    page.button("Remove broken.png").click()
    page.set(top_p=7)
    page.message.press("Enter")
    expect(page.page.get_by_label("Top-p")).to_be_focused()
    assert len(page.sent("/v1/chat/completions")) == 1
    assert page.overflowing() == []


def test_hostile_markdown_does_nothing(visit, tiny, model, bystander):
    page = visit(f"{tiny.url}/")
    vocabulary = tokenizers.Tokenizer.from_file(str(model[0] / "tokenizer.json")).get_vocab()
    page.add_to_chats(logit_bias={max(vocabulary.values()): 100}, max_tokens=1)
    page.ask("<img src=x>")
    expect(page.answer).to_contain_text('<script>document.title = "taken"</script>')
    expect(page.answer).to_contain_text("[script](javascript:alert(1))")
    expect(page.answer.locator("pre")).to_have_text("</code><script>alert(1)</script>")
    made = page.answer.locator(":not(button, button *)").evaluate_all(
        "(nodes) => nodes.flatMap((node) => [node.localName, ...node.getAttributeNames()])"
    )
    harmless = "p dir a href title target rel figure figcaption span pre tabindex code strong"
    assert set(made) == set(f"{harmless} div class table thead tbody tr th td".split())
    links = page.answer.locator("a").evaluate_all("(links) => links.map((link) => link.href)")
    assert f"{bystander.url}/picture" in links
    assert all(link.startswith(f"{bystander.url}/") for link in links)
    assert page.page.title() == "Chat · Keel"
    assert bystander.asked == []


def test_the_policy_stops_what_the_renderer_might_let_through(visit, tiny, bystander):
    page = visit(f"{tiny.url}/")
    with pytest.raises(Exception, match="TrustedHTML"):
        page.page.evaluate("document.body.innerHTML = '<b>'")
    page.page.evaluate(
        """async (url) => {
            await fetch(url).catch(() => {});
            await Object.assign(new Image(), { src: url }).decode().catch(() => {});
        }""",
        bystander.url,
    )
    assert bystander.asked == []
    page.requests.clear()
    page.complaints.clear()


def test_markdown_is_the_same_whole_or_a_letter_at_a_time(visit, tiny):
    page = visit(f"{tiny.url}/")
    render = """async (steps) => {
        const view = (await import("./markdown/view.js")).markdownView();
        steps.forEach(view.show);
        view.node.querySelector("figcaption")?.remove();
        return view.node.innerHTML.replace(/<(\\w+) [^>]*>/g, "<$1>");
    }"""
    for source, html in MARKDOWN.items():
        assert page.page.evaluate(render, [source]) == html
        growing = [source[:end] for end in range(len(source) + 1)]
        assert page.page.evaluate(render, growing) == html
    # A model that is stuck repeats one mark.
    for mark in ("> ", "- ", "*a ", "[", "[a](", "`a``", "|\n", "**"):
        assert "end" in page.page.evaluate(render, [mark * 10_000 + "end"])


def test_reasoning_is_folded_away(visit, tiny):
    page = visit(f"{tiny.url}/")
    wide = f"Four.\n```\n{'wide ' * 50}\n```\n{'|wide' * 30}\n{'|-' * 30}"
    page.script_reply({"reasoning": "Two and "}, {"reasoning_content": "two."}, {"content": wide})
    page.ask("2 + 2?")
    expect(page.answer).to_contain_text("Four.")
    expect(page.reply.get_by_text("Two and two.")).to_be_hidden()
    page.reply.get_by_text("Reasoning").press("Enter")
    expect(page.reply.get_by_text("Two and two.")).to_be_visible()
    assert page.overflowing() == []


@pytest.mark.hub
def test_a_dropped_file_is_transcribed(visit, whisper):
    page = visit(f"{whisper.url}/", failures=["400"])
    target = page.page.get_by_text("Drop a recording here")
    page.drop(target, f"{'long' * 30}.mp3", "audio/mpeg", clip(SPEECH).encoded("mp3"))
    expect(page.page.get_by_text(re.compile("^Done in"))).to_be_visible()
    assert word_error_rate(clip(SPEECH).text, page.page.locator(".transcript").inner_text()) < 0.3
    assert page.overflowing() == []

    page.drop(target, "notes.txt", "text/plain", b"not a recording")
    expect(page.alerts).to_contain_text("file")
    page.open_tab("Chat")
    expect(page.page.get_by_role("heading", name="No model for this tab")).to_be_visible()


@pytest.mark.hub
def test_a_recording_is_transcribed(visit, whisper):
    page = visit(f"{whisper.url}/#transcribe")
    page.button("Record").click()
    expect(page.page.locator(".clock")).to_have_text(re.compile("0:0[4-9]|0:[1-5]"))
    page.button("Stop recording").click()
    expect(page.page.get_by_text(re.compile("^Done in"))).to_be_visible()
    # The sentence repeats, and the recording may start anywhere in it.
    heard = set(words_of(page.page.locator(".transcript").inner_text()))
    said = set(words_of(clip(SPEECH).text))
    assert len(heard & said) > len(said) / 2, heard


@pytest.mark.hub
def test_a_text_is_spoken(visit, shared_server):
    page = visit(f"{shared_server(PIPER).url}/#speak", failures=["400"])
    expect(page.page.get_by_role("combobox", name="Voice")).to_have_value("default")
    page.button("Speak").click()
    expect(page.alerts).to_contain_text("input is empty")
    page.page.get_by_label("Text to speak").fill("The tide is out, so we can walk to the island.")
    page.button("Speak").click()
    player = page.page.locator(".takes audio")
    expect(player).to_have_js_property("readyState", 4)
    assert 1.5 < player.evaluate("player => player.duration") < 6
    assert page.overflowing() == []
    page.button("Remove").click()
    expect(player).to_have_count(0)


def test_a_picture_is_made_and_edited(visit, shared_server, tiny_pipeline):
    page = visit(f"{shared_server(tiny_pipeline('joyimage')[0]).url}/#draw", failures=["400"])
    page.button("Draw").click()
    expect(page.alerts).to_contain_text("prompt is empty")
    for label, value in {"What to make": "A boat", "Size": "512x64", "Steps": "4"}.items():
        page.page.get_by_label(label).fill(value)
    made = page.page.locator(".takes article:not(:has(progress)) img")
    page.button("Draw").click()
    expect(made).to_have_js_property("naturalWidth", 512)
    page.drop(page.page.locator(".draw"), "photo.png", "image/png", file_of(drawing(90, 70)))
    expect(page.page.get_by_alt_text("photo.png")).to_be_visible()
    with page.page.expect_response("**/v1/images/edits"):
        page.button("Draw").click()
    expect(made).to_have_count(2)
    expect(page.alerts).to_have_count(0)
    assert page.overflowing() == []


@pytest.mark.hub
def test_each_tab_offers_the_models_that_suit_it(visit, serve):
    names = ("--served-model-name", "speech", "first", "second")
    with serve(WHISPER, SMOL, SMOL, *names, "--lazy-load") as server:
        page = visit(f"{server.url}/")
        picker = page.page.get_by_role("combobox", name="Model")
        expect(picker.get_by_role("option")).to_have_text(["first", "second"])
        picker.select_option("second")
        page.set(max_tokens=2)
        page.page.reload()
        page.ask("Hello")
        assert (page.last_chat()["model"], page.last_chat()["max_tokens"]) == ("second", 2)
        page.open_tab("Transcribe")
        expect(picker.get_by_role("option")).to_have_text(["speech"])
        page.open_tab("Metrics")
        for name, tokens in {"first": 0, "second": 2, "All models": 2}.items():
            picker.select_option(label=name)
            chart = page.page.get_by_role("region", name="Generated tokens")
            expect(chart.locator(".note")).to_have_text(f"{tokens} tokens in all")
        page.close()


def test_a_key_is_asked_for_once(visit, serve, model):
    with serve(*model, "--api-key", "sésame") as server:
        page = visit(f"{server.url}/", failures=["401"])
        key = page.page.get_by_label("API key")
        expect(key).to_be_focused()
        assert page.overflowing() == []
        key.fill("wrong")
        key.press("Enter")
        expect(page.alerts).to_have_text("The server refused that key.")
        key.fill("sésame")
        key.press("Enter")
        expect(page.message).to_be_focused()
        page.page.reload()
        page.set(max_tokens=2)
        page.ask("Hello")
        expect(key).to_be_hidden()
        page.close()


def test_the_page_works_under_a_prefix_and_outlives_its_server(visit, serve, model, tmp_path):
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    flags = (*model, "--allowed-origins", json.dumps([origin]))
    with serve(*flags) as server, nginx_at(port, "/keel/", server, tmp_path):
        page = visit(f"{origin}/keel/", failures=["502", "net::ERR_INCOMPLETE_CHUNKED_ENCODING"])
        page.add_to_chats(**ENDLESS)
        page.send("Go on")
        expect(page.answer).not_to_be_empty()
        server.process.kill()
        expect(page.reply.get_by_role("alert")).to_have_text("The connection to the server broke.")
        expect(page.answer).not_to_be_empty()

        page.button("New chat").click()
        page.send("Still there?")
        expect(page.alerts).to_contain_text(["Trying again", "cannot be reached"])
        expect(page.message).to_have_value("Still there?")
        with serve(*flags, "--port", server.url.rpartition(":")[2]):
            expect(page.page.get_by_text("Trying again")).to_be_hidden()
            page.set(max_tokens=2)
            page.message.press("Enter")
            expect(page.reply).to_contain_text("Cut off at the token limit · 2 tokens")
            page.close()
