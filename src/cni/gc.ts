import * as z from "zod/mini";
import { ErrorCode, Failure } from "../core/errors.ts";
import type { Caller } from "../rules/evidence.ts";
import { decode } from "../core/go-json.ts";
import { plural } from "../core/text.ts";
import { listFolder } from "../host/files.ts";
import { describeKept } from "../ipam/refusal.ts";
import { sweepToEnd } from "../ipam/sweeps.ts";
import type { Call, Verb } from "./call.ts";
import { openNetwork } from "./network.ts";

const MOST_EXAMPLES = 5;

const attachments = z.optional(
  z.array(z.object({ containerID: z.optional(z.string()), ifname: z.optional(z.string()) })),
);
const listsSchema = z.object({ "cni.dev/valid-attachments": attachments, "cni.dev/attachments": attachments });

/** A key that is `null` is an empty list. With neither key, GC is only a sweep. */
function readCaller({ document, host }: Call): Caller {
  const lists = decode(document, listsSchema);
  if (Object.keys(lists).length === 0) return { kind: "operator" };
  const valid = (lists["cni.dev/valid-attachments"] ?? lists["cni.dev/attachments"] ?? []).map(
    ({ containerID, ifname }) => {
      // A list that was misread would free the living.
      if (!containerID || !ifname) {
        throw new Failure(ErrorCode.invalidConfig, "each valid attachment needs a containerID and an ifname");
      }
      return { containerId: containerID, ifname };
    },
  );
  return { kind: "gc", valid, uptime: host.uptime(), time: Date.now() };
}

export const gc: Verb = {
  since: "1.1.0",
  variables: ["CNI_PATH"],
  async run(call) {
    const session = openNetwork(call);
    const caller = readCaller(call);
    if (session.network.reclaim === "off" || listFolder(session.paths.leases).length === 0) return undefined;
    const { leases } = await sweepToEnd(session, { caller, trigger: "request", scope: "reclaim", cniPath: call.path });
    const stuck = leases.filter(({ planned, isGone }) => planned === "free" && !isGone);
    if (stuck.length === 0) return undefined;
    const details = stuck.slice(0, MOST_EXAMPLES).map(describeKept).join("; ");
    throw new Failure(ErrorCode.io, `${plural(stuck.length, "lease")} could not be freed`, details);
  },
};
