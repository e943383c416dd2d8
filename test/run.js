// Fetches the parts, runs the suites, and names what was skipped.
// Usage: node test/run.js [--soak] [FILE...]
import fs from "node:fs";
import path from "node:path";
import { finished } from "node:stream/promises";
import { run } from "node:test";
import { spec } from "node:test/reporters";
import { parseArgs } from "node:util";
import { fetchParts, partNames, PROJECT } from "./testbed/parts.js";

const { values, positionals } = parseArgs({ options: { soak: { type: "boolean" } }, allowPositionals: true });
const soak = values.soak ?? false;
if (soak) process.env.SOAK = "1";
fetchParts(partNames({ soak }));

// The soak runs the proofs at their long size, the containerd scenarios on every version, and its own suites.
const patterns = soak
  ? ["test/proof/*.test.js", "test/containerd/*.test.js", "test/soak/*.test.js"]
  : ["test/**/*.test.js"];
const found = fs.globSync(patterns, { cwd: PROJECT }).filter((file) => soak || !file.startsWith("test/soak/"));
const files = positionals.length > 0 ? positionals : found.sort().map((file) => path.join(PROJECT, file));

const skipped = [];
const results = run({ files, concurrency: 2 })
  .on("test:fail", () => (process.exitCode = 1))
  .on("test:pass", ({ name, skip, todo }) => (skip || todo) && skipped.push(`${name}: ${skip || todo}`));
const report = results.compose(spec);
report.pipe(process.stdout);
await finished(report);

if (skipped.length > 0) {
  console.log(`\nSkipped:\n${skipped.map((line) => `  ${line}`).join("\n")}`);
  if (process.env.CI) {
    console.log("In CI a skipped test is a failure.");
    process.exitCode = 1;
  }
}
