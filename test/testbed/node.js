// A node inside a test: private network, mount and PID namespaces, with a disk and a boot ID of its own.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { EXECUTABLE, makeDisk, removeDisk, TOOL_FOLDER } from "./disk.js";
import { UNSHARE_FLAGS } from "./needs.js";
import { PROJECT } from "./parts.js";
import { SlowCpu } from "./slow-cpu.js";

export const NODE_PATH = `${TOOL_FOLDER}:/usr/sbin:/usr/bin:/sbin:/bin`;

/** Polls until `check` gives something truthy, and returns that. */
export async function until(what, check, seconds = 60) {
  for (const deadline = performance.now() + seconds * 1000; performance.now() < deadline; await sleep(20)) {
    const value = await check();
    if (value) return value;
  }
  assert.fail(`gave up waiting for ${what}`);
}

function makeCgroup() {
  const mount = /^\S+ (\S+) cgroup2 /m.exec(fs.readFileSync("/proc/self/mounts", "utf8"))[1];
  const own = /^0::(.*)$/m.exec(fs.readFileSync("/proc/self/cgroup", "utf8"))[1];
  return fs.mkdtempSync(path.join(mount, own, "host-local-gc-"));
}

function removeCgroup(folder) {
  for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) removeCgroup(path.join(folder, entry.name));
  }
  fs.rmdirSync(folder);
}

export class TestNode {
  #outer;
  #cgroup;
  #requests = new Map();
  #nextId = 1;

  /** `containers` gives it the cgroup that containerd needs. `cpuShare` is the part of one core that plugin calls get. */
  constructor({ containers = false, cpuShare = process.env.CPU_SHARE } = {}) {
    this.slowCpu = cpuShare && new SlowCpu(Number(cpuShare));
    this.disk = makeDisk();
    this.containers = containers;
    if (containers) fs.writeFileSync(path.join(this.disk, "with-containers"), "");
  }

