"""The harness's own logic. test/e2e/bench.bats runs each class."""

import base64
import contextlib
import hashlib
import io
import itertools
import json
import os
import tarfile
import tempfile
import time
import unittest
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

from harness import replay, report, results, tables, usage
from harness.__main__ import select
from harness.context import Context
from harness.hitrate.stream import make_stream
from harness.hitrate.tables import Fleet
from harness.npm.chosen import chosen_projects
from harness.npm.downloads import tarballs
from harness.npm.projects import WORKLOADS, Package, find_projects
from harness.npm.registry import Traffic, serve
from harness.stats import Figure, against, interleave
from harness.system import BenchError


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


class Statistics(unittest.TestCase):
    def test_each_round_starts_with_another_side(self):
        turn = itertools.count(1)
        samples = interleave(dict.fromkeys("abc", lambda: next(turn)), 3)
        self.assertEqual(samples, {"a": [1, 6, 8], "b": [2, 4, 9], "c": [3, 5, 7]})

    def test_an_outlier_does_not_move_a_ratio(self):
        figure = against({"carrelfs": [3, 900, 2], "native": [2, 2, 0.1]}, "native", 1.3)
        self.assertEqual(tables.figure_cells(figure), ["1.50x", "at most 1.3x", "**missed**"])

    def test_a_figure_on_its_limit_misses_only_a_strict_target(self):
        self.assertIs(Figure("", 1, "x", at_most=1).met, True)
        self.assertIs(Figure("", 1, "x", at_least=1).met, True)
        self.assertIs(Figure("", 1, "x", under=1).met, False)
        self.assertIs(Figure("", 1, "", at_most=0).met, False)
        self.assertIsNone(Figure("", 1, "x").met)


class Fleets(InFolder):
    def test_the_stream_has_every_project_and_ignores_their_order(self):
        names = list("abcdefghijklm")
        stream = make_stream(names, 30)
        self.assertEqual(stream, make_stream(names[::-1], 30))
        self.assertEqual((len(stream), len(Counter(stream))), (30, 13))

    def test_a_replay_counts_a_package_once_for_each_principal_and_drops_the_oldest(self):
        def line(time, name, size):
            return json.dumps({"time": time, "purl": name, "size": size}) + "\r\n"

        logs = self.folder / "packages" / "logs"
        logs.mkdir(parents=True)
        with self.assertRaisesRegex(BenchError, "no package log"):
            replay.report(self.folder)
        (logs / "one").write_text(line(1, "a", 1) + line(2, "b", 10) + line(9, "a", 10) + '{"ti')
        (logs / "two").write_text("\ufeff" + line(3, "a", 10) + line(4, "c", 10) + line(5, "b", 10))
        uses = replay.read_uses(self.folder)
        for room, missed in ((30, "abc"), (20, "abcb"), (9, "abacb")):
            self.assertEqual("".join(use.purl for use in replay.misses(uses, room)), missed)
        self.assertIn("no limit | 40.0% | 40.0% |", replay.report(logs))


class Registry(InFolder):
    package = Package("@scope/name", "1.0.0")

    def start(self, latency_ms=0):
        (self.folder / "tarball").write_bytes(b"x" * 1000)
        entries = {self.package: {"integrity": "sha512-AA==", "dev": True, "os": ["linux"]}}
        tarballs = {self.package: self.folder / "tarball"}
        self.registry = self.enterContext(serve(entries, tarballs, latency_ms))
        address = ("127.0.0.1", self.registry.server_port)
        self.connection = self.enterContext(closing(HTTPConnection(*address)))

    def get(self, path):
        self.connection.request("GET", path)
        response = self.connection.getresponse()
        return response.status, response.read()

    def test_every_request_and_byte_is_counted_and_a_package_once(self):
        self.start()
        _, listing = self.get("/@scope%2fname")
        url = json.loads(listing)["versions"]["1.0.0"]["dist"]["tarball"]
        for _ in range(2):
            self.assertEqual(self.get(url.removeprefix(self.registry.url)), (200, b"x" * 1000))
        self.assertEqual(self.get("/other"), (404, b""))
        expected = Traffic(4, 2000 + len(listing), {self.package})
        self.assertEqual(self.registry.take_traffic(), expected)
        self.assertEqual(self.registry.take_traffic(), Traffic())

    def test_latency_delays_a_reply(self):
        self.start(latency_ms=100)
        start = time.monotonic()
        self.get(self.package.tarball)
        self.assertGreaterEqual(time.monotonic() - start, 0.1)


