"""The application, called in this process. test_live.py runs the real server."""

import asyncio
import gc
import json
import socket
from datetime import timedelta
from threading import Event

import httpx2
import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance
from starlette.applications import Starlette
from starlette.routing import Mount

import posterity as po
from posterity.web import application, limits

HOME = "http://127.0.0.1:8000"
POST = "/streams/ab/observations"


def connected(app, **options):
    async def exchange(request):
        answer = await httpx2.ASGITransport(app).handle_async_request(request)
        return httpx2.Response(answer.status_code, headers=answer.headers, content=await answer.aread())

    return httpx2.Client(
        transport=httpx2.MockTransport(lambda sent: asyncio.run(exchange(sent))), base_url=HOME, **options
    )


@pytest.fixture
def web(store):
    with connected(application(store)) as client:
        yield client


@pytest.fixture
def ab(store):
    stream = store.stream("ab", "bernoulli")
    for day in range(1, 6):
        stream.feed({"key": ["control", "b", "b"], "value": [0, 1, day % 2]}, as_time=f"2026-03-0{day}")
    return stream


def refused(answer, status=400):
    assert answer.status_code == status, answer.text
    return answer.json()["detail"]


@pytest.mark.parametrize(
    "body",
    [
        '{"kind": "bernoulli", "alpha": 2}',
        '{"model": "bernoulli alpha=2", "timezone": "UTC"}',
        '{"model": {"kind": "bernoulli", "alpha": "4/2"}}',
        '"bernoulli alpha=2"',
        "bernoulli alpha=2",
    ],
)
def test_a_stream_is_made_once(web, store, body):
    made, again = (web.put("/streams/a%2Fb%20%25", content=body) for _ in range(2))
    assert (made.status_code, again.status_code) == (201, 200)
    assert web.get("/streams").json() == [made.json()]
    assert store["a/b %"].model == po.Bernoulli(alpha=2)
    assert web.post("/streams/a%2Fb%20%25/observations", json=1).json()["added"] == 1
    assert "alpha=2" in refused(web.put("/streams/a%2Fb%20%25", content="poisson"), 409)


def test_one_object_an_array_and_json_lines(web, store):
    stream = store.stream("ab", "bernoulli")
    one = {"value": 3, "trials": 4, "key": "a", "time": "2026-03-01", "id": 7}
    counts = {"commit": 1, "added": 1, "retracted": 0, "duplicates": 0, "missing": 0, "rejected": 0}
    assert web.post(POST, json=one).json() == counts
    assert web.post(POST, json=[one, "yes"]).json() == counts | {"commit": 2, "duplicates": 1}
    assert web.post(POST, content='{"value": 0}\r\n\n{"value": true, "key": "a"}\n').json()["added"] == 2
    assert web.post(POST, json=one).json() == counts | {"commit": None, "added": 0, "duplicates": 1}
    assert web.post(POST, json=[{"value": 0, "key": "long"}] * 10_000).json()["added"] == 10_000
    assert stream.posterior("a").parameters == {"alpha": 5, "beta": 2}
    assert '"7"' in refused(web.post(POST, json=one | {"value": 2}), 409)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b'[1, {"value": "maybe"}]', 'Observation 2: "maybe"'),
        (b'{"value": 1}\n{"value": }', "line 2, column 11"),
        (b'{"value": NaN}', "nan"),
        (b'{"value": 1, "trails": 2}', "trails"),
        (b'{"value": 1, "key": "\\ud800"}', "key"),
        (b'{"value": 1, "time": [1]}', "[1]"),
        (b"[[1]]", "[1]"),
        (b'{"value": 1, "value": 0}', "given twice"),
        (b"\xff", "UTF-8"),
        (b"", "not JSON"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
        pytest.param(b"9" * 5000, "too long", id="digits"),
    ],
)
def test_a_bad_body_stores_nothing(web, ab, body, named):
    if named == "nested":
        gc.collect()  # or earlier tests' finalizers could be run with no stack left
    assert named in refused(web.post(POST, content=body))
    assert len(ab.log()) == 5


