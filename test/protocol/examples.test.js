// Real cnitool on each conflist in conf-examples.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { configSchemaText, SCHEMA_FILE } from "../../build/schema.ts";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { addressOwners, makeSandbox, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";
import { partPath, PROJECT } from "../testbed/parts.js";

const FIRST_ADDRESSES = { "bridge.conflist": ["10.88.7.2"], "dual-stack.conflist": ["10.88.8.10", "fd00:88:8::100"] };

for (const file of fs.readdirSync(`${PROJECT}/conf-examples`).filter((name) => name.endsWith(".conflist"))) {
  test(
    `cnitool does add, check and del on ${file}`,
    needs("root", "plugins", "flannel", "tools", "cnitool", "plugins-latest"),
    async (t) => {
      const node = await bootNode(t);
      const conflist = JSON.parse(fs.readFileSync(`${PROJECT}/conf-examples/${file}`, "utf8"));
      const [main] = conflist.plugins;
      // CHECK needs 0.4.0, and the flannel plugin that Debian has goes no higher.
      const isFlannel = main.type === "flannel";
      node.write(`/run/net.d/${file}`, isFlannel ? { ...conflist, cniVersion: "0.4.0" } : conflist);
      node.write(
        main.subnetFile ?? "/run/flannel/subnet.env",
        "FLANNEL_NETWORK=10.1.0.0/16\nFLANNEL_SUBNET=10.1.42.1/24\nFLANNEL_MTU=1450\nFLANNEL_IPMASQ=true\n",
      );
      // bandwidth 1.1.1 crashes in CHECK when the pod has no limits.
      await node.sh('ln -sf "$1" "$2"', partPath("plugins-latest", "usr/lib/cni/bandwidth"), PLUGIN_FOLDER);
      const network = new TestNetwork(node, { name: conflist.name });
      const { netns } = await makeSandbox(node, "a");
      const cnitool = (verb) =>
        node.sh(
          'NETCONFPATH=/run/net.d CNI_PATH="$1" "$2" "$3" "$4" "$5"',
          PLUGIN_FOLDER,
          partPath("cnitool", "bin/cnitool"),
          verb,
          conflist.name,
          netns,
        );

      const expected = FIRST_ADDRESSES[file] ?? ["10.1.42.2"];
      await cnitool("add");
      assert.deepEqual(Object.keys(await addressOwners(node)), expected);
      assert.deepEqual(await network.states(), Object.fromEntries(expected.map((address) => [address, "alive"])));
      assert.ok(node.exists(`${network.home}/records`), "it was our IPAM that ran");
      await cnitool("check");
      await cnitool("del");
      assert.deepEqual(network.leases(), {});
      if (!isFlannel) await assert.rejects(cnitool("check"), /Failed to find address/);
    },
  );
}

test("the JSON Schema in spec/ is the one that the zod schema gives", () => {
  assert.equal(fs.readFileSync(SCHEMA_FILE, "utf8"), configSchemaText());
});
