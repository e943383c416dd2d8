// The large programs that the benchmark compares.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import * as esbuild from "esbuild";
import { commandsFileOf } from "../../build/executable/bundle.ts";
import { packExecutable } from "../../build/executable/pack.ts";
import { EXECUTABLE } from "../testbed/disk.js";
import { PROJECT } from "../testbed/parts.js";

const FOLDER = path.join(PROJECT, ".cache/bench");

/** A copy, because the pages of the Node that runs the benchmark cannot be dropped. */
export const NODE_COPY = path.join(FOLDER, "node");
export const IDLE_IPAM = path.join(FOLDER, "idle-ipam");

async function buildIdleIpam() {
  const outfile = `${IDLE_IPAM}.cjs`;
  const entryPoints = [path.join(import.meta.dirname, "idle-ipam.js")];
  await esbuild.build({ entryPoints, outfile, bundle: true, platform: "node", external: ["internal/*"] });
  fs.writeFileSync(commandsFileOf(outfile), "");
  await packExecutable(outfile, IDLE_IPAM);
}

/** A file that was just written may sit in the page cache as huge pages, and then starts a tenth quicker. */
function dropFromPageCache(program) {
  execFileSync("sync", [program]);
  execFileSync("dd", [`if=${program}`, "iflag=nocache", "count=0", "status=none"]);
}

export async function preparePrograms() {
  fs.cpSync(process.execPath, NODE_COPY);
  await buildIdleIpam();
  [NODE_COPY, IDLE_IPAM, EXECUTABLE].forEach(dropFromPageCache);
}
