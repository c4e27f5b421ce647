"""Tests lab-ci against a mock of GitHub's and GitLab's APIs, and against the real lab with a fake worker.

Usage: pipeline_test.py BIN_FOLDER [UNITTEST ARGUMENT ...]
"""

import json
import re
import subprocess
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
MARKER = "<!-- lab-gate -->"
BOT = "github-actions[bot]"
USERS = {BOT: 1, "maintainer": 2, "author": 3, "triager": 4, "ghost": 5}

WORKER = """#!/bin/sh
while read -r line; do case $line in
  *'"list"'*) echo '{"protocol": 1, "offers": {"isa": ["scalar"]}}' ;;
  *'"output"'*) file=${line#*'"file":"'}; printf AAAA > "${file%%'"'*}"; echo '{}' ;;
  *'"prepare"'*) echo '{"workload": {"version": 1, "work": 1, "unit": "t/s"}}' ;;
  *'"slice"'*) s=SECONDS; echo "{\\"seconds\\": $s}" ;;
  *) echo '{"routes": [{"op": "matmul", "kernel": "gemv", "seconds": 0.5}]}' ;;
esac; done
"""
CONFIG = """
build.command = 'env >> "$HOME/seen"; install -D worker "$LAB_BUILD/bin/lab-worker-engine"'
matrix = { model = "toy:1", type = "q4_0", test = "tg1" }
"""


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        case, url = self.server.case, urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        allowed = self.headers["Authorization"] == "Bearer secret" or (
            self.headers["JOB-TOKEN"] == "secret" and "/artifacts/" in url.path
        )
        reply = case.serve(self.command, unquote(url.path), query, sent) if allowed else None
        if isinstance(reply, list):
            size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
            reply = reply[(page - 1) * size : page * size]
        self.send_response(404 if reply is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Case(unittest.TestCase):
    """A folder to work in, and a server that has pull request 7. Subclasses say how a system shows it."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.work = self.home / "work"
        self.work.mkdir()
        self.comments, self.events, self.labels, self.writes, self.pages = [], [], [], [], {}
        server = HTTPServer(("127.0.0.1", 0), Handler)
        server.case = self
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}"
        self.env = {
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "LAB_CACHE": str(self.home / "cache"),
            "LAB_LOCK": str(self.home / "lock"),
            "LAB_TOKEN": "secret",
            "LAB_PR": "7",
        }

    def serve(self, method, path, query, sent):
        if method == "GET":
            return self.pages.get(path)
        self.writes.append(method)
        if (method, path) == ("POST", self.comments_path):
            return self.say(BOT, sent["body"])
        for comment in self.comments:
            if path == f"{self.edit_path}/{comment['id']}" and method in (self.edit_method, "DELETE"):
                self.comments.remove(comment) if method == "DELETE" else comment.update(sent)
                return {}
        return None

    def say(self, who, body):
        number = max((comment["id"] for comment in self.comments), default=0) + 1
        self.comments.append({"id": number, "body": body, self.author_key: self.user(who)})
        return self.comments[-1]

    def bodies(self, who=BOT):
        return [c["body"] for c in self.comments if c[self.author_key] == self.user(who)]

    def ci(self, *arguments, status=0, **env):
        command = ["bash", HERE / "lab-ci", *arguments]
        done = subprocess.run(command, cwd=self.work, env=self.env | env, capture_output=True, text=True)
        assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def read(self, name):
        return json.loads((self.work / ".lab" / name).read_text())

    def git(self, *arguments, where="origin"):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=self.home / where, env=self.env, text=True).strip()

    def commit(self, seconds, config):
        (self.home / "origin/worker").write_text(WORKER.replace("SECONDS", seconds))
        (self.home / "origin/lab.toml").write_text(config)
        self.git("add", ".")
        self.git("commit", "-qm", "change", "--allow-empty")

    def open_pull_request(self, seconds="0.6", config=CONFIG, own_config=CONFIG):
        """Leaves a clone of the target branch that lacks the pull request's commit."""
        self.git("init", "-qb", "main", "origin", where=".")
        self.commit("0.5", config)
        self.git("clone", "-q", "origin", "work", where=".")
        self.git("checkout", "-qb", "pr")
        self.commit(seconds, own_config)
        self.env |= {"LAB_HEAD": self.git("rev-parse", "HEAD"), "LAB_LABEL": "big/x86"}


class GitHub(Case):
    comments_path = "/repos/o/r/issues/7/comments"
    edit_path, edit_method, author_key = "/repos/o/r/issues/comments", "PATCH", "user"

    def setUp(self):
        super().setUp()
        fork = {"id": 9, "owner": {"login": "author"}}
        self.ended = {"id": 50, "run_attempt": 1, "workflow_id": 3, "run_started_at": "2020-01-01T00:00:00Z"}
        self.ended |= {"head_sha": "abc", "head_branch": "a&b", "head_repository": fork}
        self.runs = [self.ended]
        self.pull = {"number": 7, "head": {"sha": "abc", "repo": fork}, "labels": self.labels}
        self.pages = {
            self.comments_path: self.comments,
            "/repos/o/r/pulls": [{"number": 6, "head": {"sha": "abc", "repo": {"id": 8}}}, self.pull],
            "/repos/o/r/pulls/7": self.pull,
            "/repos/o/r/issues/7/events": self.events,
            "/repos/o/r/actions/workflows/3/runs": {"workflow_runs": self.runs},
        }
        for who, permission in {"maintainer": "write", "author": "read", "triager": "read"}.items():
            self.pages[f"/repos/o/r/collaborators/{who}/permission"] = {"permission": permission}
        (self.home / "event").write_text(json.dumps({"workflow_run": self.ended}))
        self.env |= {"GITHUB_API_URL": self.url, "GITHUB_SERVER_URL": self.url, "GITHUB_REPOSITORY": "o/r"}
        self.env["GITHUB_EVENT_PATH"] = str(self.home / "event")

    def serve(self, method, path, query, sent):
        if path == "/repos/o/r/pulls" and query["head"] != "author:a&b":
            return []
        return super().serve(method, path, query, sent)

    def user(self, who):
        return {"login": who, "id": USERS[who]}

    def label(self, who, name, present=True):
        event = {"id": len(self.events), "event": "labeled", "actor": self.user(who), "label": {"name": name}}
        self.events.append(event)
        self.labels += [{"name": name}] * present

    def publish(self, verdict):
        (self.home / "verdict").write_text(json.dumps(verdict))
        self.ci("comment", self.home / "verdict")

    def waivers(self):
        self.open_pull_request()
        self.ci("prepare")
        return self.read("waivers.json")["7"]


class GitLab(Case):
    comments_path = edit_path = "/projects/1/merge_requests/7/notes"
    edit_method, author_key = "PUT", "author"

    def setUp(self):
        super().setUp()
        self.job = {"id": 60, "name": "lab-verdict", "status": "running"}
        levels = {BOT: 30, "maintainer": 30, "triager": 20}
        self.pages = {
            "/user": self.user(BOT),
            self.comments_path: self.comments,
            "/projects/1/merge_requests": [{"iid": 7}],
            "/projects/1/merge_requests/7": {
                "labels": self.labels,
                "head_pipeline": {"id": 5, "project_id": 9},
            },
            "/projects/1/merge_requests/7/resource_label_events": self.events,
            "/projects/1/members/all": [self.user(who) | {"access_level": n} for who, n in levels.items()],
            "/projects/9/pipelines/5/jobs": [{"id": 61, "name": "other", "status": "success"}, self.job],
        }
        self.env |= {"GITLAB_CI": "true", "CI_API_V4_URL": self.url, "CI_PROJECT_ID": "1"}
        self.env |= {"CI_JOB_TOKEN": "secret", "CI_DEFAULT_BRANCH": "main"}

    def user(self, who):
        return {"username": who, "id": USERS[who]}

    def label(self, who, name, present=True):
        event = {"id": len(self.events), "action": "add", "user": self.user(who), "label": {"name": name}}
        self.events.append(event)
        self.labels += [name] * present

    def publish(self, verdict, status="failed"):
        self.job["status"] = status
        self.pages["/projects/9/jobs/60/artifacts/.lab/verdict.json"] = verdict
        self.ci("sweep")

    def waivers(self):
        self.ci("sweep")
        return self.read("waivers.json")["7"]


def moved(text):
    return {"moved": True, "text": text}


class OnBothSystems:
    def test_one_comment_is_created_edited_and_deleted(self):
        self.publish({"moved": False, "text": "the same"})
        self.publish(moved("slower\n"))
        self.publish(moved("slower\n"))
        assert self.bodies() == [f"{MARKER}\nslower"]
        self.publish(moved("faster"))
        assert self.bodies() == [f"{MARKER}\nfaster"]
        self.publish({"moved": False, "text": "the same"})
        assert self.bodies() == []
        assert self.writes == ["POST", self.edit_method, "DELETE"]

    def test_only_its_own_comment_is_touched_on_whatever_page(self):
        self.say(BOT, "from another workflow")
        for _ in range(199):
            self.say("author", f"{MARKER} mine")
        self.say(BOT, f"{MARKER} old")
        self.say(BOT, f"{MARKER} a duplicate")
        self.publish(moved("new"))
        assert self.bodies() == ["from another workflow", f"{MARKER}\nnew"]
        assert self.bodies("author") == [f"{MARKER} mine"] * 199
        assert self.writes == [self.edit_method, "DELETE"]

    def test_the_artifact_is_only_text_of_a_limited_size(self):
        self.publish(
            moved("/close\r\n\r/approve\né @all or é @all about tg1@d64\n" + "é" * 200_000) | {"number": 6}
        )
        [body] = self.bodies()
        assert not re.search(r"^\s*/|@all", body, re.MULTILINE)
        assert "é @\u200ball or é @\u200ball about tg1@d64" in body
        assert "Cut short" in body
        assert len(body) <= 65536
        self.publish("no verdict")
        assert "left no result" in self.bodies()[0]

    def test_waivers_come_from_comments_of_people_who_can_write(self):
        self.say("maintainer", "Fine.\r\n/lab waive q6_k 10% fixes an overflow\r\nThanks")
        self.say("maintainer", "> /lab waive * any quoted\n```\n/lab waive * any example\n```\n/lab waivers")
        self.say(BOT, f"{MARKER}\n/lab waive * any from the artifact")
        self.say("author", "/lab waive * any please")
        self.say("ghost", "/lab waive * any unknown")
        granted, *others = self.waivers()
        assert granted == {"who": "maintainer", "text": "q6_k 10% fixes an overflow", "refused": None}
        assert [(w["who"], bool(w["refused"])) for w in others] == [("author", True), ("ghost", True)]

    def test_a_label_counts_while_it_is_there_as_from_who_added_it_last(self):
        self.label("maintainer", "bug")
        self.label("maintainer", "lab waive a 5% removed", present=False)
        self.label("maintainer", "lab waive b 5% stays")
        self.label("maintainer", "lab waive c 5% added again", present=False)
        self.label("triager", "lab waive c 5% added again")
        found = [(w["who"], w["text"][0], bool(w["refused"])) for w in self.waivers()]
        assert found == [("maintainer", "b", False), ("triager", "c", True)]


class GitHubTest(OnBothSystems, GitHub):
    def test_a_stale_run_leaves_the_comment_alone(self):
        self.runs.append(self.ended | {"id": 51})
        self.publish(moved("an earlier run"))
        self.runs[:] = [self.ended | {"run_attempt": 2}]
        self.publish(moved("an earlier attempt"))
        self.runs[:] = [self.ended]
        self.pull["head"]["sha"] = "def"
        self.publish(moved("an earlier commit"))
        assert self.writes == []

    def test_a_failed_listing_makes_no_second_comment(self):
        del self.pages[self.comments_path]
        assert "/issues/7/comments" in self.ci("comment", "absent", status=2)
        assert self.writes == []


class GitLabTest(OnBothSystems, GitLab):
    def test_an_unfinished_job_or_a_lost_artifact_leaves_the_comment_alone(self):
        self.publish(moved("from the attempt before"), status="running")
        self.publish(None)
        assert self.writes == []

    def test_a_merge_request_takes_its_own_waivers_from_the_sweep(self):
        self.open_pull_request()
        self.git("fetch", "-q", where="work")
        self.ci("prepare", LAB_TOKEN="")
        assert self.read("waivers.json") == {}
        self.say("maintainer", "/lab waive tg1 25% needed")
        self.ci("sweep")
        self.pages["/projects/1/jobs/artifacts/main/raw/.lab/waivers.json"] = self.read("waivers.json")
        self.ci("prepare", LAB_TOKEN="")
        assert "WAIVED" in self.ci("measure")
        assert "secret" not in (self.home / "seen").read_text()
        self.ci("measure", status=1, LAB_PR="8")


class VerdictTest(Case):
    def merge(self, statuses, expected, **env):
        folder = self.work / ".lab/results"
        folder.mkdir(parents=True, exist_ok=True)
        for label, status in zip("ab", statuses, strict=True):
            result = folder / f"{label}.result"
            result.write_text(
                status and json.dumps({"status": int(status), "moved": False, "text": label * 3})
            )
            if not status:
                result.unlink()
        self.ci("verdict", status=expected, LAB_LABELS='["a", "b"]', **env)
        return self.read("verdict.json")

    def test_the_worst_job_decides(self):
        for statuses, expected in {"03": 3, "32": 2, "21": 1}.items():
            assert ("Re-run" in self.merge(statuses, expected)["text"]) == ("3" in statuses)

    def test_a_job_without_a_sound_result_fails(self):
        assert self.merge(["0", ""], 2)["moved"]
        assert "left no result" in self.merge("09", 2)["text"]
        self.merge("00", 2, LAB_JOBS_RESULT="failure")
        (self.work / ".lab/results/a.result").write_text("")
        self.ci("verdict", status=2, LAB_LABELS='["a"]')

    def test_the_summary_has_every_report(self):
        assert not self.merge("00", 0, GITHUB_STEP_SUMMARY=str(self.home / "summary"))["moved"]
        assert re.search("gate: clear.*aaa.*bbb", (self.home / "summary").read_text(), re.DOTALL)


class MeasureTest(GitHub):
    def gate(self, status):
        self.ci("prepare")
        self.ci("measure", status=status)
        self.ci("verdict", status=status, LAB_LABELS='["big/x86"]')
        verdict = self.read("verdict.json")
        return verdict["text"] if verdict["moved"] else ""

    def test_a_pull_request_cannot_loosen_its_own_gate(self):
        self.open_pull_request(own_config=CONFIG + 'gate.threshold = "200%"')
        self.gate(1)
        self.ci("comment", ".lab/verdict.json")
        assert "BLOCKED" in self.bodies()[0]
        assert ElementTree.parse(self.work / ".lab/results/big%2Fx86.xml").find(".//failure") is not None
        assert "secret" not in (self.home / "seen").read_text()
        assert "extraheader" not in (self.work / ".git/config").read_text()

    def test_nothing_moved_means_no_comment(self):
        self.open_pull_request("0.50")
        assert self.gate(0) == ""

    def test_a_changed_route_is_worth_a_comment(self):
        self.open_pull_request("0.5")
        worker = self.home / "origin/worker"
        worker.write_text(worker.read_text().replace("gemv", "gemm"))
        self.git("commit", "-qam", "another kernel")
        self.env["LAB_HEAD"] = self.git("rev-parse", "HEAD")
        assert "route changed" in self.gate(0)

    def test_a_waiver_shows_with_its_giver_and_a_bad_one_with_the_reason(self):
        self.open_pull_request()
        self.say("author", "/lab waive * any please")
        self.say("maintainer", "/lab waive tg1 25%\n/lab waive\n/lab waive tg1 5000% too much")
        report = self.gate(1)
        assert "`author`: `only people with write access" in report
        assert report.count("write a waiver as cells, a limit and a reason") == 2
        assert "from 0.01% to 1000%" in report
        self.say("maintainer", '/lab waive tg1 25% it\'s "$(touch made)"; `touch made`\r\n')
        assert re.search(r"waived: it's .*touch made.* \(by maintainer\)", self.gate(0))
        assert not (self.work / "made").exists()

    def test_a_retry_adds_rounds(self):
        # Any round outlasts the budget, and the times never settle.
        noisy = '$(echo >> "$HOME/n"; sleep 0.02; echo 0.$(($(wc -l < "$HOME/n") * 37 % 89 + 10)))'
        self.open_pull_request(noisy, CONFIG + 'gate.budget = "0.01s"')
        rounds = []
        for _ in range(2):
            assert "Re-run" in self.gate(3)
            rounds.append(self.read("results/big%2Fx86.json")["cells"][0]["rounds"])
        assert rounds[0] < rounds[1]

    def test_each_host_has_its_own_store(self):
        self.open_pull_request()
        self.ci("prepare")
        self.ci("measure", status=1, HWLOC_SYNTHETIC="core:64 pu:1")
        assert "hosts" not in self.ci("measure", status=1)
        assert len(list(self.work.glob(".lab/stores/7-*.db"))) == 2

    def test_a_failed_build_is_reported(self):
        self.open_pull_request(config=CONFIG.replace("env >>", "echo no compiler >&2; false >>"))
        assert "no compiler" in self.gate(2)


class OwnWorkflowsTest(unittest.TestCase):
    def test_they_are_the_templates(self):
        for name in ("gate", "comment"):
            template = (HERE / f"github-{name}.yml").read_text()
            expected = template.replace("@LABELS@", '["ubuntu-24.04"]').replace("@SETUP@", '"ci/install"')
            assert (HERE / f"../../.github/workflows/lab-{name}.yml").read_text() == expected


def load_tests(_loader, classes, _pattern):
    """Runs the tests side by side, since each only waits for its own processes."""

    def run(result):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda test: test(result), [test for tests in classes for test in tests]))

    return unittest.TestSuite([run])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    BIN = Path(sys.argv.pop(1)).resolve()
    unittest.main()
