// Runs the other architecture's programs under qemu-user, which is called by name: nothing is registered in binfmt.
import path from "node:path";
import { ownArchitecture, type Architecture } from "../architectures.ts";
import { unpackPackages } from "./packages.ts";
import { cachedFolder } from "../scratch.ts";

/** A program, and the arguments that come before those of the program it runs. */
export type Emulator = readonly [string, ...string[]];

const NODE_LIBRARIES = ["libc6", "libgcc-s1", "libstdc++6"];

export function fetchEmulator(target: Architecture): Emulator {
  const qemu = cachedFolder("qemu-user", (folder) => unpackPackages(ownArchitecture(), ["qemu-user-static"], folder));
  const libraries = cachedFolder(`libraries-${target.name}`, (folder) =>
    unpackPackages(target, NODE_LIBRARIES, folder),
  );
  return [path.join(qemu, `usr/bin/qemu-${target.machine}-static`), "-L", libraries];
}