def test_posts_share_a_commit_and_a_bad_one_fails_alone(store, monkeypatch):
    stream = store.stream("ab", "bernoulli")
    stream.observe(1, id="taken")
    append, held, free = po.Stream.append, Event(), Event()

    def slow(*arguments, **options):
        held.set()
        free.wait(30)
        return append(*arguments, **options)

    async def burst():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(application(store)), base_url=HOME) as client:
            first = asyncio.create_task(client.post(POST, json=1))
            await asyncio.to_thread(held.wait, 30)
            bodies = [*({"value": 1, "id": n} for n in range(40)), {"value": 0, "id": "taken"}, {"value": 5}]
            rest = [asyncio.create_task(client.post(POST, json=body)) for body in bodies]
            await rest[-1]  # refused at once, by when the others are waiting
            assert not first.done()
            free.set()
            return await asyncio.gather(first, *rest)

    monkeypatch.setattr(po.Stream, "append", slow)
    answers = asyncio.run(burst())
    assert [each.status_code for each in answers] == [200] * 41 + [409, 400]
    assert len({each.json()["commit"] for each in answers[1:41]}) < 7
    assert stream.posterior().observations == 42


def test_a_stream_that_another_program_remakes_is_noticed(web, ab, location):
    assert web.post(POST, json=1).status_code == 200
    with po.Store(location) as other:
        for model, value in ("poisson", 7), ("normal", 1):
            other.drop("ab")
            other.stream("ab", model)
            assert web.post(POST, json=value).json()["commit"] == 1
        other.drop("ab")
    assert '"ab"' in refused(web.post(POST, json=1), 404)


@pytest.mark.parametrize(
    ("route", "line"),
    [
        ("posteriors?at=7&hdi&above=0.4", "show ab --at 7 --hdi --above 0.4"),
        ("posteriors?key=b&half-life=1d&as_of=4", "show ab --key b --half-life 1d --as-of 4"),
        ("history?since=2026-03-02&every=day", "history ab --since 2026-03-02 --every day"),
        ("compare?control=b&prior=b=bernoulli+alpha=9", "compare ab --control b --prior 'b=bernoulli alpha=9'"),
        ("rank?top=1&lowest=true", "rank ab --top 1 --lowest"),
        ("log?as_of=3", "log ab --as-of 3"),
        ("choose?seed=3&arm=b&arm=new", "choose ab --seed 3 --arm b --arm new"),
        ("weights?floor=0.1&lower-is-better", "weights ab --floor 0.1 --lower-is-better"),
        ("predict?trials=3&level=0.5&at=9", "predict ab --trials 3 --level 0.5 --at 9"),
        ("configure?as_of=2", "configure ab --as-of 2"),
        ("explain?key=b&at=6", "explain ab --key b --at 6"),
        ("forecast?key=b&trials=30&above=0.5", "forecast ab --key b --trials 30 --above 0.5"),
        ("efficacy?control=b", "efficacy ab --control b"),
    ],
)
def test_answers_are_the_command_lines(web, cli, ab, route, line):
    printed = cli.text(f"{line} --format json").replace("--prior ", "prior= ")  # in a note
    assert web.get(f"/streams/ab/{route}").json() == json.loads(printed)


def test_refusals_are_the_command_lines(web, cli, ab):
    assert refused(web.get("/streams/ab/posteriors?at=99")) == cli.refused("show ab --at 99").strip().replace(
        "--at ", "at="
    )
    assert refused(web.get("/streams/no/log"), 404) == cli.refused("log no").strip()
    for query, named in {"asof=1": "asof", "at=x": '"x"', "at=1&at=2": "twice", "hdi=2": '"2"', "limit=0": "0"}.items():
        assert named in refused(web.get(f"/streams/ab/posteriors?{query}"))
    assert "query" in refused(web.post(f"{POST}?key=b", json=1))


