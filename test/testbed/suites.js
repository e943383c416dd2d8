// Which test files a run takes, and in what order.
import fs from "node:fs";
import path from "node:path";
import { PROJECT } from "./parts.js";

/** The slowest start first, so that the run does not end with one of them alone. `--durations` shows the order. */
const SLOWEST_FIRST = [
  "test/proof/model.",
  "test/install/platforms.",
  "test/install/k3s.",
  "test/release/release.",
  "test/release/npm.",
  "test/proof/faults.",
  "test/install/containerd.",
  "test/doctor/install.",
  "test/install/interrupted.",
  "test/soak/",
  "test/protocol/conformance.",
  "test/proof/fuzz.",
  "test/protocol/differential.",
  "test/doctor/",
  "test/install/",
  "test/commands/",
  "test/containerd/",
  "test/scenarios/",
];

/** It starts hundreds of processes at once. */
const ALONE = ["test/proof/contention."];

/** At its long size it uses every core, and beside other suites it would come close to the time limit. */
const ALONE_IN_SOAK = [...ALONE, "test/proof/model."];

export const runsAlone = (file, { soak }) =>
  (soak ? ALONE_IN_SOAK : ALONE).some((start) => path.relative(PROJECT, file).startsWith(start));

function rankOf(file) {
  const rank = SLOWEST_FIRST.findIndex((start) => file.startsWith(start));
  return rank === -1 ? SLOWEST_FIRST.length : rank;
}

const isSoakOnly = (file) => file.startsWith("test/soak/");
const hasLongSize = (file) => /\b(IS_SOAK|CONTAINERD_PARTS)\b/.test(fs.readFileSync(path.join(PROJECT, file), "utf8"));

/** The soak takes its own suites, and every other that has a long size. It leaves out what would only run again. */
export function findSuites({ soak }) {
  return fs
    .globSync("test/**/*.test.js", { cwd: PROJECT })
    .filter((file) => (soak ? isSoakOnly(file) || hasLongSize(file) : !isSoakOnly(file)))
    .sort((a, b) => rankOf(a) - rankOf(b) || a.localeCompare(b))
    .map((file) => path.join(PROJECT, file));
}
