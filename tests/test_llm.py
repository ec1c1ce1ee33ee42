"""`llm` against a real model behind a real server, and against a mock for what a real one will not do on demand."""

import json
import os
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, compute_here, require, wait_for, write_study
from platformdirs import user_cache_path
from pydantic import ValidationError

import brlbench
from brlbench import Error
from brlbench.agents import LLM
from brlbench.agents.llm.prompts import wording_for
from brlbench.report.caveats import caveats


@pytest.fixture
def mock():
    """Gives its `answers` in turn, and then the last for ever: a text, a status or a whole body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            answer, status = server.answers[min(len(server.requests), len(server.answers)) - 1], 200
            if isinstance(answer, int):
                answer, status = {"error": {"message": f"refused {self.headers['Authorization']}"}}, answer
            elif isinstance(answer, str):
                choice = {"message": {"content": answer}, "finish_reason": "stop"}
                answer = {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 1}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run(folder, url, **parameters):
    agent = {"type": "llm", "name": "model", "model": "m", "base_url": url} | parameters
    study = {"tests": "good_arm_hard", "episodes": 1, "horizon": 3, "agents": [agent]}
    return brlbench.load(compute_here(write_study(folder, json.dumps(study)), folder))


def steps_of(results):
    return results.replay(results.summary["cell"][0], 0).steps


def learner(problem, **parameters):
    prior = brlbench.distribution(problem)
    agent = LLM(model="m", base_url="http://127.0.0.1/v1", **parameters)
    return agent.start(prior, prior.protocol, np.random.default_rng(0))


def test_an_answer_that_is_no_action_is_asked_again_then_counted_and_shown(mock, tmp_path):
    mock.answers = ["7", "3", "no", "never", "1 or 2", "4"]
    results = run(tmp_path, mock.url, options={"temperature": 0})
    steps = steps_of(results)
    assert steps["action"][[0, 2]].tolist() == [3, 4]
    assert steps["replies"].tolist() == [["7", "3"], ["no", "never", "1 or 2"], ["4"]]
    assert steps["random_actions"].tolist() == [0, 1, 0]
    second = mock.requests[1][1]
    assert [each["content"] for each in second["messages"]] == [steps["prompt"][0], "7", steps["correction"][0]]
    assert second["temperature"] == 0
    shown = " ".join(caveats(results))
    assert "gave 4 answers that were no action, and 1 of its 3 actions were drawn at random" in shown
    assert "read 60 tokens and wrote 6" in shown


@pytest.mark.filterwarnings("ignore:LLM failed")
def test_passing_errors_are_retried_and_a_lasting_one_stops_with_all_kept(mock, tmp_path):
    mock.answers = [429, 503, "1", {"error": "overloaded"}, "2", 429]
    with pytest.raises(Error, match=r"step 2: .*429"):
        run(tmp_path, mock.url, retries=2)
    assert len(mock.requests) == 8
    mock.answers = [{"choices": [{"message": {"content": "0"}}]}]
    results = run(tmp_path, mock.url, timeout=5, concurrency=2)
    assert steps_of(results)["action"].tolist() == [1, 2, 0]
    assert len(mock.requests) == 9
    assert "tokens" not in " ".join(caveats(results))  # the last were not counted, so a total would be wrong


def test_only_the_key_that_is_named_is_sent_and_it_is_never_kept(mock, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: ambient-secret\nauthorization: ambient-secret")
    mock.answers = [401]
    with pytest.raises(Error, match="name your key's variable"):
        run(tmp_path, mock.url)
    with pytest.raises(Error, match="MINE, which `api_key_env` names, is not set"):
        run(tmp_path, mock.url, api_key_env="MINE")
    monkeypatch.setenv("MINE", "named-secret\n")
    with pytest.raises(Error, match=r"refused Bearer \[key\]"):
        run(tmp_path, mock.url, api_key_env="MINE")
    assert [headers["Authorization"] for headers, _ in mock.requests] == ["Bearer none", "Bearer named-secret"]
    assert not any("ambient" in str(headers) for headers, _ in mock.requests)
    mock.answers = ["You sent named-secret. Answer: 1"]
    assert steps_of(run(tmp_path, mock.url, api_key_env="MINE"))["replies"][0] == ["You sent [key]. Answer: 1"]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"base_url": "http://me:sk-secret@127.0.0.1/v1"}, "no password"),
        ({"base_url": "http://127.0.0.1/v1?key=sk-secret"}, "no password"),
        ({"base_url": "127.0.0.1:8080"}, "expected an address"),
        ({"api_key_env": "sk-secret"}, "never the key"),
        ({"api_key": "sk-secret"}, "api_key_env"),
        ({"template": "{histroy}"}, "did you mean 'history'"),
        ({"template": "prompt.txt"}, "the prompt itself"),
        ({"options": {"stream": True}}, "cannot be set"),
    ],
)
def test_bad_parameters_are_named_without_showing_a_key(mock, tmp_path, given, cause):
    with pytest.raises(Error, match=cause) as raised:
        run(tmp_path, mock.url, **given)
    assert "sk-secret" not in str(raised.value)


def test_there_is_no_default_server():
    with pytest.raises(ValidationError, match="base_url"):
        LLM(model="m")


def test_only_a_clear_choice_is_an_action():
    bandit = learner("good_arm_hard")._wording
    for reply in ["3", " Arm 3.\n", "**3**", "1 paid 0 twice. Answer: 3", "<think>1?</think>3", "<answer>3</answer>"]:
        assert bandit.action_in(reply, 0) == 3
    for reply in ["", "5", "-3", "0.3", "1 or 3", "Not 3", "I pulled it 3 times", "<think>the answer is 3"]:
        assert bandit.action_in(reply, 0) is None
    masked = brlbench.Distribution(np.ones((2, 2, 2)), [0, 1], allowed=[[True, False], [True, True]])
    assert [wording_for(masked, brlbench.Protocol()).action_in("1", state) for state in (0, 1)] == [None, 1]


def test_a_rooms_words_are_its_moves():
    room, prior = learner("dark_room"), brlbench.distribution("dark_room")
    assert "row 4 column 4" in room.prompt(prior.start)
    for move, place in {"up": (3, 4), "right": (4, 5), "down": (5, 4), "left": (4, 3), "stay": (4, 4)}.items():
        reached = prior.counts[prior.start, room._wording.action_in(move, prior.start)].argmax()
        assert "You are in row {} column {}.".format(*place) in room.prompt(reached)
    assert "pays 1, and all others -0.1. You have 60 steps. After every 15" in learner("varibad_grid").prompt(0)


def test_a_summary_counts_and_a_template_keeps_its_other_braces():
    chain = learner("GC", history="summary", template='{history}\n{state}; reply {"action": one of {actions}}')
    for reward in (2, 1, 0):
        chain.observe(0, 2, 1, reward)
    assert chain.prompt(1).splitlines()[1:] == [
        "- in state 0, action 2 led to state 1: 3 times, mean reward 1",
        'state 1; reply {"action": one of 0, 1, 2}',
    ]


def test_the_page_shows_the_example():
    study = (ROOT / "examples/language_model.yaml").read_text().partition("\n")[2]
    assert study in (ROOT / "docs/in-context.md").read_text(encoding="utf-8")


@pytest.fixture
def smollm():
    """The first use installs 2 GB, in the user's cache or the folder that SMOLLM names."""
    require("micromamba", shutil.which("micromamba"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = Path(os.environ.get("SMOLLM") or user_cache_path("brlbench-smollm"))
    words = [ROOT / "examples/serve_smollm.sh", folder, "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:

        def listens():
            assert server.poll() is None
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", port))

        try:
            wait_for(listens, 900, 0.5)  # it says 503 while it loads, which is a passing error
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.mark.slow
def test_a_real_model_behind_a_real_server(smollm, tmp_path):
    bound = steps_of(run(tmp_path, smollm, options={"grammar": "root ::= [0-4]", "max_tokens": 1}))
    assert bound["replies"].tolist() == [[str(action)] for action in bound["action"]]
    assert bound["completion_tokens"].tolist() == [1, 1, 1]
    assert (np.diff(bound["prompt_tokens"]) > 0).all()
    question = "What is the capital of France? ({step})"
    free = run(tmp_path / "free", smollm, template=question, attempts=2, options={"temperature": 0, "max_tokens": 9})
    steps = steps_of(free)
    assert all("Paris" in first for first, _ in steps["replies"])  # no arm, so each was asked again
    random = steps["random_actions"].sum()
    assert f"{3 + random} answers that were no action, and {random} of its 3" in " ".join(caveats(free))