@pytest.mark.parametrize(
    "route",
    [
        "posteriors?",
        "history?",
        "history?key=b&",
        "history?every=day&",
        "history?as_believed&",
        "predict?",
        "log?",
        "rank?pooled=false&",  # a pooled figure's last bit depends on how many are worked out together
        "compare?every=8&",
    ],
)
def test_pages_join_up(web, ab, route):
    ab.retract(number=2)
    rows, address = [], f"/streams/ab/{route}limit=1"
    while address:
        page = web.get(address)
        assert len(page.json()) == 1
        rows, address = rows + page.json(), page.links.get("next", {}).get("url")
    assert len(rows) > 1
    assert rows == web.get(f"/streams/ab/{route}").json()


@pytest.mark.parametrize(
    ("limit", "route"),
    [
        ("ARMS", "compare"),
        ("HISTORY_ROWS", "history?every=2"),
        ("HISTORY_ROWS", "history?half_life=1d"),
        ("HDI_KEYS", "rank?by=lower&hdi"),
        ("SECONDS", "posteriors?half_life=1d"),
    ],
)
def test_work_is_limited(web, ab, monkeypatch, limit, route):
    assert web.get(f"/streams/ab/{route}").status_code == 200
    monkeypatch.setattr(limits, limit, -1)
    assert "-1" in refused(web.get(f"/streams/ab/{route}"))


def test_sizes_are_limited(web, ab, monkeypatch):
    for send, address in (web.post, POST), (web.put, "/streams/new"):
        assert "8 MiB" in refused(send(address, content=b" " * (limits.BODY_BYTES + 1)), 413)
    monkeypatch.setattr(limits, "PAGE_FIGURES", 6)
    assert len(web.get("/streams/ab/history").json()) == 3


def test_a_request_cannot_name_a_file(web, ab, store, tmp_path):
    (spec := tmp_path / "model.json").write_text('{"kind": "bernoulli"}')
    (data := tmp_path / "data.csv").write_text("value\n1\n")
    assert ab.compare(prior=f"b={spec}").control == "control"
    for verb in "compare?", "choose?", "weights?", "efficacy?control=b&", "forecast?trials=30&above=0.5&":
        assert web.get(f"/streams/ab/{verb}prior=b=bernoulli").status_code == 200
        refused(web.get(f"/streams/ab/{verb}prior=b={spec}"))
    for body in str(spec), json.dumps(str(spec)), json.dumps({"model": str(spec)}):
        refused(web.put("/streams/new", content=body))
    refused(web.post(POST, json=str(data)))
    assert "no such option: output" in web.get("/", params={"stream": "ab", "output": str(tmp_path / "x.png")}).text
    assert not (tmp_path / "x.png").exists()
    assert [(each.stream, each.commits) for each in store.list()] == [("ab", 5)]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "Stats.example"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "other.example:8000"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
    ],
)
def test_a_foreign_host_or_origin_is_refused(store, ab, headers, status):
    with connected(application(store, allow_host=["stats.example"]), headers=headers) as client:
        assert (client.get("/streams").status_code, client.post(POST, json=1).status_code) == (status, status)
    assert len(ab.log()) == 5 + (status == 200)


def test_a_token_guards_every_route_but_health(store, ab):
    with connected(application(store, token="sésame")) as client:
        assert client.get("/health").json() == {"status": "ok"}
        described = client.get("/openapi.json", auth=("", "sésame")).json()["paths"]
        routes = [
            (method, path.format(name="ab")) for path in described.keys() - {"/health"} for method in described[path]
        ]
        for method, path in [*routes, *(("get", path) for path in ("/", "/panel", "/dashboard.js", "/openapi.json"))]:
            for wrong in "", "Bearer ", "Bearer sesame", "Basic ?a":
                assert client.request(method, path, headers={"Authorization": wrong}).status_code == 401
        assert client.post(POST, json=1, headers={"Authorization": "Bearer sésame".encode()}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "''", "192.0.2.1", "stats.example"])
