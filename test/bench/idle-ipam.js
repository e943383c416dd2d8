// The least that an IPAM made from this Node can cost: it starts as ours does, reads nothing, and has one answer.
import fs from "node:fs";
import {
  dropCompiledCode,
  exposeInternals,
  rehearseNodeStart,
  startSnapshotWith,
} from "../../build/snapshot/node-internals.ts";

const RESULT = { cniVersion: "0.3.1", ips: [{ version: "4", address: "10.1.42.2/24", gateway: "10.1.42.1" }] };

exposeInternals();
startSnapshotWith(() => {
  if (process.env.CNI_COMMAND === "ADD") fs.writeSync(1, JSON.stringify(RESULT));
  process.exit(0);
});
// Code that is running cannot be dropped.
setImmediate(() => {
  dropCompiledCode();
  rehearseNodeStart();
});
