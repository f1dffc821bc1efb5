import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin, urlsplit
from urllib.request import Request

import pytest
from PIL import Image

from harness.daemons import fetch
from streamda.web.fleet import Fleet
from streamda.web.server import MAX_REQUEST_BYTES, Server


def ask(url, data=None, **headers):
    try:
        response = fetch(Request(url, data, headers), timeout=60)
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.read(), response.headers


def label(link, stream, answers):
    answers = {id: {"answer": answer, "seen": [None]} for id, answer in answers.items()}
    return ask(
        f"{link}api/fleet/label", json.dumps({"stream": stream, "answers": answers}).encode()
    )


@pytest.mark.parametrize(
    "path", ["", "static/shell/main.js", "api/parts", "api/fleet/picture", "api/fleet/label"]
)
def test_nothing_is_served_without_the_token(lot_link, path):
    data = b"{}" if path == "api/fleet/label" else None
    assert ask(urljoin(lot_link, f"/%C3%A9/{path}"), data)[0] == 403
    assert ask(urljoin(lot_link, f"/{path}"), data)[0] in (403, 404, 405)


def test_only_loopback_names_are_answered(lot_link):
    assert urlsplit(lot_link).hostname == "127.0.0.1"
    assert ask(lot_link, Host="localhost:9000")[0] == 200  # as through an SSH tunnel
    assert ask(lot_link, Host="rebound.example")[0] == 400
    assert ask(f"{lot_link}api/parts", Host="localhost.example")[0] == 400


def test_the_page_may_load_nothing_from_elsewhere_nor_pass_its_link_on(lot_link):
    headers = ask(lot_link)[2]
    rules = dict(rule.split(maxsplit=1) for rule in headers["Content-Security-Policy"].split(";"))
    assert rules["default-src"] == "'none'"
    assert {rules[name] for name in rules if name.endswith("-src")} == {"'none'", "'self'"}
    assert headers["Referrer-Policy"] == "no-referrer"


def test_the_link_on_a_browsers_command_line_works_once(lot):
    server = Server([Fleet(lot.client, None).routes()], 0)
    Thread(target=server.run, daemon=True).start()
    assert [ask(server.launch_link)[0] for _ in range(2)] == [200, 403]


def test_an_unknown_ref_or_class_is_named_and_loses_no_other_answer(lot, lot_link):
    good, bad = (item.ref for item in lot.client.review("camera9", 2))
    _, body, _ = label(lot_link, "camera9", {good: '"busy"', bad: '"flying"', "gone": '"busy"'})
    assert set(json.loads(body)["rejected"]) == {bad, "gone"}
    assert lot.client.labelled("camera9").refs == [good]


def test_of_two_answers_at_once_one_stands_and_the_other_is_told(yard, camera):
    ids = [each.id for each in yard.client.review(camera, 8)]

    def clashes(answer):
        replies = (label(yard.link, camera, {id: json.dumps(answer)})[1] for id in ids)
        return {x["id"]: json.loads(x["label"]) for y in replies for x in json.loads(y)["clashes"]}

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(clashes, ["bus", "van"])
    assert first | second == {each.id: each.label for each in yard.client.labels(camera)}
    assert sorted([*first, *second]) == sorted(ids)


def test_undoing_an_answer_that_never_arrived_does_not_skip_its_row(lot, lot_link):
    (offered,) = lot.client.review("camera9", 1)
    for seen, is_offered_again in (['"busy"', None], True), ([None], False):
        sent = {"stream": "camera9", "answers": {offered.id: {"answer": None, "seen": seen}}}
        assert ask(f"{lot_link}api/fleet/label", json.dumps(sent).encode())[0] == 200
        assert (lot.client.review("camera9", 1)[0].id == offered.id) == is_offered_again


def test_a_refusal_is_passed_on_in_the_daemons_words(lot_link):
    status, body, _ = label(lot_link, "nobody", {"1": '"busy"'})
    assert status == 422 and b"no stream called 'nobody'" in body


def test_a_request_that_is_too_large_is_refused_unread(lot_link):
    headers = {"Content-Length": str(MAX_REQUEST_BYTES + 1)}
    assert ask(f"{lot_link}api/fleet/label", b"", **headers)[0] == 413


def test_a_port_that_is_taken_names_the_way_out(lot, streamda):
    command = "review", "--to", lot.daemon.endpoint, "--no-browser"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = streamda(*command, "--port", taken.getsockname()[1])
    assert outcome.status == 1 and "give another --port" in outcome.err


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_request_from_another_origin_is_refused_even_with_the_token(lot, lot_link, headers):
    freeze = json.dumps({"stream": "camera9", "action": "freeze"}).encode()
    assert ask(f"{lot_link}api/fleet/control", freeze, **headers)[0] == 403
    assert ask(f"{lot_link}api/fleet/cameras", **headers)[0] == 403
    assert not lot.client.status("camera9")["streams"]["camera9"]["frozen"]


def test_a_link_on_another_site_opens_the_page(lot_link):
    assert ask(lot_link, **{"Sec-Fetch-Site": "cross-site"})[0] == 200


@pytest.mark.parametrize(
    "body", [b" ", b"[]", b'{"stream": "camera9", "action": "forget"}', b'{"stream": 1}', b"\xff"]
)
def test_a_malformed_command_is_refused(lot_link, body):
    assert ask(f"{lot_link}api/fleet/control", body)[0] == 422


def test_no_path_leads_out_of_the_pictures_or_the_static_files(lot, lot_link, tmp_path):
    Image.new("RGB", (8, 8)).save(outside := tmp_path / "private.png")
    (lot.pictures / "link.png").symlink_to(outside)
    for ref in (outside, os.path.relpath(outside, lot.pictures), "link.png", "\0"):
        for stream in ("camera9", str(tmp_path)):
            query = urlencode({"stream": stream, "ref": ref})
            assert ask(f"{lot_link}api/fleet/picture?{query}")[0] == 404
    assert ask(f"{lot_link}static/%2e%2e/server.py")[0] == 404