def test_other_addresses_need_a_token(cli, monkeypatch, host):
    monkeypatch.setenv("POSTERITY_TOKEN", " ")
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    assert "POSTERITY_TOKEN" in cli.refused(f"serve --host {host}")


def test_a_port_in_use_is_one_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert f"port {taken.getsockname()[1]}" in cli.refused(f"serve --port {taken.getsockname()[1]}")


def test_the_panel_is_drawn_only_when_its_stream_changes(web, ab):
    seen = {"If-None-Match": web.get("/panel?stream=ab&key=b").headers["ETag"]}
    assert web.get("/panel?stream=ab&key=b", headers=seen).status_code == 304
    among = {"If-None-Match": f'"other", W/{seen["If-None-Match"]}'}
    assert web.get("/panel?stream=ab&key=b", headers=among).status_code == 304
    ab.tag("launch")
    assert "launch" in web.get("/panel?stream=ab&key=b", headers=seen).text
    ab.observe(1, key="b")
    assert "After 11 observations" in web.get("/panel?stream=ab&key=b", headers=seen).text


@pytest.mark.parametrize(
    ("query", "status", "said"),
    [
        ("utm_source=mail", 200, "no such option: utm_source"),
        ("level=95", 400, "between 0 and 1"),
        ("step=x", 400, "whole number"),
        ("key=nosuch", 200, "No key with"),
        ("key=CONT", 200, "5 observations of control"),
        ("higher-is-better&since=", 200, 'value="false" selected'),
    ],
)
def test_a_page_answers_any_address_in_html(web, ab, query, status, said):
    answer = web.get(f"/?stream=ab&{query}")
    assert (answer.status_code, answer.headers["Content-Type"][:9], said in answer.text) == (status, "text/html", True)


def test_a_unit_keeps_its_arm_and_can_be_retracted(web, store):
    stream = store.new("ab", "bernoulli", per_unit="max")
    web.post(POST, json=[{"value": int(key == "a"), "key": key, "unit": f"{key}{n}"} for key in "ab" for n in range(9)])
    assert {web.get(f"/streams/ab/choose?unit=b1&seed={seed}").json()["key"] for seed in range(5)} == {"b"}
    assert web.post("/streams/ab/retract", json={"unit": ["b1", "b2"]}).json()["retracted"] == 2
    assert stream.posterior("b").observations == 7


def test_no_request_is_a_server_error(web, ab):
    described = web.get("/openapi.json").json()
    operations = [each.ok() for each in schemathesis.openapi.from_dict(described).get_all_operations()]
    assert len(operations) == sum(map(len, described["paths"].values())) > 9

    @settings(max_examples=150)
    @given(st.one_of([each.as_strategy(mode) for each in operations for mode in schemathesis.GenerationMode]))
    def check(case):
        if case.method != "PUT":
            case.path_parameters = {"name": "ab"}  # any other name would go no further than a 404
        sent = case.as_transport_kwargs(HOME)
        if case.path.endswith("/watch"):  # its answer would never end
            sent["params"] = dict(sent.get("params") or {}) | {"once": "true"}
        answer = web.request(**{name: sent[name] for name in ("method", "url", "params", "json") if name in sent})
        answer.elapsed = timedelta()
        case.validate_response(answer, [not_a_server_error, status_code_conformance, response_schema_conformance])

    check()


def test_a_post_may_correct_an_id(web, store):
    stream = store.stream("ab", "bernoulli")
    web.post(POST, json=[{"value": 1, "id": "x", "key": "a"}, {"value": 1, "id": "y", "key": "a"}])
    assert "overlap=replace" in refused(web.post(POST, json={"value": 0, "id": "x", "key": "a"}), 409)
    done = web.post(f"{POST}?overlap=replace", json={"value": 0, "id": "x"}).json()
    assert (done["added"], done["retracted"], stream.posterior("a").parameters) == (1, 1, {"alpha": 2, "beta": 2})
    assert '"add"' in refused(web.post(f"{POST}?overlap=add", json=1))