class Projects(InFolder):
    def find(self, root):
        program = Path(os.environ["BUILD"]) / "fs" / "carrelfs"
        with contextlib.redirect_stderr(io.StringIO()) as notes:
            return find_projects(root, lambda: program, self.folder / "cache"), notes.getvalue()

    def write(self, path, text):
        (self.folder / path).parent.mkdir(exist_ok=True)
        (self.folder / path).write_text(text)

    def test_no_workload_names_a_registry(self):
        projects = [project for root in WORKLOADS for project in self.find(root)[0]]
        self.assertGreaterEqual(len(projects), 12)
        for project in projects:
            self.assertNotIn('"resolved"', json.dumps(project.lock), project.name)

    def test_workspaces_and_other_lockfiles_are_taken_and_the_unusable_are_skipped(self):
        with self.assertRaisesRegex(BenchError, "there is no usable package-lock.json"):
            self.find(self.folder)
        digest = "sha512-" + "A" * 86 + "=="
        entries = {
            "node_modules/own": {"link": True, "resolved": "packages/own"},
            "node_modules/git": {"version": "1.0.0", "resolved": "git+ssh://git@example.com/x"},
            "packages/own/node_modules/@s/a": {"version": "1.0.0", "integrity": digest},
        }
        self.write("npm/package-lock.json", json.dumps({"packages": entries}))
        self.write(
            "pnpm/pnpm-lock.yaml",
            "lockfileVersion: '9.0'\npackages:\n"
            f"  '@s/a@1.0.0': {{resolution: {{integrity: {digest}}}}}",
        )
        self.write(
            "yarn/yarn.lock",
            f'"@s/a@^1":\n  resolved "https://r.test/@s/a/-/a-1.0.0.tgz"\n  integrity {digest}',
        )
        self.write(
            "bun/bun.lock",
            f'{{"lockfileVersion": 1, "packages": {{"a": ["@s/a@1.0.0", "", {{}}, "{digest}"],}}}}',
        )
        self.write("broken/package-lock.json", "{")
        self.write("empty/package-lock.json", '{"packages": {"": {}}}')
        projects, notes = self.find(self.folder)
        self.assertEqual([project.name for project in projects], ["bun", "npm", "pnpm", "yarn"])
        for project in projects:
            self.assertEqual(project.packages[Package("@s/a", "1.0.0")]["integrity"], digest)
            self.assertEqual(len(project.packages), 1)
        for note in ("skipped broken: cannot read", "skipped empty: ", "left out 1 that"):
            self.assertIn(note, notes)

    def test_any_digest_finds_its_tarball_and_a_project_that_does_not_install_is_skipped(self):
        self.write("package/package.json", '{"name": "a", "version": "1.0.0"}')
        archive = self.folder / "a.tgz"
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(self.folder / "package", "package")

        def entry(algorithm):
            digest = base64.b64encode(hashlib.new(algorithm, archive.read_bytes()).digest())
            return {"version": "1.0.0", "integrity": f"{algorithm}-{digest.decode()}"}

        for folder, name, algorithm in (
            ("gone", "absent", "sha384"),
            ("new", "a", "sha512"),
            ("old", "a", "sha1"),
        ):
            manifest = {"dependencies": {name: "1.0.0"}}
            packages = {"": manifest, f"node_modules/{name}": entry(algorithm)}
            self.write(f"{folder}/package.json", json.dumps(manifest))
            self.write(
                f"{folder}/package-lock.json",
                json.dumps({"lockfileVersion": 3, "packages": packages}),
            )
        work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        context = Context(work, False, None, self.folder, 3, 0, None)
        package = Package("a", "1.0.0")
        with (
            serve({package: entry("sha512")}, {package: archive}) as registry,
            mock.patch.dict(os.environ, npm_config_registry=registry.url),
            contextlib.redirect_stderr(io.StringIO()) as notes,
        ):
            projects = chosen_projects(context)
        self.assertEqual([project.name for project in projects], ["new", "old"])
        self.assertIn("skipped gone: ", notes.getvalue())
        for project in projects:
            found = tarballs(context, [project])
            self.assertEqual(found[package].read_bytes(), archive.read_bytes())

    def test_a_hard_link_into_the_cache_costs_a_project_no_disk(self):
        project = self.folder / "project"
        project.mkdir()
        (project / "file").write_bytes(os.urandom(65536))
        os.link(project / "file", project / "again")
        self.assertEqual(usage.unshared_disk_bytes(project), 65536)
        os.link(project / "file", self.folder / "cached")
        self.assertEqual(usage.unshared_disk_bytes(project), 0)


class Reports(InFolder):
    def test_targets_count_warming_and_hold_carrelfs_against_the_proxy(self):
        def setup(seconds, size, warming=0):
            return {"seconds": [seconds], "bytes": size, "warming_bytes": warming, "disk": size}

        setups = {"no-cache": setup(9, 400), "proxy": setup(2, 100), "carrelfs": setup(3, 91, 10)}
        fleet = Fleet("apt/at-once/shared", {"kind": "deb", "setups": setups})
        found = [(round(figure.value, 2), figure.met) for figure in fleet.targets()]
        self.assertEqual(found, [(1.01, True), (1.5, False), (0.33, True)])

    def test_a_part_replaces_only_itself(self):
        file = self.folder / "results.json"
        results.merge(file, {"a": {"n": 1}, "b": {"n": 2}})
        results.merge(file, {"b": {"n": 3}})
        self.assertEqual(results.load(file), {"a": {"n": 1}, "b": {"n": 3}})

    def test_publishing_changes_only_the_marked_blocks(self):
        page = "before\n<!-- bench: x -->\n{}<!-- /bench -->\nafter\n"
        self.assertEqual(report.fill(page.format("old\n"), {"x": r"\1"}), page.format("\n\\1\n\n"))

    def test_only_selects_by_section_task_or_link(self):
        self.assertEqual(select(["speed:create,read"]), ["speed:read", "speed:create"])
        self.assertEqual(len(select(["hit-rate:pnpm"])), 6)
        self.assertEqual(len(select(["hit-rate:jittery"])), 6)
        with self.assertRaisesRegex(ValueError, "no such part"):
            select(["speed:read,raed"])
