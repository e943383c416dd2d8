// Usage: node build/release.ts [FOLDER]
import path from "node:path";
import { ARCHITECTURES, executableName, ownArchitecture } from "./architectures.ts";
import { baseNode } from "./base-node.ts";
import { bundle } from "./bundle.ts";
import { findEmulator } from "./emulator.ts";
import { packExecutable, packForeignExecutable } from "./executable.ts";
import { writeNotices } from "./notices.ts";
import { clearRelease, releaseFolder, writeChecksums } from "./release-folder.ts";
import { scratchFolder } from "./scratch.ts";

const folder = releaseFolder();
const baseNodes = ARCHITECTURES.map(baseNode);
const bundleFile = path.join(scratchFolder(), "host-local-gc.cjs");
const metafile = await bundle(bundleFile);
clearRelease(folder);
writeNotices(folder, metafile, baseNodes);

for (const architecture of ARCHITECTURES) {
  const output = path.join(folder, executableName(architecture));
  if (architecture === ownArchitecture()) {
    await packExecutable(bundleFile, output);
  } else {
    const emulator = findEmulator(architecture);
    if (!emulator) {
      console.warn(`no Debian source for qemu-user: ${architecture.name} gets no snapshot, and will start more slowly`);
    }
    await packForeignExecutable(bundleFile, output, architecture, emulator);
  }
  console.log(`built ${path.relative(".", output)}`);
}
writeChecksums(folder);
