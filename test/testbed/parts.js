// Real programs for the tests, unpacked under .cache/parts. Nothing is installed on the machine.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { apt } from "../../build/debian/apt.ts";

export const PROJECT = path.resolve(import.meta.dirname, "../..");
const CACHE = path.join(PROJECT, ".cache");

/** `libraries` also takes the dependencies that the machine lacks. */
const PARTS = {
  plugins: { suite: "bookworm", packages: ["containernetworking-plugins"] },
  // The CNI project dropped flannel's plugin in 1.0, and no later Debian release packages it.
  flannel: { suite: "bullseye", packages: ["containernetworking-plugins"] },
  containerd: { suite: "bookworm", packages: ["containerd"] },
  tools: {
    suite: "bookworm",
    packages: ["runc", "busybox-static", "iptables", "strace", "faketime", "libfaketime"],
    libraries: true,
  },
  time: { suite: "bookworm", packages: ["time"] },
  promtool: { suite: "bookworm", packages: ["prometheus"] },
  systemd: { suite: "bookworm", packages: ["systemd", "libsystemd-shared"], libraries: true },
  cnitool: { conda: ["cni=1.0.1"] },
  kubectl: { conda: ["kubernetes-client=1.34.3"] },
  helm: { conda: ["kubernetes-helm=4.2.0"] },
  actionlint: { conda: ["actionlint=1.7.12", "shellcheck"] },
  // The one that comes with Node 20.
  "npm-10": { npm: "npm@10.8.2" },
  "npm-11": { npm: "npm@11.19.1" },
  "qemu-arm64": {
    suite: "bookworm",
    packages: ["qemu-user-static", "libc6-arm64-cross", "libstdc++6-arm64-cross", "libgcc-s1-arm64-cross"],
  },
  kubernetes: { conda: ["kubernetes-server=1.34.3", "etcd=3.4.16"], soak: true },
  "plugins-latest": { suite: "sid", packages: ["containernetworking-plugins"] },
  "containerd-1.7": { suite: "trixie", packages: ["containerd"], soak: true },
  "containerd-2": { suite: "sid", packages: ["containerd"] },
  podman: { suite: "bookworm", packages: ["podman", "conmon"], libraries: true, soak: true },
  nomad: { conda: ["nomad=1.11.3"], soak: true },
  qemu: { suite: "bookworm", packages: ["qemu-system-x86", "seabios"], libraries: true, soak: true },
  kernel: { suite: "bookworm", packages: ["linux-image-cloud-amd64"], libraries: true, soak: true },
};

/**
 * sid keeps only its latest build, so these cannot be pinned. Any version from `least` up to `below` has what the
 * tests need. `tryOut` is a command that must run, because sid may come to need a newer libc than the machine's.
 */
const ACCEPTED_FROM_SID = {
  // The first that the tests know to keep a route's table, priority, mtu, advmss and scope.
  "plugins-latest": { least: "1.9.1", below: "2", tryOut: ["usr/lib/cni/host-local"] },
  // NRI is on by default, STATUS is polled, and a version 2 config is still read.
  "containerd-2": { least: "2.1", below: "3", tryOut: ["usr/bin/containerd", "--version"] },
};

export const partPath = (name, ...inside) => path.join(CACHE, "parts", name, ...inside);
const stampOf = (name) => partPath(name, ".fetched");
export const hasPart = (name) =>
  fs.existsSync(stampOf(name)) && fs.readFileSync(stampOf(name), "utf8") === JSON.stringify(PARTS[name]);

const run = (program, args, options) =>
  execFileSync(program, args, { encoding: "utf8", stdio: "pipe", timeout: 900_000, maxBuffer: 2 ** 26, ...options });

export const findProgram = (name) =>
  [...process.env.PATH.split(":"), "/usr/sbin", "/sbin"]
    .map((folder) => path.join(folder, name))
    .find((file) => fs.existsSync(file));

const compares = (...words) => spawnSync("dpkg", ["--compare-versions", ...words]).status === 0;

/** Why the tests cannot use this build of a part from sid, if they cannot. */
export function whyUnfit(name, version, folder = partPath(name)) {
  const { least, below, tryOut } = ACCEPTED_FROM_SID[name];
  // An epoch says nothing of the program's own version. "~" sorts before every release candidate.
  const upstream = version.replace(/^\d+:/, "");
  if (!compares(upstream, "ge", least) || !compares(upstream, "lt", `${below}~`)) {
    const remedy = "take it from another suite, or widen ACCEPTED_FROM_SID, in test/testbed/parts.js";
    return `Debian sid has ${version}, and the tests need at least ${least} and less than ${below}; ${remedy}`;
  }
  const { status, stderr, error } = spawnSync(path.join(folder, tryOut[0]), tryOut.slice(1), { env: {} });
  if (status === 0) return undefined;
  return `Debian sid's ${version} does not run on this machine: ${error?.message ?? stderr.toString().trim()}`;
}

function checkSidPart(name) {
  const [version] = /(?<=^Version: ).*/m.exec(
    apt({ suite: "sid" }, ["show", `${PARTS[name].packages[0]}/sid`], { tool: "apt-cache" }),
  );
  const problem = whyUnfit(name, version);
  if (problem) throw new Error(problem);
  console.error(`${name} is ${version}`);
}

function unpackDebian({ suite, packages, libraries }, folder) {
  const plan = libraries ? apt({ suite }, ["install", "--simulate", "--no-install-recommends", ...packages]) : "";
  const names = new Set([...packages, ...Array.from(plan.matchAll(/^Inst (\S+)/gm), (match) => match[1])]);
  fs.mkdirSync(folder, { recursive: true });
  apt({ suite }, ["download", ...[...names].map((name) => `${name}/${suite}`)], { cwd: folder });
  for (const archive of fs.readdirSync(folder).filter((file) => file.endsWith(".deb"))) {
    run("dpkg-deb", ["-x", archive, "."], { cwd: folder });
    fs.rmSync(path.join(folder, archive));
  }
}

function unpackConda({ conda }, folder) {
  const client = ["micromamba", "mamba", "conda"].map(findProgram).find(Boolean);
  if (!client) throw new Error("it comes from conda-forge, and there is no micromamba, mamba or conda on PATH");
  const env = { ...process.env, MAMBA_ROOT_PREFIX: path.join(CACHE, "conda") };
  run(client, ["create", "-y", "-q", "-p", folder, "--override-channels", "-c", "conda-forge", ...conda], { env });
}

function unpackNpm({ npm }, folder) {
  run("npm", ["install", "--global", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", npm]);
}

function unpack(part, folder) {
  if (part.conda) unpackConda(part, folder);
  else if (part.npm) unpackNpm(part, folder);
  else unpackDebian(part, folder);
}

/** Returns what went wrong. The tests that need a part that cannot be had are skipped by name. */
export function fetchParts(names) {
  const problems = [];
  for (const name of names.filter((name) => !hasPart(name))) {
    console.error(`fetching ${name}`);
    try {
      fs.rmSync(partPath(name), { recursive: true, force: true });
      unpack(PARTS[name], partPath(name));
      if (PARTS[name].suite === "sid") checkSidPart(name);
      fs.writeFileSync(stampOf(name), JSON.stringify(PARTS[name]));
    } catch (error) {
      problems.push(`cannot fetch ${name}: ${error.message}`);
      console.error(problems.at(-1));
    }
  }
  return problems;
}

export const partNames = ({ soak }) => Object.keys(PARTS).filter((name) => soak || !PARTS[name].soak);
