// What a test needs of the machine. Without it the test is skipped by name, and in CI that fails the run.
import { spawnSync } from "node:child_process";
import { findProgram, hasPart } from "./parts.js";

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

let namespaceProblem;

export function whyNoNamespaces() {
  if (!findProgram("ip")) return "the program ip, from iproute2";
  namespaceProblem ??= spawnSync("unshare", [...UNSHARE_FLAGS, "true"]).status === 0 ? "" : "root, or user namespaces";
  return namespaceProblem;
}

function whyNot(need) {
  if (need === "root") return IS_ROOT ? "" : "root";
  return hasPart(need) ? "" : `the part "${need}"`;
}

/** The options of a test that boots a node. Each need is "root" or the name of a part. */
export function needs(...list) {
  const missing = [whyNoNamespaces(), ...list.map(whyNot)].filter(Boolean);
  return { skip: missing.length > 0 && `needs ${missing.join(" and ")}` };
}

export const CONTAINERD = ["root", "plugins", "flannel", "containerd", "tools"];

/** Random tests are repeatable: SEED picks the run. */
export const SEED = Number(process.env.SEED ?? 1);
