import * as z from "zod/mini";
import { ErrorCode, Failure } from "../core/errors.ts";
import type { Caller } from "../rules/evidence.ts";
import { decode, type GoDocument } from "../core/go-json.ts";
import { listFolder } from "../host/files.ts";
import { sweep } from "../reclaim/sweep.ts";
import type { Verb } from "./call.ts";
import { openNetwork } from "./network.ts";

const attachments = z.optional(
  z.array(z.object({ containerID: z.optional(z.string()), ifname: z.optional(z.string()) })),
);
const listsSchema = z.object({ "cni.dev/valid-attachments": attachments, "cni.dev/attachments": attachments });

/** A key that is `null` is an empty list. With neither key, GC is only a sweep. */
function readCaller(document: GoDocument): Caller {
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
  return { kind: "gc", valid };
}

export const gc: Verb = {
  since: "1.1.0",
  variables: ["CNI_PATH"],
  async run(call) {
    const session = openNetwork(call);
    const caller = readCaller(call.document);
    const mode = session.network.reclaim;
    if (mode === "off" || listFolder(session.paths.leases).length === 0) return undefined;
    await sweep(session, { caller, occasion: "request", mode, cniPath: call.path });
    return undefined;
  },
};
