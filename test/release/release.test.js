// What `npm run release` and `npm run image` write. The soak adds the other architecture, under emulation.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import YAML from "yaml";
import { shellWord } from "../../src/doctor/finding.ts";
import { LOADER } from "../../src/host/portable.ts";
import { Containerd } from "../testbed/containerd.js";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { CONTAINERD, IS_SOAK, needs } from "../testbed/needs.js";
import { deleteNetns, makeSandbox, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";
import { partPath, PROJECT } from "../testbed/parts.js";
import { testDeb } from "./deb.js";
import { testImageInstall, testPortableArchive } from "./portable.js";
import { attempt, buildRelease, CLEAN_ENV, IMAGE, scratch, succeed, VERSION } from "./workshop.js";

const QEMU = partPath("qemu-arm64", "usr/bin/qemu-aarch64-static");
const ARM64_LIBRARIES = partPath("qemu-arm64", "usr/aarch64-linux-gnu");
const HOSTILE_OPTIONS = { NODE_OPTIONS: "--require /no/such/file.js" };

const DEBIAN_NAMES = { x64: "amd64", arm64: "arm64" };

const EMULATES = IS_SOAK && process.arch === "x64";

/** How to run each executable. The processor is a Raspberry Pi 3's, older than the one that made the snapshot. */
const WRAPPERS = {
  [process.arch]: [],
  ...(EMULATES && { arm64: [QEMU, "-cpu", "cortex-a53", "-L", ARM64_LIBRARIES] }),
};

/**
 * To reclaim, the plugin starts itself, and the kernel cannot start another processor's file. Run through the loader,
 * as in the portable form, it starts the launcher beside that, which here is a script that calls QEMU.
 */
function withEmulatedChildren(t, wrap, executable) {
  const build = scratch(t);
  fs.cpSync(path.join(ARM64_LIBRARIES, "lib/ld-linux-aarch64.so.1"), path.join(build, LOADER), { dereference: true });
  // The sweeper starts a child too, so the launcher also goes through the loader.
  const throughLoader = [...wrap, path.join(build, LOADER)];
  const command = [...throughLoader, executable].map(shellWord).join(" ");
  fs.mkdirSync(path.join(build, "bin"));
  fs.writeFileSync(path.join(build, "bin/host-local-gc"), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
  return throughLoader;
}

/** The flags of Node's single-executable blob follow its magic number. The second bit is the snapshot's. */
function hasSnapshot(file) {
  const bytes = fs.readFileSync(file);
  const blob = bytes.indexOf(Buffer.concat([Buffer.from("NODE_SEA_BLOB\0\0\0"), Buffer.from("20da4301", "hex")]));
  assert.notEqual(blob, -1);
  return (bytes.readUInt32LE(blob + 20) & 0b10) !== 0;
}

/** Looks for a section of the type SHT_SYMTAB. */
function hasSymbols(file) {
  const bytes = fs.readFileSync(file);
  const [table, length] = [Number(bytes.readBigUInt64LE(40)), bytes.readUInt16LE(60)];
  return Array.from({ length }, (_, index) => bytes.readUInt32LE(table + index * 64 + 4)).includes(2);
}

/** QEMU itself needs memory that is written and run, so its trace has to show that the program asks for none. */
function assertArm64StartsAnywhere(t, executable) {
  const env = { OPENSSL_CONF: path.join(scratch(t), "openssl.cnf") };
  fs.writeFileSync(env.OPENSSL_CONF, "[names]\nsubjectAltName = ${ENV::NOT_SET}\n");
  const args = ["-strace", "-R", "1G", "-L", ARM64_LIBRARIES, executable, "--version"];
  const { status, stdout, stderr } = attempt(QEMU, args, { env });
  assert.equal(status, 0, stderr.slice(-1000));
  assert.match(stdout, /^host-local-gc /);
  assert.match(stderr, /mmap\(.*PROT_EXEC/);
  assert.doesNotMatch(stderr, /mprotect\([^)]*PROT_EXEC|mmap\([^)]*PROT_EXEC[^)]*(PROT_WRITE|MAP_ANONYMOUS)/);
}

/** Unpacks one architecture's layer, and returns its folder and the environment of its containers. */
function unpackImage(t, archive, architecture) {
  const [layout, root] = [scratch(t), scratch(t)];
  succeed("tar", ["-xf", archive, "-C", layout]);
  const blob = ({ digest }) => path.join(layout, "blobs", ...digest.split(":"));
  const read = (file) => JSON.parse(fs.readFileSync(file, "utf8"));
  const { manifests } = read(blob(read(path.join(layout, "index.json")).manifests[0]));
  const { layers, config } = read(blob(manifests.find(({ platform }) => platform.architecture === architecture)));
  succeed("tar", ["-xpf", blob(layers[0]), "-C", root]);
  return { root, env: Object.fromEntries(read(blob(config)).config.Env.map((pair) => pair.split("="))) };
}

test("a release", needs(...CONTAINERD, ...(EMULATES ? ["qemu-arm64"] : [])), async (t) => {
  const release = buildRelease(t, { everyArchitecture: EMULATES });
  const archive = path.join(release, "host-local-gc-image.tar");

  await t.test("has a checksum for every file", () => {
    const files = [
      "THIRD-PARTY-NOTICES.txt",
      "host-local-gc-chart.tgz",
      "host-local-gc-image.tar",
      "host-local-gc-manifests.tar.gz",
      "host-local-gc.cdx.json",
      ...Object.keys(WRAPPERS).flatMap((name) => [
        `host-local-gc-linux-${name}`,
        `host-local-gc-linux-${name}-portable.tar.gz`,
        `host-local-gc_${DEBIAN_NAMES[name]}.deb`,
      ]),
    ].sort();
    assert.deepEqual(fs.readdirSync(release).sort(), ["SHA256SUMS", ...files]);
    const checked = succeed("sha256sum", ["--check", "--strict", "SHA256SUMS"], { cwd: release });
    assert.deepEqual(checked.split("\n").sort(), files.map((file) => `${file}: OK`).sort());
  });

  await t.test("carries the licence of Node and of each bundled library, and of no build tool", () => {
    const notices = fs.readFileSync(path.join(release, "THIRD-PARTY-NOTICES.txt"), "utf8");
    // retry is there only because proper-lockfile needs it.
    for (const name of ["commander", "ip-num", "proper-lockfile", "retry", "zod", `node-linux-${process.arch}`]) {
      const folder = path.join(PROJECT, "node_modules", name);
      const licence = fs.readdirSync(folder).find((file) => /^licen/i.test(file));
      assert.ok(notices.includes(fs.readFileSync(path.join(folder, licence), "utf8").trim()), name);
    }
    assert.match(notices, /^retry \d+\.\d+\.\d+ \(MIT\)$/m);
    assert.doesNotMatch(notices, /^(esbuild|typescript|signal-exit) \d/m);
  });

  await t.test("names every carried program and its source, in the notices and in the SBOM", () => {
    const read = (file) => fs.readFileSync(path.join(release, file), "utf8");
    const [notices, sbom] = [read("THIRD-PARTY-NOTICES.txt"), JSON.parse(read("host-local-gc.cdx.json"))];
    assert.deepEqual([sbom.bomFormat, sbom.metadata.component.version], ["CycloneDX", VERSION]);
    const noticed = new Set(
      Array.from(notices.matchAll(/^={80}\n(\S+ \S+).*\nSource: (https:\S+)$/gm), (each) => `${each[1]} ${each[2]}`),
    );
    const listed = sbom.components.map((each) => `${each.name} ${each.version} ${each.externalReferences[0].url}`);
    assert.deepEqual(new Set(listed), noticed);
    const purls = sbom.components.map(({ purl }) => purl).join("\n");
    assert.match(purls, /^pkg:npm\/zod@4\./m);
    assert.ok(purls.includes(`pkg:generic/node@${process.versions.node}`));
    for (const name of ["iproute2", "util-linux", "mount", "libc6", "libgcc-s1", "libselinux1", "musl-dev"]) {
      const entries = purls.match(new RegExp(`^pkg:deb/debian/${name}@`, "gm"));
      assert.equal(entries?.length, Object.keys(WRAPPERS).length, name);
    }
    assert.match(notices, /^libc6 .*\nSource: https:\/\/snapshot\.debian\.org\/package\/glibc\/2\./m);
    assert.match(notices, /GNU GENERAL PUBLIC LICENSE\s+Version 2/);
    assert.match(notices, /GNU LESSER GENERAL PUBLIC LICENSE\s+Version 2\.1/);
  });

  await testPortableArchive(t, path.join(release, `host-local-gc-linux-${process.arch}-portable.tar.gz`));
  await testDeb(t, path.join(release, `host-local-gc_${DEBIAN_NAMES[process.arch]}.deb`));
  await t.test("the chart and the overlays name this build's image", () => {
    const read = (file, member) => YAML.parse(succeed("tar", ["-xOf", path.join(release, file), member]));
    const chart = (file) => read("host-local-gc-chart.tgz", `host-local-gc/${file}`);
    assert.equal(`${chart("values.yaml").image.repository}:${chart("Chart.yaml").appVersion}`, IMAGE);
    const base = read("host-local-gc-manifests.tar.gz", "host-local-gc-manifests/daemonset/base/kustomization.yaml");
    assert.equal(`${base.images[0].newName}:${base.images[0].newTag}`, IMAGE);
  });
  await t.test("the image installs the portable form only where it is needed", (t) =>
    testImageInstall(t, unpackImage(t, archive, DEBIAN_NAMES[process.arch])),
  );

  for (const [name, wrap] of Object.entries(WRAPPERS)) {
    const executable = path.join(release, `host-local-gc-linux-${name}`);

    await t.test(`${name} is stripped, starts from a snapshot, and names its version and commit`, () => {
      const [program, ...args] = [...wrap, executable, "--version"];
      const version = succeed(program, args, { env: HOSTILE_OPTIONS });
      assert.match(version, /^host-local-gc \S+ \(commit [0-9a-f]{12}\)$/);
      assert.equal(version.split(" ")[1], VERSION);
      assert.ok(hasSnapshot(executable));
      assert.equal(hasSymbols(executable), false);
    });

    await t.test(`${name} is in the .deb of its architecture`, () => {
      const deb = path.join(release, `host-local-gc_${DEBIAN_NAMES[name]}.deb`);
      assert.equal(succeed("dpkg-deb", ["--field", deb, "Architecture"]), DEBIAN_NAMES[name]);
      const compare = 'dpkg-deb --fsys-tarfile "$0" | tar -xO ./usr/bin/host-local-gc | cmp - "$1"';
      succeed("sh", ["-c", compare, deb, executable]);
    });

    await t.test(`${name} does ADD and DEL, and reclaims, whatever NODE_OPTIONS says`, async (t) => {
      const node = await bootNode(t);
      await node.sh('ln -sf "$1" "$2"', executable, `${PLUGIN_FOLDER}/host-local-gc`);
      const network = new TestNetwork(node, rangeOf(1));
      const isNative = name === process.arch;
      const options = { wrap: isNative ? wrap : withEmulatedChildren(t, wrap, executable), env: HOSTILE_OPTIONS };
      await deleteNetns(node, await network.addSandbox("dead", options));
      const pod = await makeSandbox(node, "pod");
      assert.equal(await network.add(pod, options), "10.1.0.2");
      assert.deepEqual(network.leases(), { "10.1.0.2": `${pod.id}\r\neth0` });
      await network.del(pod, options);
      assert.deepEqual(network.leases(), {});
    });
  }

  const PROGRAMS = [
    ["/usr/local/bin/host-local-gc", "--version", /^host-local-gc /],
    ["/bin/ip", "-V", /iproute2/],
    ["/usr/bin/nsenter", "-V", /util-linux/],
    ["/usr/bin/flock", "-V", /util-linux/],
    ["/bin/umount", "-V", /util-linux/],
  ];

  await t.test("containerd imports the image and runs each program in it", async (t) => {
    const containerd = await new Containerd(await bootNode(t, { containers: true })).start();
    await containerd.importImage(archive);
    for (const [program, flag, expected] of PROGRAMS) {
      const run = ["run", "--rm", "--snapshotter=native", "--cpu-shares=0", IMAGE, path.basename(program)];
      assert.match(await containerd.ctr(...run, program, flag), expected);
    }
  });

  if (!EMULATES) return;

  await t.test("arm64 starts wherever host-local does", (t) =>
    assertArm64StartsAnywhere(t, path.join(release, "host-local-gc-linux-arm64")),
  );

  await t.test("the arm64 image has every library of its programs, and nothing setuid", (t) => {
    const { root } = unpackImage(t, archive, "arm64");
    fs.copyFileSync(QEMU, path.join(root, "qemu"));
    for (const [program, flag, expected] of PROGRAMS) {
      // The kernel cannot start what the launcher asks for, so that call is read from the trace and made under QEMU.
      const trace = attempt("unshare", [`--root=${root}`, "/qemu", "-strace", program, flag]).stderr;
      const call = JSON.parse(`[${/execve\("[^"]+",\{(.*),NULL\}/.exec(trace)[1]}]`);
      assert.match(succeed("unshare", [`--root=${root}`, "/qemu", ...call]), expected);
    }
    assert.equal(succeed("find", [root, "-perm", "/6000"]), "");
    const notices = fs.readlinkSync(path.join(root, "usr/share/doc/host-local-gc/THIRD-PARTY-NOTICES.txt"));
    assert.match(fs.readFileSync(path.join(root, notices), "utf8"), /^iproute2 \d/m);
    assert.match(fs.readFileSync(path.join(root, "var/lib/dpkg/status.d/iproute2"), "utf8"), /^Architecture: arm64$/m);
  });
});

if (EMULATES) {
  test("HOST_LOCAL_GC_NODE names the base, and the notices carry its licence", needs("qemu-arm64"), (t) => {
    const [download, release] = [scratch(t), scratch(t)];
    const base = path.join(download, "bin/node");
    // A change to its help text shows whose copy was used.
    const bytes = fs.readFileSync(path.join(PROJECT, `node_modules/node-linux-${process.arch}/bin/node`));
    const marker = "Usage: MARK [options]";
    bytes.write(marker, bytes.indexOf("Usage: node [options]"));
    fs.mkdirSync(path.dirname(base));
    fs.writeFileSync(base, bytes, { mode: 0o755 });
    fs.writeFileSync(path.join(download, "LICENSE"), "The licence of another base.");

    // With a dead end for apt-get this is also a machine that cannot fetch qemu-user.
    fs.writeFileSync(path.join(download, "apt-get"), "#!/bin/sh\n", { mode: 0o755 });
    const env = { ...CLEAN_ENV, HOST_LOCAL_GC_NODE: base, PATH: `${download}:${CLEAN_ENV.PATH}` };
    const { status, stderr } = attempt(process.execPath, [path.join(PROJECT, "build/release.ts"), release], { env });
    assert.equal(status, 0, stderr);
    assert.ok(fs.readFileSync(path.join(release, `host-local-gc-linux-${process.arch}`)).includes(marker));
    assert.match(fs.readFileSync(path.join(release, "THIRD-PARTY-NOTICES.txt"), "utf8"), /licence of another base/);

    const foreign = path.join(release, "host-local-gc-linux-arm64");
    assert.match(stderr, /arm64 gets no snapshot/);
    assert.match(stderr, /arm64 gets no portable archive/);
    assert.equal(hasSnapshot(foreign), false);
    assertArm64StartsAnywhere(t, foreign);
    assert.match(succeed(QEMU, ["-L", ARM64_LIBRARIES, foreign, "--version"], { env: HOSTILE_OPTIONS }), /^host-local/);
  });
}

test("a base that is missing, or for another processor, is refused before anything is written", (t) => {
  const release = scratch(t);
  const foreign = process.arch === "x64" ? "ARM64" : "X64";
  for (const [setting, file] of [
    ["HOST_LOCAL_GC_NODE", "/no/such/node"],
    [`HOST_LOCAL_GC_NODE_${foreign}`, process.execPath],
  ]) {
    const env = { ...CLEAN_ENV, [setting]: file };
    const { status, stderr } = attempt(process.execPath, [path.join(PROJECT, "build/release.ts"), release], { env });
    assert.equal(status, 1);
    assert.ok(stderr.includes(`${setting} names ${file}, which is not a Linux program for`), stderr);
  }
  assert.deepEqual(fs.readdirSync(release), []);
});
