// What a test needs of the machine. Without it the test is skipped by name, and in CI that fails the run.
import { spawnSync } from "node:child_process";
import { findProgram, hasPart } from "./parts.js";
import { findCpuHierarchy } from "./slow-cpu.js";

export const IS_ROOT = process.getuid() === 0;
export const IS_SOAK = process.env.SOAK === "1";
export const UNSHARE_FLAGS = [
  ...(IS_ROOT ? [] : ["-U", "-r"]),
  "-n",
  "-m",
  "-p",
  "-u",
  "-i",
  "-f",
  "--kill-child",
  "--mount-proc",
];

/** What a test node runs from the machine, and the package that has it. */
const PROGRAMS = { ip: "iproute2", unshare: "util-linux", nsenter: "util-linux", flock: "util-linux" };

export const missingPrograms = () =>
  Object.entries(PROGRAMS)
    .filter(([program]) => !findProgram(program))
    .map(([program, from]) => ({ program, from }));

const outcomes = new Map();

/** Ubuntu may let a user make a user namespace and then refuse every privilege in it, so each trial uses one. */
function mayUnshare(flags, options) {
  const key = JSON.stringify([flags, options]);
  if (!outcomes.has(key)) {
    const trial = [...flags, findProgram("ip"), "link", "set", "lo", "up"];
    outcomes.set(key, spawnSync(findProgram("unshare"), trial, { cwd: "/", ...options }).status === 0);
  }
  return outcomes.get(key);
}

export function whyNoNamespaces() {
  const [missing] = missingPrograms();
  if (missing) return `the program ${missing.program}, from ${missing.from}`;
  if (mayUnshare(UNSHARE_FLAGS)) return "";
  return IS_ROOT
    ? "the right to make namespaces, which a container has only if it is privileged"
    : "root, or user namespaces";
}

function whyNot(need) {
  if (need === "root") return IS_ROOT ? "" : "root";
  if (need === "slow-cpu") return IS_ROOT && findCpuHierarchy() ? "" : "root, and the cpu controller of cgroups";
  if (need === "user-namespaces") {
    const user = IS_ROOT ? { uid: 65534, gid: 65534 } : {};
    return missingPrograms().length === 0 && mayUnshare(["-U", "-r", "-n"], user) ? "" : "unprivileged user namespaces";
  }
  return hasPart(need) ? "" : `the part "${need}"`;
}

/** The options of a test that boots a node. Each need is "root", "slow-cpu", "user-namespaces" or the name of a part. */
export function needs(...list) {
  const missing = [whyNoNamespaces(), ...list.map(whyNot)].filter(Boolean);
  return { skip: missing.length > 0 && `needs ${missing.join(" and ")}` };
}

export const CONTAINERD = ["root", "plugins", "flannel", "containerd", "tools"];

/** Random tests are repeatable: SEED picks the run. */
export const SEED = Number(process.env.SEED ?? 1);
