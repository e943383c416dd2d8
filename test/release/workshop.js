// Builds that leave dist/ and node_modules alone, because other test files are using them.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { nameBuild } from "../../build/version.ts";
import { PROJECT } from "../testbed/parts.js";

export const { release: RELEASE, version: VERSION } = nameBuild();
export const IMAGE = `localhost/host-local-gc:${VERSION}`;
export const DAEMONSET = path.join(PROJECT, "conf-examples/daemonset");

/** The programs that a build starts must not take themselves for part of this test run, or of `npm test`. */
export const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(NODE_TEST_|npm_|INIT_CWD$|NODE$)/.test(name)),
);

export const attempt = (program, args, options) =>
  spawnSync(program, args, { encoding: "utf8", env: CLEAN_ENV, maxBuffer: 2 ** 26, ...options });

/** Returns the output of a program that must succeed. */
export function succeed(program, args, options) {
  const { status, stdout, stderr, error } = attempt(program, args, options);
  assert.equal(status, 0, `${program} ${args.join(" ")}\n${error ?? ""}${stdout}${stderr}`);
  return stdout.trim();
}

export function scratch(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "host-local-gc-"));
  t.after(() => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Runs git in a repository of the test's own. */
export function gitIn(cwd) {
  const settings = ["user.name=test", "user.email=test@localhost", "commit.gpgSign=false", "tag.gpgSign=false"];
  return (...args) => succeed("git", [...settings.flatMap((pair) => ["-c", pair]), ...args], { cwd });
}

/** What `npm run image` does, for this machine's architecture unless told otherwise. Returns the release's folder. */
export function buildRelease(t, { everyArchitecture = false, project = PROJECT } = {}) {
  const folder = scratch(t);
  const build = (script, ...flags) => {
    const { status, stderr } = attempt(process.execPath, [path.join(project, "build", script), ...flags, folder]);
    assert.deepEqual({ status, stderr }, { status: 0, stderr: "" });
  };
  build("release.ts", ...(everyArchitecture ? [] : ["--own-architecture"]));
  build("image.ts");
  return folder;
}
