// A test for each row of the verdict table, and for the order of the rows.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NO, unseen, yes } from "../../src/rules/evidence.ts";
import { judge, judgeTogether } from "../../src/rules/verdict.ts";

const ID = "a".repeat(64);
const SIGN = yes("the sign");
const BLIND = unseen("the blind spot");
const STARTING = { runtimeRestarted: false, hasSuccessor: false, predatesRuntime: false, age: 0, gracePeriod: 300 };

/** A sandbox of which nothing is left. */
const GONE = {
  sandbox: "netns",
  path: "/run/netns/a",
  isCri: true,
  isReserved: false,
  isFromOtherBoot: false,
  isPresent: NO,
  owner: NO,
  shim: NO,
  wire: NO,
  holder: NO,
  hidden: undefined,
  listed: NO,
  start: STARTING,
};
const IDLE = { isPresent: SIGN, wire: SIGN };
const OVERDUE = { ...IDLE, start: { ...STARTING, age: 300 } };
const UNCACHED = { sandbox: "none", isCri: false };
const GC = { isOnGcList: false };

const ROWS = [
  ["a file that cannot be read", { lease: { file: { problem: "EIO" } } }, "unknown"],
  ["a VM's", { sandbox: "vm" }, "unwatched"],
  ["a VM's, from another boot", { sandbox: "vm", isFromOtherBoot: true }, "unwatched"],
  ["a reservation", { ...UNCACHED, isReserved: true }, "unwatched"],
  ["a reservation, off GC's list", { ...UNCACHED, ...GC, isReserved: true }, "unwatched"],
  ["from another boot", { isFromOtherBoot: true }, "dead"],
  ["from another boot, with its ID back in use", { isFromOtherBoot: true, owner: SIGN }, "dead"],
  ["from another boot ID, where the look for its address failed", { isFromOtherBoot: true, wire: BLIND }, "unknown"],
  ["from another boot ID, in a partial view", { isFromOtherBoot: true, hidden: "PID 1" }, "unknown"],
  ["from another boot ID, yet answering", { isFromOtherBoot: true, wire: SIGN }, "unknown"],
  ["a plain file that exists", { sandbox: "file", isPresent: SIGN }, "alive"],
  ["a plain file that is gone", { sandbox: "file" }, "dead"],
  ["a plain file that is gone, yet answering", { sandbox: "file", wire: SIGN }, "unknown"],
  ["a plain file that cannot be seen", { sandbox: "file", isPresent: BLIND }, "unknown"],
  ["an owner sign", { owner: SIGN }, "alive"],
  ["an owner sign in a partial view", { owner: SIGN, hidden: "PID 1" }, "alive"],
  ["listed by the runtime", { ...OVERDUE, listed: SIGN }, "alive"],
  ["a shim, and a runtime that does not answer", { ...OVERDUE, shim: SIGN, listed: BLIND }, "alive"],
  ["a shim, and a runtime that answers without it", { ...OVERDUE, shim: SIGN }, "ghost"],
  ["its netns, and no CRI sandbox", { ...OVERDUE, isCri: false }, "alive"],
  ["another PID 1", { hidden: "PID 1" }, "unknown"],
  ["another PID 1, and overdue", { ...OVERDUE, hidden: "PID 1" }, "unknown"],
  ["a process that cannot be read", { owner: BLIND }, "unknown"],
  ["a path that cannot be looked at", { isPresent: BLIND }, "unknown"],
  ["a tool that does not answer", { wire: BLIND }, "unknown"],
  ["a runtime that does not answer", { ...OVERDUE, listed: BLIND }, "unknown"],
  ["its netns, still starting", { ...IDLE, start: { ...STARTING, age: 299 } }, "alive"],
  ["its netns, past the grace period", OVERDUE, "ghost"],
  ["its netns, and its runtime has restarted", { ...IDLE, start: { ...STARTING, runtimeRestarted: true } }, "ghost"],
  ["its netns, and a newer sandbox of its pod", { ...IDLE, start: { ...STARTING, hasSuccessor: true } }, "ghost"],
  ["its netns, older than the runtime", { ...IDLE, start: { ...STARTING, predatesRuntime: true } }, "ghost", "request"],
  ["a wire sign", { wire: SIGN }, "unknown"],
  ["a holder of its inode", { holder: SIGN }, "unknown"],
  ["holders that cannot be seen", { holder: BLIND }, "unknown"],
  ["nothing at all", {}, "dead"],
  ["nothing at all, and no runtime to ask", { listed: BLIND }, "dead"],
  ["host-local's, with a runtime's ID", UNCACHED, "dead", "request"],
  ["host-local's, in the oldest format", { ...UNCACHED, lease: { ifname: "" } }, "dead", "request"],
  ["host-local's, empty", { ...UNCACHED, lease: { containerId: "", ifname: "" } }, "dead", "request"],
  ["host-local's, answering", { ...UNCACHED, wire: SIGN }, "unknown"],
  ["host-local's, with another kind of ID", { ...UNCACHED, lease: { containerId: "x" } }, "unknown"],
  ["on GC's list", { isOnGcList: true }, "alive"],
  ["off GC's list, with its netns", { ...GC, ...IDLE, isCri: false, listed: BLIND }, "ghost"],
  ["off GC's list, a VM's", { ...GC, sandbox: "vm" }, "dead"],
  ["off GC's list, with an owner sign", { ...GC, ...IDLE, owner: SIGN }, "alive"],
  ["off GC's list, answering from elsewhere", { ...GC, wire: SIGN }, "unknown"],
];

for (const [name, { lease, isOnGcList, ...evidence }, state, when = "always"] of ROWS) {
  test(`${name}: ${state}`, () => {
    const verdict = judge(
      { address: "10.0.0.2", containerId: ID, ifname: "eth0", ...lease },
      { ...GONE, ...evidence },
      isOnGcList,
    );
    assert.equal(verdict.state, state);
    assert.equal(verdict.when, state === "dead" || state === "ghost" ? when : undefined);
    assert.ok(verdict.reason.length > 0);
  });
}

test("a sandbox's addresses are freed all together or not at all", () => {
  const dead = { state: "dead", reason: "gone", cause: "sandbox-gone", when: "always" };
  const beside = (verdict) => judgeTogether(dead, [{ address: "fd00::2", verdict }]);
  assert.deepEqual(beside(dead), dead);
  assert.equal(beside({ ...dead, when: "request" }).when, "request");
  assert.deepEqual(beside({ state: "alive", reason: "it answers" }), {
    state: "unknown",
    reason: "its sandbox's other address fd00::2 is alive: it answers",
  });
});
