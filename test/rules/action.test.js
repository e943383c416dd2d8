// A test for each row of the table from verdict to action.
import assert from "node:assert/strict";
import { test } from "node:test";
import { decide } from "../../src/rules/action.ts";

const ALIVE = { state: "alive" };
const UNKNOWN = { state: "unknown" };
const UNWATCHED = { state: "unwatched" };
const DEAD = { state: "dead", cause: "sandbox-gone", when: "always" };
const GHOST = { state: "ghost", cause: "ghost", when: "always" };
const WEAKLY_DEAD = { ...DEAD, when: "request" };

/** The actions on a routine ADD, on request, and in a shortage. */
const ROWS = [
  ["alive", ALIVE, "file", "on", ["keep", "keep", "keep"]],
  ["unknown", UNKNOWN, "file", "on", ["keep", "keep", "keep"]],
  ["unwatched", UNWATCHED, "file", "on", ["keep", "keep", "keep"]],
  ["dead", DEAD, "file", "on", ["free", "free", "free"]],
  ["a ghost", GHOST, "file", "on", ["free", "free", "free"]],
  ["dead on weak evidence", WEAKLY_DEAD, "file", "on", ["keep", "free", "free"]],
  ["dead, in a dry run", DEAD, "file", "dry-run", ["keep", "keep", "keep"]],
  ["a ghost, with reclaim off", GHOST, "file", "off", ["keep", "keep", "keep"]],
  ["deleted and alive", ALIVE, "in-use", "on", ["restore", "restore", "restore"]],
  ["deleted and a ghost", GHOST, "in-use", "on", ["free", "free", "free"]],
  ["deleted and a ghost, with reclaim off", GHOST, "in-use", "off", ["restore", "restore", "restore"]],
  ["deleted and out of sight", UNKNOWN, "hidden", "on", ["keep", "keep", "keep"]],
  ["deleted, where a tool failed", UNKNOWN, "unclear", "on", ["keep", "keep", "keep"]],
  ["deleted, out of sight, and silent on the link", UNKNOWN, "silent", "on", ["keep", "keep", "forget"]],
  ["deleted and unused", ALIVE, "unused", "on", ["forget", "forget", "forget"]],
  ["deleted and dead", DEAD, "unused", "on", ["clear", "clear", "clear"]],
  ["deleted and dead, in a dry run", DEAD, "unused", "dry-run", ["forget", "forget", "forget"]],
];

for (const [name, verdict, fileState, mode, kinds] of ROWS) {
  test(`${name}: ${kinds.join(", ")}`, () => {
    const actions = ["routine", "request", "shortage"].map((trigger) => decide(verdict, fileState, { trigger, mode }));
    assert.deepEqual(
      actions.map(({ kind }) => kind),
      kinds,
    );
    for (const { kind, obstacle } of actions) {
      const staysThoughDead = "cause" in verdict && (kind === "keep" || kind === "restore");
      assert.equal(obstacle !== undefined, staysThoughDead || fileState === "unclear");
    }
  });
}
