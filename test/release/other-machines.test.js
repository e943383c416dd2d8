// The set-up on machines that differ from a developer's: another Node, other mirrors, no apt, no user namespaces.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { hasDebianMirror } from "../../build/debian/apt.ts";
import { needs } from "../testbed/needs.js";
import { bootNode } from "../testbed/node.js";
import { findProgram, PROJECT } from "../testbed/parts.js";
import { attempt, CLEAN_ENV, scratch, succeed } from "./workshop.js";

const BUILD_NODE = `node_modules/node-linux-${process.arch}/bin/node`;

function writeFile(file, text) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text, { mode: 0o755 });
}

/** A checkout as npm 10 leaves it: installed, with no link to the build's Node. Its "Node" is this script. */
function checkoutWithBuildNode(t, script) {
  const cwd = scratch(t);
  writeFile(`${cwd}/package-lock.json`, "");
  fs.utimesSync(`${cwd}/package-lock.json`, 0, 0);
  writeFile(`${cwd}/node_modules/.package-lock.json`, "");
  writeFile(`${cwd}/${BUILD_NODE}`, `#!/bin/sh\n${script}\n`);
  fs.mkdirSync(`${cwd}/node_modules/.bin`);
  return (...first) => {
    const PATH = [...first, path.dirname(process.execPath), CLEAN_ENV.PATH].join(":");
    const { status, stderr } = attempt("sh", [`${PROJECT}/build/npm/setup.sh`], { cwd, env: { PATH } });
    return { status, stderr };
  };
}

test("the set-up links the build's Node, and says in one line when the path leads to another", (t) => {
  assert.deepEqual(checkoutWithBuildNode(t, "echo v24.0.0")("node_modules/.bin"), { status: 0, stderr: "" });
  const { status, stderr } = checkoutWithBuildNode(t, "echo v24.0.0")();
  assert.equal(status, 1);
  assert.match(stderr, /^The build needs Node v24\.0\.0, .* but PATH leads to v[\d.]+ at \S.*\n$/);
});

test("the set-up says in one line when the build's Node does not start", (t) => {
  const { status, stderr } = checkoutWithBuildNode(t, "echo no such library >&2; exit 127")("node_modules/.bin");
  assert.equal(status, 1);
  assert.match(stderr, /^The build's Node, \S+ is missing or does not start\. .*glibc.*\n$/);
});

test(
  "each mirror is tried, a cloud image's too, and Debian's archive last",
  {
    skip: needs().skip || (!hasDebianMirror() && "needs apt with a Debian source"),
  },
  async (t) => {
    // The node has no network, and the copy keeps apt's state out of the project's cache.
    const node = await bootNode(t);
    node.write("/var/tmp/build/debian/apt.mts", fs.readFileSync(`${PROJECT}/build/debian/apt.ts`));
    node.write("/var/tmp/debian.list", "file:/var/tmp/mirror\n");
    node.write(
      "/var/tmp/sources.list",
      `deb file:/var/tmp/docker/debian bookworm stable
     deb file:/var/tmp/vendor/debian bookworm main
     deb mirror+file:///var/tmp/debian.list bookworm main\n`,
    );
    node.write(
      "/var/tmp/apt.conf",
      `Dir::Etc::SourceList "/var/tmp/sources.list"; Dir::Etc::SourceParts "-"; Dir::Etc::Parts "-";
     Acquire::http::Proxy "http://127.0.0.1:9"; Acquire::Retries::Delay "false"; APT::Sandbox::User "root";\n`,
    );
    await node.sh("mkdir -p /var/lib/apt/lists/partial /var/cache/apt/archives/partial");
    const script = `import("/var/tmp/build/debian/apt.mts")
    .then(({ apt }) => apt({ suite: "bullseye" }, ["check"]))
    .catch(({ message }) => console.log(message))`;
    const { stdout, stderr } = await node.run(process.execPath, ["-e", script], {
      env: { APT_CONFIG: "/var/tmp/apt.conf" },
    });
    assert.match(
      stdout,
      /^no mirror gives Debian bullseye: [^;]+; [^;]+; [^;]+archive\.debian\.org[^;]+$/,
      stderr + stdout,
    );
    assert.match(stdout, /'mirror\+file:\/var\/tmp\/debian\.list bullseye /);
    assert.match(stdout, /'file:\/var\/tmp\/vendor\/debian bullseye /);
    assert.doesNotMatch(stdout, /docker/);
  },
);

test("with no apt, a test that needs a part is skipped by name, and only CI fails for that", needs(), (t) => {
  const [project, bin] = [scratch(t), scratch(t)];
  for (const entry of ["package.json", "build/debian", "test/run.js", "test/testbed"]) {
    fs.cpSync(path.join(PROJECT, entry), path.join(project, entry), { recursive: true });
  }
  for (const program of ["ip", "unshare", "nsenter", "flock"]) {
    fs.symlinkSync(findProgram(program), `${bin}/${program}`);
  }
  writeFile(
    `${project}/test/one.test.js`,
    `import { test } from "node:test"; import { needs } from "./testbed/needs.js";
     test("on flannel", needs("flannel"), () => { throw new Error("it ran"); });`,
  );
  const run = (env) =>
    attempt(process.execPath, ["test/run.js", "test/one.test.js"], { cwd: project, env: { PATH: bin, ...env } });
  const { status, stdout } = run();
  assert.equal(status, 0, stdout);
  assert.match(stdout, /Skipped:\n {2}on flannel: needs the part "flannel"/);
  assert.match(stdout, /cannot fetch flannel: there is no apt with a Debian source/);
  assert.equal(run({ CI: "true" }).status, 1);
});

test("with no ip, the demo names the command that installs it", needs("root"), async (t) => {
  const node = await bootNode(t);
  // The search always takes in /usr/sbin and /sbin.
  await node.sh(`mkdir /run/bin; touch /run/bin/dnf
    for name in unshare nsenter flock; do ln -s "$(command -v $name)" /run/bin; done
    for folder in /usr/sbin /sbin; do mount -t tmpfs tmpfs $folder; done`);
  const { status, stderr } = await node.run(process.execPath, [`${PROJECT}/test/demo.js`], {
    env: { PATH: "/run/bin" },
  });
  assert.deepEqual(
    { status, stderr },
    { status: 1, stderr: "The demo needs the program ip, from iproute2. Run: dnf install iproute\n" },
  );
});

test("where a user gets no namespaces, the demo names a command that works", needs("root"), async (t) => {
  const node = await bootNode(t);
  // As Ubuntu 24.04 answers. The checkout may lie in a folder that is closed to other users.
  node.write("/run/bin/unshare", "#!/bin/sh\necho 'unshare: write failed /proc/self/uid_map' >&2; exit 1\n", {
    mode: 0o755,
  });
  await node.sh('mkdir /opt/checkout; mount --rbind "$1" /opt/checkout', PROJECT);
  const demo = [`/opt/checkout/${BUILD_NODE}`, "/opt/checkout/test/demo.js"];
  const asUser = ["--reuid=65534", "--regid=65534", "--clear-groups", "env", "PATH=/run/bin:/usr/bin:/bin", ...demo];
  const { status, stderr } = await node.run("setpriv", asUser);
  assert.deepEqual(
    { status, stderr },
    { status: 1, stderr: `The demo needs root, or user namespaces. Run: sudo ${demo.join(" ")}\n` },
  );
  assert.match(succeed(path.join(PROJECT, BUILD_NODE), [`${PROJECT}/test/demo.js`]), /which are now gone\.$/);
});