def test_retract_takes_its_options_from_the_query_or_the_body(web, ab):
    address = "/streams/ab/retract"
    for body, named in ({}, "commit="), ({"comit": 1}, "comit"), ({"commit": True}, "whole"), ([1, 2], "one JSON"):
        assert named in refused(web.post(address, json=body))
    assert "twice" in refused(web.post(f"{address}?commit=1", json={"commit": 2}))
    assert (web.get(f"{address}?commit=1").status_code, len(ab.log())) == (405, 5)
    assert web.post(f"{address}?commit=1&commit=2&key=b").json()["retracted"] == 4
    assert web.post(address, json={"number": [7, 8], "note": "bots"}).json()["retracted"] == 2
    assert (ab.log()[-1].note, ab.posterior("b").observations) == ("bots", 5)


def test_writes_that_wait_for_the_lock_hold_up_no_reads(store, ab):
    async def ask():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(application(store)), base_url=HOME) as client:
            with store._database.write():
                count = 2 * limits.QUERIES
                waiting = [asyncio.create_task(client.put(f"/streams/s{n}", content="poisson")) for n in range(count)]
                while len(store._database.writers) <= limits.QUERIES:
                    await asyncio.sleep(0.01)
                read = await asyncio.wait_for(client.get("/streams/ab/posteriors"), 30)
            return [each.status_code for each in (read, *await asyncio.gather(*waiting))]

    assert asyncio.run(ask()) == [200, *[201] * 2 * limits.QUERIES]


@pytest.mark.parametrize("root", ["/stats", "/a b/streams", "/streams"])
def test_it_works_where_it_is_mounted(store, ab, root):
    store.stream("a/b", "bernoulli")
    with connected(Starlette(routes=[Mount(root, application(store, token="t"))])) as client:
        assert (client.get(f"{root}/health").status_code, client.get(f"{root}/streams").status_code) == (200, 401)
        client.headers["Authorization"] = "Bearer t"
        assert client.post(f"{root}/streams/a%2Fb/observations", json=1).json()["added"] == 1
        following = client.get(f"{root}/streams/ab/log?limit=3").links["next"]["url"]
        assert [each["commit"] for each in client.get(following).json()] == [4, 5]
        assert client.get(f"{root}/").status_code == 200


def test_settings_are_stated_with_a_new_stream_or_later(web, cli):
    assert web.put("/streams/ab", json={"model": "bernoulli", "control": "old", "split": [1, 1]}).status_code == 201
    stated = web.post("/streams/ab/configure?lower_is_better", json={"margin": "5%", "clear": ["split"]}).json()
    assert stated == web.get("/streams/ab/configure").json() == cli("configure ab")
    assert (stated["control"], stated["margin"], stated["lower_is_better"]) == ("old", "5%", True)
    assert "control" in refused(web.get("/streams/ab/configure?control=new"))
    assert "contrl" in refused(web.put("/streams/other", json={"model": "bernoulli", "contrl": "old"}))


def test_a_prediction_takes_features(web, store, cli):
    store.feed("price", {"value": [1, 3, 5, 8], "area": [1, 2, 3, 4]}, model="regression features=area")
    assert web.get("/streams/price/predict?feature=area=5").json() == cli("predict price area=5")
    assert "NAME=X" in refused(web.get("/streams/price/predict?feature=5"))


def test_a_change_is_found_as_on_the_command_line(web, store, cli):
    store.feed("calls", [2] * 60 + [20] * 60, model="poisson")
    assert [each["number"] for each in web.get("/streams/calls/changes").json()] == [61]
    findings = web.get("/streams/calls/check?test=change").json()
    assert findings and findings == json.loads(cli.raw("check calls --test change --format json").out)


@pytest.mark.parametrize("path", ["/docs", "/redoc"])
def test_pages_that_load_scripts_from_another_site_are_not_served(web, path):
    assert web.get(path).status_code == 404
