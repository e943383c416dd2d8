// The Node that an executable is made from. Debian's and conda-forge's link libraries of their own, so it is the
// npm registry's build unless a setting names another.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import * as z from "zod/mini";
import { ownArchitecture, type Architecture } from "../architectures.ts";
import { PROJECT } from "../project.ts";
import { cachedFolder } from "../scratch.ts";

const lockSchema = z.object({ packages: z.record(z.string(), z.unknown()) });
const lockedSchema = z.object({ version: z.string(), integrity: z.string() });

/** npm installs only this machine's Node, so the other is fetched here, and held to the lock file's hash. */
function fetchLocked(name: string): string {
  const lock = lockSchema.parse(JSON.parse(fs.readFileSync(path.join(PROJECT, "package-lock.json"), "utf8")));
  const { version, integrity } = lockedSchema.parse(lock.packages[`node_modules/${name}`]);
  return cachedFolder(`${name}-${version}`, (folder) => {
    execFileSync("npm", ["pack", `${name}@${version}`, "--pack-destination", folder], { cwd: PROJECT, stdio: "pipe" });
    const archive = path.join(folder, `${name}-${version}.tgz`);
    const hash = `sha512-${createHash("sha512").update(fs.readFileSync(archive)).digest("base64")}`;
    if (hash !== integrity) throw new Error(`${name}@${version} does not have the hash in package-lock.json`);
    execFileSync("tar", ["-xf", archive, "-C", folder, "--strip-components=1", "package/bin/node", "package/LICENSE"]);
    fs.rmSync(archive);
  });
}

function isProgramFor({ elf }: Architecture, file: string): boolean {
  const header = Buffer.alloc(20);
  const descriptor = fs.openSync(file, "r");
  fs.readSync(descriptor, header);
  fs.closeSync(descriptor);
  return header.toString("latin1", 1, 4) === "ELF" && header.readUInt16LE(18) === elf;
}

export function baseNode(architecture: Architecture): string {
  const isOwn = architecture === ownArchitecture();
  const settings = [`HOST_LOCAL_GC_NODE_${architecture.name.toUpperCase()}`, ...(isOwn ? ["HOST_LOCAL_GC_NODE"] : [])];
  for (const setting of settings) {
    const named = process.env[setting];
    if (!named) continue;
    if (fs.statSync(named, { throwIfNoEntry: false })?.isFile() && isProgramFor(architecture, named)) {
      return fs.realpathSync(named);
    }
    throw new Error(`${setting} names ${named}, which is not a Linux program for ${architecture.name}`);
  }
  const name = `node-linux-${architecture.name}`;
  const installed = path.join(PROJECT, "node_modules", name, "bin/node");
  return fs.existsSync(installed) ? installed : path.join(fetchLocked(name), "bin/node");
}
