// From a view of a node to the plan. Each row changes one thing in a view that a test node gave.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { readConfig } from "../../src/core/config.ts";
import { parseGoJson } from "../../src/core/go-json.ts";
import { needsCloserLook } from "../../src/rules/due.ts";
import { makePlan } from "../../src/rules/plan.ts";

const REPORT = new URL("../fixtures/reports/runtime-restarted.json", import.meta.url);
const [{ name, config, view: VIEW }] = JSON.parse(fs.readFileSync(REPORT, "utf8")).networks;
const NETWORK = readConfig(parseGoJson(JSON.stringify({ name, ipam: config })));

const gcAt = (uptime) => ({ kind: "gc", valid: [], uptime, time: 0 });
const inOtherNetns = (view) => (view.self = { ...view.self, hostNetns: "other" });
const deleteFiles = (view) => view.leases.forEach(({ lease }) => delete lease.file);
const shareRuntime = (view) => (view.leases[1].runtime.isAskerRunning = true);
const letHourPass = (view, clocks) => clocks.forEach((clock) => (view[clock] += 3600));
const probeDead = (probe) => (view) => (view.leases[2].probe = probe);

/** The actions on its four leases: a running pod's, a ghost's, a dead pod's and a VM's. */
const ROWS = [
  ["as it was seen", () => {}, "keep free free keep"],
  ["a process cannot be read", (view) => (view.processProblem = "EACCES"), "keep keep keep keep"],
  ["ip fails", (view) => (view.wireProblem = "ip failed"), "keep free keep keep"],
  ["the caller is in another netns", inOtherNetns, "keep keep keep keep"],
  [
    "the same, with the operator's word",
    (view) => (inOtherNetns(view), (view.caller.assumesNode = true)),
    "keep free free keep",
  ],
  ["the ghost's runtime still runs", shareRuntime, "keep keep free keep"],
  [
    "the same, an hour later",
    (view) => (shareRuntime(view), letHourPass(view, ["uptime", "awake"])),
    "keep free free keep",
  ],
  [
    "the same, after an hour of suspend",
    (view) => (shareRuntime(view), letHourPass(view, ["uptime"])),
    "keep keep free keep",
  ],
  ["the dead pod's address answers", probeDead({ answered: ["10.1.0.4"] }), "keep free keep keep"],
  ["its link cannot be asked", probeDead({ outcome: "impossible", problem: "private" }), "keep free keep keep"],
  ['probe is "never"', probeDead({ outcome: "skipped", problem: "never" }), "keep free free keep"],
  ["GC lists nothing", (view) => (view.caller = gcAt(view.uptime)), "keep free free free"],
  ["GC's list is older than the VM", (view) => (view.caller = gcAt(0)), "keep free free keep"],
  [
    "the lease directory is lost",
    (view) => (deleteFiles(view), (view.isDirectoryUnknown = true)),
    "restore free clear restore",
  ],
];

for (const [what, change, actions] of ROWS) {
  test(`${what}: ${actions}`, () => {
    const view = structuredClone(VIEW);
    change(view);
    const { judgements, released } = makePlan(view, NETWORK);
    const byAddress = [...judgements, ...released].sort((one, other) => one.address.localeCompare(other.address));
    assert.equal(byAddress.map(({ action }) => action.kind).join(" "), actions);
  });
}

const NOW = { self: { boot: "this" }, uptime: 100 };
const OURS = { origin: "add", node: { boot: "this" } };
const inDoubt = (doubt) => ({ ...OURS, doubt: { boot: "this", until: 160, hadSandbox: false, ...doubt } });

for (const [what, glance, isDue] of [
  ["its netns is there", { record: OURS, hasFile: true, hasSandbox: true }, false],
  ["its netns has gone", { record: OURS, hasFile: true }, true],
  ["its file has gone", { record: OURS, hasSandbox: true }, true],
  ["it is a VM's", { record: { ...OURS, sandbox: { kind: "vm" } }, hasFile: true }, false],
  ["it was in doubt a moment ago", { record: inDoubt(), hasFile: true }, false],
  ["it was in doubt a minute ago", { record: inDoubt({ until: 100 }), hasFile: true }, true],
  ["it was in doubt in another boot", { record: inDoubt({ boot: "last" }), hasFile: true }, true],
  ["its netns has gone since the doubt", { record: inDoubt({ hadSandbox: true }), hasFile: true }, true],
  ["its file was gone at the doubt", { record: inDoubt({ wasDeleted: true }) }, false],
]) {
  test(`a lease ${isDue ? "calls" : "does not call"} for a sweep when ${what}`, () => {
    assert.equal(needsCloserLook(glance, NOW), isDue);
  });
}