  async boot({ keepBootId = false } = {}) {
    if (!keepBootId) fs.writeFileSync(path.join(this.disk, "boot_id"), `${randomUUID()}\n`);
    const init = ["sh", path.join(import.meta.dirname, "boot.sh"), this.disk, PROJECT, process.execPath];
    this.#cgroup = this.containers ? makeCgroup() : undefined;
    const [program, ...args] = this.#cgroup
      ? [
          "sh",
          "-c",
          'echo $$ > "$0/cgroup.procs" && exec "$@"',
          this.#cgroup,
          "unshare",
          "-C",
          ...UNSHARE_FLAGS,
          ...init,
        ]
      : ["unshare", ...UNSHARE_FLAGS, ...init];
    this.#outer = spawn(program, args, { env: { PATH: NODE_PATH }, stdio: ["ignore", "inherit", "inherit", "ipc"] });
    this.#outer.on("message", ({ id, pid, result, error }) => {
      const request = this.#requests.get(id);
      if (pid) return request?.onStart?.(pid);
      this.#requests.delete(id);
      return error ? request?.reject(new Error(error)) : request?.resolve(result);
    });
    this.#outer.on("exit", () => {
      for (const { resolve, reject, onStart } of this.#requests.values()) {
        if (onStart) resolve({ status: null, signal: "SIGKILL", stdout: "", stderr: "" });
        else reject(new Error("the test node went down"));
      }
      this.#requests.clear();
    });
    await new Promise((resolve, reject) => this.#requests.set(0, { resolve, reject }));
    await this.slowCpu?.mountOn(this);
    return this;
  }

  /** PID 1 exits and everything dies with it, with no DEL for anything. */
  async powerOff() {
    if (this.#outer?.connected) await Promise.all([once(this.#outer, "exit"), this.#outer.disconnect()]);
    if (this.#cgroup) removeCgroup(this.#cgroup);
    this.#cgroup = undefined;
  }

  /** With `keepBootId` it is the restart of a node that is a container. */
  async reboot(options) {
    await this.powerOff();
    await this.boot(options);
  }

  async destroy() {
    await this.powerOff();
    this.slowCpu?.remove();
    removeDisk(this.disk);
  }

  #ask(message, onStart) {
    const id = this.#nextId++;
    return new Promise((resolve, reject) => {
      this.#requests.set(id, { resolve, reject, onStart });
      this.#outer.send({ id, ...message });
    });
  }

  /** Resolves to `{status, signal, stdout, stderr, ms}`. */
  run(program, args = [], { env, input, timeout = 120_000 } = {}) {
    return this.#ask({ program, args, env: { PATH: NODE_PATH, ...env }, input, timeout, waitsForOutput: true });
  }

  /** Starts a program and leaves it running. */
  start(program, args = [], { env, input } = {}) {
    return new Promise((resolve, reject) => {
      const exited = this.#ask({ program, args, env: { PATH: NODE_PATH, ...env }, input }, (pid) => {
        const signal = (name) => this.kill(pid, name);
        resolve({ pid, exited, signal, kill: () => signal("SIGKILL").then(() => exited) });
      });
      exited.catch(reject);
    });
  }

  /** `pid` is a process of this node. */
  kill(pid, signal = "SIGKILL") {
    return this.#ask({ pid, signal });
  }

  /** Kills the processes of this node whose words, the program's first, pass `matches`. Resolves when none is left. */
  killAll(matches) {
    const wordsOf = (pid) => {
      try {
        return this.read(`/proc/${pid}/cmdline`).split("\0");
      } catch {
        return [""];
      }
    };
    return until("the processes to end", async () => {
      const pids = this.list("/proc").filter((pid) => /^\d+$/.test(pid) && matches(...wordsOf(pid)));
      for (const pid of pids) await this.kill(Number(pid));
      return pids.length === 0;
    });
  }

  /** The PIDs of the sweepers that plugin calls have started, and that still run. */
  sweepers() {
    const isSweeper = (pid) => {
      try {
        return this.read(`/proc/${pid}/environ`).includes("HOST_LOCAL_GC_SWEEPER=");
      } catch {
        return false;
      }
    };
    return this.list("/proc")
      .filter((pid) => /^\d+$/.test(pid) && isSweeper(pid))
      .map(Number);
  }

  awaitSweepers(except = []) {
    return until("the sweeper to end", () => this.sweepers().every((pid) => except.includes(pid)), 120);
  }

  /** Runs a script that must succeed, with `args` as $1 and on. Resolves to its output. */
  async sh(script, ...args) {
    const { status, stdout, stderr } = await this.run("sh", ["-ec", script, "sh", ...args.map(String)]);
    assert.equal(status, 0, `${script}\n${stdout}${stderr}`);
    return stdout.trim();
  }

  /** The operator's command. */
  command(...args) {
    return this.run(EXECUTABLE, args);
  }

  async commandJson(...args) {
    const { stdout, stderr } = await this.command(...args, "--json");
    assert.ok(stdout, stderr);
    return JSON.parse(stdout);
  }

  /** How the test process reaches a path of the node. Absolute symlinks on the way do not work. */
  path(file) {
    return `/proc/${this.#outer.pid}/root${file.replace(/^\/var\/run\//, "/run/")}`;
  }

  write(file, text, options) {
    fs.mkdirSync(path.dirname(this.path(file)), { recursive: true });
    fs.writeFileSync(
      this.path(file),
      typeof text === "string" || Buffer.isBuffer(text) ? text : JSON.stringify(text, null, 2),
      options,
    );
  }

  read(file) {
    return fs.readFileSync(this.path(file), "utf8");
  }

  exists(file) {
    return fs.existsSync(this.path(file));
  }

  list(folder) {
    return this.exists(folder) ? fs.readdirSync(this.path(folder)).sort() : [];
  }

  /** Every file below the folder with its content, to show that something changed nothing. */
  tree(folder) {
    const entries = this.exists(folder) ? fs.readdirSync(this.path(folder), { recursive: true }).sort() : [];
    const content = (file) => (fs.lstatSync(this.path(file)).isFile() ? this.read(file) : null);
    return Object.fromEntries(entries.map((entry) => [entry, content(path.join(folder, entry))]));
  }
}

/** Boots a node that ends with the test. */
export function bootNode(t, options) {
  const node = new TestNode(options);
  t.after(() => node.destroy());
  return node.boot();
}
