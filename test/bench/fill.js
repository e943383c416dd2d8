// Runs on a test node: gives leases to the namespaces pod<FROM> to pod<TO - 1>, as copies of the record that a real ADD
// made for pod0. Thousands of ADDs would take minutes.
import { formatAddress, parseAddress } from "../../src/core/address.ts";
import { parseCniArgs, podOf } from "../../src/core/cni-args.ts";
import { openHost } from "../../src/host/host.ts";
import { claimLease, newToken } from "../../src/store/changes.ts";
import { writeLastReserved } from "../../src/store/lease-files.ts";
import { openSession } from "../../src/store/session.ts";
import { readRecord } from "../../src/store/store.ts";
import { withStore } from "../../src/store/transaction.ts";
import { DATA_DIR } from "../testbed/network.js";
import { podNamed } from "./pods.js";

const [name, firstAddress, from, to] = process.argv.slice(2);
const host = openHost();
const session = openSession(host, { name, dataDir: DATA_DIR, lockTimeout: 30 }, console.error);
const addressOf = (index) => ({ family: 4, value: parseAddress(firstAddress).value + BigInt(index) });

await withStore(session, (store) => {
  const model = readRecord(store, firstAddress);
  for (let index = Number(from); index < Number(to); index++) {
    const { id, netns, args } = podNamed(`pod${index}`);
    const own = { containerId: id, token: newToken(), pod: podOf(parseCniArgs(args).values) };
    claimLease(store, formatAddress(addressOf(index)), {
      ...model,
      ...own,
      sandbox: host.identifyForAdd(netns, false),
    });
  }
  writeLastReserved(session.paths, 0, addressOf(to - 1));
});
