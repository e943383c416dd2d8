// The plugin's source, bundled to run on a simulated node. Only its clock, its processes, flock(1) and its disk's faults are ours.
import assert from "node:assert/strict";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import * as esbuild from "esbuild";
import { PROJECT } from "../../../testbed/parts.js";

const SOURCE = path.join(PROJECT, "src");

function standInFor({ path: name, importer }) {
  if (!importer.startsWith(SOURCE)) return undefined;
  if (name === "proper-lockfile") return { path: path.join(import.meta.dirname, "lock-library.js") };
  const isForStore = name === "node:fs" || (importer.endsWith("/host-local-lock.ts") && /\/tools\.ts$/.test(name));
  const standIn = /\/(clock\.ts|lock-owner\.ts)$/.exec(name)?.[1] ?? (isForStore && "store-surroundings.ts");
  return standIn ? { path: path.join(import.meta.dirname, standIn) } : undefined;
}

/** Resolves to the exports of entry.ts. Each edit is a file of src, the text to find there, and what replaces it. */
export async function loadPlugin(edits = []) {
  const applied = new Set();
  const load = ({ path: file }) => {
    const own = edits.filter(([name]) => file === path.join(SOURCE, name));
    if (own.length === 0) return undefined;
    let contents = fs.readFileSync(file, "utf8");
    for (const edit of own) {
      if (contents.includes(edit[1])) applied.add(edit);
      contents = contents.replace(edit[1], edit[2]);
    }
    return { contents, loader: "ts" };
  };
  const setup = (build) => {
    build.onResolve({ filter: /^node:fs$|^proper-lockfile$|\/(clock|tools|lock-owner)\.ts$/ }, standInFor);
    for (const [name] of edits) build.onLoad({ filter: new RegExp(`/src/${name}$`) }, load);
  };
  const { outputFiles } = await esbuild.build({
    entryPoints: [path.join(import.meta.dirname, "entry.ts")],
    bundle: true,
    write: false,
    platform: "node",
    format: "cjs",
    packages: "external",
    logLevel: "error",
    supported: { "dynamic-import": false },
    plugins: [{ name: "simulate", setup }],
  });
  assert.equal(applied.size, edits.length, "the source no longer has the text that this mutant edits");
  const module = { exports: {} };
  new Function("module", "require", outputFiles[0].text)(module, createRequire(import.meta.url));
  return module.exports;
}
