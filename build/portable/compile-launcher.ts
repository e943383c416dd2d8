// Compiles launcher.c for either architecture, with Debian's GCC unpacked under .cache. It is linked with musl, which
// keeps a static program at a few kilobytes.
import { execFileSync } from "node:child_process";
import path from "node:path";
import { LOADER } from "../../src/host/portable.ts";
import { ownArchitecture, type Architecture } from "../architectures.ts";
import { unpackPackages } from "../debian/packages.ts";
import { cachedFolder, scratchFolder } from "../scratch.ts";

const COMPILER_LIBRARIES = [
  ...["libgmp10", "libisl23", "libmpc3", "libmpfr6", "libzstd1"],
  ...["libbinutils", "libctf0", "libctf-nobfd0", "libjansson4"],
];

function fetchCompiler(target: Architecture): string {
  const own = ownArchitecture();
  const suffix = `-${target.machine.replace("_", "-")}-linux-gnu`;
  const compiler = ["gcc-12", "cpp-12"].map((name) => (target === own ? name : name + suffix));
  return cachedFolder(`compiler-${target.name}`, (folder) =>
    unpackPackages(own, [...compiler, `binutils${suffix}`, ...COMPILER_LIBRARIES], folder),
  );
}

export interface Launcher {
  /** The way from the launcher's folder to the build's. */
  readonly build: string;
  readonly program: string;
}

/** `packages` holds the target's musl-dev, unpacked. */
export function compileLauncher(target: Architecture, packages: string, launcher: Launcher, output: string): void {
  const [compiler, cwd] = [fetchCompiler(target), scratchFolder()];
  const env = { LD_LIBRARY_PATH: `${compiler}/usr/lib/${ownArchitecture().machine}-linux-gnu`, TMPDIR: cwd };
  const run = (tool: string, ...args: string[]): unknown =>
    execFileSync(`${compiler}/usr/bin/${target.machine}-linux-gnu-${tool}`, args, { cwd, env, stdio: "pipe" });
  const musl = (folder: string, file = ""): string => `${packages}/usr/${folder}/${target.machine}-linux-musl/${file}`;
  const defines = Object.entries({ BUILD: launcher.build, LOADER, PROGRAM: launcher.program }).map(
    ([name, value]) => `-D${name}="${value}"`,
  );
  const source = path.join(import.meta.dirname, "launcher.c");
  run(
    "gcc-12",
    "-S",
    "-Os",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-nostdinc",
    "-isystem",
    musl("include"),
    ...defines,
    source,
  );
  run("as", "-o", "launcher.o", "launcher.s");
  const objects = [
    musl("lib", "crt1.o"),
    musl("lib", "crti.o"),
    "launcher.o",
    musl("lib", "libc.a"),
    musl("lib", "crtn.o"),
  ];
  run("ld", "-static", "--strip-all", "--gc-sections", "-z", "noexecstack", "-o", output, ...objects);
}
