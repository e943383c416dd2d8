// apt with a state of its own under .cache/apt, for the build and for the tests. It reads any suite and architecture from
// the machine's own mirrors, and needs no root.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

const STATES = path.resolve(import.meta.dirname, "../../.cache/apt");
const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
/** Some time after a release's support ends, Debian moves it from the mirrors to here. */
const RETIRED_RELEASES = "http://archive.debian.org/debian";

export interface Source {
  readonly suite: string;
  /** Debian's name for it. The default is this machine's, and apt then knows what the machine has installed. */
  readonly architecture?: string;
  readonly withSecurityUpdates?: boolean;
}

const run = (program: string, args: readonly string[], cwd?: string): string =>
  execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe", timeout: 900_000, maxBuffer: 2 ** 26 });

/** A mirror is a URL that ends in the archive's name or, on Debian's cloud images, a file that lists such URLs. */
function mirrorsOf(archive: "debian" | "debian-security"): string[] {
  const { status, stdout } = spawnSync("apt-get", ["update", "--print-uris"], { encoding: "utf8" });
  if (status !== 0 || !fs.existsSync(KEYRING)) return [];
  const mirror = new RegExp(`(?<=^')\\S+/${archive}(\\.list)?(?=/dists/[^/]+/main/)`, "gm");
  return [...new Set(stdout.match(mirror))];
}

export const hasDebianMirror = (): boolean => mirrorsOf("debian").length > 0;

/** The lists of sources to try, in order. A vendor's repository can look like a mirror until its signature is checked. */
function sourcesLists({ suite, withSecurityUpdates }: Source): string[] {
  const line = (mirror: string, name: string): string =>
    `deb [signed-by=${KEYRING} check-valid-until=no] ${mirror} ${name} main\n`;
  const mirrors = mirrorsOf("debian");
  if (mirrors.length === 0) throw new Error("there is no apt with a Debian source; use Debian, or a Debian container");
  const [security] = withSecurityUpdates ? mirrorsOf("debian-security") : [];
  const updates = security === undefined ? "" : line(security, `${suite}-security`);
  return [...mirrors, RETIRED_RELEASES].map((mirror) => line(mirror, suite) + updates);
}

/** Leaves in `file` the first list of sources with which `update` succeeds. */
function chooseSources(source: Source, file: string, update: () => void): void {
  const failures: string[] = [];
  for (const sources of sourcesLists(source)) {
    if (!fs.existsSync(file) || fs.readFileSync(file, "utf8") !== sources) fs.writeFileSync(file, sources);
    try {
      return update();
    } catch (error) {
      failures.push(/^E: .*/m.exec(String(error))?.[0] ?? String(error));
    }
  }
  throw new Error(`no mirror gives Debian ${source.suite}: ${failures.join("; ")}`);
}

const updatedStates = new Set<string>();

export function apt(source: Source, args: readonly string[], { tool = "apt-get", cwd = "." } = {}): string {
  const { suite, architecture, withSecurityUpdates } = source;
  const state = path.join(STATES, [suite, architecture, withSecurityUpdates && "security"].filter(Boolean).join("-"));
  const settings = [
    ...(architecture === undefined
      ? []
      : [`APT::Architecture=${architecture}`, `APT::Architectures=${architecture}`, "Dir::State::status=/dev/null"]),
    "Acquire::Languages=none",
    "Acquire::Retries=3",
    "Debug::NoLocking=1",
    `Dir::Cache=${state}/cache`,
    // Containers turn this cache off, and then every call parses the lists again.
    "Dir::Cache::pkgcache=pkgcache.bin",
    `Dir::Etc::SourceList=${state}/sources.list`,
    "Dir::Etc::SourceParts=-",
    `Dir::State::Lists=${state}/lists`,
  ].flatMap((setting) => ["-o", setting]);
  // apt's own locks need root, and refuse a second caller where this one makes it wait.
  const runLocked = (...command: string[]): string => run("flock", [state, ...command, ...settings], cwd);
  if (!updatedStates.has(state)) {
    for (const folder of ["lists", "cache/archives"]) fs.mkdirSync(`${state}/${folder}/partial`, { recursive: true });
    chooseSources(source, `${state}/sources.list`, () => runLocked("apt-get", "update", "--error-on=any"));
    updatedStates.add(state);
  }
  return runLocked(tool, ...args);
}
