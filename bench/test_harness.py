"""The harness's own logic. test/e2e/bench.bats runs each class."""

import base64
import contextlib
import hashlib
import io
import itertools
import json
import math
import os
import random
import tarfile
import tempfile
import time
import unittest
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

from harness import report, results, tables, usage
from harness.__main__ import select
from harness.context import Context
from harness.hitrate.model import Policy, bound_bits, replay
from harness.hitrate.simulation import agreement, make_fleet, vary
from harness.hitrate.stream import make_stream
from harness.hitrate.summary import Run, runs, targets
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


class Simulation(unittest.TestCase):
    def downloads(self, agents, **policy):
        sizes = {"a": 1, "b": 10, "c": 100}
        return replay(map(frozenset, agents), sizes, Policy(**policy))

    def test_only_a_shared_cache_gains_from_other_agents(self):
        agents = ["ab", "bc", "abc"]
        self.assertEqual(self.downloads(agents).downloaded, [11, 110, 111])
        self.assertEqual(self.downloads(agents, shared=True).downloaded, [11, 100, 0])
        self.assertEqual(self.downloads(agents, base=frozenset("b")).downloaded, [1, 100, 101])

    def test_a_refresh_waits_for_its_turn_the_threshold_and_the_allow_list(self):
        agents = ["abc", "ac", "ac", "abc", "abc", "abc", "abc"]
        outcome = self.downloads(agents, interval=3, threshold=2, allowed=frozenset("ab"))
        self.assertEqual(outcome.downloaded, [111, 101, 101, 110, 110, 110, 100])
        self.assertEqual(outcome.refreshes, [(2, 1), (1, 1)])

    def test_the_bound_counts_the_possible_lists(self):
        self.assertEqual(bound_bits(10, 0), 0)
        self.assertAlmostEqual(bound_bits(10, 2), math.log2(1 + 10 + 45))
        self.assertAlmostEqual(bound_bits(2000, 2000), 2000)

    def test_copies_agree_on_versions_as_often_as_asked(self):
        template = {Package(f"p{number}", "1"): 1 for number in range(2000)}
        copies = vary([template], 10, 0.4, random.Random(1))
        self.assertAlmostEqual(len(copies[0] & copies[9]) / len(template), 0.4, delta=0.04)

    def test_agreement_looks_only_at_names_that_both_have(self):
        one = {Package("a", "1"): 1, Package("b", "1"): 1, Package("c", "1"): 1}
        self.assertEqual(agreement([one, {Package("a", "1"): 1, Package("b", "2"): 1}]), 0.5)

    def test_a_base_of_every_project_misses_nothing(self):
        fleet = make_fleet([{Package("a", "1"): 5}, {Package("a", "2"): 7}], 20, 100)
        self.assertEqual(fleet.hit_rate(fleet.run(Policy(base=fleet.base(1)))), 100)
        self.assertEqual(fleet.hit_rate(fleet.run(Policy(base=fleet.base(0)))), 0)

    def test_the_stream_has_every_project_and_ignores_their_order(self):
        names = list("abcdefghijklm")
        stream = make_stream(names, 30)
        self.assertEqual(stream, make_stream(names[::-1], 30))
        self.assertEqual((len(stream.agents), len(Counter(stream.agents))), (30, 13))
        self.assertEqual(len(stream.warmed), 6)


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
        self.assertEqual(usage.page_cache_bytes([self.folder]), 65536)


class Reports(InFolder):
    def run_with(self, missed, cache_disk):
        projects = {"seen": {"warmed": True, "bytes": 100}, "new": {"warmed": False, "bytes": 300}}
        agents = [
            {"project": project, "missed_bytes": count}
            for project, count in zip(("seen", "new", "new"), missed, strict=True)
        ]
        return Run({"projects": projects, "agents": agents, "cache_disk": cache_disk})

    def test_targets_take_the_right_agents(self):
        setups = {
            "shared": self.run_with([100, 300, 0], 10),
            "carrelfs-warmed": self.run_with([0, 300, 300], 12),
            "carrelfs-refreshed": self.run_with([0, 300, 30], 13),
        }
        found = [(figure.value, figure.met) for figure in targets(setups)]
        self.assertEqual(found, [(100, True), (10, False), (1.2, True), (1.3, False)])

    def test_results_of_different_workloads_are_not_compared(self):
        parts = {
            "hit-rate:npm/shared": {"workload": "a"},
            "hit-rate:npm/private": {"workload": "b"},
        }
        with self.assertRaisesRegex(BenchError, "different projects"):
            runs(parts)

    def test_a_part_replaces_only_itself(self):
        file = self.folder / "results.json"
        results.merge(file, {"a": {"n": 1}, "b": {"n": 2}})
        results.merge(file, {"b": {"n": 3}})
        self.assertEqual(results.load(file), {"a": {"n": 1}, "b": {"n": 3}})

    def test_publishing_changes_only_the_marked_blocks(self):
        page = "before\n<!-- bench: x -->\n{}<!-- /bench -->\nafter\n"
        self.assertEqual(report.fill(page.format("old\n"), {"x": r"\1"}), page.format("\n\\1\n\n"))

    def test_only_selects_by_section_tool_or_set_up(self):
        self.assertEqual(select(["speed:create,read"]), ["speed:read", "speed:create"])
        self.assertEqual(len(select(["hit-rate:pnpm"])), 9)
        self.assertEqual(
            select(["hit-rate:shared"]), [f"hit-rate:{t}npm/shared" for t in ("", "p")]
        )
        with self.assertRaisesRegex(ValueError, "no such part"):
            select(["speed:read,raed"])
