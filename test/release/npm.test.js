// The package as npm installs it outside the checkout. It is packed from a copy that has no node_modules.
// Each install from a git URL is a whole build, so those are left to the soak.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { writeFlannelConfig } from "../testbed/containerd.js";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { IS_SOAK, needs } from "../testbed/needs.js";
import { deleteNetns, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";
import { partPath, PROJECT } from "../testbed/parts.js";
import { attempt, CLEAN_ENV, gitIn, RELEASE, scratch, succeed } from "./workshop.js";

const PLUGIN = `${PLUGIN_FOLDER}/host-local-gc`;

/** With the machine's own Node, and not the one that npm scripts get. */
const USER_ENV = {
  ...CLEAN_ENV,
  PATH: CLEAN_ENV.PATH.split(":")
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
};

/** With that npm first on the path, so that the scripts call it too. */
const envWith = (part) => ({ ...USER_ENV, PATH: `${partPath(part, "bin")}:${USER_ENV.PATH}` });

/** A repository of the working tree as it is now, committed or not. */
function copyRepository(t) {
  const folder = scratch(t);
  const left = ["node_modules", "dist", ".cache", ".git"].map((name) => path.join(PROJECT, name));
  fs.cpSync(PROJECT, folder, { recursive: true, filter: (file) => !left.includes(file) });
  // Already filled in, if this tree came from an archive.
  fs.writeFileSync(path.join(folder, "build/commit.txt"), "$Format:%H %(describe:tags)$\n");
  const git = gitIn(folder);
  git("init");
  git("add", "--all");
  git("commit", "--message=Copy");
  git("tag", `v${RELEASE}`);
  return { folder, git, version: `host-local-gc ${RELEASE} (commit ${git("rev-parse", "--short=12", "HEAD")})` };
}

async function assertWorks(t, command, version) {
  assert.equal(succeed(command, ["--version"], { env: USER_ENV }), version);
  const node = await bootNode(t);
  const network = new TestNetwork(node, rangeOf(2));
  await node.sh('ln -sf "$1" "$2"', command, PLUGIN);
  const first = await network.addSandbox("first");
  assert.match((await node.run(command, ["list"])).stdout, /^10\.1\.0\.2 .* alive /m);

  fs.rmSync(node.path(PLUGIN));
  const pluginsBefore = node.list(PLUGIN_FOLDER);
  writeFlannelConfig(node);
  await node.sh('"$1" install flannel', command);
  assert.deepEqual(node.list(PLUGIN_FOLDER), [...pluginsBefore, "host-local-gc", "host-local.stock"].sort());
  for (const file of [PLUGIN, `${PLUGIN_FOLDER}/host-local`]) assert.ok(fs.lstatSync(node.path(file)).isFile(), file);

  // What was installed stands alone: the package is gone, and nothing is on the path.
  fs.rmSync(path.resolve(fs.realpathSync(command), "../.."), { recursive: true });
  const runtime = { type: "host-local", env: { PATH: "/nowhere", NODE_OPTIONS: "--require /no/such/file.js" } };
  const second = await network.addSandbox("second", runtime);
  await deleteNetns(node, second);
  const third = await network.addSandbox("third", runtime);
  assert.equal(third.address, second.address, "the range was full, so this address was reclaimed");
  await network.del(first, runtime);
  assert.deepEqual(Object.keys(network.leases()), [third.address]);
}

/** npm 11 warns in every project of keys that it does not know in the user's own .npmrc. */
function warningsOfAnEmptyProject(t, env) {
  const cwd = scratch(t);
  fs.writeFileSync(`${cwd}/package.json`, JSON.stringify({ scripts: { start: "true" } }));
  return attempt("npm", ["start", "--no-update-notifier"], { cwd, env }).stderr;
}

function testFreshClone(t, env) {
  const clone = scratch(t);
  succeed("git", ["clone", copyRepository(t).folder, clone]);
  const { status, stdout, stderr } = attempt("npm", ["start"], { cwd: clone, env });
  assert.deepEqual({ status, stderr }, { status: 0, stderr: warningsOfAnEmptyProject(t, env) });
  // npm's own lines name the script.
  const [before] = stdout.replace(/^> .*/gm, "").split("== Five pods");
  assert.match(before.trim(), /^installing the build tools\nbuilt dist\/host-local-gc$/);
  assert.match(stdout, /which are now gone\.\n$/);
  assert.match(succeed("npm", ["run", "test:unit"], { cwd: clone, env }), /\bpass [1-9]/);
}

async function testPackage(t, env) {
  const npm = (cwd, ...args) => succeed("npm", args, { cwd, env });
  const { folder, git, version } = copyRepository(t);
  const url = `git+file://${folder}`;
  const elsewhere = scratch(t);

  // From an archive, as npm fetches a hosted repository: there is no .git to tell the commit.
  const source = scratch(t);
  git("archive", `--output=${elsewhere}/source.tar`, "HEAD");
  succeed("tar", ["-xf", `${elsewhere}/source.tar`, "-C", source]);
  const tarball = path.join(elsewhere, npm(source, "pack", "--silent", "--pack-destination", elsewhere));

  for (const [name, spec] of Object.entries({ "npm pack's tarball": tarball, ...(IS_SOAK && { "a git URL": url }) })) {
    await t.test(`installs ${name} globally, and no node with it`, async (t) => {
      const prefix = scratch(t);
      npm(elsewhere, "install", "--global", "--prefix", prefix, spec);
      assert.deepEqual(fs.readdirSync(`${prefix}/bin`), ["host-local-gc"]);
      const notices = fs.readFileSync(`${prefix}/lib/node_modules/host-local-gc/dist/THIRD-PARTY-NOTICES.txt`, "utf8");
      assert.match(notices, /^zod /m);
      await assertWorks(t, `${prefix}/bin/host-local-gc`, version);
    });

    if (!IS_SOAK) continue;
    await t.test(`installs ${name} into a project, whose scripts keep their node`, async (t) => {
      const project = scratch(t);
      fs.writeFileSync(`${project}/package.json`, "{}");
      npm(project, "install", spec);
      assert.equal(fs.existsSync(`${project}/node_modules/.bin/node`), false);
      await assertWorks(t, `${project}/node_modules/.bin/host-local-gc`, version);
    });
  }

  await t.test("refuses a tarball whose executable is for another processor", (t) => {
    const unpacked = scratch(t);
    succeed("tar", ["-xf", tarball, "-C", unpacked]);
    const executable = `${unpacked}/package/dist/host-local-gc`;
    const header = fs.readFileSync(executable).subarray(0, 4096);
    // e_machine: no processor at all, so that no emulator in binfmt takes it.
    header.writeUInt16LE(0, 18);
    fs.writeFileSync(executable, header);
    succeed("tar", ["-czf", "foreign.tgz", "package"], { cwd: unpacked });
    const args = ["install", "--global", "--prefix", unpacked, "./foreign.tgz"];
    const { status, stderr } = attempt("npm", args, { cwd: unpacked, env });
    assert.notEqual(status, 0);
    assert.match(stderr, /fits only the architecture that it was packed on/);
  });
}

// Each is a whole build, so the quick run gives one to each npm.
for (const part of IS_SOAK ? ["npm-10", "npm-11"] : ["npm-10"]) {
  test(`${part}: \`npm start\` in a fresh clone prints the demo, and no warning`, needs(part), (t) =>
    testFreshClone(t, envWith(part)),
  );
}
for (const part of IS_SOAK ? ["npm-10", "npm-11"] : ["npm-11"]) {
  test(`${part}: the package`, needs("root", "plugins", "flannel", part), (t) => testPackage(t, envWith(part)));
}
