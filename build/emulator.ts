// Runs the other architecture's programs under qemu-user, which is called by name: nothing is registered in binfmt.
import path from "node:path";
import { ownArchitecture } from "./architectures.ts";
import type { Architecture } from "./architectures.ts";
import { debianSources, NODE_LIBRARIES, unpackPackages } from "./debian.ts";
import { cachedFolder } from "./scratch.ts";

/** A program, and the arguments that come before those of the program it runs. */
export type Emulator = readonly [string, ...string[]];

/** Undefined on a machine that cannot fetch Debian's packages. */
export function findEmulator(target: Architecture): Emulator | undefined {
  if (debianSources().length === 0) return undefined;
  const qemu = cachedFolder("qemu-user", (folder) => unpackPackages(ownArchitecture(), ["qemu-user-static"], folder));
  const libraries = cachedFolder(`libraries-${target.name}`, (folder) =>
    unpackPackages(target, NODE_LIBRARIES, folder),
  );
  return [path.join(qemu, `usr/bin/qemu-${target.machine}-static`), "-L", libraries];
}
