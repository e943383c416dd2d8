// Usage: node build/release.ts [--own-architecture] [FOLDER]
import path from "node:path";
import { parseArgs } from "node:util";
import { ARCHITECTURES, debName, executableName, ownArchitecture, portableName } from "./architectures.ts";
import { hasDpkgDeb, writeDeb } from "./deb/package.ts";
import { hasDebianMirror } from "./debian/apt.ts";
import { fetchEmulator } from "./debian/emulator.ts";
import { baseNode } from "./executable/base-node.ts";
import { bundle } from "./executable/bundle.ts";
import { packExecutable, packForeignExecutable } from "./executable/pack.ts";
import { writePortableArchive } from "./portable/archive.ts";
import { bundledLibraries, nodeComponent } from "./release/components.ts";
import { CHART, clearRelease, OVERLAYS, releaseFolder, SBOM, writeChecksums } from "./release/folder.ts";
import { imageRepository } from "./release/image-name.ts";
import { writeChart, writeOverlays } from "./release/manifests.ts";
import { writeNotices } from "./release/notices.ts";
import { writeSbom } from "./release/sbom.ts";
import { scratchFolder } from "./scratch.ts";
import { nameBuild } from "./version.ts";

const { values, positionals } = parseArgs({
  options: { "own-architecture": { type: "boolean" } },
  allowPositionals: true,
});
const folder = releaseFolder(positionals[0]);
const architectures = values["own-architecture"] ? [ownArchitecture()] : ARCHITECTURES;
const { version } = nameBuild();
const image = { repository: imageRepository(), version };
// A base that will not do is refused before the last release is cleared away.
const targets = architectures.map((architecture) => ({ architecture, node: nodeComponent(baseNode(architecture)) }));
const bundleFile = path.join(scratchFolder(), "host-local-gc.cjs");
const libraries = bundledLibraries(await bundle(bundleFile));
const components = [...libraries, ...targets.map(({ node }) => node)];
const hasDebian = hasDebianMirror();
clearRelease(folder);

for (const { architecture, node } of targets) {
  const executable = path.join(folder, executableName(architecture));
  if (architecture === ownArchitecture()) {
    await packExecutable(bundleFile, executable);
  } else {
    if (!hasDebian) {
      console.warn(`no Debian source for qemu-user: ${architecture.name} gets no snapshot, and will start more slowly`);
    }
    const emulator = hasDebian ? fetchEmulator(architecture) : undefined;
    await packForeignExecutable(bundleFile, executable, architecture, emulator);
  }
  console.log(`built ${path.relative(".", executable)}`);

  if (hasDpkgDeb()) {
    const deb = path.join(folder, debName(architecture));
    writeDeb(architecture, version, executable, [...libraries, node], deb);
    console.log(`built ${path.relative(".", deb)}`);
  } else {
    console.warn(`there is no dpkg-deb: ${architecture.name} gets no .deb`);
  }

  if (hasDebian) {
    const archive = path.join(folder, portableName(architecture));
    components.push(...writePortableArchive(architecture, executable, [...libraries, node], archive));
    console.log(`built ${path.relative(".", archive)}`);
  } else {
    console.warn(`no Debian source for the tools and libraries: ${architecture.name} gets no portable archive`);
  }
}
writeChart(path.join(folder, CHART), image);
writeOverlays(path.join(folder, OVERLAYS), image);
console.log(`built the chart and the overlays for ${image.repository}:${version}`);
writeNotices(folder, components);
writeSbom(path.join(folder, SBOM), version, components);
writeChecksums(folder);
